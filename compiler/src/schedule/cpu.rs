//! The loops of a kernel on a CPU.
//!
//! The function takes a range of *units*, so that threads can share the work in any way without
//! changing a result. A unit is a position, or for a fold one block of one row or tile. Faults are keyed
//! by their distance from the first position of the range, which so must hold fewer than 2^32.

mod panels;
mod spread;
mod tiles;

use std::ops::Range;

use crate::build::{Builder, Val};
use crate::ir::{Access, Func, LoopKind, Memory, Op, Stage, Type};
use crate::kernel::{Interior, Kernel, Place, Size, Spread, Variant};
use crate::target::{Isa, Target};
use panels::Panels;

/// The most accumulators that a fold keeps for each column.
const MOST_STRANDS: u32 = 64;

/// Blocks shorter than this are folded faster in order than by a tree of strands.
const SHORT_BLOCK: u32 = 24;

/// Up to this cost, a scan has a copy of its step for the start of a row, to keep a branch out of its loop.
const PEELED_COST: usize = 64;

/// Which emitter translates a kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Emitter {
    /// It runs anything anywhere, and picks better instructions for plain scalar code.
    Cranelift,
    /// It has full-width vectors, and keeps carries in the flags.
    X86,
}

/// The emitter that makes the faster code of a legal kernel. The vectoriser has weighed the costs
/// of vectors already, so any that it kept are worth having.
pub fn emitter(lowered: &Func, isa: Isa) -> Emitter {
    let has_carries =
        lowered.any(|inst| matches!(inst.op, Op::MulAddHigh | Op::CarryOut | Op::BorrowOut | Op::DivWide));
    let has_atomics = lowered.any(|inst| matches!(inst.op, Op::Atomic(..)));
    if isa >= Isa::Avx2 && !has_atomics && (lowered.lanes() > 1 || has_carries) {
        Emitter::X86
    } else {
        Emitter::Cranelift
    }
}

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

/// What a variant is to be lowered for. Only Cranelift has atomics, and beside them vectors gain nothing.
pub fn target_of(variant: &Variant, target: &Target) -> Target {
    match variant.kernel.spread {
        Some(Spread::Atomic) => Target::cpu(target.isa().min(Isa::Baseline)),
        _ => target.clone(),
    }
}

