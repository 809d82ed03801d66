//! Float operations against Rust's own, and transcendental ones against double precision.

use std::rc::Rc;

use accfuse::prelude::*;
use accfuse_tests::{Real, Subject, conform, native, samples};
use num_traits::Euclid;

use super::table::{Operation, Table};

conform!(for floats: arithmetic, rounding_and_classes, functions, functions_of_two, mul_add, powi);
conform!(bit_patterns);

/// How far a result may be from the reference.
#[derive(Clone, Copy)]
struct Accuracy {
    ulps: u64,
    gpu_ulps: u64,
    is_zero_signed: bool,
    /// On a GPU, an inexact quotient may be truncated to a neighbouring integer.
    is_truncated: bool,
}

const EXACT: Accuracy = Accuracy { ulps: 0, gpu_ulps: 0, is_zero_signed: true, is_truncated: false };
const EITHER_ZERO: Accuracy = Accuracy { is_zero_signed: false, ..EXACT };
const DIVISION: Accuracy = Accuracy { gpu_ulps: 3, ..EXACT };
const TRUNCATED: Accuracy = Accuracy { is_truncated: true, ..DIVISION };
const FUNCTION: Accuracy = Accuracy { ulps: 4, gpu_ulps: 16, ..EXACT };
/// Two functions and a division.
const RATIO: Accuracy = Accuracy { ulps: 9, gpu_ulps: 35, ..EXACT };

fn is_within<T: Real>(actual: T, expected: T, ulps: u64) -> bool {
    if actual.is_nan() || expected.is_nan() {
        return actual.is_same(expected);
    }
    actual.ulps_from(expected) <= ulps
}

impl Accuracy {
    fn allows<T: Real>(self, actual: T, expected: T) -> bool {
        if actual.is_zero() && expected.is_zero() && self.is_zero_signed {
            return actual.is_same(expected);
        }
        is_within(actual, expected, self.ulps)
    }

    fn allows_on_gpu<T: Real>(self, actual: T, expected: T) -> bool {
        is_within(actual, expected, self.gpu_ulps)
            || actual.is_zero() && expected.abs() <= T::min_positive_value()
            || self.is_truncated && (actual - expected).abs() <= T::one()
    }
}

/// What a GPU may take an operand for: it may flush a subnormal, and lose the sign of a zero.
fn readings<T: Real>(x: T) -> Vec<T> {
    if x.flushed().is_zero() { vec![x, T::zero(), -T::zero()] } else { vec![x] }
}

fn operation<T: Real>(
    t: &Subject,
    name: &'static str,
    accuracy: Accuracy,
    traced: fn(Exp<T>, Exp<T>) -> Exp<T>,
    reference: fn(T, T) -> T,
) -> Operation<T, T> {
    let is_gpu = t.is_gpu();
    let judge = move |a: T, b: T, actual: T| {
        // `min` may take an operand for a zero, and hand it on as it is.
        let results = if actual.is_subnormal() && (actual.is_same(a) || actual.is_same(b)) {
            readings(actual)
        } else {
            vec![actual]
        };
        let allows = |expected| results.iter().any(|&actual| accuracy.allows_on_gpu(actual, expected));
        let fits = |a| readings(b).into_iter().any(|b| allows(reference(a, b)));
        let expected = reference(a, b);
        let is_right = accuracy.allows(actual, expected) || is_gpu && readings(a).into_iter().any(fits);
        if is_right { Ok(()) } else { Err(expected) }
    };
    Operation { name, traced, judge: Rc::new(judge) }
}

pub fn number<T: Real>(truth: bool) -> T {
    if truth { T::one() } else { T::zero() }
}

