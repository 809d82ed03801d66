//! Puts the passes of a transform together as routines.
//!
//! Each pass is a routine of its own, so that threads can share one row. Where a row fits a CPU's
//! cache and there are rows enough, one routine takes a row through them all.

use std::fmt;

use super::Transform;
use super::chirp::{Chirp, Scaled, WORK_BYTES, padded_len};
use super::ends::{Area, End, Neighbour};
use super::layout::{Layout, is_smooth};
use super::pass::{Pass, passes};
use super::roots::{Roots, Table};
use super::tile::{Side, Work};
use crate::arithmetic::complex::Complex;
use crate::build::Val;
use crate::ir::{Access, Memory, Type};
use crate::kernel::{Kernel, Variant};
use crate::schedule::routine::{Routine, Team};
use crate::target::Target;
use crate::{Error, ErrorKind, Result};

/// The most bytes that a row may have between passes, to be taken through them all at once.
const WHOLE_ROW_BYTES: u64 = 160 << 10;
/// The cost of a row below which it is not worth sharing among threads.
const CHEAP_ROW: u64 = 1 << 17;
/// The bytes between passes that a CPU keeps in its last cache, and a GPU needs to be kept busy.
const BATCH_BYTES: [u64; 2] = [4 << 20, 256 << 20];
/// The longest row. Its tables are made on the host.
const MOST_LEN: u64 = 1 << 32;

/// All that the code of a transform depends on.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Request {
    /// What to do.
    pub transform: Transform,
    /// The length of a row: at least 2.
    pub len: u64,
    /// Whether there are rows enough for every thread.
    pub is_batch: bool,
    /// The kernel that computes the elements. It has no faults.
    pub source: Variant,
    /// The kernel that has the results for its first input. It has no faults and no folds.
    pub sink: Variant,
}

impl Request {
    /// The length that its passes transform.
    fn inner_len(&self, target: &Target) -> Result<u64> {
        let (len, bytes) = (self.len, u64::from(self.sink.kernel.inputs[0].bytes()));
        // A GPU counts the words of a row in 32 bits, and unpacked they are at most three times as many.
        let most = if target.gpu().is_some() { (1 << 32) / bytes } else { MOST_LEN };
        let inner_len = if len > most || is_smooth(len) { len } else { padded_len(len) };
        if inner_len > most {
            let message = format!("a row of {len} elements is too long for this backend to transform");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(inner_len)
    }

    /// About the most memory that making the table of a long row takes on the host.
    pub fn table_work_bytes(&self, target: &Target) -> Result<u64> {
        let bytes = if is_smooth(self.len) { self.sink.kernel.inputs[0].bytes().into() } else { WORK_BYTES };
        Ok(self.inner_len(target)? * bytes)
    }
}

/// How to run a transform: the steps in order, for each batch of rows in turn.
///
/// The inputs of every step are the table, what the step before wrote, the inputs of the source,
/// and the others of the sink. The arguments are [`Recipe::OWN_ARGUMENTS`], the source's and the sink's.
pub struct Recipe<R = Routine> {
    /// The type of the table, and of what lies between steps.
    pub word: Type,
    /// The most rows in a batch.
    pub batch_rows: u64,
    /// The last one writes the outputs of the sink.
    pub steps: Vec<Step<R>>,
    layout: Layout,
}

impl<R> fmt::Display for Recipe<R> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} lanes, with the radices {:?}", self.layout.lanes, self.layout.passes)
    }
}

/// One routine of a [`Recipe`].
pub struct Step<R> {
    /// The routine, or its code.
    pub routine: R,
    /// It has this many units for each run of rows...
    units: u64,
    /// ...of this length.
    rows: u64,
    /// The words that it writes for each row, unless it is the last.
    pub row_words: u64,
}

impl<R> Step<R> {
    /// Its first arguments, for the `count` rows from `first` on.
    pub fn own_arguments(&self, first: u64, count: u64) -> [u64; Recipe::OWN_ARGUMENTS] {
        [count.div_ceil(self.rows) * self.units, first, count]
    }
}

