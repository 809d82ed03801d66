//! Gives half of a derivative to each of two equal operands of `min` or `max`.
//!
//! With the slope 0 of `abs` at 0, that is the mean of the two sides. So kinks that cancel give the right
//! slope, as those of the stable `max(x, 0) + ln(1 + exp(-|x|))` do at 0. The function of a fold, a scan or a
//! scatter is left as it is: there the shares would depend on how a backend groups the elements.

use super::nodes::rebuild_nested;
use crate::build::rewrite;
use crate::graph::{Graph, Node};
use crate::ir::{Func, Inst, Op, Stage};

/// `graph` with an [`Op::Surrogate`] on each such `min` and `max`, whose model is the mean of the operands at
/// a tie.
pub(super) fn shared(graph: &Graph) -> Graph {
    rebuild_nested(graph, |builder, mut node, origin| {
        if let Node::Map { closure, .. } | Node::Recurrence { step: closure, .. } = &mut node
            && closure.func.any(may_tie)
        {
            closure.func = with_models(&closure.func).into();
        }
        builder.add_columns(node, origin)
    })
}

fn may_tie(inst: &Inst) -> bool {
    matches!(inst.op, Op::Min | Op::Max) && inst.ty.is_float()
}

fn with_models(func: &Func) -> Func {
    rewrite(func, Stage::Traced, |b, inst, x| {
        let value = may_tie(inst).then(|| b.op(inst.op, inst.ty, x))?;
        Some(value.binary(Op::Surrogate, x[0].equals(x[1]).select((x[0] + x[1]) * 0.5, value)))
    })
}
