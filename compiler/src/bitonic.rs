//! Sorts short rows with Batcher's bitonic network, as a [routine](Routine).
//!
//! If places are wanted, each key is joined with its place, so that equal keys keep their order. A tile of rows, each
//! padded to a power of two, lies in scratch space. *Level* `l` of the network merges runs of `2^l`, by a step for
//! each bit of the index below `l`. A pass takes up to three steps at once, on eight elements in registers. A run
//! that is to descend is kept complemented, so that every step puts the lesser first.
//!
//! A CPU transposes a tile of many rows, so that each row keeps to a lane and no step moves anything between lanes.

use serde::{Deserialize, Serialize};

use crate::build::{Val, choose};
use crate::ir::{Access, Memory, Type};
use crate::schedule::routine::{Routine, Team};
use crate::target::Target;

/// The steps of a pass.
const PASS_BITS: u32 = 3;
/// The fewest elements in a tile.
const LEAST_TILE: u64 = 512;
/// The bytes of a tile on a CPU, beyond which a radix sort is faster.
const MOST_CPU_BYTES: u64 = 64 << 10;

/// The bytes that the same element of all rows takes in a tile that is transposed: the widest vector.
const LANE_BYTES: u64 = 64;
/// The lanes of a pass that takes neighbouring sets, and the fewest rows of a tile that is transposed.
const LANES: u64 = 8;

/// The places of the routine's arguments. The first is the number of units.
const LEN: usize = 1;
const ROWS: usize = 2;

/// What a network gives for each row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Sorted {
    /// The places that sort it stably. They have the type of the keys.
    Places,
    /// Its keys in order, which takes about half the work.
    Keys,
}

/// The network for rows of keys of one type, up to one length.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Network {
    key: Type,
    gives: Sorted,
    levels: u32,
    is_transposed: bool,
}

/// The words of an element. They compare from the first on. Those of 64 bits are signed, with their top bit
/// flipped, since AVX2 compares only signed ones.
fn words(key: Type, gives: Sorted) -> &'static [Type] {
    match (key, gives) {
        (Type::U32, Sorted::Keys) => &[Type::U32],
        (Type::U32, Sorted::Places) | (_, Sorted::Keys) => &[Type::I64],
        (_, Sorted::Places) => &[Type::I64, Type::U32],
    }
}

/// Turns a `u64` into the `i64` of the same rank, or back.
fn with_top_bit_flipped(word: Val, ty: Type) -> Val {
    (word.cast(Type::U64) ^ (1u64 << 63)).cast(ty)
}

/// The most elements in a tile.
fn capacity(key: Type, gives: Sorted, target: &Target) -> u64 {
    let room = target.gpu().map_or(MOST_CPU_BYTES.min(target.cache_bytes), |gpu| gpu.shared_bytes.into());
    1 << (room / words(key, gives).iter().map(|word| u64::from(word.bytes())).sum::<u64>()).ilog2()
}

/// The longest row of `u32`s or `u64`s that a network sorts.
pub fn most_len(key: Type, target: &Target) -> u64 {
    capacity(key, Sorted::Places, target)
}

/// The most keys in all rows. A GPU binds them together with their places.
pub fn most_count(key: Type, target: &Target) -> u64 {
    target.gpu().map_or(u64::MAX, |gpu| (gpu.piece_len(key) * (target.max_columns as u64 / 2)).min(1 << 30))
}

impl Network {
    /// The network for this number and length of rows.
    pub fn new(key: Type, gives: Sorted, [rows, len]: [u64; 2], target: &Target) -> Self {
        let levels = len.next_power_of_two().ilog2().max(PASS_BITS);
        let network = Self { key, gives, levels, is_transposed: true };
        let fits = network.rows_in_tile() << levels <= capacity(key, gives, target);
        Self { is_transposed: target.gpu().is_none() && rows >= LANES / 2 && fits, ..network }
    }

