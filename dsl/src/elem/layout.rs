//! How elements are laid out in columns.

use std::array::from_fn;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use accfuse_compiler::ir::Type;
use accfuse_runtime::{Column, HostBuffer, Input};
use smallvec::SmallVec;

use super::Machine;
use crate::{Elem, Error, ErrorKind, Leaf, Result};

/// The columns of one array.
pub type Columns = SmallVec<[Arc<Column>; 2]>;

/// How an element is spread over columns, one for each primitive in it. Only the derive
/// implements it in other crates, which seals [`Elem`] and the traits that extend it.
pub trait Layout: Copy {
    #[doc(hidden)]
    const COLUMN_COUNT: usize;
    /// The element's structure, as the serialised form records it. Stored data depends on this text.
    #[doc(hidden)]
    fn structure() -> String;
    #[doc(hidden)]
    fn column_types(types: &mut Vec<Type>);
    #[doc(hidden)]
    fn accumulator_types(types: &mut Vec<Type>);
    #[doc(hidden)]
    fn visit_fields(value: &Self, visit: &mut impl FnMut(Type, &[u8]));
    #[doc(hidden)]
    fn split_columns(elements: Cow<'_, [Self]>, columns: &mut Columns) -> Result<()>;
    #[doc(hidden)]
    fn join_columns(columns: &[Arc<Column>], range: Range<usize>) -> Result<Vec<Self>>;
    #[doc(hidden)]
    fn take_vec(_: &mut Columns) -> Option<Vec<Self>> {
        None
    }
    #[doc(hidden)]
    fn lend_columns<'a>(elements: &'a [Self], inputs: &mut impl Extend<Input<'a>>) -> Result<()> {
        let mut columns = Columns::new();
        Self::split_columns(elements.into(), &mut columns)?;
        inputs.extend(columns.into_iter().map(|column| Input::Shared(Cow::Owned(column))));
        Ok(())
    }
}

pub(crate) fn types_of<T: Elem>() -> Vec<Type> {
    let mut types = Vec::new();
    T::column_types(&mut types);
    types
}

/// The structure of a tuple or a tuple struct, from those of its fields.
pub fn tuple_structure(fields: &[String]) -> String {
    format!("({})", fields.join(", "))
}

/// The structure of a struct, from the name and the structure of each field.
pub fn struct_structure(fields: &[(&str, String)]) -> String {
    let fields = Vec::from_iter(fields.iter().map(|(name, structure)| format!("{name}: {structure}")));
    format!("{{{}}}", fields.join(", "))
}

/// Appends the fields of `value`, each padded to whole words.
pub(crate) fn push_words<T: Elem>(value: &T, words: &mut impl Extend<u64>) {
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    T::visit_fields(value, &mut |_, bytes| words.extend(bytes.chunks(8).map(word)));
}

/// Makes room for `more` elements, if need be at the cost of idle buffers and caches.
pub(crate) fn try_reserve<T>(elements: &mut Vec<T>, more: usize) -> Result<()> {
    let len = elements.len().saturating_add(more);
    let refusal =
        |_| Error::new(ErrorKind::OutOfMemory, format!("cannot allocate a vector of {len} elements")).0;
    accfuse_runtime::retry_after_eviction(|| elements.try_reserve(more).map_err(refusal)).map_err(Error)
}

/// Collects `len` elements, or says that there is no room for them.
pub(crate) fn try_collect<T>(len: usize, fill: impl FnOnce(&mut Vec<T>)) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    try_reserve(&mut elements, len)?;
    fill(&mut elements);
    Ok(elements)
}

/// The vector of `element(0)` and on, or an error if there is no room for it.
pub fn try_tabulate<T>(len: usize, element: impl FnMut(usize) -> T) -> Result<Vec<T>> {
    try_collect(len, |elements| elements.extend((0..len).map(element)))
}

/// Appends the columns of one field.
pub fn split_field<T, F: Layout>(
    elements: &[T],
    field: impl FnMut(&T) -> F,
    columns: &mut Columns,
) -> Result<()> {
    let values = try_collect(elements.len(), |values| values.extend(elements.iter().map(field)))?;
    F::split_columns(values.into(), columns)
}

/// Takes the columns of one field off the front, and gives its values.
pub fn join_field<F: Layout>(columns: &mut &[Arc<Column>], range: &Range<usize>) -> Result<Vec<F>> {
    let own = columns.split_off(..F::COLUMN_COUNT).expect("there is a column for each field");
    F::join_columns(own, range.clone())
}

