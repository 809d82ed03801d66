//! Sinks maps into the bodies of loops and branches, where they can fuse with their readers.
//!
//! A body gets its own copy of a map in four cases: the map is trivial, such as a constant or a cast of an
//! argument; only that branch needs it; only a rarely run body needs it; or it is a cheap outer product that
//! a branch reads. If nothing else reads the original, that is never computed.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use super::Facts;
use super::cones::cones;
use crate::graph::{Column, Control, Flow, Graph, GraphBuilder, Node, NodeId, Operands, rebuild};

/// A map of arguments with at most this many operations is cheaper to compute again than to store.
const TRIVIAL_SIZE: usize = 8;

/// `graph` with those maps in its bodies.
pub(crate) fn sink_maps(graph: Graph) -> Graph {
    if graph.controls().next().is_none() {
        return graph;
    }
    let (facts, mut builder) = (Facts::of(&graph), GraphBuilder::default());
    let sunk = maps_to_sink(&facts);
    let takes_any = |control: &Control| {
        control.columns[control.state_len()[1]..].iter().any(|column| sunk.contains(column.node))
    };
    if !graph.controls().any(takes_any) {
        return graph;
    }
    let outputs = rebuild(&graph, &mut builder, |builder, id, new| match &graph.nodes[id] {
        Node::Control(control) if takes_any(control) => {
            Some(with_maps(builder, &facts, id, control, &sunk, new))
        }
        _ => None,
    });
    builder.finish(outputs)
}

/// Walks back from the results, so that the readers of a map are known by its turn.
fn maps_to_sink(facts: &Facts) -> EntitySet<NodeId> {
    let (graph, cones, mut in_loops) = (facts.graph, cones(facts), EntitySet::new());
    // For each live node, the branch that is its only user, if it has one.
    let (mut users, mut sunk) =
        (FxHashMap::from_iter(graph.output_columns().map(|column| (column.node, None))), EntitySet::new());
    // The nodes that a rare body reads, and those that another body does.
    let (mut rare, mut usual) = (EntitySet::new(), EntitySet::new());
    for (id, node) in graph.nodes.iter().rev() {
        if let Node::Control(control) = node {
            for (k, column) in control.columns.iter().enumerate() {
                let is_rare = control.flow == Flow::Fallback && !reads(&control.bodies[0].graph, k);
                if is_rare { &mut rare } else { &mut usual }.insert(column.node);
                in_loops.extend((control.flow == Flow::Loop).then_some(column.node));
            }
        }
        let user = match node {
            Node::Control(control) if control.flow != Flow::Loop => Some(id),
            Node::Map { input, closure } if !input.shape.is_empty() => {
                let Some(&user) = users.get(&id) else { continue };
                let mut is_trivial = closure.func.cost() <= TRIVIAL_SIZE;
                node.renamed(&mut |column, is_scalar| {
                    is_trivial &= is_scalar || matches!(graph.nodes[column.node], Node::Input { .. });
                    column
                });
                let is_outer_product =
                    cones[id].is_cheap_outer_product() && usual.contains(id) && !in_loops.contains(id);
                if is_trivial
                    || is_outer_product
                    || user.is_some()
                    || rare.contains(id) && !usual.contains(id)
                {
                    sunk.insert(id);
                    if in_loops.contains(id) {
                        in_loops.extend(node.operands().map(|column| column.node));
                    }
                    if usual.contains(id) { &mut usual } else { &mut rare }
                        .extend(node.operands().map(|column| column.node));
                }
                user
            }
            _ => None,
        };
        node.renamed(&mut |column, is_scalar| {
            let user = user.filter(|_| !is_scalar);
            let known = users.entry(column.node).or_insert(user);
            *known = known.filter(|_| *known == user);
            column
        });
    }
    sunk
}

/// Whether a body uses one of its columns.
fn reads(body: &Graph, index: usize) -> bool {
    let results = body.outputs.iter().flat_map(|view| view.columns.iter().copied());
    let mut used = body.nodes.values().flat_map(Node::operands).chain(results);
    used.any(
        |column| matches!(body.nodes[column.node], Node::Input { index: own, .. } if own as usize == index),
    )
}

/// The sunk maps that give some columns, directly or through other sunk maps.
fn sunk_ancestors(graph: &Graph, columns: &[Column], sunk: &EntitySet<NodeId>) -> EntitySet<NodeId> {
    let (mut found, mut pending) = (EntitySet::new(), columns.to_vec());
    while let Some(Column { node, .. }) = pending.pop() {
        if sunk.contains(node) && found.insert(node) {
            pending.extend(graph.nodes[node].operands());
        }
    }
    found
}

/// Adds a control whose bodies have the sunk maps that it was given, and gives its columns.
fn with_maps(
    outer: &mut GraphBuilder,
    facts: &Facts,
    id: NodeId,
    control: &Control,
    sunk: &EntitySet<NodeId>,
    new: &dyn Fn(Column) -> Column,
) -> Vec<Column> {
    let (graph, origin, mut operands) = (facts.graph, &facts.graph.origins[id], Operands::default());
    let [scalars, columns] = control.state_len();
    let moved = sunk_ancestors(graph, &control.columns[columns..], sunk);
    // The state keeps its parameters, since it comes first.
    control.scalars[..scalars].iter().for_each(|&scalar| _ = operands.pass(outer.graph(), new(scalar), true));
    control.columns[..columns]
        .iter()
        .for_each(|&column| _ = operands.pass(outer.graph(), new(column), false));
    let bodies = control.bodies.each_ref().map(|body| {
        let (mut builder, mut copies) =
            (GraphBuilder::default(), SecondaryMap::<NodeId, Option<NodeId>>::new());
        let mut import = |builder: &mut GraphBuilder,
                          copies: &SecondaryMap<_, Option<NodeId>>,
                          column: Column,
                          is_scalar: bool| {
            // Extents that must be equal become one, or the maps would seem to differ in shape.
            let column = if is_scalar { facts.canonical(&[column])[0] } else { column };
            match copies[column.node].filter(|_| !is_scalar) {
                Some(copy) => Column { node: copy, ..column },
                None => {
                    builder.add(operands.capture(outer.graph(), new(column), is_scalar), origin).column(0)
                }
            }
        };
        for id in moved.iter() {
            let node = graph.nodes[id]
                .renamed(&mut |column, is_scalar| import(&mut builder, &copies, column, is_scalar));
            copies[id] = Some(builder.add(node, &graph.origins[id]));
        }
        let results = rebuild(&body.graph, &mut builder, |builder, id, _| {
            let place = control.place_of(graph, &body.graph.nodes[id])?;
            let (column, is_scalar) = match place.checked_sub(control.scalars.len()) {
                None if place >= scalars => (control.scalars[place], true),
                Some(k) if k >= columns => (control.columns[k], false),
                _ => return None,
            };
            Some(vec![import(builder, &copies, column, is_scalar)])
        });
        (builder, results)
    });
    let results = operands.add_control(outer, control.flow, bodies, control.arrays.clone(), origin);
    (0..graph.nodes[id].width()).map(|k| results.column(k)).collect()
}
