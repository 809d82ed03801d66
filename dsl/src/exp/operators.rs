//! Rust's operators on [`Exp`].

use std::ops::*;
use std::panic::Location;

use accfuse_compiler::ir::Op;

use super::{Exp, IntoExp, Rhs};
use crate::{BigInt, BigWord, Bits, Integer, Num, Ordered, Prim, f16};

#[track_caller]
fn operate<T: Prim>(right: impl Rhs<T>, op: Op, left: Exp<T>, caller: &'static Location) -> Exp<T> {
    right.operate(op, left, caller)
}

#[track_caller]
fn shift<T: Prim>(amount: impl IntoExp<u32>, op: Op, left: Exp<T>, caller: &'static Location) -> Exp<T> {
    left.binary_at(op, amount.into_exp(), caller)
}

macro_rules! binary {
    ($($Trait:ident $method:ident $Assign:ident $assign:ident: $Bound:ident, $Right:path, $apply:ident, $op:ident;)*) => {$(
        impl<T: $Bound, R: $Right> $Trait<R> for Exp<T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: R) -> Self {
                $apply(other, Op::$op, self, Location::caller())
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
    Add add AddAssign add_assign: Num, Rhs<T>, operate, Add;
    Sub sub SubAssign sub_assign: Num, Rhs<T>, operate, Sub;
    Mul mul MulAssign mul_assign: Num, Rhs<T>, operate, Mul;
    Div div DivAssign div_assign: Num, Rhs<T>, operate, Div;
    Rem rem RemAssign rem_assign: Ordered, Rhs<T>, operate, Rem;
    BitAnd bitand BitAndAssign bitand_assign: Bits, Rhs<T>, operate, And;
    BitOr bitor BitOrAssign bitor_assign: Bits, Rhs<T>, operate, Or;
    BitXor bitxor BitXorAssign bitxor_assign: Bits, Rhs<T>, operate, Xor;
    Shl shl ShlAssign shl_assign: Integer, IntoExp<u32>, shift, Shl;
    Shr shr ShrAssign shr_assign: Integer, IntoExp<u32>, shift, Shr;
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

/// The operators of a kind, with a literal of type `$Left` that stands for a `$T`.
macro_rules! literal_on_the_left {
    ($kind:ident: $($T:ty)*) => {
        $(literal_on_the_left!($kind [] $T, $T);)*
    };
    (number $generics:tt $T:ty, $Left:ty) => {
        literal_on_the_left!(each $generics $T, $Left, $T: Add add, Sub sub, Mul mul, Div div);
    };
    (float $generics:tt $T:ty, $Left:ty) => {
        literal_on_the_left!(number $generics $T, $Left);
        literal_on_the_left!(each $generics $T, $Left, $T: Rem rem);
    };
    (logical $generics:tt $T:ty, $Left:ty) => {
        literal_on_the_left!(each $generics $T, $Left, $T: BitAnd bitand, BitOr bitor, BitXor bitxor);
    };
    // A shift does not say what type its result has, so only a `$T` itself can be shifted.
    (unshifted $generics:tt $T:ty, $Left:ty) => {
        literal_on_the_left!(float $generics $T, $Left);
        literal_on_the_left!(logical $generics $T, $Left);
    };
    (integer $generics:tt $T:ty, $Left:ty) => {
        literal_on_the_left!(unshifted $generics $T, $Left);
        literal_on_the_left!(each $generics $T, $Left, u32: Shl shl, Shr shr);
    };
    (each $generics:tt $T:ty, $Left:ty, $Right:ty: $($Trait:ident $method:ident),*) => {
        $(literal_on_the_left!(one $generics $T, $Left, $Right: $Trait $method);)*
    };
    (one [$($generics:tt)*] $T:ty, $Left:ty, $Right:ty: $Trait:ident $method:ident) => {
        // Or the compiler would say of `2 * float` that a float is no field.
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $Trait<Exp<$Right>> for $Left {
            type Output = Exp<$T>;

            #[track_caller]
            fn $method(self, other: Exp<$Right>) -> Exp<$T> {
                Rhs::<$T>::into_rhs(self).$method(other)
            }
        }
    };
}
crate::elem::for_each_native_number!(literal_on_the_left);
crate::elem::for_each_fft_literal!(literal_on_the_left number);
literal_on_the_left!(logical: bool);
literal_on_the_left!(float: f16);
literal_on_the_left!(float [] f16, f64);

macro_rules! wide_on_the_left {
    ($Wide:ident, $Literal:ident) => {
        literal_on_the_left!(integer [const N: usize] $Wide<N>, $Wide<N>);
        literal_on_the_left!(unshifted [const N: usize] $Wide<N>, $Literal);
    };
}
crate::wide::for_each_wide!(wide_on_the_left);
