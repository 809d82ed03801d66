//! Finds the values that may carry a fault. The builder must assume that of every state and
//! output of a control statement; a companion for each would slow down kernels that have no checks.

use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::SmallVec;

use crate::ir::{Func, LoopKind, Op, Stmt, Value};

/// The values that the fault of some check can flow to.
pub(super) fn tainted(func: &Func) -> EntitySet<Value> {
    let mut tainted = EntitySet::new();
    let mut pending: Vec<Value> = func.insts.keys().filter(|&value| func[value].op.can_fault()).collect();
    if pending.is_empty() {
        return tainted;
    }
    let successors = successors(func);
    while let Some(value) = pending.pop() {
        if tainted.insert(value) {
            pending.extend(&successors[value]);
        }
    }
    tainted
}

/// For each value, those that its fault flows to in one step.
fn successors(func: &Func) -> SecondaryMap<Value, SmallVec<[Value; 4]>> {
    let mut successors = SecondaryMap::<Value, SmallVec<[Value; 4]>>::new();
    let mut inherit =
        |to: Value, sources: &[Value]| sources.iter().for_each(|&from| successors[from].push(to));
    func.body.walk(&mut |stmt| match stmt {
        Stmt::Let(value) if matches!(func[*value].op, Op::Holds | Op::Observe) => {}
        Stmt::Let(value) => inherit(*value, &func[*value].args),
        Stmt::If(branch) => {
            for (k, &output) in branch.outputs.iter().enumerate() {
                inherit(output, &[branch.test, branch.arms[0].results[k], branch.arms[1].results[k]]);
            }
        }
        Stmt::Loop(repeat) => {
            for (k, (&state, &output)) in repeat.state.iter().zip(&repeat.outputs).enumerate() {
                let sources = [repeat.init[k], repeat.body.results[k]];
                inherit(output, &repeat.head.results);
                if repeat.kind == LoopKind::User {
                    // It ends at any fault, so its states have none and its outputs share one.
                    inherit(output, &sources);
                    inherit(repeat.outputs[(k + 1) % repeat.outputs.len()], &[output]);
                } else {
                    inherit(state, &sources);
                    inherit(output, &[state]);
                }
            }
        }
    });
    successors
}
