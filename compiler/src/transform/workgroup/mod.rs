//! The steps of a transform on a GPU: a dispatch for each pass.
//!
//! An invocation does a butterfly in its registers. The first stage of a pass loads its terms from
//! the array and the last stores its results there, so only the stages between meet in workgroup memory.
//!
//! The second FFT of a chain has its passes in the opposite order. So its first pass takes exactly the tiles
//! that the last pass of the first FFT leaves, and the two share a dispatch. The split of a real FFT shares
//! the dispatch of its pass if there is just one, and otherwise has its own.

mod memory;
mod pass;
mod twiddles;

use super::chain::Chain;
use super::ends::End;
use super::roots::Table;
use super::{Recipe, Step};
use crate::arithmetic::bundle_type;
use crate::ir::{Memory, Type};
use crate::schedule::routine::{Routine, Team};
use memory::Rows;
use pass::Pass;

/// The type of what lies between the steps, and the steps.
pub fn steps(chain: &Chain, table: &mut Table) -> (Type, Vec<Step<Routine>>) {
    let ((word, words), len) = (chain.roots[0].arithmetic().words(), chain.roots[0].len);
    let (ty, mut bound) = (bundle_type(word, words), 0);
    let step = |k: usize| {
        let range = k..(k + 1 + usize::from(chain.is_between_transforms(k + 1))).min(chain.len());
        let splits = chain.len() == 1 && chain.ends_in_split();
        let passes = Vec::from_iter(range.clone().map(|k| Pass::new(chain, k, table)));
        let code = Team::build(chain.target, passes[0].invocations(), |team, unit| {
            let [from, to] = [Memory::Input(Recipe::CARRIED), Memory::Output(0)].map(|memory| Rows {
                memory,
                ty,
                len,
                bound,
            });
            let tile = passes[0].tile(team);
            for (k, pass) in range.clone().zip(&passes) {
                bound = chain.with_ends(team.b, k, [&from, &to], |ends| pass.run(team, unit, &tile, ends));
            }
            if splits {
                passes[0].split(team, unit, &tile);
            }
        });
        let range = range.start..range.end + usize::from(splits);
        let (units, rows) = passes[0].units();
        Step {
            routine: chain.routine(range, code, [table.ty, ty], 0),
            units,
            rows,
            row_len: len,
            interleaved: 1,
        }
    };
    let mut steps =
        Vec::from_iter((0..chain.len()).filter(|&k| k == 0 || !chain.is_between_transforms(k)).map(step));
    steps.extend((chain.len() > 1 && chain.ends_in_split()).then(|| split(chain, [table.ty, ty])));
    (ty, steps)
}

/// The split of a real transform, with an invocation for each result. `types` are those of its own inputs.
fn split(chain: &Chain, types: [Type; Recipe::OWN_INPUTS]) -> Step<Routine> {
    const TILE: u64 = 256;
    let (m, len) = (chain.request.complex_len(), chain.roots[0].len);
    let (rows, units) =
        (Rows { memory: Memory::Input(Recipe::CARRIED), ty: types[1], len, bound: 1 }, m / TILE + 1);
    let code = Team::build(chain.target, TILE as u32, |team, unit| {
        team.share(TILE, 1, |number| {
            let (row, k) = (unit / units, unit % units * TILE + number);
            team.b.when(k.lt(m + 1), || {
                chain.store_split(row, k, [k, k.like(m) - k].map(|k| rows.load(row, k % m)));
            });
        });
    });
    Step {
        routine: chain.routine(chain.len()..chain.len() + 1, code, types, 0),
        units,
        rows: 1,
        interleaved: 1,
        row_len: len,
    }
}
