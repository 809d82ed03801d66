//! Decides which launches bypass the cache with non-temporal stores.

use std::ops::Range;

use accfuse_compiler::kernel::Kernel;
use accfuse_compiler::schedule::cpu::Units;

/// The sizes at which non-temporal stores pay.
pub(crate) struct Limits {
    /// A launch must read and write more than this, so that the cache would keep little.
    bytes: usize,
    /// The bytes of rows that keep to ordinary stores. A row ends with edges or an overlapping vector, and a
    /// line that gets both kinds of store goes to memory and back. A row of less than a line has no vector of
    /// its own.
    short_rows: Range<u64>,
}

/// How a kernel writes its outputs.
#[derive(Clone, Copy)]
pub(crate) enum Stores {
    /// In no known order, as a scatter does, or over what it reads.
    Anywhere,
    /// From start to end, in one loop.
    InOrder,
    /// From start to end, in a nest of loops.
    Rows {
        /// The argument that is their length.
        extent: usize,
        /// Those of the narrowest output.
        element_bytes: u64,
    },
}

impl Limits {
    pub const USUAL: Self = Self { bytes: 64 << 20, short_rows: 64..4096 };
    /// For tests, whose small arrays should stream in any shape.
    pub const TINY: Self = Self { bytes: 1024, short_rows: 0..0 };

    /// Whether a kernel that reads and writes so many bytes would keep little in the cache.
    pub fn outgrows_cache(&self, [read, written]: [usize; 2]) -> bool {
        read + written > self.bytes
    }

    /// The same for a routine, which is taken to read as much as it writes.
    pub fn routine_outgrows_cache(&self, written: usize) -> bool {
        2 * written >= self.bytes
    }

    /// Whether the `stores` of a launch with these arguments may be non-temporal.
    pub fn allow(&self, stores: Stores, arguments: &[u64]) -> bool {
        match stores {
            Stores::Anywhere => false,
            Stores::InOrder => true,
            Stores::Rows { extent, element_bytes } => {
                !self.short_rows.contains(&(arguments[extent] * element_bytes))
            }
        }
    }
}

impl Stores {
    pub fn of(kernel: &Kernel, units: &Units) -> Self {
        if kernel.scatter.is_some() || kernel.updated_arrays() > 0 {
            return Self::Anywhere;
        }
        // Totals are few, and make no rows.
        let narrowest = kernel.outputs().take(kernel.stored).map(|ty| ty.bytes().into()).min();
        match (units, kernel.axes.extents.last(), narrowest) {
            (Units::Tiles(..), Some(&extent), Some(element_bytes)) => Self::Rows { extent, element_bytes },
            _ => Self::InOrder,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_a_few_lines_keep_to_the_cache() {
        let floats = Stores::Rows { extent: 1, element_bytes: 4 };
        let allowed = [3, 16, 40, 1023, 1024].map(|len| Limits::USUAL.allow(floats, &[1 << 20, len]));
        assert_eq!(allowed, [true, false, false, false, true]);
        assert!(Limits::USUAL.allow(Stores::InOrder, &[]));
        assert!(Limits::TINY.allow(floats, &[1 << 20, 40]));
        assert!(!Limits::TINY.allow(Stores::Anywhere, &[]));
    }
}
