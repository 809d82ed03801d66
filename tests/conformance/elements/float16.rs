//! The arithmetic of `f16`, which has the bits of IEEE 754 on every backend.

use accfuse::prelude::*;
use accfuse::{ErrorKind, Prim, f16};
use accfuse_tests::{Line, Subject, conform, noise};

use super::float16_casts::{every_value, expect, is_same, nearest};

conform!(arithmetic, mul_add_rounds_once);
conform!(sums_and_products_round_once, complex_numbers, misuse_blames_the_callers_line);
conform!(long on [gpu]: exact_functions, comparisons);
conform!(long on [gpu_tiny]: other_functions, classes);

fn edges() -> Vec<f16> {
    let magnitudes =
        [0, 1, 2, 3, 0x3ff, 0x400, 0x1000, 0x3800, 0x3c00, 0x3c01, 0x4000, 0x4600, 0x7bff, 0x7c00, 0x7c01];
    magnitudes.into_iter().flat_map(|bits| [bits, bits | 0x8000]).map(f16::from_bits).collect()
}

/// All pairs of edge values, and a sample of all values, each with an unrelated one.
fn pairs() -> Vec<(f16, f16)> {
    let scattered = (0..=u16::MAX)
        .step_by(3)
        .map(|k| (f16::from_bits(k), f16::from_bits(k.wrapping_mul(40503) ^ k >> 7)));
    edges().into_iter().flat_map(|a| edges().into_iter().map(move |b| (a, b))).chain(scattered).collect()
}

#[track_caller]
fn binary<R: Prim>(t: &Subject, f: fn(Exp<f16>, Exp<f16>) -> Exp<R>, holds: impl Fn(f64, f64, R) -> bool) {
    let pairs = pairs();
    let results = Array::from(pairs.clone()).acc().map(|(a, b)| f(a, b));
    expect(t, &pairs, results, |(a, b), result| holds(a.into(), b.into(), result));
}

#[track_caller]
fn unary<R: Prim>(t: &Subject, f: fn(Exp<f16>) -> Exp<R>, holds: impl Fn(f16, R) -> bool) {
    expect(t, &every_value(), Array::from(every_value()).acc().map(f), holds);
}

fn arithmetic(t: &Subject) {
    binary(t, |a, b| a + b, |a, b, y| is_same(y, nearest(a + b)));
    binary(t, |a, b| a - b, |a, b, y| is_same(y, nearest(a - b)));
    binary(t, |a, b| a * b, |a, b, y| is_same(y, nearest(a * b)));
    binary(t, |a, b| a / b, |a, b, y| is_same(y, nearest(a / b)));
    binary(t, |a, b| a % b, |a, b, y| is_same(y, nearest(a % b)));
    binary(t, |a, b| a.copysign(b), |a, b, y| is_same(y, nearest(a.copysign(b))));
}

fn comparisons(t: &Subject) {
    binary(t, |a, b| a.eq(b), |a, b, y| y == (a == b));
    binary(t, |a, b| a.ne(b), |a, b, y| y == (a != b));
    binary(t, |a, b| a.lt(b), |a, b, y| y == (a < b));
    binary(t, |a, b| a.ge(b), |a, b, y| y == (a >= b));
    // Either zero may be the lesser.
    fn is_extreme(y: f16, a: f64, b: f64, wins: bool) -> bool {
        is_same(y, nearest(if wins || b.is_nan() { a } else { b })) || a == b && f64::from(y) == a
    }
    binary(t, |a, b| a.min(b), |a, b, y| is_extreme(y, a, b, a < b));
    binary(t, |a, b| a.max(b), |a, b, y| is_extreme(y, a, b, a > b));
    unary(t, |x| x.clamp(-2.0, 0.5), |x, y| is_same(y, nearest(x.to_f64().clamp(-2.0, 0.5))));
}

fn mul_add_rounds_once(t: &Subject) {
    // Half of these products are ties, which an addend too small for an `f32` to keep must break.
    let near_ties =
        (0x6000..0x6100).flat_map(|bits| [1, 0x8001].map(|tiny| [bits, 0x3e00, tiny].map(f16::from_bits)));
    let addends = noise::<u16>(pairs().len(), 1).into_iter().map(f16::from_bits);
    let mut triples = Vec::from_iter(pairs().into_iter().zip(addends).map(|((a, b), c)| [a, b, c]));
    // A GPU may round twice.
    triples.extend(near_ties.filter(|_| !t.is_gpu()));
    let results = Array::from(triples.clone()).acc().map(|[a, b, c]| a.mul_add(b, c));
    expect(t, &triples, results, |triple, y| {
        let [a, b, c] = triple.map(f16::to_f32);
        is_same(y, nearest(f64::from(a).mul_add(b.into(), c.into())))
            || t.is_gpu() && is_same(y, f16::from_f32(a * b + c))
    });
}

