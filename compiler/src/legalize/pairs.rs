//! Spells out arithmetic on pairs of `i16`s, where no vector unit has it.

use crate::build::{Val, rewrite};
use crate::ir::{Func, Op, PairOp, Type};
use crate::target::{Isa, Target};

/// `func` without [`Op::Pairs`], unless the vectors of `target` have them.
pub fn lower(func: &Func, target: &Target) -> Func {
    if target.isa() >= Isa::Avx2 || !func.any(|inst| matches!(inst.op, Op::Pairs(_))) {
        return func.clone();
    }
    rewrite(func, func.stage, |_, inst, args| expand(inst.op, args))
}

/// `op` in 32-bit arithmetic, if it is one on pairs.
pub(crate) fn expand<'b>(op: Op, args: &[Val<'b>]) -> Option<Val<'b>> {
    let (Op::Pairs(op), &[x, y]) = (op, args) else { return None };
    let signed = |x: Val<'b>| [x << 16, x].map(|half| half.cast(Type::I32) >> 16);
    let [low, high] = match op {
        PairOp::Add => [x + y, (x >> 16) + (y >> 16)],
        PairOp::Sub => [x - y, (x >> 16) - (y >> 16)],
        PairOp::Mul => [x * y, (x >> 16) * (y >> 16)],
        PairOp::MulRounded => {
            [0, 1].map(|k| ((signed(x)[k] * signed(y)[k] + (1 << 14)) >> 15).cast(Type::U32))
        }
        PairOp::Dot => {
            return Some((signed(x)[0] * signed(y)[0] + signed(x)[1] * signed(y)[1]).cast(Type::U32));
        }
    };
    Some(low & 0xffff | high << 16)
}
