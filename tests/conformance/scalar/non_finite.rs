//! Expressions that an optimiser could fold if no float were NaN or infinite.

use accfuse::prelude::*;
use accfuse_tests::{Real, Subject, conform};

use super::floats::number;

conform!(for floats: nothing_cancels, no_factor_is_known_to_be_zero, negated_comparisons, infinite_seeds);
conform!(one_element_read_twice, work_that_joins_a_transform);

/// An expression as a closure has it, and as Rust does.
type Case<T> = (&'static str, fn(Exp<T>, Exp<T>) -> Exp<T>, fn(T, T) -> T);

/// The case of an expression that is spelt alike in both.
macro_rules! alike {
    (|$x:ident, $y:tt| $body:expr) => {
        (stringify!($body), |$x, $y| $body, |$x, $y| $body)
    };
}

/// Checks each case on every pair of some numbers, on which the arithmetic here is exact.
#[track_caller]
fn check<T: Real>(t: &Subject, cases: &[Case<T>]) {
    if !t.has::<T>() {
        return;
    }
    let numbers = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, 1.0, -4.0, 4.0].map(T::nearest);
    let pairs = Vec::from_iter(numbers.iter().flat_map(|&x| numbers.map(|y| (x, y))));
    let mut mistakes = Vec::new();
    // Each has a kernel of its own, since a driver folds less when a value has several uses.
    for (name, traced, reference) in cases {
        let results = t.elements(Array::from(pairs.clone()).acc().map(|(x, y)| traced(x, y)));
        for (&(x, y), actual) in pairs.iter().zip(results.unwrap_or_default()) {
            let expected = reference(x, y);
            if !(actual.is_same(expected) || actual == expected) {
                mistakes.push(format!("`{name}` of {x:?} and {y:?} is {actual:?}, not {expected:?}"));
                break;
            }
        }
    }
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
}

#[allow(clippy::eq_op, reason = "equal operands are the point")]
fn nothing_cancels<T: Real>(t: &Subject) {
    check::<T>(
        t,
        &[
            alike!(|x, _| x - x),
            alike!(|x, _| x + -x),
            alike!(|x, _| x / x),
            alike!(|x, _| x * x.recip()),
            alike!(|x, _| x.sqrt() * x.sqrt()),
            alike!(|x, y| (x + y) - y),
            alike!(|x, y| (x + y) - (y + x)),
            alike!(|x, y| x * y - y * x),
            alike!(|x, y| x * y / y),
            alike!(|x, y| x.mul_add(y, -(x * y))),
        ],
    );
}

fn no_factor_is_known_to_be_zero<T: Real>(t: &Subject) {
    check::<T>(
        t,
        &[
            ("x * 0", |x, _| x * lit::<T>(0), |x, _| x * T::zero()),
            ("0 / x", |x, _| lit::<T>(0) / x, |x, _| T::zero() / x),
            ("x * exp(-1000)", |x, _| x * lit::<T>(-1000).exp(), |x, _| x * T::zero()),
            ("x * (y > 0)", |x, y| x * y.gt(lit::<T>(0)).cast::<T>(), |x, y| x * number::<T>(y > T::zero())),
            (
                "x * select(y > 0, 1, 0)",
                |x, y| x * y.gt(lit::<T>(0)).select(lit::<T>(1), lit::<T>(0)),
                |x, y| x * number::<T>(y > T::zero()),
            ),
            ("(-1)^x", |x, _| lit::<T>(-1).powf(x), |x, _| (-T::one()).powf(x)),
            ("1^x", |x, _| lit::<T>(1).powf(x), |x, _| T::one().powf(x)),
            ("0^x", |x, _| lit::<T>(0).powf(x), |x, _| T::zero().powf(x)),
            ("inf^x", |x, _| lit::<T>(f64::INFINITY).powf(x), |x, _| T::infinity().powf(x)),
        ],
    );
}

#[allow(
    clippy::eq_op,
    clippy::neg_cmp_op_on_partial_ord,
    reason = "they differ from their opposites for NaN"
)]
fn negated_comparisons<T: Real>(t: &Subject) {
    check::<T>(
        t,
        &[
            ("x == x", |x, _| x.eq(x).cast(), |x, _| number(x == x)),
            ("x + y != y + x", |x, y| (x + y).ne(y + x).cast(), |x, y| number(x + y != y + x)),
            ("!(x < y)", |x, y| (!x.lt(y)).cast(), |x, y| number(!(x < y))),
            ("!(x >= y)", |x, y| (!x.ge(y)).cast(), |x, y| number(!(x >= y))),
            ("x < y || x >= y", |x, y| (x.lt(y) | x.ge(y)).cast(), |x, y| number(x < y || x >= y)),
            ("x * x >= 0", |x, _| (x * x).ge(lit::<T>(0)).cast(), |x, _| number(x * x >= T::zero())),
            ("x <= inf", |x, _| x.le(lit::<T>(f64::INFINITY)).cast(), |x, _| number(x <= T::infinity())),
            ("if x < y { x } else { y }", |x, y| x.lt(y).select(x, y), |x, y| if x < y { x } else { y }),
        ],
    );
}

fn infinite_seeds<T: Real>(t: &Subject) {
    if t.has::<T>() {
        let least = |xs: Vec<T>| Array::from(xs).acc().fold(lit::<T>(f64::INFINITY), |a, b| a.min(b));
        t.check(least(vec![]), [T::infinity()]);
        t.check(least(vec![T::nan(), T::infinity()]), [T::infinity()]);
        t.check(least(vec![T::nan(), T::one()]), [T::one()]);
    }
}

fn one_element_read_twice(t: &Subject) {
    let xs = Array::from(vec![f32::NAN, 1.0, f32::INFINITY]).acc();
    let differences = tabulate(3, |i| xs.at(i) - xs.at((i + 7) - (i + 3) + (i - 4)));
    t.check(differences.map(|d| d.is_nan()), [true, false, true]);
}

fn work_that_joins_a_transform(t: &Subject) {
    let zs = Array::from(vec![Complex::new(f32::NAN, 0.0); 8]).acc();
    let closures: [fn(Exp<f32>) -> Exp<f32>; 2] = [|x| x * 0.0, |x| (x + 1.0) - x];
    for closure in closures {
        let spectrum = zs.map(|z| Exp::<Complex<f32>>::new(closure(z.re()), z.im())).fft();
        assert!(t.elements(spectrum).is_none_or(|spectrum| spectrum[0].re.is_nan()));
    }
}
