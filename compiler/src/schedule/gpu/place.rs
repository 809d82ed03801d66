//! The shader that places the elements of a split.
//!
//! A workgroup takes its block a *tile* at a time, and each *team* of 32 invocations a stretch of
//! that, an element each in a *round*. A team counts the keys of its stretch, which ranks them. A scan
//! of those counts gives each element its *slot* in the sorted tile. The elements change hands
//! through their slots, so that neighbouring invocations store to neighbouring places.

use super::scatter::Block;
use super::subgroups::{Handover, Subgroups, from_words, to_words};
use crate::build::Val;
use crate::ir::{Access, Combining, Memory, Op, Type};

const TEAM: u32 = 32;

struct Placer<'a, 'b> {
    block: &'a Block<'b>,
    subgroups: Subgroups<'b>,
    size: u32,
    rounds: u32,
    bins: u32,
    /// For each team, a count for each bin. Later it has a word for each slot.
    table: Access,
    /// For each team and bin, a bit for each invocation that has that key. It is clear between rounds.
    masks: Access,
    /// For each bin, what to add to a slot to find its place.
    bases: Access,
}

/// An element of a tile.
struct Held<'b> {
    is_kept: Val<'b>,
    bin: Val<'b>,
    /// First its rank within its team and bin.
    slot: Val<'b>,
    values: Vec<Val<'b>>,
}

pub(super) fn build(block: &Block, bins: u32, offsets: u32) {
    let (frame, b) = (block.frame, block.frame.b);
    let (size, rounds) = (frame.schedule.workgroup_size(), frame.schedule.tiling.repeats);
    let cells = bins * size.div_ceil(TEAM);
    let placer = Placer {
        block,
        subgroups: Subgroups::new(frame, true),
        size,
        rounds,
        bins,
        table: b.scratch(Memory::Shared, Type::U32, cells.max(if bins > 1 { size * rounds } else { 0 })),
        masks: b.scratch(Memory::Shared, Type::U32, cells),
        bases: b.scratch(Memory::Shared, block.unit.ty(), bins),
    };
    let (zero, offsets) = (block.len.like(0), Access::of(Memory::Input(offsets), Type::U64));
    b.when(block.exists, || {
        b.when(placer.subgroups.are_narrow(), || placer.clear(placer.masks));
        let offset =
            |bin| frame.index(b.load_in_place(offsets, Type::U64, 1, block.unit * bins + frame.index(bin)));
        let state = Vec::from_iter([zero].into_iter().chain(placer.own_bins().map(offset)));
        let tile =
            |state: &[_]| [vec![state[0] + size * rounds], placer.place(state[0], &state[1..])].concat();
        b.repeat(&state, |state| state[0].lt(block.len), tile);
    });
}

