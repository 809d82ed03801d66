//! Each loop nest of a CPU and each tiling of a GPU, at every width of element, against its definition.
//!
//! A CPU picks its nest by the small extents of a large launch, so the shapes are large, with short and odd axes.

use std::fmt::Debug;

use accfuse::prelude::*;
use accfuse::{Dim3, Dim4, Edge, Elem, ErrorKind, Ordered};
use accfuse_tests::{Line, Subject, assert_same, conform, noise};

conform!(long on [gpu_tiny]: views_of_bytes, reductions_of_bytes, batched_products);
conform!(transposes_of_short_rows, work_along_the_first_axis, a_fault_between_transposes);
conform!(long on [gpu gpu_tiny]: views_of_wider_numbers, reductions_of_wider_numbers, images, windows);

/// A number whose values are small and whole, so that any order of a sum is exact.
trait Whole: Ordered + PartialEq + Debug {
    /// It wraps, if it is an integer.
    fn of(value: u64) -> Self;
}

macro_rules! whole {
    ($($ty:ty)*) => {$(
        impl Whole for $ty {
            fn of(value: u64) -> Self {
                value as Self
            }
        }
    )*};
}
whole!(u8 i16 f32 u64 usize);

/// An array of small numbers in row-major order.
struct Grid {
    extents: Vec<usize>,
    values: Vec<u64>,
}

impl Grid {
    fn new(extents: &[usize]) -> Self {
        let values = noise::<u8>(extents.iter().product(), extents[0] as u64);
        Self { extents: extents.into(), values: values.into_iter().map(|x| u64::from(x % 7)).collect() }
    }

    fn at(&self, index: &[usize]) -> u64 {
        self.values[index.iter().zip(&self.extents).fold(0, |position, (k, extent)| position * extent + k)]
    }

    fn elements<T: Whole>(&self) -> Vec<T> {
        self.values.iter().map(|&x| T::of(x)).collect()
    }
}

/// Compares an array with the function of its coordinates that defines it.
#[track_caller]
fn check<T: Whole, D: accfuse::Dim, const N: usize>(
    actual: &Array<T, D>,
    extents: [usize; N],
    element: impl Fn([usize; N]) -> u64,
) {
    let coordinates = |mut position: usize| {
        let mut index = [0; N];
        for axis in (0..N).rev() {
            (position, index[axis]) = (position / extents[axis], position % extents[axis]);
        }
        index
    };
    let expected = (0..extents.iter().product()).map(|position| T::of(element(coordinates(position))));
    assert_same(&actual.to_vec().unwrap(), &Vec::from_iter(expected));
}

/// An extent that makes a launch large enough to be specialised, beside axes of so many elements.
fn long(t: &Subject, others: usize) -> usize {
    let is_specialised = !t.is_interpreter() && !t.is_gpu() && !t.config.is_tiny;
    let least = if others > 16 { 1 << 16 } else { 1 << 13 };
    (if is_specialised { least } else { 600 }) / others + 71
}

fn matrices(t: &Subject, widths: &[usize]) -> Vec<Grid> {
    let both = |&width: &usize| [Grid::new(&[long(t, width), width]), Grid::new(&[width, long(t, width)])];
    widths.iter().filter(|_| t.executes()).flat_map(both).collect()
}

fn matrix<T: Whole>(grid: &Grid) -> Array<T, Dim2> {
    Array::from_shape_vec((grid.extents[0], grid.extents[1]), grid.elements()).unwrap()
}

