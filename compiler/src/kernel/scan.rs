//! The kernels of a scan, which are folds.
//!
//! A scan first folds each block of a row, then scans those totals, and then folds each block
//! again, with the total of the blocks before it and storing as it goes. So no block waits for
//! another, and the order of the operations depends on the shape alone.
//!
//! If the combiner rounds, that order matters. Were a block to start from a total that was summed
//! in another order than the last result before it, a running sum of positive terms could fall
//! there. So such a scan is *nested*: every result is a left total combined with a prefix of the
//! rest, which is again of that form, and each left total is the last prefix of its own part.
//! Rounding is monotonic, so a sum then never falls, and a 0 leaves it as it is.
//!
//! The totals of the blocks are therefore not merged into one carry. They are scanned in *tiers*:
//! the first takes [`RADIX`] blocks at a time, one after the other, the second as many of those
//! groups, and so on. A result takes one carry from each tier, the nearest first.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Axes, Form, Kernel, load};
use crate::build::{Builder, Val, inline};
use crate::ir::{Func, LoopKind, Op, Type, prune};

/// The totals in a group of a tier. Each prefix of a group is computed apart, so it must be small.
pub const RADIX: u64 = 64;

/// The role of a kernel in a scan. Such a kernel has one fold, and no seed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scan {
    /// The most elements in a block. All parts must cut a row alike.
    pub block_len: u64,
    /// How many totals of earlier blocks its element gives before its operands. With none, it
    /// only finds the totals of the blocks. With any, each position gets the total up to it.
    pub carries: usize,
    /// Whether it is the whole of a [chained](Kernel::chained) scan, which finds its own carries.
    pub is_chained: bool,
}

impl Kernel {
    /// Whether it is the part of a scan that stores the results.
    pub fn is_running(&self) -> bool {
        self.scan.is_some_and(|scan| scan.carries > 0 || scan.is_chained)
    }

    /// Whether it is a part of a nested scan. Both parts must then fold a full block in the same order.
    pub fn is_nested(&self) -> bool {
        self.scan.is_some() && self.rounds()
    }

    /// The number of results of its element that come before the operands of its folds.
    pub fn first_operand(&self) -> usize {
        match self.form {
            Form::Recurrence { .. } => 0,
            Form::Update { .. } => 1 + self.stored,
            _ => self.scan.map_or(self.stored, |scan| scan.carries * self.stored),
        }
    }

    /// Its element without the carries, which is the same in both parts of a scan.
    pub fn element_without_carries(&self) -> Cow<'_, Func> {
        if !self.is_running() {
            return Cow::Borrowed(&self.element);
        }
        let mut element = self.element.clone();
        element.body.results.drain(..self.first_operand());
        Cow::Owned(prune(&element))
    }

    /// This fold, as the part of a scan that finds the totals of the blocks.
    pub fn totalling(&self, block_len: u64) -> Kernel {
        Kernel { scan: Some(Scan { block_len, carries: 0, is_chained: false }), ..self.clone() }
    }

    /// This fold, as the part of a scan that stores the results. Its last inputs are the scanned
    /// totals of each tier, of which a scan that is not nested has one. They may be empty if each
    /// row is one block.
    pub fn running(&self, block_len: u64, tiers: usize) -> Kernel {
        let (b, mut inputs) = (Builder::new(self.element.stage), self.inputs.clone());
        let [columns, row, column] =
            [Self::argument(Self::COLUMNS), Op::Row, Op::Column].map(|op| b.op(op, Type::U64, &[]));
        let mut results = Vec::new();
        for tier in 0..tiers {
            let bits = span_bits(block_len, tier);
            let pitch = columns.gt(1u64 << bits).select((columns + ((1u64 << bits) - 1)) >> bits, 0);
            let previous = row * pitch + ((column >> bits).max(1) - 1);
            for ty in self.outputs() {
                results.push(load(inputs.len() as u32, ty, previous));
                inputs.push(ty);
            }
        }
        results.extend(inline(&b, &self.element, &[], |_, _| None));
        let scan = Some(Scan { block_len, carries: tiers, is_chained: false });
        Kernel { inputs, element: b.finish(&results), stored: self.outputs().len(), scan, ..self.clone() }
    }

    /// This fold, as the map that scans one tier. Its last inputs are the tier below, or else the
    /// totals of the blocks. Its last arguments are the length of their rows, and the distance
    /// between the ones that it takes: [`RADIX`], or else 1.
    pub fn scanning_tier(&self) -> Kernel {
        let (b, sizes) = (Builder::new(self.element.stage), self.argument_count..self.argument_count + 2);
        let [len, step, row, column] =
            [Self::argument(sizes.start), Self::argument(sizes.start + 1), Op::Row, Op::Column]
                .map(|op| b.op(op, Type::U64, &[]));
        let first = column & !(RADIX - 1);
        let total = |k: Val| -> Vec<Val> {
            // The clamp changes nothing, but shows which totals a GPU must bind.
            let k = b.val(k.value).max(first).min(column);
            let index = row * len + (((k + 1) * step).min(len).max(1) - 1);
            (self.inputs.len() as u32..)
                .zip(self.outputs())
                .map(|(input, ty)| load(input, ty, index))
                .collect()
        };
        let prefix = b.count(LoopKind::Bounded, first + 1..column + 1, &total(first), |k, prefix| {
            self.combine(&b, prefix, &total(k))
        });
        Kernel {
            inputs: self.inputs.iter().copied().chain(self.outputs()).collect(),
            axes: Axes::default(),
            element: b.finish(&prefix),
            stored: prefix.len(),
            folds: Vec::new(),
            argument_count: sizes.end,
            extents: self.extents.iter().copied().chain(sizes).collect(),
            ..self.clone()
        }
    }

    /// In a nested scan, each carry of the block that starts at `column`, the nearest first, and
    /// whether there is one. `element` is any element of that block.
    pub fn carries<'b>(&self, column: Val<'b>, element: &[Val<'b>]) -> Vec<LeftTotal<'b>> {
        let Scan { block_len, carries, .. } = self.scan.expect("it is a part of a scan");
        let carry = |tier: usize| LeftTotal {
            exists: ((column.cast(Type::U64) >> span_bits(block_len, tier)) & (RADIX - 1)).differs(0),
            total: element[tier * self.stored..][..self.stored].to_vec(),
        };
        (0..carries).map(carry).collect()
    }

    /// A prefix with each of `lefts` combined in front of it, in turn.
    pub fn prepend<'b>(&self, b: &'b Builder, lefts: &[LeftTotal<'b>], prefix: &[Val<'b>]) -> Vec<Val<'b>> {
        lefts.iter().fold(prefix.to_vec(), |prefix, left| {
            b.branch(left.exists, || self.combine(b, &left.total, &prefix), || prefix.clone())
        })
    }
}

/// A total that is to be combined in front of a prefix: that of the earlier parts in the same group.
#[derive(Clone)]
pub struct LeftTotal<'b> {
    /// Whether any part does. If none does, the total means nothing.
    pub exists: Val<'b>,
    /// Its columns.
    pub total: Vec<Val<'b>>,
}

/// The binary logarithm of the number of elements that one total of a tier stands for.
fn span_bits(block_len: u64, tier: usize) -> u32 {
    block_len.ilog2() + tier as u32 * RADIX.ilog2()
}
