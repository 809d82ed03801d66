//! The loops of the folds that are better run across their rows than along them.
//!
//! The rows are seen as a matrix, and a unit is one block of the columns of a tile of that. The
//! totals of a tile wait in scratch space, and vector lanes run across its width.

use std::ops::Range;

use super::Loops;
use super::batch::Cells;
use crate::build::Val;
use crate::ir::{LoopKind, Op, Type};
use crate::kernel::{Contraction, Fold, Kernel, Variant};
use crate::target::{Isa, Target};

/// The narrowest matrix that fills enough lanes.
const LEAST_WIDTH: u64 = 4;
/// The columns that a sweep takes while a total is in a register.
const SWEPT_COLUMNS: u32 = 16;
/// The columns of a sweep, and of a contraction, after which totals that round are set aside.
const SPANS: [u32; 2] = [128, 2048];

/// How a fold is cut into tiles.
#[derive(Debug, Clone, Copy)]
pub struct Panels {
    /// The argument that is the width of the matrix.
    width: usize,
    /// The height and the width of a tile.
    tile: [u64; 2],
    /// In a contraction, the same for the part of a tile whose totals are in registers.
    registers: [u64; 2],
}

fn bytes(types: impl Iterator<Item = Type>) -> u64 {
    u64::from(types.map(Type::bytes).sum::<u32>().next_power_of_two())
}

impl Panels {
    /// The tiles of a specialised kernel, if it gains from any.
    pub fn of(kernel: &Kernel, target: &Target) -> Option<Self> {
        if kernel.is_nested() {
            return None;
        }
        let (isa, total_bytes) = (target.isa(), bytes(kernel.outputs()));
        let Some(Contraction { width, .. }) = kernel.contraction() else {
            let tile = [1, (2048 / total_bytes).max(LEAST_WIDTH)];
            return kernel.folds_across_memory().then_some(Self {
                width: Kernel::ROWS,
                tile,
                registers: [1; 2],
            });
        };
        // Two registers a row, and a few left for the operands.
        let lanes = (2 * u64::from(isa.vector_bytes()) / total_bytes).clamp(4, 32);
        let rows = if kernel.element.size() > 64 { 2 } else { u64::from(isa.registers()) * 3 / 8 };
        Some(Self {
            width,
            tile: [(768 / total_bytes.max(4)).next_multiple_of(rows), 128],
            registers: [rows, lanes],
        })
    }

    /// The number of tiles, unless the rows make no whole matrix or are better run as any fold's.
    pub fn count(&self, arguments: &[u64]) -> Option<u64> {
        let (rows, width) = (arguments[Kernel::ROWS], arguments[self.width]);
        (width >= LEAST_WIDTH && rows.is_multiple_of(width) && arguments[Kernel::COLUMNS] > 0)
            .then(|| (rows / width).div_ceil(self.tile[0]) * width.div_ceil(self.tile[1]))
    }

    /// The same test in a kernel.
    pub(super) fn applies<'b>(&self, loops: Loops<'b>, variant: &Variant) -> Val<'b> {
        let [rows, width] = [Kernel::ROWS, self.width].map(|extent| variant.extent(loops.b, extent));
        width.ge(LEAST_WIDTH) & (rows % width.max(LEAST_WIDTH)).equals(0) & loops.columns.gt(0)
    }
}

