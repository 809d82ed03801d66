//! Finds what a lane of a scan must combine in front of its share: the carry from earlier blocks, and the
//! totals of the lanes before it.

use super::{Lane, SEED_HEIGHT};
use crate::build::Val;
use crate::ir::{Access, Memory};
use crate::kernel::LeftTotal;
use crate::schedule::gpu::shader::Arg;
use crate::schedule::gpu::subgroups::Handover;

/// The totals that go in front of each result of a lane, in turn.
pub(super) struct Lefts<'b> {
    /// Private memory with a total for each level of the tree at which the lane is in a right half.
    levels: Option<Vec<Access>>,
    carries: Vec<LeftTotal<'b>>,
}

impl<'b> Lane<'b> {
    /// The totals of the blocks before this one in its row, as its first element gives them, if there are any.
    pub(super) fn carry(&self) -> Vec<Val<'b>> {
        let (b, zero, len) = (self.shader.b, self.len.like(0), self.kernel.first_operand());
        let load = || self.element(zero, self.position(zero))[..len].to_vec();
        let zeros = || self.zeros().into_iter().cycle().take(len).collect();
        b.branch(self.has_block & self.first_column.differs(0), load, zeros)
    }

    /// The total of the carry and of the lanes before this one.
    pub(super) fn prefix(&self, total: &[Val<'b>], carry: &[Val<'b>]) -> Vec<Val<'b>> {
        let (b, subgroups, id) = (self.shader.b, self.subgroups, self.subgroups.id);
        let (places, is_first) = (subgroups.places(self.total_types()), self.number.equals(0));
        let carries = is_first & self.first_column.differs(0) & self.begin().lt(self.len);
        let total = b.branch(carries, || self.joined(carry, total, id.like(1)), || total.to_vec());
        let inclusive = self.scan_lanes(&places, &total, |_, _| ());
        subgroups.free(self.lanes);
        let step = Handover { span: self.lanes, gives: b.bool(true), takes: !is_first, source: id - 1 };
        let left = subgroups.hand_over(&places, &inclusive, step);
        carry.iter().zip(left).map(|(&carry, left)| is_first.select(carry, left)).collect()
    }

    /// The total of the lanes up to this one. That of the last lane is the one that [`join`](Self::join) gives.
    /// `took` sees each total that the lane takes, and its level.
    fn scan_lanes(
        &self,
        places: &[Access],
        total: &[Val<'b>],
        took: impl FnOnce(Val<'b>, &[Val<'b>]),
    ) -> Vec<Val<'b>> {
        let share = (total, self.begin().lt(self.len));
        self.subgroups.scan(places, share, self.shader.arg(Arg::Shape), |level, left, total| {
            took(level, left);
            self.joined(left, total, level + 2)
        })
    }

    pub(super) fn lefts(&self, shares_blocks: bool) -> Lefts<'b> {
        let (b, height) = (self.shader.b, self.shader.schedule.workgroup_size().ilog2());
        let levels = shares_blocks.then(|| {
            let levels = Vec::from_iter(self.total_types().map(|ty| b.scratch(Memory::Private, ty, height)));
            self.scan_lanes(
                &self.subgroups.places(self.total_types()),
                &self.fold_share().0,
                |level, left| {
                    levels.iter().zip(left).for_each(|(&column, &value)| b.store(column, level, value))
                },
            );
            levels
        });
        Lefts { levels, carries: self.kernel.carries(self.first_column, &self.carry()) }
    }

    /// The results of a nested scan, from some prefixes of the lane's share.
    pub(super) fn prepend(&self, lefts: &Lefts<'b>, prefixes: Vec<Vec<Val<'b>>>) -> Vec<Vec<Val<'b>>> {
        let (b, width, mut results) = (self.shader.b, self.kernel.stored, prefixes.concat());
        if let Some(levels) = &lefts.levels {
            results = self.climb(&results, |level, half, results| {
                let take = || {
                    let left = Vec::from_iter(
                        levels.iter().zip(self.total_types()).map(|(&at, ty)| b.load(at, ty, level)),
                    );
                    results.chunks(width).flat_map(|result| self.joined(&left, result, level + 2)).collect()
                };
                b.branch((self.number & half).differs(0), take, || results.to_vec())
            });
        }
        let key = self.key(self.number.like(SEED_HEIGHT));
        let finish = |result| self.shader.observe(&self.kernel.prepend(b, &lefts.carries, result), key);
        results.chunks(width).map(finish).collect()
    }
}
