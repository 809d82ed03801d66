//! The memories that a kernel can address, and the form of an address.

use serde::{Deserialize, Serialize};

use super::Type;

/// Somewhere that a kernel loads from or stores to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Memory {
    /// A column that nothing writes while the kernel runs.
    Input(u32),
    /// A column that the kernel writes.
    Output(u32),
    /// The record of a fault: see [`crate::status`].
    Status,
    /// Scratch space of one workgroup.
    Shared(u32),
    /// Scratch space of one invocation.
    Private(u32),
}

/// The address `index * stride + offset` in a memory, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    /// Where.
    pub memory: Memory,
    /// Bytes from one index to the next.
    pub stride: u16,
    /// Bytes into the element.
    pub offset: u16,
    /// Whether a load from an input must stay behind the check that makes it safe.
    pub is_pinned: bool,
}

impl Access {
    /// Whole elements of `ty`. Columns are packed; scratch space gives each element a word at least.
    pub fn of(memory: Memory, ty: Type) -> Self {
        let least = if matches!(memory, Memory::Input(_) | Memory::Output(_)) { 1 } else { 4 };
        Self { memory, stride: ty.bytes().max(least) as u16, offset: 0, is_pinned: false }
    }
}
