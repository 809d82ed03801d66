//! Runs the dispatches of one pass, each as one submission.
//!
//! A dispatch that can fault is waited for, so the first to fault is the one with the lowest
//! position, and nothing runs on what it left behind. The others are only queued.

use std::sync::Arc;

use accfuse_compiler::analysis::Indices;
use accfuse_compiler::ir::Memory;
use accfuse_compiler::kernel::Kernel;
use accfuse_compiler::schedule::gpu::{Binding, Dispatch, Launch, Part, Schedule};
use accfuse_compiler::status::{self, Status};
use accfuse_compiler::{Error, ErrorKind, Result};
use accfuse_runtime::{Lease, Pass};
use smallvec::SmallVec;
use wgpu::{Buffer, CommandEncoder, SubmissionIndex};

use crate::code::{Pipeline, Shader};
use crate::column::GpuColumn;
use crate::context::Context;
use crate::device::GpuDevice;

/// A pass under way.
pub struct Runner<'a> {
    context: &'a Arc<Context>,
    pass: &'a Pass<'a, GpuDevice>,
    /// The last submission, if nothing has waited for it.
    pub pending: Option<SubmissionIndex>,
}

impl<'a> Runner<'a> {
    pub fn new(context: &'a Arc<Context>, pass: &'a Pass<GpuDevice>) -> Self {
        Self { context, pass, pending: None }
    }

    /// Runs the pass on its inputs and outputs, and gives the record of its fault if it has one.
    pub fn run(&mut self, columns: &[&GpuColumn]) -> Result<Option<Status>> {
        match self.cut(&self.pass.code.schedule, self.pass.indices, columns) {
            Some(dispatches) => self.run_all(Shader::Whole, &dispatches, columns),
            None => self.run_loosely(columns),
        }
    }

    fn cut(&self, schedule: &Schedule, indices: &Indices, columns: &[&GpuColumn]) -> Option<Vec<Dispatch>> {
        let lens: SmallVec<[u64; 8]> = columns.iter().map(|column| column.len()).collect();
        let most_groups = self.context.limits.most_groups;
        schedule.dispatches(&Launch { indices, arguments: self.pass.arguments, lens: &lens, most_groups })
    }

    fn run_loosely(&mut self, columns: &[&GpuColumn]) -> Result<Option<Status>> {
        let (code, arguments) = (self.pass.code, self.pass.arguments);
        let positions = arguments[Kernel::ROWS] * arguments[Kernel::COLUMNS];
        let allocate = |ty| {
            accfuse_compiler::fault::byte_count(ty, positions)?;
            GpuColumn::allocate(self.context, ty, positions)
        };
        let operands = code.schedule.operand_types().map(allocate).collect::<Result<Vec<_>>>()?;
        let all: Vec<&GpuColumn> = columns.iter().copied().chain(&operands).collect();
        for (number, step) in code.steps().iter().enumerate() {
            let columns: Vec<&GpuColumn> = step.columns.iter().map(|&column| all[column]).collect();
            let dispatches =
                self.cut(&step.schedule, &step.indices, &columns).ok_or_else(|| self.scattered())?;
            if let Some(fault) = self.run_all(Shader::Step(number), &dispatches, &columns)? {
                return Ok(Some(fault));
            }
        }
        Ok(None)
    }

    fn scattered(&self) -> Error {
        let limits = &self.context.limits;
        let message = format!(
            "a gather whose indices depend on data may reach more pieces of its arrays than this GPU can bind: \
             a kernel has {} bindings of {} bytes",
            limits.target.max_columns,
            limits.gpu().binding_bytes
        );
        Error::new(ErrorKind::Unsupported, message)
    }

    fn run_all(
        &mut self,
        shader: Shader,
        dispatches: &[Dispatch],
        columns: &[&GpuColumn],
    ) -> Result<Option<Status>> {
        for dispatch in dispatches {
            let pipeline = self.pass.code.pipeline(self.context, shader, &dispatch.layout)?;
            let status = self.run_one(&pipeline, dispatch, columns, Status::CLEAN)?;
            if status.has_fault() {
                let diagnostic =
                    (self.pass.diagnostic)()?.pipeline(self.context, shader, &dispatch.layout)?;
                return self.run_one(&diagnostic, dispatch, columns, status).map(Some);
            }
        }
        Ok(None)
    }

