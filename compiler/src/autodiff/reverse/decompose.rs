//! Differentiates a node that has no direct rule, by decomposing it into nodes that do.
//!
//! The decomposition is written in a graph of its own, so that a whole [`Sweep`] can run over it.

use indexmap::IndexSet;

use super::{Primal, Pull, Sweep, Terms, seeds};
use crate::autodiff::nodes::{inputs, inputs_mut};
use crate::autodiff::write::scalars;
use crate::expand::writer::Writer;
use crate::graph::{Column, GraphBuilder, Node};

/// A graph under construction that is never run, and whose parameters stand for columns of another.
#[derive(Default)]
pub(super) struct Template {
    pub builder: GraphBuilder,
    /// The column that each parameter stands for, and a number. Two uses of one column get different numbers
    /// if their cotangents must be kept apart.
    pub bound: IndexSet<(Column, usize)>,
}

impl Template {
    pub fn parameter(&mut self, outer: &Writer, column: Column, number: usize) -> Column {
        let (ty, index) =
            (outer.builder.graph().ty(column), self.bound.insert_full((column, number)).0 as u32);
        self.builder.add(Node::Input { ty, index }, outer.origin()).column(0)
    }
}

/// The rule of a node that is not a control. `decompose` writes other nodes that compute the same columns.
pub(super) fn by_decomposition(
    w: &mut Writer,
    pull: Pull,
    decompose: impl FnOnce(&mut Writer, &Node) -> Vec<Column>,
) -> Terms {
    let (mut template, columns) = (Template::default(), inputs(pull.node));
    let mut node = pull.node.renamed(&mut |column, _| template.parameter(w, column, 0));
    let mut varied = Vec::new();
    inputs_mut(&mut node, |column, shape| {
        let place = varied.len();
        varied.push(pull.varied[place].then(|| {
            *column = template.parameter(w, columns[place], place + 1);
            (column.node, shape.clone())
        }));
    });
    let results = decompose(&mut Writer::new(&mut template.builder, w.origin()), &node);
    let (graph, bound) = (template.builder.finish(vec![scalars(&results)]), template.bound);
    let stands_for = |node: &Node| {
        if let Node::Input { index, .. } = node {
            bound[*index as usize]
        } else {
            unreachable!("it is a parameter")
        }
    };
    let parameter = |node: &Node| {
        let (column, number) = stands_for(node);
        let shape = number.checked_sub(1).and_then(|place| varied[place].as_ref());
        Primal {
            column,
            shape: shape.map(|(_, shape)| {
                shape.iter().map(|extent| stands_for(&graph.nodes[extent.node]).0).collect()
            }),
        }
    };
    let sweep = Sweep::forward(w.builder, &graph, &parameter, pull.memory_budget);
    let mut terms = sweep.backward(w.builder, seeds(&results, pull.cotangents));
    varied
        .iter()
        .map(|own| own.as_ref().and_then(|(id, _)| terms.remove(&graph.nodes[*id])).unwrap_or_default())
        .collect()
}
