//! What the kernel cache on disk saves a second process.

use std::process::Command;
use std::time::Instant;

use accfuse::{Acc, Array, Backend, Stark252};
use accfuse_benches::programs::Element;
use accfuse_benches::timing::median;
use accfuse_benches::{Result, check_elements};

use crate::report::{Report, time, verdict};
use crate::{Host, closures, probe};

/// The word after [`probe::FLAG`] that makes the scoreboard one of those processes.
pub const PROBE: &str = "cached";
const PAIRS: usize = 5;
const LEAST_GAIN: f64 = 10.0;

pub fn print(report: &mut Report, host: Host) {
    let note = "From tracing to the end of the first call, less a warm call, in a new process: \
                with an empty kernel cache, and then with what that process left.";
    report.table("Kernel cache", note, &["First", "Second", "Kernels compiled", "Gain", "Goal", "Met"]);
    for name in ["fft/Stark252/2^18", "constraints/5000"].into_iter().filter(|_| matches!(host, Host::Cpu)) {
        report.row(&format!("figures/cached/{name}"), || {
            let pair = |_| {
                let folder = tempfile::tempdir()?;
                Ok([ask(name, folder.path())?, ask(name, folder.path())?])
            };
            let pairs = (0..PAIRS).map(pair).collect::<Result<Vec<_>>>()?;
            let [first, second] = [0, 1].map(|k| median(pairs.iter().map(|pair| pair[k].0).collect()));
            let [before, after] = [0, 1].map(|k| pairs.iter().map(|pair| pair[k].1).max().unwrap_or(0));
            let (gain, counts) = (first / second, format!("{before}, then {after}"));
            let (goal, met) =
                (format!("≥ {LEAST_GAIN}, and none"), verdict(gain >= LEAST_GAIN && after == 0));
            Ok(vec![time(first), time(second), counts, format!("{gain:.1}"), goal, met])
        });
    }
}

/// The seconds and the compiled kernels of a new process.
fn ask(name: &str, folder: &std::path::Path) -> Result<(f64, u64)> {
    let mut command = Command::new(std::env::current_exe()?);
    let output = command.args([probe::FLAG, PROBE, name]).env("ACCFUSE_CACHE_DIR", folder).output()?;
    let text = String::from_utf8(output.stdout)?;
    let (seconds, kernels) =
        text.trim().split_once(' ').ok_or_else(|| String::from_utf8_lossy(&output.stderr))?;
    Ok((seconds.parse()?, kernels.parse()?))
}

/// The child's side of [`ask`].
pub fn answer(host: Host, words: &[String]) -> Result<()> {
    let backend = host.open()?;
    // A warm call of the constraints is too short to count.
    let seconds = if words == ["constraints/5000"] {
        closures::constraints(&backend, 5000)?
    } else {
        transform(&backend)?
    };
    println!("{seconds} {}", backend.stats().kernels_compiled);
    Ok(())
}

fn transform(backend: &Backend) -> Result<f64> {
    let (x, start) = (Array::from(Stark252::random(1 << 18)), Instant::now());
    let program = backend.run1(|x: Acc<Stark252>| x.fft())?;
    program.call(&x)?.wait()?;
    let first = start.elapsed();
    let spectrum = program.call(&x)?;
    let beyond = 2.0 * first.as_secs_f64() - start.elapsed().as_secs_f64();
    let root = Stark252::root_of_unity(1 << 18).ok_or("the field has no such root")?;
    let value = x.as_slice()?.iter().rev().fold(Stark252::ZERO, |sum, &term| sum * root + term);
    check_elements(&spectrum.as_slice()?[1..2], &[value], |a, b| a == b)?;
    Ok(beyond)
}
