//! Takes out of a whole program what only differentiation needs, and what it computed in vain.

use super::zeros;
use crate::build::rewrite;
use crate::graph::{Body, Closure, Column, Flow, Graph, GraphBuilder, Node, prune, rebuild};
use crate::ir::{Inst, Op, Stage};

/// `graph` without [`Op::Surrogate`], [`Op::StrongMul`], [`Op::UpperBound`], [`Flow::Custom`] and dead code.
pub fn finish(graph: &Graph) -> Graph {
    prune(&zeros::lowered(&prune(&stripped(graph)), &|_| false))
}

fn stripped(graph: &Graph) -> Graph {
    let mut builder = GraphBuilder::default();
    let outputs = rebuild(graph, &mut builder, |builder, id, new| {
        let mut node = graph.nodes[id].renamed(&mut |column, _| new(column));
        let is_mark = |inst: &Inst| matches!(inst.op, Op::Surrogate | Op::UpperBound);
        for closure in node.closures_mut().filter(|closure| closure.func.any(is_mark)) {
            let value = rewrite(&closure.func, Stage::Traced, |_, inst, args| is_mark(inst).then(|| args[0]));
            closure.func = value.into();
        }
        if let Node::Control(control) = &mut node {
            if let Flow::Custom(_) = control.flow {
                let [scalars, columns] = control.state_len();
                return Some([&control.scalars[..scalars], &control.columns[..columns]].concat());
            }
            control.bodies = control.bodies.each_ref().map(|body| Body::new(stripped(&body.graph)));
        }
        let passed = Vec::from_iter((0..node.width()).map(|k| passed_on(&node, k)));
        Some(
            builder
                .add_columns(node, &graph.origins[id])
                .into_iter()
                .zip(passed)
                .map(|(own, passed)| passed.unwrap_or(own))
                .collect(),
        )
    });
    builder.finish(outputs)
}

/// The column that a map only passes on as one of its own, as that of `stop_gradient` now does.
fn passed_on(node: &Node, k: usize) -> Option<Column> {
    let Node::Map { input, closure: Closure { func, .. } } = node else { return None };
    Some(input.columns[func.params.iter().position(|&param| param == func.body.results[k])?])
}
