//! A column on the device: a list of pieces, each a buffer that fits one binding.

use std::ops::Range;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::ir::Type;
use accfuse_runtime::{DeviceColumn, HostBuffer, Input, Lease};
use wgpu::{Buffer, SubmissionIndex};

use crate::context::Context;

/// Elements in device memory.
pub struct GpuColumn {
    context: Arc<Context>,
    ty: Type,
    len: u64,
    /// An empty column has room for one element, which a kernel may load.
    pieces: Vec<Lease<Buffer>>,
    /// The last submission that writes it, unless that is known to be done or is an upload.
    pub ready: Option<SubmissionIndex>,
}

impl GpuColumn {
    /// Room for `len` elements.
    pub fn allocate(context: &Arc<Context>, ty: Type, len: u64) -> Result<Self> {
        let (bytes, piece_bytes) = (len.max(1) * u64::from(ty.bytes()), piece_bytes(context, ty));
        context.check_room(bytes)?;
        let piece = |k: u64| context.storage(piece_bytes.min(bytes - k * piece_bytes));
        match (0..bytes.div_ceil(piece_bytes)).map(piece).collect() {
            Ok(pieces) => Ok(Self { context: context.clone(), ty, len, pieces, ready: None }),
            // The pieces so far may be all the memory that the device has.
            Err(error) => context.free_idle().and(Err(error)),
        }
    }

    /// A copy of elements on the host.
    pub fn upload(context: &Arc<Context>, ty: Type, bytes: &[u8]) -> Result<Self> {
        let column = Self::allocate(context, ty, bytes.len() as u64 / u64::from(ty.bytes()))?;
        let (words, rest) = bytes.split_at(bytes.len() / 4 * 4);
        let mut last_word = [0; 4];
        last_word[..rest.len()].copy_from_slice(rest);
        let mut start = 0;
        let last_word = (!rest.is_empty()).then_some(&last_word[..]);
        for chunk in words.chunks(context.limits.transfer_bytes as usize).chain(last_word) {
            for span in column.spans(start..start + chunk.len() as u64) {
                context.write(span.piece, span.within, &chunk[span.after as usize..][..span.len as usize])?;
            }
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
        Arc::ptr_eq(&self.context, context) && self.ty.bytes() == ty.bytes()
    }

    /// The number of its elements.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// The buffer of one piece.
    pub fn piece(&self, number: usize) -> &Buffer {
        &self.pieces[number]
    }

    /// A range of its bytes, cut at the edges of the pieces.
    pub fn spans(&self, bytes: Range<u64>) -> impl Iterator<Item = Span<'_>> {
        let piece_bytes = piece_bytes(&self.context, self.ty);
        (bytes.start / piece_bytes..bytes.end.div_ceil(piece_bytes)).map(move |k| {
            let (start, end) = (bytes.start.max(k * piece_bytes), bytes.end.min((k + 1) * piece_bytes));
            Span {
                piece: self.piece(k as usize),
                within: start % piece_bytes,
                after: start - bytes.start,
                len: end - start,
            }
        })
    }
}

/// The bytes of a range that lie in one piece.
pub struct Span<'a> {
    pub piece: &'a Buffer,
    /// Where they start in the piece.
    pub within: u64,
    /// How many of the range come before them.
    pub after: u64,
    pub len: u64,
}

fn piece_bytes(context: &Context, ty: Type) -> u64 {
    context.limits.gpu().piece_len(ty) * u64::from(ty.bytes())
}

impl DeviceColumn for GpuColumn {
    fn wait(&self) -> Result<()> {
        if self.ready.is_some() { self.context.wait(self.ready.clone()) } else { Ok(()) }
    }

    fn size(&self) -> u64 {
        self.len * u64::from(self.ty.bytes())
    }

    fn download(&self) -> Result<HostBuffer> {
        let (context, bytes) = (&self.context, self.size());
        let mut copy = context.host.allocate(bytes as usize)?;
        let mut start = 0;
        for chunk in copy.bytes_mut().chunks_mut(context.limits.transfer_bytes as usize) {
            let end = start + (chunk.len() as u64).next_multiple_of(4);
            context.read(chunk, |encoder, readable| {
                for span in self.spans(start..end) {
                    encoder.copy_buffer_to_buffer(span.piece, span.within, readable, span.after, span.len);
                }
            })?;
            start = end;
        }
        context.counters.bytes_downloaded.add(bytes);
        Ok(copy)
    }

    fn is_stranded(&self) -> bool {
        self.context.is_closed()
    }
}
