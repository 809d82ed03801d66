//! Folds and scans whose readers keep to their own rows, and so run as the phases of one kernel.

use accfuse::prelude::*;
use accfuse::{Args, Arrays, Dim3, Edge, ErrorKind};
use accfuse_tests::{Line, Subject, assert_same, conform, noise};

use crate::support::has_kernels;

conform!(
    softmax,
    batches_of_rows,
    scans_between_folds,
    a_stored_phase,
    indices_from_the_data,
    reads_of_other_rows
);
conform!(but the interpreter: a_fault_in_a_phase, scratch_takes_no_memory);

type Matrix<T = u32> = Acc<T, Dim2>;

/// Shapes with many bands and a short last one, which a CPU runs as phases, and then some that it does not.
fn shapes(t: &Subject) -> Vec<(usize, usize)> {
    let many = match () {
        _ if t.is_interpreter() || !t.executes() => &[][..],
        _ if t.config.is_tiny || t.is_gpu() => &[(1999, 3), (301, 20), (101, 61)],
        _ => &[(150_001, 3), (9001, 40), (601, 1001)],
    };
    [many, if t.executes() { &[(1, 1), (5, 7), (0, 3), (2, 17_000)] } else { &[] }].concat()
}

fn matrix(rows: usize, columns: usize) -> (Array<u32, Dim2>, Vec<u32>) {
    let values = noise::<u32>(rows * columns, 3);
    (Array::from_shape_vec((rows, columns), values.clone()).unwrap(), values)
}

fn sum(row: &[u32]) -> u32 {
    row.iter().fold(0, |sum, &x| sum.wrapping_add(x))
}

/// The results of a call. Where it has many rows and a backend its usual limits, one kernel must have run.
#[track_caller]
fn call<A: Arrays, R: Arrays>(
    t: &Subject,
    program: &Compiled<A, R>,
    args: impl Args<A>,
    rows: usize,
) -> R::Values {
    if !t.fuses_fully() || rows < 100 {
        return program.call(args).unwrap();
    }
    let (results, profile) = program.profile(args).unwrap();
    assert!(profile.kernels().len() == 1, "{}\n{profile}", program.plan());
    results
}

fn softmax(t: &Subject) {
    // More threads would want more bands than these shapes have.
    let t = &t.with(|builder| builder.threads(2));
    type Stretch = fn(Acc<f32>, &Matrix<f32>) -> Matrix<f32>;
    let stretches: [Stretch; 2] =
        [|v, x| v.replicate(1, x.extents().1), |v, x| v.reshape((v.len(), 1)).broadcast(x.shape())];
    for stretch in stretches {
        let program = t.compile(|x: Matrix<f32>| {
            let powers = (&x - stretch(x.maximum(), &x)).map(|x| x.exp());
            &powers / stretch(powers.sum(), &x)
        });
        has_kernels(t, &program, 1);
        for (rows, columns) in shapes(t) {
            let x = Vec::from_iter(noise::<u8>(rows * columns, 1).into_iter().map(|x| f32::from(x) / 32.0));
            let input = Array::from_shape_vec((rows, columns), x.clone()).unwrap();
            let y = call(t, &program, &input, rows).to_vec().unwrap();
            for (x, y) in x.chunks(columns).zip(y.chunks(columns)) {
                let total: f64 = x.iter().map(|&x| f64::from(x).exp()).sum();
                assert!(
                    x.iter()
                        .zip(y)
                        .all(|(&x, &y)| (f64::from(y) * total / f64::from(x).exp() - 1.0).abs() < 1e-5)
                );
            }
        }
    }
}

fn batches_of_rows(t: &Subject) {
    let t = &t.with(|builder| builder.threads(2));
    let program = t.compile(|x: Acc<u32, Dim3>| {
        let centred = &x - x.sum().replicate(2, x.extents().2);
        centred.map(|x| x >> 3u32).maximum().map(|most| most / 3)
    });
    for (rows, columns) in shapes(t) {
        for batch in [1, 3] {
            let x = noise::<u32>(batch * rows * columns, 2);
            let most = |row: &[u32]| {
                let total = sum(row);
                row.iter().map(|x| x.wrapping_sub(total) >> 3).max().unwrap() / 3
            };
            let input = Array::from_shape_vec((batch, rows, columns), x.clone()).unwrap();
            let found = call(t, &program, &input, rows).to_vec().unwrap();
            assert_same(&found, &Vec::from_iter(x.chunks(columns).map(most)));
        }
    }
}

fn scans_between_folds(t: &Subject) {
    let t = &t.with(|builder| builder.threads(2));
    let program = t.compile(|x: Matrix| {
        let shifted = &x - x.minimum().replicate(1, x.extents().1);
        shifted.scanl1(|a, b| a + b).fold(0, |a, b| a ^ b)
    });
    has_kernels(t, &program, 1);
    for (rows, columns) in shapes(t) {
        let (input, x) = matrix(rows, columns);
        let mixed = |row: &[u32]| {
            let least = row.iter().min().unwrap();
            let step = |(sum, all): (u32, u32), x: &u32| {
                (sum.wrapping_add(x - least), all ^ sum.wrapping_add(x - least))
            };
            row.iter().fold((0, 0), step).1
        };
        assert_same(
            &call(t, &program, &input, rows).to_vec().unwrap(),
            &Vec::from_iter(x.chunks(columns).map(mixed)),
        );
    }
}

