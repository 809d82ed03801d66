//! The loops of a kernel that [spreads](crate::kernel::Spread). A unit is a block.
//!
//! Only scalar code can write where the data say. So a block goes in *batches*: vectors compute
//! one into scratch space, and a short scalar loop takes it from there.

use std::ops::Range;

use super::Loops;
use crate::build::Val;
use crate::ir::{Access, Memory, Op, Type};
use crate::kernel::{Size, Spread, Variant};

/// The bytes of a batch, which stays in the first cache beside the bins.
const BATCH_BYTES: u32 = 4096;
/// The elements in a step of the scalar loop.
const UNROLLING: u32 = 4;

/// A batch in scratch space: a `u32` for each element, and its values.
struct Batch<'b> {
    cells: Vec<(Access, Type)>,
    len: Val<'b>,
}

impl<'b> Batch<'b> {
    fn get(&self, k: Val<'b>) -> (Val<'b>, Vec<Val<'b>>) {
        let mut all = Vec::from_iter(self.cells.iter().map(|&(cell, ty)| k.builder.load(cell, ty, k)));
        (all.remove(0).cast(Type::U64), all)
    }

    /// Applies `step` to a state for each element in turn.
    fn in_order(
        &self,
        init: &[Val<'b>],
        step: impl Fn(Val<'b>, Vec<Val<'b>>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let (b, is_wide) = (self.len.builder, self.cells.len() > 4);
        let mut state = [&[self.len.like(0)], init].concat();
        for count in [UNROLLING, 1].into_iter().skip(is_wide.into()) {
            let end = self.len & -i64::from(count);
            state = b.repeat(
                &state,
                |state| state[0].lt(end),
                |state| {
                    let next = (0..count).fold(state[1..].to_vec(), |carried, k| {
                        let (word, values) = self.get(state[0] + k);
                        step(word, values, &carried)
                    });
                    [vec![state[0] + count], next].concat()
                },
            );
        }
        state.split_off(1)
    }
}

impl<'b> Loops<'b> {
    pub(super) fn spread(mut self, spread: Spread, units: Range<Val<'b>>, variant: &Variant, strands: u32) {
        let [block_len, bins, copies, len] = [Size::BlockLen, Size::Bins, Size::Copies, Size::WindowEnd]
            .map(|size| variant.extent(self.b, size.of(self.kernel)));
        let element = &self.kernel.element;
        self.origin = units.start * block_len;
        self.in_turn(units, |unit| {
            let block = unit * block_len..self.columns.min((unit + 1) * block_len);
            match spread {
                Spread::Private if let Some(key) = element.constant(element.body.results[0]) => {
                    self.clear(unit * copies * bins..(unit + 1) * copies * bins);
                    let key = unit.like(key).min(bins - 1);
                    self.store(0, unit * copies * bins + key, &self.tally_one_bin(block, strands));
                }
                Spread::Private => self.tally(block, unit * copies * bins, bins, copies),
                Spread::Atomic => self.tally_atomically(block, bins),
                Spread::Place { bins, offsets } => {
                    let offsets = Access::of(Memory::Input(offsets as u32), Type::U64);
                    let offset = |bin: Val<'b>| self.b.load(offsets, Type::U64, unit * bins + bin);
                    if bins == 1 {
                        self.compact(block, offset(unit.like(0)), len)
                    } else {
                        self.place_all(block, bins, offset, len)
                    }
                }
            }
        });
    }

    /// Applies `step` to a state for each batch of a block. `word` has a key and its place in its batch.
    fn in_batches(
        self,
        block: Range<Val<'b>>,
        word: impl Fn(Val<'b>, Val<'b>) -> Val<'b>,
        init: &[Val<'b>],
        step: impl FnOnce(&Batch<'b>, Val<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) {
        let (b, types) = (self.b, Vec::from_iter([Type::U32].into_iter().chain(self.kernel.outputs())));
        let most = (BATCH_BYTES / types.iter().map(|ty| ty.bytes()).sum::<u32>().next_power_of_two()).max(16);
        let cells = Vec::from_iter(types.into_iter().map(|ty| (b.packed_scratch(ty, most), ty)));
        b.repeat(
            &[&[block.start], init].concat(),
            |state| state[0].lt(block.end),
            |state| {
                let (first, row) = (state[0], state[0].like(0));
                let batch = Batch { cells, len: (block.end - first).min(most) };
                self.each(row..batch.len, |k| {
                    let mut element = self.visit(row, first + k).0;
                    element[0] = word(element[0], k).cast(Type::U32);
                    batch.cells.iter().zip(element).for_each(|(&(cell, _), value)| b.store(cell, k, value));
                });
                [vec![first + most], step(&batch, first, &state[1..])].concat()
            },
        );
    }

    fn clear(self, cells: Range<Val<'b>>) {
        self.each(cells, |cell| self.store(0, cell, &self.kernel.neutral(self.b)));
    }

    /// With a constant key, it is a plain fold.
    fn tally_one_bin(self, block: Range<Val<'b>>, strands: u32) -> Vec<Val<'b>> {
        let (b, row, neutral) = (self.b, block.start.like(0), self.kernel.neutral(self.b));
        let absorb = |column, total: &[Val<'b>]| {
            self.observe(&self.kernel.combine(b, &self.visit(row, column).0[1..], total), row, column)
        };
        self.fold_in_strands(
            block,
            &neutral,
            if self.kernel.atomics().is_some() { strands } else { 1 },
            &absorb,
        )
    }

    fn tally(self, block: Range<Val<'b>>, table: Val<'b>, bins: Val<'b>, copies: Val<'b>) {
        let (b, row) = (self.b, table.like(0));
        self.clear(table..table + copies * bins);
        let cell = |key: Val<'b>, k: Val<'b>| key.min(bins - 1) + (k & (copies - 1)) * bins;
        self.in_batches(block, cell, &[], |batch, first, _| {
            batch.in_order(&[first], |cell, new, column| {
                let output = |(k, value): (u32, &Val<'b>)| {
                    b.load(Access::of(Memory::Output(k), value.ty()), value.ty(), table + cell)
                };
                let total = self.kernel.combine(b, &new, &Vec::from_iter((0..).zip(&new).map(output)));
                self.store(0, table + cell, &self.observe(&total, row, column[0]));
                vec![column[0] + 1]
            });
            Vec::new()
        });
    }

    fn tally_atomically(self, block: Range<Val<'b>>, bins: Val<'b>) {
        self.in_turn(block, |column| {
            let element = self.visit(column.like(0), column).0;
            for ((k, &value), op) in
                (0..).zip(&element[1..]).zip(self.kernel.atomics().expect("it is atomic"))
            {
                let access = Access::of(Memory::Output(k), value.ty());
                self.b.op(Op::Atomic(op, access), value.ty(), &[element[0].min(bins - 1), value]);
            }
        });
    }

    /// The keys are those that were counted. Still, no place is taken on trust to be below `len`.
    fn place_all(self, block: Range<Val<'b>>, bins: u32, offset: impl Fn(Val<'b>) -> Val<'b>, len: Val<'b>) {
        let (b, places) = (self.b, self.b.packed_scratch(Type::U64, bins));
        self.each(len.like(0)..len.like(bins), |bin| b.store(places, bin, offset(bin)));
        self.in_batches(
            block,
            |key, _| key.min(bins - 1),
            &[],
            |batch, _, _| {
                batch.in_order(&[], |key, values, _| {
                    let place = b.load(places, Type::U64, key);
                    b.store(places, key, place + 1);
                    self.store(0, place.min(len - 1), &values);
                    Vec::new()
                })
            },
        );
    }

    /// Every element is written just after the last one that was kept, which takes no branch.
    fn compact(self, block: Range<Val<'b>>, offset: Val<'b>, len: Val<'b>) {
        let (b, zero) = (self.b, len.like(0));
        self.in_batches(
            block,
            |key, _| key.equals(0),
            &[offset],
            |batch, _, place| {
                let kept = batch.in_order(&[zero], |is_kept, values, kept| {
                    batch.cells[1..]
                        .iter()
                        .zip(values)
                        .for_each(|(&(cell, _), value)| b.store(cell, kept[0], value));
                    vec![kept[0] + is_kept]
                });
                let count = kept[0].min(len - place[0]).min(batch.len);
                self.each(zero..count, |k| self.store(0, place[0] + k, &batch.get(k).1));
                vec![place[0] + count]
            },
        );
    }
}
