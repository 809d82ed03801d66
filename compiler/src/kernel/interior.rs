//! Finds the stretches of a row in which a kernel has no edge to mind.
//!
//! A stencil, a padding or a concatenation compares its column with bounds, and so its loads go
//! anywhere. A rotation does so by a remainder. Between the bounds every comparison has one
//! outcome, and the loads are consecutive.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use smallvec::smallvec;

use super::{Kernel, Place};
use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Block, Func, Inst, Op, Stmt, Type, Value};

/// A larger element gains too little from its loads to be compiled again.
const MOST_SIZE: usize = 1000;
/// Each round settles the comparisons that the round before has made simple.
const MOST_ROUNDS: usize = 12;
/// A constant up to this is taken to mark the start of a row, and any other bound its end.
const NEAR_THE_START: u64 = 64;

/// A kernel that equals another in some columns.
pub struct Interior {
    /// The simpler kernel.
    pub kernel: Kernel,
    /// What it assumes. Each is valid where those before it hold.
    bounds: Vec<(Kernel, Bound)>,
}

/// An index that moves with the column, on one side of a value that does not.
#[derive(Clone, Copy, PartialEq)]
struct Bound {
    index: Value,
    limit: Value,
    rises: bool,
    is_above: bool,
}

/// How much each value grows from one column to the next, if that is 0, 1 or -1 and it has no fault.
type Steps = SecondaryMap<Value, Option<i8>>;

impl Kernel {
    /// Its usual stretch and, if one bound sets that apart, the stretch on the other side.
    pub fn interiors(&self) -> Vec<Interior> {
        let (func, steps) = (&self.element, steps(&self.element));
        if func.size() > MOST_SIZE || scattered_loads(func) == 0 {
            return Vec::new();
        }
        let sides = if bounds(func, &steps).len() == 1 { &[false, true][..] } else { &[false] };
        sides.iter().filter_map(|&is_flipped| self.interior(is_flipped)).collect()
    }

    fn interior(&self, mut is_flipped: bool) -> Option<Interior> {
        let mut interior = Interior { kernel: self.clone(), bounds: Vec::new() };
        for _ in 0..MOST_ROUNDS {
            let func = &interior.kernel.element;
            let mut found = bounds(func, &steps(func));
            let Some(first) = found.first_mut() else { break };
            first.is_above ^= std::mem::take(&mut is_flipped);
            for &bound in &found {
                let body = Block { results: vec![bound.index, bound.limit], ..func.body.clone() };
                let element = crate::ir::prune(&Func { body, ..func.clone() });
                interior.bounds.push((Kernel { element, ..self.clone() }, bound));
            }
            interior.kernel.element = assuming(func, &found);
        }
        let (old, new) = (&self.element, &interior.kernel.element);
        // A load that no longer moves would be hoisted, and run even if the stretch is empty.
        let (before, after) = (loads(old), loads(new));
        let is_safe = after.iter().all(|&(load, moves)| moves || !before.contains(&(load, true)));
        (is_safe && scattered_loads(new) < scattered_loads(old)).then_some(interior)
    }
}

impl Interior {
    /// The first stretch of `columns` in which it is valid, which may be empty.
    pub fn columns<'b>(
        &self,
        mut columns: Range<Val<'b>>,
        place: impl Fn(Val<'b>) -> Place<'b>,
    ) -> Range<Val<'b>> {
        for (operands, bound) in &self.bounds {
            let operands = operands.element(columns.start.builder, place(columns.start));
            let [index, limit] = [0, 1].map(|k| if bound.is_above { !operands[k] } else { operands[k] });
            // Now the index is to be below the limit, and rises. It wraps to 0 if it is not yet.
            let index = if bound.rises != bound.is_above { index } else { limit - 1 - index };
            let (is_outside, room) = (index.ge(limit), columns.end - columns.start);
            let skipped = is_outside.select(-index, 0).min(room);
            let len = is_outside.select(limit, limit - index).min(room - skipped);
            columns = columns.start + skipped..columns.start + skipped + len;
        }
        columns
    }
}

