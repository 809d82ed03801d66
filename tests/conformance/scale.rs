//! Programs that are large, and programs that are run often.

use accfuse::ErrorKind::{self, InvalidSize, OutOfBounds, OutOfMemory};
use accfuse::prelude::*;
use accfuse::{Arrays, Dim2};
use accfuse_tests::{Subject, assert_same, conform, scaled};

conform! {
    shared_values_are_computed_once, long_chains_need_no_stack, long_closures_need_no_stack,
    more_inputs_than_bindings, new_arguments_need_no_new_kernel, a_rebuilt_graph_needs_no_new_kernel,
    indices_past_the_precision_of_a_float, an_array_one_element_past_a_binding, many_calls_need_no_more_memory,
    sizes_are_refused_before_any_work, a_size_that_is_read_back_is_checked_at_once, no_rows_need_no_table,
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
    scaled(if t.is_interpreter() || t.has_few_bindings() { small } else { full }, full)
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

/// The kind of the error of a graph, and the kernels that ran before it.
fn refusal<R: Arrays>(t: &Subject, graph: R) -> (Option<ErrorKind>, u64) {
    let before = t.backend.stats().kernels_launched;
    let outcome = t.backend.run(graph);
    (outcome.err().map(|error| error.kind()), t.backend.stats().kernels_launched - before)
}

/// The sizes are small enough that work on them ends, and the budget makes them too large.
fn sizes_are_refused_before_any_work(t: &Subject) {
    let t = &t.with(|builder| builder.memory_budget(1 << 16));
    // The interpreter counts the arithmetic of extents as kernels. So each case runs again with a
    // kernel before it, which must not add to the count.
    let check = |kind: ErrorKind, refused: &dyn Fn(Acc<u32>) -> (Option<ErrorKind>, u64)| {
        let input = Array::from_iter(0..12u32).acc();
        let (direct, after_work) = (refused(input.clone()), refused((input + 1).compute()));
        assert_eq!((direct.0, after_work), (Some(kind), direct));
        assert!(direct.1 == 0 || t.is_interpreter(), "{direct:?}");
    };
    let long = |xs: &Acc<u32>, len: usize| tabulate(len, |k| xs.at(k % 12));
    let in_field = |xs: Acc<u32>| xs.map(|x| x.cast::<BabyBear>());
    let fixed = |xs: Acc<u32>| xs.map(|x| Exp::<Complex<i16>>::new(x.cast::<i16>(), x.cast::<i16>()));
    check(OutOfMemory, &|xs| refusal(t, long(&xs, 1 << 17).scanl1(|a, b| a + b)));
    check(OutOfMemory, &|xs| refusal(t, long(&xs, 1 << 17).sort()));
    check(OutOfMemory, &|xs| refusal(t, xs.map(|x| x.cast::<usize>()).histogram(1 << 17)));
    check(OutOfMemory, &|xs| refusal(t, fill((1 << 9, 1 << 9), 1u32) * xs.sum()));
    check(OutOfMemory, &|xs| refusal(t, in_field(long(&xs, 1 << 17)).coset_fft(BabyBear::new(3))));
    check(InvalidSize, &|xs| refusal(t, in_field(xs).coset_fft(BabyBear::new(3))));
    check(InvalidSize, &|xs| refusal(t, in_field(xs).low_degree_extension(2, BabyBear::new(3))));
    check(InvalidSize, &|xs| refusal(t, fixed(xs).fft_q15()));
    check(OutOfBounds, &|xs| refusal(t, fixed(xs.clone()).bfly4(3, 9, &fixed(xs))));
    if !t.is_interpreter() {
        // Each of the two fits.
        check(OutOfMemory, &|xs| refusal(t, (long(&xs, 10_000), long(&xs, 10_001))));
    }
}

fn a_size_that_is_read_back_is_checked_at_once(t: &Subject) {
    let t = &t.with(|builder| builder.memory_budget(1 << 16));
    let len = Array::from(vec![1usize << 16, 1 << 16]).acc().sum();
    if t.executes() {
        let (plain, scan) = (sequence::<u32>(&len), sequence::<u32>(&len).scanl1(|a, b| a + b));
        let (kind, kernels) = refusal(t, plain);
        assert_eq!((kind, refusal(t, scan)), (Some(OutOfMemory), (kind, kernels)));
    }
}

fn no_rows_need_no_table(t: &Subject) {
    let t = t.with(|builder| builder.memory_budget(1 << 16));
    let (none, offset): (Acc<_, Dim2>, _) = (fill((0, 1 << 28), Goldilocks::ONE), Goldilocks::new(7));
    t.check(none.coset_fft(offset), []);
    t.check(none.coset_ifft(offset), []);
    t.check(none.low_degree_extension(2, offset), []);
}
