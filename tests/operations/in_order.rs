//! Folds, scans and scatters give what Rust's iterators give, whether or not their functions are associative.

use accfuse::prelude::*;
use accfuse::{Elem, Segments};
use accfuse_tests::{Subject, conform, noise, vector};

use crate::support::{SHAPES, check_close, matrix};

conform! {
    long on [gpu_tiny]:
    sum_of_squares, moving_average, segments, scatters,
    choices_among_nans, products_whose_parts_overflow,
}
conform!(long on [gpu_tiny]: folds_and_scans);
conform!(but the interpreter: proofs);

fn sum_of_squares(t: &Subject) {
    t.check(fill(3, 2.0f32).fold(0.0, |s, x| s + x * x), [12.0]);
    t.check(fill((40, 50), 2.0f32).fold_all(1.0, |s, x| s + x * x), [8001.0]);
}

/// Longer than a block of a parallel scan, and than a loop may be on some GPU drivers.
fn moving_average(t: &Subject) {
    let len = if t.config.is_tiny || t.is_interpreter() { 3000 } else { 70_000 };
    let x = Vec::from_iter(noise::<u8>(len, 2).into_iter().map(f32::from));
    let expected = x.iter().scan(0.0, |s, &x| {
        *s = 0.9 * *s + 0.1 * f64::from(x);
        Some(*s)
    });
    check_close(t, vector(&x).scanl(0.0, |s, x| 0.9 * s + 0.1 * x), [0.0].into_iter().chain(expected), 1e-4);
}

fn products_whose_parts_overflow(t: &Subject) {
    let swinging = tabulate(3000, |i| (i % 2).eq(0).select::<f32>(1024.0, 1.0 / 1024.0));
    t.check(swinging.product(), [1.0]);
    let ruined = fill(3000, 1.5f32).set(2, 0.0);
    t.check(ruined.product(), [0.0]);
    t.check(ruined.scanl1(|a, b| a * b), [1.5, 2.25].into_iter().chain([0.0; 2998]));
    let affine = ruined.map(|a| (a, constant(0.0f32))).scanl1(|(a, b), (c, d)| (a * c, b * c + d));
    t.check(affine.unzip().1, [0.0; 3000]);
    t.check(
        fill(1, 0.0f32)
            .scatter_with(&fill(3000, 0), &fill(3000, 1.0f32).set(1.., ruined.drop(1)), |a, b| a * b),
        [0.0],
    );
    let whole = Segments::from_lengths(&vector(&[3000]));
    t.check(fill(3000, 1e3f32).set(0, 0.0).fold_segments(&whole, 1.0, |a, b| a * b), [0.0]);
    let dipping = fill(16, 1.0f32).set(0, 2.0f32.powi(100)).set(8..10, 2.0f32.powi(-90));
    t.check(dipping.scanl1(|a, b| a * b).part(15), [2.0f32.powi(-80)]);
    let sinking = tabulate(64, |i| (i % 2).eq(0).select::<f32>(1.0 / 64.0, 8.0));
    t.check(sinking.product(), [2.0f32.powi(-96)]);
    // Wherever the two small factors meet, their product is subnormal and loses its last bit.
    let (large, small, odd) = (2.0f32.powi(100), 2.0f32.powi(-70), 1.0 + f32::EPSILON);
    for gap in [1, 4, 8, 16, 32, 64, 128, 256] {
        let factors = fill(600, 1.0f32).set(0, large).set(301, small * odd).set(301 + gap, small);
        t.check(factors.product(), [large * (small * odd) * small]);
        t.check(factors.scanl1(|a, b| a * b).part(599), [large * (small * odd) * small]);
    }
}

/// Neither associative nor commutative.
fn mix(a: Exp<u32>, b: Exp<u32>) -> Exp<u32> {
    (a * 31) ^ b
}

fn host_mix(a: u32, b: u32) -> u32 {
    a.wrapping_mul(31) ^ b
}

/// The first value, and the result of each step.
fn running(first: Option<u32>, rest: impl Iterator<Item = u32>, f: impl Fn(u32, u32) -> u32) -> Vec<u32> {
    let mut all = Vec::from_iter(first);
    rest.for_each(|x| all.push(all.last().map_or(x, |&last| f(last, x))));
    all
}

fn folds_and_scans(t: &Subject) {
    for shape in SHAPES {
        let (x, rows) = matrix(shape, |x| x as u32);
        let left =
            |first| Vec::from_iter(rows.iter().map(|row| running(first, row.iter().copied(), host_mix)));
        let right = |first| {
            let backwards = |row: &Vec<u32>| running(first, row.iter().rev().copied(), |s, x| host_mix(x, s));
            Vec::from_iter(rows.iter().map(|row| Vec::from_iter(backwards(row).into_iter().rev())))
        };
        t.check(x.fold(7, mix), left(Some(7)).iter().map(|row| row[shape.1]));
        t.check(x.scanl(7, mix), left(Some(7)).concat());
        t.check(x.scanl1(mix), left(None).concat());
        t.check(x.scanl_exclusive(7, mix), left(Some(7)).iter().flat_map(|row| row[..shape.1].to_vec()));
        t.check(x.scanr(7, mix), right(Some(7)).concat());
        t.check(x.scanr1(mix), right(None).concat());
        t.check(x.scanr_exclusive(7, mix), right(Some(7)).iter().flat_map(|row| row[1..].to_vec()));
        t.check(x.fold_all(7, mix), [rows.concat().into_iter().fold(7, host_mix)]);
        if shape.1 > 0 {
            t.check(x.fold1(mix), left(None).iter().map(|row| row[shape.1 - 1]));
        }
    }
}

