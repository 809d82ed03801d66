//! The builder that every loop nest uses.
//!
//! A [`Loops`] records the coordinates that the enclosing loops have fixed, and can compute, store and report
//! the faults of the element there. So a nest only has to choose the order of the loops.

use std::ops::Range;

use super::choice::Schedule;
use super::model::Model;
use crate::analysis::affine::{Affine, Stride, Strides};
use crate::build::{Builder, Val, inline};
use crate::ir::{Access, Inst, LoopKind, Memory, Op, Type};
use crate::kernel::{AxisSet, Form, Kernel, MOST_AXES};
use crate::target::Isa;

/// How far ahead a phase prefetches for the next band: about the size of one input in a band.
const PREFETCH_BYTES: u16 = 8192;

/// A place in a loop nest that is under construction.
#[derive(Clone, Copy)]
pub(super) struct Loops<'b> {
    pub b: &'b Builder,
    pub model: &'b Model<'b>,
    pub kernel: &'b Kernel,
    pub schedule: Schedule,
    /// The position that the keys of faults count from.
    pub origin: Val<'b>,
    /// The coordinates that the enclosing loops have fixed.
    pub coords: [Option<Val<'b>>; MOST_AXES],
}

/// `0..end`.
pub(super) fn up_to(end: Val) -> Range<Val> {
    end.like(0)..end
}

impl<'b> Loops<'b> {
    /// Outside all loops.
    pub fn new(b: &'b Builder, model: &'b Model, schedule: Schedule, origin: Val<'b>) -> Self {
        Self { b, model, kernel: model.kernel, schedule, origin, coords: [None; MOST_AXES] }
    }

