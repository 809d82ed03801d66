//! The one executor: it plans a graph, has a [`Device`] compile its kernels, and walks the plan.

mod cache;
mod launch;
mod q15;
mod scan;
mod table;
mod transform;
mod walk;

use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::graph::Graph;
use accfuse_compiler::plan::{Launch, Plan, Usage};

use crate::{Call, Counters, Device, Executable, Outputs, Runtime};
use cache::Cache;
use launch::Launcher;
use q15::Radix4;
use scan::Scanner;
use table::Table;
use transform::Transformer;

/// A backend that runs plans on a device.
pub struct Executor<D: Device> {
    device: D,
    cache: Cache<D>,
}

impl<D: Device> Executor<D> {
    /// A backend that keeps the code of up to `cached_kernels` kernels that no function holds on to.
    pub fn new(device: D, cached_kernels: usize) -> Arc<Self> {
        Arc::new(Self { device, cache: Cache::new(cached_kernels) })
    }
}

impl<D: Device> Runtime for Executor<D> {
    fn name(&self) -> &str {
        self.device.name()
    }

    fn counters(&self) -> &Counters {
        self.device.counters()
    }

    fn prepare(self: Arc<Self>, graph: Graph) -> Result<Box<dyn Executable>> {
        let plan = accfuse_compiler::plan(graph, self.device.target())?;
        let runner = |launch: &Launch| {
            Runner::new(&self, launch).map_err(|error| error.at(plan.buffers[launch.outputs[0]].1))
        };
        let runners = plan.launches.iter().map(runner).collect::<Result<_>>()?;
        Ok(Box::new(Program { executor: self, plan: Arc::new(plan), runners }))
    }
}

struct Program<D: Device> {
    executor: Arc<Executor<D>>,
    plan: Arc<Plan>,
    /// One for each launch of the plan.
    runners: Vec<Runner<D>>,
}

/// A launch that is ready to run.
enum Runner<D: Device> {
    Kernel(Launcher<D>),
    Table(Table<D>),
    /// A transform and its sink.
    Transform(Box<Transformer<D>>, Launcher<D>),
    Scan(Box<Scanner<D>>),
    Radix4(Radix4<D>),
}

impl<D: Device> Runner<D> {
    fn new(executor: &Executor<D>, Launch { kernel, transformed, usage, .. }: &Launch) -> Result<Self> {
        Ok(match (*usage, transformed) {
            (Usage::Plain, None) => Self::Kernel(Launcher::new(executor, kernel)?),
            (Usage::Plain, Some(transformed)) => Self::Transform(
                Transformer::new(executor, transformed, kernel)?.into(),
                Launcher::new(executor, kernel)?,
            ),
            (Usage::Table, _) => Self::Table(Table::new(Launcher::new(executor, kernel)?)),
            (Usage::Scan, _) => Self::Scan(Scanner::new(executor, kernel)?.into()),
            (Usage::Radix4(twiddles), _) => Self::Radix4(Radix4::new(executor, kernel, twiddles)?),
        })
    }
}

impl<D: Device> Executable for Program<D> {
    fn call(&self, call: &mut Call) -> Result<Outputs> {
        walk::walk(self, call)
    }

    fn plan(&self) -> Arc<Plan> {
        self.plan.clone()
    }

    fn emitters(&self) -> Vec<String> {
        let device = &self.executor.device;
        let describe = |runner: &Runner<D>| match runner {
            Runner::Kernel(launcher) | Runner::Table(Table { launcher, .. }) => {
                device.describe(launcher.main().1)
            }
            Runner::Transform(transformer, _) => transformer.describe(),
            Runner::Scan(scanner) => device.describe(scanner.main().1),
            Runner::Radix4(_) => "compiled for each number of samples at its first call".into(),
        };
        self.runners.iter().map(describe).collect()
    }

    fn assembly(&self) -> Result<String> {
        let (device, emitters) = (&self.executor.device, self.emitters());
        let listing = |k: usize| {
            let code = match &self.runners[k] {
                Runner::Kernel(launcher) | Runner::Table(Table { launcher, .. }) => {
                    device.assembly(&launcher.main().0)?
                }
                Runner::Transform(transformer, _) => transformer.assembly(device)?,
                Runner::Scan(scanner) => device.assembly(&scanner.main().0)?,
                Runner::Radix4(passes) => passes.assembly(device)?,
            };
            Ok(format!("// kernel {k} ({})\n{code}", emitters[k]))
        };
        Ok((0..self.runners.len()).map(listing).collect::<Result<Vec<_>>>()?.join("\n"))
    }
}
