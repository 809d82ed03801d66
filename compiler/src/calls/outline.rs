//! Chooses the operations that become calls, and makes their callees.
//!
//! The choice is made for each loop, by the code that one step of it runs.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Block, Func, Inst, Op, Stage, Stmt, Type, Value};
use crate::target::{Outlining, Target};

/// A constant operand is built into a callee only if that takes one in so many calls, which bounds
/// the number of callees.
const SHARE_OF_CONSTANT: usize = 256;

/// `func` with calls for the operations that its long stretches of code repeat.
pub fn outline(func: &Func, target: &Target) -> Func {
    let Calls { callees, calls } = Calls::of(func, target);
    if callees.is_empty() {
        return func.clone();
    }
    let b = Builder::continuing(func, func.stage);
    let results = Rewriter::with_params(&b, func).block(&func.body, &mut |copy, value| {
        let (id, inst) = (calls[value]?, &func[value]);
        let passed =
            inst.args.iter().zip(&callees[usize::from(id)].constants).filter(|(_, own)| own.is_none());
        let args: SmallVec<[Val; 4]> = passed.map(|(&arg, _)| copy.val(arg)).collect();
        Some(smallvec![b.op(Op::Call(id), inst.ty, &args)])
    });
    Func { callees: callees.iter().map(|kind| kind.callee(func)).collect(), ..b.finish(&results) }
}

/// Which instructions of a function become calls.
#[derive(Default)]
pub struct Calls {
    callees: Vec<Kind>,
    calls: SecondaryMap<Value, Option<u16>>,
}

/// What the operations that share a callee have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Kind {
    op: Op,
    ty: Type,
    /// For each operand, the constant that is built in, unless it is passed.
    constants: SmallVec<[Option<Value>; 8]>,
}

impl Kind {
    /// The kind of `inst` with no operand built in.
    fn general(inst: &Inst) -> Self {
        Self { op: inst.op, ty: inst.ty, constants: smallvec![None; inst.args.len()] }
    }

    /// Its kind with every constant built in, unless that would leave nothing to pass.
    fn special(func: &Func, inst: &Inst) -> Self {
        let constant = |&arg: &Value| func.is_constant(arg).then_some(arg);
        let special = Self { constants: inst.args.iter().map(constant).collect(), ..Self::general(inst) };
        if special.constants.contains(&None) { special } else { Self::general(inst) }
    }

    fn callee(&self, func: &Func) -> Func {
        let b = Builder::new(Stage::Total);
        let operand =
            |own: &Option<Value>| own.map_or_else(|| b.param(self.ty), |own| b.constant_of(func, own));
        b.finish(&[b.op(self.op, self.ty, &Vec::from_iter(self.constants.iter().map(operand)))])
    }
}

impl Calls {
    pub fn of(func: &Func, target: &Target) -> Self {
        let mut this = Self::default();
        let Some(least) = target.outlining.filter(|least| func.size() >= least.size) else { return this };
        let mut chosen = Vec::new();
        choose(func, &[&func.body], least, &mut chosen);
        let special = counts(chosen.iter().map(|&value| Kind::special(func, &func[value])));
        let mut ids = FxHashMap::default();
        for &value in &chosen {
            let kind = Some(Kind::special(func, &func[value]))
                .filter(|kind| special[kind] >= least.repeats.max(chosen.len() / SHARE_OF_CONSTANT))
                .unwrap_or_else(|| Kind::general(&func[value]));
            this.calls[value] = Some(*ids.entry(kind).or_insert_with_key(|kind| {
                this.callees.push(kind.clone());
                this.callees.len() as u16 - 1
            }));
        }
        this
    }

    /// The number of the callee that `value` is to come from, if any.
    pub fn callee(&self, value: Value) -> Option<u16> {
        self.calls[value]
    }
}

/// Adds the instructions that are to be calls, in the blocks of one loop and in the loops inside it.
fn choose(func: &Func, blocks: &[&Block], least: Outlining, chosen: &mut Vec<Value>) {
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
    let repeats = counts(own.iter().map(|&value| Kind::general(&func[value])));
    own.retain(|&value| repeats[&Kind::general(&func[value])] >= least.repeats);
    // Calls take every register, which would cost the other code more than a few of them save.
    if size(&own) >= least.size.max(whole / 2) {
        chosen.append(&mut own);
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

fn counts(kinds: impl Iterator<Item = Kind>) -> FxHashMap<Kind, usize> {
    let mut counts = FxHashMap::default();
    kinds.for_each(|kind| *counts.entry(kind).or_default() += 1);
    counts
}
