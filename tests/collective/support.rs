//! The inputs and checks that several topics share.

use accfuse::Arrays;
use accfuse::prelude::*;
use accfuse_tests::{Subject, noise};

/// Empty, one element, around the sizes of vectors and blocks, and across bindings of 4 KiB.
pub const SHAPES: [(usize, usize); 12] = [
    (0, 4),
    (3, 0),
    (1, 1),
    (5, 1),
    (2, 7),
    (3, 8),
    (2, 17),
    (2, 63),
    (3, 65),
    (400, 3),
    (1, 1024),
    (2, 1025),
];

/// Seeded numbers, as an array and as its rows.
pub fn matrix(rows: usize, columns: usize) -> (Acc<i32, Dim2>, Vec<Vec<i32>>) {
    let values = noise::<i32>(rows * columns, 1);
    let lines = (0..rows).map(|row| values[row * columns..][..columns].to_vec()).collect();
    (Array::from_shape_vec((rows, columns), values).unwrap().acc(), lines)
}

/// Every index of a shape, in row-major order.
pub fn indices<const N: usize>(extents: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    (0..extents.iter().product()).map(move |position: usize| {
        std::array::from_fn(|axis| position / extents[axis + 1..].iter().product::<usize>() % extents[axis])
    })
}

/// Expects a function to take so many kernels. Tiny limits split kernels on purpose, so they are exempt.
#[track_caller]
pub fn expect_kernels<A: Arrays, R: Arrays>(t: &Subject, count: usize, f: impl FnOnce(A) -> R) {
    let plan = t.compile(f).plan();
    assert!(t.config.is_tiny || plan.kernel_count() == count, "expected {count} kernels:\n{plan}");
}
