//! The shader of a map that transposes. A workgroup computes a square tile down its columns, where
//! the loads are neighbours, and stores it along its rows, by way of shared memory.
//!
//! The whole rows of a dispatch form *bands* as high as a tile, and their elements are numbered
//! down each column of a band in turn. What is left of the dispatch follows them, in its own order.

use super::frame::{Frame, Own};
use crate::analysis::affine::{Stride, Strides};
use crate::build::Val;
use crate::ir::Memory;
use crate::kernel::Kernel;

/// The most bytes of results for each position that a tile holds.
const MOST_TILED_BYTES: u32 = 32;

/// Whether a flattened kernel is a plain map with a load that lies along its rows and not its columns.
/// Its proved checks must be gone: a tile keeps no order among faults.
pub(super) fn is_worth_tiling(kernel: &Kernel) -> bool {
    let is_plain =
        kernel.folds.is_empty() && kernel.scatter.is_none() && !kernel.has_loop() && !kernel.can_fault();
    let lies_across =
        |strides: &[Stride]| strides[0].is_unit() && !matches!(strides[1], Stride::Exact(-1..=1));
    is_plain
        && kernel.stored_bytes() <= MOST_TILED_BYTES
        && Strides::of(&kernel.element, &kernel.axes, &[None; 2])
            .loads()
            .any(|load| lies_across(&load.index.strides))
}

pub(super) fn build<'b>(frame: Frame<'b>, side: u32) {
    let (b, size, columns) = (frame.b, frame.schedule.workgroup_size(), frame.extent(Kernel::COLUMNS));
    let (first, count) = (frame.first(), frame.index(frame.own(Own::Count)));
    let first_row = (first + columns - 1) / columns;
    let head = (first_row * columns - first).min(count);
    let banded = (count - head) / columns / side * side * columns;
    let start = frame.index(frame.group_id() * (side * side));
    // The position, row and column of the element with this number in the tile.
    let place = |number: Val<'b>| {
        let offset = start + frame.index(number);
        let in_band = || {
            let (band, column) = (offset / side / columns, offset / side % columns);
            let row = first_row + band * side + offset % side;
            vec![row * columns + column, row, column]
        };
        let left_over = || {
            let position = first + (offset - banded).lt(head).select(offset - banded, offset);
            vec![position, position / columns, position % columns]
        };
        b.branch(offset.lt(banded), in_band, left_over)
    };
    let each = |effects: &dyn Fn(Val<'b>), order: &dyn Fn(Val<'b>) -> Val<'b>| {
        for round in 0..side * side / size {
            let number = order(frame.local_id() + round * size);
            b.when((start + frame.index(number)).lt(count), || effects(number));
        }
    };
    // A spare cell after each column keeps the cells of a row in different banks.
    let cell = |number: Val<'b>| number + number / side;
    let tiles = Vec::from_iter(
        frame.schedule.kernel.outputs().map(|ty| (b.scratch(Memory::Shared, ty, side * (side + 1)), ty)),
    );
    let compute = |number| {
        let at = place(number);
        tiles
            .iter()
            .zip(frame.element(at[0], at[1], at[2]))
            .for_each(|(&(tile, _), value)| b.store(tile, cell(number), value));
    };
    each(&compute, &|number| number);
    b.barrier();
    let store = |number| {
        let position = place(number)[0];
        tiles
            .iter()
            .enumerate()
            .for_each(|(output, &(tile, ty))| frame.store(output, position, b.load(tile, ty, cell(number))));
    };
    each(&store, &|number| start.lt(banded).select(number % side * side + number / side, number));
}
