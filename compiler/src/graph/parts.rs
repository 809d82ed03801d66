//! Removes each [`Node::Part`] from a graph that is not sharded. One process then holds all the rows, so
//! those nodes change nothing.

use super::{Body, Graph, GraphBuilder, Node, rebuild};

/// `graph` with no [`Node::Part`].
pub fn without_parts(graph: Graph) -> Graph {
    if has_parts(&graph) { stripped(&graph) } else { graph }
}

fn has_parts(graph: &Graph) -> bool {
    graph.nodes.values().any(|node| matches!(node, Node::Part(..))) || graph.bodies().any(has_parts)
}

fn stripped(graph: &Graph) -> Graph {
    let mut builder = GraphBuilder::default();
    let outputs = rebuild(graph, &mut builder, |builder, id, new| {
        match graph.nodes[id].renamed(&mut |column, _| new(column)) {
            Node::Part(input, _) => Some([&input.shape[..1], &input.columns].concat()),
            Node::Control(mut control) => {
                control.bodies.iter_mut().for_each(|body| *body = Body::new(stripped(&body.graph)));
                Some(builder.add_columns(Node::Control(control), &graph.origins[id]))
            }
            _ => None,
        }
    });
    builder.finish(outputs)
}
