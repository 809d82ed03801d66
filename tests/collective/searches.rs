//! The places of extremes and binary search, against the standard library.

use std::cmp::Ordering;

use accfuse::prelude::*;
use accfuse::{ErrorKind, Int160, Ordered, f16};
use accfuse_tests::{Line, Sample, Subject, conform, noise, samples};

use crate::sorts::float_order;
use crate::support::{SHAPES, expect_kernels, matrix};

conform!(the_first_extreme_wins, extremes_ignore_nan, extremes_of_wide_integers, an_empty_row_has_no_extreme);
conform!(bounds_at_every_length, bounds_in_every_order, unsorted_vectors_give_a_place);
conform!(searches_fuse, a_fault_in_the_vector_is_reported);

fn the_first_extreme_wins(t: &Subject) {
    for (height, len) in SHAPES.into_iter().filter(|&(_, len)| len > 0).chain([(1, 20_000)]) {
        let (x, rows) = matrix(height, len);
        // The first modulus leaves many ties, and the second few.
        for modulus in [3, 1_000_003] {
            let x = &x % fill((), modulus);
            let place = |row: &[i32], sign| (0..len).min_by_key(|&j| sign * (row[j] % modulus)).unwrap();
            t.check(x.argmin().zip(&x.argmax()), rows.iter().map(|row| (place(row, 1), place(row, -1))));
        }
    }
}

fn extremes_ignore_nan(t: &Subject) {
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    let cases = [
        ([nan, 2.0, 1.0, 3.0], (2, 3)),
        ([2.0, nan, 2.0, nan], (0, 0)),
        ([nan, nan, infinity, nan], (2, 2)),
        ([nan, -infinity, -nan, -infinity], (1, 1)),
        ([0.0, -0.0, nan, 0.0], (0, 0)),
        ([nan; 4], (0, 0)),
    ];
    let x = Array::from_shape_vec((cases.len(), 4), cases.map(|case| case.0).concat()).unwrap().acc();
    t.check(x.argmin().zip(&x.argmax()), cases.map(|case| case.1));
    let halves = x.map(|x| x.cast::<f16>());
    t.check(halves.argmin().zip(&halves.argmax()), cases.map(|case| case.1));

    let mut sparse = vec![nan; 20_000];
    (sparse[1500], sparse[17_000], sparse[19_000]) = (5.0, -5.0, 5.0);
    let x = Array::from(sparse).acc();
    t.check(x.argmin().zip(&x.argmax()), [(17_000, 1500)]);
}

fn extremes_of_wide_integers(t: &Subject) {
    let values = noise::<Int160>(300, 2);
    let place = |extreme| values.iter().position(|x| Some(x) == extreme).unwrap();
    let x = Array::from(values.clone()).acc();
    t.check(x.argmin().zip(&x.argmax()), [(place(values.iter().min()), place(values.iter().max()))]);
}

fn an_empty_row_has_no_extreme(t: &Subject) {
    let line = Line::default();
    t.fails(line.mark(matrix(3, 0).0.argmin()), ErrorKind::InvalidSize, &line, &["[3, 0]"]);
    t.fails(line.mark(fill(0, 1.0f32).argmax()), ErrorKind::InvalidSize, &line, &["[0]"]);
}

fn check_bounds<T: Ordered>(t: &Subject, mut values: Vec<T>, queries: Vec<T>, order: fn(&T, &T) -> Ordering) {
    values.sort_by(order);
    let count =
        |query, accepts: fn(Ordering) -> bool| values.iter().filter(|x| accepts(order(x, query))).count();
    let expected = queries.iter().map(|query| (count(query, Ordering::is_lt), count(query, Ordering::is_le)));
    let (sorted, sought) = (Array::from(values.clone()).acc(), Array::from(queries.clone()).acc());
    t.check(sorted.lower_bound(&sought).zip(&sorted.upper_bound(&sought)), expected);
}

fn bounds_at_every_length(t: &Subject) {
    for len in (0..10).chain([15, 16, 17, 63, 64, 65, 1023, 1024, 1025, 2500]) {
        // Each even number comes three times.
        let values = (0..len).map(|k| k / 3 * 2).collect();
        check_bounds(t, values, (-1..=len * 2 / 3 + 2).collect(), i32::cmp);
    }
    check_bounds(t, vec![1, 2], vec![], i32::cmp);
    let table = tabulate((2, 3), |(i, j)| 3 * i + j);
    t.check((sequence::<usize>(3) * 2).lower_bound(&table).sum(), [2, 7]);
}

fn bounds_in_every_order(t: &Subject) {
    fn check<T: Ordered + Sample>(t: &Subject, order: fn(&T, &T) -> Ordering) {
        if t.has::<T>() {
            check_bounds(t, samples(100, 1), samples(30, 2), order);
        }
    }
    check(t, u8::cmp);
    check(t, i64::cmp);
    check(t, Int160::cmp);
    check::<f32>(t, float_order);
    check::<f64>(t, float_order);
    let special = vec![-f32::NAN, f32::NEG_INFINITY, -0.0, 0.0, f32::INFINITY, f32::NAN, f32::from_bits(!0)];
    let halves = Vec::from_iter(special.iter().map(|&x| f16::from_f32(x)));
    check_bounds(t, halves.clone(), halves, float_order);
    check_bounds(t, special.clone(), special, float_order);
}

fn unsorted_vectors_give_a_place(t: &Subject) {
    let places = Array::from(noise::<i32>(77, 1)).acc().lower_bound(&Array::from(noise::<i32>(50, 2)).acc());
    let reference = Backend::interpreter().run(places.clone()).unwrap().to_vec().unwrap();
    assert!(reference.iter().all(|&place| place <= 77));
    t.check(places, reference);
}

fn searches_fuse(t: &Subject) {
    expect_kernels(t, 1, |(x, centres): (Acc<f32>, Acc<f32>)| {
        (x.replicate(1, centres.len()) - centres.replicate(0, x.len())).map(|d| d * d).argmin()
    });
    expect_kernels(t, 1, |(sorted, x): (Acc<f32>, Acc<f32>)| {
        let x = x * 2.0;
        (sorted.upper_bound(&x) - sorted.lower_bound(&x)).sum()
    });
}

fn a_fault_in_the_vector_is_reported(t: &Subject) {
    let line = Line::default();
    let sorted = Array::from(vec![6, 3, 0, 2, 1]).acc().map(|d| line.mark(6 / d));
    t.fails(sorted.lower_bound(&fill(9, 2)), ErrorKind::DivideByZero, &line, &[]);
}
