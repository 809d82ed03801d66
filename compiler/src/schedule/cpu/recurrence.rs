//! The loops of a recurrence, whose lanes are different rows.
//!
//! A tile of rows is taken through a *span* of columns at a time, and its states wait in scratch space between
//! spans. Where the operands lie along the rows in memory, a span of them is computed row by row into scratch
//! space and transposed there. The results go back the same way.

use std::ops::Range;

use super::batch::{Cells, SMALL_SIZE};
use super::loops::{Loops, up_to};
use super::model::Model;
use super::units::{Dimension, Units};
use crate::analysis::affine::{Stream, Stride};
use crate::build::Val;
use crate::ir::{CHUNK_BYTES, LoopKind, Type};

/// The bytes of a transposed tile in scratch space, which fit the L1 cache, and the most for one of its positions.
const TRANSPOSED_BYTES: u64 = 24 << 10;
const MOST_STAGED_BYTES: u64 = 192;
/// The bytes of the states in a tile that is not transposed, and in a unit.
const TILE_BYTES: u64 = 8192;
const UNIT_BYTES: u64 = 1024;
/// The columns of a single row whose operands are computed at once.
const BATCH_LEN: u64 = 256;
/// The most operations in a step or an element that is compiled again for a full tile.
const MOST_COPIED_SIZE: usize = 200;

/// How a recurrence moves its data.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// A lane takes its whole row, with the state in registers.
    Rows,
    /// There is one row, whose operands vectors compute a batch at a time.
    Batches,
    /// Tiles, and whether their operands and their results are transposed.
    Tiles([bool; 2]),
}

impl Model<'_> {
    /// The bytes that a position would take in a transposed tile.
    fn staged_bytes(&self) -> u64 {
        u64::from(
            2 * self.kernel.element.result_types().map(Type::bytes).sum::<u32>() + self.kernel.stored_bytes(),
        )
    }

    /// The rows of a transposed tile: two vectors of `f32`s, so that their chains overlap, and at least a square of
    /// bytes. More rows would spill, and leave each a shorter stretch of memory.
    fn transposed_rows(&self) -> u64 {
        (self.isa.vector_bytes() / 2).max(CHUNK_BYTES).into()
    }

    fn method(&self, lanes: usize) -> Method {
        let kernel = self.kernel;
        let is_along = |at: &Stream| !matches!(at.index.strides[lanes], Stride::Exact(-1..=1));
        match () {
            // A loop in the step must see the faults of its operands.
            _ if kernel.combiner_loops() || self.staged_bytes() > MOST_STAGED_BYTES => Method::Rows,
            _ if lanes >= kernel.axes.parallel && kernel.element.cost() > SMALL_SIZE => Method::Batches,
            _ if lanes >= kernel.axes.parallel || self.can_unroll(kernel.axes.inner().collect(), 1) => {
                Method::Rows
            }
            _ => Method::Tiles([self.loads.iter().any(is_along), self.stores.iter().any(is_along)]),
        }
    }

    /// The schedule of a recurrence whose lanes are along this axis, in words.
    pub fn describe_recurrence(&self, lanes: usize) -> String {
        match self.method(lanes) {
            _ if lanes >= self.kernel.axes.parallel => "one row, in order".into(),
            Method::Tiles([true, _] | [_, true]) => format!("lanes along axis {lanes}, in transposed tiles"),
            _ => format!("lanes along axis {lanes}"),
        }
    }
}

impl<'b> Loops<'b> {
    pub fn recurrence(self, units: Range<Val<'b>>) -> Units {
        let (axis, parallel) = (self.schedule.lanes, self.kernel.axes.parallel);
        let method = self.model.method(axis);
        let bytes =
            self.kernel.outputs().skip(self.kernel.stored).map(Type::bytes).sum::<u32>().next_power_of_two();
        let [capacity, unit] = match method {
            Method::Tiles([false, false]) => {
                [TILE_BYTES, UNIT_BYTES].map(|total| (total / u64::from(bytes)).max(64))
            }
            _ => [self.model.transposed_rows(); 2],
        };
        let (mut dimensions, across) =
            (self.outer_dimensions(parallel, &[axis]), Dimension::tiled(axis, unit));
        dimensions.push(self.block_dimension());
        let outer = dimensions.len();
        dimensions.extend((axis < parallel).then_some(across));
        self.in_rectangles(units, &dimensions, 1, |loops, units| {
            loops.each_unit(&dimensions[..outer], units, &[], &|loops, _| match (method, units.get(outer)) {
                (Method::Tiles(transposes), Some(units)) => {
                    loops.in_parts(self.span(across, units), capacity, |rows| {
                        Tile { loops, rows, capacity }.run(transposes)
                    })
                }
                (_, Some(units)) => {
                    loops.fill(self.span(across, units), |row| loops.at(axis, row).whole_row())
                }
                (Method::Batches, None) => loops.in_batches_of_operands(),
                (_, None) => loops.whole_row(),
            })
        })
    }

