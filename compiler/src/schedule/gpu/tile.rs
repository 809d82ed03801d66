//! The shader of a map whose workgroups each take a rectangle of the grid, by way of shared memory.
//!
//! A transpose computes its tile down the columns, where the loads are neighbours, and stores it along the
//! rows. A stencil first loads its [window](super::window). A dispatch is still a range of positions: its
//! tiles cover the rows that hold any, and skip the others.

use std::ops::Range;

use super::per_word;
use super::shader::{Arg, Shader};
use super::window::Window;
use crate::analysis::affine::{Stride, Strides};
use crate::build::Val;
use crate::ir::{Access, LoopKind, Memory, Type};
use crate::kernel::{Kernel, Variant};
use crate::target::Gpu;

/// The most bytes of results for each position that a tile holds.
const MOST_TILED_BYTES: u32 = 32;
/// The most elements of an invocation.
const MOST_ROUNDS: u32 = 4;
/// The words in a row of the banks of shared memory.
const BANKS: u32 = 32;

/// How a map is cut into tiles.
pub(super) struct Tiles {
    /// The most elements in one: the square of a power of two.
    pub len: u32,
    /// The window of a stencil. A transpose has none.
    pub window: Option<Window>,
}

impl Tiles {
    /// The tiles of a flattened variant, if it is a plain map that gains from them. It must have no checks
    /// left, since a tile does not report faults in order.
    pub fn of(kernel: &Kernel, variant: &Variant, gpu: &Gpu) -> Option<Self> {
        let is_plain =
            kernel.folds.is_empty() && kernel.scatter.is_none() && !kernel.has_loop() && !kernel.can_fault();
        if !is_plain || kernel.stored_bytes() > MOST_TILED_BYTES || !kernel.has_coordinates() {
            return None;
        }
        let lies_across =
            |strides: &[Stride]| strides[0].is_unit() && !matches!(strides[1], Stride::Exact(-1..=1));
        let transposes = Strides::of(&kernel.element, &kernel.axes, &[None; 2])
            .loads()
            .any(|load| lies_across(&load.index.strides));
        let window = if transposes {
            None
        } else {
            Some(Window::of(kernel).filter(|_| variant.assumptions.is_small)?)
        };
        let cell_bytes = |ty| u32::from(Access::of(Memory::Shared(0), ty).stride);
        let results: u32 = kernel.outputs().map(cell_bytes).sum();
        let bytes = |len: u32| {
            padded(len) * results
                + window.as_ref().map_or(0, |window| Window::cells(len) * cell_bytes(window.ty))
        };
        let most = 1 << ((gpu.workgroup_size * MOST_ROUNDS).ilog2() & !1);
        let fits = |&len: &u32| {
            len >= gpu.workgroup_size
                && bytes(len) <= gpu.shared_bytes
                && window.as_ref().is_none_or(|window| window.fits(len))
        };
        let len = [most, most / 4].into_iter().find(fits)?;
        Some(Self { len, window })
    }

    /// The height and the width of the tiles of some positions, and their number.
    pub fn cover(&self, positions: &Range<u64>, columns: u64) -> ([u64; 2], u64) {
        let (len, side) = (u64::from(self.len), u64::from(self.len.isqrt()));
        let rows = (positions.end - 1) / columns - positions.start / columns + 1;
        let width = if rows == 1 { positions.end - positions.start } else { columns };
        // A short axis is taken whole, and the other side is then whole sectors.
        let aligned = |most: u64| {
            [32, 8, 1].into_iter().map(|step| most / step * step).find(|&side| side > 0).unwrap_or(1)
        };
        let mut shape = match () {
            _ if width <= 2 * side => [aligned(len / width), width],
            _ if rows <= 2 * side => [rows, aligned(len / rows)],
            _ if self.window.is_some() => [side / 2, side * 2],
            _ => [side; 2],
        };
        while self.window.as_ref().is_some_and(|window| !window.holds(shape, self.len)) {
            let longer = usize::from(shape[1] > shape[0]);
            shape[longer] = aligned(shape[longer] / 2);
        }
        (shape, rows.div_ceil(shape[0]) * width.div_ceil(shape[1]))
    }
}

/// The cell of an element. A spare one after each row of the banks keeps a column out of one bank.
fn padded<I: Copy + std::ops::Add<Output = I> + std::ops::Div<u32, Output = I>>(number: I) -> I {
    number + number / BANKS
}

