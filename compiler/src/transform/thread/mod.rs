//! The steps of a transform on a CPU.
//!
//! Each pass is a routine of its own, so that threads can share one row. Where a row fits the
//! cache and there are rows enough, one routine takes a row through them all.

mod area;
mod pass;
mod split;
mod tile;

use std::ops::Range;

use super::chain::Chain;
use super::roots::Table;
use super::{Recipe, Step};
use crate::ir::{Access, Memory, Type};
use crate::schedule::routine::{Routine, Team};
use area::Area;
use pass::{Pass, passes};
use tile::{Side, Work};

/// The most bytes that a row may have between passes, to be taken through them all at once.
const WHOLE_ROW_BYTES: u64 = 160 << 10;
/// The cost of a row below which it is not worth sharing among threads.
const CHEAP_ROW: u64 = 1 << 17;

/// The type of what lies between the steps, and the steps.
pub fn steps(chain: &Chain, table: &mut Table) -> (Type, Vec<Step<Routine>>) {
    let (Chain { target, layout, .. }, is_batch) = (chain, chain.request.is_batch);
    let of_transform = |(k, roots)| passes(roots, layout, (chain.divides(k), chain.request), table, target);
    let (passes, word) = (Vec::from_iter(chain.roots.iter().enumerate().flat_map(of_transform)), table.ty);
    let row_bytes = passes[0].row_words() * u64::from(word.bytes());
    let row_cost: u64 = passes.iter().map(|pass| pass.cost() * pass.tiles()).sum();
    let is_cached = row_bytes <= WHOLE_ROW_BYTES.min(target.cache_bytes);
    let (count, mut bound) = (chain.len_with_split(), 0);
    let len = if passes.len() == 1 || is_cached && (is_batch || row_cost < CHEAP_ROW) { count } else { 1 };
    (word, (0..count).step_by(len).map(|k| step(chain, &passes, k..k + len, &mut bound)).collect())
}

/// The step that runs a range of the passes, which is one or all. The split of a real transform has
/// the number after the last. `bound` is that of the numbers between steps.
fn step(chain: &Chain, all: &[Pass], range: Range<usize>, bound: &mut u32) -> Step<Routine> {
    let (roots, passes) = (&chain.roots[0], &all[range.start..range.end.min(all.len())]);
    let ((word, words), nearest) = (roots.arithmetic().words(), &all[range.start.min(all.len() - 1)]);
    let rows = nearest.rows_per_tile();
    let row_len = nearest.row_words().div_ceil(rows);
    let tiles = |k: usize| all.get(k).map_or_else(|| split::units(chain), Pass::tiles);
    let units = if range.len() == 1 { tiles(range.start) } else { 1 };
    let code = Team::build(chain.target, 1, |team, unit| {
        let (row, zero) = (unit / units * rows, team.index(0));
        let scratch = team.scratch(word, passes.iter().map(Pass::scratch_words).max().unwrap_or(0));
        let rows_left = team.argument(Recipe::ROWS) - row;
        let area = |access, start| Area { access, word, words, start, plane: roots.len };
        let mut run = |k: usize, number, areas: [_; 2]| {
            let work = Work { team, scratch, row, rows_left, number };
            match (all.get(k), all) {
                (Some(pass), _) => *bound = run_tile(chain, pass, k, work, areas, *bound),
                (None, [only]) => split::across_rows(chain, work, only.area(scratch, zero)),
                (None, _) => split::along_row(chain, work, tiles(k), areas[0]),
            }
        };
        if passes.len() <= 1 {
            let sides = [Memory::Input(Recipe::CARRIED), Memory::Output(0)];
            let areas = sides.map(|memory| area(Access::of(memory, word), row * row_len));
            return range.clone().for_each(|k| run(k, unit % units, areas));
        }
        let between: Vec<Area> =
            (1..range.len().min(3)).map(|_| area(team.scratch(word, rows * row_len), zero)).collect();
        for k in range.clone() {
            let areas = [k + 1, k].map(|k| between[k % between.len()]);
            team.in_turn(zero..team.index(tiles(k)), |number| run(k, number, areas));
        }
    });
    let cost =
        |k: usize| all.get(k).map_or(split::COST * roots.len * rows, |pass| pass.cost() * pass.tiles());
    let unit_cost = range.clone().map(|k| cost(k) / units).sum();
    Step {
        routine: chain.routine(range, code, [word; 2], unit_cost),
        units,
        rows,
        row_len,
        interleaved: rows,
    }
}

/// Runs a tile of pass `k`, which reads and writes these areas unless it is at an end of the chain.
fn run_tile<'b>(
    chain: &Chain,
    pass: &Pass,
    k: usize,
    work: Work<'b>,
    areas: [Area<'b>; 2],
    bound: u32,
) -> u32 {
    chain.with_ends(work.team.b, k, [&areas[0], &areas[1]], |ends| {
        let side = |side: usize| match chain.is_between_transforms(k + side) {
            true if side == 1 && chain.len() == 1 && chain.ends_in_split() => Side::Tile,
            true => Side::End(ends[side]),
            false => Side::Strips(areas[side]),
        };
        pass.run(work, [0, 1].map(side), bound)
    })
}
