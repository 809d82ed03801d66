//! The shader of a kernel that [spreads](crate::kernel::Spread).
//!
//! A workgroup takes one block, in *rounds* of an element for each invocation. A dispatch touches
//! only a window of the outputs, so those may have more pieces than can be bound.

use super::frame::{Frame, Own};
use super::runs::in_run;
use super::subgroups::Subgroups;
use super::tiling::{Tiling, fitting_len, floor_power};
use crate::build::Val;
use crate::ir::{Access, Combining, LoopKind, Memory, Op, Type};
use crate::kernel::{Kernel, Size, Spread};
use crate::target::Gpu;

/// The most bins that a workgroup tallies in its own memory. Any device has room for those of a split.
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

pub(super) fn build(frame: Frame, spread: Spread) {
    let block = Block::new(frame);
    match (spread, block.kernel.atomics()) {
        (Spread::Private, Some(atomics)) => block.tally_together(&atomics),
        (Spread::Private, None) => block.tally_apart(),
        (Spread::Atomic, atomics) => block.tally_in_place(&atomics.expect("it is atomic")),
        (Spread::Place { bins, offsets }, _) => block.place(bins, offsets as u32),
    }
}

/// An invocation's view of its workgroup's block.
struct Block<'b> {
    frame: Frame<'b>,
    kernel: &'b Kernel,
    id: Val<'b>,
    /// The number of invocations.
    width: Val<'b>,
    exists: Val<'b>,
    unit: Val<'b>,
    first: Val<'b>,
    /// A `u32`, which is 0 if there is no block.
    len: Val<'b>,
}

impl<'b> Block<'b> {
    fn new(frame: Frame<'b>) -> Self {
        let (kernel, id) = (&frame.schedule.kernel, frame.local_id());
        let (exists, unit) =
            (frame.group_id().lt(frame.own(Own::Count)), frame.first() + frame.index(frame.group_id()));
        let block_len = frame.extent(Size::BlockLen.of(kernel));
        let first = unit * block_len;
        let len = exists.select((frame.extent(Kernel::COLUMNS) - first).min(block_len).cast(Type::U32), 0);
        Self { frame, kernel, id, width: id.like(frame.schedule.workgroup_size()), exists, unit, first, len }
    }

