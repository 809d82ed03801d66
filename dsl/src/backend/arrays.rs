//! The parameters and the results of compiled functions, and the states of loops.

use std::sync::Arc;

use accfuse_compiler::ir::Type;
use accfuse_runtime::Column;

use crate::acc::lazy::Lazy;
use crate::elem::types_of;
use crate::sealed::Sealed;
use crate::{Acc, Array, Dim, Elem};

/// What a program takes and gives: an [`Acc`], or a tuple of up to 12, a fixed-size array, a `Vec` or a
/// [derived](derive@crate::Arrays) struct of these.
///
/// The length of a `Vec` is part of the program. [`Backend::run1_with_lengths`](crate::Backend::run1_with_lengths)
/// compiles one that takes a `Vec`.
#[diagnostic::on_unimplemented(
    message = "a program cannot take or give `{Self}`",
    note = "its parameters and results are an `Acc`, a `Scalar`, or a tuple, an array or a `Vec` of these; `acc()` makes an `Acc` of an `Array`"
)]
pub trait Arrays: Sealed<Lazy> {
    /// The same structure, with an [`Array`] for each `Acc`.
    type Values;
    #[doc(hidden)]
    fn build(next: &mut impl FnMut(Kind) -> Arc<Lazy>, lengths: &mut impl Iterator<Item = usize>) -> Self;
    #[doc(hidden)]
    fn push_arrays(arrays: Self, flat: &mut Flat);
    #[doc(hidden)]
    fn take_values(values: &mut Values<impl Iterator<Item = Arc<Column>>>) -> Self::Values;
}

/// The type of an [`Acc`], as data.
pub struct Kind {
    pub(crate) types: Vec<Type>,
    /// The types of its columns, with `f32` for each `f16`.
    pub(crate) wide: Vec<Type>,
    pub(crate) rank: usize,
    /// The name of its element in stored data.
    #[cfg_attr(not(feature = "serde"), expect(dead_code))]
    pub(crate) structure: fn() -> String,
}

impl Kind {
    fn of<T: Elem, D: Dim>() -> Self {
        let mut wide = Vec::new();
        T::accumulator_types(&mut wide);
        Self { types: types_of::<T>(), wide, rank: D::RANK, structure: T::structure }
    }
}

/// Some [`Arrays`] without their types.
#[derive(Clone, Default)]
pub struct Flat {
    pub(crate) arrays: Vec<Arc<Lazy>>,
    /// The lengths of the `Vec`s, with each before those that are inside it.
    pub(crate) lengths: Vec<usize>,
}

/// What is left of the results of a call.
pub struct Values<'a, C> {
    pub(super) extents: &'a [u64],
    pub(super) columns: C,
    pub(super) lengths: &'a [usize],
}

impl Flat {
    pub(crate) fn of<A: Arrays>(arrays: A) -> Self {
        let mut flat = Self::default();
        A::push_arrays(arrays, &mut flat);
        flat
    }

    pub(crate) fn into_arrays<A: Arrays>(self) -> A {
        let mut arrays = self.arrays.into_iter();
        A::build(&mut |_| arrays.next().expect("there is one for each"), &mut self.lengths.into_iter())
    }

    /// The type of each array, given that these are an `A`.
    pub(crate) fn kinds<A: Arrays>(&self) -> Vec<Kind> {
        let mut kinds = Vec::new();
        let mut note = |kind| {
            kinds.push(kind);
            self.arrays[kinds.len() - 1].clone()
        };
        A::build(&mut note, &mut self.lengths.iter().copied());
        kinds
    }
}

macro_rules! arrays {
    ($(
        [$($generics:tt)*] $Arrays:ty => $Values:ty,
        |$next:ident, $lengths:ident| $build:expr,
        |$arrays:ident, $flat:ident| $push:expr,
        |$values:ident| $take:expr;
    )*) => {$(
        impl<$($generics)*> Sealed<Lazy> for $Arrays {}

        #[allow(unused, clippy::unused_unit)] // by the empty tuple
        impl<$($generics)*> Arrays for $Arrays {
            type Values = $Values;

            fn build($next: &mut impl FnMut(Kind) -> Arc<Lazy>, $lengths: &mut impl Iterator<Item = usize>) -> Self {
                $build
            }

            fn push_arrays($arrays: Self, $flat: &mut Flat) {
                $push
            }

            fn take_values($values: &mut Values<impl Iterator<Item = Arc<Column>>>) -> Self::Values {
                $take
            }
        }
    )*};
}

arrays! {
    [T: Elem, D: Dim] Acc<T, D> => Array<T, D>,
    |next, lengths| Acc::of(next(Kind::of::<T, D>())),
    |array, flat| flat.arrays.push(array.lazy),
    |values| {
        let extents = values.extents.split_off(..D::RANK).expect("there is an extent for each axis");
        Array::from_parts(extents.into(), values.columns.by_ref().take(T::COLUMN_COUNT).collect())
    };

    [A: Arrays, const N: usize] [A; N] => [A::Values; N],
    |next, lengths| std::array::from_fn(|_| A::build(next, lengths)),
    |arrays, flat| arrays.into_iter().for_each(|array| A::push_arrays(array, flat)),
    |values| std::array::from_fn(|_| A::take_values(values));

    [A: Arrays] Vec<A> => Vec<A::Values>,
    |next, lengths| (0..lengths.next().unwrap_or(0)).map(|_| A::build(next, lengths)).collect(),
    |arrays, flat| {
        flat.lengths.push(arrays.len());
        arrays.into_iter().for_each(|array| A::push_arrays(array, flat))
    },
    |values| {
        let len = *values.lengths.split_off_first().expect("there is a length for each `Vec`");
        (0..len).map(|_| A::take_values(values)).collect()
    };
}

macro_rules! tuple {
    ($($A:ident $X:ident $k:tt)*) => {
        arrays! {
            [$($A: Arrays),*] ($($A,)*) => ($($A::Values,)*),
            |next, lengths| ($($A::build(next, lengths),)*),
            |arrays, flat| { $($A::push_arrays(arrays.$k, flat);)* },
            |values| ($($A::take_values(values),)*);
        }
    };
}
crate::for_each_tuple!(tuple);
