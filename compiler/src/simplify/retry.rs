//! Runs loops on demand where no guard can be computed ahead of them: where the condition depends
//! on the loop itself, or is decided inside a later `cond` or loop.
//!
//! Each value gets the number of a loop that it *awaits*, or 0 once it is right. A block is first
//! evaluated with none of its loops running, and then again with one more, for as long as its
//! results await one of them. Those numbers never have a fault.

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;

use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Block, Func, If, Loop, LoopKind, Op, Stage, Stmt, Type, Value};

/// A traced closure as a simplified one. Its loops' bodies must not use values of their heads.
pub(super) fn closure(func: &Func) -> Func {
    let b = Builder::continuing(func, Stage::Simplified);
    let mut retry = Retry {
        b: &b,
        copy: Rewriter::with_params(&b, func),
        awaits: SecondaryMap::new(),
        wanted: FxHashMap::default(),
    };
    b.finish(&retry.resolve(&func.body, b.bool(true)).0)
}

struct Retry<'b, 'f> {
    b: &'b Builder,
    copy: Rewriter<'b, 'f>,
    awaits: SecondaryMap<Value, Option<Val<'b>>>,
    /// Whether the loop with each number is to run.
    wanted: FxHashMap<u32, Val<'b>>,
}

fn number(repeat: &Loop) -> Option<u32> {
    repeat.outputs.first().map(|output| output.index() as u32 + 1)
}

/// Adds the numbers of the loops in a block that are not inside another.
fn own_loops(block: &Block, numbers: &mut Vec<u32>) {
    for stmt in &block.stmts {
        match stmt {
            Stmt::Loop(repeat) => numbers.extend(number(repeat)),
            _ => stmt.blocks().for_each(|arm| own_loops(arm, numbers)),
        }
    }
}

/// A value with a fault awaits nothing, since the fault is already its final outcome.
fn unless_faulty(awaits: Val) -> Val {
    awaits.builder.op(Op::Holds, Type::Bool, &[awaits.differs(0)]).select(awaits, 0)
}

/// What `first` awaits, or else what `then` does.
fn in_turn<'b>(first: Val<'b>, then: Val<'b>) -> Val<'b> {
    first.equals(0).select(then, first)
}

impl<'b> Retry<'b, '_> {
    /// What the first of `values` to await anything awaits.
    fn awaited(&self, values: &[Value]) -> Val<'b> {
        let awaits = values.iter().filter_map(|&value| self.awaits[value]);
        awaits.reduce(in_turn).unwrap_or_else(|| self.b.bits(Type::U32, 0))
    }

    /// The results of a block, and the loop outside it that they await. Unless it `is_needed`,
    /// none of its loops runs and both are meaningless.
    fn resolve(&mut self, block: &Block, is_needed: Val<'b>) -> (Vec<Val<'b>>, Val<'b>) {
        let (b, mut numbers) = (self.b, Vec::new());
        own_loops(block, &mut numbers);
        if numbers.is_empty() {
            return (self.block(block), self.awaited(&block.results));
        }
        let mut init = vec![is_needed, b.bits(Type::U32, 0)];
        init.extend(block.results.iter().map(|&result| b.int(self.copy.func.ty(result), 0)));
        let flags = init.len();
        init.extend(numbers.iter().map(|_| b.bool(false)));
        let state = b.begin_loop(LoopKind::Bounded, &init);
        b.begin_body(state[0]);
        self.wanted.extend(numbers.iter().copied().zip(state[flags..].iter().copied()));
        let (results, awaits) = (self.block(block), self.awaited(&block.results));
        let again = numbers.iter().fold(b.bool(false), |again, &number| again | awaits.equals(number));
        let wanted = numbers.iter().map(|&number| self.wanted[&number] | awaits.equals(number));
        let last = b.end_loop(&[again, awaits].into_iter().chain(results).chain(wanted).collect::<Vec<_>>());
        (last[2..flags].to_vec(), last[1])
    }

    fn block(&mut self, block: &Block) -> Vec<Val<'b>> {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => self.inst(*value),
                Stmt::If(branch) => self.branch(branch),
                Stmt::Loop(repeat) => self.repeat(repeat),
            }
        }
        self.copy.flatten(&block.results)
    }

    fn inst(&mut self, value: Value) {
        let inst = &self.copy.func[value];
        if inst.args.iter().any(|&arg| self.awaits[arg].is_some()) {
            self.awaits[value] = Some(match inst.op {
                Op::Select => {
                    let [test, yes, no] = [0, 1, 2].map(|k| self.awaited(&inst.args[k..=k]));
                    in_turn(test, unless_faulty(self.copy.val(inst.args[0]).select(yes, no)))
                }
                _ => self.awaited(&inst.args),
            });
        }
        // A loop whose test awaits another still enters its body once, whatever that test gave. So its counter
        // may be past the limit, and must not promise otherwise, or a read at it would lose its bounds check.
        let is_unfounded = inst.op == Op::Counter && self.awaits[inst.args[1]].is_some();
        let copy = if is_unfounded { self.copy.val(inst.args[0]) } else { self.copy.copy(value) };
        self.copy.define_each(&[value], &[copy]);
    }

    fn branch(&mut self, branch: &If) {
        let (b, test) = (self.b, self.copy.val(branch.test));
        let mut arm = |arm: &Block| {
            let mut results = self.block(arm);
            results.extend(arm.results.iter().map(|&result| self.awaited(&[result])));
            results
        };
        b.begin_if(test);
        b.begin_else(&arm(&branch.arms[0]));
        let outputs = b.end_if(&arm(&branch.arms[1]));
        self.copy.define_each(&branch.outputs, &outputs);
        for (&output, &awaits) in branch.outputs.iter().zip(&outputs[branch.outputs.len()..]) {
            self.awaits[output] = Some(in_turn(self.awaited(&[branch.test]), unless_faulty(awaits)));
        }
    }

    /// The loop gets a new first state: the outer loop that its test or its step awaits. It stops as soon as
    /// that is not 0. While they await one, their values are provisional, so their faults must not end it.
    fn repeat(&mut self, repeat: &Loop) {
        let (b, Some(number)) = (self.b, number(repeat)) else { return };
        let before = self.wanted[&number].select(self.awaited(&repeat.init), number);
        let state = b.begin_loop(repeat.kind, &[vec![before], self.copy.flatten(&repeat.init)].concat());
        self.copy.define_each(&repeat.state, &state[1..]);
        let is_running = b.op(Op::Holds, Type::Bool, &[state[0].equals(0)]);
        let (test, in_test) = self.resolve(&repeat.head, is_running);
        b.begin_body(is_running.select(in_test.equals(0).select(test[0], b.bool(true)), b.bool(false)));
        let (next, in_step) = self.resolve(&repeat.body, in_test.equals(0));
        let awaits = in_turn(in_test, in_step);
        let next = next.iter().zip(&state[1..]).map(|(&next, &same)| awaits.equals(0).select(next, same));
        let outputs = b.end_loop(&[awaits].into_iter().chain(next).collect::<Vec<_>>());
        self.copy.define_each(&repeat.outputs, &outputs[1..]);
        let awaits = in_turn(before, unless_faulty(outputs[0]));
        repeat.outputs.iter().for_each(|&output| self.awaits[output] = Some(awaits));
    }
}
