//! The loops that must take their elements in order, and so in scalar code.
//!
//! Vectors can still do the rest. They compute a *batch* of elements into scratch space, where a
//! short scalar loop works on them.

use std::ops::Range;

use super::loops::Loops;
use crate::build::{Builder, Val};
use crate::ir::{Access, LINE_BYTES, Op, Type};
use crate::target::Isa;

/// The bytes of a batch, which stays in the first cache beside what is done with it.
pub(super) const BATCH_BYTES: u32 = 1024;
/// The most cache lines of one input that are prefetched at once.
const MOST_PREFETCHES: usize = 16;
/// The elements in a step of a short scalar loop.
const UNROLLING: u32 = 4;
/// The most operations in a combiner that is unrolled. Scalar code also computes an element of this size as
/// fast as it would load it from a batch.
pub(super) const SMALL_SIZE: usize = 16;

/// An array of tuples in scratch space, as a struct of arrays. A *cell* is one tuple.
pub(super) struct Cells<'b>(Vec<Column<'b>>);

enum Column<'b> {
    Stored(Access, Type),
    /// The same in every cell.
    Uniform(Val<'b>),
}

impl<'b> Cells<'b> {
    pub fn new(b: &Builder, types: impl Iterator<Item = Type>, count: u64) -> Self {
        Self(types.map(|ty| Column::Stored(b.packed_scratch(ty, count as u32), ty)).collect())
    }

    pub fn get(&self, index: Val<'b>) -> Vec<Val<'b>> {
        self.member(index, 1, 0)
    }

    /// Cell `k` of a group of `len` neighbours. The vectoriser turns the loads of a whole group into vector
    /// loads and shuffles.
    pub fn member(&self, group: Val<'b>, len: u16, k: u16) -> Vec<Val<'b>> {
        let value = |column: &Column<'b>| match *column {
            Column::Stored(cell, ty) => group.builder.load(
                Access { stride: cell.stride * len, offset: cell.stride * k, ..cell },
                ty,
                group,
            ),
            Column::Uniform(value) => value,
        };
        self.0.iter().map(value).collect()
    }

    /// Stores a cell. If there are fewer values than columns, they go to the last columns.
    pub fn put(&self, index: Val<'b>, values: &[Val<'b>]) {
        for (column, &value) in self.0[self.0.len() - values.len()..].iter().zip(values) {
            if let Column::Stored(cell, _) = *column {
                index.builder.store(cell, index, value);
            }
        }
    }
}

/// One iteration of an unrolled scalar loop.
#[derive(Clone, Copy)]
pub(super) struct Iteration<'b> {
    pub index: Val<'b>,
    /// Which copy of an unrolled step it is.
    pub copy: u32,
}

impl<'b> Loops<'b> {
    /// Applies `step` to a state for each index in order, in a loop that is unrolled if its body is small.
    pub fn unrolled(
        self,
        Range { start, end }: Range<Val<'b>>,
        init: &[Val<'b>],
        step: impl Fn(Iteration<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let combiners = self.kernel.folds.iter().map(|fold| fold.combine.cost()).sum::<usize>();
        let is_small = combiners.max(self.kernel.outputs().len()) <= SMALL_SIZE;
        let mut state = [&[start], init].concat();
        for count in [UNROLLING, 1].into_iter().skip((!is_small).into()) {
            let limit = end - ((end - start) & (count - 1));
            state = self.b.repeat(
                &state,
                |state| state[0].lt(limit),
                |state| {
                    let iterations = (0..count).map(|copy| Iteration { index: state[0] + copy, copy });
                    [
                        vec![state[0] + count],
                        iterations.fold(state[1..].to_vec(), |carried, iteration| step(iteration, &carried)),
                    ]
                    .concat()
                },
            );
        }
        state.split_off(1)
    }

    /// Applies `step` to a state for each batch of some columns, given its cells and its columns.
    /// A key, if the elements have one, is kept as a `u32`.
    pub fn in_batches(
        self,
        columns: Range<Val<'b>>,
        bytes: u32,
        init: &[Val<'b>],
        step: impl FnOnce(&Cells<'b>, Range<Val<'b>>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let key = self.kernel.scatter.map(|_| Type::U32);
        let types = Vec::from_iter(key.into_iter().chain(self.kernel.outputs().skip(self.kernel.stored)));
        let most = (bytes / types.iter().map(|ty| ty.bytes()).sum::<u32>().next_power_of_two()).max(16);
        let (mut cells, element) =
            (Cells::new(self.b, types.iter().copied(), most.into()), &self.kernel.element);
        for (column, &result) in
            cells.0.iter_mut().zip(&element.body.results).skip(1).filter(|_| key.is_some())
        {
            if let op @ (Op::Const(_) | Op::Argument(_)) = element[result].op {
                *column = Column::Uniform(self.b.op(op, element.ty(result), &[]));
            }
        }
        self.by_steps(columns.clone(), most, init, |first, state| {
            let batch = first..columns.end.min(first + most);
            self.by_regions(
                None,
                batch.clone(),
                |loops, column| loops.visit(column).0,
                |column, mut element| {
                    key.inspect(|&ty| element[0] = element[0].cast(ty));
                    cells.put(column - batch.start, &element);
                },
            );
            self.prefetch(first + 2 * most, most);
            step(&cells, batch, state)
        })
    }

    /// Prefetches the inputs of some columns. The hardware prefetcher stops while the scalar loop works on a
    /// batch.
    fn prefetch(self, first: Val<'b>, len: u32) {
        let element = &self.kernel.element;
        for inst in element.insts.values().filter(|inst| self.model.isa >= Isa::Avx2 && inst.ty.bytes() <= 8)
        {
            let (Op::Load(input), &[index]) = (inst.op, &inst.args[..]) else { continue };
            let index = match element[index].op {
                Op::Position => self.row() * self.columns() + first,
                Op::Column => first,
                _ => continue,
            };
            for offset in (0..len * u32::from(input.stride)).step_by(LINE_BYTES).take(MOST_PREFETCHES) {
                self.b.prefetch(Access { offset: offset as u16, ..input }, index);
            }
        }
    }

    /// Applies `step` to a state for each of some columns in turn, given its operands.
    pub fn in_order(
        self,
        columns: Range<Val<'b>>,
        init: &[Val<'b>],
        step: impl Fn(Iteration<'b>, &[Val<'b>], &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        if self.kernel.element.cost() <= SMALL_SIZE && !self.kernel.element.any(|inst| inst.op.can_fault()) {
            return self.unrolled(columns, init, |iteration, state| {
                step(iteration, &self.visit(iteration.index).0, state)
            });
        }
        self.in_batches(columns, BATCH_BYTES, init, |cells, batch, state| {
            self.unrolled(self.index(0)..batch.end - batch.start, state, |iteration, state| {
                step(
                    Iteration { index: batch.start + iteration.index, ..iteration },
                    &cells.get(iteration.index),
                    state,
                )
            })
        })
    }
}
