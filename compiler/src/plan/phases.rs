//! Groups neighbouring launches into [`Phases`], where each reads what those before it write only in
//! its own rows.
//!
//! The launches stay in the plan, behind the step of their group. They run apart if the group cannot run,
//! as when rows are too long or too few.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{Buffer, Launch, Plan, Refusal, Source, Step, Usage};
use crate::analysis::seems_to_read_by_rows;
use crate::expand::Expansion;
use crate::kernel::{Link, Phase, Phases};
use crate::schedule::gpu::can_be_phase;
use crate::target::{Isa, Target};

const MOST_PHASES: usize = 16;

/// Launches that run as one kernel if they can.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Group {
    /// Which ones.
    pub launches: Range<usize>,
    /// How they are joined.
    pub phases: Arc<Phases>,
    /// Each [`Link::Input`].
    pub inputs: Vec<Source>,
    /// Each [`Link::Output`].
    pub outputs: Vec<Buffer>,
    /// Each [`Link::Scratch`].
    pub scratch: Vec<Buffer>,
}

/// Puts a [`Step::Phases`] in front of each group. Buffers must have their releases by now.
pub(crate) fn group_phases(plan: &mut Plan, target: &Target) {
    let steps = std::mem::take(&mut plan.steps);
    let mut rest = &steps[..];
    while !rest.is_empty() {
        let (own, later) = rest.split_at(longest_group(plan, rest, target).max(1));
        let numbers = Vec::from_iter(own.iter().filter_map(|(step, _)| step.launch()));
        // Phases save memory traffic after a fold, or after a map that is stored for reuse. Maps that were
        // split only because one kernel would be too large are compute-bound.
        let gains = |launch: &Launch| {
            let is_reused =
                |refusal: &(_, Refusal)| matches!(refusal.1, Refusal::Repeated(..) | Refusal::Gathered);
            !launch.kernel.folds.is_empty() || launch.refusals.iter().any(is_reused)
        };
        if let [first, .., last] = numbers[..]
            && plan.launches[first..=last].iter().any(gains)
        {
            if target.isa() >= Isa::Avx2 {
                prefetch_for_first(&mut plan.launches[first..=last], target);
            }
            plan.steps.push((Step::Phases(plan.groups.len()), own[0].1));
            plan.groups.push(group(plan, first..last + 1, own.iter().map(|(step, _)| step)));
        }
        plan.steps.extend_from_slice(own);
        rest = later;
    }
}

/// How many of the first steps are launches that can be phases, and their releases.
fn longest_group<L>(plan: &Plan, steps: &[(Step, L)], target: &Target) -> usize {
    let (mut written, mut count, mut previous) = (FxHashSet::default(), 0, None);
    let joins = |(step, _): &&(Step, L)| {
        let Some(launch) = step.launch().map(|k| &plan.launches[k]) else {
            return count > 0 && matches!(step, Step::Release(_));
        };
        let mut linked = (0..launch.inputs.len()).filter(|&k| written.contains(&launch.inputs[k])).peekable();
        let follows = linked.peek().is_some() && linked.all(|k| seems_to_read_by_rows(&launch.kernel, k));
        // This test is costly, so the first launch takes it only once a second one follows.
        let suits = |launch: &Launch| {
            let main = || launch.expansion.pass_for_short_rows().map(|k| launch.expansion.passes[k].kernel());
            target.gpu().is_none() || main().is_some_and(|kernel| can_be_phase(kernel, target))
        };
        let joins = has_rows(launch)
            && (count == 0
                || follows && count < MOST_PHASES && previous.take().is_none_or(suits) && suits(launch));
        previous = (count == 0).then_some(launch);
        written.extend(launch.outputs.iter().map(|&buffer| Source::Buffer(buffer)));
        count += 1;
        joins
    };
    steps.iter().take_while(joins).count()
}

/// Makes the costliest later phase prefetch the next rows of the inputs that it shares with the first, so
/// that memory traffic overlaps with arithmetic.
fn prefetch_for_first(launches: &mut [Launch], target: &Target) {
    let (first, later) = launches.split_first_mut().expect("a group has a phase");
    let shared = |launch: &Launch| {
        Vec::from_iter((0..launch.inputs.len()).filter(|&k| first.inputs.contains(&launch.inputs[k])))
    };
    let candidates =
        later.iter_mut().filter(|launch| launch.usage == Usage::Plain && !shared(launch).is_empty());
    if let Some(launch) = candidates.max_by_key(|launch| launch.kernel.cost()) {
        Arc::make_mut(&mut launch.kernel).prefetched = shared(launch);
        launch.expansion = Expansion::plain(&launch.kernel, target).into();
    }
}

/// Whether a launch can run in parts along its first axis. One whose result the program asks to `compute`
/// must store all of it, and so runs alone.
fn has_rows(Launch { kernel, usage, transformed, refusals, .. }: &Launch) -> bool {
    matches!(usage, Usage::Plain | Usage::Scan | Usage::Recurrence)
        && transformed.is_none()
        && (kernel.folds.is_empty() || kernel.axes.major() > 0)
        && !refusals.iter().any(|refusal| refusal.1 == Refusal::Requested)
}

fn group<'s>(plan: &Plan, launches: Range<usize>, steps: impl Iterator<Item = &'s Step>) -> Group {
    let own = &plan.launches[launches.clone()];
    let mut ended = FxHashSet::from_iter(steps.filter_map(|step| match *step {
        Step::Release(buffer) => Some(Source::Buffer(buffer)),
        _ => None,
    }));
    // In a loop, an idle lane loads the first element of the whole array. A band of scratch space would not
    // have that.
    for input in own.iter().filter(|launch| launch.kernel.has_loop()).flat_map(|launch| &launch.inputs) {
        ended.remove(input);
    }
    let (mut phases, mut links) = (Phases::default(), FxHashMap::default());
    let (mut inputs, mut outputs, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
    for launch in own {
        let input = |(source, &ty)| {
            *links.entry(source).or_insert_with(|| {
                phases.inputs.push(ty);
                inputs.push(source);
                Link::Input(inputs.len() - 1)
            })
        };
        let inputs = launch.inputs.iter().copied().zip(&launch.kernel.inputs).map(input).collect();
        let output = |&buffer: &Buffer| {
            let (buffers, types, link): (_, _, fn(usize) -> Link) =
                match ended.contains(&Source::Buffer(buffer)) {
                    true => (&mut scratch, &mut phases.scratch, Link::Scratch),
                    false => (&mut outputs, &mut phases.outputs, Link::Output),
                };
            buffers.push(buffer);
            types.push(plan.buffers[buffer].0);
            *links.entry(Source::Buffer(buffer)).or_insert(link(types.len() - 1))
        };
        let outputs = launch.outputs.iter().map(output).collect();
        phases.phases.push(Phase { inputs, outputs });
    }
    Group { launches, phases: phases.into(), inputs, outputs, scratch }
}