impl<T: Machine> Layout for T {
    const COLUMN_COUNT: usize = 1;

    fn structure() -> String {
        T::stored_name()
    }

    fn column_types(types: &mut Vec<Type>) {
        types.push(T::MACHINE_TYPE);
    }

    fn accumulator_types(types: &mut Vec<Type>) {
        types.push(T::ACCUMULATOR_TYPE);
    }

    fn visit_fields(value: &Self, visit: &mut impl FnMut(Type, &[u8])) {
        visit(T::MACHINE_TYPE, bytemuck::bytes_of(value));
    }

    fn split_columns(elements: Cow<'_, [Self]>, columns: &mut Columns) -> Result<()> {
        columns.push(Column::on_host(HostBuffer::adopt(elements.into_owned())));
        Ok(())
    }

    fn join_columns(columns: &[Arc<Column>], range: Range<usize>) -> Result<Vec<Self>> {
        let bytes =
            &columns[0].bytes().map_err(Error)?[range.start * size_of::<T>()..range.end * size_of::<T>()];
        try_collect(range.len(), |elements| elements.extend_from_slice(T::view_column(bytes)))
    }

    fn take_vec(columns: &mut Columns) -> Option<Vec<Self>> {
        Arc::get_mut(&mut columns[0])?.take_vec()
    }

    fn lend_columns<'a>(elements: &'a [Self], inputs: &mut impl Extend<Input<'a>>) -> Result<()> {
        inputs.extend([Input::Borrowed(bytemuck::cast_slice(elements))]);
        Ok(())
    }
}

impl<T: Elem, const N: usize> Elem for [T; N] {
    type Exp = [T::Exp; N];
}

impl<T: Elem, const N: usize> Leaf for [T; N] {}

impl<T: Elem, const N: usize> Layout for [T; N] {
    const COLUMN_COUNT: usize = N * T::COLUMN_COUNT;

    fn structure() -> String {
        format!("[{}; {N}]", T::structure())
    }

    fn column_types(types: &mut Vec<Type>) {
        (0..N).for_each(|_| T::column_types(types));
    }

    fn accumulator_types(types: &mut Vec<Type>) {
        (0..N).for_each(|_| T::accumulator_types(types));
    }

    fn visit_fields(value: &Self, visit: &mut impl FnMut(Type, &[u8])) {
        value.iter().for_each(|entry| T::visit_fields(entry, visit));
    }

    fn split_columns(elements: Cow<'_, [Self]>, columns: &mut Columns) -> Result<()> {
        (0..N).try_for_each(|k| split_field(&elements, |element| element[k], columns))
    }

    fn join_columns(mut columns: &[Arc<Column>], range: Range<usize>) -> Result<Vec<Self>> {
        let entries = (0..N).map(|_| join_field::<T>(&mut columns, &range)).collect::<Result<Vec<_>>>()?;
        try_tabulate(range.len(), |i| from_fn(|k| entries[k][i]))
    }
}

macro_rules! tuple {
    ($($A:ident $X:ident $k:tt)*) => {
        impl<$($A: Elem),*> Elem for ($($A,)*) {
            type Exp = ($($A::Exp,)*);
        }

        // The empty tuple uses none of its arguments.
        #[allow(unused, clippy::unused_unit)]
        impl<$($A: Elem),*> Layout for ($($A,)*) {
            const COLUMN_COUNT: usize = 0 $(+ $A::COLUMN_COUNT)*;

            fn structure() -> String {
                tuple_structure(&[$($A::structure()),*])
            }

            fn column_types(types: &mut Vec<Type>) {
                $($A::column_types(types);)*
            }

            fn accumulator_types(types: &mut Vec<Type>) {
                $($A::accumulator_types(types);)*
            }

            fn visit_fields(value: &Self, visit: &mut impl FnMut(Type, &[u8])) {
                $($A::visit_fields(&value.$k, visit);)*
            }

            fn split_columns(elements: Cow<'_, [Self]>, columns: &mut Columns) -> Result<()> {
                $(split_field(&elements, |element| element.$k, columns)?;)*
                Ok(())
            }

            fn join_columns(mut columns: &[Arc<Column>], range: Range<usize>) -> Result<Vec<Self>> {
                let fields = ($(join_field::<$A>(&mut columns, &range)?,)*);
                try_tabulate(range.len(), |i| ($(fields.$k[i],)*))
            }
        }
    };
}
crate::for_each_tuple!(tuple);
