//! The code of a pass: one tile, from its loads through its stages to its stores.

use super::area::Area;
use super::pass::{Pass, Role};
use crate::arithmetic::Number;
use crate::build::Val;
use crate::ir::Access;
use crate::schedule::routine::Team;
use crate::transform::butterfly::{butterfly, reversed};
use crate::transform::ends::End;

/// How many rows of a matrix ahead a tile prefetches. The rows map to the same sets of the cache, which have
/// few more ways than this.
const RUNS_AHEAD: u64 = 6;

/// Where a pass reads or writes.
#[derive(Clone, Copy)]
pub enum Side<'e, 'b> {
    End(&'e dyn End<'b>),
    Strips(Area<'b>),
    /// The results stay in the [tile](Pass::area).
    Tile,
}

impl Pass<'_> {
    /// Runs one tile. The numbers that it reads from strips have the bound `bound`, and it gives the bound of
    /// those that it writes.
    pub fn run<'b>(&self, work: Work<'b>, [from, to]: [Side<'_, 'b>; 2], bound: u32) -> u32 {
        let (team, mut tile) = (work.team, Tile { pass: self, work, bound });
        if let Side::End(source) = from {
            tile.bound = tile.load(source);
        }
        team.in_turn(team.index(0)..team.index(self.blocks), |block| {
            (0..self.radices.len()).for_each(|stage| tile.bound = tile.stage(stage, block, [from, to]));
            if let (Role::First { .. }, Side::Strips(strips)) = (&self.role, to) {
                tile.transpose(block, strips);
            }
        });
        if let Side::End(sink) = to {
            tile.store(sink);
        }
        tile.bound
    }

    /// One block of a tile.
    pub fn area<'b>(&self, scratch: Access, block: Val<'b>) -> Area<'b> {
        let ((word, words), plane) = (self.roots.arithmetic().words(), self.plane());
        Area { access: scratch, word, words, start: block * (words as u64 * plane), plane }
    }
}

/// Which tile, and where it is worked on.
#[derive(Clone, Copy)]
pub struct Work<'b> {
    pub team: Team<'b>,
    pub scratch: Access,
    /// Its first row of the batch.
    pub row: Val<'b>,
    /// The rows from there on.
    pub rows_left: Val<'b>,
    /// Its number among the tiles of that row.
    pub number: Val<'b>,
}

struct Tile<'p, 'b> {
    pass: &'p Pass<'p>,
    work: Work<'b>,
    /// The bound of the numbers that the next stage reads.
    bound: u32,
}

