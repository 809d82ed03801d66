//! Reads a pooled buffer on the host, once the commands that write it are done.

use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use accfuse_compiler::Result;
use accfuse_runtime::Lease;
use wgpu::wgc::SubmissionIndex;
use wgpu::{BufferAsyncError, MapMode};

use crate::context::Context;
use crate::errors::{failure, lost, poll};
use crate::groups::Bindable;

/// A buffer that is mapped, or about to be.
pub struct Mapping {
    /// Taken once it is unmapped.
    buffer: Option<Lease<Bindable>>,
    answer: Receiver<Result<(), BufferAsyncError>>,
}

/// Bytes on their way to the host.
pub struct Download {
    pub submission: Option<SubmissionIndex>,
    pub mapping: Mapping,
}

impl Download {
    /// Waits for them, and for no later work.
    pub fn copy_to(self, context: &Context, bytes: &mut [u8]) -> Result<()> {
        context.wait(self.submission)?;
        self.mapping.read(context, |mapped| bytes.copy_from_slice(&mapped[..bytes.len()]))
    }
}

impl Mapping {
    /// Asks for a buffer whose commands have all been submitted.
    pub fn request(context: &Context, buffer: Lease<Bindable>) -> Result<Self> {
        let (sender, answer) = channel();
        context.catching(|| {
            buffer.map_async(MapMode::Read, .., move |outcome| _ = sender.send(outcome));
            Ok(Self { buffer: Some(buffer), answer })
        })
    }

    /// Shows the bytes to `read`, and gives the buffer back to its pool. Wait for its commands first.
    pub fn read<T>(mut self, context: &Context, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        // The wait of another thread may be the one that delivers the answer.
        loop {
            match self.answer.recv_timeout(Duration::from_millis(1)) {
                Ok(Ok(())) => break,
                Err(RecvTimeoutError::Timeout) => poll(&context.device, None)?,
                _ => return Err(lost()),
            }
        }
        let buffer = self.buffer.take().expect("it is read once");
        context.catching(|| {
            let value = buffer.get_mapped_range(..).map(|mapped| read(&mapped)).map_err(failure);
            buffer.unmap();
            value
        })
    }
}

impl Drop for Mapping {
    /// No command may use a buffer that is still mapped, so its pool must not get it back.
    fn drop(&mut self) {
        self.buffer.iter().for_each(Lease::retire);
    }
}
