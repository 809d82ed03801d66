//! Induction variable analysis: how the values of a loop's body move with its index. Unlike the strides that
//! the cost model uses, these decide what code is correct, so they are exact.
//!
//! The parameters of a body are the index, the index at which the search for its region began, the position
//! that the keys of faults count from, and then a coordinate for each axis.

use cranelift_entity::{EntitySet, SecondaryMap};

use crate::ir::{Func, Inst, Op, Value};

/// The parameter that is the index, and the first that is a coordinate.
pub(super) const INDEX: usize = 0;
pub(super) const ROW_PARAMS: usize = 3;

/// How much each value grows in a step, modulo the size of its type. `None` if that is not a constant, or if
/// the value can fault.
type Steps = SecondaryMap<Value, Option<i64>>;

/// The steps when the parameter `moving` grows by one.
pub(super) fn steps(func: &Func, moving: usize) -> Steps {
    steps_unless(func, moving, Op::can_fault)
}

fn steps_unless(func: &Func, moving: usize, is_opaque: fn(Op) -> bool) -> Steps {
    let mut steps = Steps::new();
    func.params.iter().enumerate().for_each(|(k, &param)| steps[param] = Some((k == moving).into()));
    for (value, inst) in func.insts.iter().filter(|(_, inst)| inst.op != Op::Param) {
        let step = |k: usize| steps[inst.args[k]];
        let found = match inst.op {
            op if is_opaque(op) || op.has_effect() => None,
            Op::Counter => Some(0).filter(|_| step(1) == Some(0)),
            _ if (0..inst.args.len()).all(|k| step(k) == Some(0)) => Some(0),
            _ if !(inst.ty.is_int() && [32, 64].contains(&inst.ty.bits())) => None,
            Op::Cast => step(0).filter(|_| inst.ty.bits() <= func.ty(inst.args[0]).bits()),
            // A step of 0 promises that the value can be hoisted, so one in which the index merely cancels
            // does not get it.
            Op::Add => step(0).zip(step(1)).and_then(|(a, b)| a.checked_add(b)).filter(|&sum| sum != 0),
            Op::Sub => step(0).zip(step(1)).and_then(|(a, b)| a.checked_sub(b)).filter(|&rest| rest != 0),
            Op::Mul => step(0)
                .zip(func.constant(inst.args[1]))
                .and_then(|(a, by)| a.checked_mul(by as i64))
                .filter(|&step| step != 0),
            Op::Neg | Op::Not => step(0).and_then(i64::checked_neg),
            Op::AtMost(_) => step(0),
            _ => None,
        };
        steps[value] = found;
    }
    steps
}

/// Whether a function uses one of its parameters.
pub(super) fn uses(func: &Func, param: usize) -> bool {
    let param = func.params[param];
    func.body.results.contains(&param) || func.any(|inst| inst.args.contains(&param))
}

/// The values that may depend on the first `count` parameters.
pub(super) fn moving(func: &Func, count: usize) -> EntitySet<Value> {
    let mut moving = EntitySet::new();
    for (value, inst) in &func.insts {
        let is_source = inst.op == Op::Param && !func.params[count..].contains(&value);
        moving.extend((is_source || inst.args.iter().any(|&arg| moving.contains(arg))).then_some(value));
    }
    moving
}

/// The values that the index of some load is computed from.
pub(super) fn addresses(func: &Func) -> EntitySet<Value> {
    let mut addresses = EntitySet::new();
    for (value, inst) in func.insts.iter().rev() {
        if matches!(inst.op, Op::Load(_)) || addresses.contains(value) {
            addresses.extend(inst.args.iter().copied());
        }
    }
    addresses
}

/// The loads whose indices depend on the first `count` parameters, or else those whose indices do not.
pub(super) fn loads(func: &Func, count: usize, moves: bool) -> impl Iterator<Item = Op> {
    let moving = moving(func, count);
    let is_wanted =
        move |inst: &&Inst| matches!(inst.op, Op::Load(_)) && moving.contains(inst.args[0]) == moves;
    func.insts.values().filter(is_wanted).map(|inst| inst.op)
}

/// The number of loads that do not move evenly with the index.
pub(super) fn gathers(func: &Func) -> usize {
    // A check that does not move leaves a stride as it is.
    let steps = steps_unless(func, INDEX, |_| false);
    func.insts.values().filter(|inst| matches!(inst.op, Op::Load(_)) && steps[inst.args[0]].is_none()).count()
}

/// Whether a step of the index does just what `extent` steps of the parameter `inner` do.
pub(super) fn can_merge(func: &Func, inner: usize, extent: u64) -> bool {
    let [outer, inner] = [INDEX, inner].map(|param| steps(func, param));
    let is_affine = |value: Value| outer[value].is_some() && inner[value].is_some();
    let goes_on = |&arg: &Value| {
        !is_affine(arg) || inner[arg].and_then(|step| step.checked_mul(extent as i64)) == outer[arg]
    };
    let is_straight = func.body.nesting() == 0;
    is_straight && func.insts.iter().all(|(value, inst)| is_affine(value) || inst.args.iter().all(goes_on))
}
