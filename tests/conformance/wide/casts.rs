//! Casts between wide integers and every other number.

use std::fmt::Debug;
use std::str::FromStr;

use accfuse::prelude::*;
use accfuse::{CastFrom, Int96, Int160, Ordered, Word96, Word224};
use accfuse_tests::{Real, Subject, conform, samples, scaled};
use num_bigint::BigInt as Number;
use num_traits::FromPrimitive;

use super::range::{Range, Word, power};

conform!(from_bool);
conform!(long on [gpu_tiny]: between_integers, from_floats, constants_are_cast_like_variables);
conform!(long on [gpu]: to_floats);

/// The targets of a cast: narrow, of whole and of half limbs, and long enough for loops.
type Targets = ((u8, i32, u64), (Word96, i128, Word128), (Int160, Word256, BigInt<13>));

fn to_targets<T: accfuse::Prim>(x: Exp<T>) -> <Targets as accfuse::Elem>::Exp
where
    u8: CastFrom<T>,
    i32: CastFrom<T>,
    u64: CastFrom<T>,
    Word96: CastFrom<T>,
    i128: CastFrom<T>,
    Word128: CastFrom<T>,
    Int160: CastFrom<T>,
    Word256: CastFrom<T>,
    BigInt<13>: CastFrom<T>,
{
    ((x.cast(), x.cast(), x.cast()), (x.cast(), x.cast(), x.cast()), (x.cast(), x.cast(), x.cast()))
}

/// Expects element `k` to be `expected(k, target)` at each target.
fn check_targets(t: &Subject, casts: Acc<Targets>, len: usize, expected: &dyn Fn(usize, Range) -> Number) {
    fn erase<T: Word>(x: T) -> (Range, Number) {
        (T::range(), x.number())
    }
    let Some(results) = t.elements(casts) else { return };
    assert_eq!(results.len(), len);
    for (k, ((a, b, c), (d, e, f), (g, h, i))) in results.into_iter().enumerate() {
        let all = [erase(a), erase(b), erase(c), erase(d), erase(e), erase(f), erase(g), erase(h), erase(i)];
        for (range, actual) in all {
            assert_eq!(actual, expected(k, range), "element {k}, to {range:?}");
        }
    }
}

fn array<T: Word>(numbers: &[Number]) -> Acc<T> {
    Array::from_iter(numbers.iter().map(T::wrap)).acc()
}

fn between_integers(t: &Subject) {
    macro_rules! from {
        ($($T:ty),*) => {$(
            let numbers = <$T>::range().samples(40);
            let casts = array::<$T>(&numbers).map(to_targets);
            check_targets(t, casts, numbers.len(), &|k, target| target.wrap(&numbers[k]));
        )*};
    }
    from!(i8, u32, i64, Int96, u128, Word224);
    if scaled(!t.is_gpu(), true) {
        from!(Int128, BigInt<33>, BigWord<128>);
    }
}

fn from_bool(t: &Subject) {
    let truths = samples::<bool>(33, 1);
    let casts = Array::from(truths.clone()).acc().map(to_targets);
    check_targets(t, casts, truths.len(), &|k, _| truths[k].into());
}

fn constants_are_cast_like_variables(t: &Subject) {
    let number = -power(150) - power(70) - 3;
    let casts = tabulate(1, |_| to_targets(constant(Int160::wrap(&number))));
    check_targets(t, casts, 1, &|_, target| target.wrap(&number));
    let casts = tabulate(1, |_| to_targets(constant(-1.5 * 2f32.powi(100))));
    check_targets(t, casts, 1, &|_, target| target.saturate(-3 * power(99)));
}

/// Values at, just under and just over a tie of either float, where only a far limb may decide.
fn ties(range: Range) -> Vec<Number> {
    let mut numbers = range.samples(60);
    for top in [63, 64, 87, 95, 96, 127, 128, 191, 1023, 1024, range.value_bits() - 1] {
        for precision in [24, 53].into_iter().filter(|_| top < range.value_bits()) {
            let half = power(top - precision);
            // The last rounds up to the next power, which may be past the greatest float.
            let ties = [power(top) + &half, power(top) + 3 * &half, power(top + 1) - &half];
            let near = ties.into_iter().flat_map(|tie| [&tie - 1, &tie + 1, &tie + (&half >> 30), tie]);
            numbers.extend(near.flat_map(|x: Number| [range.wrap(&-&x), range.wrap(&x)]));
        }
    }
    numbers
}

/// Rust parses decimal text to the nearest float, whatever its length.
fn check_floats<F: Real + FromStr<Err: Debug>>(t: &Subject, numbers: &[Number], casts: Acc<F>) {
    if let Some(results) = t.has::<F>().then(|| t.elements(casts)).flatten() {
        assert_eq!(results.len(), numbers.len());
        for (number, actual) in numbers.iter().zip(results) {
            let expected: F = number.to_string().parse().unwrap();
            assert!(actual.is_same(expected), "{number:#x} is {actual:?}, not {expected:?}");
        }
    }
}

fn to_floats(t: &Subject) {
    macro_rules! from {
        ($($T:ty),*) => {$(
            let numbers = ties(<$T>::range());
            let xs = array::<$T>(&numbers);
            check_floats(t, &numbers, xs.map(Exp::cast::<f32>));
            check_floats(t, &numbers, xs.map(Exp::cast::<f64>));
        )*};
    }
    from!(Int96, u128, Int128, Word224, BigInt<33>);
}

fn from_float<F: Real + Ordered>(t: &Subject) {
    let mut floats = samples::<F>(150, 1);
    for exponent in [31, 32, 63, 64, 65, 95, 96, 97, 126, 127, 128, 159, 160, 255, 256, 1023] {
        let near = [1.0, 1.0 - 0.5f64.powi(24), 1.0 - 0.5f64.powi(53), 1.0 + 0.5f64.powi(23), 1.7];
        floats.extend(near.into_iter().flat_map(|x| [x, -x]).map(|x| F::nearest(x * 2f64.powi(exponent))));
    }
    let expected = |k: usize, target: Range| match floats[k].into() {
        x if x.is_nan() => Number::ZERO,
        f64::INFINITY => target.max(),
        f64::NEG_INFINITY => target.min(),
        x => target.saturate(Number::from_f64(x).unwrap()),
    };
    if t.has::<F>() {
        check_targets(t, Array::from(floats.clone()).acc().map(to_targets), floats.len(), &expected);
    }
}

fn from_floats(t: &Subject) {
    from_float::<f32>(t);
    from_float::<f64>(t);
}
