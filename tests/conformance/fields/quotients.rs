//! Complex quotients, magnitudes and negative powers at the ends of the range of floats.

use accfuse::prelude::*;
use accfuse::{Float, f16};
use accfuse_tests::{Real, Subject, conform, noise};
use num_bigint::BigInt;
use num_traits::Signed;

conform!(for floats: quotients_are_right_at_every_size, moderate_quotients_are_those_of_num_complex);
conform!(for floats: quotients_of_special_values, magnitudes_at_every_size, negative_powers_reach_both_ends);
conform!(quotients_of_halves, a_small_part_of_a_quotient_survives, constants_divide_alike);

fn divide<T: Float>(t: &Subject, pairs: &[(Complex<T>, Complex<T>)]) -> Vec<Complex<T>> {
    t.elements(Array::from(pairs.to_vec()).acc().map(|(x, y)| x / y)).unwrap_or_default()
}

/// `x · 2^1074`, which is whole.
fn whole(x: impl Into<f64>) -> BigInt {
    let (mantissa, exponent, sign) = num_traits::Float::integer_decode(x.into());
    ((BigInt::from(mantissa) * sign) << (exponent + 1075)) >> 1
}

/// Compares with exact integers. Each part may be off by `ulps` of the greater part, or by the least
/// subnormal. A part that is beyond `greatest` must be infinite.
#[track_caller]
fn assert_quotient<T: Float + Into<f64>>(
    (x, y): (Complex<T>, Complex<T>),
    actual: Complex<T>,
    [epsilon, least, greatest]: [f64; 3],
    ulps: u32,
) {
    let [a, b, c, d] = [x.re, x.im, y.re, y.im].map(whole);
    let divisor = &c * &c + &d * &d;
    let exact: [BigInt; 2] =
        [&a * &c + &b * &d, &b * &c - &a * &d].map(|part: BigInt| (part << 1074u32) / &divisor);
    let size: BigInt = Signed::abs(&exact[0]).max(Signed::abs(&exact[1]));
    let tolerance = size * ulps / (1.0 / epsilon) as u64 + whole(least);
    let parts: [f64; 2] = [actual.re.into(), actual.im.into()];
    for (part, exact) in parts.into_iter().zip(exact) {
        let is_right = if part.is_infinite() {
            (exact * part.signum() as i32 + &tolerance - whole(greatest)).is_positive()
        } else {
            !part.is_nan() && Signed::abs(&(whole(part) - exact)) <= tolerance
        };
        assert!(is_right, "{x:?} / {y:?} is not {actual:?}");
    }
}

/// Every power of two that `T` has, in rising order.
fn powers<T: Real>() -> Vec<T> {
    let least = T::min_positive_value() * T::epsilon();
    std::iter::successors(Some(least), |&x| Some(x + x)).take_while(|x| x.is_finite()).collect()
}

/// Numbers of any size. The parts of most are of like size, those of some are not, and some are zero.
fn numbers<T: Real>(len: usize, seed: u64) -> Vec<Complex<T>> {
    let powers = powers::<T>();
    let draws = noise::<u8>(16 * len, seed);
    let number = |draws: &[u8]| {
        let draw =
            |k: usize| draws[4 * k..][..4].iter().fold(0, |hash, &byte| hash * 251 + usize::from(byte));
        let first = draw(0) % powers.len();
        let second = if draw(1).is_multiple_of(4) { draw(1) / 4 } else { first + draw(1) % 3 } % powers.len();
        let factor = |draw: usize| {
            T::nearest(if draw.is_multiple_of(9) { 0.0 } else { (draw % 3999) as f64 / 1000.0 - 1.9995 })
        };
        Complex::new(powers[first] * factor(draw(2)), powers[second] * factor(draw(3)))
    };
    draws.chunks(16).map(number).filter(|z| z.re != T::zero() || z.im != T::zero()).collect()
}

fn quotients_are_right_at_every_size<T: Real>(t: &Subject) {
    if !t.has::<T>() {
        return;
    }
    let (powers, greatest) = (powers::<T>(), T::max_value());
    let times = |re: f64, im: f64, size: T| Complex::new(T::nearest(re) * size, T::nearest(im) * size);
    let mut pairs = Vec::from_iter(numbers::<T>(400, 1).into_iter().zip(numbers(400, 2)));
    pairs.extend(numbers::<T>(100, 3).into_iter().map(|z| (z, z)));
    let sizes = powers.iter().step_by(powers.len() / 250).copied().chain([greatest / T::nearest(2.0)]);
    pairs.extend(sizes.map(|size| (times(1.5, 0.5, size), times(0.5, 1.0, size))));
    pairs.push((times(1.0, 1.0, greatest), times(1.0, 1.0, T::one())));
    for (pair, actual) in pairs.iter().zip(divide(t, &pairs)) {
        let limits = [T::epsilon(), powers[0], greatest].map(Into::into);
        assert_quotient(*pair, actual, limits, if t.is_gpu() { 6 } else { 3 });
    }
}

/// A CPU agrees to the bit, and still does once both operands are scaled far out of that formula's range.
fn moderate_quotients_are_those_of_num_complex<T: Real>(t: &Subject) {
    if t.is_gpu() {
        return;
    }
    let parts = Vec::from_iter(noise::<i16>(800, 4).into_iter().map(|k| T::nearest(f64::from(k | 1) / 7.0)));
    let pairs = Vec::from_iter(parts.chunks(4).map(|x| (Complex::new(x[0], x[1]), Complex::new(x[2], x[3]))));
    let powers = powers::<T>();
    for size in [T::one(), powers[60], powers[powers.len() - 20]] {
        let scaled = Vec::from_iter(pairs.iter().map(|(x, y)| (x.scale(size), y.scale(size))));
        assert_eq!(divide(t, &scaled), Vec::from_iter(pairs.iter().map(|(x, y)| x / y)));
    }
}

