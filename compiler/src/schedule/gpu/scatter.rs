//! The shader of a kernel that [scatters](crate::kernel::Scatter).
//!
//! A workgroup takes one block, in *rounds* of an element for each invocation. A dispatch touches
//! only a window of the outputs, so those may have more pieces than can be bound.

use super::frame::{Frame, Own};
use super::place;
use super::runs::in_run;
use super::subgroups::Subgroups;
use super::tiling::{Tiling, fitting_len, floor_power};
use crate::build::{Val, choose};
use crate::ir::{Access, Combining, LoopKind, Memory, Op, Type};
use crate::kernel::{Kernel, Scatter, Size};
use crate::target::Gpu;

const BLOCKS: u64 = 1024;

/// A software driver cuts long loops short.
const MOST_GROWTH: u64 = 64;

/// With `2^3` cells for a bin, no more than four invocations of a team can wait for one.
const UNCROWDED_BITS: u32 = 3;

/// The most bins that a workgroup keeps in its own memory. Any device has room for those of a split.
pub fn shared_cells(kernel: &Kernel, gpu: &Gpu) -> u32 {
    let columns = kernel.folds[0].width().max(1) as u32;
    (floor_power((gpu.shared_bytes / 4 / columns).into()) as u32).clamp(256, 4096)
}

/// Without atomics, each invocation has a copy of the bins, and values enough to be worth it. This
/// gives the length of a block, and the invocations that share one.
pub fn copies(kernel: &Kernel, len: u64, bins: u64, gpu: &Gpu) -> (u64, u64) {
    let (most, depth) = (fitting_len(kernel, gpu), (2 * bins).next_power_of_two().clamp(32, 1 << 14));
    let copies = floor_power(len.min(most) / depth).min(gpu.workgroup_size.into());
    ((copies * depth).min(most), copies)
}

/// The length of a block whose bins are in a workgroup's memory. Clearing and emptying those costs
/// as much as many elements, so there are no more blocks than keep a large GPU evenly busy.
pub fn scatter_len(kernel: &Kernel, len: u64, least: u64, gpu: &Gpu) -> u64 {
    let most = if kernel.has_loop() { least } else { fitting_len(kernel, gpu).min(MOST_GROWTH * least) };
    floor_power(len / BLOCKS).min(most).max(least)
}

pub(super) fn build(frame: Frame, scatter: Scatter) {
    let block = Block::new(frame);
    let atomics = || block.kernel.atomics().expect("it is atomic");
    match scatter {
        Scatter::Private if block.kernel.atomics().is_none() => block.bin_apart(),
        Scatter::Private => block.bin_together(&atomics(), |bin, total| {
            block.store(block.unit * block.size(Size::Bins) + bin, total);
        }),
        Scatter::Atomic { gathers: true } => {
            block.bin_together(&atomics(), |bin, total| block.add(bin, total))
        }
        Scatter::Atomic { gathers: false } => {
            block.each_update(frame.b.bool(true), |bin, values| block.add(bin, values))
        }
        Scatter::Store => block.each_element(
            |element| block.store(frame.index(element[0]), &element[1..]),
            |_, _, singly| singly(),
        ),
        Scatter::Place { bins, offsets } => place::build(&block, bins, offsets as u32),
    }
}

/// An invocation's view of its workgroup's block.
pub(super) struct Block<'b> {
    pub frame: Frame<'b>,
    pub kernel: &'b Kernel,
    pub subgroups: Subgroups<'b>,
    id: Val<'b>,
    /// The number of invocations.
    width: Val<'b>,
    pub exists: Val<'b>,
    pub unit: Val<'b>,
    first: Val<'b>,
    /// A `u32`, which is 0 if there is no block.
    pub len: Val<'b>,
}

impl<'b> Block<'b> {
    fn new(frame: Frame<'b>) -> Self {
        let kernel = &frame.schedule.kernel;
        let places = matches!(kernel.scatter, Some(Scatter::Place { .. }));
        let subgroups = Subgroups::new(frame, places || kernel.atomics().is_some());
        let (id, width) = (subgroups.id, subgroups.id.like(frame.schedule.workgroup_size()));
        let (exists, unit) =
            (frame.group_id().lt(frame.own(Own::Count)), frame.first() + frame.index(frame.group_id()));
        let block_len = frame.extent(Size::BlockLen.of(kernel));
        let first = unit * block_len;
        let len = exists.select((frame.extent(Kernel::COLUMNS) - first).min(block_len).cast(Type::U32), 0);
        Self { frame, kernel, subgroups, id, width, exists, unit, first, len }
    }

