//! Complex transforms against the sums that define them.

use std::f64::consts::FRAC_PI_2;

use accfuse::prelude::*;
use accfuse::{ErrorKind, Float};
use accfuse_tests::config::shared;
use accfuse_tests::{Subject, conform, scaled};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

conform!(for floats: each_kind_of_length);
conform!(rows_are_apart, the_shortest_rows);

pub trait Part: Float + Into<f64> {
    const EPSILON: f64;

    fn of(value: f64) -> Self;
}

impl Part for f32 {
    const EPSILON: f64 = f32::EPSILON as f64;

    fn of(value: f64) -> Self {
        value as f32
    }
}

impl Part for f64 {
    const EPSILON: f64 = f64::EPSILON;

    fn of(value: f64) -> Self {
        value
    }
}

pub fn signal<T: Part>(len: usize) -> Vec<Complex<T>> {
    let mut rng = SmallRng::seed_from_u64(len as u64);
    (0..len)
        .map(|_| Complex::new(T::of(rng.random_range(-1.0..1.0)), T::of(rng.random_range(-1.0..1.0))))
        .collect()
}

fn widened<T: Part>(z: Complex<T>) -> Complex<f64> {
    Complex::new(z.re.into(), z.im.into())
}

/// `exp(-2πi k / len)` for each `k`. Whole quarter turns are taken out first, exactly.
fn roots(len: usize) -> Vec<Complex<f64>> {
    let root = |k: usize| {
        let quarters = (4 * k + len / 2) / len;
        Complex::cis(-FRAC_PI_2 * (((4 * k) as f64 - (quarters * len) as f64) / len as f64))
            * Complex::new(0.0, -1.0).powu(quarters as u32)
    };
    (0..len).map(root).collect()
}

/// A sum with Kahan's compensation, so that its error does not grow with its length.
fn sum(terms: impl Iterator<Item = Complex<f64>>) -> Complex<f64> {
    let step = |(total, lost): (Complex<f64>, Complex<f64>), term| {
        (total + (term + lost), (term + lost) - (total + (term + lost) - total))
    };
    terms.fold(Default::default(), step).0
}

/// Expects the relative error that the manual promises, over all of a short row or some of a long one.
#[track_caller]
pub fn check_row<T: Part>(x: &[Complex<T>], y: &[Complex<T>], is_inverse: bool) {
    let (len, roots) = (x.len(), roots(x.len()));
    let (mut error, mut size) = (0.0, 0.0);
    for k in (0..len.min(if len <= 300 { 300 } else { 12 }))
        .map(|k| if len <= 300 { k } else { k * 7919 * 104_729 % len })
    {
        let turn = if is_inverse { len - k } else { k };
        let total = sum((0..len).map(|j| widened(x[j]) * roots[j * turn % len]));
        let expected = if is_inverse { total / len as f64 } else { total };
        error += (widened(y[k]) - expected).norm_sqr();
        size += expected.norm_sqr();
    }
    let (error, bound) = ((error / size).sqrt(), 2.0 * T::EPSILON * (len as f64).log2());
    assert!(error <= bound, "the error at length {len} is {error:e}, above {bound:e}");
}

/// The lengths are forward and inverse in turn.
fn check_lengths<T: Part>(t: &Subject, rows: usize, lens: impl IntoIterator<Item = usize>) {
    let programs =
        [t.compile(|x: Acc<Complex<T>, Dim2>| x.fft()), t.compile(|x: Acc<Complex<T>, Dim2>| x.ifft())];
    for (k, len) in lens.into_iter().enumerate() {
        let x = signal::<T>(rows * len);
        let y = programs[k % 2]
            .call(Array::from_shape_vec((rows, len), x.clone()).unwrap())
            .unwrap()
            .to_vec()
            .unwrap();
        for row in [0, rows / 2, rows - 1][..rows.min(3)].iter().filter(|_| t.executes()) {
            check_row(&x[row * len..][..len], &y[row * len..][..len], k % 2 == 1);
        }
    }
}

fn each_kind_of_length<T: Part>(t: &Subject) {
    // The software driver takes a second or more to compile each pass.
    let step = if t.is_gpu() { scaled(3, 1) } else { 1 };
    if t.has::<T>() {
        check_lengths::<T>(t, 2, [17, 3, 8, 12, 13, 2, 64, 77, 100].into_iter().step_by(step));
    }
    if t.has::<T>() && !t.has_few_bindings() {
        check_lengths::<T>(t, 1, [1000, 1009, 1024, 3 * 4096].into_iter().step_by(step));
    }
}

fn rows_are_apart(t: &Subject) {
    check_lengths::<f32>(t, 37, [6, 16]);
    if !t.has_few_bindings() {
        check_lengths::<f32>(t, 37, [256, 19, 360]);
    }
    let [one, zero] = [1.0f32, 0.0].map(|re| Complex::new(re, 0.0));
    t.check(
        Array::from_shape_vec((2, 2), vec![one, zero, zero, zero]).unwrap().acc().fft(),
        [one, one, zero, zero],
    );
}

fn the_shortest_rows(t: &Subject) {
    let x = signal::<f32>(5);
    t.check(Array::from_shape_vec((5, 1), x.clone()).unwrap().acc().ifft(), x.clone());
    t.check(fill((3, 0), x[0]).fft(), []);
    t.check(fill((0, 7), x[0]).fft(), []);
}

#[test]
fn a_row_past_the_memory_is_refused_before_its_table_is_made() {
    let cpu = Backend::builder().memory_budget(1 << 30).cpu().unwrap();
    let refusal = |len: usize| cpu.run(fill(len, Complex::new(1.0f32, 0.0)).fft()).unwrap_err().kind();
    assert_eq!(refusal((1 << 31) - 1), ErrorKind::OutOfMemory);
    assert_eq!(refusal(3usize.pow(20)), ErrorKind::OutOfMemory);
    assert_eq!(refusal((1 << 32) - 5), ErrorKind::Unsupported);
}

#[test]
fn every_length_to_300_meets_the_bound() {
    check_lengths::<f32>(shared::cpu(), 1, 2..=300);
    check_lengths::<f64>(shared::cpu(), 1, (2..=300).rev().skip(1).chain([300]));
}

#[test]
fn long_rows_meet_the_bound() {
    let lens =
        [1 << 16, 16_411, 100_000, 3 * 5 * 7 * 11 * 13, scaled(1 << 15, 1 << 24), scaled(2003, 1_000_003)];
    for t in [shared::cpu(), shared::cpu_tiny()] {
        check_lengths::<f32>(t, 1, lens);
    }
    check_lengths::<f64>(shared::cpu(), 1, lens);
    shared::gpu().test(|t| check_lengths::<f32>(t, 1, scaled(vec![1 << 14], vec![1 << 24, 1_000_003])));
}

#[test]
fn the_interpreter_meets_the_bound_at_large_prime_factors() {
    check_lengths::<f64>(shared::interpreter(), 1, [67, 61, 3 * 67, 257, 2 * 4099, 65_537]);
}