fn views<T: Whole>(t: &Subject, widths: &[usize]) {
    let program = t.compile(|x: Acc<T, Dim2>| {
        let roll = |x: &Acc<T, Dim2>, by: usize| x.drop(by).concat(&x.take(by));
        let cross =
            x.stencil(Edge::Constant(T::of(2)), |near| near.at((-1, 0)) + near.at((0, 1)) + near.at((0, -1)));
        let moved = (x.transpose().flatten(), x.along(0, |x| x.reverse()).step_by(2), x.pad(2, 1, T::of(9)));
        (moved, roll(&x, 1) + roll(&x, 2), &x + x.take(1).broadcast(x.shape()), cross)
    });
    for grid in matrices(t, widths) {
        let ((transposed, stepped, padded), rolled, shifted, cross) =
            program.call(matrix::<T>(&grid)).unwrap();
        let (m, n, at) = (grid.extents[0], grid.extents[1], |i, j| grid.at(&[i, j]));
        let or_edge = |i: usize, j: usize, edge| if i < m && j < n { at(i, j) } else { edge };
        check(&transposed, [n, m], |[j, i]| at(i, j));
        check(&stepped, [m, n.div_ceil(2)], |[i, j]| at(m - 1 - i, 2 * j));
        check(&padded, [m, n + 3], |[i, j]| or_edge(i, j.wrapping_sub(2), 9));
        check(&rolled, [m, n], |[i, j]| at(i, (j + 1) % n) + at(i, (j + 2) % n));
        check(&shifted, [m, n], |[i, j]| at(i, j) + at(i, 0));
        check(&cross, [m, n], |[i, j]| {
            or_edge(i.wrapping_sub(1), j, 2) + or_edge(i, j + 1, 2) + or_edge(i, j.wrapping_sub(1), 2)
        });
    }
}

fn views_of_bytes(t: &Subject) {
    views::<u8>(t, &[3, 4, 19]);
}

fn views_of_wider_numbers(t: &Subject) {
    views::<i16>(t, &[2, 7]);
    views::<f32>(t, &[5, 40]);
    views::<u64>(t, &[3]);
}

/// The constant extent of such rows may be more than a tile takes.
fn transposes_of_short_rows(t: &Subject) {
    let program = t.compile(|x: Acc<u64, Dim2>| x.transpose().pad(1, 0, 9));
    for grid in matrices(t, &[65, 128]) {
        let extents = [grid.extents[1], grid.extents[0] + 1];
        let padded = program.call(matrix::<u64>(&grid)).unwrap();
        check(&padded, extents, |[j, i]| if i == 0 { 9 } else { grid.at(&[i - 1, j]) });
    }
}

/// What is stored between the two transposes of `along` lies as the source does.
fn work_along_the_first_axis(t: &Subject) {
    let program = t.compile(|x: Acc<f32, Dim2>| {
        let ((rows, columns), padded) = (x.extents(), x.pad(1, 1, 0.0).along(0, |x| x.pad(1, 1, 0.0)));
        let window = tabulate((rows, columns, 3, 3), |(i, j, a, b)| padded.at((i + a, j + b)));
        (window.sum().sum(), x.along(0, |x| x.scanr1(|a, b| a + b)))
    });
    for grid in matrices(t, &[3, 70]) {
        let (m, n) = (grid.extents[0], grid.extents[1]);
        let at = |i: usize, j: usize| if i < m && j < n { grid.at(&[i, j]) } else { 0 };
        let (boxes, later) = program.call(matrix::<f32>(&grid)).unwrap();
        check(&boxes, [m, n], |[i, j]| {
            (0..9).map(|k| at((i + k / 3).wrapping_sub(1), (j + k % 3).wrapping_sub(1))).sum()
        });
        let mut sums = grid.values.clone();
        (0..(m - 1) * n).rev().for_each(|position| sums[position] += sums[position + n]);
        check(&later, [m, n], |[i, j]| sums[i * n + j]);
        let plan = program.plan().to_string();
        assert!(t.is_gpu() || !t.fuses_fully() || !plan.contains("transposed"), "{plan}");
    }
}

fn a_fault_between_transposes(t: &Subject) {
    let (line, x) = (Line::default(), matrix::<u8>(&Grid::new(&[5, 3])).acc());
    let next = x.along(0, |x| {
        let sums = x.scanl1(|a, b| a + b);
        tabulate(sums.shape(), |(j, i)| line.mark(sums.at((j, i + 1))))
    });
    t.fails(next, ErrorKind::OutOfBounds, &line, &["axis 1, whose extent is 5"]);
}

