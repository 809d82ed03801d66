//! Seeded random programs against the interpreter. A failure is shrunk to a small recipe.

mod algebra;
mod axes;
mod campaign;
mod carrier;
mod closure;
mod collective;
mod detour;
mod faults;
mod gradients;
mod graph;
mod judge;
mod operation;
mod recipe;
mod rows;
mod shapes;

use accfuse::ErrorKind;
use accfuse::prelude::*;
use accfuse_tests::{Subject, conform};
use proptest::prelude::*;

use campaign::{Verdict, check_all};
use graph::{build, outcome};
use judge::{INTERPRETER, Judge};
use recipe::Program;

conform!(but the interpreter: graphs, single_closures, single_operations, one_faulty_element);

fn graphs(t: &Subject) {
    check_all(t, recipe::graph(!t.is_gpu(), 7), [24, 12], |program| agrees(t, program, false));
}

/// Every element of a lone closure is needed, so its first fault must be reported, word for word.
fn single_closures(t: &Subject) {
    check_all(t, recipe::single_closure(!t.is_gpu()), [72, 37], |program| agrees(t, program, true));
}

/// So is every element of what a lone operation computes.
fn single_operations(t: &Subject) {
    check_all(t, recipe::single_operation(!t.is_gpu()), [40, 37], |program| agrees(t, program, true));
}

/// A fault must be reported if the element's value matters, and must leave nothing behind.
fn one_faulty_element(t: &Subject) {
    let programs = (recipe::graph(!t.is_gpu(), 3), 0..5000usize);
    check_all(t, programs, [16, 8], |(program, place)| reports_harm(t, program, *place));
}

fn agrees(t: &Subject, program: &Program, must_report_faults: bool) -> Verdict {
    let results = build(program, |input| input);
    let expected = outcome(INTERPRETER.run(results.clone()));
    let compiled = t.backend.run1(|()| results);
    if t.executes() || compiled.is_err() {
        let actual = outcome(compiled.and_then(|compiled| compiled.call(())));
        Judge { must_report_faults, ..Judge::of(t, program) }.compare(&expected, &actual)?;
    }
    Ok(expected.is_ok())
}

fn reports_harm(t: &Subject, program: &Program, place: usize) -> Verdict {
    let harmed = |harm: Scalar<u32>| build(program, |input| input.harmed(place, &harm));
    let call = |compiled: &accfuse::Result<Compiled<Scalar<u32>, _>>, harm: u32| {
        outcome(compiled.clone().and_then(|compiled| compiled.call(harm)))
    };
    let (oracle, subject) = (INTERPRETER.run1(harmed), t.backend.run1(harmed));
    let (sound, judge) = (call(&oracle, 0), Judge::of(t, program));
    if sound.is_err() || !t.executes() {
        return Ok(sound.is_ok());
    }
    match call(&subject, 2) {
        Err(error) if judge.is_out_of_bindings(&error) => {}
        Err(error) => prop_assert_eq!(error.kind(), ErrorKind::DivideByZero, "{}", error),
        unaffected => {
            judge.compare(&sound, &unaffected)?;
            judge.compare(&call(&oracle, 1), &unaffected)?;
        }
    }
    judge.compare(&sound, &call(&subject, 0))?;
    Ok(true)
}
