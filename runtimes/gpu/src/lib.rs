//! The GPU backend, not built yet.
#![allow(missing_docs)]
use accfuse_compiler::*;
pub mod emit;
pub use wgpu;
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub adapter: Option<String>,
    pub binding_limit: Option<u64>,
    pub device: Option<(wgpu::Device, wgpu::Queue)>,
    pub tiny_limits: bool,
}
pub fn open(_: Options, _: Option<u64>) -> Result<std::sync::Arc<dyn accfuse_runtime::Runtime>> {
    Err(Error::new(ErrorKind::NoDevice, "not built yet"))
}
pub fn open_hardware(
    _: Options,
    _: Option<u64>,
) -> Option<Result<std::sync::Arc<dyn accfuse_runtime::Runtime>>> {
    None
}
