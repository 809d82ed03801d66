//! Two rewrites that each replace two folds with one, and so save a pass over the data.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::{Closure, Column, Graph, GraphBuilder, Node, NodeId, View, rebuild};
use crate::build::{Builder, inline};
use crate::ir::Type;
use crate::kernel::Fold;
use crate::laws::is_first_column_of;

/// Merges a fold of another fold's totals into one fold over both axes, so that those totals are never
/// stored. The node of the inner fold is reused for the count of the merged axes.
pub(crate) fn merge_folds(graph: &mut Graph) {
    let mut uses = SecondaryMap::<NodeId, usize>::new();
    let operands = graph.nodes.values().flat_map(|node| node.operands().chain(node.extents()));
    graph.output_columns().chain(operands).for_each(|column| uses[column.node] += 1);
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

/// The seed used to enter every inner row, and will now enter once. So it must be idempotent, and the
/// combiner commutative.
fn can_merge(combine: &Closure, seed: Option<&Closure>) -> bool {
    let Some(seed) = seed else { return !combine.func.any(|inst| inst.op.can_fault()) };
    let b = Builder::new(seed.func.stage);
    let values = inline(&b, &seed.func, &[], |_, _| None);
    Fold::operations(&combine.func).is_some()
        && values.iter().all(|value| value.constant().is_some())
        && inline(&b, &combine.func, &values.repeat(2), |_, _| None) == values
}

/// Drops each fold whose total is also the first column of a wider fold. For example, `argmax` finds the
/// `maximum` on its way.
pub(crate) fn share_folds(graph: Graph) -> Graph {
    let unseeded = |id: NodeId| match &graph.nodes[id] {
        Node::Fold { input, combine, seed: None, .. } if combine.reads.is_empty() => {
            Some((input, &*combine.func))
        }
        _ => None,
    };
    // For a wider fold, the array that its first column copies, with its map and itself. One map of that
    // array alone must give all the fold's columns.
    let source = |id: NodeId| {
        let (own @ View { shape, columns }, _) = unseeded(id)?;
        let map = columns.get(1)?.node;
        let Node::Map { input, closure: Closure { func, reads } } = &graph.nodes[map] else { return None };
        let is_plain = reads.is_empty() && !func.any(|inst| inst.op.can_fault()) && !func.body.has_loop();
        let passes_on =
            columns[0].node == map && func.params[..] == [func.body.results[columns[0].index as usize]];
        (is_plain
            && passes_on
            && input.shape == *shape
            && own.columns.iter().all(|column| column.node == map))
        .then_some((input, [map, id]))
    };
    let wider = FxHashMap::from_iter(graph.nodes.keys().filter_map(source));
    let whole = |id: NodeId| {
        let (input, part) = unseeded(id)?;
        wider
            .get(input)
            .filter(|nodes| unseeded(nodes[1]).is_some_and(|whole| is_first_column_of(part, whole.1)))
    };
    let shared = FxHashMap::from_iter(graph.nodes.keys().filter_map(|id| Some((id, *whole(id)?))));
    if shared.is_empty() {
        return graph;
    }
    let mut builder = GraphBuilder::default();
    let outputs = rebuild(&graph, &mut builder, |builder, id, new| {
        let &[map, fold] = shared.get(&id)?;
        let paired = builder.add(graph.nodes[map].renamed(&mut |column, _| new(column)), &graph.origins[map]);
        let mut rename = |column: Column, _| {
            if column.node == map { Column { node: paired, ..column } } else { new(column) }
        };
        Some(vec![builder.add(graph.nodes[fold].renamed(&mut rename), &graph.origins[fold]).column(0)])
    });
    builder.finish(outputs)
}
