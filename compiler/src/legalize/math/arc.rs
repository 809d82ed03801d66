//! Inverse trigonometric functions.

use super::format::{Format, two_to};
use super::tables;
use crate::build::Val;

impl<'b> Format<'b> {
    /// `right_angles * pi/2 - angle`, for one or two right angles.
    fn complement(self, right_angles: f64, angle: Val<'b>) -> Val<'b> {
        let half_pi = tables::HALF_PI.of(self.ty);
        self.number(right_angles * half_pi[0]) - angle + right_angles * half_pi[1]
    }

    /// Whether `|x| > 1/2`. If so, `acos|x| / 2`, which is `asin(sqrt((1 - |x|) / 2))`; else `asin|x|`.
    fn small_arc(self, x: Val<'b>) -> (Val<'b>, Val<'b>) {
        let a = x.abs();
        let is_steep = a.gt(0.5);
        let square = is_steep.select(self.pin(a.mul_add(-0.5, 0.5)), a * a);
        // A loose machine promises nothing about the root of a negative number.
        let root = if self.is_loose {
            a.gt(1.0).select(self.number(f64::NAN), square.sqrt())
        } else {
            square.sqrt()
        };
        (is_steep, self.odd_series(is_steep.select(root, a), square, &tables::ASIN))
    }

    pub fn asin(self, x: Val<'b>) -> Val<'b> {
        let (is_steep, arc) = self.small_arc(x);
        self.signed_like(is_steep.select(self.complement(1.0, arc + arc), arc), x)
    }

    pub fn acos(self, x: Val<'b>) -> Val<'b> {
        let (is_steep, arc) = self.small_arc(x);
        let steep = x.lt(0.0).select(self.complement(2.0, arc + arc), arc + arc);
        is_steep.select(steep, self.complement(1.0, self.signed_like(arc, x)))
    }

    /// The angle whose tangent, or cotangent if `is_steep`, is `ratio`, which is between 0 and 1.
    fn first_quadrant(self, ratio: Val<'b>, is_steep: Val<'b>) -> Val<'b> {
        let angle = self.odd_series(ratio, ratio * ratio, &tables::ATAN);
        is_steep.select(self.complement(1.0, angle), angle)
    }

    pub fn atan(self, x: Val<'b>) -> Val<'b> {
        let a = x.abs();
        let is_steep = a.gt(1.0);
        self.signed_like(self.first_quadrant(is_steep.select(self.number(1.0) / a, a), is_steep), x)
    }

    pub fn atan2(self, y: Val<'b>, x: Val<'b>) -> Val<'b> {
        let is_steep = self.signed_bits(y.abs()).gt(self.signed_bits(x.abs()));
        let (short, long) = (is_steep.select(x.abs(), y.abs()), is_steep.select(y.abs(), x.abs()));
        // A GPU multiplies by the reciprocal of the divisor, so both must be normal.
        let is_rare = self.is_outside(long, self.min_normal(), two_to(self.bias() - 1));
        let ratio = self.unless(is_rare, short / long, || {
            let factor = self.exceeds(long, 1.0).select(self.number(0.25), two_to(self.fraction_bits()));
            let divisor = self.pin(long * factor);
            let ratio = self.exceeds(divisor, 0.0).select(self.pin(short * factor) / divisor, 0.0);
            (self.is_infinite(short) & self.is_infinite(long)).select(self.number(1.0), ratio)
        });
        let angle = self.first_quadrant(ratio, is_steep);
        self.signed_like(self.signed_bits(x).lt(0).select(self.complement(2.0, angle), angle), y)
    }
}
