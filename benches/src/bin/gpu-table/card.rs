//! The device that our side runs on, and its clock.

use std::time::Duration;

use accfuse::Backend;
use accfuse::wgpu::{self, BufferUsages, CommandEncoder, Features};
use accfuse_benches::Result;

const NVIDIA: u32 = 0x10de;
const TIMESTAMP_BYTES: u64 = 2 * size_of::<u64>() as u64;
const BALLAST_BYTES: u64 = 64 << 20;
/// Long enough for the host to queue every run of a sample.
const HEAD_START: Duration = Duration::from_millis(10);
const TRIAL_CLEARS: u64 = 8;
const MOST_CLEARS: u64 = 2048;

#[derive(Clone)]
pub struct Card {
    info: wgpu::AdapterInfo,
    device: wgpu::Device,
    queue: wgpu::Queue,
}

impl Card {
    /// The best adapter, if there is one. It gets every ordinary feature, so it lacks none that a
    /// backend would have asked for.
    pub fn open() -> Result<Option<Self>> {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
        descriptor.flags.remove(wgpu::InstanceFlags::VALIDATION_INDIRECT_CALL);
        let power_preference = wgpu::PowerPreference::HighPerformance;
        let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        let Ok(adapter) = pollster::block_on(wgpu::Instance::new(descriptor).request_adapter(&options))
        else {
            return Ok(None);
        };
        let unwanted = Features::all_experimental_mask() | Features::MAPPABLE_PRIMARY_BUFFERS;
        let (device, queue) = pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
            required_features: adapter.features() - unwanted,
            required_limits: adapter.limits(),
            ..Default::default()
        }))?;
        Ok(Some(Self { info: adapter.get_info(), device, queue }))
    }

    pub fn name(&self) -> &str {
        &self.info.name
    }

    pub fn description(&self) -> String {
        let wgpu::AdapterInfo { name, backend, driver, driver_info, .. } = &self.info;
        let kind = if self.is_hardware() { "" } else { ", a software driver" };
        format!("{name} ({backend}, {driver} {driver_info}){kind}")
    }

    pub fn is_hardware(&self) -> bool {
        self.info.device_type != wgpu::DeviceType::Cpu
    }

    pub fn runs_cuda(&self) -> bool {
        self.info.vendor == NVIDIA
    }

    pub fn backend(&self) -> Result<Backend> {
        Ok(Backend::builder().device(self.device.clone(), self.queue.clone()).gpu()?)
    }

    /// Work that submits a copy of `bytes` from one buffer to another.
    pub fn copier(&self, bytes: u64) -> Result<impl Fn() -> Result<()> + use<>> {
        if bytes > self.device.limits().max_buffer_size {
            return Err(format!("the device has no buffer of {bytes} bytes").into());
        }
        let [from, to] =
            [BufferUsages::COPY_SRC, BufferUsages::COPY_DST].map(|usage| self.buffer(bytes, usage));
        let card = self.clone();
        Ok(move || card.submit(|encoder| encoder.copy_buffer_to_buffer(&from, 0, &to, 0, bytes)))
    }

    fn buffer(&self, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    fn submit(&self, encode: impl FnOnce(&mut CommandEncoder)) -> Result<()> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encode(&mut encoder);
        self.queue.submit([encoder.finish()]).ok_or("the device is lost")?;
        Ok(())
    }

    /// Waits for all that was submitted, which also gives the driver back the buffers that were dropped.
    pub fn finish(&self) -> Result<()> {
        self.device.poll(wgpu::PollType::Wait { submission_index: None, timeout: None })?;
        Ok(())
    }
}

/// Times submissions by timestamps that the device writes before and after them.
pub struct Clock {
    card: Card,
    timestamps: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    readable: wgpu::Buffer,
    /// Clearing this `clears` times keeps the device busy for [`HEAD_START`].
    ballast: wgpu::Buffer,
    clears: u64,
}

