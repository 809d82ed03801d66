//! Liveness of buffers: frees each after its last reader, and finds those that can be *donated*, which lets a
//! step overwrite an input that nothing needs afterwards.

use rustc_hash::FxHashSet;

use super::{Control, Launch, Plan, Source, Step, Transformed};
use crate::ir::{Memory, Op};

/// Puts a release after the last use of each buffer.
pub(crate) fn release_buffers(plan: &mut Plan) {
    let mut needed_later = FxHashSet::from_iter(plan.columns.iter().copied());
    let mut reversed = Vec::new();
    for (step, location) in plan.steps.drain(..).rev() {
        let touched = match step {
            Step::ReadBack(source, ..) => vec![source],
            Step::Control(k) => {
                let Control { inputs, outputs, donated, .. } = &mut plan.controls[k];
                donated.retain(|&k| is_last_use(inputs, k, &needed_later));
                inputs.iter().copied().chain(outputs.iter().map(|&buffer| Source::Buffer(buffer))).collect()
            }
            Step::Launch(k) => {
                let launch = &mut plan.launches[k];
                for (k, is_donated) in (launch.inputs.len() - launch.donated.len()..).zip(&mut launch.donated)
                {
                    *is_donated = is_last_use(&launch.inputs, k, &needed_later);
                }
                find_donated(launch, &|source| needed_later.contains(source));
                let outputs = launch.outputs.iter().map(|&buffer| Source::Buffer(buffer));
                launch.parts().flat_map(|part| part.inputs.iter().copied()).chain(outputs).collect()
            }
            _ => Vec::new(),
        };
        let ended =
            touched.into_iter().filter(|&source| needed_later.insert(source)).filter_map(
                |source| match source {
                    Source::Buffer(buffer) => Some(buffer),
                    _ => None,
                },
            );
        reversed.extend(ended.map(|buffer| (Step::Release(buffer), location)));
        reversed.push((step, location));
    }
    plan.steps.extend(reversed.into_iter().rev());
}

fn is_last_use(inputs: &[Source], k: usize, needed_later: &FxHashSet<Source>) -> bool {
    !needed_later.contains(&inputs[k]) && inputs.iter().filter(|&&input| input == inputs[k]).count() == 1
}

/// A transform reads all of a row before it writes any. So its output may overwrite an input that its source
/// reads only at its own position.
fn find_donated(launch: &mut Launch, is_needed_later: &dyn Fn(&Source) -> bool) {
    let Some(Transformed { source, donated, .. }) = launch.transformed.as_deref_mut() else { return };
    let element = &source.kernel.element;
    let is_aligned = |input: usize| {
        let mut loads = element
            .insts
            .values()
            .filter(|inst| inst.op.access().is_some_and(|at| at.memory == Memory::Input(input as u32)));
        loads.clone().next().is_some() && loads.all(|load| element[load.args[0]].op == Op::Position)
    };
    let is_needed_later = |input: &Source| is_needed_later(input) || launch.inputs.contains(input);
    let is_read_earlier = |input| source.transforms().any(|earlier| earlier.source.inputs.contains(input));
    *donated = (source.inputs.len() - source.stored_inputs().len()..source.inputs.len()).find(|&k| {
        let is_free = !is_needed_later(&source.inputs[k]) && !is_read_earlier(&source.inputs[k]);
        is_free && launch.kernel.outputs().next() == Some(source.kernel.inputs[k]) && is_aligned(k)
    });
    find_donated(source, &is_needed_later);
}
