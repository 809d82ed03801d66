//! A real number as the right operand beside a complex one. It costs no work on an imaginary part of 0.

use std::ops::Mul;

use accfuse_compiler::Location;
use accfuse_compiler::ir::Op;

use crate::sealed::Sealed;
use crate::{Acc, Complex, Dim, Exp, Float, Rhs, Scalar, f16, lit};

macro_rules! reals {
    ($([$($generics:tt)*] $T:ty, $Real:ty;)*) => {$(
        impl<$($generics)*> Sealed<(Exp<Complex<$T>>,)> for $Real {}

        impl<$($generics)*> Rhs<Complex<$T>> for $Real {
            fn into_rhs(self) -> Exp<Complex<$T>> {
                Exp::<Complex<$T>>::new(Rhs::<$T>::into_rhs(self), lit::<$T>(0))
            }

            fn operate(self, op: Op, left: Exp<Complex<$T>>, caller: Location) -> Exp<Complex<$T>> {
                let (real, [re, im]) = (Rhs::<$T>::into_rhs(self), left.components(caller));
                let im = if matches!(op, Op::Mul | Op::Div) { im.binary_at(op, real, caller) } else { im };
                Exp::<Complex<$T>>::from_components([re.binary_at(op, real, caller), im], caller)
            }
        }
    )*};
}

reals! {
    [T: Float] T, Exp<T>;
    [T: Float] T, Scalar<T>;
    [T: Float] T, &Scalar<T>;
    [] f32, f32;
    [] f64, f64;
    [] f16, f64;
}

macro_rules! factors_on_the_left {
    ($([$($generics:tt)*] $T:ty, $Right:ty => $Output:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Mul<$Right> for $T {
            type Output = $Output;

            #[track_caller]
            fn mul(self, other: $Right) -> $Output {
                other * self
            }
        }
    )*};
    ($($T:ty)*) => {$(factors_on_the_left! {
        [] $T, Exp<Complex<$T>> => Exp<Complex<$T>>;
        [D: Dim] $T, Acc<Complex<$T>, D> => Acc<Complex<$T>, D>;
        [D: Dim] $T, &Acc<Complex<$T>, D> => Acc<Complex<$T>, D>;
    })*};
}
factors_on_the_left!(f32 f64);
