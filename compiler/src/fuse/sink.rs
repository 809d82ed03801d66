//! Moves maps into the bodies of loops and branches, where they fuse.
//!
//! A body computes for itself an array that is trivial, such as a constant or a cast of an argument, and an
//! element-wise one that only its branch needs. If nothing else reads the original, that is never computed.
//! A body that seldom runs computes any array for itself, so that none is stored for its sake, and so does any branch
//! a table of all pairs.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use super::Facts;
use super::cones::cones;
use crate::graph::{Column, Control, Flow, Graph, GraphBuilder, Node, NodeId, Operands, rebuild};

/// The most operations in a map of plain data that is not worth storing for a body.
const TRIVIAL_SIZE: usize = 8;

/// `graph` with those maps in its bodies.
pub(crate) fn sink_maps(graph: Graph) -> Graph {
    let controls = || {
        graph
            .nodes
            .values()
            .filter_map(|node| if let Node::Control(control) = node { Some(control) } else { None })
    };
    if controls().next().is_none() {
        return graph;
    }
    let (facts, mut builder) = (Facts::of(&graph), GraphBuilder::default());
    let sunk = sunk(&facts);
    let takes_any = |control: &Control| {
        control.columns[control.state_len()[1]..].iter().any(|column| sunk.contains(column.node))
    };
    if !controls().any(|control| takes_any(control)) {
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

fn sunk(facts: &Facts) -> EntitySet<NodeId> {
    let (graph, cones, mut in_loops) = (facts.graph, cones(facts), EntitySet::new());
    // For each node that is needed, the one branch that needs it, if that is all.
    let results = graph.outputs.iter().flat_map(|view| view.shape.iter().chain(&view.columns));
    let (mut users, mut sunk) =
        (FxHashMap::from_iter(results.map(|column| (column.node, None))), EntitySet::new());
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
                let is_table = cones[id].is_cheap_table() && usual.contains(id) && !in_loops.contains(id);
                if is_trivial || is_table || user.is_some() || rare.contains(id) && !usual.contains(id) {
                    sunk.insert(id);
                    in_loops.extend(
                        node.operands()
                            .filter(|_| in_loops.contains(id))
                            .map(|column| column.node)
                            .collect::<Vec<_>>(),
                    );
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
    let mut cone = Vec::from_iter(control.columns[columns..].iter().map(|column| column.node));
    let mut seen = EntitySet::new();
    while let Some(id) = cone.pop() {
        cone.extend(
            graph.nodes[id]
                .operands()
                .filter(|_| sunk.contains(id) && !seen.contains(id))
                .map(|column| column.node),
        );
        seen.extend(sunk.contains(id).then_some(id));
    }
    // The state keeps its parameters, since it comes first.
    control.scalars[..scalars].iter().for_each(|&scalar| _ = operands.pass(outer.graph(), new(scalar), true));
    control.columns[..columns]
        .iter()
        .for_each(|&column| _ = operands.pass(outer.graph(), new(column), false));
    let words = Vec::from_iter(
        control
            .scalars
            .iter()
            .enumerate()
            .flat_map(|(k, &scalar)| std::iter::repeat_n(k, graph.ty(scalar).words())),
    );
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
        for id in seen.iter() {
            let node = graph.nodes[id]
                .renamed(&mut |column, is_scalar| import(&mut builder, &copies, column, is_scalar));
            copies[id] = Some(builder.add(node, &graph.origins[id]));
        }
        let results = rebuild(&body.graph, &mut builder, |builder, id, _| match body.graph.nodes[id] {
            Node::Scalar { word, .. } if words[word as usize] >= scalars => {
                Some(vec![import(builder, &copies, control.scalars[words[word as usize]], true)])
            }
            Node::Input { index, .. } if index as usize >= columns => {
                Some(vec![import(builder, &copies, control.columns[index as usize], false)])
            }
            _ => None,
        });
        (builder, results)
    });
    let results = operands.add_control(outer, control.flow, bodies, control.arrays.clone(), origin);
    (0..graph.nodes[id].width()).map(|k| results.column(k)).collect()
}