impl Recipe {
    /// The number of units, the first row, and the number of rows.
    pub const OWN_ARGUMENTS: usize = 3;
    const FIRST_ROW: usize = 1;
    const ROWS: usize = 2;
    const CARRIED: u32 = 1;
    /// The inputs before those of the source.
    pub const OWN_INPUTS: usize = 2;

    /// The recipe of a request, and the bytes of its table.
    pub fn new(request: &Request, target: &Target) -> Result<(Self, Vec<u8>)> {
        let Request { transform: Transform { domain, is_inverse, .. }, len, .. } = request;
        let (ty, is_direct) = (request.sink.kernel.inputs[0], is_smooth(*len));
        let inner_len = request.inner_len(target)?;
        let directions: &[bool] = if is_direct { &[*is_inverse] } else { &[false, true] };
        let roots: Vec<Roots> = directions
            .iter()
            .map(|&is_inverse| Roots::new(domain, ty, inner_len, is_inverse, target))
            .collect();
        let layout = Layout::new(inner_len, roots.len(), roots[0].arithmetic(), target);
        let mut table = Table { word: roots[0].arithmetic().words().0, bytes: Vec::new() };
        let passes = roots
            .iter()
            .flat_map(|roots| {
                passes(roots, &layout, (is_direct && *is_inverse, request.is_batch), &mut table, target)
            })
            .collect();
        let chirp =
            (!is_direct).then(|| Chirp::new(*len, *is_inverse, &Complex::new(ty.part(), target), &mut table));
        let chain = Chain { request, target, roots: &roots[0], passes, sweep: layout.passes.len(), chirp };

        let (count, row_words) = (chain.passes.len(), chain.passes[0].row_words());
        let row_bytes = row_words * u64::from(table.word.bytes());
        let row_cost: u64 = chain.passes.iter().map(|pass| pass.cost() * pass.tiles()).sum();
        let is_cached = target.gpu().is_none() && row_bytes <= WHOLE_ROW_BYTES.min(target.cache_bytes);
        let mut bound = 0;
        let steps: Vec<_> = match is_cached && (request.is_batch || row_cost < CHEAP_ROW) {
            true => vec![chain.step(0..count, &mut bound)],
            false => (0..count).map(|k| chain.step(k..k + 1, &mut bound)).collect(),
        };
        let batch_bytes = target.gpu().map_or(BATCH_BYTES[0].min(16 * target.cache_bytes), |gpu| {
            BATCH_BYTES[1].min(gpu.binding_bytes / 2)
        });
        let batch_rows = if steps.len() == 1 { 1 << 30 } else { (batch_bytes / row_bytes).max(1) };
        Ok((Self { word: table.word, batch_rows, steps, layout }, table.bytes))
    }

    /// The same, with each routine compiled.
    pub fn compile<R>(self, compile: impl Fn(Routine) -> Result<R>) -> Result<Recipe<R>> {
        let step = |Step { routine, units, rows, row_words }| {
            Ok(Step { routine: compile(routine)?, units, rows, row_words })
        };
        Ok(Recipe {
            layout: self.layout,
            word: self.word,
            batch_rows: self.batch_rows,
            steps: self.steps.into_iter().map(step).collect::<Result<_>>()?,
        })
    }
}

/// The passes of a transform, or of the two of a convolution.
struct Chain<'a> {
    request: &'a Request,
    target: &'a Target,
    roots: &'a Roots,
    passes: Vec<Pass<'a>>,
    /// The passes of one transform.
    sweep: usize,
    chirp: Option<Chirp>,
}

