//! The GPU backend of accfuse: kernels as naga modules, run by wgpu.
//! **Internal: no part of this API is stable.** Use `accfuse`.
//!
//! `device` is what the shared executor sees. `code` and `routine` compile, by way of `emit` and
//! `pipeline`. `launch` cuts a pass into dispatches, `work` binds the columns of each, and `queue` submits
//! them in batches.

mod adapter;
mod background;
mod code;
mod column;
mod context;
mod device;
pub mod emit;
mod errors;
mod groups;
mod launch;
mod limits;
mod mapping;
mod marks;
mod pace;
mod pipeline;
#[cfg(test)]
mod planted;
mod queue;
mod routine;
mod sharing;
mod staging;
mod unchecked;
mod work;

use std::sync::Arc;

use accfuse_compiler::{Error, ErrorKind, Result};
use accfuse_runtime::{CacheSettings, DiskCache, Executor, Runtime};
pub use wgpu;

use device::GpuDevice;
use limits::Limits;
pub use sharing::{share, wrap};

const LEAST_BINDING_LIMIT: u64 = 1024;

/// The settings of the backend.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Part of the name of the adapter to take, in any case. The default is the best there is.
    pub adapter: Option<String>,
    /// The most bytes in one binding, if that is fewer than the device allows.
    pub binding_limit: Option<u64>,
    /// A device to run on, instead of opening one.
    pub device: Option<(wgpu::Device, wgpu::Queue)>,
    /// Shrinks workgroups, kernels, dispatches and caches, so that small tests take the rare paths.
    pub tiny_limits: bool,
    /// Cuts every launch into slices of a few workgroups, as if the device were very slow. For tests.
    pub finest_slices: bool,
    /// Where it keeps its shaders for later processes.
    pub cache: CacheSettings,
}

/// Opens the backend, which may be on a software driver. It holds at most `budget` bytes of arrays.
pub fn open(options: Options, budget: Option<u64>) -> Result<Arc<dyn Runtime>> {
    if let Some(bytes) = options.binding_limit.filter(|&bytes| bytes < LEAST_BINDING_LIMIT) {
        let message =
            format!("the binding limit is {bytes} bytes, but must be at least {LEAST_BINDING_LIMIT}");
        return Err(Error::new(ErrorKind::InvalidSize, message));
    }
    let (device, queue) = match &options.device {
        Some(adopted) => adopted.clone(),
        None => adapter::open(&adapter::choose(options.adapter.as_deref())?)?,
    };
    let limits = Limits::of(&device, &options)?;
    let cached_kernels = limits.cached_kernels;
    let disk = DiskCache::open::<GpuDevice>(&options.cache, &limits.target);
    Ok(Executor::new(GpuDevice::new(device, queue, limits, budget, disk)?, cached_kernels))
}

/// What became of a search for a GPU that is worth preferring to the CPU.
pub enum Choice {
    /// The backend on it.
    Opened(Arc<dyn Runtime>),
    /// Why there is none, worded to fit into a longer sentence.
    Declined(String),
}

/// Like [`open`], but only for an adapter or a device that the options name, or else for hardware
/// with a fast shader compiler.
pub fn open_if_fast(mut options: Options, budget: Option<u64>) -> Result<Choice> {
    if options.adapter.is_none() && options.device.is_none() {
        match adapter::choose_fast() {
            Ok(adapter) => options.device = Some(adapter::open(&adapter)?),
            Err(reason) => return Ok(Choice::Declined(reason)),
        }
    }
    match open(options, budget) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Choice::Declined(error.to_string())),
        opened => opened.map(Choice::Opened),
    }
}
