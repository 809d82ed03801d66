//! Times several sides under the same conditions.

use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::Result;

/// A sample repeats its work for about this long, which hides the cost of the clock.
const SAMPLE: Duration = Duration::from_millis(5);
const LEAST_ROUNDS: usize = 5;
const MOST_ROUNDS: usize = 21;
const PATIENCE: Duration = Duration::from_millis(600);
/// The rounds that all versions of a peer run, and how far behind the best one must then be to drop out.
const HEAT_ROUNDS: usize = 2;
const HOPELESS: f64 = 1.4;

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
    let mut sides = sides.iter_mut().map(Side::new).collect::<Result<Vec<_>>>()?;
    take_turns(&mut Vec::from_iter(&mut sides), patience)
}

/// The median seconds of `ours`, then the place of the fastest of `peers` and its median seconds.
pub fn against_fastest(ours: &mut Timer, peers: &mut [Timer]) -> Result<(f64, usize, f64)> {
    let mut peers = peers.iter_mut().map(Side::new).collect::<Result<Vec<_>>>()?;
    for _ in 0..HEAT_ROUNDS {
        peers.iter_mut().try_for_each(|side| side.sample().map(drop))?;
    }
    let bound = HOPELESS * peers.iter().map(|side| side.best).fold(f64::INFINITY, f64::min);
    let (mut finalists, mut others): (Vec<_>, Vec<_>) =
        peers.into_iter().enumerate().partition(|(_, side)| side.best <= bound);
    let mut ours = Side::new(ours)?;
    loop {
        let mut sides = Vec::from_iter(finalists.iter_mut().map(|(_, side)| side).chain([&mut ours]));
        let medians = take_turns(&mut sides, PATIENCE)?;
        let places = finalists.iter().map(|&(place, _)| place);
        let (place, &peer) = places.zip(&medians).min_by(|a, b| a.1.total_cmp(b.1)).ok_or("no peer")?;
        // A burst of noise may have slowed the best version in the heats, so the others get one more sample.
        others.iter_mut().try_for_each(|(_, side)| side.sample().map(drop))?;
        let count = finalists.len();
        finalists.extend(others.extract_if(.., |(_, side)| side.best < peer));
        if finalists.len() == count {
            return Ok((medians[count], place, peer));
        }
    }
}

/// The median seconds of each side.
fn take_turns(sides: &mut [&mut Side], patience: Duration) -> Result<Vec<f64>> {
    let (start, mut samples) = (Instant::now(), vec![Vec::new(); sides.len()]);
    for _ in (0..MOST_ROUNDS).take_while(|&round| round < LEAST_ROUNDS || start.elapsed() < patience) {
        for (side, samples) in sides.iter_mut().zip(&mut samples) {
            samples.push(side.sample()?);
        }
    }
    Ok(samples.into_iter().map(median).collect())
}

/// A timer, and how it is sampled.
struct Side<'t> {
    timer: &'t mut Timer,
    repeats: u64,
    is_long: bool,
    /// The least seconds of one run in any sample so far.
    best: f64,
}

impl<'t> Side<'t> {
    fn new(timer: &'t mut Timer) -> Result<Self> {
        let mut repeats = 1;
        // The first run pays for page faults.
        timer(1)?;
        loop {
            // Not the timer's own figure, which may leave out nearly all that it does.
            let start = Instant::now();
            timer(repeats)?;
            let elapsed = start.elapsed();
            if elapsed >= SAMPLE / 2 {
                return Ok(Self { timer, repeats, is_long: elapsed > 8 * SAMPLE, best: f64::INFINITY });
            }
            repeats *= 2;
        }
    }

    /// The seconds of one run.
    fn sample(&mut self) -> Result<f64> {
        // The side before left its own data in the caches, and its threads spinning. A long run hides that.
        if !self.is_long {
            (self.timer)(self.repeats.div_ceil(4))?;
        }
        let seconds = (self.timer)(self.repeats)?.as_secs_f64() / self.repeats as f64;
        self.best = self.best.min(seconds);
        Ok(seconds)
    }
}

/// The middle of at least one sample; the greater of two middles.
pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It takes a little real time, and reports `micros` for each run.
    fn claiming(micros: u64) -> Timer {
        Box::new(move |repeats| {
            std::thread::sleep(SAMPLE / 2);
            Ok(Duration::from_micros(micros * repeats))
        })
    }

    #[test]
    fn the_fastest_version_of_a_peer_counts() {
        let found = against_fastest(&mut claiming(7), &mut [90, 11, 10, 30].map(claiming)).unwrap();
        assert_eq!(found, (7e-6, 2, 10e-6));
    }

    #[test]
    fn a_version_that_was_slow_in_the_heats_can_still_win() {
        // Two calls find its repeats, and each sample takes two more.
        let (mut slow, mut fast, mut calls) = (claiming(50), claiming(5), 0);
        let disturbed: Timer = Box::new(move |repeats| {
            calls += 1;
            if calls <= 2 + 2 * HEAT_ROUNDS { slow(repeats) } else { fast(repeats) }
        });
        let found = against_fastest(&mut claiming(7), &mut [claiming(10), disturbed]).unwrap();
        assert_eq!(found, (7e-6, 1, 5e-6));
    }
}