    /// A constant index.
    pub fn index(self, number: u64) -> Val<'b> {
        self.b.bits(Type::U64, number)
    }

    /// The extent of an axis.
    pub fn extent(self, axis: usize) -> Val<'b> {
        self.model.variant.extent(self.b, self.kernel.axes.extents[axis])
    }

    pub fn columns(self) -> Val<'b> {
        self.model.variant.extent(self.b, Kernel::COLUMNS)
    }

    /// The same place, at a coordinate along one more axis.
    pub fn at(mut self, axis: usize, coordinate: Val<'b>) -> Self {
        let most = self.model.extents[axis].map_or(self.model.variant.most(), |extent| extent - 1);
        self.coords[axis] = Some(coordinate.assume_at_most(most));
        self
    }

    /// The same place, at each coordinate along some axes of constant extent, in row-major order.
    pub fn copies(self, axes: AxisSet) -> Vec<Self> {
        axes.iter().fold(vec![self], |copies, axis| {
            let extent = self.model.extents[axis].expect("an unrolled axis has a constant extent");
            copies
                .into_iter()
                .flat_map(|copy| (0..extent).map(move |k| copy.at(axis, self.index(k))))
                .collect()
        })
    }

    /// The row-major index among some axes, if all their coordinates are fixed.
    pub fn linear(self, axes: impl IntoIterator<Item = usize>) -> Option<Val<'b>> {
        let step = |index: Val<'b>, axis| Some(index * self.extent(axis) + self.coords[axis]?);
        let index = axes.into_iter().try_fold(self.index(0), step)?;
        Some(index.assume_at_most(self.model.variant.most()))
    }

    /// The row. Every parallel coordinate must be fixed.
    pub fn row(self) -> Val<'b> {
        self.linear(0..self.kernel.axes.parallel).expect("the loops have fixed the row")
    }

    /// The column. Every inner coordinate must be fixed.
    pub fn column(self) -> Val<'b> {
        self.linear(self.kernel.axes.inner()).expect("the loops have fixed the column")
    }

    /// The position of a column of the row.
    pub fn position(self, column: Val<'b>) -> Val<'b> {
        let axes = &self.kernel.axes;
        let (major, minor) = (0..axes.major(), axes.major()..axes.parallel);
        let within =
            |index: Val<'b>, axis| index * self.extent(axis) + self.coords[axis].expect("it is fixed");
        let before = self.linear(major).expect("the loops have fixed the row") * self.columns() + column;
        minor.fold(before, within).assume_at_most(self.model.variant.most())
    }

    /// The value of a coordinate operation, such as [`Op::Row`], in a column of the row. `None` for any other
    /// operation.
    pub fn locate(self, op: Op, column: Val<'b>) -> Option<Val<'b>> {
        let column = column.assume_at_most(self.model.variant.most());
        Some(match op {
            Op::Position => self.position(column),
            Op::Row => self.row(),
            Op::Column => column,
            Op::Coord(axis) => self.coords[usize::from(axis)].unwrap_or_else(|| {
                let extent = |argument| self.model.variant.extent(self.b, argument);
                self.kernel.axes.coordinate(axis.into(), [column; 2], extent)
            }),
            _ => return None,
        })
    }

    /// The element in a column of the row. Its faults are not yet observed.
    pub fn element(self, column: Val<'b>) -> Vec<Val<'b>> {
        inline(self.b, &self.kernel.element, &[], |inst, _| self.locate(inst.op, column))
    }

    /// Computes an element and stores what is to be stored. Gives the operands of the folds, and
    /// whether they are free of faults.
    pub fn visit(self, column: Val<'b>) -> (Vec<Val<'b>>, Val<'b>) {
        self.prefetch_later_rows(column);
        let element = self.element(column);
        let mut values = self.observe(&element, column);
        let operands = values.split_off(self.kernel.first_operand());
        match self.kernel.form {
            Form::Update { .. } => self.store(0, values[0], &values[1..]),
            _ if self.kernel.is_running() => {}
            _ => self.store(0, self.position(column), &values[..values.len() - self.kernel.updated_arrays()]),
        }
        (operands, self.are_sound(&element))
    }

    /// Prefetches, a band ahead, the [inputs](Kernel::prefetched) that an earlier phase will load next.
    fn prefetch_later_rows(self, column: Val<'b>) {
        let func = &self.kernel.element;
        // Where the columns are unrolled, only the first copy prefetches.
        for inst in func
            .insts
            .values()
            .filter(|_| !self.kernel.prefetched.is_empty() && column.constant().unwrap_or(0) == 0)
        {
            if let Op::Load(access @ Access { memory: Memory::Input(input), stride: ..=16, .. }) = inst.op
                && self.kernel.prefetched.contains(&(input as usize))
                && func[inst.args[0]].op == Op::Position
            {
                let ahead = self.position(column) + u64::from(PREFETCH_BYTES / access.stride);
                self.b.prefetch(access, ahead);
            }
        }
    }

    /// Prefetches the consecutive loads along `axis` of the element in a column, where the hardware
    /// prefetcher cannot follow them. The element need not exist.
    pub fn prefetch_loads(self, column: Val<'b>, axis: usize, is_wanted: impl Fn(&Affine) -> bool) {
        let func = &self.kernel.element;
        let strides = Strides::of(func, &self.kernel.axes, &self.model.extents);
        if self.model.isa < Isa::Avx2 || func.body.nesting() > 0 {
            return;
        }
        inline(self.b, func, &[], |inst, args| {
            let Op::Load(access) = inst.op else { return self.locate(inst.op, column) };
            let index = &strides[inst.args[0]];
            let is_plain = index.strides[axis] == Stride::Exact(1) && !index.piecewise.has(axis);
            if is_plain && inst.ty.bytes() <= 16 && is_wanted(index) {
                self.b.prefetch(access, args[0]);
            }
            Some(self.b.int(inst.ty, 0))
        });
    }

    /// Prefetches the places that the element in a column will store to.
    pub fn prefetch_stores(self, column: Val<'b>) {
        for (output, ty) in (0..).zip(self.kernel.outputs().take(self.kernel.stored)) {
            if self.model.isa >= Isa::Avx2 && ty.bytes() <= 16 {
                self.b.prefetch(Access::of(Memory::Output(output), ty), self.position(column));
            }
        }
    }

    /// The same where each column is a stream of its own, if the cache has room for those too.
    pub fn prefetch_far_stores(self, column: Val<'b>) {
        if self.model.has_many_streams() {
            self.prefetch_stores(column);
        }
    }

    /// Whether none of the values comes from a fault.
    pub fn are_sound(self, values: &[Val<'b>]) -> Val<'b> {
        values.iter().fold(self.b.bool(true), |sound, value| sound & value.is_sound())
    }

    /// Reports the faults of some values as those of a column of the row.
    pub fn observe(self, values: &[Val<'b>], column: Val<'b>) -> Vec<Val<'b>> {
        if !self.model.can_fault {
            return values.to_vec();
        }
        let key = (self.row() * self.columns() - self.origin + column).cast(Type::U32);
        values.iter().map(|value| value.observe(key)).collect()
    }

    pub fn store(self, first_output: usize, index: Val<'b>, values: &[Val<'b>]) {
        for (output, &value) in (first_output as u32..).zip(values) {
            self.b.store(Access::of(Memory::Output(output), value.ty()), index, value);
        }
    }

    /// The number of blocks in a row.
    pub fn blocks(self) -> Val<'b> {
        ((self.columns() + (self.model.block_len - 1)) / self.model.block_len).max(1)
    }

    /// The results of a fold for a whole row, from its total.
    pub fn finish(self, total: &[Val<'b>]) -> Vec<Val<'b>> {
        self.observe(&self.kernel.finish(self.b, total, self.columns().equals(0)), self.columns())
    }

    /// Stores the total of a block. If the row has no other block and the total `is_usable`, the seed is
    /// combined with it first.
    pub fn store_total(self, block: &Range<Val<'b>>, total: &[Val<'b>], is_usable: Val<'b>) {
        if !self.kernel.is_running() {
            let results =
                self.b.branch(self.blocks().equals(1) & is_usable, || self.finish(total), || total.to_vec());
            let index = self.row() * self.blocks() + block.start / self.model.block_len;
            self.store(self.kernel.stored, index, &results);
        }
    }

    /// A loop of this kind, or just its body if the range is known to hold one index.
    pub fn for_each(self, kind: LoopKind, range: Range<Val<'b>>, effects: impl FnOnce(Val<'b>)) {
        if range.end == range.start + 1 {
            return effects(range.start);
        }
        self.b.count(kind, range, &[], |index, _| {
            effects(index);
            Vec::new()
        });
    }

    /// A loop whose iterations may run side by side.
    pub fn each(self, range: Range<Val<'b>>, effects: impl FnOnce(Val<'b>)) {
        self.for_each(LoopKind::Independent, range, effects);
    }

    /// A loop whose iterations may run side by side and more than once, so that its last vector can overlap
    /// the one before. The effects must not read what they write. An update whose element loads from its
    /// outputs gets [`each`](Self::each) instead.
    pub fn fill(self, range: Range<Val<'b>>, effects: impl FnOnce(Val<'b>)) {
        let loads_output =
            |inst: &Inst| matches!(inst.op, Op::Load(Access { memory: Memory::Output(_), .. }));
        let kind =
            if self.kernel.element.any(loads_output) { LoopKind::Independent } else { LoopKind::Repeatable };
        self.for_each(kind, range, effects);
    }

    /// A loop whose iterations run in order.
    pub fn in_turn(self, range: Range<Val<'b>>, effects: impl FnOnce(Val<'b>)) {
        self.for_each(LoopKind::Bounded, range, effects);
    }

    /// Applies `step` to a state for every `len`-th index.
    pub fn by_steps(
        self,
        range: Range<Val<'b>>,
        len: u32,
        init: &[Val<'b>],
        step: impl FnOnce(Val<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        match range.start.constant().zip(range.end.constant()).map(|(start, end)| end.saturating_sub(start)) {
            Some(0) => return init.to_vec(),
            Some(size) if size <= len.into() => return step(range.start, init),
            _ => {}
        }
        let next = |state: &[Val<'b>]| [vec![state[0] + len], step(state[0], &state[1..])].concat();
        self.b.repeat(&[&[range.start], init].concat(), |state| state[0].lt(range.end), next).split_off(1)
    }

    /// Calls `effects` with each part of a range, of which all but the last are `len` long.
    pub fn in_parts(self, range: Range<Val<'b>>, len: u64, effects: impl FnOnce(Range<Val<'b>>)) {
        self.by_steps(range.clone(), len as u32, &[], |first, _| {
            effects(first..range.end.min(first + len));
            Vec::new()
        });
    }
}
