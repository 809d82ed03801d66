//! Puts the other readers of an array before the node that updates it, so that the update can be in place.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::{Column, Graph, GraphBuilder, Node, NodeId};

/// A topological sort of `graph` that delays each update for as long as another reader of its array can go
/// first.
pub(crate) fn readers_first(graph: Graph) -> Graph {
    if graph.nodes.values().all(|node| node.overwritten().is_empty()) {
        return graph;
    }
    let (mut users, mut unmet) =
        (SecondaryMap::<NodeId, Vec<NodeId>>::new(), SecondaryMap::<NodeId, usize>::new());
    let (mut reads_left, mut check) = (FxHashMap::<Column, usize>::default(), None);
    for (id, node) in &graph.nodes {
        // A node may rely on any earlier check of shapes, so it also waits for the latest one.
        for earlier in node.operands().chain(node.extents()).map(|column| column.node).chain(check) {
            users[earlier].push(id);
            unmet[id] += 1;
        }
        node.operands().for_each(|column| *reads_left.entry(column).or_default() += 1);
        check = matches!(node, Node::Count(_) | Node::Require(..)).then_some(id).or(check);
    }
    let mut ready = BinaryHeap::from_iter(graph.nodes.keys().filter(|&id| unmet[id] == 0).map(Reverse));
    let (mut held, mut builder) = (Vec::new(), GraphBuilder::default());
    let mut new = SecondaryMap::<NodeId, Option<NodeId>>::new();
    let renamed = |new: &SecondaryMap<_, Option<NodeId>>, column: Column| Column {
        node: new[column.node].expect("it has had its turn"),
        ..column
    };
    loop {
        let is_last_reader =
            |id: &NodeId| graph.nodes[*id].overwritten().iter().all(|column| reads_left[column] == 1);
        let id = match ready.pop() {
            Some(Reverse(id)) if is_last_reader(&id) => id,
            Some(Reverse(id)) => {
                held.push(id);
                continue;
            }
            None if held.is_empty() => break,
            None => held.remove(held.iter().position(is_last_reader).unwrap_or(0)),
        };
        let node = &graph.nodes[id];
        new[id] = Some(builder.add(node.renamed(&mut |column, _| renamed(&new, column)), &graph.origins[id]));
        node.operands().for_each(|column| _ = reads_left.entry(column).and_modify(|count| *count -= 1));
        for &user in &users[id] {
            unmet[user] -= 1;
            ready.extend((unmet[user] == 0).then_some(Reverse(user)));
        }
    }
    builder.finish(
        graph.outputs.iter().map(|view| view.renamed(&mut |column, _| renamed(&new, column))).collect(),
    )
}
