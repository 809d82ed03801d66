//! What cannot be differentiated is an error with its line.

use accfuse::prelude::*;
use accfuse::{ErrorKind, custom_vjp, grad, jvp, vjp};
use accfuse_tests::{Line, Subject, conform};

fn bits_have_no_derivative(t: &Subject) {
    let (line, x) = (Line::default(), fill(3, 1.0f32));
    let f = |x: Acc<f32>| {
        let bits = line.mark(x.map(|x| x.to_bits()));
        bits.reverse().map(|bits| Exp::<f32>::from_bits(bits + 1)).sum()
    };
    t.fails(grad(x.clone(), f), ErrorKind::InvalidProgram, &line, &["bits of a float", "stop_gradient"]);
    t.fails(jvp(x.clone(), x.clone(), f).1, ErrorKind::InvalidProgram, &line, &["bits of a float"]);
    // A test or an index may use them.
    t.check(grad(x.clone(), |x| x.map(|x| x.to_bits().gt(7).select(x * 2.0, x)).sum()), [2.0; 3]);
    t.check(grad(x, |x| f(x.stop_gradient()) * 0.0 + x.sum()), [1.0; 3]);
}

fn a_rule_covers_all_that_varies(t: &Subject) {
    let line = Line::default();
    let gradient = grad(fill(3, 1.0f32), |x| {
        line.mark(custom_vjp(x.clone(), |own| own * &x, |_, _, cotangent| cotangent)).sum()
    });
    t.fails(gradient, ErrorKind::InvalidProgram, &line, &["one of its arguments"]);
    let gradient =
        grad(fill(3, 1.0f32), |x| line.mark(custom_vjp(x, |x| x, |_, _, cotangent| cotangent.drop(1))).sum());
    t.fails(gradient, ErrorKind::ShapeMismatch, &line, &["[3]", "[2]"]);
}

fn seeds_have_the_shapes_of_their_arrays(t: &Subject) {
    let (line, x) = (Line::default(), fill(3, 1.0f32));
    t.fails(
        line.mark(vjp(x.clone(), |x| x.exp())).1.call(fill(4, 1.0)),
        ErrorKind::ShapeMismatch,
        &line,
        &["[3]", "[4]"],
    );
    t.fails(
        line.mark(jvp(x.clone(), fill(4, 1.0), |x| x.exp())).1,
        ErrorKind::ShapeMismatch,
        &line,
        &["[3]", "[4]"],
    );
    t.fails(
        line.mark(jvp(vec![x], vec![], |x| x[0].exp())).1,
        ErrorKind::InvalidProgram,
        &line,
        &["[1]", "[0]"],
    );
}

fn a_bad_gather_is_a_fault_of_its_gradient(t: &Subject) {
    let (line, places) = (Line::default(), Array::from(vec![0usize, 3]).acc());
    t.fails(
        grad(fill(3, 1.0f32), |x| line.mark(x.gather(&places)).sum()),
        ErrorKind::OutOfBounds,
        &line,
        &["3"],
    );
}

conform!(long on [gpu gpu_tiny]:
    bits_have_no_derivative,
    a_rule_covers_all_that_varies,
    seeds_have_the_shapes_of_their_arrays,
    a_bad_gather_is_a_fault_of_its_gradient,
);
