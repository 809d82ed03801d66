//! One range of work that threads share by work stealing.
//!
//! Each thread starts on a part of its own, whose data is still in its cache on a repeated call. When that
//! is done it takes steps from the parts of the others.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Outcome;

/// How long the caller spins for the last steps of others before it sleeps.
const SPIN_TIME: Duration = Duration::from_micros(100);

/// Rounds the length of a step down to a power of two or a multiple of 256, so that it covers whole vectors
/// and cache lines. The result is at least 1.
pub fn round(units: u64) -> u64 {
    if units >= 256 { units & !255 } else { 1 << units.max(1).ilog2() }
}

pub struct Job<E, F> {
    step: F,
    parts: SmallVec<[Part; 4]>,
    /// The least and the greatest length of a step.
    step_len: Range<u64>,
    unfinished: AtomicU64,
    /// The start of the earliest step that has failed. No later one matters.
    failed: AtomicU64,
    outcome: Mutex<Outcome<E>>,
    caller: Thread,
}

/// One thread's share. It has a cache line to itself, to avoid false sharing.
#[repr(align(64))]
struct Part {
    next: AtomicU64,
    end: u64,
}

impl<E, F: Fn(Range<u64>) -> Result<(), E>> Job<E, F> {
    pub fn new(step: F, units: Range<u64>, workers: usize, step_len: Range<u64>) -> Self {
        let len = units.end - units.start;
        let share = len.div_ceil(workers as u64).next_multiple_of(step_len.start.min(256));
        let edge = |k: usize| units.end.min(units.start + k as u64 * share);
        Self {
            step,
            parts: (0..workers).map(|k| Part { next: edge(k).into(), end: edge(k + 1) }).collect(),
            step_len,
            unfinished: len.into(),
            failed: u64::MAX.into(),
            outcome: Mutex::new(Ok(())),
            caller: thread::current(),
        }
    }

    /// Claims and runs steps until none is left, and gives the number of units that it claimed.
    pub fn work(&self, worker: usize) -> u64 {
        let (before, from_own) = self.parts.split_at(worker % self.parts.len());
        let claimed: u64 = from_own.iter().chain(before).map(|part| self.drain(part)).sum();
        if claimed > 0 && self.unfinished.fetch_sub(claimed, Ordering::Release) == claimed && worker > 0 {
            self.caller.unpark();
        }
        claimed
    }

    fn drain(&self, part: &Part) -> u64 {
        // Steps shrink toward the end, where a long one would keep the other threads waiting.
        let end_of = |start: u64| {
            part.end.min(start + round((part.end - start) / 2).clamp(self.step_len.start, self.step_len.end))
        };
        let claim = |start| (start < part.end).then(|| end_of(start));
        let mut claimed = 0;
        while let Ok(start) = part.next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim) {
            let step = start..end_of(start);
            claimed += step.end - start;
            if start < self.failed.load(Ordering::Relaxed)
                && let Err(error) = (self.step)(step.clone())
            {
                let mut outcome = self.outcome.lock();
                if start < self.failed.fetch_min(start, Ordering::Relaxed) {
                    *outcome = Err((step, error));
                }
            }
        }
        claimed
    }

    /// Waits for the steps that others have begun.
    pub fn finish(&self) -> Outcome<E> {
        let mut since = None;
        while self.unfinished.load(Ordering::Acquire) > 0 {
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            if waited < SPIN_TIME { std::hint::spin_loop() } else { thread::park() }
        }
        std::mem::replace(&mut self.outcome.lock(), Ok(()))
    }
}
