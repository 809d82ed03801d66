//! The method and the sizes with which a kernel [scatters](Scatter) on each kind of machine.

use super::gpu;
use crate::kernel::{Kernel, Scatter};
use crate::target::Target;

/// The most bins in all the copies of a block on a CPU, so that they stay in the L1 cache.
const CACHED_CELLS: u64 = 8192;

/// The most floats that one bin takes in turn on a CPU. Its accumulator is wide enough for so many.
const LONGEST_SUM: u64 = 1 << 19;

impl Kernel {
    /// How a histogram of `len` values is to scatter them. Each block gets its own copy of the bins if they
    /// are few, and otherwise all use atomics.
    pub fn binning(&self, len: u64, bins: u64, target: &Target) -> Scatter {
        let (has_copies, gathers) = match target.gpu() {
            // On long inputs, merging the copies takes longer than atomics would.
            Some(gpu) => {
                let fit = bins <= gpu::shared_cells(self, gpu).into();
                (fit && len <= target.cache_bytes / 4, fit)
            }
            // An atomic costs several plain updates.
            None if target.has_few_threads => (bins <= 1 << 28, false),
            None => (bins <= (len / 64).clamp(target.cache_bytes / 4, 1 << 24), false),
        };
        if has_copies || bins == 0 || self.atomics().is_none() {
            Scatter::Private
        } else {
            Scatter::Atomic { gathers }
        }
    }

    /// The length of the blocks of a kernel that scatters `len` values, and their number of copies.
    /// `block_len` is the device's for a fold.
    pub fn blocking(&self, len: u64, bins: u64, block_len: u64, target: &Target) -> (u64, u64) {
        match (self.scatter, target.gpu()) {
            (Some(Scatter::Private), Some(gpu)) if self.atomics().is_none() => {
                gpu::copies(self, len, bins, gpu)
            }
            (_, Some(gpu)) => (gpu::scatter_len(self, len, block_len, gpu), 1),
            (Some(Scatter::Private), None) => {
                // With few bins, neighbours would wait for each other's stores.
                let copies = 1 << (CACHED_CELLS.min(len / 16) / bins).clamp(1, 4).ilog2();
                (
                    block_len.max(16 * copies * bins).min(if self.rounds() { LONGEST_SUM } else { 1 << 28 }),
                    copies,
                )
            }
            (_, None) => (if bins > 1 { 4 * block_len } else { block_len }, 1),
        }
    }
}