/// The function of `(start, end)` that runs those units, with folds in blocks of `block_len`.
pub fn schedule(variant: &Variant, block_len: u64, target: &Target) -> (Func, Units) {
    let (b, kernel) = (&Builder::new(Stage::Scheduled), &variant.specialised());
    let units = b.param(Type::U64)..b.param(Type::U64);
    let (columns, interiors) = (variant.extent(b, Kernel::COLUMNS), &kernel.interiors());
    let loops = Loops { b, kernel, interiors, most: variant.most(), columns, origin: units.start };
    let kind = if let Some(spread) = kernel.spread {
        loops.spread(spread, units, variant, strands(kernel, target));
        Units::Spread(Size::BlockLen.of(kernel))
    } else if !kernel.folds.is_empty() {
        let panels = Panels::of(kernel, target);
        let is_tiled = panels.map_or(b.bool(false), |panels| panels.applies(loops, variant));
        if let Some(panels) = panels {
            b.when(is_tiled, || {
                loops.fold_by_panels(units.clone(), panels, variant, block_len, target.isa())
            });
        }
        b.when(!is_tiled, || loops.fold(units, block_len, strands(kernel, target)));
        Units::Blocks(block_len, panels)
    } else {
        if kernel.is_worth_tiling() {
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

/// How many accumulators hide the latency of a combiner without spilling: a few registers' worth.
fn strands(kernel: &Kernel, target: &Target) -> u32 {
    let vector_bits = 8 * target.isa().vector_bytes();
    let insts = kernel.element.insts.values();
    let data =
        insts.filter(|inst| inst.ty != Type::U64 || matches!(inst.op, Op::Load(_))).map(|inst| inst.ty);
    let widest = data.chain(kernel.outputs()).map(Type::bytes).max().unwrap_or(1) * 8;
    let is_heavy = kernel.outputs().len() > 2 || kernel.element.any(|inst| matches!(inst.op, Op::Math(_)));
    let registers = if is_heavy { 2 } else { 4 };
    if widest > 64 { 1 } else { (registers * vector_bits / widest).clamp(1, MOST_STRANDS) }
}

#[derive(Clone, Copy)]
struct Loops<'b> {
    b: &'b Builder,
    kernel: &'b Kernel,
    interiors: &'b [Interior],
    most: u64,
    columns: Val<'b>,
    /// The position whose key is 0.
    origin: Val<'b>,
}

impl<'b> Loops<'b> {
    fn each(self, range: Range<Val<'b>>, effects: impl FnOnce(Val<'b>)) {
        self.b.count(LoopKind::Independent, range, &[], |index, _| {
            effects(index);
            Vec::new()
        });
    }

    fn in_turn(self, range: Range<Val<'b>>, effects: impl FnOnce(Val<'b>)) {
        self.b.count(LoopKind::Bounded, range, &[], |index, _| {
            effects(index);
            Vec::new()
        });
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
        let operands = values.split_off(self.kernel.stored);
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

    /// Runs the whole kernel up to the next stretch of an interior, then that, and so on.
    fn map(self, row: Val<'b>, columns: Range<Val<'b>>) {
        let run = |loops: Self, columns| loops.each(columns, |column| _ = loops.visit(row, column));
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

    fn fold(mut self, units: Range<Val<'b>>, block_len: u64, strands: u32) {
        let (b, kernel, columns) = (self.b, self.kernel, self.columns);
        let blocks = ((columns + (block_len - 1)) / block_len).max(1);
        let (row, first) = (units.start / blocks, units.start % blocks * block_len);
        self.origin = row * columns + first;
        b.count(LoopKind::Bounded, units, &[row, first], |unit, state| {
            let (row, first) = (state[0], state[1]);
            let block = first..columns.min(first + block_len);
            let (total, is_usable) = match kernel.identity(b) {
                Some(identity) => {
                    (self.fold_in_any_order(row, block.clone(), &identity, strands), b.bool(true))
                }
                None => self.fold_in_order(row, block.clone()),
            };
            let finished = || self.observe(&kernel.finish(b, &total, columns.equals(0)), row, block.end);
            self.store(
                kernel.stored,
                unit,
                &b.branch(blocks.equals(1) & is_usable, finished, || total.clone()),
            );
            let ends_row = block.end.equals(columns);
            vec![row + ends_row.cast(Type::U64), (!ends_row).select(block.end, 0)]
        });
    }

    fn fold_in_any_order(
        self,
        row: Val<'b>,
        block: Range<Val<'b>>,
        identity: &[Val<'b>],
        strands: u32,
    ) -> Vec<Val<'b>> {
        let total = |loops: Self| {
            let absorb =
                |column, total: &[Val<'b>]| self.kernel.combine(self.b, total, &loops.visit(row, column).0);
            loops.fold_in_strands(block.clone(), identity, strands, &absorb)
        };
        let Some(interior) = self.interiors.first() else { return total(self) };
        let (inner, stretch) = self.inside(interior, row, block.clone());
        self.b.branch(
            (stretch.end - stretch.start).equals(block.end - block.start),
            || total(inner),
            || total(self),
        )
    }

    /// Strand `k` folds every `strands`-th element from the `k`-th on, so the strands are lanes.
    fn fold_in_strands(
        self,
        block: Range<Val<'b>>,
        identity: &[Val<'b>],
        strands: u32,
        absorb: &dyn Fn(Val<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let (b, kernel, zero) = (self.b, self.kernel, block.start.like(0));
        if strands == 1 {
            return b.count(LoopKind::Bounded, block, identity, absorb);
        }
        let up_to = |end: u32| zero..zero.like(end);
        let len = block.end - block.start;
        let left_over = len & (strands - 1);
        let rest = block.end - left_over;
        let in_strands = || {
            let cells: Vec<Access> = identity.iter().map(|x| b.packed_scratch(x.ty(), strands)).collect();
            let get =
                |k| Vec::from_iter(cells.iter().zip(identity).map(|(&cell, x)| b.load(cell, x.ty(), k)));
            let put =
                |k, total: &[Val<'b>]| cells.iter().zip(total).for_each(|(&cell, &x)| b.store(cell, k, x));
            self.each(up_to(strands), |strand| {
                let step = |state: &[Val<'b>]| {
                    [vec![state[0] + strands], absorb(state[0] + strand, &state[1..])].concat()
                };
                put(
                    strand,
                    &b.repeat(&[&[block.start], identity].concat(), |state| state[0].lt(rest), step)[1..],
                );
            });
            self.each(zero..left_over, |strand| put(strand, &absorb(rest + strand, &get(strand))));
            for half in (0..strands.ilog2()).rev().map(|k| 1 << k) {
                self.each(up_to(half), |k| put(k, &kernel.combine(b, &get(k), &get(k + half))));
            }
            get(zero)
        };
        b.branch(
            len.lt(SHORT_BLOCK),
            || b.count(LoopKind::Bounded, block.clone(), identity, absorb),
            in_strands,
        )
    }

    /// Also gives whether the total may be handed to the combiner.
    fn fold_in_order(self, row: Val<'b>, block: Range<Val<'b>>) -> (Vec<Val<'b>>, Val<'b>) {
        let (b, kernel, first) = (self.b, self.kernel, block.start);
        // Only a loop can be led astray by the value that stands in for a fault.
        let usable = |is_sound| if kernel.combiner_loops() { is_sound } else { b.bool(true) };
        // Nothing is combined with the operands of the leading column.
        let (mut init, leading) = match kernel.is_running() {
            true => (kernel.element(b, self.place(row, first))[..kernel.stored].to_vec(), first.like(0)),
            false => (kernel.outputs().skip(kernel.stored).map(|ty| b.int(ty, 0)).collect(), first),
        };
        init.push(b.bool(true));
        let step = |column, is_leading: Val<'b>, state: &[Val<'b>]| {
            let (total, was_sound) = (&state[..state.len() - 1], state[state.len() - 1]);
            let (operands, is_sound) = self.visit(row, column);
            let is_sound = usable(was_sound & is_sound);
            let combined = || {
                let total = kernel.combine(b, total, &operands);
                [self.observe(&total, row, column), vec![usable(self.are_sound(&total))]].concat()
            };
            let next = b.branch(!is_leading & is_sound, combined, || [&operands[..], &[is_sound]].concat());
            if kernel.is_running() {
                self.store(0, self.place(row, column).position, &next[..kernel.stored]);
            }
            next
        };
        let mut last = if kernel.is_running() && kernel.cost() <= PEELED_COST {
            let init = b.branch(first.equals(0), || step(first, b.bool(true), &init), || init.clone());
            b.count(LoopKind::Bounded, first.max(1)..block.end, &init, |column, state| {
                step(column, b.bool(false), state)
            })
        } else {
            b.count(LoopKind::Bounded, block, &init, |column, state| {
                step(column, column.equals(leading), state)
            })
        };
        let is_sound = last.pop().expect("the flag is the last state");
        (last, usable(is_sound))
    }
}
