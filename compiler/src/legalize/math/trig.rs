//! Sine, cosine and tangent, from `|x| = quadrant * pi/2 + r` with `|r|` at most about `pi/4`.

use std::f64::consts::FRAC_2_PI;

use rustc_hash::FxHashMap;

use super::format::{Format, two_to};
use super::tables;
use crate::build::Val;
use crate::ir::{Type, Value};

/// A reduced angle.
#[derive(Clone, Copy)]
pub struct Angle<'b> {
    /// An unsigned integer as wide as the float. Only its two lowest bits count.
    quadrant: Val<'b>,
    r: Val<'b>,
}

/// The reductions so far. Each holds a branch, which the builder would not share.
#[derive(Default)]
pub struct Angles(FxHashMap<Value, [Value; 2]>);

impl Angles {
    /// The reduction of `|x|`.
    pub fn reduce<'b>(&mut self, format: Format<'b>, x: Val<'b>) -> Angle<'b> {
        let a = x.abs();
        if let Some([quadrant, r]) = self.0.get(&a.value).map(|parts| parts.map(|part| a.builder.val(part)))
            && quadrant.is_visible()
            && r.is_visible()
        {
            return Angle { quadrant, r };
        }
        let angle = format.reduce_angle(a);
        self.0.insert(a.value, [angle.quadrant.value, angle.r.value]);
        angle
    }
}

impl<'b> Format<'b> {
    fn reduce_angle(self, a: Val<'b>) -> Angle<'b> {
        // Only a fused multiply-add can take off a multiple of a full-length term exactly.
        let (half_pi, limit) = match self.is_loose {
            false => (&tables::HALF_PI, self.pick(16, 36)),
            true => (&tables::HALF_PI_SHORT, self.pick(12, 20)),
        };
        let k = (a * FRAC_2_PI).round_even();
        let common = vec![self.low_bits(k), self.subtract_multiple(a, k, half_pi)];
        let is_huge = self.exceeds(a, two_to(limit));
        let parts = self.builder.branch(is_huge, || self.reduce_huge_angle(a).into(), || common);
        Angle { quadrant: parts[0], r: parts[1] }
    }

    /// Payne and Hanek's reduction: `a * 2/pi` modulo 4, in fixed point of three words.
    fn reduce_huge_angle(self, a: Val<'b>) -> [Val<'b>; 2] {
        let (word, width, shift) = (self.ty.unsigned(), self.ty.bits(), self.fraction_bits());
        let significand = (a.to_bits() & self.fraction_mask()) | (1u64 << shift);
        let exponent = (a.to_bits() >> shift).cast(Type::U32) - (self.bias() + shift);
        // Earlier bits of `2/pi` would add only multiples of 4. The table has 64 bits before its point.
        let window = self.two_over_pi_from(exponent + 62);
        let (low, carry) = significand.wide_mul_add(window[2], 0, 0);
        let (middle, carry) = significand.wide_mul_add(window[1], carry, 0);
        let high = significand * window[0] + carry;

        // A fraction of a half or more belongs to the next quadrant, and is negative there.
        let two = self.builder.int(Type::U32, 2);
        let round_up = (high >> (width - 3)) & 1;
        let [upper, lower] =
            [funnel(high, middle, two), funnel(middle, low, two)].map(|part| part ^ -round_up);
        // No float comes within `2^-30` (`f32`) or `2^-62` of a quadrant's edge, so `upper` is not 0.
        let zeros = upper.leading_zeros();
        let (_, radians) = funnel(upper, lower, zeros).wide_mul_add(tables::QUARTER_PI >> (64 - width), 0, 0);
        let size = radians.cast(self.ty).to_bits() - ((zeros + (width - 1)).cast(word) << shift);
        let r = (size | (round_up << (width - 1))).bitcast(self.ty);
        let is_finite = self.signed_bits(a).lt(self.signed_bits(f64::INFINITY));
        [(high >> (width - 2)) + round_up, is_finite.select(r, f64::NAN)]
    }

    /// Three words of [`tables::TWO_OVER_PI`], from the bit at `start`.
    fn two_over_pi_from(self, start: Val<'b>) -> [Val<'b>; 3] {
        let (word, width) = (self.ty.unsigned(), self.ty.bits());
        let word_at = |bit: u32| tables::TWO_OVER_PI[bit as usize / 64] >> (64 - width - bit % 64);
        let last = (self.bias() - self.fraction_bits() + 62) as u32 / width;
        let mut words: Vec<Val> =
            (0..last + 4).map(|k| self.builder.bits(word, word_at(k * width))).collect();
        // A barrel shifter, since there is no constant memory to index.
        for stride in (0..=last.ilog2()).rev().map(|bit| 1 << bit) {
            let stays = (start & (stride as u32 * width)).equals(0);
            for k in 0..words.len() - stride {
                words[k] = stays.select(words[k], words[k + stride]);
            }
        }
        [0, 1, 2].map(|k| funnel(words[k], words[k + 1], start & (width - 1)))
    }

    /// The sine of `angle` plus `turns` right angles.
    fn turned_sin(self, Angle { quadrant, r }: Angle<'b>, turns: i32) -> Val<'b> {
        let square = r * r;
        let sin = self.odd_series(r, square, &tables::SIN);
        let cos = square.mul_add(self.polynomial(square, &tables::COS), 1.0);
        let is_even = (quadrant & 1).equals(0);
        let size = if turns % 2 == 0 { is_even.select(sin, cos) } else { is_even.select(cos, sin) };
        self.flip(size, ((quadrant + turns) & 2) << (self.ty.bits() - 2))
    }

    pub fn sin(self, x: Val<'b>, angle: Angle<'b>) -> Val<'b> {
        self.flip(self.turned_sin(angle, 0), self.sign(x))
    }

    pub fn cos(self, angle: Angle<'b>) -> Val<'b> {
        self.turned_sin(angle, 1)
    }

    pub fn tan(self, x: Val<'b>, Angle { quadrant, r }: Angle<'b>) -> Val<'b> {
        let tan = self.odd_series(r, r * r, &tables::TAN);
        self.flip((quadrant & 1).equals(0).select(tan, self.number(-1.0) / tan), self.sign(x))
    }
}

/// The upper word of two, once they are shifted left by less than a word.
fn funnel<'b>(high: Val<'b>, low: Val<'b>, amount: Val<'b>) -> Val<'b> {
    (high << amount) | (low >> (amount.like(high.ty().bits()) - amount))
}
