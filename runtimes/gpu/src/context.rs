//! A wgpu device with its pools, and the calls on it whose failures have to be caught.
//!
//! wgpu reports an error to the innermost scope of the calling thread, and panics if there is none.
//! The loss of the device goes only to a handler, which may be the user's; it shows here as a
//! submission, a wait or a mapping that fails.

use std::collections::VecDeque;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use accfuse_compiler::{Error, ErrorKind, Result};
use accfuse_runtime::{Counters, HostPool, Lease, Pool, machine_memory};
use parking_lot::Mutex;
use wgpu::{Buffer, BufferUsages, CommandEncoder, ErrorFilter, SubmissionIndex};

use crate::adapter::is_software;
use crate::limits::{BUFFER_ALIGNMENT, Limits};

/// More than any GPU has. A larger request is refused without first filling the device.
const HARDWARE_BUDGET: u64 = 1 << 40;

/// How far the host may run ahead of the device, in submissions and in transfers of the largest size.
/// Each holds memory that no budget counts.
const MOST_IN_FLIGHT: (usize, u64) = (256, 8);

/// What a backend shares with its columns, which may outlive it.
pub struct Context {
    pub device: wgpu::Device,
    queue: wgpu::Queue,
    pub limits: Limits,
    pub counters: Counters,
    pub host: HostPool,
    /// Pieces and packs.
    storage: Arc<Pool<Buffer>>,
    /// Arguments and statuses.
    records: Arc<Pool<Buffer>>,
    readable: Arc<Pool<Buffer>>,
    /// Bytes written since the last submission.
    staged: AtomicU64,
    /// The latest submissions, with the bytes that each took along.
    in_flight: Mutex<VecDeque<(SubmissionIndex, u64)>>,
}

