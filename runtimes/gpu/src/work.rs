//! Records one dispatch. If it needs more columns than there are bindings, several are packed into one
//! buffer, and are copied in before it and out after it.

use accfuse_compiler::Result;
use accfuse_compiler::ir::Memory;
use accfuse_compiler::schedule::gpu::{Binding, Dispatch, Part};
use accfuse_compiler::status::Status;
use accfuse_runtime::Lease;
use smallvec::SmallVec;

use crate::column::GpuColumn;
use crate::context::Context;
use crate::groups::Bindable;
use crate::pipeline::Pipeline;
use crate::queue::{Command, LastWrite};

/// A [`Status`] on the device.
pub struct StatusBuffer {
    buffer: Lease<Bindable>,
    last_write: LastWrite,
}

impl StatusBuffer {
    pub fn new(context: &Context, status: &Status) -> Result<Self> {
        let this = Self {
            buffer: context.small_buffer(size_of::<Status>() as u64)?,
            last_write: LastWrite::default(),
        };
        context.record(|recorder| {
            recorder.writes(&this.last_write)?;
            recorder.upload(bytemuck::bytes_of(&status.0), (this.buffer.buffer.clone(), 0))
        })?;
        Ok(this)
    }

    /// What the dispatches so far leave in it.
    pub fn read(&self, context: &Context) -> Result<Status> {
        let mut status = Status::CLEAN;
        let download = context.request(size_of::<Status>() as u64, |recorder, readable| {
            recorder.reads(&self.last_write)?;
            let (from, to) = ((self.buffer.buffer.clone(), 0), (readable.clone(), 0));
            recorder.push(Command::Copy { from, to, len: size_of::<Status>() as u64 });
            Ok(())
        })?;
        download.copy_to(context, bytemuck::bytes_of_mut(&mut status.0))?;
        Ok(status)
    }
}

/// A dispatch with its shader and its columns.
pub struct Work<'a> {
    pub pipeline: &'a Pipeline,
    pub dispatch: &'a Dispatch,
    pub columns: &'a [&'a GpuColumn],
    /// How long each unit is expected to take.
    pub unit_seconds: f64,
}

impl Work<'_> {
    /// Whether it needs a [`StatusBuffer`].
    pub fn can_fault(&self) -> bool {
        self.pipeline.bindings.contains(&Memory::Status)
    }

    pub fn record(&self, context: &Context, status: Option<&StatusBuffer>) -> Result<()> {
        let Self { pipeline, dispatch, columns, unit_seconds } = *self;
        let pack =
            |binding: &Binding| parts(binding).last().map(|last| context.storage(last.end())).transpose();
        let packs: SmallVec<[_; 4]> = dispatch.bindings.iter().map(pack).collect::<Result<_>>()?;
        let words: &[u8] = bytemuck::cast_slice(&dispatch.arguments);
        let arguments =
            (!pipeline.has_immediates).then(|| context.small_buffer(words.len() as u64)).transpose()?;
        let range = |memory: &Memory| match *memory {
            Memory::Input(k) | Memory::Output(k) => match dispatch.bindings[k as usize] {
                Binding::Piece { column, piece } => Some(columns[column].piece(piece as u64)),
                Binding::Pack(_) => packs[k as usize].as_deref().map(Bindable::whole),
            },
            _ => status.map(|status| status.buffer.whole()),
        };
        let ranges =
            pipeline.bindings.iter().filter_map(range).chain(arguments.as_deref().map(Bindable::whole));
        let command = Command::Dispatch {
            pipeline: pipeline.compute.clone(),
            group: context.bind_group(&pipeline.group_layout, ranges.collect())?,
            immediates: if pipeline.has_immediates { dispatch.arguments[..].into() } else { SmallVec::new() },
            groups: dispatch.groups,
        };
        let packed = || {
            let packs = packs.iter().zip(&dispatch.bindings);
            packs.flat_map(|(pack, binding)| {
                parts(binding).iter().filter_map(|part| Some((pack.as_deref()?, part)))
            })
        };
        let spans = |part: &Part| columns[part.column].spans(part.bytes.clone());
        context.counters.kernels_launched.add(1);
        context.record(|recorder| {
            columns.iter().try_for_each(|column| recorder.reads(&column.last_write))?;
            let written = self.written().map(|column| &columns[column].last_write);
            written
                .chain(status.map(|status| &status.last_write))
                .try_for_each(|last_write| recorder.writes(last_write))?;
            if let Some(arguments) = &arguments {
                recorder.upload(words, (arguments.buffer.clone(), 0))?;
            }
            for (pack, part) in packed().filter(|(_, part)| part.is_read) {
                spans(part).for_each(|span| recorder.push(span.copy_to(pack, part.offset)));
            }
            recorder.push(command);
            recorder.expect(unit_seconds * dispatch.units as f64);
            for (pack, part) in packed().filter(|(_, part)| part.is_written) {
                spans(part).for_each(|span| recorder.push(span.copy_from(pack, part.offset)));
            }
            Ok(())
        })
    }

    /// The columns that it writes.
    fn written(&self) -> impl Iterator<Item = usize> {
        let bindings = &self.dispatch.bindings;
        let whole = self.pipeline.bindings.iter().filter_map(|memory| match *memory {
            Memory::Output(k) => match bindings[k as usize] {
                Binding::Piece { column, .. } => Some(column),
                Binding::Pack(_) => None,
            },
            _ => None,
        });
        whole.chain(bindings.iter().flat_map(parts).filter(|part| part.is_written).map(|part| part.column))
    }
}

fn parts(binding: &Binding) -> &[Part] {
    match binding {
        Binding::Piece { .. } => &[],
        Binding::Pack(parts) => parts,
    }
}
