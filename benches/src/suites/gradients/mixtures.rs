//! Log-sum-exp, the likelihood of a Gaussian mixture, and the cost of k-means.

use std::array::from_fn;

use accfuse::prelude::*;
use accfuse::{Axis, Dim3, Growable};

use super::{Timed, contest, simd};
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::suites::applications::support::{Matrix, matrix, uniform};
use crate::suites::host;
use crate::{Contest, Result};

/// The coordinates of a point.
const FEATURES: usize = 32;
const COMPONENTS: usize = 25;
const CENTRES: usize = 96;
pub const GMM_PRODUCTS: usize = 2000 * COMPONENTS * FEATURES * FEATURES;
pub const KMEANS_TERMS: usize = 10_000 * CENTRES * FEATURES;

/// Of each row.
pub fn log_sum_exp_of<T: accfuse::Float, D: Axis<Smaller: Growable<Larger = D>>>(
    x: &Acc<T, D>,
) -> Acc<T, D::Smaller> {
    let top = x.maximum();
    (x - top.insert_axis(D::RANK - 1)).exp().sum().ln() + top
}

pub fn log_sum_exp(backend: &Backend, len: usize, timed: Timed) -> Result<Contest> {
    let loss = |x: Acc<f64>| {
        let top = x.maximum();
        (x - &top).exp().sum().ln() + top
    };
    let peer = |threads: Threads, x: &[f64], _: &mut [f64]| {
        simd::log_sum_exp(&threads.shares(x.len(), |part| log_sum(&x[part])))
    };
    contest((backend, timed), (Array::from(uniform(len, 1)), loss), 0, peer)
}

for_this_cpu! {
    fn log_sum(x: &[f64]) -> f64 {
        simd::log_sum_exp(x)
    }
}

/// A component has a weight, a mean, and the Cholesky factor of its precision. That is the lower triangle of a matrix,
/// with the logarithms of its diagonal.
type Mixture = (Acc<f64>, (Matrix<f64>, Acc<f64, Dim3>));

pub fn gmm(backend: &Backend, products: usize, timed: Timed) -> Result<Contest> {
    let count = (products / (COMPONENTS * FEATURES * FEATURES)).next_multiple_of(16).max(16);
    let points = matrix(count, uniform(count * FEATURES, 1))?;
    let factors = uniform(COMPONENTS * FEATURES * FEATURES, 4).iter().map(|x| x * 0.1).collect();
    let at = (
        Array::from(uniform(COMPONENTS, 2)),
        (
            matrix(COMPONENTS, uniform(COMPONENTS * FEATURES, 3))?,
            Array::from_shape_vec((COMPONENTS, FEATURES, FEATURES), factors)?,
        ),
    );
    let x = points.acc();
    let loss = |(weights, (means, factors)): Mixture| {
        let lower =
            factors.imap(|(_, i, j), f| i.eq(j).select::<f64>(f.exp(), i.gt(j).select::<f64>(f, 0.0)));
        let log_determinants = tabulate(means.extents(), |(c, i)| factors.at((c, i, i))).sum();
        let scaled = (x.insert_axis(0) - means.insert_axis(1)).matmul(&lower.permute_axes((0, 2, 1)));
        let terms = (&weights + &log_determinants).insert_axis(1) - (&scaled * &scaled).sum() * 0.5;
        let prior = (&lower * &lower).sum_all() * 0.5 - log_determinants.sum();
        log_sum_exp_of(&terms.transpose()).sum() - log_sum_exp_of(&weights) * x.extents().0.cast::<f64>()
            + prior
    };
    let peer = move |threads: Threads, all: &[f64], _: &mut [f64]| {
        let (weights, (means, factors)) =
            (&all[..COMPONENTS], all[COMPONENTS..].split_at(COMPONENTS * FEATURES));
        let (mut lower, mut offsets, mut prior) = (factors.to_vec(), weights.to_vec(), 0.0);
        for (c, rows) in lower.as_chunks_mut::<FEATURES>().0.chunks_mut(FEATURES).enumerate() {
            for (i, row) in rows.iter_mut().enumerate() {
                (offsets[c], prior) = (offsets[c] + row[i], prior - row[i]);
                row[i] = row[i].exp();
                row[i + 1..].fill(0.0);
                prior += 0.5 * row[..=i].iter().map(|f| f * f).sum::<f64>();
            }
        }
        let blocks = host(&points).as_chunks::<FEATURES>().0.as_chunks::<16>().0;
        let likelihood = threads.shares(blocks.len(), |part| {
            log_likelihood(&blocks[part], &offsets, means.as_chunks().0, lower.as_chunks().0)
        });
        likelihood.iter().sum::<f64>() - simd::log_sum_exp(weights) * count as f64 + prior
    };
    contest((backend, timed), (at, loss), 0, peer)
}

