//! The programs of the sweep, as a newcomer would spell them, each with its definition in plain Rust.

use accfuse::{Acc, Dim2, Edge, tabulate};

use super::{Element, Grid};
use crate::{Contest, Result};

pub type Operation = (&'static str, fn(&Grid) -> Result<Contest>);

type Matrix<T> = Acc<T, Dim2>;

pub fn all<T: Element>() -> Vec<Operation> {
    [&reductions::<T>()[..], &views::<T>(), &neighbourhoods::<T>()].concat()
}

fn table(rows: usize, columns: usize, element: impl Fn(usize, usize) -> u64) -> Vec<u64> {
    (0..rows * columns).map(|position| element(position / columns, position % columns)).collect()
}

fn first_greatest(values: impl Iterator<Item = u64>) -> u64 {
    (0..).zip(values).min_by_key(|&(_, value)| !value).map_or(0, |(place, _)| place)
}

impl Grid<'_> {
    fn row(&self, i: usize) -> impl Iterator<Item = u64> {
        (0..self.columns).map(move |j| self.at(i, j))
    }

    fn column(&self, j: usize) -> impl Iterator<Item = u64> {
        (0..self.rows).map(move |i| self.at(i, j))
    }

    /// A table of its own shape.
    fn each(&self, element: impl Fn(usize, usize) -> u64) -> Vec<u64> {
        table(self.rows, self.columns, element)
    }

    fn transposed(&self) -> Vec<u64> {
        table(self.columns, self.rows, |j, i| self.at(i, j))
    }

    /// The running sums along the rows, or else down the columns.
    fn running_sums(&self, is_along_rows: bool) -> Vec<u64> {
        let (mut sums, step) =
            (self.each(|i, j| self.at(i, j)), if is_along_rows { 1 } else { self.columns });
        for position in (step..sums.len()).filter(|position| !is_along_rows || position % self.columns != 0) {
            sums[position] += sums[position - step];
        }
        sums
    }
}

fn reductions<T: Element>() -> [Operation; 6] {
    [
        ("sum_rows", |g| g.contest(|x: Matrix<T>| x.sum(), table(g.rows, 1, |i, _| g.row(i).sum()))),
        ("sum_columns", |g| {
            g.contest(
                |x: Matrix<T>| x.fold_along(0, |x| x.sum()),
                table(1, g.columns, |_, j| g.column(j).sum()),
            )
        }),
        ("argmax_rows", |g| {
            g.contest(|x: Matrix<T>| x.argmax(), table(g.rows, 1, |i, _| first_greatest(g.row(i))))
        }),
        ("argmax_columns", |g| {
            let places = table(1, g.columns, |_, j| first_greatest(g.column(j)));
            g.contest(|x: Matrix<T>| x.fold_along(0, |x| x.argmax()), places)
        }),
        ("scan_rows", |g| g.contest(|x: Matrix<T>| x.scanl1(|a, b| a + b), g.running_sums(true))),
        ("scan_columns", |g| {
            g.contest(|x: Matrix<T>| x.along(0, |x| x.scanl1(|a, b| a + b)), g.running_sums(false))
        }),
    ]
}

fn views<T: Element>() -> [Operation; 10] {
    [
        ("transpose", |g| g.contest(|x: Matrix<T>| x.transpose(), g.transposed())),
        ("flattened_transpose", |g| g.contest(|x: Matrix<T>| x.transpose().flatten(), g.transposed())),
        ("permute_axes", |g| {
            // The longer side is split in two.
            let (a, b, c) =
                if g.rows >= g.columns { (g.rows / 4, 4, g.columns) } else { (g.rows, 4, g.columns / 4) };
            let swapped = table(b * a, c, |row, k| g.values[(row % a * b + row / a) * c + k].into());
            g.contest(|x: Matrix<T>| x.reshape((a, b, c)).permute_axes((1, 0, 2)), swapped)
        }),
        ("reverse", |g| g.contest(|x: Matrix<T>| x.reverse(), g.each(|i, j| g.at(i, g.columns - 1 - j)))),
        ("step", |g| {
            g.contest(
                |x: Matrix<T>| x.step_by(2),
                table(g.rows, g.columns.div_ceil(2), |i, j| g.at(i, 2 * j)),
            )
        }),
        ("roll", |g| {
            g.contest(
                |x: Matrix<T>| x.drop(1).concat(&x.take(1)),
                g.each(|i, j| g.at(i, (j + 1) % g.columns)),
            )
        }),
        ("pad", |g| {
            let element = |i, j| if (1..=g.columns).contains(&j) { g.at(i, j - 1) } else { 7 };
            g.contest(|x: Matrix<T>| x.pad(1, 1, T::from(7)), table(g.rows, g.columns + 2, element))
        }),
        ("concat", |g| {
            g.contest(
                |x: Matrix<T>| x.concat(&x),
                table(g.rows, 2 * g.columns, |i, j| g.at(i, j % g.columns)),
            )
        }),
        ("broadcast_row", |g| {
            let program = |x: Matrix<T>| &x + x.along(0, |x| x.take(1)).broadcast(x.shape());
            g.contest(program, g.each(|i, j| g.at(i, j) + g.at(0, j)))
        }),
        ("broadcast_column", |g| {
            g.contest(
                |x: Matrix<T>| &x + x.take(1).broadcast(x.shape()),
                g.each(|i, j| g.at(i, j) + g.at(i, 0)),
            )
        }),
    ]
}

fn neighbourhoods<T: Element>() -> [Operation; 2] {
    [
        ("stencil", |g| {
            let program = |x: Matrix<T>| {
                x.stencil(Edge::Clamp, |near| {
                    near.at((-1, 0)) + near.at((1, 0)) + near.at((0, -1)) + near.at((0, 1))
                })
            };
            let sums = g.each(|i, j| {
                let above_and_below = g.at(i.saturating_sub(1), j) + g.at((i + 1).min(g.rows - 1), j);
                above_and_below + g.at(i, j.saturating_sub(1)) + g.at(i, (j + 1).min(g.columns - 1))
            });
            g.contest(program, sums)
        }),
        ("pool", |g| {
            let program = |x: Matrix<T>| {
                let (rows, columns) = x.extents();
                tabulate((rows / 2, columns / 2), |(i, j)| {
                    let pair = |i| x.at((i, 2 * j)).max(x.at((i, 2 * j + 1)));
                    pair(2 * i).max(pair(2 * i + 1))
                })
            };
            let pair = |i, j| g.at(i, 2 * j).max(g.at(i, 2 * j + 1));
            g.contest(
                program,
                table(g.rows / 2, g.columns / 2, |i, j| pair(2 * i, j).max(pair(2 * i + 1, j))),
            )
        }),
    ]
}
