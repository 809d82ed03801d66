//! Indices as users write them by hand: with guards, signed offsets, masks and quotients.
//!
//! A CPU cuts such a loop into regions where the loads are plain, so the arrays are long enough for vectors.

use accfuse::prelude::*;
use accfuse::{ErrorKind, cond, fold_range, random};
use accfuse_tests::{Line, Subject, assert_same, conform, noise};

conform!(guards, guarded_windows, a_guard_that_is_too_lax_hides_no_fault, signed_offsets, masks, quotients);
conform!(periods_behind_guards, random_numbers_in_short_rows);

const LENS: [usize; 4] = [1, 40, 333, 9001];

/// Compares a program's element at each index of a vector with a definition on the host.
#[track_caller]
fn each(
    t: &Subject,
    lens: &[usize],
    program: impl FnOnce(&Acc<u32>, Exp<usize>, Exp<usize>) -> Exp<u32>,
    element: impl Fn(&[u32], usize) -> u32,
) {
    let program = t.compile(|x: Acc<u32>| tabulate(x.len(), |i| program(&x, i, x.len().get())));
    for &len in lens.iter().filter(|_| t.executes()) {
        let x = noise::<u32>(len, 5);
        let expected = Vec::from_iter((0..len).map(|i| element(&x, i)));
        assert_same(&program.call(&x).unwrap().to_vec().unwrap(), &expected);
    }
}

fn or_zero(x: &[u32], i: isize) -> u32 {
    x.get(i as usize).copied().unwrap_or(0)
}

fn guards(t: &Subject) {
    let inner = |x: &[u32], i| if i == 0 || i + 1 == x.len() { 7 } else { x[i - 1] ^ x[i + 1] };
    let is_end = |i: Exp<usize>, n: Exp<usize>| i.eq(0) | i.eq(n - 1);
    each(t, &LENS, |x, i, n| cond(is_end(i, n), || constant(7u32), || x.at(i - 1) ^ x.at(i + 1)), inner);
    each(t, &LENS, |x, i, n| is_end(i, n).select(constant(7u32), x.at(i - 1) ^ x.at(i + 1)), inner);
    each(
        t,
        &LENS,
        |x, i, n| cond(i.lt(n / 3), || x.at(i + n / 2), || x.at(i - n / 3)),
        |x, i| if i < x.len() / 3 { x[i + x.len() / 2] } else { x[i - x.len() / 3] },
    );
    let tap = |x: &Acc<u32>, i: Exp<usize>, k: Exp<usize>| cond(i.ge(k), || x.at(i - k), || constant(0u32));
    // A GPU binds all that a loop may reach at once, which tiny bindings cannot hold of the longest.
    each(
        t,
        &LENS[..LENS.len() - usize::from(t.has_few_bindings())],
        |x, i, _| fold_range(0usize, 5usize, constant(0u32), |all, k| all ^ tap(x, i, k)),
        |x, i| (0..5).fold(0, |all, k| all ^ or_zero(x, i as isize - k)),
    );
}

fn guarded_windows(t: &Subject) {
    for side in [3, 9] {
        let program = t.compile(|x: Acc<u32, Dim2>| {
            let (rows, columns) = x.extents();
            let taps = tabulate((&rows, &columns, side, side), |(i, j, p, q)| {
                let (i, j) = (i + p - side / 2, j + q - side / 2);
                cond(i.lt(rows.get()) & j.lt(columns.get()), || x.at((i, j)), || constant(0u32))
            });
            taps.sum().sum()
        });
        for (rows, columns) in [(2, 1), (11, 107)].into_iter().filter(|_| t.executes()) {
            let x = noise::<u32>(rows * columns, 6);
            let near = |k: usize, extent: usize| k.saturating_sub(side / 2)..extent.min(k + side / 2 + 1);
            let sum = |k: usize| {
                let window =
                    near(k / columns, rows).flat_map(|i| &x[i * columns..][near(k % columns, columns)]);
                window.fold(0u32, |sum, &x| sum.wrapping_add(x))
            };
            let sums = program.call(Array::from_shape_vec((rows, columns), x.clone()).unwrap()).unwrap();
            assert_same(&sums.to_vec().unwrap(), &Vec::from_iter((0..x.len()).map(sum)));
        }
    }
}

fn a_guard_that_is_too_lax_hides_no_fault(t: &Subject) {
    let line = Line::default();
    let program = t.compile(|(x, limit): (Acc<u32>, Scalar<usize>)| {
        tabulate(x.len(), |i| cond((i + 3).lt(limit.get()), || line.mark(x.at(i + 3)), || constant(0u32)))
    });
    for len in [10, 9001].into_iter().filter(|_| t.executes()) {
        let x = Vec::from_iter(0..len as u32);
        assert_eq!(program.call((&x, len)).unwrap().to_vec().unwrap(), [&x[3..], &[0; 3]].concat());
        let error = program.call((&x, len + 1)).and_then(|y| y.to_vec()).unwrap_err();
        line.expect(&error, ErrorKind::OutOfBounds, &[&len.to_string()]);
    }
}

