//! Arithmetic on one register. Most of it is the same instruction for a scalar and for a vector.

use accfuse_compiler::ir::{Func, Inst, Op, Type};
use accfuse_compiler::{Error, Result};
use cranelift::codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift::codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift::codegen::ir::types::{F32, F64, I32, I64};
use cranelift::codegen::ir::{self as clif, Endianness, InstBuilder, MemFlagsData, Value};
use cranelift::frontend::FunctionBuilder;

use crate::patterns::{Carry, is_comparison};

/// The type of a register. A `bool` is a byte that holds 0 or 1.
pub fn type_of(ty: Type) -> clif::Type {
    match ty {
        Type::F32 => F32,
        Type::F64 => F64,
        _ => clif::Type::int_with_byte_size(ty.bytes() as u16).expect("legal integers are the machine's"),
    }
}

/// The scalar with these bits.
pub fn constant(b: &mut FunctionBuilder, ty: Type, bits: u64) -> Value {
    match ty {
        Type::F32 => b.ins().f32const(Ieee32::with_bits(bits as u32)),
        Type::F64 => b.ins().f64const(Ieee64::with_bits(bits)),
        _ => b.ins().iconst(type_of(ty), bits as i64),
    }
}

/// The bits of `x` as another type of the same size.
pub fn bitcast(b: &mut FunctionBuilder, ty: clif::Type, x: Value) -> Value {
    match b.func.dfg.value_type(x) == ty {
        true => x,
        false => b.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), x),
    }
}

/// The comparison `op` of two values of type `ty`, or its negation.
pub fn compare(b: &mut FunctionBuilder, op: Op, negated: bool, ty: Type, x: Value, y: Value) -> Value {
    let (float, signed) = match op {
        Op::Eq => (FloatCC::Equal, IntCC::Equal),
        Op::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
        Op::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
        _ => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
    };
    if !ty.is_float() {
        let code = if ty.is_signed() { signed } else { signed.unsigned() };
        return b.ins().icmp(if negated { code.complement() } else { code }, x, y);
    }
    // Not every back end has the conditions that hold for unordered operands.
    if negated && !matches!(op, Op::Eq | Op::Ne) {
        let holds = b.ins().fcmp(float, x, y);
        let is_mask = b.func.dfg.value_type(holds).is_vector();
        return if is_mask { b.ins().bnot(holds) } else { b.ins().bxor_imm_u(holds, 1) };
    }
    b.ins().fcmp(if negated { float.complement() } else { float }, x, y)
}

/// `inst` on the scalars `args`; `negated` is for a comparison.
pub fn apply(
    b: &mut FunctionBuilder,
    func: &Func,
    inst: &Inst,
    negated: bool,
    args: &[Value],
) -> Result<Value> {
    let illegal = || Error::internal(format!("{:?} of {} reached Cranelift", inst.op, inst.ty));
    let (from, ty) = (func.ty(*inst.args.first().ok_or_else(illegal)?), inst.ty);
    let count = |b: &mut FunctionBuilder, count: Value| cast(b, from.unsigned(), Type::U32, count);
    Ok(match (inst.op, args) {
        (op, &[x, y]) if is_comparison(op) => compare(b, op, negated, from, x, y),
        (Op::Not, &[x]) if ty == Type::Bool => b.ins().bxor_imm_u(x, 1),
        (Op::Select, &[test, yes, no]) => b.ins().select(test, yes, no),
        (Op::Div, &[x, y]) if ty.is_signed() => b.ins().sdiv(x, y),
        (Op::Div, &[x, y]) if ty.is_int() => b.ins().udiv(x, y),
        (Op::Rotate, &[x, amount]) => b.ins().rotl(x, amount),
        (Op::CountOnes | Op::LeadingZeros | Op::TrailingZeros, &[x]) => {
            let found = match inst.op {
                Op::CountOnes => b.ins().popcnt(x),
                Op::LeadingZeros => b.ins().clz(x),
                _ => b.ins().ctz(x),
            };
            count(b, found)
        }
        (Op::SwapBytes, &[x]) if ty.bits() == 8 => x,
        (Op::SwapBytes, &[x]) => b.ins().bswap(x),
        (Op::ReverseBits, &[x]) => b.ins().bitrev(x),
        (Op::Cast, &[_]) if from.is_float() && ty.is_int() && ty.bits() < 32 => return Err(illegal()),
        (Op::Cast, &[x]) => cast(b, from, ty, x),
        (Op::Bitcast, &[x]) => bitcast(b, type_of(ty), x),
        (Op::FloatWord(k), &[x]) => {
            let bits = bitcast(b, I64, x);
            let word = b.ins().ushr_imm_u(bits, 32 * i64::from(k));
            b.ins().ireduce(I32, word)
        }
        (Op::FloatFromWords, &[low, high]) => {
            let [low, high] = [low, high].map(|word| b.ins().uextend(I64, word));
            let high = b.ins().ishl_imm_u(high, 32);
            let bits = b.ins().bor(low, high);
            bitcast(b, F64, bits)
        }
        (op, _) => match Carry::of(op) {
            Some((carry, 0)) => carry.apply(b, func, inst, args, type_of(ty)),
            Some(_) => halves(b, func, inst, args)[1],
            None => arithmetic(b, op, ty, args).ok_or_else(illegal)?,
        },
    })
}

