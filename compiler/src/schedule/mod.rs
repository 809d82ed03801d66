//! Gives a kernel its loops and stores, for one kind of machine.

pub mod cpu;
pub mod gpu;
pub mod routine;
mod scatter;
mod sides;

use crate::kernel::Kernel;
use crate::target::Target;

/// The length of the blocks that a kernel cuts its rows into to fold them: a power of two, and at least 2.
pub fn block_len(kernel: &Kernel, target: &Target) -> u64 {
    if target.gpu().is_some() { gpu::block_len(kernel, target) } else { cpu::block_len(kernel, target) }
}
