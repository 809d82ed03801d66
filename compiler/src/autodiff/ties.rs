//! Gives half of a derivative to each of two equal operands of `min` or `max`.
//!
//! With the slope 0 of `abs` at 0, that is the mean of the two sides. So kinks that cancel give the right slope, as those
//! of the stable `max(x, 0) + ln(1 + exp(-|x|))` do at 0. The function of a fold, a scan or a scatter is left as it is:
//! there the shares would depend on how a backend groups the elements.

use crate::build::rewrite;
use crate::graph::{Body, Graph, GraphBuilder, Node, rebuild};
use crate::ir::{Inst, Op, Stage};

/// `graph` with an [`Op::Surrogate`] for each such operation.
pub(super) fn shared(graph: &Graph) -> Graph {
    let (mut builder, may_tie) =
        (GraphBuilder::default(), |inst: &Inst| matches!(inst.op, Op::Min | Op::Max) && inst.ty.is_float());
    let outputs = rebuild(graph, &mut builder, |builder, id, new| {
        let mut node = graph.nodes[id].renamed(&mut |column, _| new(column));
        match &mut node {
            Node::Map { closure, .. } | Node::Recurrence { step: closure, .. }
                if closure.func.any(may_tie) =>
            {
                let with_models = rewrite(&closure.func, Stage::Traced, |b, inst, x| {
                    let value = may_tie(inst).then(|| b.op(inst.op, inst.ty, x))?;
                    Some(value.binary(Op::Surrogate, x[0].equals(x[1]).select((x[0] + x[1]) * 0.5, value)))
                });
                closure.func = with_models.into();
            }
            Node::Control(control) => {
                control.bodies = control.bodies.each_ref().map(|body| Body::new(shared(&body.graph)));
            }
            _ => return None,
        }
        Some(builder.add_columns(node, &graph.origins[id]))
    });
    builder.finish(outputs)
}
