//! The loops of a map, and of a fold or a scan whose rows are so short that a lane takes each whole.
//!
//! Nothing passes between lanes here, so these nests need no shuffles and no scratch space for totals. They
//! hand their innermost loop to [`regions`](super::regions).

use std::ops::Range;

use super::batch::Cells;
use super::choice::Nest;
use super::combiner::Combiner;
use super::loops::{Loops, up_to};
use super::shared::SharedWork;
use super::units::{Dimension, Units};
use crate::build::Val;
use crate::ir::{LoopKind, Op, Type};
use crate::kernel::{AxisSet, Form};

/// The elements that are computed at a time, where rows share work.
const BATCH_LEN: u64 = 1024;

/// The fewest loads of a row that is worth jamming with others, and the most operations on the data of all.
const LEAST_JAMMED_LOADS: usize = 12;
const MOST_JAMMED_SIZE: usize = 1400;

/// Some neighbouring rows that share a body.
#[derive(Clone, Copy)]
struct Jam {
    rows: u64,
    /// Whether the last comes first, as suits a window that is read backwards.
    is_reversed: bool,
}

/// Where the elements of a lane's row come from.
#[derive(Clone, Copy)]
enum Source<'c, 'b> {
    /// They are computed, without a loop along these inner axes.
    Unrolled(AxisSet),
    /// They are in scratch space, from this cell on.
    Batch(&'c Cells<'b>, Val<'b>),
}

impl<'b> Loops<'b> {
    /// One loop over a range of positions. The element needs no coordinate, so the whole grid counts as one
    /// row.
    pub fn flat(mut self, positions: Range<Val<'b>>) -> Units {
        self.coords[..self.kernel.axes.parallel].fill(Some(self.b.int(Type::U64, 0)));
        self.by_regions(None, positions, |loops, position| loops.visit(position).0, |_, _| {});
        Units::Positions
    }

    /// The loops of a kernel whose positions one thread must take in order.
    pub fn serial(mut self) -> Units {
        self.coords[..self.kernel.axes.parallel].fill(Some(self.b.int(Type::U64, 0)));
        if let Form::Serial { .. } = self.kernel.form {
            self.visit(self.index(0));
            return Units::Serial;
        }
        self.in_turn(up_to(self.columns()), |column| _ = self.visit(column));
        Units::Tiles(Default::default(), 1)
    }

    pub fn direct(self, units: Range<Val<'b>>) -> Units {
        let (axes, axis, is_map) = (&self.kernel.axes, self.schedule.lanes, self.kernel.folds.is_empty());
        let is_merged = self.schedule.nest == Nest::Merged;
        let (count, whole) = match () {
            _ if is_merged => (axis, AxisSet::from_iter([axis + 1])),
            _ if is_map => (axes.rank(), self.schedule.unrolled),
            _ => (axes.parallel, self.schedule.unrolled | axes.inner().collect()),
        };
        let mut dimensions = self.outer_dimensions(count, &[axis]);
        // The rows of a rectangle share the search for their regions.
        let (outer, rows) =
            (dimensions.len().saturating_sub(1), dimensions.last().and_then(|last| last.axis));
        let across = Dimension::tiled(axis, self.model.extents[axis].unwrap_or(1));
        let len = self.model.copies(whole).expect("they are constants");
        let unrolled = self.model.unrolled_columns(self.schedule.unrolled);
        let jam = rows.and_then(|rows| self.jam(&dimensions, rows));
        jam.inspect(|jam| dimensions[outer].tile = jam.rows);
        dimensions.push(across);
        self.in_rectangles(units, &dimensions, len, |loops, units| {
            loops.each_unit(&dimensions[..outer], units, &[], &|loops, _| {
                let lanes = &units[units.len() - 1];
                let mut rows = rows.map(|rows| (rows, self.span(dimensions[outer], &units[outer])));
                if let (Some(jam), Some((down, rows))) = (jam, &mut rows) {
                    let rest = rows.end - ((rows.end - rows.start) & (jam.rows - 1));
                    loops.in_parts(rows.start..rest, jam.rows, |part| {
                        loops
                            .at(*down, part.start)
                            .jammed_by_regions(self.span(across, lanes), |loops, lane| {
                                loops.jammed(*down, jam, lane)
                            })
                    });
                    if self.model.extents[*down].is_some_and(|extent| extent.is_multiple_of(jam.rows)) {
                        return;
                    }
                    rows.start = rest;
                }
                if !is_map && self.shares_across_rows() {
                    let each_row = |loops: Self| loops.batched(self.span(across, lanes), len);
                    return match rows {
                        Some((axis, rows)) => loops.in_turn(rows, |row| each_row(loops.at(axis, row))),
                        None => each_row(loops),
                    };
                }
                loops.by_regions(
                    rows,
                    self.span(across, lanes),
                    |loops, lane| loops.at(axis, lane).lane(Source::Unrolled(unrolled)),
                    |_, _| {},
                );
            })
        })
    }

