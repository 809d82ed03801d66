//! The naga form of each operation.

use accfuse_compiler::ir::{Combining, Inst, Op, Subgroup, Type};
use accfuse_compiler::{Error, Result};
use naga::{
    AtomicFunction, Barrier, BinaryOperator, BuiltIn, Expression, GatherMode, MathFunction, Scalar,
    Statement, TypeInner, UnaryOperator, VectorSize,
};
use smallvec::SmallVec;

use super::control::Emitter;
use super::writer::{Expr, Writer, scalar, words};

impl<'f> Emitter<'f> {
    /// The value of an instruction that has no effect.
    pub(super) fn operation(&mut self, inst: &Inst) -> Result<Expr> {
        let args = self.operands(inst)?;
        let (ty, from) = (inst.ty, inst.args.first().map_or(inst.ty, |&arg| self.func.ty(arg)));
        if let Some((op, compare)) = self.negated_comparison(inst) {
            return Ok(self.writer.binary(op, self.expr(compare.args[0]), self.expr(compare.args[1])));
        }
        if self.writer.has_word_pairs
            && let Some(expr) = self.on_words(inst, &args)
        {
            return Ok(expr);
        }
        let w = &mut self.writer;
        if let Some(op) = operator(inst.op, from) {
            return Ok(wrapping(w, op, from, args[0], args[1]));
        }
        if let Some(fun) = function(inst.op) {
            let [arg1, arg2] = [1, 2].map(|k| args.get(k).copied());
            return Ok(w.expr(Expression::Math { fun, arg: args[0], arg1, arg2, arg3: None }));
        }
        let unary = |op| Expression::Unary { op, expr: args[0] };
        Ok(match inst.op {
            Op::Const(bits) => w.constant(ty, bits),
            Op::AtMost(_) => args[0],
            Op::Neg if ty.is_int() => {
                let zero = w.constant(ty, 0);
                wrapping(w, BinaryOperator::Subtract, ty, zero, args[0])
            }
            Op::Not if ty == Type::Bool => w.expr(unary(UnaryOperator::LogicalNot)),
            Op::Not => w.expr(unary(UnaryOperator::BitwiseNot)),
            Op::Select => w.expr(Expression::Select { condition: args[0], accept: args[1], reject: args[2] }),
            Op::Cast => cast(w, args[0], from, ty),
            Op::Bitcast => w.bitcast(args[0], from, ty),
            Op::FloatWord(k) => w.split(args[0], from, k.into()),
            Op::FloatFromWords => w.join(ty, |_, k| args[k as usize]),
            Op::Argument(word) => self.memories.argument(w, word, ty)?,
            Op::Load(access) => self.memories.load(w, access, ty, args[0]),
            Op::LocalId => w.built_in("local", BuiltIn::LocalInvocationIndex, TypeInner::Scalar(Scalar::U32)),
            Op::GroupId => group_id(w),
            Op::Subgroup(op) => subgroup(w, op, &args),
            _ => return Err(illegal(inst)),
        })
    }

    /// Runs an instruction that has an effect, and gives its value if it has one.
    pub(super) fn effect(&mut self, inst: &Inst) -> Result<Option<Expr>> {
        let args = self.operands(inst)?;
        let (memories, w) = (&mut self.memories, &mut self.writer);
        match inst.op {
            Op::Store(access) => memories.store(w, access, inst.ty, args[0], args[1]),
            Op::AtomicMin(access) => _ = memories.update(w, access, AtomicFunction::Min, [args[0], args[1]]),
            Op::Atomic(op, access) => {
                return Ok(Some(memories.update(w, access, atomic(op), [args[0], args[1]])));
            }
            Op::Barrier => {
                memories.finish_stores(w);
                w.statement(Statement::ControlBarrier(Barrier::WORK_GROUP))
            }
            _ => return Err(illegal(inst)),
        }
        Ok(None)
    }

