//! The shader of a kernel that folds.
//!
//! Each block of a row is shared by some *lanes*: neighbouring invocations, as many as the host
//! finds right for the length of the rows. Each folds its share, and a tree joins the totals,
//! within subgroups as far as it can. The order depends on the shape alone, so floats give the same bits on every run.
//!
//! In a scan, the lanes instead find the total of all that comes before each share, and fold the
//! shares again from there, storing as they go. In a nested scan a lane keeps the total from each
//! level of the tree apart, folds its share from the start, and puts them in front of each result.
//!
//! A fault leaves a dummy value, on which a combiner may fault in turn. So the keys rank faults by cause:
//! elements by position, and then the combiner by its height in the tree.

mod scan;
mod share;

use super::shader::{Arg, Shader};
use super::subgroups::{Handover, Subgroups};
use super::tiling::WARP;
use crate::build::{Val, choose};
use crate::ir::{LoopKind, Type};
use crate::kernel::Kernel;
use scan::Lefts;

/// The most invocations in a dispatch, so that the key of a combiner's fault can name one.
pub(super) const MOST_INVOCATIONS: u32 = 1 << 26;

/// The height in the key of a fault that follows the tree, as the seed's does.
const SEED_HEIGHT: u32 = 30;

/// Larger totals go through shared memory alone, since each word takes an instruction of its own.
const MOST_SUBGROUP_BYTES: u32 = 64;

pub(super) fn build(shader: Shader) {
    let kernel = &shader.schedule.kernel;
    let shares_blocks = shader.schedule.workgroup_size() > 1 && !kernel.combiner_loops();
    let total_bytes: u32 = kernel.outputs().skip(kernel.stored).map(Type::bytes).sum();
    let lane = Lane::new(shader, Subgroups::new(shader, shares_blocks && total_bytes <= MOST_SUBGROUP_BYTES));
    if lane.kernel.is_running() && lane.kernel.is_nested() {
        Lane { lefts: Some(lane.lefts(shares_blocks)), ..lane }.fold_share();
        return;
    }
    if lane.kernel.is_running() {
        let carry = lane.carry();
        let prefix = if shares_blocks { lane.prefix(&lane.fold_share().0, &carry) } else { carry };
        Lane { prefix: Some(prefix), ..lane }.fold_share();
        return;
    }
    let (total, is_sound) = lane.fold_share();
    let total = if shares_blocks { lane.join(&total) } else { total };
    shader.b.when(lane.has_block & lane.number.equals(0) & is_sound, || lane.write(&total));
}

/// Renumbers the units so that neighbouring invocations fold neighbouring rows. The whole rows of the
/// dispatch are taken block by block, and the partial rows at its ends stay as they are.
fn across<'b>(shader: Shader<'b>, unit: Val<'b>, blocks: Val<'b>) -> Val<'b> {
    let (first_row, end) =
        ((shader.first() + blocks - 1) / blocks, shader.first() + shader.index(shader.arg(Arg::Count)));
    let (rows, offset) = ((end / blocks).max(first_row) - first_row, unit - first_row * blocks);
    offset.lt(rows * blocks).select((first_row + offset % rows) * blocks + offset / rows, unit)
}

/// One invocation. Offsets count from the start of its block.
struct Lane<'b> {
    shader: Shader<'b>,
    kernel: &'b Kernel,
    subgroups: Subgroups<'b>,
    /// Its number within the dispatch.
    invocation: Val<'b>,
    /// The identity of the fold, if it has one. The lanes then take elements in rotation, so that their loads
    /// coalesce. Otherwise each takes a contiguous share, and has no total until its first element.
    identity: Option<Vec<Val<'b>>>,
    /// While it stores the results of a scan, the total of its row before its share, if any is before.
    prefix: Option<Vec<Val<'b>>>,
    /// In a nested scan, the totals that replace `prefix`.
    lefts: Option<Lefts<'b>>,
    /// Its number among the lanes of its block.
    number: Val<'b>,
    lanes: Val<'b>,
    has_block: Val<'b>,
    unit: Val<'b>,
    row: Val<'b>,
    first_column: Val<'b>,
    /// From one column of the block to the next.
    step: Val<'b>,
    /// The length of the block, or 0 if there is none.
    len: Val<'b>,
    /// From the first offset of one lane to that of the next.
    spacing: Val<'b>,
}

