//! The rows on grids. Each takes its sides from the number of its elements or pairs.

use accfuse::{Acc, Array, Backend, Dim2, Edge, fold_range, lit};
use rayon::prelude::*;

use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::suites::{host, random};
use crate::{Contest, Result};

/// The rows that a thread takes at once, and the side of the tiles of a transposition.
const BAND: usize = 64;
/// The bodies whose forces are summed side by side.
const LANES: usize = 16;
const SOFTENING: f32 = 1e-3;

/// A random square matrix, as an array and as a vector.
fn square(side: usize, seed: u64) -> Result<(Array<f32, Dim2>, Vec<f32>)> {
    let values = random::<f32>(side * side, seed).to_vec()?;
    Ok((Array::from_shape_vec((side, side), values.clone())?, values))
}

/// Calls `kernel` on each band of rows, with the number of its first.
fn in_bands(threads: Threads, out: &mut [f32], side: usize, kernel: impl Fn(usize, &mut [f32]) + Sync) {
    threads.chunks(out, BAND * side, |k, band| kernel(k * BAND, band));
}

pub fn blur(backend: &Backend, n: usize) -> Result<Contest> {
    let program = backend.run1(|x: Acc<f32, Dim2>| {
        x.stencil(Edge::Clamp, |window| {
            let row = |i| window.at((i, -1)) + window.at((i, 0)) + window.at((i, 1));
            (row(-1) + row(0) + row(1)) * (1.0 / 9.0)
        })
    })?;
    let side = n.isqrt();
    let (x, values) = square(side, 1)?;
    let peer = move |threads, out: &mut [f32]| {
        in_bands(threads, out, side, |top, band| {
            for (i, out) in (top..).zip(band.chunks_mut(side)) {
                blur_row(
                    [i.saturating_sub(1), i, (i + 1).min(side - 1)].map(|i| &values[i * side..][..side]),
                    out,
                );
            }
        });
    };
    Contest::checked(side * side, move || program.call(&x), peer, |a, b| a == b)
}

pub fn transpose(backend: &Backend, n: usize) -> Result<Contest> {
    let (program, side) = (backend.run1(|x: Acc<f32, Dim2>| x.transpose())?, n.isqrt());
    let (x, values) = square(side, 1)?;
    let peer = move |threads, out: &mut [f32]| {
        in_bands(threads, out, side, |top, band| transpose_band(&values, side, top, band))
    };
    Contest::checked(side * side, move || program.call(&x), peer, |a, b| a == b)
}

/// The acceleration of each body, from their places and masses.
pub fn n_body(backend: &Backend, pairs: usize) -> Result<Contest> {
    let program = backend.run1(|bodies: Acc<[f32; 4]>| {
        bodies.map(|own| {
            fold_range(0, bodies.len(), [lit::<f32>(0); 3], |sum, j| {
                let other = bodies.at(j);
                let gap = [0, 1, 2].map(|k| other[k] - own[k]);
                let square = gap[0] * gap[0] + gap[1] * gap[1] + gap[2] * gap[2] + SOFTENING;
                let pull = other[3] / (square * square.sqrt());
                [0, 1, 2].map(|k| sum[k] + gap[k] * pull)
            })
        })
    })?;
    let n = pairs.isqrt().next_multiple_of(LANES);
    let bodies = host(&random::<f32>(4 * n, 1)).as_chunks::<4>().0.to_vec();
    let ours = Array::from(bodies.clone());
    let expected = program.call(&ours)?.to_vec()?;
    let peer = move |threads, out: &mut [[f32; 3]]| {
        let group = |(out, own): (&mut [[f32; 3]], _)| accelerations(own, &bodies, out);
        match threads {
            Threads::One => out.chunks_mut(LANES).zip(bodies.chunks(LANES)).for_each(group),
            Threads::All => out.par_chunks_mut(LANES).zip(bodies.par_chunks(LANES)).for_each(group),
        }
    };
    let timer = crate::timing::timer(move || Ok(program.call(&ours)?.wait()?));
    Contest::judged(n, timer, Box::new(peer), &|out| crate::check_elements(&expected, out, |a, b| a == b))
}

for_this_cpu! {
    fn blur_row(rows: [&[f32]; 3], out: &mut [f32]) {
        let last = out.len() - 1;
        let mean = |[a, b, c]: [f32; 3]| (a + b + c) * (1.0 / 9.0);
        let windows = rows[0].windows(3).zip(rows[1].windows(3)).zip(rows[2].windows(3));
        for (result, ((a, b), c)) in out[1..].iter_mut().zip(windows) {
            *result = mean([a[0] + a[1] + a[2], b[0] + b[1] + b[2], c[0] + c[1] + c[2]]);
        }
        out[0] = mean(rows.map(|row| row[0] + row[0] + row[1]));
        out[last] = mean(rows.map(|row| row[last - 1] + row[last] + row[last]));
    }

    // A tile goes through a buffer, since rows that are a power of two apart share the sets of the cache.
    fn transpose_band(x: &[f32], side: usize, top: usize, band: &mut [f32]) {
        let (mut tile, height) = ([[0.0; BAND]; BAND], band.len() / side);
        for left in (0..side).step_by(BAND) {
            let width = BAND.min(side - left);
            for (j, line) in tile[..width].iter_mut().enumerate() {
                line[..height].copy_from_slice(&x[(left + j) * side + top..][..height]);
            }
            for (i, row) in band.chunks_mut(side).enumerate().take(BAND) {
                row[left..left + width].iter_mut().zip(&tile).for_each(|(result, line)| *result = line[i]);
            }
        }
    }

    fn accelerations(own: &[[f32; 4]], bodies: &[[f32; 4]], out: &mut [[f32; 3]]) {
        let [x, y, z]: [[f32; LANES]; 3] = std::array::from_fn(|axis| std::array::from_fn(|lane| own[lane][axis]));
        let [mut sum_x, mut sum_y, mut sum_z] = [[0.0; LANES]; 3];
        for other in bodies {
            for lane in 0..LANES {
                let gap = [other[0] - x[lane], other[1] - y[lane], other[2] - z[lane]];
                let square = gap[0] * gap[0] + gap[1] * gap[1] + gap[2] * gap[2] + SOFTENING;
                let pull = other[3] / (square * square.sqrt());
                sum_x[lane] += gap[0] * pull;
                sum_y[lane] += gap[1] * pull;
                sum_z[lane] += gap[2] * pull;
            }
        }
        out.iter_mut().enumerate().for_each(|(lane, result)| *result = [sum_x[lane], sum_y[lane], sum_z[lane]]);
    }
}
