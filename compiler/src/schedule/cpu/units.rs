//! Cuts the axes of a kernel into the units that threads share.
//!
//! The units form a grid, in row-major order. A thread's range of them is walked in rectangles of the
//! last two dimensions, so that a nest can order and tile those two as it likes.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::loops::Loops;
use crate::build::Val;
use crate::ir::Type;
use crate::kernel::{Kernel, Size};

/// About the most positions in a rectangle of several rows, so that it stays in the cache.
const RECTANGLE: u64 = 4096;

/// What the units of a kernel are.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Units {
    /// Each position is a unit.
    Positions,
    /// Tiles along some dimensions, and the positions that each element of a tile stands for.
    Tiles(SmallVec<[Side; 4]>, u64),
    /// The blocks of its one row. This argument is their length.
    Scatter(usize),
    /// A single unit, which is a whole loop over arrays. It updates them in place, so it cannot run again to
    /// diagnose a fault.
    Serial,
}

/// One dimension of a grid of tiles.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Side {
    pub(super) axis: Option<usize>,
    /// The argument that is its extent.
    pub(super) extent: usize,
    pub(super) tile: u64,
}

impl Units {
    /// Their number in a launch, and the most positions in one.
    #[inline]
    pub fn count(&self, arguments: &[u64]) -> (u64, u64) {
        let side = |(count, len): (u64, u64), extent: u64, tile: u64| match tile {
            1 => (count * extent, len),
            _ if extent <= tile => (count, len * extent.max(1)),
            _ => (count * extent.div_ceil(tile), len * tile),
        };
        match *self {
            Units::Positions => (arguments[Kernel::ROWS] * arguments[Kernel::COLUMNS], 1),
            Units::Tiles(ref dimensions, len) => dimensions
                .iter()
                .fold((1, len), |so_far, &Side { extent, tile, .. }| side(so_far, arguments[extent], tile)),
            Units::Serial => (1, 1),
            Units::Scatter(tile) => {
                let (len, tile) = (arguments[Kernel::COLUMNS], arguments[tile]);
                (len.div_ceil(tile).max(1), len.clamp(1, tile))
            }
        }
    }

    /// The units of a kernel that scatters.
    pub(super) fn of_scatter(kernel: &Kernel) -> Self {
        Units::Scatter(Size::BlockLen.of(kernel))
    }
}

/// One dimension of the grid of units.
#[derive(Clone, Copy)]
pub(super) struct Dimension {
    /// `None` for the columns of a fold, where even an empty row has one block.
    pub axis: Option<usize>,
    pub tile: u64,
}

impl Dimension {
    /// A unit for each coordinate along an axis.
    pub fn along(axis: usize) -> Self {
        Self { axis: Some(axis), tile: 1 }
    }

    /// A unit for each `tile` coordinates.
    pub fn tiled(axis: usize, tile: u64) -> Self {
        Self { axis: Some(axis), tile }
    }
}

impl<'b> Loops<'b> {
    /// A dimension for each of the first `count` axes that is neither unrolled nor one of `others`.
    pub fn outer_dimensions(self, count: usize, others: &[usize]) -> Vec<Dimension> {
        let is_outer = |axis: &usize| !self.schedule.unrolled.has(*axis) && !others.contains(axis);
        (0..count).filter(is_outer).map(Dimension::along).collect()
    }

    /// The blocks of a fold.
    pub fn block_dimension(self) -> Dimension {
        Dimension { axis: None, tile: self.model.block_len }
    }

    fn argument(self, dimension: Dimension) -> usize {
        dimension.axis.map_or(Kernel::COLUMNS, |axis| self.kernel.axes.extents[axis])
    }

