//! Repairs a combiner that chooses by comparing floats, and that is associative except for NaN.
//!
//! A comparison with NaN is false, so the choice falls on one side whatever the other is. If that is the
//! left, a sequential fold skips every NaN except one in the first element, which stays. If it is the right,
//! the fold starts afresh at each NaN. An associative combiner can reproduce either, and the prover checks
//! that it does.

use cranelift_entity::SecondaryMap;

use super::{Laws, apply, holds};
use crate::build::{Builder, Rewriter, Val, choose};
use crate::ir::{Func, Op, Stmt, Type, Value};

/// An associative combiner that stands for another, and reads the same arrays.
pub(crate) enum Repair {
    /// It skips every NaN. Its result is the true one, unless the first element [is NaN](is_nan).
    Skipping(Func),
    /// Its first column says whether a NaN has been seen, and is false in an element.
    Restarting(Func),
}

/// The floats that a combiner compares, and that come from its right operand alone.
fn keys(f: &Func) -> Vec<Value> {
    // For each value, bit 0 says that it depends on the left operand, and bit 1 on the right.
    let (mut sides, mut keys) = (SecondaryMap::<Value, u8>::with_default(3), Vec::new());
    f.params.iter().enumerate().for_each(|(k, &param)| sides[param] = 1 << (2 * k / f.params.len()));
    for stmt in &f.body.stmts {
        let Stmt::Let(value) = *stmt else { continue };
        let inst = &f[value];
        sides[value] = inst.args.iter().fold(0, |all, &arg| all | sides[arg]);
        if matches!(inst.op, Op::Lt | Op::Le) {
            keys.extend(inst.args.iter().filter(|&&arg| f.ty(arg).is_float() && sides[arg] == 2));
        }
    }
    keys
}

/// Whether `f` finds a NaN among the floats of an element that it compares.
pub(crate) fn is_nan<'b>(f: &Func, element: &[Val<'b>]) -> Val<'b> {
    let b = element[0].builder;
    let mut rewriter = Rewriter::new(b, f);
    rewriter.define_each(&f.params, &element.repeat(2));
    rewriter.block(&f.body, &mut |_, _| None);
    keys(f).into_iter().map(|key| rewriter.val(key).is_nan()).reduce(|a, b| a | b).unwrap_or(b.bool(false))
}

/// The repair of a combiner that is not associative, if it has one.
pub(crate) fn repair(f: &Func) -> Option<Repair> {
    if keys(f).is_empty() {
        return None;
    }
    let skipping = combiner(f, &[], |a, b| {
        let replaces = is_nan(f, a) & !is_nan(f, b);
        apply(f, a, b).into_iter().zip(b).map(|(usual, &right)| unless(replaces, usual, right)).collect()
    });
    let skips = holds(f, |[a, b]| {
        let (is_stuck, next) = (is_nan(f, a), apply(&skipping, a, b));
        let stays_a_number = is_stuck | !is_nan(f, &next);
        [
            [apply(f, a, b), vec![stays_a_number]].concat(),
            [choose(is_stuck, a, &next), vec![is_stuck.like(1)]].concat(),
        ]
    });
    if skips && Laws::default().allow_regrouping(&skipping) {
        return Some(Repair::Skipping(skipping));
    }
    let restarting = combiner(f, &[Type::Bool], |a, b| {
        let restarts = b[0] | is_nan(f, &b[1..]);
        [vec![a[0] | is_nan(f, &a[1..]) | restarts], choose(restarts, &b[1..], &apply(f, &a[1..], &b[1..]))]
            .concat()
    });
    let restarts = holds(f, |[a, b]| [apply(f, a, b), choose(is_nan(f, b), b, &apply(f, a, b))]);
    (restarts && Laws::default().allow_regrouping(&restarting)).then_some(Repair::Restarting(restarting))
}

/// `right` if `test` holds, and else `usual`. If `usual` is a `select` it stays a single one, so that a
/// schedule still recognises the fold as a choice.
fn unless<'b>(test: Val<'b>, usual: Val<'b>, right: Val<'b>) -> Val<'b> {
    match usual.op() {
        Op::Select if usual.arg(1) == right => (usual.arg(0) | test).select(right, usual.arg(2)),
        Op::Select if usual.arg(2) == right => (usual.arg(0) & !test).select(usual.arg(1), right),
        _ => test.select(right, usual),
    }
}

/// A combiner of the elements of `f` with some columns in front of them.
fn combiner(
    f: &Func,
    first: &[Type],
    body: impl for<'b> FnOnce(&[Val<'b>], &[Val<'b>]) -> Vec<Val<'b>>,
) -> Func {
    let b = Builder::new(f.stage);
    let [left, right] =
        [(); 2].map(|()| Vec::from_iter(first.iter().copied().chain(f.result_types()).map(|ty| b.param(ty))));
    b.finish(&body(&left, &right))
}