impl<'b> Lane<'b> {
    fn new(shader: Shader<'b>, subgroups: Subgroups<'b>) -> Self {
        let (b, kernel, block_len) = (shader.b, &shader.schedule.kernel, shader.schedule.tiling.block_len);
        let (lane_bits, columns) = (shader.arg(Arg::Shape) & 31, shader.extent(Kernel::COLUMNS));
        let lanes = lane_bits.like(1) << lane_bits;
        let invocation = shader.group_id() * shader.schedule.workgroup_size() + subgroups.id;
        let unit_offset = invocation >> lane_bits;
        let has_block = unit_offset.lt(shader.arg(Arg::Count));
        // An idle lane still makes the loads that depend on the row alone, so its row must exist.
        let mut unit = shader.first() + shader.index(has_block.select(unit_offset, 0));
        let blocks = ((columns + (block_len - 1)) >> block_len.ilog2()).max(1);
        if shader.schedule.tiling.is_across {
            unit = lane_bits.equals(0).select(across(shader, unit, blocks), unit);
        }
        let row = unit / blocks;
        let block = unit - row * blocks;
        let (first_column, step) = match shader.schedule.tiling.is_interleaved {
            true => (
                (block & !(WARP - 1)) * block_len + (block & (WARP - 1)),
                (blocks - (block & !(WARP - 1))).min(WARP),
            ),
            false => (block * block_len, block.like(1)),
        };
        let len =
            has_block.select(((columns - first_column + step - 1) / step).min(block_len).cast(Type::U32), 0);
        let identity = kernel.identity(b);
        let run = shader.schedule.tiling.run;
        let share = (((len + lanes - 1) >> lane_bits) + (run - 1)) & -i64::from(run);
        let spacing =
            if identity.is_some() || shader.schedule.tiling.tag.is_some() { len.like(1) } else { share };
        let number = subgroups.id & (lanes - 1);
        let mut lane = Self {
            shader,
            kernel,
            subgroups,
            invocation,
            identity,
            prefix: None,
            lefts: None,
            number,
            lanes,
            has_block,
            unit,
            row,
            first_column,
            step,
            len,
            spacing,
        };
        if shader.schedule.tiling.tag.is_some() {
            // An element changes nothing if it is taken again, so each lane starts from the first.
            let first = || lane.element(len.like(0), lane.position(len.like(0))).split_off(kernel.stored);
            lane.identity = Some(b.branch(len.gt(0), first, || lane.zeros()));
        }
        lane
    }

    fn begin(&self) -> Val<'b> {
        self.number * self.spacing
    }

    fn position(&self, offset: Val<'b>) -> Val<'b> {
        self.row * self.shader.extent(Kernel::COLUMNS) + self.column(offset)
    }

    fn column(&self, offset: Val<'b>) -> Val<'b> {
        self.first_column + self.shader.index(offset) * self.step
    }

    /// Two totals, in order unless they have tags.
    fn combine(&self, left: &[Val<'b>], right: &[Val<'b>]) -> Vec<Val<'b>> {
        let Some(tag) = self.shader.schedule.tiling.tag else {
            return self.kernel.combine(self.shader.b, left, right);
        };
        let is_later = right[tag].lt(left[tag]);
        self.kernel.combine(self.shader.b, &choose(is_later, right, left), &choose(is_later, left, right))
    }

    fn element(&self, offset: Val<'b>, position: Val<'b>) -> Vec<Val<'b>> {
        self.shader.element(position, self.row, self.column(offset))
    }

    fn zeros(&self) -> Vec<Val<'b>> {
        self.total_types().map(|ty| self.shader.b.int(ty, 0)).collect()
    }

    /// Applies `step` to a total at each level of the tree, with the number of lanes in half a node.
    fn climb(
        &self,
        total: &[Val<'b>],
        step: impl FnOnce(Val<'b>, Val<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let levels = self.len.like(0)..self.shader.arg(Arg::Shape);
        self.shader.b.count(LoopKind::Bounded, levels, total, |level, total| {
            step(level, level.like(1) << (level & 31), total)
        })
    }

    fn joined(&self, left: &[Val<'b>], right: &[Val<'b>], height: Val<'b>) -> Vec<Val<'b>> {
        self.shader.observe(&self.combine(left, right), self.key(height))
    }

    /// Joins neighbours, then neighbouring pairs, and so on, until lane 0 has the block's total.
    /// A lane hands its total over once, so a step needs at most one barrier.
    fn join(&self, total: &[Val<'b>]) -> Vec<Val<'b>> {
        let places = self.subgroups.places(self.total_types());
        self.climb(total, |level, half, total| {
            let within_pair = self.number & (half * 2 - 1);
            let takes = within_pair.equals(0) & ((self.number + half) * self.spacing).lt(self.len);
            let step = Handover {
                span: half * 2,
                gives: within_pair.equals(half),
                takes,
                source: self.subgroups.id + half,
            };
            let right = self.subgroups.hand_over(&places, total, step);
            self.shader.b.branch(takes, || self.joined(total, &right, level + 1), || total.to_vec())
        })
    }

    fn write(&self, total: &[Val<'b>]) {
        let (b, columns) = (self.shader.b, self.shader.extent(Kernel::COLUMNS));
        let finished = || {
            let results = self.kernel.finish(b, total, columns.equals(0));
            self.shader.observe(&results, self.key(self.number.like(SEED_HEIGHT)))
        };
        let is_whole_row = columns.le(self.shader.schedule.tiling.block_len);
        for (k, value) in b.branch(is_whole_row, finished, || total.to_vec()).into_iter().enumerate() {
            self.shader.store(self.kernel.stored + k, self.unit, value);
        }
    }

    /// The key of a combiner's fault: above every position, and this invocation's alone.
    fn key(&self, height: Val<'b>) -> Val<'b> {
        height * MOST_INVOCATIONS + self.invocation + (1u32 << 31)
    }

    fn total_types(&self) -> impl Iterator<Item = Type> {
        self.kernel.outputs().skip(self.kernel.stored)
    }
}
