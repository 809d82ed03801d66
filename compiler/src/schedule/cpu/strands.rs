//! The loops of a fold that may take its elements in any order.
//!
//! Strand `k` of `n` folds every `n`-th element from the `k`-th on, so the strands are lanes.

use std::ops::Range;

use super::Loops;
use super::batch::Cells;
use crate::build::Val;
use crate::ir::{LoopKind, Op, Type};
use crate::kernel::Kernel;
use crate::target::Target;

/// The most accumulators that a fold keeps for each column.
const MOST_STRANDS: u32 = 64;

/// Blocks shorter than this are folded faster in order than by a tree of strands.
const SHORT_BLOCK: u32 = 16;

/// The numbers of accumulators of a fold, which are powers of two.
#[derive(Clone, Copy)]
pub(super) struct Strands {
    /// These hide the latency of a combiner without spilling.
    many: u32,
    /// These fill one register, and take what the others leave.
    few: u32,
}

impl Strands {
    pub fn of(kernel: &Kernel, target: &Target) -> Self {
        let insts = kernel.element.insts.values();
        let data =
            insts.filter(|inst| inst.ty != Type::U64 || matches!(inst.op, Op::Load(_))).map(|inst| inst.ty);
        let widest = data.chain(kernel.outputs()).map(Type::bytes).max().unwrap_or(1);
        let is_heavy =
            kernel.outputs().len() > 2 || kernel.element.any(|inst| matches!(inst.op, Op::Math(_)));
        let [few, many] = [1, if is_heavy { 2 } else { 4 }].map(|registers| match widest {
            ..=8 => (registers * target.isa().vector_bytes() / widest).clamp(1, MOST_STRANDS),
            _ => 1,
        });
        Self { many, few }
    }
}

impl<'b> Loops<'b> {
    /// `absorb` adds a column to a total. It may see a column twice, so its effects must be repeatable.
    pub(super) fn fold_in_strands(
        self,
        block: Range<Val<'b>>,
        identity: &[Val<'b>],
        Strands { many, few }: Strands,
        absorb: &dyn Fn(Val<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let (b, kernel, zero) = (self.b, self.kernel, block.start.like(0));
        let in_order = || b.count(LoopKind::Bounded, block.clone(), identity, absorb);
        let strand_of = |strand: Val<'b>, columns: Range<Val<'b>>| {
            self.cascade(columns, &self.spans(many), Some(identity), &[], &|span, _| {
                self.by_steps(span, many, identity, |first, total| absorb(first + strand, total))
            })
        };
        if many == 1 {
            return if kernel.rounds() { strand_of(zero, block.clone()) } else { in_order() };
        }
        let (up_to, len) = (|end: u32| zero..zero.like(end), block.end - block.start);
        let in_strands = || {
            let cells = Cells::new(b, identity.iter().map(|x| x.ty()), many.into());
            let merge = |from: u32, to: u32| {
                for half in (to.ilog2()..from.ilog2()).rev().map(|k| 1 << k) {
                    self.each(up_to(half), |k| {
                        cells.put(k, &kernel.combine(b, &cells.get(k), &cells.get(k + half)))
                    });
                }
            };
            let rest = block.end - (len & (many - 1));
            self.each(up_to(many), |strand| cells.put(strand, &strand_of(strand, block.start..rest)));
            merge(many, few);
            self.each(up_to(few), |strand| {
                // The last step goes back to stay within the block, and ignores what it sees again.
                let step = |first: Val<'b>, total: &[Val<'b>]| {
                    let moved = first.min(block.end - few);
                    let is_new = strand.cast(Type::U32).ge((first - moved).cast(Type::U32));
                    let sums = absorb(moved + strand, total).into_iter().zip(total);
                    sums.map(|(sum, &old)| is_new.select(sum, old)).collect()
                };
                cells.put(strand, &self.by_steps(rest..block.end, few, &cells.get(strand), step));
            });
            merge(few, 1);
            cells.get(zero)
        };
        b.branch(len.lt(SHORT_BLOCK.max(few)), in_order, in_strands)
    }
}
