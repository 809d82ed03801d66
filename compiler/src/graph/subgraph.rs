//! Builds graphs that take their parameters from an outer graph: the bodies of a loop or a branch, and
//! functions that are transformed before they are inlined.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use super::{
    Body, Column, Control, Flow, Graph, GraphBuilder, Node, NodeId, Origin, Shape, View, joined, rebuild,
};

/// The operands of a [`Control`] that is under construction. Its state comes first, and then what its bodies
/// capture from the outer graph.
#[derive(Default)]
pub struct Operands {
    /// The columns that are passed, each with its parameter.
    passed: Vec<(Column, Node)>,
    /// The parameter of each that is not part of the state, as a scalar or as a column.
    captured: FxHashMap<(Column, bool), Node>,
    words: u32,
    inputs: u32,
}

impl Operands {
    /// The parameter for the next part of the state, which starts as a column of the `outer` graph.
    pub fn pass(&mut self, outer: &Graph, column: Column, is_scalar: bool) -> Node {
        let ty = outer.ty(column);
        let node = if is_scalar {
            Node::Scalar { ty, word: self.words }
        } else {
            Node::Input { ty, index: self.inputs }
        };
        self.words += ty.words() as u32 * u32::from(is_scalar);
        self.inputs += u32::from(!is_scalar);
        self.passed.push((column, node.clone()));
        node
    }

    /// The parameter for a column of the `outer` graph that is not part of the state.
    pub fn capture(&mut self, outer: &Graph, column: Column, is_scalar: bool) -> Node {
        if !self.captured.contains_key(&(column, is_scalar)) {
            let node = self.pass(outer, column, is_scalar);
            self.captured.insert((column, is_scalar), node);
        }
        self.captured[&(column, is_scalar)].clone()
    }

    /// Adds the control to the `outer` graph, given each body with its results. Gives those of the control.
    pub fn finish(
        self,
        outer: &mut GraphBuilder,
        flow: Flow,
        bodies: [(GraphBuilder, &[View]); 2],
        origin: &Origin,
    ) -> Vec<View> {
        let (results, unchanged) = (bodies[1].1, self.unchanged(flow, &bodies));
        let arrays = results.iter().map(|view| [view.shape.len(), view.columns.len()]).collect();
        let bodies = bodies.map(|(body, results)| (body, vec![joined(results)]));
        let id = self.add_control(outer, flow, bodies, arrays, origin);
        let mut next = [unchanged.len(), 0];
        let mut result = |_, is_scalar: bool| {
            let k = next[usize::from(is_scalar)];
            next[usize::from(is_scalar)] += 1;
            unchanged.get(k).copied().flatten().unwrap_or(id.column(k))
        };
        results.iter().map(|view| view.renamed(&mut result)).collect()
    }

    /// For each scalar result, the operand that it is sure to equal. Using that in its place lets fusion see
    /// that an array keeps its shape through a loop.
    fn unchanged(&self, flow: Flow, bodies: &[(GraphBuilder, &[View]); 2]) -> Vec<Option<Column>> {
        let scalars =
            Vec::from_iter(self.passed.iter().filter(|operand| matches!(operand.1, Node::Scalar { .. })));
        let [first, second] = bodies.each_ref().map(|(body, results)| {
            let place = |result: &Column| {
                scalars.iter().position(|operand| operand.1 == body.graph().nodes[result.node])
            };
            Vec::from_iter(joined(results).shape.iter().map(place))
        });
        let operand = |(k, &place): (usize, &Option<usize>)| {
            place.filter(
                |&place| if flow == Flow::Loop { place == k } else { first.get(k) == Some(&Some(place)) },
            )
        };
        second.iter().enumerate().map(|result| operand(result).map(|place| scalars[place].0)).collect()
    }

    /// Finishes a body as a function of its own, with no control around it.
    pub fn into_subgraph(self, body: GraphBuilder, results: Vec<View>) -> Subgraph {
        Subgraph {
            graph: body.finish(results),
            operands: self.passed.into_iter().map(|(column, node)| (node, column)).collect(),
        }
    }

    /// As [`finish`](Self::finish), for bodies with the one output that a [`Control`] wants.
    pub(crate) fn add_control(
        self,
        outer: &mut GraphBuilder,
        flow: Flow,
        bodies: [(GraphBuilder, Vec<View>); 2],
        arrays: Vec<[usize; 2]>,
        origin: &Origin,
    ) -> NodeId {
        let bodies = bodies.map(|(mut body, outputs)| {
            self.passed.iter().for_each(|(_, parameter)| _ = body.add(parameter.clone(), origin));
            Body::new(body.finish(outputs))
        });
        let of_kind = |is_scalar: bool| {
            let is_wanted = |operand: &&(Column, Node)| matches!(operand.1, Node::Scalar { .. }) == is_scalar;
            self.passed.iter().filter(is_wanted).map(|operand| operand.0).collect()
        };
        outer.add(
            Node::Control(
                Control { flow, scalars: of_kind(true), columns: of_kind(false), bodies, arrays }.into(),
            ),
            origin,
        )
    }
}

/// A graph whose parameters stand for columns of another.
pub struct Subgraph {
    /// The graph.
    pub graph: Graph,
    /// The column of each parameter.
    pub operands: FxHashMap<Node, Column>,
}

impl Subgraph {
    /// Adds all of it to the `outer` graph, and gives its results there.
    pub fn inline(&self, outer: &mut GraphBuilder) -> Vec<View> {
        let operand = |id| self.operands.get(&self.graph.nodes[id]).map(|&column| vec![column]);
        rebuild(&self.graph, outer, |_, id, _| operand(id))
    }

    /// Adds the arithmetic that gives the shape of each result to the `outer` graph, unless one depends on the elements of an array.
    pub fn shapes(&self, outer: &mut GraphBuilder) -> Option<Vec<Shape>> {
        let (graph, mut needed) = (&self.graph, EntitySet::new());
        needed.extend(graph.outputs.iter().flat_map(|view| &view.shape).map(|extent| extent.node));
        for (id, node) in graph.nodes.iter().rev() {
            if needed.contains(id) {
                let is_scalar = matches!(node, Node::Map { input, .. } if input.shape.is_empty());
                (is_scalar || matches!(node, Node::Scalar { .. } | Node::Count(_))).then_some(())?;
                needed.extend(node.operands().chain(node.extents()).map(|column| column.node));
            }
        }
        let mut new = FxHashMap::<NodeId, Vec<Column>>::default();
        for id in needed.iter() {
            let node = graph.nodes[id].renamed(&mut |column, _| new[&column.node][column.index as usize]);
            let operand = self.operands.get(&node).map(|&column| vec![column]);
            new.insert(id, operand.unwrap_or_else(|| outer.add_columns(node, &graph.origins[id])));
        }
        let extent = |column: &Column| new[&column.node][column.index as usize];
        Some(graph.outputs.iter().map(|view| view.shape.iter().map(extent).collect()).collect())
    }
}
