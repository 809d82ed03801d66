//! Programs that break a rule of the language, and the limits on a closure.

use std::panic::{AssertUnwindSafe, catch_unwind};

use accfuse::ErrorKind::{DivideByZero, InvalidProgram, Unsupported};
use accfuse::Goldilocks2;
use accfuse::prelude::*;
use accfuse_tests::{Line, Subject, assert_same, conform};

conform! {
    a_variable_outside_its_closure, an_array_that_depends_on_an_enclosing_closure, an_argument_outside_its_function,
    reads_outside_any_closure, literals_that_do_not_fit, a_closure_that_panics, nesting_has_a_limit,
    the_compilers_advice_is_right,
}

const MAX_NESTING: u32 = 100;
/// What even a software GPU driver runs.
const SURE_NESTING: u32 = 64;
const MAX_OPERATIONS: usize = 1 << 20;

fn a_variable_outside_its_closure(t: &Subject) {
    let (line, xs, mut kept) = (Line::default(), sequence::<i32>(3), None);
    let _ = xs.map(|x| *kept.insert(x));
    let escaped = kept.unwrap();
    let fails = |graph: Acc<i32>| t.fails(graph, InvalidProgram, &line, &["outside the closure", "`get`"]);
    fails(xs.map(|x| line.mark(x + escaped)));
    fails(line.mark(xs.map(|_| escaped)));
    let computed_outside = line.mark(escaped * 2);
    fails(xs.map(|x| x + computed_outside));
    fails(xs.map(|x| {
        let _ = cond(x.gt(0), || *kept.insert(x + 1), || x);
        line.mark(kept.unwrap() * 2)
    }));
    fails(xs.map(|x| {
        let _ = while_loop(x, |x| x.lt(5), |x| *kept.insert(x) + 1);
        line.mark(kept.unwrap() * 2)
    }));
}

fn an_array_that_depends_on_an_enclosing_closure(t: &Subject) {
    let xs = sequence::<i32>(4);
    t.check(xs.map(|x| xs.map(|y| x * y).sum().get()), [0, 6, 12, 18]);
    t.check(xs.map(|x| xs.fold(x, |a, b| a + b).get()), 6..10);
    t.check(xs.map(|x| x + xs.map(|y| y * y).sum().get()), 14..18);
}

fn an_argument_outside_its_function(t: &Subject) {
    let (line, mut kept) = (Line::default(), None);
    let _ = line.mark(t.backend.run1(|xs: Acc<i32>| kept.insert(xs).sum()));
    t.fails(kept.unwrap() + 1, InvalidProgram, &line, &["outside that function"]);
}

fn reads_outside_any_closure(t: &Subject) {
    let (line, xs) = (Line::default(), sequence::<i32>(4));
    let first = line.mark(xs.at(0));
    t.fails(xs.map(|x| x + first), InvalidProgram, &line, &["only inside a closure"]);
    let quotient = line.mark(constant(3) / 0);
    t.fails(xs.map(|x| x + quotient), DivideByZero, &line, &["divide 3 "]);
}

fn literals_that_do_not_fit(t: &Subject) {
    let (line, xs) = (Line::default(), sequence::<u8>(2));
    for value in [256.0, -1.0, 0.5, f64::NAN] {
        t.fails(
            xs.map(|x| x + line.mark(lit::<u8>(value))),
            InvalidProgram,
            &line,
            &[&format!("{value:?}"), "u8"],
        );
    }
    t.fails(tabulate(1, |_| line.mark(lit::<f32>(1e300))), InvalidProgram, &line, &["1e300", "f32"]);
    t.check(xs.map(|x| x + lit::<u8>(255)), [255, 0]);
    let too_large = sequence::<BigWord<3>>(1).map(|x| line.mark(x + (u128::MAX - 1)));
    t.fails(
        too_large,
        InvalidProgram,
        &line,
        &[&format!("the literal {} is no value of u96", u128::MAX - 1)],
    );
    let too_small = sequence::<BigInt<3>>(1).map(|x| line.mark(x + (i128::MIN + 1)));
    t.fails(
        too_small,
        InvalidProgram,
        &line,
        &[&format!("the literal {} is no value of i96", i128::MIN + 1)],
    );
}

