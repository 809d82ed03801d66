//! Everyday algebra on whole arrays, against its definitions.

use std::f64::consts::PI;

use accfuse::prelude::*;
use accfuse::{Dim3, Edge, ErrorKind, einsum, linspace, stack};
use accfuse_tests::{Line, Subject, conform, vector};

use crate::support::{check_close, small, transposed};

conform! {
    long on [gpu_tiny]:
    choices_and_functions, inserted_axes, statistics, products,
    summations, bad_summations, rearrangements,
}
conform!(stencils, narrow_indices, complex_functions);
conform!(long on [gpu_tiny]: transforms);

fn choices_and_functions(t: &Subject) {
    let (x, rows) = small((3, 23));
    t.check(x.gt(0).select(&x, -&x * 2), rows.concat().into_iter().map(|x| if x > 0 { x } else { -x * 2 }));
    t.check((&x << 3) >> fill((), 1u32), rows.concat().into_iter().map(|x| x * 4));
    let (y, host) = (x.cast::<f32>() / 50.0, rows.concat().into_iter().map(|x| f64::from(x) / 50.0));
    check_close(
        t,
        y.exp().sqrt().hypot(y.tanh()).ln_1p(),
        host.map(|y| y.exp().sqrt().hypot(y.tanh()).ln_1p()),
        1e-4,
    );
}

fn inserted_axes(t: &Subject) {
    let (x, rows) = small((5, 19));
    let below = rows.iter().flat_map(|row| row.iter().map(|x| x - row.iter().min().unwrap()));
    t.check(&x - x.minimum().insert_axis(1), below);
    t.check(
        sequence::<i32>(2).insert_axis(1) * 10 + sequence::<i32>(3).insert_axis(0),
        [0, 1, 2, 10, 11, 12],
    );
    let line = Line::default();
    t.fails(line.mark(&x + fill((5, 1), 1)), ErrorKind::ShapeMismatch, &line, &["19"]);
    t.fails(line.mark(&x + fill(4, 1).insert_axis(1)), ErrorKind::ShapeMismatch, &line, &["5", "4"]);
}

fn statistics(t: &Subject) {
    let (x, rows) = small((4, 300));
    // So large a mean would cancel the digits of a difference of squares.
    let x = x.cast::<f32>() + 10_000.0;
    let mean = |row: &[i32]| row.iter().map(|&x| f64::from(x)).sum::<f64>() / row.len() as f64;
    let squares = |row: &[i32]| row.iter().map(|&x| (f64::from(x) - mean(row)).powi(2)).sum::<f64>();
    check_close(t, x.mean(), rows.iter().map(|row| mean(row) + 10_000.0), 1e-6);
    check_close(t, x.variance(), rows.iter().map(|row| squares(row) / 300.0), 1e-5);
    check_close(t, x.sample_variance(), rows.iter().map(|row| squares(row) / 299.0), 1e-5);
    check_close(t, x.mean_all(), [mean(&rows.concat()) + 10_000.0], 1e-6);
    check_close(t, x.variance_all(), [squares(&rows.concat()) / 1200.0], 1e-5);
}

fn dot(a: &[i32], b: &[i32]) -> i32 {
    a.iter().zip(b).map(|(x, y)| x * y).sum()
}

/// The products of each of some rows with each of some columns.
fn product(rows: &[Vec<i32>], columns: &[Vec<i32>]) -> Vec<i32> {
    rows.iter().flat_map(|row| columns.iter().map(|column| dot(row, column))).collect()
}

fn products(t: &Subject) {
    let ((a, rows), (b, right)) = (small((6, 20)), small((20, 9)));
    let (columns, v) = (transposed(&right, 9), vector(&rows[1]));
    t.check(a.matmul(&v), product(&rows, &rows[1..2]));
    t.check(v.matmul(&b), product(&rows[1..2], &columns));
    t.check(v.matmul(&v), [dot(&rows[1], &rows[1])]);
    t.check(a.dot(&a), rows.iter().map(|row| dot(row, row)));
    t.check(v.outer(&vector(&[1, -2])), rows[1].iter().flat_map(|&x| [x, -2 * x]));
    let batch: Acc<i32, Dim3> = a.reshape((2, 3, 20));
    t.check(batch.matmul(&b), product(&rows, &columns));
    t.check(batch.matmul(&stack(0, [&b, &b])), product(&rows, &columns));
}

