//! Logarithms and inverse hyperbolic functions, from `x = 2^e * m` with `sqrt(1/2) <= m < sqrt(2)`.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_E};

use super::format::{Format, two_to};
use super::tables;
use crate::build::Val;

/// Above this, `x + 1` is `x`; below it, `x^2` is finite.
const HUGE: f64 = (1u64 << 60) as f64;

impl<'b> Format<'b> {
    /// `e` and `m` of a positive normal number.
    fn split_normal(self, x: Val<'b>) -> (Val<'b>, Val<'b>) {
        let (shift, least) = (self.fraction_bits(), self.ty.float_bits(FRAC_1_SQRT_2));
        // This carries into the exponent just when the significand reaches `sqrt(2)`.
        let moved = x.to_bits() + (self.ty.float_bits(1.0) - least);
        let m = ((moved & self.fraction_mask()) + least).bitcast(self.ty);
        // The biased exponent as the fraction of a float whose ulp is 1, which needs no cast.
        let offset = ((moved >> shift) | self.ty.float_bits(two_to(shift))).bitcast(self.ty);
        (self.pin(offset - (two_to(shift) + f64::from(self.bias()))), m)
    }

    /// `e` and `m`. If `x` has no finite logarithm, `e` is that logarithm and `m` is still in range.
    pub fn split(self, x: Val<'b>) -> (Val<'b>, Val<'b>) {
        let (e, m) = self.split_normal(x);
        let rare = || {
            // A subnormal times `2^(bias - 1)`, with no arithmetic that could flush it.
            let raised = (x.to_bits() | self.ty.float_bits(1.0)).bitcast(self.ty) - 1.0;
            let (e, m) = self.split_normal(raised);
            let e = self.exceeds(x, 1.0).select(x, e - f64::from(self.bias() - 1));
            let e = self.signed_bits(x).lt(0).select(self.number(f64::NAN), e);
            vec![self.exceeds(x, 0.0).select(e, f64::NEG_INFINITY), m]
        };
        let is_rare = self.is_outside(x, self.min_normal(), f64::INFINITY);
        let parts = self.builder.branch(is_rare, rare, || vec![e, m]);
        (parts[0], parts[1])
    }

    /// `ln(1 + f)` for `1 + f` in the range of `m`. It is `2 atanh(s)`, and `2s = f - sf`, so the
    /// rounding of `s` touches only the smaller term.
    fn small_ln_1p(self, f: Val<'b>) -> Val<'b> {
        let s = f / (f + 2.0);
        let square = s * s;
        s.mul_add(square.mul_add(self.polynomial(square, &tables::LN), -f), f)
    }

    /// `e` and `ln(m)`.
    fn ln_parts(self, x: Val<'b>) -> (Val<'b>, Val<'b>) {
        let (e, m) = self.split(x);
        (e, self.small_ln_1p(self.pin(m - 1.0)))
    }

    pub fn ln(self, x: Val<'b>) -> Val<'b> {
        let (e, ln_m) = self.ln_parts(x);
        e.mul_add(LN_2, ln_m)
    }

    pub fn log2(self, x: Val<'b>) -> Val<'b> {
        let (e, ln_m) = self.ln_parts(x);
        ln_m.mul_add(LOG2_E, e)
    }

    pub fn log10(self, x: Val<'b>) -> Val<'b> {
        let (e, ln_m) = self.ln_parts(x);
        let log10_2 = tables::LOG10_2.of(self.ty);
        e.mul_add(log10_2[0], ln_m.mul_add(LOG10_E, e * log10_2[1]))
    }

    /// `ln(x)` as a sum that is good to some 10 bits more than a float. The second term is below a
    /// thousandth of the first. If the logarithm is not finite, it is the first term.
    pub fn precise_ln(self, x: Val<'b>) -> (Val<'b>, Val<'b>) {
        let (e, m) = self.split(x);
        let f = self.pin(m - 1.0);
        // `ln(m) = u + u^3/12 + ...`, where `u` is this quotient before it is rounded.
        let u = self.pin(f / m.mul_add(0.5, 0.5));
        let residual = self.cancelling_mul_add(u, f * -0.5, f - u);
        let rounding = residual / u.mul_add(0.5, 1.0);

        let square = self.pin(u * u);
        let cube = self.pin(square * u);
        let square_low = self.cancelling_mul_add(u, u, -square);
        let cube_low = square_low.mul_add(u, self.cancelling_mul_add(square, u, -cube));
        let twelfth = self.ty.float_value(self.ty.float_bits(1.0 / 12.0));
        let twelfth_low = twelfth.mul_add(-12.0, 1.0) / 12.0;
        let head = self.pin(cube.mul_add(twelfth, u));
        let head_low = self.cancelling_mul_add(cube, self.number(twelfth), u - head);
        let series = square.mul_add(self.polynomial(square, &tables::LN_TAIL), twelfth_low);
        let tail = cube.mul_add(series, cube_low.mul_add(twelfth, head_low + rounding));

        // `e * ln(2)` is 0 or the greater term, so the error of the sum is recovered exactly.
        let ln_2 = tables::LN_2.of(self.ty);
        let high = self.pin(e.mul_add(ln_2[0], head));
        let high_low = self.pin(self.pin(e.mul_add(ln_2[0], -high)) + head);
        (high, e.mul_add(ln_2[1], high_low) + tail)
    }

    /// `ln(1 + x)`, plus `ln(2)` if `is_doubled`. It loses the sign of a zero.
    fn doubled_ln_1p(self, x: Val<'b>, is_doubled: Val<'b>) -> Val<'b> {
        let (e, m) = self.split(x + 1.0);
        // `m - 1` from `x` itself, since the sum has lost its last bits.
        let shrink = self.scale(self.number(1.0), -e);
        let f = self.exceeds(e, 64.0).select(m - 1.0, x.mul_add(shrink, self.pin(shrink - 1.0)));
        is_doubled.select(e + 1.0, e).mul_add(LN_2, self.small_ln_1p(f))
    }

    pub fn ln_1p(self, x: Val<'b>) -> Val<'b> {
        self.signed_like(self.doubled_ln_1p(x, self.builder.bool(false)), x)
    }

    pub fn asinh(self, x: Val<'b>) -> Val<'b> {
        let a = x.abs();
        let excess = a.mul_add(a / (a.mul_add(a, 1.0).sqrt() + 1.0), a);
        let is_huge = a.gt(HUGE);
        self.signed_like(self.doubled_ln_1p(is_huge.select(a, excess), is_huge), x)
    }

    pub fn acosh(self, x: Val<'b>) -> Val<'b> {
        let t = self.pin(x - 1.0);
        let excess = t + t.mul_add(t, t + t).sqrt();
        let is_huge = x.gt(HUGE);
        x.lt(1.0).select(self.number(f64::NAN), self.doubled_ln_1p(is_huge.select(x, excess), is_huge))
    }

    pub fn atanh(self, x: Val<'b>) -> Val<'b> {
        let a = x.abs();
        // This is `a / (1 - a)`, with the errors of the quotient scaled down by `a`.
        let odds = a.mul_add(a / (self.number(1.0) - a), a);
        let inside = self.doubled_ln_1p(odds + odds, self.builder.bool(false)) * 0.5;
        let outside = a.equals(1.0).select(self.number(f64::INFINITY), f64::NAN);
        self.signed_like(a.lt(1.0).select(inside, outside), x)
    }
}
