//! What shaders do to a GPU's memory, found by running their invocations on zeros.

mod banks;
mod device;
mod invocation;
mod sectors;