    fn size(&self, size: Size) -> Val<'b> {
        self.frame.extent(size.of(self.kernel))
    }

    /// Calls `effects` with every `stride`-th number from `start` up to `end`.
    fn every(&self, start: Val<'b>, stride: Val<'b>, end: Val<'b>, effects: impl FnOnce(Val<'b>)) {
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
    fn element(&self, offset: Val<'b>) -> Vec<Val<'b>> {
        self.element_at(offset, self.first + self.frame.index(offset))
    }

    fn element_at(&self, offset: Val<'b>, position: Val<'b>) -> Vec<Val<'b>> {
        self.observe(&self.frame.element(position, position.like(0), position), offset)
    }

    /// Has some invocation call `effects` with each element: in runs while each gets as many, then singly.
    fn each_element(&self, effects: impl Fn(&[Val<'b>])) {
        let Tiling { run, repeats, workgroup_size, .. } = self.frame.schedule.tiling;
        let (stride, mut done) = (workgroup_size * run, self.len.like(0));
        if run > 1 {
            done = (self.first & (run - 1)).equals(0).select(self.len & -i64::from(stride * repeats), 0);
            self.every(self.id * run, self.id.like(stride * repeats), done, |offset| {
                let element = |k: u32| {
                    let (start, within) = (offset + stride * (k / run), offset.like(k % run));
                    self.element_at(start + within, in_run(self.first + self.frame.index(start), run, within))
                };
                Vec::from_iter((0..run * repeats).map(element)).iter().for_each(|element| effects(element));
            });
        }
        self.every(done + self.id, self.width, self.len, |offset| effects(&self.element(offset)));
    }

    fn bin(&self, key: Val<'b>) -> Val<'b> {
        self.frame.index(key).min(self.size(Size::Bins) - 1)
    }

    fn if_in_window(&self, cell: Val<'b>, effects: impl FnOnce()) {
        self.frame
            .b
            .when(cell.ge(self.size(Size::WindowStart)) & cell.lt(self.size(Size::WindowEnd)), effects);
    }

    fn store(&self, cell: Val<'b>, values: &[Val<'b>]) {
        self.if_in_window(cell, || {
            values.iter().enumerate().for_each(|(k, &value)| self.frame.store(k, cell, value))
        });
    }

    fn barrier(&self) {
        self.frame.b.op(Op::Barrier, Type::Bool, &[]);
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

    fn tally_in_place(&self, atomics: &[Combining]) {
        self.each_element(|element| {
            let bin = self.bin(element[0]);
            self.if_in_window(bin, || self.update(atomics, self.outputs(), bin, &element[1..]));
        });
    }

    /// Where the bins are few, each has up to 32 cells, so that neighbours do not wait for each other.
    fn tally_together(&self, atomics: &[Combining]) {
        let (b, bins) = (self.frame.b, self.size(Size::Bins).cast(Type::U32));
        let capacity = shared_cells(self.kernel, self.frame.schedule.gpu());
        let tables =
            Vec::from_iter(self.kernel.outputs().map(|ty| (b.scratch(Memory::Shared, ty, capacity), ty)));
        let spare_bits = ((bins - 1).leading_zeros() - (32 - capacity.ilog2())).min(5);
        let (neutral, cells) = (self.kernel.neutral(b), bins.like(1) << spare_bits);
        self.every(self.id, self.width, bins << spare_bits, |cell| {
            tables.iter().zip(&neutral).for_each(|(&(table, _), &value)| b.store(table, cell, value));
        });
        self.barrier();
        self.each_element(|element| {
            let cell = self.bin(element[0]).cast(Type::U32) << spare_bits | self.id & (cells - 1);
            self.update(atomics, tables.iter().map(|table| table.0), cell, &element[1..]);
        });
        self.barrier();
        self.every(self.id, self.width, self.exists.select(bins, 0), |bin| {
            let total = b.count(
                LoopKind::Bounded,
                bin << spare_bits..(bin + 1) << spare_bits,
                &neutral,
                |cell, total| {
                    self.kernel.combine(
                        b,
                        total,
                        &Vec::from_iter(tables.iter().map(|&(table, ty)| b.load(table, ty, cell))),
                    )
                },
            );
            self.store(self.unit * self.size(Size::Bins) + self.frame.index(bin), &total);
        });
    }

    fn tally_apart(&self) {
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

    /// In a round, each bin gets a bit for every invocation that has its key. The rank of an element
    /// is the number of bits before its own, and of elements of its bin in the rounds before. One
    /// invocation sets the bits of all its subgroup that share its key, so that none waits for another.
    fn place(&self, bins: u32, offsets: u32) {
        let subgroups = Subgroups::new(self.frame, true);
        let (b, id, zero) = (self.frame.b, subgroups.id, self.id.like(0));
        let words = self.frame.schedule.workgroup_size().div_ceil(32);
        let [masks, counts] = [bins * words, bins].map(|count| b.scratch(Memory::Shared, Type::U32, count));
        for (table, count) in [(masks, bins * words), (counts, bins)] {
            self.every(id, self.width, id.like(count), |cell| b.store(table, cell, zero));
        }
        self.barrier();
        self.every(zero, self.width, self.len, |round| {
            let nothing = || {
                let values = self.kernel.outputs().map(|ty| b.int(ty, 0));
                [b.int(Type::U64, bins.into())].into_iter().chain(values).collect()
            };
            let element = b.branch((round + id).lt(self.len), || self.element(round + id), nothing);
            let (is_kept, bin) = (element[0].lt(bins), element[0].cast(Type::U32).min(bins - 1));
            let (word, bit) = (id >> 5, id.like(1) << (id & 31));
            let peers = subgroups.peers(is_kept, bin, bins.next_power_of_two().ilog2());
            let leads = is_kept & (peers & (bit - 1)).equals(0);
            // Neighbouring bins lie in different banks.
            let cell = |word: Val<'b>| word * bins + bin;
            b.when(leads, || self.update(&[Combining::Or], [masks].into_iter(), cell(word), &[peers]));
            self.barrier();
            let before = b.load(counts, Type::U32, bin);
            let (rank, total) = (0..words).fold((before, before), |(rank, total), k| {
                let mask = b.load(masks, Type::U32, cell(id.like(k)));
                let earlier = word.gt(k).select(mask, word.equals(k).select(mask & (bit - 1), 0));
                (rank + earlier.count_ones(), total + mask.count_ones())
            });
            self.barrier();
            b.when(is_kept, || {
                b.when(leads, || b.store(masks, cell(word), zero));
                b.when(rank.equals(before), || b.store(counts, bin, total));
                let offsets = Access::of(Memory::Input(offsets), Type::U64);
                let offset = b.load_in_place(offsets, Type::U64, 1, self.unit * bins + self.frame.index(bin));
                self.store(self.frame.index(offset) + self.frame.index(rank), &element[1..]);
            });
            self.barrier();
        });
    }
}
