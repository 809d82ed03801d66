//! Replaces the nodes that no single kernel can run by simpler ones. It comes before fusion, so that their
//! parts fuse with their neighbours.

use super::ordered::regrouped_or_ordered;
use super::overflow;
use super::scatter::{scattered, updated};
use super::sort::sorted;
use super::writer::Writer;
use crate::graph::{Closure, Collisions, Graph, GraphBuilder, Node, View, rebuild};
use crate::ir::Func;
use crate::kernel::Fold;
use crate::target::Target;

/// `graph` with no sort, with only the scatters that run in place, and with only associative folds and scans.
/// Its bodies stay as they are.
pub(crate) fn expand_nodes(graph: Graph, target: &Target) -> Graph {
    let is_expanded = |node: &Node| match node {
        Node::Sort(..) | Node::Scatter { .. } => true,
        Node::Fold { combine, laws, .. } | Node::Scan { combine, laws, .. } => {
            Fold::multiplies_floats(&combine.func) || !laws.allow_regrouping(&combine.func)
        }
        _ => false,
    };
    let expanded = Vec::from_iter(graph.nodes.iter().filter(|(_, node)| is_expanded(node)).map(|(id, _)| id));
    if expanded.is_empty() {
        return graph;
    }
    let mut builder = GraphBuilder::default();
    let outputs = rebuild(&graph, &mut builder, |builder, id, new| {
        expanded.binary_search(&id).ok()?;
        let (node, origin) =
            (graph.nodes[id].renamed(&mut |column, _| new(column)), graph.origins[id].extended());
        let w = &mut Writer::new(builder, &origin);
        Some(match &node {
            Node::Sort(input, key) => sorted(w, input, key, target).columns.into_vec(),
            Node::Scatter { input, base, combine, collisions: Collisions::Any(laws) } => {
                let is_neutral =
                    combine.as_ref().is_some_and(|combine| is_all_neutral(w.builder.graph(), base, combine));
                scattered(w, [input, base], combine.as_ref(), (*laws, is_neutral), target).columns.into_vec()
            }
            Node::Scatter { input, base, combine, collisions } => {
                updated(w, [input, base], combine.as_ref(), *collisions, target).columns.into_vec()
            }
            Node::Fold { combine, laws, .. } | Node::Scan { combine, laws, .. }
                if laws.allow_regrouping(&combine.func) =>
            {
                overflow::checked(w, &node)
            }
            _ => regrouped_or_ordered(w, &node),
        })
    });
    builder.finish(outputs)
}

/// Whether every element of an array is known to be the neutral element of a combiner, as in a plain
/// histogram.
fn is_all_neutral(graph: &Graph, array: &View, combine: &Closure) -> bool {
    let constant = |func: &Func, k: usize| func.constant(func.body.results[k]);
    Fold::neutral(&combine.func).is_some_and(|neutral| {
        array.columns.iter().enumerate().all(|(k, column)| match &graph.nodes[column.node] {
            Node::Map { closure, .. } => constant(&closure.func, column.index as usize)
                .is_some_and(|bits| Some(bits) == constant(&neutral, k)),
            _ => false,
        })
    })
}
