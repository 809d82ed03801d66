//! Replaces each sort and each scatter of a graph by the nodes that compute it.

use super::scatter::scattered;
use super::sort::sorted;
use super::writer::{Writer, extended};
use crate::graph::{Closure, Graph, GraphBuilder, Node, View, rebuild};
use crate::ir::Func;
use crate::kernel::Fold;

/// `graph` without sorts and scatters, but for those in its bodies.
pub(crate) fn expand_nodes(graph: Graph) -> Graph {
    let is_expanded = |node: &Node| matches!(node, Node::Sort(..) | Node::Scatter { .. });
    if !graph.nodes.values().any(is_expanded) {
        return graph;
    }
    let mut builder = GraphBuilder::default();
    let outputs = rebuild(&graph, &mut builder, |builder, id, new| {
        let node =
            Some(&graph.nodes[id]).filter(|node| is_expanded(node))?.renamed(&mut |column, _| new(column));
        let origin = &extended(&graph.origins[id]);
        let result = match &node {
            Node::Sort(input, key) => sorted(&mut Writer::new(builder, origin), input, key),
            Node::Scatter { input, base, combine } => {
                let is_neutral =
                    combine.as_ref().is_some_and(|combine| is_ignored(builder.graph(), base, combine));
                scattered(&mut Writer::new(builder, origin), input, base, combine.as_ref(), is_neutral)
            }
            _ => return None,
        };
        Some(result.columns.into_vec())
    });
    builder.finish(outputs)
}

/// Whether every element of an array is seen to be the value that a combiner ignores, as in a plain histogram.
fn is_ignored(graph: &Graph, array: &View, combine: &Closure) -> bool {
    let constant = |func: &Func, k: usize| func.constant(func.body.results[k]);
    Fold::neutral(&combine.func).is_some_and(|neutral| {
        array.columns.iter().enumerate().all(|(k, column)| match &graph.nodes[column.node] {
            Node::Map { closure, .. } => constant(&closure.func, column.index as usize)
                .is_some_and(|bits| Some(bits) == constant(&neutral, k)),
            _ => false,
        })
    })
}
