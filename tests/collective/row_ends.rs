//! The ends of rows, where a last vector overlaps the one before, and where a rotation wraps.

use accfuse::prelude::*;
use accfuse_tests::{Subject, assert_same, conform, noise};

conform!(each_element_counts_once, rotations_wrap);

fn lengths(t: &Subject) -> impl Iterator<Item = usize> {
    (1..140).step_by(if t.is_gpu() { 23 } else { 1 }).filter(|_| t.executes())
}

fn each_element_counts_once(t: &Subject) {
    let add = |sum: u32, x: &u32| sum.wrapping_add(*x);
    let along = t.compile(|x: Acc<u32, Dim2>| x.sum());
    let of_bytes = t.compile(|x: Acc<u8, Dim2>| (x.imap(|(i, _), x| x + i.cast::<u8>()), x.sum()));
    let down = t.compile(|x: Acc<u32, Dim2>| x.transpose().sum());
    for len in lengths(t) {
        let x = noise::<u32>(5 * len, 25);
        let matrix = |shape: (usize, usize)| Array::from_shape_vec(shape, x.clone()).unwrap();
        let expected = Vec::from_iter(x.chunks(len).map(|row| row.iter().fold(0, add)));
        assert_same(&along.call(matrix((5, len))).unwrap().to_vec().unwrap(), &expected);
        for width in [5, len] {
            let expected = Vec::from_iter((0..width).map(|j| x[j..].iter().step_by(width).fold(0, add)));
            assert_same(&down.call(matrix((x.len() / width, width))).unwrap().to_vec().unwrap(), &expected);
        }
        let bytes = Vec::from_iter(x.iter().map(|&x| x as u8));
        let (raised, sums) = of_bytes.call(Array::from_shape_vec((5, len), bytes.clone()).unwrap()).unwrap();
        assert_same(&sums.to_vec().unwrap(), &Vec::from_iter(expected.iter().map(|&sum| sum as u8)));
        let expected = bytes.iter().enumerate().map(|(k, x)| x.wrapping_add((k / len) as u8));
        assert_same(&raised.to_vec().unwrap(), &Vec::from_iter(expected));
    }
}

fn rotations_wrap(t: &Subject) {
    let left =
        t.compile(|(x, by): (Acc<u32>, Scalar<usize>)| tabulate(x.len(), |i| x.at((i + &by) % &x.len())));
    let slopes = t.compile(|x: Acc<u32>| {
        let n = x.len();
        tabulate(&n, |i| x.at((i + 1) % &n) - x.at((i + &n - 1) % &n))
    });
    for n in lengths(t) {
        let x = noise::<u32>(n, 26);
        for by in [0, 1, n / 2, n, 2 * n + 3, usize::MAX - 20] {
            let expected = Vec::from_iter((0..n).map(|i| x[i.wrapping_add(by) % n]));
            assert_same(&left.call((&x, by)).unwrap().to_vec().unwrap(), &expected);
        }
        let expected = Vec::from_iter((0..n).map(|i| x[(i + 1) % n].wrapping_sub(x[(i + n - 1) % n])));
        assert_same(&slopes.call(&x).unwrap().to_vec().unwrap(), &expected);
    }
}
