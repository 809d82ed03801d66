//! Divides integers of at most 64 bits without a divide instruction, where the divisor is a
//! constant or stays the same throughout a loop.
//!
//! One sequence of pure instructions computes the multiplier. The builder folds it for a
//! constant, and hoists it for an invariant.

use super::limbs::reciprocal;
use crate::build::{Val, rewrite};
use crate::ir::{Func, Op, Type};
use crate::target::{Isa, Target};

/// `func` with multiplications, shifts or narrower divisions for the divisions that allow them.
pub fn lower(func: &Func, target: &Target) -> Func {
    if !func.any(|inst| matches!(inst.op, Op::Div | Op::Rem)) {
        return func.clone();
    }
    rewrite(func, func.stage, |_, inst, args| {
        if !matches!(inst.op, Op::Div | Op::Rem) || !inst.ty.is_int() || inst.ty.bits() > 64 {
            return None;
        }
        let (quotient, remainder) = div_rem(args[0], args[1], target);
        Some(if inst.op == Op::Div { quotient } else { remainder })
    })
}

/// The quotient and the remainder, by the cheapest means.
pub(super) fn div_rem<'b>(n: Val<'b>, d: Val<'b>, target: &Target) -> (Val<'b>, Val<'b>) {
    let ty = n.ty();
    let are_natural = n.is_natural() && d.is_natural();
    let by_way_of = |other: Type| {
        let (quotient, remainder) = div_rem(n.cast(other), d.cast(other), target);
        (quotient.cast(ty), remainder.cast(ty))
    };
    if ty.bits() == 64 && n.at_most().max(d.at_most()) <= u32::MAX.into() {
        return by_way_of(Type::U32);
    }
    // A GPU runs so few iterations in each invocation that the multiplier would not pay for itself.
    let is_fixed = d.constant().is_some() || (target.gpu().is_none() && d.is_loop_invariant());
    match (is_fixed, ty.is_signed()) {
        (false, _) => (n / d, n % d),
        (true, false) => unsigned(n, d, target),
        (true, true) if are_natural => by_way_of(ty.unsigned()),
        (true, true) => signed(n, d, target),
    }
}

fn unsigned<'b>(n: Val<'b>, d: Val<'b>, target: &Target) -> (Val<'b>, Val<'b>) {
    let d = d.max(1);
    if let Some(power) = d.constant().filter(|d| d.is_power_of_two()) {
        return (n >> power.ilog2(), n & (power - 1));
    }
    let quotient = multiply_by_inverse(n, d, n.at_most(), target);
    // The bounds that the builder would have found for a division.
    let most = n.at_most() / d.constant().unwrap_or(1);
    (quotient.assume_at_most(most), (n - quotient * d).assume_at_most(n.at_most().min(d.at_most() - 1)))
}

fn signed<'b>(n: Val<'b>, d: Val<'b>, target: &Target) -> (Val<'b>, Val<'b>) {
    let (ty, top) = (n.ty(), n.ty().bits() - 1);
    let negate_where = |x: Val<'b>, sign: Val<'b>| (x ^ sign) - sign;
    let divisor = d.abs().cast(ty.unsigned()).max(1);
    if let Some(power) = divisor.constant().filter(|d| d.is_power_of_two()) {
        // A shift rounds down, so a negative dividend is first moved up by all but one step.
        let biased = n + ((n >> top) & (power - 1));
        return (negate_where(biased >> power.ilog2(), d >> top), n - (biased & power.wrapping_neg()));
    }
    let size = multiply_by_inverse(n.abs().cast(ty.unsigned()), divisor, 1 << top, target).cast(ty);
    let quotient = negate_where(size, (n >> top) ^ (d >> top));
    (quotient, n - negate_where(size, n >> top) * divisor.cast(ty))
}

/// `n / d` for `n <= most` and `d > 0`, as one multiply-add and a shift (Robison's method).
///
/// With `w` bits and `2^k <= d < 2^(k+1)`, the multiplier is `2^(w+k) / d`. Rounded up, it is exact
/// if its excess times `n` is less than `2^(w+k)`. Otherwise it falls short by at most `2^k` when
/// rounded down, and multiplying `n + 1` makes up for that.
fn multiply_by_inverse<'b>(n: Val<'b>, d: Val<'b>, most: u64, target: &Target) -> Val<'b> {
    let (ty, bits) = (n.ty(), n.ty().bits());
    let word_bits = bits.max(32);
    let word = d.cast(Type::uint(word_bits));
    let spare = word.leading_zeros() & (word_bits - 1);
    let log = (spare ^ (word_bits - 1)) & (bits - 1);
    let inverse = (reciprocal(word << spare) >> 1) | (1u64 << (word_bits - 1));
    let down = (inverse >> (word_bits - bits)).cast(ty);
    // Zero for a power of two, whose multiplier would overflow if it were rounded up.
    let excess = (down + 1) * d;
    let is_small = n.builder.bool(most <= 1 << (bits - 1));
    let rounds_up = excess.differs(0) & (is_small | excess.le(n.like(1) << log));
    let (factor, addend) = (down + rounds_up.cast(ty), (!rounds_up).select(down, 0));
    // Vectors of x86 give the high halves of 16-bit products in one instruction.
    let has_high_half = bits == 16 && target.isa() >= Isa::Avx2 && addend.constant() == Some(0);
    if (bits < 32 && !has_high_half) || (bits == 32 && target.gpu().is_none()) {
        let double = Type::uint(2 * bits);
        ((n.cast(double) * factor.cast(double) + addend.cast(double)) >> (log + bits)).cast(ty)
    } else {
        n.wide_mul_add(factor, addend, 0).1 >> log
    }
}
