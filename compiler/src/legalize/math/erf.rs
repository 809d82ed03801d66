//! The error function and its complement. One formula each covers the whole line, so lanes never diverge.

use super::format::Format;
use super::tables;
use crate::build::Val;

impl<'b> Format<'b> {
    /// `1 - e^(ln erfc(a))`: the logarithm is smooth, and nearly a parabola.
    pub fn erf(self, x: Val<'b>) -> Val<'b> {
        // Past the cap the result rounds to 1.
        let a = self.capped(x.abs(), self.pick(4.0, 6.0));
        let excess = self.polynomial(a, &tables::ERF);
        // On its own, `a * excess` would be flushed for the least normal numbers.
        let decay = if self.is_loose { a * self.pin(excess + 1.0) } else { a.mul_add(excess, a) };
        self.signed_like(self.moderate_exp_m1(-decay).abs(), x)
    }

    /// `e^(-a^2) (1 + bend) / (1 + 2a)`, where `bend` stays between 0 and 0.3.
    pub fn erfc(self, x: Val<'b>) -> Val<'b> {
        // Past the cap the result rounds to 0.
        let a = self.capped(x.abs(), self.pick(10.5, 27.5));
        let one = self.number(1.0);
        let bend = self.polynomial(a.mul_add(one / (a + 3.0), -0.5), &tables::ERFC);
        // The relative error of the reciprocal is so small that it can be added to the exponent.
        let divisor = self.pin(a.mul_add(2.0, 1.0));
        let divisor_low = a.mul_add(2.0, self.pin(one - divisor));
        let reciprocal = self.pin(one / divisor);
        let error = divisor_low.mul_add(-reciprocal, self.cancelling_mul_add(-reciprocal, divisor, one));
        let (k, r) = self.reduce_product(a, -a, error);
        let grown = self.small_exp_m1(r);
        let excess = bend.mul_add(grown, grown) + bend;
        let tail = self.scale_far(reciprocal.mul_add(excess, reciprocal), k);
        x.is_nan().select(x, x.lt(0.0).select(self.number(2.0) - tail, tail))
    }
}
