//! The shader of a [chained](Kernel::chained) scan, which loads and stores each element once.
//!
//! A workgroup scans one block, publishes the block's total, and *looks back* over the states of the blocks before
//! it until it meets one that has the total of its whole row so far. Then it publishes its own such total.
//!
//! No API promises that an earlier workgroup makes progress while a later one waits for it. So a workgroup
//! waits only briefly, and then totals the missing block itself: the *decoupled fallback* of Smith, Levien
//! and Owens (2025). Nor does any API order the accesses to different words, so each word of a state says
//! which total it is part of.

use super::runs::in_run;
use super::shader::{Arg, Shader};
use super::subgroups::{Subgroups, WARP_SIZE, from_words, to_words};
use crate::build::{Val, choose};
use crate::ir::{Access, Combining, LoopKind, Memory, Op, Type};
use crate::kernel::Kernel;

/// How often a state is loaded before its block is totalled again.
const MOST_POLLS: u32 = 32;

/// Which total a word of a state is part of. It is the upper half of the word and only grows from 0, so an
/// atomic maximum publishes it.
#[derive(Clone, Copy)]
enum Published {
    OwnTotal = 1,
    RowTotal = 2,
}

/// Why a look back over some states ended before the farthest of them. It shares a word with their count.
const MISSING: u32 = 1;
const COMPLETE: u32 = 2;
const ENDING_BITS: u32 = 2;

type Total<'b> = Vec<Val<'b>>;

pub(super) fn build(shader: Shader) {
    shader.b.when(shader.group_id().lt(shader.arg(Arg::Count)), || Chain::new(shader).run());
}

/// One invocation.
struct Chain<'b> {
    shader: Shader<'b>,
    kernel: &'b Kernel,
    subgroups: Subgroups<'b>,
    /// The consecutive elements of a block that it takes.
    share: u32,
    /// How many invocations look back at a state each.
    window: u32,
    /// Shared memory for the scan of the shares, and for its results.
    places: [Vec<Access>; 2],
    /// The same for a look back, which has a count and an ending before its total.
    window_places: Vec<Access>,
}

/// An invocation's share of a block.
#[derive(Clone, Copy)]
struct Share<'b> {
    row: Val<'b>,
    /// Its first column, which may be past the end of the block.
    start: Val<'b>,
    end: Val<'b>,
    /// The number of its block in the row.
    block: Val<'b>,
}

impl<'b> Chain<'b> {
    fn new(shader: Shader<'b>) -> Self {
        let (kernel, size) = (&shader.schedule.kernel, shader.schedule.workgroup_size());
        let (subgroups, window) = (Subgroups::new(shader, true), WARP_SIZE.min(size));
        let types = || kernel.outputs().take(kernel.stored);
        let in_window = |ty| shader.b.scratch(Memory::Shared, ty, window);
        Self {
            shader,
            kernel,
            subgroups,
            share: (shader.schedule.tiling.block_len as u32).div_ceil(size),
            window,
            places: [(); 2].map(|()| subgroups.places(types())),
            window_places: [Type::U32].into_iter().chain(types()).map(in_window).collect(),
        }
    }

    fn run(&self) {
        let (b, id, width) = (self.shader.b, self.subgroups.id, self.kernel.stored);
        let unit = self.take_unit();
        let share = self.share_of(unit);
        let is_held = self.can_hold(share);
        let only_total = || self.total_of(share).repeat(self.share as usize);
        let prefixes = b.branch(is_held, || self.prefixes(share), only_total);
        let own = self.scan(&prefixes[prefixes.len() - width..]);
        let before = self.scanned(id.max(1) - 1);
        let has_carry = share.block.differs(0);
        b.when(id.equals(0) & has_carry, || self.publish(unit, Published::OwnTotal, &own));
        let carry = self.look_back(unit, unit - share.block);
        // The first invocation has no prefix to add to the carry. So it uses the same combination for the
        // total of the row so far.
        let joined = self.joined(has_carry, &carry, &choose(id.equals(0), &own, &before));
        b.when(id.equals(0), || self.publish(unit, Published::RowTotal, &joined));
        let (has_left, left) = (has_carry | id.differs(0), choose(id.equals(0), &carry, &joined));
        b.when(is_held, || {
            let with_left = || prefixes.chunks(width).flat_map(|own| self.combine(&left, own)).collect();
            let positions = Vec::from_iter((0..self.share).map(|k| self.held_position(share, k)));
            let results = b.branch(has_left, with_left, || prefixes.clone());
            self.shader.store_runs(self.shader.schedule.tiling.run, &positions, &results);
        });
        b.when(!is_held, || self.store_singly(share, has_left, &left));
    }

