//! Every cast, against Rust's `as`.

use std::any::type_name;

use accfuse::CastFrom;
use accfuse::prelude::*;
use accfuse_tests::{Sample, Subject, conform, for_types, samples};
use num_traits::AsPrimitive;

conform!(for numbers: from);
conform!(from_bool);

macro_rules! source {
    ($($U:ident)*) => {
        /// A number that Rust can cast to and from every other.
        trait Source: Sample + accfuse::Ordered $(+ AsPrimitive<$U>)* {
            fn from_integer(value: i128) -> Self;
            fn from_float(value: f64) -> Self;
        }

        $(impl Source for $U {
            fn from_integer(value: i128) -> Self {
                value.as_()
            }

            fn from_float(value: f64) -> Self {
                value.as_()
            }
        })*

        fn from<T: Source>(t: &Subject) {
            let values = operands::<T>();
            $(check::<T, $U>(t, &values, AsPrimitive::as_);)*
        }

        fn from_bool(t: &Subject) {
            $(check::<bool, $U>(t, &samples(65, 1), |x| u8::from(x).as_());)*
        }
    };
}
for_types!(numbers, source,);

/// Edge values, with those where another type saturates or has to round a tie.
fn operands<T: Source>() -> Vec<T> {
    let mut values = samples::<T>(100, 1);
    for k in [7, 8, 15, 16, 24, 25, 31, 32, 53, 54, 62, 63, 64] {
        let power = 1i128 << k;
        // Just past a tie, rounding through a wider float goes the wrong way.
        let offsets = [0, power >> 24, 3 * (power >> 24), power >> 53, -(power >> 24), -(power >> 53)];
        let near = offsets.into_iter().flat_map(|offset| [-1, 0, 1].map(|step| power + offset + step));
        values.extend(near.flat_map(|x| [x, -x]).map(T::from_integer));
        values.extend([power as f64 - 0.5, -0.5 - power as f64].map(T::from_float));
    }
    values
}

fn check<T: Sample, U: Sample + CastFrom<T>>(t: &Subject, values: &[T], native: fn(T) -> U) {
    if !(t.has::<T>() && t.has::<U>()) {
        return;
    }
    let results = t.elements(Array::from(values.to_vec()).acc().map(Exp::cast::<U>));
    assert!(results.as_ref().is_none_or(|results| results.len() == values.len()));
    for (&x, actual) in values.iter().zip(results.unwrap_or_default()) {
        let expected = native(x);
        let is_flushed =
            [expected, native(x.flushed())].iter().any(|e| e.flushed().is_same(actual.flushed()));
        let is_right = actual.is_same(expected) || t.is_gpu() && is_flushed;
        assert!(is_right, "{x:?} as {} is {actual:?}, not {expected:?}", type_name::<U>());
    }
}
