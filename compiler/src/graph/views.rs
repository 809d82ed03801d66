//! Passes that keep an array from being copied only to be seen in another order.
//!
//! A scan along another axis than the last is traced as a scan between two transposes. Storing it, and
//! the maps beside it, in the order that its readers want turns both transposes into copies, and a copy
//! is dropped. A GPU's scan loads and stores along its rows, so there both transposes are stored.

use std::sync::Arc;

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Closure, Column, Graph, GraphBuilder, Lifetime, Node, NodeId, Shape, View, rebuild};
use crate::build::rewrite;
use crate::ir::{Op, Type};

/// For each axis of one array, the axis of another that it is.
type Permutation = SmallVec<[usize; 4]>;

/// If a node only reads arrays with their axes permuted: its own axis for each of theirs, and their columns.
fn as_permutation(node: &Node) -> Option<(Permutation, Vec<Column>)> {
    let Node::Map { input, closure: Closure { func, reads } } = node else { return None };
    let axis = |&arg| if let Op::Coord(axis) = func[arg].op { Some(usize::from(axis)) } else { None };
    let order: Permutation =
        func[*func.body.results.first()?].args.iter().map(axis).collect::<Option<_>>()?;
    let column = |&result| {
        let Op::Read { slot, .. } = func[result].op else { return None };
        let (column, shape) = &reads[slot as usize];
        let is_alike = func[result].args.iter().map(axis).eq(order.iter().copied().map(Some));
        (is_alike && order.iter().map(|&axis| &input.shape[axis]).eq(shape)).then_some(*column)
    };
    let is_whole = !order.is_empty()
        && order.len() == input.shape.len()
        && (0..order.len()).all(|axis| order.contains(&axis));
    Some((order.clone(), func.body.results.iter().map(column).collect::<Option<_>>().filter(|_| is_whole)?))
}

/// Has the readers of each view that changes nothing read its source.
pub(crate) fn skip_copies(graph: &mut Graph) {
    let mut sources = FxHashMap::<Column, Column>::default();
    for (id, node) in &mut graph.nodes {
        // What is asked to be stored keeps its own copy.
        if !matches!(node, Node::Compute(..)) && node.operands().any(|column| sources.contains_key(&column)) {
            *node = node.renamed(&mut |column, is_scalar| {
                *sources.get(&column).filter(|_| !is_scalar).unwrap_or(&column)
            });
        }
        if let Some((_, columns)) = as_permutation(node).filter(|(order, _)| order.is_sorted()) {
            sources.extend(columns.into_iter().enumerate().map(|(k, source)| (id.column(k), source)));
        }
    }
    let results = graph.outputs.iter_mut().flat_map(|view| &mut view.columns);
    results.for_each(|column| *column = *sources.get(column).unwrap_or(column));
}

/// Stores each scan that lies between two opposite transposes as its source and its readers lie.
pub(crate) fn scan_in_place(graph: &mut Graph) {
    let scans =
        Vec::from_iter(graph.nodes.iter().filter(|(_, node)| is_scan_of_rows(node)).map(|(id, _)| id));
    if scans.is_empty() {
        return;
    }
    let (mut users, mut seen) = (SecondaryMap::<NodeId, Vec<NodeId>>::new(), EntitySet::new());
    for (id, node) in &graph.nodes {
        node.operands().chain(node.extents()).for_each(|column| users[column.node].push(id));
    }
    for scan in scans {
        if let Some(group) = Group::of(graph, &users, scan, &mut seen)
            && let Some(order) = group.wanted_order(graph)
        {
            group.permute(graph, &order);
        }
    }
}

