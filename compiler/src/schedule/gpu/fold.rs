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
//! A fault leaves a harmless value behind, on which a combiner may fault in turn. So the keys
//! rank faults by cause: elements by position, then the combiner by its height in the tree.

use super::frame::{Frame, Own};
use super::runs::in_run;
use super::subgroups::{Handover, Subgroups};
use super::tiling::{LOADS_IN_FLIGHT, WARP};
use crate::build::{Val, choose};
use crate::ir::{Access, LoopKind, Memory, Type};
use crate::kernel::{Kernel, LeftTotal};

/// The keys of a combiner tell this many invocations apart.
pub(super) const MOST_INVOCATIONS: u32 = 1 << 26;

/// Above the height of any tree.
const SEED_HEIGHT: u32 = 30;

/// Larger totals go through shared memory alone, since each word takes an instruction of its own.
const MOST_SUBGROUP_BYTES: u32 = 64;

pub(super) fn build(frame: Frame) {
    let kernel = &frame.schedule.kernel;
    let shares_blocks = frame.schedule.workgroup_size() > 1 && !kernel.combiner_loops();
    let total_bytes: u32 = kernel.outputs().skip(kernel.stored).map(Type::bytes).sum();
    let lane = Lane::new(frame, Subgroups::new(frame, shares_blocks && total_bytes <= MOST_SUBGROUP_BYTES));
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
    frame.b.when(lane.has_block & lane.number.equals(0) & is_sound, || lane.write(&total));
}

/// The unit that takes the place of another if the whole rows of the dispatch are taken block by
/// block, so that neighbouring invocations have neighbouring rows.
fn across<'b>(frame: Frame<'b>, unit: Val<'b>, blocks: Val<'b>) -> Val<'b> {
    let (first_row, end) =
        ((frame.first() + blocks - 1) / blocks, frame.first() + frame.index(frame.own(Own::Count)));
    let (rows, offset) = ((end / blocks).max(first_row) - first_row, unit - first_row * blocks);
    offset.lt(rows * blocks).select((first_row + offset % rows) * blocks + offset / rows, unit)
}

/// The totals that go in front of each result of a lane, in turn.
struct Lefts<'b> {
    /// Private memory with a total for each level of the tree at which the lane is in a right half.
    levels: Option<Vec<Access>>,
    carries: Vec<LeftTotal<'b>>,
}

/// Where an element of a block is.
#[derive(Clone, Copy)]
struct Place<'b> {
    offset: Val<'b>,
    position: Val<'b>,
    /// If not, this is another element's place, and the lane takes its identity.
    is_there: Val<'b>,
}

