//! Checks the invariants of a [`Func`]:
//!
//! - Every value is defined once, before its uses, in a block that encloses them.
//! - Every operation has operands of the number, types and lanes that it takes.
//! - Every operation and every type belongs to the function's stage.
//! - Every call agrees with its callee, which is of the same stage and calls nothing.
//! - Tests are scalar `bool`s, and the arms of a branch and the states of a loop agree.

use cranelift_entity::EntitySet;

use super::{Block, Func, Inst, Memory, Op, Stage, Stmt, Type, Value, well_typed};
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

/// Rejects what machines disagree on: the minimum of NaNs, and casts of floats that are out of a narrow
/// range.
fn is_legal(op: Op, ty: Type, args: &[Type]) -> bool {
    match op {
        Op::Min | Op::Max => ty.is_int(),
        Op::Cast => !args[0].is_float() || ty.bits() >= 32,
        _ => true,
    }
}
