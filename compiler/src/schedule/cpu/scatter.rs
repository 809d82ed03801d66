//! The loops of a kernel that [scatters](crate::kernel::Scatter). A unit is a block.
//!
//! The stores must be scalar and in order, since two keys may be equal. Vectors only compute the elements, in
//! [batches](super::batch).

use std::ops::Range;

use super::batch::BATCH_BYTES;
use super::loops::Loops;
use super::units::Units;
use crate::build::Val;
use crate::ir::{Access, Memory, Op, Type};
use crate::kernel::{Scatter, Size};
use crate::target::Isa;

/// How far ahead of a split's stores their memory is fetched. No processor follows so many streams by itself.
const AHEAD_BYTES: u16 = 64;

impl<'b> Loops<'b> {
    pub fn scatter(mut self, units: Range<Val<'b>>) -> Units {
        let (scatter, variant) = (self.kernel.scatter.expect("it scatters"), self.model.variant);
        self.coords[..self.kernel.axes.parallel].fill(Some(self.b.int(Type::U64, 0)));
        let [block_len, bins, copies, len] = [Size::BlockLen, Size::Bins, Size::Copies, Size::WindowEnd]
            .map(|size| variant.extent(self.b, size.of(self.kernel)));
        self.origin = units.start * block_len;
        self.in_turn(units, |unit| {
            let block = unit * block_len..self.columns().min((unit + 1) * block_len);
            match scatter {
                Scatter::Private => self.histogram(block, unit * copies * bins, [bins, copies]),
                Scatter::Store => unreachable!("a CPU runs an update as a map"),
                Scatter::Atomic { .. } => self.bin_atomically(block),
                Scatter::Place { bins, offsets } => {
                    let offsets = Access::of(Memory::Input(offsets as u32), Type::U64);
                    let offset = |bin: Val<'b>| self.b.load(offsets, Type::U64, unit * bins + bin);
                    if bins == 1 {
                        self.compact(block, offset(unit.like(0)), len)
                    } else {
                        self.place_all(block, bins, offset)
                    }
                }
            }
        });
        Units::of_scatter(self.kernel)
    }

    fn outputs(self) -> impl Iterator<Item = (Access, Type)> {
        (0..).zip(self.kernel.outputs()).map(|(k, ty)| (Access::of(Memory::Output(k), ty), ty))
    }

    /// Fills the block's own bins, which start at `table`. Neighbouring elements use different copies of
    /// them.
    fn histogram(self, block: Range<Val<'b>>, table: Val<'b>, [bins, copies]: [Val<'b>; 2]) {
        let (b, kernel, neutral) = (self.b, self.kernel, self.kernel.neutral(self.b));
        self.each(table..table + copies * bins, |cell| self.store(0, cell, &neutral));
        // With a constant key, the histogram is a plain fold into one bin.
        if let Some(key) =
            kernel.element.constant(kernel.element.body.results[0]).filter(|_| kernel.atomics().is_some())
        {
            return self.store(0, table + key, &self.fold_along(&[self], block)[0]);
        }
        self.in_order(block, &[], |iteration, element, _| {
            let cell = table + ((copies - 1) & iteration.copy) * bins + element[0].cast(Type::U64);
            let old = Vec::from_iter(self.outputs().map(|(output, ty)| b.load(output, ty, cell)));
            self.store(0, cell, &self.observe(&kernel.combine(b, &element[1..], &old), iteration.index));
            Vec::new()
        });
    }

    fn bin_atomically(self, block: Range<Val<'b>>) {
        self.in_turn(block, |column| {
            let (element, atomics) = (self.visit(column).0, self.kernel.atomics().expect("it is atomic"));
            for (((output, ty), &value), op) in self.outputs().zip(&element[1..]).zip(atomics) {
                self.b.op(Op::Atomic(op, output), ty, &[element[0], value]);
            }
        });
    }

    /// Stores each element at the next place of its bin. The keys are bits of stored elements, so they equal
    /// the keys that were counted and no bin overflows.
    fn place_all(self, block: Range<Val<'b>>, bins: u32, offset: impl Fn(Val<'b>) -> Val<'b>) {
        let (b, zero, places) = (self.b, block.start.like(0), self.b.packed_scratch(Type::U64, bins));
        self.each(zero..zero.like(bins), |bin| b.store(places, bin, offset(bin)));
        self.in_order(block, &[], |_, element, _| {
            let place = b.load(places, Type::U64, element[0]);
            b.store(places, element[0], place + 1);
            self.store(0, place, &element[1..]);
            for (output, _) in self.outputs().filter(|_| self.model.isa >= Isa::Avx2) {
                b.prefetch(Access { offset: AHEAD_BYTES, ..output }, place);
            }
            Vec::new()
        });
    }

    /// Filters a block without branches: every element is written just after the last one that was kept. The
    /// test is computed a second time here, and might differ from the one that was counted if it reads the
    /// bits of a NaN. So the stores are clamped to the output's `len`.
    fn compact(self, block: Range<Val<'b>>, offset: Val<'b>, len: Val<'b>) {
        let zero = len.like(0);
        self.in_batches(block, BATCH_BYTES, &[offset], |cells, batch, place| {
            let kept = self.unrolled(zero..batch.end - batch.start, &[zero], |iteration, kept| {
                let element = cells.get(iteration.index);
                cells.put(kept[0], &element[1..]);
                vec![kept[0] + (element[0] ^ 1).cast(Type::U64)]
            });
            let count = kept[0].min(len - place[0]);
            self.each(zero..count, |k| self.store(0, place[0] + k, &cells.get(k)[1..]));
            vec![place[0] + count]
        });
    }
}
