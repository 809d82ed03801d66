//! The matrix product, against its definition.

use accfuse::prelude::*;
use accfuse::{ErrorKind, Num};
use accfuse_tests::{Line, Subject, conform, noise};

use crate::support::{expect_kernels, indices, matrix};

conform!(
    products_of_every_shape,
    products_of_every_kind_of_number,
    operands_fuse,
    inner_extents_must_agree,
    a_product_may_end_within_a_row
);

/// `add_product(sum, a, b)` is the arithmetic of the host.
fn check_product<T: Num>(
    t: &Subject,
    [m, k, n]: [usize; 3],
    element: fn(i32) -> T,
    add_product: fn(T, T, T) -> T,
) {
    let [a, b] =
        [(m * k, 1), (k * n, 2)].map(|(len, seed)| Vec::from_iter(noise(len, seed).into_iter().map(element)));
    let expected = indices([m, n])
        .map(|[i, j]| (0..k).fold(element(0), |sum, l| add_product(sum, a[i * k + l], b[l * n + j])));
    let lazy = |shape, values: &[T]| Array::from_shape_vec(shape, values.to_vec()).unwrap().acc();
    t.check(lazy((m, k), &a).matmul(&lazy((k, n), &b)), expected);
}

fn products_of_every_shape(t: &Subject) {
    let empty = [[0, 3, 2], [2, 0, 3], [2, 3, 0]];
    let small = [[1, 1, 1], [1, 9, 1], [9, 1, 7], [4, 8, 16], [7, 17, 15], [13, 65, 33], [2, 1025, 3]];
    for shape in empty.into_iter().chain(small) {
        check_product(t, shape, |x| x, |sum, a, b| sum.wrapping_add(a.wrapping_mul(b)));
    }
}

fn products_of_every_kind_of_number(t: &Subject) {
    let shape = [7, 19, 17];
    // Small whole numbers are exact in any order.
    check_product(t, shape, |x| (x % 16) as f32, |sum, a, b| sum + a * b);
    check_product(t, shape, |x| Complex::new((x % 16) as f32, (x % 7) as f32), |sum, a, b| sum + a * b);
    check_product(t, shape, |x| x as u8, |sum, a, b| sum.wrapping_add(a.wrapping_mul(b)));
    check_product(t, shape, |x| i128::from(x) << 20, |sum, a, b| sum + a * b);
    check_product(t, shape, |x| BabyBear::from(x as u64), |sum, a, b| sum + a * b);
}

fn operands_fuse(t: &Subject) {
    expect_kernels(t, 1, |(a, b): (Acc<f32, Dim2>, Acc<f32, Dim2>)| a.matmul(&b));
    expect_kernels(t, 1, |a: Acc<f32, Dim2>| (&a * 2.0).matmul(&a.transpose()));
}

fn inner_extents_must_agree(t: &Subject) {
    let (line, (a, _), (b, _)) = (Line::default(), matrix(2, 3), matrix(4, 5));
    t.fails(line.mark(a.matmul(&b)), ErrorKind::ShapeMismatch, &line, &["[2, 3] and [4, 5]"]);
    t.fails(line.mark(a.take(0).matmul(&b)), ErrorKind::ShapeMismatch, &line, &["[2, 0] and [4, 5]"]);
}

/// No count gives the values of another, so a reused buffer cannot hide an element that is not written.
fn a_product_may_end_within_a_row(t: &Subject) {
    let program = t.compile(|(a, b, count): (Acc<i32, Dim2>, Acc<i32, Dim2>, Scalar<usize>)| {
        let (inner, width) = b.extents();
        tabulate((count, inner), |(n, l)| a.at((n / width.get(), l)) * b.at((l, n % width.get()))).sum()
    });
    for count in (0..=20).filter(|_| t.executes()) {
        let [a, b] = [(32, 1), (40, 2)].map(|(len, seed)| noise::<i16>(len, seed + 2 * count as u64));
        let [a, b] = [a, b].map(|values| Vec::from_iter(values.into_iter().map(|x| i32::from(x) / 4)));
        let expected = (0..count).map(|n| (0..8).map(|l| a[n / 5 * 8 + l] * b[l * 5 + n % 5]).sum::<i32>());
        let array = |shape, values: &[i32]| Array::from_shape_vec(shape, values.to_vec()).unwrap();
        let product = program.call((array((4, 8), &a), array((8, 5), &b), count)).unwrap();
        assert_eq!(product.to_vec().unwrap(), Vec::from_iter(expected));
    }
}
