//! Finds the comparisons that hold wherever a value is needed, as in `cond(i.lt(n), || x.at(i), ..)`.
//!
//! A fault travels with its value, so a check matters only where that value is used. If the guards of those
//! uses keep the index in bounds, the check can report nothing. Its load may still be speculated, so the
//! index must stay clamped.

use cranelift_entity::SecondaryMap;

use crate::ir::{Func, Op, Stmt, Type, Value};

/// The most tests that are taken apart for one value.
const MOST_TESTS: usize = 32;

/// An [`Op::Lt`], an [`Op::Le`] or an [`Op::Ne`] that holds of two `u64`s.
#[derive(Clone, Copy)]
pub(super) struct Fact {
    pub op: Op,
    pub args: [Value; 2],
}

/// The outcome of a test, within another guard.
struct Guard {
    outer: usize,
    test: Value,
    outcome: bool,
}

/// A tree of guards, each after its outer one. The first is the root, which always holds.
pub(super) struct Guards {
    tree: Vec<Option<Guard>>,
    /// The innermost guard that all the uses of a value share.
    innermost: SecondaryMap<Value, Option<usize>>,
}

impl Guards {
    /// `selects` is what [`Func::branches_as_selects`] gives.
    pub fn of(func: &Func, selects: &SecondaryMap<Value, Option<[Value; 3]>>) -> Self {
        let mut this = Self { tree: vec![None], innermost: SecondaryMap::new() };
        func.body.results.iter().for_each(|&result| this.add_use(result, 0));
        func.body.walk(&mut |stmt| {
            if let Stmt::Loop(repeat) = stmt {
                let carried = stmt.blocks().flat_map(|block| &block.results).chain(&repeat.init);
                carried.for_each(|&value| this.add_use(value, 0));
            }
        });
        for (value, inst) in func.insts.iter().rev() {
            let outer = this.innermost[value].unwrap_or(0);
            match (selects[value], inst.op, &inst.args[..]) {
                (Some([test, yes, no]), ..) | (_, Op::Select, &[test, yes, no]) => {
                    this.add_use(test, outer);
                    for (arm, outcome) in [(yes, true), (no, false)] {
                        this.tree.push(Some(Guard { outer, test, outcome }));
                        this.add_use(arm, this.tree.len() - 1);
                    }
                }
                _ => inst.args.iter().for_each(|&arg| this.add_use(arg, outer)),
            }
        }
        this
    }

    /// Moves the guard of a value up to its common ancestor with the guard of one more use.
    fn add_use(&mut self, value: Value, mut guard: usize) {
        let mut known = self.innermost[value].unwrap_or(guard);
        // Guards that are far apart are taken to have nothing in common, which keeps this linear.
        for _ in 0..MOST_TESTS {
            let same = |a: &Guard, b: &Guard| (a.outer, a.test, a.outcome) == (b.outer, b.test, b.outcome);
            match (&self.tree[known], &self.tree[guard]) {
                (Some(a), Some(b)) if same(a, b) => return self.innermost[value] = Some(known),
                (Some(a), Some(_)) if known > guard => known = a.outer,
                (Some(_), Some(b)) => guard = b.outer,
                _ => break,
            }
        }
        self.innermost[value] = Some(0);
    }

    /// What holds wherever a value is needed.
    pub fn facts(&self, func: &Func, value: Value) -> Vec<Fact> {
        let innermost = self.tree[self.innermost[value].unwrap_or(0)].as_ref();
        let guards = std::iter::successors(innermost, |guard| self.tree[guard.outer].as_ref());
        let mut tests = Vec::from_iter(guards.take(MOST_TESTS).map(|guard| (guard.test, guard.outcome)));
        let mut facts = Vec::new();
        for _ in 0..MOST_TESTS {
            let Some((test, outcome)) = tests.pop() else { break };
            match (func[test].op, &func[test].args[..], outcome) {
                (Op::Not, &[inner], _) => tests.push((inner, !outcome)),
                (Op::And, &[a, b], true) | (Op::Or, &[a, b], false) => {
                    tests.extend([(a, outcome), (b, outcome)])
                }
                (_, &[a, _], _) if func.ty(a) != Type::U64 => {}
                (Op::Lt, &[a, b], true) | (Op::Le, &[b, a], false) => {
                    facts.push(Fact { op: Op::Lt, args: [a, b] })
                }
                (Op::Le, &[a, b], true) | (Op::Lt, &[b, a], false) => {
                    facts.push(Fact { op: Op::Le, args: [a, b] })
                }
                (Op::Ne, &[a, b], true) | (Op::Eq, &[a, b], false) => {
                    facts.push(Fact { op: Op::Ne, args: [a, b] })
                }
                _ => {}
            }
        }
        facts
    }
}
