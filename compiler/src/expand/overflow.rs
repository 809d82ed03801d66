//! Guards a fold or a scan whose combiner multiplies floats against overflow that only regrouping causes.
//!
//! Such a combiner is associative over the real numbers. But a part of a row may overflow where a loop's
//! running product would not: the 2s of `2, 0.5, 2, 0.5…`, or all that follows a 0. So if a result has left
//! the range of its floats, the rows run again, in order.
//!
//! A partial product that is subnormal has lost bits. It is flushed to 0, so that the result shows it.

use super::ordered::as_recurrence;
use super::writer::{Writer, array};
use crate::build::Val;
use crate::graph::{Column, Node};
use crate::ir::{Op, Type};
use crate::kernel::Fold;

/// The columns of a fold or a scan that may be regrouped, whether it multiplies floats or not.
pub(super) fn checked(w: &mut Writer, node: &Node) -> Vec<Column> {
    if !node.closures().next().is_some_and(|combine| Fold::multiplies_floats(&combine.func)) {
        return w.add(node.clone());
    }
    let (shape, is_fold) = (&node.input().expect("it has an input").shape, matches!(node, Node::Fold { .. }));
    // A lone product that is 0 may have lost a part to underflow. If there are several floats, a 0 is usual
    // and proves nothing.
    let types = w.types(node.aligned());
    let (is_product, mut regrouped) =
        (types.iter().filter(|ty| ty.part().is_float()).count() == 1, node.clone());
    if is_product && let Node::Fold { combine, laws, .. } | Node::Scan { combine, laws, .. } = &mut regrouped
    {
        *combine = w.closure(&types.repeat(2), Some(combine), |s, x| {
            s.apply(&[x]).into_iter().map(flushed).collect()
        });
        laws.is_associative = true;
    }
    let results = array(&shape[..shape.len() - usize::from(is_fold)], &[&w.add(regrouped)]);
    w.unless_any(
        &results,
        &|x| is_out_of_range(x, is_product),
        (node, &|w, node| as_recurrence(w, node, false)),
    )
}

/// Flushes a float, or a record of floats, to 0 if all its parts are subnormal.
fn flushed(x: Val) -> Val {
    let (b, ty) = (x.builder, x.ty().part());
    if !ty.is_float() {
        return x;
    }
    let is_tiny = x.parts().map(|part| part.abs().lt(b.bits(ty, ty.least_normal()))).reduce(|a, b| a & b);
    is_tiny.expect("it has a part").select(x.like(0), x)
}

/// Whether a float, or a part of a record, is infinite or NaN. If `or_tiny`, also whether all are zero or
/// subnormal.
fn is_out_of_range(x: Val, or_tiny: bool) -> Val {
    let (b, ty) = (x.builder, x.ty().part());
    if !ty.is_float() {
        return b.bool(false);
    }
    let magnitudes = x.parts().map(|part| b.op(Op::Bitcast, Type::uint(ty.bits()), &[part]) << 1);
    let greatest = magnitudes.reduce(|a, b| a.max(b)).expect("it has a part");
    let infinity = ty.float_bits(f64::INFINITY) << 1;
    let is_tiny = greatest.lt(b.bits(greatest.ty(), ty.least_normal() << 1)) & b.bool(or_tiny);
    greatest.ge(b.bits(greatest.ty(), infinity)) | is_tiny
}
