//! The types that arrays hold, and how they are laid out in columns.

use std::borrow::Cow;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use accfuse_compiler::Location;
use accfuse_compiler::field::Prime;
use accfuse_compiler::ir::{Op, Type};
use accfuse_runtime::{Column, HostBuffer, Input};
use bytemuck::{CheckedBitPattern, NoUninit, Pod};
use smallvec::SmallVec;

use crate::exp::order;
use crate::exp::trace::{self, Term};
use crate::sealed::Sealed;
use crate::{Error, ErrorKind, Exp, IntoExp, Result, Traced};

pub(crate) type Columns = SmallVec<[Arc<Column>; 2]>;

/// A type that an array can hold: a [`Prim`], or a tuple of up to 12 elements, nested at will.
#[diagnostic::on_unimplemented(note = "an element is a `bool`, an integer, a float, or a tuple of elements")]
pub trait Elem: Copy + Send + Sync + 'static + Layout {
    /// What a closure sees: an [`Exp`] for a primitive, a tuple of those for a tuple.
    type Exp: Traced<Elem = Self>;
}

/// An element that is not a tuple.
pub trait Leaf: Elem {}

/// An element that a closure sees as one [`Exp`], and that an array can lend as a slice.
pub trait Prim: Leaf + Elem<Exp = Exp<Self>> + IntoExp<Self> + PartialEq + Debug + Machine {}

/// `bool` and the integers, which have `&`, `|`, `^` and `!`.
pub trait Bits: Prim {}

/// The numbers, which have `+`, `-`, `*` and `/`.
pub trait Num: Prim {
    /// What [`Exp::pow`] takes: `u64` in a field, and else `u32`.
    type Exponent: Integer;
}

/// The elements that have a Fourier transform: those of a [`Field`](crate::Field), and complex floats.
pub trait Fft: Num {
    /// What is transformed: the coefficients of an extension, and else the elements themselves.
    #[doc(hidden)]
    type Coefficient: Prim;
    /// The base field, unless this is complex.
    #[doc(hidden)]
    const PRIME: Option<&'static Prime> = None;

    /// Checks the parameters of a field, as any program that computes in it does.
    ///
    /// # Errors
    /// `InvalidProgram` if the modulus is composite, the generator is a square, or the
    /// polynomial of an extension has a factor.
    fn check_parameters() -> Result<()> {
        Ok(())
    }
}

/// The integers and floats, which can be compared and cast.
pub trait Ordered: Num<Exponent = u32> + PartialOrd {
    /// The unsigned integer of the same size.
    #[doc(hidden)]
    type Key: Integer;
    /// Whether it is a [`Float`], whatever its machine type is.
    #[doc(hidden)]
    const IS_FLOAT: bool = Self::MACHINE_TYPE.is_float();

    /// A key whose unsigned order is the order of the values, and for floats that of `total_cmp`.
    #[doc(hidden)]
    #[track_caller]
    fn sort_key(x: Exp<Self>) -> Exp<Self::Key> {
        order::key_of(x)
    }

    /// The value with this key.
    #[doc(hidden)]
    #[track_caller]
    fn from_sort_key(key: Exp<Self::Key>) -> Exp<Self> {
        order::value_of(key)
    }
}

/// The integers, Rust's own and the [wide](crate::BigWord) ones. Their arithmetic wraps.
pub trait Integer: Ordered + Bits + Pod {
    /// The unsigned integer of the same width.
    type Unsigned: Integer;
}

/// `f32` and `f64`.
pub trait Float: Ordered + Pod {
    /// The unsigned integer of the same size.
    type Unsigned: Integer;
}

/// The targets of [`Exp::cast`] from `T`: any integer or float, from any of those or from `bool`;
/// an element of a field, from an integer or `bool`; and an integer, from an element of a prime field.
pub trait CastFrom<T>: Prim + Sealed<fn(T)> {}
impl<T: Ordered, U: Ordered> CastFrom<T> for U {}
impl<U: Ordered> CastFrom<bool> for U {}
impl<T: Ordered, U: Ordered> Sealed<fn(T)> for U {}
impl<U: Ordered> Sealed<fn(bool)> for U {}

