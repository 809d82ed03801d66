//! The loops of a fold, and of the parts of a scan.

use std::ops::Range;

use super::Loops;
use super::batch::{BATCH_BYTES, Turn};
use super::strands::Strands;
use crate::build::Val;
use crate::ir::{Func, LoopKind, Type};

/// Up to this size, an ordered fold has a second loop, for what follows the first columns of a long block.
const MOST_SPLIT_SIZE: usize = 400;

/// The number of those columns in a scan, whose stores so stay aligned.
const FIRST_COLUMNS: u32 = 64;

impl<'b> Loops<'b> {
    pub(super) fn fold(mut self, units: Range<Val<'b>>, strands: Strands) {
        let Self { b, kernel, columns, block_len, .. } = self;
        let blocks = ((columns + (block_len - 1)) / block_len).max(1);
        let (row, first) = (units.start / blocks, units.start % blocks * block_len);
        self.origin = row * columns + first;
        b.count(LoopKind::Bounded, units, &[row, first], |unit, state| {
            let (row, first) = (state[0], state[1]);
            let block = first..columns.min(first + block_len);
            let (total, is_usable) = match kernel.identity(b) {
                Some(identity) => {
                    (self.fold_in_any_order(row, block.clone(), &identity, strands), b.bool(true))
                }
                None if self.needs_cascade() => (self.fold_by_cascade(row, block.clone()), b.bool(true)),
                None => self.fold_in_order(row, block.clone()),
            };
            let finished = || self.observe(&kernel.finish(b, &total, columns.equals(0)), row, block.end);
            self.store(
                kernel.stored,
                unit,
                &b.branch(blocks.equals(1) & is_usable, finished, || total.clone()),
            );
            let ends_row = block.end.equals(columns);
            vec![row + ends_row.cast(Type::U64), (!ends_row).select(block.end, 0)]
        });
    }

    fn fold_in_any_order(
        self,
        row: Val<'b>,
        block: Range<Val<'b>>,
        identity: &[Val<'b>],
        strands: Strands,
    ) -> Vec<Val<'b>> {
        let total = |loops: Self| {
            let absorb =
                |column, total: &[Val<'b>]| self.kernel.combine(self.b, total, &loops.visit(row, column).0);
            loops.fold_in_strands(block.clone(), identity, strands, &absorb)
        };
        let Some(interior) = self.interiors.first() else { return total(self) };
        let (inner, stretch) = self.inside(interior, row, block.clone());
        self.b.branch(
            (stretch.end - stretch.start).equals(block.end - block.start),
            || total(inner),
            || total(self),
        )
    }

    /// Whether an ordered fold has a second loop.
    fn is_split(self) -> bool {
        !self.kernel.combiner_loops() && self.kernel.funcs().map(Func::size).sum::<usize>() <= MOST_SPLIT_SIZE
    }

    /// Whether an ordered fold rounds, and gets neither a tree nor the short blocks of a combiner with a loop.
    fn needs_cascade(self) -> bool {
        let has_tree = !self.kernel.is_nested() && self.is_split() && self.suits_a_tree();
        self.kernel.rounds() && !self.kernel.combiner_loops() && !has_tree
    }

    /// Also gives whether the total may be handed to the combiner.
    fn fold_in_order(self, row: Val<'b>, block: Range<Val<'b>>) -> (Vec<Val<'b>>, Val<'b>) {
        let (b, kernel, first) = (self.b, self.kernel, block.start);
        // Only a loop can be led astray by the value that stands in for a fault.
        let usable = |is_sound| if kernel.combiner_loops() { is_sound } else { b.bool(true) };
        // Nothing is combined with the operands of the leading column.
        let (mut init, leading) = match kernel.is_running() && !kernel.is_nested() {
            true => (kernel.element(b, self.place(row, first))[..kernel.stored].to_vec(), first.like(0)),
            false => (self.zeros(), first),
        };
        let carries = self.carries(row, first);
        init.push(b.bool(true));
        let step = |column, is_leading: Val<'b>, state: &[Val<'b>]| {
            let (total, was_sound) = (&state[..state.len() - 1], state[state.len() - 1]);
            let (operands, is_sound) = self.visit(row, column);
            let is_sound = usable(was_sound & is_sound);
            let combined = || {
                let total = kernel.combine(b, total, &operands);
                [self.observe(&total, row, column), vec![usable(self.are_sound(&total))]].concat()
            };
            let next = b.branch(!is_leading & is_sound, combined, || [&operands[..], &[is_sound]].concat());
            if kernel.is_running() {
                // Where there is a carry, the totals were found from the same prefixes without a fault.
                let results = kernel.prepend(b, &carries, &next[..kernel.stored]);
                self.store(0, self.place(row, column).position, &self.observe(&results, row, column));
            }
            next
        };
        let is_split = self.is_split();
        let apart = if kernel.is_running() { FIRST_COLUMNS } else { 1 };
        let middle = if is_split { block.end.min(first.max(leading + apart)) } else { block.end };
        let mut total = b.count(LoopKind::Bounded, first..middle, &init, |column, state| {
            step(column, column.equals(leading), state)
        });
        let is_sound = total.pop().expect("the flag is the last state");
        (if is_split { self.fold_on(row, middle..block.end, &total) } else { total }, usable(is_sound))
    }

    /// Goes on from a total.
    fn fold_on(self, row: Val<'b>, columns: Range<Val<'b>>, total: &[Val<'b>]) -> Vec<Val<'b>> {
        let absorb = |column, total: &[Val<'b>], operands: &[Val<'b>]| {
            self.observe(&self.kernel.combine(self.b, total, operands), row, column)
        };
        if !self.kernel.is_running() && self.suits_a_tree() {
            return self.fold_by_tree(row, columns, total);
        }
        if !self.kernel.is_running() {
            return self
                .in_order(row, columns, total, |turn, operands, total| absorb(turn.index, total, operands));
        }
        // Vectors also store the results, since they can go past the cache.
        self.in_batches(row, columns, BATCH_BYTES, total, |cells, batch, total| {
            let places = row.like(0)..batch.end - batch.start;
            let total = self.unrolled(places.clone(), total, |Turn { index, .. }, total| {
                let total = absorb(batch.start + index, total, &cells.get(index));
                cells.put(index, &total);
                total
            });
            self.fill(places, |k| self.store(0, self.place(row, batch.start + k).position, &cells.get(k)));
            total
        })
    }
}
