//! The shader of a kernel that folds.
//!
//! Each block of a row is shared by some *lanes*: neighbouring invocations, as many as the host
//! finds right for the length of the rows. Each folds its share, and a tree in shared memory joins
//! the totals. The order depends on the shape alone, so floats give the same bits on every run.
//!
//! In a scan, the lanes instead find the total of all that comes before each share, and fold the
//! shares again from there, storing as they go.
//!
//! A fault leaves a harmless value behind, on which a combiner may fault in turn. So the keys
//! rank faults by cause: elements by position, then the combiner by its height in the tree.

use super::frame::{Frame, Own};
use crate::build::Val;
use crate::ir::{Memory, Op, Type};
use crate::kernel::Kernel;

/// The keys of a combiner tell this many invocations apart.
pub(super) const MOST_INVOCATIONS: u32 = 1 << 26;

/// Above the height of any tree.
const SEED_HEIGHT: u32 = 30;

pub(super) fn build(frame: Frame) {
    let lane = Lane::new(frame);
    let shares_blocks = frame.schedule.workgroup_size() > 1 && !frame.schedule.kernel.combiner_loops();
    if lane.kernel.is_running() {
        let carry = lane.carry();
        let prefix = if shares_blocks { lane.prefix(&lane.fold_share().0, &carry) } else { carry };
        Lane { prefix: Some(prefix), ..lane }.fold_share();
        return;
    }
    let (total, is_sound) = lane.fold_share();
    let total = if shares_blocks { lane.join(&total) } else { total };
    frame.b.when(lane.has_block & lane.number.equals(0) & is_sound, || lane.write(&total));
}

/// One invocation. Offsets count from the start of its block.
struct Lane<'b> {
    frame: Frame<'b>,
    kernel: &'b Kernel,
    /// If there is one, lanes take turns at the elements, so that their loads coalesce.
    /// If not, each takes a contiguous share, and has no total until it has an element.
    identity: Option<Vec<Val<'b>>>,
    /// While it stores the results of a scan, the total of its row before its share, if any is before.
    prefix: Option<Vec<Val<'b>>>,
    number: Val<'b>,
    lanes: Val<'b>,
    has_block: Val<'b>,
    unit: Val<'b>,
    row: Val<'b>,
    first_column: Val<'b>,
    /// The length of the block, or 0 if there is none.
    len: Val<'b>,
    /// From the first offset of one lane to that of the next.
    spacing: Val<'b>,
}

impl<'b> Lane<'b> {
    fn new(frame: Frame<'b>) -> Self {
        let (b, kernel, block_len) = (frame.b, &frame.schedule.kernel, frame.schedule.tiling.block_len);
        let (lane_bits, columns) = (frame.own(Own::LaneBits) & 31, frame.extent(Kernel::COLUMNS));
        let lanes = lane_bits.like(1) << lane_bits;
        let unit_offset = invocation(frame) >> lane_bits;
        let has_block = unit_offset.lt(frame.own(Own::Count));
        let unit = frame.first() + frame.index(unit_offset);
        let blocks = ((columns + (block_len - 1)) >> block_len.ilog2()).max(1);
        let row = unit / blocks;
        let first_column = (unit - row * blocks) * block_len;
        let len = has_block.select((columns - first_column).min(block_len).cast(Type::U32), 0);
        let identity = kernel.identity(b);
        let spacing = if identity.is_some() { len.like(1) } else { (len + lanes - 1) >> lane_bits };
        let number = frame.local_id() & (lanes - 1);
        Self {
            frame,
            kernel,
            identity,
            prefix: None,
            number,
            lanes,
            has_block,
            unit,
            row,
            first_column,
            len,
            spacing,
        }
    }

