//! Gives a kernel its loops and stores, for one kind of machine.
//!
//! A kernel says what to compute at each position. A schedule decides the order of the positions, who
//! computes each, and where partial results wait. `cpu` and `gpu` share little but `sides`, which finds the
//! structure of a matrix product, and `routine`, for code that is not a kernel.

pub mod cpu;
pub mod gpu;
pub mod routine;
mod scatter;
mod sides;

use crate::kernel::Kernel;
use crate::target::Target;

/// The length of the blocks that a kernel cuts its rows into to fold them: a power of two, and at least 2.
pub fn block_len(kernel: &Kernel, target: &Target) -> u64 {
    match target.gpu() {
        _ if kernel.is_in_order() => 1 << 62,
        Some(_) => gpu::block_len(kernel, target),
        None => cpu::block_len(kernel, target),
    }
}
