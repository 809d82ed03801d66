//! The misfit of a simulation, and that of a spectrum.

use std::mem::swap;

use accfuse::prelude::*;
use accfuse::{Edge, array_for};
use realfft::RealFftPlanner;

use super::{Timed, contest, simd};
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::suites::applications::support::{Matrix, matrix, uniform};
use crate::suites::host;
use crate::{Contest, Result};

const STEPS: usize = 1000;
pub const HEAT_UPDATES: usize = STEPS * 128 * 128;
/// The share of its differences from its neighbours that a cell takes in a step.
const RATE: f64 = 0.01;

fn laplacian(u: &Matrix<f64>) -> Matrix<f64> {
    u.stencil(Edge::Clamp, |w| {
        w.at((-1, 0)) + w.at((1, 0)) + w.at((0, -1)) + w.at((0, 1)) - 4.0 * w.at((0, 0))
    })
}

/// Of the first state of an insulated plate. Each step is linear in that.
pub fn heat(backend: &Backend, updates: usize, timed: Timed) -> Result<Contest> {
    let n = (updates / STEPS).isqrt();
    let target = matrix(n, uniform(n * n, 2))?;
    let last = target.acc();
    let loss = |first: Matrix<f64>| {
        (array_for(0, STEPS, first, |u, _| &u + laplacian(&u) * RATE) - &last).map(|gap| gap * gap).sum_all()
    };
    let peer =
        move |threads, first: &[f64], grids: &mut [f64]| misfit(threads, [first, host(&target)], None, grids);
    contest((backend, timed), (matrix(n, uniform(n * n, 1))?, loss), 2 * n * n, peer)
}

/// Of its conductivity in each cell, which takes a tape.
pub fn heat_by_conductivity(backend: &Backend, updates: usize, timed: Timed) -> Result<Contest> {
    let n = (updates / STEPS).isqrt();
    let (start, target) = (matrix(n, uniform(n * n, 1))?, matrix(n, uniform(n * n, 2))?);
    let (first, last) = (start.acc(), target.acc());
    let loss = |rates: Matrix<f64>| {
        (array_for(0, STEPS, first.clone(), |u, _| &u + laplacian(&u) * &rates) - &last)
            .map(|gap| gap * gap)
            .sum_all()
    };
    let peer = move |threads, rates: &[f64], grids: &mut [f64]| {
        misfit(threads, [host(&start), host(&target)], Some(rates), grids)
    };
    contest(
        (backend, timed),
        (matrix(n, uniform(n * n, 3).iter().map(|x| RATE * (1.5 + x)).collect())?, loss),
        2 * n * n,
        peer,
    )
}

fn misfit(threads: Threads, [first, target]: [&[f64]; 2], rates: Option<&[f64]>, grids: &mut [f64]) -> f64 {
    let (n, (mut u, mut next)) = (first.len().isqrt(), grids.split_at_mut(first.len()));
    let band = n.div_ceil(threads.count());
    u.copy_from_slice(first);
    for _ in 0..STEPS {
        threads.chunks(next, band * n, |k, out| diffuse(u, rates, k * band, out));
        swap(&mut u, &mut next);
    }
    u.iter().zip(target).map(|(u, target)| (u - target) * (u - target)).sum()
}

for_this_cpu! {
    fn diffuse(u: &[f64], rates: Option<&[f64]>, first_row: usize, out: &mut [f64]) {
        let n = u.len().isqrt();
        for (i, out) in (first_row..).zip(out.chunks_mut(n)) {
            let rows = [i.saturating_sub(1), i, (i + 1).min(n - 1)].map(|i| &u[i * n..][..n]);
            match rates {
                Some(rates) => {
                    let rates = &rates[i * n..][..n];
                    diffuse_row(rows, out, |j| rates[j])
                }
                None => diffuse_row(rows, out, |_| RATE),
            }
        }
    }
}

#[inline(always)]
fn diffuse_row([up, row, down]: [&[f64]; 3], out: &mut [f64], rate: impl Fn(usize) -> f64) {
    let n = row.len();
    let (up, down, out) = (&up[..n], &down[..n], &mut out[..n]);
    let cell = |j: usize, left: usize, right: usize| {
        row[j] + (up[j] + down[j] + row[left] + row[right] - 4.0 * row[j]) * rate(j)
    };
    for (j, out) in out.iter_mut().enumerate().take(n - 1).skip(1) {
        *out = cell(j, j - 1, j + 1);
    }
    (out[0], out[n - 1]) = (cell(0, 0, 1), cell(n - 1, n - 2, n - 1));
}

/// The magnitudes of the spectra of a signal's windowed frames, against some others.
pub fn spectrum(backend: &Backend, len: usize, timed: Timed) -> Result<Contest> {
    const FRAME: usize = 1024;
    const BINS: usize = FRAME / 2 + 1;
    let frames = len / FRAME;
    let taper =
        Array::from_iter((0..FRAME).map(|j| (std::f64::consts::PI * j as f64 / FRAME as f64).sin().powi(2)));
    let (target, plan) =
        (matrix(frames, uniform(frames * BINS, 2))?, RealFftPlanner::<f64>::new().plan_fft_forward(FRAME));
    let (window, wanted) = (taper.acc(), target.acc());
    let loss = |signal: Matrix<f64>| {
        ((signal * window.insert_axis(0)).rfft().map(|z| z.norm_sqr().sqrt()) - &wanted)
            .map(|gap| gap * gap)
            .sum_all()
    };
    let peer = move |threads: Threads, signal: &[f64], _: &mut [f64]| {
        let misfit = |part: std::ops::Range<usize>| {
            let (mut row, mut values, mut scratch) =
                (plan.make_input_vec(), plan.make_output_vec(), plan.make_scratch_vec());
            let frame = |i: usize| {
                tapered(&signal[i * FRAME..][..FRAME], host(&taper), &mut row);
                plan.process_with_scratch(&mut row, &mut values, &mut scratch)
                    .expect("the lengths are the plan's");
                squared_gaps(&values, &host(&target)[i * BINS..][..BINS], &mut row)
            };
            part.map(frame).sum::<f64>()
        };
        threads.shares(frames, misfit).iter().sum()
    };
    contest((backend, timed), (matrix(frames, uniform(frames * FRAME, 1))?, loss), 0, peer)
}

for_this_cpu! {
    fn tapered(frame: &[f64], taper: &[f64], out: &mut [f64]) {
        out.iter_mut().zip(frame).zip(taper).for_each(|((out, x), taper)| *out = x * taper);
    }

    fn squared_gaps(values: &[Complex<f64>], wanted: &[f64], gaps: &mut [f64]) -> f64 {
        gaps.iter_mut().zip(values).zip(wanted).for_each(|((gap, z), wanted)| *gap = z.norm_sqr().sqrt() - wanted);
        simd::fold_lanes(&gaps[..values.len()], 0.0, |sum, gap| gap.mul_add(gap, sum), |a, b| a + b)
    }
}