type Point = [f64; FEATURES];

/// Gives each lane a function of its number and of what it holds.
#[inline(always)]
fn each(lanes: &mut [f64; 16], f: impl Fn(usize, f64) -> f64) {
    for (p, lane) in lanes.iter_mut().enumerate() {
        *lane = f(p, *lane);
    }
}

for_this_cpu! {
    // Lanes run across the points, and four rows of a triangle share each load.
    fn log_likelihood(blocks: &[[Point; 16]], offsets: &[f64], means: &[Point], lower: &[Point]) -> f64 {
        let mut total = 0.0;
        for block in blocks {
            let (mut by_feature, mut gaps, mut terms) = ([[0.0; 16]; FEATURES], [[0.0; 16]; FEATURES], [[0.0; 16]; COMPONENTS]);
            for (p, point) in block.iter().enumerate() {
                by_feature.iter_mut().zip(point).for_each(|(lanes, &x)| lanes[p] = x);
            }
            for (c, terms) in terms.iter_mut().enumerate() {
                for j in 0..FEATURES {
                    each(&mut gaps[j], |p, _| by_feature[j][p] - means[c][j]);
                }
                let mut squares = [0.0; 16];
                for (band, rows) in lower[c * FEATURES..][..FEATURES].as_chunks::<4>().0.iter().enumerate() {
                    let mut sums = [[0.0; 16]; 4];
                    for (j, gaps) in gaps.iter().enumerate().take(4 * band + 4) {
                        for r in 0..4 {
                            each(&mut sums[r], |p, sum| rows[r][j].mul_add(gaps[p], sum));
                        }
                    }
                    for sums in &sums {
                        each(&mut squares, |p, square| sums[p].mul_add(sums[p], square));
                    }
                }
                each(terms, |p, _| offsets[c] - 0.5 * squares[p]);
            }
            let (mut top, mut sums) = ([f64::MIN; 16], [0.0; 16]);
            for row in &terms {
                each(&mut top, |p, top| simd::larger(top, row[p]));
            }
            for row in &terms {
                each(&mut sums, |p, sum| sum + simd::exp(row[p] - top[p]));
            }
            total += sums.iter().product::<f64>().ln() + top.iter().sum::<f64>();
        }
        total
    }
}

/// The sum of the squared distances from each point to its nearest centre.
pub fn kmeans(backend: &Backend, terms: usize, timed: Timed) -> Result<Contest> {
    let count = (terms / (CENTRES * FEATURES)).next_multiple_of(4).max(4);
    let points = matrix(count, uniform(count * FEATURES, 1))?;
    let x = points.acc();
    let loss = |centres: Matrix<f64>| {
        let gaps = x.insert_axis(1) - centres.insert_axis(0);
        (&gaps * &gaps).sum().minimum().sum()
    };
    let peer = move |threads: Threads, centres: &[f64], _: &mut [f64]| {
        let by_feature: [[[f64; 16]; FEATURES]; CENTRES / 16] =
            from_fn(|k| from_fn(|f| from_fn(|c| centres[(16 * k + c) * FEATURES + f])));
        let blocks = host(&points).as_chunks::<FEATURES>().0.as_chunks::<4>().0;
        threads.shares(blocks.len(), |part| least_distances(&blocks[part], &by_feature)).iter().sum()
    };
    contest((backend, timed), (matrix(CENTRES, uniform(CENTRES * FEATURES, 2))?, loss), 0, peer)
}

for_this_cpu! {
    // Lanes run across the centres, and four points at a time hide the latency of the sums.
    fn least_distances(blocks: &[[Point; 4]], centres: &[[[f64; 16]; FEATURES]]) -> f64 {
        let mut total = 0.0;
        for points in blocks {
            let mut least = [[f64::MAX; 16]; 4];
            for centres in centres {
                let mut distances = [[0.0f64; 16]; 4];
                for (f, centres) in centres.iter().enumerate() {
                    for (sums, point) in distances.iter_mut().zip(points) {
                        *sums = from_fn(|c| (point[f] - centres[c]).mul_add(point[f] - centres[c], sums[c]));
                    }
                }
                least = from_fn(|p| from_fn(|c| if distances[p][c] < least[p][c] { distances[p][c] } else { least[p][c] }));
            }
            // Floats that are not negative are ordered as their bits are.
            total += least.iter().map(|lanes| f64::from_bits(lanes.iter().fold(u64::MAX, |all, x| all.min(x.to_bits())))).sum::<f64>();
        }
        total
    }
}
