//! The loops of a map whose loads lie along another axis than its results.
//!
//! A tile is computed along that axis into scratch space. It is then read across, a few neighbouring
//! lines at a time, which the vectoriser transposes in registers.

use std::ops::Range;

use super::batch::Cells;
use super::loops::{Loops, up_to};
use super::units::{Dimension, Units};
use crate::build::Val;
use crate::ir::CHUNK_BYTES;

/// The bytes that a tile should have along each axis, and the most bytes in a whole tile.
const SIDE_BYTES: u64 = 512;
const MOST_TILE_BYTES: u64 = 32 << 10;
/// How many lines of a tile ahead its loads are prefetched. The lines are too short for the hardware
/// prefetcher.
const LINES_AHEAD: u64 = 8;

impl<'b> Loops<'b> {
    pub fn transposed(self, units: Range<Val<'b>>, down: usize) -> Units {
        let (kernel, across) = (self.kernel, self.schedule.lanes);
        let bytes = u64::from(kernel.stored_bytes().next_power_of_two());
        let height = (SIDE_BYTES / bytes).min(1 << (MOST_TILE_BYTES / bytes).ilog2().div_ceil(2)).max(64);
        let width = (MOST_TILE_BYTES / bytes / height).max(64);
        let mut dimensions = self.outer_dimensions(kernel.axes.rank(), &[down, across]);
        dimensions.extend([Dimension::tiled(down, height), Dimension::tiled(across, width)]);
        let (cells, pitch) = (
            Cells::new(self.b, kernel.outputs(), height * width),
            self.model.extents[down].map_or(height, |extent| extent.min(height)),
        );
        let square = kernel.outputs().map(|ty| u64::from(CHUNK_BYTES / ty.bytes())).max().unwrap_or(1).max(1);
        let square = square.min(pitch);
        self.in_rectangles(units, &dimensions, 1, |loops, units| {
            loops.copies(self.schedule.unrolled)[0].each_unit(&dimensions, units, &[], &|loops, tile| {
                let (rows, columns) = (tile[0].clone(), tile[1].clone());
                let place = |row: Val<'b>, column| loops.at(down, rows.start + row).at(across, column);
                let cell = |row: Val<'b>, column: Val<'b>| (column - columns.start) * pitch + row;
                let len = rows.end - rows.start;
                loops.in_turn(columns.clone(), |column| {
                    loops.fill(up_to(len), |row| {
                        let ahead = place(row, column + LINES_AHEAD);
                        ahead.prefetch_loads(ahead.column(), down, |_| true);
                        cells.put(cell(row, column), &place(row, column).element(place(row, column).column()))
                    })
                });
                let store = |first: Val<'b>, count: u64| {
                    loops.fill(columns.clone(), |column| {
                        for row in (0..count).map(|k| first + k) {
                            let ahead = place(row + count, column);
                            ahead.prefetch_stores(ahead.column());
                            let place = place(row, column);
                            place.store(0, place.position(place.column()), &cells.get(cell(row, column)));
                        }
                    })
                };
                // The last square goes back to stay within the tile.
                loops.b.when(len.ge(square), || {
                    loops.in_parts(up_to(len), square, |part| store(part.start.min(len - square), square))
                });
                loops.b.when(len.lt(square), || loops.in_turn(up_to(len), |row| store(row, 1)));
            })
        })
    }
}