impl Clock {
    pub fn new(card: &Card) -> Result<Self> {
        if !card.device.features().contains(Features::TIMESTAMP_QUERY) {
            return Err("the device has no timestamp queries".into());
        }
        let queries = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        let mut clock = Self {
            card: card.clone(),
            timestamps: card.device.create_query_set(&queries),
            resolved: card.buffer(TIMESTAMP_BYTES, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC),
            readable: card.buffer(TIMESTAMP_BYTES, BufferUsages::MAP_READ | BufferUsages::COPY_DST),
            ballast: card.buffer(BALLAST_BYTES, BufferUsages::COPY_DST),
            clears: TRIAL_CLEARS,
        };
        // The first trial includes the host's time, and the second has the head start of the first.
        for _ in 0..2 {
            let trial = clock.time(1, &|| clock.clear(TRIAL_CLEARS))?;
            let clears = (HEAD_START.div_duration_f64(trial) * TRIAL_CLEARS as f64).ceil();
            clock.clears = (clears as u64).min(MOST_CLEARS);
        }
        Ok(clock)
    }

    /// The device's time for `runs` of `work`, which must have submitted everything when it returns.
    /// The host queues them while the device is still busy, so its own time is left out.
    pub fn time(&self, runs: u32, work: &dyn Fn() -> Result<()>) -> Result<Duration> {
        self.clear(self.clears)?;
        // The ballast has emptied the caches.
        work()?;
        self.stamp(0)?;
        (0..runs).try_for_each(|_| work())?;
        self.stamp(1)?;
        // Some drivers resolve a timestamp before it is written, unless that is waited for.
        self.card.finish()?;
        self.card.submit(|encoder| {
            encoder.resolve_query_set(&self.timestamps, 0..2, &self.resolved, 0);
            encoder.copy_buffer_to_buffer(&self.resolved, 0, &self.readable, 0, TIMESTAMP_BYTES);
        })?;
        // If this fails, so does the reading.
        self.readable.map_async(wgpu::MapMode::Read, .., drop);
        self.card.finish()?;
        let [start, end]: [u64; 2] = bytemuck::pod_read_unaligned(&self.readable.get_mapped_range(..)?);
        self.readable.unmap();
        if end <= start {
            return Err(format!("the device's clock went from {start} to {end}").into());
        }
        let tick = f64::from(self.card.queue.get_timestamp_period()) / 1e9;
        Ok(Duration::from_secs_f64((end - start) as f64 * tick))
    }

    fn clear(&self, times: u64) -> Result<()> {
        self.card.submit(|encoder| (0..times).for_each(|_| encoder.clear_buffer(&self.ballast, 0, None)))
    }

    fn stamp(&self, index: u32) -> Result<()> {
        let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
            query_set: &self.timestamps,
            beginning_of_pass_write_index: None,
            end_of_pass_write_index: Some(index),
        });
        let pass = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
        self.card.submit(|encoder| drop(encoder.begin_compute_pass(&pass)))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    impl Card {
        pub fn for_test() -> Option<Self> {
            let card = Self::open().unwrap();
            let is_required = std::env::var("ACCFUSE_REQUIRE_GPU").is_ok_and(|setting| setting == "1");
            assert!(card.is_some() || !is_required, "a GPU is required, but there is no adapter");
            card
        }
    }

    /// Only bounds that hold under any load: the clock counts a pause between two runs, in seconds.
    #[test]
    fn the_clock_lies_between_a_pause_and_the_wall_time() {
        let Some(card) = Card::for_test() else { return };
        let (clock, copy, pause) = (Clock::new(&card).unwrap(), card.copier(4096).unwrap(), HEAD_START);
        let work = || copy().and_then(|()| card.finish()).map(|()| std::thread::sleep(pause));
        let start = Instant::now();
        let time = clock.time(3, &work).unwrap();
        assert!(3 * pause <= time && time <= start.elapsed(), "{time:?}");
    }
}
