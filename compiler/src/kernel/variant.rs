//! A kernel, specialised to what is known when it is launched.
//!
//! Extents are run-time values, so most bounds checks cannot be dropped at compile time. They can
//! be proved before each launch, though, and nearly every launch proves the same ones.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Fold, Kernel};
use crate::build::{Builder, Val, rewrite};
use crate::ir::{Func, Op, Site, Type};
use crate::status::Reporting;

/// The greatest extent and the greatest number of positions in a small launch.
pub const SMALL: u64 = i32::MAX as u64;

/// What holds for one launch.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Assumptions {
    /// Whether the grid's size and sides, and each of [`Kernel::extents`], are at most [`SMALL`].
    pub is_small: bool,
    /// The sites at which a check may fail, in ascending order.
    pub unproved: SmallVec<[Site; 4]>,
    /// What is known of its rows.
    pub rows: Rows,
}

/// The length of the rows of a launch, as far as it changes their loops.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rows {
    /// Any length.
    Any,
    /// At least 1, and no more than a block of a fold.
    Short,
    /// This length, which is short.
    Exactly(u8),
}

/// One way to compile a kernel.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Variant {
    /// The kernel, with all its checks.
    pub kernel: Arc<Kernel>,
    /// What it may rely on.
    pub assumptions: Assumptions,
    /// What it says of a fault.
    pub reporting: Reporting,
}

impl Variant {
    /// A bound on every extent, row, column and position.
    pub fn most(&self) -> u64 {
        if self.assumptions.is_small { SMALL } else { i64::MAX as u64 }
    }

    /// Whether the launch must be checked for a fault.
    pub fn can_fault(&self) -> bool {
        !self.assumptions.unproved.is_empty()
    }

    /// An argument that is an extent, such as [`Kernel::COLUMNS`].
    pub fn extent<'b>(&self, b: &'b Builder, argument: usize) -> Val<'b> {
        match self.assumptions.rows {
            Rows::Exactly(len) if argument == Kernel::COLUMNS => b.int(Type::U64, len.into()),
            _ => b.op(Kernel::argument(argument), Type::U64, &[]).assume_at_most(self.most()),
        }
    }

    /// The kernel without its proved checks, and with bounds on its extents.
    pub fn specialised(&self) -> Kernel {
        let fold = |fold: &Fold| Fold {
            combine: self.specialise(&fold.combine),
            seed: fold.seed.as_ref().map(|seed| self.specialise(seed)),
        };
        let kernel = &*self.kernel;
        Kernel {
            inputs: kernel.inputs.clone(),
            element: self.specialise(&kernel.element),
            folds: kernel.folds.iter().map(fold).collect(),
            extents: kernel.extents.clone(),
            checks: kernel.checks.clone(),
            ..*kernel
        }
    }

    fn specialise(&self, func: &Func) -> Func {
        let is_proved = |site| self.assumptions.unproved.binary_search(&site).is_err();
        rewrite(func, func.stage, |b, inst, args| match inst.op {
            Op::Argument(word) if self.kernel.extents.contains(&(word as usize / 2)) => {
                Some(self.extent(b, word as usize / 2))
            }
            Op::NonZero(site) if is_proved(site) => Some(args[0].after(args[1])),
            Op::InBounds(site) if is_proved(site) => Some(args[0].assume_at_most(self.most())),
            // An index that passes is below its extent, and one that fails becomes 0.
            Op::InBounds(_) => Some(b.op(inst.op, inst.ty, args).assume_at_most(self.most())),
            _ => None,
        })
    }
}
