//! The shader that places the elements of a split.
//!
//! A workgroup takes its block a *tile* at a time, and each *warp* of 32 invocations takes a stretch of the
//! tile. A warp counts the keys of its stretch, which ranks them. A scan of those counts gives each element
//! its *slot* in the sorted tile. The invocations then exchange elements by slot, so that neighbouring
//! invocations store to neighbouring places.
//!
//! A *subwarp*, the part of a warp that is in one subgroup, ranks one element for each invocation in a
//! *round*, with no barrier. Where subgroups are narrower than a warp, its subwarps take turns.

use super::scatter::Block;
use super::subgroups::{Subgroups, WARP_SIZE, from_words, to_words};
use super::tiling::PLACED_WORDS;
use crate::build::Val;
use crate::ir::{Access, Combining, Memory, Op, Type};
use crate::kernel::word_count;

struct Placer<'a, 'b> {
    block: &'a Block<'b>,
    subgroups: Subgroups<'b>,
    size: u32,
    rounds: u32,
    bins: u32,
    /// For each warp, a count for each bin. The exchange later reuses it for the words of each slot.
    table: Access,
    /// For each bin, what to add to a slot to find its place.
    bases: Access,
}

/// An element of a tile.
struct Held<'b> {
    is_kept: Val<'b>,
    bin: Val<'b>,
    /// Its slot in the sorted tile. Until the scan, this is its rank within its warp and bin.
    slot: Val<'b>,
    values: Vec<Val<'b>>,
}

