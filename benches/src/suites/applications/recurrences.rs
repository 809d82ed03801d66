//! Programs in which each element depends on earlier results.

use accfuse::Edge;
use accfuse::prelude::*;

use super::support::{Matrix, bytes_below, matrix, race, times, uniform32};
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

/// A biquad filter along each row. Scans are associative, so each sample becomes an affine map of the state.
fn biquad(x: Matrix) -> Matrix {
    let [b0, b1, b2, a1, a2] = BIQUAD;
    let fed = x.stencil(Edge::Constant(0.0), |w| b0 * w.at((0, 0)) + b1 * w.at((0, -1)) + b2 * w.at((0, -2)));
    let maps = fed.map(|v| [constant(-a1), constant(-a2), constant(1.0), constant(0.0), v, constant(0.0)]);
    let composed = maps.scanl1(|[a, b, c, d, u, v], [e, f, g, h, p, q]| {
        [e * a + f * c, e * b + f * d, g * a + h * c, g * b + h * d, e * u + f * v + p, g * u + h * v + q]
    });
    composed.map(|m| m[4])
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

/// The next row of Needleman–Wunsch. The dependence on the left neighbour becomes a running maximum.
fn alignment_row(above: &Acc<i32>, a: &Acc<u8>, b: &Acc<u8>, t: &Scalar<usize>) -> Acc<i32> {
    let lifted = above.stencil(Edge::Constant(i32::MIN / 2), |w| {
        let j = w.index();
        let gain = a.at(t).eq(b.at(j.max(1) - 1)).select::<i32>(2, -1);
        (w.at(-1) + gain).max(w.at(0) - 1) + j.cast::<i32>()
    });
    lifted.scanl1(|x, y| x.max(y)).imap(|j, v| v - j.cast::<i32>())
}

/// The whole table of an alignment's scores, as a traceback needs it. The peer is on one thread.
pub fn alignment_table(backend: &Backend, elements: usize) -> Result<Contest> {
    let program = backend.run1(|(a, b): (Acc<u8>, Acc<u8>)| {
        let first = -sequence::<i32>(b.len() + 1);
        times(&a.len(), (first.replicate(0, a.len() + 1), first), |(table, above), t| {
            let row = alignment_row(&above, &a, &b, t);
            (table.imap(|(i, j), old| i.eq(t.get() + 1).select(row.at(j), old)), row)
        })
        .0
    })?;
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
