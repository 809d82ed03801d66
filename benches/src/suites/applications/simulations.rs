//! Stencils that are applied again and again. Each takes its sizes from the number of its updates.

use std::mem::swap;

use accfuse::array_for;
use accfuse::prelude::*;
use accfuse::{Dim3, Edge};

use super::support::{Matrix, bytes_below, cube_side, matrix, race, uniform, uniform32};
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::suites::host;
use crate::{Contest, Result};

pub const JACOBI_STEPS: usize = 50;

pub fn jacobi_by_stencil(backend: &Backend, updates: usize) -> Result<Contest> {
    jacobi(backend, updates, |x| {
        let (rows, columns) = x.extents();
        x.stencil(Edge::Clamp, |w| {
            let (i, j) = w.index();
            let is_inside = i.gt(0) & j.gt(0) & (i + 1).lt(&rows) & (j + 1).lt(&columns);
            let average = 0.2 * (w.at((0, 0)) + w.at((0, -1)) + w.at((0, 1)) + w.at((-1, 0)) + w.at((1, 0)));
            is_inside.select(average, w.at((0, 0)))
        })
    })
}

/// NumPy's `x[1:-1, 1:-1] = ...`, with slices and concatenation.
pub fn jacobi_by_slices(backend: &Backend, updates: usize) -> Result<Contest> {
    jacobi(backend, updates, |x| {
        let (rows, columns) = x.extents();
        let part =
            |i: usize, j: usize| x.slice(j, &columns - (2 - j)).along(0, |x| x.slice(i, &rows - (2 - i)));
        let inner = 0.2 * (part(1, 1) + part(1, 0) + part(1, 2) + part(0, 1) + part(2, 1));
        let band = x.along(0, |x| x.slice(1, &rows - 1));
        let band = band.take(1).concat(&inner).concat(&band.drop(&columns - 1));
        x.along(0, |x| x.take(1)).concat_along(0, &band).concat_along(0, &x.along(0, |x| x.drop(&rows - 1)))
    })
}

fn jacobi(backend: &Backend, updates: usize, step: fn(Matrix<f64>) -> Matrix<f64>) -> Result<Contest> {
    let program =
        backend.run1(|(x, steps): (Matrix<f64>, Scalar<usize>)| array_for(0, &steps, x, |x, _| step(x)))?;
    let n = (updates / JACOBI_STEPS).isqrt();
    let x = matrix(n, uniform(n * n, 1))?;
    let input = x.clone();
    let peer = move |threads: Threads, out: &mut [f64]| {
        let (x, (mut a, mut b)) = (host(&input), out.split_at_mut(n * n));
        a.copy_from_slice(x);
        // The border never changes, so the second grid needs it only once.
        for place in (0..n).flat_map(|k| [k, k * n, k * n + n - 1, n * (n - 1) + k]) {
            b[place] = x[place];
        }
        for _ in 0..JACOBI_STEPS {
            threads.chunks(&mut b[n..n * (n - 1)], n, |i, out| jacobi_row(&a[i * n..][..3 * n], out));
            swap(&mut a, &mut b);
        }
    };
    race([n * n; 2], 1e-12, move || program.call((&x, JACOBI_STEPS)), peer)
}

for_this_cpu! {
    fn jacobi_row(rows: &[f64], out: &mut [f64]) {
        let n = out.len();
        let (up, middle, down) = (&rows[1..n - 1], &rows[n..2 * n], &rows[2 * n + 1..3 * n - 1]);
        for (((result, m), u), d) in out[1..n - 1].iter_mut().zip(middle.windows(3)).zip(up).zip(down) {
            *result = 0.2 * (m[1] + m[0] + m[2] + u + d);
        }
    }
}

/// The steps of the other simulations. It is even.
pub const STEPS: usize = 20;

/// Takes `start` through the steps, between the two halves of `buffer`, and ends in the first.
fn iterate<T>(start: &[T], buffer: &mut [T], step: impl Fn(&[T], &mut [T])) {
    let (mut next, mut current) = buffer.split_at_mut(start.len());
    step(start, current);
    for _ in 1..STEPS {
        step(current, next);
        swap(&mut current, &mut next);
    }
}

