//! The kernels that a CPU runs in stretches or in tiles, written out as users would.

use accfuse::prelude::*;
use accfuse_tests::{Subject, assert_same, conform, noise};

conform!(
    comparisons_with_the_column,
    an_empty_stretch_loads_nothing,
    folds_down_the_columns,
    other_contractions
);

fn comparisons_with_the_column(t: &Subject) {
    let program = t.compile(|(x, bound, shift): (Acc<u32>, Scalar<usize>, Scalar<usize>)| {
        let at = |j: Exp<usize>| x.at(j.min(x.len().get() - 1));
        let each = |f: &dyn Fn(Exp<usize>) -> Exp<u32>| tabulate(x.len(), f);
        let falling = each(&|j| (bound.get() - j).lt(&shift).select(at(bound.get() - j), 1));
        let rising = each(&|j| (j + &shift).gt(&bound).select::<u32>(at(j - 3), at(j.max(2) + 1)));
        (falling.sum(), falling, rising, each(&|j| j.eq(5).select::<u32>(7, at(j - &shift))))
    });
    let x = noise::<u32>(300, 17);
    let numbers = [0, 1, 100, 299, 1000, usize::MAX - 50, usize::MAX];
    for (bound, shift) in
        numbers.into_iter().flat_map(|bound| numbers.map(|shift| (bound, shift))).filter(|_| t.executes())
    {
        let (sum, falling, rising, dotted) = program.call((&x, bound, shift)).unwrap();
        let (at, each) =
            (|j: usize| x[j.min(299)], |f: &dyn Fn(usize) -> u32| Vec::from_iter((0..300).map(f)));
        let expected = each(&|j| if bound.wrapping_sub(j) < shift { at(bound.wrapping_sub(j)) } else { 1 });
        assert_eq!(sum.value().unwrap(), expected.iter().fold(0u32, |sum, &x| sum.wrapping_add(x)));
        assert_same(&falling.to_vec().unwrap(), &expected);
        let expected =
            each(&|j| if j.wrapping_add(shift) > bound { at(j.wrapping_sub(3)) } else { at(j.max(2) + 1) });
        assert_same(&rising.to_vec().unwrap(), &expected);
        assert_same(
            &dotted.to_vec().unwrap(),
            &each(&|j| if j == 5 { 7 } else { at(j.wrapping_sub(shift)) }),
        );
    }
}

/// The index that no column chooses is far outside any memory.
fn an_empty_stretch_loads_nothing(t: &Subject) {
    let program = t.compile(|(x, bound, far): (Acc<u32>, Scalar<usize>, Scalar<usize>)| {
        tabulate((2, 100), |(_, j)| x.at(j.lt(&bound).select::<usize>(&far, j)))
    });
    let x = noise::<u32>(100, 18);
    let result = program.call((&x, 0, 1 << 45)).unwrap().to_vec().unwrap();
    assert!(!t.executes() || result == x.repeat(2));
}

fn folds_down_the_columns(t: &Subject) {
    let program = t.compile(|x: Acc<u32, Dim2>| {
        let maps = x.map(|x| (x | 1, x)).transpose();
        (x.transpose().sum(), maps.fold((1, 2), |(a, b), (c, d)| (a * c, b * c + d)))
    });
    let long = [(20_000, 5), (3, 1100)].into_iter().filter(|_| !(t.is_interpreter() || t.has_few_bindings()));
    for (rows, columns) in
        [(0, 9), (9, 0), (1, 4), (70, 3), (130, 9)].into_iter().chain(long).filter(|_| t.executes())
    {
        let x = noise::<u32>(rows * columns, 19);
        let (sums, maps) = program.call(Array::from_shape_vec((rows, columns), x.clone()).unwrap()).unwrap();
        let column = |j: usize| x.iter().skip(j).step_by(columns).copied();
        let compose =
            |(a, b): (u32, u32), x: u32| (a.wrapping_mul(x | 1), b.wrapping_mul(x | 1).wrapping_add(x));
        assert_same(
            &sums.to_vec().unwrap(),
            &Vec::from_iter((0..columns).map(|j| column(j).fold(0, u32::wrapping_add))),
        );
        assert_same(
            &maps.to_vec().unwrap(),
            &Vec::from_iter((0..columns).map(|j| column(j).fold((1, 2), compose))),
        );
    }
}

/// Distances between two sets of points, by two norms, from a seed.
fn other_contractions(t: &Subject) {
    let program = t.compile(|(a, b): (Acc<i16, Dim2>, Acc<i16, Dim2>)| {
        let ((m, k), n) = (a.extents(), b.extents().0);
        let gaps =
            tabulate((m, n, k), |(i, j, l)| (a.at((i, l)).cast::<i32>() - b.at((j, l)).cast::<i32>()).abs());
        gaps.zip(&gaps).fold((5, 0), |(sum, most), (x, y)| (sum + x, most.max(y)))
    });
    let long = [(200, 135, 3), (7, 17, 600), (2, 5, 17_000)]
        .into_iter()
        .filter(|_| !t.is_interpreter() && !t.config.is_tiny);
    for (m, n, k) in [(0, 5, 2), (3, 5, 0), (3, 3, 2), (1, 4, 1), (13, 17, 70)]
        .into_iter()
        .chain(long)
        .filter(|_| t.executes())
    {
        let (a, b) = (noise::<i16>(m * k, 20), noise::<i16>(n * k, 21));
        let matrices =
            [(m, &a), (n, &b)].map(|(rows, x)| Array::from_shape_vec((rows, k), x.clone()).unwrap());
        let distances = (0..m * n).map(|cell| {
            let gaps =
                (0..k).map(|l| (i32::from(a[cell / n * k + l]) - i32::from(b[cell % n * k + l])).abs());
            (5 + gaps.clone().sum::<i32>(), gaps.max().unwrap_or(0))
        });
        assert_same(
            &program.call((&matrices[0], &matrices[1])).unwrap().to_vec().unwrap(),
            &Vec::from_iter(distances),
        );
    }
}
