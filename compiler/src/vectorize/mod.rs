//! Runs the iterations of an independent loop side by side, one in each lane of a vector.
//!
//! A main loop takes many iterations a step, and a narrower one the rest. Its last step runs under a
//! mask, or overlaps the one before; where neither can be, the original loop ends the work. A loop
//! whose length is a constant ends with a few straight steps. Vectors may be longer than the machine's: an
//! emitter spreads one over several registers, which is all the unrolling that there is.
//!
//! - `shape` finds how each value differs from lane to lane.
//! - `narrow` finds the narrowest lanes that each can be computed in.
//! - `access` finds the strided accesses that move whole vectors together, and `shuffle` sorts those.
//! - `cost` and `usage` choose the number of lanes.
//! - `widen`, `memory` and `control` build the instructions, the accesses and the control flow.
//! - `expand` spells out the operations that a vector unit lacks.
//! - `callee` compiles what a loop calls, for the lanes of that loop.

mod access;
pub(crate) mod callee;
mod control;
mod cost;
mod expand;
mod instructions;
mod memory;
mod narrow;
mod shape;
mod shuffle;
mod steps;
mod usage;
mod widen;

use cranelift_entity::SecondaryMap;

use crate::build::{Builder, Rewriter, Val, bounds};
use crate::ir::{Access, Block, Func, Inst, Loop, LoopKind, Memory, Op, Stage, Stmt, Type, Value};
use crate::target::{Isa, Target};
pub(crate) use access::MOST_INTERLEAVED;
use instructions::Costs;
use shape::Shapes;
use steps::{Rest, Steps};
use widen::Widener;

/// The most lanes in a vector.
const MAX_LANES: u8 = 64;
/// The fewest steps of a loop that repay a peeled first step, which aligns the stores of the others.
const LEAST_ALIGNED_STEPS: u32 = 4;

/// `func` with its innermost independent loops vectorised, where that pays on `target`.
pub fn run(func: &Func, target: &Target) -> Func {
    let isa = target.isa();
    if isa == Isa::Scalar {
        return func.clone();
    }
    let b = Builder::continuing(func, func.stage);
    let context = Context::of(func, isa);
    let mut rewriter = Rewriter::with_params(&b, func);
    let shapes = Shapes::uniform(&context);
    let results = Widener::new(&mut rewriter, &shapes, 1).block(&func.body, &func.body.results);
    b.finish(&results)
}

/// How many vector instructions `inst` expands to, or 0 if it still has to be legalised.
pub(crate) fn expanded_size(func: &Func, inst: &Inst, isa: Isa) -> usize {
    let mut types = inst.args.iter().map(|&arg| func.ty(arg)).chain([inst.ty]);
    if isa == Isa::Scalar
        || inst.op.stages().1 < Stage::Legal
        || types.any(|ty| ty.is_record() || ty.bits() > 64)
    {
        return 0;
    }
    let b = Builder::new(Stage::Legal);
    let operand = |&arg: &Value| match func.constant(arg) {
        Some(bits) => b.bits(func.ty(arg), bits),
        None => b.param(func.ty(arg)).splat(MAX_LANES),
    };
    let result =
        expand::Expander(isa).apply(inst.op, inst.ty, &Vec::from_iter(inst.args.iter().map(operand)));
    b.finish(&[result]).insts.values().filter(|inst| inst.lanes > 1 && inst.op != Op::Splat).count()
}

/// What is known of the whole function.
struct Context<'f> {
    func: &'f Func,
    isa: Isa,
    costs: Costs,
    /// A bound on the bits of each value.
    bounds: SecondaryMap<Value, u64>,
}

impl<'f> Context<'f> {
    fn of(func: &'f Func, isa: Isa) -> Self {
        Self { func, isa, costs: Costs::default(), bounds: bounds(func) }
    }
}

/// An innermost independent loop: `counter` runs from `start` while it is less than `limit`.
struct Counted<'f> {
    counter: Value,
    start: Value,
    limit: Value,
    /// The test of the head, which holds throughout the body.
    test: Value,
    body: &'f Block,
    kind: LoopKind,
}

impl<'f> Counted<'f> {
    fn of(func: &Func, repeat: &'f Loop) -> Option<Self> {
        let (true, &[counter], &[Stmt::Let(test)]) =
            (repeat.kind.is_independent(), &repeat.state[..], &repeat.head.stmts[..])
        else {
            return None;
        };
        let mut is_innermost = true;
        repeat.body.walk(&mut |stmt| {
            is_innermost &= !matches!(stmt, Stmt::Loop(inner) if inner.kind.is_independent());
        });
        let counts =
            func[test].op == Op::Lt && func[test].args[0] == counter && repeat.head.results == [test];
        (counts && !func.ty(counter).is_signed() && is_innermost).then(|| Self {
            counter,
            start: repeat.init[0],
            limit: func[test].args[1],
            test,
            body: &repeat.body,
            kind: repeat.kind,
        })
    }

