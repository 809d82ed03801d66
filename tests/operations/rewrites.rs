//! Programs that lie just outside what an optimisation may take.

use std::array::from_fn;

use accfuse::ErrorKind;
use accfuse::prelude::*;
use accfuse_tests::{Line, Subject, conform};

conform! {
    long on [gpu gpu_tiny]:
    a_guard_that_includes_the_length_hides_no_fault, each_fold_of_a_fold_takes_its_own_seed,
    a_product_from_before_two_loops_outlasts_both,
}

fn a_guard_that_includes_the_length_hides_no_fault(t: &Subject) {
    let (line, xs) = (Line::default(), Array::from(vec![1u32; 100]).acc());
    let read = tabulate(xs.len() + 2, |i| cond(i.le(xs.len()), || line.mark(xs.at(i)), || constant(0)));
    t.fails(read, ErrorKind::OutOfBounds, &line, &["100"]);
}

fn each_fold_of_a_fold_takes_its_own_seed(t: &Subject) {
    let ones = Array::from_shape_vec((3, 4), vec![1u32; 12]).unwrap().acc();
    t.check(ones.fold(1, |a, b| a + b).fold(1, |a, b| a + b), [3 * (4 + 1) + 1]);
}

/// Where products are calls, their operands wait in slots of memory, which later calls reuse.
fn a_product_from_before_two_loops_outlasts_both(t: &Subject) {
    fn mixed<T: Copy + std::ops::Mul<Output = T> + std::ops::Add<Output = T>>(
        state: [T; 4],
        key: T,
    ) -> [T; 4] {
        (0..3).fold(state, |state, _| from_fn(|k| state[k] * key + state[(k + 1) % 4]))
    }
    let xs = Vec::from_iter((2..42).map(Goldilocks::new));
    let rounds = fill((), 3usize).compute();
    let traced = Array::from(xs.clone()).acc().map(|x| {
        let key = x * x;
        fold_range(0, &rounds, [x; 4], |state, _| {
            let state = fold_range(0, &rounds, state, |state, _| mixed(state, key));
            mixed(state, state[0] * state[1])
        })
    });
    let expected = xs.iter().map(|&x| {
        (0..3).fold([x; 4], |state, _| {
            let state = (0..3).fold(state, |state, _| mixed(state, x * x));
            mixed(state, state[0] * state[1])
        })
    });
    t.check(traced, expected);
}
