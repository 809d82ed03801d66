//! The code of one pass of an FFT on a GPU.
//!
//! It sees a row as a matrix with `len` rows, and transforms its columns. Result `k` of column
//! `m * done + i` goes to `(m * len + k) * done + i`, where `done` is the product of the lengths of
//! the passes before. A workgroup takes a few neighbouring columns, its *lanes*. If a row is one
//! column, the lanes are rows.

use super::memory::Tile;
use super::twiddles::Twiddles;
use crate::arithmetic::Number;
use crate::build::Val;
use crate::schedule::routine::Team;
use crate::transform::Recipe;
use crate::transform::butterfly::{butterfly, reversed};
use crate::transform::chain::Chain;
use crate::transform::ends::End;
use crate::transform::layout::Layout;
use crate::transform::roots::{Roots, Table};

/// The most words of numbers for which an invocation has straight code in one stage.
const UNROLLED_WORDS: u64 = 64;

pub struct Pass<'a> {
    chain: &'a Chain<'a>,
    roots: &'a Roots,
    radices: &'a [u64],
    twiddles: Vec<Option<Twiddles>>,
    len: u64,
    done: u64,
    columns: u64,
    lanes: u64,
    /// Whether it finds its terms in the tile, and whether it leaves its results there, in order.
    is_linked: [bool; 2],
}

/// What one invocation does in a stage.
struct Task<'b> {
    stage: usize,
    /// Its number among the butterflies of its column.
    number: Val<'b>,
    lane: Val<'b>,
    row: Val<'b>,
    column: Val<'b>,
    exists: Val<'b>,
}

impl<'a> Pass<'a> {
    /// Pass `k` of a chain.
    pub fn new(chain: &'a Chain<'a>, k: usize, table: &mut Table) -> Self {
        let Layout { passes, lanes } = chain.layout;
        let (transform, number) = (k / passes.len(), k % passes.len());
        let order =
            Vec::from_iter((0..passes.len()).map(|k| if transform == 0 { k } else { passes.len() - 1 - k }));
        let [all, before] = [&order[..], &order[..number]]
            .map(|some| Vec::from_iter(some.iter().flat_map(|&k| &passes[k]).copied()));
        let (roots, radices, divides) =
            (&chain.roots[transform], &passes[order[number]], chain.divides(transform));
        let twiddles = (before.len() + 1..=before.len() + radices.len())
            .map(|count| Twiddles::new(roots, &all[..count], divides && count == all.len(), table));
        let len = radices.iter().product();
        let is_linked = |k| (1..chain.len()).contains(&k) && chain.is_between_transforms(k);
        Self {
            chain,
            roots,
            radices,
            twiddles: twiddles.collect(),
            len,
            done: before.iter().product(),
            columns: roots.len / len,
            lanes: lanes[order[number]],
            is_linked: [is_linked(k), is_linked(k + 1) || chain.len() == 1 && chain.ends_in_split()],
        }
    }

    /// The butterflies of a tile in the stage that has fewest.
    pub fn invocations(&self) -> u32 {
        (self.len / self.radices[0] * self.lanes) as u32
    }

    /// The number of tiles for each group of rows, and the rows in such a group.
    pub fn units(&self) -> (u64, u64) {
        if self.columns == 1 { (1, self.lanes) } else { (self.columns.div_ceil(self.lanes), 1) }
    }

    /// Room for the numbers that pass from one stage to another.
    pub fn tile(&self, team: Team) -> Tile {
        let is_needed = self.radices.len() > 1 || self.is_linked[1];
        Tile::new(team, self.roots.arithmetic(), if is_needed { self.len * self.lanes } else { 0 })
    }

