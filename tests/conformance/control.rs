//! `select`, `cond` and `while_loop`, and what the arm that is not chosen may hold.

use accfuse::ErrorKind;
use accfuse::prelude::*;
use accfuse_tests::{Line, Subject, conform};

conform! {
    branches_nest_and_give_tuples, lanes_leave_a_loop_apart, loop_state_is_updated_at_once,
    long_loops_are_never_cut_short, unchosen_faults_are_no_faults, unchosen_loops_do_not_run,
    a_loop_shared_by_two_selects, a_condition_computed_after_the_loop, a_fault_ends_its_loop,
}

fn branches_nest_and_give_tuples(t: &Subject) {
    let results = sequence::<i32>(67).map(|x| {
        let odd = || cond((x % 3).eq(0), || (x * 2, x.gt(30)), || (-x, constant(true)));
        cond(x.test_bit(0), odd, || (x + 100, constant(false)))
    });
    let expected = |x: i32| match (x % 2, x % 3) {
        (1, 0) => (x * 2, x > 30),
        (1, _) => (-x, true),
        _ => (x + 100, false),
    };
    t.check(results, (0..67).map(expected));
}

fn lanes_leave_a_loop_apart(t: &Subject) {
    let steps = (sequence::<u64>(131) + 1).map(|n| {
        let step = |(n, k): (Exp<u64>, Exp<u8>)| (cond(n.test_bit(0), || 3 * n + 1, || n / 2), k + 1);
        while_loop((n, constant(0u8)), |(n, _)| n.ne(1), step).1
    });
    let next = |&n: &u64| (n != 1).then_some(if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
    t.check(steps, (1..132).map(|n| std::iter::successors(Some(n), next).count() as u8 - 1));
}

fn loop_state_is_updated_at_once(t: &Subject) {
    let turned = sequence::<u32>(35).map(|n| {
        while_loop((n, constant((1i16, 2i16, 3i16))), |(n, _)| n.gt(0), |(n, (a, b, c))| (n - 1, (b, c, a))).1
    });
    t.check(turned, (0..35).map(|n| [(1, 2, 3), (2, 3, 1), (3, 1, 2)][n % 3]));
}

/// Applies `f` to `start` a number of times.
fn repeat(times: Exp<u32>, start: Exp<u32>, f: impl FnOnce(Exp<u32>) -> Exp<u32>) -> Exp<u32> {
    while_loop((constant(0u32), start), |(k, _)| k.lt(times), |(k, x)| (k + 1, f(x))).1
}

fn long_loops_are_never_cut_short(t: &Subject) {
    // A generator has no closed form for an optimiser to find.
    let step = |x: Exp<u32>| x * 1_664_525 + 1;
    let expected = (0..90_000).fold(0u32, |x, _| x.wrapping_mul(1_664_525).wrapping_add(1));
    let (zero, bounds) = (constant(0u32), |n: u32| Array::from(vec![n; 3]).acc());
    let nested = bounds(300).map(|n| repeat(n, zero, |x| repeat(n, x, step)));
    let in_a_row = bounds(40_000).map(|n| repeat(n + 10_000, repeat(n, zero, step), step));
    let counting = bounds(300).map(|n| repeat(n, zero, |x| repeat(n, x, |x| x + 1)));
    for (graph, expected) in [(nested, expected), (in_a_row, expected), (counting, 90_000)] {
        match t.attempt(graph) {
            Some(Ok(values)) => assert_eq!(values, [expected; 3]),
            Some(Err(error)) => assert!(t.is_gpu() && error.kind() == ErrorKind::Unsupported, "{error:?}"),
            None => {}
        }
    }
    t.check_health();
}

fn unchosen_faults_are_no_faults(t: &Subject) {
    let b = Array::from(vec![5, 6, 7]).acc();
    let padded = || [5, 6, 7].into_iter().chain([0; 64]);
    t.check(tabulate(67, |i| i.lt(b.len()).select(b.at(i), 0)), padded());
    t.check(tabulate(67, |i| cond(i.lt(b.len()), || b.at(i), || constant(0))), padded());
    t.check(tabulate(4, |i| i.eq(0).select(0, b.at(i - 1))), [0, 5, 6, 7]);
    t.check(tabulate(2, |i| i.eq(0).select(b.at(i << 40u32), 1)), [5, 1]);
    let ds = sequence::<i32>(67) % 3;
    let quotients = || (0..67).map(|i| [0, 12, 6][i % 3]);
    t.check(ds.map(|d| d.eq(0).select(0, 12 / d)), quotients());
    t.check(ds.map(|d| d.lt(0).select(d / 0, d.eq(0).select(0, 12 / d))), quotients());
    t.check(
        ds.map(|d| (12 / d).cast::<f32>().powi(d).round().cast::<i32>()),
        (0..67).map(|i| [1, 12, 36][i % 3]),
    );
    let computed_before = ds.map(|d| {
        let quotient = 12 / d;
        cond(d.eq(0), || d, || quotient)
    });
    t.check(computed_before, quotients());
    t.check(
        ds.map(|d| repeat(d.cast(), constant(0u32), |x| x + 12 / (d * d).cast::<u32>()).cast::<i32>()),
        quotients(),
    );
}

/// Counts down in twos, so it never ends for an odd number.
fn half(n: Exp<u64>) -> Exp<u64> {
    while_loop((n, constant(0u64)), |(n, _)| n.ne(0), |(n, k)| (n - 2, k + 1)).1
}

fn unchosen_loops_do_not_run(t: &Subject) {
    let (ns, expected) = (sequence::<u64>(67), || (0..67).map(|n| if n % 2 == 0 { n / 2 } else { n }));
    t.check(ns.map(|n| n.test_bit(0).select(n, half(n))), expected());
    t.check(ns.map(|n| cond(n.test_bit(0), || n, || half(n))), expected());
    t.check(ns.map(|n| n.test_bit(0).select(n, n.lt(100).select(half(half(n) * 2), 0))), expected());
    let computed_before = ns.map(|n| {
        let half = half(n);
        cond(n.test_bit(0), || n, || half)
    });
    t.check(computed_before, expected());
}

fn a_loop_shared_by_two_selects(t: &Subject) {
    let results = sequence::<u64>(67).map(|n| {
        let half = half(n);
        ((n % 4).eq(0).select(half, 0), (n % 6).ne(0).select(1, half + 1))
    });
    let half_if = |n: u64, k| if n.is_multiple_of(k) { n / 2 } else { 0 };
    t.check(results, (0..67).map(|n| (half_if(n, 4), half_if(n, 6) + 1)));
}

fn a_condition_computed_after_the_loop(t: &Subject) {
    let results = sequence::<u64>(67).map(|n| {
        let risky = half(n);
        let is_even = while_loop(n, |n| n.gt(1), |n| n - 2).eq(0);
        is_even.select(risky, 99)
    });
    t.check(results, (0..67).map(|n| if n % 2 == 0 { n / 2 } else { 99 }));
}

/// Whatever harmless value stands in for the fault, none of these loops would end on it.
fn a_fault_ends_its_loop(t: &Subject) {
    let (line, table) = (Line::default(), Array::from(vec![1u64, 2, 3]).acc());
    let search = sequence::<usize>(9).map(|i| while_loop(i, |i| line.mark(table.at(i)).ne(77), |i| i + 1));
    t.fails(search, ErrorKind::OutOfBounds, &line, &["index 3 "]);
    let in_the_state = table.map(|x| while_loop(x, |x| x.ne(77), |x| line.mark(5 / (x - 1)).min(1)));
    t.fails(in_the_state, ErrorKind::DivideByZero, &line, &["divide 5 "]);
    let from_outside = fill(9, 1u64).compute().map(|x| {
        let stride = line.mark(6 / (x - 1));
        while_loop(constant(1u64), |k| k.ne(0), |k| k + 2 * stride)
    });
    t.fails(from_outside, ErrorKind::DivideByZero, &line, &["divide 6 "]);
    let in_the_start = fill(9, 1u64).compute().map(|x| half(line.mark(8 / (x - 1)) | 1));
    t.fails(in_the_start, ErrorKind::DivideByZero, &line, &["divide 8 "]);
}
