//! Runs the dispatches of one pass.
//!
//! Without a fault flag, a dispatch that can fault is waited for. So the first to fault is the one with
//! the lowest position, and nothing runs on what it left behind.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use accfuse_compiler::analysis::Indices;
use accfuse_compiler::kernel::Kernel;
use accfuse_compiler::schedule::gpu::{Dispatch, Launch, Schedule};
use accfuse_compiler::status::{self, Status};
use accfuse_compiler::{Error, ErrorKind, Result};
use accfuse_runtime::KernelRun;
use smallvec::SmallVec;

use crate::code::ScheduleId;
use crate::column::GpuColumn;
use crate::context::Context;
use crate::device::GpuDevice;
use crate::work::{StatusBuffer, Work};

/// A pass under way.
pub struct PassRunner<'a> {
    context: &'a Arc<Context>,
    pass: &'a KernelRun<'a, GpuDevice>,
}

impl<'a> PassRunner<'a> {
    pub fn new(context: &'a Arc<Context>, pass: &'a KernelRun<GpuDevice>) -> Self {
        Self { context, pass }
    }

    /// Runs the pass on its inputs and outputs, and gives the status of its fault if it has one.
    pub fn run(&self, columns: &[&GpuColumn]) -> Result<Option<Status>> {
        self.run_schedule(ScheduleId::Whole, &self.pass.code.schedule, self.pass.indices, columns)
            .unwrap_or_else(|| self.run_in_steps(columns))
    }

    /// Runs one schedule over the whole grid. Gives `None`, having run nothing, if it cannot be bound.
    fn run_schedule(
        &self,
        id: ScheduleId,
        schedule: &Schedule,
        indices: &Indices,
        columns: &[&GpuColumn],
    ) -> Option<Result<Option<Status>>> {
        let lens: SmallVec<[u64; 8]> = columns.iter().map(|column| column.len()).collect();
        let (arguments, most_groups) = (self.pass.arguments, self.context.limits.most_groups);
        let launch = Launch { indices, arguments, lens: &lens, most_groups };
        let workload = schedule.workload(&launch);
        let whole = schedule.dispatches(&launch, 0..workload.units)?;
        let Some(first) = whole.first() else { return Some(Ok(None)) };
        let record = |units: Range<u64>, unit_seconds| {
            if units == (0..workload.units) {
                return self.run_all(id, &whole, columns, unit_seconds);
            }
            let part = schedule.dispatches(&launch, units).ok_or_else(|| self.too_many_pieces())?;
            self.run_all(id, &part, columns, unit_seconds)
        };
        let paced = self.pass.code.pipeline(self.context, id, &first.layout);
        Some(paced.and_then(|paced| self.context.in_time_slices(&paced.pace, workload, arguments, record)))
    }

    /// The fallback for a kernel that cannot be bound as it is: several simpler steps, which pass on their
    /// results in new columns.
    fn run_in_steps(&self, columns: &[&GpuColumn]) -> Result<Option<Status>> {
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
            let outcome =
                self.run_schedule(ScheduleId::Step(number), &step.schedule, &step.indices, &columns);
            if let Some(fault) = outcome.ok_or_else(|| self.too_many_pieces())?? {
                return Ok(Some(fault));
            }
        }
        Ok(None)
    }

    fn too_many_pieces(&self) -> Error {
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
        &self,
        id: ScheduleId,
        dispatches: &[Dispatch],
        columns: &[&GpuColumn],
        unit_seconds: f64,
    ) -> Result<Option<Status>> {
        for dispatch in dispatches {
            let paced = self.pass.code.pipeline(self.context, id, &dispatch.layout)?;
            let work = Work { pipeline: &paced.pipeline, dispatch, columns, unit_seconds };
            if !work.can_fault() {
                work.record(self.context, None)?;
                continue;
            }
            // A step is waited for, since a later one might loop for ever on what a fault leaves behind.
            if let (Some(fault_flag), ScheduleId::Whole) = (self.pass.fault_flag, id)
                && !self.pass.code.schedule.loops_on_its_state()
            {
                fault_flag.record(self.context, &work)?;
                continue;
            }
            let status = self.wait_for(&work, &Status::CLEAN)?;
            if status.has_fault() {
                let diagnostic = (self.pass.diagnostic)()?.pipeline(self.context, id, &dispatch.layout)?;
                return self.wait_for(&Work { pipeline: &diagnostic.pipeline, ..work }, &status).map(Some);
            }
        }
        Ok(None)
    }

    /// Runs a dispatch that starts from `status`, waits for it, and gives the status that it leaves.
    fn wait_for(&self, work: &Work, status: &Status) -> Result<Status> {
        let buffer = StatusBuffer::new(self.context, status)?;
        work.record(self.context, Some(&buffer))?;
        let status = buffer.read(self.context)?;
        if status.0[status::EXHAUSTED as usize] != 0 {
            let message = "a loop ran too long for this software GPU driver, which cuts the loops of a kernel \
                short after 65,535 iterations in all: use the CPU or a hardware GPU";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(status)
    }
}

/// The status that the dispatches of a call share, while one of them may yet write it.
#[derive(Default)]
pub struct FaultFlag(RefCell<Option<StatusBuffer>>);

impl FaultFlag {
    fn record(&self, context: &Context, work: &Work) -> Result<()> {
        let mut buffer = self.0.borrow_mut();
        if buffer.is_none() {
            *buffer = Some(StatusBuffer::new(context, &Status::CLEAN)?);
        }
        work.record(context, buffer.as_ref())
    }

    pub fn take(&self, context: &Context) -> Result<bool> {
        self.0.take().map_or(Ok(false), |buffer| Ok(buffer.read(context)? != Status::CLEAN))
    }
}
