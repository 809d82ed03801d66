//! The exact remainder of floats, with the sign of the dividend.

use super::format::{Format, two_to};
use crate::build::Val;
use crate::ir::Type;

impl<'b> Format<'b> {
    pub fn remainder(self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        let (a, b) = (x.abs(), y.abs());
        let is_reduced = self.signed_bits(a).lt(self.signed_bits(b)) & !b.is_nan();
        let (is_rare, common) = if self.is_loose {
            (!is_reduced, a)
        } else {
            // A quotient this small is right or one too great, and either way the rest is a float.
            let quotient = (a / b).trunc();
            let rest = quotient.mul_add(-b, a);
            let is_rare = self.exceeds(quotient, two_to(self.fraction_bits())) | self.is_infinite(b);
            (is_rare, rest.lt(0.0).select(rest + b, rest))
        };
        let rest = self.unless(is_rare, common, || {
            let is_defined =
                self.signed_bits(a).lt(self.signed_bits(f64::INFINITY)) & self.exceeds(b, 0.0) & !b.is_nan();
            is_defined.select(is_reduced.select(a, self.long_division(a, b)), f64::NAN)
        });
        self.signed_like(rest, x)
    }

    /// The significand as an integer, and the biased exponent, which for a subnormal is 1.
    fn unpack(self, a: Val<'b>) -> (Val<'b>, Val<'b>) {
        let exponent = (a.to_bits() >> self.fraction_bits()).max(1);
        (a.to_bits() - ((exponent - 1) << self.fraction_bits()), exponent)
    }

    /// `a % b` for finite `a >= b > 0`. It ends for any operands.
    fn long_division(self, a: Val<'b>, b: Val<'b>) -> Val<'b> {
        let ((dividend, a_exponent), (divisor, b_exponent)) = (self.unpack(a), self.unpack(b));
        let gap = (a_exponent.max(b_exponent) - b_exponent).cast(Type::U32);
        // Each step brings down as many bits as a word has room for above a significand.
        let room = self.ty.bits() - 1 - self.fraction_bits() as u32;
        let last = self.builder.repeat(
            &[dividend % divisor, gap],
            |state| state[1].gt(0),
            |state| {
                let step = state[1].min(room);
                vec![(state[0] << step) % divisor, state[1] - step]
            },
        );
        let significand = self.pin(last[0].cast(self.ty) * two_to(-self.fraction_bits()));
        significand * (b_exponent << self.fraction_bits()).bitcast(self.ty)
    }
}
