//! What the shaders of all kernels are built with: the arguments of a dispatch, the index type, and the
//! stores.
//!
//! Indices are `u32`s if the launch is small enough, since a GPU emulates 64-bit arithmetic.

use super::{Schedule, per_word};
use crate::build::{Builder, Val};
use crate::ir::{Access, Memory, Op, Type};
use crate::kernel::Place;

/// The 32-bit arguments that describe a dispatch. They follow the kernel's arguments, and a layout's follow
/// them.
#[derive(Clone, Copy)]
pub(super) enum Arg {
    /// The first unit of the dispatch, in two words.
    First = 0,
    /// The number of its units.
    Count = 2,
    /// The low word of its first position.
    Origin = 3,
    /// In a fold, the binary logarithm of the number of invocations that share a block. In a map with
    /// tiles, their height in the low half and their width in the high one.
    Shape = 4,
    /// The length of the canary's loop, which no driver must know beforehand.
    CanaryLen = 5,
    /// A zero that no driver can know to be one.
    Zero = 6,
    /// The length of the input of a stencil's window if all of that is bound, and else 0.
    WindowLen = 7,
}

pub(super) const DISPATCH_WORDS: u32 = 8;

/// A shader under construction.
#[derive(Clone, Copy)]
pub(super) struct Shader<'b> {
    pub b: &'b Builder,
    pub schedule: &'b Schedule,
}

impl<'b> Shader<'b> {
    pub fn arg(self, word: Arg) -> Val<'b> {
        self.argument(word, Type::U32)
    }

    /// The first unit, as an index.
    pub fn first(self) -> Val<'b> {
        self.argument(Arg::First, self.index_type())
    }

    fn argument(self, word: Arg, ty: Type) -> Val<'b> {
        self.b.op(Op::Argument(self.schedule.first_dispatch_word() + word as u32), ty, &[])
    }

    /// An extent of the grid, as an index.
    pub fn extent(self, argument: usize) -> Val<'b> {
        self.index(self.schedule.variant.extent(self.b, argument))
    }

    /// A number in the type that holds any unit or position.
    pub fn index(self, number: Val<'b>) -> Val<'b> {
        number.cast(self.index_type())
    }

    fn index_type(self) -> Type {
        if self.schedule.variant.assumptions.is_small { Type::U32 } else { Type::U64 }
    }

    pub fn local_id(self) -> Val<'b> {
        let last = self.schedule.workgroup_size() - 1;
        self.b.op(Op::LocalId, Type::U32, &[]).assume_at_most(last.into())
    }

    pub fn group_id(self) -> Val<'b> {
        self.b.op(Op::GroupId, Type::U32, &[])
    }

    /// The element at these indices, with its faults not yet observed.
    pub fn element(self, position: Val<'b>, row: Val<'b>, column: Val<'b>) -> Vec<Val<'b>> {
        self.schedule.kernel.element(self.b, self.place(position, row, column))
    }

    /// The place with these indices.
    pub fn place(self, position: Val<'b>, row: Val<'b>, column: Val<'b>) -> Place<'b> {
        let widen = |index: Val<'b>| index.cast(Type::U64).assume_at_most(self.schedule.variant.most());
        Place { position: widen(position), row: widen(row), column: widen(column) }
    }

    /// Reports the faults of `values`.
    pub fn observe(self, values: &[Val<'b>], key: Val<'b>) -> Vec<Val<'b>> {
        let can_fault = self.schedule.variant.can_fault();
        values.iter().map(|&value| if can_fault { value.observe(key) } else { value }).collect()
    }

    /// Stores one element of an output.
    pub fn store(self, output: usize, index: Val<'b>, value: Val<'b>) {
        self.b.store(Access::of(Memory::Output(output as u32), value.ty()), index, value);
    }

    /// Stores the values of the first outputs at each of `positions`, which form aligned runs of `run`.
    /// `values` goes position by position. Where a run fills whole words, narrow elements are stored a word
    /// at a time, which saves an atomic for each.
    pub fn store_runs(self, run: u32, positions: &[Val<'b>], values: &[Val<'b>]) {
        let width = values.len() / positions.len();
        for output in 0..width {
            let (value, count) = (|k: usize| values[k * width + output], per_word(values[output].ty()));
            for (k, &position) in positions.iter().enumerate() {
                if count == 1 || count > run {
                    self.store(output, position, value(k));
                } else if k % count as usize == 0 {
                    self.store_word(output, position, |place| value(k + place as usize));
                }
            }
        }
    }

    /// Stores the whole word of narrow elements that starts at a position. `element` gives each by its place
    /// in the word.
    pub fn store_word(self, output: usize, position: Val<'b>, element: impl Fn(u32) -> Val<'b>) {
        let first = element(0);
        let (count, bits) = (per_word(first.ty()), 8 * first.ty().bytes());
        let word = (1..count).fold(bit_field(first), |word, k| word | bit_field(element(k)) << (k * bits));
        self.store(output, position >> count.ilog2(), word);
    }
}

/// The bits of a narrow element, zero-extended to the word that it shares with its neighbours.
pub(super) fn bit_field(element: Val) -> Val {
    element.cast(Type::uint(8 * element.ty().bytes())).cast(Type::U32)
}
