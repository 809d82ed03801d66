//! Programs that need only some of the ranks that a sort finds.

use accfuse::prelude::*;

use super::support::{Matrix, matrix, race, uniform32};
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::suites::host;
use crate::{Contest, Result};

const KEPT: usize = 100;
/// The elements that the peer compares with its bound at once.
const BLOCK: usize = 64;

pub fn least_100(backend: &Backend, elements: usize) -> Result<Contest> {
    let program = backend.run1(|x: Acc<f32>| x.sort().take(KEPT))?;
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

/// Only vectors can be sorted, so it sorts everything, and then stably by row.
pub fn medians_of_rows(backend: &Backend, elements: usize) -> Result<Contest> {
    const WIDTH: usize = 255;
    let program = backend.run1(|x: Matrix| {
        let (rows, n) = x.extents();
        let sorted =
            x.imap(|(i, _), v| (i.cast::<u32>(), v)).flatten().sort_by_key(|p| p.1).sort_by_key(|p| p.0);
        tabulate(rows, |i| sorted.at(i * &n + n.get() / 2).1)
    })?;
    let rows = elements / WIDTH;
    let x = matrix(rows, uniform32(rows * WIDTH, 1))?;
    let input = x.clone();
    let peer = move |threads: Threads, out: &mut [f32]| {
        let rows = host(&input).as_chunks::<WIDTH>().0;
        threads.chunks(out, 1, |i, median| {
            let mut row = rows[i];
            median[0] = *row.select_nth_unstable_by(WIDTH / 2, f32::total_cmp).1;
        });
    };
    race([rows, 0], 0.0, move || program.call(&x), peer)
}
