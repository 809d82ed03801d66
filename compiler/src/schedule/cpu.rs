//! The loops of a kernel on a CPU.
//!
//! The function takes a range of *units*, so that threads can share the work in any way without
//! changing a result. A unit is a position, or for a fold one block of one row or tile. Faults are keyed
//! by their distance from the first position of the range, which so must hold fewer than 2^32.

mod batch;
mod cascade;
mod emitters;
mod fold;
mod panels;
mod short;
mod spread;
mod strands;
mod tiles;
mod tree;

use std::ops::Range;

use crate::build::{Builder, Val};
use crate::ir::{Access, Func, LoopKind, Memory, Stage, Type};
use crate::kernel::{Interior, Kernel, Place, Rows, Size, Variant};
use crate::target::{Isa, Target};
pub use emitters::{Emitter, emitter, target_of};
use panels::Panels;
pub use short::ShortRows;
use strands::Strands;

/// What the units of a kernel are.
#[derive(Debug, Clone, Copy)]
pub enum Units {
    /// Its positions.
    Positions,
    /// The blocks of its rows, of this length; or those of its panels, if they suit the launch.
    Blocks(u64, Option<Panels>),
    /// The blocks of its one row, whose length is this argument.
    Spread(usize),
}

impl Units {
    /// Their number in a launch, and the most positions in one.
    #[inline]
    pub fn count(self, arguments: &[u64]) -> (u64, u64) {
        let (rows, columns) = (arguments[Kernel::ROWS], arguments[Kernel::COLUMNS]);
        let (block_len, tiles) = match self {
            Units::Positions => return (rows * columns, 1),
            Units::Blocks(len, panels) => {
                (len, panels.and_then(|panels| panels.count(arguments)).unwrap_or(rows))
            }
            Units::Spread(argument) => (arguments[argument], 1),
        };
        (tiles * columns.div_ceil(block_len).max(1), rows.div_ceil(tiles) * columns.clamp(1, block_len))
    }
}

/// The length of the blocks that a kernel folds, if it may be up to `most`. A combiner with a loop
/// takes a block in one chain, which must be short if it rounds.
pub fn block_len(kernel: &Kernel, most: u64) -> u64 {
    if kernel.rounds() && kernel.combiner_loops() { most.min(cascade::CHAIN.into()) } else { most }
}

/// The function of `(start, end)` that runs those units, with folds in blocks of `block_len`.
pub fn schedule(variant: &Variant, block_len: u64, target: &Target) -> (Func, Units) {
    let (b, kernel) = (&Builder::new(Stage::Scheduled), &variant.specialised());
    let units = b.param(Type::U64)..b.param(Type::U64);
    let (columns, interiors) = (variant.extent(b, Kernel::COLUMNS), &kernel.interiors());
    let (isa, most, origin) = (target.isa(), variant.most(), units.start);
    let loops = Loops { b, kernel, interiors, isa, block_len, most, columns, origin };
    let is_short = variant.assumptions.rows != Rows::Any;
    let kind = if let Some(spread) = kernel.spread {
        loops.spread(spread, units, variant, Strands::of(kernel, target));
        Units::Spread(Size::BlockLen.of(kernel))
    } else if !kernel.folds.is_empty() {
        let panels = Panels::of(kernel, target).filter(|_| !is_short || kernel.contraction().is_some());
        let is_tiled = panels.map_or(b.bool(false), |panels| panels.applies(loops, variant));
        if let Some(panels) = panels {
            b.when(is_tiled, || loops.fold_by_panels(units.clone(), panels, variant));
        }
        b.when(!is_tiled, || match is_short {
            true => loops.fold_short_rows(units),
            false => loops.fold(units, Strands::of(kernel, target)),
        });
        Units::Blocks(block_len, panels)
    } else {
        if is_short {
            loops.map_short_rows(units);
        } else if kernel.is_worth_tiling() {
            loops.map_by_tiles(units, variant.extent(b, Kernel::ROWS));
        } else if kernel.needs_rows() {
            loops.map_by_rows(units);
        } else {
            loops.map(b.int(Type::U64, 0), units);
        }
        Units::Positions
    };
    (b.finish(&[]), kind)
}

#[derive(Clone, Copy)]
struct Loops<'b> {
    b: &'b Builder,
    kernel: &'b Kernel,
    interiors: &'b [Interior],
    isa: Isa,
    block_len: u64,
    most: u64,
    columns: Val<'b>,
    /// The position whose key is 0.
    origin: Val<'b>,
}

