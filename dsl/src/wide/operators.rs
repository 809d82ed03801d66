//! Rust's operators on wide values on the host.

use std::array;
use std::iter::{Product, Sum};
use std::ops::*;

use super::{BigInt, BigWord};

/// Each operator on values and on references, and its assignment.
macro_rules! binary {
    ($Wide:ident: $($Trait:ident $method:ident $Assign:ident $assign:ident $Right:ty, |$a:ident, $b:ident| $result:expr;)*) => {$(
        binary!(@on $Wide, $Trait $method $Wide<N>, $Right, |$a, $b| $result);
        binary!(@on $Wide, $Trait $method $Wide<N>, &$Right, |a, b| a.$method(*b));
        binary!(@on $Wide, $Trait $method &$Wide<N>, $Right, |a, b| (*a).$method(b));
        binary!(@on $Wide, $Trait $method &$Wide<N>, &$Right, |a, b| (*a).$method(*b));
        binary!(@assign $Wide, $method $Assign $assign $Right);
        binary!(@assign $Wide, $method $Assign $assign &$Right);
    )*};
    (@on $Wide:ident, $Trait:ident $method:ident $Left:ty, $Right:ty, |$a:ident, $b:ident| $result:expr) => {
        impl<const N: usize> $Trait<$Right> for $Left {
            type Output = $Wide<N>;

            fn $method(self, $b: $Right) -> $Wide<N> {
                let $a = self;
                $result
            }
        }
    };
    (@assign $Wide:ident, $method:ident $Assign:ident $assign:ident $Right:ty) => {
        impl<const N: usize> $Assign<$Right> for $Wide<N> {
            fn $assign(&mut self, other: $Right) {
                *self = (*self).$method(other);
            }
        }
    };
}

/// What a wide value is shifted by on the host. With one impl of `Shl` for all of these, the
/// compiler knows the type of `word << 3` before that of the literal.
pub trait Amount: Copy {
    /// A negative amount is past every width.
    fn bits(self) -> u32;
}

macro_rules! amounts {
    ($($T:ty)*) => {$(
        impl Amount for $T {
            fn bits(self) -> u32 {
                u32::try_from(self).unwrap_or(u32::MAX)
            }
        }
    )*};
}
amounts!(u32 i32 usize);

impl<A: Amount> Amount for &A {
    fn bits(self) -> u32 {
        A::bits(*self)
    }
}

macro_rules! shifts {
    ($Wide:ident: $($Trait:ident $method:ident $Assign:ident $assign:ident $unbounded:ident),*) => {$(
        shifts!(@on $Wide, $Trait $method $unbounded: $Wide<N>, &$Wide<N>);

        impl<const N: usize, A: Amount> $Assign<A> for $Wide<N> {
            fn $assign(&mut self, amount: A) {
                *self = self.$unbounded(amount.bits());
            }
        }
    )*};
    (@on $Wide:ident, $Trait:ident $method:ident $unbounded:ident: $($Left:ty),*) => {$(
        impl<const N: usize, A: Amount> $Trait<A> for $Left {
            type Output = $Wide<N>;

            fn $method(self, amount: A) -> $Wide<N> {
                self.$unbounded(amount.bits())
            }
        }
    )*};
}

macro_rules! unary {
    ($Wide:ident: $Trait:ident $method:ident, |$a:ident| $result:expr) => {
        impl<const N: usize> $Trait for $Wide<N> {
            type Output = Self;

            fn $method(self) -> Self {
                let $a = self;
                $result
            }
        }

        impl<const N: usize> $Trait for &$Wide<N> {
            type Output = $Wide<N>;

            fn $method(self) -> $Wide<N> {
                (*self).$method()
            }
        }
    };
}

macro_rules! totals {
    ($Wide:ident: $($Trait:ident $method:ident $start:ident $operator:ident;)*) => {$(
        impl<const N: usize> $Trait for $Wide<N> {
            fn $method<I: Iterator<Item = Self>>(terms: I) -> Self {
                terms.fold(Self::$start, Self::$operator)
            }
        }

        impl<'a, const N: usize> $Trait<&'a Self> for $Wide<N> {
            fn $method<I: Iterator<Item = &'a Self>>(terms: I) -> Self {
                terms.copied().$method()
            }
        }
    )*};
}

macro_rules! operators {
    ($Wide:ident, $Literal:ident) => {
        binary! {
            $Wide:
            Add add AddAssign add_assign $Wide<N>, |a, b| a.wrapping_add(b);
            Sub sub SubAssign sub_assign $Wide<N>, |a, b| a.wrapping_sub(b);
            Mul mul MulAssign mul_assign $Wide<N>, |a, b| a.wrapping_mul(b);
            Div div DivAssign div_assign $Wide<N>, |a, b| a.wrapping_div(b);
            Rem rem RemAssign rem_assign $Wide<N>, |a, b| a.wrapping_rem(b);
            BitAnd bitand BitAndAssign bitand_assign $Wide<N>, |a, b| $Wide(array::from_fn(|k| a.0[k] & b.0[k]));
            BitOr bitor BitOrAssign bitor_assign $Wide<N>, |a, b| $Wide(array::from_fn(|k| a.0[k] | b.0[k]));
            BitXor bitxor BitXorAssign bitxor_assign $Wide<N>, |a, b| $Wide(array::from_fn(|k| a.0[k] ^ b.0[k]));
        }
        shifts!($Wide: Shl shl ShlAssign shl_assign unbounded_shl, Shr shr ShrAssign shr_assign unbounded_shr);
        unary!($Wide: Not not, |a| $Wide(a.0.map(u32::not)));
        totals! {
            $Wide:
            Sum sum ZERO wrapping_add;
            Product product ONE wrapping_mul;
        }
    };
}
super::for_each_wide!(operators);
unary!(BigInt: Neg neg, |a| a.wrapping_neg());
