//! Cascade summation: the loops that keep a fold of floats accurate.
//!
//! A term loses a little at each combination that it passes through, so no total may be carried
//! along a whole block. The block is cut into spans, those into shorter ones, and each span is
//! folded on its own before its total joins those of its neighbours. Up to 2^25 terms, every
//! schedule keeps a term's path below 335 combinations, which for `f32` is an error of 2e-5.

use std::ops::Range;

use super::Loops;
use super::batch::{BATCH_BYTES, Turn};
use crate::build::Val;
use crate::ir::Type;
use crate::kernel::LeftTotal;

/// The parts of a span. A processor still overlaps the latencies of neighbouring chains of this length.
pub(super) const CHAIN: u32 = 32;

/// Gives the total of some columns, given the totals to their left, the nearest first.
pub(super) type Leaf<'l, 'b> = &'l dyn Fn(Range<Val<'b>>, &[LeftTotal<'b>]) -> Vec<Val<'b>>;

impl<'b> Loops<'b> {
    /// The lengths of the spans in a block, shortest first, for a loop that takes `step` columns at a time.
    pub(super) fn spans(self, step: u32) -> Vec<u32> {
        let is_needed = |&span: &u32| self.kernel.rounds() && u64::from(span) < self.block_len;
        std::iter::successors(Some(step * CHAIN), |span| Some(span * CHAIN)).take_while(is_needed).collect()
    }

    /// The total of some columns, from those of the shortest of `spans`. There must be a column, or an `identity`.
    pub(super) fn cascade(
        self,
        columns: Range<Val<'b>>,
        spans: &[u32],
        identity: Option<&[Val<'b>]>,
        lefts: &[LeftTotal<'b>],
        leaf: Leaf<'_, 'b>,
    ) -> Vec<Val<'b>> {
        let Some((&span, shorter)) = spans.split_last() else { return leaf(columns, lefts) };
        let init = identity.map_or_else(|| self.zeros(), <[_]>::to_vec);
        self.by_steps(columns.clone(), span, &init, |first, total| {
            let exists = if identity.is_some() { self.b.bool(true) } else { first.differs(columns.start) };
            self.join(LeftTotal { exists, total: total.to_vec() }, lefts, |lefts| {
                self.cascade(first..columns.end.min(first + span), shorter, identity, lefts, leaf)
            })
        })
    }

    /// `left`, combined with the total that `part` gives when it has `left` before the other `lefts`.
    fn join(
        self,
        left: LeftTotal<'b>,
        lefts: &[LeftTotal<'b>],
        part: impl FnOnce(&[LeftTotal<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let lefts = [&[left], lefts].concat();
        self.kernel.prepend(self.b, &lefts[..1], &part(&lefts))
    }

    /// A total that stands in until there is one.
    pub(super) fn zeros(self) -> Vec<Val<'b>> {
        self.kernel.outputs().skip(self.kernel.stored).map(|ty| self.b.int(ty, 0)).collect()
    }

    /// The totals that go in front of each result of the block that starts at `column`, if it is nested.
    pub(super) fn carries(self, row: Val<'b>, column: Val<'b>) -> Vec<LeftTotal<'b>> {
        match self.kernel.is_running() && self.kernel.is_nested() {
            true => self.kernel.carries(column, &self.kernel.element(self.b, self.place(row, column))),
            false => Vec::new(),
        }
    }

    /// Folds a block in order. A nested scan has the same loops in both its parts, and stores its results here.
    pub(super) fn fold_by_cascade(self, row: Val<'b>, block: Range<Val<'b>>) -> Vec<Val<'b>> {
        let (b, kernel) = (self.b, self.kernel);
        let carries = self.carries(row, block.start);
        // A batch holds whole chains.
        let total_bytes = self.zeros().iter().map(|zero| Type::bytes(zero.ty())).sum::<u32>();
        let bytes = BATCH_BYTES.max(CHAIN * total_bytes.next_power_of_two());
        let total = self.cascade(block.clone(), &self.spans(CHAIN), None, &carries, &|span, lefts| {
            self.in_batches(row, span.clone(), bytes, &self.zeros(), |cells, batch, total| {
                self.by_steps(batch.clone(), CHAIN, total, |first, total| {
                    let left = LeftTotal { exists: first.differs(span.start), total: total.to_vec() };
                    let places = first - batch.start..batch.end.min(first + CHAIN) - batch.start;
                    self.join(left, lefts, |lefts| {
                        let absorb = |Turn { index, .. }, total: &[Val<'b>]| {
                            let total = kernel.combine(b, total, &cells.get(index));
                            let total = self.observe(&total, row, batch.start + index);
                            if kernel.is_running() {
                                cells.put(index, &total);
                            }
                            total
                        };
                        let total =
                            self.unrolled(places.start + 1..places.end, &cells.get(places.start), absorb);
                        if kernel.is_running() {
                            self.fill(places.clone(), |k| {
                                let (column, result) =
                                    (batch.start + k, kernel.prepend(b, lefts, &cells.get(k)));
                                self.store(
                                    0,
                                    self.place(row, column).position,
                                    &self.observe(&result, row, column),
                                );
                            });
                        }
                        total
                    })
                })
            })
        });
        self.observe(&total, row, block.end)
    }
}
