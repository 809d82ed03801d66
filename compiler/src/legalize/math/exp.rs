//! Exponentials and hyperbolic functions, from `e^x = 2^k * e^r` with `|r| <= ln(2) / 2`.

use std::f64::consts::{LN_2, LOG2_E};

use super::format::Format;
use super::tables;
use crate::build::Val;

impl<'b> Format<'b> {
    /// `k` and `r`.
    fn reduce_exponent(self, x: Val<'b>) -> (Val<'b>, Val<'b>) {
        let k = (x * LOG2_E).round_even();
        (k, self.subtract_multiple(x, k, &tables::LN_2))
    }

    /// `k` and `r` for the exponent `a * b + small`, which has more bits than a float holds.
    pub fn reduce_product(self, a: Val<'b>, b: Val<'b>, small: Val<'b>) -> (Val<'b>, Val<'b>) {
        let ln_2 = tables::LN_2.of(self.ty);
        // Regrouped, a huge `a` could overflow before it meets a factor of zero.
        let k = (self.pin(a.mul_add(b, small)) * LOG2_E).round_even();
        (k, self.cancelling_mul_add(a, b, k * -ln_2[0]) + k.mul_add(-ln_2[1], small))
    }

    /// `e^r`.
    pub fn small_exp(self, r: Val<'b>) -> Val<'b> {
        self.polynomial(r, &tables::EXP).mul_add(r, 1.0).mul_add(r, 1.0)
    }

    /// `e^r - 1`.
    pub fn small_exp_m1(self, r: Val<'b>) -> Val<'b> {
        (r * r).mul_add(self.polynomial(r, &tables::EXP), r)
    }

    /// `e^x - 1`, if `e^x` is normal or NaN. It loses the sign of a zero.
    pub fn moderate_exp_m1(self, x: Val<'b>) -> Val<'b> {
        let (k, r) = self.reduce_exponent(x);
        let power = self.scale(self.number(1.0), k);
        power.mul_add(self.small_exp_m1(r), self.pin(power - 1.0))
    }

    /// Whether `2^(x / unit)` is NaN or comes near to the end of the normal numbers.
    pub fn is_extreme(self, x: Val<'b>, unit: f64) -> Val<'b> {
        self.exceeds(x, f64::from(self.bias() - 3) * unit)
    }

    /// `factor * 2^k`, which is about `2^(x / unit)`, for any `x`. Far out, `factor` and `k` mean nothing.
    pub fn extreme_power(self, x: Val<'b>, unit: f64, factor: Val<'b>, k: Val<'b>) -> Val<'b> {
        let limit = x.lt(0.0).select(self.number(0.0), f64::INFINITY);
        let is_far = self.exceeds(x, f64::from(self.bias() + self.fraction_bits() + 4) * unit);
        is_far.select(x.is_nan().select(x, limit), self.scale_far(factor, k))
    }

    fn power(self, x: Val<'b>, unit: f64, factor: Val<'b>, k: Val<'b>) -> Val<'b> {
        self.unless(self.is_extreme(x, unit), self.scale(factor, k), || {
            self.extreme_power(x, unit, factor, k)
        })
    }

    pub fn exp(self, x: Val<'b>) -> Val<'b> {
        let (k, r) = self.reduce_exponent(x);
        self.power(x, LN_2, self.small_exp(r), k)
    }

    pub fn exp2(self, x: Val<'b>) -> Val<'b> {
        let k = x.round_even();
        let r = self.pin(x - k);
        self.power(x, 1.0, self.polynomial(r, &tables::EXP2).mul_add(r, 1.0), k)
    }

    /// `common`, or for an extreme `x`, `rare` of `e^x / 2^halvings`.
    fn unless_extreme(
        self,
        x: Val<'b>,
        common: Val<'b>,
        halvings: f64,
        rare: impl FnOnce(Val<'b>) -> Val<'b>,
    ) -> Val<'b> {
        let (k, r) = self.reduce_exponent(x);
        self.unless(self.is_extreme(x, LN_2), common, || {
            rare(self.extreme_power(x, LN_2, self.small_exp(r), k - halvings))
        })
    }

    pub fn exp_m1(self, x: Val<'b>) -> Val<'b> {
        self.unless_extreme(x, self.signed_like(self.moderate_exp_m1(x), x), 0.0, |power| power - 1.0)
    }

    pub fn sinh(self, x: Val<'b>) -> Val<'b> {
        let grown = self.moderate_exp_m1(x.abs());
        let common = (grown + grown / (grown + 1.0)) * 0.5;
        self.signed_like(self.unless_extreme(x.abs(), common, 1.0, |half| half), x)
    }

    pub fn cosh(self, x: Val<'b>) -> Val<'b> {
        let (k, r) = self.reduce_exponent(x.abs());
        let power = self.scale(self.small_exp(r), k);
        self.unless_extreme(x.abs(), power.mul_add(0.5, self.number(0.5) / power), 1.0, |half| half)
    }

    pub fn tanh(self, x: Val<'b>) -> Val<'b> {
        // Past the cap the result rounds to 1.
        let cap = self.pick(10.0, 20.0);
        let a = self.capped(x.abs(), cap);
        let grown = self.moderate_exp_m1(a + a);
        let ratio = grown / (grown + 2.0);
        // A loose quotient of equal numbers may miss 1, on either side.
        let ratio = if self.is_loose { a.lt(cap).select(ratio.min(1.0), 1.0) } else { ratio };
        self.signed_like(ratio, x)
    }
}
