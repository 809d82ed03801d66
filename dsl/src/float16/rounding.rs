//! `f32`s that round to `f16` as an exact result does, where the nearest `f32` might not.
//!
//! That needs no more than to be on the same side of every `f16` and of every tie between two,
//! all of which have at most 12 significant bits.

use crate::Exp;

/// Cuts `x` to 24 bits, and sets the last if any was lost.
pub(super) fn shortened(x: Exp<f64>) -> Exp<f32> {
    const LOST: u64 = (1 << (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS)) - 1;
    let bits = x.to_bits();
    Exp::<f64>::from_bits((bits | ((bits & LOST) + LOST)) & !LOST).differentiated_as(|| x).cast()
}

/// `a + b`, rounded toward zero, with the last bit set if that is inexact.
pub(super) fn sum(a: Exp<f32>, b: Exp<f32>) -> Exp<f32> {
    // Knuth's two-sum.
    let sum = a + b;
    let share_of_b = sum - a;
    let error = (a - (sum - share_of_b)) + (b - share_of_b);
    let toward_zero = sum.to_bits() - ((sum.to_bits() ^ error.to_bits()) >> 31);
    (sum.is_normal() & error.is_normal())
        .choose(Exp::<f32>::from_bits(toward_zero | 1).differentiated_as(|| sum), sum)
}
