//! What integers and floats have in common: comparisons, casts and signs.

use std::panic::Location;

use accfuse_compiler::ir::Op;

use super::{Exp, Rhs, lit};
use crate::{CastFrom, Ordered, Prim};

impl<T: Prim> Exp<T> {
    /// `self == other`.
    #[track_caller]
    pub fn eq(self, other: impl Rhs<T>) -> Exp<bool> {
        self.binary(Op::Eq, other.into_rhs())
    }

    /// `self != other`.
    #[track_caller]
    pub fn ne(self, other: impl Rhs<T>) -> Exp<bool> {
        self.binary(Op::Ne, other.into_rhs())
    }

    /// Rust's `as`. Integers extend by their own sign, or are cut; floats are rounded to nearest
    /// even; a float becomes an integer by rounding toward zero and saturating, with NaN as 0.
    ///
    /// An integer becomes the element of a field that it is congruent to. An element of a prime
    /// field is cast as the integer below the modulus that it stands for.
    #[track_caller]
    pub fn cast<U: CastFrom<T>>(self) -> Exp<U> {
        let (ty, number) = T::cast_to_number(self.term(), Location::caller());
        Exp::from_term(U::cast_from_number(ty, number, Location::caller()))
    }
}

impl<T: Ordered> Exp<T> {
    /// `self < other`.
    #[track_caller]
    pub fn lt(self, other: impl Rhs<T>) -> Exp<bool> {
        self.binary(Op::Lt, other.into_rhs())
    }

    /// `self <= other`.
    #[track_caller]
    pub fn le(self, other: impl Rhs<T>) -> Exp<bool> {
        self.binary(Op::Le, other.into_rhs())
    }

    /// `self > other`.
    #[track_caller]
    pub fn gt(self, other: impl Rhs<T>) -> Exp<bool> {
        other.into_rhs().lt(self)
    }

    /// `self >= other`.
    #[track_caller]
    pub fn ge(self, other: impl Rhs<T>) -> Exp<bool> {
        other.into_rhs().le(self)
    }

    /// The lesser of the two. A NaN is ignored, unless both are.
    #[track_caller]
    pub fn min(self, other: impl Rhs<T>) -> Self {
        self.binary(Op::Min, other.into_rhs())
    }

    /// The greater of the two. A NaN is ignored, unless both are.
    #[track_caller]
    pub fn max(self, other: impl Rhs<T>) -> Self {
        self.binary(Op::Max, other.into_rhs())
    }

    /// The nearest value from `least` to `greatest`; `greatest` if they cross. NaN stays NaN.
    #[track_caller]
    pub fn clamp(self, least: impl Rhs<T>, greatest: impl Rhs<T>) -> Self {
        let (least, greatest) = (least.into_rhs(), greatest.into_rhs());
        if !T::IS_FLOAT {
            return self.max(least).min(greatest);
        }
        let raised = self.lt(least).select::<T>(least, self);
        raised.gt(greatest).select::<T>(greatest, raised)
    }

    /// The magnitude. That of a signed integer's `MIN` is `MIN`.
    #[track_caller]
    pub fn abs(self) -> Self {
        self.unary(Op::Abs)
    }

    /// −1, 0 or 1 for an integer. For a float, as in Rust: 1 with its sign, even at zero, or NaN.
    #[track_caller]
    pub fn signum(self) -> Self {
        let (zero, one) = (lit::<T>(0), lit::<T>(1));
        if T::IS_FLOAT {
            return self
                .unary::<bool>(Op::IsNan)
                .select::<T>(self, self.has_sign_bit().select::<T>(-one, one));
        }
        self.lt(zero).select::<T>(-one, self.ne(zero).cast::<T>())
    }

    /// Rust's `div_euclid`: the quotient that leaves a remainder of at least 0.
    #[track_caller]
    pub fn div_euclid(self, divisor: impl Rhs<T>) -> Self {
        let (divisor, zero, one) = (divisor.into_rhs(), lit::<T>(0), lit::<T>(1));
        let quotient = if T::IS_FLOAT { (self / divisor).unary(Op::Trunc) } else { self / divisor };
        (self % divisor)
            .lt(zero)
            .select::<T>(divisor.gt(zero).select::<T>(quotient - one, quotient + one), quotient)
    }

    /// Rust's `rem_euclid`: the least remainder that is at least 0.
    #[track_caller]
    pub fn rem_euclid(self, divisor: impl Rhs<T>) -> Self {
        let divisor = divisor.into_rhs();
        let remainder = self % divisor;
        remainder.lt(lit::<T>(0)).select::<T>(remainder + divisor.abs(), remainder)
    }

    /// Whether the sign bit of a float is set.
    #[track_caller]
    pub(super) fn has_sign_bit(self) -> Exp<bool> {
        match T::MACHINE_TYPE.bits() {
            16 => self.reinterpret::<i16>().lt(0),
            32 => self.reinterpret::<i32>().lt(0),
            _ => self.reinterpret::<i64>().lt(0),
        }
    }
}
