//! Finds the derivatives whose products need no guard against `0 · ∞`.
//!
//! A derivative is *masked* if it may be 0 only because its value was not used: it came through a select,
//! from an element that nothing read, or from the user. Any other derivative is *unmasked*. Its value was
//! used even where it is 0, so a NaN there is the program's own.

use cranelift_entity::SecondaryMap;

use super::closures::{Facts, propagate};
use super::nodes::{flat, inputs, is_sum, places, state_places};
use crate::graph::{Closure, Column, Control, Flow, Graph, Node, NodeId};
use crate::ir::{Op, Value};

/// For each column, whether it is sure to be unmasked.
pub(super) type Unmasked = SecondaryMap<NodeId, Vec<bool>>;

pub(super) fn of_graph(graph: &Graph, parameter: &dyn Fn(&Node) -> bool) -> Unmasked {
    let mut unmasked = Unmasked::new();
    for (id, node) in &graph.nodes {
        unmasked[id] = match node {
            Node::Scalar { .. } | Node::Input { .. } => vec![parameter(node)],
            Node::Control(control) => {
                let (operands, places) =
                    (of_operands(graph, node, control, &unmasked), places(graph, control));
                let [first, second] =
                    [0, 1].map(|k| of_results(&control.bodies[k].graph, &|node| operands[places[node]]));
                match control.flow {
                    Flow::Loop => state_places(control).map(|place| operands[place]).collect(),
                    _ => first.into_iter().zip(second).map(|(a, b)| a && b).collect(),
                }
            }
            _ => of_node(node, &unmasked),
        };
    }
    unmasked
}

fn of_results(body: &Graph, parameter: &dyn Fn(&Node) -> bool) -> Vec<bool> {
    let unmasked = of_graph(body, parameter);
    flat(&body.outputs[0]).into_iter().map(|column| unmasked[column.node][column.index as usize]).collect()
}

/// Whether each input of a control is unmasked whenever a body sees it. For a loop this is a fixed point.
pub(super) fn of_operands(outer: &Graph, node: &Node, control: &Control, unmasked: &Unmasked) -> Vec<bool> {
    let mut operands =
        Vec::from_iter(inputs(node).into_iter().map(|column| unmasked[column.node][column.index as usize]));
    let places = places(outer, control);
    while control.flow == Flow::Loop && state_places(control).any(|place| operands[place]) {
        let (next, before) =
            (of_results(&control.bodies[1].graph, &|node| operands[places[node]]), operands.clone());
        state_places(control).zip(next).for_each(|(place, is_unmasked)| operands[place] &= is_unmasked);
        if operands == before {
            break;
        }
    }
    operands
}

/// Whether each value of a node's closure number `which` is unmasked. States and totals are assumed not to
/// be.
pub(super) fn of_values(
    node: &Node,
    which: usize,
    Closure { func, reads }: &Closure,
    unmasked: &Unmasked,
) -> Facts<bool> {
    let (mut facts, of_column) =
        (Facts::new(), |column: Column| unmasked[column.node][column.index as usize]);
    if which == 0 && matches!(node, Node::Map { .. } | Node::Recurrence { .. }) {
        func.params
            .iter()
            .rev()
            .zip(node.aligned().iter().rev())
            .for_each(|(&param, &column)| facts[param] = of_column(column));
    }
    let rule = |value: Value, facts: &Facts<bool>| {
        let inst = &func[value];
        let (arg, all) = (|k: usize| facts[inst.args[k]], || inst.args.iter().all(|&arg| facts[arg]));
        match inst.op {
            Op::Const(bits) => inst.ty.is_float() && inst.ty.float_value(bits) != 0.0,
            Op::Read { slot, .. } => of_column(reads[slot as usize].0),
            Op::Add | Op::Sub => arg(0) || arg(1),
            Op::Part(k) if func[inst.args[0]].op == Op::Compose => {
                facts[func[inst.args[0]].args[usize::from(k)]]
            }
            Op::StrongMul | Op::Div | Op::Neg | Op::Cast | Op::Part(_) => arg(0),
            Op::Mul | Op::Compose => all(),
            Op::Select => arg(1) && (arg(2) || func.constant(inst.args[0]) == Some(1)),
            _ => false,
        }
    };
    propagate(&func.body, &mut facts, &rule, &|_, [a, b]| a && b);
    facts
}

fn of_node(node: &Node, unmasked: &Unmasked) -> Vec<bool> {
    let facts = Vec::from_iter(node.closures().take(1).map(|closure| of_values(node, 0, closure, unmasked)));
    let of_columns = |columns: &[Column]| {
        columns.iter().map(|column| unmasked[column.node][column.index as usize]).collect()
    };
    match node {
        Node::Map { closure, .. } => {
            closure.func.body.results.iter().map(|&result| facts[0][result]).collect()
        }
        Node::Recurrence { step, init, .. } => {
            let results = &step.func.body.results[..node.width() - init.func.body.results.len()];
            (0..node.width()).map(|k| results.get(k).is_some_and(|&result| facts[0][result])).collect()
        }
        // A fold with a seed may have no terms, and its 0 is then that of an element that nothing read.
        Node::Fold { input, seed: None, .. }
        | Node::Scan { input, .. }
        | Node::Scatter { base: input, .. }
            if is_sum(node) =>
        {
            of_columns(&input.columns)
        }
        Node::Transform(input, ..) | Node::Compute(input, _) => of_columns(&input.columns),
        _ => vec![false; node.width()],
    }
}
