//! The one executor: it plans a graph, has a [`Device`] compile its kernels, and walks the plan.

mod cache;
mod launch;
mod transform;
mod walk;

use std::sync::Arc;

use accfuse_compiler::graph::Graph;
use accfuse_compiler::plan::Plan;
use accfuse_compiler::{Error, Result};

use crate::{Call, Counters, Device, Executable, Outputs, Runtime};
use cache::Cache;
use launch::Launcher;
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
        let launchers = plan.launches.iter().map(|launch| {
            let blamed = plan.buffers[launch.outputs[0]].1;
            let transformer = launch
                .transformed
                .as_ref()
                .map(|transformed| Transformer::new(&self, transformed, &launch.kernel));
            let both = || Ok((Launcher::new(&self, &launch.kernel)?, transformer.transpose()?));
            both().map_err(|error: Error| error.at(blamed))
        });
        let launchers = launchers.collect::<Result<_>>()?;
        Ok(Box::new(Program { executor: self, plan: Arc::new(plan), launchers }))
    }
}

struct Program<D: Device> {
    executor: Arc<Executor<D>>,
    plan: Arc<Plan>,
    /// One for each launch of the plan.
    launchers: Vec<(Launcher<D>, Option<Transformer<D>>)>,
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
        let describe = |(launcher, transformer): &(Launcher<D>, Option<Transformer<D>>)| match transformer {
            Some(transformer) => transformer.describe(),
            None => device.describe(launcher.code()),
        };
        self.launchers.iter().map(describe).collect()
    }

    fn assembly(&self) -> Result<String> {
        let (device, emitters) = (&self.executor.device, self.emitters());
        let listing = |k: usize| {
            let code = match &self.launchers[k] {
                (_, Some(transformer)) => transformer.assembly(device)?,
                (launcher, None) => device.assembly(&launcher.variant())?,
            };
            Ok(format!("// kernel {k} ({})\n{code}", emitters[k]))
        };
        Ok((0..self.launchers.len()).map(listing).collect::<Result<Vec<_>>>()?.join("\n"))
    }
}