    fn first_state(self) -> Vec<Val<'b>> {
        let state = self.kernel.first_state(self.b, |op| self.locate(op, self.index(0)));
        let observed = self.observe(&state, self.index(0));
        if self.kernel.combiner_loops() { state } else { observed }
    }

    /// What a step stores, and the next state.
    fn step(self, column: Val<'b>, state: &[Val<'b>], operands: &[Val<'b>]) -> [Vec<Val<'b>>; 2] {
        self.kernel.step(
            self.b,
            [state, operands],
            |op| self.locate(op, column),
            |results| self.observe(results, column),
        )
    }

    /// The next state, after a step whose results go to the outputs.
    fn stored_step(self, column: Val<'b>, state: &[Val<'b>], operands: &[Val<'b>]) -> Vec<Val<'b>> {
        let [results, next] = self.step(column, state, operands);
        self.store(0, self.position(column), &results);
        next
    }

    fn whole_row(self) {
        let step = |column, state: &[Val<'b>]| self.stored_step(column, state, &self.element(column));
        let last = match self
            .model
            .columns()
            .filter(|_| self.model.can_unroll(self.kernel.axes.inner().collect(), 1))
        {
            Some(columns) => {
                (0..columns).fold(self.first_state(), |state, column| step(self.index(column), &state))
            }
            None => self.b.count(LoopKind::Bounded, up_to(self.columns()), &self.first_state(), step),
        };
        self.store(self.kernel.stored, self.row(), &last);
    }

    /// Computes the operands of some columns of the row into cells, from `first` on.
    fn stage(self, columns: Range<Val<'b>>, ahead: u64, cells: &Cells<'b>, first: Val<'b>) {
        let start = columns.start;
        self.by_regions(
            None,
            columns,
            |loops, column| {
                loops.prefetch_loads(column + ahead, loops.kernel.axes.parallel, |_| true);
                loops.observe(&loops.element(column), column)
            },
            |column, operands| cells.put(first + (column - start), &operands),
        );
    }

    fn in_batches_of_operands(self) {
        let cells = Cells::new(self.b, self.kernel.element.result_types(), BATCH_LEN);
        let last =
            self.by_steps(up_to(self.columns()), BATCH_LEN as u32, &self.first_state(), |first, state| {
                let batch = first..self.columns().min(first + BATCH_LEN);
                self.stage(batch.clone(), BATCH_LEN, &cells, self.index(0));
                self.unrolled(up_to(batch.end - first), state, |iteration, state| {
                    self.stored_step(first + iteration.index, state, &cells.get(iteration.index))
                })
            });
        self.store(self.kernel.stored, self.row(), &last);
    }
}

/// Some neighbouring rows.
struct Tile<'b> {
    loops: Loops<'b>,
    rows: Range<Val<'b>>,
    /// The most rows that a tile can have.
    capacity: u64,
}

