//! The loops of a fold that reuses its operands, as a product of matrices does: Goto's method.
//!
//! Two parallel axes make a matrix of totals, whose operands are computed from two [`Sides`]. The values of a
//! run of columns are packed once, in the order in which they are used. The right ones stay in the L2 cache,
//! and each strip of left ones meets them all while it is in L1.

use std::ops::Range;

use super::batch::Cells;
use super::combiner::Combiner;
use super::loops::{Loops, up_to};
use super::units::{Dimension, Units};
use crate::build::Val;
use crate::ir::{CHUNK_BYTES, LoopKind, Type};
use crate::kernel::LeftTotal;
use crate::schedule::sides::Sides;

/// The width of a tile, and the bytes of each of its columns of totals.
const WIDTH: u64 = 128;
const HEIGHT_BYTES: u64 = 1536;
/// The bytes of the values that one row of the matrix takes from a run.
const RUN_BYTES: u64 = 1024;
/// If the combiner rounds, each span of this many columns is summed on its own, to bound the error.
const SPAN: u64 = 2048;
/// The strips that are packed together, if left values lie down the matrix in memory.
const STRIPS: u64 = 8;

/// One unit of work: a tile of the matrix of totals, over one block of columns.
struct Tile<'t, 'b> {
    loops: Loops<'b>,
    sides: &'t Sides<'b>,
    /// The axis of each side, and the coordinates that the tile has along it.
    axes: [usize; 2],
    spans: &'t [Range<Val<'b>>],
    /// The most columns in a run.
    depth: u64,
}

fn bytes(types: impl Iterator<Item = Type>) -> u64 {
    u64::from(types.map(Type::bytes).sum::<u32>().next_power_of_two())
}

impl<'b> Loops<'b> {
    pub fn packed(self, units: Range<Val<'b>>, down: usize) -> Units {
        let (kernel, axes) = (self.kernel, [down, self.schedule.lanes]);
        let sides = &Sides::of(kernel, &self.model.extents, axes).expect("the model has found them");
        let depth = RUN_BYTES / bytes(sides.types(0)).max(bytes(sides.types(1))).max(4);
        let height =
            (HEIGHT_BYTES / bytes(kernel.outputs()).max(4)).next_multiple_of(self.model.registers()[0]);
        let mut dimensions = self.outer_dimensions(kernel.axes.parallel, &axes);
        dimensions.extend([
            Dimension::tiled(down, height),
            Dimension::tiled(axes[1], WIDTH),
            self.block_dimension(),
        ]);
        self.in_rectangles(units, &dimensions, 1, |loops, units| {
            loops.copies(self.schedule.unrolled)[0].each_unit(&dimensions, units, &[], &|loops, spans| {
                Tile { loops, sides, axes, spans, depth }.fold(height * WIDTH)
            })
        })
    }
}

