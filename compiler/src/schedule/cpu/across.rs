//! The loops of a fold or a scan whose lanes are different rows, as in the sums of a matrix's columns.
//!
//! A tile of rows is taken through a short *run* of columns at a time, with the totals in registers. Between
//! runs the totals wait in scratch space. If the combiner rounds, each *span* of several runs is folded on
//! its own and then added to the earlier spans, which makes a [cascade](super::cascade).

use std::ops::Range;

use super::batch::Cells;
use super::combiner::Combiner;
use super::loops::Loops;
use super::model::NEAR_RUN;
use super::units::{Dimension, Units};
use crate::build::Val;
use crate::ir::LoopKind;
use crate::kernel::LeftTotal;

/// The bytes of the totals of a tile.
const TILE_BYTES: u64 = 8192;
/// The bytes of the totals of a unit. A unit is narrow so that threads can share a matrix with few rows. Its
/// accesses are then too short for the hardware prefetcher, so the loop prefetches.
const UNIT_BYTES: u64 = 1024;

/// Some rows, within one block.
struct Tile<'b> {
    loops: Loops<'b>,
    combiner: Combiner<'b>,
    /// Their coordinates along the axis of the lanes.
    rows: Range<Val<'b>>,
    /// The most rows that a tile can have.
    capacity: u64,
}

/// The total of each row of a tile, if there is one yet.
struct Level<'c, 'b> {
    cells: &'c Cells<'b>,
    exists: Val<'b>,
}

impl<'b> Loops<'b> {
    pub fn across(self, units: Range<Val<'b>>) -> Units {
        let axis = self.schedule.lanes;
        let copies = self.model.copies(self.schedule.unrolled).expect("it is a constant");
        let zeros = Combiner::of(self, self.index(0)).zeros();
        let bytes =
            (copies * zeros.iter().map(|zero| u64::from(zero.ty().bytes())).sum::<u64>()).next_power_of_two();
        let [capacity, unit] = [TILE_BYTES, UNIT_BYTES].map(|total| (total / bytes).max(64));
        let (mut dimensions, across) =
            (self.outer_dimensions(self.kernel.axes.parallel, &[axis]), Dimension::tiled(axis, unit));
        dimensions.extend([self.block_dimension(), across]);
        let outer = dimensions.len() - 1;
        self.in_rectangles(units, &dimensions, copies, |loops, units| {
            loops.each_unit(&dimensions[..outer], units, &[], &|loops, block| {
                let combiner = Combiner::of(loops, block[0].start).of_rows(copies as usize);
                loops.in_parts(self.span(across, &units[outer]), capacity, |rows| {
                    Tile { loops, combiner, rows, capacity }.fold(block[0].clone())
                });
            })
        })
    }

