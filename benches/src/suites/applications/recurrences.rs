//! Programs in which each element depends on earlier results.

use accfuse::prelude::*;
use accfuse::{array_for, array_scan};

use super::support::{Matrix, bytes_below, matrix, race, uniform32};
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::suites::host;
use crate::{Contest, Result};

const WIDTH: usize = 1024;

/// The running sum down each column. The peer adds each row to the one above, on one thread.
pub fn sums_down_columns(backend: &Backend, elements: usize) -> Result<Contest> {
    let program = backend.run1(|x: Matrix| x.along(0, |c| c.scanl1(|a, b| a + b)))?;
    let x = matrix(elements / WIDTH, uniform32(elements / WIDTH * WIDTH, 1))?;
    let input = x.clone();
    race([x.len(), 0], 1e-4, move || program.call(&x), move |_, out| accumulate_rows(host(&input), out))
}

for_this_cpu! {
    fn accumulate_rows(x: &[f32], out: &mut [f32]) {
        out[..WIDTH].copy_from_slice(&x[..WIDTH]);
        for i in 1..x.len() / WIDTH {
            let (above, row) = out[(i - 1) * WIDTH..(i + 1) * WIDTH].split_at_mut(WIDTH);
            row.iter_mut().zip(above).zip(&x[i * WIDTH..]).for_each(|((sum, above), v)| *sum = *above + v);
        }
    }
}

const BIQUAD: [f32; 5] = [0.02, 0.04, 0.02, -1.56, 0.64];

/// A biquad filter along each row, in the transposed direct form.
fn biquad(x: Matrix) -> Matrix {
    let [b0, b1, b2, a1, a2] = BIQUAD;
    x.scan_in_order((0.0f32, 0.0f32), |(s1, s2), x| {
        let y = b0 * x + s1;
        ((b1 * x + s2 - a1 * y, b2 * x - a2 * y), y)
    })
}

pub fn biquad_on_channels(backend: &Backend, elements: usize) -> Result<Contest> {
    const CHANNELS: usize = 256;
    let (program, len) = (backend.run1(biquad)?, elements / CHANNELS);
    let x = matrix(CHANNELS, uniform32(CHANNELS * len, 1))?;
    let input = x.clone();
    let peer = move |threads: Threads, out: &mut [f32]| {
        let x = host(&input);
        threads.chunks(out, 4 * len, |k, out| filter_four_channels(&x[k * 4 * len..][..4 * len], out));
    };
    race([x.len(), 0], 1e-4, move || program.call(&x), peer)
}

for_this_cpu! {
    // The channels take turns, which hides the latency of the feedback.
    fn filter_four_channels(x: &[f32], out: &mut [f32]) {
        let ([b0, b1, b2, a1, a2], len) = (BIQUAD, x.len() / 4);
        let mut states = [(0.0, 0.0); 4];
        for t in 0..len {
            for (c, (s1, s2)) in states.iter_mut().enumerate() {
                let x = x[c * len + t];
                let y = b0.mul_add(x, *s1);
                (*s1, *s2) = ((-a1).mul_add(y, b1.mul_add(x, *s2)), (-a2).mul_add(y, b2 * x));
                out[c * len + t] = y;
            }
        }
    }
}

/// The whole table of Needleman–Wunsch, as a traceback needs it, with a scan along each row.
pub fn alignment_by_rows(backend: &Backend, elements: usize) -> Result<Contest> {
    alignment(backend, elements, |(a, b)| {
        let first = -sequence::<i32>(b.len() + 1);
        let (_, rows) = array_scan(0, a.len(), first.clone(), |above, i| {
            let gains = b.eq(a.part(i)).select::<i32>(2, -1);
            let best = (above.part(..b.len()) + gains).max(above.part(1..) - 1);
            let row = best.scanl(above.part(0) - 1, |left, best| best.max(left - 1));
            (row.clone(), row)
        });
        first.insert_axis(0).concat_along(0, &rows)
    })
}

/// The same with a loop over the cells.
pub fn alignment_by_cells(backend: &Backend, elements: usize) -> Result<Contest> {
    alignment(backend, elements, |(a, b)| {
        let edges = tabulate((a.len() + 1, b.len() + 1), |(i, j)| -(i + j).cast::<i32>());
        array_for(0, a.len(), edges, |table, i| {
            array_for(0, b.len(), table, |table, j| {
                let diagonal = table.part((&i, &j)) + a.part(&i).eq(b.part(&j)).select::<i32>(2, -1);
                let gap = table.part((&i, &j + 1)).max(table.part((&i + 1, &j))) - 1;
                table.set((&i + 1, &j + 1), diagonal.max(gap))
            })
        })
    })
}