/// Part `i` of a grid of parts with `len` elements, between its two neighbours. An edge is its own neighbour.
fn clamped<T>(grid: &[T], len: usize, i: usize) -> [&[T]; 3] {
    [i.saturating_sub(1), i, (i + 1).min(grid.len() / len - 1)].map(|i| &grid[i * len..][..len])
}

/// The heat equation in an insulated cube, after PolyBench.
pub fn heat_3d(backend: &Backend, updates: usize) -> Result<Contest> {
    let program = backend.run1(|(x, steps): (Acc<f64, Dim3>, Scalar<usize>)| {
        array_for(0, &steps, x, |x, _| {
            x.stencil(Edge::Clamp, |w| {
                let centre = w.at((0, 0, 0));
                let bend =
                    |(i, j, k): (isize, isize, isize)| w.at((i, j, k)) - 2.0 * centre + w.at((-i, -j, -k));
                centre + 0.125 * (bend((1, 0, 0)) + bend((0, 1, 0)) + bend((0, 0, 1)))
            })
        })
    })?;
    let n = cube_side(updates / STEPS);
    let x = Array::from_shape_vec((n, n, n), uniform(n * n * n, 1))?;
    let input = x.clone();
    let peer = move |threads: Threads, out: &mut [f64]| {
        iterate(host(&input), out, |x, next| {
            threads.chunks(next, n * n, |i, out| heat_plane(clamped(x, n * n, i), n, out));
        });
    };
    race([x.len(); 2], 1e-12, move || program.call((&x, STEPS)), peer)
}

for_this_cpu! {
    fn heat_plane(planes: [&[f64]; 3], n: usize, out: &mut [f64]) {
        for (j, out) in out.chunks_exact_mut(n).enumerate() {
            let (front, back) = (&planes[0][j * n..][..n], &planes[2][j * n..][..n]);
            let [up, row, down] = [j.saturating_sub(1), j, (j + 1).min(n - 1)].map(|j| &planes[1][j * n..][..n]);
            let update = |centre: f64, neighbours: f64| centre.mul_add(0.25, 0.125 * neighbours);
            let around = up[1..].iter().zip(&down[1..]).zip(&front[1..]).zip(&back[1..]);
            for ((result, m), (((u, d), f), b)) in out[1..].iter_mut().zip(row.windows(3)).zip(around) {
                *result = update(m[1], (m[0] + m[2]) + (u + d) + (f + b));
            }
            for (k, beside) in [(0, 1), (n - 1, n - 2)] {
                out[k] = update(row[k], (row[k] + row[beside]) + (up[k] + down[k]) + (front[k] + back[k]));
            }
        }
    }
}

/// The conductances along a row, along a column and to the air.
const CONDUCTANCES: [f32; 3] = [0.12, 0.1, 0.01];
const AIR: f32 = 0.8;
/// The rise in temperature that a unit of heat gives.
const WARMING: f32 = 0.9;

/// The temperature of a chip, from the power that each cell draws, after Rodinia.
pub fn hotspot(backend: &Backend, updates: usize) -> Result<Contest> {
    let program = backend.run1(|(start, power, steps): (Matrix, Matrix, Scalar<usize>)| {
        let [along, across, to_air] = CONDUCTANCES;
        array_for(0, &steps, start, |temperature, _| {
            let flow = temperature.stencil(Edge::Clamp, |w| {
                let own = w.at((0, 0));
                along * (w.at((0, -1)) + w.at((0, 1)) - 2.0 * own)
                    + across * (w.at((-1, 0)) + w.at((1, 0)) - 2.0 * own)
                    + to_air * (AIR - own)
            });
            temperature + WARMING * (flow + &power)
        })
    })?;
    let n = (updates / STEPS).isqrt();
    let (start, power) = (matrix(n, uniform32(n * n, 1))?, matrix(n, uniform32(n * n, 2))?);
    let inputs = (start.clone(), power.clone());
    let peer = move |threads: Threads, out: &mut [f32]| {
        let power = host(&inputs.1);
        iterate(host(&inputs.0), out, |x, next| {
            threads.chunks(next, n, |i, out| hotspot_row(clamped(x, n, i), &power[i * n..][..n], out));
        });
    };
    race([n * n; 2], 1e-5, move || program.call((&start, &power, STEPS)), peer)
}

