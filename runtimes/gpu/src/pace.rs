//! Cuts long launches into time slices, so that the system's watchdog never resets the device.
//!
//! A desktop loses its GPU when one submission runs for about two seconds. A launch that is expected
//! to fit a slice is recorded whole, and nobody waits for it. A longer one runs slice by slice. The
//! first is sized by the compiler's estimate and the speed of a slow GPU, and each later one by the
//! measured time of the one before. The shader keeps what was measured for its next launch, so a
//! kernel that turns out to be cheap is cut only once. The time of a kernel with branches or loops
//! may drift with its data, so that is measured again from time to time.
//!
//! Cuts fall between workgroups, which never share any arithmetic. So no result depends on them.

use std::ops::Range;
use std::time::Instant;

use accfuse_compiler::Result;
use accfuse_compiler::schedule::gpu::{Estimate, Workload};
use accfuse_compiler::status::Status;
use parking_lot::Mutex;

use crate::context::Context;

/// The operations a second that an old integrated GPU sustains.
const ASSUMED_SPEED: f64 = (1u64 << 34) as f64;

/// How much larger a slice may be than the one before it, whose elements may have been the easy ones.
const MOST_GROWTH: u64 = 4;

/// A launch this long is always timed, since the wait costs little beside it. A shorter one could slow down
/// a thousandfold before it met the watchdog.
const WORTH_TIMING_SECONDS: f64 = 0.002;

/// How many shorter launches rely on one measurement, if their data may change their time.
const MOST_UNTIMED: u32 = 32;

/// How much work goes into one submission.
#[derive(Clone, Copy)]
pub struct TimeSlice {
    pub seconds: f64,
    /// Fewer workgroups than this would leave most of a GPU idle, and end no sooner.
    pub least_groups: u64,
}

impl TimeSlice {
    /// An eighth of what a watchdog allows, which leaves room for a wrong guess.
    pub const USUAL: Self = Self { seconds: 0.25, least_groups: 64 };
    /// For tests.
    pub const FINEST: Self = Self { seconds: 0.0, least_groups: 3 };
}

/// How fast a shader runs.
pub struct Pace {
    estimate: Estimate,
    measured: Mutex<Option<Measurement>>,
}

/// What the latest timed launch showed.
struct Measurement {
    /// The arguments of the launch. Other arguments may mean longer loops.
    arguments: Vec<u64>,
    /// The time for one position, in the slowest of its slices.
    seconds: f64,
    /// How many launches have relied on it.
    uses: u32,
}

impl Pace {
    pub fn new(estimate: Estimate) -> Self {
        Self { estimate, measured: Mutex::new(None) }
    }

    /// The time that a unit of a launch is expected to take, and whether that is due to be checked.
    fn expect(&self, workload: Workload, arguments: &[u64]) -> (f64, bool) {
        let (position_seconds, is_due) = match &mut *self.measured.lock() {
            Some(measured) if !self.estimate.varies => (measured.seconds, false),
            Some(measured) if measured.arguments == arguments => {
                measured.uses = measured.uses.saturating_add(1);
                let seconds = measured.seconds * workload.unit_len as f64 * workload.units as f64;
                (measured.seconds, seconds >= WORTH_TIMING_SECONDS || measured.uses > MOST_UNTIMED)
            }
            _ => (self.estimate.operations as f64 / ASSUMED_SPEED, false),
        };
        (position_seconds * workload.unit_len as f64, is_due)
    }
}

/// Chooses the slices of one launch.
struct Slicer<'a> {
    pace: &'a Pace,
    arguments: &'a [u64],
    workload: Workload,
    limit: TimeSlice,
    /// The units of the next slice.
    next: Range<u64>,
    /// The time that each of them is expected to take.
    unit_seconds: f64,
    /// The longest that a unit has taken in any slice so far.
    slowest: f64,
    /// Whether to time the launch even if it is a single slice.
    is_due: bool,
}

impl<'a> Slicer<'a> {
    fn new(pace: &'a Pace, workload: Workload, arguments: &'a [u64], limit: TimeSlice) -> Self {
        let (unit_seconds, is_due) = pace.expect(workload, arguments);
        let mut slicer =
            Self { pace, arguments, workload, limit, next: 0..0, unit_seconds, slowest: 0.0, is_due };
        slicer.advance(u64::MAX);
        slicer
    }

    fn needs_timing(&self) -> bool {
        self.is_due || self.next.end < self.workload.units
    }

    fn least_units(&self) -> u64 {
        self.limit.least_groups * self.workload.units_per_group
    }

    /// Moves on to a slice of at most `most` units.
    fn advance(&mut self, most: u64) {
        let (Workload { units, units_per_group, .. }, start) = (self.workload, self.next.end);
        let fitting = ((self.limit.seconds / self.unit_seconds) as u64).min(most);
        let len = (fitting - fitting % units_per_group).max(self.least_units());
        self.next = start..units.min(start.saturating_add(len));
    }

    /// Notes how long the slice took, and moves on.
    fn took(&mut self, seconds: f64) {
        // A short last slice takes as long as the least one would, so it does not count as slower.
        let len = (self.next.end - self.next.start).max(self.least_units());
        self.unit_seconds = seconds / len as f64;
        self.slowest = self.slowest.max(self.unit_seconds);
        self.advance(len.saturating_mul(MOST_GROWTH));
        if self.next.is_empty() {
            let seconds = self.slowest / self.workload.unit_len as f64;
            *self.pace.measured.lock() =
                Some(Measurement { arguments: self.arguments.to_vec(), seconds, uses: 0 });
        }
    }
}

impl Context {
    /// Calls `record` with each slice of a launch and the expected time of a unit, until it gives a fault.
    pub fn in_time_slices(
        &self,
        pace: &Pace,
        workload: Workload,
        arguments: &[u64],
        mut record: impl FnMut(Range<u64>, f64) -> Result<Option<Status>>,
    ) -> Result<Option<Status>> {
        let mut slicer = Slicer::new(pace, workload, arguments, self.limits.time_slice);
        if !slicer.needs_timing() {
            return record(slicer.next, slicer.unit_seconds);
        }
        // Earlier work must not count as the time of the first slice.
        self.finish()?;
        while !slicer.next.is_empty() {
            let start = Instant::now();
            if let Some(fault) = record(slicer.next.clone(), slicer.unit_seconds)? {
                return Ok(Some(fault));
            }
            self.finish()?;
            slicer.took(start.elapsed().as_secs_f64());
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests;
