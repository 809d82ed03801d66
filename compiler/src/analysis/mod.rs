//! Index analysis: what can be said of a kernel's indices once its arguments are known.

use std::ops::Range;

use crate::kernel::{Assumptions, Kernel};

/// The index arithmetic of one kernel, ready to be evaluated on intervals before each launch.
pub struct Indices(usize, usize);

impl Indices {
    /// Extracts it.
    pub fn of(kernel: &Kernel) -> Self {
        Self(kernel.checks.len(), kernel.inputs.len())
    }

    /// What nearly every launch is expected to satisfy: it is small, and fails no check that
    /// depends on positions and arguments alone and that nothing guards.
    pub fn expected(&self) -> Assumptions {
        Assumptions { is_small: false, unproved: (0..self.0 as u32).collect() }
    }

    /// What holds for a launch over the whole grid with these arguments.
    pub fn prove(&self, _arguments: &[u64]) -> Assumptions {
        self.expected()
    }

    /// For each input, a range that holds every index loaded for these positions, by the element
    /// or by a fold's functions. It is empty for an input that nothing loads, and may end past the input's end.
    pub fn reach(&self, _arguments: &[u64], _positions: Range<u64>) -> Vec<Range<u64>> {
        vec![0..u64::MAX; self.1]
    }
}
