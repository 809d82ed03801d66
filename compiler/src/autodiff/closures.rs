//! The normal form of a closure, and the dataflow analyses of it that both modes of differentiation need.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use crate::build::rewrite;
use crate::ir::{Block, Func, Loop, Op, Stage, Stmt, Type, Value};

/// A traced function after constant folding, CSE and the hoisting of loop invariants. Its values are numbered
/// in the order of their statements. It has no [`Op::Counter`], so the body of a loop may be copied out of
/// it.
pub(super) fn simplified(func: &Func) -> Func {
    let mut sites = FxHashMap::default();
    let tidy = rewrite(func, Stage::Simplified, |b, inst, args| match inst.op {
        Op::Counter => Some(args[0]),
        Op::Read { slot, site } => {
            let site = *sites.entry((slot, Vec::from_iter(args.iter().map(|arg| arg.value)))).or_insert(site);
            Some(b.op(Op::Read { slot, site }, inst.ty, args))
        }
        _ => None,
    });
    Func { stage: Stage::Traced, ..tidy }
}

/// A dataflow fact about each value. The default is the bottom of the lattice, from which loops iterate.
pub(super) type Facts<T> = SecondaryMap<Value, T>;

/// Forward dataflow analysis of a block. `facts` starts with those of the values from outside. `rule` gives
/// the fact of an instruction, and `merge` that of a choice, from the facts of its test and of its two
/// values.
pub(super) fn propagate<T: Copy + Default + PartialEq>(
    block: &Block,
    facts: &mut Facts<T>,
    rule: &impl Fn(Value, &Facts<T>) -> T,
    merge: &impl Fn(T, [T; 2]) -> T,
) {
    for stmt in &block.stmts {
        match stmt {
            Stmt::Let(value) => facts[*value] = rule(*value, facts),
            Stmt::If(branch) => {
                branch.arms.iter().for_each(|arm| propagate(arm, facts, rule, merge));
                for (k, &output) in branch.outputs.iter().enumerate() {
                    facts[output] =
                        merge(facts[branch.test], branch.arms.each_ref().map(|arm| facts[arm.results[k]]));
                }
            }
            Stmt::Loop(repeat) => {
                // A state keeps what an earlier visit found, so nested loops take no exponential time.
                let join = |facts: &mut Facts<T>, sources: &[Value]| {
                    let mut has_changed = false;
                    for ((&state, &output), &source) in repeat.state.iter().zip(&repeat.outputs).zip(sources)
                    {
                        let joined = merge(facts[repeat.head.results[0]], [facts[state], facts[source]]);
                        has_changed |= joined != facts[state];
                        (facts[state], facts[output]) = (joined, joined);
                    }
                    has_changed
                };
                join(facts, &repeat.init);
                loop {
                    stmt.blocks().for_each(|inner| propagate(inner, facts, rule, merge));
                    if !join(facts, &repeat.body.results) {
                        break;
                    }
                }
            }
        }
    }
}

/// The bit of [`axes`] that says a value depends on the elements of an array or on the state of a loop.
pub(super) const DATA: u32 = 1 << 31;

/// For each value, a bit for each coordinate that it depends on. Scalars from outside have none.
pub(super) fn axes(func: &Func) -> Facts<u32> {
    let mut facts = Facts::new();
    func.params.iter().for_each(|&param| facts[param] = DATA);
    for_each_loop(func, |repeat| repeat.state.iter().for_each(|&state| facts[state] = DATA));
    let rule = |value: Value, facts: &Facts<u32>| match func[value].op {
        Op::Coord(axis) => 1 << axis,
        Op::Read { .. } if func[value].is_check() => DATA,
        _ => func[value].args.iter().fold(0, |all, &arg| all | facts[arg]),
    };
    propagate(&func.body, &mut facts, &rule, &|test, [a, b]| test | a | b);
    facts
}

/// The values whose computation may fault or never end. A derivative may use one only where the closure
/// itself does.
pub(super) fn hazards(func: &Func) -> EntitySet<Value> {
    let mut facts = Facts::new();
    for_each_loop(func, |repeat| repeat.state.iter().for_each(|&state| facts[state] = true));
    let rule = |value: Value, facts: &Facts<bool>| {
        func[value].is_check() || func[value].args.iter().any(|&arg| facts[arg])
    };
    propagate(&func.body, &mut facts, &rule, &|test, [a, b]| test | a | b);
    let mut hazards = EntitySet::new();
    hazards.extend(func.insts.keys().filter(|&value| facts[value]));
    hazards
}

fn for_each_loop(func: &Func, mut visit: impl FnMut(&Loop)) {
    func.body.walk(&mut |stmt| {
        if let Stmt::Loop(repeat) = stmt {
            visit(repeat)
        }
    });
}

/// The state that counts the steps of a loop in a [`simplified`] function, with where it starts and ends.
pub(super) fn counter(func: &Func, repeat: &Loop) -> Option<(usize, [Value; 2])> {
    let (Op::Lt, &[state, end]) = (func[repeat.head.results[0]].op, &func[repeat.head.results[0]].args[..])
    else {
        return None;
    };
    let k = repeat.state.iter().position(|&own| own == state)?;
    let next = &func[repeat.body.results[k]];
    let counts = next.op == Op::Add && next.args[0] == state && func.constant(next.args[1]) == Some(1);
    (counts && next.ty == Type::U64 && end < repeat.state[0]).then_some((k, [repeat.init[k], end]))
}