fn quotients_of_special_values<T: Real>(t: &Subject) {
    if !t.has::<T>() {
        return;
    }
    let (infinity, nan, huge) = (f64::INFINITY, f64::NAN, T::max_value().into());
    let cases = [
        [1.0, 2.0, infinity, 0.0, 0.0, 0.0],
        [huge, -huge, 1.0, -infinity, 0.0, 0.0],
        [0.0, 0.0, huge, huge, 0.0, 0.0],
        [infinity, 1.0, 1.0, 1.0, infinity, -infinity],
        [infinity, 0.0, infinity, 0.0, nan, nan],
        [1.0, 1.0, 0.0, 0.0, nan, nan],
        [huge, 1.0, 0.0, 0.0, nan, nan],
        [nan, 1.0, 1.0, 1.0, nan, nan],
        [1.0, 1.0, 1.0, nan, nan, nan],
    ]
    .map(|case| case.map(T::nearest));
    let pairs = cases.map(|[a, b, c, d, ..]| (Complex::new(a, b), Complex::new(c, d)));
    for (case @ [.., re, im], actual) in cases.into_iter().zip(divide(t, &pairs)) {
        assert!(actual.re.is_same(re) && actual.im.is_same(im), "{case:?}: {actual:?}");
    }
}

fn quotients_of_halves(t: &Subject) {
    let parts =
        noise::<u16>(2000, 5).into_iter().map(f16::from_bits).filter(|x| x.is_finite() && x.to_f32() != 0.0);
    let parts = Vec::from_iter(parts);
    let pairs = Vec::from_iter(
        parts.windows(4).step_by(4).map(|x| (Complex::new(x[0], x[1]), Complex::new(x[2], x[3]))),
    );
    for (pair, actual) in pairs.iter().zip(divide(t, &pairs)) {
        assert_quotient(*pair, actual, [f16::EPSILON, f16::from_bits(1), f16::MAX].map(Into::into), 1);
    }
    let (one, infinite) = (Complex::new(f16::ONE, f16::ONE), Complex::new(f16::INFINITY, f16::ONE));
    t.check(fill(1, one) / fill(1, infinite), [Complex::new(f16::ZERO, f16::ZERO)]);
}

/// Scaling each operand by its greater part would lose the imaginary part here.
fn a_small_part_of_a_quotient_survives(t: &Subject) {
    let number = |re: i32, im: i32| Complex::new(2f64.powi(re) as f32, 2f64.powi(im) as f32);
    let quotient = fill(1, number(127, -127)) / fill(1, number(80, -80));
    t.check(quotient.map(|z| (z.re().log2().round(), (-z.im()).log2().round())), [(47.0, -113.0)]);
}

fn constants_divide_alike(t: &Subject) {
    for size in [2e19f32, 1e-23] {
        let (z, one) = (Complex::new(size, 0.0), Complex::new(1.0, 0.0));
        let folded = constant(z) / z;
        t.check(tabulate(1, |_| folded), [one]);
        t.check((fill(1, z) / z).map(|quotient| (quotient - one).norm().lt(1e-6)), [true]);
    }
}

fn magnitudes_at_every_size<T: Real>(t: &Subject) {
    if !t.has::<T>() {
        return;
    }
    let five = T::nearest(5.0);
    let fits = |&size: &T| (size * five).is_finite() && (size.is_normal() || !t.is_gpu());
    let sizes = Vec::from_iter(powers::<T>().into_iter().filter(fits));
    let numbers = sizes.iter().map(|&size| Complex::new(T::nearest(3.0), T::nearest(-4.0)).scale(size));
    let norms = t.elements(Array::from_iter(numbers).acc().map(|z| z.norm()));
    for (&size, norm) in sizes.iter().zip(norms.unwrap_or_default()) {
        assert!(norm.ulps_from(size * five) <= 4, "{size:?}: {norm:?}");
    }
}

/// The positive power overflows in the first of these, and is subnormal in the second.
fn negative_powers_reach_both_ends<T: Real>(t: &Subject) {
    if !t.has::<T>() {
        return;
    }
    let powers = powers::<T>();
    let one = powers.iter().position(|&power| power == T::one()).unwrap();
    let highest = (powers.len() - 1 - one) as i32;
    let cases = [
        (2.0, -(one as i32), powers[0]),
        (-0.5, -highest, -powers[powers.len() - 1]),
        (-0.0, -3, T::neg_infinity()),
        (f64::INFINITY, -2, T::zero()),
    ];
    let operands = Array::from_iter(cases.map(|(base, exponent, _)| (T::nearest(base), exponent)));
    let results = t.elements(operands.acc().map(|(base, exponent)| base.powi(exponent)));
    for (case @ (.., expected), actual) in cases.into_iter().zip(results.unwrap_or_default()) {
        let is_close_on_a_gpu = actual.flushed().ulps_from(expected.flushed()) <= 8;
        assert!(actual == expected || (t.is_gpu() && is_close_on_a_gpu), "{case:?}: {actual:?}");
    }
}
