//! Shares a range of work among threads.
//!
//! The caller always works, and starts alone: it times its first steps, and calls for help only if
//! the rest will outlast the waking of a thread. Helpers take what is left when they arrive, so
//! the caller never waits for one that is late or busy with another call.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use accfuse_compiler::{Error, ErrorKind, Result};
use parking_lot::Mutex;

/// Work of this many operations is over in a few microseconds, and is not even timed.
const FIRST_STEP_COST: u64 = 1 << 17;
/// Less work than this is done before a sleeping thread could help.
const WORTH_SHARING: Duration = Duration::from_micros(50);
/// The time of a shared step: long enough to hide its overhead, short enough to end together.
const STEP_TIME: Range<Duration> = Duration::from_micros(4)..Duration::from_millis(2);
/// How long the caller spins for the last steps of others before it sleeps.
const SPIN_TIME: Duration = Duration::from_micros(100);

pub(crate) struct Threads {
    count: usize,
    helpers: Option<rayon::ThreadPool>,
    /// Whether to share even the least work, for tests.
    is_eager: bool,
}

/// A range of units from 0, to be run in steps.
#[derive(Clone, Copy)]
pub(crate) struct Work {
    pub units: u64,
    /// About how many operations each takes.
    pub unit_cost: u64,
    /// The longest step.
    pub most_units: u64,
}

/// The earliest step that failed, and how. Later ones may not have run.
pub(crate) type Outcome<E> = Result<(), (Range<u64>, E)>;

impl Threads {
    pub fn new(count: usize, is_eager: bool) -> Result<Self> {
        let builder =
            rayon::ThreadPoolBuilder::new().num_threads(count - 1).thread_name(|k| format!("accfuse-{k}"));
        let helpers = (count > 1).then(|| builder.build()).transpose().map_err(|error| {
            Error::new(ErrorKind::OutOfMemory, format!("cannot start {count} threads: {error}"))
        })?;
        Ok(Self { count, helpers, is_eager })
    }

    /// Runs each unit once, with `here` or with the equal function that `elsewhere` makes.
    /// Neither is called after this has returned.
    #[inline]
    pub fn run<E: Send + 'static, F: Fn(Range<u64>) -> Result<(), E> + Send + Sync + 'static>(
        &self,
        work: Work,
        here: impl Fn(Range<u64>) -> Result<(), E>,
        elsewhere: impl FnOnce() -> F,
    ) -> Outcome<E> {
        let run = |step: Range<u64>| here(step.clone()).map_err(|error| (step, error));
        let first_cost = if self.is_eager { 64 } else { FIRST_STEP_COST };
        if work.units.saturating_mul(work.unit_cost) <= 2 * first_cost {
            return run(0..work.units);
        }
        let (mut done, mut len, start) = (0, round(first_cost / work.unit_cost), Instant::now());
        while done < work.units {
            len = if self.helpers.is_some() { len.min(work.most_units) } else { work.most_units };
            let end = work.units.min(done + len);
            run(done..end)?;
            (done, len) = (end, 4 * len);
            let unit_seconds = start.elapsed().as_secs_f64() / done as f64;
            let is_long =
                self.is_eager || unit_seconds * (work.units - done) as f64 > WORTH_SHARING.as_secs_f64();
            if let Some(helpers) = self.helpers.as_ref().filter(|_| is_long && work.units - done > 1) {
                let units_in =
                    |time: Duration| round((time.as_secs_f64() / unit_seconds) as u64).min(work.most_units);
                let least = if self.is_eager { 1 } else { units_in(STEP_TIME.start) };
                return self.share(helpers, done..work.units, least..units_in(STEP_TIME.end), elsewhere());
            }
        }
        Ok(())
    }

    fn share<E: Send + 'static, F: Fn(Range<u64>) -> Result<(), E> + Send + Sync + 'static>(
        &self,
        helpers: &rayon::ThreadPool,
        units: Range<u64>,
        step_len: Range<u64>,
        step: F,
    ) -> Outcome<E> {
        let wanted = (self.count as u64).min((units.end - units.start).div_ceil(4 * step_len.start)).max(2);
        let job = Arc::new(Job {
            step,
            next: AtomicU64::new(units.start),
            end: units.end,
            unfinished: AtomicU64::new(units.end - units.start),
            step_len,
            shares: 3 * wanted,
            outcome: Mutex::new(Ok(())),
            caller: thread::current(),
        });
        for _ in 1..wanted {
            let job = job.clone();
            helpers.spawn(move || job.work());
        }
        job.work();
        let start = Instant::now();
        while job.unfinished.load(Ordering::Acquire) > 0 {
            if start.elapsed() < SPIN_TIME { std::hint::spin_loop() } else { thread::park() }
        }
        std::mem::replace(&mut job.outcome.lock(), Ok(()))
    }
}

/// At least 1, and if large a multiple of every vector and cache line, so that steps have no tails.
fn round(units: u64) -> u64 {
    if units >= 256 { units & !255 } else { 1 << units.max(1).ilog2() }
}

struct Job<E, F> {
    step: F,
    next: AtomicU64,
    end: u64,
    unfinished: AtomicU64,
    /// The least and the greatest length of a step.
    step_len: Range<u64>,
    /// A step is this fraction of what is left, so steps shrink toward the end.
    shares: u64,
    outcome: Mutex<Outcome<E>>,
    caller: Thread,
}

impl<E, F: Fn(Range<u64>) -> Result<(), E>> Job<E, F> {
    fn work(&self) {
        let end_of = |start: u64| {
            let len = round((self.end - start) / self.shares).clamp(self.step_len.start, self.step_len.end);
            self.end.min(start + len)
        };
        let claim = |start| (start < self.end).then(|| end_of(start));
        while let Ok(start) = self.next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim) {
            let (step, mut settled) = (start..end_of(start), end_of(start) - start);
            if let Err(error) = (self.step)(step.clone()) {
                // Every earlier step is under way, and no later one matters.
                settled += self.end - self.next.swap(self.end, Ordering::Relaxed);
                let mut outcome = self.outcome.lock();
                if outcome.as_ref().err().is_none_or(|(earliest, _)| start < earliest.start) {
                    *outcome = Err((step, error));
                }
            }
            if self.unfinished.fetch_sub(settled, Ordering::Release) == settled {
                self.caller.unpark();
            }
        }
    }
}
