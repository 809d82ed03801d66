//! The methods that Rust's integers have, on wide values on the host.

use super::{BigInt, BigWord};

/// Methods that `bnum` has under the same names. Each group has one kind of operand and of result.
macro_rules! delegated {
    ($like:ident: $($result:ident $operands:tt: $($name:ident)*;)*) => {$($(
        delegated!(@method $like $name $result $operands);
    )*)*};
    (@method $like:ident $name:ident $result:ident ($($operand:ident)?)) => {
        #[doc = concat!("As [`", stringify!($like), "::", stringify!($name), "`].")]
        #[must_use]
        pub const fn $name(self $(, $operand: delegated!(@type $operand))?) -> delegated!(@type $result) {
            delegated!(@outer $result self.inner().$name($(delegated!(@inner $operand $operand))?))
        }
    };
    (@type other) => { Self };
    (@type value) => { Self };
    (@type flagged) => { (Self, bool) };
    (@type optional) => { Option<Self> };
    (@type test) => { bool };
    (@type $number:ident) => { u32 };
    (@inner other $operand:ident) => { $operand.inner() };
    (@inner $number:ident $operand:ident) => { $operand };
    (@outer value $inner:expr) => { Self::outer($inner) };
    (@outer flagged $inner:expr) => {{
        let (inner, overflowed) = $inner;
        (Self::outer(inner), overflowed)
    }};
    (@outer optional $inner:expr) => {
        match $inner {
            Some(inner) => Some(Self::outer(inner)),
            None => None,
        }
    };
    (@outer $plain:ident $inner:expr) => { $inner };
}

macro_rules! common {
    ($Wide:ident, $like:ident) => {
        impl<const N: usize> $Wide<N> {
            delegated! {
                $like:
                value (other): wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem
                    saturating_add saturating_sub saturating_mul saturating_div;
                flagged (other): overflowing_add overflowing_sub overflowing_mul overflowing_div overflowing_rem;
                optional (other): checked_add checked_sub checked_mul checked_div checked_rem;
                value (): wrapping_neg swap_bytes reverse_bits;
                flagged (): overflowing_neg;
                optional (): checked_neg;
                value (exponent): wrapping_pow saturating_pow;
                flagged (exponent): overflowing_pow;
                optional (exponent): checked_pow;
                value (amount): unbounded_shl unbounded_shr;
                optional (amount): checked_shl checked_shr;
                count (): count_ones count_zeros leading_zeros leading_ones trailing_zeros trailing_ones;
            }

            /// `self` to a power. It wraps.
            #[must_use]
            pub const fn pow(self, exponent: u32) -> Self {
                self.wrapping_pow(exponent)
            }

            /// The quotient that leaves a remainder of at least 0. It wraps, and panics for a divisor of 0.
            #[must_use]
            pub const fn div_euclid(self, divisor: Self) -> Self {
                Self::outer(self.inner().wrapping_div_euclid(divisor.inner()))
            }

            /// The least remainder that is at least 0. It panics for a divisor of 0.
            #[must_use]
            pub const fn rem_euclid(self, divisor: Self) -> Self {
                Self::outer(self.inner().wrapping_rem_euclid(divisor.inner()))
            }

            // `bnum` masks the amounts of these, which is wrong unless the width is a power of two.

            /// Shifts left by `amount` modulo the width.
            #[must_use]
            pub const fn wrapping_shl(self, amount: u32) -> Self {
                self.unbounded_shl(amount % Self::BITS)
            }

            /// Shifts right by `amount` modulo the width.
            #[must_use]
            pub const fn wrapping_shr(self, amount: u32) -> Self {
                self.unbounded_shr(amount % Self::BITS)
            }

            /// [`wrapping_shl`](Self::wrapping_shl), and whether `amount` is at or past the width.
            #[must_use]
            pub const fn overflowing_shl(self, amount: u32) -> (Self, bool) {
                (self.wrapping_shl(amount), amount >= Self::BITS)
            }

            /// [`wrapping_shr`](Self::wrapping_shr), and whether `amount` is at or past the width.
            #[must_use]
            pub const fn overflowing_shr(self, amount: u32) -> (Self, bool) {
                (self.wrapping_shr(amount), amount >= Self::BITS)
            }

            /// Rotates left by `amount` modulo the width.
            #[must_use]
            pub const fn rotate_left(self, amount: u32) -> Self {
                let (bits, left) = (BigWord(self.0).inner(), amount % Self::BITS);
                Self(*bits.unbounded_shl(left).bitor(bits.unbounded_shr(Self::BITS - left)).digits())
            }

            /// Rotates right by `amount` modulo the width.
            #[must_use]
            pub const fn rotate_right(self, amount: u32) -> Self {
                self.rotate_left(Self::BITS - amount % Self::BITS)
            }

            /// The distance between two numbers.
            #[must_use]
            pub const fn abs_diff(self, other: Self) -> BigWord<N> {
                BigWord::outer(self.inner().abs_diff(other.inner()))
            }
        }
    };
}
super::for_each_wide!(common);

impl<const N: usize> BigWord<N> {
    delegated! {
        u128:
        test (): is_power_of_two;
    }
}

impl<const N: usize> BigInt<N> {
    delegated! {
        i128:
        value (): signum wrapping_abs saturating_abs saturating_neg;
        flagged (): overflowing_abs;
        optional (): checked_abs;
        test (): is_negative is_positive;
    }

    /// The magnitude. That of `MIN` is `MIN`.
    #[must_use]
    pub const fn abs(self) -> Self {
        self.wrapping_abs()
    }

    /// The magnitude, which always fits.
    #[must_use]
    pub const fn unsigned_abs(self) -> BigWord<N> {
        self.wrapping_abs().cast_unsigned()
    }
}
