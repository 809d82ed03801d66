//! The loops of a map that transposes.
//!
//! The rows form *bands* as high as a tile, whose units go down each column in turn. A range of
//! units has the columns that begin in it. The rows below the last band are run as in any map.

use std::ops::Range;

use super::Loops;
use crate::build::Val;
use crate::ir::{Access, Type};

/// The side of the squares whose rows and columns are exchanged in registers.
const SQUARE: u32 = 16;
/// The columns of a tile.
const WIDTH: u32 = 64;
/// A column of a tile has up to this many bytes, unless one square needs more.
const HEIGHT_BYTES: u32 = 256;

impl<'b> Loops<'b> {
    pub(super) fn map_by_tiles(self, Range { start, end }: Range<Val<'b>>, rows: Val<'b>) {
        let squares = (HEIGHT_BYTES / SQUARE / self.kernel.stored_bytes().next_power_of_two()).clamp(1, 4);
        let height = squares * SQUARE;
        let banded = rows / height * height * self.columns;
        let [first, last] = [start, end].map(|unit| (unit.min(banded) + (height - 1)) / height);
        self.by_rows(first..last, |band, columns| {
            self.in_turn(columns.start.like(0)..(columns.end - columns.start + (WIDTH - 1)) / WIDTH, |k| {
                let left = columns.start + k * WIDTH;
                self.tile(band * height, left, (columns.end - left).min(WIDTH), squares);
            });
        });
        self.map_by_rows(start.max(banded)..end.max(banded));
    }

    /// Computes a tile down its columns, where the loads are neighbours, and stores it along its rows.
    fn tile(self, top: Val<'b>, left: Val<'b>, width: Val<'b>, squares: u32) {
        let (b, up_to) = (self.b, |end: u32| top.like(0)..top.like(end));
        let tiles = Vec::from_iter(
            self.kernel.outputs().map(|ty| (b.packed_scratch(ty, squares * WIDTH * SQUARE), ty)),
        );
        let place = |square: Val<'b>, row: Val<'b>, column: Val<'b>| {
            self.place(top + square * SQUARE + row, left + column)
        };
        let cell = |square: Val<'b>, row: Val<'b>, column: Val<'b>| (square * WIDTH + column) * SQUARE + row;
        self.in_turn(top.like(0)..width, |column| {
            self.in_turn(up_to(squares), |square| {
                self.each(up_to(SQUARE), |row| {
                    let values = tiles.iter().zip(self.kernel.element(b, place(square, row, column)));
                    values.for_each(|(&(tile, _), value)| b.store(tile, cell(square, row, column), value));
                });
            });
        });
        let store = |position, load: &dyn Fn(Access, Type) -> Val<'b>| {
            self.store(0, position, &Vec::from_iter(tiles.iter().map(|&(tile, ty)| load(tile, ty))));
        };
        self.in_turn(up_to(squares), |square| {
            // Seen as the fields of a record, the rows of a column are sorted out in registers.
            self.in_turn(top.like(0)..width / SQUARE, |across| {
                self.each(up_to(SQUARE), |lane| {
                    let column = across * SQUARE + lane;
                    for row in 0..SQUARE as u16 {
                        store(place(square, top.like(u32::from(row)), column).position, &|tile, ty| {
                            let field = Access {
                                stride: tile.stride * SQUARE as u16,
                                offset: tile.stride * row,
                                ..tile
                            };
                            b.load(field, ty, square * WIDTH + column)
                        });
                    }
                });
            });
            self.in_turn(width / SQUARE * SQUARE..width, |column| {
                self.in_turn(up_to(SQUARE), |row| {
                    store(place(square, row, column).position, &|tile, ty| {
                        b.load(tile, ty, cell(square, row, column))
                    });
                });
            });
        });
    }
}