impl Chain<'_> {
    /// The step that runs these passes. `bound` is that of the numbers between steps.
    fn step(&self, range: std::ops::Range<usize>, bound: &mut u32) -> Step<Routine> {
        let (Request { source, sink, .. }, passes) = (self.request, &self.passes[range.clone()]);
        let ((word, words), row_words, rows) =
            (self.roots.arithmetic().words(), passes[0].row_words(), passes[0].rows_per_tile());
        let units = if passes.len() == 1 { passes[0].tiles() } else { 1 };
        let (func, team_size) =
            Team::build(self.target, passes[0].width().min(1 << 16) as u32, |team, unit| {
                let (row, zero) = (unit / units * rows, team.index(0));
                let scratch =
                    team.scratch(word, passes.iter().map(|pass| pass.scratch_words(team)).max().unwrap_or(0));
                let work = Work {
                    team,
                    scratch,
                    row,
                    rows_left: team.argument(Recipe::ROWS) - row,
                    number: unit % units,
                };
                let area = |access, start| Area { access, word, words, start, plane: self.roots.len };
                if let [_] = passes {
                    let sides = [Memory::Input(Recipe::CARRIED), Memory::Output(0)];
                    *bound = self.run(
                        range.start,
                        work,
                        sides.map(|memory| area(Access::of(memory, word), row * row_words)),
                        *bound,
                    );
                    return;
                }
                let between: Vec<Area> =
                    (1..passes.len().min(3)).map(|_| area(team.scratch(word, row_words), zero)).collect();
                for k in range.clone() {
                    let areas = [k + 1, k].map(|k| between[k % between.len()]);
                    team.in_turn(zero..team.index(self.passes[k].tiles()), |number| {
                        *bound = self.run(k, Work { number, ..work }, areas, *bound)
                    });
                }
            });
        let routine = Routine {
            func,
            inputs: [&[word; Recipe::OWN_INPUTS], &source.kernel.inputs[..], &sink.kernel.inputs[1..]]
                .concat(),
            outputs: if range.end == self.passes.len() {
                sink.kernel.outputs().collect()
            } else {
                vec![word]
            },
            argument_count: Recipe::OWN_ARGUMENTS + source.kernel.argument_count + sink.kernel.argument_count,
            team_size,
            unit_cost: passes.iter().map(|pass| pass.cost() * pass.tiles() / units).sum(),
        };
        Step { routine, units, rows, row_words }
    }

    /// Runs a tile of pass `k`, which reads and writes these areas unless it is at an end of the chain.
    fn run<'b>(&self, k: usize, work: Work<'b>, [from, to]: [Area<'b>; 2], bound: u32) -> u32 {
        let (Request { transform, len, source, sink, .. }, arithmetic) =
            (self.request, self.roots.arithmetic());
        let first_row: Val = work.team.b.op(Kernel::argument(Recipe::FIRST_ROW), Type::U64, &[]);
        let neighbour = |variant, side: usize| Neighbour {
            variant,
            roots: self.roots,
            len: *len,
            is_reversed: transform.is_reversed[side],
            first_argument: Recipe::OWN_ARGUMENTS + side * source.kernel.argument_count,
            first_input: Recipe::OWN_INPUTS + side * source.kernel.inputs.len(),
            first_row,
        };
        let (source, sink, is_last) = (neighbour(source, 0), neighbour(sink, 1), k + 1 == self.passes.len());
        let ends: [&dyn End<'b>; 2] =
            [if k == 0 { &source } else { &from }, if is_last { &sink } else { &to }];
        let factors = self.chirp.as_ref().map_or([None; 2], |chirp| {
            [(k == 0).then_some(chirp.inverse), Some(if is_last { chirp.inverse } else { chirp.spectrum })]
        });
        let scaled =
            [0, 1].map(|side| factors[side].map(|factors| Scaled { end: ends[side], arithmetic, factors }));
        let side = |side: usize| match (k + side).is_multiple_of(self.sweep) {
            true => Side::End(scaled[side].as_ref().map_or(ends[side], |scaled| scaled)),
            false => Side::Strips([from, to][side]),
        };
        self.passes[k].run(work, [0, 1].map(side), bound)
    }
}