fn arithmetic<T: Real>(t: &Subject) {
    if !t.has::<T>() {
        return;
    }
    let op = |name, accuracy, traced, reference| operation::<T>(t, name, accuracy, traced, reference);
    let operations = vec![
        op("+", EXACT, |a, b| a + b, |a, b| a + b),
        op("-", EXACT, |a, b| a - b, |a, b| a - b),
        op("*", EXACT, |a, b| a * b, |a, b| a * b),
        op("/", DIVISION, |a, b| a / b, |a, b| a / b),
        op("min", EITHER_ZERO, |a, b| a.min(b), |a, b| a.min(b)),
        op("max", EITHER_ZERO, |a, b| a.max(b), |a, b| a.max(b)),
        op("eq", EXACT, |a, b| a.eq(b).cast(), |a, b| number(a == b)),
        op("lt", EXACT, |a, b| a.lt(b).cast(), |a, b| number(a < b)),
    ];
    let mut table = Table { operations, lefts: samples(10, 1), rights: samples(10, 2) };
    let constants = [0.0, -0.0, 1.0, f64::NAN, f64::INFINITY, -1.0, 2.0, 3.0].map(T::nearest);
    table.check_constants(t, &constants[..4], &constants);
    table.operations.extend([
        op("ne", EXACT, |a, b| a.ne(b).cast(), |a, b| number(a != b)),
        op("le", EXACT, |a, b| a.le(b).cast(), |a, b| number(a <= b)),
        op("gt", EXACT, |a, b| a.gt(b).cast(), |a, b| number(a > b)),
        op("ge", EXACT, |a, b| a.ge(b).cast(), |a, b| number(a >= b)),
        op("copysign", EXACT, |a, b| a.copysign(b), |a, b| a.copysign(b)),
        op(
            "clamp",
            EXACT,
            |a, _| a.clamp(lit::<T>(-1), lit::<T>(2)),
            |a, _| a.clamp(-T::one(), T::nearest(2.0)),
        ),
        op("%", EXACT, |a, b| a % b, |a, b| a % b),
        op("rem_euclid", EXACT, |a, b| a.rem_euclid(b), |a, b| Euclid::rem_euclid(&a, &b)),
        op("div_euclid", TRUNCATED, |a, b| a.div_euclid(b), |a, b| Euclid::div_euclid(&a, &b)),
    ]);
    table.check_variables(t);
}

fn check_unary<T: Real>(t: &Subject, operations: Vec<Operation<T, T>>) {
    // Where `exp` and `erfc` overflow or vanish, in each precision.
    let thresholds = [9.0, 26.0, 88.7, 89.4, 103.0, 127.9, 709.7, 710.4, 745.0, 1023.9];
    let mut lefts = samples(600, 3);
    // Ties, and fractions that only an `f64` can hold.
    let fractions = [2.5, 3.5, 1.500_000_01, 33_554_432.75, 1e15 + 0.5, 1e15 + 1.5];
    lefts.extend(thresholds.into_iter().chain(fractions).flat_map(|x| [x, -x]).map(T::nearest));
    if t.has::<T>() {
        Table { operations, lefts, rights: vec![T::zero()] }.check_variables(t);
    }
}

fn rounding_and_classes<T: Real>(t: &Subject) {
    macro_rules! same_method {
        ($accuracy:ident: $($method:ident)*) => {
            [$(operation::<T>(t, stringify!($method), $accuracy, |a, _| a.$method(), |a, _| a.$method())),*]
        };
    }
    macro_rules! same_test {
        ($($method:ident)*) => {
            [$(operation::<T>(t, stringify!($method), EXACT, |a, _| a.$method().cast(), |a, _| number(a.$method()))),*]
        };
    }
    let mut operations = vec![
        operation::<T>(t, "round", EXACT, |a, _| a.round(), |a, _| T::nearest(native::round(a.into()))),
        operation::<T>(t, "neg", EXACT, |a, _| -a, |a, _| -a),
        operation::<T>(
            t,
            "round_ties_even",
            EXACT,
            |a, _| a.round_ties_even(),
            |a, _| T::nearest(f64::round_ties_even(a.into())),
        ),
    ];
    operations.extend(same_method!(EXACT: abs signum floor ceil trunc fract to_degrees to_radians));
    operations.extend(same_method!(DIVISION: sqrt recip));
    operations.extend(same_test!(is_nan is_infinite is_finite is_normal is_subnormal));
    operations.extend(same_test!(is_sign_negative is_sign_positive));
    check_unary(t, operations);
}

/// `libm` gives numbers for some arguments below the domain.
fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

fn functions<T: Real>(t: &Subject) {
    macro_rules! functions {
        ($($method:ident $(.$field:tt)? = $reference:path),*) => {vec![$(operation::<T>(
            t,
            stringify!($method),
            FUNCTION,
            |a, _| a.$method()$(.$field)?,
            |a, _| T::nearest($reference(a.into())),
        )),*]};
    }
    // The inverse hyperbolic functions of `std` are not accurate enough to be the reference.
    let operations = functions! {
        exp = f64::exp, exp2 = f64::exp2, exp_m1 = f64::exp_m1, cbrt = libm::cbrt,
        ln = f64::ln, log2 = f64::log2, log10 = f64::log10, ln_1p = f64::ln_1p,
        sin = native::sin, cos = native::cos, sin_cos.0 = native::sin, sin_cos.1 = native::cos,
        tan = native::tan, asin = f64::asin, acos = f64::acos, atan = f64::atan,
        sinh = f64::sinh, cosh = f64::cosh, tanh = f64::tanh,
        asinh = libm::asinh, acosh = acosh, atanh = libm::atanh, erf = libm::erf, erfc = libm::erfc
    };
    check_unary(t, operations);
}

