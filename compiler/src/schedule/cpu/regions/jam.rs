//! Unroll and jam: one body for several neighbouring rows, if they load many of the same vectors.
//!
//! The rows of a convolution share most of their windows, and those of a small product its right operand.
//! A shared vector must not wait in a register for the later rows, so the body is put in the order of its loads.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::steps::{loads, moving};
use crate::ir::{Func, Op, Stmt, Value};
use crate::simplify::with_neighbouring_loads;

/// The fewest vectors that a row must load for jamming to gain.
const LEAST_LOADS: usize = 12;
/// Jamming must leave each row at most this many eighths of its loads.
const MOST_LEFT: usize = 5;

/// Whether `jammed`, the body of so many `rows`, saves enough loads over `single` and still fits the
/// `registers`.
pub(super) fn gains(single: &Func, jammed: &Func, rows: usize, registers: usize) -> bool {
    let count = |func: &Func| loads(func, 1, true).count();
    let is_straight = jammed.body.nesting() == 0;
    is_straight && count(single) >= LEAST_LOADS && {
        let (jammed, most_live) = in_order_of_loads(jammed);
        8 * count(&jammed) <= MOST_LEFT * rows * count(single) && most_live <= registers
    }
}

/// Reorders a straight body so that each operation comes right after the last load that it needs. Also gives
/// the most values that depend on loads and are then live at once.
pub(super) fn in_order_of_loads(func: &Func) -> (Func, usize) {
    let mut func = with_neighbouring_loads(func);
    let values = Vec::from_iter(func.body.stmts.iter().flat_map(Stmt::outputs).copied());
    // The number of the last load that each value waits for, from 1. Effects keep their order.
    let (moving, mut turns, mut loads, mut effects) =
        (moving(&func, 1), SecondaryMap::<Value, usize>::new(), 0, 0);
    for &value in &values {
        let inst = &func[value];
        turns[value] = inst.args.iter().map(|&arg| turns[arg]).max().unwrap_or(0);
        if !inst.op.is_pure() {
            effects = turns[value].max(effects);
            turns[value] = effects;
        } else if matches!(inst.op, Op::Load(_)) && moving.contains(value) {
            loads += 1;
            turns[value] = loads;
        }
    }
    let mut order = values;
    order.sort_by_key(|&value| turns[value]);
    let (mut live, mut count, mut most_live) = (EntitySet::new(), 0, 0);
    for &value in order.iter().rev() {
        count -= usize::from(live.remove(value));
        count += func[value].args.iter().filter(|&&arg| turns[arg] > 0 && live.insert(arg)).count();
        most_live = most_live.max(count);
    }
    func.body.stmts = order.into_iter().map(Stmt::Let).collect();
    (func, most_live)
}
