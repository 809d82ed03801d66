//! Gathers commands, and hands them to the device in as few submissions as it can.
//!
//! The commands of all threads, uploads included, form one sequence. So a buffer may return to its
//! pool as soon as the last command that uses it is recorded.

use std::collections::VecDeque;
use std::mem::discriminant;
use std::sync::{Arc, OnceLock};

use accfuse_compiler::Result;
use parking_lot::Mutex;
use smallvec::SmallVec;
use wgpu::wgc::SubmissionIndex;
use wgpu::{BindGroup, Buffer, CommandEncoder, ComputePipeline};

use crate::context::Context;
use crate::errors::{poll, submit};
use crate::staging::Staging;

/// A longer batch is submitted, so that the device need not wait for the end of a long call.
const MOST_COMMANDS: usize = 1024;

/// How far the host may run ahead of the device: in submissions, and in staged uploads of the largest size.
/// Both hold memory that no budget counts.
const MOST_IN_FLIGHT: (usize, u64) = (256, 8);

#[derive(Clone)]
pub enum Command {
    Copy {
        from: BufferOffset,
        to: BufferOffset,
        len: u64,
    },
    Dispatch {
        pipeline: ComputePipeline,
        group: BindGroup,
        immediates: SmallVec<[u32; 32]>,
        groups: [u32; 2],
    },
}

/// Splits commands into compute passes and runs of copies.
pub fn runs(commands: &[Command]) -> impl Iterator<Item = &[Command]> {
    commands.chunk_by(|a, b| discriminant(a) == discriminant(b))
}

/// A buffer, and an offset into it in bytes.
pub type BufferOffset = (Buffer, u64);

/// What became of a batch, once it is submitted.
type Outcome = Arc<OnceLock<Result<SubmissionIndex>>>;

/// The latest batch that writes some memory. If that failed, the memory holds nothing useful, and any
/// command that depends on it is refused.
#[derive(Default)]
pub struct LastWrite(Mutex<Option<Outcome>>);

impl LastWrite {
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
    /// How long the device is expected to take over the commands.
    seconds: f64,
    /// A run of the next submission that the device is not to get, as if it had failed silently.
    #[cfg(test)]
    dropped_run: Option<usize>,
    /// The latest submissions, with the bytes that each has staged.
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
    pub fn reads(&self, memory: &LastWrite) -> Result<()> {
        memory.check()
    }

    pub fn writes(&self, memory: &LastWrite) -> Result<()> {
        memory.check()?;
        *memory.0.lock() = Some(self.batch.outcome.clone());
        Ok(())
    }

    pub fn push(&mut self, command: Command) {
        self.batch.commands.push(command);
    }

    /// Notes that the commands so far will take the device this much longer.
    pub fn expect(&mut self, seconds: f64) {
        self.batch.seconds += seconds;
    }

    /// Copies whole words from the host.
    pub fn upload(&mut self, mut bytes: &[u8], (buffer, mut offset): BufferOffset) -> Result<()> {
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

    #[cfg(test)]
    pub fn drop_run(&self, number: usize) {
        self.batch.lock().dropped_run = Some(number);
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
        // A watchdog times a submission as a whole.
        let is_long = batch.seconds > self.limits.time_slice.seconds;
        drop(batch);
        if is_full || is_long { self.submit() } else { Ok(()) }
    }

    /// Submits what has been recorded, if anything has.
    pub fn submit(&self) -> Result<()> {
        let mut batch = self.queue.batch.lock();
        if batch.commands.is_empty() {
            return Ok(());
        }
        #[cfg(test)]
        let dropped_run = batch.dropped_run.take();
        let Batch { commands, outcome, staging, seconds, in_flight, .. } = &mut *batch;
        let staged = staging.bytes();
        let send = |commands: &[Command]| {
            let runs = runs(commands);
            #[cfg(test)]
            let runs = runs.enumerate().filter(|run| Some(run.0) != dropped_run).map(|run| run.1);
            self.catching(|| {
                let mut encoder = self.device.create_command_encoder(&Default::default());
                runs.for_each(|run| encode(run, &mut encoder));
                submit(&self.queue.queue, &encoder.finish())
            })
        };
        let submission = staging.lend(self, || match &self.marks {
            Some(marks) => marks.submit(self, commands, send),
            None => send(commands),
        });
        commands.clear();
        *seconds = 0.0;
        self.counters.submissions.add(1);
        in_flight.push_back((std::mem::take(outcome).get_or_init(|| submission).clone()?, staged));
        let mut staged: u64 = in_flight.iter().map(|(_, bytes)| bytes).sum();
        let mut overdue = None;
        while in_flight.len() > MOST_IN_FLIGHT.0 || staged > MOST_IN_FLIGHT.1 * self.limits.transfer_bytes {
            let Some((oldest, bytes)) = in_flight.pop_front() else { break };
            (overdue, staged) = (Some(oldest), staged - bytes);
        }
        drop(batch);
        if overdue.is_some() { self.wait(overdue) } else { Ok(()) }
    }

    /// Blocks until a submission, or else the latest, is done. Fails unless all up to it have run.
    pub fn wait(&self, submission: Option<SubmissionIndex>) -> Result<()> {
        let Some(marks) = &self.marks else { return poll(&self.device, submission) };
        let last = submission.unwrap_or_else(|| marks.latest_submission());
        poll(&self.device, submission).and_then(|()| marks.check(self, last))
    }

    /// Submits what has been recorded, and blocks until all is done.
    pub fn finish(&self) -> Result<()> {
        self.submit().and_then(|()| self.wait(None))
    }

    /// The submission that writes some memory, if any. If that batch is still being recorded, it is
    /// submitted now.
    pub fn submission_of(&self, memory: &LastWrite) -> Result<Option<SubmissionIndex>> {
        if memory.outcome().is_none() {
            self.submit()?;
        }
        memory.outcome().transpose()
    }

    /// Blocks until some memory is written.
    pub fn wait_for(&self, memory: &LastWrite) -> Result<()> {
        self.submission_of(memory)?.map_or(Ok(()), |submission| self.wait(Some(submission)))
    }
}

/// The dispatches of a run share a pass, in which wgpu puts the barriers that they need.
fn encode(run: &[Command], encoder: &mut CommandEncoder) {
    let mut open = None;
    for command in run {
        match command {
            Command::Copy { from, to, len } => {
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
