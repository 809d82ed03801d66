//! The loops of a kernel whose rows are too short to fill vectors, or to repay a loop each.
//!
//! Lanes run across the rows of a fold, and along the positions of a map.

use std::ops::Range;

use super::Loops;
use crate::build::Val;
use crate::ir::{Func, LoopKind};
use crate::kernel::{Kernel, Rows};
use crate::target::Target;

/// Rows up to this length may be compiled for it, as those of points and pixels are written by hand.
const MOST_EXACT: u64 = 24;
/// The most operations in an unrolled row.
const MOST_UNROLLED_SIZE: usize = 600;
/// The most operations in a step that costs less than a gather of its operands.
const LIGHT: usize = 24;
/// The most operations in a combiner that scalar code keeps up with.
const LIGHT_COMBINER: usize = 2;
/// The most floats that are combined one after the other, where they may be the totals of blocks.
const SPAN: u32 = 64;

/// The launches of one kernel that are run across their rows.
#[derive(Debug, Clone, Copy)]
pub struct ShortRows {
    least_positions: u64,
    most_columns: u64,
    most_exact: u64,
}

impl ShortRows {
    /// Those of a kernel whose folds go in blocks of `block_len`.
    pub fn of(kernel: &Kernel, block_len: u64, target: &Target) -> Self {
        let size = kernel.funcs().map(Func::size).sum::<usize>();
        let unrolled = MOST_EXACT.min((MOST_UNROLLED_SIZE / size) as u64);
        let [most_exact, most_inexact] = match () {
            _ if target.gpu().is_some() || kernel.spread.is_some() || kernel.combiner_loops() => [0, 0],
            _ if kernel.folds.is_empty() && !kernel.needs_rows() => [0, 0],
            _ if kernel.folds.is_empty() && kernel.is_worth_tiling() => [15, 0],
            _ if kernel.folds.is_empty() => [7, 0],
            _ if kernel.stored > 0 => [unrolled.min(5), if kernel.commutes() { 15 } else { 256 }],
            _ if kernel.slides_across_rows() => [unrolled.min(4), 1024],
            _ if kernel.commutes() => [unrolled, 15],
            _ => [unrolled, 256],
        };
        Self {
            least_positions: target.worth_a_variant,
            most_columns: most_exact.max(most_inexact).min(block_len),
            most_exact,
        }
    }

    /// What a launch may assume of its rows.
    #[inline]
    pub fn rows(&self, arguments: &[u64]) -> Rows {
        let (rows, columns) = (arguments[Kernel::ROWS], arguments[Kernel::COLUMNS]);
        match columns {
            _ if columns > self.most_columns || rows * columns < self.least_positions => Rows::Any,
            _ if columns <= self.most_exact => Rows::Exactly(columns as u8),
            _ => Rows::Short,
        }
    }
}

impl<'b> Loops<'b> {
    pub(super) fn map_short_rows(self, positions: Range<Val<'b>>) {
        self.fill(positions, |position| {
            let position = position.assume_at_most(self.most);
            self.visit(position / self.columns, position % self.columns);
        });
    }

    /// Each row is one block, and not empty.
    pub(super) fn fold_short_rows(mut self, rows: Range<Val<'b>>) {
        let (b, kernel, columns) = (self.b, self.kernel, self.columns);
        self.origin = rows.start * columns;
        let is_light = kernel.element.cost() <= LIGHT
            && kernel.folds.iter().map(|fold| fold.combine.cost()).sum::<usize>() <= LIGHT_COMBINER;
        let gains_lanes = columns.constant().is_some() || kernel.slides_across_rows() || !is_light;
        self.for_each(if gains_lanes { LoopKind::Repeatable } else { LoopKind::Bounded }, rows, |row| {
            let keep = |column, total: Vec<Val<'b>>| {
                if kernel.is_running() {
                    self.store(0, self.place(row, column).position, &total);
                }
                total
            };
            let absorb = |column, total: &[Val<'b>]| {
                let total = kernel.combine(b, total, &self.visit(row, column).0);
                keep(column, self.observe(&total, row, column))
            };
            let chain = |Range { start, end }: Range<Val<'b>>| {
                let first = keep(start, self.visit(row, start).0);
                match columns.constant() {
                    Some(len) => (1..len).fold(first, |total, column| absorb(row.like(column), &total)),
                    None if gains_lanes => b.count(LoopKind::Bounded, start + 1..end, &first, absorb),
                    None => self.unrolled(start + 1..end, &first, |turn, total| absorb(turn.index, total)),
                }
            };
            // A kernel that also stores has whole rows of at most 256 columns, which may be one chain.
            let needs_spans = kernel.rounds() && columns.constant().is_none() && kernel.stored == 0;
            let spans: &[u32] = if needs_spans { &[SPAN] } else { &[] };
            let total = self.cascade(row.like(0)..columns, spans, None, &[], &|span, _| chain(span));
            self.store(
                kernel.stored,
                row,
                &self.observe(&kernel.finish(b, &total, b.bool(false)), row, columns),
            );
        });
    }
}