fn steps(func: &Func) -> Steps {
    let mut steps = Steps::new();
    for (value, inst) in &func.insts {
        let step = |k: usize| steps[inst.args[k]];
        let found = match inst.op {
            Op::Position | Op::Column => Some(1),
            op if op == Op::Param || op.can_fault() => None,
            _ if (0..inst.args.len()).all(|k| step(k) == Some(0)) => Some(0),
            _ if inst.ty != Type::U64 => None,
            Op::Add => step(0).zip(step(1)).map(|(a, b)| a + b).filter(|&sum| sum != 0),
            Op::Sub => step(0).zip(step(1)).map(|(a, b)| a - b).filter(|&difference| difference != 0),
            Op::Neg | Op::Not => step(0).map(|step| -step),
            Op::AtMost(_) => step(0),
            _ => None,
        };
        steps[value] = found.filter(|step| step.abs() <= 1);
    }
    steps
}

/// Each load, and whether its index depends on the column.
fn loads(func: &Func) -> Vec<(Op, bool)> {
    let (mut moves, mut loads) = (SecondaryMap::<Value, bool>::new(), Vec::new());
    for (value, inst) in &func.insts {
        moves[value] = matches!(inst.op, Op::Position | Op::Column | Op::Param)
            || inst.args.iter().any(|&arg| moves[arg]);
        loads.extend(matches!(inst.op, Op::Load(_)).then_some((inst.op, moves[value])));
    }
    loads
}

fn scattered_loads(func: &Func) -> usize {
    let steps = steps(func);
    func.insts.values().filter(|inst| matches!(inst.op, Op::Load(_)) && steps[inst.args[0]].is_none()).count()
}

/// The bounds of its comparisons or, once none is left, of its minima and maxima, and then of its
/// remainders. Some of the later are in arms that the earlier rule out.
fn bounds(func: &Func, steps: &Steps) -> Vec<Bound> {
    let of_kind = |ops: &[Op]| {
        let mut found = Vec::new();
        for stmt in &func.body.stmts {
            if let Stmt::Let(value) = *stmt
                && ops.contains(&func[value].op)
                && let [a, b] = func[value].args[..]
                && let (Some(first), Some(second)) = (steps[a], steps[b])
                && (first == 0) != (second == 0)
            {
                let (index, limit) = if second == 0 { (a, b) } else { (b, a) };
                let is_near = func.constant(limit).is_some_and(|limit| limit <= NEAR_THE_START);
                let is_remainder = func[value].op == Op::Rem;
                let is_above = if is_remainder { times_added(func, index, limit, 3) > 0 } else { is_near };
                let bound = Bound { index, limit, rises: first + second == 1, is_above };
                let is_of_use = !is_remainder || (index == a && !is_near);
                found.extend((is_of_use && !found.contains(&bound)).then_some(bound));
            }
        }
        found
    };
    let kinds: [&[Op]; 3] = [&[Op::Lt, Op::Eq], &[Op::Min, Op::Max], &[Op::Rem]];
    kinds.into_iter().map(of_kind).find(|found| !found.is_empty()).unwrap_or_default()
}

/// How often `term` is in a sum, to some depth. `(i + n - 1) % n` is usually past its modulus.
fn times_added(func: &Func, sum: Value, term: Value, depth: u32) -> i32 {
    let operand = |k: usize| times_added(func, func[sum].args[k], term, depth - 1);
    match func[sum].op {
        _ if sum == term => 1,
        Op::Add if depth > 0 => operand(0) + operand(1),
        Op::Sub if depth > 0 => operand(0) - operand(1),
        _ => 0,
    }
}

fn assuming(func: &Func, bounds: &[Bound]) -> Func {
    let b = Builder::new(func.stage);
    let settle = |rewriter: &Rewriter, inst: &Inst| {
        let is_between = |bound: &&Bound| {
            inst.args[..] == [bound.index, bound.limit] || inst.args[..] == [bound.limit, bound.index]
        };
        let bound = bounds.iter().find(is_between)?;
        let (lesser, greater) =
            if bound.is_above { (bound.limit, bound.index) } else { (bound.index, bound.limit) };
        let new = |value| b.val(rewriter.val(value).value);
        match inst.op {
            Op::Lt => Some(b.bool(inst.args[0] == lesser)),
            Op::Eq => Some(b.bool(false)),
            Op::Min => Some(new(lesser)),
            Op::Max => Some(new(greater)),
            Op::Rem if inst.args[0] == lesser => Some(new(lesser)),
            Op::Rem if inst.args[0] == bound.index => Some((new(greater) - new(lesser)) % new(lesser)),
            _ => None,
        }
    };
    let mut rule = |rewriter: &Rewriter, value| settle(rewriter, &func[value]).map(|val| smallvec![val]);
    b.finish(&Rewriter::new(&b, func).block(&func.body, &mut rule))
}
