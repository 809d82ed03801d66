//! Rust's operators on [`Exp`].

use std::ops::*;

use accfuse_compiler::ir::Op;

use super::{Exp, IntoExp, Rhs};
use crate::{BigInt, BigWord, Bits, Integer, Num, Ordered, f16};

macro_rules! binary {
    ($($Trait:ident $method:ident $Assign:ident $assign:ident: $Bound:ident, $Right:path, $convert:ident, $op:ident;)*) => {$(
        impl<T: $Bound, R: $Right> $Trait<R> for Exp<T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: R) -> Self {
                self.binary(Op::$op, other.$convert())
            }
        }

        impl<T: $Bound, R: $Right> $Assign<R> for Exp<T> {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                *self = self.$method(other);
            }
        }
    )*};
}

binary! {
    Add add AddAssign add_assign: Num, Rhs<T>, into_rhs, Add;
    Sub sub SubAssign sub_assign: Num, Rhs<T>, into_rhs, Sub;
    Mul mul MulAssign mul_assign: Num, Rhs<T>, into_rhs, Mul;
    Div div DivAssign div_assign: Num, Rhs<T>, into_rhs, Div;
    Rem rem RemAssign rem_assign: Ordered, Rhs<T>, into_rhs, Rem;
    BitAnd bitand BitAndAssign bitand_assign: Bits, Rhs<T>, into_rhs, And;
    BitOr bitor BitOrAssign bitor_assign: Bits, Rhs<T>, into_rhs, Or;
    BitXor bitxor BitXorAssign bitxor_assign: Bits, Rhs<T>, into_rhs, Xor;
    Shl shl ShlAssign shl_assign: Integer, IntoExp<u32>, into_exp, Shl;
    Shr shr ShrAssign shr_assign: Integer, IntoExp<u32>, into_exp, Shr;
}

impl<T: Num> Neg for Exp<T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.unary(Op::Neg)
    }
}

impl<T: Bits> Not for Exp<T> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        self.unary(Op::Not)
    }
}

macro_rules! literal_on_the_left {
    (float: $($T:ty)*) => {$(
        literal_on_the_left!($T, $T: Add add, Sub sub, Mul mul, Div div, Rem rem);
    )*};
    (integer: $($T:ty)*) => {$(
        literal_on_the_left!($T, $T: Add add, Sub sub, Mul mul, Div div, Rem rem, BitAnd bitand, BitOr bitor, BitXor bitxor);
        literal_on_the_left!($T, u32: Shl shl, Shr shr);
    )*};
    ($T:ty, $Right:ty: $($Trait:ident $method:ident),*) => {$(
        impl $Trait<Exp<$Right>> for $T {
            type Output = Exp<$T>;

            #[track_caller]
            fn $method(self, other: Exp<$Right>) -> Exp<$T> {
                Exp::of(self).$method(other)
            }
        }
    )*};
}
crate::elem::for_each_native_number!(literal_on_the_left);
literal_on_the_left!(bool, bool: BitAnd bitand, BitOr bitor, BitXor bitxor);

macro_rules! wide_on_the_left {
    ($Wide:ident, $Literal:ident) => {
        wide_on_the_left!($Wide<N>, $Wide<N>, u32: Shl shl, Shr shr);
        wide_on_the_left!(@arithmetic $Wide<N>, $Wide<N>);
        wide_on_the_left!(@arithmetic $Wide<N>, $Literal);
    };
    (@arithmetic $T:ty, $Left:ty) => {
        wide_on_the_left!($T, $Left, $T: Add add, Sub sub, Mul mul, Div div, Rem rem, BitAnd bitand, BitOr bitor, BitXor bitxor);
    };
    ($T:ty, $Left:ty, $Right:ty: $($Trait:ident $method:ident),*) => {$(
        impl<const N: usize> $Trait<Exp<$Right>> for $Left {
            type Output = Exp<$T>;

            #[track_caller]
            fn $method(self, other: Exp<$Right>) -> Exp<$T> {
                Rhs::<$T>::into_rhs(self).$method(other)
            }
        }
    )*};
}
crate::wide::for_each_wide!(wide_on_the_left);

macro_rules! number_on_the_left {
    ($generics:tt $T:ty, $Left:ty) => {
        number_on_the_left!($generics $T, $Left: Add add);
        number_on_the_left!($generics $T, $Left: Sub sub);
        number_on_the_left!($generics $T, $Left: Mul mul);
        number_on_the_left!($generics $T, $Left: Div div);
    };
    ([$($generics:tt)*] $T:ty, $Left:ty: $Trait:ident $method:ident) => {
        impl<$($generics)*> $Trait<Exp<$T>> for $Left {
            type Output = Exp<$T>;

            #[track_caller]
            fn $method(self, other: Exp<$T>) -> Exp<$T> {
                Rhs::<$T>::into_rhs(self).$method(other)
            }
        }
    };
}
crate::elem::for_each_fft_literal!(number_on_the_left);
number_on_the_left!([] f16, f64);
number_on_the_left!([] f16, f64: Rem rem);
literal_on_the_left!(float: f16);
