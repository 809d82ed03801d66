//! The parameters, arguments and results of compiled functions.

use std::borrow::Cow;
use std::sync::Arc;

use accfuse_compiler::ir::Type;
use accfuse_runtime::{Call, Column, Input};

use crate::acc::lazy::Lazy;
use crate::elem::{push_words, types_of};
use crate::sealed::Sealed;
use crate::{Acc, Array, Dim, Elem, Leaf, Result, Scalar};

/// What a program takes and gives: an [`Acc`], or a tuple of up to 12 of these.
#[diagnostic::on_unimplemented(
    message = "a program cannot take or give `{Self}`",
    note = "its parameters and results are an `Acc`, a `Scalar` or a tuple of these; `acc()` makes an `Acc` of an `Array`"
)]
pub trait Arrays: Sealed<Lazy> {
    /// The same with an [`Array`] for each `Acc`.
    type Values;
    #[doc(hidden)]
    fn build(next: &mut impl FnMut(&[Type], usize) -> Arc<Lazy>) -> Self;
    #[doc(hidden)]
    fn push_results(arrays: Self, results: &mut Vec<Arc<Lazy>>);
    #[doc(hidden)]
    fn take_values(
        extents: &mut impl Iterator<Item = u64>,
        columns: &mut impl Iterator<Item = Arc<Column>>,
    ) -> Self::Values;
}

impl<T, D> Sealed<Lazy> for Acc<T, D> {}

impl<T: Elem, D: Dim> Arrays for Acc<T, D> {
    type Values = Array<T, D>;

    fn build(next: &mut impl FnMut(&[Type], usize) -> Arc<Lazy>) -> Self {
        Acc::of(next(&types_of::<T>(), D::RANK))
    }

    fn push_results(array: Self, results: &mut Vec<Arc<Lazy>>) {
        results.push(array.lazy);
    }

    fn take_values(
        extents: &mut impl Iterator<Item = u64>,
        columns: &mut impl Iterator<Item = Arc<Column>>,
    ) -> Array<T, D> {
        Array::from_parts(extents.take(D::RANK).collect(), columns.take(T::COLUMN_COUNT).collect())
    }
}

/// What may be passed for the parameters `A` of a compiled function.
///
/// | Parameter | Argument |
/// |---|---|
/// | `Acc<T, D>` | `&Array<T, D>` or `Array<T, D>`, whose copy on a GPU is kept for the next call |
/// | `Acc<T>` | also `&[T]`, `&[T; N]` or `&Vec<T>`, which a GPU uploads for each call and nothing keeps |
/// | `Scalar<T>` | also a `T` that is no tuple. An `Array` of rank 0 is read on the host first |
/// | a tuple | a tuple of arguments |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for `{A}`",
    note = "an `Acc<T, D>` takes an `&Array<T, D>` of the same element type and rank, and at rank 1 also a `&[T]` or `&Vec<T>`",
    note = "a `Scalar<T>` takes a `T`, and several parameters take one tuple with an argument for each"
)]
pub trait Args<A>: Sealed<[A; 1]> {
    #[doc(hidden)]
    fn push_arguments<'a>(self, call: &mut Call<'a>) -> Result<()>
    where
        Self: 'a;
}

/// A scalar goes to the kernel as a number, so an array of rank 0 is read on the host first.
fn push_array<'a, T: Elem, D: Dim>(array: Cow<'a, Array<T, D>>, call: &mut Call<'a>) -> Result<()> {
    if D::RANK == 0 {
        push_words(&array.to_vec()?[0], &mut call.scalars);
        return Ok(());
    }
    call.scalars.extend_from_slice(&array.extents);
    match array {
        Cow::Borrowed(array) => {
            call.columns.extend(array.columns.iter().map(|column| Input::Shared(Cow::Borrowed(column))))
        }
        Cow::Owned(array) => {
            call.columns.extend(array.columns.into_iter().map(|column| Input::Shared(Cow::Owned(column))))
        }
    }
    Ok(())
}

fn push_slice<'a, T: Elem>(elements: &'a [T], call: &mut Call<'a>) -> Result<()> {
    call.scalars.push(elements.len() as u64);
    T::lend_columns(elements, &mut call.columns)
}

fn push_scalar<T: Elem>(value: T, call: &mut Call) -> Result<()> {
    push_words(&value, &mut call.scalars);
    Ok(())
}

macro_rules! arguments {
    ($([$($generics:tt)*] $Parameter:ty: $Argument:ty, |$argument:ident, $call:ident| $push:expr;)*) => {$(
        impl<$($generics)*> Sealed<[$Parameter; 1]> for $Argument {}

        impl<$($generics)*> Args<$Parameter> for $Argument {
            #[allow(unused_variables)] // by the empty tuple
            fn push_arguments<'a>(self, $call: &mut Call<'a>) -> Result<()>
            where
                Self: 'a,
            {
                let $argument = self;
                $push
            }
        }
    )*};
}

arguments! {
    [T: Elem, D: Dim] Acc<T, D>: &Array<T, D>, |array, call| push_array(Cow::Borrowed(array), call);
    [T: Elem, D: Dim] Acc<T, D>: Array<T, D>, |array, call| push_array(Cow::<Self>::Owned(array), call);
    [T: Elem] Acc<T>: &[T], |elements, call| push_slice(elements, call);
    [T: Elem, const N: usize] Acc<T>: &[T; N], |elements, call| push_slice(elements, call);
    [T: Elem] Acc<T>: &Vec<T>, |elements, call| push_slice(elements, call);
    [T: Leaf] Scalar<T>: T, |value, call| push_scalar(value, call);
}

macro_rules! tuple {
    ($($A:ident $X:ident $k:tt)*) => {
        impl<$($A: Arrays),*> Sealed<Lazy> for ($($A,)*) {}

        #[allow(unused, clippy::unused_unit)]
        impl<$($A: Arrays),*> Arrays for ($($A,)*) {
            type Values = ($($A::Values,)*);

            fn build(next: &mut impl FnMut(&[Type], usize) -> Arc<Lazy>) -> Self {
                ($($A::build(next),)*)
            }

            fn push_results(arrays: Self, results: &mut Vec<Arc<Lazy>>) {
                $($A::push_results(arrays.$k, results);)*
            }

            fn take_values(extents: &mut impl Iterator<Item = u64>, columns: &mut impl Iterator<Item = Arc<Column>>) -> Self::Values {
                ($($A::take_values(extents, columns),)*)
            }
        }

        arguments! {
            [$($A: Arrays, $X: Args<$A>),*] ($($A,)*): ($($X,)*), |arguments, call| {
                $(arguments.$k.push_arguments(call)?;)*
                Ok(())
            };
        }
    };
}
crate::for_each_tuple!(tuple);