    /// Runs one tile, and gives the bound of the numbers that it stores.
    pub fn run<'b>(&self, team: Team<'b>, unit: Val<'b>, tile: &Tile, ends: [&dyn End<'b>; 2]) -> u32 {
        self.radices.iter().enumerate().fold(1, |bound, (stage, &radix)| {
            let most_rounds = UNROLLED_WORDS / radix / self.roots.arithmetic().words().1 as u64;
            let mut next_bound = 0;
            team.share(self.len / radix * self.lanes, most_rounds, |number| {
                let task = self.task(team, unit, stage, number);
                team.b.when(task.exists, || next_bound = self.butterfly(&task, tile, ends, bound));
            });
            if stage + 1 < self.radices.len() || self.is_linked[1] {
                team.b.barrier();
            }
            next_bound
        })
    }

    /// Splits the results of a real transform's only pass, which are whole rows in the tile.
    pub fn split<'b>(&self, team: Team<'b>, unit: Val<'b>, tile: &Tile) {
        let m = self.len;
        team.share((m + 1) * self.lanes, 1, |number| {
            let (k, lane) = (number % (m + 1), number / (m + 1));
            let row = unit * self.lanes + lane;
            team.b.when(row.lt(team.argument(Recipe::ROWS)), || {
                let results = [k, k.like(m) - k].map(|k| tile.load(self.slot(lane, k % m, 0), 1));
                self.chain.store_split(row, k, results);
            });
        });
    }

    /// Joins transforms of `span` terms to one of `radix` times as many, in the slots where they lie.
    fn butterfly<'b>(
        &self,
        task: &Task<'b>,
        tile: &Tile,
        [source, sink]: [&dyn End<'b>; 2],
        bound: u32,
    ) -> u32 {
        let (&Self { len, done, .. }, &Task { stage, row, column, .. }) = (self, task);
        let (radix, span) = (self.radices[stage], self.radices[..stage].iter().product::<u64>());
        let (group, within) = match stage {
            0 => (reversed(task.number, self.radices[1..].iter().rev().copied()), row.like(0)),
            _ => (task.number / span, task.number % span),
        };
        // The terms start in the order of their reversed digits and end in order, or the other way round.
        let (first, step) = match group * (span * radix) + within {
            first if self.is_linked[0] => {
                (reversed(first, self.radices.iter().copied()), len / (span * radix))
            }
            first => (first, span),
        };
        let (slot, place) = (|k: u64| self.slot(task.lane, first, k * step), within * done + column % done);
        let (arithmetic, twiddles) = (self.roots.arithmetic(), self.twiddles[stage].as_ref());
        let term = |k: u64| {
            let is_loaded = stage == 0 && !self.is_linked[0];
            let term = if is_loaded { self.load(source, task, k) } else { tile.load(slot(k), bound) };
            twiddles.iter().fold(term, |term, twiddles| twiddles.apply(arithmetic, term, k, place))
        };
        let store = |(k, result): (u64, Number<'b>)| {
            let (result, index) =
                (arithmetic.settle(&result), column / done * (len * done) + place + k * span * done);
            match (span * radix == len, self.is_linked[1]) {
                (false, _) => tile.store(slot(k), &result),
                (true, true) if self.chain.len() == 1 => tile.store(slot(k), &result),
                (true, true) => tile.store(slot(k), &self.chain.link(row, index, &result)),
                (true, false) => {
                    row.builder.when(self.holds(sink, index), || sink.store(row, index, &result))
                }
            }
            result.bound
        };
        (0..).zip(butterfly(self.roots, radix, &term)).map(store).fold(0, u32::max)
    }

    /// Neighbouring invocations touch neighbouring elements of the array. Those lie across the
    /// columns, but down them in a whole row and among the results of the first pass.
    fn task<'b>(&self, team: Team<'b>, unit: Val<'b>, stage: usize, number: Val<'b>) -> Task<'b> {
        let (&Self { columns, lanes, .. }, count) = (self, self.len / self.radices[stage]);
        let goes_down = columns == 1
            || self.done == 1 && (stage > 0 || self.is_linked[0]) && stage + 1 == self.radices.len();
        let (number, lane) =
            if goes_down { (number % count, number / count) } else { (number / lanes, number % lanes) };
        let (row, column, exists) = if columns == 1 {
            let row = unit * lanes + lane;
            (row, team.index(0), row.lt(team.argument(Recipe::ROWS)) | team.b.bool(lanes == 1))
        } else {
            let tiles = self.units().0;
            let column = unit % tiles * lanes + lane;
            (unit / tiles, column, column.lt(columns))
        };
        Task { stage, number, lane, row, column, exists }
    }

    /// Where a tile has element `k + further` of a lane.
    fn slot<'b>(&self, lane: Val<'b>, k: Val<'b>, further: u64) -> Val<'b> {
        let (first, further) = if self.columns == 1 {
            (lane * self.len + k, further)
        } else {
            (k * self.lanes + lane, further * self.lanes)
        };
        // The two terms have no bit in common, so xor adds them. Unlike a sum, it commutes with the swizzle
        // of the banks.
        if self.len.is_power_of_two() { first ^ further } else { first + further }
    }

    /// Term `k` of a butterfly of the first stage.
    fn load<'b>(&self, source: &dyn End<'b>, task: &Task<'b>, k: u64) -> Number<'b> {
        let index = task.number * self.columns + task.column + k * (self.roots.len / self.radices[0]);
        let (b, (word, words), mut bound) = (index.builder, self.roots.arithmetic().words(), 1);
        let present = || {
            let number = source.load(task.row, index);
            bound = number.bound;
            number.words.into_vec()
        };
        let words = b.branch(self.holds(source, index), present, || vec![b.bits(word, 0); words]);
        Number { words: words.into(), bound }
    }

    fn holds<'b>(&self, end: &dyn End<'b>, index: Val<'b>) -> Val<'b> {
        if end.len() < self.roots.len { index.lt(end.len()) } else { index.builder.bool(true) }
    }
}
