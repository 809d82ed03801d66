//! The inputs and checks that several topics share.

use accfuse::prelude::*;
use accfuse::{Dim, Elem};
use accfuse_tests::{Subject, noise};

/// Empty, one element, and around the sizes of vectors and of bindings of 4 KiB.
pub const SHAPES: [(usize, usize); 9] =
    [(0, 4), (3, 0), (1, 1), (5, 1), (2, 7), (17, 33), (67, 3), (35, 70), (2, 1100)];

/// Seeded values, as an array and as its rows.
pub fn matrix<T: Elem + Copy>(
    (rows, columns): (usize, usize),
    value: impl Fn(i32) -> T,
) -> (Acc<T, Dim2>, Vec<Vec<T>>) {
    let values = Vec::from_iter(noise::<i32>(rows * columns, 1).into_iter().map(value));
    let lines = (0..rows).map(|row| values[row * columns..][..columns].to_vec()).collect();
    (Array::from_shape_vec((rows, columns), values).unwrap().acc(), lines)
}

/// Seeded numbers from -99 to 99.
pub fn small(shape: (usize, usize)) -> (Acc<i32, Dim2>, Vec<Vec<i32>>) {
    matrix(shape, |x| x % 100)
}

pub fn transposed<T: Copy>(rows: &[Vec<T>], columns: usize) -> Vec<Vec<T>> {
    (0..columns).map(|j| rows.iter().map(|row| row[j]).collect()).collect()
}

/// Expects each element within `tolerance` of its value, relative to the greater of that and 1.
#[track_caller]
pub fn check_close<D: Dim>(
    t: &Subject,
    graph: Acc<f32, D>,
    expected: impl IntoIterator<Item = f64>,
    tolerance: f64,
) {
    let (Some(actual), expected) = (t.elements(graph), Vec::from_iter(expected)) else { return };
    assert_eq!(actual.len(), expected.len());
    for (place, (&a, b)) in actual.iter().zip(expected).enumerate() {
        assert!((f64::from(a) - b).abs() <= tolerance * b.abs().max(1.0), "element {place} is {a}, not {b}");
    }
}