type Sequences = (Acc<u8>, Acc<u8>);

/// The peer is on one thread.
fn alignment(backend: &Backend, elements: usize, program: fn(Sequences) -> Matrix<i32>) -> Result<Contest> {
    let program = backend.run1(program)?;
    let n = elements.isqrt();
    let [a, b] = [1, 2].map(|seed| Array::from(bytes_below(4, n, seed)));
    let inputs = (a.clone(), b.clone());
    let peer = move |_, table: &mut [i32]| align(host(&inputs.0), host(&inputs.1), table);
    race([(n + 1) * (n + 1), 0], 0.0, move || program.call((&a, &b)), peer)
}

for_this_cpu! {
    fn align(a: &[u8], b: &[u8], table: &mut [i32]) {
        let width = b.len() + 1;
        table[..width].iter_mut().zip(0..).for_each(|(score, j)| *score = -j);
        for (i, &letter) in a.iter().enumerate() {
            let (above, row) = table[i * width..(i + 2) * width].split_at_mut(width);
            row[0] = above[0] - 1;
            // What comes from above is vectorised, and only what comes from the left is serial.
            for ((score, up), &other) in row[1..].iter_mut().zip(above.windows(2)).zip(b) {
                *score = (up[0] + if letter == other { 2 } else { -1 }).max(up[1] - 1);
            }
            let mut left = row[0];
            for score in &mut row[1..] {
                left = (*score).max(left - 1);
                *score = left;
            }
        }
    }
}

/// Thomas's algorithm, for a system in each row: a sweep forwards, and one back.
pub fn tridiagonal_systems(backend: &Backend, elements: usize) -> Result<Contest> {
    let program = backend.run1(|[lower, diagonal, upper, right]: [Matrix; 4]| {
        let swept = lower.zip(&diagonal).zip(&upper.zip(&right)).scan_in_order(
            (0.0f32, 0.0f32),
            |(c, d), ((l, m), (u, r))| {
                let pivot = m - l * c;
                let next = (u / pivot, (r - l * d) / pivot);
                (next, next)
            },
        );
        swept.reverse().scan_in_order(0.0f32, |after, (c, d)| (d - c * after, d - c * after)).reverse()
    })?;
    let rows = (elements / WIDTH).next_multiple_of(SYSTEMS);
    let band =
        |seed, shift: f32| matrix(rows, uniform32(rows * WIDTH, seed).iter().map(|x| x + shift).collect());
    let bands = [band(1, 0.0)?, band(2, 4.0)?, band(3, 0.0)?, band(4, 0.0)?];
    let inputs = bands.clone();
    let peer = move |threads: Threads, out: &mut [f32]| {
        let bands = inputs.each_ref().map(host);
        threads.chunks(out, SYSTEMS * WIDTH, |k, out| {
            solve_systems(bands.map(|band| &band[k * SYSTEMS * WIDTH..]), out)
        });
    };
    race([rows * WIDTH, 0], 1e-5, move || program.call(bands.each_ref()), peer)
}

/// The systems that take turns in the peer, which hides the latency of a division.
const SYSTEMS: usize = 4;

for_this_cpu! {
    fn solve_systems(bands: [&[f32]; 4], x: &mut [f32]) {
        let [lower, diagonal, upper, right] = bands.map(|band| &band[..SYSTEMS * WIDTH]);
        let (x, mut ratios, mut states) = (&mut x[..SYSTEMS * WIDTH], [[0.0; SYSTEMS]; WIDTH], [(0.0, 0.0); SYSTEMS]);
        for (j, ratios) in ratios.iter_mut().enumerate() {
            for (s, (c, d)) in states.iter_mut().enumerate() {
                let place = s * WIDTH + j;
                let pivot = lower[place].mul_add(-*c, diagonal[place]);
                (*c, *d) = (upper[place] / pivot, lower[place].mul_add(-*d, right[place]) / pivot);
                (ratios[s], x[place]) = (*c, *d);
            }
        }
        for j in (0..WIDTH - 1).rev() {
            (0..SYSTEMS).for_each(|s| x[s * WIDTH + j] -= ratios[j][s] * x[s * WIDTH + j + 1]);
        }
    }
}
