//! New axes, broadcasting and folds along any axis, against loops on the host.

use accfuse::prelude::*;
use accfuse::{Dim3, ErrorKind};
use accfuse_tests::{Line, Subject, conform};

use crate::support::{SHAPES, expect_kernels, indices, matrix};

conform!(replicates_along_any_axis, broadcasts_as_numpy_does, folds_along_any_axis);
conform!(repeated_axes_fuse, bad_axes_and_shapes_are_refused);

fn replicates_along_any_axis(t: &Subject) {
    for ((height, len), count) in SHAPES.into_iter().zip([2, 3, 1, 0, 9].into_iter().cycle()) {
        let (x, rows) = matrix(height, len);
        t.check(x.replicate(0, count), indices([count, height, len]).map(|[_, i, j]| rows[i][j]));
        t.check(x.replicate(1, count), indices([height, count, len]).map(|[i, _, j]| rows[i][j]));
        t.check(x.replicate(2, count), indices([height, len, count]).map(|[i, j, _]| rows[i][j]));
    }
    t.check(fill((), 4).replicate(0, 3), [4; 3]);
    if let Some(planes) = t.run(matrix(2, 5).0.replicate(1, 3)) {
        assert_eq!(planes.shape(), (2, 3, 5));
    }
}

fn broadcasts_as_numpy_does(t: &Subject) {
    for (height, len) in SHAPES {
        for (old_height, old_len) in [(height, len), (1, len), (height, 1), (1, 1)] {
            let (x, rows) = matrix(old_height, old_len);
            let expected = indices([2, height, len]).map(|[_, i, j]| rows[i % old_height][j % old_len]);
            t.check(x.broadcast((2, height, len)), expected);
        }
    }
    t.check(fill((), 4).broadcast((2, 3)), [4; 6]);
}

fn folds_along_any_axis(t: &Subject) {
    for extents in [[2, 3, 4], [1, 1, 1], [0, 2, 3], [3, 0, 2], [65, 2, 9], [2, 1025, 3]] {
        let [a, b, c] = extents;
        let x = sequence::<u32>(a * b * c).reshape((a, b, c)).compute();
        for axis in 0..3 {
            // Affine maps do not commute, so the order along the axis counts.
            let compose = |x: &Acc<u32, Dim3>| {
                x.map(|x| (constant(3u32), x)).fold((1, 7), |(a, b), (c, d)| (a * c, b * c + d)).unzip().1
            };
            let mut kept = extents;
            kept[axis] = 1;
            let expected = indices(kept).map(|mut index| {
                (0..extents[axis]).fold(7u32, |total, k| {
                    index[axis] = k;
                    total.wrapping_mul(3).wrapping_add(((index[0] * b + index[1]) * c + index[2]) as u32)
                })
            });
            t.check(x.fold_along(axis, compose), expected);
        }
    }
}

fn repeated_axes_fuse(t: &Subject) {
    expect_kernels(t, 1, |(x, y): (Acc<f32>, Acc<f32>)| x.replicate(1, y.len()) * y.replicate(0, x.len()));
    expect_kernels(t, 1, |(x, bias): (Acc<f32, Dim2>, Acc<f32>)| {
        (&x + (bias * 2.0).broadcast(x.shape())).sum()
    });
    expect_kernels(t, 1, |x: Acc<f32, Dim3>| (&x * &x).fold_along(0, Acc::sum));
}

fn bad_axes_and_shapes_are_refused(t: &Subject) {
    let (line, (x, _)) = (Line::default(), matrix(2, 5));
    t.fails(line.mark(x.replicate(3, 2)), ErrorKind::InvalidProgram, &line, &["rank 2", "not 3"]);
    t.fails(line.mark(x.replicate(0, usize::MAX)), ErrorKind::InvalidSize, &line, &["overflows"]);
    t.fails(line.mark(x.fold_along(2, Acc::sum)), ErrorKind::InvalidProgram, &line, &["no axis 2"]);
    t.fails(
        line.mark(x.broadcast((7, 2, 10))),
        ErrorKind::ShapeMismatch,
        &line,
        &["axis 1", "is 5", "of 10"],
    );
    t.fails(line.mark(x.broadcast((1, 5))), ErrorKind::ShapeMismatch, &line, &["axis 0", "is 2", "of 1"]);
    t.fails(line.mark(x.take(0).broadcast((2, 1))), ErrorKind::ShapeMismatch, &line, &["is 0"]);
    t.fails(line.mark(x.broadcast(10)), ErrorKind::ShapeMismatch, &line, &["rank 2 to rank 1"]);
}
