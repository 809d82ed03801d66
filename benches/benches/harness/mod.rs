//! Runs a suite under criterion, as `side/group/case`, where a side is a backend or a peer.

use std::time::Duration;

use accfuse::Backend;
use accfuse_benches::backends::{kind, most_elements, present};
use accfuse_benches::timing::{Timer, median_seconds};
use accfuse_benches::{Result, Row, Suite};
use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};

pub fn run(suite: &Suite) -> Result<()> {
    // Only `cargo bench` passes this, so even `cargo test --all-targets` runs no benchmark.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    let backends = present()?;
    for row in (suite.rows)() {
        let able: Vec<&Backend> =
            backends.iter().filter(|backend| row.elements <= most_elements(backend)).collect();
        for backend in &able {
            bench(&mut criterion, &row, kind(backend), || Ok(row.prepare(backend)?.ours));
        }
        if let Some(checker) = able.first() {
            bench(&mut criterion, &row, row.peer, || fastest_peer(&row, checker));
        }
    }
    criterion.final_summary();
    Ok(())
}

fn fastest_peer(row: &Row, checker: &Backend) -> Result<Timer> {
    let mut timers: Vec<_> = row.prepare(checker)?.peers.into_iter().map(|(_, timer)| timer).collect();
    let seconds = median_seconds(&mut timers)?;
    let (fastest, _) = timers.into_iter().zip(seconds).min_by(|a, b| a.1.total_cmp(&b.1)).ok_or("no peer")?;
    Ok(fastest)
}

/// Prepares a side only if criterion's filter takes it, and then once for all its samples.
fn bench(criterion: &mut Criterion, row: &Row, side: &str, prepare: impl Fn() -> Result<Timer>) {
    let mut group = criterion.benchmark_group(side);
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Bytes(row.bytes as u64));
    let mut timer = None;
    group.bench_function(BenchmarkId::new(row.group, &row.case), |bencher| {
        let timer = timer.get_or_insert_with(|| prepare().expect("the row must pass its check"));
        bencher.iter_custom(|repeats| timer(repeats).expect("a row that passed its check runs again"));
    });
    group.finish();
}
