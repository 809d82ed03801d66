//! A fused kernel: one pass over some axes, before any loop is chosen.
//!
//! It is plain data with no sizes and no source lines in it, so it is its own cache key.

mod accumulator;
mod axes;
mod chain;
mod fold;
mod form;
mod phases;
mod print;
mod scan;
mod scatter;
mod tag;
mod variant;

pub use accumulator::Accumulating;
pub use axes::{Axes, AxisSet, MOST_AXES};
pub(crate) use chain::word_count;
pub use fold::Fold;
pub use form::Form;
pub use phases::{Link, Phase, Phases};
pub use scan::{LeftTotal, RADIX, Scan};
pub use scatter::{Scatter, Size};
pub use variant::{Assumptions, SMALL, Variant};

use serde::{Deserialize, Serialize};

use crate::build::{Builder, Val, inline};
use crate::fault::Fault;
use crate::ir::{Access, Func, Inst, Memory, Op, Stage, Type};

/// Computes an element at each position of a grid, stores some of its values and folds the others
/// along the rows. The rows and the columns of the grid may each stand for several [`Axes`].
///
/// Its arguments are 64-bit words: the number of columns, the number of rows, then its own. A
/// value starts a word, with zeros above it.
///
/// A fold cuts each row into *blocks* whose length the device chooses, and writes one total for
/// each: block `k` of row `r` at `r * blocks + k`, where an empty row has one block. If that is
/// the only block of its row, the total is [finished](Kernel::finish). If not, [`Kernel::partials`]
/// runs next.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kernel {
    /// The type of each [`Memory::Input`]. Element 0 of an empty one may be loaded, and is any value.
    pub inputs: Vec<Type>,
    /// What it runs over. Its element names one of several parallel or inner axes by [`Op::Coord`].
    pub axes: Axes,
    /// Has no parameters. It gives the stored values, or the carries of a scan, then the operands of each fold.
    /// Result `k`, or its total, goes to `Memory::Output(k)`.
    pub element: Func,
    /// How many of its results are stored.
    pub stored: usize,
    /// The folds of the other results.
    pub folds: Vec<Fold>,
    /// Whether it is more than a map, a fold, a scan or a scatter.
    pub form: Form,
    /// Its part in a scan, if it has one.
    pub scan: Option<Scan>,
    /// How it scatters its results, if the first of them is a key.
    pub scatter: Option<Scatter>,
    /// The number of its arguments, in 64-bit words.
    pub argument_count: usize,
    /// The arguments that are extents or counts of elements.
    pub extents: Vec<usize>,
    /// What the check at each site looks for.
    pub checks: Vec<Fault>,
    /// The inputs that an earlier [phase](Phases) loads. This kernel prefetches their next band while it
    /// computes, so that the earlier one does not wait for memory.
    pub prefetched: Vec<usize>,
}

/// Where an element is in the grid, as `u64`s. What a kernel does not use is dead code.
#[derive(Clone, Copy)]
pub struct Place<'b> {
    /// `row * columns + column`.
    pub position: Val<'b>,
    /// Its row.
    pub row: Val<'b>,
    /// Its column.
    pub column: Val<'b>,
}

impl<'b> Place<'b> {
    /// The value of a coordinate operation, or `None` for any other.
    pub fn locate(self, op: Op) -> Option<Val<'b>> {
        match op {
            Op::Position => Some(self.position),
            Op::Row => Some(self.row),
            Op::Column => Some(self.column),
            _ => None,
        }
    }
}

impl Kernel {
    /// The argument that is the number of columns.
    pub const COLUMNS: usize = 0;
    /// The argument that is the number of rows.
    pub const ROWS: usize = 1;

    /// The operation that reads an argument.
    pub fn argument(index: usize) -> Op {
        Op::Argument(2 * index as u32)
    }

    /// The kernel that stores its one input as it is.
    pub fn copy(ty: Type) -> Self {
        let b = Builder::new(Stage::Fused);
        let element = b.finish(&[load(0, ty, b.op(Op::Position, Type::U64, &[]))]);
        let extents = vec![Self::COLUMNS, Self::ROWS];
        Self {
            inputs: vec![ty],
            axes: Axes::default(),
            element,
            stored: 1,
            folds: Vec::new(),
            form: Form::Parallel,
            scan: None,
            scatter: None,
            argument_count: 2,
            extents,
            checks: Vec::new(),
            prefetched: Vec::new(),
        }
    }

