//! Holds the traffic of whole programs to the device's memory: how well it coalesces, and how much there is.

use accfuse::prelude::*;
use accfuse::{Dim3, Edge, Ordered};

use crate::traffic::{Traffic, traffic};

type Matrix<T = f32> = Acc<T, Dim2>;

/// The most sectors that a program may touch for each that it must.
const GOAL: f64 = 1.25;

fn zeros<T: Ordered + Default>(rows: usize, columns: usize) -> Array<T, Dim2> {
    Array::from_shape_vec((rows, columns), vec![T::default(); rows * columns]).unwrap()
}

fn waste(traffic: Traffic) -> f64 {
    traffic.sectors as f64 / traffic.least_sectors as f64
}

const SHAPES: [(usize, usize); 4] = [(1024, 1024), (349_524, 3), (3, 349_524), (26_212, 40)];

/// The operations of the scoreboard's sweep, on each of its shapes. Those that miss the goal have bounds of their own.
fn sweep<T: Ordered + Default>(misses: &[(&str, [f64; 4])]) {
    for (shape, (rows, columns)) in SHAPES.into_iter().enumerate() {
        let x = &zeros::<T>(rows, columns);
        let split = if rows >= columns { (rows / 4, 4, columns) } else { (rows, 4, columns / 4) };
        let four = |x: Matrix<T>| {
            x.stencil(Edge::Clamp, |w| w.at((-1, 0)) + w.at((1, 0)) + w.at((0, -1)) + w.at((0, 1)))
        };
        let pool = |x: Matrix<T>| {
            let pair = |i, j: Exp<usize>| x.at((i, 2 * j)).max(x.at((i, 2 * j + 1)));
            tabulate((x.extents().0 / 2, x.extents().1 / 2), |(i, j)| pair(2 * i, j).max(pair(2 * i + 1, j)))
        };
        let all = [
            ("sum_rows", traffic(|x: Matrix<T>| x.sum(), x)),
            ("sum_columns", traffic(|x: Matrix<T>| x.fold_along(0, |x| x.sum()), x)),
            ("argmax_rows", traffic(|x: Matrix<T>| x.argmax(), x)),
            ("argmax_columns", traffic(|x: Matrix<T>| x.fold_along(0, |x| x.argmax()), x)),
            ("scan_rows", traffic(|x: Matrix<T>| x.scanl1(|a, b| a + b), x)),
            ("scan_columns", traffic(|x: Matrix<T>| x.along(0, |x| x.scanl1(|a, b| a + b)), x)),
            ("transpose", traffic(|x: Matrix<T>| x.transpose(), x)),
            ("flattened_transpose", traffic(|x: Matrix<T>| x.transpose().flatten(), x)),
            ("permute_axes", traffic(|x: Matrix<T>| x.reshape(split).permute_axes((1, 0, 2)), x)),
            ("reverse", traffic(|x: Matrix<T>| x.reverse(), x)),
            ("step", traffic(|x: Matrix<T>| x.step_by(2), x)),
            ("roll", traffic(|x: Matrix<T>| x.drop(1).concat(&x.take(1)), x)),
            ("pad", traffic(|x: Matrix<T>| x.pad(1, 1, T::default()), x)),
            ("concat", traffic(|x: Matrix<T>| x.concat(&x), x)),
            ("broadcast_row", traffic(|x: Matrix<T>| &x + x.along(0, |x| x.take(1)).broadcast(x.shape()), x)),
            ("broadcast_column", traffic(|x: Matrix<T>| &x + x.take(1).broadcast(x.shape()), x)),
            ("stencil", traffic(four, x)),
            ("pool", traffic(pool, x)),
        ];
        for (name, traffic) in all {
            let most = misses.iter().find(|miss| miss.0 == name).map_or(GOAL, |miss| miss.1[shape]);
            assert!(waste(traffic) <= most, "{name}, {rows} × {columns}: {:.2}", waste(traffic));
        }
    }
}

#[test]
fn the_sweep_coalesces_in_words() {
    sweep::<f32>(&[
        ("argmax_rows", [GOAL, 1.3, GOAL, GOAL]),
        ("argmax_columns", [GOAL, 2.8, GOAL, GOAL]),
        ("scan_rows", [GOAL, 3.1, 2.0, GOAL]),
        ("scan_columns", [GOAL, 1.6, 1.9, 1.6]),
        ("permute_axes", [GOAL, 2.6, GOAL, GOAL]),
        ("step", [1.6, GOAL, 1.6, 1.6]),
        ("pool", [GOAL, 1.5, GOAL, GOAL]),
    ]);
}

