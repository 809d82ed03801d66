//! To be written.
use crate::*;
use accfuse_compiler::{Result, graph::Graph};
use std::sync::Arc;
/// A backend that runs plans on a device.
pub struct Executor<D: Device>(D);
impl<D: Device> Executor<D> {
    /// A backend that keeps the code of up to `cached_kernels` kernels that no function holds on to.
    pub fn new(device: D, _cached_kernels: usize) -> Arc<Self> {
        Arc::new(Self(device))
    }
}
impl<D: Device> Runtime for Executor<D> {
    fn name(&self) -> &str {
        self.0.name()
    }
    fn counters(&self) -> &Counters {
        self.0.counters()
    }
    fn prepare(self: Arc<Self>, _: Graph) -> Result<Box<dyn Executable>> {
        unimplemented!()
    }
}
