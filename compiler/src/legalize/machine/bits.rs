//! Counts and permutations of bits, from what a GPU can do to one `u32`.

use super::{joined, words};
use crate::build::Val;
use crate::ir::{Op, Type};

/// [`Op::Rotate`].
pub fn rotate<'b>(x: Val<'b>, amount: Val<'b>) -> Val<'b> {
    let (bits, top) = (x.cast(x.ty().unsigned()), x.ty().bits() - 1);
    (bits << (amount & top) | bits >> (-amount & top)).cast(x.ty())
}

/// [`Op::SwapBytes`] on a `u32`.
pub fn swap_bytes(x: Val) -> Val {
    let even = 0x00ff_00ff;
    rotate((x & even) << 8 | (x >> 8) & even, x.like(16))
}

/// `x` with its words in the opposite order, and `reverse` applied to each.
pub fn mirror<'b>(x: Val<'b>, reverse: fn(Val<'b>) -> Val<'b>) -> Val<'b> {
    if x.ty().bits() == 32 {
        return reverse(x.cast(Type::U32)).cast(x.ty());
    }
    let (low, high) = words(x);
    joined(reverse(high), reverse(low)).cast(x.ty())
}

/// [`Op::CountOnes`], [`Op::LeadingZeros`] or [`Op::TrailingZeros`].
pub fn count(op: Op, x: Val) -> Val {
    let of = |word| x.builder.op(op, Type::U32, &[word]);
    if x.ty().bits() == 32 {
        return of(x.cast(Type::U32));
    }
    let (low, high) = words(x);
    let (first, second) = if op == Op::LeadingZeros { (high, low) } else { (low, high) };
    match op {
        Op::CountOnes => of(first) + of(second),
        _ => first.equals(0).select(of(second) + 32, of(first)),
    }
}
