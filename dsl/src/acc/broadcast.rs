//! Operands that are an array, or one value for all its elements.

use crate::sealed::Sealed;
use crate::{Acc, Axis, Dim, Elem, Exp, IntoScalar, Prim, Scalar};

/// An array of rank `D`, or one value that stands for each of its elements: a host value, a [`Scalar`], or inside
/// a closure an [`Exp`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot stand for an `Acc<{T}, {D}>`",
    note = "write a value of the element type, a `Scalar` of it, or an array of that rank; `insert_axis` adds an axis"
)]
pub trait Broadcast<T, D>: Sealed<ScalarOrArray<T, D>> {
    #[doc(hidden)]
    #[track_caller]
    fn into_scalar_or_array(self) -> ScalarOrArray<T, D>;
}

/// A [`Broadcast`] argument, in one of its two forms.
pub enum ScalarOrArray<T, D> {
    Scalar(Scalar<T>),
    Array(Acc<T, D>),
}

impl<T: Elem, D: Dim> ScalarOrArray<T, D> {
    /// Pairs each element of `other` with the scalar, or with the array's element at the same index.
    #[track_caller]
    pub(super) fn zip_onto<U: Elem>(self, other: &Acc<U, D>) -> Acc<(U, T), D> {
        match self {
            ScalarOrArray::Scalar(value) => other.map(|x| (x, value.get())),
            ScalarOrArray::Array(array) => other.zip(&array),
        }
    }
}

macro_rules! operands {
    ($([$($generics:tt)*] $Argument:ty, |$this:ident| $operand:expr;)*) => {$(
        impl<$($generics)*> Sealed<ScalarOrArray<T, D>> for $Argument {}

        impl<$($generics)*> Broadcast<T, D> for $Argument {
            fn into_scalar_or_array(self) -> ScalarOrArray<T, D> {
                let $this = self;
                $operand
            }
        }
    )*};
}

operands! {
    [T: Elem, D: Dim] T, |value| ScalarOrArray::Scalar(value.into_scalar());
    [T: Prim, D: Dim] Exp<T>, |value| ScalarOrArray::Scalar(value.into_scalar());
    [T: Elem, D: Axis] Scalar<T>, |value| ScalarOrArray::Scalar(value);
    [T: Elem, D: Axis] &Scalar<T>, |value| ScalarOrArray::Scalar(value.clone());
    [T: Elem, D: Dim] Acc<T, D>, |array| ScalarOrArray::Array(array);
    [T: Elem, D: Dim] &Acc<T, D>, |array| ScalarOrArray::Array(array.clone());
}

impl<D: Dim> Acc<bool, D> {
    /// The element of `yes` where this is true, and else that of `no`. Unequal shapes are a `ShapeMismatch`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from(vec![-2, 5, -1]).acc();
    /// assert_eq!(Backend::auto()?.run(x.gt(0).select(&x, 0))?.to_vec()?, [0, 5, 0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias = "where")]
    #[track_caller]
    pub fn select<T: Elem>(&self, yes: impl Broadcast<T, D>, no: impl Broadcast<T, D>) -> Acc<T, D> {
        let all = no.into_scalar_or_array().zip_onto(&yes.into_scalar_or_array().zip_onto(self));
        all.map(|((test, yes), no)| test.choose(yes, no)).named("select")
    }
}
