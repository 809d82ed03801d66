//! Programs that need only some of the ranks that a sort finds.

use std::array::from_fn;

use accfuse::prelude::*;

use super::support::{Matrix, below, matrix, race, uniform32};
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::suites::host;
use crate::{Contest, Result};

const KEPT: usize = 100;
/// The elements that the peer compares with its bound at once.
const BLOCK: usize = 64;

pub fn least_100(backend: &Backend, elements: usize) -> Result<Contest> {
    let program = backend.run1(|x: Acc<f32>| x.bottom_k(KEPT).0)?;
    let x = Array::from(uniform32(elements / BLOCK * BLOCK, 1));
    let input = x.clone();
    let peer = move |threads: Threads, out: &mut [f32]| {
        let blocks = host(&input).as_chunks().0;
        let mut kept = threads.shares(blocks.len(), |share| candidates(&blocks[share])).concat();
        kept.sort_by(f32::total_cmp);
        out.copy_from_slice(&kept[..KEPT]);
    };
    race([KEPT, 0], 0.0, move || program.call(&x), peer)
}

/// A few hundred elements, among which are the least.
fn candidates(mut blocks: &[[f32; BLOCK]]) -> Vec<f32> {
    let (mut kept, mut bound) = (Vec::with_capacity(512), f32::INFINITY);
    while let Some(k) = first_with_any_below(blocks, bound) {
        kept.extend(blocks[k].iter().filter(|&&v| v < bound));
        if kept.len() > 256 {
            bound = *kept.select_nth_unstable_by(KEPT - 1, f32::total_cmp).1;
            kept.truncate(KEPT);
        }
        blocks = &blocks[k + 1..];
    }
    kept
}

for_this_cpu! {
    fn first_with_any_below(blocks: &[[f32; BLOCK]], bound: f32) -> Option<usize> {
        blocks.iter().position(|block| block.iter().map(|&v| u32::from(v < bound)).sum::<u32>() > 0)
    }
}

pub fn medians_of_rows(backend: &Backend, elements: usize) -> Result<Contest> {
    const WIDTH: usize = 255;
    let program = backend.run1(|x: Matrix| x.median())?;
    let rows = elements / WIDTH;
    let x = matrix(rows, uniform32(rows * WIDTH, 1))?;
    let input = x.clone();
    let peer = move |threads: Threads, out: &mut [f32]| {
        let rows = host(&input).as_chunks::<WIDTH>().0;
        threads.chunks(out, 1, |i, median| {
            // Its own inverse, between the bits of floats and integers in their order.
            let flip = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
            let mut keys = rows[i].map(|x| flip(x.to_bits() as i32));
            median[0] = f32::from_bits(flip(*keys.select_nth_unstable(WIDTH / 2).1) as u32);
        });
    };
    race([rows, 0], 0.0, move || program.call(&x), peer)
}

const FEATURES: usize = 16;
const NEIGHBOURS: usize = 8;
const QUERIES: usize = 256;

/// The places of the nearest few points to each query, by brute force.
pub fn nearest_neighbours(backend: &Backend, pairs: usize) -> Result<Contest> {
    let program = backend.run1(|(queries, points): (Matrix, Matrix)| {
        queries.map_rows(|query| {
            let gaps = &points - query.insert_axis(0);
            gaps.dot(&gaps).bottom_k(NEIGHBOURS).1.cast::<u32>()
        })
    })?;
    let count = (pairs / QUERIES).next_multiple_of(BLOCK);
    // Whole numbers, so that distances are exact in any order of summation.
    let places =
        |count, seed| matrix(count, below(256, count * FEATURES, seed).iter().map(|&x| x as f32).collect());
    let (queries, points) = (places(QUERIES, 1)?, places(count, 2)?);
    let inputs = (queries.clone(), points.clone());
    let peer = move |threads: Threads, out: &mut [u32]| {
        let (queries, points) = (host(&inputs.0).as_chunks().0, host(&inputs.1).as_chunks::<FEATURES>().0);
        let share = QUERIES.div_ceil(threads.count());
        threads.chunks(out, share * NEIGHBOURS, |k, out| {
            nearest(&queries[k * share..][..out.len() / NEIGHBOURS], points.as_chunks().0, out)
        });
    };
    race([QUERIES * NEIGHBOURS, 0], 0.0, move || program.call((&queries, &points)), peer)
}

for_this_cpu! {
    // Lanes run across the points of a block, which all queries meet while it is in the cache. It is looked into only
    // if one of its points is among the nearest so far.
    fn nearest(queries: &[[f32; FEATURES]], blocks: &[[[f32; FEATURES]; BLOCK]], places: &mut [u32]) {
        let mut kept = vec![[(f32::INFINITY, 0); NEIGHBOURS]; queries.len()];
        let mut by_feature = [[0.0; BLOCK]; FEATURES];
        for (block, first) in blocks.iter().zip((0..).step_by(BLOCK)) {
            for (p, point) in block.iter().enumerate() {
                by_feature.iter_mut().zip(point).for_each(|(lanes, &x)| lanes[p] = x);
            }
            for (query, kept) in queries.iter().zip(&mut kept) {
                let mut distances = [0.0f32; BLOCK];
                for (values, x) in by_feature.iter().zip(query) {
                    distances = from_fn(|p| (values[p] - x).mul_add(values[p] - x, distances[p]));
                }
                if distances.iter().map(|&distance| u32::from(distance < kept[NEIGHBOURS - 1].0)).sum::<u32>() == 0 {
                    continue;
                }
                for (distance, place) in distances.into_iter().zip(first..) {
                    if distance < kept[NEIGHBOURS - 1].0 {
                        let rank = kept.partition_point(|other| other.0 <= distance);
                        kept[rank..].rotate_right(1);
                        kept[rank] = (distance, place);
                    }
                }
            }
        }
        places.iter_mut().zip(kept.as_flattened()).for_each(|(place, kept)| *place = kept.1);
    }
}
