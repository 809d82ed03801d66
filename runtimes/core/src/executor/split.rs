//! Runs a filter, or a pass of a radix sort: see [`accfuse_compiler::kernel::Scatter`].

use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::kernel::{Kernel, Variant};

use super::Executor;
use super::launch::{Columns, Context, Launcher, Stage, followed_by};
use super::scan::Scanner;
use crate::{Device, Input};

/// A split that is ready to run.
pub(super) struct Splitter<D: Device> {
    bins: u64,
    /// What stores the keys, if they cannot be computed twice.
    keys: Option<Stage<D>>,
    counting: Stage<D>,
    /// What sums the counts, if elements may be dropped.
    total: Option<Launcher<D>>,
    scanner: Scanner<D>,
    offsets: Stage<D>,
    placing: Stage<D>,
}

impl<D: Device> Splitter<D> {
    pub fn new(executor: &Executor<D>, kernel: &Kernel, bins: u32) -> Result<Self> {
        let stage = |kernel| Stage::new(executor, Arc::new(kernel));
        let (keys, kernel) = match executor.device.target().gpu().and_then(|_| kernel.with_stored_keys()) {
            Some([keys, kernel]) => (Some(stage(keys)?), kernel),
            None => (None, kernel.clone()),
        };
        let summing = Arc::new(Kernel::summing_counts(bins));
        Ok(Self {
            bins: bins.into(),
            keys,
            counting: stage(kernel.counting(bins))?,
            total: (bins == 1).then(|| Launcher::new(executor, &summing)).transpose()?,
            scanner: Scanner::new(executor, &summing)?,
            offsets: stage(Kernel::offsets())?,
            placing: stage(kernel.placing(bins))?,
        })
    }

    /// The variant that stores the results of a usual call, and its code.
    pub fn main(&self) -> (Variant, Arc<D::Code>) {
        self.placing.shown()
    }

    /// The number of elements that are left, and their columns.
    pub fn run(&self, context: &Context<D>, arguments: &[u64], inputs: &[Input]) -> Result<Columns> {
        let (mut len, bins) = (arguments[Kernel::COLUMNS], self.bins);
        let keys = self.keys.as_ref().map(|keys| keys.run(context, arguments, inputs)).transpose()?;
        let inputs = followed_by(inputs, keys.unwrap_or_default());
        let block_len = self.placing.blocking(context, arguments, bins).0;
        let blocks = len.div_ceil(block_len).max(1);
        let counts = self.counting.scatter(
            context,
            arguments,
            &inputs,
            [block_len, bins, 1, 0, blocks * bins],
            None,
        )?;
        let (counts, by_bin) = (followed_by(&[], counts), [blocks * bins, 1, blocks]);
        let scanned = self.scanner.run(context, &by_bin, &counts)?;
        let offsets = self.offsets.run(context, &[bins, blocks], &followed_by(&counts, scanned))?;
        if let Some(total) = &self.total {
            let total = total.run(context, &mut { by_bin }, &counts)?;
            context.watch.check()?;
            len = bytemuck::pod_read_unaligned(total[0].bytes()?);
        }
        let sizes = [block_len, bins, 1, 0, len];
        let mut columns =
            self.placing.scatter(context, arguments, &followed_by(&inputs, offsets), sizes, None)?;
        columns.insert(0, context.extent(len)?);
        Ok(columns)
    }
}
