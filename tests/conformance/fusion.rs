//! What is fused, by the number of kernels and by the memory that a program needs.

use accfuse::prelude::*;
use accfuse::{Dim, Elem};
use accfuse_tests::{Subject, assert_same, conform};

conform! {
    producers_fuse_into_consumers, fusion_sees_through_reshape_and_at, siblings_share_a_pass,
    a_producer_is_stored_and_consumed_in_one_pass, diamonds_are_one_kernel, compute_stops_fusion,
    a_fold_that_is_read_everywhere_comes_first, costly_work_is_not_repeated, fused_arrays_take_no_memory,
    buffers_are_reused_by_lifetime,
}

const LEN: i32 = 120;

/// Tiny limits split kernels on purpose, so only the values count there.
#[track_caller]
fn expect_kernels<A: accfuse::Arrays, R: accfuse::Arrays>(t: &Subject, f: &Compiled<A, R>, count: usize) {
    assert!(t.config.is_tiny || f.plan().kernel_count() == count, "expected {count} kernels:\n{}", f.plan());
}

/// Expects a function of `0..LEN` to take so many kernels and to give these elements.
#[track_caller]
fn check<T: Elem + PartialEq + std::fmt::Debug, D: Dim>(
    t: &Subject,
    kernels: usize,
    f: impl FnOnce(Acc<i32>) -> Acc<T, D>,
    expected: impl IntoIterator<Item = T>,
) {
    let f = t.compile(f);
    if t.executes() {
        assert_same(&f.call(Array::from_iter(0..LEN)).unwrap().to_vec().unwrap(), &Vec::from_iter(expected));
    }
    expect_kernels(t, &f, kernels);
}

fn producers_fuse_into_consumers(t: &Subject) {
    check(t, 1, |xs| (xs + 1).map(|x| x * x) - 3, (0..LEN).map(|x| (x + 1) * (x + 1) - 3));
    check(t, 1, |xs| (&xs * sequence::<i32>(xs.len())).sum(), [(0..LEN).map(|x| x * x).sum()]);
    check(t, 1, |xs| xs.map(|x| (x, -x)).unzip().1 + fill(xs.len(), 1), (0..LEN).map(|x| 1 - x));
}

fn fusion_sees_through_reshape_and_at(t: &Subject) {
    check(t, 1, |xs| (xs * 2).reshape((60, 2)).sum(), (0..60).map(|r| 8 * r + 2));
    check(t, 1, |xs| ((xs + 1).reshape((2, 3, 20)) * 2).flatten() - 2, (0..LEN).map(|x| 2 * x));
    let reverse = |xs: Acc<i32>| tabulate(xs.len(), |i| xs.at(xs.len().get() - 1 - i));
    check(t, 1, |xs| reverse(xs * 3) + 1, (0..LEN).rev().map(|x| 3 * x + 1));
    let transpose = |grid: Acc<i32, Dim2>| tabulate((60, 2), |(c, r)| grid.at((r, c)));
    check(t, 1, |xs| transpose((xs + 1).reshape((2, 60))).sum(), (0..60).map(|c| 2 * c + 62));
}

fn siblings_share_a_pass(t: &Subject) {
    check(t, 1, |xs| (&xs + 1).zip(&(&xs * 2)), (0..LEN).map(|x| (x + 1, 2 * x)));
    check(t, 1, |xs| xs.sum().zip(&xs.maximum()).zip(&(-&xs).minimum()), [((7140, 119), -119)]);
    let both = t.compile(|xs: Acc<i32>| (&xs + 1, xs.map(|x| x.gt(0))));
    expect_kernels(t, &both, 1);
}

fn a_producer_is_stored_and_consumed_in_one_pass(t: &Subject) {
    let f = t.compile(|xs: Acc<i32>| {
        let squares = &xs * &xs;
        (squares.sum(), &squares + 1, squares)
    });
    if t.executes() {
        let (sum, successors, squares) = f.call(Array::from_iter(0..1001)).unwrap();
        assert_eq!(sum.value().unwrap(), 333_833_500);
        assert_same(squares.as_slice().unwrap(), &Vec::from_iter((0..1001).map(|x| x * x)));
        assert_same(successors.as_slice().unwrap(), &Vec::from_iter((0..1001).map(|x| x * x + 1)));
    }
    expect_kernels(t, &f, 1);
}

fn diamonds_are_one_kernel(t: &Subject) {
    let diamonds = |xs| (0..20).fold(xs, |xs: Acc<i32>, _| (&xs + 1) ^ (&xs / 2));
    check(t, 1, diamonds, (0..LEN).map(|x| (0..20).fold(x, |x, _| (x + 1) ^ (x / 2))));
}

fn compute_stops_fusion(t: &Subject) {
    check(t, 2, |xs| (xs + 1).compute() * 2, (0..LEN).map(|x| 2 * x + 2));
    check(t, 3, |xs| ((xs + 1).compute() * 2).compute().sum(), [14_520]);
}

fn a_fold_that_is_read_everywhere_comes_first(t: &Subject) {
    check(t, 2, |xs| xs.maximum() - &xs, (0..LEN).rev());
}

fn costly_work_is_not_repeated(t: &Subject) {
    let spread = |ys: Acc<i32>| tabulate(ys.len() * 4, |i| ys.at(i / 4));
    check(t, 1, |xs| spread(xs + 1), (0..4 * LEN).map(|i| i / 4 + 1));
    let looping = |x: Exp<i32>| while_loop(x, |x| x.lt(1000), |x| 2 * x + 1);
    let looped = |x| std::iter::successors(Some(x), |x| Some(2 * x + 1)).find(|&x| x >= 1000).unwrap();
    check(t, 2, |xs| spread(xs.map(looping)), (0..4 * LEN).map(|i| looped(i / 4)));
    let round_trip = |x: Exp<i32>| (x + 1).cast::<f32>().ln().exp().round().cast::<i32>();
    check(t, 2, |xs| spread(xs.map(round_trip)), (0..4 * LEN).map(|i| i / 4 + 1));
}

fn fused_arrays_take_no_memory(t: &Subject) {
    // The interpreter stores every array.
    if !t.is_interpreter() {
        let (t, n) = (t.with(|builder| builder.memory_budget(4 << 20)), 1 << 22);
        t.check((sequence::<u64>(n) * 2 + 1).sum(), [(n * n) as u64]);
    }
}

fn buffers_are_reused_by_lifetime(t: &Subject) {
    const N: usize = 1 << 16;
    let t = t.with(|builder| builder.memory_budget(6 * 4 * N as u64));
    let reverse = |xs: Acc<u32>, _| tabulate(N, |i| xs.at(N - 1 - i) + 1).compute();
    t.check((0..24).fold(sequence::<u32>(N), reverse), 24..N as u32 + 24);
}
