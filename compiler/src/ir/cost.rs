//! A rough measure of a function, for choices that must be made before it is legalised.

use super::{Func, Inst, Op};
use crate::field::Modular;

/// What loops of unknown length are taken to cost.
const LOOP_COST: usize = 1000;

impl Func {
    /// About how many machine operations its code has: at least one.
    pub fn size(&self) -> usize {
        1 + self.insts.values().map(|inst| self.size_of(inst)).sum::<usize>()
    }

    /// About how many operations one call runs.
    pub fn cost(&self) -> usize {
        let has_loop =
            self.body.has_loop() || self.any(|inst| matches!(inst.op, Op::Modular(Modular::Inverse, _)));
        self.size() + if has_loop { LOOP_COST } else { 0 }
    }

    /// About how many machine operations one of its instructions becomes.
    pub(crate) fn size_of(&self, inst: &Inst) -> usize {
        let limbs = inst.args.first().map_or(inst.ty, |&arg| self.ty(arg)).words().max(inst.ty.words());
        match inst.op {
            Op::Const(_)
            | Op::Param
            | Op::Coord(_)
            | Op::Concat
            | Op::Counter
            | Op::Part(_)
            | Op::Compose
            | Op::Surrogate => 0,
            Op::Math(_) => 40,
            Op::Carryless(_) => 4,
            Op::FromHalf | Op::ToHalf => 20,
            Op::Modular(Modular::Add | Modular::Sub, _) => 3 * limbs,
            Op::Modular(Modular::Inverse, _) => 12 * limbs * limbs,
            Op::Modular(Modular::Dot(terms), _) => 8 + 4 * limbs * limbs * usize::from(terms),
            Op::Modular(..) => 8 + 4 * limbs * limbs,
            Op::Rem if inst.ty.is_float() => 60,
            Op::Div | Op::Rem if limbs > 1 => 20 * limbs * limbs.min(8),
            Op::Div | Op::Rem if inst.ty.is_int() && self.constant(inst.args[1]).is_some() => 4,
            Op::Div | Op::Rem | Op::Sqrt => 10,
            Op::Mul | Op::MulAddLow | Op::MulAddHigh => limbs * limbs.min(8),
            _ => limbs,
        }
    }
}
