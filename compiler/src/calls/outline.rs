//! Chooses the operations that become calls, and makes their callees.
//!
//! The choice is made for each loop, by the code that one step of it runs. A sum or a product in a small
//! field takes hardly longer than a call does, so it *absorbs* those of its operands that nothing else uses.

use std::hash::Hash;

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::build::{Builder, Rewriter, Val};
use crate::field::Modular;
use crate::ir::{Block, Func, Inst, Op, Stage, Stmt, Type, Value};
use crate::target::{Outlining, Target};

/// A constant operand is built into a callee only if that takes one in so many calls, which bounds
/// the number of callees.
const SHARE_OF_CONSTANT: usize = 256;

/// `func` with calls for the operations that its long stretches of code repeat.
pub fn outline(func: &Func, target: &Target) -> Func {
    let Calls { callees, calls, absorbed } = Calls::of(func, target);
    if callees.is_empty() {
        return func.clone();
    }
    let b = Builder::continuing(func, func.stage);
    let results = Rewriter::with_params(&b, func).block(&func.body, &mut |copy, value| {
        let (id, inst) = (calls[value].filter(|_| !absorbed.contains(value))?, &func[value]);
        let passed = operands(func, inst, &absorbed).zip(&callees[usize::from(id)].constants);
        let args: SmallVec<[Val; 4]> =
            passed.filter(|(_, own)| own.is_none()).map(|(arg, _)| copy.val(arg)).collect();
        Some(smallvec![b.op(Op::Call(id), inst.ty, &args)])
    });
    Func { callees: callees.iter().map(|kind| kind.callee(func)).collect(), ..b.finish(&results) }
}

/// Which instructions of a function become calls.
#[derive(Default)]
pub struct Calls {
    callees: Vec<Kind>,
    calls: SecondaryMap<Value, Option<u16>>,
    /// Those that are computed in the call of their one user.
    absorbed: EntitySet<Value>,
}

/// What the operations that share a callee have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Kind {
    op: Op,
    ty: Type,
    /// For each argument of `op`, the operation on two operands that gives it, if it is absorbed.
    inner: SmallVec<[Option<Op>; 2]>,
    /// For each operand, the constant that is built in, unless it is passed.
    constants: SmallVec<[Option<Value>; 8]>,
}

/// The operands of an instruction, with those of the absorbed ones in their place.
fn operands<'f>(
    func: &'f Func,
    inst: &'f Inst,
    absorbed: &'f EntitySet<Value>,
) -> impl Iterator<Item = Value> + 'f {
    let own = |arg: &'f Value| {
        if absorbed.contains(*arg) { &func[*arg].args[..] } else { std::slice::from_ref(arg) }
    };
    inst.args.iter().flat_map(own).copied()
}

impl Kind {
    /// The kind of `inst` with no operand built in.
    fn general(func: &Func, inst: &Inst, absorbed: &EntitySet<Value>) -> Self {
        let inner = inst.args.iter().map(|&arg| absorbed.contains(arg).then_some(func[arg].op)).collect();
        Self {
            op: inst.op,
            ty: inst.ty,
            inner,
            constants: operands(func, inst, absorbed).map(|_| None).collect(),
        }
    }

    /// Its kind with every constant built in, unless that would leave nothing to pass.
    fn special(func: &Func, inst: &Inst, absorbed: &EntitySet<Value>) -> Self {
        let general = Self::general(func, inst, absorbed);
        let constants: SmallVec<_> =
            operands(func, inst, absorbed).map(|arg| func.is_constant(arg).then_some(arg)).collect();
        if constants.contains(&None) { Self { constants, ..general } } else { general }
    }

    fn callee(&self, func: &Func) -> Func {
        let b = Builder::new(Stage::Total);
        let operand =
            |own: &Option<Value>| own.map_or_else(|| b.param(self.ty), |own| b.constant_of(func, own));
        let mut operands = Vec::from_iter(self.constants.iter().map(operand)).into_iter();
        let mut next = || operands.next().expect("each operand has its entry");
        let argument = |inner: &Option<Op>| match *inner {
            Some(op) => b.op(op, self.ty, &[next(), next()]),
            None => next(),
        };
        b.finish(&[b.op(self.op, self.ty, &Vec::from_iter(self.inner.iter().map(argument)))])
    }
}

impl Calls {
    pub fn of(func: &Func, target: &Target) -> Self {
        let mut this = Self::default();
        let Some(least) = target.outlining.filter(|least| func.size() >= least.size) else { return this };
        let mut loops = Vec::new();
        choose(func, &[&func.body], least, &mut loops);
        let absorbed = absorbed(func, &loops);
        let chosen = Vec::from_iter(loops.into_iter().flatten().filter(|&value| !absorbed.contains(value)));
        let special = counts(chosen.iter().map(|&value| Kind::special(func, &func[value], &absorbed)));
        let mut ids = FxHashMap::default();
        for &value in &chosen {
            let kind = Some(Kind::special(func, &func[value], &absorbed))
                .filter(|kind| special[kind] >= least.repeats.max(chosen.len() / SHARE_OF_CONSTANT))
                .unwrap_or_else(|| Kind::general(func, &func[value], &absorbed));
            let id = *ids.entry(kind).or_insert_with_key(|kind| {
                this.callees.push(kind.clone());
                this.callees.len() as u16 - 1
            });
            let parts = func[value].args.iter().filter(|&&arg| absorbed.contains(arg));
            parts.chain([&value]).for_each(|&part| this.calls[part] = Some(id));
        }
        Self { absorbed, ..this }
    }

    /// The number of the callee that is to compute `value`, if any.
    pub fn callee(&self, value: Value) -> Option<u16> {
        self.calls[value]
    }
}

/// The chosen instructions that one of the same loop absorbs. None of those absorbs another.
fn absorbed(func: &Func, loops: &[Vec<Value>]) -> EntitySet<Value> {
    let uses = func.use_counts();
    let is_short = |&&value: &&Value| {
        func.ty(value).bits() <= 64
            && matches!(func[value].op, Op::Modular(Modular::Add | Modular::Sub | Modular::Mul, _))
    };
    let (mut absorbed, mut free_in) = (EntitySet::new(), SecondaryMap::<Value, Option<usize>>::new());
    for (number, chosen) in loops.iter().enumerate() {
        for &value in chosen.iter().filter(is_short) {
            let parts =
                Vec::from_iter(func[value].args.iter().copied().filter(|&arg| free_in[arg] == Some(number)));
            free_in[value] = (parts.is_empty() && uses[value] == 1).then_some(number);
            absorbed.extend(parts);
        }
    }
    absorbed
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
    // Calls take every register, which would cost the other code more than a few of them save.
    if size(&own) >= least.size.max(whole / 2) {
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
