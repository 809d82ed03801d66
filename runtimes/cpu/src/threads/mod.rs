//! Shares a range of work among threads.
//!
//! The caller always takes part. Unless it knows how fast a kernel runs, it starts alone and times its
//! first steps. It calls for help only if the rest is long enough. Helpers take what is left when they
//! arrive, so it never waits for one that is late or busy with another call.

mod helpers;
mod job;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use accfuse_compiler::Result;

use helpers::Helpers;
use job::Job;

/// Work of this many operations is over in a few microseconds, and is not even timed.
const FIRST_STEP_COST: u64 = 1 << 16;
/// The seconds of work from which a helper that is awake saves more than it costs.
const WORTH_SHARING: f32 = 4e-6;
/// The seconds of work from which it pays to wake a helper that sleeps.
const WORTH_WAKING: f32 = 50e-6;
/// The least and the most seconds of a shared step: long enough to hide its overhead, and short enough for
/// the threads to finish together.
const STEP_TIME: Range<f32> = 2e-6..2e-3;

pub(crate) struct Threads {
    helpers: Option<Helpers>,
    /// Whether to share even the least work, for tests.
    is_eager: bool,
}

/// The seconds per operation that a kernel last took, as the bits of an `f32`. It is 0 until that is
/// measured.
#[derive(Default)]
pub(crate) struct Pace(AtomicU32);

/// A range of units from 0, to be run in steps.
#[derive(Clone, Copy)]
pub(crate) struct Work<'a> {
    pub units: u64,
    /// About how many operations each takes.
    pub unit_cost: u64,
    /// The longest step.
    pub most_units: u64,
    /// Where its speed is remembered. None if that depends on the data.
    pub pace: Option<&'a Pace>,
}

/// The earliest step that failed, and how. Later ones may not have run.
pub(crate) type Outcome<E> = Result<(), (Range<u64>, E)>;

impl Work<'_> {
    fn unit_seconds(&self) -> Option<f32> {
        let pace = f32::from_bits(self.pace?.0.load(Ordering::Relaxed));
        (pace > 0.0).then_some(pace * self.unit_cost as f32)
    }

    /// Notes that `units` of it have run since `start`, and gives the seconds of each.
    fn time(&self, start: Instant, units: u64) -> f32 {
        let unit_seconds = start.elapsed().as_secs_f32() / units as f32;
        self.pace.inspect(|pace| {
            pace.0.store((unit_seconds / self.unit_cost as f32).to_bits(), Ordering::Relaxed)
        });
        unit_seconds
    }
}

impl Threads {
    pub fn new(count: usize, is_eager: bool) -> Result<Self> {
        Ok(Self { helpers: (count > 1).then(|| Helpers::new(count - 1)).transpose()?, is_eager })
    }

    /// How many run a kernel, the caller among them.
    pub fn count(&self) -> usize {
        self.helpers.as_ref().map_or(1, |helpers| helpers.count() + 1)
    }

    #[inline]
    fn first_cost(&self) -> u64 {
        if self.is_eager { 64 } else { FIRST_STEP_COST }
    }

    /// Whether the caller runs work of so many operations alone, in one step.
    #[inline]
    pub fn is_brief(&self, cost: u64) -> bool {
        cost <= 2 * self.first_cost()
    }

    /// Runs each unit once: with `here` while the caller works alone, and with the equivalent owned
    /// function that `elsewhere` makes once helpers join. Neither is called after this has returned.
    #[inline]
    pub fn run<E: Send + 'static, F: Fn(Range<u64>) -> Result<(), E> + Send + Sync + 'static>(
        &self,
        work: Work,
        here: impl Fn(Range<u64>) -> Result<(), E>,
        elsewhere: impl FnOnce() -> F,
    ) -> Outcome<E> {
        let run = |step: Range<u64>| here(step.clone()).map_err(|error| (step, error));
        let alone = |from: u64| {
            let mut starts = (from..work.units).step_by(work.most_units as usize);
            starts.try_for_each(|start| run(start..work.units.min(start + work.most_units)))
        };
        if self.is_brief(work.units.saturating_mul(work.unit_cost)) {
            return run(0..work.units);
        }
        let Some(helpers) = &self.helpers else { return alone(0) };
        let is_short = |unit_seconds: f32, done: u64| {
            work.units - done < 2
                || !self.is_eager && unit_seconds * ((work.units - done) as f32) < WORTH_SHARING
        };
        let (done, unit_seconds) = match work.unit_seconds() {
            Some(unit_seconds) if is_short(unit_seconds, 0) => return alone(0),
            Some(unit_seconds) => (0, unit_seconds),
            None => {
                let (mut done, mut len, start) =
                    (0, job::round(self.first_cost() / work.unit_cost), Instant::now());
                loop {
                    let end = work.units.min(done + len.min(work.most_units));
                    run(done..end)?;
                    (done, len) = (end, 4 * len);
                    match work.time(start, done) {
                        _ if done == work.units => return Ok(()),
                        unit_seconds if !is_short(unit_seconds, done) => break (done, unit_seconds),
                        _ => {}
                    }
                }
            }
        };
        self.share(helpers, work, done..work.units, unit_seconds, elsewhere())
    }

    fn share<E: Send + 'static, F: Fn(Range<u64>) -> Result<(), E> + Send + Sync + 'static>(
        &self,
        helpers: &Helpers,
        work: Work,
        units: Range<u64>,
        unit_seconds: f32,
        step: F,
    ) -> Outcome<E> {
        let (len, start) = (units.end - units.start, Instant::now());
        let units_in = |seconds: f32| job::round((seconds / unit_seconds) as u64).min(work.most_units);
        let least = if self.is_eager { 1 } else { units_in(STEP_TIME.start) };
        let workers = (len / least).clamp(2, helpers.count() as u64 + 1) as usize;
        let job = Arc::new(Job::new(step, units, workers, least..units_in(STEP_TIME.end)));
        helpers.offer(
            job.clone(),
            workers - 1,
            start,
            self.is_eager || unit_seconds * len as f32 > WORTH_WAKING,
        );
        let own = job.work(0);
        if own > 0 {
            work.time(start, own);
        }
        job.finish()
    }
}
