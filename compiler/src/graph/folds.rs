//! Merges a fold of a fold's totals into one fold over both axes, so that those totals are never stored.

use cranelift_entity::SecondaryMap;
use smallvec::smallvec;

use super::{Closure, Graph, Node, NodeId, View};
use crate::build::{Builder, inline};
use crate::ir::Type;
use crate::kernel::Fold;

/// The inner fold's node becomes the count of the merged axes.
pub(crate) fn merge_folds(graph: &mut Graph) {
    let mut uses = SecondaryMap::<NodeId, usize>::new();
    let results = graph.outputs.iter().flat_map(|view| view.columns.iter().chain(&view.shape)).copied();
    let operands = graph.nodes.values().flat_map(|node| node.operands().chain(node.extents()));
    results.chain(operands).for_each(|column| uses[column.node] += 1);
    for id in graph.nodes.keys() {
        let Node::Fold { input: totals, combine, seed, laws } = &graph.nodes[id] else { continue };
        let Some(inner) = totals.columns.first().map(|column| column.node) else { continue };
        let Node::Fold { input, combine: same_combine, seed: same_seed, .. } = &graph.nodes[inner] else {
            continue;
        };
        let is_only_reader = uses[inner] == input.columns.len()
            && totals.columns.iter().copied().eq((0..uses[inner]).map(|k| inner.column(k)))
            && totals.shape[..] == input.shape[..input.shape.len() - 1];
        if is_only_reader && (combine, seed) == (same_combine, same_seed) && can_merge(combine, seed.as_ref())
        {
            let (rows, merged) = input.shape.split_at(input.shape.len() - 2);
            let shape = rows.iter().copied().chain([inner.column(0)]).collect();
            let (input, count) = (View { shape, columns: input.columns.clone() }, Node::Count(merged.into()));
            graph.nodes[id] = Node::Fold { input, combine: combine.clone(), seed: seed.clone(), laws: *laws };
            (graph.nodes[inner], graph.types[inner]) = (count, smallvec![Type::U64]);
        }
    }
}

/// The seed enters each inner row, so it must make no difference how often and where it does.
fn can_merge(combine: &Closure, seed: Option<&Closure>) -> bool {
    let Some(seed) = seed else { return !combine.func.any(|inst| inst.op.can_fault()) };
    let b = Builder::new(seed.func.stage);
    let values = inline(&b, &seed.func, &[], |_, _| None);
    Fold::operations(&combine.func).is_some()
        && values.iter().all(|value| value.constant().is_some())
        && inline(&b, &combine.func, &values.repeat(2), |_, _| None) == values
}
