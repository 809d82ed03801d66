//! `[T; N]` as an element.

use std::array::from_fn;

use accfuse::prelude::*;
use accfuse_tests::{Subject, assert_same, conform, noise};

conform!(are_read_and_built, are_told_from_slices_in_calls);
conform!(long on [gpu]: may_be_empty_or_long);
conform!(long on [gpu_tiny]: are_folded_and_scanned);

fn are_read_and_built(t: &Subject) {
    for len in [0, 1, 1031] {
        let entry = |x: u8, k: usize| (x.wrapping_add(k as u8), i64::from(x) << k);
        let grids: Vec<[[(u8, i64); 3]; 2]> =
            noise(len, 1).into_iter().map(|x| from_fn(|i| from_fn(|j| entry(x, 3 * i + j)))).collect();
        let array = Array::from(grids.clone());
        assert_same(&array.to_vec().unwrap(), &grids);
        let chosen = array.acc().map(|[top, bottom]| top[0].0.lt(100).select(bottom, [(1, -1); 3]));
        t.check(
            chosen,
            grids.iter().map(|&[top, bottom]| if top[0].0 < 100 { bottom } else { [(1, -1); 3] }),
        );
    }
}

fn are_folded_and_scanned(t: &Subject) {
    // The powers of this matrix hold the Fibonacci numbers.
    let steps = fill(90, [[1u64, 1], [1, 0]]);
    let times = |a: [[Exp<u64>; 2]; 2], b: [[Exp<u64>; 2]; 2]| {
        from_fn(|i| from_fn(|j| a[i][0] * b[0][j] + a[i][1] * b[1][j]))
    };
    let mut fibonacci = vec![0u64, 1];
    (0..90).for_each(|n| fibonacci.push(fibonacci[n] + fibonacci[n + 1]));
    let powers = Vec::from_iter(fibonacci.windows(3).map(|f| [[f[2], f[1]], [f[1], f[0]]]));
    t.check(steps.fold([[1, 0], [0, 1]], times), [powers[89]]);
    t.check(steps.scanl1(times), powers);
}

fn may_be_empty_or_long(t: &Subject) {
    let empty = Array::from(vec![[0u32; 0]; 5]).acc();
    t.check(empty.zip_with(&sequence::<u8>(5), |none, k| (none, k)), (0..5).map(|k| ([], k)));
    t.check(empty.fold([0; 0], |a, _| a), [[]]);
    t.check(empty.scanl1(|a, _| a), [[]; 5]);

    let rows: Vec<[u16; 40]> = (0..300).map(|i| from_fn(|k| i * 40 + k as u16)).collect();
    let rotated = Array::from(rows.clone()).acc().map(|row| from_fn::<_, 40, _>(|k| row[(k + 1) % 40] + 1));
    t.check(rotated, rows.iter().map(|row| from_fn(|k| row[(k + 1) % 40] + 1)));
}

fn are_told_from_slices_in_calls(t: &Subject) {
    let total = t.compile(|xs: Acc<i64>| xs.sum());
    let shift = t.compile(|(by, points): (Scalar<[i8; 2]>, Acc<[i8; 2]>)| {
        points.map(|[x, y]| [x + by.get()[0], y + by.get()[1]])
    });
    if t.executes() {
        assert_eq!(total.call(&[1, 2, 3]).unwrap().value().unwrap(), 6);
        assert_eq!(
            shift.call(([10, 20], &[[1, 2], [3, 4]])).unwrap().to_vec().unwrap(),
            [[11, 22], [13, 24]]
        );
    }
}