fn segments(t: &Subject) {
    let lengths = [3, 0, 1, 1500, 0, 70, 2, 0];
    let x = noise::<u32>(lengths.iter().sum(), 3);
    let mut rest = &x[..];
    let parts = lengths.map(|len| rest.split_off(..len).unwrap());
    let (x, segments) = (vector(&x), Segments::from_lengths(&vector(&lengths)));
    t.check(x.fold_segments(&segments, 7, mix), parts.map(|part| part.iter().copied().fold(7, host_mix)));
    t.check(
        x.scanl1_segments(&segments, mix),
        parts.map(|part| running(None, part.iter().copied(), host_mix)).concat(),
    );
}

fn scatters(t: &Subject) {
    let (places, values) =
        (Vec::from_iter(noise::<u8>(900, 4).into_iter().map(|x| x % 13)), noise::<u32>(900, 5));
    let expected = |f: fn(u32, u32) -> u32| {
        let mut all = [1; 14];
        places
            .iter()
            .zip(&values)
            .for_each(|(&place, &new)| all[place as usize] = f(new, all[place as usize]));
        all
    };
    let (base, places, values) = (fill(14, 1u32), vector(&places), vector(&values));
    t.check(base.scatter_with(&places, &values, mix), expected(host_mix));
    t.check(
        base.scatter_with(&places, &values, |new, old| old - new),
        expected(|new, old| old.wrapping_sub(new)),
    );
    // Associative, but not commutative.
    t.check(base.scatter_with(&places, &values, |new, _| new), expected(|new, _| new));
}

/// A comparison with a NaN is false, which makes these choices depend on the order.
fn choices_among_nans(t: &Subject) {
    if t.is_gpu() {
        return;
    }
    for place in [0, 1, 16, 700, 1999] {
        let mut x = Vec::from_iter(noise::<i16>(2000, 6).into_iter().map(f32::from));
        x[place] = f32::NAN;
        let bits = |x: Scalar<f32>| x.map(|x| x.is_nan().select(1, x.to_bits()));
        let host = |f: fn(f32, f32) -> f32| {
            x.iter().copied().reduce(f).map(|x| if x.is_nan() { 1 } else { x.to_bits() })
        };
        t.check(bits(vector(&x).fold1(|a, b| b.gt(a).select(b, a))), host(|a, b| if b > a { b } else { a }));
        t.check(bits(vector(&x).fold1(|a, b| a.gt(b).select(a, b))), host(|a, b| if a > b { a } else { b }));
    }
}

fn proofs(t: &Subject) {
    fn is_parallel<T: Elem>(t: &Subject, f: impl FnOnce(T::Exp, T::Exp) -> T::Exp) -> bool {
        !t.compile(|x: Acc<T>| x.fold1(f)).plan().to_string().contains("not known to be associative")
    }
    assert!(is_parallel::<f32>(t, |a, b| b + a));
    assert!(is_parallel::<(u32, f32)>(t, |a, b| (a.0 ^ b.0, a.1.max(b.1))));
    assert!(is_parallel::<(i32, u32)>(t, |a, b| b.0.lt(a.0).select(b, a)));
    assert!(is_parallel::<(f32, u32)>(t, |a, b| b.0.gt(a.0).select(b, a)));
    assert!(is_parallel::<(f32, f32)>(t, |(a, b), (c, d)| (a * c, b * c + d)));
    assert!(is_parallel::<(bool, i32)>(t, |a, b| (a.0 | b.0, b.0.select(b.1, a.1 + b.1))));
    assert!(is_parallel::<[BabyBear; 4]>(t, |[a, b, c, d], [e, f, g, h]| {
        [a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h]
    }));
    assert!(!is_parallel::<i32>(t, |a, b| a - b));
    assert!(!is_parallel::<f32>(t, |a, b| (a + b) * 0.5));
    assert!(!is_parallel::<i8>(t, |a, b| a.saturating_add(b)));
    assert!(!is_parallel::<u32>(t, |a, b| b.eq(0x1234_5678).select(a - b, a + b)));
    assert!(!is_parallel::<u64>(t, |a, b| a * 0x4b00_51ad_0999_50da + b));
    assert!(!is_parallel::<Goldilocks>(t, |a, b| a
        + b
        + a * Goldilocks::new(1 << 32)
        + a * -Goldilocks::new(1)));
    assert!(
        !is_parallel::<Goldilocks>(t, |a, b| ((a + b).cast::<u64>() - b.cast::<u64>()).cast::<Goldilocks>())
    );
    assert!(is_parallel::<(Goldilocks, u64)>(t, |a, b| (a.0 + b.0 + a.0 * b.0, a.1 + b.1 - 1)));
    let asserted = t.compile(|x: Acc<f32>| x.assume_associative().fold1(|a, b| a.hypot(b)));
    assert!(!asserted.plan().to_string().contains("not known to be associative"));
}