/// An operation that is one instruction on scalars and on vectors alike.
pub fn arithmetic(b: &mut FunctionBuilder, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
    let (ins, signed) = (b.ins(), ty.is_signed());
    Some(match (op, ty.is_float(), args) {
        (Op::Add, true, &[x, y]) => ins.fadd(x, y),
        (Op::Sub, true, &[x, y]) => ins.fsub(x, y),
        (Op::Mul, true, &[x, y]) => ins.fmul(x, y),
        (Op::Div, true, &[x, y]) => ins.fdiv(x, y),
        (Op::Fma, true, &[x, y, z]) => ins.fma(x, y, z),
        (Op::Neg, true, &[x]) => ins.fneg(x),
        (Op::Abs, true, &[x]) => ins.fabs(x),
        (Op::Sqrt, true, &[x]) => ins.sqrt(x),
        (Op::Floor, true, &[x]) => ins.floor(x),
        (Op::Ceil, true, &[x]) => ins.ceil(x),
        (Op::Trunc, true, &[x]) => ins.trunc(x),
        (Op::RoundEven, true, &[x]) => ins.nearest(x),
        (Op::Add, false, &[x, y]) => ins.iadd(x, y),
        (Op::Sub, false, &[x, y]) => ins.isub(x, y),
        (Op::Mul, false, &[x, y]) => ins.imul(x, y),
        (Op::Neg, false, &[x]) => ins.ineg(x),
        (Op::Abs, false, &[x]) if signed => ins.iabs(x),
        (Op::Abs | Op::AtMost(_), false, &[x]) => x,
        (Op::Min, false, &[x, y]) if signed => ins.smin(x, y),
        (Op::Min, false, &[x, y]) => ins.umin(x, y),
        (Op::Max, false, &[x, y]) if signed => ins.smax(x, y),
        (Op::Max, false, &[x, y]) => ins.umax(x, y),
        (Op::And, false, &[x, y]) => ins.band(x, y),
        (Op::Or, false, &[x, y]) => ins.bor(x, y),
        (Op::Xor, false, &[x, y]) => ins.bxor(x, y),
        (Op::Not, false, &[x]) => ins.bnot(x),
        (Op::Shl, false, &[x, amount]) => ins.ishl(x, amount),
        (Op::Shr, false, &[x, amount]) if signed => ins.sshr(x, amount),
        (Op::Shr, false, &[x, amount]) => ins.ushr(x, amount),
        _ => return None,
    })
}

fn cast(b: &mut FunctionBuilder, from: Type, to: Type, x: Value) -> Value {
    let target = type_of(to);
    match (from.is_float(), to.is_float()) {
        (true, true) | (false, false) if from.bytes() == to.bytes() => x,
        (true, true) if to == Type::F64 => b.ins().fpromote(target, x),
        (true, true) => b.ins().fdemote(target, x),
        (true, false) if to.is_signed() => b.ins().fcvt_to_sint_sat(target, x),
        (true, false) => b.ins().fcvt_to_uint_sat(target, x),
        (false, true) if from.is_signed() => b.ins().fcvt_from_sint(target, x),
        (false, true) => b.ins().fcvt_from_uint(target, x),
        (false, false) if to.bytes() < from.bytes() => b.ins().ireduce(target, x),
        (false, false) if from.is_signed() => b.ins().sextend(target, x),
        (false, false) => b.ins().uextend(target, x),
    }
}

impl Carry {
    /// The result, computed in `ty`.
    fn apply(
        self,
        b: &mut FunctionBuilder,
        func: &Func,
        inst: &Inst,
        args: &[Value],
        ty: clif::Type,
    ) -> Value {
        let is_wider = ty != type_of(inst.ty);
        let extend = |b: &mut FunctionBuilder, x: Value| if is_wider { b.ins().uextend(ty, x) } else { x };
        let mut total = extend(b, args[0]);
        for (k, &arg) in args.iter().enumerate().skip(1) {
            let is_factor = self == Carry::MulAdd && k == 1;
            if is_factor || func.constant(inst.args[k]) != Some(0) {
                let operand = extend(b, arg);
                total = match self {
                    _ if is_factor => b.ins().imul(total, operand),
                    Carry::Sub => b.ins().isub(total, operand),
                    _ => b.ins().iadd(total, operand),
                };
            }
        }
        total
    }
}

/// Both halves of the operation that `inst` is one half of. Arithmetic of twice the width is the
/// form from which Cranelift makes the best use of the carry flag.
pub fn halves(b: &mut FunctionBuilder, func: &Func, inst: &Inst, args: &[Value]) -> [Value; 2] {
    let (carry, _) = Carry::of(inst.op).expect("it has halves");
    let half = type_of(inst.ty);
    let total = carry.apply(b, func, inst, args, half.double_width().expect("at most 64 bits"));
    let (low, high) = if half == I64 {
        b.ins().isplit(total)
    } else {
        let high = b.ins().ushr_imm_u(total, i64::from(half.bits()));
        (b.ins().ireduce(half, total), b.ins().ireduce(half, high))
    };
    [low, if carry == Carry::Sub { b.ins().ineg(high) } else { high }]
}
