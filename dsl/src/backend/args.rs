//! The arguments of compiled functions.

use std::borrow::Cow;

use accfuse_runtime::{Call, Input};

use crate::elem::push_words;
use crate::sealed::Sealed;
use crate::{Acc, Array, Arrays, Axis, Dim, Elem, Error, ErrorKind, Leaf, Result, Scalar, View};

/// A call that is being put together.
pub struct Arguments<'a> {
    pub(super) call: Call<'a>,
    /// The lengths of the `Vec`s that are still to come.
    pub(super) lengths: &'a [usize],
}

/// What may be passed for the parameters `A` of a compiled function.
///
/// | Parameter | Argument |
/// |---|---|
/// | `Acc<T, D>` | `&Array<T, D>` or `Array<T, D>`, whose copy on a GPU is kept for the next call |
/// | `Acc<T>` | also `&[T]`, `&[T; N]` or `&Vec<T>`, which a GPU uploads for each call and nothing keeps |
/// | `Acc<T, D>` | also a [`View`] of a slice, and with the feature `ndarray` a view or a reference to an array of that crate |
/// | `Scalar<T>` | also a `T` that is no tuple. An `Array` of rank 0 is read on the host first |
/// | a tuple | a tuple of arguments |
/// | an array or a `Vec` | the same of arguments, or a reference to one of `Array`s |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for `{A}`",
    note = "an `Acc<T, D>` takes an `&Array<T, D>` of the same element type and rank, and at rank 1 also a `&[T]` or `&Vec<T>`",
    note = "a `Scalar<T>` takes a `T`, and several parameters take one tuple with an argument for each"
)]
pub trait Args<A>: Sealed<[A; 1]> {
    #[doc(hidden)]
    fn push_arguments<'a>(self, call: &mut Arguments<'a>) -> Result<()>
    where
        Self: 'a;
}

/// A scalar goes to the kernel as a number, so an array of rank 0 is read on the host first.
pub(crate) fn push_array<'a, T: Elem, D: Dim>(
    array: Cow<'a, Array<T, D>>,
    Arguments { call, .. }: &mut Arguments<'a>,
) -> Result<()> {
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

/// The elements must fill the shape, which has an axis.
pub(crate) fn push_slice<'a, T: Elem>(
    extents: &[u64],
    elements: &'a [T],
    Arguments { call, .. }: &mut Arguments<'a>,
) -> Result<()> {
    call.scalars.extend_from_slice(extents);
    T::lend_columns(elements, &mut call.columns)
}

fn push_scalar<T: Elem>(value: T, Arguments { call, .. }: &mut Arguments) -> Result<()> {
    push_words(&value, &mut call.scalars);
    Ok(())
}

/// The arguments for a `Vec` of parameters.
fn push_each<'a, A, X: Args<A> + 'a>(
    each: impl ExactSizeIterator<Item = X>,
    call: &mut Arguments<'a>,
) -> Result<()> {
    let wanted = *call.lengths.split_off_first().expect("there is a length for each `Vec`");
    if each.len() != wanted {
        let message = format!("the program takes a `Vec` of {wanted} arrays, but was given {}", each.len());
        return Err(Error::new(ErrorKind::ShapeMismatch, message));
    }
    each.into_iter().try_for_each(|argument| argument.push_arguments(call))
}

macro_rules! arguments {
    ($([$($generics:tt)*] $Parameter:ty: $Argument:ty, |$argument:ident, $call:ident| $push:expr;)*) => {$(
        impl<$($generics)*> $crate::sealed::Sealed<[$Parameter; 1]> for $Argument {}

        impl<$($generics)*> $crate::Args<$Parameter> for $Argument {
            #[allow(unused_variables)] // by the empty tuple
            fn push_arguments<'a>(self, $call: &mut $crate::backend::Arguments<'a>) -> $crate::Result<()>
            where
                Self: 'a,
            {
                let $argument = self;
                $push
            }
        }
    )*};
}
#[cfg(feature = "ndarray")]
pub(crate) use arguments;

arguments! {
    [T: Elem, D: Dim] Acc<T, D>: &Array<T, D>, |array, call| push_array(Cow::Borrowed(array), call);
    [T: Elem, D: Dim] Acc<T, D>: Array<T, D>, |array, call| push_array(Cow::<Self>::Owned(array), call);
    [T: Elem] Acc<T>: &[T], |elements, call| push_slice(&[elements.len() as u64], elements, call);
    [T: Elem, const N: usize] Acc<T>: &[T; N], |elements, call| push_slice(&[elements.len() as u64], elements, call);
    [T: Elem] Acc<T>: &Vec<T>, |elements, call| push_slice(&[elements.len() as u64], elements, call);
    [T: Elem, D: Axis] Acc<T, D>: View<'_, T, D>, |view, call| push_slice(&view.extents, view.elements, call);
    [T: Elem, D: Axis] Acc<T, D>: &View<'_, T, D>, |view, call| push_slice(&view.extents, view.elements, call);
    [A: Arrays, X: Args<A>] Vec<A>: Vec<X>, |each, call| push_each::<A, _>(each.into_iter(), call);
    [T: Elem, D: Dim] Vec<Acc<T, D>>: &[Array<T, D>], |each, call| push_each::<Acc<T, D>, _>(each.iter(), call);
    [T: Elem, D: Dim] Vec<Acc<T, D>>: &Vec<Array<T, D>>, |each, call| push_each::<Acc<T, D>, _>(each.iter(), call);
    [A: Arrays, X: Args<A>, const N: usize] [A; N]: [X; N], |each, call| each.into_iter().try_for_each(|one| one.push_arguments(call));
    [T: Elem, D: Dim, const N: usize] [Acc<T, D>; N]: &[Array<T, D>; N], |each, call| {
        each.iter().try_for_each(|array| push_array(Cow::Borrowed(array), call))
    };
    [T: Leaf] Scalar<T>: T, |value, call| push_scalar(value, call);
}

macro_rules! tuple {
    ($($A:ident $X:ident $k:tt)*) => {
        arguments! {
            [$($A: Arrays, $X: Args<$A>),*] ($($A,)*): ($($X,)*), |arguments, call| {
                $(arguments.$k.push_arguments(call)?;)*
                Ok(())
            };
        }
    };
}
crate::for_each_tuple!(tuple);
