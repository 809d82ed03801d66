//! Exchanges buffers with the user's own wgpu code, without a copy.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use accfuse_compiler::fault::byte_count;
use accfuse_compiler::ir::Type;
use accfuse_compiler::{Error, ErrorKind, Result};
use accfuse_runtime::{Column, Executor, Input, Runtime};
use wgpu::{Buffer, BufferUsages};

use crate::column::{GpuColumn, room};
use crate::context::Context;
use crate::device::GpuDevice;

fn context_of(runtime: &dyn Runtime) -> Result<&Arc<Context>> {
    match (runtime as &dyn Any).downcast_ref::<Executor<GpuDevice>>() {
        Some(executor) => Ok(&executor.device().context),
        None => {
            let message = format!("only a GPU backend has wgpu buffers, and this is {}", runtime.name());
            Err(Error::new(ErrorKind::Unsupported, message))
        }
    }
}

/// The column of the first `len` elements of a buffer on the backend's device.
pub fn wrap(runtime: &dyn Runtime, ty: Type, len: u64, buffer: Buffer) -> Result<Arc<Column>> {
    let (context, usage) = (context_of(runtime)?, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    if !buffer.usage().contains(usage) {
        let message =
            format!("the buffer needs the usages STORAGE and COPY_SRC, but has {:?}", buffer.usage());
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    byte_count(ty, len)?;
    let (needed, size) = (room(ty, len), buffer.size());
    if size < needed {
        let message = format!(
            "{len} elements need a buffer of {needed} bytes, since shaders read 16 at a time, but it has {size}"
        );
        return Err(Error::new(ErrorKind::ShapeMismatch, message));
    }
    Ok(Column::on_device(Arc::new(GpuColumn::wrap(context, ty, len, buffer))))
}

/// The buffer of a column on the backend's device. What writes it has been submitted.
pub fn share(runtime: &dyn Runtime, ty: Type, column: &Arc<Column>) -> Result<Buffer> {
    let context = context_of(runtime)?;
    let copy = GpuColumn::of(context, ty, &Input::Shared(Cow::Borrowed(column)))?;
    context.submission_of(&copy.last_write)?;
    copy.share().ok_or_else(|| {
        let (len, most) = (copy.len(), context.limits.gpu().piece_len(ty));
        let message =
            format!("the array has {len} elements, but on this GPU one buffer holds at most {most}");
        Error::new(ErrorKind::Unsupported, message)
    })
}
