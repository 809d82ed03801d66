//! Checks one row, and then times its sides in turns.

use std::rc::Rc;
use std::time::Duration;

use accfuse::Backend;
use accfuse_benches::Result;
use accfuse_benches::report::{against_goal, time};
use accfuse_benches::timing::{Timer, median_seconds_within, timer};

use crate::card::{Card, Clock};
use crate::peer::{Optional, Peer, Workshop};
use crate::rows::{Measure, Row, Sizes};
use crate::work::Work;

pub const COLUMNS: [&str; 7] = ["Ours", "Peer", "Peer's time", "Ratio", "Goal", "Met", "Result agrees with"];

const NOT_MEASURED: &str = "not measured on hardware";
/// The runs between two timestamps, which hides the cost of those.
const RUNS: u32 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Time,
    Check(Sizes),
}

pub struct Contest {
    card: Card,
    mode: Mode,
    workshop: Workshop,
    /// Small rows share a backend and its kernels. Large ones must not leave their buffers in its pool.
    shared: Option<Backend>,
}

impl Contest {
    pub fn new(card: Card, mode: Mode) -> Self {
        Self { workshop: Workshop::new(&card, mode != Mode::Time), card, mode, shared: None }
    }

    /// The cells under [`COLUMNS`].
    pub fn run(&mut self, row: &Row) -> Result<Vec<String>> {
        self.card.finish()?;
        let backend = self.shared.clone().map_or_else(|| self.card.backend(), Ok)?;
        self.shared = (self.mode == Mode::Check(Sizes::Small)).then(|| backend.clone());
        let Work { call, result, inputs, native, agreement } = (row.prepare)(&backend)?;

        let (mut peer, mut witnesses) = (self.workshop.start(&row.peer)?, Vec::new());
        let mut check = |witness: &'static str, expected: Vec<u8>| {
            witnesses.push(witness);
            agreement.check(&result, &expected).map_err(|error| format!("against {witness}, {error}"))
        };
        let peers_result = peer.as_mut().ok().map(|peer| peer.compute(&inputs)).transpose()?;
        let peers_result = peers_result.filter(|_| row.measure != Measure::AgainstCopy);
        if peers_result.is_none() || self.mode != Mode::Time {
            check("Rust", native())?;
        }
        if let Some(expected) = peers_result {
            check(
                if self.card.runs_cuda() { row.peer.program.name() } else { "CUDA C on the host" },
                expected,
            )?;
        }
        drop((inputs, result));

        let mut cells = match self.mode {
            Mode::Time => self.time(row, call, peer)?,
            Mode::Check(_) => {
                let ours = if self.card.is_hardware() { "not timed" } else { NOT_MEASURED };
                without_ratio(row, ours, &peer.err().map(missing).unwrap_or_default())
            }
        };
        cells.push(witnesses.join(", "));
        Ok(cells)
    }

    fn time(
        &self,
        row: &Row,
        call: Box<dyn Fn(bool) -> Result<()>>,
        peer: Optional<Peer>,
    ) -> Result<Vec<String>> {
        let clock = Rc::new(Clock::new(&self.card)?);
        let on_device = |work: Box<dyn Fn() -> Result<()>>| {
            let clock = clock.clone();
            by_samples(move || clock.time(RUNS, &work))
        };
        let mut timers = vec![match row.measure {
            Measure::Latency => timer(move || call(true)),
            _ => on_device(Box::new(move || call(false))),
        }];
        let (mut names, absence) = (Vec::new(), peer.as_ref().err().cloned().map(missing));
        if let Ok(mut peer) = peer {
            timers.push(by_samples(move || peer.time(RUNS)));
            names.push(if row.measure == Measure::AgainstCopy { "copy by CUDA" } else { row.peer_name() });
        }
        if row.measure == Measure::AgainstCopy {
            timers.push(on_device(Box::new(self.card.copier(row.peer.size as u64)?)));
            names.push("copy by wgpu");
        }

        // Nothing else runs on the card, so the least number of rounds will do.
        let seconds = median_seconds_within(&mut timers, Duration::ZERO)?;
        let Some((name, &least)) = names.into_iter().zip(&seconds[1..]).min_by(|a, b| a.1.total_cmp(b.1))
        else {
            return Ok(without_ratio(row, &time(seconds[0]), &absence.unwrap_or_default()));
        };
        let name = absence.map_or(name.into(), |absence| format!("{name} (CUDA's is {absence})"));
        Ok([[time(seconds[0]), name, time(least)], against_goal(seconds[0] / least, row.goal)].concat())
    }
}

/// The cells of a row that was not run.
pub fn unmeasured(row: &Row) -> Vec<String> {
    [without_ratio(row, NOT_MEASURED, ""), vec![String::new()]].concat()
}

fn without_ratio(row: &Row, ours: &str, peers: &str) -> Vec<String> {
    let goal = row.goal.map(|goal| format!("≤ {goal}")).unwrap_or_default();
    [ours, row.peer_name(), peers, "", &goal, ""].map(String::from).into()
}

fn missing(cause: String) -> String {
    format!("missing: {cause}")
}

/// A timer of one run, from the time of [`RUNS`] of them.
fn by_samples(mut sample: impl FnMut() -> Result<Duration> + 'static) -> Timer {
    Box::new(move |repeats| (0..repeats).map(|_| Ok(sample()? / RUNS)).sum())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows;

    fn row(name: &str) -> Row {
        rows::all(Sizes::Small).find(|row| row.name.starts_with(name)).unwrap()
    }

    /// The command never times a software driver, so only this takes that path without hardware.
    #[test]
    fn a_timed_row_has_a_ratio_only_if_it_has_a_peer() {
        let Some(card) = Card::for_test().filter(|card| !card.runs_cuda()) else { return };
        let mut contest = Contest::new(card, Mode::Time);
        let copy = contest.run(&row("stream/BabyBear/add")).unwrap();
        assert!(copy[1].starts_with("copy by wgpu") && copy[3].parse::<f64>().unwrap() > 0.0, "{copy:?}");
        let latency = contest.run(&row("latency")).unwrap();
        assert!(latency[0].ends_with('s'), "{latency:?}");
        assert_eq!(latency[1..], ["CUDA C", "missing: the adapter does not run CUDA", "", "", "", "Rust"]);
    }

    #[test]
    fn a_wrong_result_fails_its_row() {
        let Some(card) = Card::for_test().filter(|card| !card.runs_cuda()) else { return };
        let right = row("sequence/i32");
        let prepare = move |backend: &Backend| {
            let mut work = (right.prepare)(backend)?;
            work.result[4000] ^= 1;
            Ok(work)
        };
        let wrong = Row { prepare: Box::new(prepare), ..row("sequence/i32") };
        let error = Contest::new(card, Mode::Time).run(&wrong).unwrap_err();
        assert!(error.to_string().starts_with("against Rust, element 4000"), "{error}");
    }
}