/// One unit.
struct Tile<'b> {
    loops: Loops<'b>,
    panels: Panels,
    /// Its first row and column in the matrix.
    corner: [Val<'b>; 2],
    size: [Val<'b>; 2],
    totals: Cells<'b>,
}

fn up_to(end: Val) -> Range<Val> {
    end.like(0)..end
}

fn div_ceil(x: Val, divisor: u64) -> Val {
    (x + (divisor - 1)) / divisor
}

impl<'b> Loops<'b> {
    pub(super) fn fold_by_panels(self, units: Range<Val<'b>>, panels: Panels, variant: &Variant) {
        let (Self { b, kernel, block_len, .. }, [most_height, most_width]) = (self, panels.tile);
        let width = variant.extent(b, panels.width);
        let (height, blocks) = (variant.extent(b, Kernel::ROWS) / width, div_ceil(self.columns, block_len));
        self.in_turn(units, |unit| {
            let (number, block, across) = (unit / blocks, unit % blocks, div_ceil(width, most_width));
            let [top, left] = [number / across * most_height, number % across * most_width];
            let tile = Tile {
                loops: self,
                panels,
                corner: [top, left],
                size: [(height - top).min(most_height), (width - left).min(most_width)],
                totals: Cells::new(b, kernel.outputs(), most_height * most_width),
            };
            let columns = block * block_len..self.columns.min((block + 1) * block_len);
            match kernel.contraction() {
                None => tile.by_spans(columns, SPANS[0], |span| tile.sweep(span)),
                Some(contraction) => {
                    tile.by_spans(columns, SPANS[1], |span| tile.contract(&contraction, span))
                }
            }
            self.in_turn(up_to(tile.size[0]), |i| {
                let (row, total) = ((top + i) * width + left, |j| tile.totals.get(i * most_width + j));
                b.when(blocks.equals(1), || {
                    self.each(up_to(tile.size[1]), |j| {
                        self.store(0, row + j, &kernel.finish(b, &total(j), b.bool(false)))
                    });
                });
                b.when(blocks.differs(1), || {
                    self.in_turn(up_to(tile.size[1]), |j| {
                        self.store(0, (row + j) * blocks + block, &total(j))
                    });
                });
            });
        });
    }
}

impl<'b> Tile<'b> {
    /// Has `fold` find the totals of a block. If they round, it does so for each span of `len`
    /// columns, and the totals of the spans are combined: a [cascade](super::cascade) in scratch space.
    fn by_spans(&self, block: Range<Val<'b>>, len: u32, fold: impl FnOnce(Range<Val<'b>>)) {
        let (loops @ Loops { b, kernel, .. }, [height, pitch]) = (self.loops, self.panels.tile);
        if !kernel.rounds() {
            return fold(block);
        }
        let (earlier, cells) = (
            Cells::new(b, kernel.outputs(), height * pitch),
            up_to((self.size[0] - 1) * pitch + self.size[1]),
        );
        loops.by_steps(block.clone(), len, &[], |first, _| {
            let has_earlier = first.differs(block.start);
            b.when(has_earlier, || {
                loops.each(cells.clone(), |cell| earlier.put(cell, &self.totals.get(cell)))
            });
            fold(first..block.end.min(first + len));
            b.when(has_earlier, || {
                loops.each(cells.clone(), |cell| {
                    self.totals.put(cell, &kernel.combine(b, &earlier.get(cell), &self.totals.get(cell)))
                })
            });
            Vec::new()
        });
    }

    /// Takes a few whole columns at a time, since a column is what lies side by side in memory.
    fn sweep(&self, span: Range<Val<'b>>) {
        let (loops, rows) = (self.loops, up_to(self.size[1]));
        let element = |j: Val<'b>, column| loops.visit(self.corner[1] + j, column).0;
        loops.each(rows.clone(), |j| self.totals.put(j, &element(j, span.start)));
        loops.by_steps(span.start + 1..span.end, SWEPT_COLUMNS, &[], |first, _| {
            let columns = first..span.end.min(first + SWEPT_COLUMNS);
            loops.each(rows, |j| {
                let absorb =
                    |column, total: &[Val<'b>]| loops.kernel.combine(loops.b, total, &element(j, column));
                self.totals.put(j, &loops.b.count(LoopKind::Bounded, columns, &self.totals.get(j), absorb));
            });
            Vec::new()
        });
    }

    /// Goto's method. The right values of a run of columns are packed once, in panels that stay in
    /// the second cache. Each strip of left values meets them all while it is in the first.
    fn contract(&self, contraction: &Contraction, span: Range<Val<'b>>) {
        let (loops, kernel, [rows, lanes], pitch) =
            (self.loops, self.loops.kernel, self.panels.registers, self.panels.tile[1]);
        let types = |side: usize| contraction.sides[side].iter().map(|&value| kernel.element.ty(value));
        let most_depth = 1024 / bytes(types(0)).max(bytes(types(1))).max(4);
        let [left, right] =
            [0, 1].map(|side| Cells::new(loops.b, types(side), [rows, pitch][side] * most_depth));
        let [strips, panels] = [div_ceil(self.size[0], rows), div_ceil(self.size[1], lanes)];
        let (identity, constant) = (kernel.identity(loops.b).expect("it commutes"), |x: u64| strips.like(x));
        loops.each(up_to(strips * (rows * pitch)), |cell| self.totals.put(cell, &identity));
        loops.in_turn(up_to(div_ceil(span.end - span.start, most_depth)), |run| {
            let first = span.start + run * most_depth;
            let depth = (span.end - first).min(most_depth);
            let side = |side: usize, outer: Val<'b>, k: Val<'b>| {
                let [outer, column] =
                    [self.corner[side] + outer, first + k].map(|x| x.assume_at_most(loops.most));
                contraction.side(kernel, side, outer, column)
            };
            // Past an edge, the last row or column is repeated.
            loops.in_turn(up_to(depth), |k| {
                let pack = |panel: Val<'b>, lane, j| {
                    right.put((panel * most_depth + k) * lanes + lane, &side(1, j, k))
                };
                let whole = self.size[1] / lanes;
                loops.in_turn(up_to(whole), |panel| {
                    loops.each(up_to(constant(lanes)), |lane| pack(panel, lane, panel * lanes + lane));
                });
                loops.in_turn(whole..panels, |panel| {
                    loops.in_turn(up_to(constant(lanes)), |lane| {
                        pack(panel, lane, (panel * lanes + lane).min(self.size[1] - 1))
                    });
                });
            });
            loops.in_turn(up_to(strips), |strip| {
                loops.in_turn(up_to(constant(rows)), |row| {
                    let i = (strip * rows + row).min(self.size[0] - 1);
                    loops.each(up_to(depth), |k| left.put(row * most_depth + k, &side(0, i, k)));
                });
                loops.in_turn(up_to(panels), |panel| {
                    loops.each(up_to(constant(lanes)), |lane| {
                        let step = |k: Val<'b>, totals: &[Val<'b>]| {
                            let right = right.get((panel * most_depth + k) * lanes + lane);
                            let absorb = |(row, total): (u64, &[Val<'b>])| {
                                let operands =
                                    contraction.operands(kernel, [&left.get(k + row * most_depth), &right]);
                                self.absorb(total, &operands)
                            };
                            (0..).zip(totals.chunks(identity.len())).flat_map(absorb).collect()
                        };
                        let sums = loops.b.count(
                            LoopKind::Bounded,
                            up_to(depth),
                            &identity.repeat(rows as usize),
                            step,
                        );
                        for (row, sum) in (0..).zip(sums.chunks(identity.len())) {
                            let cell = strip * (rows * pitch) + panel * lanes + lane + row * pitch;
                            self.totals.put(cell, &kernel.combine(loops.b, &self.totals.get(cell), sum));
                        }
                    });
                });
            });
        });
    }

    /// A sum of products of floats is fused, where that is one instruction.
    fn absorb(&self, total: &[Val<'b>], operands: &[Val<'b>]) -> Vec<Val<'b>> {
        let kernel = self.loops.kernel;
        let is_sum = Fold::operations(&kernel.folds[0].combine).is_some_and(|ops| ops == [Op::Add]);
        match (total, operands) {
            (&[sum], &[product])
                if is_sum
                    && self.loops.isa >= Isa::Avx2
                    && sum.ty().is_float()
                    && product.op() == Op::Mul =>
            {
                vec![product.arg(0).mul_add(product.arg(1), sum)]
            }
            _ => kernel.combine(self.loops.b, total, operands),
        }
    }
}