fn signed_offsets(t: &Subject) {
    macro_rules! with {
        ($($ty:ty)*) => {$(
            each(
                t,
                &LENS,
                |x, i, n| {
                    let (i, n) = (i.cast::<$ty>(), n.cast::<$ty>());
                    let clamped = |k: Exp<$ty>| x.at(k.max(0).min(n - 1).cast::<usize>());
                    let padded = |k: Exp<$ty>| cond(k.ge(0) & k.lt(n), || x.at(k.cast::<usize>()), || constant(0u32));
                    clamped(i - 5) ^ clamped(n + 2 - i) ^ padded(i - 2) ^ padded(i + 17)
                },
                |x, i| {
                    let (i, n) = (i as isize, x.len() as isize);
                    let clamped = |k: isize| x[k.clamp(0, n - 1) as usize];
                    clamped(i - 5) ^ clamped(n + 2 - i) ^ or_zero(x, i - 2) ^ or_zero(x, i + 17)
                },
            );
        )*};
    }
    with!(i32 i64);
    // These wrap in the middle of the loop.
    each(
        t,
        &LENS,
        |x, i, n| x.at((i.cast::<u32>() - 100).min(n.cast::<u32>() - 1).cast::<usize>()),
        |x, i| x[(i as u32).wrapping_sub(100).min(x.len() as u32 - 1) as usize],
    );
    each(
        t,
        &LENS,
        |x, i, _| (i.cast::<i32>() + (i32::MAX - 200)).gt(0).select(x.at(i.max(1) - 1), x.at(i / 64)),
        |x, i| if i <= 200 { x[i.max(1) - 1] } else { x[i / 64] },
    );
}

fn masks(t: &Subject) {
    let lens = [128, 1 << 14];
    each(
        t,
        &lens,
        |x, i, _| x.at(i ^ 64) - x.at(i & 63) - x.at(i >> 5),
        |x, i| x[i ^ 64].wrapping_sub(x[i & 63]).wrapping_sub(x[i >> 5]),
    );
    each(
        t,
        &lens,
        |x, i, n| x.at(i | 96) ^ x.at((n - 1 - i) & !32usize) ^ x.at(i & 0x1c0),
        |x, i| x[i | 96] ^ x[(x.len() - 1 - i) & !32] ^ x[i & 0x1c0],
    );
    // The mask is 1, and then long enough for vectors.
    each(t, &lens, |x, i, n| x.at(i ^ (n / 128)), |x, i| x[i ^ (x.len() / 128)]);
}

fn quotients(t: &Subject) {
    each(t, &LENS, |x, i, _| x.at(i / 2) ^ x.at(i / 8), |x, i| x[i / 2] ^ x[i / 8]);
    each(
        t,
        &LENS[1..],
        |x, i, _| x.at((i + 3) / 4) >> (i % 4).cast::<u32>(),
        |x, i| x[i.div_ceil(4)] >> (i % 4),
    );
}

/// The search for a period starts where the guard has not yet made the index valid.
fn periods_behind_guards(t: &Subject) {
    type Period = (fn(Exp<usize>) -> Exp<usize>, fn(usize) -> usize);
    let periods: [Period; 4] = [
        (|j| j % 1000, |j| j % 1000),
        (|j| j / 1000 + j % 100, |j| j / 1000 + j % 100),
        (|j| (j & 1023) ^ 64, |j| (j & 1023) ^ 64),
        (|j| (j.cast::<u32>() + 3).min(999).cast(), |j| (j + 3).min(999)),
    ];
    for (traced, on_host) in periods {
        let tiled = |x: &Acc<u32>| tabulate(x.len(), |j| x.at(traced(j)));
        let delayed = t.compile(|x: Acc<u32>| {
            let tiled = tiled(&x);
            tabulate(x.len(), |i| i.ge(16).select(tiled.at(i - 16), 0u32))
        });
        let line = Line::default();
        let unguarded = t.compile(|x: Acc<u32>| {
            let tiled = tiled(&x);
            tabulate(x.len(), |i| line.mark(tiled.at(i - 16)))
        });
        if t.executes() {
            let x = noise::<u32>(9001, 5);
            let expected = (0..x.len()).map(|i| i.checked_sub(16).map_or(0, |j| x[on_host(j)]));
            assert_same(&delayed.call(&x).unwrap().to_vec().unwrap(), &Vec::from_iter(expected));
            let error = unguarded.call(&x).and_then(|y| y.to_vec()).unwrap_err();
            line.expect(&error, ErrorKind::OutOfBounds, &["9001"]);
        }
    }
}

fn random_numbers_in_short_rows(t: &Subject) {
    let rows = if t.is_interpreter() { 50 } else { 4201 };
    for columns in [2, 7] {
        let Some(all) = t.elements(random::<u32, _>(rows * columns, 3u64)) else { return };
        let sums = all.chunks(columns).map(|row| row.iter().fold(0u32, |sum, &x| sum.wrapping_add(x)));
        t.check(random::<u32, _>((rows, columns), 3u64).sum(), sums);
    }
}