    /// Applies `step` to a state for each of some columns, with the inner coordinates fixed.
    fn each_column(
        self,
        columns: Range<Val<'b>>,
        init: &[Val<'b>],
        step: impl FnOnce(Self, Val<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let (axes, last) = (&self.kernel.axes, self.kernel.axes.rank() - 1);
        if axes.inner().len() == 1 {
            return self.b.count(LoopKind::Bounded, columns, init, |column, state| step(self, column, state));
        }
        let line = |state: &[Val<'b>]| {
            let extent = |argument| self.model.variant.extent(self.b, argument);
            let at = |loops: Self, axis| loops.at(axis, axes.coordinate(axis, [state[0]; 2], extent));
            let (loops, first) = ((axes.parallel..last).fold(self, at), state[0] % self.extent(last));
            let (start, end) = (state[0] - first, self.extent(last).min(first + (columns.end - state[0])));
            let next = self.b.count(LoopKind::Bounded, first..end, &state[1..], |k, state| {
                step(loops.at(last, k), start + k, state)
            });
            [vec![start + end], next].concat()
        };
        self.b.repeat(&[&[columns.start], init].concat(), |state| state[0].lt(columns.end), line).split_off(1)
    }
}

impl<'b> Tile<'b> {
    fn cells(&self) -> Cells<'b> {
        Cells::new(self.loops.b, self.combiner.zeros().iter().map(|zero| zero.ty()), self.capacity)
    }

    /// Calls `effects` with the number of each row in the tile, and the loop nest at that row.
    fn each(&self, effects: impl FnOnce(Val<'b>, Loops<'b>)) {
        let loops = self.loops;
        loops.each(self.rows.clone(), |row| {
            effects(row - self.rows.start, loops.at(loops.schedule.lanes, row))
        });
    }

    /// Folds or scans one block of the tile's rows, and stores the results.
    fn fold(&self, block: Range<Val<'b>>) {
        let (loops, combiner, kernel) = (self.loops, self.combiner, self.loops.kernel);
        let (b, unrolled, run) = (loops.b, loops.schedule.unrolled, loops.model.run(loops.schedule.lanes));
        let (cells, mut carries) = (
            Vec::from_iter((0..kernel.scan.map_or(0, |scan| scan.carries)).map(|_| self.cells())),
            Vec::new(),
        );
        if kernel.is_running() {
            let found = |loops: Loops<'b>| Loops::carries_of(&loops.copies(unrolled), block.start);
            let exists =
                found(loops.at(loops.schedule.lanes, self.rows.start)).into_iter().map(|carry| carry.exists);
            carries.extend(cells.iter().zip(exists).map(|(cells, exists)| Level { cells, exists }));
            b.when(block.start.differs(0), || {
                self.each(|lane, loops| {
                    cells.iter().zip(found(loops)).for_each(|(cells, carry)| cells.put(lane, &carry.total))
                })
            });
        }
        let (totals, in_span) = (self.cells(), self.cells());
        let span = 1 << (run.ilog2() + loops.model.block_len.ilog2()).div_ceil(2);
        if kernel.rounds() && span < loops.model.block_len {
            loops.in_parts(block.clone(), span, |span| {
                let earlier = Level { cells: &totals, exists: span.start.differs(block.start) };
                self.in_runs(span, run, &in_span, &Vec::from_iter([&earlier].into_iter().chain(&carries)));
                self.each(|lane, _| {
                    totals.put(lane, &combiner.prepend(&[earlier.at(lane)], &in_span.get(lane)))
                });
            });
        } else {
            self.in_runs(block.clone(), run, &totals, &Vec::from_iter(&carries));
        }
        if kernel.is_running() {
            return;
        }
        // If a row is one block, the totals are stored consecutively. That case gets a loop of its own, so
        // that the vectoriser sees the stride of 1.
        for is_whole in [true, false] {
            b.when(loops.blocks().equals(1).equals(b.bool(is_whole)), || {
                self.each(|lane, loops| {
                    for (copy, total) in
                        loops.copies(unrolled).into_iter().zip(totals.get(lane).chunks(combiner.width()))
                    {
                        match is_whole {
                            true => {
                                copy.store(kernel.stored, copy.row(), &copy.finish(&combiner.leave(total)))
                            }
                            false => copy.store_total(&block, &combiner.leave(total), b.bool(false)),
                        }
                    }
                })
            });
        }
    }

    /// Folds a span in runs of `len` columns, and leaves its totals in `cells`. A scan stores each prefix
    /// with `lefts` combined in front of it.
    fn in_runs(&self, span: Range<Val<'b>>, len: u64, cells: &Cells<'b>, lefts: &[&Level<'_, 'b>]) {
        let combiner = self.combiner;
        self.loops.in_parts(span.clone(), len, |mut run| {
            let earlier = Level { cells, exists: run.start.differs(span.start) };
            self.each(|lane, loops| {
                let lefts = Vec::from_iter(
                    [&earlier].into_iter().chain(lefts.iter().copied()).map(|level| level.at(lane)),
                );
                let step = |loops: Loops<'b>, column: Val<'b>, total: Option<&[Val<'b>]>| {
                    let copies = loops.copies(loops.schedule.unrolled);
                    if len < NEAR_RUN {
                        copies[0].prefetch_loads(column + len, loops.schedule.lanes, |_| true);
                        copies[0].prefetch_far_stores(column + len);
                    }
                    let operands = combiner
                        .enter(&Vec::from_iter(copies.iter().flat_map(|copy| copy.visit(column).0)), column);
                    let total = total.map_or(operands.clone(), |total| combiner.combine(total, &operands));
                    Loops::store_prefixes(&copies, combiner, column, &lefts, &total);
                    total
                };
                let init = combiner.identity().unwrap_or_else(|| {
                    let first = run.start;
                    run.start = first + 1;
                    step(loops, first, None)
                });
                let total =
                    loops.each_column(run, &init, |loops, column, total| step(loops, column, Some(total)));
                cells.put(lane, &combiner.prepend(&lefts[..1], &total));
            });
        });
    }
}

impl<'b> Level<'_, 'b> {
    fn at(&self, lane: Val<'b>) -> LeftTotal<'b> {
        LeftTotal { exists: self.exists, total: self.cells.get(lane) }
    }
}
