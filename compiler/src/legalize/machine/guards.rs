//! Keeps divisions and shifts from the operands on which machines trap or disagree.

use crate::build::Val;
use crate::ir::Op;

/// `d`, or 1 where `n / d` would trap. For `MIN / -1` that gives the wrapped quotient too.
pub fn divisor<'b>(n: Val<'b>, d: Val<'b>) -> Val<'b> {
    let ty = d.ty();
    if d.is_natural() {
        // A GPU has no maximum of `i64`s.
        return if is_nonzero(d) { d } else { d.cast(ty.unsigned()).max(1).cast(ty) };
    }
    let is_zero = if is_nonzero(d) { d.builder.bool(false) } else { d.equals(0) };
    // The builder drops the first test for a dividend that is not negative.
    let overflows = n.equals(ty.int_range().0) & d.equals(-1);
    (is_zero | overflows).select(d.like(1), d)
}

/// Whether `d` has just been kept from zero, as the passes before this one do it.
fn is_nonzero(d: Val) -> bool {
    let is_positive = |val: Val| val.constant().is_some_and(|bits| val.ty().int_value(bits) > 0);
    match d.op() {
        Op::Const(bits) => bits != 0,
        Op::Max | Op::Or => is_positive(d.arg(1)),
        _ => false,
    }
}

/// [`Op::Shl`] or [`Op::Shr`] by any amount, from a shift by less than the width.
pub fn shift<'b>(op: Op, x: Val<'b>, amount: Val<'b>) -> Val<'b> {
    let (ty, top) = (x.ty(), x.ty().bits() - 1);
    let by = |amount| x.builder.op(op, ty, &[x, amount]);
    if amount.at_most() <= top.into() {
        by(amount)
    } else if op == Op::Shr && ty.is_signed() {
        by(amount.min(top))
    } else {
        amount.le(top).select(by(amount & top), 0)
    }
}