    /// Does a 64-bit operation that only moves 32-bit words on those words. Mesa's compilers would shift
    /// and mask all 64 bits.
    fn on_words(&mut self, inst: &Inst, args: &[Expr]) -> Option<Expr> {
        let (func, w) = (self.func, &mut self.writer);
        let &[left, right] = &inst.args[..] else { return None };
        let constant = |value| func.constant(value);
        let is_raised = |value| func[value].op == Op::Shl && constant(func[value].args[1]) == Some(32);
        let low_word = |w: &mut Writer, word, op, operand: u64| {
            let (word, operand) = (w.split(args[0], Type::U64, word), w.word(operand as u32));
            let expr = w.binary(op, word, operand);
            w.expr(Expression::As { expr, target: Scalar::U64 })
        };
        Some(match (inst.op, constant(right)) {
            _ if inst.ty != Type::U64 => return None,
            (Op::Shr, Some(amount @ 32..)) => low_word(w, 1, BinaryOperator::ShiftRight, amount - 32),
            (Op::And, Some(mask @ ..=0xffff_ffff)) => low_word(w, 0, BinaryOperator::And, mask),
            (Op::Shl, Some(32)) => {
                w.join(Type::U64, |w, k| if k == 0 { w.word(0) } else { w.split(args[0], Type::U64, 0) })
            }
            (Op::Or, _) if is_raised(left) || is_raised(right) => w.join(Type::U64, |w, k| {
                let [left, right] = [args[0], args[1]].map(|arg| w.split(arg, Type::U64, k));
                w.binary(BinaryOperator::InclusiveOr, left, right)
            }),
            _ => return None,
        })
    }

    fn operands(&self, inst: &Inst) -> Result<SmallVec<[Expr; 4]>> {
        let is_scalar = inst.lanes == 1 && matches!(inst.ty.bits(), 1 | 32 | 64);
        let is_word_aligned = inst.op.access().is_none_or(|access| (access.stride | access.offset) % 4 == 0);
        match is_scalar && is_word_aligned {
            true => Ok(inst.args.iter().map(|&arg| self.expr(arg)).collect()),
            false => Err(illegal(inst)),
        }
    }

    /// The builder spells `!=` and `>=` on integers as the negation of another comparison.
    fn negated_comparison(&self, inst: &Inst) -> Option<(BinaryOperator, &'f Inst)> {
        let func = self.func;
        let compare = &func[*inst.args.first().filter(|_| inst.op == Op::Not)?];
        let op = match compare.op {
            Op::Eq => BinaryOperator::NotEqual,
            Op::Lt => BinaryOperator::GreaterEqual,
            _ => return None,
        };
        func.ty(compare.args[0]).is_int().then_some((op, compare))
    }
}

fn illegal(inst: &Inst) -> Error {
    Error::internal(format!("a shader has no form for {:?} on {}", inst.op, inst.ty))
}

/// The operator that is `op` on operands of type `ty`.
fn operator(op: Op, ty: Type) -> Option<BinaryOperator> {
    Some(match (op, ty) {
        (Op::And, Type::Bool) => BinaryOperator::LogicalAnd,
        (Op::Or, Type::Bool) => BinaryOperator::LogicalOr,
        (Op::Xor, Type::Bool) | (Op::Ne, Type::Bool | Type::Int { .. }) => BinaryOperator::NotEqual,
        (Op::Add, _) => BinaryOperator::Add,
        (Op::Sub, _) => BinaryOperator::Subtract,
        (Op::Mul, _) => BinaryOperator::Multiply,
        (Op::Div, _) => BinaryOperator::Divide,
        (Op::And, _) => BinaryOperator::And,
        (Op::Or, _) => BinaryOperator::InclusiveOr,
        (Op::Xor, _) => BinaryOperator::ExclusiveOr,
        (Op::Shl, _) => BinaryOperator::ShiftLeft,
        (Op::Shr, _) => BinaryOperator::ShiftRight,
        (Op::Eq, _) => BinaryOperator::Equal,
        (Op::Lt, _) => BinaryOperator::Less,
        (Op::Le, _) => BinaryOperator::LessEqual,
        _ => return None,
    })
}

