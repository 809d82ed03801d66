//! A long launch on a GPU runs in slices, and gives what it would give whole.

use std::fmt::Debug;

use accfuse::prelude::*;
use accfuse::{Dim, Elem, ErrorKind};
use accfuse_tests::{Line, Subject, assert_same, conform, noise};

conform! {
    slices_change_no_result, slices_change_no_bit_of_a_float, the_first_fault_is_found_across_slices,
    a_kernel_that_may_be_long_starts_with_a_small_slice,
}

/// A subject that cuts launches as finely as it can, and a length that takes it many slices.
fn sliced(t: &Subject) -> Option<(Subject, usize)> {
    let len = if t.config.is_tiny { 3001 } else { 70_001 };
    (t.is_gpu() && t.executes()).then(|| (t.with(|builder| builder.__finest_slices()), len))
}

#[track_caller]
fn check<T: Elem + PartialEq + Debug, D: Dim>(
    t: &Subject,
    graph: Acc<T, D>,
    expected: impl IntoIterator<Item = T>,
) {
    let before = t.backend.stats().submissions;
    let result = t.run(graph).unwrap();
    assert!(t.backend.stats().submissions - before >= 3, "it was not cut");
    assert_same(&result.to_vec().unwrap(), &Vec::from_iter(expected));
}

fn slices_change_no_result(t: &Subject) {
    let Some((t, len)) = &sliced(t) else { return };
    let words = noise::<u32>(*len, 1);
    let (xs, each) = (Array::from(words.clone()).acc(), || words.iter().copied());
    check(t, xs.reverse().cast::<u8>(), each().rev().map(|x| x as u8));
    check(t, xs.sum(), [each().fold(0, u32::wrapping_add)]);
    let running = each().scan(0u32, |total, x| {
        *total = total.wrapping_add(x);
        Some(*total)
    });
    check(t, xs.scanl1(|a, b| a + b), running);
    check(t, xs.filter(|x| (x & 1).eq(0)), each().filter(|x| x & 1 == 0));
    let counts = (0..7).map(|bin| each().filter(|x| x % 7 == bin).count() as _);
    check(t, (&xs % 7).cast::<usize>().histogram(7), counts);
    let (rows, columns) = (len / 50, 50);
    let transposed = (0..columns * rows).map(|k| words[k % rows * columns + k / rows]);
    check(t, xs.take(rows * columns).reshape((rows, columns)).transpose(), transposed);

    // The spectrum of each row, an impulse, is flat.
    let (rows, columns) = (if t.config.is_tiny { 30 } else { 2000 }, 32);
    let impulses = tabulate((rows, columns), |(i, k)| k.eq(0).select(i, 0).cast::<BabyBear>());
    let impulses = t.run(impulses).unwrap();
    check(t, impulses.acc().fft(), (0..rows * columns).map(|k| BabyBear::new((k / columns) as u64)));
}

fn slices_change_no_bit_of_a_float(t: &Subject) {
    let Some((sliced, len)) = sliced(t) else { return };
    let xs = Array::from_iter(noise::<u32>(len, 2).into_iter().map(|x| (x % 1000) as f32 / 7.0)).acc();
    check(&sliced, xs.sum(), t.elements(xs.sum()).unwrap());
    check(&sliced, xs.scanl1(|a, b| a + b), t.elements(xs.scanl1(|a, b| a + b)).unwrap());
}

fn the_first_fault_is_found_across_slices(t: &Subject) {
    let Some((t, len)) = sliced(t) else { return };
    let (line, first) = (Line::default(), len as u32 * 2 / 3);
    let quotients = sequence::<u32>(len).map(|x| line.mark(x / x.lt(first).cast::<u32>()));
    t.fails(quotients, ErrorKind::DivideByZero, &line, &[&format!("divide {first} ")]);
}

/// The first slice follows from the estimate alone, so it is cut however fast the device is.
fn a_kernel_that_may_be_long_starts_with_a_small_slice(t: &Subject) {
    if !(t.is_gpu() && t.executes()) || t.config.is_tiny {
        return;
    }
    let (t, xs) = (t.fresh(), sequence::<u32>(1 << 20));
    t.run(&xs * 3).unwrap();
    assert_eq!((t.backend.stats().kernels_launched, t.backend.stats().submissions), (1, 1));
    let halvings = xs.map(|x| while_loop((x, constant(0u32)), |(x, _)| x.gt(0), |(x, n)| (x >> 1, n + 1)).1);
    check(&t, halvings, (0..1u32 << 20).map(|x| 32 - x.leading_zeros()));
}
