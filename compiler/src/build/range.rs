//! Range analysis: an upper bound on each integer, found as it is built. It removes the guards of shifts, and
//! lets arithmetic on small indices be done in 32 bits.

use cranelift_entity::SecondaryMap;

use super::{Builder, Rewriter, State};
use crate::ir::{Func, Inst, Op, Value};

/// The bounds that a builder finds as it copies `func`.
pub fn bounds(func: &Func) -> SecondaryMap<Value, u64> {
    let b = Builder::continuing(func, func.stage);
    let mut copy = Rewriter::with_params(&b, func);
    copy.block(&func.body, &mut |_, _| None);
    let mut bounds = SecondaryMap::with_capacity(func.insts.len());
    for (value, inst) in &func.insts {
        bounds[value] = copy.parts(value).first().map_or(inst.ty.mask(), |val| val.at_most());
    }
    bounds
}

/// A bound on the result of `inst`, read as an unsigned number. It says nothing past 64 bits.
pub(super) fn at_most(state: &State, inst: &Inst) -> u64 {
    let mask = inst.ty.mask();
    if let Op::Const(bits) = inst.op {
        return bits;
    }
    if inst.ty.is_float() || inst.ty.bits() > 64 {
        return mask;
    }
    let operand = |k: usize| &state.insts[inst.args[k]];
    let bound = |k: usize| state.info[inst.args[k]].at_most;
    let constant = |k: usize| match operand(k).op {
        Op::Const(bits) => Some(bits),
        _ => None,
    };
    let is_natural = |k: usize| state.is_natural(inst.args[k]);
    let ones = |bound: u64| u64::MAX.checked_shr(bound.leading_zeros()).unwrap_or(0);
    let found = match inst.op {
        Op::AtMost(limit) => Some(bound(0).min(limit)),
        Op::Add => bound(0).checked_add(bound(1)),
        Op::Mul => bound(0).checked_mul(bound(1)),
        Op::MulWords => Some(bound(0).min(u32::MAX.into()) * bound(1).min(u32::MAX.into())),
        Op::Div if is_natural(0) && is_natural(1) => Some(bound(0) / constant(1).unwrap_or(1).max(1)),
        Op::Rem if is_natural(0) && is_natural(1) => Some(bound(0).min(bound(1).saturating_sub(1))),
        Op::Min if is_natural(0) && is_natural(1) => Some(bound(0).min(bound(1))),
        Op::Min | Op::Max => Some(bound(0).max(bound(1))),
        Op::And => Some(bound(0).min(bound(1))),
        Op::Or | Op::Xor => Some(ones(bound(0) | bound(1))),
        Op::Shl if bound(1) < 64 => bound(0).checked_mul(1 << bound(1)),
        Op::Shr if is_natural(0) => Some(bound(0) >> constant(1).unwrap_or(0).min(63)),
        Op::CountOnes | Op::LeadingZeros | Op::TrailingZeros => Some(operand(0).ty.bits().into()),
        Op::Counter => Some(bound(1).saturating_sub(1)),
        Op::CarryOut | Op::BorrowOut => Some(1),
        Op::Select => Some(bound(1).max(bound(2))),
        Op::Cast if is_natural(0) => Some(bound(0)),
        Op::InBounds(_) | Op::NonZero(_) | Op::After | Op::Observe | Op::Splat => Some(bound(0)),
        _ => None,
    };
    found.map_or(mask, |bound| bound.min(mask))
}
