//! Outlining: chooses the operations that become calls, and makes their callees.
//!
//! The choice is made for each loop by itself, since it is the code of one iteration that must fit the
//! instruction cache.

use std::hash::Hash;

use cranelift_entity::SecondaryMap;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::groups::{Expression, Group, Source, groups};
use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Block, Func, Inst, Op, Stage, Stmt, Value};
use crate::target::{Outlining, Target};

/// A callee is specialised for its constants only if it then takes at least one in this many calls. That
/// bounds the number of callees.
const SHARE_OF_CONSTANT: usize = 256;

/// `func` with calls for the operations that its long stretches of code repeat.
pub fn outline(func: &Func, target: &Target) -> Func {
    let Calls { callees, calls, passed } = Calls::of(func, target);
    if callees.is_empty() {
        return func.clone();
    }
    let b = Builder::continuing(func, func.stage);
    let results = Rewriter::with_params(&b, func).block(&func.body, &mut |copy, value| {
        let (id, operands) = calls[value].zip(passed.get(&value))?;
        Some(smallvec![b.op(Op::Call(id), func.ty(value), &copy.flatten::<SmallVec<[Val; 4]>>(operands))])
    });
    Func { callees: callees.iter().map(|kind| kind.callee(func)).collect(), ..b.finish(&results) }
}

/// Which instructions of a function become calls.
#[derive(Default)]
pub struct Calls {
    callees: IndexSet<Kind>,
    calls: SecondaryMap<Value, Option<u16>>,
    /// The operands of the call that gives a value.
    passed: FxHashMap<Value, SmallVec<[Value; 4]>>,
}

/// What the groups that share a callee have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Kind {
    expression: Expression,
    /// For each operand, the constant that is built in, unless it is passed.
    constants: SmallVec<[Option<Value>; 8]>,
}

impl Kind {
    /// The kind of a group with no operand built in.
    fn general(group: &Group) -> Self {
        Self { expression: group.expression.clone(), constants: smallvec![None; group.operands.len()] }
    }

    /// Its kind with every constant built in, unless that would leave nothing to pass.
    fn special(func: &Func, group: &Group) -> Self {
        let constants =
            SmallVec::from_iter(group.operands.iter().map(|&arg| func.is_constant(arg).then_some(arg)));
        if constants.contains(&None) {
            Self { constants, ..Self::general(group) }
        } else {
            Self::general(group)
        }
    }

    fn callee(&self, func: &Func) -> Func {
        let (b, ty) = (Builder::new(Stage::Total), self.expression.ty);
        let operand = |own: &Option<Value>| own.map_or_else(|| b.param(ty), |own| b.constant_of(func, own));
        let (operands, mut steps) = (Vec::from_iter(self.constants.iter().map(operand)), Vec::new());
        for (op, sources) in &self.expression.steps {
            let argument = |source: &Source| match *source {
                Source::Operand(k) => operands[k],
                Source::Step(k) => steps[k],
            };
            steps.push(b.op(*op, ty, &Vec::from_iter(sources.iter().map(argument))));
        }
        b.finish(&steps[steps.len() - 1..])
    }
}

impl Calls {
    pub fn of(func: &Func, target: &Target) -> Self {
        let mut this = Self::default();
        let Some(least) = target.outlining.filter(|least| func.size() >= least.size) else { return this };
        let mut loops = Vec::new();
        choose(func, &[&func.body], least, &mut loops);
        let groups = Vec::from_iter(loops.iter().flat_map(|chosen| groups(func, chosen, least.repeats)));
        let special = counts(groups.iter().map(|group| Kind::special(func, group)));
        for group in &groups {
            let kind = Some(Kind::special(func, group))
                .filter(|kind| special[kind] >= least.repeats.max(groups.len() / SHARE_OF_CONSTANT))
                .unwrap_or_else(|| Kind::general(group));
            let passed = group.operands.iter().zip(&kind.constants).filter(|(_, own)| own.is_none());
            this.passed.insert(group.root(), passed.map(|(&operand, _)| operand).collect());
            let id = this.callees.insert_full(kind).0 as u16;
            group.members.iter().for_each(|&member| this.calls[member] = Some(id));
        }
        this
    }

    /// The number of the callee that is to compute `value`, if any.
    pub fn callee(&self, value: Value) -> Option<u16> {
        self.calls[value]
    }
}

/// Adds the instructions that are to be calls, in the blocks of one loop and in each loop inside it.
fn choose(func: &Func, blocks: &[&Block], least: Outlining, chosen: &mut Vec<Vec<Value>>) {
    let (mut pending, mut own) = (blocks.to_vec(), Vec::new());
    while let Some(block) = pending.pop() {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => own.push(*value),
                Stmt::If(branch) => pending.extend(&branch.arms),
                Stmt::Loop(repeat) => choose(func, &[&repeat.head, &repeat.body], least, chosen),
            }
        }
    }
    let size = |values: &[Value]| values.iter().map(|&value| func.size_of(&func[value])).sum::<usize>();
    let whole = size(&own);
    own.retain(|&value| expands(&func[value]));
    let kind = |&value: &Value| (func[value].op, func.ty(value));
    let repeats = counts(own.iter().map(kind));
    own.retain(|value| repeats[&kind(value)] >= least.repeats);
    // A call clobbers every register. Unless the calls are most of the code, that costs the rest more than it
    // saves.
    if size(&own) >= least.size.max(whole / 2) {
        own.sort_unstable();
        chosen.push(own);
    }
}

/// Whether legalisation makes many instructions of `inst`. The operands of each such operation have
/// the type of its result, which the calling convention relies on.
///
/// A wide division is left out. Much of its work depends on the divisor alone, and in place that is
/// shared and hoisted.
fn expands(inst: &Inst) -> bool {
    match inst.op {
        Op::Modular(..) | Op::Math(_) => true,
        Op::Rem if inst.ty.is_float() => true,
        // A shorter product takes less time than its operands take to pass through memory.
        Op::Mul => inst.ty.bits() >= 512,
        _ => false,
    }
}

fn counts<K: Hash + Eq>(kinds: impl Iterator<Item = K>) -> FxHashMap<K, usize> {
    let mut counts = FxHashMap::default();
    kinds.for_each(|kind| *counts.entry(kind).or_default() += 1);
    counts
}
