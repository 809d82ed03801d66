//! Filters and spectra.

use std::array::from_fn;

use accfuse::prelude::*;
use bytemuck::cast_slice;
use rayon::prelude::*;
use realfft::RealFftPlanner;
use rustfft::FftPlanner;

use super::simd::slide;
use super::support::{Matrix, check_close, matrix, race, uniform32};
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::suites::host;
use crate::timing::timer;
use crate::{Contest, Result};

const TAPS: usize = 64;
/// The filter keeps one output in so many.
const STEP: usize = 4;
/// The outputs that the peer computes at once.
const BLOCK: usize = 1024;

pub fn fir_by_axis(backend: &Backend, samples: usize) -> Result<Contest> {
    fir(backend, samples, |(x, taps)| {
        let shape = ((x.len() - taps.len()) / STEP + 1, taps.len());
        tabulate(shape, |(i, k)| x.at(i * STEP + k) * taps.at(k)).sum()
    })
}

pub fn fir_by_loop(backend: &Backend, samples: usize) -> Result<Contest> {
    fir(backend, samples, |(x, taps)| {
        tabulate((x.len() - taps.len()) / STEP + 1, |i| {
            fold_range(0, taps.len(), constant(0.0f32), |sum, k| sum + x.at(i * STEP + k) * taps.at(k))
        })
    })
}

type Signal = Acc<f32>;

fn fir(backend: &Backend, samples: usize, program: fn((Signal, Signal)) -> Signal) -> Result<Contest> {
    let (program, outputs) = (backend.run1(program)?, samples / STEP / BLOCK * BLOCK);
    let (x, taps) = (Array::from(uniform32((outputs - 1) * STEP + TAPS, 1)), Array::from(uniform32(TAPS, 2)));
    let (input, width) = (x.clone(), TAPS / STEP);
    let by_phase = Vec::from_iter((0..TAPS).map(|k| host(&taps)[k % width * STEP + k / width]));
    let peer = move |threads: Threads, out: &mut [f32]| {
        let x = host(&input);
        threads.chunks(out, BLOCK, |k, out| filter_block(&x[k * BLOCK * STEP..], &by_phase, out));
    };
    race([outputs, 0], 1e-5, move || program.call((&x, &taps)), peer)
}

for_this_cpu! {
    // The polyphase form: the samples are dealt out to four rows, and each has a filter of its own.
    fn filter_block(x: &[f32], taps_by_phase: &[f32], out: &mut [f32]) {
        const LEN: usize = BLOCK + TAPS / STEP - 1;
        let (mut phases, groups) = ([[0.0f32; LEN]; STEP], &x.as_chunks::<STEP>().0[..LEN]);
        (0..LEN).for_each(|j| (0..STEP).for_each(|p| phases[p][j] = groups[j][p]));
        slide(out, taps_by_phase, TAPS / STEP, |p| &phases[p]);
    }
}

/// As [`race`], for complex numbers.
fn race_spectra(
    [len, scratch]: [usize; 2],
    call: impl Fn() -> accfuse::Result<Array<Complex<f32>, Dim2>> + 'static,
    peer: impl Fn(Threads, &mut [Complex<f32>]) + Send + Sync + 'static,
) -> Result<Contest> {
    let (result, ours) = (call()?, timer(move || Ok(call()?.wait()?)));
    let judge = |out: &[Complex<f32>]| {
        check_close::<f32>(cast_slice(result.as_slice()?), cast_slice(&out[..len]), 1e-5)
    };
    Contest::judged(len + scratch, ours, Box::new(peer), &judge)
}

/// The spectra of rows of 1,024 real numbers.
pub fn rfft(backend: &Backend, elements: usize) -> Result<Contest> {
    const LEN: usize = 1024;
    const BINS: usize = LEN / 2 + 1;
    const BAND: usize = 256;
    let (program, rows) = (backend.run1(|x: Matrix| x.rfft())?, elements / LEN);
    let x = matrix(rows, uniform32(rows * LEN, 1))?;
    let (input, plan) = (x.clone(), RealFftPlanner::<f32>::new().plan_fft_forward(LEN));
    let peer = move |threads: Threads, out: &mut [Complex<f32>]| {
        let x = host(&input);
        threads.chunks(out, BAND * BINS, |band, out| {
            let (mut row, mut scratch) = (plan.make_input_vec(), plan.make_scratch_vec());
            for (out, x) in out.chunks_mut(BINS).zip(x[band * BAND * LEN..].chunks(LEN)) {
                // `realfft` overwrites its input.
                row.copy_from_slice(x);
                plan.process_with_scratch(&mut row, out, &mut scratch).expect("the lengths are the plan's");
            }
        });
    };
    race_spectra([rows * BINS, 0], move || program.call(&x), peer)
}

/// The side of the tiles of the peer's transpositions.
const TILE: usize = 8;

pub fn fft_2d(backend: &Backend, elements: usize) -> Result<Contest> {
    let (program, n) = (backend.run1(|x: Matrix<Complex<f32>>| x.fft2())?, elements.isqrt() / TILE * TILE);
    let x = matrix(n, cast_slice(&uniform32(2 * n * n, 1)).to_vec())?;
    let (input, plan) = (x.clone(), FftPlanner::<f32>::new().plan_fft_forward(n));
    // Transforms the rows of the transpose of `source`, a band at a time.
    let pass = move |threads, source: &[Complex<f32>], out: &mut [Complex<f32>]| {
        let new_scratch = || vec![Complex::default(); plan.get_inplace_scratch_len()];
        let band = |scratch: &mut Vec<_>, (k, band): (usize, &mut [Complex<f32>])| {
            transpose_band(&source[k * TILE..], n, band);
            plan.process_with_scratch(band, scratch);
        };
        match threads {
            Threads::One => {
                let scratch = &mut new_scratch();
                out.chunks_mut(TILE * n).enumerate().for_each(|numbered| band(scratch, numbered));
            }
            Threads::All => out.par_chunks_mut(TILE * n).enumerate().for_each_init(new_scratch, band),
        }
    };
    let peer = move |threads: Threads, out: &mut [Complex<f32>]| {
        let (out, between) = out.split_at_mut(n * n);
        pass(threads, host(&input), between);
        pass(threads, between, out);
    };
    race_spectra([n * n; 2], move || program.call(&x), peer)
}

for_this_cpu! {
    fn transpose_band(source: &[Complex<f32>], n: usize, band: &mut [Complex<f32>]) {
        for j in (0..n).step_by(TILE) {
            let tile: [[Complex<f32>; TILE]; TILE] =
                from_fn(|r| *source[(j + r) * n..].first_chunk().expect("the side is whole tiles"));
            for c in 0..TILE {
                band[c * n + j..][..TILE].copy_from_slice(&from_fn::<_, TILE, _>(|r| tile[r][c]));
            }
        }
    }
}
