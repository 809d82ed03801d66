//! Cascade summation: the loops that keep a fold of floats accurate.
//!
//! A term loses a little at each combination that it passes through, so no total may be carried
//! along a whole block. The block is cut into spans, those into shorter ones, and each span is
//! folded on its own before its total joins those of its neighbours. Up to 2^25 terms, every
//! schedule keeps a term's path below 335 combinations, which for `f32` is an error of 2e-5.

use std::ops::Range;

use super::batch::{BATCH_BYTES, Iteration};
use super::combiner::Combiner;
use super::loops::Loops;
use crate::build::Val;
use crate::kernel::LeftTotal;

/// The number of parts in a span, which are combined one after the other. Chains this short still overlap in
/// an out-of-order processor.
pub(super) const CHAIN: u32 = 32;

/// Gives the total of some columns, given the totals to their left, the nearest first.
pub(super) type Leaf<'l, 'b> = &'l dyn Fn(Range<Val<'b>>, &[LeftTotal<'b>]) -> Vec<Val<'b>>;

impl<'b> Loops<'b> {
    /// The lengths of the spans in a block, shortest first, for a loop that takes `step` columns at a time.
    pub fn spans(self, step: u32) -> Vec<u32> {
        let is_needed = |&span: &u32| self.kernel.rounds() && u64::from(span) < self.model.block_len;
        std::iter::successors(Some(step * CHAIN), |span| Some(span * CHAIN)).take_while(is_needed).collect()
    }

    /// The total of some columns. They are cut into nested `spans`, and `leaf` folds each of the shortest.
    /// There must be a column, or an `identity`.
    pub fn cascade(
        self,
        combiner: Combiner<'b>,
        columns: Range<Val<'b>>,
        spans: &[u32],
        identity: Option<&[Val<'b>]>,
        lefts: &[LeftTotal<'b>],
        leaf: Leaf<'_, 'b>,
    ) -> Vec<Val<'b>> {
        let Some((&span, shorter)) = spans.split_last() else { return leaf(columns, lefts) };
        let init = identity.map_or_else(|| combiner.zeros(), <[_]>::to_vec);
        self.by_steps(columns.clone(), span, &init, |first, total| {
            let exists = if identity.is_some() { self.b.bool(true) } else { first.differs(columns.start) };
            Self::join(combiner, LeftTotal { exists, total: total.to_vec() }, lefts, |lefts| {
                self.cascade(combiner, first..columns.end.min(first + span), shorter, identity, lefts, leaf)
            })
        })
    }

    /// Folds the next `part` of a span, and combines `left`, the total so far, with it. `part` gets `left`
    /// followed by `lefts`, which a scan needs for its results.
    fn join(
        combiner: Combiner<'b>,
        left: LeftTotal<'b>,
        lefts: &[LeftTotal<'b>],
        part: impl FnOnce(&[LeftTotal<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let lefts = [&[left], lefts].concat();
        combiner.prepend(&lefts[..1], &part(&lefts))
    }

    /// The totals that go in front of each result of the block that starts at `column`, in each of some rows.
    pub fn carries_of(rows: &[Self], column: Val<'b>) -> Vec<LeftTotal<'b>> {
        let kernel = rows[0].kernel;
        let of_row = |row: &Self| match kernel.is_nested() {
            _ if !kernel.is_running() => Vec::new(),
            true => kernel.carries(column, &row.element(column)),
            false => vec![LeftTotal {
                exists: column.differs(0),
                total: row.element(column)[..kernel.stored].to_vec(),
            }],
        };
        let mut carries = of_row(&rows[0]);
        for row in &rows[1..] {
            carries.iter_mut().zip(of_row(row)).for_each(|(all, own)| all.total.extend(own.total));
        }
        carries
    }

    /// If this is the pass of a scan that stores, stores the result of each row in a column: `prefix` with
    /// `lefts` combined in front of it.
    pub fn store_prefixes(
        rows: &[Self],
        combiner: Combiner<'b>,
        column: Val<'b>,
        lefts: &[LeftTotal<'b>],
        prefix: &[Val<'b>],
    ) {
        if rows[0].kernel.is_running() {
            for (row, results) in rows.iter().zip(combiner.prepend(lefts, prefix).chunks(combiner.width())) {
                row.store(0, row.position(column), &row.observe(results, column));
            }
        }
    }

    /// Folds a block in order, as a cascade. Both passes of a nested scan use these loops so that they round
    /// alike, and the second stores its results here.
    pub fn fold_by_cascade(self, block: Range<Val<'b>>) -> Vec<Val<'b>> {
        let (b, kernel) = (self.b, self.kernel);
        let (combiner, carries) = (Combiner::plain(self), Self::carries_of(&[self], block.start));
        // A batch holds whole chains.
        let total_bytes = combiner.zeros().iter().map(|zero| zero.ty().bytes()).sum::<u32>();
        let bytes = BATCH_BYTES.max(CHAIN * total_bytes.next_power_of_two());
        let total =
            self.cascade(combiner, block.clone(), &self.spans(CHAIN), None, &carries, &|span, lefts| {
                self.in_batches(span.clone(), bytes, &combiner.zeros(), |cells, batch, total| {
                    self.by_steps(batch.clone(), CHAIN, total, |first, total| {
                        let left = LeftTotal { exists: first.differs(span.start), total: total.to_vec() };
                        let places = first - batch.start..batch.end.min(first + CHAIN) - batch.start;
                        Self::join(combiner, left, lefts, |lefts| {
                            let absorb = |Iteration { index, .. }, total: &[Val<'b>]| {
                                let total = kernel.combine(b, total, &cells.get(index));
                                let total = self.observe(&total, batch.start + index);
                                if kernel.is_running() {
                                    cells.put(index, &total);
                                }
                                total
                            };
                            let total =
                                self.unrolled(places.start + 1..places.end, &cells.get(places.start), absorb);
                            if kernel.is_running() {
                                self.fill(places.clone(), |k| {
                                    Self::store_prefixes(
                                        &[self],
                                        combiner,
                                        batch.start + k,
                                        lefts,
                                        &cells.get(k),
                                    )
                                });
                            }
                            total
                        })
                    })
                })
            });
        self.observe(&total, block.end)
    }
}
