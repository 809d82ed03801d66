//! Gathers commands, and hands them to the device in as few submissions as it can.
//!
//! The commands of all threads, uploads included, form one sequence. So a buffer may return to its
//! pool as soon as the last command that uses it is recorded.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use accfuse_compiler::Result;
use parking_lot::Mutex;
use smallvec::SmallVec;
use wgpu::{BindGroup, Buffer, CommandEncoder, ComputePass, ComputePipeline, SubmissionIndex};

use crate::context::Context;
use crate::errors::{lost, wait};
use crate::staging::Staging;

/// A longer batch is submitted, so that the device need not wait for the end of a long call.
const MOST_COMMANDS: usize = 1024;

/// How far the host may run ahead of the device, in submissions and in transfers of the largest size.
/// Each holds memory that no budget counts.
const MOST_IN_FLIGHT: (usize, u64) = (256, 8);

pub enum Command {
    Copy {
        from: Place,
        to: Place,
        len: u64,
    },
    Dispatch {
        pipeline: ComputePipeline,
        group: BindGroup,
        immediates: SmallVec<[u32; 32]>,
        groups: [u32; 2],
    },
}

/// A buffer, and a byte of it.
pub type Place = (Buffer, u64);

/// What became of a batch, once it is submitted.
type Outcome = Arc<OnceLock<Result<SubmissionIndex>>>;

/// The latest batch that writes some memory. If that failed, the memory holds nothing, and so
/// nothing that depends on it is recorded.
#[derive(Default)]
pub struct Writer(Mutex<Option<Outcome>>);

impl Writer {
    fn outcome(&self) -> Option<Result<SubmissionIndex>> {
        self.0.lock().as_ref()?.get().cloned()
    }

    /// Fails if the batch did.
    pub fn check(&self) -> Result<()> {
        self.outcome().transpose().map(drop)
    }
}

/// The commands that are not yet submitted.
#[derive(Default)]
struct Batch {
    commands: Vec<Command>,
    outcome: Outcome,
    staging: Staging,
    /// The latest submissions, with the bytes that each took along.
    in_flight: VecDeque<(SubmissionIndex, u64)>,
}

pub struct Queue {
    queue: wgpu::Queue,
    batch: Mutex<Batch>,
}

/// Adds to the batch.
pub struct Recorder<'a> {
    context: &'a Context,
    batch: &'a mut Batch,
}

impl Recorder<'_> {
    pub fn reads(&self, memory: &Writer) -> Result<()> {
        memory.check()
    }

    pub fn writes(&self, memory: &Writer) -> Result<()> {
        memory.check()?;
        *memory.0.lock() = Some(self.batch.outcome.clone());
        Ok(())
    }

    pub fn push(&mut self, command: Command) {
        self.batch.commands.push(command);
    }

    /// Copies whole words from the host.
    pub fn upload(&mut self, mut bytes: &[u8], (buffer, mut offset): Place) -> Result<()> {
        while !bytes.is_empty() {
            let (from, len) = self.batch.staging.stage(self.context, &mut bytes)?;
            self.push(Command::Copy { from, to: (buffer.clone(), offset), len });
            offset += len;
        }
        Ok(())
    }
}

impl Queue {
    pub fn new(queue: wgpu::Queue) -> Self {
        Self { queue, batch: Mutex::default() }
    }

    /// Frees the staging buffers that are not in use.
    pub fn free_idle(&self) {
        self.batch.lock().staging.free_idle();
    }
}

impl Context {
    /// Adds commands, all to one batch.
    pub fn record(&self, commands: impl FnOnce(&mut Recorder) -> Result<()>) -> Result<()> {
        let mut batch = self.queue.batch.lock();
        commands(&mut Recorder { context: self, batch: &mut batch })?;
        // The device copies one part of a large upload while the host stages the next.
        let is_full =
            batch.commands.len() >= MOST_COMMANDS || batch.staging.bytes() >= self.limits.transfer_bytes;
        drop(batch);
        if is_full { self.submit() } else { Ok(()) }
    }

    /// Submits what has been recorded, if anything has.
    pub fn submit(&self) -> Result<()> {
        let mut batch = self.queue.batch.lock();
        if batch.commands.is_empty() {
            return Ok(());
        }
        let Batch { commands, outcome, staging, in_flight } = &mut *batch;
        let staged = staging.bytes();
        let submission = self.catching(|| {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            encode(commands, &mut encoder);
            staging.lend(|| self.queue.queue.submit([encoder.finish()]).ok_or_else(lost))
        });
        commands.clear();
        self.counters.submissions.add(1);
        in_flight.push_back((std::mem::take(outcome).get_or_init(|| submission).clone()?, staged));
        let mut staged: u64 = in_flight.iter().map(|(_, bytes)| bytes).sum();
        let mut overdue = None;
        while in_flight.len() > MOST_IN_FLIGHT.0 || staged > MOST_IN_FLIGHT.1 * self.limits.transfer_bytes {
            let Some((oldest, bytes)) = in_flight.pop_front() else { break };
            (overdue, staged) = (Some(oldest), staged - bytes);
        }
        drop(batch);
        if overdue.is_some() { wait(&self.device, overdue) } else { Ok(()) }
    }

    /// Has the device start on what writes some memory.
    pub fn submission_of(&self, memory: &Writer) -> Result<Option<SubmissionIndex>> {
        if memory.outcome().is_none() {
            self.submit()?;
        }
        memory.outcome().transpose()
    }

    /// Blocks until some memory is written.
    pub fn wait_for(&self, memory: &Writer) -> Result<()> {
        self.submission_of(memory)?.map_or(Ok(()), |submission| wait(&self.device, Some(submission)))
    }
}

/// Dispatches that follow each other share a pass, in which wgpu puts the barriers that they need.
fn encode(commands: &[Command], encoder: &mut CommandEncoder) {
    let mut open: Option<ComputePass> = None;
    for command in commands {
        match command {
            Command::Copy { from, to, len } => {
                open = None;
                encoder.copy_buffer_to_buffer(&from.0, from.1, &to.0, to.1, *len);
            }
            Command::Dispatch { pipeline, group, immediates, groups } => {
                let pass = open
                    .get_or_insert_with(|| encoder.begin_compute_pass(&Default::default()).forget_lifetime());
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, group, &[]);
                if !immediates.is_empty() {
                    pass.set_immediates(0, bytemuck::cast_slice(immediates));
                }
                pass.dispatch_workgroups(groups[0], groups[1], 1);
            }
        }
    }
}