/// One invocation. Offsets count from the start of its block.
struct Lane<'b> {
    frame: Frame<'b>,
    kernel: &'b Kernel,
    subgroups: Subgroups<'b>,
    /// Its number within the dispatch.
    invocation: Val<'b>,
    /// A total that changes no other. If there is one, lanes take turns at the elements, so that their loads coalesce.
    /// If not, each takes a contiguous share, and has no total until it has an element.
    identity: Option<Vec<Val<'b>>>,
    /// While it stores the results of a scan, the total of its row before its share, if any is before.
    prefix: Option<Vec<Val<'b>>>,
    /// What stands for that in a nested scan.
    lefts: Option<Lefts<'b>>,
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
    fn new(frame: Frame<'b>, subgroups: Subgroups<'b>) -> Self {
        let (b, kernel, block_len) = (frame.b, &frame.schedule.kernel, frame.schedule.tiling.block_len);
        let (lane_bits, columns) = (frame.own(Own::Shape) & 31, frame.extent(Kernel::COLUMNS));
        let lanes = lane_bits.like(1) << lane_bits;
        let invocation = frame.group_id() * frame.schedule.workgroup_size() + subgroups.id;
        let unit_offset = invocation >> lane_bits;
        let has_block = unit_offset.lt(frame.own(Own::Count));
        // An idle lane still makes the loads that depend on the row alone, so its row must exist.
        let mut unit = frame.first() + frame.index(has_block.select(unit_offset, 0));
        let blocks = ((columns + (block_len - 1)) >> block_len.ilog2()).max(1);
        if frame.schedule.tiling.is_across {
            unit = lane_bits.equals(0).select(across(frame, unit, blocks), unit);
        }
        let row = unit / blocks;
        let block = unit - row * blocks;
        let (first_column, step) = match frame.schedule.tiling.is_interleaved {
            true => (
                (block & !(WARP - 1)) * block_len + (block & (WARP - 1)),
                (blocks - (block & !(WARP - 1))).min(WARP),
            ),
            false => (block * block_len, block.like(1)),
        };
        let len =
            has_block.select(((columns - first_column + step - 1) / step).min(block_len).cast(Type::U32), 0);
        let identity = kernel.identity(b);
        let run = frame.schedule.tiling.run;
        let share = (((len + lanes - 1) >> lane_bits) + (run - 1)) & -i64::from(run);
        let spacing =
            if identity.is_some() || frame.schedule.tiling.tag.is_some() { len.like(1) } else { share };
        let number = subgroups.id & (lanes - 1);
        let mut lane = Self {
            frame,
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
        if frame.schedule.tiling.tag.is_some() {
            // An element changes nothing if it is taken again, so each lane starts from the first.
            let first = || lane.element(len.like(0), lane.position(len.like(0))).split_off(kernel.stored);
            lane.identity = Some(b.branch(len.gt(0), first, || lane.zeros()));
        }
        lane
    }

    fn begin(&self) -> Val<'b> {
        self.number * self.spacing
    }

    /// The total of the lane's own elements, and whether it may be combined further.
    fn fold_share(&self) -> (Vec<Val<'b>>, Val<'b>) {
        let b = self.frame.b;
        let total = self.prefix.clone().or(self.identity.clone()).unwrap_or_else(|| self.zeros());
        let carried = [vec![b.bool(true)], total].concat();
        let carried = match self.identity {
            Some(_) if self.frame.schedule.tiling.run > 1 => self.fold_runs_in_turn(&carried),
            Some(_) => self.fold_range(self.lanes, self.len, &carried),
            None => self.fold_range(self.len.like(1), self.len.min(self.begin() + self.spacing), &carried),
        };
        (carried[1..].to_vec(), if self.kernel.combiner_loops() { carried[0] } else { b.bool(true) })
    }

    /// Folds every `stride`-th element up to `end`, several at a time while so many are left.
    /// If there are runs, the stride is 1.
    fn fold_range(&self, stride: Val<'b>, end: Val<'b>, carried: &[Val<'b>]) -> Vec<Val<'b>> {
        let (b, tiling) = (self.frame.b, &self.frame.schedule.tiling);
        let mut state = [&[self.begin()], carried].concat();
        if tiling.is_unrolled {
            let count = tiling.run * tiling.repeats;
            let is_aligned = (self.position(self.begin()) & (tiling.run - 1)).equals(0);
            let goes_on = |state: &[Val<'b>]| is_aligned & (state[0] + stride * (count - 1)).lt(end);
            state = b.repeat(&state, goes_on, |state| self.fold_runs(state, stride * tiling.run));
        }
        let step =
            |state: &[Val<'b>]| [vec![state[0] + stride], self.fold_one(state[0], &state[1..])].concat();
        b.repeat(&state, |state| state[0].lt(end), step).split_off(1)
    }

    /// The lanes take turns at aligned runs while each gets as many, then at what lies before and after.
    fn fold_runs_in_turn(&self, carried: &[Val<'b>]) -> Vec<Val<'b>> {
        let (b, tiling) = (self.frame.b, &self.frame.schedule.tiling);
        let head = (-self.position(self.len.like(0)).cast(Type::U32) & (tiling.run - 1)).min(self.len);
        let stride = self.lanes * tiling.run;
        let body = (self.len - head) & -(stride * tiling.repeats);
        let state = [&[head + self.number * tiling.run], carried].concat();
        let mut state =
            b.repeat(&state, |state| state[0].lt(head + body), |state| self.fold_runs(state, stride));
        state[0] = self.number;
        // All of a short row is here, so several loads are in flight here too.
        let (rest, batch) = (self.len - body, if self.kernel.stored == 0 { LOADS_IN_FLIGHT } else { 1 });
        let step = |state: &[Val<'b>]| {
            let place = |k: u32| {
                let number = state[0] + self.lanes * k;
                let (is_there, number) =
                    if k == 0 { (b.bool(true), number) } else { (number.lt(rest), number.min(rest - 1)) };
                let offset = number.lt(head).select(number, number + body);
                Place { offset, position: self.position(offset), is_there }
            };
            [
                vec![state[0] + self.lanes * batch],
                self.fold_all(&Vec::from_iter((0..batch).map(place)), &state[1..]),
            ]
            .concat()
        };
        b.repeat(&state, |state| state[0].lt(rest), step).split_off(1)
    }

    /// One step over runs that start `stride` apart. The state is the next offset, then what is carried.
    fn fold_runs(&self, state: &[Val<'b>], stride: Val<'b>) -> Vec<Val<'b>> {
        let tiling = &self.frame.schedule.tiling;
        let place = |k: u32| {
            let (start, within) = (state[0] + stride * (k / tiling.run), stride.like(k % tiling.run));
            let position = in_run(self.position(start), tiling.run, within);
            Place { offset: start + within, position, is_there: self.frame.b.bool(true) }
        };
        let places = Vec::from_iter((0..tiling.run * tiling.repeats).map(place));
        [vec![state[0] + stride * tiling.repeats], self.fold_all(&places, &state[1..])].concat()
    }

    fn fold_one(&self, offset: Val<'b>, carried: &[Val<'b>]) -> Vec<Val<'b>> {
        self.fold_all(
            &[Place { offset, position: self.position(offset), is_there: self.frame.b.bool(true) }],
            carried,
        )
    }

    /// Adds the elements at these places to `carried`: whether all is sound, then the
    /// total. The loads come first and the stores last, so that neighbours move together.
    fn fold_all(&self, places: &[Place<'b>], carried: &[Val<'b>]) -> Vec<Val<'b>> {
        let elements = Vec::from_iter(places.iter().map(|place| self.element(place.offset, place.position)));
        let (mut carried, mut stores) = (carried.to_vec(), Vec::new());
        for (k, (&Place { offset, position, is_there }, values)) in places.iter().zip(elements).enumerate() {
            let is_first = match self.prefix {
                _ if k > 0 => self.frame.b.bool(false),
                Some(_) => offset.equals(0) & self.first_column.equals(0),
                None => offset.equals(self.begin()),
            };
            let observed =
                self.frame.observe(&values, position.cast(Type::U32) - self.frame.own(Own::Origin));
            let (stored, operands) = observed.split_at(self.kernel.first_operand());
            let operands = choose(is_there, operands, self.identity.as_deref().unwrap_or(operands));
            carried = self.take(&operands, self.are_sound(&values), is_first, &carried);
            stores.push(match self.kernel.is_running() {
                true if self.prefix.is_some() || self.lefts.is_some() => carried[1..].to_vec(),
                true => Vec::new(),
                false => stored.to_vec(),
            });
        }
        if let Some(lefts) = &self.lefts {
            stores = self.prepend(lefts, stores);
        }
        let run = if places.len() > 1 { self.frame.schedule.tiling.run } else { 1 };
        self.frame.store_runs(
            run,
            &Vec::from_iter(places.iter().map(|place| place.position)),
            &stores.concat(),
        );
        carried
    }

    fn position(&self, offset: Val<'b>) -> Val<'b> {
        self.row * self.frame.extent(Kernel::COLUMNS) + self.column(offset)
    }

    fn column(&self, offset: Val<'b>) -> Val<'b> {
        self.first_column + self.frame.index(offset) * self.step
    }

    /// Two totals, in order unless they have tags.
    fn combine(&self, left: &[Val<'b>], right: &[Val<'b>]) -> Vec<Val<'b>> {
        let Some(tag) = self.frame.schedule.tiling.tag else {
            return self.kernel.combine(self.frame.b, left, right);
        };
        let is_later = right[tag].lt(left[tag]);
        self.kernel.combine(self.frame.b, &choose(is_later, right, left), &choose(is_later, left, right))
    }

    fn element(&self, offset: Val<'b>, position: Val<'b>) -> Vec<Val<'b>> {
        self.frame.element(position, self.row, self.column(offset))
    }

    /// Adds the operands of one element to `carried`.
    fn take(
        &self,
        operands: &[Val<'b>],
        is_sound: Val<'b>,
        is_first: Val<'b>,
        carried: &[Val<'b>],
    ) -> Vec<Val<'b>> {
        let b = self.frame.b;
        let is_sound = if self.kernel.combiner_loops() { carried[0] & is_sound } else { b.bool(true) };
        let combined = || {
            let total = self.combine(&carried[1..], operands);
            [vec![self.are_sound(&total)], self.frame.observe(&total, self.key(self.len.like(0)))].concat()
        };
        let combines = if self.identity.is_some() { b.bool(true) } else { is_sound & !is_first };
        b.branch(combines, combined, || [&[is_sound], operands].concat())
    }

    fn zeros(&self) -> Vec<Val<'b>> {
        self.total_types().map(|ty| self.frame.b.int(ty, 0)).collect()
    }

    /// The totals of the blocks before this one in its row, as its first element gives them, if there are any.
    fn carry(&self) -> Vec<Val<'b>> {
        let (b, zero, len) = (self.frame.b, self.len.like(0), self.kernel.first_operand());
        let load = || self.element(zero, self.position(zero))[..len].to_vec();
        let zeros = || self.zeros().into_iter().cycle().take(len).collect();
        b.branch(self.has_block & self.first_column.differs(0), load, zeros)
    }

    /// The total of the carry and of the lanes before this one.
    fn prefix(&self, total: &[Val<'b>], carry: &[Val<'b>]) -> Vec<Val<'b>> {
        let (b, subgroups, id) = (self.frame.b, self.subgroups, self.subgroups.id);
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
        self.subgroups.scan(places, share, self.frame.own(Own::Shape), |level, left, total| {
            took(level, left);
            self.joined(left, total, level + 2)
        })
    }

    fn lefts(&self, shares_blocks: bool) -> Lefts<'b> {
        let (b, height) = (self.frame.b, self.frame.schedule.workgroup_size().ilog2());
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
    fn prepend(&self, lefts: &Lefts<'b>, prefixes: Vec<Vec<Val<'b>>>) -> Vec<Vec<Val<'b>>> {
        let (b, width, mut results) = (self.frame.b, self.kernel.stored, prefixes.concat());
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
        let finish = |result| self.frame.observe(&self.kernel.prepend(b, &lefts.carries, result), key);
        results.chunks(width).map(finish).collect()
    }

    /// Applies `step` to a total at each level of the tree, with the number of lanes in half a node.
    fn climb(
        &self,
        total: &[Val<'b>],
        step: impl FnOnce(Val<'b>, Val<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let levels = self.len.like(0)..self.frame.own(Own::Shape);
        self.frame.b.count(LoopKind::Bounded, levels, total, |level, total| {
            step(level, level.like(1) << (level & 31), total)
        })
    }

    fn joined(&self, left: &[Val<'b>], right: &[Val<'b>], height: Val<'b>) -> Vec<Val<'b>> {
        self.frame.observe(&self.combine(left, right), self.key(height))
    }

    /// A user's loop may never end on what a fault left behind. Other combiners do no harm there.
    fn are_sound(&self, values: &[Val<'b>]) -> Val<'b> {
        let matters = self.kernel.combiner_loops() && self.frame.schedule.variant.can_fault();
        values.iter().filter(|_| matters).fold(self.frame.b.bool(true), |all, value| all & value.is_sound())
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
            self.frame.b.branch(takes, || self.joined(total, &right, level + 1), || total.to_vec())
        })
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
        height * MOST_INVOCATIONS + self.invocation + (1u32 << 31)
    }

    fn total_types(&self) -> impl Iterator<Item = Type> {
        self.kernel.outputs().skip(self.kernel.stored)
    }
}
