//! Makes branches of the bounds checks in a CPU's scalar loops.
//!
//! As data, a check is a select before the load and a flag that the loop carries. That suits
//! vectors. In scalar code a branch that is never taken is shorter, and the load need not wait for it.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Func, Op, Type, Value};
use crate::target::Target;

/// `func` with a branch for each check that raises a flag of a scalar loop.
pub fn lower(func: &Func, target: &Target) -> Func {
    let raised: FxHashMap<Value, [Value; 2]> = raised_flags(func).collect();
    // A rewriter cannot copy vectors. In a function that has them, a scalar loop takes only the few elements
    // that are left over anyway.
    if target.gpu().is_some() || raised.is_empty() || func.lanes() > 1 {
        return func.clone();
    }
    let b = Builder::continuing(func, func.stage);
    let mut flags = FxHashMap::<Value, Val>::default();
    let results = Rewriter::with_params(&b, func).block(&func.body, &mut |copy, value| {
        let known = |flag: Value| {
            flags.get(&flag).or(copy.parts(flag).first()).copied().filter(|flag| flag.is_visible())
        };
        let Some(passes) = checked_index(func, value) else {
            return flags.get(&value).filter(|flag| flag.is_visible()).map(|&flag| smallvec![flag]);
        };
        let &[before, after] = raised.get(&passes)?;
        let (index, flag) = (copy.val(func[value].args[1]), known(before)?);
        let outputs = b.branch(copy.val(passes), || vec![index, flag], || vec![index.like(0), b.bool(true)]);
        flags.insert(after, outputs[1]);
        Some(smallvec![outputs[0]])
    });
    b.finish(&results)
}

/// Each test whose failure raises a flag, with that flag before and after.
fn raised_flags(func: &Func) -> impl Iterator<Item = (Value, [Value; 2])> {
    func.insts.iter().filter_map(|(after, inst)| match inst.args[..] {
        [before, fails] if inst.op == Op::Or && inst.ty == Type::Bool => {
            (func[fails].op == Op::Not).then(|| (func[fails].args[0], [before, after]))
        }
        _ => None,
    })
}

/// If `value` is `select(index < extent, index, 0)`, its test.
fn checked_index(func: &Func, value: Value) -> Option<Value> {
    let (Op::Select, &[passes, index, other]) = (func[value].op, &func[value].args[..]) else {
        return None;
    };
    let is_index = func.ty(value).is_int() && !func.ty(value).is_signed();
    let is_check =
        is_index && func[passes].op == Op::Lt && func.uncast(func[passes].args[0]) == func.uncast(index);
    (is_check && func.constant(other) == Some(0)).then_some(passes)
}
