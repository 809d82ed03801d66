//! What one operation costs, in rough counts of machine instructions, as a scalar and in vectors.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::expand::Expander;
use super::{Context, callee};
use crate::build::{Builder, Val};
use crate::ir::{Func, Inst, Op, Stage, Type};
use crate::target::Isa;

/// The cost of moving one lane to or from a scalar register.
pub const MOVE: f32 = 1.5;

/// A cache of the cost of each kind of vector operation. A cost is found by expanding the operation and
/// counting instructions.
#[derive(Default)]
pub struct Costs(RefCell<FxHashMap<Operation, f32>>);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Operation {
    pub op: Op,
    pub ty: Type,
    pub lanes: u8,
    pub operands: SmallVec<[(Type, Operand); 4]>,
}

/// As much of an operand as its operation's cost depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operand {
    Zero,
    Constant,
    Uniform,
    /// Varying, and below 2^32.
    Word,
    Varying,
}

impl Costs {
    pub fn of_call(&self, context: &Context, call: &Inst, id: u16, lanes: u8) -> f32 {
        let operation = Operation { op: call.op, ty: call.ty, lanes, operands: SmallVec::new() };
        let time = || callee::time(&context.func.callees[usize::from(id)], lanes, context.isa);
        *self.0.borrow_mut().entry(operation).or_insert_with(time)
    }

    pub fn of(&self, operation: Operation, isa: Isa) -> f32 {
        *self.0.borrow_mut().entry(operation).or_insert_with_key(
            |&Operation { op, ty, lanes, ref operands }| {
                let b = Builder::new(Stage::Legal);
                let operand = |&(ty, operand): &(Type, Operand)| match operand {
                    Operand::Zero => b.int(ty, 0),
                    Operand::Constant => b.int(ty, 3),
                    Operand::Uniform => b.param(ty),
                    Operand::Word => b.param(Type::U32).cast(ty).splat(lanes),
                    Operand::Varying => b.param(ty).splat(lanes),
                };
                let func = b.finish(&[Expander(isa).apply(
                    op,
                    ty,
                    &operands.iter().map(operand).collect::<Vec<Val>>(),
                )]);
                let vectors = func.insts.values().filter(|inst| inst.lanes > 1 && inst.op != Op::Splat);
                vectors.map(|inst| native_cost(&func, inst, isa)).sum()
            },
        )
    }
}

/// The cost of a vector instruction that is left to the emitter.
fn native_cost(func: &Func, inst: &Inst, isa: Isa) -> f32 {
    let (op, ty, from) = (inst.op, inst.ty, func.ty(inst.args[0]));
    let is_long = |ty: Type| ty.is_int() && ty.bits() == 64 && isa < Isa::Avx512;
    let by_lane = || {
        let moved = inst.args.iter().filter(|&&arg| func[arg].lanes > 1 && func.constant(arg).is_none());
        f32::from(inst.lanes) * (scalar_cost(op, from, ty) + MOVE * (moved.count() + 1) as f32)
    };
    let per_register = match op {
        Op::Div if ty.is_int() => return by_lane(),
        // In scalar code the divider works beside the carries around it, and here they wait for it.
        Op::DivWide => return 3.0 * by_lane(),
        Op::Cast if isa == Isa::Neon && is_long(from) && ty == Type::F64 => 1.0,
        Op::Cast if (is_long(from) && ty.is_float()) || (from.is_float() && is_long(ty)) => return by_lane(),
        Op::Cast if from.is_int() && ty.is_int() => f32::from(from.bytes() != ty.bytes()),
        Op::Cast if isa >= Isa::Avx2 => 1.0,
        Op::MulAddHigh if ty.bits() == 16 => 1.0,
        Op::MulAddHigh if isa == Isa::Neon => 3.0,
        Op::MulAddHigh => 5.0,
        Op::Select if isa == Isa::Neon => 1.0,
        Op::Min | Op::Max | Op::Abs | Op::Select if isa >= Isa::Avx2 || isa == Isa::Neon && !is_long(ty) => {
            1.0
        }
        _ if isa >= Isa::Avx2 => scalar_cost(op, from, ty),
        Op::Shl | Op::Shr | Op::Rotate if func[inst.args[1]].lanes > 1 => return by_lane(),
        Op::ReverseBits => return by_lane(),
        Op::CountOnes | Op::LeadingZeros | Op::TrailingZeros => return by_lane(),
        Op::MulWords => {
            if isa == Isa::Neon {
                1.5
            } else {
                3.0
            }
        }
        Op::Mul if is_long(ty) || ty.bits() == 8 => 5.0,
        Op::Lt | Op::Le if isa == Isa::Neon => 1.0,
        Op::Min | Op::Max | Op::Abs | Op::Lt | Op::Le if is_long(from) => 3.0,
        Op::Rotate => 3.0,
        _ => scalar_cost(op, from, ty),
    };
    if let Op::Words(_) | Op::HighWords = op {
        return per_register * registers(isa, ty, inst.lanes);
    }
    let widest = [from, ty].into_iter().filter(|&ty| ty != Type::Bool).max_by_key(|ty| ty.bytes());
    per_register * registers(isa, widest.unwrap_or(Type::U32), inst.lanes)
}

pub fn registers(isa: Isa, ty: Type, lanes: u8) -> f32 {
    (ty.bytes() * u32::from(lanes)).div_ceil(isa.vector_bytes()) as f32
}

pub fn scalar_cost(op: Op, from: Type, ty: Type) -> f32 {
    match op {
        Op::AtMost(_) | Op::Bitcast | Op::Returned(_) => 0.0,
        Op::Div | Op::DivWide if ty.is_int() => 16.0,
        Op::Div | Op::Sqrt => 10.0,
        Op::Cast if from.is_float() && ty.is_int() => 5.0,
        Op::Cast if ty.is_int() && ty.bits() <= from.bits() => 0.0,
        Op::ReverseBits => 16.0,
        Op::MulAdd52(_) => 1.5,
        Op::Carryless(_) => 3.0,
        Op::MulReduce => 7.0,
        Op::Words(k) => k.into(),
        Op::Min | Op::Max | Op::Abs | Op::Select if ty.is_int() => 1.5,
        _ => 1.0,
    }
}
