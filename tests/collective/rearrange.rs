//! Slices, padding, concatenation, gathers and permutations, against loops on the host.

use accfuse::prelude::*;
use accfuse::{Elem, ErrorKind};
use accfuse_tests::{Line, Subject, conform};

use crate::support::{SHAPES, expect_kernels, matrix};

conform!(slices_of_rows, padding, gathers, permutations);
conform!(taking_and_dropping, slices_with_steps_compose, concatenation, concatenation_along_any_axis);
conform!(index_maps_fuse, rows_are_cut_and_joined_in_one_kernel, bad_arguments_are_refused);
conform!(long on [gpu_tiny]: transposes_around_a_tile);

fn slices_of_rows(t: &Subject) {
    let (x, rows) = matrix(3, 101);
    for (start, end, step) in
        [(0, 101, 1), (3, 100, 2), (5, 5, 1), (101, 101, 3), (1, 99, 7), (2, 9, usize::MAX)]
    {
        let picked = || rows.iter().map(|row| row[start..end].iter().copied().step_by(step));
        t.check(x.slice(start, end).step_by(step), picked().flatten());
        t.check(x.slice(start, end).step_by(step).reverse(), picked().flat_map(Iterator::rev));
    }
    t.check(x.along(0, |x| x.slice(1, 3).reverse()), [&rows[2][..], &rows[1]].concat());
    t.check(matrix(0, 5).0.slice(1, 4).reverse(), []);
}

fn taking_and_dropping(t: &Subject) {
    for (height, len) in SHAPES {
        let (x, rows) = matrix(height, len);
        for count in [0, 1, len / 2, len, len + 1, usize::MAX] {
            t.check(x.take(count), rows.iter().flat_map(|row| row.iter().copied().take(count)));
            t.check(x.drop(count), rows.iter().flat_map(|row| row.iter().copied().skip(count)));
        }
    }
    let (x, rows) = matrix(5, 3);
    t.check(x.along(0, |x| x.drop(1).take(2)), rows[1..3].concat());
    // The count comes from the device.
    t.check(sequence::<u32>(9).drop(sequence::<usize>(4).sum()), 6..9);
}

fn slices_with_steps_compose(t: &Subject) {
    let (x, rows) = matrix(2, 3001);
    let twice = x.slice(5, 2990).step_by(3).reverse().drop(7).step_by(2).take(400);
    let expected = |row: &Vec<i32>| {
        Vec::from_iter(row[5..2990].iter().copied().step_by(3).rev().skip(7).step_by(2).take(400))
    };
    t.check(twice, rows.iter().flat_map(expected));
}

fn concatenation(t: &Subject) {
    let lengths = [(0, 0), (0, 3), (3, 0), (1, 1), (7, 9), (64, 65), (1023, 2), (1, 1025), (2500, 1500)];
    for (height, (left, right)) in [0, 1, 3].into_iter().flat_map(|height| lengths.map(|pair| (height, pair)))
    {
        let ((a, a_rows), (b, b_rows)) = (matrix(height, left), matrix(height, right));
        let joined =
            a_rows.iter().zip(&b_rows).flat_map(|(a, b)| a.iter().copied().chain(b.iter().map(|b| !b)));
        t.check(a.concat(&!b), joined);
    }
    // Neither side is computed at a place that it does not have.
    let quotients = |divisors: Vec<i32>| 12 / Array::from(divisors).acc();
    t.check(quotients(vec![]).concat(&quotients(vec![3, 4])).concat(&quotients(vec![])), [4, 3]);
}

fn concatenation_along_any_axis(t: &Subject) {
    for axis in 0..3 {
        let (first, mut second) = ([3, 20, 21], [3, 20, 21]);
        second[axis] = 2;
        let block =
            |[a, b, c]: [usize; 3], base| (sequence::<usize>(a * b * c) + base).reshape((a, b, c)).compute();
        let [ours, theirs] = [first, second].map(|extents| extents[axis..].iter().product::<usize>());
        let expected = (0..first[..axis].iter().product()).flat_map(|k: usize| {
            (k * ours..(k + 1) * ours).chain(9000 + k * theirs..9000 + (k + 1) * theirs)
        });
        t.check(block(first, 0).concat_along(axis, &block(second, 9000)), expected);
    }
}

fn padding(t: &Subject) {
    for (height, len, before, after) in
        [(2, 37, 3, 70), (2, 2500, 1030, 5), (2, 0, 1, 2), (1, 5, 0, 0), (0, 4, 1, 1)]
    {
        let (x, rows) = matrix(height, len);
        let padded = rows.iter().flat_map(|row| [&vec![-7; before][..], row, &vec![-7; after]].concat());
        t.check(x.pad(before, after, -7), padded);
    }
    let (x, rows) = matrix(2, 3);
    t.check(x.along(0, |x| x.pad(1, 0, 9)), [&[9; 3][..], &rows[0], &rows[1]].concat());
}

fn gathers(t: &Subject) {
    let (x, rows) = matrix(7, 11);
    let places = Vec::from_iter((0..90usize).map(|k| (k * 3 % 7, k * k % 11)));
    t.check(x.gather(&Array::from(places.clone()).acc()), places.iter().map(|&(i, j)| rows[i][j]));
    t.check(
        x.flatten().gather(&tabulate((2, 2), |(i, j)| 11 * i + j)),
        [0, 1].map(|i| [rows[i][0], rows[i][1]]).concat(),
    );
}