/// The spellings that the messages in `tests/mistakes/` point to.
fn the_compilers_advice_is_right(t: &Subject) {
    // On a square, lining up the wrong axis would raise no error.
    let x = Array::from_shape_vec((2, 2), vec![1, 5, 30, 20]).unwrap().acc();
    t.check(&x - x.maximum().replicate(1, x.extents().1), [-4, 0, 0, -10]);
    let quadratic = |a, b| Goldilocks2::new([a, b].map(Goldilocks::new));
    let scaled = fill(1, quadratic(2, 3)).zip_with(&fill(1, Goldilocks::new(5)), |x, y| x.scale(y));
    t.check(scaled, [quadratic(10, 15)]);
}

fn a_closure_that_panics(t: &Subject) {
    let (line, xs) = (Line::default(), sequence::<i32>(3));
    let give_up = || -> Exp<i32> { std::panic::resume_unwind(Box::new("a mistake of the user's")) };
    let panics = |f: &dyn Fn()| assert!(catch_unwind(AssertUnwindSafe(f)).is_err());
    panics(&|| drop(xs.map(|x| cond(x.gt(0), give_up, || x))));
    panics(&|| drop(t.backend.run1(|ys: Acc<i32>| ys.map(|_| give_up()))));
    let survivor = xs.map(|x| {
        panics(&|| drop(xs.map(|_| give_up())));
        x + 1
    });
    t.check(survivor, 1..4);
    let half_built = xs.map(|x| {
        panics(&|| _ = cond(line.mark(x.gt(0)), give_up, || x));
        x
    });
    t.fails(half_built, InvalidProgram, &line, &["panicked"]);
}

/// Climbs to the least of `x` and `depth` by nested branches. Each has a division, so that no
/// compiler turns it into a `select`.
fn staircase(x: Exp<u32>, level: u32, depth: u32, line: &Line) -> Exp<u32> {
    if level == depth {
        return x;
    }
    line.mark(cond(x.eq(level), || 700 / (x + 1), || staircase(x, level + 1, depth, line) + 1))
}

fn nesting_has_a_limit(t: &Subject) {
    let (line, xs) = (Line::default(), sequence::<u32>(111));
    for depth in [SURE_NESTING, 74, 80, MAX_NESTING] {
        let expected = (0..111).map(|x| if x < depth { 700 / (x + 1) + x } else { x + depth });
        match t.attempt(xs.map(|x| staircase(x, 0, depth, &line))) {
            Some(Ok(values)) => assert_same(&values, &Vec::from_iter(expected)),
            Some(Err(error)) => {
                let may_refuse = t.is_gpu() && depth > SURE_NESTING;
                assert!(
                    may_refuse && error.kind() == Unsupported && error.to_string().contains("nest"),
                    "{error:?}"
                );
            }
            None => {}
        }
    }
    t.fails(xs.map(|x| staircase(x, 0, MAX_NESTING + 1, &line)), InvalidProgram, &line, &["100 deep"]);
}

/// Tracing finds this before any backend sees the program.
#[test]
fn operations_have_a_limit() {
    let line = Line::default();
    let graph = sequence::<u32>(1).map(|x| (0..MAX_OPERATIONS).fold(x, |y, _| line.mark(y * y + x)));
    let error = Backend::interpreter().run(graph).unwrap_err();
    line.expect(&error, InvalidProgram, &[&MAX_OPERATIONS.to_string(), "`while_loop`"]);
}

#[test]
fn collecting_more_than_memory_holds_does_not_abort() {
    assert!(catch_unwind(|| Array::from_iter(std::iter::repeat_n(0u8, 1 << 60))).is_err());
    let of_unknown_length = || (0..1000).filter(|k| k % 3 == 0);
    assert_eq!(Array::from_iter(of_unknown_length()).to_vec().unwrap(), Vec::from_iter(of_unknown_length()));
}
