//! Integer operations that tell of overflow, or stop short of it.

use accfuse_compiler::ir::Op;

use super::power::square_and_multiply;
use super::{Exp, Rhs, lit};
use crate::Integer;

/// The wrapped result, and whether the true one is out of range.
type Overflowing<T> = (Exp<T>, Exp<bool>);

impl<T: Integer> Exp<T> {
    /// The wrapped sum, and whether it overflowed.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let sums = Array::from(vec![100u8, 200]).acc().map(|x| x.overflowing_add(100));
    /// assert_eq!(Backend::auto()?.run(sums)?.to_vec()?, [(200, false), (44, true)]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn overflowing_add(self, other: impl Rhs<T>) -> (Self, Exp<bool>) {
        let other = other.into_rhs();
        let sum = self + other;
        (sum, if Self::IS_SIGNED { ((sum ^ self) & (sum ^ other)).is_negative() } else { sum.lt(self) })
    }

    /// The wrapped difference, and whether it overflowed.
    #[track_caller]
    pub fn overflowing_sub(self, other: impl Rhs<T>) -> (Self, Exp<bool>) {
        let other = other.into_rhs();
        let difference = self - other;
        let overflowed = if Self::IS_SIGNED {
            ((self ^ other) & (self ^ difference)).is_negative()
        } else {
            self.lt(other)
        };
        (difference, overflowed)
    }

    /// The wrapped product, and whether it overflowed.
    #[track_caller]
    pub fn overflowing_mul(self, other: impl Rhs<T>) -> (Self, Exp<bool>) {
        let (low, high) = self.widening_mul(other);
        let low = low.cast::<T>();
        (low, high.ne(low.sign_fill()))
    }

    /// `-self`, and whether it overflowed: for a signed `MIN`, or anything unsigned but 0.
    #[track_caller]
    pub fn overflowing_neg(self) -> (Self, Exp<bool>) {
        (-self, if Self::IS_SIGNED { self.eq(Self::least()) } else { self.ne(Self::least()) })
    }

    /// The wrapped magnitude, and whether it overflowed, as it does for a signed `MIN`.
    #[track_caller]
    pub fn overflowing_abs(self) -> (Self, Exp<bool>) {
        (self.abs(), self.abs().is_negative())
    }

    /// `self / divisor`, and whether that is `MIN` by −1. A divisor of 0 is a fault.
    #[track_caller]
    pub fn overflowing_div(self, divisor: impl Rhs<T>) -> (Self, Exp<bool>) {
        self.overflowing_division(Op::Div, divisor.into_rhs())
    }

    /// `self % divisor`, and whether that is `MIN` by −1. A divisor of 0 is a fault.
    #[track_caller]
    pub fn overflowing_rem(self, divisor: impl Rhs<T>) -> (Self, Exp<bool>) {
        self.overflowing_division(Op::Rem, divisor.into_rhs())
    }

    /// The wrapped power, and whether it overflowed.
    #[track_caller]
    pub fn overflowing_pow(self, exponent: impl Rhs<u32>) -> (Self, Exp<bool>) {
        // A factor that overflows makes the power overflow too. Only 2^(width - 1) could come back
        // into range, as `MIN`, but no square is that large and the first factor sets the sign.
        let times = |(a, a_overflowed): Overflowing<T>, (b, b_overflowed): Overflowing<T>| {
            let (product, overflowed) = a.overflowing_mul(b);
            (product, overflowed | a_overflowed | b_overflowed)
        };
        let (one, base) = ((lit::<T>(1), Exp::of(false)), (self, Exp::of(false)));
        square_and_multiply(one, base, exponent.into_rhs(), self.unrolled_bits(), times)
    }

    /// As in Rust: shifts left by `amount` modulo the width, and tells whether `amount` is at or past it.
    #[track_caller]
    pub fn overflowing_shl(self, amount: impl Rhs<u32>) -> (Self, Exp<bool>) {
        let amount = amount.into_rhs();
        (self << (amount % Self::WIDTH), amount.ge(Self::WIDTH))
    }

    /// As in Rust: shifts right by `amount` modulo the width, and tells whether `amount` is at or past it.
    #[track_caller]
    pub fn overflowing_shr(self, amount: impl Rhs<u32>) -> (Self, Exp<bool>) {
        let amount = amount.into_rhs();
        (self >> (amount % Self::WIDTH), amount.ge(Self::WIDTH))
    }

    /// `(sum, true)`, or `(0, false)` on overflow. Every `checked_` method gives Rust's `Option` so.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let sums = Array::from(vec![100u8, 200]).acc().map(|x| x.checked_add(100));
    /// assert_eq!(Backend::auto()?.run(sums)?.to_vec()?, [(200, true), (0, false)]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn checked_add(self, other: impl Rhs<T>) -> (Self, Exp<bool>) {
        checked(self.overflowing_add(other))
    }

    /// `(difference, true)`, or `(0, false)` on overflow.
    #[track_caller]
    pub fn checked_sub(self, other: impl Rhs<T>) -> (Self, Exp<bool>) {
        checked(self.overflowing_sub(other))
    }

    /// `(product, true)`, or `(0, false)` on overflow.
    #[track_caller]
    pub fn checked_mul(self, other: impl Rhs<T>) -> (Self, Exp<bool>) {
        checked(self.overflowing_mul(other))
    }

    /// `(-self, true)`, or `(0, false)` on overflow.
    #[track_caller]
    pub fn checked_neg(self) -> (Self, Exp<bool>) {
        checked(self.overflowing_neg())
    }

    /// `(magnitude, true)`, or `(0, false)` for a signed `MIN`.
    #[track_caller]
    pub fn checked_abs(self) -> (Self, Exp<bool>) {
        checked(self.overflowing_abs())
    }

    /// `(quotient, true)`, or `(0, false)` for a divisor of 0 or for `MIN` by −1. Neither is a fault.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let quotients = Array::from(vec![4, 0]).acc().map(|d| constant(12).checked_div(d));
    /// assert_eq!(Backend::auto()?.run(quotients)?.to_vec()?, [(3, true), (0, false)]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn checked_div(self, divisor: impl Rhs<T>) -> (Self, Exp<bool>) {
        self.checked_division(Op::Div, divisor.into_rhs())
    }

    /// `(remainder, true)`, or `(0, false)` for a divisor of 0 or for `MIN` by −1. Neither is a fault.
    #[track_caller]
    pub fn checked_rem(self, divisor: impl Rhs<T>) -> (Self, Exp<bool>) {
        self.checked_division(Op::Rem, divisor.into_rhs())
    }

    /// `(power, true)`, or `(0, false)` on overflow.
    #[track_caller]
    pub fn checked_pow(self, exponent: impl Rhs<u32>) -> (Self, Exp<bool>) {
        checked(self.overflowing_pow(exponent))
    }

    /// `(self << amount, true)`, or `(0, false)` if `amount` is at or past the width.
    #[track_caller]
    pub fn checked_shl(self, amount: impl Rhs<u32>) -> (Self, Exp<bool>) {
        checked(self.overflowing_shl(amount))
    }

    /// `(self >> amount, true)`, or `(0, false)` if `amount` is at or past the width.
    #[track_caller]
    pub fn checked_shr(self, amount: impl Rhs<u32>) -> (Self, Exp<bool>) {
        checked(self.overflowing_shr(amount))
    }

    /// The sum, or the nearest value of the type.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let brighter = Array::from(vec![100u8, 200]).acc().map(|x| x.saturating_add(100));
    /// assert_eq!(Backend::auto()?.run(brighter)?.to_vec()?, [200, 255]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn saturating_add(self, other: impl Rhs<T>) -> Self {
        saturated(self.overflowing_add(other), Self::greatest() ^ self.sign_fill())
    }

    /// The difference, or the nearest value of the type.
    #[track_caller]
    pub fn saturating_sub(self, other: impl Rhs<T>) -> Self {
        let bound = if Self::IS_SIGNED { Self::greatest() ^ self.sign_fill() } else { Self::least() };
        saturated(self.overflowing_sub(other), bound)
    }

    /// The product, or the nearest value of the type.
    #[track_caller]
    pub fn saturating_mul(self, other: impl Rhs<T>) -> Self {
        let other = other.into_rhs();
        saturated(self.overflowing_mul(other), Self::greatest() ^ (self ^ other).sign_fill())
    }

    /// `-self`, or the nearest value of the type: `MAX` for a signed `MIN`, and 0 for anything unsigned.
    #[track_caller]
    pub fn saturating_neg(self) -> Self {
        lit::<T>(0).saturating_sub(self)
    }

    /// The magnitude; `MAX` for a signed `MIN`.
    #[track_caller]
    pub fn saturating_abs(self) -> Self {
        saturated(self.overflowing_abs(), Self::greatest())
    }

    /// `self / divisor`; `MAX` for `MIN` by −1. A divisor of 0 is a fault.
    #[track_caller]
    pub fn saturating_div(self, divisor: impl Rhs<T>) -> Self {
        saturated(self.overflowing_div(divisor), Self::greatest())
    }

    /// The power, or the nearest value of the type.
    #[track_caller]
    pub fn saturating_pow(self, exponent: impl Rhs<u32>) -> Self {
        let exponent = exponent.into_rhs();
        let sign = exponent.test_bit(0).select::<T>(self.sign_fill(), lit::<T>(0));
        saturated(self.overflowing_pow(exponent), Self::greatest() ^ sign)
    }

    #[track_caller]
    fn overflowing_division(self, op: Op, divisor: Self) -> Overflowing<T> {
        let divisor = self.non_zero(divisor);
        (self.divide_unchecked(op, divisor), self.overflows_by(divisor))
    }

    #[track_caller]
    fn checked_division(self, op: Op, divisor: Self) -> (Self, Exp<bool>) {
        let is_zero = divisor.eq(lit::<T>(0));
        let result = self.divide_unchecked(op, divisor | is_zero.cast::<T>());
        checked((result, is_zero | self.overflows_by(divisor)))
    }

    #[track_caller]
    fn divide_unchecked(self, op: Op, divisor: Self) -> Self {
        Self::apply(op, &[self.term(), divisor.term()])
    }

    /// Whether this is `MIN` and the divisor is −1.
    #[track_caller]
    fn overflows_by(self, divisor: Self) -> Exp<bool> {
        self.eq(Self::least()) & divisor.eq(!lit::<T>(0)) & Self::IS_SIGNED
    }

    /// −1 for a negative number, else 0.
    #[track_caller]
    pub(super) fn sign_fill(self) -> Self {
        if Self::IS_SIGNED { self >> (Self::WIDTH - 1) } else { lit::<T>(0) }
    }

    #[track_caller]
    pub(super) fn is_negative(self) -> Exp<bool> {
        self.lt(lit::<T>(0))
    }

    fn least() -> Self {
        lit::<T>(u8::from(Self::IS_SIGNED)) << (Self::WIDTH - 1)
    }

    fn greatest() -> Self {
        !Self::least()
    }
}

#[track_caller]
fn checked<T: Integer>((result, overflowed): Overflowing<T>) -> (Exp<T>, Exp<bool>) {
    (overflowed.select::<T>(lit::<T>(0), result), !overflowed)
}

#[track_caller]
fn saturated<T: Integer>((result, overflowed): Overflowing<T>, bound: Exp<T>) -> Exp<T> {
    overflowed.select::<T>(bound, result)
}
