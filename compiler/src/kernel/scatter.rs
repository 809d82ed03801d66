//! The kernels that write where the data say: those of a histogram, and of a split.
//!
//! Such a kernel has one row, which it cuts into blocks. Its element gives a *key*, the number of a
//! bin, and then a value for each output. The library checks the keys of a histogram, and those of a
//! split are bytes, so each has a bin.
//!
//! A split is a counting sort. It counts the keys of each block, scans the counts bin by bin, and
//! places the elements of each block from there on. So no block waits for another.

use serde::{Deserialize, Serialize};

use super::{Fold, Kernel, load};
use crate::build::{Builder, Val, inline};
use crate::ir::{Combining, Inst, Op, Type};

/// What a kernel does with its keys and values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scatter {
    /// Each block combines its values in copies of the bins that are its own: bin `k` of its
    /// copy `c` is at `(block * copies + c) * bins + k`. Its one fold has a neutral seed.
    Private,
    /// All blocks combine their values atomically in the same bins, which hold that seed at first.
    Atomic {
        /// Whether a block first combines its own in a workgroup's memory, which must hold the bins.
        gathers: bool,
    },
    /// Each value is stored at its key, which no other has. It is an update on a GPU.
    Store,
    /// Each block stores the values of each of `bins` in order, from the place that the input
    /// `offsets` has at `block * bins + k`. A key past the last bin drops its values.
    Place {
        /// The number of bins.
        bins: u32,
        /// An input of `u64`s.
        offsets: usize,
    },
}

/// The last arguments of a kernel that scatters, in order.
#[derive(Debug, Clone, Copy)]
pub enum Size {
    /// The elements in a block.
    BlockLen,
    /// The number of bins.
    Bins,
    /// The copies of them that a block has: a power of two.
    Copies,
    /// The first element of the outputs that it may touch. Only a GPU leaves any out.
    WindowStart,
    /// The end of those.
    WindowEnd,
}

impl Size {
    /// The number of them.
    pub const COUNT: usize = 5;

    /// Its number among the arguments of a kernel.
    pub fn of(self, kernel: &Kernel) -> usize {
        kernel.argument_count - Self::COUNT + self as usize
    }
}

impl Kernel {
    /// The kernel that scatters what this one computes. Its arguments are followed by the [`Size`]s.
    pub fn scattering(&self, scatter: Scatter) -> Kernel {
        let sizes = self.argument_count..self.argument_count + Size::COUNT;
        let extents = self.extents.iter().copied().chain(sizes.clone()).collect();
        Kernel { scatter: Some(scatter), stored: 0, argument_count: sizes.end, extents, ..self.clone() }
    }

    /// For each output of a histogram, the atomic operation that its combiner is, if all have one.
    pub fn atomics(&self) -> Option<Vec<Combining>> {
        Fold::atomics(&self.folds.first()?.combine)
    }

    /// The neutral value of each output of a histogram.
    pub fn neutral<'b>(&self, b: &'b Builder) -> Vec<Val<'b>> {
        inline(b, self.folds[0].seed.as_ref().expect("a histogram has a seed"), &[], |_, _| None)
    }

    /// For a histogram, the map that fills its bins with the seed.
    pub fn clearing(&self) -> Kernel {
        Kernel {
            stored: self.folds[0].width(),
            folds: Vec::new(),
            ..self.with_results(&[], |b, _| self.neutral(b))
        }
    }

    /// For a histogram, the fold that has a row for each bin, and a column for each copy in its last inputs.
    pub fn merging(&self) -> Kernel {
        let types = Vec::from_iter(self.folds[0].combine.result_types());
        let copies = self.with_results(&types, |b, first| {
            (first..).zip(&types).map(|(input, &ty)| load(input, ty, transposed(b))).collect()
        });
        Kernel { stored: 0, ..copies }
    }

    /// For a split, the histogram that counts its keys.
    pub fn counting(&self, bins: u32) -> Kernel {
        let counted = self.with_results(&[], |b, _| {
            let key = inline(b, &self.element, &[], |_, _| None)[0];
            let is_kept = if bins == 1 { key.equals(0) } else { b.bool(true) };
            vec![if bins == 1 { key.like(0) } else { key }, is_kept.cast(Type::U32)]
        });
        Kernel { folds: vec![Fold::sum(Type::U32)], ..counted }.scattering(Scatter::Private)
    }

    /// For a split, the kernel that places its values. Its last input is the offsets.
    pub fn placing(&self, bins: u32) -> Kernel {
        let with_offsets = Kernel { inputs: [&self.inputs[..], &[Type::U64]].concat(), ..self.clone() };
        with_offsets.scattering(Scatter::Place { bins, offsets: self.inputs.len() })
    }

    /// For a split whose keys come from arithmetic on floats, a map that stores the keys, and the same split
    /// with those as its last input. Otherwise a GPU's driver might round a key in one way when it is counted
    /// and in another when it is placed.
    pub fn with_stored_keys(&self) -> Option<[Kernel; 2]> {
        const BYTE: Type = Type::uint(8);
        let keys =
            self.with_results(&[], |b, _| vec![inline(b, &self.element, &[], |_, _| None)[0].cast(BYTE)]);
        keys.element.any(Inst::rounds).then(|| {
            let split = self.with_results(&[BYTE], |b, input| {
                let key = load(input, BYTE, b.op(Op::Position, Type::U64, &[])).cast(Type::U64);
                [&[key], &inline(b, &self.element, &[], |_, _| None)[1..]].concat()
            });
            [Kernel { stored: 1, ..keys }, split]
        })
    }

    /// The fold whose scan sums the counts of a split: all blocks of the first bin, then of the next, in one
    /// row. Its last argument is the number of blocks.
    pub fn summing_counts(bins: u32) -> Kernel {
        let counts = Kernel { argument_count: 3, extents: vec![0, 1, 2], ..Kernel::copy(Type::U32) };
        let by_bin = counts.with_results(&[], |b, _| {
            let [position, blocks] = [Op::Position, Kernel::argument(2)].map(|op| b.op(op, Type::U64, &[]));
            let index = if bins == 1 { position } else { position % blocks * bins + position / blocks };
            vec![load(0, Type::U32, index).cast(Type::U64)]
        });
        Kernel { stored: 0, folds: vec![Fold { seed: None, ..Fold::sum(Type::U64) }], ..by_bin }
    }

    /// From those counts and their scan, the offsets of a split: a row for each block.
    pub fn offsets() -> Kernel {
        Kernel::copy(Type::U32).with_results(&[Type::U64], |b, scanned| {
            let count = load(0, Type::U32, b.op(Op::Position, Type::U64, &[]));
            vec![load(scanned, Type::U64, transposed(b)) - count.cast(Type::U64)]
        })
    }
}

/// The element's position if the grid were laid out column by column.
fn transposed(b: &Builder) -> Val<'_> {
    let [row, column, rows] =
        [Op::Row, Op::Column, Kernel::argument(Kernel::ROWS)].map(|op| b.op(op, Type::U64, &[]));
    column * rows + row
}
