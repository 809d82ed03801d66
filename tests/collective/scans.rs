//! Scans, against loops on the host.

use accfuse::ErrorKind;
use accfuse::prelude::*;
use accfuse_tests::{Line, Subject, assert_same, conform, noise};

use crate::support::{SHAPES, expect_kernels, matrix};

conform!(order_is_kept_across_blocks, seeds_and_directions, narrow_and_wide_elements, producers_fuse);
conform!(empty_rows_give_the_seed, adjacent_intervals_join, scans_along_any_axis);
conform!(a_combiner_that_loops, faults_in_a_scan);
conform!(long on [gpu_tiny]: exclusive_scans_keep_the_length);

fn running<T: Copy>(values: impl IntoIterator<Item = T>, f: impl Fn(T, T) -> T) -> Vec<T> {
    let step = |total: &mut Option<T>, x| Some(*total.insert(total.map_or(x, |total| f(total, x))));
    values.into_iter().scan(None, step).collect()
}

/// Lengths around those of the blocks and of their squares.
fn shapes(t: &Subject) -> Vec<(usize, usize)> {
    let short = [(0, 5), (3, 0), (1, 1), (70, 3), (2, 63), (2, 64), (3, 65), (2, 1025), (1, 4097)];
    let long = [(1, 16384), (2, 16385), (1, 70_001)];
    short.into_iter().chain(long.into_iter().filter(|_| !t.is_interpreter() && !t.config.is_tiny)).collect()
}

/// Affine maps compose associatively and do not commute.
fn order_is_kept_across_blocks(t: &Subject) {
    let program = t.compile(|x: Acc<(u32, u32), Dim2>| x.scanl1(|(a, b), (c, d)| (a * c, b * c + d)));
    let compose =
        |(a, b): (u32, u32), (c, d): (u32, u32)| (a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d));
    for (rows, len) in shapes(t) {
        let maps =
            Vec::from_iter(noise::<u32>(rows * len, 1).into_iter().map(|a| a | 1).zip(noise(rows * len, 2)));
        let actual = program.call(Array::from_shape_vec((rows, len), maps.clone()).unwrap()).unwrap();
        let expected = Vec::from_iter(maps.chunks(len.max(1)).flat_map(|row| running(row.to_vec(), compose)));
        assert_eq!(actual.shape(), (rows, len));
        if t.executes() {
            assert_same(&actual.to_vec().unwrap(), &expected);
        }
    }
}

fn seeds_and_directions(t: &Subject) {
    for len in [0, 1, 1500] {
        let values = noise::<i32>(2 * len, 3);
        let (x, rows) = (
            Array::from_shape_vec((2, len), values.clone()).unwrap().acc(),
            [&values[..len], &values[len..]],
        );
        let sums = rows.map(|row| running([&[5], row].concat(), i32::wrapping_add));
        t.check(x.scanl(5, |a, b| a + b), sums.concat());
        let from_the_right =
            |row: &[i32]| running(row.iter().rev().copied(), i32::wrapping_add).into_iter().rev();
        t.check(x.scanr(5, |a, b| a + b), rows.iter().flat_map(|&row| from_the_right(&[row, &[5]].concat())));
        t.check(x.scanr1(|_, last| last), rows.iter().flat_map(|row| row.iter().map(|_| row[len - 1])));
        t.check(x.scanr(5, |first, _| first), rows.map(|row| [row, &[5]].concat()).concat());
    }
}

fn exclusive_scans_keep_the_length(t: &Subject) {
    let compose =
        |(a, b): (i32, i32), (c, d): (i32, i32)| (a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d));
    let traced = |(a, b): (Exp<i32>, Exp<i32>), (c, d): (Exp<i32>, Exp<i32>)| (a * c, b * c + d);
    for (height, len) in SHAPES {
        let (x, rows) = matrix(height, len);
        let (mut from_the_left, mut from_the_right) = (Vec::new(), Vec::new());
        for row in rows {
            let maps = || row.iter().map(|&x| (x | 1, x >> 3));
            from_the_left.extend(&running([(3, 5)].into_iter().chain(maps()), compose)[..len]);
            let backwards =
                running([(3, 5)].into_iter().chain(maps().rev()), |later, earlier| compose(earlier, later));
            from_the_right.extend(backwards[..len].iter().rev());
        }
        let maps = x.map(|x| (x | 1, x >> 3));
        t.check::<(i32, i32), _>(maps.scanl_exclusive((3, 5), traced), from_the_left);
        t.check::<(i32, i32), _>(maps.scanr_exclusive((3, 5), traced), from_the_right);
    }
}

