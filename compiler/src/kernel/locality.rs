//! How a kernel's loads move through memory, which decides whether it runs in tiles, across its
//! rows, or row by row.

use cranelift_entity::SecondaryMap;

use super::Kernel;
use crate::ir::{Op, Value};

/// The most bytes of results for each position that a tile holds.
const MOST_TILED_BYTES: u32 = 32;

/// How far an index usually moves when a coordinate grows by one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stride {
    #[default]
    Zero,
    Near,
    Far,
}

impl Kernel {
    /// Whether it is a plain map that loads across memory. Its proved checks must be gone: a tile
    /// keeps no order among faults.
    pub fn is_worth_tiling(&self) -> bool {
        let is_plain = self.folds.is_empty() && self.spread.is_none() && !self.element.body.has_loop();
        is_plain && !self.has_checks() && self.stored_bytes() <= MOST_TILED_BYTES && self.loads_across()
    }

    /// The same for a fold.
    pub fn folds_across_memory(&self) -> bool {
        self.only_folds()
            && self.outputs().map(|ty| ty.bytes()).sum::<u32>() <= 8 * MOST_TILED_BYTES
            && self.loads_across()
    }

    /// Whether it has no result but the totals of its rows, and cannot fault.
    pub(super) fn only_folds(&self) -> bool {
        !self.folds.is_empty() && self.stored == 0 && self.spread.is_none() && !self.has_checks()
    }

    fn has_checks(&self) -> bool {
        self.funcs().any(|func| func.any(|inst| inst.op.can_fault()))
    }

    /// Whether it loads what lies side by side in memory for successive rows, and not for successive columns.
    fn loads_across(&self) -> bool {
        self.strides_of_loads().contains(&[Stride::Near, Stride::Far])
    }

    /// Whether each of its loads is the same in successive rows, or the next in memory, as those of a filter are.
    pub fn slides_across_rows(&self) -> bool {
        let func = &self.element;
        !func.any(|inst| matches!(inst.op, Op::Div | Op::Rem) && func[inst.args[0]].op == Op::Row)
            && self.strides_of_loads().iter().all(|&[of_row, _]| of_row <= Stride::Near)
    }

    /// For each load, how its index moves with the row and with the column.
    fn strides_of_loads(&self) -> Vec<[Stride; 2]> {
        let (func, mut strides) = (&self.element, SecondaryMap::<Value, [Stride; 2]>::new());
        let mut loads = Vec::new();
        for (value, inst) in &func.insts {
            let along = |axis: usize| {
                let greatest = inst.args.iter().map(|&arg| strides[arg][axis]).max().unwrap_or_default();
                match inst.op {
                    Op::Row => [Stride::Near, Stride::Zero][axis],
                    Op::Column => [Stride::Zero, Stride::Near][axis],
                    Op::Position => [Stride::Far, Stride::Near][axis],
                    Op::Param => Stride::Far,
                    Op::Div if greatest == Stride::Near => Stride::Zero,
                    Op::Add | Op::Sub | Op::Rem | Op::Min | Op::Max => greatest,
                    Op::AtMost(_) | Op::InBounds(_) | Op::Cast => greatest,
                    _ if greatest == Stride::Zero => greatest,
                    _ => Stride::Far,
                }
            };
            loads.extend(matches!(inst.op, Op::Load(_)).then(|| strides[inst.args[0]]));
            strides[value] = [along(0), along(1)];
        }
        loads
    }

    /// The bytes that it stores for each position.
    pub fn stored_bytes(&self) -> u32 {
        self.outputs().take(self.stored).map(|ty| ty.bytes()).sum()
    }
}