/// The totals are results too, and the scan is read in a loop.
fn a_stored_phase(t: &Subject) {
    let program = t.compile(|x: Matrix| {
        let (totals, running) = (x.sum(), x.scanl1(|a, b| a ^ b));
        let first = |i: Exp<usize>| {
            fold_range(0usize, (i % 4).min(x.extents().1), totals.at(i), |all, j| all + running.at((i, j)))
        };
        (tabulate(totals.len(), first), &x - totals.replicate(1, x.extents().1), totals)
    });
    for (rows, columns) in shapes(t) {
        let (input, x) = matrix(rows, columns);
        let (firsts, centred, totals) = program.call(&input).unwrap();
        let sums = Vec::from_iter(x.chunks(columns).map(sum));
        let first = |(i, row): (usize, &[u32])| {
            let running = (1..=columns.min(i % 4)).map(|len| row[..len].iter().fold(0, |a, b| a ^ b));
            running.fold(sums[i], u32::wrapping_add)
        };
        assert_same(&totals.to_vec().unwrap(), &sums);
        assert_same(&firsts.to_vec().unwrap(), &Vec::from_iter(x.chunks(columns).enumerate().map(first)));
        let expected = x.iter().enumerate().map(|(k, x)| x.wrapping_sub(sums[k / columns]));
        assert_same(&centred.to_vec().unwrap(), &Vec::from_iter(expected));
    }
}

/// The lanes past the end of a row gather too.
fn indices_from_the_data(t: &Subject) {
    let program = t.compile(|x: Matrix| {
        let running = x.scanl1(|a, b| a + b);
        x.imap(|(i, _), x| running.at((i, x.cast::<usize>() % running.extents().1)))
    });
    for (rows, columns) in shapes(t).into_iter().filter(|shape| shape.1 < 2000) {
        let (input, x) = matrix(rows, columns);
        let picked = x.chunks(columns).flat_map(|row| {
            let running = Vec::from_iter((1..=columns).map(|len| sum(&row[..len])));
            row.iter().map(move |&x| running[x as usize % columns])
        });
        assert_same(&program.call(&input).unwrap().to_vec().unwrap(), &Vec::from_iter(picked));
    }
}

/// The last two only seem to keep to their rows.
fn reads_of_other_rows(t: &Subject) {
    type Case = (fn(Acc<u32>) -> Acc<u32>, fn(&[u32]) -> Vec<u32>);
    let cases: [Case; 4] = [
        (|v| v.reverse(), |v| v.iter().rev().copied().collect()),
        (|v| v.stencil(Edge::Clamp, |near| near.at(-1)), |v| (0..v.len()).map(|i| v[i.max(1) - 1]).collect()),
        (
            |v| tabulate(v.len(), |i| v.at(i.min(v.len().get() / 2))),
            |v| (0..v.len()).map(|i| v[i.min(v.len() / 2)]).collect(),
        ),
        (|v| tabulate(v.len() / 2, |i| v.at(i)), |v| v[..v.len() / 2].to_vec()),
    ];
    for (reader, on_host) in cases {
        let program = t.compile(|x: Matrix| reader(x.sum()));
        for (rows, columns) in shapes(t) {
            let (input, x) = matrix(rows / 2 * 2, columns);
            let expected = on_host(&Vec::from_iter(x.chunks(columns).map(sum)));
            assert_same(&program.call(&input).unwrap().to_vec().unwrap(), &expected);
        }
    }
}

fn a_fault_in_a_phase(t: &Subject) {
    let line = Line::default();
    let program = t.compile(|x: Matrix| line.mark(&x / x.minimum().replicate(1, x.extents().1)).sum());
    for (rows, columns) in shapes(t).into_iter().take(2) {
        let mut x = vec![7; rows * columns];
        let sums = program.call(Array::from_shape_vec((rows, columns), x.clone()).unwrap()).unwrap();
        assert_same(&sums.to_vec().unwrap(), &vec![columns as u32; rows]);
        x[rows / 2 * columns + 1] = 0;
        let outcome =
            program.call(Array::from_shape_vec((rows, columns), x).unwrap()).and_then(|y| y.to_vec());
        line.expect(&outcome.unwrap_err(), ErrorKind::DivideByZero, &["7"]);
    }
}

fn scratch_takes_no_memory(t: &Subject) {
    let (rows, columns) = if t.config.is_tiny { return } else { (2000, 1000) };
    let t = &t.with(|builder| builder.threads(2).memory_budget(4 * (rows * columns) as u64 / 2));
    let ones = tabulate((rows, columns), |(i, _)| i.cast::<u32>());
    t.check(ones.scanl1(|a, b| a + b).sum(), (0..rows as u32).map(|i| i * 500_500));
}
