//! A plan with its compiled code: what a user's function, or the body of a loop or a branch, becomes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use accfuse_compiler::Result;
use accfuse_compiler::plan::{Emitters, Launch, Plan};

use super::Executor;
use super::control::Bodies;
use super::frame::Frame;
use super::phases::PhaseRunner;
use super::runner::Runner;
use super::sizes::SizeChecks;
use super::walk::{Caller, Walk};
use super::watch::Watch;
use crate::{Call, Cost, Device, Executable, Outputs, on_large_stack, on_large_stack_if_possible};

pub(super) struct Program<D: Device> {
    pub executor: Arc<Executor<D>>,
    pub plan: Arc<Plan>,
    /// One for each launch of the plan.
    pub runners: Vec<Runner<D>>,
    /// One for each of its groups of phases.
    pub phase_runners: Vec<PhaseRunner<D>>,
    /// One for each of its loops and branches.
    pub bodies: Vec<Bodies<D>>,
    pub sizes: SizeChecks,
}

impl<D: Device> Program<D> {
    pub fn new(executor: Arc<Executor<D>>, plan: Arc<Plan>) -> Result<Self> {
        let runner = |launch: &Launch| {
            Runner::new(&executor, launch).map_err(|error| error.at(plan.buffers[launch.outputs[0]].1))
        };
        let runners = plan.launches.iter().map(runner).collect::<Result<_>>()?;
        let bodies =
            plan.controls.iter().map(|control| Bodies::new(&executor, control)).collect::<Result<_>>()?;
        let phase_runners = plan.groups.iter().map(|_| PhaseRunner::new()).collect();
        Ok(Self { sizes: SizeChecks::new(&plan), executor, plan, runners, phase_runners, bodies })
    }

    #[inline]
    fn walk(&self, call: &mut Call, watch: &Watch<D>) -> Result<Outputs> {
        Walk::new(self, &mut Frame::new(&self.plan), call, watch, Caller::User).run()?.outputs()
    }

    /// Its runners and those of the bodies that are compiled, by the numbers of their launches. The first
    /// launch of a group comes with the runner of that group.
    fn all_runners(&self) -> BTreeMap<usize, (&Runner<D>, Option<&PhaseRunner<D>>)> {
        let bodies = self.bodies.iter().flat_map(|bodies| &bodies.0).filter_map(OnceLock::get);
        let phase_runners = BTreeMap::from_iter(
            self.plan.groups.iter().map(|group| group.launches.start).zip(&self.phase_runners),
        );
        let own = (0..self.runners.len())
            .map(|k| (self.plan.launches[k].number, (&self.runners[k], phase_runners.get(&k).copied())));
        own.chain(bodies.flat_map(Self::all_runners)).collect()
    }
}

impl<D: Device> Executable for Program<D> {
    fn call(&self, call: &mut Call) -> Result<Outputs> {
        on_large_stack(|| Watch::over(&self.executor.device, None, |watch| self.walk(call, watch)))
    }

    fn profile(&self, call: &mut Call) -> Result<(Outputs, Vec<Cost>)> {
        let costs = RefCell::default();
        let outputs = on_large_stack(|| {
            Watch::over(&self.executor.device, Some(&costs), |watch| self.walk(call, watch))
        })?;
        Ok((outputs, costs.take()))
    }

    fn plan(&self) -> Arc<Plan> {
        self.plan.clone()
    }

    fn emitters(&self) -> Emitters {
        let device = &self.executor.device;
        let runners = on_large_stack_if_possible(|| self.all_runners());
        let entry = |(number, (runner, phase_runner)): (usize, (&Runner<D>, Option<&PhaseRunner<D>>))| {
            let phases = phase_runner
                .and_then(PhaseRunner::describe)
                .map_or(String::new(), |line| format!("\n{line}"));
            (number, runner.describe(device) + &phases)
        };
        runners.into_iter().map(entry).collect()
    }

    fn assembly(&self) -> Result<String> {
        let (device, emitters) = (&self.executor.device, self.emitters());
        let listing = |(k, (runner, phase_runner)): (usize, (&Runner<D>, Option<&PhaseRunner<D>>))| {
            let code = runner.assembly(device)?;
            let phased =
                phase_runner.map(|phase_runner| phase_runner.assembly(device)).transpose()?.flatten();
            let phased = phased
                .map_or(String::new(), |code| format!("// the phases from {k} on, as one kernel\n{code}\n"));
            Ok(format!("{phased}// kernel {k} ({})\n{code}", emitters[&k].replace('\n', "; ")))
        };
        on_large_stack(|| {
            Ok(self.all_runners().into_iter().map(listing).collect::<Result<Vec<_>>>()?.join("\n"))
        })
    }
}
