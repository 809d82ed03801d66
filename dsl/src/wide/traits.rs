//! The traits of `num-traits`, for wide values on the host.

use num_traits::ops::overflowing::{OverflowingAdd, OverflowingMul, OverflowingSub};
use num_traits::*;

use super::convert::{cast, exactly};
use super::{BigInt, BigWord};
use crate::{Error, Result};

/// Traits whose methods are inherent ones with references for operands.
macro_rules! by_reference {
    ($Wide:ident: $($Output:ty, $operands:tt: $($Trait:ident $method:ident),*;)*) => {$($(
        impl<const N: usize> $Trait for $Wide<N> {
            by_reference!(@method $method $Output, $operands);
        }
    )*)*};
    (@method $method:ident $Output:ty, ($($operand:ident: $Operand:ty = $value:expr)?)) => {
        fn $method(&self $(, $operand: $Operand)?) -> $Output {
            Self::$method(*self $(, $value)?)
        }
    };
}

/// Methods of a trait that are the inherent ones.
macro_rules! inherent {
    ($($Output:ty, $operands:tt: $($method:ident)*;)*) => {$($(inherent!(@method $method $Output, $operands);)*)*};
    (@method $method:ident $Output:ty, ($($operand:ident: $Operand:ty)?)) => {
        fn $method(self $(, $operand: $Operand)?) -> $Output {
            Self::$method(self $(, $operand)?)
        }
    };
}

macro_rules! traits {
    ($Wide:ident, $Literal:ident) => {
        by_reference! {
            $Wide:
            Self, (other: &Self = *other): WrappingAdd wrapping_add, WrappingSub wrapping_sub,
                WrappingMul wrapping_mul, SaturatingAdd saturating_add, SaturatingSub saturating_sub,
                SaturatingMul saturating_mul;
            Option<Self>, (other: &Self = *other): CheckedAdd checked_add, CheckedSub checked_sub,
                CheckedMul checked_mul, CheckedDiv checked_div, CheckedRem checked_rem;
            (Self, bool), (other: &Self = *other): OverflowingAdd overflowing_add,
                OverflowingSub overflowing_sub, OverflowingMul overflowing_mul;
            Self, (): WrappingNeg wrapping_neg;
            Option<Self>, (): CheckedNeg checked_neg;
            Self, (amount: u32 = amount): WrappingShl wrapping_shl, WrappingShr wrapping_shr;
            Option<Self>, (amount: u32 = amount): CheckedShl checked_shl, CheckedShr checked_shr;
        }

        impl<const N: usize> Zero for $Wide<N> {
            fn zero() -> Self {
                Self::ZERO
            }

            fn is_zero(&self) -> bool {
                *self == Self::ZERO
            }
        }

        impl<const N: usize> One for $Wide<N> {
            fn one() -> Self {
                Self::ONE
            }
        }

        impl<const N: usize> ConstZero for $Wide<N> {
            const ZERO: Self = Self::ZERO;
        }

        impl<const N: usize> ConstOne for $Wide<N> {
            const ONE: Self = Self::ONE;
        }

        impl<const N: usize> Bounded for $Wide<N> {
            fn min_value() -> Self {
                Self::MIN
            }

            fn max_value() -> Self {
                Self::MAX
            }
        }

        impl<const N: usize> Num for $Wide<N> {
            type FromStrRadixErr = Error;

            fn from_str_radix(text: &str, radix: u32) -> Result<Self> {
                Self::from_str_radix(text, radix)
            }
        }

        impl<const N: usize> Pow<u32> for $Wide<N> {
            type Output = Self;

            inherent!(Self, (exponent: u32): pow;);
        }

        impl<const N: usize> Saturating for $Wide<N> {
            inherent!(Self, (other: Self): saturating_add saturating_sub;);
        }

        impl<const N: usize> Euclid for $Wide<N> {
            by_reference!(@method div_euclid Self, (divisor: &Self = *divisor));
            by_reference!(@method rem_euclid Self, (divisor: &Self = *divisor));
        }

        impl<const N: usize> ToPrimitive for $Wide<N> {
            traits!(@to to_i64 i64, to_u64 u64, to_i128 i128, to_u128 u128);

            fn to_f32(&self) -> Option<f32> {
                Some(cast(*self))
            }

            fn to_f64(&self) -> Option<f64> {
                Some(cast(*self))
            }
        }

        impl<const N: usize> FromPrimitive for $Wide<N> {
            traits!(@from from_i64 i64, from_u64 u64, from_i128 i128, from_u128 u128);

            fn from_f64(value: f64) -> Option<Self> {
                // One more bit than any finite `f64` needs.
                value.is_finite().then(|| exactly(cast::<f64, BigInt<33>>(value)))?
            }
        }

        /// Past 128 bits the trait offers only an `f64`, which would round an integer. So such an
        /// integer gives `None`: convert it with [`try_cast`](Self::try_cast).
        impl<const N: usize> NumCast for $Wide<N> {
            fn from<T: ToPrimitive>(value: T) -> Option<Self> {
                match (value.to_i128(), value.to_u128()) {
                    (Some(value), _) => exactly(value),
                    (_, Some(value)) => exactly(value),
                    // A type that is no larger than an `f64` and holds such a number is a float.
                    _ if size_of::<T>() <= size_of::<f64>() => Self::from_f64(value.to_f64()?),
                    _ => None,
                }
            }
        }

        impl<const N: usize> PrimInt for $Wide<N> {
            inherent! {
                u32, (): count_ones count_zeros leading_zeros leading_ones trailing_zeros trailing_ones;
                Self, (): swap_bytes reverse_bits;
                Self, (amount: u32): rotate_left rotate_right;
                Self, (exponent: u32): pow;
            }

            fn signed_shl(self, amount: u32) -> Self {
                self << amount
            }

            fn unsigned_shl(self, amount: u32) -> Self {
                self << amount
            }

            fn signed_shr(self, amount: u32) -> Self {
                Self((BigInt(self.0) >> amount).0)
            }

            fn unsigned_shr(self, amount: u32) -> Self {
                Self((BigWord(self.0) >> amount).0)
            }

            fn from_be(value: Self) -> Self {
                value.swap_bytes()
            }

            fn from_le(value: Self) -> Self {
                value
            }

            fn to_be(self) -> Self {
                self.swap_bytes()
            }

            fn to_le(self) -> Self {
                self
            }
        }
    };
    (@to $($method:ident $T:ty),*) => {$(
        fn $method(&self) -> Option<$T> {
            exactly(*self)
        }
    )*};
    (@from $($method:ident $T:ty),*) => {$(
        fn $method(value: $T) -> Option<Self> {
            exactly(value)
        }
    )*};
}
super::for_each_wide!(traits);

impl<const N: usize> Unsigned for BigWord<N> {}

impl<const N: usize> Signed for BigInt<N> {
    by_reference!(@method abs Self, ());
    by_reference!(@method signum Self, ());
    by_reference!(@method is_positive bool, ());
    by_reference!(@method is_negative bool, ());

    fn abs_sub(&self, other: &Self) -> Self {
        if self <= other { Self::ZERO } else { self - other }
    }
}
