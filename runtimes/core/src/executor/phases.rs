//! Runs a group of launches as the phases of one kernel, where their sizes and the device allow that.

use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::analysis::{PhaseLaunch, Rows};
use accfuse_compiler::kernel::Link;
use accfuse_compiler::plan::{Group, Plan};
use smallvec::SmallVec;

use super::Executor;
use super::cache::RoutineKey;
use super::launch::{Columns, allocate};
use super::runner::Runner;
use crate::eviction::Evictable;
use crate::{Device, Input, PhasedLaunch};

/// The arguments of each phase.
pub(super) type Arguments = SmallVec<[SmallVec<[u64; 12]>; 4]>;

/// Remembers how a group ran with its latest sizes, so that a repeated call need not prove the same again.
pub(super) struct PhaseRunner<D: Device>(Evictable<Option<Arc<Decision<D>>>>);

struct Decision<D: Device> {
    arguments: Arguments,
    input_lens: SmallVec<[u64; 6]>,
    /// None if the launches run apart.
    together: Option<(Rows, D::Phased)>,
}

impl<D: Device> PhaseRunner<D> {
    pub fn new() -> Self {
        Self(Evictable::new(None))
    }

    /// What the latest call did, of those that were large enough for phases to be considered.
    pub fn describe(&self) -> Option<&'static str> {
        let is_together = self.0.lock().as_ref()?.together.is_some();
        Some(if is_together {
            "last run as one kernel with its phases"
        } else {
            "last run apart from its phases"
        })
    }

    /// The code that the latest call ran, unless that is the phases' own.
    pub fn assembly(&self, device: &D) -> Result<Option<String>> {
        let latest = self.0.lock().clone();
        latest.as_ref().and_then(|latest| device.phased_assembly(&latest.together.as_ref()?.1)).transpose()
    }

    /// The outputs of the group, or `None` if its launches are to run apart. After a fault they do, to
    /// report it.
    pub fn run(
        &self,
        executor: &Executor<D>,
        (plan, group): (&Plan, &Group),
        runners: &[Runner<D>],
        arguments: Arguments,
        inputs: &[Input],
    ) -> Result<Option<Columns>> {
        let (device, types) = (&executor.device, &group.phases.inputs);
        let input_lens =
            inputs.iter().zip(types).map(|(input, ty)| input.size() / u64::from(ty.bytes())).collect();
        let latest = self
            .0
            .lock()
            .clone()
            .filter(|latest| (&latest.arguments, &latest.input_lens) == (&arguments, &input_lens));
        let decision = match latest {
            Some(decision) => decision,
            None => {
                let together = prepare(executor, group, runners, &arguments, &input_lens)?;
                self.0.lock().insert(Arc::new(Decision { arguments, input_lens, together })).clone()
            }
        };
        let Some((rows, phased)) = &decision.together else { return Ok(None) };
        let output = |(k, &buffer)| {
            allocate(device, plan, buffer, group.phases.outputs[k], rows.count * rows.lens[&Link::Output(k)])
        };
        let mut outputs =
            group.outputs.iter().enumerate().map(output).collect::<Result<SmallVec<[_; 4]>>>()?;
        let is_done = device.run_phases(phased, inputs, &mut outputs)?;
        Ok(is_done.then(|| outputs.into_iter().map(|buffer| device.seal(buffer)).collect()))
    }
}

fn prepare<D: Device>(
    executor: &Executor<D>,
    Group { launches, phases, .. }: &Group,
    runners: &[Runner<D>],
    arguments: &Arguments,
    input_lens: &[u64],
) -> Result<Option<(Rows, D::Phased)>> {
    let (mut each, mut codes) = (Vec::new(), Vec::new());
    for (runner, arguments) in runners[launches.clone()].iter().zip(arguments) {
        let Runner::Passes(launcher) = runner else { return Ok(None) };
        let Some(pass) = launcher.expansion.only_pass(arguments) else { return Ok(None) };
        let compiled = launcher.pass(executor, pass)?;
        each.push(PhaseLaunch { kernel: &compiled.kernel, indices: &compiled.indices, arguments });
        codes.push(compiled.specialised(executor, arguments)?.1.clone());
    }
    let Some(rows) = Rows::of(phases, &each, input_lens) else { return Ok(None) };
    let routine = &|phased| executor.cache.routine(&executor.device, RoutineKey::Phased(phased));
    let launch = PhasedLaunch { phases, rows: &rows, launches: &each, codes: &codes, input_lens, routine };
    Ok(executor.device.prepare_phases(&launch)?.map(|phased| (rows, phased)))
}
