//! Removes transposes by changing the layout of the arrays between them.
//!
//! An operation along another axis than the last is traced between two opposite transposes. Permuting the
//! axes of every node between the two turns both into plain copies, which `views` then drops. A GPU's scan
//! can only run along its rows, so there the transposes stay, and the first is stored.

use std::sync::Arc;

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::views::{Permutation, as_permutation};
use super::{Closure, Column, Graph, GraphBuilder, Lifetime, Node, NodeId, Shape, View, rebuild};
use crate::build::{Builder, rewrite};
use crate::ir::{Op, Type};
use crate::transform::{Domain, Transform};

/// Permutes the nodes between each pair of opposite transposes, so that both become copies. `has_any_axis`
/// says whether scans and transforms can run along another axis than the last.
pub(crate) fn cancel_transposes(mut graph: Graph, has_any_axis: bool) -> Graph {
    let mut transposes = EntitySet::new();
    transposes.extend(graph.nodes.iter().filter(|(_, node)| is_transpose(node)).map(|(id, _)| id));
    if transposes.is_empty() {
        return graph;
    }
    let mut orders = FxHashMap::default();
    let (mut users, mut seen) = (SecondaryMap::<NodeId, Vec<NodeId>>::new(), EntitySet::new());
    for (id, node) in &graph.nodes {
        node.operands().chain(node.extents()).for_each(|column| users[column.node].push(id));
    }
    for first in graph.nodes.keys() {
        let node = &graph.nodes[first];
        if !transposes.contains(first)
            && node.operands().any(|column| transposes.contains(column.node))
            && let Some(group) = Group::of(&graph, &users, first, &mut seen)
            && (has_any_axis || !group.members.iter().any(|&id| runs_along_rows(&graph.nodes[id])))
            && let Some(order) = group.wanted_order(&graph)
        {
            group.permute(&mut graph, &order);
            orders.extend(group.members.iter().map(|&id| (id, (first, order.clone()))));
        }
    }
    if orders.is_empty() { graph } else { with_original_axes(&graph, &orders) }
}

/// Makes the members of a group index each other through a view with the original order of axes, so that a
/// fault names the axis that the user wrote. `orders` has the group of each member, and its permutation.
fn with_original_axes(graph: &Graph, orders: &FxHashMap<NodeId, (NodeId, Permutation)>) -> Graph {
    let mut builder = GraphBuilder::default();
    let outputs = rebuild(graph, &mut builder, |builder, id, new| {
        let (own @ (_, order), origin) = (orders.get(&id)?, &graph.origins[id]);
        let mut node = graph.nodes[id].renamed(&mut |column, _| new(column));
        let Closure { func, reads } = node.closures_mut().next()?;
        for ((column, shape), (old, _)) in reads.iter_mut().zip(&graph.nodes[id].closures().next()?.reads) {
            if orders.get(&old.node) == Some(own) {
                let b = Builder::new(func.stage);
                let coords =
                    Vec::from_iter((0..order.len() as u8).map(|k| b.op(Op::Coord(k), Type::U64, &[])));
                let read = b.op(
                    Op::Read { slot: 0, site: 0 },
                    graph.ty(*old),
                    &permuted::<_, Vec<_>>(&coords, order),
                );
                let closure = Closure {
                    func: b.finish(&[read]).into(),
                    reads: vec![(*column, permuted(shape, order))],
                };
                let input = View { shape: shape.clone(), columns: SmallVec::new() };
                *column = builder.add(Node::Map { input, closure }, origin).column(0);
            }
        }
        Some(builder.add_columns(node, origin))
    });
    builder.finish(outputs)
}

/// Some items, with item `k` in place `order[k]`.
fn permuted<T: Copy, C: FromIterator<T>>(items: &[T], order: &[usize]) -> C {
    (0..order.len())
        .filter_map(|axis| order.iter().position(|&place| place == axis))
        .map(|k| items[k])
        .collect()
}

fn is_transpose(node: &Node) -> bool {
    as_permutation(node).is_some_and(|(order, _)| !order.is_sorted())
}

/// Stores the input of each scan that reads a transpose. A map transposes in tiles, whereas the scan would
/// load with a long stride.
pub(crate) fn transpose_before_scans(graph: Graph) -> Graph {
    let mut transposed = EntitySet::new();
    for (id, node) in &graph.nodes {
        let moves_rows =
            as_permutation(node).is_some_and(|(order, _)| order[order.len() - 1] + 1 < order.len());
        let is_passed_on = matches!(node, Node::Map { .. })
            && node.operands().any(|column| transposed.contains(column.node));
        if moves_rows || is_passed_on {
            transposed.insert(id);
        }
    }
    let scans_transposed = |node: &Node| {
        is_scan_of_rows(node) && node.aligned().iter().any(|column| transposed.contains(column.node))
    };
    if !graph.nodes.values().any(scans_transposed) {
        return graph;
    }
    let mut builder = GraphBuilder::default();
    let outputs = rebuild(&graph, &mut builder, |builder, id, new| {
        let mut node = Some(&graph.nodes[id])
            .filter(|node| scans_transposed(node))?
            .renamed(&mut |column, _| new(column));
        let input: &mut View = node.input_mut()?;
        input.columns =
            builder.add_columns(Node::Compute(input.clone(), Lifetime::Call), &graph.origins[id]).into();
        Some(builder.add_columns(node, &graph.origins[id]))
    });
    builder.finish(outputs)
}

fn is_scan_of_rows(node: &Node) -> bool {
    matches!(node, Node::Scan { input, .. } if input.shape.len() > 1)
}