fn summations(t: &Subject) {
    let ((a, rows), (b, right)) = (small((6, 20)), small((20, 6)));
    let whole = product(&rows, &transposed(&right, 6));
    t.check::<_, Dim2>(einsum("ij,jk->ik", (&a, &b)), whole.clone());
    t.check::<_, Dim2>(einsum("ij, jk", (&a, &b)), whole.clone());
    t.check::<_, Dim1>(einsum("ij,ji->i", (&a, &b)), (0..6).map(|i| whole[i * 7]));
    t.check::<_, Dim2>(einsum("ij->ji", &a), transposed(&rows, 20).concat());
    t.check::<_, Dim0>(einsum("ij,jk,k->", (&a, &b, &fill(6, 2))), [whole.iter().sum::<i32>() * 2]);
}

fn bad_summations(t: &Subject) {
    let (line, a) = (Line::default(), small((2, 3)).0);
    t.fails::<_, Dim2>(
        line.mark(einsum("ij,jk->iz", (&a, &a))),
        ErrorKind::InvalidProgram,
        &line,
        &["`z`", "^"],
    );
    t.fails::<_, Dim2>(line.mark(einsum("ijk->ij", &a)), ErrorKind::InvalidProgram, &line, &["rank 2", "^"]);
    t.fails::<_, Dim2>(
        line.mark(einsum("ij,jk->ik", (&a, &a))),
        ErrorKind::ShapeMismatch,
        &line,
        &["`j`", "^"],
    );
}

fn rearrangements(t: &Subject) {
    let (x, rows) = small((3, 37));
    for shift in [0, 5, -5, 37, 100, i64::MIN] {
        let rolled = |row: &Vec<i32>| {
            Vec::from_iter(row.iter().cycle().skip(37 - shift.rem_euclid(37) as usize).take(37).copied())
        };
        t.check(x.roll(shift), rows.iter().flat_map(rolled));
    }
    t.check(fill(0, 1).roll(3), []);
    t.check(stack(2, [&x, &-&x]), rows.concat().into_iter().flat_map(|x| [x, -x]));
    t.check(x.transpose().pack::<3>(), (0..37).map(|j| [0, 1, 2].map(|i| rows[i][j])));
    t.check(vector(&[[1, 2], [3, 4], [5, 6]]).unpack(), 1..=6);
    check_close(t, linspace(-1.0f32, 2.0, 31), (0..31).map(|i| f64::from(i) / 10.0 - 1.0), 1e-6);
    t.check(linspace(0.1f32, 0.7, 7).part(6), [0.7]);
    t.check(linspace(3.0f32, 4.0, 1), [3.0]);
    let huge = 2f32.powi(127);
    t.check(linspace(-huge, huge, 5), [-huge, -huge / 2.0, 0.0, huge / 2.0, huge]);
    let (line, row) = (Line::default(), fill(37, 0).insert_axis(0));
    t.fails(line.mark(stack(0, [&x, &row])), ErrorKind::ShapeMismatch, &line, &[]);
}

