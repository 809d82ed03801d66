//! Decides how many programs each test draws, and from which seed.

use std::cell::Cell;

use accfuse_tests::config::shared;
use accfuse_tests::{Subject, scaled, setting};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// The programs that the long campaign compares with the interpreter, on all CPU and on all GPU configurations.
const ON_CPUS: u64 = 200_000;
const ON_GPUS: u64 = 10_000;

/// Whether a case had something to compare, unless it fails.
pub type Verdict = Result<bool, TestCaseError>;

/// The configuration's share of so many `percent` of the campaign.
fn long_count(t: &Subject, percent: u64) -> u64 {
    let caps = [shared::cpu_avx2(), shared::cpu_avx512()].into_iter().filter(|cap| !cap.repeats_cpu());
    let (all, configurations) = if t.is_gpu() { (ON_GPUS, 2) } else { (ON_CPUS, 3 + caps.count() as u64) };
    (all * percent).div_ceil(100 * configurations * setting("ACCFUSE_RANDOM_PARTS").unwrap_or(1))
}

/// It runs `quick` cases, or an eighth of that on a GPU, or so many `percent` of the long campaign.
pub fn check_all<S: Strategy>(
    t: &Subject,
    programs: S,
    [quick, percent]: [u64; 2],
    check: impl Fn(&S::Value) -> Verdict,
) {
    let default = scaled(if t.is_gpu() { quick.div_ceil(8) } else { quick }, long_count(t, percent));
    let cases = setting("ACCFUSE_RANDOM_CASES").unwrap_or(default) as u32;
    // Each configuration gets programs of its own.
    let mix = |seed: u64, byte| seed.wrapping_mul(131).wrapping_add(u64::from(byte));
    let rng_seed =
        RngSeed::Fixed(t.config.name.bytes().fold(setting("ACCFUSE_RANDOM_SEED").unwrap_or(1), mix));
    let max_shrink_iters = if t.is_gpu() { 300 } else { 4000 };
    let config = Config { cases, rng_seed, max_shrink_iters, failure_persistence: None, ..Config::default() };
    let compared = Cell::new(0);
    let outcome = TestRunner::new(config).run(&programs, |program| {
        compared.set(compared.get() + u32::from(check(&program)?));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(
        cases < 20 || compared.get() * 2 > cases,
        "only {} programs had something to compare",
        compared.get()
    );
}
