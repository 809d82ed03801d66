//! The costs that have no peer: a small call, compilation and memory.

use std::time::Instant;

use accfuse::{Acc, Array, Backend, Goldilocks, Stark252};
use accfuse_benches::backends::most_elements;
use accfuse_benches::programs::{Element, saxpy};
use accfuse_benches::suites::fusion::close;
use accfuse_benches::suites::random;
use accfuse_benches::timing::{median, median_seconds, timer};
use accfuse_benches::{Result, check_elements, size_label};

use crate::Host;
use crate::probe::{self, Cost};
use crate::report::{Report, against_goal, mebibytes, time, verdict};

const SMALL: usize = 16;
const COMPILATIONS: usize = 21;
/// Large enough that the process's own code and stacks, which count too, are a few percent.
const CHAIN_ELEMENTS: usize = 1 << 26;
/// What ten times the operations may cost and still be called linear, as they outgrow the caches.
const LINEAR_STEP: f64 = 15.0;

pub fn print(report: &mut Report, host: Host, backend: &Backend, with_large: bool) {
    let note = "Compilation is on a fresh backend, from tracing to the end of a first small call. \
                Memory is the peak resident set of a whole process.";
    report.table("Figures", note, &["Measured", "Goal", "Met"]);
    let within = |seconds, goal| vec![time(seconds), format!("≤ {}", time(goal)), verdict(seconds <= goal)];
    report.row("figures/call/saxpy/16", || Ok(within(small_call(backend)?, 1e-6)));
    report.row("figures/compile/saxpy", || Ok(within(compile_saxpy(host)?, 2e-3)));
    report.row("figures/compile/fft/Goldilocks/2^18", || Ok(within(compile_fft::<Goldilocks>(host)?, 0.1)));
    report.row("figures/compile/fft/Stark252/2^18", || Ok(within(compile_fft::<Stark252>(host)?, 0.1)));

    let n = CHAIN_ELEMENTS.min(most_elements(backend));
    report.row(&format!("figures/memory/chain/{}", size_label(n)), || {
        let (peak, arrays) = (probe::ask(host, "chain", n)?.bytes, (2 * n * size_of::<f32>()) as f64);
        let [ratio, goal, met] = against_goal(peak / arrays, Some(1.05));
        Ok(vec![format!("{}, {ratio} × inputs and outputs", mebibytes(peak)), goal, met])
    });
    print_growth(report, host, with_large);
}

fn print_growth(report: &mut Report, host: Host, with_large: bool) {
    let note = "Compiling float operations with distinct constants, as a chain of maps and as one closure. \
                Memory is the rise in the resident set. A step is the cost ÷ that of the row above; 10 is linear.";
    report.table("Growth", note, &["Time", "Memory", "Time step", "Memory step", "Goal", "Met"]);
    for form in ["maps", "closure"] {
        let mut above: Option<Cost> = None;
        for operations in [1_000, 10_000].into_iter().chain(with_large.then_some(100_000)) {
            let smaller = above.take();
            report.row(&format!("figures/growth/{form}/{operations}"), || {
                let cost = *above.insert(probe::ask(host, form, operations)?);
                let steps = smaller.map(|smaller| {
                    let (time, memory) = (cost.seconds / smaller.seconds, cost.bytes / smaller.bytes);
                    let met = verdict(time <= LINEAR_STEP && memory <= LINEAR_STEP);
                    [format!("{time:.1}"), format!("{memory:.1}"), format!("≤ {LINEAR_STEP}"), met]
                });
                Ok([time(cost.seconds), mebibytes(cost.bytes)]
                    .into_iter()
                    .chain(steps.unwrap_or_default())
                    .collect())
            });
        }
    }
}

/// The seconds of a `call` and a `wait` that have next to nothing to compute.
pub fn small_call(backend: &Backend) -> Result<f64> {
    let program = backend.run1(saxpy)?;
    let (x, y) = (random::<f32>(SMALL, 1), random::<f32>(SMALL, 2));
    let expected: Vec<_> = x.as_slice()?.iter().zip(y.as_slice()?).map(|(x, y)| 2.5 * x + y).collect();
    check_elements(program.call((2.5, &x, &y))?.as_slice()?, &expected, close)?;
    Ok(median_seconds(&mut [timer(move || Ok(program.call((2.5, &x, &y))?.wait()?))])?[0])
}

/// The first call counts, or work that a backend puts off until then would be missed.
fn compile_saxpy(host: Host) -> Result<f64> {
    let x = random::<f32>(SMALL, 1);
    let once = |_| {
        let backend = host.open()?;
        let start = Instant::now();
        let program = backend.run1(saxpy)?;
        program.call((2.5, &x, &x))?.wait()?;
        Ok(start.elapsed().as_secs_f64())
    };
    Ok(median((0..COMPILATIONS).map(once).collect::<Result<_>>()?))
}

/// A transform is compiled by its first call, so this is the time of that, less the time of the second.
fn compile_fft<T: Element>(host: Host) -> Result<f64> {
    let x = Array::from(T::random(1 << 18));
    let once = |_| {
        let (backend, start) = (host.open()?, Instant::now());
        let program = backend.run1(|x: Acc<T>| x.fft())?;
        program.call(&x)?.wait()?;
        let first = start.elapsed();
        program.call(&x)?.wait()?;
        Ok(2.0 * first.as_secs_f64() - start.elapsed().as_secs_f64())
    };
    Ok(median((0..5).map(once).collect::<Result<_>>()?))
}