    fn size(&self, size: Size) -> Val<'b> {
        self.frame.extent(size.of(self.kernel))
    }

    /// Calls `effects` with every `stride`-th number from `start` up to `end`.
    pub fn every(&self, start: Val<'b>, stride: Val<'b>, end: Val<'b>, effects: impl FnOnce(Val<'b>)) {
        self.frame.b.repeat(
            &[start],
            |k| k[0].lt(end),
            |k| {
                effects(k[0]);
                vec![k[0] + stride]
            },
        );
    }

    fn observe(&self, values: &[Val<'b>], offset: Val<'b>) -> Vec<Val<'b>> {
        self.frame.observe(values, self.first.cast(Type::U32) + offset - self.frame.own(Own::Origin))
    }

    /// The key of an element, and its values.
    pub fn element(&self, offset: Val<'b>) -> Vec<Val<'b>> {
        self.element_at(offset, self.first + self.frame.index(offset))
    }

    fn element_at(&self, offset: Val<'b>, position: Val<'b>) -> Vec<Val<'b>> {
        self.observe(&self.frame.element(position, position.like(0), position), offset)
    }

    /// Has some invocation call `effects` with each element: in steps of several while each gets as many, then singly.
    /// A `step` gets its offset, its first element, and what would call `effects` with all of its own.
    fn each_element(&self, effects: impl Fn(&[Val<'b>]), step: impl FnOnce(Val<'b>, &[Val<'b>], &dyn Fn())) {
        let Tiling { run, repeats, workgroup_size, is_unrolled, .. } = self.frame.schedule.tiling;
        let (len, mut done) = (workgroup_size * run * repeats, self.len.like(0));
        if is_unrolled {
            done = (self.first & (run - 1)).equals(0).select(self.len & -i64::from(len), 0);
            self.every(self.id * run, self.id.like(len), done, |offset| {
                let element = |k: u32| {
                    let (start, within) =
                        (self.offset_in_step(offset, offset.like(k / run * run)), offset.like(k % run));
                    self.element_at(start + within, in_run(self.first + self.frame.index(start), run, within))
                };
                let elements = Vec::from_iter((0..run * repeats).map(element));
                step(offset, &elements[0], &|| elements.iter().for_each(|element| effects(element)));
            });
        }
        self.every(done + self.id, self.width, self.len, |offset| effects(&self.element(offset)));
    }

    /// The offset of element `k` of the step that starts at `offset`.
    fn offset_in_step(&self, offset: Val<'b>, k: Val<'b>) -> Val<'b> {
        let Tiling { run, workgroup_size, .. } = self.frame.schedule.tiling;
        offset + k / run * (workgroup_size * run) + k % run
    }

    /// Calls `update` with the bin and the values of each element. Atomics on one cell wait for each other. So where
    /// that `matters` and a step begins with many of a squad in one bin, those combine their values first.
    fn each_update(&self, matters: Val<'b>, update: impl Fn(Val<'b>, &[Val<'b>])) {
        let (b, squad, tiling) = (self.frame.b, self.subgroups.squad_size(), &self.frame.schedule.tiling);
        let step = |offset, first: &[Val<'b>], singly: &dyn Fn()| {
            let is_crowded = || {
                let crowd = self.subgroups.peers(self.follows_leader(self.bin(first[0])), offset, 0);
                let count = crowd.count_ones();
                vec![count.gt(1) & (count * 4).gt(squad)]
            };
            let is_crowded = b.branch(matters & squad.gt(1), is_crowded, || vec![b.bool(false)])[0];
            b.when(!is_crowded, singly);
            b.when(is_crowded, || {
                self.every(offset.like(0), offset.like(1), offset.like(tiling.run * tiling.repeats), |k| {
                    let element = self.element(self.offset_in_step(offset, k));
                    self.update_together(self.bin(element[0]), &element[1..], &update)
                })
            });
        };
        self.each_element(|element| update(self.bin(element[0]), &element[1..]), step);
    }

    /// Whether the first invocation of its squad has the same bin.
    fn follows_leader(&self, bin: Val<'b>) -> Val<'b> {
        self.subgroups.read(&[bin], self.id & -self.subgroups.squad_size())[0].equals(bin)
    }

    /// The first invocation of a squad updates its bin for all that have it.
    fn update_together(&self, bin: Val<'b>, values: &[Val<'b>], update: impl Fn(Val<'b>, &[Val<'b>])) {
        let (b, squad, follows) = (self.frame.b, self.subgroups.squad_size(), self.follows_leader(bin));
        let state = [vec![squad.like(1)], choose(follows, values, &self.kernel.neutral(b))].concat();
        let level = |state: &[Val<'b>]| {
            let other = self.subgroups.read(&state[1..], self.id ^ state[0]);
            [vec![state[0] * 2], self.kernel.combine(b, &state[1..], &other)].concat()
        };
        let (state, leads) =
            (b.repeat(&state, |state| state[0].lt(squad), level), (self.id & (squad - 1)).equals(0));
        b.when(leads | !follows, || update(bin, &choose(leads, &state[1..], values)));
    }

    fn bin(&self, key: Val<'b>) -> Val<'b> {
        self.frame.index(key).min(self.size(Size::Bins) - 1)
    }

    fn if_in_window(&self, cell: Val<'b>, effects: impl FnOnce()) {
        self.frame
            .b
            .when(cell.ge(self.size(Size::WindowStart)) & cell.lt(self.size(Size::WindowEnd)), effects);
    }

    pub fn store(&self, cell: Val<'b>, values: &[Val<'b>]) {
        self.if_in_window(cell, || {
            values.iter().enumerate().for_each(|(k, &value)| self.frame.store(k, cell, value))
        });
    }

    fn update(
        &self,
        atomics: &[Combining],
        memories: impl Iterator<Item = Access>,
        cell: Val<'b>,
        values: &[Val<'b>],
    ) {
        for ((&op, access), &value) in atomics.iter().zip(memories).zip(values) {
            self.frame.b.op(Op::Atomic(op, access), value.ty(), &[cell, value]);
        }
    }

    fn outputs(&self) -> impl Iterator<Item = Access> {
        (0..).zip(self.kernel.outputs()).map(|(k, ty)| Access::of(Memory::Output(k), ty))
    }

    /// Combines values with a bin of the outputs.
    fn add(&self, bin: Val<'b>, values: &[Val<'b>]) {
        let atomics = self.kernel.atomics().expect("it is atomic");
        self.if_in_window(bin, || self.update(&atomics, self.outputs(), bin, values));
    }

    /// Where the bins are few, each has up to 32 cells, so that neighbours do not wait for each other.
    fn bin_together(&self, atomics: &[Combining], finish: impl FnOnce(Val<'b>, &[Val<'b>])) {
        let (b, bins) = (self.frame.b, self.size(Size::Bins).cast(Type::U32));
        let capacity = shared_cells(self.kernel, self.frame.schedule.gpu());
        let tables =
            Vec::from_iter(self.kernel.outputs().map(|ty| (b.scratch(Memory::Shared, ty, capacity), ty)));
        let spare_bits = ((bins - 1).leading_zeros() - (32 - capacity.ilog2())).min(5);
        let (neutral, cells) = (self.kernel.neutral(b), bins.like(1) << spare_bits);
        self.every(self.id, self.width, bins << spare_bits, |cell| {
            tables.iter().zip(&neutral).for_each(|(&(table, _), &value)| b.store(table, cell, value));
        });
        b.barrier();
        self.each_update(spare_bits.lt(UNCROWDED_BITS), |bin, values| {
            let cell = bin.cast(Type::U32) << spare_bits | self.id & (cells - 1);
            self.update(atomics, tables.iter().map(|table| table.0), cell, values);
        });
        b.barrier();
        self.every(self.id, self.width, self.exists.select(bins, 0), |bin| {
            let total = b.count(LoopKind::Bounded, bin.like(0)..cells, &neutral, |k, total| {
                // Neighbours start in different banks.
                let cell = bin << spare_bits | (k + (bin >> (bin.like(5) - spare_bits))) & (cells - 1);
                let values = Vec::from_iter(tables.iter().map(|&(table, ty)| b.load(table, ty, cell)));
                self.kernel.combine(b, total, &values)
            });
            finish(self.frame.index(bin), &total);
        });
    }

    fn bin_apart(&self) {
        let (b, bins, copies) = (self.frame.b, self.size(Size::Bins), self.size(Size::Copies));
        let table = (self.unit * copies + self.frame.index(self.id)) * bins;
        b.when(self.exists & self.id.lt(copies.cast(Type::U32)), || {
            self.every(table, table.like(1), table + bins, |cell| self.store(cell, &self.kernel.neutral(b)));
            self.every(self.id, copies.cast(Type::U32), self.len, |offset| {
                let element = self.element(offset);
                let (cell, new) = (table + self.bin(element[0]), &element[1..]);
                self.if_in_window(cell, || {
                    let old = Vec::from_iter(
                        self.outputs().zip(new).map(|(at, value)| b.load(at, value.ty(), cell)),
                    );
                    self.store(cell, &self.observe(&self.kernel.combine(b, new, &old), offset));
                });
            });
        });
    }
}
