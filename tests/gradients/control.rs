//! Loops and branches over arrays, functions of rows, and rules of the user's.

use accfuse::prelude::*;
use accfuse::{Edge, array_cond, array_for, array_scan, array_while, custom_vjp, grad, vmap};
use accfuse_tests::{Subject, conform};

use crate::differences::{Matrix, assert_close, differentiable, numbers};

/// A square root whose value comes from bits, which have no derivative.
fn root(x: Matrix) -> Matrix {
    let newton = |a: Exp<f64>| {
        (0..5).fold(Exp::<f64>::from_bits((a.to_bits() >> 1) + (0x3ffu64 << 51)), |y, _| (y + a / y) * 0.5)
    };
    custom_vjp(x, |x| x.map(newton), |_, y, cotangent| cotangent / (y * 2.0))
}

differentiable! {
    branches in [(1, 1)]: |x| array_cond(&x.len().gt(2), || x.exp().sum() * x.sum_all(), || x.flatten().sin());
    branches_on_data: |x| vmap(&x, |row| array_cond(&row.part(0).gt(0.5), || row.ln(), || &row * row.sum()));
    linear_steps in [(1, 1)]: |x| array_for(0, 4, x, |u, _| u.stencil(Edge::Clamp, |w| (w.at((0, -1)) + w.at((1, 0))) * 0.5));
    steps in [(0, 2)]: |x| array_for(1, 5, x.clone(), |u, i| (&u * &x + u.sum().insert_axis(1) * 0.1).sin() * i.cast::<f64>() * 0.5);
    no_steps: |x| array_for(0, x.len() - 15, x.clone(), |u, _| u.sin() * &x);
    scalar_states: |x| array_for(0, x.extents().1, fill((), 1.0), |y, j| (y * x.part((1, &j))).cos() + x.part((.., &j)).sum());
    swapped_states: |x| array_for(0, 3, (x.clone(), x.exp(), x.sum()), |(a, b, c), _| (b, &a * c.insert_axis(1) * 0.3, c)).0;
    layers: |x| array_for(0, x.extents().0, x.part((0, ..)), |h, t| (x.matmul(&h).matmul(&x) * 0.2 + x.part((&t, ..))).tanh());
    stacked_results: |x| array_scan(0, 4, x.part((0, ..)), |h, _| ((&h * x.part((1, ..))).sin(), &h * h.sum())).1;
    updates_in_place: |x| array_for(1, x.extents().0, x, |a, i| a.set((&i, ..), a.part((&i - 1, ..)).sin() * a.part((&i, ..))));
    shrinking: |x| array_while(x.flatten(), |v| v.len().gt(1), |v| v.take(v.len() / 2) * v.drop(v.len() - v.len() / 2) + v.sum() * 0.1);
    growing: |x| array_for(0, 3, x.part((0, ..)), |v, _| v.concat(&v.sin().take(2)) * x.part((1, 1)));
    filtering: |x| array_for(0, 2, x.flatten(), |v, _| v.filter(|a| a.gt(0.3)).map(|a| a * a + 0.1));
    to_a_tolerance: |x| array_while(&x + 1.0, |y| (y * y - &x).abs().maximum_all().gt(1e-13), |y| (&y + &x / &y) * 0.5);
    nested: |x| array_for(0, 3, x.clone(), |u, i| array_for(0, &i, u, |u, _| array_cond(&i.eq(1), || (&u * &x).sin(), || u.cos())));
    rows: |x| vmap(&x, |row| array_for(0, 2, row.clone(), |h, _| (&h * x.matmul(&h).sum() * 0.1 + &row).sin()));
    descent: |x| array_for(0, 2, x.part((0, ..)), |w, _| &w - grad(w.clone(), |w| x.matmul(&w).map(|y| y.sin()).sum()) * 0.1);
    own_rules: |x| root(&x * x.sum_all()) * &x;
    own_rules_in_rows_and_loops: |x| vmap(&x, |row| {
        let scaled = |at| custom_vjp(at, |(v, s): (Acc<f64>, Scalar<f64>)| v * s, |(v, s), _, cotangent| (&cotangent * s, cotangent.dot(&v)));
        array_for(0, 2, row, |h, _| scaled((h.sin(), x.part((0, 0)))))
    });
}

/// A whole tape would take three times the budget, and the state changes its shape.
fn checkpoints_keep_a_loop_within_the_budget(t: &Subject) {
    let (steps, len) = if t.is_interpreter() { (1000, 100) } else { (2000, 1000) };
    let f = |x: Acc<f32>| {
        array_for(0, steps, x.clone(), |u, i| {
            (&u + u.sin() * 0.001 * i.cast::<f32>().cos()).take(u.len() - i.eq(100).cast::<usize>())
        })
        .sum()
    };
    let x = Vec::from_iter(numbers(len, 1).into_iter().map(|x| x as f32));
    let slope = |&x: &f32| {
        let step = |(u, slope): (f64, f64), i: usize| {
            (u + u.sin() * 0.001 * (i as f64).cos(), slope * (1.0 + u.cos() * 0.001 * (i as f64).cos()))
        };
        (0..steps).fold((x.into(), 1.0), step).1
    };
    let tight = t.with(|builder| builder.memory_budget((steps * len) as u64 * 4 / 3));
    // A saved program would be traced without this budget.
    let program = tight.backend.run1(|x| grad(x, f)).unwrap();
    if !t.executes() {
        return;
    }
    let gradient = program.call(Array::from(x.clone())).unwrap().to_vec().unwrap();
    let expected = Vec::from_iter(x[..len - 1].iter().map(slope).chain([0.0]));
    assert_close("the gradient", &Vec::from_iter(gradient.into_iter().map(f64::from)), &expected, 1e-4);
}

conform!(long on [gpu gpu_tiny]: checkpoints_keep_a_loop_within_the_budget);
