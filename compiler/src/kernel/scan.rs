//! The kernels of a scan, which are folds.
//!
//! A scan first folds each block of a row, then scans those totals, and then folds each block
//! again, from the total of the blocks before it and storing as it goes. So no block waits for
//! another, and the order of the operations depends on the shape alone.

use super::Kernel;
use crate::build::{Builder, Val, inline};
use crate::ir::{Access, Memory, Op, Type};

/// What makes a kernel with one fold and no seed a part of a scan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scan {
    /// The most elements in a block. All parts must cut a row alike.
    pub block_len: u64,
    /// Whether each position gets the total up to it. The stored values of its element are then
    /// not stored: they are the *carry*, the total of the blocks before. The first block has none.
    pub is_running: bool,
}

impl Kernel {
    /// Whether it is the part of a scan that stores the results.
    pub fn is_running(&self) -> bool {
        self.scan.is_some_and(|scan| scan.is_running)
    }

    /// This fold, as the part of a scan that finds the totals of the blocks.
    pub fn totalling(&self, block_len: u64) -> Kernel {
        Kernel { scan: Some(Scan { block_len, is_running: false }), ..self.clone() }
    }

    /// This fold, as the part of a scan that stores the results. Its last inputs are the scanned
    /// totals of the blocks, which may be empty if each row is one block.
    pub fn running(&self, block_len: u64) -> Kernel {
        let (b, mut inputs) = (Builder::new(self.element.stage), self.inputs.clone());
        let [columns, row, column] =
            [Self::argument(Self::COLUMNS), Op::Row, Op::Column].map(|op| b.op(op, Type::U64, &[]));
        let pitch = columns.gt(block_len).select((columns + (block_len - 1)) >> block_len.ilog2(), 0);
        let previous = row * pitch + ((column >> block_len.ilog2()).max(1) - 1);
        let carry = |ty| {
            inputs.push(ty);
            b.load(Access::of(Memory::Input(inputs.len() as u32 - 1), ty), ty, previous)
        };
        let mut results: Vec<Val> = self.outputs().map(carry).collect();
        results.extend(inline(&b, &self.element, &[], |_, _| None));
        let scan = Some(Scan { block_len, is_running: true });
        Kernel { inputs, element: b.finish(&results), stored: self.outputs().len(), scan, ..self.clone() }
    }
}