impl<'b> Tile<'b> {
    fn len(&self) -> Val<'b> {
        (self.rows.end - self.rows.start).assume_at_most(self.capacity)
    }

    fn at(&self, lane: Val<'b>) -> Loops<'b> {
        self.loops.at(self.loops.schedule.lanes, self.rows.start + lane)
    }

    /// Calls `moves` for a span of up to `len` columns. A full span gets its own copy of the code, which
    /// needs no masks.
    fn by_length(&self, span: Range<Val<'b>>, len: u64, moves: impl Fn(Range<Val<'b>>)) {
        let (b, is_copied) = (self.loops.b, self.loops.kernel.element.cost() <= MOST_COPIED_SIZE);
        let is_full = b.bool(is_copied) & (span.end - span.start).equals(len);
        b.when(is_full, || moves(span.start..span.start + len));
        b.when(!is_full, || moves(span));
    }

    /// How many rows are transposed together: as many as fill a 16-byte chunk with the narrowest of these
    /// types.
    fn square(types: impl Iterator<Item = Type>) -> u64 {
        types.map(|ty| u64::from(CHUNK_BYTES / ty.bytes())).max().unwrap_or(1).max(1).next_power_of_two()
    }

    /// Takes the rows through all their columns. The flags say whether the operands and the results are
    /// transposed in scratch space.
    fn run(&self, [stages_operands, stages_results]: [bool; 2]) {
        let (loops, kernel, b) = (self.loops, self.loops.kernel, self.loops.b);
        let (axis, is_transposed) = (loops.schedule.lanes, stages_operands || stages_results);
        let len = if is_transposed {
            1 << (TRANSPOSED_BYTES / self.capacity / loops.model.staged_bytes()).ilog2()
        } else {
            loops.model.run(axis)
        };
        let states = Cells::new(b, kernel.outputs().skip(kernel.stored), self.capacity);
        loops.each(up_to(self.len()), |lane| states.put(lane, &self.at(lane).first_state()));
        loops.in_parts(up_to(loops.columns()), len, |span| {
            let operands = stages_operands.then(|| self.operands(span.clone(), len));
            let results = stages_results
                .then(|| Cells::new(b, kernel.outputs().take(kernel.stored), self.capacity * len));
            let advance = |lane: Val<'b>| {
                let row = self.at(lane);
                let state = b.count(LoopKind::Bounded, span.clone(), &states.get(lane), |column, state| {
                    let cell = (column - span.start) * self.capacity + lane;
                    let operands = operands.as_ref().map_or_else(
                        || {
                            row.prefetch_loads(column + len, axis, |_| true);
                            row.element(column)
                        },
                        |cells| cells.get(cell),
                    );
                    let Some(cells) = &results else {
                        row.prefetch_far_stores(column + len);
                        return row.stored_step(column, state, &operands);
                    };
                    let [results, next] = row.step(column, state, &operands);
                    cells.put(cell, &results);
                    next
                });
                states.put(lane, &state);
            };
            let is_copied = is_transposed && loops.model.combining <= MOST_COPIED_SIZE;
            let is_full = b.bool(is_copied) & self.len().equals(self.capacity);
            b.when(is_full, || loops.each(up_to(loops.index(self.capacity)), advance));
            b.when(!is_full, || loops.each(up_to(self.len()), advance));
            results.inspect(|cells| self.store(span, len, cells));
        });
        loops.each(up_to(self.len()), |lane| {
            loops.store(kernel.stored, self.at(lane).row(), &states.get(lane))
        });
    }

    /// The operands of a span of up to `len` columns, column by column.
    fn operands(&self, span: Range<Val<'b>>, len: u64) -> Cells<'b> {
        let (loops, types) = (self.loops, || self.loops.kernel.element.result_types());
        let ([by_row, by_column], square) =
            ([(); 2].map(|()| Cells::new(loops.b, types(), self.capacity * len)), Self::square(types()));
        self.by_length(span, len, |span| {
            loops.in_turn(up_to(self.len()), |lane| {
                self.at(lane).stage(span.clone(), len, &by_row, lane * len)
            })
        });
        loops.in_parts(up_to(self.len()), square, |rows| {
            loops.fill(up_to(loops.index(len)), |k| {
                (0..square)
                    .map(|j| rows.start + j)
                    .for_each(|lane| by_column.put(k * self.capacity + lane, &by_row.get(lane * len + k)))
            })
        });
        by_column
    }

    /// Stores the results of a span of up to `len` columns, which are in the cells column by column.
    fn store(&self, span: Range<Val<'b>>, len: u64, cells: &Cells<'b>) {
        let (loops, kernel) = (self.loops, self.loops.kernel);
        let (types, rows) = (|| kernel.outputs().take(kernel.stored), self.len());
        let (by_row, square) =
            (Cells::new(loops.b, types(), Self::square(types()) * len), Self::square(types()));
        loops.in_parts(up_to(rows), square, |rows| {
            loops.fill(up_to(loops.index(len)), |k| {
                (0..square)
                    .for_each(|j| by_row.put(k + j * len, &cells.get(k * self.capacity + rows.start + j)))
            });
            self.by_length(span, len, |span| {
                loops.in_turn(rows.clone(), |lane| {
                    loops.fill(span.clone(), |column| {
                        self.at(lane).prefetch_stores(column + len);
                        loops.store(
                            0,
                            self.at(lane).position(column),
                            &by_row.get((lane - rows.start) * len + (column - span.start)),
                        )
                    })
                })
            });
        });
    }
}