fn reductions<T: Whole>(t: &Subject, widths: &[usize]) {
    type Matrix<T> = Acc<T, Dim2>;
    let sums = t.compile(|x: Matrix<T>| (x.sum(), x.fold_along(0, |x| x.sum()), x.transpose().sum().sum()));
    let peaks = t.compile(|x: Matrix<T>| (x.argmax(), x.fold_along(0, |x| x.argmin())));
    let scans =
        t.compile(|x: Matrix<T>| (x.scanl1(|a, b| a + b), x.along(0, |x| x.scanl(T::of(1), |a, b| a + b))));
    for grid in matrices(t, widths) {
        let (x, m, n, at) = (matrix::<T>(&grid), grid.extents[0], grid.extents[1], |i, j| grid.at(&[i, j]));
        let (rows, columns, all) = sums.call(&x).unwrap();
        check(&rows, [m], |[i]| (0..n).map(|j| at(i, j)).sum());
        check(&columns, [n], |[j]| (0..m).map(|i| at(i, j)).sum());
        check(&all, [], |[]| grid.values.iter().sum());
        let (greatest, least) = peaks.call(&x).unwrap();
        check(&greatest, [m], |[i]| (0..n).min_by_key(|&j| !at(i, j)).unwrap() as u64);
        check(&least, [n], |[j]| (0..m).min_by_key(|&i| at(i, j)).unwrap() as u64);
        let (mut across, mut down) = (grid.values.clone(), [vec![1; n], grid.values.clone()].concat());
        (0..m * n).filter(|k| k % n > 0).for_each(|k| across[k] += across[k - 1]);
        (n..down.len()).for_each(|k| down[k] += down[k - n]);
        let (rows, columns) = scans.call(&x).unwrap();
        check(&rows, [m * n], |[k]| across[k]);
        check(&columns, [down.len()], |[k]| down[k]);
    }
}

fn reductions_of_bytes(t: &Subject) {
    reductions::<u8>(t, &[3, 37, 130]);
}

fn reductions_of_wider_numbers(t: &Subject) {
    reductions::<i16>(t, &[6]);
    reductions::<f32>(t, &[3, 21, 1100]);
    reductions::<u64>(t, &[9]);
}

/// The channels of a pixel lie side by side.
fn images(t: &Subject) {
    let program = t.compile(|x: Acc<u8, Dim3>| {
        let blurred =
            x.stencil(Edge::Mirror, |near| near.at((0, -1, 0)) + near.at((0, 1, 0)) + near.at((1, 0, 0)));
        let tinted = x.imap(|(_, j, channel), x| channel.lt(j).select(x, channel.cast::<u8>()));
        (
            blurred,
            x.fold_along(1, |x| x.maximum()),
            x.permute_axes((2, 0, 1)).reverse(),
            tinted.along(1, |x| x.drop(1)),
        )
    });
    for (m, c) in [(5, 3), (2, 4), (3, 20)].into_iter().filter(|_| t.executes()) {
        let (n, mirrored) = (long(t, m * c), |k: usize, last: usize| k.min(2 * last - k));
        let grid = Grid::new(&[m, n, c]);
        let (blurred, brightest, planes, tinted) =
            program.call(Array::from_shape_vec((m, n, c), grid.elements()).unwrap()).unwrap();
        check(&blurred, [m, n, c], |[i, j, k]| {
            grid.at(&[i, j.abs_diff(1), k])
                + grid.at(&[i, mirrored(j + 1, n - 1), k])
                + grid.at(&[mirrored(i + 1, m - 1), j, k])
        });
        check(&brightest, [m, c], |[i, k]| (0..n).map(|j| grid.at(&[i, j, k])).max().unwrap());
        check(&planes, [c, m, n], |[k, i, j]| grid.at(&[i, n - 1 - j, k]));
        check(&tinted, [m, n - 1, c], |[i, j, k]| if k <= j { grid.at(&[i, j + 1, k]) } else { k as u64 });
    }
}