/// How an element is spread over columns, one for each primitive in it. Other crates cannot name
/// this trait, which seals every trait above.
pub trait Layout: Sized {
    #[doc(hidden)]
    const COLUMN_COUNT: usize;
    #[doc(hidden)]
    fn column_types(types: &mut Vec<Type>);
    #[doc(hidden)]
    fn visit_fields(value: &Self, visit: &mut impl FnMut(Type, &[u8]));
    #[doc(hidden)]
    fn split_columns(elements: Vec<Self>, columns: &mut Columns);
    #[doc(hidden)]
    fn join_columns(columns: &[Arc<Column>], range: Range<usize>) -> Result<Vec<Self>>;
    #[doc(hidden)]
    fn lend_columns<'a>(elements: &'a [Self], inputs: &mut impl Extend<Input<'a>>);
}

/// How the compiler sees a primitive. Its bytes are the same there as in Rust.
///
/// The methods suit a type whose arithmetic is that of its machine type.
pub trait Machine: NoUninit + CheckedBitPattern + Send + Sync {
    #[doc(hidden)]
    const MACHINE_TYPE: Type;

    /// Records an operation whose first operand has this type.
    #[doc(hidden)]
    fn operate(op: Op, result: Type, args: &[Term], caller: Location) -> Term {
        trace::operate(op, Self::MACHINE_TYPE, result, args, caller)
    }

    /// The integer, float or `bool` that a cast starts from.
    #[doc(hidden)]
    fn cast_to_number(term: Term, _caller: Location) -> (Type, Term) {
        (Self::MACHINE_TYPE, term)
    }

    /// The cast of such a number to this type.
    #[doc(hidden)]
    fn cast_from_number(_ty: Type, number: Term, caller: Location) -> Term {
        trace::apply(Op::Cast, Self::MACHINE_TYPE, &[number], caller)
    }

    /// [`lit`](crate::lit).
    #[doc(hidden)]
    fn literal(value: f64, caller: Location) -> Term {
        trace::literal(value, Self::MACHINE_TYPE, caller)
    }
}

pub(crate) fn types_of<T: Elem>() -> Vec<Type> {
    let mut types = Vec::new();
    T::column_types(&mut types);
    types
}

/// Appends the fields of `value`, each padded to whole words.
pub(crate) fn push_words<T: Elem>(value: &T, words: &mut impl Extend<u64>) {
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    T::visit_fields(value, &mut |_, bytes| words.extend(bytes.chunks(8).map(word)));
}

/// Collects `len` elements, or says that there is no room for them.
pub(crate) fn try_collect<T>(len: usize, fill: impl FnOnce(&mut Vec<T>)) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    elements.try_reserve_exact(len).map_err(|_| {
        Error::new(ErrorKind::OutOfMemory, format!("cannot allocate a vector of {len} elements"))
    })?;
    fill(&mut elements);
    Ok(elements)
}

// With one impl for all primitives, a closure knows that it has an `Exp` while the type of a
// literal, as in `vec![1, 2]`, is still open.
#[diagnostic::do_not_recommend]
impl<T: Machine> Elem for T {
    type Exp = Exp<T>;
}

impl<T: Machine> Layout for T {
    const COLUMN_COUNT: usize = 1;

    fn column_types(types: &mut Vec<Type>) {
        types.push(T::MACHINE_TYPE);
    }

    fn visit_fields(value: &Self, visit: &mut impl FnMut(Type, &[u8])) {
        visit(T::MACHINE_TYPE, bytemuck::bytes_of(value));
    }

    fn split_columns(elements: Vec<Self>, columns: &mut Columns) {
        columns.push(Column::on_host(HostBuffer::adopt(elements)));
    }

    fn join_columns(columns: &[Arc<Column>], range: Range<usize>) -> Result<Vec<Self>> {
        let bytes =
            &columns[0].bytes().map_err(Error)?[range.start * size_of::<T>()..range.end * size_of::<T>()];
        try_collect(range.len(), |elements| elements.extend_from_slice(bytemuck::checked::cast_slice(bytes)))
    }

    fn lend_columns<'a>(elements: &'a [Self], inputs: &mut impl Extend<Input<'a>>) {
        inputs.extend([Input::Borrowed(bytemuck::cast_slice(elements))]);
    }
}

