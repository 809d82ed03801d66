//! Chooses between the two emitters of a CPU.
//!
//! Cranelift runs any kernel on any processor, but its vectors stop at 128 bits and it keeps no carry
//! in the flags. So from AVX2 on, a kernel with vectors, carries, prefetches or carry-less products goes to our
//! x86 emitter.

use serde::{Deserialize, Serialize};

use crate::ir::{Func, Op};
use crate::kernel::{Scatter, Variant};
use crate::target::{Isa, Target};

/// Which emitter translates a kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Emitter {
    /// It runs anything anywhere, and picks better instructions for plain scalar code.
    Cranelift,
    /// It has full-width vectors, and keeps carries in the flags.
    X86,
}

/// The emitter that makes the faster code of a legal kernel. The vectoriser has weighed the costs
/// of vectors already, so any that it kept are worth having.
pub fn emitter(lowered: &Func, isa: Isa) -> Emitter {
    let needs_x86 = lowered.with_callees().flat_map(|func| func.insts.values()).any(|inst| {
        matches!(
            inst.op,
            Op::MulAddHigh | Op::CarryOut | Op::BorrowOut | Op::DivWide | Op::Prefetch(_) | Op::Carryless(_)
        )
    });
    let has_atomics = lowered.any(|inst| matches!(inst.op, Op::Atomic(..)));
    if isa >= Isa::Avx2 && !has_atomics && (lowered.lanes() > 1 || needs_x86) {
        Emitter::X86
    } else {
        Emitter::Cranelift
    }
}

/// The target to lower a variant for. Only Cranelift emits atomics, and wide vectors gain nothing beside
/// them, so such a kernel is lowered for the baseline.
pub fn target_of(variant: &Variant, target: &Target) -> Target {
    match variant.kernel.scatter {
        Some(Scatter::Atomic { .. }) => Target::cpu(target.isa().min(Isa::Baseline)),
        _ => target.clone(),
    }
}
