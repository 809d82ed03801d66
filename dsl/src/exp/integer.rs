//! The operations of integers, at every width.

use std::panic::Location;

use accfuse_compiler::ir::Op;

use super::{Exp, Rhs, lit, trace};
use crate::Integer;

impl<T: Integer> Exp<T> {
    pub(super) const WIDTH: u32 = T::MACHINE_TYPE.bits();
    pub(super) const IS_SIGNED: bool = T::MACHINE_TYPE.is_signed();

    /// `(self / divisor, self % divisor)`: rounded toward zero. `MIN` by −1 is `(MIN, 0)`.
    #[track_caller]
    pub fn quot_rem(self, divisor: impl Rhs<T>) -> (Self, Self) {
        let divisor = divisor.into_rhs();
        (self / divisor, self % divisor)
    }

    /// The quotient rounded toward negative infinity, and its remainder, which has the divisor's
    /// sign: 7 by −2 is `(-4, -1)`. `MIN` by −1 is `(MIN, 0)`.
    #[track_caller]
    pub fn div_mod_floor(self, divisor: impl Rhs<T>) -> (Self, Self) {
        let (divisor, zero) = (divisor.into_rhs(), lit::<T>(0));
        let (quotient, remainder) = self.quot_rem(divisor);
        if !Self::IS_SIGNED {
            return (quotient, remainder);
        }
        let rounded_up = remainder.ne(zero) & (remainder ^ divisor).lt(zero);
        (quotient - rounded_up.cast::<T>(), remainder + rounded_up.select::<T>(divisor, zero))
    }

    /// The quotient of [`div_mod_floor`](Self::div_mod_floor).
    #[track_caller]
    pub fn div_floor(self, divisor: impl Rhs<T>) -> Self {
        self.div_mod_floor(divisor).0
    }

    /// The remainder of [`div_mod_floor`](Self::div_mod_floor).
    #[track_caller]
    pub fn mod_floor(self, divisor: impl Rhs<T>) -> Self {
        self.div_mod_floor(divisor).1
    }

    /// `divisor`, with a fault where it is 0.
    #[track_caller]
    pub(super) fn non_zero(self, divisor: Self) -> Self {
        Self::from_term(trace::non_zero(T::MACHINE_TYPE, divisor.term(), self.term(), Location::caller()))
    }

    /// Shifts left by `amount`, or right if that is negative.
    ///
    /// As with `<<` and `>>`, the amount is not masked: at or past the width the result is 0,
    /// or −1 for a negative value going right.
    #[track_caller]
    pub fn shift(self, amount: impl Rhs<i32>) -> Self {
        let amount = amount.into_rhs();
        let distance = amount.abs().cast::<u32>();
        amount.lt(0).select::<T>(self >> distance, self << distance)
    }

    /// Rotates left by `amount` modulo the width, so a negative amount goes right.
    #[track_caller]
    pub fn rotate(self, amount: impl Rhs<i32>) -> Self {
        let (amount, width) = (amount.into_rhs(), Self::WIDTH);
        self.rotate_left(match width.is_power_of_two() {
            true => amount.cast::<u32>(),
            false => amount.mod_floor(width as i32).cast(),
        })
    }

    /// Rust's `rotate_left`: by `amount` modulo the width.
    #[track_caller]
    pub fn rotate_left(self, amount: impl Rhs<u32>) -> Self {
        self.binary(Op::Rotate, amount.into_rhs() % Self::WIDTH)
    }

    /// Rust's `rotate_right`: by `amount` modulo the width.
    #[track_caller]
    pub fn rotate_right(self, amount: impl Rhs<u32>) -> Self {
        self.rotate_left(Self::WIDTH - amount.into_rhs() % Self::WIDTH)
    }

    /// Sets a bit. An index at or past the width changes nothing.
    #[track_caller]
    pub fn set_bit(self, index: impl Rhs<u32>) -> Self {
        self | lit::<T>(1) << index.into_rhs()
    }

    /// Clears a bit. An index at or past the width changes nothing.
    #[track_caller]
    pub fn clear_bit(self, index: impl Rhs<u32>) -> Self {
        self & !(lit::<T>(1) << index.into_rhs())
    }

    /// Flips a bit. An index at or past the width changes nothing.
    #[track_caller]
    pub fn complement_bit(self, index: impl Rhs<u32>) -> Self {
        self ^ lit::<T>(1) << index.into_rhs()
    }

    /// Whether a bit is set. An index at or past the width tests false.
    #[track_caller]
    pub fn test_bit(self, index: impl Rhs<u32>) -> Exp<bool> {
        (self & lit::<T>(1) << index.into_rhs()).ne(lit::<T>(0))
    }

    /// The number of ones.
    #[track_caller]
    pub fn count_ones(self) -> Exp<u32> {
        self.unary(Op::CountOnes)
    }

    /// The number of zeros above the highest one; the width for 0.
    #[track_caller]
    pub fn leading_zeros(self) -> Exp<u32> {
        self.unary(Op::LeadingZeros)
    }

    /// The number of zeros below the lowest one; the width for 0.
    #[track_caller]
    pub fn trailing_zeros(self) -> Exp<u32> {
        self.unary(Op::TrailingZeros)
    }

    /// The least power of two that is at least as great, wrapped like any result that does not fit.
    #[track_caller]
    pub fn next_power_of_two(self) -> Self {
        let one = lit::<T>(1);
        one << (Self::WIDTH - (self.max(one) - one).leading_zeros())
    }

    /// The bytes in the opposite order.
    #[track_caller]
    pub fn swap_bytes(self) -> Self {
        if Self::WIDTH == 8 { self } else { self.unary(Op::SwapBytes) }
    }

    /// The bits in the opposite order.
    #[track_caller]
    pub fn reverse_bits(self) -> Self {
        self.unary(Op::ReverseBits)
    }
}
