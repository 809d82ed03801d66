//! How the values of a loop's body move with its index. Results depend on this, so it is exact.
//!
//! A body takes the index, then where the search for its region began, then the position whose key
//! is 0, and then a coordinate for each axis.

use cranelift_entity::{EntitySet, SecondaryMap};

use crate::ir::{Func, Inst, Op, Stmt, Value};

/// The parameter that is the index, and the first that is a coordinate.
pub(super) const INDEX: usize = 0;
pub(super) const ROW_PARAMS: usize = 3;

/// How much each value grows, modulo the size of its type, if that is a constant and it has no fault.
type Steps = SecondaryMap<Value, Option<i64>>;

/// Those from one value of a parameter to the next.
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
            // What does not move must not be computed from the index, so that it can leave the loop.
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
    let is_straight = func.body.stmts.iter().all(|stmt| matches!(stmt, Stmt::Let(_)));
    is_straight && func.insts.iter().all(|(value, inst)| is_affine(value) || inst.args.iter().all(goes_on))
}
