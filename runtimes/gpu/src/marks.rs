//! Finds work that the device dropped without saying so.
//!
//! Metal abandons a command buffer that runs out of memory or takes too long, and wgpu reports the
//! submission as done. A read would then give zeros, or what a pooled buffer last held. wgpu makes
//! a command buffer of each compute pass and of each run of copies, so each ends by leaving a *mark*:
//!
//! - a compute pass adds one to a counter on the device;
//! - a run of copies copies the counter into its own word of the submission's *receipt*.
//!
//! Every wait compares the receipts up to its submission with the host's own count. A missing pass
//! leaves the counter behind. A missing run of copies leaves an older count in the receipt: a pass
//! comes before each run, an empty one if need be, so no two runs copy the same count.
//!
//! After a failure the device counts as lost, as it would on Vulkan or Direct3D.

use std::collections::VecDeque;
use std::sync::Arc;

use accfuse_compiler::build::Builder;
use accfuse_compiler::ir::{Access, Memory, Stage, Type};
use accfuse_compiler::{Error, ErrorKind, Result};
use accfuse_runtime::{Lease, Pool};
use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};
use wgpu::BufferUsages;
use wgpu::wgc::SubmissionIndex;

use crate::context::Context;
use crate::groups::Bindable;
use crate::mapping::Mapping;
use crate::pipeline::Pipeline;
use crate::queue::{Command, runs};

const COUNT_BYTES: u64 = size_of::<u32>() as u64;

pub struct Marks {
    counter: Lease<Bindable>,
    /// The dispatch that adds one to it.
    increment: Command,
    /// A pool of their own, so that a stale word in one is always an earlier count and never passes for the
    /// right one.
    receipts: Arc<Pool<Bindable>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What the counter will be once all submissions have run. It wraps.
    count: u32,
    latest_submission: SubmissionIndex,
    unchecked: VecDeque<Receipt>,
    failure: Option<Error>,
}

struct Receipt {
    submission: SubmissionIndex,
    mapping: Mapping,
    expected: Vec<u32>,
}

impl Marks {
    pub fn new(context: &Context) -> Result<Self> {
        let b = Builder::new(Stage::Total);
        let (access, index) = (Access::of(Memory::Output(0), Type::U32), b.int(Type::U32, 0));
        b.store(access, index, b.load(access, Type::U32, index) + 1);
        let interface = context.limits.interface(1, 0);
        let Pipeline { compute, group_layout, .. } = Pipeline::trusted(context, &b.finish(&[]), interface)?;
        // The pools are still empty, and a new buffer holds zeros.
        let counter = context.small_buffer(COUNT_BYTES)?;
        let group = context.bind_group(&group_layout, smallvec![counter.whole()])?;
        let increment =
            Command::Dispatch { pipeline: compute, group, immediates: SmallVec::new(), groups: [1, 1] };
        Ok(Self { counter, increment, receipts: Pool::new(u64::MAX), state: Mutex::default() })
    }

    /// Has `send` submit `commands` with their marks. Only one thread at a time may call this.
    pub fn submit(
        &self,
        context: &Context,
        commands: &[Command],
        send: impl FnOnce(&[Command]) -> Result<SubmissionIndex>,
    ) -> Result<SubmissionIndex> {
        let mut state = self.state.lock();
        state.failure.clone().map_or(Ok(()), Err)?;
        let bytes = (COUNT_BYTES * (runs(commands).count() as u64 / 2 + 1)).next_power_of_two();
        let receipt = context.lease_without_retry(
            &self.receipts,
            bytes,
            BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        )?;
        let (mut marked, mut expected) = (Vec::new(), Vec::new());
        let mut runs = runs(commands).peekable();
        while runs.peek().is_some() {
            let pass = runs.next_if(|run| matches!(run[0], Command::Dispatch { .. }));
            marked.extend_from_slice(pass.unwrap_or_default());
            marked.push(self.increment.clone());
            marked.extend_from_slice(runs.next().unwrap_or_default());
            let to = (receipt.buffer.clone(), COUNT_BYTES * expected.len() as u64);
            marked.push(Command::Copy { from: (self.counter.buffer.clone(), 0), to, len: COUNT_BYTES });
            expected.push(state.count.wrapping_add(expected.len() as u32 + 1));
        }
        let submission = send(&marked)?;
        (state.count, state.latest_submission) =
            (state.count.wrapping_add(expected.len() as u32), submission);
        let mapping = Mapping::request(context, receipt)?;
        state.unchecked.push_back(Receipt { submission, mapping, expected });
        Ok(submission)
    }

    pub fn latest_submission(&self) -> SubmissionIndex {
        self.state.lock().latest_submission
    }

    /// Fails unless every submission up to `last`, which has ended, left all its marks.
    pub fn check(&self, context: &Context, last: SubmissionIndex) -> Result<()> {
        let mut state = self.state.lock();
        while state.failure.is_none()
            && let Some(Receipt { mapping, expected, .. }) =
                state.unchecked.pop_front_if(|receipt| receipt.submission <= last)
        {
            let is_complete =
                mapping.read(context, |found| found.starts_with(bytemuck::cast_slice(&expected)));
            state.failure = is_complete.map_or_else(Some, |is_complete| (!is_complete).then(dropped));
        }
        state.failure.clone().map_or(Ok(()), Err)
    }
}

fn dropped() -> Error {
    let message = "the GPU dropped some of its work, perhaps for lack of memory or because it ran too long, \
        so the device is lost: open a new backend";
    Error::new(ErrorKind::Device, message)
}

#[cfg(test)]
mod tests;
