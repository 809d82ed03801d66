//! Drops the bit reversals that undo each other.
//!
//! Our transforms are fastest in natural order. If some leave their results in bit-reversed order, and those
//! reach only transforms that expect that order, through work that ignores positions, then nothing can
//! observe the order. All of them can use the natural one.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use super::Facts;
use crate::graph::{Graph, Node, NodeId};
use crate::ir::{Inst, Op};

/// The side of a transform that has its results.
const OUTPUT: usize = 1;

/// Switches to natural order wherever the order cannot be observed.
pub(crate) fn cancel_reversals(graph: &mut Graph) {
    let sides = reversed_sides(graph);
    if sides.is_empty() {
        return;
    }
    let (groups, facts) = (groups(graph), Facts::of(graph));
    let mut pinned = EntitySet::new();
    pinned.extend(graph.outputs.iter().flat_map(|view| &view.columns).map(|column| groups[column.node]));
    for (id, node) in &graph.nodes {
        let reversed =
            if let Node::Transform(_, transform, _) = node { transform.is_reversed } else { [false; 2] };
        let indexed = node.closures().flat_map(|closure| &closure.reads).map(|read| read.0);
        pinned.extend(indexed.chain(node.extents()).map(|column| groups[column.node]));
        if !ignores_positions(node) {
            pinned.extend((!reversed[OUTPUT]).then_some(groups[id]));
            pinned.extend(node.operands().filter(|_| !reversed[0]).map(|column| groups[column.node]));
        }
    }
    let mut row_lens = FxHashMap::default();
    for &(id, _, array) in &sides {
        let Node::Transform(input, transform, _) = &graph.nodes[id] else {
            unreachable!("it is a transform")
        };
        let row_len = (transform.is_down_columns, facts.canonical(&input.shape).pop());
        if *row_lens.entry(groups[array]).or_insert(row_len) != row_len {
            pinned.insert(groups[array]);
        }
    }
    for (id, side, _) in sides.into_iter().filter(|&(.., array)| !pinned.contains(groups[array])) {
        if let Node::Transform(_, transform, _) = &mut graph.nodes[id] {
            transform.is_reversed[side] = false;
        }
    }
}

/// Each transform with a reversed side, that side, and the node whose elements are on it.
fn reversed_sides(graph: &Graph) -> Vec<(NodeId, usize, NodeId)> {
    let mut sides = Vec::new();
    for (id, node) in &graph.nodes {
        if let Node::Transform(input, transform, _) = node {
            let both = [(id, 0, input.columns[0].node), (id, OUTPUT, id)];
            sides.extend(both.into_iter().filter(|side| transform.is_reversed[side.1]));
        }
    }
    sides
}

/// Whether a node works on its elements in any order. One that may fault does not, since the first fault is
/// the one reported.
fn ignores_positions(node: &Node) -> bool {
    let tells = |inst: &Inst| matches!(inst.op, Op::Coord(_)) || inst.is_check();
    matches!(node, Node::Map { .. } | Node::Compute(..))
        && !node.closures().any(|closure| closure.func.any(tells))
}

/// A union-find of the nodes that must have their elements in the same order. Each maps to the earliest of
/// its group.
fn groups(graph: &Graph) -> SecondaryMap<NodeId, NodeId> {
    let mut groups = SecondaryMap::with_default(NodeId::from_u32(0));
    for (id, node) in &graph.nodes {
        groups[id] = id;
        for column in
            node.input().filter(|_| ignores_positions(node)).into_iter().flat_map(|view| &view.columns)
        {
            let [mut a, mut b] = [id, column.node];
            while a != b {
                (a, b) = (a.min(b), a.max(b));
                let parent = groups[b];
                groups[b] = parent.min(a);
                b = if parent == b { a } else { parent };
            }
        }
    }
    // A parent comes before its children, so it has its root by their turn.
    graph.nodes.keys().for_each(|id| groups[id] = groups[groups[id]]);
    groups
}