    /// The coordinates that some units along a dimension have.
    pub fn span(self, dimension: Dimension, units: &Range<Val<'b>>) -> Range<Val<'b>> {
        let extent = self.model.variant.extent(self.b, self.argument(dimension));
        match dimension.tile {
            1 => units.clone(),
            tile => units.start * tile..(units.end * tile).min(extent),
        }
    }

    /// Calls `effects` with the range of units along each dimension, for each rectangle in a range of
    /// units. Each element of a tile stands for `len` positions.
    pub fn in_rectangles(
        mut self,
        units: Range<Val<'b>>,
        dimensions: &[Dimension],
        len: u64,
        effects: impl FnOnce(Self, &[Range<Val<'b>>]),
    ) -> Units {
        let (b, zero, one) = (self.b, self.index(0), self.index(1));
        let count = |&dimension: &Dimension| match (dimension.axis, dimension.tile) {
            (None, _) => self.blocks(),
            (Some(axis), tile) => (self.extent(axis) + (tile - 1)) / tile,
        };
        // A dimension of one unit needs no counter. A rectangle needs two, so the counters are padded with
        // ones.
        let (counted, mut counts): (Vec<usize>, Vec<Val>) =
            dimensions.iter().map(count).enumerate().filter(|&(_, count)| count != one).unzip();
        let padding = 2usize.saturating_sub(counts.len());
        counts.splice(..0, vec![one; padding]);
        let last = counts.len() - 1;
        let ranges = |counters: &[Range<Val<'b>>]| {
            let place = |k| counted.iter().position(|&number| number == k);
            Vec::from_iter(
                (0..dimensions.len())
                    .map(|k| place(k).map_or(zero..one, |at| counters[padding + at].clone())),
            )
        };
        let mut first = vec![units.start; counts.len()];
        for k in (1..counts.len()).rev().take_while(|&k| k > padding) {
            (first[k - 1], first[k]) = (first[k] / counts[k], first[k] % counts[k]);
        }
        first[..padding].fill(zero);
        self.origin =
            self.first_position(dimensions, &ranges(&Vec::from_iter(first.iter().map(|&at| at..at))));
        let side = |&each: &Dimension| Side { axis: each.axis, extent: self.argument(each), tile: each.tile };
        let tiles = Units::Tiles(dimensions.iter().map(side).collect(), len);
        if padding > 0 {
            effects(self, &ranges(&[zero..one, units]));
            return tiles;
        }
        let width = counts[last];
        let most_rows = (self.index(RECTANGLE / len / dimensions[counted[last]].tile) / width).max(1);
        first.push(units.end - units.start);
        b.repeat(
            &first,
            |state| state[last + 1].gt(0),
            |state| {
                let (row, column, left) = (state[last - 1], state[last], state[last + 1]);
                let columns = (width - column).min(left);
                let rows = columns
                    .equals(width)
                    .select((left / width).min(counts[last - 1] - row).min(most_rows), 1);
                let mut counters = Vec::from_iter(state[..last - 1].iter().map(|&at| at..at + 1));
                counters.extend([row..row + rows, column..column + columns]);
                effects(self, &ranges(&counters));
                let (mut next, mut carry) = (state.to_vec(), columns);
                for k in (0..=last).rev() {
                    let wraps = (state[k] + carry).equals(counts[k]);
                    next[k] = (!wraps).select(state[k] + carry, 0);
                    carry = if k == last { wraps.select(rows, 0) } else { wraps.cast(Type::U64) };
                }
                next[last + 1] = left - rows * columns;
                next
            },
        );
        tiles
    }

    /// The first position of some units, in the row-major order of rows and columns.
    fn first_position(mut self, dimensions: &[Dimension], units: &[Range<Val<'b>>]) -> Val<'b> {
        let mut column = None;
        self.coords.fill(Some(self.b.int(Type::U64, 0)));
        for (dimension, units) in dimensions.iter().zip(units) {
            *dimension.axis.map_or(&mut column, |axis| &mut self.coords[axis]) =
                Some(units.start * dimension.tile);
        }
        self.row() * self.columns() + column.unwrap_or_else(|| self.column())
    }

    /// Calls `effects` for each unit in these ranges. It gets the loop nest with the coordinate of each
    /// untiled dimension fixed, and the range of coordinates along each tiled one.
    pub fn each_unit(
        self,
        dimensions: &[Dimension],
        units: &[Range<Val<'b>>],
        spans: &[Range<Val<'b>>],
        effects: &dyn Fn(Self, &[Range<Val<'b>>]),
    ) {
        let Some((&dimension, later)) = dimensions.split_first() else { return effects(self, spans) };
        self.in_turn(units[0].clone(), |unit| match dimension {
            Dimension { axis: Some(axis), tile: 1 } => {
                self.at(axis, unit).each_unit(later, &units[1..], spans, effects)
            }
            _ => self.each_unit(
                later,
                &units[1..],
                &[spans, &[self.span(dimension, &(unit..unit + 1))]].concat(),
                effects,
            ),
        });
    }
}
