//! Runs a scan: see [`accfuse_compiler::kernel::Scan`].

use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::kernel::{Kernel, Variant};

use super::Executor;
use super::launch::{Columns, Context, Stage, followed_by, with_grid};
use crate::{Device, Input};

/// Longer than the block of any device.
const UNLIMITED_BLOCK: u64 = 1 << 30;

/// A scan that is ready to run.
pub(super) struct Scanner<D: Device> {
    elements: Level<D>,
    totals: Level<D>,
}

/// The two kernels that scan one kind of element.
struct Level<D: Device> {
    totalling: Stage<D>,
    running: Stage<D>,
}

impl<D: Device> Level<D> {
    fn new(executor: &Executor<D>, fold: &Kernel) -> Result<Self> {
        let block_len = executor.device.block_len(&fold.running(UNLIMITED_BLOCK));
        let stage = |kernel| Stage::new(executor, Arc::new(kernel));
        Ok(Self { totalling: stage(fold.totalling(block_len))?, running: stage(fold.running(block_len))? })
    }
}

impl<D: Device> Scanner<D> {
    pub fn new(executor: &Executor<D>, fold: &Kernel) -> Result<Self> {
        // The totals follow the inputs that the combiner may read.
        Ok(Self { elements: Level::new(executor, fold)?, totals: Level::new(executor, &fold.partials())? })
    }

    /// The variant that stores the results of a usual call, and its code.
    pub fn main(&self) -> (Variant, Arc<D::Code>) {
        self.elements.running.shown()
    }

    pub fn run(&self, context: &Context<D>, arguments: &[u64], inputs: &[Input]) -> Result<Columns> {
        self.run_level(&self.elements, context, arguments, inputs)
    }

    /// It recurses once for each power of the length of a block.
    fn run_level(
        &self,
        level: &Level<D>,
        context: &Context<D>,
        arguments: &[u64],
        inputs: &[Input],
    ) -> Result<Columns> {
        let fold = &*self.elements.totalling.kernel;
        let empties = || Ok(context.seal(context.allocate(fold, 0)?));
        if arguments[Kernel::COLUMNS] == 0 || arguments[Kernel::ROWS] == 0 {
            return empties();
        }
        let blocks = level.running.blocks(arguments);
        let carries = if blocks == 1 {
            empties()?
        } else {
            let totals = level.totalling.run(context, arguments, inputs)?;
            let arguments = with_grid(arguments, arguments[Kernel::ROWS], blocks);
            self.run_level(
                &self.totals,
                context,
                &arguments,
                &followed_by(&inputs[..fold.inputs.len()], totals),
            )?
        };
        let mut outputs = level.running.run(context, arguments, &followed_by(inputs, carries))?;
        outputs.truncate(fold.outputs().len());
        Ok(outputs)
    }
}
