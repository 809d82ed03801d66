//! The passes of one FFT, or of two in a row, with the kernels that are fused into their ends.
//!
//! Two in a row are a convolution, the user's or Bluestein's. Everything here is the same on a CPU and a GPU,
//! whose code asks only for the source and the sink of each pass.

use std::ops::Range;

use super::chirp::Chirp;
use super::ends::{Changed, End, Neighbour};
use super::layout::Layout;
use super::real::{Adapted, Real};
use super::roots::{Factors, Roots};
use super::{Recipe, Request};
use crate::arithmetic::Number;
use crate::build::{Builder, Val};
use crate::ir::{Func, Type};
use crate::kernel::Kernel;
use crate::schedule::routine::Routine;
use crate::target::Target;

/// One FFT or two. Its passes are numbered through both.
pub struct Chain<'a> {
    pub request: &'a Request,
    pub target: &'a Target,
    /// The roots of each FFT.
    pub roots: &'a [Roots],
    pub layout: &'a Layout,
    pub chirp: Option<Chirp>,
    pub real: Option<Real>,
}

impl Chain<'_> {
    /// The number of passes.
    pub fn len(&self) -> usize {
        self.roots.len() * self.layout.passes.len()
    }

    /// Whether the [split](super::real) of a real transform follows the passes.
    pub fn ends_in_split(&self) -> bool {
        self.real.as_ref().is_some_and(Real::splits_results)
    }

    /// The number of passes, where that split counts as one.
    pub fn len_with_split(&self) -> usize {
        self.len() + usize::from(self.ends_in_split())
    }

    /// Stores result `k` of a real transform, from the results `k` and `-k` of the complex one.
    pub fn store_split<'b>(&self, row: Val<'b>, k: Val<'b>, results: [Number<'b>; 2]) {
        let number = self.real.as_ref().expect("it ends in a split").split(k, results);
        self.neighbour(row.builder, 1).store(row, k, &number);
    }

    /// Whether the passes of one of its transforms are to divide by the length.
    pub fn divides(&self, transform: usize) -> bool {
        self.chirp.is_none() && self.request.transforms[transform].is_inverse
    }

    /// The inputs of a kernel that are no transform's results.
    fn inputs(&self, kernel: usize) -> &[Type] {
        &self.request.kernels[kernel].kernel.inputs[kernel.min(1)..]
    }

    /// The number of the arguments before those of a kernel.
    fn first_argument(&self, kernel: usize) -> usize {
        let earlier = self.request.kernels[..kernel].iter().map(|variant| variant.kernel.argument_count);
        Recipe::OWN_ARGUMENTS + earlier.sum::<usize>()
    }

    fn neighbour<'b>(&self, b: &'b Builder, kernel: usize) -> Neighbour<'_, 'b> {
        let Request { transforms, len, kernels, .. } = self.request;
        let (transform, side) = (&transforms[kernel.saturating_sub(1)], kernel.min(1));
        Neighbour {
            variant: &kernels[kernel],
            roots: &self.roots[0],
            len: transform.row_lens(*len)[side],
            is_reversed: transform.is_reversed[side],
            is_down_columns: transform.is_down_columns,
            is_real: transform.is_real() && side == usize::from(transform.is_inverse),
            target: self.target,
            first_argument: self.first_argument(kernel),
            first_input: Recipe::OWN_INPUTS + (0..kernel).map(|k| self.inputs(k).len()).sum::<usize>(),
            first_row: b.op(Kernel::argument(Recipe::FIRST_ROW), Type::U64, &[]),
        }
    }

    fn scaled<'b>(&self, factors: Factors, index: Val<'b>, number: &Number<'b>) -> Number<'b> {
        self.roots[0].arithmetic().scale(number, &factors.load(index.like(0), 0, index))
    }

    /// The input of the second FFT that a result of the first becomes. Its [bound](Number::bound) is 1.
    pub fn link<'b>(&self, row: Val<'b>, index: Val<'b>, number: &Number<'b>) -> Number<'b> {
        match &self.chirp {
            Some(chirp) => self.scaled(chirp.spectrum, index, number),
            None => self.neighbour(row.builder, 1).pass_on(row, index, number),
        }
    }

    /// Calls `run` with the source and the sink of pass `k`. They are `between`, except at the ends of the
    /// chain.
    pub fn with_ends<'b, R>(
        &self,
        b: &'b Builder,
        k: usize,
        between: [&dyn End<'b>; 2],
        run: impl FnOnce([&dyn End<'b>; 2]) -> R,
    ) -> R {
        let [source, sink] = [0, self.request.transforms.len()].map(|kernel| self.neighbour(b, kernel));
        let adapted = self.real.as_ref().map(|real| {
            let len = self.request.complex_len();
            [(&source, len), (&sink, len.min(sink.len))].map(|(kernel, len)| Adapted {
                real,
                kernel,
                unsplit: between[1],
                len,
            })
        });
        let ends: [&dyn End<'b>; 2] = match &adapted {
            Some([source, sink]) => [source, sink],
            None => [&source, &sink],
        };
        let chirped = |_, index, number: &Number<'b>| match &self.chirp {
            Some(chirp) => self.scaled(chirp.inverse, index, number),
            None => number.clone(),
        };
        let [source, sink] = ends.map(|end| Changed { end, change: &chirped });
        let linked = Changed { end: between[1], change: &|row, index, number| self.link(row, index, number) };
        let inner_sink = if self.is_between_transforms(k + 1) { &linked } else { between[1] };
        run([if k == 0 { &source } else { between[0] }, if k + 1 == self.len() { &sink } else { inner_sink }])
    }

    /// Whether a transform starts with pass `k`, or ends before it.
    pub fn is_between_transforms(&self, k: usize) -> bool {
        k.is_multiple_of(self.layout.passes.len())
    }

    /// The routine whose code runs these passes.
    pub fn routine(
        &self,
        passes: Range<usize>,
        (func, team_size): (Func, u32),
        [table, between]: [Type; Recipe::OWN_INPUTS],
        unit_cost: u64,
    ) -> Routine {
        let count = self.request.kernels.len();
        let sink = &self.request.kernels[count - 1].kernel;
        // The first step has no earlier results to read, so that input is the table again.
        let own = [table, if passes.start == 0 { table } else { between }];
        Routine {
            func,
            inputs: own.iter().chain((0..count).flat_map(|k| self.inputs(k))).copied().collect(),
            outputs: if passes.end == self.len_with_split() {
                sink.outputs().collect()
            } else {
                vec![between]
            },
            argument_count: self.first_argument(count),
            team_size,
            unit_cost,
        }
    }
}