impl<'b> Tile<'_, 'b> {
    fn len(&self, side: usize) -> Val<'b> {
        self.spans[side].end - self.spans[side].start
    }

    fn fold(&self, capacity: u64) {
        let (loops @ Loops { b, kernel, .. }, block) = (self.loops, &self.spans[2]);
        let (combiner, [totals, in_span]) =
            (Combiner::plain(loops), [(); 2].map(|()| Cells::new(b, kernel.outputs(), capacity)));
        let each_cell = |effects: &dyn Fn(Val<'b>, Loops<'b>)| {
            loops.in_turn(up_to(self.len(0)), |i| {
                loops.each(up_to(self.len(1)), |j| {
                    effects(i * WIDTH + j, self.at(0, i).at(self.axes[1], self.spans[1].start + j))
                })
            })
        };
        let span = if kernel.rounds() { SPAN } else { loops.model.block_len };
        loops.in_parts(block.clone(), span, |span| {
            let exists = span.start.differs(block.start);
            b.when(exists, || each_cell(&|cell, _| totals.put(cell, &in_span.get(cell))));
            loops.in_parts(span.clone(), self.depth, |run| {
                self.multiply(run.clone(), &in_span, run.start.differs(span.start))
            });
            b.when(exists, || {
                each_cell(&|cell, _| {
                    in_span.put(cell, &combiner.combine(&totals.get(cell), &in_span.get(cell)))
                })
            });
        });
        b.when(loops.blocks().equals(1), || {
            each_cell(&|cell, at| at.store(0, at.row(), &at.finish(&in_span.get(cell))))
        });
        b.when(loops.blocks().differs(1), || {
            each_cell(&|cell, at| at.store_total(block, &in_span.get(cell), b.bool(false)))
        });
    }

    /// The place that is `offset` into the tile along the axis of a side.
    fn at(&self, side: usize, offset: Val<'b>) -> Loops<'b> {
        self.loops.at(self.axes[side], self.spans[side].start + offset)
    }

    /// The same place at 0 along the other side's axis, on which the values of this side do not depend.
    fn on_side(&self, side: usize, offset: Val<'b>) -> Loops<'b> {
        self.at(side, offset).at(self.axes[1 - side], self.loops.index(0))
    }

    /// The values of one side.
    fn side(&self, side: usize, offset: Val<'b>, column: Val<'b>) -> Vec<Val<'b>> {
        let at = self.on_side(side, offset);
        self.sides.values(side, at.b, |op| at.locate(op, column))
    }

    /// Prefetches what a side will load along the columns. The rows of a strip are too short for the hardware
    /// prefetcher.
    fn prefetch_side(&self, side: usize, offset: Val<'b>, column: Val<'b>) {
        let at = self.on_side(side, offset);
        at.prefetch_loads(column, at.kernel.axes.rank() - 1, |index| index.axes.has(self.axes[side]));
    }

    fn cells(&self, side: usize, count: u64) -> Cells<'b> {
        Cells::new(self.loops.b, self.sides.types(side), count)
    }

    /// Packs some panels of a side, which start `step` apart. Each has `lanes` values for a column,
    /// side by side, and they are `pitch` cells apart. Past the edge of the tile the last value is repeated.
    fn pack(
        &self,
        side: usize,
        cells: &Cells<'b>,
        panels: Range<Val<'b>>,
        [step, lanes, pitch]: [u64; 3],
        run: &Range<Val<'b>>,
    ) {
        let (loops, len, depth) = (self.loops, self.len(side), up_to(run.end - run.start));
        let put = |panel: Val<'b>, lane: Val<'b>, offset, k: Val<'b>| {
            cells.put(
                (panel - panels.start) * pitch + k * lanes + lane,
                &self.side(side, offset, run.start + k),
            )
        };
        let clamped =
            |panel: Val<'b>, lane: Val<'b>, k| put(panel, lane, (panel * step + lane).min(len - 1), k);
        if !self.sides.lies_along(side) {
            let widest = self.sides.types(side).map(Type::bytes).max();
            let square = u64::from(CHUNK_BYTES / widest.unwrap_or(1)).clamp(1, lanes);
            return loops.in_turn(panels.clone(), |panel| {
                loops.in_parts(up_to(loops.index(lanes)), square, |part| {
                    loops.fill(depth, |k| (0..square).for_each(|lane| clamped(panel, part.start + lane, k)))
                })
            });
        }
        let whole = ((len + step).max(lanes) - lanes) / step;
        let whole = whole.min(panels.end).max(panels.start);
        loops.in_turn(depth, |k| {
            let all = up_to(loops.index(lanes));
            loops.in_turn(panels.start..whole, |panel| {
                loops.each(all.clone(), |lane| put(panel, lane, panel * step + lane, k))
            });
            loops.in_turn(whole..panels.end, |panel| loops.in_turn(all, |lane| clamped(panel, lane, k)));
        });
    }

    /// Adds a run of columns to the totals. If no total `exists` yet, the run's own becomes the first.
    fn multiply(&self, run: Range<Val<'b>>, totals: &Cells<'b>, exists: Val<'b>) {
        let (loops, [rows, lanes], depth) = (self.loops, self.loops.model.registers(), run.end - run.start);
        let (combiner, [strips, panels]) = (
            Combiner::plain(loops),
            [(0, rows), (1, lanes)].map(|(side, step)| (self.len(side) + (step - 1)) / step),
        );
        let identity = combiner.identity().expect("it commutes");
        // The padding keeps the panels from sharing sets of the cache.
        let pitch = |lanes: u64| (self.depth + 2) * lanes;
        let right = self.cells(1, WIDTH / lanes * pitch(lanes));
        self.pack(1, &right, up_to(panels), [lanes, lanes, pitch(lanes)], &run);
        // Left values that are consecutive along the columns are packed row by row, which needs no
        // transposition.
        let (is_down, padded) = (self.sides.lies_along(0), rows.next_power_of_two());
        let (group, [row_pitch, column_pitch]) =
            if is_down { (STRIPS, [1, padded]) } else { (1, [self.depth, 1]) };
        let left = self.cells(0, group * pitch(padded));
        loops.in_parts(up_to(strips), group, |group| {
            match is_down {
                true => self.pack(0, &left, group.clone(), [rows, padded, pitch(padded)], &run),
                false => loops.in_turn(up_to(loops.index(rows)), |row| {
                    let i = (group.start * rows + row).min(self.len(0) - 1);
                    loops.fill(up_to(depth), |k| {
                        self.prefetch_side(0, i + rows, run.start + k);
                        left.put(row * row_pitch + k, &self.side(0, i, run.start + k))
                    });
                }),
            }
            let product = |strip: Val<'b>, panel: Val<'b>, lane: Val<'b>| {
                let first = if is_down { (strip - group.start) * pitch(padded) } else { loops.index(0) };
                let step = |k: Val<'b>, totals: &[Val<'b>]| {
                    let right = right.get(panel * pitch(lanes) + k * lanes + lane);
                    let absorb = |(row, total): (u64, _)| {
                        self.absorb(total, &left.get(first + k * column_pitch + row * row_pitch), &right)
                    };
                    (0..).zip(totals.chunks(identity.len())).flat_map(absorb).collect()
                };
                let sums =
                    loops.b.count(LoopKind::Bounded, up_to(depth), &identity.repeat(rows as usize), step);
                for (row, sum) in (0..).zip(sums.chunks(identity.len())) {
                    let cell = strip * (rows * WIDTH) + panel * lanes + lane + row * WIDTH;
                    totals
                        .put(cell, &combiner.prepend(&[LeftTotal { exists, total: totals.get(cell) }], sum));
                }
            };
            loops.in_turn(group.clone(), |strip| {
                loops.in_turn(up_to(panels), |panel| {
                    loops.each(up_to(loops.index(lanes)), |lane| product(strip, panel, lane))
                })
            });
        });
    }

    /// A total with one more column.
    fn absorb(&self, total: &[Val<'b>], left: &[Val<'b>], right: &[Val<'b>]) -> Vec<Val<'b>> {
        let zero = self.loops.index(0);
        let at = self.on_side(0, zero);
        self.sides
            .absorb(total, [left, right], self.loops.model.has_fused_products(), |op| at.locate(op, zero))
    }
}
