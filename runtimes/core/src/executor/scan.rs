//! Runs a scan: see [`accfuse_compiler::kernel::Scan`].

use std::sync::{Arc, OnceLock};

use accfuse_compiler::Result;
use accfuse_compiler::kernel::{Kernel, RADIX, Variant};

use super::launch::{Columns, Context, Stage, followed_by, with_grid};
use super::{Executor, lazily};
use crate::{Device, Input};

/// Longer than the block of any device.
const UNLIMITED_BLOCK: u64 = 1 << 30;

/// So many tiers take more blocks than a row can have.
const MOST_TIERS: usize = 63 / RADIX.ilog2() as usize + 1;

/// A scan that is ready to run.
pub(super) struct Scanner<D: Device> {
    fold: Kernel,
    elements: Level<D>,
    totals: Totals<D>,
}

/// How the totals of the blocks are scanned.
enum Totals<D: Device> {
    /// As the elements are, which gives each block one carry.
    Alike(Box<Level<D>>),
    /// Tier by tier. Rows that take two tiers or more have their own kernels for the elements.
    Nested { tier: Box<Stage<D>>, longer: Vec<OnceLock<Level<D>>> },
}

/// The two kernels that scan one kind of element.
struct Level<D: Device> {
    totalling: Stage<D>,
    running: Stage<D>,
}

impl<D: Device> Level<D> {
    fn new(executor: &Executor<D>, fold: &Kernel, tiers: usize) -> Result<Self> {
        let block_len = executor.device.block_len(&fold.running(UNLIMITED_BLOCK, tiers));
        let stage = |kernel| Stage::new(executor, Arc::new(kernel));
        Ok(Self {
            totalling: stage(fold.totalling(block_len))?,
            running: stage(fold.running(block_len, tiers))?,
        })
    }

    /// The number of tiers that the blocks of a launch make.
    fn tiers(&self, arguments: &[u64]) -> usize {
        self.running.blocks(arguments).next_power_of_two().ilog2().div_ceil(RADIX.ilog2()) as usize
    }
}

impl<D: Device> Scanner<D> {
    pub fn new(executor: &Executor<D>, fold: &Kernel) -> Result<Self> {
        let totals = match fold.rounds() {
            true => Totals::Nested {
                tier: Stage::new(executor, Arc::new(fold.scanning_tier()))?.into(),
                longer: (2..=MOST_TIERS).map(|_| OnceLock::new()).collect(),
            },
            // The totals follow the inputs that the combiner may read.
            false => Totals::Alike(Level::new(executor, &fold.partials(), 1)?.into()),
        };
        Ok(Self { fold: fold.clone(), elements: Level::new(executor, fold, 1)?, totals })
    }

    /// The variant that stores the results of a usual call, and its code.
    pub fn main(&self) -> (Variant, Arc<D::Code>) {
        let longer = if let Totals::Nested { longer, .. } = &self.totals { &longer[..] } else { &[] };
        longer.iter().find_map(OnceLock::get).unwrap_or(&self.elements).running.shown()
    }

    pub fn run(&self, context: &Context<D>, arguments: &[u64], inputs: &[Input]) -> Result<Columns> {
        if arguments[Kernel::COLUMNS] == 0 || arguments[Kernel::ROWS] == 0 {
            return self.empties(context);
        }
        let (mut level, mut tiers) = (&self.elements, 1);
        if let Totals::Nested { longer, .. } = &self.totals {
            // More carries can leave a GPU's bindings room for shorter blocks only, and so call for more still.
            while level.tiers(arguments) > tiers {
                tiers = level.tiers(arguments);
                level = lazily(&longer[tiers - 2], || Level::new(context.executor, &self.fold, tiers))?;
            }
        }
        self.run_level(level, tiers, context, arguments, inputs)
    }

    fn empties(&self, context: &Context<D>) -> Result<Columns> {
        Ok(context.seal(context.allocate(&self.fold, 0)?))
    }

    /// It recurses once for each power of the length of a block.
    fn run_level(
        &self,
        level: &Level<D>,
        tiers: usize,
        context: &Context<D>,
        arguments: &[u64],
        inputs: &[Input],
    ) -> Result<Columns> {
        let (rows, blocks) = (arguments[Kernel::ROWS], level.running.blocks(arguments));
        let read = &inputs[..self.fold.inputs.len()];
        let totals = || level.totalling.run(context, arguments, inputs);
        let carries = match &self.totals {
            _ if blocks == 1 => self.empties(context)?,
            Totals::Alike(next) => self.run_level(
                next,
                1,
                context,
                &with_grid(arguments, rows, blocks),
                &followed_by(read, totals()?),
            )?,
            Totals::Nested { tier, .. } => {
                let (mut carries, mut below, mut len) = (Columns::new(), totals()?, blocks);
                for step in (0..tiers).map(|k| if k == 0 { 1 } else { RADIX }) {
                    let mut arguments = with_grid(arguments, rows, len.div_ceil(step));
                    arguments.extend([len, step]);
                    below = tier.run(context, &arguments, &followed_by(read, below))?;
                    carries.extend(below.iter().cloned());
                    len = len.div_ceil(step);
                }
                carries
            }
        };
        let mut outputs = level.running.run(context, arguments, &followed_by(inputs, carries))?;
        outputs.truncate(self.fold.outputs().len());
        Ok(outputs)
    }
}