fn exact_functions(t: &Subject) {
    unary(t, |x| -x, |x, y| y.to_bits() == (-x).to_bits());
    macro_rules! each {
        ($($name:ident)*) => { $(unary(t, Exp::$name, |x, y| is_same(y, nearest(x.to_f64().$name())));)* };
    }
    each!(abs signum sqrt recip floor ceil trunc round round_ties_even fract);
}

fn classes(t: &Subject) {
    macro_rules! each {
        ($($name:ident)*) => { $(unary(t, Exp::$name, |x, y| y == x.$name());)* };
    }
    each!(is_nan is_infinite is_finite is_normal is_sign_negative to_bits);
    unary(t, Exp::is_subnormal, |x, y| y == (x.classify() == std::num::FpCategory::Subnormal));
    unary(t, |x| Exp::<f16>::from_bits(x.to_bits() ^ 1), |x, y| y.to_bits() == x.to_bits() ^ 1);
}

fn other_functions(t: &Subject) {
    /// Whether it is the rounding of something as close to `exact` as a function of `f32` is.
    fn is_rounded(y: f16, exact: f64) -> bool {
        [1.0 - 4e-6, 1.0 + 4e-6].iter().any(|factor| is_same(y, nearest(exact * factor)))
    }
    macro_rules! each {
        ($($name:ident)*) => { $(unary(t, Exp::$name, |x, y| is_rounded(y, x.to_f64().$name()));)* };
    }
    each!(exp ln sin tanh to_degrees);
    unary(t, |x| x.powi(-3), |x, y| is_rounded(y, x.to_f64().powi(-3)));
    unary(t, |x| x.pow(5), |x, y| is_rounded(y, x.to_f64().powi(5)));
    unary(t, |x| x.log(3.0), |x, y| is_rounded(y, x.to_f64().log(3.0)));
    binary(t, |a, b| a.hypot(b), |a, b, y| is_rounded(y, a.hypot(b)));
}

fn sums_and_products_round_once(t: &Subject) {
    // Every partial sum is exact in an `f32`, and few are in an `f16`.
    let values = Vec::from_iter(noise::<u8>(60_001, 1).into_iter().map(|x| nearest(f64::from(x) / 256.0)));
    let array = Array::from(values.clone()).acc();
    t.check(array.sum(), [nearest(values.iter().map(|x| x.to_f64()).sum())]);
    t.check(array.maximum(), values.into_iter().reduce(f16::max));
    let overflowing = Array::from([60000.0, 60000.0, -60000.0, -59968.0].map(nearest).to_vec()).acc();
    t.check(overflowing.sum(), [nearest(32.0)]);
    t.check(
        Array::from([1024.0, 1024.0, 0.125, 0.125].map(nearest).to_vec()).acc().product(),
        [nearest(16384.0)],
    );
    t.check(fill(0, f16::ONE).sum(), [f16::ZERO]);
}

fn complex_numbers(t: &Subject) {
    let z = |re: f64, im: f64| Complex::new(nearest(re), nearest(im));
    // The divisor's `norm_sqr` is beyond the range of `f16`.
    let results = fill(3, (z(600.0, 800.0), z(0.0, 400.0)))
        .map(|(a, b)| (a / b, (a - b).conj() * 2.0, a.eq(b), a.norm()));
    t.check(results, [(z(2.0, -1.5), z(1200.0, -800.0), false, nearest(1000.0)); 3]);
    t.check(fill(5000, z(1.0, -2.0)).sum(), [z(5000.0, -10000.0)]);
    let ramp = tabulate(4, |j| j.cast::<f16>());
    t.check(ramp.rfft(), [z(6.0, 0.0), z(-2.0, 2.0), z(-2.0, 0.0)]);
    t.check(ramp.rfft().irfft(4), [0.0, 1.0, 2.0, 3.0].map(nearest));
}

fn misuse_blames_the_callers_line(t: &Subject) {
    let (xs, line, mut escaped) = (fill(1, f16::ONE), Line::default(), constant(f16::ONE));
    let _ = xs.map(|x| std::mem::replace(&mut escaped, x));
    t.fails(xs.map(|x| line.mark(x.min(escaped))), ErrorKind::InvalidProgram, &line, &["outside"]);
    t.fails(xs.map(|_| line.mark(escaped.cast::<u8>())), ErrorKind::InvalidProgram, &line, &["outside"]);
}
