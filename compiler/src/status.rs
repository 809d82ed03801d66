//! The record in which a kernel reports a fault: the `u32` words of [`Memory::Status`](crate::ir::Memory).
//!
//! Each fault is observed under a *key*, such as the position of its element. A fast kernel records only the
//! lowest such key. Its diagnostic variant then runs the same work with that record, and adds the site and
//! the values.

use crate::ir::Site;

/// The lowest key that was observed with a fault.
pub const LOWEST: u32 = 0;
/// The site of that fault.
pub const SITE: u32 = 1;
/// Its two values, each as a low and a high word.
pub const VALUES: u32 = 2;
/// Not zero if the driver cut a loop short.
pub const EXHAUSTED: u32 = 6;

/// Stands for no key and no site.
pub const NONE: u32 = u32::MAX;

/// How much a kernel says of a fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reporting {
    /// It only keeps the least key in [`LOWEST`].
    Fast,
    /// It fills in the first fault that it observes with the key in [`LOWEST`].
    Diagnostic,
}

/// The record on the host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Status(pub [u32; 8]);

impl Status {
    /// The record before a launch.
    pub const CLEAN: Status = Status([NONE, NONE, 0, 0, 0, 0, 0, 0]);

    /// The record that has a diagnostic kernel look for a fault with this key.
    pub fn with_key(key: u32) -> Self {
        let mut status = Self::CLEAN;
        status.0[LOWEST as usize] = key;
        status
    }

    /// Whether a fault was observed.
    #[inline]
    pub fn has_fault(&self) -> bool {
        self.0[LOWEST as usize] != NONE
    }

    /// The site and values of the fault, once a diagnostic kernel has found them.
    pub fn diagnosis(&self) -> Option<(Site, [u64; 2])> {
        let word = |k: u32| self.0[k as usize];
        let value = |k: u32| u64::from(word(k)) | u64::from(word(k + 1)) << 32;
        (word(SITE) != NONE).then(|| (word(SITE), [value(VALUES), value(VALUES + 2)]))
    }
}