impl Context {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue, limits: Limits, budget: Option<u64>) -> Self {
        let default = || if is_software(&device.adapter_info()) { machine_memory() } else { HARDWARE_BUDGET };
        Self {
            storage: Pool::new(budget.unwrap_or_else(default)),
            device,
            queue,
            limits,
            counters: Counters::default(),
            host: HostPool::new(budget),
            records: Pool::new(u64::MAX),
            readable: Pool::new(u64::MAX),
            staged: AtomicU64::new(0),
            in_flight: Mutex::default(),
        }
    }

    /// Runs `calls` to wgpu. An error that they raise there is the cause of any that they return.
    pub fn catching<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let [validation, internal, memory] = filters.map(|filter| self.device.push_error_scope(filter));
        let outcome = calls();
        let errors = [memory, internal, validation].map(|scope| pollster::block_on(scope.pop()));
        match errors.into_iter().flatten().next() {
            None => outcome,
            Some(wgpu::Error::OutOfMemory { .. }) => {
                Err(Error::new(ErrorKind::OutOfMemory, "the GPU is out of memory"))
            }
            Some(error) => Err(failure(error)),
        }
    }

    /// Fails if `bytes` more of storage would exceed the budget.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        self.storage.check_room(bytes)
    }

    /// A buffer for elements, within the budget.
    pub fn storage(&self, bytes: u64) -> Result<Lease<Buffer>> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.lease(&self.storage, bytes, usage)
    }

    /// A small buffer that will hold `words` in the next submission.
    pub fn record(&self, words: &[u32]) -> Result<Lease<Buffer>> {
        let usage =
            BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let record = self.lease(&self.records, (size_of_val(words) as u64).next_power_of_two(), usage)?;
        self.write(&record, 0, bytemuck::cast_slice(words))?;
        Ok(record)
    }

    fn lease(&self, pool: &Arc<Pool<Buffer>>, bytes: u64, usage: BufferUsages) -> Result<Lease<Buffer>> {
        let size = bytes.next_multiple_of(BUFFER_ALIGNMENT);
        let descriptor =
            wgpu::BufferDescriptor { label: Some("accfuse"), size, usage, mapped_at_creation: false };
        let create = || self.catching(|| Ok(self.device.create_buffer(&descriptor)));
        pool.lease(size, || match create() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => self.free_idle().and_then(|()| create()),
            outcome => outcome,
        })
    }

    /// Gives the driver back every buffer that is not in use.
    pub fn free_idle(&self) -> Result<()> {
        [&self.storage, &self.readable].into_iter().for_each(|pool| pool.free_idle());
        self.wait(None)
    }

    /// Marks the end of the backend. Its columns can still be read, but nothing is pooled for them.
    pub fn close(&self) {
        [&self.storage, &self.records, &self.readable].into_iter().for_each(|pool| pool.close());
        self.host.close();
    }

    /// Whether the backend is gone.
    pub fn is_closed(&self) -> bool {
        self.storage.is_closed()
    }

    /// Writes whole words to a buffer, before the commands of the next submission.
    pub fn write(&self, buffer: &Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        self.catching(|| {
            self.queue.write_buffer(buffer, offset, bytes);
            Ok(())
        })?;
        let staged = self.staged.fetch_add(bytes.len() as u64, Ordering::Relaxed) + bytes.len() as u64;
        if staged >= self.limits.transfer_bytes {
            self.submit(|_| {})?;
        }
        Ok(())
    }

    /// Submits the commands of `encode`. Submissions run in order, so a buffer may return to its pool
    /// as soon as the last commands that use it are submitted.
    pub fn submit(&self, encode: impl FnOnce(&mut CommandEncoder)) -> Result<SubmissionIndex> {
        let submission = self.catching(|| {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            encode(&mut encoder);
            self.queue.submit([encoder.finish()]).ok_or_else(lost)
        })?;
        let mut in_flight = self.in_flight.lock();
        in_flight.push_back((submission.clone(), self.staged.swap(0, Ordering::Relaxed)));
        let mut staged: u64 = in_flight.iter().map(|(_, bytes)| bytes).sum();
        let mut overdue = None;
        while in_flight.len() > MOST_IN_FLIGHT.0 || staged > MOST_IN_FLIGHT.1 * self.limits.transfer_bytes {
            let Some((oldest, bytes)) = in_flight.pop_front() else { break };
            (overdue, staged) = (Some(oldest), staged - bytes);
        }
        drop(in_flight);
        if overdue.is_some() {
            self.wait(overdue)?;
        }
        Ok(submission)
    }

    /// Blocks until a submission, or else the latest, is done.
    pub fn wait(&self, submission_index: Option<SubmissionIndex>) -> Result<()> {
        // wgpu's only way to say that the driver failed during a wait is to panic.
        let poll = || self.device.poll(wgpu::PollType::Wait { submission_index, timeout: None });
        catch_unwind(AssertUnwindSafe(poll)).map_err(|_| lost())?.map(drop).map_err(failure)
    }

    /// Submits commands that copy to the start of the buffer that they are given, and fills `bytes` from there.
    pub fn read(&self, bytes: &mut [u8], encode: impl FnOnce(&mut CommandEncoder, &Buffer)) -> Result<()> {
        let size = (bytes.len() as u64).next_power_of_two().min(self.limits.transfer_bytes);
        let buffer = self.lease(&self.readable, size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        let submission = self.submit(|encoder| encode(encoder, &buffer))?;
        self.catching(|| {
            let copied = self.map(&buffer, submission).and_then(|()| {
                let mapped = buffer.get_mapped_range(..).map_err(failure)?;
                bytes.copy_from_slice(&mapped[..bytes.len()]);
                Ok(())
            });
            buffer.unmap();
            copied
        })
    }

    fn map(&self, buffer: &Buffer, submission: SubmissionIndex) -> Result<()> {
        let (sender, receiver) = mpsc::channel();
        buffer.map_async(wgpu::MapMode::Read, .., move |outcome| _ = sender.send(outcome));
        self.wait(Some(submission))?;
        // The wait of another thread may be the one that delivers the answer.
        loop {
            match receiver.recv_timeout(Duration::from_millis(1)) {
                Ok(Ok(())) => return Ok(()),
                Err(mpsc::RecvTimeoutError::Timeout) => self.wait(None)?,
                _ => return Err(lost()),
            }
        }
    }
}

fn lost() -> Error {
    Error::new(ErrorKind::Device, "the GPU device is lost or destroyed: open a new backend")
}

fn failure(cause: impl Display) -> Error {
    Error::new(ErrorKind::Device, format!("the GPU failed: {cause}"))
}
