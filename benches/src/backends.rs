//! What the benchmarks need to know of a backend.

use accfuse::{Backend, ErrorKind};

use crate::Result;

/// Every backend on this machine: the CPU, a GPU and the interpreter, in that order.
pub fn present() -> Result<Vec<Backend>> {
    let found = [if_present(Backend::cpu())?, if_present(Backend::gpu())?, Some(Backend::interpreter())];
    Ok(found.into_iter().flatten().collect())
}

/// Tells a backend that is absent from one that failed.
pub fn if_present(opened: accfuse::Result<Backend>) -> Result<Option<Backend>> {
    match opened {
        Err(error) if error.kind() == ErrorKind::NoDevice => Ok(None),
        opened => Ok(Some(opened?)),
    }
}

/// `interpreter`, `cpu` or `gpu`.
pub fn kind(backend: &Backend) -> &str {
    backend.name().split(|c: char| !c.is_alphabetic()).next().unwrap_or_default()
}

/// Whether it is a GPU driver that runs on the CPU, whose timings say nothing about hardware.
pub fn is_software_gpu(backend: &Backend) -> bool {
    backend.name().contains("software")
}

/// The most elements that it gets through quickly.
pub fn most_elements(backend: &Backend) -> usize {
    match kind(backend) {
        "interpreter" => 1 << 16,
        _ if is_software_gpu(backend) => 1 << 20,
        _ => usize::MAX,
    }
}