    fn begin(&self) -> Val<'b> {
        self.number * self.spacing
    }

    /// The total of the lane's own elements, and whether it may be combined further.
    fn fold_share(&self) -> (Vec<Val<'b>>, Val<'b>) {
        let (b, tiling) = (self.frame.b, &self.frame.schedule.tiling);
        let total = self.prefix.clone().or(self.identity.clone()).unwrap_or_else(|| self.zeros());
        let mut state = [vec![self.begin(), b.bool(true)], total].concat();
        if tiling.is_unrolled {
            state = self.fold_steps(&state, tiling.repeats);
        }
        state = self.fold_steps(&state, 1);
        (state[2..].to_vec(), if self.kernel.combiner_loops() { state[1] } else { b.bool(true) })
    }

    /// Folds `count` elements at a time while so many are left. The state is the next offset,
    /// whether all is sound, and the total.
    fn fold_steps(&self, state: &[Val<'b>], count: u32) -> Vec<Val<'b>> {
        let (stride, end) = match self.identity {
            Some(_) => (self.lanes, self.len),
            None => (self.len.like(1), self.len.min(self.begin() + self.spacing)),
        };
        let step = |state: &[Val<'b>]| {
            let offsets = (0..count).map(|k| state[0] + stride * k);
            // Every load comes before any store, so that they are in flight together.
            let elements: Vec<_> = offsets.map(|offset| (offset, self.element(offset))).collect();
            let mut carried = state[1..].to_vec();
            for (k, (offset, values)) in elements.into_iter().enumerate() {
                let is_first = match self.prefix {
                    _ if k > 0 => self.frame.b.bool(false),
                    Some(_) => offset.equals(0) & self.first_column.equals(0),
                    None => offset.equals(self.begin()),
                };
                carried = self.take(offset, &values, is_first, &carried);
            }
            [vec![state[0] + stride * count], carried].concat()
        };
        self.frame.b.repeat(state, |state| (state[0] + stride * (count - 1)).lt(end), step)
    }

    fn position(&self, offset: Val<'b>) -> Val<'b> {
        self.row * self.frame.extent(Kernel::COLUMNS) + self.first_column + self.frame.index(offset)
    }

    fn element(&self, offset: Val<'b>) -> Vec<Val<'b>> {
        self.frame.element(self.position(offset), self.row, self.first_column + self.frame.index(offset))
    }

    /// Stores an element and adds it to `carried`: whether all is sound, then the total.
    fn take(
        &self,
        offset: Val<'b>,
        values: &[Val<'b>],
        is_first: Val<'b>,
        carried: &[Val<'b>],
    ) -> Vec<Val<'b>> {
        let (b, position) = (self.frame.b, self.position(offset));
        let observed = self.frame.observe(values, position.cast(Type::U32) - self.frame.own(Own::Origin));
        let (stored, operands) = observed.split_at(self.kernel.stored);
        let store = |values: &[Val<'b>]| {
            values.iter().enumerate().for_each(|(output, &value)| self.frame.store(output, position, value));
        };
        if !self.kernel.is_running() {
            store(stored);
        }
        let is_sound =
            if self.kernel.combiner_loops() { carried[0] & self.are_sound(values) } else { b.bool(true) };
        let combined = || {
            let total = self.kernel.combine(b, &carried[1..], operands);
            [vec![self.are_sound(&total)], self.frame.observe(&total, self.key(offset.like(0)))].concat()
        };
        let combines = if self.identity.is_some() { b.bool(true) } else { is_sound & !is_first };
        let next = b.branch(combines, combined, || [&[is_sound], operands].concat());
        if self.prefix.is_some() {
            store(&next[1..]);
        }
        next
    }

    fn zeros(&self) -> Vec<Val<'b>> {
        self.total_types().map(|ty| self.frame.b.int(ty, 0)).collect()
    }

    /// The total of the blocks before this one in its row, if there are any.
    fn carry(&self) -> Vec<Val<'b>> {
        let load = || self.element(self.len.like(0))[..self.kernel.stored].to_vec();
        self.frame.b.branch(self.has_block & self.first_column.differs(0), load, || self.zeros())
    }

    /// The total of the carry and of the lanes before this one, by Hillis and Steele's scan.
    fn prefix(&self, total: &[Val<'b>], carry: &[Val<'b>]) -> Vec<Val<'b>> {
        let (b, local_id, size) = (self.frame.b, self.frame.local_id(), self.frame.schedule.workgroup_size());
        let places: Vec<_> = self.total_types().map(|ty| (b.scratch(Memory::Shared, ty, size), ty)).collect();
        let from_the_left = |total: &[Val<'b>], distance: Val<'b>| {
            places.iter().zip(total).for_each(|(&(place, _), &value)| b.store(place, local_id, value));
            b.op(Op::Barrier, Type::Bool, &[]);
            let source = local_id - distance.min(self.number);
            let left = Vec::from_iter(places.iter().map(|&(place, ty)| b.load(place, ty, source)));
            b.op(Op::Barrier, Type::Bool, &[]);
            left
        };
        let joined = |has_left: Val<'b>, left: &[Val<'b>], total: &[Val<'b>], height| {
            let combined = || self.frame.observe(&self.kernel.combine(b, left, total), self.key(height));
            b.branch(has_left & self.begin().lt(self.len), combined, || total.to_vec())
        };
        let step = |state: &[Val<'b>]| {
            let (level, total) = (state[0], &state[1..]);
            let distance = level.like(1) << (level & 31);
            [
                vec![level + 1],
                joined(self.number.ge(distance), &from_the_left(total, distance), total, level + 2),
            ]
            .concat()
        };
        let (is_first, one) = (self.number.equals(0), local_id.like(1));
        let total = joined(is_first & self.first_column.differs(0), carry, total, one);
        let goes_on = |state: &[Val<'b>]| state[0].lt(self.frame.own(Own::LaneBits));
        let inclusive = b.repeat(&[vec![local_id.like(0)], total].concat(), goes_on, step).split_off(1);
        carry
            .iter()
            .zip(from_the_left(&inclusive, one))
            .map(|(&carry, left)| is_first.select(carry, left))
            .collect()
    }

    /// A user's loop may never end on what a fault left behind. Other combiners do no harm there.
    fn are_sound(&self, values: &[Val<'b>]) -> Val<'b> {
        let matters = self.kernel.combiner_loops() && self.frame.schedule.variant.can_fault();
        values.iter().filter(|_| matters).fold(self.frame.b.bool(true), |all, value| all & value.is_sound())
    }

    /// Joins neighbours, then neighbouring pairs, and so on, until lane 0 has the block's total.
    /// A lane hands its total over once, in a place of its own, so a step needs only one barrier.
    fn join(&self, total: &[Val<'b>]) -> Vec<Val<'b>> {
        let (b, local_id) = (self.frame.b, self.frame.local_id());
        let size = self.frame.schedule.workgroup_size();
        let places: Vec<_> = self.total_types().map(|ty| (b.scratch(Memory::Shared, ty, size), ty)).collect();
        let step = |state: &[Val<'b>]| {
            let (level, total) = (state[0], &state[1..]);
            let distance = level.like(1) << (level & 31);
            let within_pair = self.number & (distance * 2 - 1);
            b.when(within_pair.equals(distance), || {
                places.iter().zip(total).for_each(|(&(place, _), &value)| b.store(place, local_id, value));
            });
            b.op(Op::Barrier, Type::Bool, &[]);
            let joined = || {
                let load = |&(place, ty)| b.load(place, ty, local_id + distance);
                let right: Vec<_> = places.iter().map(load).collect();
                self.frame.observe(&self.kernel.combine(b, total, &right), self.key(level + 1))
            };
            let has_right = ((self.number + distance) * self.spacing).lt(self.len);
            [vec![level + 1], b.branch(within_pair.equals(0) & has_right, joined, || total.to_vec())].concat()
        };
        let goes_on = |state: &[Val<'b>]| state[0].lt(self.frame.own(Own::LaneBits));
        b.repeat(&[&[local_id.like(0)], total].concat(), goes_on, step).split_off(1)
    }

    fn write(&self, total: &[Val<'b>]) {
        let (b, columns) = (self.frame.b, self.frame.extent(Kernel::COLUMNS));
        let finished = || {
            let results = self.kernel.finish(b, total, columns.equals(0));
            self.frame.observe(&results, self.key(self.number.like(SEED_HEIGHT)))
        };
        let is_whole_row = columns.le(self.frame.schedule.tiling.block_len);
        for (k, value) in b.branch(is_whole_row, finished, || total.to_vec()).into_iter().enumerate() {
            self.frame.store(self.kernel.stored + k, self.unit, value);
        }
    }

    /// The key of a combiner's fault: above every position, and this invocation's alone.
    fn key(&self, height: Val<'b>) -> Val<'b> {
        height * MOST_INVOCATIONS + invocation(self.frame) + (1u32 << 31)
    }

    fn total_types(&self) -> impl Iterator<Item = Type> {
        self.kernel.outputs().skip(self.kernel.stored)
    }
}

/// The invocation's number within its dispatch.
fn invocation(frame: Frame) -> Val {
    frame.group_id() * frame.schedule.workgroup_size() + frame.local_id()
}
