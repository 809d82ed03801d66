//! Removes the operations that only differentiation uses, and the dead code that it leaves.
//!
//! This waits until the whole program is traced, because a derivative may itself be differentiated or
//! batched.

use super::nodes::{passed_on, rebuild_nested};
use super::zeros;
use crate::build::rewrite;
use crate::graph::{Column, Flow, Graph, GraphBuilder, Node, Origin, prune};
use crate::ir::{Inst, Op, Stage};

/// `graph` without [`Op::Surrogate`], [`Op::StrongMul`], [`Op::UpperBound`], [`Flow::Custom`] and dead code.
pub fn finish(graph: &Graph) -> Graph {
    prune(&zeros::lowered(&prune(&rebuild_nested(graph, add_stripped)), &|_| false))
}

/// Adds a node without its surrogates and upper bounds. A custom rule adds nothing: its results are its
/// operands.
fn add_stripped(builder: &mut GraphBuilder, mut node: Node, origin: &Origin) -> Vec<Column> {
    if let Node::Control(control) = &node
        && let Flow::Custom(_) = control.flow
    {
        let [scalars, columns] = control.state_len();
        return [&control.scalars[..scalars], &control.columns[..columns]].concat();
    }
    let is_annotation = |inst: &Inst| matches!(inst.op, Op::Surrogate | Op::UpperBound);
    for closure in node.closures_mut().filter(|closure| closure.func.any(is_annotation)) {
        let plain =
            rewrite(&closure.func, Stage::Traced, |_, inst, args| is_annotation(inst).then(|| args[0]));
        closure.func = plain.into();
    }
    // A map may now return a parameter unchanged, as that of `stop_gradient` does. Its readers take the
    // original.
    let original = |k: usize| match &node {
        Node::Map { input, closure } => passed_on(input, &closure.func, k),
        _ => None,
    };
    let originals = Vec::from_iter((0..node.width()).map(original));
    let columns = builder.add_columns(node, origin);
    columns.into_iter().zip(originals).map(|(own, original)| original.unwrap_or(own)).collect()
}
