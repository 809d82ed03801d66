//! The passes of a histogram. Each block either fills its own copies of the bins, which are then merged, or
//! updates one table atomically. The sizes decide which: see [`crate::kernel::Scatter`].

use std::sync::Arc;

use super::fold::Folding;
use super::steps::{Columns, Inputs, Run, Steps, with_grid};
use super::{Need, Passes};
use crate::Result;
use crate::kernel::{Accumulating, Kernel, Scatter};

pub(super) struct Binning {
    /// The pass in which each block has copies of the bins.
    pub private: usize,
    merging: Folding,
    /// The pass that rounds the totals, if the bins are [wider](Kernel::accumulating) than the results.
    finish: Option<usize>,
    /// If the combiner is atomic: the pass that clears the bins, and the two that update them, either
    /// directly or after combining in a workgroup's memory.
    atomic: Option<(usize, [usize; 2])>,
}

impl Binning {
    pub fn new(passes: &mut Passes, kernel: &Arc<Kernel>) -> Self {
        let (kernel, finish) = match kernel.accumulating(&passes.target) {
            Some(Accumulating { histogram, finish }) => {
                (histogram.into(), Some(passes.add(Need::Usual, |_| finish.into())))
            }
            None => (kernel.clone(), None),
        };
        let mut rare = |scatter: Option<Scatter>| {
            let kernel = Arc::clone(&kernel);
            passes.add(Need::Rare, move |_| {
                scatter.map_or_else(|| kernel.clearing(), |how| kernel.scattering(how)).into()
            })
        };
        let atomic = kernel
            .atomics()
            .map(|_| (rare(None), [false, true].map(|gathers| rare(Some(Scatter::Atomic { gathers })))));
        Self {
            private: passes.derive(&kernel, |kernel| kernel.scattering(Scatter::Private)),
            merging: Folding::new(passes, &kernel.merging().into()),
            finish,
            atomic,
        }
    }

    pub fn describe(&self) -> String {
        let finish = if self.finish.is_some() { ", then the rounding of those" } else { "" };
        let atomic =
            if self.atomic.is_some() { "; or atomic updates, if copies would cost more" } else { "" };
        format!("copies of the bins for each block, then their totals{finish}{atomic}")
    }

    /// Gives the number of bins, which is the last argument, and then their totals.
    pub fn run<S: Steps>(
        &self,
        run: Run<S>,
        arguments: &[u64],
        inputs: &Inputs<S::Column>,
    ) -> Result<Columns<S::Column>> {
        let (len, bins) = (arguments[Kernel::COLUMNS], arguments[arguments.len() - 1]);
        let kernel = run.pass(self.private).kernel();
        let mut totals = match (kernel.binning(len, bins, &run.expansion.target), self.atomic) {
            (Scatter::Atomic { gathers }, Some((clearing, updating))) => {
                let (updating, mut table) = (updating[usize::from(gathers)], run.allocate(kernel, bins)?);
                run.steps.launch(clearing, &with_grid(arguments, 1, bins), inputs, &mut table)?;
                let sizes = [run.blocking(updating, arguments, bins).0, bins, 1, 0, bins];
                run.scatter(updating, arguments, inputs, sizes, Some(table))?
            }
            // With no bins any key is a fault, and the kernel must run to find it. So it gets one bin.
            _ => self.run_in_copies(run, arguments, inputs, bins.max(1))?,
        };
        if let Some(finish) = self.finish {
            totals = run.launch(finish, &with_grid(arguments, 1, bins), &inputs.followed_by(totals))?;
        } else if bins == 0 {
            totals = run.empties(kernel)?;
        }
        totals.insert(0, run.steps.extent(bins)?);
        Ok(totals)
    }

    fn run_in_copies<S: Steps>(
        &self,
        run: Run<S>,
        arguments: &[u64],
        inputs: &Inputs<S::Column>,
        bins: u64,
    ) -> Result<Columns<S::Column>> {
        let (block_len, copies) = run.blocking(self.private, arguments, bins);
        let all_copies = arguments[Kernel::COLUMNS].div_ceil(block_len).max(1) * copies;
        let sizes = [block_len, bins, copies, 0, all_copies.saturating_mul(bins)];
        let tables = run.scatter(self.private, arguments, inputs, sizes, None)?;
        if all_copies == 1 {
            return Ok(tables);
        }
        self.merging.run(run, &with_grid(arguments, bins, all_copies), &inputs.followed_by(tables))
    }
}
