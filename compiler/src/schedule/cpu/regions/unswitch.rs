//! Loop unswitching: specialises a body for the rows in which every loop-invariant select goes its usual way.
//!
//! A stencil selects on its row as well as its column. Regions remove only the tests of the column.

use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::smallvec;

use super::steps::{INDEX, loads, moving, steps};
use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Func, Op, Type, Value};

/// The most operations in a body that is compiled twice.
const MOST_SIZE: usize = 400;

/// How far a conjunction is looked into.
const MOST_DEPTH: u32 = 6;

/// A function that tests whether a row is a usual one, and the body for such a row. The usual arm of a select
/// is the one with more work, as in the interior of a stencil, unless it is taken only where two indices are
/// equal.
pub(super) fn usual(func: &Func) -> Option<(Func, Func)> {
    if func.size() > MOST_SIZE || func.body.nesting() > 0 {
        return None;
    }
    let (steps, moving, mut work) = (steps(func, INDEX), moving(func, 1), SecondaryMap::<Value, u32>::new());
    for (value, inst) in func.insts.iter().filter(|&(value, _)| steps[value].is_none()) {
        work[value] = inst.args.iter().fold(1, |sum, &arg| work[arg].saturating_add(sum));
    }
    let (mut live, mut outcomes) = (EntitySet::new(), Vec::<(Value, bool)>::new());
    live.extend(func.body.results.iter().copied());
    for (value, inst) in func.insts.iter().rev() {
        match inst.args[..] {
            _ if !live.contains(value) && !inst.op.has_effect() => {}
            [test, yes, no]
                if inst.op == Op::Select
                    && steps[test] == Some(0)
                    && steps[value].is_none()
                    && moving.contains(value) =>
            {
                let known = outcomes.iter().find(|known| known.0 == test).map(|known| known.1);
                let guess = work[yes] >= work[no] && !is_rare(func, test, MOST_DEPTH);
                outcomes.extend(known.is_none().then_some((test, guess)));
                live.insert(if known.unwrap_or(guess) { yes } else { no });
            }
            _ => live.extend(inst.args.iter().copied()),
        }
    }
    if outcomes.is_empty() {
        return None;
    }
    let [test, body] = [true, false].map(|is_test| {
        let b = &Builder::new(func.stage);
        let mut rewriter = Rewriter::with_params(b, func);
        let results = rewriter.block(&func.body, &mut |rewriter, value| match outcomes
            .iter()
            .find(|known| known.0 == value)
        {
            _ if is_test => func[value].op.has_effect().then(|| smallvec![rewriter.val(func[value].args[0])]),
            known => Some(smallvec![b.bool(known?.1)]),
        });
        let holds = |all: Val<'_>, &(test, outcome): &(Value, bool)| {
            b.val(all.value) & rewriter.val(test).equals(b.bool(outcome))
        };
        if is_test { b.finish(&[outcomes.iter().fold(b.bool(true), holds)]) } else { b.finish(&results) }
    });
    // A load that no longer moves with the index would be hoisted above the test, and run in unusual rows
    // too, where it may be out of bounds.
    let moved = Vec::from_iter(loads(func, 1, true));
    let hoists = loads(&body, 2, false).any(|load| moved.contains(&load));
    (!hoists).then_some((test, body))
}

fn is_rare(func: &Func, test: Value, depth: u32) -> bool {
    match (func[test].op, &func[test].args[..]) {
        (Op::Eq, &[x, _]) => func.ty(x) == Type::U64,
        (Op::And, both) => depth > 0 && both.iter().any(|&part| is_rare(func, part, depth - 1)),
        _ => false,
    }
}
