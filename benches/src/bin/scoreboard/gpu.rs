//! The same programs on a hardware GPU, and the costs of reaching it.

use std::time::{Duration, Instant};

use accfuse::{Acc, Backend};
use accfuse_benches::backends::is_software_gpu;
use accfuse_benches::suites::{self, random};
use accfuse_benches::timing::{Timer, median_seconds, timer};
use accfuse_benches::{Result, check_elements};

use crate::figures::small_call;
use crate::report::{Report, time};

const TRANSFER_BYTES: usize = 256 << 20;
const TRANSFER_WORDS: usize = TRANSFER_BYTES / size_of::<u32>();

pub fn print(report: &mut Report, gpu: Option<&Backend>, with_large: bool) {
    let hardware = gpu.filter(|gpu| !is_software_gpu(gpu));
    let note = "Wall time of `call` and `wait`, with the inputs on the device. \
                An upload includes a sum of what was sent.";
    report.table("GPU", note, &["Time", "GB/s"]);
    let mut row = |name: &str, measure: &dyn Fn(&Backend) -> Result<Vec<String>>| {
        report.row(name, || {
            hardware.map_or(Ok(vec!["not measured on hardware".into(), String::new()]), measure)
        });
    };
    for suite in suites::ALL {
        for program in (suite.rows)().into_iter().filter(|row| with_large || !(suite.is_large)(row)) {
            let name = format!("gpu/{}/{}/{}", suite.name, program.group, program.case);
            row(&name, &|gpu| rate(program.prepare(gpu)?.ours, program.bytes));
        }
    }
    row("gpu/call/saxpy/16", &|gpu| Ok(vec![time(small_call(gpu)?), String::new()]));
    row("gpu/upload/256MiB", &|gpu| rate(upload(gpu)?, TRANSFER_BYTES));
    row("gpu/download/256MiB", &|gpu| rate(download(gpu)?, TRANSFER_BYTES));
}

fn rate(timer: Timer, bytes: usize) -> Result<Vec<String>> {
    let seconds = median_seconds(&mut [timer])?[0];
    Ok(vec![time(seconds), format!("{:.1}", bytes as f64 / seconds / 1e9)])
}

/// A slice is sent anew for each call. The sum needs all of it, at a small part of the cost of sending it.
fn upload(gpu: &Backend) -> Result<Timer> {
    let (program, words) = (gpu.run1(|x: Acc<u32>| x.sum())?, random::<u32>(TRANSFER_WORDS, 1));
    let expected = words.as_slice()?.iter().fold(0u32, |sum, &word| sum.wrapping_add(word));
    check_elements(&[program.call(words.as_slice()?)?.value()?], &[expected], |a, b| a == b)?;
    Ok(timer(move || Ok(program.call(words.as_slice()?)?.wait()?)))
}

/// An array keeps its host copy, so each download needs a new result, which is made off the clock.
fn download(gpu: &Backend) -> Result<Timer> {
    let (program, words) = (gpu.run1(|x: Acc<u32>| !x)?, random::<u32>(TRANSFER_WORDS, 1));
    check_elements(program.call(&words)?.as_slice()?, words.as_slice()?, |a, b| a == !b)?;
    Ok(Box::new(move |repeats| {
        let once = |_| -> Result<Duration> {
            let result = program.call(&words)?;
            result.wait()?;
            let start = Instant::now();
            result.as_slice()?;
            Ok(start.elapsed())
        };
        (0..repeats).map(once).sum()
    }))
}