    fn rows_in_tile(self) -> u64 {
        match self.is_transposed {
            true => LANE_BYTES / u64::from(words(self.key, self.gives)[0].bytes()),
            false => (LEAST_TILE >> self.levels).max(1),
        }
    }

    /// The arguments of its routine.
    pub fn arguments(self, [rows, len]: [u64; 2]) -> [u64; 3] {
        [rows.div_ceil(self.rows_in_tile()), len, rows]
    }

    /// The routine that takes the keys, and gives them or their places in order.
    pub fn routine(self, target: &Target) -> Routine {
        let size = self.rows_in_tile() << self.levels;
        let (func, team_size) = Team::build(target, (size >> PASS_BITS) as u32, |team, unit| {
            let cells = words(self.key, self.gives).iter().map(|&ty| (team.scratch(ty, size), ty)).collect();
            Tile { team, network: self, cells }.sort(unit);
        });
        let (inputs, outputs) = (vec![self.key], vec![self.key]);
        Routine {
            func,
            inputs,
            outputs,
            argument_count: 3,
            team_size,
            unit_cost: size * u64::from(self.levels).pow(2),
        }
    }
}

struct Tile<'b> {
    team: Team<'b>,
    network: Network,
    cells: Vec<(Access, Type)>,
}

impl<'b> Tile<'b> {
    fn get(&self, index: Val<'b>) -> Vec<Val<'b>> {
        self.cells.iter().map(|&(cell, ty)| self.team.b.load(cell, ty, index)).collect()
    }

    fn put(&self, index: Val<'b>, words: &[Val<'b>]) {
        self.cells.iter().zip(words).for_each(|(&(cell, _), &word)| self.team.b.store(cell, index, word));
    }

    fn sort(&self, unit: Val<'b>) {
        let (team, b, Network { key, gives, levels, .. }) = (self.team, self.team.b, self.network);
        let (count, width, len) = (self.network.rows_in_tile(), 1u64 << levels, team.argument(LEN));
        let present = |row: Val<'b>| (unit * count + row).lt(team.argument(ROWS)).select(len, 0);
        let position = |row: Val<'b>, place: Val<'b>| (unit * count + row) * len + place;
        // A transposed tile is staged in row order: its keys on the way in, and its results on the way out.
        let staged = self.network.is_transposed.then(|| team.scratch(key, count * width));
        let joined = |own: Val<'b>, place: Val<'b>| match (key, gives) {
            (Type::U32, Sorted::Keys) => vec![own],
            (Type::U32, Sorted::Places) => {
                vec![with_top_bit_flipped(own.cast(Type::U64) << 32 | place.cast(Type::U64), Type::I64)]
            }
            (_, Sorted::Keys) => vec![with_top_bit_flipped(own, Type::I64)],
            (_, Sorted::Places) => vec![with_top_bit_flipped(own, Type::I64), place.cast(Type::U32)],
        };
        let result_at = |index| match (key, gives, self.get(index)[self.cells.len() - 1]) {
            (Type::U64, Sorted::Keys, word) => with_top_bit_flipped(word, key),
            (.., word) => word.cast(Type::U32).cast(key),
        };
        let put_key = |index, own, place| match staged {
            Some(staged) => b.store(staged, index, own),
            None => self.put(index, &joined(own, place)),
        };
        let each_cell = |step: &dyn Fn(Val<'b>, Val<'b>)| {
            team.each(width >> PASS_BITS, count, |set, row| {
                (0..1u32 << PASS_BITS).for_each(|k| step(row, (set << PASS_BITS) + k))
            })
        };
        team.each(1, count * width, |_, index| put_key(index, b.int(key, -1), b.int(Type::U32, -1)));
        team.each_within(count, width, present, |row, place| {
            put_key(
                row * width + place,
                b.load(Access::of(Memory::Input(0), key), key, position(row, place)),
                place,
            )
        });
        if let Some(staged) = staged {
            each_cell(&|row, place| {
                self.put(place * count + row, &joined(b.load(staged, key, row * width + place), place))
            });
        }
        // The first levels lie within one pass.
        self.pass(0, PASS_BITS, |elements, first| {
            (1..=PASS_BITS).for_each(|level| self.merge(elements, first, [0, level], Some(level)))
        });
        for level in PASS_BITS + 1..=levels {
            for low in (0..level).step_by(PASS_BITS as usize).rev() {
                let bits = PASS_BITS.min(level - low);
                let begins = (low + bits == level).then_some(level);
                self.pass(low, bits, |elements, first| self.merge(elements, first, [low, bits], begins));
            }
        }
        if let Some(staged) = staged {
            each_cell(&|row, place| b.store(staged, row * width + place, result_at(place * count + row)));
        }
        team.each_within(count, width, present, |row, place| {
            let index = row * width + place;
            let found = staged.map_or_else(|| result_at(index), |staged| b.load(staged, key, index));
            b.store(Access::of(Memory::Output(0), key), position(row, place), found);
        });
    }