/// One workgroup's rectangle. Its elements are numbered along its rows.
pub(super) struct Tile<'b> {
    pub shader: Shader<'b>,
    /// Its first row and its first column.
    pub corner: [Val<'b>; 2],
    /// Its height and its width, as `u32`s.
    pub shape: [Val<'b>; 2],
    /// The positions of the dispatch.
    positions: Range<Val<'b>>,
}

pub(super) fn build(shader: Shader, tiles: &Tiles) {
    let (b, kernel, tile) = (shader.b, &shader.schedule.kernel, &Tile::new(shader));
    let [height, width] = tile.shape;
    let staged = tiles.window.as_ref().map(|window| window.stage(tile, tiles.len));
    let is_direct = staged.is_some() && kernel.outputs().all(|ty| per_word(ty) == 1);
    let cells = Vec::from_iter(
        kernel
            .outputs()
            .filter(|_| !is_direct)
            .map(|ty| (b.scratch(Memory::Shared, ty, padded(tiles.len)), ty)),
    );
    // Each invocation has all the loads of a transpose in flight at once.
    tile.each(tiles.len, staged.is_none(), &|task| {
        let number = if staged.is_some() { task } else { task % height * width + task / height };
        tile.at(number, |[position, row, column]| {
            let values = match &staged {
                Some(staged) => staged.element(position, row, column),
                None => shader.element(position, row, column),
            };
            for (output, value) in values.into_iter().enumerate() {
                match cells.get(output) {
                    Some(&(cells, _)) => b.store(cells, padded(number), value),
                    None => shader.store(output, position, value),
                }
            }
        })
    });
    if !is_direct {
        b.barrier();
        tile.each(tiles.len, false, &|number| {
            tile.at(number, |[position, ..]| {
                cells
                    .iter()
                    .enumerate()
                    .for_each(|(output, &(cells, ty))| tile.store(output, cells, ty, number, position))
            })
        });
    }
}

impl<'b> Tile<'b> {
    fn new(shader: Shader<'b>) -> Self {
        let (columns, shape) = (shader.extent(Kernel::COLUMNS), shader.arg(Arg::Shape));
        let [height, width] = [shape & 0xffff, shape >> 16].map(|side| shader.index(side));
        let positions = shader.first()..shader.first() + shader.index(shader.arg(Arg::Count));
        let (top, bottom) = (positions.start / columns, (positions.end - 1) / columns + 1);
        let is_one_row = (bottom - top).equals(1);
        let (left, right) = (
            is_one_row.select(positions.start - top * columns, 0),
            is_one_row.select(positions.end - top * columns, columns),
        );
        let (group, across) = (shader.index(shader.group_id()), (right - left + width - 1) / width);
        // A spare workgroup has no rows.
        let corner = [(top + group / across * height).min(bottom), left + group % across * width];
        let shape = [(bottom - corner[0]).min(height), (right - corner[1]).min(width)]
            .map(|side| side.cast(Type::U32));
        Self { shader, corner, shape, positions }
    }

    /// Shares the tile's elements among the invocations, and runs `task` with the number of each.
    fn each(&self, most: u32, is_unrolled: bool, task: &dyn Fn(Val<'b>)) {
        let (b, size, own) = (self.shader.b, self.shader.schedule.workgroup_size(), self.shader.local_id());
        let run = |round: Val<'b>| {
            b.when((own + round * size).lt(self.shape[0] * self.shape[1]), || task(own + round * size))
        };
        if is_unrolled {
            return (0..most / size).for_each(|round| run(own.like(round)));
        }
        b.count(LoopKind::Bounded, own.like(0)..own.like(most / size), &[], |round, _| {
            run(round);
            Vec::new()
        });
    }

    /// Calls `effects` with the position, the row and the column of an element, if the dispatch has it.
    fn at(&self, number: Val<'b>, effects: impl FnOnce([Val<'b>; 3])) {
        let (shader, width) = (self.shader, self.shape[1]);
        let [row, column] =
            [self.corner[0] + shader.index(number / width), self.corner[1] + shader.index(number % width)];
        let position = row * shader.extent(Kernel::COLUMNS) + column;
        shader.b.when(position.ge(self.positions.start) & position.lt(self.positions.end), || {
            effects([position, row, column])
        });
    }

    /// Stores an element from its cell. If a whole word of narrow elements is in the tile, the first of them
    /// stores it.
    fn store(&self, output: usize, cells: Access, ty: Type, number: Val<'b>, position: Val<'b>) {
        let (shader @ Shader { b, .. }, count) = (self.shader, per_word(ty));
        let alone = || shader.store(output, position, b.load(cells, ty, padded(number)));
        if count == 1 {
            return alone();
        }
        let (place, [height, width]) = (position.cast(Type::U32) & (count - 1), self.shape);
        let run = shader.index(width).equals(shader.extent(Kernel::COLUMNS)).select(height * width, width);
        let (offset, first) = (number % run, position - shader.index(place));
        let is_whole = offset.ge(place)
            & (offset - place + count).le(run)
            & first.ge(self.positions.start)
            & (first + count).le(self.positions.end);
        b.when(!is_whole, alone);
        b.when(is_whole & place.equals(0), || {
            shader.store_word(output, position, |k| b.load(cells, ty, padded(number + k)))
        });
    }
}
