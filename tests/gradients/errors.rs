//! What cannot be differentiated is an error with its line.

use accfuse::prelude::*;
use accfuse::{ErrorKind, array_while, custom_vjp, grad, jvp, vjp};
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

fn an_index_out_of_bounds_is_a_fault_of_its_gradient(t: &Subject) {
    type Index = Exp<usize>;
    let indices: [fn(Index, Index) -> Index; 4] =
        [|i, _| i + 1, |i, j| i - j, |i, j| i * 2 + j, |_, _| lit(3)];
    for index in indices {
        let line = Line::default();
        let f = |x: Acc<f32>| tabulate((3, 2), |(i, j)| line.mark(x.at(index(i, j)))).sum_all();
        t.fails(grad(fill(3, 1.0f32), f), ErrorKind::OutOfBounds, &line, &["3"]);
    }
    t.check(grad(fill(2, 1.0f32), |x| tabulate(0, |i| x.at(i + 5)).sum()), [0.0; 2]);
}

fn forward_mode_takes_only_linear_rules(t: &Subject) {
    let (line, x) = (Line::default(), fill(2, 5.0f32));
    let tangent = |rule: &dyn Fn(Acc<f32>) -> Acc<f32>| {
        jvp(x.clone(), x.clone(), |x| custom_vjp(x, |x| x, |_, _, cotangent| rule(cotangent))).1
    };
    let refuses = |rule: &dyn Fn(Acc<f32>) -> Acc<f32>| {
        t.fails(tangent(rule), ErrorKind::InvalidProgram, &line, &["not linear"])
    };
    refuses(&|g| line.mark(g.map(|g| g * g)));
    refuses(&|g| line.mark(g.map(|g| g.clamp(-1.0, 1.0))));
    refuses(&|g| array_while(g, |g| line.mark(g.sum().gt(1.0)), |g| g * 0.5));
    t.check(
        tangent(&|g| g.map(|g| (Exp::<Complex<f32>>::new(g, 0.0) / Complex::new(2.0, 0.0)).re())),
        [2.5; 2],
    );
    t.check(tangent(&|g| custom_vjp(g, |g| g.abs(), |_, _, g| g * 3.0)), [15.0; 2]);
}

fn another_thread_cannot_pass_over_a_rule(t: &Subject) {
    type Step = fn(Acc<f32>) -> Acc<f32>;
    let steps: [Step; 2] = [|x| x.stop_gradient(), |x| custom_vjp(x, |x| x, |_, _, g| g * 7.0)];
    for step in steps {
        let gradient = grad(fill(1, 3.0f32), |x| std::thread::spawn(move || step(x)).join().unwrap().sum());
        assert_eq!(t.backend.run(gradient).unwrap_err().kind(), ErrorKind::InvalidProgram);
    }
}

conform!(long on [gpu gpu_tiny]:
    bits_have_no_derivative,
    a_rule_covers_all_that_varies,
    seeds_have_the_shapes_of_their_arrays,
    a_bad_gather_is_a_fault_of_its_gradient,
    an_index_out_of_bounds_is_a_fault_of_its_gradient,
    forward_mode_takes_only_linear_rules,
    another_thread_cannot_pass_over_a_rule,
);
