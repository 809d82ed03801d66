//! The buffers through which bytes go to the device, each used again once the device is done with it.
//!
//! wgpu's `StagingBelt` does the same, but panics when the device is lost or out of memory.

use std::sync::Arc;

use accfuse_compiler::Result;
use parking_lot::Mutex;
use wgpu::{Buffer, BufferUsages, MapMode};

use crate::context::Context;
use crate::errors::lost;
use crate::limits::BUFFER_ALIGNMENT;
use crate::queue::BufferOffset;

/// A batch with any upload holds a whole chunk, and a large one takes a command for each.
const CHUNK_BYTES: u64 = 1 << 18;

#[derive(Default)]
pub struct Staging {
    /// The chunks of the batch, all mapped.
    filled: Vec<Buffer>,
    /// The bytes that are left in the last of them.
    room: u64,
    idle: Arc<Mutex<Vec<Buffer>>>,
}

impl Staging {
    /// Takes as many words from the start of `bytes` as fit one chunk, and says where they are.
    pub fn stage(&mut self, context: &Context, bytes: &mut &[u8]) -> Result<(BufferOffset, u64)> {
        let size = CHUNK_BYTES.min(context.limits.transfer_bytes / 4).next_multiple_of(BUFFER_ALIGNMENT);
        if self.room == 0 {
            let idle = self.idle.lock().pop();
            let usage = BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC;
            self.filled.push(idle.map_or_else(|| context.create_buffer(size, usage), Ok)?);
            self.room = size;
        }
        let chunk = &self.filled[self.filled.len() - 1];
        let (start, len) = (size - self.room, self.room.min(bytes.len() as u64));
        let (taken, rest) = bytes.split_at(len as usize);
        // Only the loss of the device unmaps a chunk.
        chunk.get_mapped_range_mut(start..start + len).map_err(|_| lost())?.copy_from_slice(taken);
        (*bytes, self.room) = (rest, self.room - len.next_multiple_of(BUFFER_ALIGNMENT));
        Ok(((chunk.clone(), start), len))
    }

    /// The memory that the batch holds.
    pub fn bytes(&self) -> u64 {
        self.filled.iter().map(Buffer::size).sum()
    }

    /// Gives the chunks of the batch to the device, for the commands that `submit` submits.
    pub fn lend<T>(&mut self, context: &Context, submit: impl FnOnce() -> Result<T>) -> Result<T> {
        let chunks = std::mem::take(&mut self.filled);
        self.room = 0;
        if chunks.is_empty() {
            return submit();
        }
        context.catching(|| {
            chunks.iter().for_each(Buffer::unmap);
            let submission = submit()?;
            for chunk in chunks {
                let (idle, mapped) = (Arc::downgrade(&self.idle), chunk.clone());
                chunk.map_async(MapMode::Write, .., move |outcome| {
                    if let (Ok(()), Some(idle)) = (outcome, idle.upgrade()) {
                        idle.lock().push(mapped);
                    }
                });
            }
            Ok(submission)
        })
    }

    /// Frees the idle chunks, and those in flight once they come back.
    pub fn free_idle(&mut self) {
        self.idle = Arc::default();
    }
}