for_this_cpu! {
    fn hotspot_row(rows: [&[f32]; 3], power: &[f32], out: &mut [f32]) {
        let ([along, across, to_air], [up, row, down], n) = (CONDUCTANCES, rows, out.len());
        let update = |own: f32, sides: f32, ends: f32, power: f32| {
            let lost = own.mul_add(-2.0 * (along + across) - to_air, power + to_air * AIR);
            sides.mul_add(along, ends.mul_add(across, lost)).mul_add(WARMING, own)
        };
        let around = up[1..].iter().zip(&down[1..]).zip(&power[1..]);
        for ((result, m), ((u, d), &power)) in out[1..].iter_mut().zip(row.windows(3)).zip(around) {
            *result = update(m[1], m[0] + m[2], u + d, power);
        }
        for (k, beside) in [(0, 1), (n - 1, n - 2)] {
            out[k] = update(row[k], row[k] + row[beside], up[k] + down[k], power[k]);
        }
    }
}

/// As with NumPy's `roll`.
pub fn life_by_rolls(backend: &Backend, updates: usize) -> Result<Contest> {
    life(backend, updates, |cells| {
        let columns = cells + cells.along(0, |x| x.roll(1)) + cells.along(0, |x| x.roll(-1));
        columns.roll(1) + columns.roll(-1) + columns - cells
    })
}

pub fn life_by_stencil(backend: &Backend, updates: usize) -> Result<Contest> {
    life(backend, updates, |cells| {
        cells.stencil(Edge::Wrap, |w| {
            let row = |i| w.at((i, -1)) + w.at((i, 0)) + w.at((i, 1));
            row(-1) + row(1) + w.at((0, -1)) + w.at((0, 1))
        })
    })
}

/// Conway's Game of Life on a torus, with a byte for each cell.
fn life(
    backend: &Backend,
    updates: usize,
    count_neighbours: fn(&Matrix<u8>) -> Matrix<u8>,
) -> Result<Contest> {
    let program = backend.run1(|(start, steps): (Matrix<u8>, Scalar<usize>)| {
        array_for(0, &steps, start, |cells, _| {
            let neighbours = count_neighbours(&cells);
            (neighbours.eq(3) | (neighbours.eq(2) & cells.eq(1))).cast::<u8>()
        })
    })?;
    let n = (updates / STEPS).isqrt();
    let start = matrix(n, bytes_below(2, n * n, 1))?;
    let input = start.clone();
    let peer = move |threads: Threads, out: &mut [u8]| {
        iterate(host(&input), out, |cells, next| {
            threads.chunks(next, n, |i, out| {
                life_row([(i + n - 1) % n, i, (i + 1) % n].map(|i| &cells[i * n..][..n]), out);
            });
        });
    };
    race([n * n; 2], 0.0, move || program.call((&start, STEPS)), peer)
}

for_this_cpu! {
    fn life_row(rows: [&[u8]; 3], out: &mut [u8]) {
        const LANES: usize = 64;
        let (n, [up, row, down]) = (out.len(), rows);
        // Only 3 neighbours, or 2 and a living cell, have these bits together.
        let lives = |neighbours: u8, cell: u8| u8::from(neighbours | cell == 3);
        let mut update = |first: usize, len: usize| {
            let [up, row, down] = rows.map(|cells| &cells[first - 1..first + len + 1]);
            let windows = up.windows(3).zip(row.windows(3)).zip(down.windows(3));
            for (result, ((u, m), d)) in out[first..first + len].iter_mut().zip(windows) {
                *result = lives(u[0] + u[1] + u[2] + m[0] + m[2] + d[0] + d[1] + d[2], m[1]);
            }
        };
        // A last vector that overlaps the one before leaves no scalar tail.
        if n < LANES + 2 {
            update(1, n - 2);
        } else {
            update(1, (n - 2) / LANES * LANES);
            update(n - 1 - LANES, LANES);
        }
        for [left, k, right] in [[n - 1, 0, 1], [n - 2, n - 1, 0]] {
            let column = |k: usize| up[k] + row[k] + down[k];
            out[k] = lives(column(left) + column(right) + up[k] + down[k], row[k]);
        }
    }
}
