//! What may stand for a distance from the centre of a stencil.

use crate::sealed::Sealed;
use crate::{Dim1, Dim2, Dim3, Dim4, Dim5, Dim6, Exp};

/// A distance along one axis of a [`Window`](crate::Window): an `isize`, or an `Exp<i32>` or an `Exp<i64>`
/// for one that is known only at run time.
pub trait IntoOffset: Sealed<Offset> {
    #[doc(hidden)]
    fn into_offset(self) -> Offset;
}

/// An [`IntoOffset`] for each axis of a window of rank `D`, in a tuple if there are several.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no offset in a window of rank `{D}`",
    note = "an offset is an `isize`, an `Exp<i32>` or an `Exp<i64>` for each axis, in a tuple if there are several"
)]
pub trait Offsets<D>: Sealed<(Offset, [D; 2], ())> {
    #[doc(hidden)]
    fn into_offsets(self) -> Vec<Offset>;
}

/// An offset along one axis.
pub enum Offset {
    Constant(isize),
    Traced(Exp<i64>),
}

macro_rules! offsets {
    ($($Offset:ty, |$this:ident| $offset:expr;)*) => {$(
        impl Sealed<Offset> for $Offset {}

        impl IntoOffset for $Offset {
            fn into_offset(self) -> Offset {
                let $this = self;
                $offset
            }
        }
    )*};
}

macro_rules! tuples {
    ($($D:ident $Offsets:ty, $pattern:pat_param => $($A:ident $a:ident)*;)*) => {$(
        impl<$($A: IntoOffset),*> Sealed<(Offset, [$D; 2], ())> for $Offsets {}

        impl<$($A: IntoOffset),*> Offsets<$D> for $Offsets {
            fn into_offsets(self) -> Vec<Offset> {
                let $pattern = self;
                vec![$($a.into_offset()),*]
            }
        }
    )*};
}

offsets! {
    isize, |offset| Offset::Constant(offset);
    Exp<i32>, |offset| Offset::Traced(offset.cast());
    Exp<i64>, |offset| Offset::Traced(offset);
}

tuples! {
    Dim1 A, a => A a;
    Dim2 (A, B), (a, b) => A a B b;
    Dim3 (A, B, C), (a, b, c) => A a B b C c;
    Dim4 (A, B, C, D), (a, b, c, d) => A a B b C c D d;
    Dim5 (A, B, C, D, E), (a, b, c, d, e) => A a B b C c D d E e;
    Dim6 (A, B, C, D, E, F), (a, b, c, d, e, f) => A a B b C c D d E e F f;
}
