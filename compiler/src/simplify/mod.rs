//! Simplifies a traced closure, and makes each of its loops run only where its result is needed.
//!
//! Both arms of a `select` are computed, and so is whatever was traced ahead of a `cond`. That
//! is harmless for everything but a `while_loop`, which might not end where it is not needed.

mod coalesce;
mod demand;
mod implication;
mod neighbours;
mod order;
mod retry;
mod speculate;
mod unroll;

pub(crate) use coalesce::with_coalesced_accesses;
pub(crate) use neighbours::with_neighbouring_loads;
pub(crate) use speculate::speculated;
pub(crate) use unroll::unrolled;

use crate::build::rewrite;
use crate::ir::{Func, Stage};

/// A traced closure as a simplified one.
pub fn closure(func: &Func) -> Func {
    let rebuilt = |func: &Func| rewrite(func, Stage::Simplified, |_, _, _| None);
    let mut simple = rebuilt(func);
    if !simple.body.has_user_loop() {
        return simple;
    }
    match demand::guard_loops(&mut simple).and_then(|()| order::sort(&mut simple)) {
        Some(()) => rebuilt(&simple),
        None => retry::closure(func),
    }
}
