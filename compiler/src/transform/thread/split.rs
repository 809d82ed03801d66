//! The last stage of a real transform, which splits the results of the complex one.

use super::area::Area;
use super::tile::Work;
use crate::build::Val;
use crate::transform::chain::Chain;

/// The most vectors in a unit of work, where threads share a row.
const UNIT_VECTORS: u64 = 512;

/// About how many operations one result takes.
pub const COST: u64 = 16;

/// The units of work that a row is cut into, where threads share it.
pub fn units(chain: &Chain) -> u64 {
    chain.request.complex_len().div_ceil(chain.layout.lanes[0] * UNIT_VECTORS)
}

/// Splits part `work.number` of a row that is cut into `parts`, with lanes along the row.
pub fn along_row<'b>(chain: &Chain, work: Work<'b>, parts: u64, results: Area<'b>) {
    let (Work { team, row, number, .. }, m, lanes) =
        (work, chain.request.complex_len(), chain.layout.lanes[0]);
    let store = |k, indices: [Val<'b>; 2]| chain.store_split(row, k, indices.map(|k| results.load(k, 0, 1)));
    let (vectors, present) = ((m - 1).div_ceil(lanes).div_ceil(parts), lanes.min(m - 1));
    team.each_within(
        vectors,
        lanes,
        |_| team.index(present),
        |vector, lane| {
            // The last vector overlaps the one before.
            let k = ((number * vectors + vector) * lanes).min(m - 1 - present) + lane + 1;
            store(k, [k, k.like(m) - k]);
        },
    );
    let zero = team.index(0);
    team.b.when(number.lt(1), || team.in_turn(zero..team.index(2), |end| store(end * m, [zero; 2])));
}

/// Splits the rows of a tile, which has one in each lane.
pub fn across_rows<'b>(chain: &Chain, work: Work<'b>, tile: Area<'b>) {
    let (m, lanes) = (chain.request.complex_len(), chain.layout.lanes[0]);
    work.team.each_within(
        m + 1,
        lanes,
        |_| work.rows_left,
        |k, lane| {
            let results = [k, k.like(m) - k].map(|k| tile.load(k % m * lanes + lane, 0, 1));
            chain.store_split(work.row + lane, k, results);
        },
    );
}
