//! The shader of a fold that reuses its operands, as a product of matrices does.
//!
//! The last two parallel axes make a matrix of totals. Its rows are called *lines* here and its columns
//! *places*, since the kernel has rows and columns of its own. A workgroup takes a square tile of that
//! matrix. It puts the values of both [`Sides`] for a few columns in workgroup memory, and each invocation
//! then adds those columns to a small square of totals in its registers.
//!
//! A dispatch is still a range of units. Its workgroups cover the tiles that hold any, load only what
//! those units would, and store only their totals.

use std::ops::{Add, Div, Mul, Range, Rem, Sub};

use super::shader::{Arg, Shader};
use crate::build::Val;
use crate::ir::{Access, LoopKind, Memory, Op, Type};
use crate::kernel::{Axes, Kernel, Variant};
use crate::schedule::sides::Sides;
use crate::target::Gpu;

/// Adds a range of columns to some totals.
type AddColumns<'f, 'b> = &'f dyn Fn(Range<Val<'b>>, &[Val<'b>]) -> Vec<Val<'b>>;

/// The side of an invocation's square.
const SQUARE: u32 = 4;
/// The totals of an invocation.
pub(super) const TOTALS: u32 = SQUARE * SQUARE;
/// The most columns in workgroup memory at once.
const MOST_DEPTH: u32 = 16;
/// The columns after which totals are set aside, so that no float passes through a long chain of sums.
const SPAN: u32 = 256;
/// The most bytes in a total, and the most operations in an element. An invocation has [`TOTALS`] copies of
/// each.
const MOST_BYTES: u32 = 8;
const MOST_SIZE: usize = 48;

/// How a fold is cut into tiles.
pub(super) struct Product {
    /// It is specialised, and has its axes.
    kernel: Kernel,
    /// The side of a tile.
    side: u32,
    /// The columns in workgroup memory at once.
    depth: u32,
}

/// The arithmetic that the host and the shader both do, to agree on the tiles of a dispatch.
trait Index:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Rem<Output = Self>
{
}
impl Index for u64 {}
impl Index for Val<'_> {}

/// The number of the row of tiles that holds a line. Lines and rows of tiles are counted through all the
/// matrices of a batch, and each matrix starts a new row of tiles.
fn tile_row<I: Index>(line: I, height: I, side: I, one: I) -> I {
    line / height * ((height + side - one) / side) + line % height / side
}

impl Product {
    /// The tiles of a variant, if it gains from them and they fit in shared memory beside the totals of an
    /// ordinary fold.
    pub fn of(variant: &Variant, workgroup_size: u32, gpu: &Gpu) -> Option<Self> {
        let kernel = (variant.kernel.axes.parallel >= 2 && !variant.kernel.folds.is_empty())
            .then(|| variant.specialised())?;
        let (side, total_bytes) = (SQUARE * workgroup_size.isqrt(), bytes(kernel.outputs()));
        let column_bytes =
            Self::sides(&kernel).map(|sides| (side + 1) * bytes(sides.types(0).chain(sides.types(1))))?;
        let room = gpu.shared_bytes.checked_sub(workgroup_size * total_bytes)? / column_bytes;
        let suits = total_bytes <= MOST_BYTES
            && kernel.element.size() <= MOST_SIZE
            && workgroup_size.ilog2().is_multiple_of(2);
        (suits && room > 0 && workgroup_size > 1).then(|| Self {
            kernel,
            side,
            depth: MOST_DEPTH.min(1 << room.ilog2()),
        })
    }

    fn sides(kernel: &Kernel) -> Option<Sides<'_>> {
        Sides::of(
            kernel,
            &vec![None; kernel.axes.rank()],
            [kernel.axes.parallel - 2, kernel.axes.parallel - 1],
        )
    }

    /// The arguments that are the height and the width of the matrix.
    fn extents(&self) -> [usize; 2] {
        [2, 1].map(|back| self.kernel.axes.extents[self.kernel.axes.parallel - back])
    }

    /// The least height and width of a launch that is tiled. A smaller matrix would leave most of a tile
    /// idle.
    fn least(&self) -> u32 {
        self.side / SQUARE
    }

    /// The totals in a tile, if a launch is tiled.
    pub fn tile_len(&self, arguments: &[u64]) -> Option<u64> {
        let is_tiled = self.extents().iter().all(|&extent| arguments[extent] >= self.least().into());
        (is_tiled && arguments[Kernel::COLUMNS] > 0).then_some(u64::from(self.side).pow(2))
    }

    /// The same test in a shader.
    pub fn applies<'b>(&self, shader: Shader<'b>) -> Val<'b> {
        let [height, width] = self.extents().map(|extent| shader.extent(extent));
        height.min(width).ge(self.least()) & shader.extent(Kernel::COLUMNS).gt(0)
    }

    /// The workgroups for some units of a tiled launch, whose rows have so many blocks.
    pub fn groups(&self, arguments: &[u64], units: &Range<u64>, blocks: u64) -> u64 {
        let ([height, width], side) = (self.extents().map(|extent| arguments[extent]), self.side.into());
        let [first, last] =
            [units.start, units.end - 1].map(|unit| tile_row(unit / blocks / width, height, side, 1));
        (last - first + 1) * width.div_ceil(side) * blocks
    }
}

