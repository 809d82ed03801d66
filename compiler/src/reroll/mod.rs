//! Loop rerolling: turns a long run of repeated statements back into a loop. Such runs come from Rust loops
//! in a closure, which tracing unrolls.
//!
//! The time that a GPU's driver takes to compile a shader can grow with the square of its loads. The loop has
//! few steps, each of which keeps many loads in flight, and it does the same operations in the same order as
//! the run. `find` has the search for such runs.

mod find;

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Func, LoopKind, Type, Value};
use crate::target::Target;
use find::{Operand, Run};

/// On a GPU, a scheduled `func` with a loop for each long run of statements that repeats itself.
pub fn run<'f>(func: &'f Func, target: &Target) -> Cow<'f, Func> {
    let runs = target.gpu().map_or_else(Vec::new, |gpu| find::runs(func, gpu));
    if runs.is_empty() {
        return Cow::Borrowed(func);
    }
    let run_of: FxHashMap<Value, &Run> =
        runs.iter().flat_map(|run| run.values.iter().map(move |&value| (value, run))).collect();
    let (b, mut outputs) = (Builder::continuing(func, func.stage), FxHashMap::default());
    let results = Rewriter::with_params(&b, func).block(&func.body, &mut |copy, value| {
        let run = run_of.get(&value)?;
        if value == run.values[0] {
            outputs = roll(copy, run);
        }
        // Nothing after the run uses its other values.
        Some(outputs.get(&value).map_or_else(Default::default, |&output| smallvec![output]))
    });
    Cow::Owned(b.finish(&results))
}

/// Builds the loop from the run's first step. Gives what the values of its last step have become.
fn roll<'b>(copy: &Rewriter<'b, '_>, run: &Run) -> FxHashMap<Value, Val<'b>> {
    let (b, func, period) = (copy.builder, copy.func, run.operands.len());
    let (first, last) = (&run.values[..period], &run.values[run.values.len() - period..]);
    // Every value of a step is a state. Those that neither the next step nor later code uses are dead.
    let mut init = Vec::from_iter(first.iter().map(|&value| b.int(func.ty(value), 0)));
    for (&value, operands) in first.iter().zip(&run.operands) {
        for (&arg, operand) in func[value].args.iter().zip(operands) {
            if let Operand::Carried(place) = *operand {
                init[place] = copy.val(arg);
            }
        }
    }
    let steps = (run.values.len() / period) as u64;
    let range = b.bits(Type::U32, 0)..b.bits(Type::U32, steps);
    let outputs = b.count(LoopKind::Bounded, range, &init, |step, before| {
        let (step, mut own) = (step.assume_at_most(steps - 1), Vec::<Val>::new());
        for (&value, operands) in first.iter().zip(&run.operands) {
            let inst = &func[value];
            let operand = |(&arg, operand): (&Value, &Operand)| match *operand {
                Operand::Invariant => copy.val(arg),
                Operand::Stepping(stride) => step.cast(func.ty(arg)) * stride + copy.val(arg),
                Operand::Own(place) => own[place],
                Operand::Carried(place) => before[place],
            };
            let args = Vec::from_iter(inst.args.iter().zip(operands).map(operand));
            own.push(b.op(inst.op, inst.ty, &args));
        }
        own
    });
    last.iter().copied().zip(outputs).collect()
}
