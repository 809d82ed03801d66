//! Checks the invariants of a [`Func`]:
//!
//! - Every value is defined once, before its uses, in a block that encloses them.
//! - Every operation has operands of the number, types and lanes that it takes.
//! - Every operation and every type belongs to the function's stage.
//! - Every call agrees with its callee, which is of the same stage and calls nothing.
//! - Tests are scalar `bool`s, and the arms of a branch and the states of a loop agree.

use cranelift_entity::EntitySet;

use super::{Block, Func, Inst, Memory, Op, Stage, Stmt, Type, Value};
use crate::{Error, Result};

/// An internal error that names the first broken invariant, if there is one.
pub fn verify(func: &Func) -> Result<()> {
    let mut verifier =
        Verifier { func, defined: EntitySet::new(), visible: EntitySet::new(), scope: Vec::new() };
    let outcome = verifier.define(&func.params).and_then(|()| verifier.block(&func.body));
    outcome.map_err(|problem| Error::internal(format!("{problem} in\n{func}")))?;
    if func.callees.iter().any(|callee| callee.stage != func.stage || !callee.callees.is_empty()) {
        return Err(Error::internal(format!("a callee is of another stage or has callees in\n{func}")));
    }
    func.callees.iter().try_for_each(verify)
}

struct Verifier<'a> {
    func: &'a Func,
    defined: EntitySet<Value>,
    visible: EntitySet<Value>,
    scope: Vec<Value>,
}

impl Verifier<'_> {
    fn define(&mut self, values: &[Value]) -> Result<(), String> {
        for &value in values {
            if !self.defined.insert(value) {
                return Err(format!("{value} is defined twice"));
            }
            let ty = self.func.ty(value);
            if self.func.stage == Stage::Legal && (ty.is_record() || ty.bits() > 64) {
                return Err(format!("{value} has a type that is not legal"));
            }
            self.visible.insert(value);
            self.scope.push(value);
        }
        Ok(())
    }

    fn leave(&mut self, mark: usize) {
        for value in self.scope.drain(mark..) {
            self.visible.remove(value);
        }
    }

    fn uses(&self, values: &[Value]) -> Result<(), String> {
        match values.iter().find(|&&value| !self.visible.contains(value)) {
            Some(value) => Err(format!("{value} is used where it is not defined")),
            None => Ok(()),
        }
    }

    fn agree(&self, left: &[Value], right: &[Value]) -> Result<(), String> {
        let form = |&value: &Value| (self.func.ty(value), self.func[value].lanes);
        match left.iter().map(form).eq(right.iter().map(form)) {
            true => Ok(()),
            false => Err(format!("{left:?} and {right:?} differ in type")),
        }
    }

    fn test(&self, values: &[Value]) -> Result<(), String> {
        match values {
            &[test] if self.func.ty(test) == Type::Bool && self.func[test].lanes == 1 => Ok(()),
            _ => Err(format!("{values:?} is no scalar test")),
        }
    }

    fn block(&mut self, block: &Block) -> Result<(), String> {
        for stmt in &block.stmts {
            self.uses(stmt.operands(self.func))?;
            let mark = self.scope.len();
            match stmt {
                Stmt::Let(value) => {
                    self.inst(&self.func[*value]).map_err(|problem| format!("{value} {problem}"))?
                }
                Stmt::If(branch) => {
                    self.test(&[branch.test])?;
                    for arm in &branch.arms {
                        self.block(arm)?;
                        self.agree(&arm.results, &branch.outputs)?;
                        self.leave(mark);
                    }
                }
                Stmt::Loop(repeat) => {
                    self.define(&repeat.state)?;
                    self.block(&repeat.head)?;
                    self.test(&repeat.head.results)?;
                    self.block(&repeat.body)?;
                    for values in [&repeat.init, &repeat.body.results, &repeat.outputs] {
                        self.agree(values, &repeat.state)?;
                    }
                    self.leave(mark);
                }
            }
            self.define(stmt.outputs())?;
        }
        self.uses(&block.results)
    }

    fn inst(&self, inst: &Inst) -> Result<(), &'static str> {
        let (first, last) = inst.op.stages();
        if !(first..=last).contains(&self.func.stage) {
            return Err("does not belong to this stage");
        }
        if let Some(Memory::Shared(id) | Memory::Private(id)) = inst.op.access().map(|access| access.memory)
            && id as usize >= self.func.scratch.len()
        {
            return Err("names scratch space that does not exist");
        }
        let types: Vec<Type> = inst.args.iter().map(|&arg| self.func.ty(arg)).collect();
        if !well_typed(inst.op, inst.ty, &types) {
            return Err("has the wrong operands");
        }
        if self.func.stage == Stage::Legal && !is_legal(inst.op, inst.ty, &types) {
            return Err("is not legal on these types");
        }
        if !self.matches_callee(inst, &types) {
            return Err("does not agree with its callee");
        }
        let lanes_agree = inst.args.iter().enumerate().all(|(k, &arg)| {
            let lanes = self.func[arg].lanes;
            match inst.op {
                Op::Splat => lanes == 1,
                Op::Any => inst.lanes == 1,
                Op::Words(_) => lanes == 2 * inst.lanes,
                Op::HighWords => 2 * lanes == inst.lanes,
                Op::Join => usize::from(lanes) * inst.args.len() == inst.lanes.into(),
                Op::Lane(first) | Op::Slice(first) => first + inst.lanes <= lanes,
                op => lanes == inst.lanes || (lanes == 1 && op.takes_scalar(k)),
            }
        });
        if lanes_agree { Ok(()) } else { Err("mixes numbers of lanes") }
    }

    fn matches_callee(&self, inst: &Inst, types: &[Type]) -> bool {
        let func = self.func;
        let gives = |call: &Inst, k: u16| {
            let Op::Call(id) = call.op else { return false };
            func.callees.get(usize::from(id)).and_then(|callee| callee.result_types().nth(k.into()))
                == Some(inst.ty)
        };
        match inst.op {
            Op::Call(id) if gives(inst, 0) => {
                let callee = &func.callees[usize::from(id)];
                callee.params.iter().map(|&param| callee.ty(param)).eq(types.iter().copied())
            }
            Op::Call(_) => false,
            Op::Returned(k) => gives(&func[inst.args[0]], k),
            Op::Invoke(id, _) => {
                let is_given = |access: super::Access| match access.memory {
                    Memory::Input(k) => k as usize + 1 < types.len(),
                    memory => matches!(memory, Memory::Output(0) | Memory::Private(_)),
                };
                let fits =
                    |callee: &Func| callee.insts.values().filter_map(|inst| inst.op.access()).all(is_given);
                func.callees.get(usize::from(id)).is_some_and(fits)
                    && inst.args.iter().all(|&slot| func.constant(slot).is_some())
            }
            _ => true,
        }
    }
}

