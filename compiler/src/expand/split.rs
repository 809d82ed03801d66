//! The passes of a filter, or of a step of a radix sort. Each block counts its keys, a scan of the counts
//! gives it its offsets, and it then places its elements: see [`crate::kernel::Scatter`].

use std::sync::Arc;

use super::fold::Folding;
use super::scan::Scanning;
use super::steps::{Columns, Inputs, Run, Steps};
use super::{Need, Passes};
use crate::Result;
use crate::kernel::Kernel;

pub(super) struct Splitting {
    bins: u64,
    /// The pass that stores the keys, if they cannot be computed twice.
    keys: Option<usize>,
    counting: usize,
    /// The passes that sum the counts, if elements may be dropped.
    total: Option<Folding>,
    scanning: Scanning,
    offsets: usize,
    pub placing: usize,
}

impl Splitting {
    pub fn new(passes: &mut Passes, kernel: &Arc<Kernel>, bins: u32) -> Self {
        let (keys, kernel) = match passes.target.gpu().and_then(|_| kernel.with_stored_keys()) {
            Some([keys, kernel]) => (Some(passes.add(Need::Usual, |_| keys.into())), kernel.into()),
            None => (None, kernel.clone()),
        };
        let summing = Arc::new(Kernel::summing_counts(bins));
        Self {
            bins: bins.into(),
            keys,
            counting: passes.derive(&kernel, move |kernel| kernel.counting(bins)),
            total: (bins == 1).then(|| Folding::new(passes, &summing)),
            scanning: Scanning::new(passes, &summing),
            offsets: passes.add(Need::Usual, |_| Kernel::offsets().into()),
            placing: passes.derive(&kernel, move |kernel| kernel.placing(bins)),
        }
    }

    pub fn describe(&self) -> String {
        let keys = if self.keys.is_some() { "the keys, " } else { "" };
        let total = if self.total.is_some() { ", their sum for the host" } else { "" };
        format!("{keys}a count of each block's keys, a scan of the counts{total}, then the placing")
    }

    /// Gives the number of elements that are left, and then their columns.
    pub fn run<S: Steps>(
        &self,
        run: Run<S>,
        arguments: &[u64],
        inputs: &Inputs<S::Column>,
    ) -> Result<Columns<S::Column>> {
        let (mut len, bins) = (arguments[Kernel::COLUMNS], self.bins);
        let keys = self.keys.map(|keys| run.launch(keys, arguments, inputs)).transpose()?;
        let inputs = inputs.followed_by(keys.unwrap_or_default());
        let block_len = run.blocking(self.placing, arguments, bins).0;
        let blocks = len.div_ceil(block_len).max(1);
        let counts =
            run.scatter(self.counting, arguments, &inputs, [block_len, bins, 1, 0, blocks * bins], None)?;
        let (counts, by_bin) = (Inputs { has_operands: false, more: counts }, [blocks * bins, 1, blocks]);
        let scanned = self.scanning.run(run, &by_bin, &counts)?;
        let offsets = run.launch(self.offsets, &[bins, blocks], &counts.followed_by(scanned))?;
        if let Some(total) = &self.total {
            len = run.steps.read_back(&total.run(run, &by_bin, &counts)?[0])?;
        }
        let sizes = [block_len, bins, 1, 0, len];
        let mut columns = run.scatter(self.placing, arguments, &inputs.followed_by(offsets), sizes, None)?;
        columns.insert(0, run.steps.extent(len)?);
        Ok(columns)
    }
}
