//! The unsigned keys that sorting goes by.

use std::cmp::Ordering;

use accfuse::prelude::*;
use accfuse::{Int160, Ordered, f16};
use accfuse_tests::{Real, Subject, conform, samples};

conform!(rise_with_the_values);

fn check<T: Ordered>(t: &Subject, mut values: Vec<T>, order: fn(&T, &T) -> Ordering) {
    values.sort_by(order);
    values.dedup_by(|a, b| order(a, b).is_eq());
    let keys = Array::from(values.clone()).acc().map(T::sort_key);
    if let Some(keys) = t.run(keys) {
        assert!(keys.as_slice().unwrap().is_sorted_by(|a, b| a < b), "{values:?}");
    }
}

/// All NaNs share a key, which is above the others, as `total_cmp` has a positive one.
fn with_one_nan<T: Real>(values: Vec<T>) -> Vec<T> {
    values.into_iter().filter(|x| !x.is_nan()).chain([T::nan().abs()]).collect()
}

fn rise_with_the_values(t: &Subject) {
    check::<i8>(t, samples(99, 1), Ord::cmp);
    check::<u16>(t, samples(99, 1), Ord::cmp);
    check::<i64>(t, samples(99, 1), Ord::cmp);
    check::<Int160>(t, samples(99, 1), Ord::cmp);
    check(
        t,
        (0..=u16::MAX).map(f16::from_bits).filter(|x| !x.is_nan()).chain([f16::NAN]).collect(),
        f16::total_cmp,
    );
    check(t, with_one_nan(samples(99, 1)), f32::total_cmp);
    if t.has::<f64>() {
        check(t, with_one_nan(samples(99, 1)), f64::total_cmp);
    }
}
