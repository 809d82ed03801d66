//! The shader that combines the values of a histogram into bins.
//!
//! Atomics in a workgroup's memory are the fastest way, if the combiner is one and the bins fit. More bins
//! take atomics on the outputs. For any other combiner, each invocation has its own copy of the bins.

use super::scatter::Block;
use super::tiling::{fitting_len, floor_power};
use crate::build::{Val, choose};
use crate::ir::{Access, Combining, LoopKind, Memory, Op, Type};
use crate::kernel::{Kernel, Size};
use crate::target::Gpu;

/// With `2^3` copies of a bin, at most four invocations of a warp contend for one.
const UNCROWDED_BITS: u32 = 3;

/// The most bins that a workgroup keeps in its own memory. Any device has room for those of a split.
pub fn shared_cells(kernel: &Kernel, gpu: &Gpu) -> u32 {
    let columns = kernel.folds[0].width().max(1) as u32;
    (floor_power((gpu.shared_bytes / 4 / columns).into()) as u32).clamp(256, 4096)
}

/// The length of a block, and the number of invocations that share it, for a histogram that cannot use
/// atomics. Each of those invocations has its own copy of the bins, and enough values to repay clearing it.
pub fn copies(kernel: &Kernel, len: u64, bins: u64, gpu: &Gpu) -> (u64, u64) {
    let (most, depth) = (fitting_len(kernel, gpu), (2 * bins).next_power_of_two().clamp(32, 1 << 14));
    let copies = floor_power(len.min(most) / depth).min(gpu.workgroup_size.into());
    ((copies * depth).min(most), copies)
}

/// Bins a block into copies of the bins that no other block has.
pub(super) fn in_copies(block: &Block) {
    match block.kernel.atomics() {
        Some(atomics) => block.bin_together(&atomics, |bin, total| {
            block.store(block.unit * block.size(Size::Bins) + bin, total);
        }),
        None => block.bin_apart(),
    }
}

/// Bins a block into the bins that all blocks share. If it `gathers`, it first does so in shared memory.
pub(super) fn atomically(block: &Block, gathers: bool) {
    if gathers {
        let atomics = block.kernel.atomics().expect("it is atomic");
        block.bin_together(&atomics, |bin, total| block.add(bin, total))
    } else {
        block.each_update(block.shader.b.bool(true), |bin, values| block.add(bin, values))
    }
}

impl<'b> Block<'b> {
    /// Calls `update` with the bin and the values of each element. Atomics on one address are serialised. So
    /// where contention `matters` and a step starts with much of a subwarp in one bin, those invocations
    /// combine their values first.
    fn each_update(&self, matters: Val<'b>, update: impl Fn(Val<'b>, &[Val<'b>])) {
        let (b, subwarp, tiling) =
            (self.shader.b, self.subgroups.subwarp_size(), &self.shader.schedule.tiling);
        let singly = |element: &[Val<'b>]| update(self.bin(element[0]), &element[1..]);
        let done = self.each_step(|offset, elements| {
            let is_crowded = || {
                let crowd = self.subgroups.peers(self.follows_leader(self.bin(elements[0][0])), offset, 0);
                let count = crowd.count_ones();
                vec![count.gt(1) & (count * 4).gt(subwarp)]
            };
            let is_crowded = b.branch(matters & subwarp.gt(1), is_crowded, || vec![b.bool(false)])[0];
            b.when(!is_crowded, || elements.iter().for_each(|element| singly(element)));
            b.when(is_crowded, || {
                self.every(offset.like(0), offset.like(1), offset.like(tiling.run * tiling.repeats), |k| {
                    let element = self.element(self.offset_in_step(offset, k));
                    self.update_together(self.bin(element[0]), &element[1..], &update)
                })
            });
        });
        self.each_element_from(done, singly);
    }

    /// Whether the first invocation of its subwarp has the same bin.
    fn follows_leader(&self, bin: Val<'b>) -> Val<'b> {
        self.subgroups.read(&[bin], self.id & -self.subgroups.subwarp_size())[0].equals(bin)
    }

    /// The first invocation of a subwarp updates its bin for all that have the same one. The others update
    /// their own.
    fn update_together(&self, bin: Val<'b>, values: &[Val<'b>], update: impl Fn(Val<'b>, &[Val<'b>])) {
        let (b, subwarp, follows) = (self.shader.b, self.subgroups.subwarp_size(), self.follows_leader(bin));
        let state = [vec![subwarp.like(1)], choose(follows, values, &self.kernel.neutral(b))].concat();
        let level = |state: &[Val<'b>]| {
            let other = self.subgroups.read(&state[1..], self.id ^ state[0]);
            [vec![state[0] * 2], self.kernel.combine(b, &state[1..], &other)].concat()
        };
        let (state, leads) =
            (b.repeat(&state, |state| state[0].lt(subwarp), level), (self.id & (subwarp - 1)).equals(0));
        b.when(leads | !follows, || update(bin, &choose(leads, &state[1..], values)));
    }

    fn bin(&self, key: Val<'b>) -> Val<'b> {
        self.shader.index(key).min(self.size(Size::Bins) - 1)
    }

    fn update(
        &self,
        atomics: &[Combining],
        memories: impl Iterator<Item = Access>,
        cell: Val<'b>,
        values: &[Val<'b>],
    ) {
        for ((&op, access), &value) in atomics.iter().zip(memories).zip(values) {
            self.shader.b.op(Op::Atomic(op, access), value.ty(), &[cell, value]);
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

    /// Bins the block with atomics in shared memory, and calls `finish` with each bin's total. If the bins
    /// are few, each has up to 32 copies, so that neighbours do not contend.
    fn bin_together(&self, atomics: &[Combining], finish: impl FnOnce(Val<'b>, &[Val<'b>])) {
        let (b, bins) = (self.shader.b, self.size(Size::Bins).cast(Type::U32));
        let capacity = shared_cells(self.kernel, self.shader.schedule.gpu());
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
            finish(self.shader.index(bin), &total);
        });
    }

    /// Bins the block without atomics: each invocation updates its own copy of the bins, in the outputs.
    fn bin_apart(&self) {
        let (b, bins, copies) = (self.shader.b, self.size(Size::Bins), self.size(Size::Copies));
        let table = (self.unit * copies + self.shader.index(self.id)) * bins;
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
