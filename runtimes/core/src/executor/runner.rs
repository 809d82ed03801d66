//! Each kind of launch has a runner, which holds its compiled code. This picks the runner for a launch,
//! hands it its operands, and puts its results in the frame.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Instant;

use accfuse_compiler::Result;
use accfuse_compiler::kernel::Kernel;
use accfuse_compiler::plan::{Buffer, Launch, Source, Usage};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::Executor;
use super::launch::{Context, Launcher};
use super::order::SortRunner;
use super::program::Program;
use super::q15::Q15Runner;
use super::table::TableRunner;
use super::transform::{Operands, TransformRunner};
use super::walk::Walk;
use crate::{Cost, Device, Input};

/// A launch that is ready to run.
pub(super) enum Runner<D: Device> {
    Passes(Launcher<D>),
    Table(TableRunner<D>),
    /// A transform and its sink.
    Transform(Box<TransformRunner<D>>, Launcher<D>),
    Radix4(Q15Runner<D>),
    Order(SortRunner<D>),
}

impl<D: Device> Runner<D> {
    pub fn new(executor: &Executor<D>, launch: &Launch) -> Result<Self> {
        Ok(match (launch.usage, &launch.transformed) {
            (Usage::Table, _) => Self::Table(TableRunner::new(executor, launch)?),
            (Usage::Radix4(twiddles), _) => Self::Radix4(Q15Runner::new(executor, launch, twiddles)?),
            (Usage::Order(gives), _) => Self::Order(SortRunner::new(executor, launch, gives)?),
            (_, Some(transformed)) => Self::Transform(
                TransformRunner::new(executor, transformed, launch)?.into(),
                Launcher::new(executor, launch)?,
            ),
            (_, None) => Self::Passes(Launcher::new(executor, launch)?),
        })
    }

    /// What emitted its code and how wide that is, in a few words.
    pub fn describe(&self, device: &D) -> String {
        match self {
            Self::Passes(launcher) | Self::Table(TableRunner { launcher, .. }) => {
                device.describe(&launcher.main().1)
            }
            Self::Transform(transform, _) => transform.describe(),
            Self::Radix4(_) => "compiled for each number of samples at its first call".into(),
            Self::Order(_) => "a sorting network, compiled for each power of two at its first call".into(),
        }
    }

    /// The text of the code that did most of the work of its latest call.
    pub fn assembly(&self, device: &D) -> Result<String> {
        match self {
            Self::Passes(launcher) | Self::Table(TableRunner { launcher, .. }) => {
                device.assembly(&launcher.main().0)
            }
            Self::Transform(transform, _) => transform.assembly(device),
            Self::Radix4(passes) => passes.routines.assembly(device),
            Self::Order(sorter) => sorter.routines.assembly(device),
        }
    }
}

impl<D: Device> Walk<'_, '_, D> {
    /// Calls `run`, which says whether it ran these launches. If the call is profiled, records their time
    /// and their bytes.
    #[inline]
    pub fn profiled<'s>(
        &mut self,
        launches: Range<usize>,
        inputs: impl Iterator<Item = &'s Source>,
        outputs: &[Buffer],
        run: impl FnOnce(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let Some(costs) = self.watch.costs else { return run(self).map(drop) };
        let (device, number) =
            (&self.program.executor.device, self.program.plan.launches[launches.start].number);
        let bytes_read =
            FxHashSet::from_iter(inputs).into_iter().map(|&source| self.input(source).size()).sum();
        device.finish()?;
        let start = Instant::now();
        if run(self)? {
            device.finish()?;
            let time = start.elapsed();
            let bytes_written = outputs.iter().map(|&buffer| self.input(Source::Buffer(buffer)).size()).sum();
            costs.borrow_mut().push(Cost {
                numbers: number..number + launches.len(),
                time,
                bytes_read,
                bytes_written,
            });
        }
        Ok(())
    }

    #[inline]
    pub fn is_worth_phasing(&self, group: usize) -> bool {
        let (Program { executor, plan, .. }, registers) = (self.program, &self.frame.registers[..]);
        let (target, launches) =
            (executor.device.target(), &plan.launches[plan.groups[group].launches.clone()]);
        let size = |launch: &Launch| {
            registers[launch.arguments[Kernel::ROWS]] * registers[launch.arguments[Kernel::COLUMNS]]
        };
        let least = if target.gpu().is_some() { 1 } else { target.worth_a_variant };
        launches.iter().any(|launch| size(launch) >= least) && launches.iter().all(|launch| size(launch) > 0)
    }

    /// Tries to run a group as one kernel, and says whether it did.
    pub fn phases(&mut self, k: usize) -> Result<bool> {
        let Program { executor, plan, runners, phase_runners, .. } = self.program;
        let group = &plan.groups[k];
        let arguments =
            plan.launches[group.launches.clone()].iter().map(|launch| self.values(&launch.arguments));
        let inputs: SmallVec<[Input; 6]> = group.inputs.iter().map(|&source| self.input(source)).collect();
        let outputs = phase_runners[k].run(executor, (plan, group), runners, arguments.collect(), &inputs)?;
        drop(inputs);
        let Some(outputs) = outputs else { return Ok(false) };
        group
            .outputs
            .iter()
            .zip(outputs)
            .for_each(|(&buffer, column)| self.frame.buffers[buffer] = Some(column));
        self.phased = group.launches.end;
        Ok(true)
    }

    #[inline]
    pub fn launch(&mut self, k: usize) -> Result<()> {
        let Program { executor, plan, runners, .. } = self.program;
        let launch = &plan.launches[k];
        let mut donated = SmallVec::<[_; 2]>::new();
        for transformed in launch.transforms() {
            if let Some(source) = transformed.donated.map(|k| transformed.source.inputs[k]) {
                donated.push((source, self.take(source)?));
            }
        }
        let updated = self.take_over(launch)?;
        let inputs = |sources: &[Source]| {
            sources.iter().map(|&source| self.input(source)).collect::<SmallVec<[Input; 6]>>()
        };
        let (context, arguments) =
            (Context { executor, plan, launch, watch: self.watch }, &self.values::<12>(&launch.arguments));
        let outputs = match &runners[k] {
            Runner::Passes(launcher) => {
                launcher.run_in_place(&context, arguments, &inputs(&launch.inputs), updated)?
            }
            Runner::Order(sorter) => sorter.run(&context, arguments, &inputs(&launch.inputs))?,
            Runner::Table(table) => table.run(&context, arguments, &inputs(&launch.inputs))?,
            Runner::Radix4(passes) => passes.run(&context, arguments, &inputs(&launch.inputs))?,
            Runner::Transform(transform, sink) => {
                let mut input = |source| match donated.iter_mut().find(|entry| entry.0 == source) {
                    Some((_, column @ Some(_))) => {
                        Input::Shared(Cow::Owned(column.take().expect("it is there")))
                    }
                    _ => self.input(source),
                };
                let operands = |part: &Launch| Operands {
                    arguments: self.values(&part.arguments),
                    inputs: part.stored_inputs().iter().copied().map(&mut input).collect(),
                };
                transform.run(
                    &context,
                    sink,
                    &mut launch.parts().map(operands).collect::<SmallVec<[_; 3]>>(),
                )?
            }
        };
        for (&buffer, column) in launch.outputs.iter().zip(outputs) {
            self.frame.buffers[buffer] = Some(column);
        }
        Ok(())
    }
}
