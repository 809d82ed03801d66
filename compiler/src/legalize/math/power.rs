//! Powers and roots.

use std::f64::consts::LN_2;

use super::format::{Format, two_to};
use super::tables;
use crate::build::Val;

impl<'b> Format<'b> {
    pub fn pow(self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        let (high, low) = self.precise_ln(x.abs());
        // Regrouped, a huge `y` could overflow before it meets a factor of zero.
        let (high, low) = (self.pin(high), self.pin(low));
        let (k, r) = self.reduce_product(y, high, y * low);
        let (exponent, factor) = (y * high, self.small_exp(r));
        // The exponent is infinite or NaN whenever `x` is zero or either operand is not finite.
        let is_rare = self.is_extreme(exponent, LN_2) | self.signed_bits(x).lt(0);
        self.unless(is_rare, self.scale(factor, k), || {
            // A machine that flushes a subnormal `y` would multiply a zero by an infinite logarithm.
            let is_tiny = self.builder.bool(self.is_loose) & !self.exceeds(y, self.min_normal());
            let exponent =
                is_tiny.select(self.signed_like(self.number(self.min_normal()), y) * high, exponent);
            let size = self.extreme_power(exponent, LN_2, factor, k);
            let is_whole = |y: Val<'b>| self.signed_bits(y.trunc()).equals(self.signed_bits(y));
            let signed = (is_whole(y) & !is_whole(y * 0.5)).select(self.signed_like(size, x), size);
            let is_negative = self.signed_bits(x).lt(0) & self.exceeds(x, 0.0) & !self.is_infinite(x);
            let real = (is_negative & !is_whole(y)).select(self.number(f64::NAN), signed);
            let is_unit = |x: Val<'b>| self.signed_bits(x).equals(self.signed_bits(1.0));
            let is_one = !self.exceeds(y, 0.0) | is_unit(x) | (is_unit(x.abs()) & self.is_infinite(y));
            is_one.select(self.number(1.0), real)
        })
    }

    pub fn cbrt(self, x: Val<'b>) -> Val<'b> {
        let (e, m) = self.split(x.abs());
        let third = (e * (1.0 / 3.0)).round_even();
        let rest = third.mul_add(-3.0, e);
        let cube = self.scale(m, rest);
        // The parabola through `cbrt(2^rest)` at -1, 0 and 1.
        let (up, down) = (1.259_921_05, 0.793_700_53);
        let rest_root = rest.mul_add((up + down) / 2.0 - 1.0, (up - down) / 2.0).mul_add(rest, 1.0);
        let mut root = self.polynomial(m, &tables::CBRT) * rest_root;
        // Each of Newton's steps doubles the 16 bits of the estimate.
        for _ in 0..self.pick(1, 2) {
            let square = root * root;
            root = (square.mul_add(root, -cube) / square).mul_add(-1.0 / 3.0, root);
        }
        let is_special = self.exceeds(e, f64::from(2 * self.bias()));
        is_special.select(x, self.signed_like(self.scale(root, third), x))
    }

    pub fn hypot(self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        let sum_of_squares = |x: Val<'b>, y: Val<'b>| x.mul_add(x, y * y);
        let sum = sum_of_squares(x, y);
        // Above this, a square that underflows is too small to count.
        let least = self.min_normal() * two_to(self.fraction_bits() + 2);
        self.unless(self.is_outside(sum, least, f64::INFINITY), sum.sqrt(), || {
            let far = two_to(self.bias() * 3 / 4);
            let is_large = self.exceeds(sum, 1.0);
            let factor = is_large.select(self.number(1.0 / far), far);
            let root = sum_of_squares(self.pin(x * factor), self.pin(y * factor)).sqrt();
            let length = root * is_large.select(self.number(far), 1.0 / far);
            (self.is_infinite(x) | self.is_infinite(y)).select(self.number(f64::INFINITY), length)
        })
    }
}