    /// Whether it does just what [`copy`](Self::copy) does.
    pub fn is_copy(&self) -> bool {
        self.inputs.len() == 1 && self.gives_first_input()
    }

    /// Whether it just stores its first input, whatever others it has.
    pub fn gives_first_input(&self) -> bool {
        let is_plain =
            |inst: &Inst| matches!(inst.op, Op::Position | Op::Load(Access { memory: Memory::Input(0), .. }));
        self.stored == 1
            && self.folds.is_empty()
            && self.element.insts.len() == 2
            && self.element.insts.values().all(is_plain)
    }

    /// The type of each [`Memory::Output`].
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = Type> + '_ {
        // A key has no output, and all the carries of a scan have one between them.
        let func = if self.is_recurrence() { &self.folds[0].combine } else { &self.element };
        let skipped = usize::from(self.scatter.is_some()) + self.first_operand().saturating_sub(self.stored);
        let results = &func.body.results[skipped..];
        (0..results.len() + usize::from(self.is_chained()))
            .map(|k| results.get(k).map_or_else(|| self.state_type(), |&result| func.ty(result)))
    }

    /// All its functions.
    pub fn funcs(&self) -> impl Iterator<Item = &Func> {
        let folds = self.folds.iter().flat_map(|fold| [&fold.combine].into_iter().chain(&fold.seed));
        [&self.element].into_iter().chain(folds)
    }

    /// About how many machine operations it runs for each position, if its loops are long.
    pub fn cost(&self) -> usize {
        self.funcs().map(Func::cost).sum()
    }

    /// Whether one of its functions holds a loop, before any operation is expanded into one.
    pub fn has_loop(&self) -> bool {
        self.funcs().any(|func| func.body.has_loop())
    }

    /// Whether its element depends on a coordinate, and not on the position alone.
    pub fn has_coordinates(&self) -> bool {
        self.element.any(|inst| matches!(inst.op, Op::Row | Op::Column | Op::Coord(_)))
    }

    /// Whether one of its functions holds a check.
    pub fn can_fault(&self) -> bool {
        self.funcs().any(|func| func.any(|inst| inst.op.can_fault()))
    }

    /// The bytes that it stores for each position.
    pub fn stored_bytes(&self) -> u32 {
        self.outputs().take(self.stored).map(|ty| ty.bytes()).sum()
    }

    /// Computes the element at `place` in the middle of `b`. Its faults are not yet observed.
    /// The kernel must be [flattened](Variant::flattened).
    pub fn element<'b>(&self, b: &'b Builder, place: Place<'b>) -> Vec<Val<'b>> {
        inline(b, &self.element, &[], |inst, _| place.locate(inst.op))
    }

    /// This kernel with a new element. `more` inputs follow its own, and `results` gets the number of the
    /// first of those.
    fn with_results(
        &self,
        more: &[Type],
        results: impl for<'b> FnOnce(&'b Builder, u32) -> Vec<Val<'b>>,
    ) -> Kernel {
        let b = Builder::new(Stage::Fused);
        let element = b.finish(&results(&b, self.inputs.len() as u32));
        Kernel { inputs: [&self.inputs, more].concat(), axes: Axes::default(), element, ..self.clone() }
    }

    /// The kernel that folds the totals of this one's blocks, which are its last inputs.
    /// It takes the same arguments, with the number of blocks for that of columns.
    pub fn partials(&self) -> Kernel {
        self.reloading(self.stored)
    }

    /// The kernel that has this one's results from `first` on, and loads them from its last inputs.
    pub fn reloading(&self, first: usize) -> Kernel {
        let b = Builder::new(self.element.stage);
        let mut inputs = self.inputs.clone();
        let reload = |ty| {
            inputs.push(ty);
            load(inputs.len() as u32 - 1, ty, b.op(Op::Position, Type::U64, &[]))
        };
        let element = b.finish(&self.element.result_types().skip(first).map(reload).collect::<Vec<_>>());
        Kernel {
            inputs,
            axes: Axes::default(),
            element,
            stored: self.stored - first,
            folds: self.folds.clone(),
            form: self.form,
            scan: self.scan,
            scatter: self.scatter,
            argument_count: self.argument_count,
            extents: self.extents.clone(),
            checks: self.checks.clone(),
            prefetched: Vec::new(),
        }
    }
}

/// Loads an element of an input.
fn load(input: u32, ty: Type, index: Val) -> Val {
    index.builder.load(Access::of(Memory::Input(input), ty), ty, index)
}
