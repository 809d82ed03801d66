//! The loops of a fold or a scan that must take the columns of a row in order, with any combiner.
//!
//! This is the fallback for combiners that do not commute. It picks a [cascade](super::cascade) where floats
//! need one, a [tree](super::tree) where vectors can combine, and otherwise a plain chain.

use std::ops::Range;

use super::batch::{BATCH_BYTES, Iteration};
use super::combiner::Combiner;
use super::loops::Loops;
use crate::build::Val;
use crate::ir::{Func, LoopKind};

/// A kernel up to this size is compiled twice: its first columns are peeled, so that the main loop need not
/// test for the first one.
const MOST_PEELED_SIZE: usize = 400;

/// The columns that a scan peels. This many keep the stores of its main loop aligned.
const FIRST_COLUMNS: u32 = 64;

impl<'b> Loops<'b> {
    /// The total of a block, and whether it is safe to combine further. It is not if it comes from a fault
    /// and the combiner has a loop.
    pub fn fold_in_order(self, block: Range<Val<'b>>) -> (Vec<Val<'b>>, Val<'b>) {
        if self.needs_cascade() {
            (self.fold_by_cascade(block), self.b.bool(true))
        } else {
            self.fold_in_a_chain(block)
        }
    }

    /// Whether the first columns of a block are peeled into a loop of their own.
    fn is_peeled(self) -> bool {
        !self.kernel.combiner_loops()
            && self.kernel.funcs().map(Func::size).sum::<usize>() <= MOST_PEELED_SIZE
    }

    /// Whether an ordered fold rounds, and gets neither a tree nor the short blocks of a combiner with a loop.
    fn needs_cascade(self) -> bool {
        let has_tree = !self.kernel.is_nested() && self.is_peeled() && self.suits_a_tree();
        self.kernel.rounds() && !self.kernel.combiner_loops() && !has_tree
    }

    fn fold_in_a_chain(self, block: Range<Val<'b>>) -> (Vec<Val<'b>>, Val<'b>) {
        let (b, kernel, first) = (self.b, self.kernel, block.start);
        // A fault leaves a dummy value, on which a user's loop might never end. Other combiners are harmless
        // on it.
        let usable = |is_sound| if kernel.combiner_loops() { is_sound } else { b.bool(true) };
        // The leading column has no total before it, so its operands become the total.
        let (mut init, leading) = match kernel.is_running() && !kernel.is_nested() {
            true => (self.element(first)[..kernel.stored].to_vec(), first.like(0)),
            false => (Combiner::plain(self).zeros(), first),
        };
        let carries = if kernel.is_nested() { Self::carries_of(&[self], first) } else { Vec::new() };
        init.push(b.bool(true));
        let step = |column, is_leading: Val<'b>, state: &[Val<'b>]| {
            let (total, was_sound) = (&state[..state.len() - 1], state[state.len() - 1]);
            let (operands, is_sound) = self.visit(column);
            let is_sound = usable(was_sound & is_sound);
            let combined = || {
                let total = kernel.combine(b, total, &operands);
                [self.observe(&total, column), vec![usable(self.are_sound(&total))]].concat()
            };
            let next = b.branch(!is_leading & is_sound, combined, || [&operands[..], &[is_sound]].concat());
            if kernel.is_running() {
                // This cannot loop on a dummy value: the first pass found the carries from the same prefixes,
                // with no fault.
                let results = kernel.prepend(b, &carries, &next[..kernel.stored]);
                self.store(0, self.position(column), &self.observe(&results, column));
            }
            next
        };
        let is_peeled = self.is_peeled();
        let apart = if kernel.is_running() { FIRST_COLUMNS } else { 1 };
        let middle = if is_peeled { block.end.min(first.max(leading + apart)) } else { block.end };
        let mut total = b.count(LoopKind::Bounded, first..middle, &init, |column, state| {
            step(column, column.equals(leading), state)
        });
        let is_sound = total.pop().expect("the flag is the last state");
        (if is_peeled { self.fold_on(middle..block.end, &total) } else { total }, usable(is_sound))
    }

    /// Folds or scans the columns after the peeled ones into `total`.
    fn fold_on(self, columns: Range<Val<'b>>, total: &[Val<'b>]) -> Vec<Val<'b>> {
        let absorb = |column, total: &[Val<'b>], operands: &[Val<'b>]| {
            self.observe(&self.kernel.combine(self.b, total, operands), column)
        };
        if !self.kernel.is_running() && self.suits_a_tree() {
            return self.fold_by_tree(columns, total);
        }
        if !self.kernel.is_running() {
            return self.in_order(columns, total, |iteration, operands, total| {
                absorb(iteration.index, total, operands)
            });
        }
        // The results go through scratch space too, so that vectors can write them with non-temporal stores.
        self.in_batches(columns, BATCH_BYTES, total, |cells, batch, total| {
            let places = self.index(0)..batch.end - batch.start;
            let total = self.unrolled(places.clone(), total, |Iteration { index, .. }, total| {
                let total = absorb(batch.start + index, total, &cells.get(index));
                cells.put(index, &total);
                total
            });
            self.fill(places, |k| self.store(0, self.position(batch.start + k), &cells.get(k)));
            total
        })
    }
}
