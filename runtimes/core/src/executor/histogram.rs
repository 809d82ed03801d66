//! Runs a histogram: see [`accfuse_compiler::kernel::Scatter`].

use std::sync::{Arc, OnceLock};

use accfuse_compiler::Result;
use accfuse_compiler::kernel::{Accumulating, Kernel, Scatter, Variant};

use super::Executor;
use super::launch::{Columns, Context, Launcher, Stage, followed_by, with_grid};
use crate::{Device, Input};

/// A histogram that is ready to run.
pub(super) struct Tallier<D: Device> {
    private: Stage<D>,
    merging: Launcher<D>,
    /// What gives the results, if the bins are [wider](Kernel::accumulating) than those.
    finish: Option<Stage<D>>,
    /// The kernels that clear the bins and update them atomically: without gathering, and with it.
    atomic: [OnceLock<[Stage<D>; 2]>; 2],
}

impl<D: Device> Tallier<D> {
    pub fn new(executor: &Executor<D>, kernel: &Kernel) -> Result<Self> {
        let accumulating = kernel.accumulating(executor.device.target());
        let (kernel, finish) = match &accumulating {
            Some(Accumulating { histogram, finish }) => {
                (histogram, Some(Stage::new(executor, Arc::new(finish.clone()))?))
            }
            None => (kernel, None),
        };
        Ok(Self {
            finish,
            private: Stage::new(executor, Arc::new(kernel.scattering(Scatter::Private)))?,
            merging: Launcher::new(executor, &Arc::new(kernel.merging()))?,
            atomic: Default::default(),
        })
    }

    /// The variant that a usual call runs first, and its code.
    pub fn main(&self) -> (Variant, Arc<D::Code>) {
        self.private.shown()
    }

    /// The number of bins, which is the last argument, and their totals.
    pub fn run(&self, context: &Context<D>, arguments: &[u64], inputs: &[Input]) -> Result<Columns> {
        let (len, bins) = (arguments[Kernel::COLUMNS], arguments[arguments.len() - 1]);
        // With no bin, a key is a fault, which the kernel has to run to find.
        let mut totals = match self.private.kernel.binning(len, bins, context.executor.device.target()) {
            Scatter::Atomic { gathers } => self.run_atomically(context, arguments, inputs, bins, gathers)?,
            _ => self.run_in_copies(context, arguments, inputs, bins.max(1))?,
        };
        if let Some(finish) = &self.finish {
            totals = finish.run(context, &with_grid(arguments, 1, bins), &followed_by(inputs, totals))?;
        } else if bins == 0 {
            totals = context.seal(context.allocate(&self.private.kernel, 0)?);
        }
        totals.insert(0, context.extent(bins)?);
        Ok(totals)
    }

    fn run_in_copies(
        &self,
        context: &Context<D>,
        arguments: &[u64],
        inputs: &[Input],
        bins: u64,
    ) -> Result<Columns> {
        let (block_len, copies) = self.private.blocking(context, arguments, bins);
        let all_copies = arguments[Kernel::COLUMNS].div_ceil(block_len).max(1) * copies;
        let sizes = [block_len, bins, copies, 0, all_copies.saturating_mul(bins)];
        let tables = self.private.scatter(context, arguments, inputs, sizes, None)?;
        if all_copies == 1 {
            return Ok(tables);
        }
        self.merging.run(context, &mut with_grid(arguments, bins, all_copies), &followed_by(inputs, tables))
    }

    fn run_atomically(
        &self,
        context: &Context<D>,
        arguments: &[u64],
        inputs: &[Input],
        bins: u64,
        gathers: bool,
    ) -> Result<Columns> {
        let [clearing, atomic] = super::lazily(&self.atomic[usize::from(gathers)], || {
            let (kernel, stage) =
                (&context.launch.kernel, |kernel| Stage::new(context.executor, Arc::new(kernel)));
            Ok([stage(kernel.clearing())?, stage(kernel.scattering(Scatter::Atomic { gathers }))?])
        })?;
        let mut table = context.allocate(&atomic.kernel, bins)?;
        clearing.run_into(context, &with_grid(arguments, 1, bins), inputs, &mut table)?;
        let sizes = [atomic.blocking(context, arguments, bins).0, bins, 1, 0, bins];
        atomic.scatter(context, arguments, inputs, sizes, Some(table))
    }
}