/// Stores the input of each scan that would load across the rows of its source, since a map does so in tiles.
pub(crate) fn transpose_before_scans(graph: Graph) -> Graph {
    let mut is_across = EntitySet::new();
    for (id, node) in &graph.nodes {
        let moves_rows =
            as_permutation(node).is_some_and(|(order, _)| order[order.len() - 1] + 1 < order.len());
        let is_passed_on =
            matches!(node, Node::Map { .. }) && node.operands().any(|column| is_across.contains(column.node));
        if moves_rows || is_passed_on {
            is_across.insert(id);
        }
    }
    let loads_across = |node: &Node| {
        is_scan_of_rows(node) && node.aligned().iter().any(|column| is_across.contains(column.node))
    };
    if !graph.nodes.values().any(loads_across) {
        return graph;
    }
    let mut builder = GraphBuilder::default();
    let outputs = rebuild(&graph, &mut builder, |builder, id, new| {
        let mut node =
            Some(&graph.nodes[id]).filter(|node| loads_across(node))?.renamed(&mut |column, _| new(column));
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

/// Maps and scans of one shape that take each other's elements by position, and all else that uses them.
struct Group {
    members: Vec<NodeId>,
    readers: Vec<NodeId>,
}

impl Group {
    /// That of a node, unless its order can be seen in any other way than through a transpose.
    fn of(
        graph: &Graph,
        users: &SecondaryMap<NodeId, Vec<NodeId>>,
        first: NodeId,
        seen: &mut EntitySet<NodeId>,
    ) -> Option<Self> {
        let (mut group, shape) =
            (Self { members: Vec::new(), readers: Vec::new() }, &graph.nodes[first].input()?.shape);
        let (mut pending, mut is_free) = (Vec::from_iter(seen.insert(first).then_some(first)), true);
        let mut own = EntitySet::new();
        own.insert(first);
        while let Some(id) = pending.pop() {
            let node = &graph.nodes[id];
            is_free &= matches!(node, Node::Map { input, .. } | Node::Scan { input, .. } if input.shape == *shape)
                && (id == first || seen.insert(id));
            if !is_free {
                return None;
            }
            let is_aligned =
                |user: &NodeId| graph.nodes[*user].aligned().iter().any(|column| column.node == id);
            let (aligned, readers): (Vec<NodeId>, Vec<NodeId>) =
                users[id].iter().partition(|user| is_aligned(user));
            let neighbours = node.aligned().iter().map(|column| column.node).chain(aligned);
            pending.extend(neighbours.filter(|&neighbour| own.insert(neighbour)));
            group.members.push(id);
            group.readers.extend(readers);
        }
        group.readers.sort_unstable();
        group.readers.dedup();
        let reads_own = |&id: &NodeId| {
            graph.nodes[id]
                .closures()
                .flat_map(|closure| &closure.reads)
                .any(|read| own.contains(read.0.node))
        };
        let reads_only_own =
            |&id: &NodeId| graph.nodes[id].operands().all(|column| own.contains(column.node));
        let mut results = graph.outputs.iter().flat_map(|view| view.columns.iter().chain(&view.shape));
        let is_hidden =
            !results.any(|column| own.contains(column.node)) && !group.members.iter().any(reads_own);
        (is_hidden && group.readers.iter().all(reads_only_own)).then_some(group)
    }

    /// The readers' axis for each of its own, if they agree, and its source lies the same way.
    fn wanted_order(&self, graph: &Graph) -> Option<Permutation> {
        let order_of = |id: NodeId| Some(as_permutation(&graph.nodes[id])?.0);
        let order = order_of(*self.readers.first()?)?;
        let shape = &graph.nodes[self.members[0]].input()?.shape;
        let agrees = |&reader: &NodeId| {
            let mut reads = graph.nodes[reader].closures().flat_map(|closure| &closure.reads);
            order_of(reader).as_ref() == Some(&order) && reads.all(|read| read.1 == *shape)
        };
        // A scan with a seed reads its source by index.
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
        fn permuted<T: Copy, C: FromIterator<T>>(items: &[T], order: &[usize]) -> C {
            (0..order.len())
                .filter_map(|axis| order.iter().position(|&place| place == axis))
                .map(|k| items[k])
                .collect()
        }
        for &id in &self.members {
            match &mut graph.nodes[id] {
                Node::Scan { input, axis, .. } => {
                    (input.shape, *axis) = (permuted(&input.shape, order), order[*axis])
                }
                Node::Map { input, closure: Closure { func, .. } } => {
                    input.shape = permuted(&input.shape, order);
                    *func = Arc::new(rewrite(func, func.stage, |b, inst, _| match inst.op {
                        Op::Coord(axis) => {
                            Some(b.op(Op::Coord(order[usize::from(axis)] as u8), Type::U64, &[]))
                        }
                        _ => None,
                    }));
                }
                _ => unreachable!("a group has only maps and scans"),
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