pub(super) fn build(block: &Block, bins: u32, offsets: u32) {
    let (shader, b) = (block.shader, block.shader.b);
    let (size, rounds) = (shader.schedule.workgroup_size(), shader.schedule.tiling.repeats);
    let words = 1 + word_count(block.kernel.outputs());
    let exchanged = if bins > 1 && rounds > 1 { size * PLACED_WORDS.min(rounds * words) } else { 0 };
    let placer = Placer {
        block,
        subgroups: block.subgroups,
        size,
        rounds,
        bins,
        table: b.scratch(Memory::Shared, Type::U32, exchanged.max(bins * size.div_ceil(WARP_SIZE))),
        bases: b.scratch(Memory::Shared, block.unit.ty(), bins),
    };
    let (zero, offsets) = (block.len.like(0), Access::of(Memory::Input(offsets), Type::U64));
    b.when(block.exists, || {
        let offset =
            |bin| shader.index(b.load_in_place(offsets, Type::U64, 1, block.unit * bins + shader.index(bin)));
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

    /// The cells of a bin, warp by warp. Neighbouring bins lie in different banks.
    fn cells(&self, bin: Val<'b>) -> impl Iterator<Item = Val<'b>> {
        (0..self.size.div_ceil(WARP_SIZE)).map(move |warp| bin + warp * self.bins)
    }

    fn own_cell(&self, bin: Val<'b>) -> Val<'b> {
        self.subgroups.id / WARP_SIZE * self.bins + bin
    }

    fn clear(&self) {
        let (b, cells) = (self.block.shader.b, self.own_bins().flat_map(|bin| self.cells(bin)));
        b.when(self.has_bins(), || cells.for_each(|cell| b.store(self.table, cell, cell.like(0))));
    }

    /// Places the tile at `start`. `places` are those of the next elements of the invocation's
    /// bins, which it gives back advanced.
    fn place(&self, start: Val<'b>, places: &[Val<'b>]) -> Vec<Val<'b>> {
        let (block, b, id, subwarp) =
            (self.block, self.block.shader.b, self.subgroups.id, self.subgroups.subwarp_size());
        let first = start + (id & -subwarp) * self.rounds + (id & (subwarp - 1));
        let mut held = Vec::from_iter((0..self.rounds).map(|round| self.load(first + subwarp * round)));
        self.clear();
        b.barrier();
        self.rank_all(&mut held);
        let places = self.scan(places);
        b.barrier();
        for element in &mut held {
            element.slot = element.slot + b.load(self.table, Type::U32, self.own_cell(element.bin));
        }
        // With one bin, the elements are in order already. With more, no key is dropped, so the slots have no
        // gaps.
        if self.bins > 1 && self.rounds > 1 {
            held = self.exchange(&held, block.len - start);
        }
        for Held { is_kept, bin, slot, values } in held {
            let place = || b.load(self.bases, block.unit.ty(), bin) + block.shader.index(slot);
            b.when(is_kept, || block.store(place(), &values));
        }
        b.barrier();
        places
    }

    /// Loads an element. Past the end of the block it loads the last one again, so that no branch separates
    /// the loads.
    fn load(&self, offset: Val<'b>) -> Held<'b> {
        let mut key = self.block.element(offset.min(self.block.len - 1));
        let (values, is_kept) = (key.split_off(1), offset.lt(self.block.len) & key[0].lt(self.bins));
        Held { is_kept, bin: key[0].cast(Type::U32).min(self.bins - 1), slot: offset.like(0), values }
    }

    /// Finds for each element the number of those of its warp and bin before it.
    ///
    /// Its bin, a bit that says if it is kept and its rank go round the loop in one word. Were the bin outside, the
    /// tests of all its bits would be hoisted, and take a register each.
    fn rank_all(&self, held: &mut [Held<'b>]) {
        let (b, id, subwarp) = (self.block.shader.b, self.subgroups.id, self.subgroups.subwarp_size());
        let bits = self.bins.next_power_of_two().ilog2();
        let unpack = |word: Val<'b>| ((word >> bits & 1).differs(0), word & ((1u32 << bits) - 1));
        let turn = |state: &[Val<'b>]| {
            let ranked = || {
                state[1..].iter().map(|&word| word | self.rank(unpack(word), bits) << (bits + 1)).collect()
            };
            let words =
                b.branch((id & -subwarp & (WARP_SIZE - 1)).equals(state[0]), ranked, || state[1..].to_vec());
            b.barrier();
            [vec![state[0] + subwarp], words].concat()
        };
        let words = held.iter().map(|element| element.is_kept.cast(Type::U32) << bits | element.bin);
        let state = Vec::from_iter([id.like(0)].into_iter().chain(words));
        let words = b.repeat(&state, |state| state[0].lt(WARP_SIZE.min(self.size)), turn).split_off(1);
        for (element, word) in held.iter_mut().zip(words) {
            ((element.is_kept, element.bin), element.slot) = (unpack(word), word >> (bits + 1));
        }
    }

    /// One round. The first invocation with each key counts for all that have it. The others wait for its answer,
    /// which keeps the rounds in order.
    fn rank(&self, (is_kept, bin): (Val<'b>, Val<'b>), bits: u32) -> Val<'b> {
        let (b, id) = (self.block.shader.b, self.subgroups.id);
        let peers = self.subgroups.peers(is_kept, bin, bits);
        let earlier = (peers & ((id.like(1) << (id % WARP_SIZE)) - 1)).count_ones();
        let add = Op::Atomic(Combining::Add, self.table);
        let counted = || vec![b.op(add, Type::U32, &[self.own_cell(bin), peers.count_ones()])];
        let before = b.branch(is_kept & earlier.equals(0), counted, || vec![id.like(0)]);
        let leader = is_kept.select(id / WARP_SIZE * WARP_SIZE + peers.trailing_zeros(), id);
        self.subgroups.read(&before, leader)[0] + earlier
    }

    /// Turns each count into the first slot of its elements, and sets the bases.
    fn scan(&self, places: &[Val<'b>]) -> Vec<Val<'b>> {
        let (shader, b, zero) = (self.block.shader, self.block.shader.b, self.subgroups.id.like(0));
        let cells = Vec::from_iter(self.own_bins().flat_map(|bin| self.cells(bin)));
        let load = || cells.iter().map(|&cell| b.load(self.table, Type::U32, cell)).collect();
        let counts = b.branch(self.has_bins(), load, || vec![zero; cells.len()]);
        let mut slots = vec![self.sum_before(counts.iter().fold(zero, |sum, &count| sum + count))];
        counts.iter().for_each(|&count| slots.push(slots[slots.len() - 1] + count));
        let starts =
            Vec::from_iter(slots.iter().step_by(cells.len() / places.len()).map(|&slot| shader.index(slot)));
        let bases = Vec::from_iter(places.iter().zip(&starts).map(|(&place, &start)| place - start));
        b.when(self.has_bins(), || {
            cells.iter().zip(&slots).for_each(|(&cell, &slot)| b.store(self.table, cell, slot));
            self.own_bins().zip(&bases).for_each(|(bin, &base)| b.store(self.bases, bin, base));
        });
        bases.iter().zip(&starts[1..]).map(|(&base, &end)| base + end).collect()
    }

    /// The sum of what the invocations with bins before this one have.
    fn sum_before(&self, own: Val<'b>) -> Val<'b> {
        let levels = self.size.min(self.bins).ilog2();
        if levels == 0 {
            return own.like(0);
        }
        let (places, share) = (self.subgroups.places([Type::U32].into_iter()), (&[own][..], self.has_bins()));
        self.subgroups.scan(&places, share, own.like(levels), |_, left, sum| vec![left[0] + sum[0]])[0] - own
    }

    /// Exchanges elements through the table, so that invocation `i` holds the slots `i`, `i + size` and so
    /// on. Wide elements go a few words at a time.
    fn exchange(&self, held: &[Held<'b>], len: Val<'b>) -> Vec<Held<'b>> {
        let (block, b) = (self.block, self.block.shader.b);
        let words_of = |element: &Held<'b>| {
            Vec::from_iter([&[element.bin], &element.values[..]].concat().into_iter().flat_map(to_words))
        };
        let slots = Vec::from_iter((0..self.rounds).map(|round| self.subgroups.id + round * self.size));
        let mut words = Vec::from_iter(held.iter().map(words_of));
        let (count, at_once) = (words[0].len(), (PLACED_WORDS / self.rounds) as usize);
        for step in (0..count).step_by(at_once).map(|first| first..count.min(first + at_once)) {
            let cell = |slot: Val<'b>, k: usize| slot + (k - step.start) as u32 * self.size * self.rounds;
            b.barrier();
            for (element, words) in held.iter().zip(&words) {
                let store = |k| b.store(self.table, cell(element.slot, k), words[k]);
                b.when(element.is_kept, || step.clone().for_each(store));
            }
            b.barrier();
            for (words, &slot) in words.iter_mut().zip(&slots) {
                step.clone().for_each(|k| words[k] = b.load(self.table, Type::U32, cell(slot, k)));
            }
        }
        let element = |(words, slot): (Vec<Val<'b>>, Val<'b>)| {
            let rest = &mut words[1..].iter().copied();
            let values = block.kernel.outputs().map(|ty| from_words(ty, rest)).collect();
            Held { is_kept: slot.lt(len), bin: words[0], slot, values }
        };
        words.into_iter().zip(slots).map(element).collect()
    }
}
