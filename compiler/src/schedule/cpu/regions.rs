//! Index-set splitting: cuts a loop into *regions* in which its body needs no boundary handling.
//!
//! A stencil, a padding or a concatenation compares its index with bounds, and so its loads go
//! anywhere. A rotation or a reshape does so by a remainder. Between the bounds every comparison has
//! one outcome and every quotient one value, and the loads are affine. The body is compiled once for
//! each region that is likely to be long, and as it is for whatever lies between them.

mod jam;
mod prefetch;
mod search;
mod staging;
mod steps;
mod unswitch;

use std::ops::Range;

use super::choice::Nest;
use super::loops::{Loops, up_to};
use super::shared::SharedWork;
use crate::build::{Builder, Val, inline};
use crate::ir::{Func, Stage, Type};
use search::Region;
pub(super) use staging::is_worth_staging;
use steps::{ROW_PARAMS, can_merge, uses};

/// The most parts of a loop of constant length that get straight code.
const MOST_PARTS: usize = 12;

/// A body with its regions. Each function has the parameters that [`steps`] describes.
struct Body<'b, E> {
    loops: Loops<'b>,
    whole: Func,
    regions: Vec<Region>,
    /// The axis of the rows that share the loop, and their coordinates.
    rows: Option<(usize, Range<Val<'b>>)>,
    effects: E,
    is_jammed: bool,
}

