//! The one executor: it plans a graph, has a [`Device`] compile its kernels, and walks the plan.
//!
//! - A `program` is a plan with its code, which comes from the backend's `cache`.
//! - A call is a `walk` over its steps. `operands` finds their columns, `sizes` refuses a call that cannot
//!   fit, and `watch` finds out about faults.
//! - Each launch has a `runner`: `launch` for ordinary kernels, or else `phases`, `table`, `transform`, `q15`
//!   or `order`.
//! - `control` runs loops and branches, and `frame` and `repeat` make the later steps of a loop cheap.

mod cache;
mod control;
mod frame;
mod launch;
mod operands;
mod order;
mod phases;
mod prepared;
mod program;
mod q15;
mod repeat;
mod routines;
mod runner;
mod sizes;
mod table;
mod transform;
mod walk;
mod watch;

use std::sync::{Arc, OnceLock};

use accfuse_compiler::Result;
use accfuse_compiler::footprint::planning_bytes;
use accfuse_compiler::graph::Graph;

use crate::{Counters, Device, Executable, HostPool, Runtime, on_large_stack};
use cache::Cache;
use program::Program;

/// A backend that runs plans on a device.
pub struct Executor<D: Device> {
    device: D,
    cache: Cache<D>,
}

impl<D: Device> Executor<D> {
    /// A backend that keeps the code of up to `cached_kernels` kernels that no function holds on to.
    pub fn new(device: D, cached_kernels: usize) -> Arc<Self> {
        Arc::new(Self { cache: Cache::new(cached_kernels, device.host()), device })
    }

    /// What it runs on.
    pub fn device(&self) -> &D {
        &self.device
    }
}

impl<D: Device> Runtime for Executor<D> {
    fn memory_budget(&self) -> u64 {
        self.device.memory_budget()
    }

    fn host(&self) -> &HostPool {
        self.device.host()
    }

    fn name(&self) -> &str {
        self.device.name()
    }

    fn counters(&self) -> &Counters {
        self.device.counters()
    }

    fn prepare(self: Arc<Self>, graph: Graph) -> Result<Box<dyn Executable>> {
        let program = on_large_stack(|| {
            let (disk, target, mut is_read) = (self.device.disk(), self.device.target(), true);
            let mut plan = disk.get_or_make(disk.key(&graph), || {
                is_read = false;
                self.device.host().check_room_to_compile(planning_bytes(&graph))?;
                accfuse_compiler::plan(graph, target)
            })?;
            // The disk cache keeps a plan without its passes.
            if is_read {
                plan.expand(target);
            }
            Program::new(self, Arc::new(plan))
        });
        Ok(Box::new(program?))
    }
}

/// What is in `cell`, once `make` has succeeded. Threads that race both make it.
fn lazily<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}
