//! A wgpu device with its pools.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use accfuse_compiler::{ErrorKind, Result};
use accfuse_runtime::{Counters, HostPool, Lease, Pool, machine_memory};
use wgpu::{Buffer, BufferUsages};

use crate::adapter::is_software;
use crate::background::Background;
use crate::errors::{failure, lost, wait};
use crate::groups::{Bindable, Groups};
use crate::limits::{BUFFER_ALIGNMENT, Limits};
use crate::queue::{Queue, Recorder, Writer};

/// More than any GPU has. A larger request is refused without first filling the device.
const HARDWARE_BUDGET: u64 = 1 << 40;

/// What a backend shares with its columns, which may outlive it.
pub struct Context {
    pub device: wgpu::Device,
    pub queue: Queue,
    pub groups: Arc<Groups>,
    pub background: Background,
    pub limits: Limits,
    pub counters: Counters,
    pub host: HostPool,
    /// Pieces and packs.
    storage: Arc<Pool<Bindable>>,
    /// Arguments and statuses.
    records: Arc<Pool<Bindable>>,
    readable: Arc<Pool<Bindable>>,
}

impl Context {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue, limits: Limits, budget: Option<u64>) -> Self {
        let default = || if is_software(&device.adapter_info()) { machine_memory() } else { HARDWARE_BUDGET };
        Self {
            storage: Pool::new(budget.unwrap_or_else(default)),
            device,
            queue: Queue::new(queue),
            groups: Arc::default(),
            background: Background::default(),
            limits,
            counters: Counters::default(),
            host: HostPool::new(budget),
            records: Pool::new(u64::MAX),
            readable: Pool::new(u64::MAX),
        }
    }

    /// Fails if `bytes` more of storage would exceed the budget.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        self.storage.check_room(bytes)
    }

    /// A buffer for elements, within the budget. A user who is handed it may draw from it.
    pub fn storage(&self, bytes: u64) -> Result<Lease<Bindable>> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.lease(&self.storage, bytes, usage | BufferUsages::VERTEX | BufferUsages::INDEX)
    }

    /// A small buffer for arguments or a status.
    pub fn small_buffer(&self, bytes: u64) -> Result<Lease<Bindable>> {
        let usage =
            BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.lease(&self.records, bytes.next_power_of_two(), usage)
    }

    /// A buffer of no pool. One that the host may write is mapped.
    pub fn create_buffer(&self, size: u64, usage: BufferUsages) -> Result<Buffer> {
        let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
        let descriptor = wgpu::BufferDescriptor { label: Some("accfuse"), size, usage, mapped_at_creation };
        self.counters.gpu_allocations.add(1);
        self.catching(|| Ok(self.device.create_buffer(&descriptor)))
    }

    fn lease(&self, pool: &Arc<Pool<Bindable>>, bytes: u64, usage: BufferUsages) -> Result<Lease<Bindable>> {
        let size = bytes.next_multiple_of(BUFFER_ALIGNMENT);
        let create = || -> Result<_> {
            Ok(Bindable { buffer: self.create_buffer(size, usage)?, groups: self.groups.clone() })
        };
        pool.lease(size, || match create() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => self.free_idle().and_then(|()| create()),
            outcome => outcome,
        })
    }

    /// Gives the driver back every buffer that is not in use.
    pub fn free_idle(&self) -> Result<()> {
        [&self.storage, &self.readable].into_iter().for_each(|pool| pool.free_idle());
        self.submit()?;
        self.queue.free_idle();
        wait(&self.device, None)
    }

    /// Marks the end of the backend. Its columns can still be read, but nothing is pooled for them.
    pub fn close(&self) {
        [&self.storage, &self.records, &self.readable].into_iter().for_each(|pool| pool.close());
        self.queue.free_idle();
        self.host.close();
    }

    /// Whether the backend is gone.
    pub fn is_closed(&self) -> bool {
        self.storage.is_closed()
    }

    /// Fills `bytes` from the start of a buffer, to which `copy` records commands that write it.
    pub fn read(
        &self,
        bytes: &mut [u8],
        copy: impl FnOnce(&mut Recorder, &Buffer) -> Result<()>,
    ) -> Result<()> {
        let size = (bytes.len() as u64).next_power_of_two().min(self.limits.transfer_bytes);
        let buffer = self.lease(&self.readable, size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        let writer = Writer::default();
        self.record(|recorder| copy(recorder, &buffer).and_then(|()| recorder.writes(&writer)))?;
        let submission = self.submission_of(&writer)?;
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

    fn map(&self, buffer: &Buffer, submission: Option<wgpu::SubmissionIndex>) -> Result<()> {
        let (sender, receiver) = mpsc::channel();
        buffer.map_async(wgpu::MapMode::Read, .., move |outcome| _ = sender.send(outcome));
        wait(&self.device, submission)?;
        // The wait of another thread may be the one that delivers the answer.
        loop {
            match receiver.recv_timeout(Duration::from_millis(1)) {
                Ok(Ok(())) => return Ok(()),
                Err(mpsc::RecvTimeoutError::Timeout) => wait(&self.device, None)?,
                _ => return Err(lost()),
            }
        }
    }
}
