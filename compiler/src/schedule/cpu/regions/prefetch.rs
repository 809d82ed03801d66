//! Prefetches for a body that walks several rows of one array at once, as a stencil does.
//!
//! Most of those rows are in the cache already. The processor's own prefetcher then runs too little ahead
//! of the one that is not, and of the stores.

use rustc_hash::FxHashSet;

use super::steps::{INDEX, steps};
use crate::build::{Builder, Rewriter};
use crate::ir::{Func, Inst, Op};

const AHEAD_BYTES: u16 = 2048;
/// Prefetching pays if one array has at least so many rows, and all arrays together have at most so many.
const LEAST_ROWS: usize = 3;
const MOST_ROWS: usize = 10;

/// A straight body with a prefetch for each row that it loads or stores, if that pays.
pub(super) fn with_prefetches(func: &Func) -> Option<Func> {
    let (steps, mut seen) = (steps(func, INDEX), FxHashSet::default());
    let starts_row = |&(_, inst): &(_, &Inst)| {
        let access = inst.op.access().filter(|access| access.stride <= 8 && steps[inst.args[0]] == Some(1));
        access.is_some_and(|access| {
            // An argument that is added, as by a roll, moves an access along its row.
            let mut terms = func.linear(inst.args[0]).0;
            terms.retain(|term| !matches!(func[term.0].op, Op::Argument(_)));
            seen.insert((access.memory, terms))
        })
    };
    let firsts = Vec::from_iter(func.insts.iter().filter(starts_row).map(|(value, _)| value));
    let rows_of = |memory| seen.iter().filter(|row| row.0 == memory).count();
    let pays = func.body.nesting() == 0
        && seen.len() <= MOST_ROWS
        && seen.iter().any(|row| rows_of(row.0) >= LEAST_ROWS);
    pays.then(|| {
        let b = &Builder::continuing(func, func.stage);
        b.finish(&Rewriter::with_params(b, func).block(&func.body, &mut |rewriter, value| {
            let access = func[value].op.access().filter(|_| firsts.contains(&value))?;
            let ahead = rewriter.val(func[value].args[0]) + u64::from(AHEAD_BYTES / access.stride);
            b.prefetch(access, ahead);
            None
        }))
    })
}
