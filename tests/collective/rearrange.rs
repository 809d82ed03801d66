//! Slices, padding, gathers and permutations, against loops on the host.

use accfuse::prelude::*;
use accfuse::{Elem, ErrorKind};
use accfuse_tests::{Line, Subject, conform, noise};

conform!(slices_of_rows, padding, gathers, permutations, transposes_around_a_tile);
conform!(index_maps_fuse, bad_arguments_are_refused);

fn matrix(rows: usize, columns: usize) -> (Acc<i32, Dim2>, Vec<Vec<i32>>) {
    let values = noise::<i32>(rows * columns, 1);
    let lines = (0..rows).map(|row| values[row * columns..][..columns].to_vec()).collect();
    (Array::from_shape_vec((rows, columns), values).unwrap().acc(), lines)
}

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

fn padding(t: &Subject) {
    for (height, len, before, after) in [(2, 37, 3, 70), (2, 0, 1, 2), (1, 5, 0, 0), (0, 4, 1, 1)] {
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
    assert!(t.config.is_tiny || program.plan().kernel_count() == 1, "{}", program.plan());
    let (x, rows) = matrix(80, 80);
    let sums = (0..6400).map(|k| rows[k / 80][k % 80].wrapping_add(rows[k % 80][k / 80]));
    t.check(&x + x.transpose(), sums);

    // A kernel with a check left in it would not join the transform's pass.
    let (t, x) = (t.fresh(), Array::from(vec![BabyBear::ONE; 40]).acc());
    let padded = x.slice(3, 35).step_by(4).reverse().pad(0, 8, BabyBear::ZERO);
    let Some(values) = t.elements(padded.fft()) else { return };
    assert_eq!((values[0], values[2]), (BabyBear::new(8), BabyBear::ZERO));
    assert!(t.is_interpreter() || t.config.is_tiny || t.backend.stats().kernels_launched == 1);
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
}
