//! The CPU backend, not built yet.
#![allow(missing_docs)]
pub mod code;
pub mod cranelift;

use accfuse_compiler::*;
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub threads: Option<usize>,
    pub tiny_limits: bool,
}
pub fn open(_: Options, _: Option<u64>) -> Result<std::sync::Arc<dyn accfuse_runtime::Runtime>> {
    Err(Error::new(ErrorKind::NoDevice, "not built yet"))
}
