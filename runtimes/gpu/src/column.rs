//! A column on the device: a list of pieces, each of which fits one binding.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::ir::Type;
use accfuse_runtime::{DeviceColumn, HostBuffer, Input, Job, Lease};
use wgpu::Buffer;

use crate::context::Context;
use crate::groups::{Bindable, BufferRange};
use crate::limits::BUFFER_ALIGNMENT;
use crate::queue::{BufferOffset, Command, LastWrite};

const CHUNKS_IN_FLIGHT: usize = 4;

/// Elements in device memory.
pub struct GpuColumn {
    context: Arc<Context>,
    ty: Type,
    len: u64,
    memory: Memory,
    pub last_write: LastWrite,
}

/// An empty column has room for one element, which a kernel may load.
enum Memory {
    /// A buffer for each piece.
    Pooled(Vec<Lease<Bindable>>),
    /// The user's buffer, which has the pieces end to end.
    Wrapped(Bindable),
}

/// The bytes that a buffer needs for `len` elements.
pub fn room(ty: Type, len: u64) -> u64 {
    (len.max(1) * u64::from(ty.bytes())).next_multiple_of(BUFFER_ALIGNMENT)
}

impl GpuColumn {
    fn new(context: &Arc<Context>, ty: Type, len: u64, memory: Memory) -> Self {
        Self { context: context.clone(), ty, len, memory, last_write: LastWrite::default() }
    }

    /// Room for `len` elements.
    pub fn allocate(context: &Arc<Context>, ty: Type, len: u64) -> Result<Self> {
        let (bytes, piece_bytes) = (len.max(1) * u64::from(ty.bytes()), piece_bytes(context, ty));
        context.check_room(bytes)?;
        let piece = |k: u64| context.storage(piece_bytes.min(bytes - k * piece_bytes));
        match (0..bytes.div_ceil(piece_bytes)).map(piece).collect() {
            Ok(pieces) => Ok(Self::new(context, ty, len, Memory::Pooled(pieces))),
            // The pieces so far may be all the memory that the device has.
            Err(error) => context.free_idle().and(Err(error)),
        }
    }

    /// The first `len` elements of a buffer that has [`room`] for them.
    pub fn wrap(context: &Arc<Context>, ty: Type, len: u64, buffer: Buffer) -> Self {
        Self::new(context, ty, len, Memory::Wrapped(Bindable { buffer, groups: context.groups.clone() }))
    }

    /// A copy of elements on the host.
    pub fn upload(context: &Arc<Context>, ty: Type, bytes: &[u8]) -> Result<Self> {
        let _span = tracing::info_span!(target: "accfuse", "upload", bytes = bytes.len()).entered();
        let column = Self::allocate(context, ty, bytes.len() as u64 / u64::from(ty.bytes()))?;
        let (words, rest) = bytes.split_at(bytes.len() / 4 * 4);
        let mut last_word = [0; 4];
        last_word[..rest.len()].copy_from_slice(rest);
        let mut start = 0;
        let last_word = (!rest.is_empty()).then_some(&last_word[..]);
        for chunk in words.chunks(context.limits.transfer_bytes as usize).chain(last_word) {
            context.record(|recorder| {
                recorder.writes(&column.last_write)?;
                column.spans(start..start + chunk.len() as u64).try_for_each(|span| {
                    recorder.upload(&chunk[span.skipped as usize..][..span.len as usize], span.place)
                })
            })?;
            start += chunk.len() as u64;
        }
        context.counters.bytes_uploaded.add(bytes.len() as u64);
        Ok(column)
    }

    /// An input on this device. An array keeps the copy for later calls.
    pub fn of(context: &Arc<Context>, ty: Type, input: &Input) -> Result<Arc<Self>> {
        let upload = |bytes: &[u8]| Self::upload(context, ty, bytes);
        match input {
            Input::Shared(column) => column.device_copy(|copy: &Self| copy.serves(context, ty), upload),
            Input::Borrowed(bytes) => upload(bytes).map(Arc::new),
        }
    }

    /// Whether it is on this device, in the pieces that elements of `ty` have.
    pub fn serves(&self, context: &Arc<Context>, ty: Type) -> bool {
        Arc::ptr_eq(&self.context, context)
            && self.ty.bytes() == ty.bytes()
            && self.last_write.check().is_ok()
    }

