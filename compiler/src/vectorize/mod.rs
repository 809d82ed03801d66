//! Runs the iterations of an independent loop side by side, one in each lane of a vector.
//!
//! A main loop takes many iterations a step, and the original loop takes the rest. A loop whose
//! length is a small constant is taken whole. Vectors may be longer than the machine's: an emitter
//! spreads one over several registers, which is all the unrolling that there is.
//!
//! - `shape` finds how each value differs from lane to lane.
//! - `narrow` finds the narrowest lanes that each can be computed in.
//! - `cost` chooses the number of lanes, and holds all that depends on the machine.
//! - `widen` and `control` build the instructions and the control flow.

mod control;
mod cost;
mod narrow;
mod shape;
mod widen;

use cranelift_entity::SecondaryMap;

use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Block, Func, Loop, LoopKind, Op, Stmt, Value};
use crate::target::{Machine, Target};
use cost::Costs;
use shape::Shapes;
use widen::Widener;

/// The most lanes in a vector.
const MAX_LANES: u8 = 64;

/// The most statements in a loop that is vectorised, which at least doubles the time to compile it.
const MAX_STATEMENTS: usize = 3000;

/// `func` with its innermost independent loops vectorised, where that pays on `target`.
pub fn run(func: &Func, target: &Target) -> Func {
    let Machine::Cpu { vector_bits: vector_bits @ 1.. } = target.machine else { return func.clone() };
    let b = Builder::continuing(func, func.stage);
    let context = Context { func, costs: Costs::of(vector_bits), bounds: bounds(func) };
    let mut rewriter = rewriter(&b, func);
    let shapes = Shapes::uniform(&context);
    let results = Widener::new(&mut rewriter, &shapes, 1).block(&func.body, &func.body.results);
    b.finish(&results)
}

/// What is known of the whole function.
struct Context<'f> {
    func: &'f Func,
    costs: Costs,
    /// A bound on the bits of each value.
    bounds: SecondaryMap<Value, u64>,
}

/// An innermost independent loop: `counter` runs from `start` while it is less than `limit`.
struct Counted<'f> {
    counter: Value,
    start: Value,
    limit: Value,
    /// The test of the head, which holds throughout the body.
    test: Value,
    body: &'f Block,
}

impl<'f> Counted<'f> {
    fn of(func: &Func, repeat: &'f Loop) -> Option<Self> {
        let (LoopKind::Independent, &[counter], &[Stmt::Let(test)]) =
            (repeat.kind, &repeat.state[..], &repeat.head.stmts[..])
        else {
            return None;
        };
        let (mut size, mut is_innermost) = (0, true);
        repeat.body.walk(&mut |stmt| {
            size += 1;
            is_innermost &= !matches!(stmt, Stmt::Loop(inner) if inner.kind == LoopKind::Independent);
        });
        let counts =
            func[test].op == Op::Lt && func[test].args[0] == counter && repeat.head.results == [test];
        (counts && !func.ty(counter).is_signed() && is_innermost && size <= MAX_STATEMENTS).then(|| Self {
            counter,
            start: repeat.init[0],
            limit: func[test].args[1],
            test,
            body: &repeat.body,
        })
    }

    /// The number of iterations, if it is a constant that one vector can take.
    fn whole_length(&self, func: &Func) -> Option<u8> {
        let length = func.constant(self.limit)?.checked_sub(func.constant(self.start)?)?;
        (length.is_power_of_two() && length <= MAX_LANES.into()).then_some(length as u8)
    }
}

/// Runs as many iterations of `repeat` in vectors as pays. Gives the counter after them, and
/// whether they were all.
fn vectorize<'b>(
    rewriter: &mut Rewriter<'b, '_>,
    context: &Context,
    repeat: &Loop,
) -> Option<(Val<'b>, bool)> {
    let (b, counted) = (rewriter.builder, Counted::of(context.func, repeat)?);
    let (start, limit) = (rewriter.val(counted.start), rewriter.val(counted.limit));
    let whole = counted.whole_length(context.func);
    let (shapes, lanes) = if whole == Some(1) {
        (Shapes::uniform(context), 1)
    } else {
        let shapes = Shapes::of(context, &counted)?;
        let lanes = cost::lanes(&shapes, counted.body, whole)?;
        (shapes, lanes)
    };
    let mut step = |counter| {
        rewriter.define_each(&[counted.counter, counted.test], &[counter, b.bool(true)]);
        Widener::new(rewriter, &shapes, lanes).block(counted.body, &[]);
    };
    if whole == Some(lanes) {
        step(start);
        return Some((limit, true));
    }
    let end = start + ((limit.max(start) - start) & -i32::from(lanes));
    let next = |counter: &[Val<'b>]| {
        step(counter[0]);
        vec![counter[0] + u32::from(lanes)]
    };
    Some((b.repeat(&[start], |counter| counter[0].lt(end), next)[0], false))
}

/// A copy of `func` that has its parameters.
fn rewriter<'b, 'f>(b: &'b Builder, func: &'f Func) -> Rewriter<'b, 'f> {
    let mut rewriter = Rewriter::new(b, func);
    let params: Vec<Val> = func.params.iter().map(|&param| b.param(func.ty(param))).collect();
    rewriter.define_each(&func.params, &params);
    rewriter
}

/// The bounds that a builder finds as it copies `func`.
fn bounds(func: &Func) -> SecondaryMap<Value, u64> {
    let b = Builder::continuing(func, func.stage);
    let mut copy = rewriter(&b, func);
    copy.block(&func.body, &mut |_, _| None);
    let mut bounds = SecondaryMap::with_capacity(func.insts.len());
    for (value, inst) in &func.insts {
        bounds[value] = copy.parts(value).first().map_or(inst.ty.mask(), |val| val.at_most());
    }
    bounds
}
