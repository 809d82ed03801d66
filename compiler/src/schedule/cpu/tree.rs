//! A fold that does not commute runs as a 4-ary tree, which keeps the order and still uses SIMD.
//!
//! In each round, every lane replaces four neighbouring totals in scratch space by their combination.

use std::ops::Range;

use super::batch::Cells;
use super::loops::Loops;
use crate::build::Val;
use crate::ir::LoopKind;
use crate::target::Isa;

/// The bytes of the leaves of one tree. The last rounds leave lanes idle, so a large tree makes them a small
/// part of the work.
const LEAF_BYTES: u32 = 16 << 10;
/// The neighbours in a group.
const GROUP: u16 = 4;
/// Up to this many totals are combined faster one by one.
const FEW: u32 = 8;
/// The widest value that the vectoriser can deinterleave.
const MOST_BYTES: u32 = 16;
/// The most bytes of a total that rounds. Larger totals mean more trees in a block, and the totals of those
/// are added in a chain, which loses accuracy.
const MOST_ROUNDED_BYTES: u32 = 128;

impl<'b> Loops<'b> {
    /// Whether the fold can run as a tree. Its combiner must not fault, since a tree would find the faults
    /// out of order.
    pub fn suits_a_tree(self) -> bool {
        let can_fault = self.kernel.folds.iter().any(|fold| fold.combine.any(|inst| inst.op.can_fault()));
        let sizes = || self.kernel.outputs().skip(self.kernel.stored).map(|ty| ty.bytes());
        let is_accurate = !self.kernel.rounds() || sizes().sum::<u32>() <= MOST_ROUNDED_BYTES;
        self.model.isa > Isa::Scalar && !can_fault && is_accurate && sizes().all(|bytes| bytes <= MOST_BYTES)
    }

    /// Folds some columns into `total`.
    pub fn fold_by_tree(self, columns: Range<Val<'b>>, total: &[Val<'b>]) -> Vec<Val<'b>> {
        self.in_batches(columns, LEAF_BYTES, total, |cells, batch, total| {
            let round = |len: &[Val<'b>]| vec![self.combine_groups(cells, len[0])];
            let len = self.b.repeat(&[batch.end - batch.start], |len| len[0].gt(FEW), round)[0];
            let absorb = |k, total: &[Val<'b>]| self.kernel.combine(self.b, total, &cells.get(k));
            let own = self.b.count(LoopKind::Bounded, len.like(1)..len, &cells.get(len.like(0)), absorb);
            self.kernel.combine(self.b, total, &own)
        })
    }

    /// Replaces each whole group of the first `len` cells by its total, and gives the new length.
    fn combine_groups(self, cells: &Cells<'b>, len: Val<'b>) -> Val<'b> {
        let (groups, left_over) = (len >> GROUP.ilog2(), len & u32::from(GROUP - 1));
        let combine = |left: &[Val<'b>], right: &[Val<'b>]| self.kernel.combine(self.b, left, right);
        // A total overwrites no cell of a later group, and the loads of a vector precede its stores.
        self.each(len.like(0)..groups, |group| {
            let [a, b, c, d] = std::array::from_fn(|k| cells.member(group, GROUP, k as u16));
            cells.put(group, &combine(&combine(&a, &b), &combine(&c, &d)));
        });
        self.in_turn(len.like(0)..left_over, |k| cells.put(groups + k, &cells.get(len - left_over + k)));
        groups + left_over
    }
}