    /// Gives `status` as the shader leaves it.
    fn run_one(
        &mut self,
        pipeline: &Pipeline,
        dispatch: &Dispatch,
        columns: &[&GpuColumn],
        mut status: Status,
    ) -> Result<Status> {
        let context = self.context;
        let work = Work::new(context, pipeline, dispatch, columns, &status)?;
        let Some(record) = &work.status else {
            self.pending = Some(context.submit(|encoder| work.encode(&context.device, encoder))?);
            return Ok(status);
        };
        context.read(bytemuck::bytes_of_mut(&mut status.0), |encoder, readable| {
            work.encode(&context.device, encoder);
            encoder.copy_buffer_to_buffer(record, 0, readable, 0, size_of::<Status>() as u64);
        })?;
        self.pending = None;
        if status.0[status::EXHAUSTED as usize] != 0 {
            let message = "a loop ran too long for this software GPU driver, which cuts the loops of a kernel \
                short after 65,535 iterations in all: use the CPU or a hardware GPU";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(status)
    }
}

fn parts(binding: &Binding) -> &[Part] {
    match binding {
        Binding::Piece { .. } => &[],
        Binding::Pack(parts) => parts,
    }
}

/// A dispatch with its buffers.
pub struct Work<'a> {
    pipeline: &'a Pipeline,
    dispatch: &'a Dispatch,
    columns: &'a [&'a GpuColumn],
    /// For each of the dispatch's bindings, its buffer if it is a pack.
    packs: SmallVec<[Option<Lease<Buffer>>; 4]>,
    status: Option<Lease<Buffer>>,
    arguments: Option<Lease<Buffer>>,
}

impl<'a> Work<'a> {
    pub fn new(
        context: &Context,
        pipeline: &'a Pipeline,
        dispatch: &'a Dispatch,
        columns: &'a [&'a GpuColumn],
        status: &Status,
    ) -> Result<Self> {
        let pack =
            |binding: &Binding| parts(binding).last().map(|last| context.storage(last.end())).transpose();
        let work = Self {
            pipeline,
            dispatch,
            columns,
            packs: dispatch.bindings.iter().map(pack).collect::<Result<_>>()?,
            status: pipeline
                .bindings
                .contains(&Memory::Status)
                .then(|| context.record(&status.0))
                .transpose()?,
            arguments: (!pipeline.has_immediates).then(|| context.record(&dispatch.arguments)).transpose()?,
        };
        context.counters.kernels_launched.add(1);
        Ok(work)
    }

    pub fn encode(&self, device: &wgpu::Device, encoder: &mut CommandEncoder) {
        for (pack, part) in self.packed().filter(|(_, part)| part.is_read) {
            for span in self.columns[part.column].spans(part.bytes.clone()) {
                encoder.copy_buffer_to_buffer(
                    span.piece,
                    span.within,
                    pack,
                    part.offset + span.after,
                    span.len,
                );
            }
        }
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline.compute);
        pass.set_bind_group(0, &self.bind_group(device), &[]);
        if self.pipeline.has_immediates {
            pass.set_immediates(0, bytemuck::cast_slice(&self.dispatch.arguments));
        }
        pass.dispatch_workgroups(self.dispatch.groups[0], self.dispatch.groups[1], 1);
        drop(pass);
        for (pack, part) in self.packed().filter(|(_, part)| part.is_written) {
            for span in self.columns[part.column].spans(part.bytes.clone()) {
                encoder.copy_buffer_to_buffer(
                    pack,
                    part.offset + span.after,
                    span.piece,
                    span.within,
                    span.len,
                );
            }
        }
    }

    /// Each part of each pack.
    fn packed(&self) -> impl Iterator<Item = (&Buffer, &Part)> {
        let packs = self.packs.iter().zip(&self.dispatch.bindings);
        packs.flat_map(|(pack, binding)| {
            parts(binding).iter().filter_map(|part| Some((pack.as_deref()?, part)))
        })
    }

    fn bind_group(&self, device: &wgpu::Device) -> wgpu::BindGroup {
        let buffer = |memory: &Memory| match *memory {
            Memory::Input(k) | Memory::Output(k) => match self.dispatch.bindings[k as usize] {
                Binding::Piece { column, piece } => Some(self.columns[column].piece(piece)),
                Binding::Pack(_) => self.packs[k as usize].as_deref(),
            },
            _ => self.status.as_deref(),
        };
        let buffers = self.pipeline.bindings.iter().filter_map(buffer).chain(self.arguments.as_deref());
        let entries: SmallVec<[_; 8]> = (buffers.zip(0..))
            .map(|(buffer, binding)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() })
            .collect();
        let layout = &self.pipeline.group_layout;
        device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
    }
}