/// Machines disagree on these, for NaNs and for numbers out of range.
fn is_legal(op: Op, ty: Type, args: &[Type]) -> bool {
    match op {
        Op::Min | Op::Max => ty.is_int(),
        Op::Cast => !args[0].is_float() || ty.bits() >= 32,
        _ => true,
    }
}

impl Op {
    /// Whether operand `k` of a vector operation may have fewer lanes than the result.
    pub(crate) fn takes_scalar(self, k: usize) -> bool {
        use Op::*;
        matches!(
            (self, k),
            (Load(_) | Store(_) | Splat, 0)
                | (Shl | Shr | Rotate, 1)
                | (Join | Call(_) | Words(_) | HighWords, _)
        )
    }
}

/// Whether an operation takes operands of these types, and gives a `ty`.
pub(crate) fn well_typed(op: Op, ty: Type, args: &[Type]) -> bool {
    use Op::*;
    let same = |count: usize| args.len() == count && args.iter().all(|&arg| arg == ty);
    let is_number = ty != Type::Bool;
    let is_unsigned = ty.is_int() && !ty.is_signed();
    let is_index = |index: Type| index == Type::U32 || index == Type::U64;
    let takes_records = matches!(
        op,
        Part(_) | Compose | Select | Read { .. } | After | Observe | Argument(_) | Load(_) | Store(_)
    );
    match op {
        _ if !takes_records && args.iter().chain([&ty]).any(|ty| ty.is_record()) => false,
        Part(k) => {
            matches!(args, [whole] if whole.is_record() && whole.part() == ty && k < whole.part_count())
        }
        Compose => ty.is_record() && args == vec![ty.part(); ty.part_count().into()],
        Param => false,
        Const(bits) => args.is_empty() && ty.bits() <= 64 && bits & !ty.mask() == 0,
        Add | Sub | Mul | Div | Rem | Min | Max => same(2) && is_number,
        Neg | Abs => same(1) && is_number,
        And | Or | Xor => same(2) && !ty.is_float(),
        Not => same(1) && !ty.is_float(),
        SumBytes => same(1) && ty == Type::U64,
        SwapBytes | ReverseBits | LookUp(_) => same(1) && ty.is_int(),
        Shl | Shr | Rotate => ty.is_int() && args == [ty, Type::U32],
        CountOnes | LeadingZeros | TrailingZeros => ty == Type::U32 && matches!(args, [Type::Int { .. }]),
        MulAddHigh | MulAddLow => same(4) && is_unsigned,
        AddCarry | CarryOut | SubBorrow | BorrowOut => same(3) && is_unsigned,
        Eq | Ne => ty == Type::Bool && matches!(args, [a, b] if a == b),
        Lt | Le => ty == Type::Bool && matches!(args, [a, b] if a == b && *a != Type::Bool),
        Select => args == [Type::Bool, ty, ty],
        Cast => args.len() == 1 && is_number,
        Bitcast => matches!(args, [from] if from.bits() == ty.bits() && from.is_float() != ty.is_float()),
        FloatWord(k) => k < 2 && ty == Type::U32 && args == [Type::F64],
        FloatFromWords => ty == Type::F64 && args == [Type::U32; 2],
        FromHalf => ty == Type::F32 && args == [Type::uint(16)],
        ToHalf => ty == Type::uint(16) && args == [Type::F32],
        Concat => ty.is_int() && args.len() == ty.words() && args.iter().all(|&arg| arg == Type::U64),
        AtMost(_) => same(1) && is_unsigned,
        Sqrt | Floor | Ceil | Trunc | RoundEven => same(1) && ty.is_float(),
        // A program is finished before it is verified.
        Surrogate | StrongMul | UpperBound => false,
        Fma => same(3) && ty.is_float(),
        Math(function) => same(function.arity()) && ty.is_float(),
        IsNan => ty == Type::Bool && matches!(args, [Type::F32 | Type::F64]),
        Coord(_) | Position | Row | Column => args.is_empty() && ty == Type::U64,
        Read { .. } => args.iter().all(|&arg| arg == Type::U64),
        NonZero(_) => same(2) && ty.is_int(),
        InBounds(_) | Counter => same(2) && ty == Type::U64,
        After => args.len() == 2 && args[0] == ty,
        Holds | Any => same(1) && ty == Type::Bool,
        Observe => args == [ty, Type::U32],
        Argument(_) | Barrier | Exit => args.is_empty(),
        Load(_) => matches!(args, &[index] | &[index, Type::Bool] if is_index(index)),
        Store(_) => {
            matches!(args, &[index, value] | &[index, value, Type::Bool] if is_index(index) && value == ty)
        }
        AtomicMin(_) | Atomic(..) => {
            ty.is_int()
                && ty.bits() == 32
                && matches!(args, &[index, value] if is_index(index) && value == ty)
        }
        Prefetch(_) => args == [Type::U64],
        Subgroup(super::Subgroup::Read) => same(2) && ty == Type::U32,
        Subgroup(super::Subgroup::Ballot) => ty == Type::U32 && args == [Type::Bool],
        LocalId | GroupId | Subgroup(_) => args.is_empty() && ty == Type::U32,
        Iota(_) => args.is_empty() && ty.is_int(),
        Shuffle(_) | ZipChunks(_) | Exchange(super::Exchange::LeftTotal(_)) => same(2) && is_number,
        Permute { .. } | Exchange(_) => same(1) && is_number,
        Join => same(args.len()) && is_number,
        Modular(op, prime) => same(op.arity()) && ty == prime.ty(),
        Call(_) => !args.is_empty(),
        Returned(k) => k > 0 && args.len() == 1,
        Invoke(..) => !args.is_empty() && args.iter().all(|&arg| arg == Type::U64),
        Pairs(_) => same(2) && ty == Type::U32,
        DivWide => same(3) && ty == Type::U64,
        MulWords | MulSignedWords => same(2) && ty == Type::U64,
        MulReduce => matches!(args.len(), 4 | 6 | 8 | 10) && same(args.len()) && ty == Type::U32,
        Words(k) => k < 2 && ty == Type::U64 && args == [Type::U32],
        HighWords => ty == Type::U32 && args == [Type::U64; 2],
        Carryless(half) => half < 2 && same(2) && ty == Type::U64,
        MulAdd52(half) => half < 2 && same(3) && ty == Type::U64,
        Splat | Lane(_) | Slice(_) => same(1),
    }
}
