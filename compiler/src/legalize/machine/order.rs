//! The order of `i64`s on a GPU, from that of `u64`s.
//!
//! Mesa narrows a signed comparison of a constant with an `i32` that was extended to 64 bits, and
//! version 22.3 then answers as if the least `i32` were 2^31: to it, no such number is negative. A
//! driver finds constants and extensions where we see none, so no `i64` is compared as signed. Nor
//! is any left for the driver to compare, in a minimum, a maximum or an absolute value.

use crate::build::Val;
use crate::ir::{Op, Type};

/// [`Op::Lt`] or [`Op::Le`]. Flipping the sign bit adds 2^63, which keeps the order.
pub fn compare<'b>(op: Op, a: Val<'b>, b: Val<'b>) -> Val<'b> {
    a.builder.op(op, Type::Bool, &[a, b].map(|x| x.cast(Type::U64) ^ (1u64 << 63)))
}

/// [`Op::Min`] or [`Op::Max`].
pub fn extremum<'b>(op: Op, a: Val<'b>, b: Val<'b>) -> Val<'b> {
    let is_less = compare(Op::Lt, a, b);
    if op == Op::Min { is_less.select(a, b) } else { is_less.select(b, a) }
}

/// [`Op::Abs`] of any integer. For an `i64` this also wraps in HLSL, where naga's does only for 32 bits.
pub fn abs(x: Val) -> Val {
    if x.ty() == Type::I64 { compare(Op::Lt, x, x.like(0)).select(-x, x) } else { x.abs() }
}
