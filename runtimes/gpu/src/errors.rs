//! The calls on a device whose failures have to be caught.
//!
//! wgpu reports an error to the innermost scope of the calling thread, and panics if there is none.
//! The loss of the device goes only to a handler, which may be the user's; it shows here as a
//! submission, a wait or a mapping that fails. On Metal, wgpu does not report a batch that failed:
//! [`crate::marks`] finds those.
//!
//! wgpu's own `poll` panics if the driver fails, which ends a process built with `panic = "abort"`.
//! The layer below it, wgpu-core, returns the error. So waits go there, and so do submissions, since
//! only that layer gives the numbers that its waits take.

use std::fmt::Display;

use accfuse_compiler::{Error, ErrorKind, Result};
use wgpu::wgc::SubmissionIndex;
use wgpu::{CommandBuffer, Device, ErrorFilter, Queue};

use crate::context::Context;

impl Context {
    /// Runs `calls` to wgpu. An error that they raise there is the cause of any that they return.
    pub fn catching<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let [validation, internal, memory] = filters.map(|filter| self.device.push_error_scope(filter));
        let outcome = calls();
        let errors = [memory, internal, validation].map(|scope| pollster::block_on(scope.pop()));
        match errors.into_iter().flatten().next() {
            None => outcome,
            Some(wgpu::Error::OutOfMemory { .. }) => {
                Err(Error::new(ErrorKind::OutOfMemory, "the GPU is out of memory"))
            }
            Some(error) => Err(failure(error)),
        }
    }
}

/// Blocks until a submission, or else the latest, has ended. It may have failed silently.
pub fn poll(device: &Device, submission_index: Option<SubmissionIndex>) -> Result<()> {
    let device = device.as_core().ok_or_else(not_native)?;
    match device.poll(wgpu::wgt::PollType::Wait { submission_index, timeout: None }) {
        Ok(_) => Ok(()),
        // Any failure of the driver during a wait loses the device.
        Err(error) => Err(error.to_poll_error().map_or_else(lost, failure)),
    }
}

/// Hands commands to the device. It must run within [`Context::catching`].
pub fn submit(queue: &Queue, commands: &CommandBuffer) -> Result<SubmissionIndex> {
    let (queue, commands) = queue.as_core().zip(commands.as_core()).ok_or_else(not_native)?;
    queue.submit(&[commands]).ok_or_else(lost)
}

fn not_native() -> Error {
    Error::new(
        ErrorKind::Unsupported,
        "this wgpu device has a custom backend: use Vulkan, Metal or Direct3D 12",
    )
}

pub fn lost() -> Error {
    Error::new(ErrorKind::Device, "the GPU device is lost or destroyed: open a new backend")
}

pub fn failure(cause: impl Display) -> Error {
    Error::new(ErrorKind::Device, format!("the GPU failed: {cause}"))
}
