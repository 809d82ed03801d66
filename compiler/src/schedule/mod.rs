//! Gives a kernel its loops and stores, for one kind of machine.

pub mod cpu;
pub mod gpu;
pub mod routine;
mod scatter;
mod sides;
