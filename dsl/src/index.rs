//! What may stand for an index: inside a closure, and as the elements of an array.

use crate::exp::trace::Term;
use crate::sealed::Sealed;
use crate::{Dim0, Dim1, Dim2, Dim3, Dim4, Dim5, Dim6, Elem, Exp, IntoExp, Scalar};

/// What [`at`](crate::Acc::at) takes for one axis: a `usize`, or an [`Exp`] or a [`Scalar`] of `usize` or `u32`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no index",
    note = "an index is a `usize` or a `u32` for each axis of the array, in a tuple if there are several: `cast` converts numbers"
)]
pub trait IntoCoordinate: Sealed<[Term; 1]> {
    #[doc(hidden)]
    #[track_caller]
    fn into_coordinate(self) -> Term;
}

/// What [`at`](crate::Acc::at) takes for an array of rank `D`: an [`IntoCoordinate`] for each axis, in a
/// tuple if there are several.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no index of an array of rank `{D}`",
    note = "an index is a `usize` or a `u32` for each axis of the array, in a tuple if there are several: `cast` converts numbers"
)]
pub trait IntoIndex<D>: Sealed<(Term, D)> {
    #[doc(hidden)]
    #[track_caller]
    fn into_coordinates(self) -> Vec<Term>;
}

/// An element that indexes an array of rank `D`, as in [`gather`](crate::Acc::gather): an integer of up to 64 bits
/// for each axis, in a tuple if there are several. A negative one is out of range.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no index of an array of rank `{D}`",
    note = "an index is an integer for each axis of the array, in a tuple if there are several"
)]
pub trait IndexOf<D>: Elem + Sealed<(Term, D, ())> {
    #[doc(hidden)]
    fn coordinates(index: Self::Exp) -> Vec<Term>;
}

macro_rules! coordinates {
    ($([$($generics:tt)*] $Index:ty: $T:ty;)*) => {$(
        impl<$($generics)*> Sealed<[Term; 1]> for $Index {}

        impl<$($generics)*> IntoCoordinate for $Index {
            fn into_coordinate(self) -> Term {
                <$T>::coordinates(IntoExp::<$T>::into_exp(self)).remove(0)
            }
        }
    )*};
}

coordinates! {
    [X: IntoExp<usize>] X: usize;
    [] Exp<u32>: u32;
    [] Scalar<u32>: u32;
    [] &Scalar<u32>: u32;
}

impl<X: IntoCoordinate> Sealed<(Term, Dim1)> for X {}

impl<X: IntoCoordinate> IntoIndex<Dim1> for X {
    fn into_coordinates(self) -> Vec<Term> {
        vec![self.into_coordinate()]
    }
}

impl Sealed<(Term, Dim1, ())> for usize {}

impl IndexOf<Dim1> for usize {
    fn coordinates(index: Exp<usize>) -> Vec<Term> {
        vec![index.term()]
    }
}

macro_rules! integers {
    ($($T:ty)*) => {$(
        impl Sealed<(Term, Dim1, ())> for $T {}

        impl IndexOf<Dim1> for $T {
            fn coordinates(index: Exp<$T>) -> Vec<Term> {
                usize::coordinates(index.cast())
            }
        }
    )*};
}
integers!(u8 u16 u32 u64 i8 i16 i32 i64);

macro_rules! tuples {
    ($($D:ident: $($A:ident $k:tt)*;)*) => {$(
        impl<$($A: IntoCoordinate),*> Sealed<(Term, $D)> for ($($A,)*) {}

        impl<$($A: IntoCoordinate),*> IntoIndex<$D> for ($($A,)*) {
            fn into_coordinates(self) -> Vec<Term> {
                vec![$(self.$k.into_coordinate()),*]
            }
        }

        impl<$($A: IndexOf<Dim1>),*> Sealed<(Term, $D, ())> for ($($A,)*) {}

        #[allow(unused_variables)] // by the empty tuple
        impl<$($A: IndexOf<Dim1>),*> IndexOf<$D> for ($($A,)*) {
            fn coordinates(index: Self::Exp) -> Vec<Term> {
                vec![$($A::coordinates(index.$k).remove(0)),*]
            }
        }

        tuples!(@scalar $D, ($(tuples!(@usize $A),)*));
    )*};
    (@usize $A:ident) => { usize };
    (@scalar $D:ident, $Index:ty) => {
        tuples!(@scalar $D, $Index, Scalar<$Index>);
        tuples!(@scalar $D, $Index, &Scalar<$Index>);
    };
    (@scalar $D:ident, $Index:ty, $Scalar:ty) => {
        impl Sealed<(Term, $D)> for $Scalar {}

        impl IntoIndex<$D> for $Scalar {
            fn into_coordinates(self) -> Vec<Term> {
                <$Index as IndexOf<$D>>::coordinates(self.get())
            }
        }
    };
}

tuples! {
    Dim0: ;
    Dim2: A 0 B 1;
    Dim3: A 0 B 1 C 2;
    Dim4: A 0 B 1 C 2 D 3;
    Dim5: A 0 B 1 C 2 D 3 E 4;
    Dim6: A 0 B 1 C 2 D 3 E 4 F 5;
}
