//! The sizes and factors of one pass of a transform.
//!
//! The first pass sees a row of the array as a matrix with `len` rows, transforms its columns, and
//! leaves `len` shorter transforms to be done. It writes them side by side, a *strip* of one for
//! each lane, so that the later passes do to whole vectors what a scalar transform does to numbers.
//! A *block* is the columns of one vector, and a tile is a few blocks. Where the lanes do not divide
//! a count, the last block or strip overlaps the one before, and both write the same.
//!
//! Columns of a matrix that lie side by side are strips as they are, so they take only later passes.

use std::ops::{Add, Div};

use crate::build::Val;
use crate::target::{Isa, Target};
use crate::transform::Request;
use crate::transform::layout::Layout;
use crate::transform::roots::{Factors, Roots, Table};

/// A tile takes runs of this many bytes from the array, so as not to waste what the cache fetches.
const RUN_BYTES: u64 = 256;
const TILE_BYTES: u64 = 128 << 10;
/// A row of a batch up to this size is one tile, which is read from start to end.
const SWEPT_BYTES: u64 = 64 << 10;

/// A pass, with its factors.
pub struct Pass<'r> {
    pub roots: &'r Roots,
    pub lanes: u64,
    pub radices: Vec<u64>,
    /// The length of its columns.
    pub len: u64,
    /// The length of the first pass if that has its lanes along a row, and otherwise 1.
    pub first_len: u64,
    /// The product of the lengths of the passes between the first and this one.
    pub stride: u64,
    pub blocks: u64,
    /// The twiddles of each stage after the first.
    pub stage_factors: Vec<Factors>,
    pub role: Role,
    /// Whether its lanes are rows of the batch.
    pub is_across: bool,
    /// If a strip is too long for the cache, it has an element of padding after every so many.
    period: Option<u64>,
    /// Whether a tile prefetches the elements of the strips that the next tile will read.
    pub prefetches: bool,
}

/// Where a pass is in its FFT, with the twiddles that it applies to its results.
pub enum Role {
    /// The only pass. In an inverse FFT it multiplies by `1 / len`.
    Only(Option<Factors>),
    /// The twiddle of a block is `near[block % period] * far[block / period]`, which keeps both tables small.
    First {
        near: Factors,
        period: u64,
        far: Option<Factors>,
    },
    Middle(Factors),
    Last,
}

/// The passes of a transform. `divides` if its results are to be divided by its length.
pub fn passes<'r>(
    roots: &'r Roots,
    layout: &Layout,
    (divides, request): (bool, &Request),
    table: &mut Table,
    target: &Target,
) -> Vec<Pass<'r>> {
    let (lanes, lens) = (
        layout.lanes[0],
        Vec::from_iter(layout.passes.iter().map(|radices| radices.iter().product::<u64>())),
    );
    let (word, words) = roots.arithmetic().words();
    let (vector_bytes, last) = (u64::from(word.bytes()) * words as u64 * lanes, lens.len() - 1);
    let is_across = last == 0 || request.side_by_side.is_some();
    let first_len = if is_across { 1 } else { lens[0] };
    let period = (is_across && last > 0).then_some(lens[0]);
    let pass = |(number, radices): (usize, &Vec<u64>)| {
        let (len, stride) = (lens[number], (lens[..number].iter().product::<u64>() / first_len).max(1));
        let block_count = if number == 0 { roots.len / len } else { lens[0] }.div_ceil(lanes);
        let role = match number {
            0 if last == 0 => Role::Only(divides.then(|| table.add(1, 1, |_, _| roots.factor(0, true)))),
            0 if !is_across => {
                let whole_bytes = roots.len * u64::from(word.bytes()) * roots.factor(0, false).len() as u64;
                // A second multiplication is cheaper than loading a table that the cache cannot keep.
                let is_whole = whole_bytes <= target.cache_bytes;
                let is_ragged = !(roots.len / len).is_multiple_of(lanes);
                let period = if is_whole {
                    block_count
                } else if is_ragged {
                    1
                } else {
                    1 << (block_count / lanes).max(1).isqrt().ilog2()
                };
                let column = |block: u64| (block * lanes).min((roots.len / len).saturating_sub(lanes));
                let near = table.add(period * len, lanes, |row, lane| {
                    roots.factor(row % len * (column(row / len) + lane), divides)
                });
                let far = (period < block_count).then(|| {
                    table.add(block_count.div_ceil(period) * len, 1, |row, _| {
                        roots.factor(row % len * column(row / len * period), false)
                    })
                });
                Role::First { near, period, far }
            }
            _ if number == last => Role::Last,
            _ => {
                let step = first_len * stride;
                Role::Middle(table.add(roots.len / step, 1, |row, _| {
                    roots.factor(row % len * (row / len) * step, divides && number == 0)
                }))
            }
        };
        let mut span = radices[0];
        let stage = |&radix: &u64| {
            let (rows, step) = (span * (radix - 1), roots.len / (span * radix));
            span *= radix;
            table.add(rows, 1, |row, _| {
                roots.factor(row / (radix - 1) * (row % (radix - 1) + 1) * step, false)
            })
        };
        let stage_factors = radices[1..].iter().map(stage).collect();
        let has_runs = matches!(role, Role::First { .. } | Role::Last);
        let most_blocks = match has_runs {
            // A row that is read in one sweep is prefetched.
            true if request.is_batch && vector_bytes * len * block_count <= SWEPT_BYTES => block_count,
            true => (RUN_BYTES / vector_bytes).min(TILE_BYTES / (vector_bytes * len)).min(block_count / 4),
            false => 1,
        };
        let blocks = (1..=most_blocks).rfind(|&blocks| block_count.is_multiple_of(blocks)).unwrap_or(1);
        let blocks = request.side_by_side.map_or(blocks, |columns| columns / lanes);
        Pass {
            roots,
            lanes,
            radices: radices.clone(),
            len,
            first_len,
            stride,
            blocks,
            stage_factors,
            role,
            is_across,
            period,
            prefetches: period.is_some() && lanes > 1 && target.isa() >= Isa::Avx2,
        }
    };
    layout.passes.iter().enumerate().map(pass).collect()
}