fn permutations(t: &Subject) {
    let extents = [3, 70, 5];
    let x = sequence::<u32>(1050).reshape((3, 70, 5)).compute();
    for axes in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let ([a, b, c], strides) = (axes.map(|axis| extents[axis]), axes.map(|axis| [350, 5, 1][axis]));
        let Some(actual) = t.run(x.permute_axes(axes.into())) else { continue };
        let element =
            |k: usize| (k / (b * c) * strides[0] + k / c % b * strides[1] + k % c * strides[2]) as u32;
        assert_eq!((actual.shape(), actual.to_vec().unwrap()), ((a, b, c), (0..1050).map(element).collect()));
    }
}

fn check_transposes<T: Elem + PartialEq + std::fmt::Debug>(t: &Subject, element: fn(usize) -> T) {
    let program = t.compile(|x: Acc<T, Dim2>| x.transpose());
    let shapes = [(0, 3), (3, 0), (1, 70), (70, 1), (5, 64), (64, 64), (67, 131), (130, 33), (300, 517)];
    for (rows, columns) in shapes.into_iter().take(if t.config.is_tiny || t.is_interpreter() { 8 } else { 9 })
    {
        let x = Array::from_shape_vec((rows, columns), (0..rows * columns).map(element).collect()).unwrap();
        let actual = program.call(&x).unwrap();
        let expected = Vec::from_iter((0..rows * columns).map(|k| element(k % rows * columns + k / rows)));
        assert_eq!(actual.shape(), (columns, rows));
        assert!(!t.executes() || actual.to_vec().unwrap() == expected, "{rows} × {columns}");
    }
}

fn transposes_around_a_tile(t: &Subject) {
    check_transposes(t, |k| k as u32);
    check_transposes(t, |k| (k as i16, BigWord::<3>::from_limbs([k as u32, 7, !k as u32])));
    check_transposes(t, |k| ((k % 251) as u8, k % 7 == 0));
    check_transposes(t, |k| (k as u64 * 0x1_0000_0001, Complex::new(k as f32, 0.5)));
    check_transposes(t, |k| (k as u128) << 70 | 5);
}

#[test]
fn a_gpu_transposes_through_workgroup_memory() {
    let t = accfuse_tests::config::shared::gpu();
    let has_barrier = |f: fn(Acc<u32, Dim2>) -> Acc<u32, Dim2>| {
        t.compile(f).assembly().unwrap().contains("workgroupBarrier")
    };
    assert!(has_barrier(|x| x.transpose() + 1));
    assert!(!has_barrier(|x| x.step_by(3)));
}

fn index_maps_fuse(t: &Subject) {
    let program = t.compile(|x: Acc<i32, Dim2>| (x.slice(1, 90).transpose().step_by(2).reverse() + 1).sum());
    assert!(!t.fuses_fully() || program.plan().kernel_count() == 1, "{}", program.plan());
    let (x, rows) = matrix(80, 80);
    let sums = (0..6400).map(|k| rows[k / 80][k % 80].wrapping_add(rows[k % 80][k / 80]));
    t.check(&x + x.transpose(), sums);

    // A kernel with a check left in it would not join the transform's pass.
    let (t, x) = (t.fresh(), Array::from(vec![BabyBear::ONE; 40]).acc());
    let padded = x.slice(3, 35).step_by(4).reverse().pad(0, 8, BabyBear::ZERO);
    let Some(values) = t.elements(padded.fft()) else { return };
    assert_eq!((values[0], values[2]), (BabyBear::new(8), BabyBear::ZERO));
    assert!(t.is_interpreter() || !t.fuses_fully() || t.backend.stats().kernels_launched == 1);
}

fn rows_are_cut_and_joined_in_one_kernel(t: &Subject) {
    expect_kernels(t, 1, |x: Acc<i32>| (&x + 1).drop(3).concat(&(&x * 2).take(3)).reverse());
    expect_kernels(t, 1, |x: Acc<i32>| (x + 1).drop(3).pad(1, 1, 0).reverse().step_by(2));
    expect_kernels(t, 1, |(x, y): (Acc<i32, Dim2>, Acc<i32, Dim2>)| x.concat_along(0, &y).step_by(2).sum());
}

fn bad_arguments_are_refused(t: &Subject) {
    let (line, (x, _)) = (Line::default(), matrix(2, 5));
    t.fails(line.mark(x.slice(2, 6)), ErrorKind::OutOfBounds, &line, &["2..6", "is 5"]);
    t.fails(line.mark(x.slice(4, 3)), ErrorKind::OutOfBounds, &line, &["4..3"]);
    t.fails(line.mark(x.step_by(0)), ErrorKind::InvalidSize, &line, &["step"]);
    t.fails(line.mark(x.pad(usize::MAX, 1, 0)), ErrorKind::InvalidSize, &line, &["too long"]);
    t.fails(line.mark(x.permute_axes((1, 1))), ErrorKind::InvalidProgram, &line, &["[1, 1]"]);
    t.fails(line.mark(x.along(2, Acc::reverse)), ErrorKind::InvalidProgram, &line, &["no axis 2"]);
    t.fails(line.mark(x.flatten().gather(&fill(3, 10))), ErrorKind::OutOfBounds, &line, &["index 10"]);
    t.fails(line.mark(x.concat(&fill((3, 5), 0))), ErrorKind::ShapeMismatch, &line, &["2 and 3 of axis 0"]);
    t.fails(
        line.mark(x.concat_along(0, &x.take(4))),
        ErrorKind::ShapeMismatch,
        &line,
        &["5 and 4 of axis 1"],
    );
    t.fails(line.mark(x.concat_along(2, &x)), ErrorKind::InvalidProgram, &line, &["no axis 2"]);
    let longest = fill((0, isize::MAX as usize), 0u8);
    t.fails(line.mark(longest.concat(&longest)), ErrorKind::InvalidSize, &line, &["overflows"]);
}
