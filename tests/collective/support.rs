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
    has_kernels(t, &t.compile(f), count);
}

/// The same for one that is compiled.
#[track_caller]
pub fn has_kernels<A: Arrays, R: Arrays>(t: &Subject, program: &Compiled<A, R>, count: usize) {
    let plan = program.plan();
    assert!(!t.fuses_fully() || plan.kernel_count() == count, "expected {count} kernels:\n{plan}");
}

/// Lengths around those of vectors, batches, workgroups, blocks and bindings.
pub fn block_edges(t: &Subject) -> Vec<usize> {
    let long = [8191, 8193, 16_384, 16_385, 65_537, 200_003];
    let short = [0, 1, 2, 31, 64, 65, 255, 257, 1024, 1025, 5000];
    short.into_iter().chain(long.into_iter().filter(|_| !t.is_interpreter() && !t.config.is_tiny)).collect()
}