    /// One pass over the tile. It loads each set of elements whose indices differ only in `bits` bits from
    /// bit `low` on, lets `steps` reorder them, and stores them. `steps` also gets the index of the first.
    fn pass(&self, low: u32, bits: u32, steps: impl Fn(&mut [Vec<Val<'b>>], Val<'b>)) {
        let sets = self.network.rows_in_tile() << self.network.levels >> bits;
        let row_bits = if self.network.is_transposed { self.network.rows_in_tile().ilog2() } else { 0 };
        let low = low + row_bits;
        let lanes = if low == 0 { sets.min(LANES) } else { 1 << low };
        self.team.each(sets / lanes, lanes, |group, lane| {
            let first =
                if low == 0 { (group * lanes + lane) << bits } else { (group << (low + bits)) + lane };
            let indices = Vec::from_iter((0..1u32 << bits).map(|k| first + (k << low)));
            let mut elements = Vec::from_iter(indices.iter().map(|&index| self.get(index)));
            // All lanes of a group lie in one run, unless they take neighbouring sets.
            steps(&mut elements, if low == 0 { first } else { group << (low + bits - row_bits) });
            indices.into_iter().zip(elements).for_each(|(index, element)| self.put(index, &element));
        });
    }

    /// The compare-exchange steps for `bits` bits from bit `low` on, from the highest down. If they begin a
    /// level, each run whose direction differs from that in the level before is complemented first.
    fn merge(
        &self,
        elements: &mut [Vec<Val<'b>>],
        first: Val<'b>,
        [low, bits]: [u32; 2],
        begins: Option<u32>,
    ) {
        let own_bits = low..low + elements.len().ilog2();
        for (k, element) in (0u32..).zip(elements.iter_mut()) {
            let Some(level) = begins else { break };
            // The bits that vary within the set are known from `k`, and are clear in `first`.
            let descends = |level: u32| match level {
                _ if level == 0 || level == self.network.levels => first.like(0),
                _ if own_bits.contains(&level) => first.like(k >> (level - low) & 1),
                _ => (first >> level) & 1,
            };
            let flips = descends(level) ^ descends(level - 1);
            element.iter_mut().for_each(|word| *word = *word ^ -flips.cast(word.ty()));
        }
        for bit in (0..bits).rev() {
            for k in (0..elements.len()).filter(|k| k >> bit & 1 == 0) {
                [elements[k], elements[k + (1 << bit)]] = in_order(&elements[k], &elements[k + (1 << bit)]);
            }
        }
    }
}

/// The lesser of two elements, and the greater.
fn in_order<'b>(x: &[Val<'b>], y: &[Val<'b>]) -> [Vec<Val<'b>>; 2] {
    let (&[key, place], &[other_key, other_place]) = (x, y) else {
        return [vec![x[0].min(y[0])], vec![x[0].max(y[0])]];
    };
    let swaps = other_key.lt(key) | other_key.equals(key) & other_place.lt(place);
    [choose(swaps, y, x), choose(swaps, x, y)]
}