    /// The block of this workgroup. A counter hands them out, so every earlier block has at least been
    /// started. The counter is in the dispatch's first state. It is taken modulo the number of blocks, since
    /// the dispatch may run again to diagnose a fault.
    fn take_unit(&self) -> Val<'b> {
        let (shader @ Shader { b, .. }, id) = (self.shader, self.subgroups.id);
        let ticket = b.scratch(Memory::Shared, Type::U32, 1);
        b.when(id.equals(0), || {
            let count =
                b.op(Op::Atomic(Combining::Add, self.state(0)), Type::U32, &[shader.first(), id.like(1)]);
            b.store(ticket, id.like(0), count % shader.arg(Arg::Count));
        });
        b.barrier();
        shader.first() + shader.index(b.load(ticket, Type::U32, id.like(0)))
    }

    /// A word of the states.
    fn state(&self, word: u16) -> Access {
        let states = Access::of(Memory::Output(self.kernel.stored as u32), self.kernel.state_type());
        Access { offset: 4 * word, ..states }
    }

    fn share_of(&self, unit: Val<'b>) -> Share<'b> {
        let (columns, block_len) =
            (self.shader.extent(Kernel::COLUMNS), self.shader.schedule.tiling.block_len);
        let blocks = (columns + (block_len - 1)) >> block_len.ilog2();
        let (row, block) = (unit / blocks, unit % blocks);
        let start = block * block_len + self.shader.index(self.subgroups.id * self.share);
        Share { row, start, end: (start + self.share).min((block + 1) * block_len).min(columns), block }
    }

    fn position(&self, share: Share<'b>, column: Val<'b>) -> Val<'b> {
        share.row * self.shader.extent(Kernel::COLUMNS) + column
    }

    fn element(&self, share: Share<'b>, column: Val<'b>, position: Val<'b>) -> Total<'b> {
        let key = position.cast(Type::U32) - self.shader.arg(Arg::Origin);
        self.shader.observe(&self.shader.element(position, share.row, column), key)
    }

    fn combine(&self, left: &[Val<'b>], right: &[Val<'b>]) -> Total<'b> {
        self.kernel.combine(self.shader.b, left, right)
    }

    fn joined(&self, has_left: Val<'b>, left: &[Val<'b>], right: &[Val<'b>]) -> Total<'b> {
        self.shader.b.branch(has_left, || self.combine(left, right), || right.to_vec())
    }

    fn zeros(&self) -> Total<'b> {
        self.kernel.outputs().take(self.kernel.stored).map(|ty| self.shader.b.int(ty, 0)).collect()
    }

    /// Whether the share is made of whole, aligned runs, which can stay in registers. Any other share is
    /// loaded a second time, from the cache.
    fn can_hold(&self, share: Share<'b>) -> Val<'b> {
        let tiling = &self.shader.schedule.tiling;
        let is_aligned = (self.position(share, share.start) & (tiling.run - 1)).equals(0);
        let fits = tiling.is_unrolled && tiling.run * tiling.repeats == self.share;
        self.shader.b.bool(fits) & is_aligned & (share.start + self.share).equals(share.end)
    }

    fn held_position(&self, share: Share<'b>, k: u32) -> Val<'b> {
        let run = self.shader.schedule.tiling.run;
        in_run(self.position(share, share.start) + k / run * run, run, self.subgroups.id.like(k % run))
    }

    /// Every prefix of a share that [stays in registers](Self::can_hold), one after the other.
    fn prefixes(&self, share: Share<'b>) -> Vec<Val<'b>> {
        let element = |k| self.element(share, share.start + k, self.held_position(share, k));
        let mut prefixes = Vec::from_iter((0..self.share).map(element));
        for k in 1..prefixes.len() {
            prefixes[k] = self.combine(&prefixes[k - 1], &prefixes[k]);
        }
        prefixes.concat()
    }

    /// Folds a share an element at a time. `then` sees each position with the total up to it.
    fn fold(
        &self,
        share: Share<'b>,
        (has_left, left): (Val<'b>, &[Val<'b>]),
        then: impl FnOnce(Val<'b>, &[Val<'b>]),
    ) -> Total<'b> {
        self.shader.b.count(LoopKind::Bounded, share.start..share.end, left, |column, left| {
            let position = self.position(share, column);
            let element = self.element(share, column, position);
            let total = self.joined(has_left | column.differs(share.start), left, &element);
            then(position, &total);
            total
        })
    }

    /// The total of a share. It means nothing if the share is empty, but that happens only in the last block
    /// of a row, which no block looks back at.
    fn total_of(&self, share: Share<'b>) -> Total<'b> {
        self.fold(share, (self.shader.b.bool(false), &self.zeros()), |_, _| ())
    }

    fn store_singly(&self, share: Share<'b>, has_left: Val<'b>, left: &[Val<'b>]) {
        self.fold(share, (has_left, left), |position, total| {
            total.iter().enumerate().for_each(|(output, &value)| self.shader.store(output, position, value))
        });
    }

    /// The invocations that have a share of a full block.
    fn lanes(&self) -> u32 {
        self.shader.schedule.tiling.block_len as u32 / self.share
    }

    /// Scans the totals of the shares into shared memory, and gives that of the block.
    fn scan(&self, total: &[Val<'b>]) -> Total<'b> {
        let (b, id) = (self.shader.b, self.subgroups.id);
        let (levels, join) = (id.like(self.lanes().ilog2()), |_, left: &_, own: &_| self.combine(left, own));
        let scanned = self.subgroups.scan(&self.places[0], (total, b.bool(true)), levels, join);
        self.places[1].iter().zip(scanned).for_each(|(&place, value)| b.store(place, id, value));
        b.barrier();
        self.scanned(id.like(self.lanes() - 1))
    }

    fn scanned(&self, lane: Val<'b>) -> Total<'b> {
        let load = |(&place, ty)| self.shader.b.load(place, ty, lane);
        self.places[1].iter().zip(self.kernel.outputs()).map(load).collect()
    }

    fn publish(&self, unit: Val<'b>, what: Published, total: &[Val<'b>]) {
        let halves = total.iter().copied().flat_map(to_words).flat_map(|word| [word & 0xffff, word >> 16]);
        for (k, half) in (1..).zip(halves) {
            let update = Op::Atomic(Combining::Max, self.state(k));
            self.shader.b.op(update, Type::U32, &[unit, half | (what as u32) << 16]);
        }
    }

    /// Which total a block has [published](Published), or 0 if it has published none in time, and that total.
    fn poll(&self, unit: Val<'b>) -> (Val<'b>, Total<'b>) {
        let (b, zero, count) =
            (self.shader.b, self.subgroups.id.like(0), self.kernel.state_type().part_count());
        let published = |words: &[Val<'b>]| {
            let differences = words.iter().fold(zero, |all, &word| all | (word ^ words[0]) >> 16);
            differences.equals(0).select(words[0] >> 16, 0)
        };
        let state = b.repeat(
            &vec![zero; count.into()],
            |state| state[0].lt(MOST_POLLS) & published(&state[1..]).equals(0),
            |state| {
                let words =
                    |get: &dyn Fn(Access) -> Val<'b>| (1..count.into()).map(|k| get(self.state(k))).collect();
                // On Direct3D a load may find an old state in the cache for ever, and an atomic cannot.
                let again = || words(&|word| b.op(Op::Atomic(Combining::Or, word), Type::U32, &[unit, zero]));
                let words =
                    b.branch(state[0].equals(0), || words(&|word| b.load(word, Type::U32, unit)), again);
                [vec![state[0] + 1], words].concat()
            },
        );
        let words = &mut state[1..].chunks(2).map(|halves| halves[0] & 0xffff | halves[1] << 16);
        let total = self.kernel.outputs().take(self.kernel.stored).map(|ty| from_words(ty, words)).collect();
        (published(&state[1..]), total)
    }

    /// The total of the blocks from `first` up to `unit`, if there are any. Each step covers at least one.
    fn look_back(&self, unit: Val<'b>, first: Val<'b>) -> Total<'b> {
        let b = self.shader.b;
        let step = |state: &[Val<'b>]| {
            let (end, carry) = (state[0], &state[1..]);
            let prepend = |total: &[Val<'b>], end: Val<'b>, carry: &[Val<'b>]| {
                b.branch(end.differs(unit), || self.combine(total, carry), || total.to_vec())
            };
            let seen = self.look_through_window(first, end);
            let (count, ending) = (self.shader.index(seen[0] >> ENDING_BITS), seen[0] & (MISSING | COMPLETE));
            let carry = b.branch(count.differs(0), || prepend(&seen[1..], end, carry), || carry.to_vec());
            // Mesa's software driver also runs this loop in the unused lanes of a small workgroup. Only those
            // see a zero, and they must stop too.
            let end = (ending.equals(COMPLETE) | seen[0].equals(0)).select(first, end - count);
            let fall_back = || {
                let total = self.scan(&self.total_of(self.share_of(end - 1)));
                [vec![end - 1], prepend(&total, end, &carry)].concat()
            };
            let next = b.branch(ending.equals(MISSING), fall_back, || [&[end], &carry[..]].concat());
            b.when(next[0].differs(first), || b.barrier());
            next
        };
        b.repeat(&[vec![unit], self.zeros()].concat(), |state| state[0].differs(first), step).split_off(1)
    }

    /// Polls the blocks just before `end`. Gives a word with the count of those that are usable and why there
    /// are no more, and then their total.
    fn look_through_window(&self, first: Val<'b>, end: Val<'b>) -> Vec<Val<'b>> {
        let (shader @ Shader { b, .. }, id) = (self.shader, self.subgroups.id);
        // Earlier dispatches have ended, so the last state of those is complete. No other is bound.
        let (looks, farthest) = (id.lt(self.window), first.max(shader.first().max(1) - 1));
        let distance = shader.index(id.like(self.window) - id);
        let poll = || {
            let (published, total) = self.poll(end - distance);
            let ending = published.equals(Published::RowTotal as u32).select(id.like(COMPLETE), 0);
            [vec![published.equals(0).select(id.like(MISSING), ending | 1 << ENDING_BITS)], total].concat()
        };
        let none = || [vec![id.like(COMPLETE)], self.zeros()].concat();
        let own = b.branch(looks & distance.le(end - farthest), poll, none);
        let join = |_, left: &[Val<'b>], right: &[Val<'b>]| {
            let both = || {
                let total = self.joined((left[0] >> ENDING_BITS).differs(0), &left[1..], &right[1..]);
                [vec![left[0] + right[0]], total].concat()
            };
            b.branch((right[0] & (MISSING | COMPLETE)).equals(0), both, || right.to_vec())
        };
        let seen =
            self.subgroups.scan(&self.window_places, (&own, looks), id.like(self.window.ilog2()), join);
        // No invocation reads from the last one during the scan, so its place is free for the result.
        let (last, places) = (id.like(self.window - 1), || self.window_places.iter().zip(&seen));
        b.when(id.equals(last), || places().for_each(|(&place, &value)| b.store(place, last, value)));
        b.barrier();
        places().map(|(&place, value)| b.load(place, value.ty(), last)).collect()
    }
}
