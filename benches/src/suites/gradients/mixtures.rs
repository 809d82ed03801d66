//! Log-sum-exp, the likelihood of a Gaussian mixture, and the cost of k-means.

use std::hint::black_box;

use accfuse::prelude::*;
use accfuse::{Axis, Dim3, Growable};

use super::{Timed, contest, simd};
use crate::isa::{Isa, for_this_cpu};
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
            log_likelihood(blocks[part].as_flattened(), &offsets, means.as_chunks().0, lower.as_chunks().0)
        });
        likelihood.iter().sum::<f64>() - simd::log_sum_exp(weights) * count as f64 + prior
    };
    contest((backend, timed), (at, loss), 0, peer)
}

type Point = [f64; FEATURES];

/// Gives each lane a function of its number and of what it holds.
#[inline(always)]
fn each<const LANES: usize>(lanes: &mut [f64; LANES], f: impl Fn(usize, f64) -> f64) {
    for (p, lane) in lanes.iter_mut().enumerate() {
        *lane = f(p, *lane);
    }
}

/// The coordinates of some points, with a point in each lane.
#[inline(always)]
fn transposed<const LANES: usize>(points: &[Point; LANES]) -> [[f64; LANES]; FEATURES] {
    let mut by_feature = [[0.0; LANES]; FEATURES];
    for (p, point) in points.iter().enumerate() {
        by_feature.iter_mut().zip(point).for_each(|(lanes, &x)| lanes[p] = x);
    }
    by_feature
}

// Both take two vectors of points at a time. Their eight sums hide the latency of a multiply-add, and leave
// registers for its operands.
for_this_cpu! {
    fn log_likelihood(points: &[Point], offsets: &[f64], means: &[Point], lower: &[Point]) -> f64 {
        if Isa::of_peers() >= Isa::Avx512 {
            log_likelihood_by::<16>(points, offsets, means, lower)
        } else {
            log_likelihood_by::<8>(points, offsets, means, lower)
        }
    }

    fn least_distances(points: &[Point], centres: &[Point]) -> f64 {
        if Isa::of_peers() >= Isa::Avx512 {
            least_distances_by::<16>(points, centres)
        } else {
            least_distances_by::<8>(points, centres)
        }
    }
}

/// Four rows of a triangle share each load.
#[inline(always)]
fn log_likelihood_by<const LANES: usize>(
    points: &[Point],
    offsets: &[f64],
    means: &[Point],
    lower: &[Point],
) -> f64 {
    let mut total = 0.0;
    for block in points.as_chunks::<LANES>().0 {
        let (by_feature, mut gaps, mut terms) =
            (transposed(block), [[0.0; LANES]; FEATURES], [[0.0; LANES]; COMPONENTS]);
        for (c, terms) in terms.iter_mut().enumerate() {
            for j in 0..FEATURES {
                // Otherwise LLVM gives each lane a feature, by AVX-512's gathers and scatters, in twice the time.
                each(black_box(&mut gaps[j]), |p, _| by_feature[j][p] - means[c][j]);
            }
            let mut squares = [0.0; LANES];
            for (band, rows) in lower[c * FEATURES..][..FEATURES].as_chunks::<4>().0.iter().enumerate() {
                let mut sums = [[0.0; LANES]; 4];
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
        let (mut top, mut sums) = ([f64::MIN; LANES], [0.0; LANES]);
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

/// The sum of the squared distances from each point to its nearest centre.
pub fn kmeans(backend: &Backend, terms: usize, timed: Timed) -> Result<Contest> {
    let count = (terms / (CENTRES * FEATURES)).next_multiple_of(16).max(16);
    let points = matrix(count, uniform(count * FEATURES, 1))?;
    let x = points.acc();
    let loss = |centres: Matrix<f64>| {
        let gaps = x.insert_axis(1) - centres.insert_axis(0);
        (&gaps * &gaps).sum().minimum().sum()
    };
    let peer = move |threads: Threads, centres: &[f64], _: &mut [f64]| {
        let (blocks, centres) =
            (host(&points).as_chunks::<FEATURES>().0.as_chunks::<16>().0, centres.as_chunks().0);
        threads
            .shares(blocks.len(), |part| least_distances(blocks[part].as_flattened(), centres))
            .iter()
            .sum()
    };
    contest((backend, timed), (matrix(CENTRES, uniform(CENTRES * FEATURES, 2))?, loss), 0, peer)
}

/// Four centres share each load.
#[inline(always)]
fn least_distances_by<const LANES: usize>(points: &[Point], centres: &[Point]) -> f64 {
    let mut total = 0.0;
    for block in points.as_chunks::<LANES>().0 {
        let (by_feature, mut least) = (transposed(block), [f64::MAX; LANES]);
        for centres in centres.as_chunks::<4>().0 {
            let mut sums = [[0.0; LANES]; 4];
            for (f, x) in by_feature.iter().enumerate() {
                for r in 0..4 {
                    each(&mut sums[r], |p, sum| (x[p] - centres[r][f]).mul_add(x[p] - centres[r][f], sum));
                }
            }
            for sums in &sums {
                each(&mut least, |p, least| if sums[p] < least { sums[p] } else { least });
            }
        }
        total += least.iter().sum::<f64>();
    }
    total
}