/// `left op right`, where `left` is a `ty`. Signed overflow is undefined in HLSL, and naga guards only
/// 32-bit operations against it, so those of 64 bits are done unsigned.
fn wrapping(w: &mut Writer, op: BinaryOperator, ty: Type, left: Expr, right: Expr) -> Expr {
    use BinaryOperator::{Add, Multiply, ShiftLeft, Subtract};
    if ty != Type::I64 || !matches!(op, Add | Subtract | Multiply | ShiftLeft) {
        return w.binary(op, left, right);
    }
    let left = w.bitcast(left, ty, Type::U64);
    let right = if op == ShiftLeft { right } else { w.bitcast(right, ty, Type::U64) };
    let result = w.binary(op, left, right);
    w.bitcast(result, Type::U64, ty)
}

fn atomic(op: Combining) -> AtomicFunction {
    match op {
        Combining::Add => AtomicFunction::Add,
        Combining::Min => AtomicFunction::Min,
        Combining::Max => AtomicFunction::Max,
        Combining::And => AtomicFunction::And,
        Combining::Or => AtomicFunction::InclusiveOr,
        Combining::Xor => AtomicFunction::ExclusiveOr,
    }
}

/// The built-in function that is `op`.
fn function(op: Op) -> Option<MathFunction> {
    Some(match op {
        Op::Abs => MathFunction::Abs,
        Op::Min => MathFunction::Min,
        Op::Max => MathFunction::Max,
        Op::CountOnes => MathFunction::CountOneBits,
        Op::LeadingZeros => MathFunction::CountLeadingZeros,
        Op::TrailingZeros => MathFunction::CountTrailingZeros,
        Op::ReverseBits => MathFunction::ReverseBits,
        Op::Sqrt => MathFunction::Sqrt,
        Op::Fma => MathFunction::Fma,
        Op::Floor => MathFunction::Floor,
        Op::Ceil => MathFunction::Ceil,
        Op::Trunc => MathFunction::Trunc,
        Op::RoundEven => MathFunction::Round,
        _ => return None,
    })
}

fn cast(w: &mut Writer, mut expr: Expr, from: Type, to: Type) -> Expr {
    // naga's SPIR-V extends by the sign of the result, so the width and the sign change separately.
    let step = if from.is_int() && to.is_int() { from.with_bits(to.bits()) } else { to };
    if step != from {
        expr = w.expr(Expression::As { expr, target: scalar(step) });
    }
    w.bitcast(expr, step, to)
}

fn subgroup(w: &mut Writer, op: Subgroup, args: &[Expr]) -> Expr {
    const WORD: TypeInner = TypeInner::Scalar(Scalar::U32);
    match op {
        Subgroup::Size => w.built_in("width", BuiltIn::SubgroupSize, WORD),
        Subgroup::Count => w.built_in("subgroups", BuiltIn::NumSubgroups, WORD),
        Subgroup::Id => w.built_in("subgroup", BuiltIn::SubgroupId, WORD),
        Subgroup::Lane => w.built_in("lane", BuiltIn::SubgroupInvocationId, WORD),
        Subgroup::Read => {
            let (ty, mode) = (w.ty(WORD), GatherMode::Shuffle(args[1]));
            w.result(Expression::SubgroupOperationResult { ty }, |result| Statement::SubgroupGather {
                mode,
                argument: args[0],
                result,
            })
        }
        Subgroup::Ballot => {
            let predicate = Some(args[0]);
            let votes = w.result(Expression::SubgroupBallotResult, |result| Statement::SubgroupBallot {
                result,
                predicate,
            });
            let (lane, bits) = (subgroup(w, Subgroup::Lane, &[]), w.word(5));
            let index = w.binary(BinaryOperator::ShiftRight, lane, bits);
            w.expr(Expression::Access { base: votes, index })
        }
    }
}

/// A launch of more workgroups than one dimension allows is folded into two.
fn group_id(w: &mut Writer) -> Expr {
    let group = w.built_in("group", BuiltIn::WorkGroupId, words(VectorSize::Tri));
    let groups = w.group_counts();
    let (x, y, width) = (w.member(group, 0), w.member(group, 1), w.member(groups, 0));
    let row_start = w.binary(BinaryOperator::Multiply, y, width);
    w.binary(BinaryOperator::Add, x, row_start)
}