macro_rules! primitives {
    ($generics:tt $T:ty = $machine:expr, $($Trait:ident)*) => {
        primitives!(@impl $generics $T: $crate::elem::Machine { const MACHINE_TYPE: Type = $machine; });
        primitives!(@impl $generics $T: $crate::Leaf {});
        primitives!(@impl $generics $T: $crate::Prim {});
        $(primitives!(@marker $generics $T: $Trait);)*
    };
    (@marker $generics:tt $T:ty: Num) => {
        primitives!(@impl $generics $T: $crate::Num { type Exponent = u32; });
    };
    (@marker $generics:tt $T:ty: $Trait:ident) => {
        primitives!(@impl $generics $T: $crate::$Trait {});
    };
    (@impl [$($generics:tt)*] $T:ty: $Trait:path { $($items:tt)* }) => {
        impl<$($generics)*> $Trait for $T { $($items)* }
    };
}
pub(crate) use primitives;

macro_rules! integers {
    ($($Unsigned:ty: $($T:ty)*;)*) => {$($(
        primitives!([] $T = Type::Int { bits: <$T>::BITS as u16, signed: <$T>::MIN != 0 }, Bits Num);

        impl Ordered for $T {
            type Key = $Unsigned;
        }

        impl Integer for $T {
            type Unsigned = $Unsigned;
        }
    )*)*};
}

primitives!([] bool = Type::Bool, Bits);
primitives!([] f32 = Type::F32, Num);
primitives!([] f64 = Type::F64, Num);
integers!(u8: u8 i8; u16: u16 i16; u32: u32 i32; u64: u64 i64; u128: u128 i128; usize: usize;);

impl Ordered for f32 {
    type Key = u32;
}

impl Float for f32 {
    type Unsigned = u32;
}

impl Ordered for f64 {
    type Key = u64;
}

impl Float for f64 {
    type Unsigned = u64;
}

/// Calls a macro for each number that Rust has literals of.
macro_rules! for_each_native_number {
    ($apply:ident) => {
        $apply!(integer: i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 usize);
        $apply!(float: f32 f64);
    };
}
pub(crate) use for_each_native_number;

/// Calls a macro for each kind of [`Fft`] element: its generics, its type, and that of a literal for it.
macro_rules! for_each_fft_literal {
    ($apply:ident $($first:ident)?) => {
        $apply!($($first)? [F: $crate::Field] F, u64);
        $apply!($($first)? [P: $crate::FieldParameters] $crate::Fp<P>, $crate::Fp<P>);
        $apply!($($first)? [E: $crate::ExtensionParameters<N>, const N: usize] $crate::Extension<E, N>, $crate::Extension<E, N>);
        $apply!($($first)? [T: $crate::Float] $crate::Complex<T>, $crate::Complex<T>);
    };
}
pub(crate) use for_each_fft_literal;

macro_rules! tuple {
    ($($A:ident $X:ident $k:tt)*) => {
        impl<$($A: Elem),*> Elem for ($($A,)*) {
            type Exp = ($($A::Exp,)*);
        }

        // The empty tuple uses none of its arguments.
        #[allow(unused, clippy::unused_unit)]
        impl<$($A: Elem),*> Layout for ($($A,)*) {
            const COLUMN_COUNT: usize = 0 $(+ $A::COLUMN_COUNT)*;

            fn column_types(types: &mut Vec<Type>) {
                $($A::column_types(types);)*
            }

            fn visit_fields(value: &Self, visit: &mut impl FnMut(Type, &[u8])) {
                $($A::visit_fields(&value.$k, visit);)*
            }

            fn split_columns(elements: Vec<Self>, columns: &mut Columns) {
                $($A::split_columns(elements.iter().map(|element| element.$k).collect(), columns);)*
            }

            fn join_columns(mut columns: &[Arc<Column>], range: Range<usize>) -> Result<Vec<Self>> {
                let mut next = |count| columns.split_off(..count).expect("there is a column for each field");
                let fields = ($($A::join_columns(next($A::COLUMN_COUNT), range.clone())?,)*);
                try_collect(range.len(), |elements| elements.extend((0..range.len()).map(|i| ($(fields.$k[i],)*))))
            }

            fn lend_columns<'a>(elements: &'a [Self], inputs: &mut impl Extend<Input<'a>>) {
                let mut columns = Columns::new();
                Self::split_columns(elements.to_vec(), &mut columns);
                inputs.extend(columns.into_iter().map(|column| Input::Shared(Cow::Owned(column))));
            }
        }
    };
}
crate::for_each_tuple!(tuple);