#[test]
fn the_sweep_coalesces_in_bytes() {
    sweep::<u8>(&[
        ("sum_rows", [GOAL, GOAL, 2.1, 3.9]),
        ("sum_columns", [1.3, GOAL, 1.6, 1.5]),
        ("argmax_rows", [GOAL, GOAL, 2.0, 3.9]),
        ("argmax_columns", [1.5, 2.3, GOAL, 2.7]),
        ("scan_rows", [GOAL, 3.1, GOAL, GOAL]),
        ("scan_columns", [GOAL, GOAL, 2.1, 1.6]),
        ("transpose", [GOAL, 1.4, 1.4, 2.0]),
        ("flattened_transpose", [GOAL, 1.4, 1.4, 2.0]),
        ("permute_axes", [1.7, 4.1, 1.9, 2.3]),
        ("step", [1.6, GOAL, 1.6, 1.6]),
        ("pool", [GOAL, 1.5, GOAL, GOAL]),
    ]);
}

#[test]
fn softmax_loads_and_stores_each_element_once() {
    for (rows, columns) in [(1024, 1024), (4096, 100), (1 << 16, 3), (64, 4000)] {
        let softmax = |x: Matrix| {
            let powers = (&x - x.maximum().replicate(1, x.extents().1)).map(|x| x.exp());
            &powers / powers.sum().replicate(1, x.extents().1)
        };
        let (traffic, bytes) = (traffic(softmax, zeros::<f32>(rows, columns)), 4 * (rows * columns) as u64);
        assert_eq!([traffic.bytes_loaded, traffic.bytes_stored], [bytes; 2], "{rows} × {columns}");
        assert!(waste(traffic) <= GOAL, "{rows} × {columns}: {traffic:?}");
    }
}

#[test]
fn products_are_tiled_in_every_layout() {
    let ([m, n, k], turned) =
        ([256, 128, 64], |x: Matrix, is_turned| if is_turned { x.transpose() } else { x });
    for [left, right] in [[false, false], [true, false], [false, true], [true, true]] {
        let operand = |rows, columns, is_turned| {
            if is_turned { zeros::<f32>(columns, rows) } else { zeros(rows, columns) }
        };
        let product = |(a, b): (Matrix, Matrix)| turned(a, left).matmul(&turned(b, right));
        let traffic = traffic(product, (&operand(m, k, left), &operand(k, n, right)));
        assert!(waste(traffic) <= GOAL, "{left}, {right}: {traffic:?}");
        assert_eq!(32 * traffic.bytes_loaded / 4, (m * n * k) as u64, "{left}, {right}");
    }
}

/// The affine kernels of the scoreboard's applications.
#[test]
fn applications_coalesce() {
    let (x, taps, v) = (&zeros::<f32>(1024, 1024), &zeros::<f32>(9, 9), &Array::from(vec![0f32; 1024]));
    let cube = &Array::from_shape_vec((1024, 32, 32), vec![0f32; 1 << 20]).unwrap();
    let convolution = |(x, taps): (Matrix, Matrix)| {
        let ((rows, columns), (p, q)) = (x.extents(), taps.extents());
        let shape = (rows - &p + 1, columns - &q + 1, p, q);
        tabulate(shape, |(i, j, u, v)| x.at((i + u, j + v)) * taps.at((u, v))).sum().sum()
    };
    let fir = |(x, taps): (Acc<f32>, Acc<f32>)| {
        tabulate(((x.len() - taps.len()) / 4 + 1, taps.len()), |(i, k)| x.at(i * 4 + k) * taps.at(k)).sum()
    };
    let batched = |(a, b): (Acc<f32, Dim3>, Acc<f32, Dim3>)| {
        let ((count, rows, inner), (_, _, columns)) = (a.extents(), b.extents());
        tabulate((count, rows, columns, inner), |(s, i, j, k)| a.at((s, i, k)) * b.at((s, k, j))).sum()
    };
    let heat = |x: Acc<f32, Dim3>| {
        let offsets = [(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)];
        x.stencil(Edge::Clamp, |w| {
            offsets.into_iter().fold(w.at((0, 0, 0)), |sum, offset| sum + w.at(offset))
        })
    };
    let blur = |x: Matrix| {
        x.stencil(Edge::Clamp, |w| (0..9).map(|k| w.at((k / 3 - 1, k % 3 - 1))).reduce(|a, b| a + b).unwrap())
    };
    let all = [
        ("convolution", traffic(convolution, (x, taps))),
        ("fir", traffic(fir, (&vec![0f32; 1 << 20], &vec![0f32; 64]))),
        ("matvec", traffic(|(a, v): (Matrix, Acc<f32>)| (&a * v.broadcast(a.shape())).sum(), (x, v))),
        (
            "transposed matvec",
            traffic(|(a, v): (Matrix, Acc<f32>)| (a.transpose() * v.broadcast(a.shape())).sum(), (x, v)),
        ),
        ("batched", traffic(batched, (cube, cube))),
        ("heat", traffic(heat, cube)),
        ("blur", traffic(blur, x)),
    ];
    for (name, traffic) in all {
        // These three are just over the goal, since their rows start inside a sector or their totals lie apart.
        let most = if ["convolution", "transposed matvec", "blur"].contains(&name) { 1.3 } else { GOAL };
        assert!(waste(traffic) <= most, "{name}: {:.2}", waste(traffic));
    }
}