    /// How to unroll and jam the rows along the axis `down`, if that pays. `dimensions` holds that axis and
    /// those outside it.
    fn jam(self, dimensions: &[Dimension], down: usize) -> Option<Jam> {
        let (model, inner) = (self.model, self.kernel.axes.inner().collect());
        let copies = model.copies(if self.kernel.folds.is_empty() {
            self.schedule.unrolled
        } else {
            self.schedule.unrolled | inner
        })?;
        let size = copies as usize * (model.work as usize + model.combining + model.loads.len());
        if self.schedule.nest != Nest::Direct
            || model.can_fault
            || self.kernel.updated_arrays() > 0
            || model.loads.len() * (copies as usize) < LEAST_JAMMED_LOADS
        {
            return None;
        }
        // The trial bodies are only measured, so any value that is not a constant will do for a coordinate.
        let placed = dimensions
            .iter()
            .filter_map(|dimension| dimension.axis)
            .fold(self, |loops, axis| loops.at(axis, self.origin));
        // With 16 registers, the vectors that four rows of a fold share would spill. A map has no fused
        // multiply-adds, so its chains are longer and gain more from the overlap than the spills cost.
        let most_rows = if model.isa.registers() < 32 && !self.kernel.folds.is_empty() { 2 } else { 4 };
        let all =
            [4, 2].into_iter().flat_map(|rows| [false, true].map(|is_reversed| Jam { rows, is_reversed }));
        all.filter(|jam| {
            jam.rows <= most_rows
                && jam.rows as usize * size <= MOST_JAMMED_SIZE
                && model.extents[down].is_none_or(|extent| extent >= jam.rows)
        })
        .find(|&jam| {
            placed.gains_by_jamming(down, jam.rows, |loops, lane, rows| {
                loops.jammed(down, Jam { rows, ..jam }, lane)
            })
        })
    }

    /// The work of one lane in each of some rows, from the present one on.
    fn jammed(self, down: usize, Jam { rows, is_reversed }: Jam, lane: Val<'b>) -> Vec<Val<'b>> {
        let (first, columns) =
            (self.coords[down].expect("the first row is fixed"), self.kernel.axes.inner().collect());
        for k in (0..rows).map(|k| if is_reversed { rows - 1 - k } else { k }) {
            self.at(down, first + k).at(self.schedule.lanes, lane).lane(Source::Unrolled(columns));
        }
        Vec::new()
    }

    /// Whether a fold's neighbouring positions have [work in common](SharedWork), whichever rows they are in.
    fn shares_across_rows(self) -> bool {
        let (kernel, axes) = (self.kernel, &self.kernel.axes);
        let is_flat = !kernel.has_coordinates() && kernel.scan.is_none() && !self.model.can_fault;
        is_flat
            && self.schedule.unrolled == AxisSet::default()
            && self.schedule.lanes + 1 == axes.parallel
            && SharedWork::of_element(&kernel.element, axes, axes.rank() - 1).is_some()
    }

    /// Computes the elements of many rows, of `len` each, as one long row in scratch space. Then folds them.
    fn batched(self, rows: Range<Val<'b>>, len: u64) {
        let (axis, count) = (self.schedule.lanes, BATCH_LEN.div_ceil(len));
        let cells = Cells::new(self.b, self.kernel.outputs().skip(self.kernel.stored), count * len);
        self.in_parts(rows, count, |rows| {
            self.at(axis, rows.start).by_regions(
                None,
                up_to((rows.end - rows.start) * len),
                |loops, offset| loops.visit(offset).0,
                |offset, operands| cells.put(offset, &operands),
            );
            self.fill(rows.clone(), |row| {
                _ = self.at(axis, row).lane(Source::Batch(&cells, (row - rows.start) * len))
            });
        });
    }

    /// The work of one lane. It only stores, and so gives an empty list.
    fn lane(self, source: Source<'_, 'b>) -> Vec<Val<'b>> {
        for copy in self.copies(self.schedule.unrolled) {
            if self.kernel.folds.is_empty() {
                copy.visit(copy.column());
                continue;
            }
            let combiner = Combiner::of(copy, self.index(0));
            let total = copy.chain(combiner, self.kernel.axes.parallel, None, source);
            if !self.kernel.is_running() {
                copy.store(self.kernel.stored, copy.row(), &copy.finish(&combiner.leave(&total)));
            }
        }
        Vec::new()
    }

    /// Folds the inner axes from `axis` on into `total`, which is `None` before the first column.
    fn chain(
        self,
        combiner: Combiner<'b>,
        axis: usize,
        total: Option<Vec<Val<'b>>>,
        source: Source<'_, 'b>,
    ) -> Vec<Val<'b>> {
        let unrolled = match source {
            Source::Unrolled(axes) => axes,
            Source::Batch(..) => self.model.unrolled_columns(self.schedule.unrolled),
        };
        if axis == self.kernel.axes.rank() {
            let column = self.column();
            let element = match source {
                Source::Unrolled(_) => self.visit(column).0,
                Source::Batch(cells, start) => cells.get(start + column),
            };
            let operands = combiner.enter(&element, column);
            let absorb = |total: Vec<_>| {
                let fused =
                    self.kernel.fused_sum(&total, &operands).filter(|_| self.model.has_fused_products());
                self.observe(&fused.unwrap_or_else(|| combiner.combine(&total, &operands)), column)
            };
            let total = total.map_or(operands.clone(), absorb);
            if self.kernel.is_running() {
                self.store(0, self.position(column), &total);
            }
            return total;
        }
        if unrolled.has(axis) {
            let copies = self.copies(AxisSet::from_iter([axis])).into_iter();
            return copies
                .fold(total, |total, copy| Some(copy.chain(combiner, axis + 1, total, source)))
                .expect("it has a column");
        }
        let (mut rest, step) =
            (up_to(self.extent(axis)), |k, total| self.at(axis, k).chain(combiner, axis + 1, total, source));
        let total = total.or_else(|| combiner.identity()).unwrap_or_else(|| {
            rest.start = self.index(1);
            step(self.index(0), None)
        });
        // `Op::Counter` tells the search for regions that this index is the same in every lane.
        let counter = |k| self.b.op(Op::Counter, Type::U64, &[k, self.extent(axis)]);
        self.b.count(LoopKind::Bounded, rest, &total, |k, total| step(counter(k), Some(total.to_vec())))
    }
}
