//! Decides which launches bypass the cache with non-temporal stores.

use std::ops::Range;

use accfuse_compiler::kernel::Kernel;
use accfuse_compiler::schedule::cpu::Units;

/// The sizes at which non-temporal stores pay.
pub(crate) struct Limits {
    /// A launch must read and write more than this, so that the cache would keep little.
    pub bytes: usize,
    /// The bytes of rows that keep to ordinary stores. A row ends with edges or an overlapping vector, and a
    /// line that gets both kinds of store goes to memory and back. A row of less than a line has no vector of
    /// its own.
    short_rows: Range<u64>,
}

/// The rows that a nest of loops stores.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    /// The argument that is their length.
    extent: usize,
    /// Those of the narrowest output.
    element_bytes: u64,
}

impl Limits {
    pub const USUAL: Self = Self { bytes: 64 << 20, short_rows: 64..4096 };
    /// For tests, whose small arrays should stream in any shape.
    pub const TINY: Self = Self { bytes: 1024, short_rows: 0..0 };

    /// Whether a launch with these arguments may stream its `rows`.
    pub fn allow(&self, rows: Option<Rows>, arguments: &[u64]) -> bool {
        rows.is_none_or(|rows| !self.short_rows.contains(&(arguments[rows.extent] * rows.element_bytes)))
    }
}

impl Rows {
    /// None if the kernel has one loop over all its positions, or stores only totals.
    pub fn of(kernel: &Kernel, units: &Units) -> Option<Self> {
        let Units::Tiles(..) = units else { return None };
        let element_bytes = kernel.outputs().take(kernel.stored).map(|ty| ty.bytes().into()).min()?;
        Some(Self { extent: *kernel.axes.extents.last()?, element_bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_a_few_lines_keep_to_the_cache() {
        let floats = Some(Rows { extent: 1, element_bytes: 4 });
        let allowed = [3, 16, 40, 1023, 1024].map(|len| Limits::USUAL.allow(floats, &[1 << 20, len]));
        assert_eq!(allowed, [true, false, false, false, true]);
        assert!(Limits::USUAL.allow(None, &[]));
        assert!(Limits::TINY.allow(floats, &[1 << 20, 40]));
    }
}
