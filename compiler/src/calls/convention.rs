//! How a CPU makes calls: operands and results lie in the caller's private memory.
//!
//! A call is then a few addresses and a jump, however many limbs and lanes it moves, and leaves the
//! register allocator nothing to do.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::slots::Slots;
use crate::ir::{Access, Block, Func, Inst, Memory, Op, Stmt, Type, Value, prune};
use crate::target::Target;
use crate::vectorize::callee;

/// A legal `func` with an [`Op::Invoke`] for each [`Op::Call`].
pub fn pass_in_memory(func: &Func, target: &Target) -> Func {
    if func.callees.is_empty() {
        return func.clone();
    }
    let slots = Slots::of(func);
    let mut caller = Caller {
        func: func.clone(),
        memory: Memory::Private(func.scratch.len() as u32),
        slots: &slots,
        instances: IndexSet::default(),
        indices: FxHashMap::default(),
        constants: Vec::new(),
    };
    let mut body = std::mem::take(&mut caller.func.body);
    caller.block(&mut body, &func.params);
    body.stmts.splice(..0, caller.constants);
    caller.func.body = body;
    caller.func.scratch.push(slots.bytes);
    let compile = |Instance { callee, lanes, is_uniform }: &Instance| {
        callee::compile(&func.callees[usize::from(*callee)], *lanes, is_uniform, target)
    };
    caller.func.callees = caller.instances.iter().map(compile).collect();
    prune(&caller.func)
}

/// A callee as one kind of call needs it.
#[derive(PartialEq, Eq, Hash)]
struct Instance {
    callee: u16,
    lanes: u8,
    /// For each operand, whether its slot has one lane that stands for all.
    is_uniform: SmallVec<[bool; 8]>,
}

/// A function that is edited in place, since a rewriter cannot copy vectors.
struct Caller<'s> {
    func: Func,
    memory: Memory,
    slots: &'s Slots,
    instances: IndexSet<Instance>,
    indices: FxHashMap<u32, Value>,
    /// The statements that define the constants in `indices`.
    constants: Vec<Stmt>,
}

impl Caller<'_> {
    /// `params` are the values that are defined as the block begins.
    fn block(&mut self, block: &mut Block, params: &[Value]) {
        let (mut stmts, filled_after) = (Vec::new(), &self.slots.filled_after);
        params.iter().for_each(|&param| self.fill(&filled_after[param], &mut stmts));
        for mut stmt in std::mem::take(&mut block.stmts) {
            match &mut stmt {
                Stmt::Let(value) => self.inst(*value, &mut stmts),
                Stmt::If(branch) => branch.arms.iter_mut().for_each(|arm| self.block(arm, &[])),
                Stmt::Loop(repeat) => {
                    self.block(&mut repeat.head, &repeat.state);
                    self.block(&mut repeat.body, &[]);
                }
            }
            let outputs = SmallVec::<[Value; 4]>::from_slice(stmt.outputs());
            stmts.push(stmt);
            outputs.into_iter().for_each(|output| self.fill(&filled_after[output], &mut stmts));
        }
        block.stmts = stmts;
    }

    /// Makes each result of a call a load, which is dead code if only other calls use it.
    fn inst(&mut self, value: Value, stmts: &mut Vec<Stmt>) {
        let (slots, Inst { op, ty, lanes, .. }) = (self.slots, self.func[value].clone());
        let call = match op {
            Op::Call(callee) => {
                self.fill(&slots.filled_before[value], stmts);
                let own = slots.of_call[value].iter().map(|&slot| &slots.slots[slot as usize]);
                let is_uniform = own.clone().skip(1).map(|slot| slot.lanes == 1).collect();
                let id = self.instances.insert_full(Instance { callee, lanes, is_uniform }).0 as u16;
                let args = own.map(|slot| self.index(slot.start)).collect();
                let bytes = Access { memory: self.memory, stride: 1, offset: 0, is_pinned: false };
                self.append(Inst { op: Op::Invoke(id, bytes), ty: Type::Bool, lanes: 1, args }, stmts);
                value
            }
            Op::Returned(_) => self.func[value].args[0],
            _ => return,
        };
        let mut places = slots.slots[slots.of_call[call][0] as usize].places();
        let (_, start) = places.find(|&(limb, _)| limb == value).expect("a result is in its slot");
        let (access, index) = self.element(ty, start);
        self.func.insts[value] =
            Inst { op: Op::Load(access), ty, lanes, args: [index].into_iter().collect() };
    }

    fn fill(&mut self, slots: &[u32], stmts: &mut Vec<Stmt>) {
        for &slot in slots {
            let slot = &self.slots.slots[slot as usize];
            for (mut limb, start) in slot.places() {
                let (ty, lanes) = (self.func.ty(limb), slot.lanes);
                if self.func[limb].lanes < lanes {
                    limb = self
                        .append(Inst { op: Op::Splat, ty, lanes, args: [limb].into_iter().collect() }, stmts);
                }
                let (access, index) = self.element(ty, start);
                self.append(
                    Inst { op: Op::Store(access), ty, lanes, args: [index, limb].into_iter().collect() },
                    stmts,
                );
            }
        }
    }

    /// The access and the index of the elements of type `ty` from the byte `start` on.
    fn element(&mut self, ty: Type, start: u32) -> (Access, Value) {
        (Access::of(self.memory, ty), self.index(start / ty.bytes()))
    }

    fn index(&mut self, index: u32) -> Value {
        *self.indices.entry(index).or_insert_with(|| {
            let constant =
                Inst { op: Op::Const(index.into()), ty: Type::U64, lanes: 1, args: SmallVec::new() };
            let value = self.func.insts.push(constant);
            self.constants.push(Stmt::Let(value));
            value
        })
    }

    fn append(&mut self, inst: Inst, stmts: &mut Vec<Stmt>) -> Value {
        let value = self.func.insts.push(inst);
        stmts.push(Stmt::Let(value));
        value
    }
}
