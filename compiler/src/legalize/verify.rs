//! Checks that a function is legal for one target. What is legal on none, the IR's own verifier refuses.

use crate::ir::{self, Func, Inst, Op, Stage, Type};
use crate::target::{Isa, Target};
use crate::{Error, Result};

/// An internal error, unless the emitter of `target` can translate `func` and its callees.
pub fn verify(func: &Func, target: &Target) -> Result<()> {
    if func.stage != Stage::Legal {
        return Err(Error::internal(format!("a function of the stage {:?} is not legal", func.stage)));
    }
    ir::verify(func)?;
    for func in func.with_callees() {
        if let Some((value, _)) = func.insts.iter().find(|(_, inst)| !has(target, func, inst)) {
            return Err(Error::internal(format!("{:?} lacks {value} in\n{func}", target.machine)));
        }
    }
    Ok(())
}

fn has(target: &Target, func: &Func, inst: &Inst) -> bool {
    let (isa, ty) = (target.isa(), inst.ty);
    let from = inst.args.first().map_or(ty, |&arg| func.ty(arg));
    let has_type = (!ty.is_int() || ty.bits() <= target.int_bits) && (inst.lanes == 1 || isa > Isa::Scalar);
    let has_op = match inst.op {
        Op::DivWide | Op::Prefetch(_) => isa >= Isa::Avx2,
        Op::Pairs(_) | Op::LookUp(_) | Op::SumBytes | Op::MulSignedWords | Op::Words(_) | Op::HighWords => {
            isa >= Isa::Avx2 && inst.lanes > 1
        }
        Op::Carryless(_) => target.has_carryless,
        Op::MulAdd52(_) => isa >= Isa::Avx512Ifma && inst.lanes > 1,
        Op::Call(_) | Op::Returned(_) | Op::Exchange(_) | Op::MulReduce => false,
        _ if target.gpu().is_some() => gpu_has(inst, from),
        Op::Barrier | Op::LocalId | Op::GroupId | Op::Subgroup(_) => false,
        _ => true,
    };
    has_type && has_op
}

/// `from` is the type of the first operand.
fn gpu_has(inst: &Inst, from: Type) -> bool {
    use Op::*;
    let ty = inst.ty;
    match inst.op {
        _ if ty.is_int() && ty.bits() < 32 => false,
        MulAddHigh | MulAddLow | AddCarry | CarryOut | SubBorrow | BorrowOut | Rotate | SwapBytes => false,
        Invoke(..) | Exit => false,
        CountOnes | LeadingZeros | TrailingZeros | ReverseBits => from.bits() == 32,
        Ne | Neg => !from.is_float(),
        Lt | Le | Min | Max => from != Type::I64,
        Abs => ty.is_int() && ty != Type::I64,
        op => op.access().is_none() || from == Type::U32 && ty != Type::Bool,
    }
}
