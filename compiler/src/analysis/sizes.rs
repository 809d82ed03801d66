//! Finds what is worth specialising a large launch on: small arguments that shape its accesses, and
//! comparisons of indices that may have one outcome throughout.

use cranelift_entity::SecondaryMap;
use serde::{Deserialize, Serialize};

use super::affine::{Stride, Strides};
use crate::ir::{Op, Type, Value};
use crate::kernel::{AxisSet, Form, Kernel};

/// The greatest argument that becomes a constant.
const MOST_CONSTANT: u64 = 64;
/// The greatest row length that becomes a constant in a map whose accesses are piecewise, as those of a
/// padding or a concatenation are. Each piece may still be short.
pub const MOST_PIECEWISE_CONSTANT: u64 = 128;
/// A kernel with more operations for each load is compute-bound, and does not repay a second compilation.
const MOST_WORK_PER_LOAD: usize = 100;

/// An argument that is worth having as a constant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Candidate {
    pub argument: usize,
    /// The greatest value at which it is worth it.
    pub most: u64,
    /// An extent that must be a constant too, or this one is of no use.
    pub beside: Option<usize>,
}

/// What a `u64` is computed from.
#[derive(Clone, Copy, Default)]
struct Sources {
    /// A bit for each of the first 64 arguments.
    arguments: u64,
    has_data: bool,
}

/// The candidates in the order of their arguments, and the comparisons.
pub(super) fn candidates(kernel: &Kernel) -> (Vec<Candidate>, Vec<Value>) {
    // Both passes of a scan must get the same schedule, so the loads of its carries are ignored.
    let (func, axes, own) = (&kernel.element, &kernel.axes, kernel.element_without_carries());
    let unknown = vec![None; axes.rank()];
    let loads = Vec::from_iter(Strides::of(&own, axes, &unknown).loads());
    if kernel.scatter.is_some()
        || matches!(kernel.form, Form::Serial { .. })
        || own.size() > MOST_WORK_PER_LOAD * (loads.len() + 4)
    {
        return Default::default();
    }
    let strides = Strides::of(func, axes, &unknown);
    let (mut candidates, mut comparisons) = (Vec::new(), Vec::new());
    let last = axes.rank() - 1;
    let has_pieces = kernel.folds.is_empty() && loads.iter().any(|load| load.index.piecewise.has(last));
    let most_in_row = if has_pieces { MOST_PIECEWISE_CONSTANT } else { MOST_CONSTANT };
    if kernel.has_coordinates() || !kernel.folds.is_empty() {
        // The first axis is most often a batch, of any size, which only the outermost loop sees.
        let is_batch = loads.iter().all(|load| !matches!(load.index.strides[0], Stride::Exact(_)));
        let most = |axis: usize| match axis {
            0 if axes.parallel > 0 && is_batch => 1,
            _ if axis == last => most_in_row,
            _ => MOST_CONSTANT,
        };
        let extent = |(axis, &argument)| Candidate { argument, most: most(axis), beside: None };
        candidates.extend(axes.extents.iter().enumerate().map(extent));
    }
    let mut add = |sources: Sources, beside| {
        let arguments = (0..64).filter(|argument| sources.arguments >> argument & 1 == 1);
        candidates.extend(arguments.map(|argument| Candidate { argument, most: most_in_row, beside }));
    };
    let mut sources = SecondaryMap::<Value, Sources>::new();
    for (value, inst) in &func.insts {
        sources[value] = match inst.op {
            Op::Argument(word) if inst.ty == Type::U64 => {
                Sources { arguments: 1u64.checked_shl(word / 2).unwrap_or(0), has_data: false }
            }
            Op::Load(_) | Op::Param => Sources { arguments: 0, has_data: true },
            Op::Counter => Sources::default(),
            Op::InBounds(_) | Op::NonZero(_) | Op::After => sources[inst.args[0]],
            _ => inst.args.iter().fold(Sources::default(), |all, &arg| Sources {
                arguments: all.arguments | sources[arg].arguments,
                has_data: all.has_data || sources[arg].has_data,
            }),
        };
        let &[a, b] = &inst.args[..] else { continue };
        if inst.op == Op::Counter && !sources[b].has_data && strides[b].axes.is_empty() {
            add(sources[b], None);
        }
        if func.ty(a) != Type::U64 || sources[value].has_data || strides[value].axes.is_empty() {
            continue;
        }
        comparisons.extend(matches!(inst.op, Op::Lt | Op::Min | Op::Max).then_some(value));
        let (moving, fixed) = if strides[a].axes.is_empty() { (b, a) } else { (a, b) };
        let beside = match (inst.op, only(strides[moving].axes)) {
            _ if !strides[fixed].axes.is_empty() => continue,
            (Op::Mul | Op::Div | Op::Rem, _) => None,
            // An offset or an edge along a short axis decides which elements its neighbours are.
            (Op::Add | Op::Sub | Op::Min | Op::Max | Op::Lt | Op::Eq, Some(axis)) if axis > 0 => {
                Some(axes.extents[axis])
            }
            _ => continue,
        };
        add(sources[fixed], beside);
    }
    candidates.retain(|candidate| candidate.argument <= u8::MAX.into());
    candidates.sort_unstable();
    candidates.dedup();
    (candidates, comparisons)
}

fn only(axes: AxisSet) -> Option<usize> {
    axes.iter().next().filter(|_| axes.iter().count() == 1)
}
