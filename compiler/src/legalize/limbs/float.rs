//! Conversions between wide integers and floats, as Rust's `as`. They work on the bits of the
//! float alone, so they are exact whatever a driver does to float arithmetic.

use super::arith::{add, is_zero, negate_if, resized, sign_fill};
use super::bits::{leading, short_shift_left, short_shift_right};
use super::{Limbs, Lowering};
use crate::build::Val;
use crate::build::choose;
use crate::ir::{Op, Type};

/// The fields of a float whose bits are held in limbs.
struct Format {
    exponent_bits: u32,
    /// The exponent field of 1.
    bias: u32,
    /// The exponent field of infinities and NaNs.
    special: u32,
    /// Where the exponent field starts in the top limb.
    exponent_start: u32,
    /// The bits of the top limb above the sign.
    padding: u32,
}

impl<'b> Lowering<'b> {
    fn format(&self, float: Type) -> Format {
        let exponent_bits = if float == Type::F32 { 8 } else { 11 };
        let (special, padding) = ((1 << exponent_bits) - 1, self.padding(float));
        let exponent_start = self.limb.bits() - padding - 1 - exponent_bits;
        Format { exponent_bits, bias: special / 2, special, exponent_start, padding }
    }

    /// The bits of a float.
    pub(super) fn float_limbs(&self, x: Val<'b>) -> Limbs<'b> {
        if x.ty().bits() > self.target.int_bits {
            (0..2).map(|k| self.b.op(Op::FloatWord(k), Type::U32, &[x])).collect()
        } else {
            self.limbs(&[x.to_bits()], false)
        }
    }

    /// The float with these bits.
    pub(super) fn float_of_limbs(&self, bits: &[Val<'b>], float: Type) -> Val<'b> {
        if float.bits() > self.target.int_bits {
            self.b.op(Op::FloatFromWords, float, bits)
        } else {
            self.parts(bits, float.unsigned())[0].bitcast(float)
        }
    }

    /// The float nearest to `x`, with ties to even.
    pub(super) fn int_to_float(&self, x: &[Val<'b>], from: Type, float: Type) -> Val<'b> {
        let Format { exponent_bits, bias, special, exponent_start, padding } = self.format(float);
        let (len, zero, limb_bits) = (self.len(float), self.zero(), self.limb.bits());
        let (size, sign) = self.magnitude(x, from);
        let top = leading(&size, len + 1);
        let spare = top.limbs[len].leading_zeros() & (limb_bits - 1);
        let aligned = short_shift_left(&top.limbs, spare);
        let exponent = (top.index << limb_bits.ilog2()) + (spare ^ (limb_bits - 1));

        let dropped = padding + exponent_bits;
        let mut bits = short_shift_right(&aligned[1..], spare.like(dropped));
        // Just under a half is added to what is dropped. An odd significand, or any bit further
        // down, supplies the rest, and so breaks a tie upward.
        let tie_breaker = (bits[0] & 1) | (aligned[0] | top.rest).differs(0).cast(self.limb);
        let half = 1u64 << (dropped - 1);
        let rounding = ((aligned[1] & (2 * half - 1)) + (half - 1) + tie_breaker) >> dropped;
        // The leading one adds 1 to the exponent field, as does a carry out of the significand.
        bits[len - 1] = bits[len - 1] + ((exponent + (bias - 1)).cast(self.limb) << exponent_start);
        bits = add(&bits, &resized(&[rounding], len, zero), zero).0;

        let mut infinity = vec![zero; len];
        infinity[len - 1] = zero.like(special) << exponent_start;
        bits = choose(exponent.gt(bias), &infinity, &bits);
        bits[len - 1] = bits[len - 1] | (sign & (1u64 << (exponent_start + exponent_bits)));
        self.float_of_limbs(&choose(top.limbs[len].equals(0), &vec![zero; len], &bits), float)
    }

    /// `x` rounded toward zero and saturated, or 0 for NaN.
    pub(super) fn float_to_int(&self, x: Val<'b>, ty: Type) -> Limbs<'b> {
        let Format { exponent_bits, bias, special, exponent_start, padding } = self.format(x.ty());
        let (len, zero, limb_bits) = (self.len(ty), self.zero(), self.limb.bits());
        let bits = self.float_limbs(x);
        let top = bits.len() - 1;
        let sign = sign_fill(&[bits[top] << padding], true);
        let field = (bits[top] >> exponent_start).cast(Type::U32) & special;
        let mut fraction = short_shift_left(&bits, field.like(padding + exponent_bits));
        fraction[top] = fraction[top] & (self.limb.mask() >> 1);
        let is_nan = field.equals(special) & !is_zero(&fraction);

        // From the very top, the significand only has to move right. Below 1 it moves out altogether.
        let mut raised = [vec![zero; len - bits.len()], fraction].concat();
        raised[len - 1] = raised[len - 1] | (1u64 << (limb_bits - 1));
        let size =
            self.shift_right(&raised, zero, field.like(len as u32 * limb_bits - 1 + bias) - field, len);

        let value_bits = ty.bits() - u32::from(ty.is_signed());
        let overflows = field.ge(special.min(bias + value_bits));
        let mut greatest = vec![!zero; len];
        greatest[len - 1] = !zero >> (len as u32 * limb_bits - value_bits);
        let (saturated, is_nothing) = if ty.is_signed() {
            let limit: Limbs = greatest.iter().map(|&limb| limb ^ sign).collect();
            (choose(overflows, &limit, &negate_if(&size, sign)), is_nan)
        } else {
            (choose(overflows, &greatest, &size), is_nan | sign.differs(0))
        };
        choose(is_nothing, &vec![zero; len], &saturated)
    }
}
