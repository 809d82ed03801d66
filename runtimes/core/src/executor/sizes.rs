//! Refuses a call whose sizes are invalid or too large, before it has spent time on its earlier launches.
//!
//! It refuses only what is sure to fail. So it counts the least that the launches' outputs take at once,
//! and compares that with the whole budget, since what is in use now may be freed by then.

use std::hash::Hasher;
use std::sync::atomic::{AtomicU64, Ordering};

use accfuse_compiler::Result;
use accfuse_compiler::fault::byte_count;
use accfuse_compiler::ir::Type;
use accfuse_compiler::kernel::Kernel;
use accfuse_compiler::plan::{Buffer, Launch, Lookahead, Plan, Step, Usage};
use accfuse_compiler::q15::Pass;
use accfuse_compiler::transform::Request;
use rustc_hash::FxHasher;
use smallvec::SmallVec;

use crate::Device;

/// For each [`Lookahead`] of a plan, a hash of the last sizes that passed, so that a repeated call skips
/// the check. A collision is harmless: the launch itself then refuses the sizes.
pub(super) struct SizeChecks(Vec<AtomicU64>);

impl SizeChecks {
    pub fn new(plan: &Plan) -> Self {
        Self((0..plan.launches.len() + plan.controls.len()).map(|_| AtomicU64::new(0)).collect())
    }

    #[inline]
    pub fn check(
        &self,
        device: &impl Device,
        plan: &Plan,
        lookahead: &Lookahead,
        registers: &[u64],
    ) -> Result<()> {
        let (mut hasher, passed) = (FxHasher::with_seed(1), &self.0[lookahead.number]);
        lookahead.sizes.iter().for_each(|&size| hasher.write_u64(registers[size]));
        if passed.load(Ordering::Relaxed) != hasher.finish() {
            Forecast::default().run(device, plan, lookahead, registers)?;
            passed.store(hasher.finish(), Ordering::Relaxed);
        }
        Ok(())
    }
}

/// The buffers that will be live at some later step of a plan.
#[derive(Default)]
struct Forecast {
    live: SmallVec<[(Buffer, u64); 4]>,
    live_bytes: u64,
}

impl Forecast {
    fn run(
        &mut self,
        device: &impl Device,
        plan: &Plan,
        lookahead: &Lookahead,
        registers: &[u64],
    ) -> Result<()> {
        for (step, location) in &lookahead.steps {
            match *step {
                Step::Launch(k) => self
                    .launch(device, plan, &plan.launches[k], registers)
                    .map_err(|error| error.at(location))?,
                Step::Release(buffer) => self.release(buffer),
                _ => {}
            }
        }
        Ok(())
    }

    fn launch(
        &mut self,
        device: &impl Device,
        plan: &Plan,
        launch: &Launch,
        registers: &[u64],
    ) -> Result<()> {
        let [len, rows] = [Kernel::COLUMNS, Kernel::ROWS].map(|k| registers[launch.arguments[k]]);
        let last = |k: usize| registers[launch.arguments[launch.arguments.len() - k]];
        for sink in launch.parts() {
            let Some(transformed) = &sink.transformed else { continue };
            let (ty, location) = plan.buffers[transformed.source.outputs[0]];
            let grid =
                |part: &Launch| transformed.transform.grid(&[0, 1].map(|k| registers[part.arguments[k]]));
            let ([taken, rows], [given, _]) = (grid(&transformed.source), grid(sink));
            let (ty, len) = (transformed.transform.number_type(ty), taken.max(given));
            transformed.transform.check(len).map_err(|error| error.at(location))?;
            if rows > 0 && len > 1 {
                Request::inner_len(len, ty, device.target()).map_err(|error| error.at(location))?;
            }
        }
        match launch.usage {
            Usage::Radix4(Some(_)) => _ = Pass::checked(len, [3, 2, 1].map(last))?,
            Usage::Radix4(None) => _ = Pass::of_transform(len)?,
            _ => {}
        }
        let is_transform = launch.transformed.is_some() || launch.usage == Usage::Radix4(None);
        let own_len = launch.transformed.as_ref().map_or(len, |own| own.transform.grid(&[len, rows])[0]);
        let may_overwrite = launch.transforms().any(|transformed| transformed.donated.is_some());
        for (k, &buffer) in launch.outputs.iter().enumerate() {
            let count = match launch.usage {
                // The result may be the input itself, or take its place.
                _ if k == 0 && is_transform && (own_len <= 1 || may_overwrite) => 0,
                _ if plan.groups.iter().any(|group| group.scratch.contains(&buffer)) => 0,
                Usage::Histogram | Usage::Split(_) if k == 0 => 1,
                Usage::Histogram => last(1),
                // A filter may keep nothing.
                Usage::Split(1) => 0,
                Usage::InPlace => 0,
                Usage::Plain | Usage::Table | Usage::Recurrence if k >= launch.kernel.stored => rows,
                _ => rows * len,
            };
            let (ty, location) = plan.buffers[buffer];
            self.add(device, buffer, ty, count).map_err(|error| error.at(location))?;
        }
        Ok(())
    }

    fn add(&mut self, device: &impl Device, buffer: Buffer, ty: Type, count: u64) -> Result<()> {
        let bytes = byte_count(ty, count)? as u64;
        self.live.push((buffer, bytes));
        self.live_bytes = self.live_bytes.saturating_add(bytes);
        // A GPU may have more memory than its host, so ask the device for that many bytes, as `bool`s.
        if self.live_bytes > device.host().budget() {
            device.allocate(Type::Bool, self.live_bytes.min(isize::MAX as u64))?;
        }
        Ok(())
    }

    fn release(&mut self, buffer: Buffer) {
        if let Some(place) = self.live.iter().rposition(|live| live.0 == buffer) {
            self.live_bytes -= self.live.swap_remove(place).1;
        }
    }
}
