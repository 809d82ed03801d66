//! Bundle adjustment: the weighted errors of points as cameras see them.

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Sub};

use accfuse::prelude::*;

use super::{Timed, contest};
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::suites::applications::support::{below, uniform};
use crate::{Contest, Result};

pub const OBSERVATIONS: usize = 127_372;
const CAMERAS: usize = 49;

#[cfg(target_feature = "avx512f")]
type Lanes = wide::f64x8;
#[cfg(not(target_feature = "avx512f"))]
type Lanes = wide::f64x4;
const LANES: usize = size_of::<Lanes>() / size_of::<f64>();

/// A camera is a rotation vector, its centre, its focal length, its principal point and two radial distortions.
type Scene = (Acc<[f64; 11]>, (Acc<[f64; 3]>, Acc<f64>));

trait Number:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
{
}

impl Number for f64 {}
impl Number for Lanes {}
impl Number for Exp<f64> {}

/// A camera with the unit axis of its rotation, and then the cosine and the sine of its angle.
#[inline(always)]
fn prepared<N: Number>(camera: [N; 11], sqrt: fn(N) -> N, sin_cos: fn(N) -> (N, N)) -> [N; 13] {
    let angle = sqrt(camera[0] * camera[0] + camera[1] * camera[1] + camera[2] * camera[2]);
    let (sin, cos) = sin_cos(angle);
    from_fn(|k| {
        if k < 3 {
            camera[k] / angle
        } else if k < 11 {
            camera[k]
        } else {
            [cos, sin][k - 11]
        }
    })
}

/// The squared error of one observation, and a penalty on its weight. The rotation is by Rodrigues' formula.
#[inline(always)]
fn error<N: Number>(camera: [N; 13], point: [N; 3], weight: N, feature: [N; 2]) -> N {
    let ([u, v, w, .., focal, x0, y0, k1, k2, cos, sin], [x, y, z]) =
        (camera, [point[0] - camera[3], point[1] - camera[4], point[2] - camera[5]]);
    let along = (u * x + v * y + w * z) * (cos + -1.0);
    let depth = z * cos + (u * y - v * x) * sin - w * along;
    let [p, q] = [
        (x * cos + (v * z - w * y) * sin - u * along) / depth,
        (y * cos + (w * x - u * z) * sin - v * along) / depth,
    ];
    let square = p * p + q * q;
    let scale = (square * (k1 + square * k2) + 1.0) * focal;
    let (dx, dy, penalty) =
        (p * scale + x0 - feature[0], q * scale + y0 - feature[1], weight * weight + -1.0);
    weight * weight * (dx * dx + dy * dy) + penalty * penalty
}

pub fn bundle_adjustment(backend: &Backend, count: usize, timed: Timed) -> Result<Contest> {
    let points = count / 4;
    let cameras = Array::from_iter(
        uniform(CAMERAS * 11, 1).as_chunks::<11>().0.iter().map(|camera| camera.map(|x| x * 0.2)),
    );
    let places =
        Array::from_iter(uniform(points * 3, 2).as_chunks::<3>().0.iter().map(|&[x, y, z]| [x, y, z + 4.0]));
    // As in the public data sets, the observations of one point are neighbours.
    let (seen_by, features) = (below(CAMERAS, count, 3), uniform(2 * count, 4));
    let observations =
        Vec::from_iter((0..count).map(|k| {
            (seen_by[k] as u32, (k * points / count) as u32, [features[2 * k], features[2 * k + 1]])
        }));
    let seen = Array::from(observations.clone()).acc();
    let loss = |(cameras, (points, weights)): Scene| {
        let cameras = cameras.map(|camera| prepared(camera, Exp::sqrt, Exp::sin_cos));
        seen.zip_with(&weights, |(camera, point, feature), weight| {
            error(cameras.at(camera), points.at(point), weight, feature)
        })
        .sum()
    };
    let peer = move |threads: Threads, all: &[f64], _: &mut [f64]| {
        let (cameras, (points, weights)) = (&all[..CAMERAS * 11], all[CAMERAS * 11..].split_at(points * 3));
        let cameras = Vec::from_iter(
            cameras.as_chunks().0.iter().map(|&camera| prepared(camera, f64::sqrt, f64::sin_cos)),
        );
        threads
            .shares(count, |part| {
                errors(&observations[part.clone()], &weights[part], &cameras, points.as_chunks().0)
            })
            .iter()
            .sum()
    };
    contest((backend, timed), ((cameras, (places, Array::from(uniform(count, 5)))), loss), 0, peer)
}

/// The columns of a record for each lane.
#[inline(always)]
fn columns<const N: usize>(records: [&[f64; N]; LANES]) -> [Lanes; N] {
    from_fn(|k| Lanes::from_array(records.map(|record| record[k])))
}

for_this_cpu! {
    // Each lane has an observation.
    fn errors(observations: &[(u32, u32, [f64; 2])], weights: &[f64], cameras: &[[f64; 13]], points: &[[f64; 3]]) -> f64 {
        let ((blocks, rest), (block_weights, rest_weights)) = (observations.as_chunks::<LANES>(), weights.as_chunks::<LANES>());
        let mut totals = Lanes::ZERO;
        for (seen, &weights) in blocks.iter().zip(block_weights) {
            let camera = columns(from_fn(|k| &cameras[seen[k].0 as usize]));
            let point = columns(from_fn(|k| &points[seen[k].1 as usize]));
            totals += error(camera, point, Lanes::from_array(weights), columns(from_fn(|k| &seen[k].2)));
        }
        let rest = rest.iter().zip(rest_weights).map(|(&(camera, point, feature), &weight)| error(cameras[camera as usize], points[point as usize], weight, feature));
        totals.reduce_add() + rest.sum::<f64>()
    }
}
