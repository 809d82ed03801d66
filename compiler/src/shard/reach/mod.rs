//! Finds the parts of some arrays that a closure reads for a block of its coordinates. It runs on the host at
//! each call, since only then are the extents known.
//!
//! The index arithmetic is evaluated on sets of intervals. Bisecting the sharded axis finds the *interior*:
//! the longest range whose reads all stay within this process's own rows. What comes before that and what
//! comes after it each get a window, which for a stencil is its halo.

mod evaluate;
mod sets;
mod slice;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::indices::Indices;
use crate::ir::{Block, Func, Value};
use evaluate::Evaluation;
use sets::{Set, cyclic_hull, hull, within};

/// The budget of one bisection. It is enough to find a few edges along an axis of any length.
const MOST_EVALUATIONS: usize = 512;

/// Some reads that are served together.
pub(super) struct Window {
    pub rank: usize,
    /// Whether their rows follow the sharded axis. They then take whole rows, and have a window on each side.
    pub is_halo: bool,
}

/// The index arithmetic of a closure, as a function that the host evaluates.
///
/// Its arguments are a range for each coordinate; then for each window the range of this process's rows and
/// the extents; and then the scalars that the closure reads.
///
/// Its results are the start and the end of the interior, counted within the block; and then for each window
/// a range along each axis or, for a halo, a range of rows on each side.
pub struct Reach {
    func: Arc<Func>,
    /// Only the statements that the indices need.
    body: Block,
    rank: usize,
    axis: Option<usize>,
    windows: Vec<Window>,
    reads: FxHashMap<Value, usize>,
    /// The slots of the scalars that the closure reads, in order.
    pub(super) scalars: Vec<u32>,
}

/// A range of the sharded axis that is not bisected further, and for each window the indices that it reads
/// along each axis.
struct Leaf {
    range: Range<u64>,
    is_inside: bool,
    indices: Vec<Vec<Set>>,
}

impl Reach {
    /// `reads` has the window of each read that has one.
    pub(super) fn new(
        (func, indices): (&Arc<Func>, &Indices),
        (rank, axis): (usize, Option<usize>),
        windows: Vec<Window>,
        reads: FxHashMap<Value, usize>,
    ) -> Self {
        let (body, scalars) = slice::for_indices(func, indices, &reads);
        Self { func: func.clone(), body, rank, axis, windows, reads, scalars }
    }

    /// Its results for these arguments.
    pub fn evaluate(&self, mut arguments: &[u64]) -> Vec<u64> {
        let mut take = |count: usize| arguments.split_off(..count).expect("there are enough arguments");
        let block = Vec::from_iter(take(2 * self.rank).chunks(2).map(|span| span[0]..span[0] + span[1]));
        let arrays = Vec::from_iter(self.windows.iter().map(|window| take(2 + window.rank)));
        let leaves = self.leaves(&block, &arrays, arguments);

        let runs = leaves.chunk_by(|a, b| a.is_inside == b.is_inside).filter(|run| run[0].is_inside);
        let first = self.axis.map_or(0, |axis| block[axis].start);
        let runs = runs.map(|run| run[0].range.start..run[run.len() - 1].range.end);
        let interior = runs.max_by_key(|run| run.end - run.start).unwrap_or(first..first);
        let mut results = vec![interior.start - first, interior.end - first];
        for (k, (window, array)) in self.windows.iter().zip(arrays).enumerate() {
            let read = |axis: usize, is_wanted: &dyn Fn(&Range<u64>) -> bool| {
                let leaves = leaves.iter().filter(|leaf| is_wanted(&leaf.range));
                within(leaves.flat_map(|leaf| &leaf.indices[k][axis]), array[2 + axis])
            };
            if window.is_halo {
                results.extend(cyclic_hull(&read(0, &|range| range.end <= interior.start), array[2]));
                results.extend(cyclic_hull(&read(0, &|range| range.start >= interior.end), array[2]));
            } else {
                results.extend((0..window.rank).flat_map(|axis| hull(&read(axis, &|_| true))));
            }
        }
        results
    }

    /// Bisects the sharded axis, and gives the ranges in order. The search is breadth first, so that one end
    /// cannot use up the budget.
    fn leaves(&self, block: &[Range<u64>], arrays: &[&[u64]], scalars: &[u64]) -> Vec<Leaf> {
        if block.iter().any(Range::is_empty) {
            return Vec::new();
        }
        let (mut leaves, mut budget) = (Vec::new(), (0..MOST_EVALUATIONS).step_by(2));
        let mut pending = VecDeque::from_iter([self.axis.map_or(0..1, |axis| block[axis].clone())]);
        let mut values = SecondaryMap::new();
        while let Some(range) = pending.pop_front() {
            let mut coords = block.to_vec();
            self.axis.into_iter().for_each(|axis| coords[axis] = range.clone());
            let indices = self.windows.iter().map(|window| vec![Set::new(); window.rank]).collect();
            let mut run =
                Evaluation { reach: self, coords, scalars, values: &mut values, indices, is_precise: true };
            run.block(&self.body);

            let (mut is_inside, mut is_outside) = (true, false);
            for ((_, indices), array) in
                self.windows.iter().zip(&run.indices).zip(arrays).filter(|own| own.0.0.is_halo)
            {
                let (start, end) = (i128::from(array[0]), i128::from(array[0] + array[1]));
                is_inside &= indices[0].iter().all(|rows| start <= rows.0 && rows.1 < end);
                is_outside |=
                    !indices[0].is_empty() && indices[0].iter().all(|rows| rows.1 < start || end <= rows.0);
            }
            let (is_settled, middle) =
                (is_inside || is_outside && run.is_precise, range.start.midpoint(range.end));
            if !is_settled && middle > range.start && budget.next().is_some() {
                pending.extend([range.start..middle, middle..range.end]);
            } else {
                leaves.push(Leaf { range, is_inside, indices: run.indices });
            }
        }
        leaves.sort_by_key(|leaf| leaf.range.start);
        leaves
    }
}
