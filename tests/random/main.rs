//! Seeded random programs against the interpreter. A failure is shrunk to a small recipe.

mod algebra;
mod axes;
mod carrier;
mod closure;
mod collective;
mod detour;
mod graph;
mod operation;
mod recipe;
mod rows;

use std::cell::Cell;

use accfuse::prelude::*;
use accfuse::{Error, ErrorKind};
use accfuse_tests::{Subject, conform, scaled, setting};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};

use graph::{Outcome, build, outcome};
use recipe::Program;

conform!(but the interpreter: graphs, single_closures, single_operations, one_faulty_element);

fn graphs(t: &Subject) {
    check_all(t, recipe::graph(!t.is_gpu(), 7), [32, 1], |program| agrees(t, program, false));
}

/// Every element of a lone closure is needed, so its first fault must be reported, word for word.
fn single_closures(t: &Subject) {
    check_all(t, recipe::single_closure(!t.is_gpu()), [96, 4], |program| agrees(t, program, true));
}

/// So is every element of what a lone operation computes.
fn single_operations(t: &Subject) {
    check_all(t, recipe::single_operation(!t.is_gpu()), [48, 4], |program| agrees(t, program, true));
}

/// A fault must be reported if the element's value matters, and must leave nothing behind.
fn one_faulty_element(t: &Subject) {
    let programs = (recipe::graph(!t.is_gpu(), 3), 0..5000usize);
    check_all(t, programs, [24, 1], |(program, place)| reports_harm(t, program, *place));
}

/// Whether a case had values to compare, unless it fails.
type Verdict = Result<bool, TestCaseError>;

fn agrees(t: &Subject, program: &Program, must_report_faults: bool) -> Verdict {
    let results = build(program, |input| input);
    let expected = outcome(Backend::interpreter().run(results.clone()));
    let compiled = t.backend.run1(|()| results);
    if t.executes() || compiled.is_err() {
        let actual = outcome(compiled.and_then(|compiled| compiled.call(())));
        compare(t, program, [&expected, &actual], must_report_faults)?;
    }
    Ok(expected.is_ok())
}

fn reports_harm(t: &Subject, program: &Program, place: usize) -> Verdict {
    let harmed = |harm: Scalar<u32>| build(program, |input| input.harmed(place, &harm));
    let call = |compiled: &accfuse::Result<Compiled<Scalar<u32>, _>>, harm: u32| {
        outcome(compiled.clone().and_then(|compiled| compiled.call(harm)))
    };
    let (oracle, subject) = (Backend::interpreter().run1(harmed), t.backend.run1(harmed));
    let sound = call(&oracle, 0);
    if sound.is_err() || !t.executes() {
        return Ok(sound.is_ok());
    }
    match call(&subject, 2) {
        Err(error) if is_out_of_bindings(t, program, &error) => {}
        Err(error) => prop_assert_eq!(error.kind(), ErrorKind::DivideByZero, "{}", error),
        unaffected => {
            compare(t, program, [&sound, &unaffected], false)?;
            compare(t, program, [&call(&oracle, 1), &unaffected], false)?;
        }
    }
    compare(t, program, [&sound, &call(&subject, 0)], false)?;
    Ok(true)
}

/// It runs `quick` cases, or so many `tenths` of the long campaign.
fn check_all<S: Strategy>(
    t: &Subject,
    programs: S,
    [quick, tenths]: [u64; 2],
    check: impl Fn(&S::Value) -> Verdict,
) {
    let default = if t.is_gpu() { scaled(quick / 8, 500 * tenths) } else { scaled(quick, 6700 * tenths) };
    let cases = setting("ACCFUSE_RANDOM_CASES").unwrap_or(default) as u32;
    // Each configuration gets programs of its own.
    let mix = |seed: u64, byte| seed.wrapping_mul(131).wrapping_add(u64::from(byte));
    let rng_seed =
        RngSeed::Fixed(t.config.name.bytes().fold(setting("ACCFUSE_RANDOM_SEED").unwrap_or(1), mix));
    let max_shrink_iters = if t.is_gpu() { 300 } else { 4000 };
    let config = Config { cases, rng_seed, max_shrink_iters, failure_persistence: None, ..Config::default() };
    let faultless = Cell::new(0);
    let outcome = TestRunner::new(config).run(&programs, |program| {
        faultless.set(faultless.get() + u32::from(check(&program)?));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(
        cases < 20 || faultless.get() * 2 > cases,
        "only {} programs had values to compare",
        faultless.get()
    );
}

/// The outcomes are the interpreter's and the subject's.
fn compare(
    t: &Subject,
    program: &Program,
    outcomes: [&Outcome; 2],
    must_report_faults: bool,
) -> TestCaseResult {
    match outcomes {
        [_, Err(error)] if is_out_of_bindings(t, program, error) => {}
        [Ok(expected), Ok(actual)] => {
            for (k, (expected, actual)) in expected.iter().zip(actual).enumerate() {
                prop_assert_eq!(expected.len(), actual.len(), "the length of result {}", k);
                let difference = expected.iter().zip(actual).enumerate().find(|(_, (e, a))| e != a);
                prop_assert!(difference.is_none(), "result {k}: (position, (right, found)) {difference:x?}");
            }
        }
        [Ok(_), Err(error)] => prop_assert!(false, "only the backend fails: {error:?}"),
        [Err(fault), Ok(_)] => {
            prop_assert!(is_fault(program, fault) && !must_report_faults, "missed {fault:?}")
        }
        [Err(fault), Err(error)] => {
            // Among the faults of two operations, fusion decides.
            let are_rivals = program.has_stray_indices() && fault.location() != error.location();
            let agree = fault.to_string() == error.to_string() || are_rivals || !must_report_faults;
            prop_assert!(
                is_fault(program, fault) && is_fault(program, error) && agree,
                "{error:?}, not {fault:?}"
            );
        }
    }
    Ok(())
}

/// Whether the recipe itself can cause this error.
fn is_fault(program: &Program, error: &Error) -> bool {
    match error.kind() {
        ErrorKind::OutOfBounds | ErrorKind::DivideByZero => true,
        ErrorKind::ShapeMismatch | ErrorKind::InvalidSize => program.slips(),
        _ => false,
    }
}

/// A gather or a transform needs all pieces of its array at once, and a device may have too few bindings for that.
fn is_out_of_bindings(t: &Subject, program: &Program, error: &Error) -> bool {
    let is_refusal = error.kind() == ErrorKind::Unsupported && !error.to_string().contains("internal error");
    t.is_gpu() && t.config.is_tiny && is_refusal && program.binds_whole_arrays()
}