impl<'b> Placer<'_, 'b> {
    /// The consecutive bins that this invocation looks after, if it [has any](Self::has_bins).
    fn own_bins(&self) -> impl Iterator<Item = Val<'b>> {
        let share = self.bins.div_ceil(self.size);
        (0..share).map(move |k| (self.subgroups.id * share + k).min(self.bins - 1))
    }

    fn has_bins(&self) -> Val<'b> {
        self.subgroups.id.lt(self.bins)
    }

    /// The cells of a bin, team by team. Neighbouring bins lie in different banks.
    fn cells(&self, bin: Val<'b>) -> impl Iterator<Item = Val<'b>> {
        (0..self.size.div_ceil(TEAM)).map(move |team| bin + team * self.bins)
    }

    fn own_cell(&self, bin: Val<'b>) -> Val<'b> {
        self.subgroups.id / TEAM * self.bins + bin
    }

    fn clear(&self, table: Access) {
        let (b, cells) = (self.block.frame.b, self.own_bins().flat_map(|bin| self.cells(bin)));
        b.when(self.has_bins(), || cells.for_each(|cell| b.store(table, cell, cell.like(0))));
    }

    /// Places the tile at `start`. `places` are those of the next elements of the invocation's
    /// bins, which it gives back advanced.
    fn place(&self, start: Val<'b>, places: &[Val<'b>]) -> Vec<Val<'b>> {
        let (block, b, id, team) = (self.block, self.block.frame.b, self.subgroups.id, TEAM.min(self.size));
        let first = start + id / team * (team * self.rounds) + id % team;
        let mut held = Vec::from_iter((0..self.rounds).map(|round| self.load(first + round * team)));
        self.clear(self.table);
        b.barrier();
        held.iter_mut().for_each(|element| element.slot = self.rank(element));
        let places = self.scan(places);
        b.barrier();
        for element in &mut held {
            element.slot = element.slot + b.load(self.table, Type::U32, self.own_cell(element.bin));
        }
        // The elements of one bin are in order as they are. With more, each key has its bin.
        if self.bins > 1 && self.rounds > 1 {
            held = self.exchange(&held, block.len - start);
        }
        for Held { is_kept, bin, slot, values } in held {
            let place = || b.load(self.bases, block.unit.ty(), bin) + block.frame.index(slot);
            b.when(is_kept, || block.store(place(), &values));
        }
        b.barrier();
        places
    }

    /// Past the end it takes the last element again, so that no branch keeps the loads apart.
    fn load(&self, offset: Val<'b>) -> Held<'b> {
        let mut key = self.block.element(offset.min(self.block.len - 1));
        let (values, is_kept) = (key.split_off(1), offset.lt(self.block.len) & key[0].lt(self.bins));
        Held { is_kept, bin: key[0].cast(Type::U32).min(self.bins - 1), slot: offset.like(0), values }
    }

    /// One round: the number of elements of its team and bin before this one.
    fn rank(&self, element: &Held<'b>) -> Val<'b> {
        let (b, &Held { is_kept, bin, .. }) = (self.block.frame.b, element);
        let (cell, are_narrow) = (self.own_cell(bin), self.subgroups.are_narrow());
        let earlier = |peers: Val<'b>| peers & ((bin.like(1) << (self.subgroups.id % TEAM)) - 1);
        let leads = |peers| is_kept & earlier(peers).equals(0);
        let near = self.subgroups.peers(is_kept, bin, self.bins.next_power_of_two().ilog2());
        let gathered = || {
            b.when(leads(near), || _ = b.op(Op::Atomic(Combining::Or, self.masks), Type::U32, &[cell, near]));
            b.barrier();
            vec![b.load(self.masks, Type::U32, cell)]
        };
        let peers = b.branch(are_narrow, gathered, || vec![near])[0];
        let before = b.load(self.table, Type::U32, cell);
        b.barrier();
        b.when(leads(peers), || {
            b.store(self.table, cell, before + peers.count_ones());
            b.when(are_narrow, || b.store(self.masks, cell, cell.like(0)));
        });
        b.barrier();
        before + earlier(peers).count_ones()
    }

    /// Turns each count into the first slot of its elements, and sets the bases.
    fn scan(&self, places: &[Val<'b>]) -> Vec<Val<'b>> {
        let (frame, b, zero) = (self.block.frame, self.block.frame.b, self.subgroups.id.like(0));
        let cells = Vec::from_iter(self.own_bins().flat_map(|bin| self.cells(bin)));
        let load = || cells.iter().map(|&cell| b.load(self.table, Type::U32, cell)).collect();
        let counts = b.branch(self.has_bins(), load, || vec![zero; cells.len()]);
        let mut slots = vec![self.sum_before(counts.iter().fold(zero, |sum, &count| sum + count))];
        counts.iter().for_each(|&count| slots.push(slots[slots.len() - 1] + count));
        let starts =
            Vec::from_iter(slots.iter().step_by(cells.len() / places.len()).map(|&slot| frame.index(slot)));
        let bases = Vec::from_iter(places.iter().zip(&starts).map(|(&place, &start)| place - start));
        b.when(self.has_bins(), || {
            cells.iter().zip(&slots).for_each(|(&cell, &slot)| b.store(self.table, cell, slot));
            self.own_bins().zip(&bases).for_each(|(bin, &base)| b.store(self.bases, bin, base));
        });
        bases.iter().zip(&starts[1..]).map(|(&base, &end)| base + end).collect()
    }

    /// The sum of what the invocations with bins before this one have, by Sklansky's scan.
    fn sum_before(&self, own: Val<'b>) -> Val<'b> {
        let (subgroups, id) = (self.subgroups, self.subgroups.id);
        let places = subgroups.places([Type::U32].into_iter());
        let level = |sum: Val<'b>, half: u32| {
            let (gives, takes) = ((id & (half * 2 - 1)).equals(half - 1), (id & half).differs(0));
            let step =
                Handover { span: id.like(half * 2), gives, takes, source: (id & -i64::from(half)) - 1 };
            takes.select(sum + subgroups.hand_over(&places, &[sum], step)[0], sum)
        };
        (0..self.size.min(self.bins).ilog2()).map(|bit| 1 << bit).fold(own, level) - own
    }

    /// Gives each invocation the elements of every slot that has its number, a word at a time.
    fn exchange(&self, held: &[Held<'b>], len: Val<'b>) -> Vec<Held<'b>> {
        let (block, b) = (self.block, self.block.frame.b);
        let words_of = |element: &Held<'b>| {
            Vec::from_iter([&[element.bin], &element.values[..]].concat().into_iter().flat_map(to_words))
        };
        let slots = Vec::from_iter((0..self.rounds).map(|round| self.subgroups.id + round * self.size));
        let mut words = Vec::from_iter(held.iter().map(words_of));
        for k in 0..words[0].len() {
            b.barrier();
            for (element, words) in held.iter().zip(&words) {
                b.when(element.is_kept, || b.store(self.table, element.slot, words[k]));
            }
            b.barrier();
            words
                .iter_mut()
                .zip(&slots)
                .for_each(|(words, &slot)| words[k] = b.load(self.table, Type::U32, slot));
        }
        let element = |(words, slot): (Vec<Val<'b>>, Val<'b>)| {
            let rest = &mut words[1..].iter().copied();
            let values = block.kernel.outputs().map(|ty| from_words(ty, rest)).collect();
            Held { is_kept: slot.lt(len), bin: words[0], slot, values }
        };
        words.into_iter().zip(slots).map(element).collect()
    }
}
