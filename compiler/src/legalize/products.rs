//! Finds the high half of a product of two `u32`s, which users spell by way of `u64`.
//!
//! A vector can take it in lanes of 32 bits, and so need not widen its factors and narrow the result.

use crate::build::{Val, rewrite};
use crate::ir::{Func, Op, Type};
use crate::target::{Isa, Target};

/// `func` with [`Op::MulAddHigh`] wherever the low half of such a product is shifted out.
pub fn lower(func: &Func, target: &Target) -> Func {
    if target.isa() == Isa::Scalar || !func.any(|inst| inst.op == Op::Shr && func[inst.args[0]].op == Op::Mul)
    {
        return func.clone();
    }
    rewrite(func, func.stage, |_, inst, args| {
        let (Op::Shr, Type::U64, &[product, amount]) = (inst.op, inst.ty, args) else { return None };
        let further = amount.constant().filter(|_| product.op() == Op::Mul)?.checked_sub(32)?;
        let high = word(product.arg(0))?.wide_mul_add(word(product.arg(1))?, 0, 0).1;
        (further < 32).then(|| (high >> further as u32).cast(Type::U64))
    })
}

/// The `u32` that a factor is, if it takes no work to narrow.
fn word(factor: Val) -> Option<Val> {
    let is_widened = factor.op() == Op::Cast && factor.arg(0).ty() == Type::U32;
    (is_widened || factor.constant().is_some_and(|bits| bits <= u32::MAX.into()))
        .then(|| factor.cast(Type::U32))
}