fn runs_along_rows(node: &Node) -> bool {
    is_scan_of_rows(node) || matches!(node, Node::Transform(..))
}

/// Maps, scans, recurrences and transforms of one rank that take each other's elements, and the transposes that read them.
struct Group {
    members: Vec<NodeId>,
    readers: Vec<NodeId>,
}

impl Group {
    /// The group of a node, unless something other than a transpose can observe the order of its axes.
    fn of(
        graph: &Graph,
        users: &SecondaryMap<NodeId, Vec<NodeId>>,
        first: NodeId,
        seen: &mut EntitySet<NodeId>,
    ) -> Option<Self> {
        let shape_of = |id: NodeId| graph.nodes[id].input().map(|input| &input.shape);
        let (rank, mut pending) = (shape_of(first)?.len(), vec![first]);
        let mut group = Self { members: Vec::new(), readers: Vec::new() };
        let mut members = FxHashSet::from_iter([first]);
        while let Some(id) = pending.pop() {
            let node = &graph.nodes[id];
            let has_rank = |input: &View| input.shape.len() == rank;
            let may_permute = match node {
                Node::Map { input, .. } | Node::Scan { input, .. } => has_rank(input),
                Node::Transform(input, Transform { domain: Domain::Field { .. }, .. }, _) => {
                    rank == 2 && has_rank(input)
                }
                // Its last states would change their order too.
                Node::Recurrence { input, step, init, .. } => {
                    let results = step.func.body.results.len() - init.func.body.results.len();
                    let mut uses = users[id]
                        .iter()
                        .flat_map(|&user| graph.nodes[user].operands().chain(graph.nodes[user].extents()));
                    has_rank(input)
                        && init.reads.iter().all(|read| read.1.len() < rank)
                        && uses.all(|column| column.node != id || (column.index as usize) < results)
                }
                _ => false,
            } && node.aligned().iter().all(|column| shape_of(column.node) == shape_of(id));
            if !(may_permute && seen.insert(id)) {
                return None;
            }
            let is_reader =
                |&&user: &&NodeId| is_transpose(&graph.nodes[user]) && graph.nodes[user].aligned().is_empty();
            let (readers, others): (Vec<NodeId>, Vec<NodeId>) = users[id].iter().partition(is_reader);
            let neighbours = node.aligned().iter().map(|column| column.node).chain(others);
            pending.extend(neighbours.filter(|&neighbour| members.insert(neighbour)));
            group.members.push(id);
            group.readers.extend(readers);
        }
        group.readers.sort_unstable();
        group.readers.dedup();
        let is_own = |column: &Column| members.contains(&column.node);
        let reads_with_own_shape = |&id: &NodeId| {
            let mut reads = graph.nodes[id].closures().flat_map(|closure| &closure.reads);
            reads.all(|(column, shape)| !is_own(column) || Some(shape) == shape_of(column.node))
        };
        let only_reads =
            |id: &NodeId| !members.contains(id) && graph.nodes[*id].operands().all(|column| is_own(&column));
        let is_unobservable = !graph.output_columns().any(|column| is_own(&column))
            && group.members.iter().chain(&group.readers).all(reads_with_own_shape);
        (is_unobservable && group.readers.iter().all(only_reads)).then_some(group)
    }

    /// The permutation that all the readers apply, if they agree and the group has a source with the opposite
    /// one.
    fn wanted_order(&self, graph: &Graph) -> Option<Permutation> {
        let order_of = |id: NodeId| Some(as_permutation(&graph.nodes[id])?.0);
        let order = order_of(*self.readers.first()?)?;
        let agrees = |&reader: &NodeId| order_of(reader).as_ref() == Some(&order);
        let mut sources = self
            .members
            .iter()
            .flat_map(|&id| graph.nodes[id].operands().map(|column| column.node).chain([id]));
        let is_opposite = |source: Permutation| {
            source.len() == order.len() && (0..order.len()).all(|axis| order[source[axis]] == axis)
        };
        (self.readers.iter().all(agrees) && sources.any(|id| order_of(id).is_some_and(is_opposite)))
            .then_some(order)
    }

    /// Makes axis `k` of each member axis `order[k]`.
    fn permute(&self, graph: &mut Graph, order: &[usize]) {
        for &id in &self.members {
            let node = &mut graph.nodes[id];
            if let Node::Scan { axis, .. } | Node::Recurrence { axis, .. } = node {
                *axis = order[*axis];
            }
            let input = node.input_mut().expect("a member has an input");
            input.shape = permuted(&input.shape, order);
            if let Node::Transform(input, transform, last) = node {
                (transform.is_down_columns, *last) = (true, input.shape[1]);
            }
            for Closure { func, .. } in node.closures_mut() {
                *func = Arc::new(rewrite(func, func.stage, |b, inst, _| match inst.op {
                    Op::Coord(axis) => Some(b.op(Op::Coord(order[usize::from(axis)] as u8), Type::U64, &[])),
                    _ => None,
                }));
            }
        }
        for &id in &self.readers {
            let Closure { func, reads } = graph.nodes[id].closures_mut().next().expect("it is a map");
            reads.iter_mut().for_each(|(_, shape)| *shape = permuted::<_, Shape>(shape, order));
            *func = Arc::new(rewrite(func, func.stage, |b, inst, args| {
                matches!(inst.op, Op::Read { .. })
                    .then(|| b.op(inst.op, inst.ty, &permuted::<_, Vec<_>>(args, order)))
            }));
        }
    }
}
