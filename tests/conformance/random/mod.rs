//! Seeded random programs against the interpreter. A failure is shrunk to a small recipe.

mod algebra;
mod axes;
mod carrier;
mod closure;
mod collective;
mod graph;
mod operation;
mod recipe;

use std::cell::Cell;

use accfuse::prelude::*;
use accfuse::{Error, ErrorKind};
use accfuse_tests::{Subject, conform, scaled, setting};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use recipe::Program;

conform!(graphs, single_closures, single_operations);

fn graphs(t: &Subject) {
    check_all(t, recipe::graph(!t.is_gpu()), false);
}

/// Every element of a lone closure is needed, so its first fault must be reported, word for word.
fn single_closures(t: &Subject) {
    check_all(t, recipe::single_closure(!t.is_gpu()), true);
}

/// So is every element of what a lone operation computes.
fn single_operations(t: &Subject) {
    check_all(t, recipe::single_operation(!t.is_gpu()), true);
}

fn check_all(t: &Subject, programs: impl Strategy<Value = Program>, must_report_faults: bool) {
    let default = if t.is_gpu() { scaled(24, 500) } else { scaled(250, 10_000) };
    let cases = setting("ACCFUSE_RANDOM_CASES").unwrap_or(default) as u32;
    let rng_seed = RngSeed::Fixed(setting("ACCFUSE_RANDOM_SEED").unwrap_or(1));
    let max_shrink_iters = if t.is_gpu() { 300 } else { 4000 };
    let config = Config { cases, rng_seed, max_shrink_iters, failure_persistence: None, ..Config::default() };
    let (oracle, faultless) = (Backend::interpreter(), Cell::new(0));
    let outcome = TestRunner::new(config).run(&programs, |program| {
        let results = graph::build(&program);
        let expected = results.evaluate(&oracle, true).expect("the interpreter executes");
        faultless.set(faultless.get() + u32::from(expected.is_ok()));
        let Some(actual) = results.evaluate(&t.backend, t.executes()) else { return Ok(()) };
        let is_fault = |error: &Error| is_fault(&program, error);
        match (expected, actual) {
            (_, Err(error)) if is_out_of_bindings(t, &program, &error) => {}
            (Ok(expected), Ok(actual)) => {
                for (k, (expected, actual)) in expected.iter().zip(&actual).enumerate() {
                    prop_assert_eq!(expected.len(), actual.len(), "the length of result {}", k);
                    let difference = expected.iter().zip(actual).enumerate().find(|(_, (e, a))| e != a);
                    prop_assert!(
                        difference.is_none(),
                        "result {k}: (position, (right, found)) {difference:x?}"
                    );
                }
            }
            (Ok(_), Err(error)) => prop_assert!(false, "only the backend fails: {error:?}"),
            (Err(fault), Ok(_)) => prop_assert!(is_fault(&fault) && !must_report_faults, "missed {fault:?}"),
            (Err(fault), Err(error)) => {
                let agree = fault.to_string() == error.to_string() || !must_report_faults;
                prop_assert!(is_fault(&fault) && is_fault(&error) && agree, "{error:?}, not {fault:?}");
            }
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(
        cases < 20 || faultless.get() * 2 > cases,
        "only {} programs had values to compare",
        faultless.get()
    );
}

/// Whether the recipe itself can cause this error.
fn is_fault(program: &Program, error: &Error) -> bool {
    match error.kind() {
        ErrorKind::OutOfBounds | ErrorKind::DivideByZero => true,
        ErrorKind::ShapeMismatch | ErrorKind::InvalidSize => program.slips(),
        _ => false,
    }
}

/// A gather needs all pieces of its array at once, and a device may have too few bindings for that.
fn is_out_of_bindings(t: &Subject, program: &Program, error: &Error) -> bool {
    let is_refusal = error.kind() == ErrorKind::Unsupported && !error.to_string().contains("internal error");
    t.is_gpu() && t.config.is_tiny && is_refusal && program.has_gather()
}
