//! Takes out of a whole program what only differentiation needs, and what it computed in vain.

use crate::build::{Val, rewrite};
use crate::graph::{Body, Column, Flow, Graph, GraphBuilder, Node, prune, rebuild};
use crate::ir::{Func, Op};

/// `graph` without [`Op::Surrogate`], [`Op::StrongMul`], [`Op::UpperBound`], [`Flow::Custom`] and dead code.
pub fn finish(graph: &Graph) -> Graph {
    prune(&stripped(graph))
}

fn stripped(graph: &Graph) -> Graph {
    let mut builder = GraphBuilder::default();
    let outputs = rebuild(graph, &mut builder, |builder, id, new| {
        let mut node = graph.nodes[id].renamed(&mut |column, _| new(column));
        let is_marked =
            |func: &Func| func.any(|inst| matches!(inst.op, Op::Surrogate | Op::StrongMul | Op::UpperBound));
        for closure in node.closures_mut().filter(|closure| is_marked(&closure.func)) {
            closure.func = lowered(&closure.func).into();
        }
        if let Node::Control(control) = &mut node {
            if let Flow::Custom(_) = control.flow {
                let [scalars, columns] = control.state_len();
                return Some([&control.scalars[..scalars], &control.columns[..columns]].concat());
            }
            control.bodies = control.bodies.each_ref().map(|body| Body::new(stripped(&body.graph)));
        }
        Some(passed_on(&node).unwrap_or_else(|| builder.add_columns(node, &graph.origins[id])))
    });
    builder.finish(outputs)
}

fn lowered(func: &Func) -> Func {
    rewrite(func, func.stage, |_, inst, args| match (inst.op, args) {
        (Op::Surrogate | Op::UpperBound, _) => Some(args[0]),
        (Op::StrongMul, &[x, factor]) => {
            let number = |x: Val| x.constant().map(|bits| x.ty().float_value(bits));
            let is_plain = number(factor).is_some_and(f64::is_finite) || number(x).is_some_and(|x| x != 0.0);
            Some(if is_plain { factor * x } else { x.equals(0.0).select(x.like(0), factor * x) })
        }
        _ => None,
    })
}

/// The columns of a map that only passes some of its own on, as that of `stop_gradient` now does.
fn passed_on(node: &Node) -> Option<Vec<Column>> {
    let Node::Map { input, closure } = node else { return None };
    let column = |result| Some(input.columns[closure.func.params.iter().position(|param| param == result)?]);
    closure.func.body.results.iter().map(column).collect()
}
