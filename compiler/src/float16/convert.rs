//! Branch-free conversions between the bits of an `f16` and an `f32`.
//!
//! Each float operation here is exact and has no subnormal result that matters, so a GPU gives the same bits
//! however it rounds, contracts or flushes.

use std::borrow::Cow;

use crate::build::{Val, rewrite};
use crate::ir::{Func, Op, Type, Value};

const SIGN: i32 = super::SIGN as i32;
const INFINITY: i32 = super::INFINITY as i32;
/// The bits of fraction that an `f32` has beyond those of an `f16`.
const EXTRA_BITS: u32 = 13;
/// What the biases of the exponents differ by, in the place of an `f32`'s exponent.
const BIAS_GAP: i32 = (127 - 15) << 23;
/// The bits of the least normal `f16`.
const LEAST_NORMAL: i32 = 0x400;
/// A subnormal `f16` is a whole number divided by this.
const SUBNORMAL_SCALE: f64 = (1 << 24) as f64;
const SINGLE_INFINITY: i32 = 0x7f80_0000;
const QUIET_NAN: i32 = 0x7e00;

/// A traced closure with its conversions spelt out.
pub fn lower(func: &Func) -> Cow<'_, Func> {
    if !func.any(|inst| matches!(inst.op, Op::FromHalf | Op::ToHalf)) {
        return Cow::Borrowed(func);
    }
    Cow::Owned(rewrite(func, func.stage, |_, inst, args| match inst.op {
        Op::FromHalf => Some(to_single(args[0])),
        Op::ToHalf => Some(from_single(corrected(func, inst.args[0], args[0]))),
        _ => None,
    }))
}

/// Corrects a quotient or a square root of `f16`s before it is rounded. A GPU may compute it a few ulp off,
/// and so on the wrong side of a tie. `estimate` is the copy of `value` in the new function.
///
/// Every `f16` and every tie between two has at most 12 significant bits. So the nearest such number can be
/// multiplied back exactly, which tells on which side of it the true result lies.
fn corrected<'b>(func: &Func, value: Value, estimate: Val<'b>) -> Val<'b> {
    const UNIT: i32 = 1 << (f32::MANTISSA_DIGITS - 12);
    let is_half = |&arg: &Value| {
        func[arg].op == Op::FromHalf
            || func.constant(arg).is_some_and(|bits| bits.trailing_zeros() >= EXTRA_BITS)
    };
    if !matches!(func[value].op, Op::Div | Op::Sqrt) || !func[value].args.iter().all(is_half) {
        return estimate;
    }
    let bits = estimate.bitcast(Type::I32);
    let candidate = (bits + UNIT / 2) & -UNIT;
    let factor = if estimate.op() == Op::Div { estimate.arg(1) } else { candidate.bitcast(Type::F32) };
    // The product has the sign of the dividend, so their bits are in the order of their magnitudes.
    let shortfall =
        estimate.arg(0).bitcast(Type::I32) - (candidate.bitcast(Type::F32) * factor).bitcast(Type::I32);
    let exponent = bits & SINGLE_INFINITY;
    let is_normal = exponent.differs(0) & exponent.differs(SINGLE_INFINITY);
    is_normal.select((candidate + shortfall.max(-1).min(1)).bitcast(Type::F32), estimate)
}

// Magnitudes are signed integers, which every instruction set compares and converts in vectors.
fn to_single(half: Val) -> Val {
    let bits = half.cast(Type::I32);
    let (sign, magnitude) = (bits & SIGN, bits & (SIGN - 1));
    let subnormal = (magnitude.cast(Type::F32) / SUBNORMAL_SCALE).bitcast(Type::I32);
    // Infinities and NaNs need an exponent of all ones, which adding the gap twice gives.
    let gap = magnitude.lt(INFINITY).select(bits.like(BIAS_GAP), 2 * BIAS_GAP);
    (magnitude.lt(LEAST_NORMAL).select(subnormal, (magnitude << EXTRA_BITS) + gap) | sign << 16)
        .bitcast(Type::F32)
}

/// Rounds to nearest, ties to even.
fn from_single(x: Val) -> Val {
    let bits = x.bitcast(Type::I32);
    let magnitude = bits & i32::MAX;
    let kept = magnitude >> EXTRA_BITS;
    // Add just under half an ulp, or exactly half if the kept bits are odd, so that ties go to even. A carry
    // runs into the exponent.
    let increment = (kept & 1) + ((1 << (EXTRA_BITS - 1)) - 1 - BIAS_GAP);
    let normal = ((magnitude + increment) >> EXTRA_BITS).min(INFINITY);
    // Added to 2^23, a small whole number is the low bits of the sum.
    let units = (magnitude.bitcast(Type::F32) * SUBNORMAL_SCALE).round_even();
    let subnormal = (units + f64::from(1 << 23)).bitcast(Type::I32) & (2 * LEAST_NORMAL - 1);
    let number = magnitude.lt((LEAST_NORMAL << EXTRA_BITS) + BIAS_GAP).select(subnormal, normal);
    let nan = kept & (LEAST_NORMAL - 1) | QUIET_NAN;
    (magnitude.gt(SINGLE_INFINITY).select(nan, number) | bits >> 16 & SIGN).cast(Type::uint(16))
}