fn empty_rows_give_the_seed(t: &Subject) {
    let nothing = Array::from(Vec::<i32>::new()).acc();
    t.check(nothing.scanl(7, |a, b| a + b), [7]);
    t.check(nothing.scanr(7, |a, b| a + b), [7]);
    t.check(nothing.scanl_exclusive(7, |a, b| a + b), []);
}

/// A pair of intervals that are not adjacent gives one that joins nothing.
fn adjacent_intervals_join(t: &Subject) {
    let join =
        |(a, b): (Exp<i32>, Exp<i32>), (c, d): (Exp<i32>, Exp<i32>)| (b + 1).eq(c).select((a, d), (-5, -5));
    for len in [64, 65, 571, 1_000_000] {
        t.check(sequence::<i32>(len).map(|i| (i, i)).scanl1(join), (0..len as i32).map(|k| (0, k)));
    }
}

fn scans_along_any_axis(t: &Subject) {
    let (x, rows) = matrix(70, 33);
    let above = |k: usize| rows[..k / 33].iter().fold(5i32, |sum, row| sum.wrapping_add(row[k % 33]));
    t.check(x.along(0, |x| x.scanl_exclusive(5, |a, b| a + b)), (0..70 * 33).map(above));
}

fn narrow_and_wide_elements(t: &Subject) {
    let (bytes, wide) = (
        noise::<u8>(2051, 4),
        Vec::from_iter(noise::<u64>(2051, 5).into_iter().map(|x| u128::from(x).pow(2))),
    );
    let x = Array::from(bytes.clone()).acc();
    t.check(x.scanl1(|a, b| a + b), running(bytes.clone(), u8::wrapping_add));
    t.check(x.map(|x| x.gt(99)).scanl1(|a, b| a ^ b), running(bytes.iter().map(|&x| x > 99), |a, b| a ^ b));
    t.check(Array::from(wide.clone()).acc().scanl1(|a, b| a + b), running(wide, u128::wrapping_add));
}

fn producers_fuse(t: &Subject) {
    expect_kernels(t, 1, |(x, y): (Acc<u32>, Acc<u32>)| (x * y).scanl(0, |a, b| a + b));
    expect_kernels(t, 1, |x: Acc<u32>| x.map(|x| x & 1).scanl_exclusive(0, |a, b| a + b));
    // The second kernel puts the totals back in order, and takes in what follows.
    expect_kernels(t, 2, |x: Acc<u32>| x.scanr_exclusive(0, |a, b| a + b) + &x);
    let (x, modulus) = (sequence::<u32>(6000).compute().reshape((3000, 2)), fill(2, 1009u32).compute());
    let sums = x.transpose().scanl1(|a, b| (a + b) % modulus.at(1)).map(|sum| sum % 1009);
    t.check(sums, [0, 1].map(|k| running((k..6000).step_by(2), |a, b| (a + b) % 1009)).concat());
}

fn a_combiner_that_loops(t: &Subject) {
    let gcd = |a: Exp<u32>, b: Exp<u32>| while_loop((a, b), |(_, b)| b.ne(0), |(a, b)| (b, a % b)).0;
    let powers = sequence::<u32>(300).map(|k| (constant(1u32) << (20 - k / 16)) * (2 * (k % 2) + 1));
    t.check(powers.assume_associative().scanl1(gcd), (0..300).map(|k| 1 << (20 - k / 16)));
}

fn faults_in_a_scan(t: &Subject) {
    let (line, x) = (Line::default(), sequence::<u32>(3000).compute());
    let shifted = tabulate(3000, |j| line.mark(x.at(j + 2)));
    t.fails(shifted.scanl1(|a, b| a + b), ErrorKind::OutOfBounds, &line, &["index 3000"]);
    t.fails(x.reverse().scanl1(|a, b| line.mark(a / b)), ErrorKind::DivideByZero, &line, &[]);
}

#[test]
fn floats_have_the_same_bits_on_any_number_of_threads() {
    let x = tabulate(300_000, |j| (j.cast::<f32>() + 1.0).sqrt()).compute();
    let [one, three] = [1, 3].map(|threads| {
        let backend = Backend::builder().threads(threads).cpu().unwrap();
        backend.run(x.scanl1(|a, b| a + b)).unwrap().to_vec().unwrap()
    });
    assert_same(&one, &three);
    let exact: f64 = (1..=300_000).map(|j| f64::from(j).sqrt()).sum();
    assert!((f64::from(one[299_999]) / exact - 1.0).abs() < 1e-4);
}
