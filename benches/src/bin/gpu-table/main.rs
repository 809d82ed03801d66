//! Prints how accfuse compares with the vendor's libraries on one GPU, as Markdown.
//!
//! The peers are the programs in `benches/peers/`. Their sources are part of this binary, which builds
//! them when a row needs them, so it runs wherever it is copied to.

mod card;
mod contest;
mod peer;
mod rows;
mod work;

use std::process::ExitCode;

use accfuse_benches::Result;
use accfuse_benches::report::Report;

use card::Card;
use contest::{Contest, Mode};
use rows::Sizes;

const USAGE: &str = "usage: gpu-table [--check] [--small] [FILTER]...

Runs the rows whose names contain any FILTER, or all of them. For example:
  sequence   stream/   sort   Stark252   transform/forward   complex/   latency

--check  compares the results without timing them, which a software driver can do too
--small  does the same at small sizes

The peers need `nvcc`, cuFFT on the loader's path, and a `python3` with PyTorch. Without CUDA, a check
builds the hand-written peers for the host with `c++`. NVCC, PYTHON and CXX name other programs.";

const NOTE: &str = "Time on the device of one call among several in a queue, with the inputs resident. \
                    The latency is wall time. The ratio is our time ÷ the peer's.";

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let (mut only_checks, mut sizes, mut filters) = (false, Sizes::Full, Vec::new());
    for argument in std::env::args().skip(1) {
        match argument.as_str() {
            "--check" => only_checks = true,
            "--small" => (only_checks, sizes) = (true, Sizes::Small),
            option if option.starts_with('-') => return Err(USAGE.into()),
            _ => filters.push(argument),
        }
    }

    let card = Card::open()?;
    println!("# GPU table\n\n- GPU: {}", card.as_ref().map_or("none".into(), Card::description));
    let mode = if only_checks { Mode::Check(sizes) } else { Mode::Time };
    let mut contest =
        card.filter(|card| only_checks || card.is_hardware()).map(|card| Contest::new(card, mode));
    if only_checks && contest.is_none() {
        return Err("there is no GPU adapter to check the rows on".into());
    }
    if cfg!(debug_assertions) && !only_checks && contest.is_some() {
        println!("- **Built without `--release`: the times of short calls mean nothing.**");
    }

    let mut report = Report::new(filters);
    report.table("Ratios", NOTE, &contest::COLUMNS);
    for row in rows::all(sizes) {
        report.row(&row.name, || match &mut contest {
            Some(contest) => contest.run(&row),
            None => Ok(contest::unmeasured(&row)),
        });
    }
    report.finish()
}