fn functions_of_two<T: Real>(t: &Subject) {
    if !t.has::<T>() {
        return;
    }
    let op = |name, accuracy, traced, reference| operation::<T>(t, name, accuracy, traced, reference);
    let operations = vec![
        op("powf", FUNCTION, |a, b| a.powf(b), |a, b| T::nearest(native::powf(a.into(), b.into()))),
        op("hypot", FUNCTION, |a, b| a.hypot(b), |a, b| T::nearest(f64::hypot(a.into(), b.into()))),
        op("atan2", FUNCTION, |a, b| a.atan2(b), |a, b| T::nearest(f64::atan2(a.into(), b.into()))),
        op("log", RATIO, |a, b| a.log(b), |a, b| T::nearest(f64::log(a.into(), b.into()))),
    ];
    let mut table = Table { operations, lefts: samples(20, 4), rights: samples(20, 5) };
    table.check_variables(t);
    table.operations.truncate(1);
    table.check_constants(t, &[T::nearest(2.0)], &[0.0, 0.5, 2.0].map(T::nearest));
}

fn mul_add<T: Real>(t: &Subject) {
    if !t.has::<T>() {
        return;
    }
    let exact = |a: T, b: T, c: T| {
        let [a, b, c]: [f64; 3] = [a, b, c].map(Into::into);
        let single = || native::mul_add_f32(a as f32, b as f32, c as f32).into();
        T::nearest(if size_of::<T>() == 4 { single() } else { native::mul_add(a, b, c) })
    };
    let values = samples::<T>(10, 6);
    let pairs = values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b)));
    // Adding the negated product leaves its rounding error, which only a fused operation finds.
    let addends = |a: T, b: T| [-(a * b), T::one(), -T::zero(), T::neg_infinity(), a];
    let triples: Vec<_> = pairs.flat_map(|(a, b)| addends(a, b).map(|c| (a, b, c))).collect();
    let graph = Array::from(triples.clone()).acc().map(|(a, b, c)| (a.mul_add(b, c), a * b + c));
    for (&(a, b, c), (fused, apart)) in triples.iter().zip(t.elements(graph).unwrap_or_default()) {
        let fits_gpu = |actual| {
            [(a, b, c), (a.flushed(), b.flushed(), c.flushed())].into_iter().any(|(a, b, c)| {
                let results = [exact(a, b, c), a * b + c, (a * b).flushed() + c];
                results.into_iter().any(|expected| EXACT.allows_on_gpu(actual, expected))
            })
        };
        let is_exact = fused.is_same(exact(a, b, c)) && apart.is_same(a * b + c);
        let is_right = is_exact || t.is_gpu() && fits_gpu(fused) && fits_gpu(apart);
        assert!(is_right, "{a:?} * {b:?} + {c:?} is {fused:?} fused and {apart:?} apart");
    }
}

fn powi<T: Real>(t: &Subject) {
    if !t.has::<T>() {
        return;
    }
    let judge = |a: T, n: i32, actual: T| {
        let expected = T::nearest(native::powf(a.into(), n.into()));
        // Each multiplication adds an error, and the reciprocal adds its own.
        let ulps = 4 + u64::from(n.unsigned_abs().min(20));
        if is_within(actual, expected, ulps) { Ok(()) } else { Err(expected) }
    };
    let operations =
        vec![Operation { name: "powi", traced: |a: Exp<T>, n| a.powi(n), judge: Rc::new(judge) }];
    let lefts = [1.0, -1.0, 2.0, -0.5, 1.1, -3.7, 10.0, f64::NAN].map(T::nearest).to_vec();
    let mut table = Table { operations, lefts, rights: (-9..=17).collect() };
    table.check_variables(t);
    table.check_constants(t, &[T::nearest(2.0)], &[0, 1, 2, 3, -1, -2, 13]);
    (table.lefts, table.rights) = (vec![T::one(), -T::one()], vec![i32::MIN, i32::MAX]);
    table.check_variables(t);
}

fn bit_patterns(t: &Subject) {
    macro_rules! round_trip {
        ($($T:ident)*) => {$(
            let values: Vec<$T> = samples::<$T>(40, 7).into_iter().filter(|x| !x.is_nan()).collect();
            let bits: Vec<_> = values.iter().map(|x| x.to_bits()).collect();
            if t.has::<$T>() {
                t.check(Array::from(values.clone()).acc().map(|x| x.to_bits()), bits.clone());
                t.check(Array::from(bits).acc().map(Exp::<$T>::from_bits), values);
            }
        )*};
    }
    accfuse_tests::for_types!(floats, round_trip,);
    let special = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY].map(constant);
    let chosen = tabulate(3, |i| i.eq(0).select(special[0], i.eq(1).select(special[1], special[2])));
    let classes = chosen.compute().map(|x: Exp<f32>| (x.is_nan(), x.is_infinite()));
    t.check(classes, [(true, false), (false, true), (false, true)]);
}
