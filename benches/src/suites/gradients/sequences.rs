//! An LSTM with diagonal weights, which predicts the bits of the next character of a text.

use std::array::from_fn;

use accfuse::prelude::*;

use super::mixtures::log_sum_exp_of;
use super::{Timed, contest, simd};
use crate::isa::for_this_cpu;
use crate::suites::applications::support::{below, matrix, uniform};
use crate::suites::host;
use crate::{Contest, Result};

const LAYERS: usize = 4;
const BITS: usize = 14;
pub const LSTM_CELLS: usize = 4096 * LAYERS * BITS;

/// For each bit, a layer has the weights of its four gates and then their biases. The ends have the weight of the input,
/// and the weight and the bias of the output.
type Weights = (Acc<[f64; 8], Dim2>, Acc<[f64; 3]>);

pub fn lstm(backend: &Backend, cells: usize, timed: Timed) -> Result<Contest> {
    let len = cells / (LAYERS * BITS) + 1;
    let text = matrix(len, below(2, len * BITS, 1).into_iter().map(|bit| bit as f64).collect())?;
    let at = (
        matrix(LAYERS, uniform(LAYERS * BITS * 8, 2).as_chunks::<8>().0.to_vec())?,
        Array::from(uniform(BITS * 3, 3).as_chunks::<3>().0.to_vec()),
    );
    let bits = text.acc().transpose();
    let loss = |(layers, ends): Weights| {
        let sigmoid = |x: Exp<f64>| ((-x).exp() + 1.0).recip();
        let first = bits.take(bits.extents().1 - 1).imap(|(b, _), x| x * ends.at(b)[0]);
        let hidden = (0..LAYERS).fold(first, |inputs, layer| {
            inputs.imap(|(b, _), x| (x, layers.at((layer, b)))).scan_in_order(
                (0.0, 0.0),
                |(hidden, cell): (Exp<f64>, Exp<f64>), (x, w)| {
                    let [forget, keep, show] =
                        [x * w[0] + w[4], hidden * w[1] + w[5], x * w[2] + w[6]].map(sigmoid);
                    let cell = cell * forget + keep * (hidden * w[3] + w[7]).tanh();
                    let hidden = show * cell.tanh();
                    ((hidden, cell), hidden)
                },
            )
        });
        let scores = hidden.imap(|(b, _), h| h * ends.at(b)[1] + ends.at(b)[2]).transpose();
        ((log_sum_exp_of(&scores).insert_axis(1) - &scores) * bits.drop(1).transpose()).mean_all()
    };
    contest((backend, timed), (at, loss), 0, move |_, weights: &[f64], _: &mut [f64]| {
        cross_entropy(weights, host(&text).as_chunks().0)
    })
}

for_this_cpu! {
    // Lanes run across the bits. Each step waits for the last, so one thread is the fastest.
    fn cross_entropy(all: &[f64], text: &[[f64; BITS]]) -> f64 {
        let lanes = |first: usize, stride: usize| -> [f64; 16] { from_fn(|b| if b < BITS { all[first + b * stride] } else { 0.0 }) };
        let layers: [[[f64; 16]; 8]; LAYERS] = from_fn(|layer| from_fn(|k| lanes(layer * BITS * 8 + k, 8)));
        let ends: [[f64; 16]; 3] = from_fn(|k| lanes(LAYERS * BITS * 8 + k, 3));
        let (mut states, mut total) = ([[[0.0; 16]; 2]; LAYERS], 0.0);
        for [input, next] in text.array_windows() {
            let mut x: [f64; 16] = from_fn(|b| if b < BITS { input[b] * ends[0][b] } else { 0.0 });
            for (w, [hidden, cell]) in layers.iter().zip(&mut states) {
                for b in 0..16 {
                    let (forget, keep, show) = (sigmoid(x[b] * w[0][b] + w[4][b]), sigmoid(hidden[b] * w[1][b] + w[5][b]), sigmoid(x[b] * w[2][b] + w[6][b]));
                    cell[b] = cell[b] * forget + keep * tanh(hidden[b] * w[3][b] + w[7][b]);
                    hidden[b] = show * tanh(cell[b]);
                }
                x = *hidden;
            }
            let scores: [f64; 16] = from_fn(|b| x[b] * ends[1][b] + ends[2][b]);
            let top = scores[..BITS].iter().fold(f64::MIN, |top, &score| simd::larger(top, score));
            let mut powers = [0.0; 16];
            for b in 0..16 {
                powers[b] = simd::exp(scores[b] - top);
            }
            let normaliser = powers[..BITS].iter().sum::<f64>().ln() + top;
            total += (0..BITS).map(|b| (normaliser - scores[b]) * next[b]).sum::<f64>();
        }
        total / ((text.len() - 1) * BITS) as f64
    }
}

#[inline(always)]
fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + simd::exp(-x))
}

#[inline(always)]
fn tanh(x: f64) -> f64 {
    2.0 * sigmoid(2.0 * x) - 1.0
}