impl<'b> Tile<'_, 'b> {
    fn area(&self, block: Val<'b>) -> Area<'b> {
        self.pass.area(self.work.scratch, block)
    }

    /// In the first pass, the number of a block in its row, and 0. In a later pass, the number of its strip,
    /// and its column in that.
    fn place(&self, block: Val<'b>) -> (Val<'b>, Val<'b>) {
        let Pass { blocks, len, .. } = *self.pass;
        let columns =
            if matches!(self.pass.role, Role::First { .. }) { 1 } else { self.pass.strip_len() / len }.max(1);
        (self.work.number / columns * blocks + block, self.work.number % columns)
    }

    /// A stage that calls `visit(area, k, lane, [row, index])` for each element of the tile that is in the
    /// array.
    fn runs(
        &self,
        end: &dyn End<'b>,
        loads: bool,
        mut visit: impl FnMut(Area<'b>, Val<'b>, Val<'b>, [Val<'b>; 2]),
    ) {
        let (Work { team, row, rows_left, .. }, &Pass { lanes, len, blocks, stride, .. }) =
            (self.work, self.pass);
        if self.pass.is_across {
            let (columns, first) = (self.pass.strip_len() / len, |run: Val<'b>| run % blocks * lanes);
            let index = |run: Val<'b>| run / blocks * columns + self.place(run % blocks).1;
            let begin = |run: Val<'b>| {
                if loads && columns > 1 {
                    end.prefetch(row + first(run), index(run) + RUNS_AHEAD * columns);
                }
                rows_left - first(run).min(rows_left)
            };
            return team.each_within(len.min(end.len()) * blocks, lanes, begin, |run, lane| {
                visit(self.area(run % blocks), run / blocks, lane, [row + first(run) + lane, index(run)]);
            });
        }
        let pitch =
            if matches!(self.pass.role, Role::Last) { self.pass.first_len } else { self.pass.strip_len() };
        let start = |run: Val<'b>| {
            let (number, column) = self.place(run % blocks);
            (run / blocks * stride + column) * pitch + self.pass.first_lane(number, pitch)
        };
        let present = |run: Val<'b>| match team.index(pitch.min(lanes)) {
            most if end.len() < self.pass.roots.len => {
                most.min(most.like(end.len()) - start(run).min(end.len()))
            }
            most => most,
        };
        team.each_within(len * blocks, lanes, present, |run, lane| {
            visit(self.area(run % blocks), run / blocks, lane, [row, start(run) + lane]);
        });
    }

    /// The stages take their terms in the order of the reversed digits, and leave them in order.
    fn load(&self, source: &dyn End<'b>) -> u32 {
        let (Work { team, scratch, rows_left, .. }, pass) = (self.work, self.pass);
        let has_gaps = match pass.is_across {
            true => rows_left.lt(pass.rows_per_tile()),
            false => team.b.bool(
                source.len() < pass.roots.len
                    || [pass.len, pass.strip_len()].iter().any(|&len| len < pass.lanes),
            ),
        };
        // Zeros pad a short input, and keep subnormal leftovers from slowing the idle lanes.
        team.b.when(has_gaps, || {
            let zero = team.b.bits(pass.roots.arithmetic().words().0, 0);
            team.each(pass.scratch_words() / pass.lanes, pass.lanes, |k, lane| {
                team.b.store(scratch, k * pass.lanes + lane, zero)
            });
        });
        let mut bound = 0;
        self.runs(source, true, |area, k, lane, [row, index]| {
            let number = source.load(row, index);
            area.store(reversed(k, pass.radices.iter().rev().copied()) * pass.lanes + lane, 0, &number);
            bound = number.bound;
        });
        bound
    }

    fn store(&self, sink: &dyn End<'b>) {
        self.runs(sink, false, |area, k, lane, [row, index]| {
            let mut number = area.load(k * self.pass.lanes + lane, 0, self.bound);
            if let Role::Only(Some(divisor)) = self.pass.role {
                number = self.pass.roots.arithmetic().scale(&number, &divisor.load(k.like(0), 0, k.like(0)));
            }
            sink.store(row, index, &number);
        });
    }

    fn strip(&self, strips: Area<'b>, number: Val<'b>) -> Area<'b> {
        Area { start: strips.start + number * self.pass.strip_words(), plane: self.pass.lanes, ..strips }
    }

    /// Joins transforms of `span` terms to ones of `radix` times as many, in place.
    fn stage(&self, stage: usize, block: Val<'b>, [from, to]: [Side<'_, 'b>; 2]) -> u32 {
        let (pass, team, area) = (self.pass, self.work.team, self.area(block));
        let (&Pass { roots, lanes, len, stride, .. }, arithmetic) = (pass, pass.roots.arithmetic());
        let (radix, span) = (pass.radices[stage], pass.radices[..stage].iter().product::<u64>());
        let ((number, column), vector, zero) = (self.place(block), pass.vector_words(), team.index(0));
        let mut bound = 0;
        team.each(len / radix, lanes, |task, lane| {
            let (group, within) = if span * radix == len { (zero, task) } else { (task / span, task % span) };
            let first = (group * (span * radix) + within) * lanes + lane;
            let term = |k: u64| match (stage, from) {
                (0, Side::Strips(strips)) => {
                    let columns = pass.strip_len() / len;
                    let element = reversed(group, pass.radices[1..].iter().copied()) * columns + column;
                    let (strip, first) = (self.strip(strips, number), pass.spaced(element) * vector + lane);
                    let further = pass.spaced(k * (len / radix) * columns) * vector;
                    if pass.prefetches {
                        strip.prefetch(first, further + vector);
                    }
                    strip.load(first, further, self.bound)
                }
                _ if stage == 0 || k == 0 => area.load(first, k * span * lanes, self.bound),
                _ => {
                    let twiddle = pass.stage_factors[stage - 1].load(within * (radix - 1), k - 1, zero);
                    arithmetic.scale(&area.load(first, k * span * lanes, self.bound), &twiddle)
                }
            };
            for (k, result) in (0..).step_by(span as usize).zip(butterfly(roots, radix, &term)) {
                let result =
                    if span * radix == len { self.twiddled(result, block, within, k, lane) } else { result };
                match (&pass.role, to) {
                    (Role::Middle(_), Side::Strips(strips)) if span * radix == len => {
                        let element = column % stride + (column / stride * len + within) * stride;
                        self.strip(strips, number).store(
                            pass.spaced(element) * vector + lane,
                            pass.spaced(k * stride) * vector,
                            &result,
                        );
                    }
                    _ => area.store(first, k * lanes, &result),
                }
                bound = bound.max(result.bound);
            }
        });
        bound
    }

    /// Result `k + further` of a column, times the twiddle that the next pass needs.
    fn twiddled(
        &self,
        result: Number<'b>,
        block: Val<'b>,
        k: Val<'b>,
        further: u64,
        lane: Val<'b>,
    ) -> Number<'b> {
        let (&Pass { len, stride, .. }, arithmetic) = (self.pass, self.pass.roots.arithmetic());
        let ((number, column), zero) = (self.place(block), k.like(0));
        match self.pass.role {
            Role::First { near, period, far } => {
                let result = arithmetic.scale(&result, &near.load(number % period * len + k, further, lane));
                far.map_or(result.clone(), |far| {
                    arithmetic.scale(&result, &far.load(number / period * len + k, further, zero))
                })
            }
            Role::Middle(factors) => {
                arithmetic.scale(&result, &factors.load(column / stride * len + k, further, zero))
            }
            Role::Only(_) | Role::Last => result,
        }
    }

    /// Writes each lane of a block as one element of every strip.
    fn transpose(&self, block: Val<'b>, strips: Area<'b>) {
        let (pass, team, area) = (self.pass, self.work.team, self.area(block));
        let (b, lanes, words, vector) = (team.b, pass.lanes, area.words as u64, pass.vector_words());
        let (first, row) =
            (pass.first_lane(self.place(block).0, pass.strip_len()) * vector, |task: Val<'b>| {
                pass.first_lane(task / words, pass.len)
            });
        let target = |task: Val<'b>, lane| {
            self.strip(strips, task / words).start + first + task % words * lanes + lane
        };
        let plane = |task: Val<'b>| area.start + task % words * area.plane;
        // Seen as the fields of a record, the lanes of a row are sorted out in registers.
        team.each(pass.strips() * words, lanes, |task, lane| {
            for column in 0..lanes {
                let size = area.access.stride;
                let field =
                    Access { stride: size * lanes as u16, offset: size * column as u16, ..area.access };
                let word = b.load(field, area.word, plane(task) / lanes + row(task) + lane);
                b.store(strips.access, target(task, lane) + column * vector, word);
            }
        });
    }
}
