//! A kernel, specialised to what is known when it is launched.
//!
//! Extents are run-time values, so most bounds checks cannot be dropped at compile time. They can
//! be proved before each launch, though, and nearly every launch proves the same ones. A large
//! launch also has its small extents and strides as constants, and drops the comparisons of indices
//! that have one outcome throughout, such as the clamp of a broadcast.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::{Axes, Fold, Kernel};
use crate::build::{Builder, Rewriter, Val, rewrite};
use crate::ir::{Func, Op, Site, Type, Value};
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
    /// The unproved sites at which a check can fail only where its value is not used.
    pub guarded: SmallVec<[Site; 4]>,
    /// Arguments with their values, in ascending order.
    pub constants: SmallVec<[(u8, u8); 8]>,
    /// Comparisons, minima and maxima of the element, each with whether its first operand is the lesser.
    pub settled: Vec<(Value, bool)>,
}

impl Assumptions {
    /// The assumptions with no guarded sites, constants or settled comparisons.
    pub fn new(is_small: bool, unproved: SmallVec<[Site; 4]>) -> Self {
        Self { is_small, unproved, guarded: SmallVec::new(), constants: SmallVec::new(), settled: Vec::new() }
    }

    /// Whether code that was compiled under these assumptions is correct for a `launch`. These must have no
    /// constants and no settled comparisons.
    pub fn allow(&self, launch: &Self) -> bool {
        let has = |sites: &[Site], site| sites.binary_search(site).is_ok();
        let is_handled =
            |site| has(&self.unproved, site) && has(&self.guarded, site) <= has(&launch.guarded, site);
        launch.is_small >= self.is_small && launch.unproved.iter().all(is_handled)
    }
}

/// One way to compile a kernel.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Variant {
    /// The kernel, with all its checks.
    pub kernel: Arc<Kernel>,
    /// What it may rely on.
    pub assumptions: Assumptions,
    /// How much it reports about a fault.
    pub reporting: Reporting,
}

impl Variant {
    /// A bound on every extent, row, column and position.
    pub fn most(&self) -> u64 {
        if self.assumptions.is_small { SMALL } else { i64::MAX as u64 }
    }

    /// Whether the launch must be checked for a fault.
    pub fn can_fault(&self) -> bool {
        self.assumptions.unproved.len() > self.assumptions.guarded.len()
    }

    /// The value of an argument, if it is a constant.
    pub fn constant(&self, argument: usize) -> Option<u64> {
        let Kernel { axes, .. } = &*self.kernel;
        let own = |argument: usize| {
            let found = self.assumptions.constants.iter().find(|known| usize::from(known.0) == argument);
            found.map(|known| u64::from(known.1))
        };
        match argument {
            Kernel::ROWS => axes.extents[..axes.parallel].iter().map(|&extent| own(extent)).product(),
            Kernel::COLUMNS => axes.extents[axes.parallel..].iter().map(|&extent| own(extent)).product(),
            _ => own(argument),
        }
    }

    /// An argument that is an extent, such as [`Kernel::COLUMNS`].
    pub fn extent<'b>(&self, b: &'b Builder, argument: usize) -> Val<'b> {
        match self.constant(argument) {
            Some(extent) => b.bits(Type::U64, extent),
            None => b.op(Kernel::argument(argument), Type::U64, &[]).assume_at_most(self.most()),
        }
    }

    /// The kernel without its proved checks, and with bounds on its extents.
    pub fn specialised(&self) -> Kernel {
        let fold = |fold: &Fold| Fold {
            combine: self.specialise(&fold.combine, &[]),
            seed: fold.seed.as_ref().map(|seed| self.specialise(seed, &[])),
        };
        let kernel = &*self.kernel;
        Kernel {
            inputs: kernel.inputs.clone(),
            axes: kernel.axes.clone(),
            element: self.specialise(&kernel.element, &self.assumptions.settled),
            folds: kernel.folds.iter().map(fold).collect(),
            extents: kernel.extents.clone(),
            checks: kernel.checks.clone(),
            prefetched: kernel.prefetched.clone(),
            ..*kernel
        }
    }

    /// The specialised kernel with only rows and columns for axes. It computes its other coordinates by
    /// division.
    pub fn flattened(&self) -> Kernel {
        let kernel = self.specialised();
        let flatten = |func: &Func| match func.any(|inst| matches!(inst.op, Op::Coord(_))) {
            false => func.clone(),
            true => rewrite(func, func.stage, |b, inst, _| {
                let Op::Coord(axis) = inst.op else { return None };
                let place = [Op::Row, Op::Column].map(|op| b.op(op, Type::U64, &[]));
                Some(kernel.axes.coordinate(axis.into(), place, |extent| self.extent(b, extent)))
            }),
        };
        let fold =
            |fold: &Fold| Fold { combine: flatten(&fold.combine), seed: fold.seed.as_ref().map(flatten) };
        let (element, folds) = (flatten(&kernel.element), kernel.folds.iter().map(fold).collect());
        Kernel { axes: Axes::default(), element, folds, ..kernel }
    }

    fn specialise(&self, func: &Func, settled: &[(Value, bool)]) -> Func {
        let b = &Builder::continuing(func, func.stage);
        let is_proved = |site| self.assumptions.unproved.binary_search(&site).is_err();
        let results = Rewriter::with_params(b, func).block(&func.body, &mut |rewriter, value| {
            let (inst, arg) = (&func[value], |k: usize| rewriter.val(func[value].args[k]));
            let outcome = settled.binary_search_by_key(&value, |known| known.0).map(|k| settled[k].1);
            let new = match (inst.op, outcome) {
                (Op::Argument(word), _) if inst.ty == Type::U64 => match word as usize / 2 {
                    argument if self.kernel.extents.contains(&argument) => self.extent(b, argument),
                    argument => b.bits(inst.ty, self.constant(argument)?),
                },
                (Op::NonZero(site), _) if is_proved(site) => arg(0).after(arg(1)),
                (Op::InBounds(site), _) if self.assumptions.guarded.binary_search(&site).is_ok() => {
                    arg(0).lt(arg(1)).select(arg(0), 0).assume_at_most(self.most())
                }
                (Op::InBounds(site), _) if is_proved(site) => arg(0).assume_at_most(self.most()),
                // An index that passes is below its extent, and one that fails becomes 0.
                (Op::InBounds(_), _) => rewriter.copy(value).assume_at_most(self.most()),
                (Op::Lt, Ok(is_less)) => b.bool(is_less).after(arg(1)).after(arg(0)),
                (op, Ok(is_less)) => arg(usize::from(is_less == (op == Op::Max))).after(arg(1)).after(arg(0)),
                _ => return None,
            };
            Some(smallvec![new])
        });
        b.finish(&results)
    }
}
