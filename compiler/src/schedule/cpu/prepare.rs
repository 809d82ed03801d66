//! Rewrites a specialised kernel before a schedule is chosen. The cost model sees strides only in straight
//! code, so cheap branches become selects and short loops are unrolled.

use crate::analysis::affine::{Stride, Strides};
use crate::build::rewrite;
use crate::ir::{Op, Type};
use crate::kernel::{Form, Kernel, Variant};
use crate::simplify::{speculated, unrolled};

pub(crate) fn prepared(variant: &Variant) -> Kernel {
    let mut kernel = variant.specialised();
    // Both passes of a scan must get the same schedule, and the branches of a serial kernel have stores in
    // them.
    if kernel.scan.is_none() && !matches!(kernel.form, Form::Serial { .. }) {
        kernel.element = speculated(&kernel.element).unwrap_or(kernel.element);
        // A loop stops at its first fault, which straight code would not do.
        if !kernel.can_fault() {
            kernel.element = unrolled(&kernel.element).unwrap_or(kernel.element);
        }
    }
    reordered(kernel, variant)
}

/// Loop interchange: if a fold commutes, the inner axis that is consecutive in memory goes last, as in the
/// sum of all of a transposed matrix. A scan has one inner axis, so its blocks are never reordered.
fn reordered(kernel: Kernel, variant: &Variant) -> Kernel {
    let (axes, last) = (&kernel.axes, kernel.axes.rank() - 1);
    if axes.inner().len() < 2 || !kernel.commutes() || kernel.stored > 0 || kernel.can_fault() {
        return kernel;
    }
    let extents = Vec::from_iter(axes.extents.iter().map(|&extent| variant.constant(extent)));
    let loads = Vec::from_iter(Strides::of(&kernel.element, axes, &extents).loads());
    let near = |&axis: &usize| {
        loads.iter().filter(|load| matches!(load.index.strides[axis], Stride::Exact(-1..=1))).count()
    };
    let Some(best) = axes.inner().max_by_key(near).filter(|&best| best != last) else { return kernel };
    let swapped = |axis: usize| {
        if axis == best {
            last
        } else if axis == last {
            best
        } else {
            axis
        }
    };
    let element = rewrite(&kernel.element, kernel.element.stage, |b, inst, _| {
        let named = axes.of(inst.op);
        let index = named.iter().fold(b.int(Type::U64, 0), |index, &axis| {
            index * variant.extent(b, axes.extents[axis])
                + b.op(Op::Coord(swapped(axis) as u8), Type::U64, &[])
        });
        named.iter().any(|axis| axes.inner().contains(axis)).then_some(index)
    });
    let mut kernel = Kernel { element, ..kernel };
    kernel.axes.extents.swap(best, last);
    kernel
}
