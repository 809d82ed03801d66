//! A wgpu device with its queue, its pools and its caches.

use std::sync::Arc;

use accfuse_compiler::{ErrorKind, Result};
use accfuse_runtime::{Counters, DiskCache, HostPool, Lease, Pool, machine_memory};
use wgpu::{AdapterInfo, Backend, Buffer, BufferUsages};

use crate::adapter::is_software;
use crate::background::Background;
use crate::groups::{BindGroups, Bindable};
use crate::limits::{BUFFER_ALIGNMENT, Limits};
use crate::mapping::{Download, Mapping};
use crate::marks::Marks;
use crate::queue::{LastWrite, Queue, Recorder};

/// More than any GPU has. A larger request is refused without first filling the device.
const HARDWARE_BUDGET: u64 = 1 << 40;

/// The budget that a device has unless the user sets one.
fn default_budget(info: &AdapterInfo) -> u64 {
    // These drivers grant more than there is. Then the system kills the process, or Metal a batch.
    let overcommits = is_software(info) || info.backend == Backend::Metal;
    if overcommits { machine_memory() } else { HARDWARE_BUDGET }
}

/// What a backend shares with its columns, which may outlive it.
pub struct Context {
    pub device: wgpu::Device,
    pub queue: Queue,
    /// Present if the device may fail without saying so.
    pub marks: Option<Marks>,
    pub groups: Arc<BindGroups>,
    pub background: Background,
    pub limits: Limits,
    pub counters: Counters,
    pub host: HostPool,
    pub disk: DiskCache,
    /// The pieces of columns, and the temporary buffers that pack several columns into one binding.
    storage: Arc<Pool<Bindable>>,
    /// Arguments and statuses.
    small: Arc<Pool<Bindable>>,
    /// The buffers through which bytes come back to the host.
    readable: Arc<Pool<Bindable>>,
}

impl Context {
    pub fn new(
        device: wgpu::Device,
        queue: wgpu::Queue,
        limits: Limits,
        budget: Option<u64>,
    ) -> Result<Self> {
        let host = HostPool::new(budget);
        let mut context = Self {
            storage: Pool::beside(&host, budget.unwrap_or_else(|| default_budget(&device.adapter_info()))),
            marks: None,
            device,
            queue: Queue::new(queue),
            groups: Arc::default(),
            background: Background::default(),
            limits,
            counters: Counters::default(),
            host,
            disk: DiskCache::OFF,
            small: Pool::new(u64::MAX),
            readable: Pool::new(u64::MAX),
        };
        context.marks = context.limits.needs_marks.then(|| Marks::new(&context)).transpose()?;
        Ok(context)
    }

    pub fn memory_budget(&self) -> u64 {
        self.storage.budget()
    }

    /// Fails if `bytes` more of storage would exceed the budget.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        self.storage.check_room(bytes)
    }

    /// A buffer for elements, within the budget. A user who is handed it may also use it for vertices or
    /// indices.
    pub fn storage(&self, bytes: u64) -> Result<Lease<Bindable>> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.lease(&self.storage, bytes, usage | BufferUsages::VERTEX | BufferUsages::INDEX)
    }

    /// A small buffer for arguments or a status.
    pub fn small_buffer(&self, bytes: u64) -> Result<Lease<Bindable>> {
        let usage =
            BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.lease(&self.small, bytes.next_power_of_two(), usage)
    }

    /// A buffer that belongs to no pool. One that the host may write starts out mapped.
    pub fn create_buffer(&self, size: u64, usage: BufferUsages) -> Result<Buffer> {
        let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
        let descriptor = wgpu::BufferDescriptor { label: Some("accfuse"), size, usage, mapped_at_creation };
        self.counters.gpu_allocations.add(1);
        self.catching(|| Ok(self.device.create_buffer(&descriptor)))
    }

    fn bindable(&self, size: u64, usage: BufferUsages) -> Result<Bindable> {
        Ok(Bindable { buffer: self.create_buffer(size, usage)?, groups: self.groups.clone() })
    }

    /// A buffer of a pool. If the device is full, it frees the idle buffers and tries again.
    fn lease(&self, pool: &Arc<Pool<Bindable>>, bytes: u64, usage: BufferUsages) -> Result<Lease<Bindable>> {
        let size = bytes.next_multiple_of(BUFFER_ALIGNMENT);
        pool.lease(size, || match self.bindable(size, usage) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.free_idle().and_then(|()| self.bindable(size, usage))
            }
            outcome => outcome,
        })
    }

    /// A buffer of a pool, for use during a submission. It cannot free idle buffers, since that takes
    /// another submission.
    pub fn lease_without_retry(
        &self,
        pool: &Arc<Pool<Bindable>>,
        bytes: u64,
        usage: BufferUsages,
    ) -> Result<Lease<Bindable>> {
        let size = bytes.next_multiple_of(BUFFER_ALIGNMENT);
        pool.lease(size, || self.bindable(size, usage))
    }

    /// Gives the driver back every buffer that is not in use.
    pub fn free_idle(&self) -> Result<()> {
        [&self.storage, &self.readable].into_iter().for_each(|pool| pool.free_idle());
        self.submit()?;
        self.queue.free_idle();
        self.wait(None)
    }

    /// Marks the end of the backend. Its columns can still be read, but nothing is pooled for them.
    pub fn close(&self) {
        [&self.storage, &self.small, &self.readable].into_iter().for_each(|pool| pool.close());
        self.queue.free_idle();
        self.host.close();
    }

    /// Whether the backend is gone.
    pub fn is_closed(&self) -> bool {
        self.storage.is_closed()
    }

    /// Has the device start on `len` bytes for the host. `copy` records the commands that write them to a buffer.
    pub fn request(
        &self,
        len: u64,
        copy: impl FnOnce(&mut Recorder, &Buffer) -> Result<()>,
    ) -> Result<Download> {
        let size = len.next_power_of_two().min(self.limits.transfer_bytes);
        let buffer = self.lease(&self.readable, size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        let last_write = LastWrite::default();
        self.record(|recorder| copy(recorder, &buffer).and_then(|()| recorder.writes(&last_write)))?;
        let submission = self.submission_of(&last_write)?;
        Ok(Download { submission, mapping: Mapping::request(self, buffer)? })
    }
}

#[cfg(test)]
mod tests {
    use wgpu::DeviceType;

    use super::*;

    #[test]
    fn metal_keeps_within_the_machines_memory() {
        let budget = |kind, backend| default_budget(&AdapterInfo::new(kind, backend));
        assert_eq!(budget(DeviceType::IntegratedGpu, Backend::Metal), machine_memory());
        assert_eq!(budget(DeviceType::Cpu, Backend::Vulkan), machine_memory());
        // A card may have more memory than its host, and its driver says when that runs out.
        assert_eq!(budget(DeviceType::DiscreteGpu, Backend::Vulkan), HARDWARE_BUDGET);
    }
}