impl<'b> Loops<'b> {
    fn for_each(self, kind: LoopKind, range: Range<Val<'b>>, effects: impl FnOnce(Val<'b>)) {
        self.b.count(kind, range, &[], |index, _| {
            effects(index);
            Vec::new()
        });
    }

    fn each(self, range: Range<Val<'b>>, effects: impl FnOnce(Val<'b>)) {
        self.for_each(LoopKind::Independent, range, effects);
    }

    /// The effects must read nothing that they write. No input of a kernel is one of its outputs.
    fn fill(self, range: Range<Val<'b>>, effects: impl FnOnce(Val<'b>)) {
        self.for_each(LoopKind::Repeatable, range, effects);
    }

    fn in_turn(self, range: Range<Val<'b>>, effects: impl FnOnce(Val<'b>)) {
        self.for_each(LoopKind::Bounded, range, effects);
    }

    /// Applies `step` to a state for every `len`-th column.
    fn by_steps(
        self,
        columns: Range<Val<'b>>,
        len: u32,
        init: &[Val<'b>],
        step: impl FnOnce(Val<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let next = |state: &[Val<'b>]| [vec![state[0] + len], step(state[0], &state[1..])].concat();
        self.b.repeat(&[&[columns.start], init].concat(), |state| state[0].lt(columns.end), next).split_off(1)
    }

    fn key(self, row: Val<'b>, column: Val<'b>) -> Val<'b> {
        (row * self.columns - self.origin + column).cast(Type::U32)
    }

    fn observe(self, values: &[Val<'b>], row: Val<'b>, column: Val<'b>) -> Vec<Val<'b>> {
        values.iter().map(|value| value.observe(self.key(row, column))).collect()
    }

    fn store(self, first_output: usize, index: Val<'b>, values: &[Val<'b>]) {
        for (output, &value) in (first_output as u32..).zip(values) {
            self.b.store(Access::of(Memory::Output(output), value.ty()), index, value);
        }
    }

    fn place(self, row: Val<'b>, column: Val<'b>) -> Place<'b> {
        let [position, row, column] =
            [row * self.columns + column, row, column].map(|x| x.assume_at_most(self.most));
        Place { position, row, column }
    }

    /// Computes an element and stores what is to be stored. Gives the operands of the folds, and
    /// whether they are free of faults.
    fn visit(self, row: Val<'b>, column: Val<'b>) -> (Vec<Val<'b>>, Val<'b>) {
        let place @ Place { position, row, column } = self.place(row, column);
        let element = self.kernel.element(self.b, place);
        let mut values = self.observe(&element, row, column);
        let operands = values.split_off(self.kernel.first_operand());
        if !self.kernel.is_running() {
            self.store(0, position, &values);
        }
        (operands, self.are_sound(&element))
    }

    fn are_sound(self, values: &[Val<'b>]) -> Val<'b> {
        values.iter().fold(self.b.bool(true), |sound, value| sound & value.is_sound())
    }

    /// Calls `effects` with each row that has some of these positions, and their columns.
    fn by_rows(self, Range { start, end }: Range<Val<'b>>, effects: impl FnOnce(Val<'b>, Range<Val<'b>>)) {
        let is_left = |state: &[Val<'b>]| (state[0] * self.columns).lt(end);
        self.b.repeat(&[start / self.columns, start % self.columns], is_left, |state| {
            let (row, first) = (state[0], state[1]);
            effects(row, first..self.columns.min(end - row * self.columns));
            vec![row + 1, row.like(0)]
        });
    }

    fn map_by_rows(self, positions: Range<Val<'b>>) {
        self.by_rows(positions, |row, columns| self.map(row, columns));
    }

    /// The loops of an interior, and the first of its stretches among some columns.
    fn inside(self, interior: &'b Interior, row: Val<'b>, columns: Range<Val<'b>>) -> (Self, Range<Val<'b>>) {
        (
            Self { kernel: &interior.kernel, ..self },
            interior.columns(columns, |column| self.place(row, column)),
        )
    }

    fn map(self, row: Val<'b>, columns: Range<Val<'b>>) {
        self.each_column(row, columns, |loops, column| _ = loops.visit(row, column));
    }

    /// Has the whole kernel run up to the next stretch of an interior, then that, and so on.
    fn each_column(self, row: Val<'b>, columns: Range<Val<'b>>, effects: impl Fn(Self, Val<'b>)) {
        let run = |loops: Self, columns| loops.fill(columns, |column| effects(loops, column));
        if self.interiors.is_empty() {
            return run(self, columns);
        }
        self.b.repeat(
            &[columns.start],
            |next| next[0].lt(columns.end),
            |next| {
                let stretches = Vec::from_iter(
                    self.interiors.iter().map(|inner| self.inside(inner, row, next[0]..columns.end)),
                );
                let start = |stretch: &Range<Val<'b>>| {
                    stretch.start.lt(stretch.end).select(stretch.start, columns.end)
                };
                let edge = stretches.iter().fold(columns.end, |edge, (_, stretch)| edge.min(start(stretch)));
                run(self, next[0]..edge);
                let after = stretches.iter().fold(edge, |from, (loops, stretch)| {
                    let end = start(stretch).equals(from).select(stretch.end.max(from), from);
                    run(*loops, from..end);
                    end
                });
                vec![after]
            },
        );
    }
}