impl<'b> Loops<'b> {
    /// Runs `body` for each index of a range, and for each of some `rows` along another axis, and
    /// hands its results to `effects`. Both may run twice for an index.
    pub fn by_regions(
        self,
        rows: Option<(usize, Range<Val<'b>>)>,
        range: Range<Val<'b>>,
        body: impl for<'c> FnOnce(Loops<'c>, Val<'c>) -> Vec<Val<'c>>,
        effects: impl Fn(Val<'b>, Vec<Val<'b>>),
    ) {
        self.run_body(self.body(rows.as_ref().map(|rows| rows.0), body), rows, range, effects, false);
    }

    /// The same for a `body` that does the work of several rows, and so has no results.
    pub fn jammed_by_regions(
        self,
        range: Range<Val<'b>>,
        body: impl for<'c> FnOnce(Loops<'c>, Val<'c>) -> Vec<Val<'c>>,
    ) {
        self.run_body(self.body(None, body), None, range, |_, _| {}, true);
    }

    /// Whether it pays to unroll and jam so many `rows` along an axis. `body` builds the work of a given
    /// number of rows.
    pub fn gains_by_jamming(
        self,
        axis: usize,
        rows: u64,
        body: impl for<'c> Fn(Loops<'c>, Val<'c>, u64) -> Vec<Val<'c>>,
    ) -> bool {
        // Compare the first regions, which are where most of the time goes.
        let of = |rows| {
            let whole = self.body(Some(axis), |loops, index| body(loops, index, rows));
            search::regions(&whole).into_iter().next().map_or(whole, |region| region.body)
        };
        jam::gains(&of(1), &of(rows), rows as usize, self.model.isa.registers() as usize / 2)
    }

    /// A body as a function, with a parameter for each coordinate that is fixed and for that of the `rows`.
    fn body(
        self,
        rows: Option<usize>,
        body: impl for<'c> FnOnce(Loops<'c>, Val<'c>) -> Vec<Val<'c>>,
    ) -> Func {
        let b = &Builder::new(Stage::Scheduled);
        let [index, _, origin] = [(); 3].map(|()| b.param(Type::U64));
        let mut inner = Loops::new(b, self.model, self.schedule, origin);
        let params = Vec::from_iter((0..self.kernel.axes.rank()).map(|_| b.param(Type::U64)));
        for (axis, &param) in params.iter().enumerate() {
            inner = match self.coords[axis].map(Val::constant) {
                Some(Some(constant)) => inner.at(axis, inner.index(constant)),
                None if rows != Some(axis) => inner,
                _ => inner.at(axis, param),
            };
        }
        if let Some(axis) = self.merged_axis() {
            // In a merged loop this coordinate runs past its extent, so it must not have that bound.
            inner.coords[axis] = Some(params[axis].assume_at_most(self.model.variant.most()));
        }
        b.finish(&body(inner, index))
    }

    fn run_body(
        self,
        whole: Func,
        rows: Option<(usize, Range<Val<'b>>)>,
        range: Range<Val<'b>>,
        effects: impl Fn(Val<'b>, Vec<Val<'b>>),
        is_jammed: bool,
    ) {
        let mut regions = search::regions(&whole);
        regions.retain(|region| self.merged_axis().is_none_or(|axis| !region.depends_on(ROW_PARAMS + axis)));
        Body { loops: self, regions, whole, rows, effects, is_jammed }.run(range);
    }

    /// The short axis that the index is merged with.
    fn merged_axis(self) -> Option<usize> {
        (self.schedule.nest == Nest::Merged).then_some(self.schedule.lanes + 1)
    }
}

impl<'b, E: Fn(Val<'b>, Vec<Val<'b>>)> Body<'b, E> {
    fn run(&self, range: Range<Val<'b>>) {
        let row_param = self.rows.as_ref().map(|rows| ROW_PARAMS + rows.0);
        let is_shared =
            row_param.is_none_or(|param| !self.regions.iter().any(|region| region.depends_on(param)));
        match self.constant_parts(&range).filter(|_| is_shared) {
            Some(parts) => self.each_row(self.loops, |loops| {
                parts.into_iter().for_each(|(func, first, part)| self.fill(loops, func, first, part))
            }),
            None if is_shared => self.find_parts(self.loops, range, &|func, first, part| {
                self.each_row(self.loops, |loops| self.fill(loops, func, first, part))
            }),
            None => self.each_row(self.loops, |loops| {
                self.find_parts(loops, range, &|func, first, part| self.fill(loops, func, first, part))
            }),
        }
    }

    fn each_row(&self, loops: Loops<'b>, effects: impl FnOnce(Loops<'b>)) {
        match self.rows.clone() {
            Some((axis, rows)) => loops.in_turn(rows, |row| effects(loops.at(axis, row))),
            None => effects(loops),
        }
    }

    fn arguments(loops: Loops<'b>, index: Val<'b>, first: Val<'b>) -> Vec<Val<'b>> {
        let coords =
            loops.coords[..loops.kernel.axes.rank()].iter().map(|coord| coord.unwrap_or(loops.index(0)));
        [index, first, loops.origin].into_iter().chain(coords).collect()
    }

    /// Runs one of the bodies over a part of the range. If the body can be [unswitched](unswitch), each row
    /// tests which form to run.
    fn fill(&self, loops: Loops<'b>, func: &Func, first: Val<'b>, part: Range<Val<'b>>) {
        let is_long = (part.end - part.start).constant().is_none() && self.rows.is_some();
        let is_vector = self.regions.is_empty() || !std::ptr::eq(func, &self.whole);
        let is_of_row =
            |(test, _): &(Func, Func)| loops.merged_axis().is_none_or(|axis| !uses(test, ROW_PARAMS + axis));
        let Some((test, usual)) =
            (is_long && is_vector).then(|| unswitch::usual(func)).flatten().filter(is_of_row)
        else {
            return self.fill_as_it_is(loops, func, first, part);
        };
        let is_usual = inline(loops.b, &test, &Self::arguments(loops, part.start, first), |_, _| None)[0];
        loops.b.when(is_usual, || self.fill_as_it_is(loops, &usual, first, part.clone()));
        loops.b.when(!is_usual, || self.fill_as_it_is(loops, func, first, part));
    }

    fn fill_as_it_is(&self, loops: Loops<'b>, func: &Func, first: Val<'b>, part: Range<Val<'b>>) {
        let tuned = match self.is_jammed {
            true => Some(jam::in_order_of_loads(func).0),
            false if loops.model.gains_by_prefetching() && loops.merged_axis().is_none() => {
                prefetch::with_prefetches(func)
            }
            false => None,
        };
        let func = tuned.as_ref().unwrap_or(func);
        let run = |mut loops: Loops<'b>, index, merged: Option<(usize, Val<'b>)>| {
            merged.inspect(|&(axis, coord)| loops.coords[axis] = Some(coord));
            (self.effects)(index, inline(loops.b, func, &Self::arguments(loops, index, first), |_, _| None))
        };
        match loops.merged_axis().map(|axis| (axis, loops.extent(axis))) {
            Some((axis, extent))
                if can_merge(func, ROW_PARAMS + axis, extent.constant().expect("it is short")) =>
            {
                loops.fill(up_to((part.end - part.start) * extent), |k| {
                    run(loops, part.start, Some((axis, k)))
                })
            }
            Some((axis, extent)) => {
                loops.in_turn(part, |index| loops.fill(up_to(extent), |k| run(loops, index, Some((axis, k)))))
            }
            None if let Some(shared) = SharedWork::of(func).filter(|_| SharedWork::suits(&part)) => {
                shared.fill(loops, part, |index| Self::arguments(loops, index, first), &self.effects)
            }
            None => match staging::windows(func) {
                windows if windows.is_empty() => loops.fill(part, |index| run(loops, index, None)),
                windows => loops.staged(
                    func,
                    &windows,
                    part,
                    |index| Self::arguments(loops, index, first),
                    &self.effects,
                ),
            },
        }
    }

    /// The first stretch of each region in a range, and the start of the earliest. The general body must run
    /// up to there.
    fn stretches(&self, loops: Loops<'b>, range: Range<Val<'b>>) -> (Vec<Range<Val<'b>>>, Val<'b>) {
        let stretch = |region: &Region| {
            let found = region.stretch(range.clone(), |index| Self::arguments(loops, index, range.start));
            found.start.lt(found.end).select(found.start, range.end)..found.end
        };
        let stretches = Vec::from_iter(self.regions.iter().map(stretch));
        let edge = stretches.iter().fold(range.end, |edge, stretch| edge.min(stretch.start));
        (stretches, edge)
    }

    /// The parts of a range, if their bounds are constants. Each has its body, the index at which its search
    /// began, and its indices.
    fn constant_parts(&self, range: &Range<Val<'b>>) -> Option<Vec<(&Func, Val<'b>, Range<Val<'b>>)>> {
        if self.regions.is_empty() {
            return Some(vec![(&self.whole, range.start, range.clone())]);
        }
        let (mut parts, mut next) = (Vec::new(), range.start);
        while next.constant()? < range.end.constant()? {
            let (stretches, edge) = self.stretches(self.loops, next..range.end);
            let (func, end) = match stretches.iter().position(|stretch| stretch.start == next) {
                Some(k) => (&self.regions[k].body, stretches[k].end),
                None => (&self.whole, edge),
            };
            parts.push((func, next, next..end));
            next = (parts.len() <= MOST_PARTS).then_some(end)?;
        }
        Some(parts)
    }

    /// Finds the parts of a range at run time. Each step runs the stretches of regions that follow one
    /// another, and the general body on the indices before them.
    fn find_parts(
        &self,
        loops: Loops<'b>,
        range: Range<Val<'b>>,
        run: &dyn Fn(&Func, Val<'b>, Range<Val<'b>>),
    ) {
        let step = |next: &[Val<'b>]| {
            let run = |func, part: Range<Val<'b>>| {
                loops.b.when(part.start.lt(part.end), || run(func, next[0], part))
            };
            let (stretches, edge) = self.stretches(loops, next[0]..range.end);
            let after = self.regions.iter().zip(stretches).fold(edge, |from, (region, stretch)| {
                let end = stretch.start.equals(from).select(stretch.end.max(from), from);
                run(&region.body, from..end);
                end
            });
            // The edge runs last, when the regions have brought its cache lines in. Run first, it would miss
            // in every row.
            run(&self.whole, next[0]..edge);
            vec![after]
        };
        loops.b.repeat(&[range.start], |next| next[0].lt(range.end), step);
    }
}
