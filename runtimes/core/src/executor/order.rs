//! Runs the sorting network of short rows on the keys that a kernel computes.

use accfuse_compiler::Result;
use accfuse_compiler::bitonic::{Network, Sorted};
use accfuse_compiler::kernel::Kernel;
use accfuse_compiler::plan::Launch;
use smallvec::smallvec;

use super::Executor;
use super::cache::RoutineKey;
use super::launch::{Columns, Context, allocate};
use super::routines::RoutineRunner;
use crate::{Device, Input};

pub(super) struct SortRunner<D: Device> {
    pub routines: RoutineRunner<D>,
    gives: Sorted,
}

impl<D: Device> SortRunner<D> {
    pub fn new(executor: &Executor<D>, launch: &Launch, gives: Sorted) -> Result<Self> {
        Ok(Self { routines: RoutineRunner::new(executor, launch)?, gives })
    }

    pub fn run(&self, context: &Context<D>, arguments: &[u64], inputs: &[Input]) -> Result<Columns> {
        let Context { executor, plan, launch, .. } = context;
        let ([rows, len], ty) =
            ([Kernel::ROWS, Kernel::COLUMNS].map(|k| arguments[k]), plan.buffers[launch.outputs[0]].0);
        let sorted = allocate(&executor.device, plan, launch.outputs[0], ty, rows * len)?;
        if rows * len == 0 {
            return Ok(smallvec![executor.device.seal(sorted)]);
        }
        let (keys, network) = (
            self.routines.elements(context, arguments, inputs)?,
            Network::new(ty, self.gives, [rows, len], executor.device.target()),
        );
        Ok(smallvec![self.routines.run(
            executor,
            RoutineKey::Network(network),
            &network.arguments([rows, len]),
            &[keys],
            sorted
        )?])
    }
}