/// A filter with a step, as a fold and as a loop, and one of two axes.
fn windows(t: &Subject) {
    type Matrix = Acc<f32, Dim2>;
    let program = t.compile(|(x, taps, step): (Matrix, Matrix, Scalar<usize>)| {
        let ((m, n), (p, q), (flat, line)) = (x.extents(), taps.extents(), (x.flatten(), taps.flatten()));
        let (len, term) =
            ((flat.len() - line.len()) / &step + 1, |i: Exp<usize>, k| flat.at(i * &step + k) * line.at(k));
        let looped =
            tabulate(&len, |i| fold_range(0, line.len(), constant(0.0f32), |sum, k| sum + term(i, k)));
        let products: Acc<f32, Dim4> =
            tabulate((m - &p + 1, n - &q + 1, p, q), |(i, j, u, v)| x.at((i + u, j + v)) * taps.at((u, v)));
        (tabulate((&len, line.len()), |(i, k)| term(i, k)).sum(), looped, products.sum().sum())
    });
    for (p, q, step) in [(3, 5, 2), (2, 7, 3), (4, 70, 5)].into_iter().filter(|_| t.executes()) {
        let (m, n) = (long(t, 100) / if p * q > 64 { 20 } else { 1 } + p, 100);
        let (grid, taps) = (Grid::new(&[m, n]), Grid::new(&[p, q]));
        let (folded, looped, planar) = program.call((matrix(&grid), matrix(&taps), step)).unwrap();
        for filtered in [folded, looped] {
            check(&filtered, [(m * n - p * q) / step + 1], |[i]| {
                (0..p * q).map(|k| grid.values[i * step + k] * taps.values[k]).sum()
            });
        }
        check(&planar, [m - p + 1, n - q + 1], |[i, j]| {
            (0..p * q).map(|k| grid.at(&[i + k / q, j + k % q]) * taps.values[k]).sum()
        });
    }
}

/// Both operands in both layouts.
fn batched_products(t: &Subject) {
    fn products<T: Elem + accfuse::Num>(
        (a, b): (Acc<T, Dim3>, Acc<T, Dim3>),
    ) -> (Acc<T, Dim3>, Acc<T, Dim3>) {
        let product = |a: &Acc<T, Dim3>, b: &Acc<T, Dim3>| {
            let ((count, rows, depth), (_, _, columns)) = (a.extents(), b.extents());
            tabulate((count, rows, columns, depth), |(s, i, j, k)| a.at((s, i, k)) * b.at((s, k, j))).sum()
        };
        (product(&a, &b), product(&b.permute_axes((0, 2, 1)), &a.permute_axes((0, 2, 1))))
    }
    let program = t.compile(products::<f32>);
    let large = [[2, 70, 131, 300], [1, 400, 17, 9], [1, 17, 16, 17_000]]
        .into_iter()
        .filter(|_| !t.is_interpreter() && !t.config.is_tiny);
    for [count, m, n, depth] in [[long(t, 27), 3, 3, 3], [9, 8, 12, 10], [3, 19, 21, 70]]
        .into_iter()
        .chain(large)
        .filter(|_| t.executes())
    {
        let (a, b) = (Grid::new(&[count, m, depth]), Grid::new(&[count, depth, n]));
        let arrays = [&a, &b].map(|grid| {
            Array::from_shape_vec((count, grid.extents[1], grid.extents[2]), grid.elements()).unwrap()
        });
        let (straight, transposed) = program.call((&arrays[0], &arrays[1])).unwrap();
        let entry = |s, i, j| {
            (0..depth).map(|k| a.values[(s * m + i) * depth + k] * b.values[(s * depth + k) * n + j]).sum()
        };
        check(&straight, [count, m, n], |[s, i, j]| entry(s, i, j));
        check(&transposed, [count, n, m], |[s, j, i]| entry(s, i, j));
    }
}