fn stencils(t: &Subject) {
    let (x, rows) = small((6, 23));
    let places = || (0..6usize).flat_map(|i| (0..23usize).map(move |j| (i, j)));
    let kept =
        places().map(|(i, j)| if i < 1 || j > 20 { rows[i][j] } else { rows[i - 1][j] - rows[i][j + 2] });
    t.check(x.stencil(Edge::Keep, |w| w.at((-1, 0)) - w.at((0, 2))), kept);
    for by in [-30, -1, 0, 4, 47] {
        let offset = fill((), by);
        let read = |edge| x.stencil(edge, |w| w.at((0, offset.get())));
        let expected = |place: fn(i32) -> Option<i32>| {
            Vec::from_iter(places().map(|(i, j)| place(j as i32 + by).map_or(1000, |j| rows[i][j as usize])))
        };
        t.check(read(Edge::Clamp), expected(|j| Some(j.clamp(0, 22))));
        t.check(read(Edge::Wrap), expected(|j| Some(j.rem_euclid(23))));
        t.check(read(Edge::Mirror), expected(|j| Some(22 - (j.rem_euclid(44) - 22).abs())));
        t.check(read(Edge::Constant(1000)), expected(|j| (0..23).contains(&j).then_some(j)));
    }
}

fn narrow_indices(t: &Subject) {
    let (x, places) = (vector(&[10, 20, 30]), vector(&[2u32, 0, 2]));
    t.check(x.gather(&places), [30, 10, 30]);
    t.check(places.map(|place| x.at(place)), [30, 10, 30]);
    t.check(x.scatter_with(&places, &x, |a, b| a + b), [30, 20, 70]);
    let line = Line::default();
    t.fails(line.mark(x.gather(&vector(&[0, -1]))), ErrorKind::OutOfBounds, &line, &[]);
}

fn complex_functions(t: &Subject) {
    let values = [(3.0, 4.0), (-2.0, 0.5), (-4.0, -1e-3), (0.0, -2.0), (1e-3, 0.0)];
    let (z, host) = (
        vector(&values.map(|(re, im)| Complex::new(re as f32, im as f32))),
        values.map(|(re, im)| Complex::<f64>::new(re, im)),
    );
    let check = |z: Acc<Complex<f32>>, f: fn(Complex<f64>) -> Complex<f64>| {
        check_close(
            t,
            z.map(|z| [z.re(), z.im()]).unpack(),
            host.map(f).iter().flat_map(|z| [z.re, z.im]),
            1e-3,
        )
    };
    check(z.exp(), Complex::exp);
    check(z.sqrt(), Complex::sqrt);
    check(z.ln(), Complex::ln);
    check(z.map(|z| z * z.arg() / 2.0), |z| z * z.arg() / 2.0);
    check(2.0 * &z * fill(5, 3.0f32) - 1.0, |z| z * 6.0 - 1.0);
}

fn transforms(t: &Subject) {
    for shape @ (height, width) in [(4, 8), (3, 5)] {
        let (x, rows) = small(shape);
        let x = x.cast::<f32>() / 100.0;
        let value = |i: usize, j: usize| f64::from(rows[i][j]) / 100.0;
        let places = |width: usize| (0..height).flat_map(move |i| (0..width).map(move |j| (i, j)));
        let cosine = |j: usize, k: usize| 2.0 * (PI * (k * (2 * j + 1)) as f64 / (2 * width) as f64).cos();
        check_close(
            t,
            x.dct(),
            places(width).map(|(i, k)| (0..width).map(|j| value(i, j) * cosine(j, k)).sum()),
            1e-3,
        );
        check_close(t, x.dct().idct(), places(width).map(|(i, j)| value(i, j)), 1e-3);
        let turns = |u: usize, v: usize, i: usize, j: usize| {
            (u * i) as f64 / height as f64 + (v * j) as f64 / width as f64
        };
        let bin = |(u, v)| {
            places(width)
                .map(|(i, j)| Complex::from_polar(value(i, j), -2.0 * PI * turns(u, v, i, j)))
                .sum::<Complex<f64>>()
        };
        check_close(
            t,
            x.rfft2().map(|z| [z.re(), z.im()]).unpack(),
            places(width / 2 + 1).map(bin).flat_map(|z| [z.re, z.im]),
            1e-3,
        );
        check_close(t, x.rfft2().irfft2(width), places(width).map(|(i, j)| value(i, j)), 1e-3);
    }
}
