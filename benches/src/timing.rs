//! Times several sides under the same conditions.

use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::Result;

/// A sample repeats its work for about this long, which hides the cost of the clock.
const SAMPLE: Duration = Duration::from_millis(8);
const LEAST_ROUNDS: usize = 7;
const MOST_ROUNDS: usize = 31;
const PATIENCE: Duration = Duration::from_secs(2);

/// Does some work a given number of times, and says how long that took.
pub type Timer = Box<dyn FnMut(u64) -> Result<Duration>>;

/// A timer of `work`, which includes dropping its result.
pub fn timer<R>(mut work: impl FnMut() -> Result<R> + 'static) -> Timer {
    Box::new(move |repeats| {
        let start = Instant::now();
        for _ in 0..repeats {
            black_box(work()?);
        }
        Ok(start.elapsed())
    })
}

/// The median seconds of one run of each side. They take turns, so drift in the machine hits all alike.
pub fn median_seconds(sides: &mut [Timer]) -> Result<Vec<f64>> {
    median_seconds_within(sides, PATIENCE)
}

/// The same, where no round past the least begins after `patience`.
pub fn median_seconds_within(sides: &mut [Timer], patience: Duration) -> Result<Vec<f64>> {
    let repeats = sides.iter_mut().map(repeats_per_sample).collect::<Result<Vec<_>>>()?;
    let mut samples = vec![Vec::new(); sides.len()];
    let start = Instant::now();
    for _ in (0..MOST_ROUNDS).take_while(|&round| round < LEAST_ROUNDS || start.elapsed() < patience) {
        for ((side, &repeats), samples) in sides.iter_mut().zip(&repeats).zip(&mut samples) {
            // The side before left its own data in the caches, and its threads spinning.
            side(repeats.div_ceil(4))?;
            samples.push(side(repeats)?.as_secs_f64() / repeats as f64);
        }
    }
    Ok(samples.into_iter().map(median).collect())
}

fn repeats_per_sample(side: &mut Timer) -> Result<u64> {
    // The first run pays for page faults.
    side(1)?;
    let mut repeats = 1;
    loop {
        // Not the side's own figure, which may leave out nearly all that it does.
        let start = Instant::now();
        side(repeats)?;
        if start.elapsed() >= SAMPLE / 2 {
            return Ok(repeats);
        }
        repeats *= 2;
    }
}

/// The middle of at least one sample; the greater of two middles.
pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
