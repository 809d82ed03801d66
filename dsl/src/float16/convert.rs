//! Between the bits of an `f16` and an `f32`, with no branch.
//!
//! Each float operation here is exact and has no subnormal result that matters, so a GPU gives the
//! same bits however it rounds, contracts or flushes.

use super::{INFINITY, SIGN};
use crate::Exp;

/// The bits of fraction that an `f32` has beyond those of an `f16`.
const EXTRA_BITS: u32 = 13;
/// What the biases of the exponents differ by, in the place of an `f32`'s exponent.
const BIAS_GAP: i32 = (127 - 15) << 23;
/// The bits of the least normal `f16`.
const LEAST_NORMAL: i32 = 0x400;
/// A subnormal `f16` is a whole number divided by this.
const SUBNORMAL_SCALE: f32 = (1 << 24) as f32;
const SINGLE_INFINITY: i32 = 0x7f80_0000;
const QUIET_NAN: i32 = 0x7e00;

// Magnitudes are signed integers, which every instruction set compares and converts in vectors.
pub(super) fn to_single(half: Exp<u16>) -> Exp<f32> {
    let bits = half.cast::<i32>();
    let (sign, magnitude) = (bits & i32::from(SIGN), bits & i32::from(!SIGN));
    let subnormal = (magnitude.cast::<f32>() / SUBNORMAL_SCALE).reinterpret::<i32>();
    // The gap twice takes an exponent of all ones to all ones.
    let gap = magnitude.lt(i32::from(INFINITY)).select::<i32>(BIAS_GAP, 2 * BIAS_GAP);
    (magnitude.lt(LEAST_NORMAL).choose(subnormal, (magnitude << EXTRA_BITS) + gap) | sign << 16).reinterpret()
}

/// Rounds to nearest, ties to even.
pub(super) fn from_single(x: Exp<f32>) -> Exp<u16> {
    let bits = x.reinterpret::<i32>();
    let magnitude = bits & i32::MAX;
    let kept = magnitude >> EXTRA_BITS;
    // Just under half a unit, or half if that makes it even. A carry runs into the exponent.
    let increment = (kept & 1) + ((1 << (EXTRA_BITS - 1)) - 1 - BIAS_GAP);
    let normal = ((magnitude + increment) >> EXTRA_BITS).min(i32::from(INFINITY));
    // Added to 2^23, a small whole number is the low bits of the sum.
    let units = (magnitude.reinterpret::<f32>() * SUBNORMAL_SCALE).round_ties_even();
    let subnormal = (units + (1 << 23) as f32).reinterpret::<i32>() & (2 * LEAST_NORMAL - 1);
    let number = magnitude.lt((LEAST_NORMAL << EXTRA_BITS) + BIAS_GAP).choose(subnormal, normal);
    let nan = kept & (LEAST_NORMAL - 1) | QUIET_NAN;
    (magnitude.gt(SINGLE_INFINITY).choose(nan, number) | bits >> 16 & i32::from(SIGN)).cast()
}