impl Pass<'_> {
    /// The index of the first lane of a block or a strip, among `count`. The last one moves back to end at
    /// `count`.
    pub fn first_lane<'b>(&self, number: Val<'b>, count: u64) -> Val<'b> {
        let first = number * self.lanes;
        if count.is_multiple_of(self.lanes) { first } else { first.min(count.saturating_sub(self.lanes)) }
    }

    /// The length of a strip, and the columns of the first pass.
    pub fn strip_len(&self) -> u64 {
        self.roots.len / self.first_len
    }

    pub fn strips(&self) -> u64 {
        if self.is_across { self.blocks } else { self.first_len.div_ceil(self.lanes) }
    }

    /// The place of an element in a strip. The spaces keep the terms of a column from sharing sets of the cache.
    pub fn spaced<T: Copy + Add<Output = T> + Div<u64, Output = T>>(&self, element: T) -> T {
        self.period.map_or(element, |period| element + element / period)
    }

    pub fn vector_words(&self) -> u64 {
        self.roots.arithmetic().words().1 as u64 * self.lanes
    }

    /// The words from one strip to the next. A spare vector keeps them from sharing sets of the cache.
    pub fn strip_words(&self) -> u64 {
        self.spaced(self.strip_len()).max(self.lanes) * self.vector_words() + self.lanes
    }

    /// The words that the strips of the rows of a tile take.
    pub fn row_words(&self) -> u64 {
        self.strips() * self.strip_words()
    }

    /// The rows of the batch that a tile has.
    pub fn rows_per_tile(&self) -> u64 {
        if self.is_across { self.blocks * self.lanes } else { 1 }
    }

    /// The tiles of that many rows.
    pub fn tiles(&self) -> u64 {
        match self.role {
            Role::First { .. } => self.strip_len().div_ceil(self.lanes) / self.blocks,
            _ => self.strips() / self.blocks * (self.strip_len() / self.len),
        }
    }

    /// About how many operations a tile takes.
    pub fn cost(&self) -> u64 {
        let words = self.roots.arithmetic().words().1 as u64;
        self.blocks * self.lanes * self.len * u64::from(self.len.ilog2() + 2) * (4 + 2 * words * words)
    }

    /// The words from one plane of a tile to the next, with padding for the same reason. A plane has one word
    /// of each number of a block.
    pub fn plane(&self) -> u64 {
        let len = if matches!(self.role, Role::First { .. }) { self.len.max(self.lanes) } else { self.len };
        (len + (64 / (self.lanes * 4)).max(1)) * self.lanes
    }

    /// The words of scratch space that a tile takes.
    pub fn scratch_words(&self) -> u64 {
        self.blocks * self.roots.arithmetic().words().1 as u64 * self.plane()
    }
}
