//! Splits the element of a fold that reuses its operands, as a product of matrices does.
//!
//! Two parallel axes make a matrix of totals. The operands of the fold are computed from *left* values,
//! which are the same along a row of that, and from *right* values, which are the same down a column.
//! A schedule computes both once for a tile: into the cache on a CPU, and into workgroup memory on a GPU.

use smallvec::smallvec;

use crate::analysis::affine::{Stride, Strides};
use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Op, Type, Value};
use crate::kernel::Kernel;

/// The most bytes of left values, of right ones and of totals. More would not stay in registers.
const MOST_BYTES: u32 = 32;

/// The left values of an element (side 0), and the right ones (side 1).
pub(super) struct Sides<'k> {
    kernel: &'k Kernel,
    values: [Vec<Value>; 2],
    lie_along: [bool; 2],
}

impl<'k> Sides<'k> {
    /// The sides for the matrix of these two axes, if the operands of the folds depend on nothing else that
    /// varies.
    pub fn of(
        kernel: &'k Kernel,
        extents: &[Option<u64>],
        axes @ [down, across]: [usize; 2],
    ) -> Option<Self> {
        let func = &kernel.element;
        let is_straight = func.body.nesting() == 0;
        let only_folds = !kernel.folds.is_empty() && kernel.stored == 0 && kernel.scatter.is_none();
        if !(only_folds && kernel.commutes() && is_straight) || kernel.can_fault() {
            return None;
        }
        let (strides, mut values) = (Strides::of(func, &kernel.axes, extents), [Vec::new(), Vec::new()]);
        let is_core = |value: Value| strides[value].axes.has(down) && strides[value].axes.has(across);
        for (_, inst) in func.insts.iter().filter(|&(value, _)| is_core(value)) {
            if inst.op.access().is_some() || inst.args.is_empty() {
                return None;
            }
            for &arg in inst.args.iter().filter(|&&arg| !is_core(arg)) {
                let varies = kernel.axes.inner().chain(axes).any(|axis| strides[arg].axes.has(axis));
                let side = &mut values[usize::from(!strides[arg].axes.has(down))];
                side.extend((varies && !side.contains(&arg)).then_some(arg));
            }
        }
        let lie_along = axes.map(|axis| {
            let is_far = |strides: &[Stride]| !matches!(strides.last(), Some(Stride::Exact(-1..=1)));
            strides.loads().any(|load| load.index.strides[axis].is_unit() && is_far(&load.index.strides))
        });
        let fits = |values: &Vec<Value>| {
            values.iter().map(|&value| func.ty(value).bytes()).sum::<u32>() <= MOST_BYTES
        };
        let results = &func.body.results;
        (results.iter().all(|&result| is_core(result)) && values.iter().chain([results]).all(fits))
            .then_some(Self { kernel, values, lie_along })
    }

    /// The types of the values of a side.
    pub fn types(&self, side: usize) -> impl Iterator<Item = Type> + Clone {
        self.values[side].iter().map(|&value| self.kernel.element.ty(value))
    }

    /// Whether the loads of a side lie along its own axis in memory, rather than along the columns.
    pub fn lies_along(&self, side: usize) -> bool {
        self.lie_along[side]
    }

    /// Computes the values of a side. `locate` gives the value of each coordinate operation.
    pub fn values<'b>(
        &self,
        side: usize,
        b: &'b Builder,
        locate: impl Fn(Op) -> Option<Val<'b>>,
    ) -> Vec<Val<'b>> {
        self.evaluate(b, &self.values[side], |value| locate(self.kernel.element[value].op))
    }

    /// Adds one column to a total, given the values of both sides. If it `fuses`, a sum of products of floats
    /// uses a fused multiply-add.
    pub fn absorb<'b>(
        &self,
        total: &[Val<'b>],
        sides: [&[Val<'b>]; 2],
        fuses: bool,
        locate: impl Fn(Op) -> Option<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let (kernel, b, given) = (self.kernel, total[0].builder, sides.concat());
        let operands = self.evaluate(b, &kernel.element.body.results, |value| {
            let place = self.values.iter().flatten().position(|&known| known == value);
            place.map(|k| given[k]).or_else(|| locate(kernel.element[value].op))
        });
        kernel
            .fused_sum(total, &operands)
            .filter(|_| fuses)
            .unwrap_or_else(|| kernel.combine(b, total, &operands))
    }

    fn evaluate<'b>(
        &self,
        b: &'b Builder,
        wanted: &[Value],
        given: impl Fn(Value) -> Option<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let mut rewriter = Rewriter::new(b, &self.kernel.element);
        rewriter.block(&self.kernel.element.body, &mut |_, value| given(value).map(|val| smallvec![val]));
        rewriter.flatten(wanted)
    }
}