    /// Whether the user has no handle to any of its buffers, so that it may be overwritten.
    pub fn is_private(&self) -> bool {
        matches!(&self.memory, Memory::Pooled(pieces) if !pieces[0].is_retired())
    }

    /// Its buffer, if it has just one. The backend will never write that again.
    pub fn share(&self) -> Option<Buffer> {
        match &self.memory {
            Memory::Wrapped(whole) => Some(whole.buffer.clone()),
            Memory::Pooled(pieces) => (pieces.len() == 1).then(|| {
                pieces[0].retire();
                pieces[0].buffer.clone()
            }),
        }
    }

    /// The number of its elements.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// What to bind for one piece.
    pub fn piece(&self, number: u64) -> BufferRange {
        match &self.memory {
            Memory::Pooled(pieces) => pieces[number as usize].whole(),
            Memory::Wrapped(whole) => {
                let piece_bytes = piece_bytes(&self.context, self.ty);
                let end = room(self.ty, self.len).min((number + 1) * piece_bytes);
                BufferRange { buffer: whole.buffer.clone(), bytes: number * piece_bytes..end }
            }
        }
    }

    /// A range of its bytes, cut at the edges of the pieces.
    pub fn spans(&self, bytes: Range<u64>) -> impl Iterator<Item = Span> {
        let piece_bytes = piece_bytes(&self.context, self.ty);
        (bytes.start / piece_bytes..bytes.end.div_ceil(piece_bytes)).map(move |k| {
            let (start, end) = (bytes.start.max(k * piece_bytes), bytes.end.min((k + 1) * piece_bytes));
            let piece = self.piece(k);
            let place = (piece.buffer, piece.bytes.start + start % piece_bytes);
            Span { place, skipped: start - bytes.start, len: end - start }
        })
    }
}

/// The bytes of a range that lie in one piece.
pub struct Span {
    /// Where they start.
    pub place: BufferOffset,
    /// How many of the range come before them.
    pub skipped: u64,
    pub len: u64,
}

impl Span {
    /// Copies it to a buffer that has the whole range from `start` on.
    pub fn copy_to(self, buffer: &Buffer, start: u64) -> Command {
        Command::Copy { from: self.place, to: (buffer.clone(), start + self.skipped), len: self.len }
    }

    /// Copies it from a buffer that has the whole range from `start` on.
    pub fn copy_from(self, buffer: &Buffer, start: u64) -> Command {
        Command::Copy { from: (buffer.clone(), start + self.skipped), to: self.place, len: self.len }
    }
}

fn piece_bytes(context: &Context, ty: Type) -> u64 {
    context.limits.gpu().piece_len(ty) * u64::from(ty.bytes())
}

impl DeviceColumn for GpuColumn {
    fn wait(&self) -> Result<()> {
        self.context.wait_for(&self.last_write)
    }

    fn size(&self) -> u64 {
        self.len * u64::from(self.ty.bytes())
    }

    fn download(&self, Range { start, end }: Range<u64>) -> Result<HostBuffer> {
        let (context, bytes) = (&self.context, end - start);
        let _span = tracing::info_span!(target: "accfuse", "download", bytes).entered();
        let mut copy = context.host.allocate(bytes as usize)?;
        // The device copies the next chunks while the host takes one.
        let chunk_bytes =
            (context.limits.transfer_bytes / CHUNKS_IN_FLIGHT as u64).next_multiple_of(BUFFER_ALIGNMENT);
        let mut requests = (start..end).step_by(chunk_bytes as usize).map(|start| {
            let len = chunk_bytes.min(end - start).next_multiple_of(4);
            context.request(len, |recorder, readable| {
                recorder.reads(&self.last_write)?;
                self.spans(start..start + len).for_each(|span| recorder.push(span.copy_to(readable, 0)));
                Ok(())
            })
        });
        let mut in_flight = VecDeque::new();
        for chunk in copy.bytes_mut().chunks_mut(chunk_bytes as usize) {
            for download in requests.by_ref().take(CHUNKS_IN_FLIGHT - in_flight.len()) {
                in_flight.push_back(download?);
            }
            in_flight.pop_front().expect("each chunk is requested").copy_to(context, chunk)?;
        }
        context.counters.bytes_downloaded.add(bytes);
        Ok(copy)
    }

    fn in_background(&self, job: Job) -> Result<()> {
        self.context.background.spawn(job)
    }

    fn is_stranded(&self) -> bool {
        self.context.is_closed() || self.last_write.check().is_err()
    }
}
