//! Checks the sizes of each launch as soon as they are known.
//!
//! A call that a late step will refuse should not first run the steps before it, which may take minutes or
//! fill the memory. Most sizes are known before any kernel runs, and the others after a value is read back.

use serde::{Deserialize, Serialize};

use super::{Launch, Plan, Register, Step, Usage};
use crate::Line;

/// Some later launches, whose sizes are known by now.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lookahead {
    /// Its number in the plan, below that of the launches and controls together.
    pub number: usize,
    /// The registers that decide whether they can run, and how large their outputs are.
    pub sizes: Vec<Register>,
    /// The launches, and the releases of their outputs, in order.
    pub steps: Vec<(Step, Line)>,
}

/// Inserts the [`Step::CheckSizes`] steps. Each goes before the first *work*, which is a launch or a control,
/// that follows the steps that compute its sizes.
pub(crate) fn check_sizes_early(plan: &mut Plan) {
    let is_work = |step: &Step| matches!(step, Step::Launch(_) | Step::Control(_));
    // For each register, how many work steps run before it is known. Likewise for the size of each buffer
    // that a launch writes.
    let (mut known_after, mut sized_after) = (vec![0; plan.registers.len()], vec![None; plan.buffers.len()]);
    // For each work step, the counts that move up to just before it, and the steps that are checked there.
    let mut counts = vec![Vec::new(); plan.launches.len() + plan.controls.len() + 1];
    let (mut checks, mut rest, mut done) = (counts.clone(), Vec::new(), 0);
    for (step, location) in std::mem::take(&mut plan.steps) {
        match step {
            Step::Eval { result, .. } | Step::ReadBack(.., result) => known_after[result] = done,
            // A launch counts its rows just before it runs, though their extents may be far older.
            Step::Count(ref shape, result) => {
                known_after[result] = shape.iter().map(|&extent| known_after[extent]).max().unwrap_or(0);
                if known_after[result] < done {
                    counts[known_after[result]].push((step, location));
                    continue;
                }
            }
            Step::Launch(k) => {
                let place = plan.launches[k].sizes().map(|size| known_after[size]).max().unwrap_or(0);
                plan.launches[k].outputs.iter().for_each(|&buffer| sized_after[buffer] = Some(place));
                checks[place].push((step.clone(), location));
            }
            Step::Release(buffer) if let Some(place) = sized_after[buffer] => {
                checks[place].push((step.clone(), location))
            }
            _ => {}
        }
        done += usize::from(is_work(&step));
        rest.push((step, location));
    }
    let mut before_work = counts.into_iter().zip(checks).enumerate();
    for (step, location) in rest {
        if is_work(&step)
            && let Some((number, (counts, steps))) = before_work.next()
        {
            plan.steps.extend(counts);
            let lookahead = Lookahead::new(plan, number, steps, &step);
            plan.steps.extend(lookahead.map(|lookahead| (Step::CheckSizes(lookahead), location)));
        }
        plan.steps.push((step, location));
    }
}

impl Lookahead {
    /// Gives `None` if it would only check the `next` step, and that allocates its outputs before it does any
    /// work.
    fn new(plan: &Plan, number: usize, steps: Vec<(Step, Line)>, next: &Step) -> Option<Self> {
        let mut lookahead = Self { number, sizes: Vec::new(), steps };
        let refuses_at_once = |launch: &Launch| {
            matches!(*next, Step::Launch(k) if plan.launches[k].number == launch.number)
                && matches!(launch.usage, Usage::Plain | Usage::Table | Usage::Recurrence | Usage::InPlace)
                && launch.transformed.is_none()
        };
        if lookahead.launches(plan).all(refuses_at_once) {
            return None;
        }
        lookahead.sizes = lookahead.launches(plan).flat_map(Launch::sizes).collect();
        lookahead.sizes.sort_unstable();
        lookahead.sizes.dedup();
        Some(lookahead)
    }

    pub(super) fn launches<'p>(&self, plan: &'p Plan) -> impl Iterator<Item = &'p Launch> {
        self.steps.iter().filter_map(|(step, _)| step.launch()).map(|k| &plan.launches[k])
    }
}