/// In workgroup memory each value takes a word at least.
fn bytes(types: impl Iterator<Item = Type>) -> u32 {
    types.map(|ty| ty.bytes().max(4)).sum()
}

/// One workgroup.
struct Tile<'b> {
    shader: Shader<'b>,
    product: &'b Product,
    sides: Sides<'b>,
    /// The workgroup memory of each value of each side.
    memory: [Vec<(Access, Type)>; 2],
    /// Its first line, and its first place in a line.
    corner: [Val<'b>; 2],
    /// The lines and the places that its loads may be for.
    bounds: [[Val<'b>; 2]; 2],
}

pub(super) fn build<'b>(shader: Shader<'b>, product: &'b Product) {
    let (b, kernel, block_len) = (shader.b, &product.kernel, shader.schedule.tiling.block_len);
    let ([height, width], columns) =
        (product.extents().map(|extent| shader.extent(extent)), shader.extent(Kernel::COLUMNS));
    let (side, one, blocks) =
        (width.like(product.side), width.like(1), (columns + (block_len - 1)) >> block_len.ilog2());
    let units = [shader.first(), shader.first() + shader.index(shader.arg(Arg::Count)) - 1];
    let (rows, group, across) =
        (units.map(|unit| unit / blocks), shader.index(shader.group_id()), (width + side - 1) / side);
    let (lines, tile_rows) = (rows.map(|row| row / width), (height + side - 1) / side);
    let (number, block) = (tile_row(lines[0], height, side, one) + group / blocks / across, group % blocks);
    let (matrix, top) = (number / tile_rows, number % tile_rows * side);
    let within = |own: [Val<'b>; 2], is_partial: Val<'b>, last: Val<'b>| {
        [is_partial.select(own[0], 0), is_partial.select(own[1], last)]
    };
    let sides = Product::sides(kernel).expect("it is a product");
    let memory = [0, 1].map(|k| {
        Vec::from_iter(
            sides.types(k).map(|ty| (b.scratch(Memory::Shared, ty, product.depth * (product.side + 1)), ty)),
        )
    });
    let tile = Tile {
        shader,
        product,
        sides,
        memory,
        corner: [matrix * height + top, group / blocks % across * side],
        bounds: [
            [lines[0], lines[1].min((matrix + 1) * height - 1)],
            within(rows.map(|row| row % width), lines[0].equals(lines[1]), width - 1),
        ],
    };
    let [least, most] = within(units.map(|unit| unit % blocks), rows[0].equals(rows[1]), blocks - 1);
    let first_column = block.max(least).min(most) * block_len;
    let totals = tile.fold(first_column, (columns - first_column).min(block_len).cast(Type::U32));
    for (k, total) in (0..).zip(totals.chunks(kernel.outputs().len())) {
        let [line, place] = [0, 1]
            .map(|side| tile.corner[side] + shader.index(tile.own(side, [k / SQUARE, k % SQUARE][side])));
        let unit = (line * width + place) * blocks + block;
        b.when(line.le(tile.bounds[0][1]) & place.lt(width) & unit.ge(units[0]) & unit.le(units[1]), || {
            let results =
                b.branch(blocks.equals(1), || kernel.finish(b, total, b.bool(false)), || total.to_vec());
            results.into_iter().enumerate().for_each(|(output, value)| shader.store(output, unit, value));
        });
    }
}

impl<'b> Tile<'b> {
    /// Where one of the invocation's lines (side 0) or places (side 1) is in the tile. Neighbouring
    /// invocations have neighbouring places, so their stores coalesce.
    fn own(&self, side: usize, k: u32) -> Val<'b> {
        let (id, count) = (self.shader.local_id(), self.product.side / SQUARE);
        [id / count, id % count][side] + k * count
    }

    /// The value of a coordinate operation at a line, a place and a column, or `None` for any other
    /// operation.
    fn locate(&self, op: Op, [line, place]: [Val<'b>; 2], column: Val<'b>) -> Option<Val<'b>> {
        let (shader, axes) = (self.shader, &self.product.kernel.axes);
        let [line, place] = [(line, self.bounds[0]), (place, self.bounds[1])]
            .map(|(at, [least, most])| at.max(least).min(most));
        let widen = |index: Val<'b>| index.cast(Type::U64).assume_at_most(shader.schedule.variant.most());
        let earlier =
            Axes { extents: axes.extents[..axes.parallel - 1].into(), parallel: axes.parallel - 1, minor: 0 };
        Some(widen(match op {
            Op::Column => column,
            Op::Coord(axis) if usize::from(axis) == earlier.parallel => place,
            Op::Coord(axis) => [axes, &earlier][usize::from(usize::from(axis) < earlier.parallel)]
                .coordinate(axis.into(), [line, column], |extent| shader.extent(extent)),
            _ => return None,
        }))
    }

    /// The totals of the invocation's square over `len` columns.
    fn fold(&self, first_column: Val<'b>, len: Val<'b>) -> Vec<Val<'b>> {
        let (b, kernel, depth) = (self.shader.b, &self.product.kernel, self.product.depth);
        let identity = kernel.identity(b).expect("it commutes");
        let by_steps = |range: Range<Val<'b>>, step: u32, each: AddColumns<'_, 'b>| {
            let next = |state: &[Val<'b>]| {
                [vec![state[0] + step], each(state[0]..range.end.min(state[0] + step), &state[1..])].concat()
            };
            b.repeat(
                &[vec![range.start], identity.repeat(TOTALS as usize)].concat(),
                |state| state[0].lt(range.end),
                next,
            )
            .split_off(1)
        };
        let span = |columns| {
            by_steps(columns, depth, &|run, totals| {
                (0..2).for_each(|side| self.stage(side, first_column, run.clone()));
                b.barrier();
                let totals =
                    b.count(LoopKind::Bounded, len.like(0)..run.end - run.start, totals, |k, totals| {
                        self.absorb(k, totals, first_column)
                    });
                b.barrier();
                totals
            })
        };
        if !kernel.rounds() {
            return span(len.like(0)..len);
        }
        by_steps(len.like(0)..len, SPAN, &|columns, totals| {
            let pairs = span(columns);
            totals
                .chunks(identity.len())
                .zip(pairs.chunks(identity.len()))
                .flat_map(|(all, own)| kernel.combine(b, all, own))
                .collect()
        })
    }

    /// Puts the values of a side for a run of columns in workgroup memory. Neighbouring invocations load neighbours.
    fn stage(&self, side: usize, first_column: Val<'b>, run: Range<Val<'b>>) {
        let (shader, &Product { side: len, depth, .. }) = (self.shader, self.product);
        for first in (0..len * depth).step_by(shader.schedule.workgroup_size() as usize) {
            let cell = (shader.local_id() + first) % (len * depth);
            let (own, k) = if self.sides.lies_along(side) {
                (cell % len, cell / len)
            } else {
                (cell / depth, cell % depth)
            };
            let (mut at, column) =
                (self.corner, first_column + shader.index((run.start + k).min(run.end - 1)));
            at[side] = at[side] + shader.index(own);
            let values = self.sides.values(side, shader.b, |op| self.locate(op, at, column));
            shader.b.when((shader.local_id() + first).lt(len * depth), || {
                self.memory[side]
                    .iter()
                    .zip(values)
                    .for_each(|(&(access, _), value)| shader.b.store(access, k * (len + 1) + own, value))
            });
        }
    }

    /// Adds column `k` of the run to the totals.
    fn absorb(&self, k: Val<'b>, totals: &[Val<'b>], any_column: Val<'b>) -> Vec<Val<'b>> {
        let [left, right] = [0, 1].map(|side| {
            let values = |own| {
                Vec::from_iter(self.memory[side].iter().map(|&(access, ty)| {
                    self.shader.b.load(access, ty, k * (self.product.side + 1) + self.own(side, own))
                }))
            };
            Vec::from_iter((0..SQUARE).map(values))
        });
        let pairs = left.iter().flat_map(|left| right.iter().map(move |right| [&left[..], &right[..]]));
        let absorb = |(sides, total)| {
            self.sides.absorb(total, sides, true, |op| self.locate(op, self.corner, any_column))
        };
        pairs.zip(totals.chunks(self.product.kernel.outputs().len())).flat_map(absorb).collect()
    }
}