    /// The index of its first store to an output in the first iteration, if that store is consecutive.
    fn first_store<'b>(&self, rewriter: &Rewriter<'b, '_>) -> Option<Val<'b>> {
        let (func, own) = (rewriter.func, || self.body.stmts.iter().flat_map(Stmt::outputs));
        let store = own()
            .find(|&&value| matches!(func[value].op, Op::Store(Access { memory: Memory::Output(_), .. })))?;
        let (terms, constant) = func.linear(func[*store].args[0]);
        let term = |&(value, factor): &(Value, u64)| match value == self.counter {
            true => (factor == 1).then(|| rewriter.val(self.start)),
            false => (!own().any(|&own| own == value)).then(|| rewriter.val(value) * factor),
        };
        let first = rewriter.builder.int(Type::U64, constant.into());
        let is_consecutive = terms.iter().filter(|term| term.0 == self.counter).count() == 1
            && func.ty(self.counter) == Type::U64;
        is_consecutive.then(|| terms.iter().try_fold(first, |sum, each| Some(sum + term(each)?)))?
    }

    /// The number of iterations, if it is a constant.
    fn length(&self, func: &Func) -> Option<u64> {
        if let (Some(start), Some(limit)) = (func.constant(self.start), func.constant(self.limit)) {
            return limit.checked_sub(start);
        }
        let [start, limit] = [self.start, self.limit].map(|end| func.linear(end));
        u64::try_from(limit.1.checked_sub(start.1)?).ok().filter(|_| start.0 == limit.0)
    }
}

/// Runs as many iterations of `repeat` in vectors as pays. Gives the counter after them, and whether they
/// were all the iterations. If not, the caller emits the original loop for the rest.
fn vectorize<'b>(
    rewriter: &mut Rewriter<'b, '_>,
    context: &Context,
    repeat: &Loop,
) -> Option<(Val<'b>, bool)> {
    let (b, counted) = (rewriter.builder, Counted::of(context.func, repeat)?);
    let (start, limit) = (rewriter.val(counted.start), rewriter.val(counted.limit));
    let length = counted.length(context.func);
    let (shapes, steps) = if length == Some(1) {
        (Shapes::uniform(context), Steps { full: Some(1), rest: Rest::Scalar })
    } else {
        let shapes = Shapes::of(context, &counted)?;
        let steps = steps::steps(&shapes, &counted)?;
        (shapes, steps)
    };
    let scalar = Shapes::uniform(context);
    // The epilogue also runs the *head*: the iterations before the first aligned store. So peeling adds no
    // code.
    let aligned = match (steps.full, &steps.rest, counted.first_store(rewriter)) {
        (Some(lanes), &(Rest::Masked(single, _) | Rest::Overlapping(single)), Some(first))
            if length.is_none() =>
        {
            let is_long = (limit.max(start) - start).ge(LEAST_ALIGNED_STEPS * u32::from(lanes));
            start + is_long.select(-first.cast(start.ty()) & (u32::from(single) - 1), 0)
        }
        _ => start,
    };
    let mut step = |counter: Val<'b>, lanes: u8, present: Option<Val<'b>>| {
        rewriter.define_each(&[counted.counter, counted.test], &[counter, b.bool(true)]);
        let mut widener = Widener::new(rewriter, if lanes == 1 { &scalar } else { &shapes }, lanes);
        present.inspect(|&count| widener.keep_to_first(count));
        widener.block(counted.body, &[]);
        if present.is_some() && length.is_none() {
            widener.prefetch_runs(counted.body);
        }
        vec![counter + u32::from(lanes)]
    };
    let mut next = start;
    if let Some(lanes) = steps.full {
        next = aligned + ((limit.max(start) - aligned) & -i32::from(lanes));
        if length.is_some_and(|length| length / u64::from(lanes) == 1) {
            step(start, lanes, None);
        } else {
            b.repeat(&[aligned], |counter| counter[0].lt(next), |counter| step(counter[0], lanes, None));
        }
        if length.is_some_and(|length| length % u64::from(lanes) == 0) {
            return Some((next, true));
        }
    }
    let is_head = |counter: Val<'b>| if aligned == start { b.bool(false) } else { counter.lt(aligned) };
    let first_left = is_head(start).select(start, next);
    let is_left = |counter: &[Val<'b>]| counter[0].lt(limit);
    match steps.rest {
        Rest::Scalar => Some((next, false)),
        Rest::Narrower(lanes) => {
            let end = next + ((limit.max(start) - next) & -i32::from(lanes));
            b.repeat(&[next], |counter| counter[0].lt(end), |counter| step(counter[0], lanes, None));
            Some((end, false))
        }
        Rest::Straight(steps) => {
            steps.into_iter().for_each(|(left, lanes)| _ = step(limit - left, lanes, None));
            Some((limit, true))
        }
        Rest::Masked(lanes, few) => {
            let after = b.repeat(
                &[first_left],
                |counter| (counter[0] + few).lt(limit),
                |counter| {
                    let is_head = is_head(counter[0]);
                    let present = (is_head.select(aligned, limit) - counter[0]).min(u32::from(lanes));
                    vec![is_head.select(next, step(counter[0], lanes, Some(present))[0])]
                },
            );
            Some(if few == 0 { (limit.max(start), true) } else { (after[0].min(limit.max(start)), false) })
        }
        Rest::Overlapping(lanes) => {
            let is_long = (limit.max(start) - start).ge(u32::from(lanes));
            b.when(is_long, || {
                let last = limit - u32::from(lanes);
                b.repeat(&[first_left], is_left, |counter| {
                    vec![is_head(counter[0]).select(next, step(counter[0].min(last), lanes, None)[0])]
                });
            });
            Some((is_long.select(limit, start), false))
        }
    }
}
