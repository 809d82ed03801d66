//! Operations on whole indices, against loops on the host.

use accfuse::prelude::*;
use accfuse::{Dim, Elem, ErrorKind};
use accfuse_tests::{Line, Subject, conform};

use crate::support::{SHAPES, expect_kernels, indices, matrix};

conform!(maps_see_the_index, backpermutes, zips_over_the_common_shape, shapes_serve_any_rank);
conform!(index_maps_fuse, a_costly_source_is_computed_once, a_source_out_of_range_is_a_fault);

fn maps_see_the_index(t: &Subject) {
    for (height, len) in SHAPES {
        let (x, rows) = matrix(height, len);
        t.check(x.imap(|index, x| (x, index)), indices([height, len]).map(|[i, j]| (rows[i][j], (i, j))));
    }
    let cube = sequence::<usize>(30).reshape((2, 3, 5));
    t.check(cube.imap(|(i, j, k), x| x - (15 * i + 5 * j + k)), [0; 30]);
    // The index is that of the array that is mapped, whatever shape its reader has.
    t.check(cube.imap(|(_, j, _), _| j).flatten() + 1, (0..30).map(|p| p / 5 % 3 + 1));
    t.check(fill((), 4).imap(|(), x| x + 1), [5]);
}

fn backpermutes(t: &Subject) {
    for (height, len) in SHAPES {
        let (x, rows) = matrix(height, len);
        let (last_row, columns) = (x.extents().0 - 1, x.extents().1);
        let sheared = x.backpermute((len, height), |(j, i)| (last_row.get() - i, (i + j) % &columns));
        t.check(sheared, indices([len, height]).map(|[j, i]| rows[height - 1 - i][(i + j) % len]));
    }
    t.check(fill((), 4).backpermute(3, |_| ()), [4; 3]);
}

fn zips_over_the_common_shape(t: &Subject) {
    let (y, y_rows) = matrix(3, 1030);
    for (height, len) in SHAPES.into_iter().chain([(2, 1500)]) {
        let (x, x_rows) = matrix(height, len);
        let pairs = x_rows.iter().zip(&y_rows).flat_map(|(x, y)| x.iter().zip(y).map(|(&x, &y)| (x, y < 0)));
        t.check(x.zip_common(&y.map(|y| y.lt(0))), pairs);
    }
}

fn shapes_serve_any_rank(t: &Subject) {
    fn copy<T: Elem, D: Dim>(x: &Acc<T, D>) -> Acc<T, D> {
        tabulate(x.shape(), |index| x.at(index))
    }
    let x = sequence::<u8>(24);
    t.check(copy(&x.sum()), [20]);
    t.check(copy(&x), 0..24);
    t.check(copy(&x.reshape((2, 1, 3, 4))).sum(), (0..6).map(|row| 16 * row + 6));
}

fn index_maps_fuse(t: &Subject) {
    expect_kernels(t, 1, |(x, y): (Acc<usize, Dim2>, Acc<usize>)| {
        let diagonal = x.imap(|(i, j), x| x + i * j).backpermute(y.len(), |k| (k, k));
        diagonal.reverse().zip_common(&y.drop(1)).map(|(a, b)| a * b).sum()
    });
}

/// The first kernel evaluates each source once, and the second only copies.
fn a_costly_source_is_computed_once(t: &Subject) {
    let spread = |x: Acc<u32>| x.map(|x| x.pow(x)).gather(&tabulate(x.len() * 4, |i| i / 4));
    expect_kernels(t, 2, spread);
    t.check(spread(sequence(300)), (0..1200u32).map(|i| (i / 4).wrapping_pow(i / 4)));
}

fn a_source_out_of_range_is_a_fault(t: &Subject) {
    let (line, (x, _)) = (Line::default(), matrix(4, 3));
    t.fails(line.mark(x.backpermute(4, |k| (k, k))), ErrorKind::OutOfBounds, &line, &["index 3", "axis 1"]);
}
