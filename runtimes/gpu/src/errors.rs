//! The calls on a device whose failures have to be caught.
//!
//! wgpu reports an error to the innermost scope of the calling thread, and panics if there is none.
//! The loss of the device goes only to a handler, which may be the user's; it shows here as a
//! submission, a wait or a mapping that fails. On Metal, wgpu does not report a batch that failed.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use accfuse_compiler::{Error, ErrorKind, Result};
use wgpu::{Device, ErrorFilter, SubmissionIndex};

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

/// Blocks until a submission, or else the latest, is done.
pub fn wait(device: &Device, submission_index: Option<SubmissionIndex>) -> Result<()> {
    // wgpu's only way to say that the driver failed during a wait is to panic.
    let poll = || device.poll(wgpu::PollType::Wait { submission_index, timeout: None });
    catch_unwind(AssertUnwindSafe(poll)).map_err(|_| lost())?.map(drop).map_err(failure)
}

pub fn lost() -> Error {
    Error::new(ErrorKind::Device, "the GPU device is lost or destroyed: open a new backend")
}

pub fn failure(cause: impl Display) -> Error {
    Error::new(ErrorKind::Device, format!("the GPU failed: {cause}"))
}
