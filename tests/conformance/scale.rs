//! Programs that are large, and programs that are run often.

use accfuse::prelude::*;
use accfuse_tests::{Subject, assert_same, conform, scaled};

conform! {
    shared_values_are_computed_once, long_chains_need_no_stack, long_closures_need_no_stack,
    more_inputs_than_bindings, new_arguments_need_no_new_kernel, a_rebuilt_graph_needs_no_new_kernel,
    indices_past_the_precision_of_a_float, an_array_one_element_past_a_binding, many_calls_need_no_more_memory,
}

/// Without sharing, each of these is a tree of 2^60 additions.
fn shared_values_are_computed_once(t: &Subject) {
    let ones = Array::from(vec![1u64; 3]).acc();
    t.check(ones.map(|x| (0..60).fold(x, |x, _| x + x)), [1 << 60; 3]);
    t.check((0..60).fold(ones.clone(), |xs, _| &xs + &xs), [1 << 60; 3]);
    t.check((0..60).fold(ones, |xs, _| tabulate(3, |i| xs.at(i) + xs.at(2 - i))), [1 << 60; 3]);
}

fn on_a_small_stack(work: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(2 << 20).spawn_scoped(scope, work).unwrap().join().unwrap()
    });
}

fn long_chains_need_no_stack(t: &Subject) {
    let steps = scaled(if t.is_gpu() { 2_000 } else { 20_000 }, 100_000);
    on_a_small_stack(|| {
        let chain = (0..steps).fold(sequence::<i32>(5).compute(), |xs, _| xs.map(|x| x + 1));
        assert!(format!("{chain:?}").contains("map"));
        let plan = t.compile(|()| chain.clone()).plan();
        assert!(format!("{plan:#}").len() >= format!("{plan}").len());
        t.check(chain, steps..steps + 5);
    });
}

fn long_closures_need_no_stack(t: &Subject) {
    let steps = scaled(if t.is_gpu() { 500 } else { 5_000 }, 20_000);
    on_a_small_stack(|| {
        let mixed = sequence::<u32>(5).map(|x| (0..steps).fold(x, |y, _| (y * 5) ^ (y >> 3u32)));
        t.check(mixed, (0..5).map(|x| (0..steps).fold(x, |y: u32, _| y.wrapping_mul(5) ^ (y >> 3))));
    });
}

fn more_inputs_than_bindings(t: &Subject) {
    let ones = || Array::from(vec![1u32; 37]).acc();
    t.check((1..1000).fold(ones(), |sum, _| sum + ones()), [1000; 37]);
    let tables: Vec<_> = (0..40).map(|_| ones()).collect();
    t.check(tabulate(37, |i| tables.iter().fold(constant(0u32), |sum, table| sum + table.at(i))), [40; 37]);
}

fn new_arguments_need_no_new_kernel(t: &Subject) {
    let t = t.fresh();
    let f = t.compile(|(a, xs): (Scalar<u32>, Acc<u32>)| xs * a);
    let calls = |lens: std::ops::Range<u32>| {
        for n in lens {
            let products = f.call((n, Array::from_iter(0..n))).unwrap();
            assert_same(products.as_slice().unwrap(), &Vec::from_iter((0..n).map(|x| x * n)));
        }
        t.backend.stats().kernels_compiled
    };
    if t.executes() {
        let after_a_few = calls(0..5);
        assert_eq!(after_a_few == 0, t.is_interpreter());
        assert_eq!(calls(5..1000), after_a_few);
    }
}

fn a_rebuilt_graph_needs_no_new_kernel(t: &Subject) {
    let t = t.fresh();
    let run = |n: i32| {
        t.check(Array::from_iter(0..n).acc() * fill((), n), (0..n).map(|x| x * n));
        t.backend.stats().kernels_compiled
    };
    let first = run(10);
    assert_eq!(first == 0, t.is_interpreter());
    assert_eq!([run(10), run(11), run(500)], [first; 3]);
}

/// Slow configurations take a smaller size in a quick run.
fn size(t: &Subject, small: usize, full: usize) -> usize {
    scaled(if t.is_interpreter() || t.is_gpu() && t.config.is_tiny { small } else { full }, full)
}

fn indices_past_the_precision_of_a_float(t: &Subject) {
    let n = size(t, 1 << 17, 1 << 24) + 1;
    t.check(sequence::<u64>(n).compute().sum(), [(n * (n - 1) / 2) as u64]);
}

fn an_array_one_element_past_a_binding(t: &Subject) {
    let n = size(t, 1 << 15, 1 << 22) + 1;
    let t = t.with(|builder| builder.binding_limit(8 * (n as u64 - 1)));
    let xs = sequence::<u64>(n).compute();
    let ys = tabulate(n, |i| xs.at(n - 1 - i));
    if let Some((ys, sum)) = t.run((ys.clone(), ys.sum())) {
        assert_same(ys.as_slice().unwrap(), &Vec::from_iter((0..n as u64).rev()));
        assert_eq!(sum.value().unwrap(), (n * (n - 1) / 2) as u64);
    }
}

fn many_calls_need_no_more_memory(t: &Subject) {
    // The budget holds about 60 of the arrays.
    let (t, calls) = (t.with(|builder| builder.memory_budget(1 << 19)), scaled(1_000, 10_000));
    let step = t.compile(|xs: Acc<u64>| xs + 1);
    if t.executes() {
        let last = (0..calls).fold(Array::from_iter(0..1000), |xs, _| step.call(xs).unwrap());
        assert_same(last.as_slice().unwrap(), &Vec::from_iter(calls..calls + 1000));
    }
}
