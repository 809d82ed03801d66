//! Loops and branches over whole arrays.
//!
//! Each body is a graph with a plan of its own, and the host reads the test. The library branches this
//! way between a usual and a rare method, and the rare one is compiled when it is first needed.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use cranelift_entity::EntitySet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::{Column, Graph, GraphBuilder, Node, NodeId, Origin, Shape, View, rebuild};

/// How deep loops and branches over arrays may nest.
pub const MAX_CONTROL_NESTING: usize = 32;

/// Runs other graphs. Each has all of `scalars` and `columns` for its parameters, and one output,
/// whose "shape" is its scalar results. The node's own columns are those scalars, then those columns.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Control {
    /// What it does with its bodies.
    pub flow: Flow,
    /// Extents and other single values, which pass through the host.
    pub scalars: Vec<Column>,
    /// The data of arrays.
    pub columns: Vec<Column>,
    /// The graphs.
    pub bodies: [Body; 2],
    /// The rank of each array that it gives, and the number of its columns. Those of a loop are its state.
    pub arrays: Vec<[usize; 2]>,
}

/// The kinds of [`Control`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Flow {
    /// While the first body gives `true`, the results of the second replace the first operands.
    Loop,
    /// The first body if the first scalar is `true`, else the second.
    Branch,
    /// A branch whose second body is seldom needed, and is compiled only then.
    Fallback,
    /// A branch whose first body is right whatever the test is, and whose second only spares it.
    Guard,
    /// So many results of a function, with its own rule of differentiation. Its state is those, then its arguments, and
    /// then room for the results' cotangents. It stands for its second body, which changes nothing. The first puts the
    /// cotangents of the arguments in their place. Only in a function that is differentiated.
    Custom(u32),
}

impl Flow {
    /// Whether its first operands are arrays like those that it gives, and no test.
    pub fn has_state(self) -> bool {
        matches!(self, Flow::Loop | Flow::Custom(_))
    }

    /// What people are told of its two bodies.
    pub fn headings(self) -> [&'static str; 2] {
        match self {
            Flow::Loop => ["while", "repeat"],
            Flow::Branch | Flow::Guard => ["either", "or"],
            Flow::Fallback => ["usually", "rarely"],
            Flow::Custom(_) => ["backward", "forward"],
        }
    }
}

/// A graph inside a node, with the hash of its nodes, so that no node hashes a whole program.
#[derive(Debug, Clone)]
pub struct Body {
    /// The graph.
    pub graph: Arc<Graph>,
    hash: u64,
    has_updates: bool,
}

impl Body {
    pub(crate) fn new(graph: Graph) -> Self {
        let hash = FxBuildHasher.hash_one((&graph.nodes, &graph.outputs));
        let has_updates = graph.nodes.values().any(|node| !node.overwritten().is_empty());
        Self { graph: graph.into(), hash, has_updates }
    }
}

impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
            && (&self.graph.nodes, &self.graph.outputs) == (&other.graph.nodes, &other.graph.outputs)
    }
}

impl Eq for Body {}

impl Hash for Body {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash.hash(state);
    }
}

impl Control {
    /// The graph that gives the results, with its scalars and its columns among them.
    pub fn results(&self) -> (&Graph, [&[Column]; 2]) {
        let graph = &*self.bodies[1].graph;
        (graph, [&graph.outputs[0].shape, &graph.outputs[0].columns])
    }

    /// How many of its first scalars, and of its first columns, are a loop's state or a branch's test.
    pub(crate) fn state_len(&self) -> [usize; 2] {
        if self.flow.has_state() { self.results().1.map(<[_]>::len) } else { [1, 0] }
    }

    /// The columns that its bodies may update in place.
    pub(crate) fn overwritten(&self) -> &[Column] {
        match self.flow {
            _ if !self.bodies.iter().any(|body| body.has_updates) => &[],
            Flow::Loop => &self.columns[..self.state_len()[1]],
            _ => &self.columns,
        }
    }

    /// Which of its scalars and then its columns a node of a body is, if that is a parameter.
    pub(crate) fn place_of(&self, outer: &Graph, node: &Node) -> Option<usize> {
        match *node {
            Node::Scalar { word, .. } => {
                let mut ends = self.scalars.iter().scan(0, |end, &scalar| {
                    *end += outer.ty(scalar).words();
                    Some(*end)
                });
                ends.position(|end| end > word as usize)
            }
            Node::Input { index, .. } => Some(self.scalars.len() + index as usize),
            _ => None,
        }
    }

    /// The same as views.
    pub(crate) fn views(&self, [scalars, columns]: [&[Column]; 2]) -> Vec<View> {
        let view = |[shape, columns]: [Vec<Column>; 2]| View { shape: shape.into(), columns: columns.into() };
        self.split([scalars, columns]).into_iter().map(view).collect()
    }

    /// The results of one of its bodies, or of a copy of that, as arrays.
    pub(crate) fn views_of(&self, body: usize, View { shape, columns }: &View) -> Vec<View> {
        match (self.flow, body) {
            (Flow::Loop, 0) => vec![View { shape: Shape::new(), columns: shape.clone() }],
            _ => self.views([shape, columns]),
        }
    }

    /// The extents and the columns of each array that it gives, from the first of these scalars and columns.
    pub(crate) fn split<T: Clone>(&self, [scalars, columns]: [&[T]; 2]) -> Vec<[Vec<T>; 2]> {
        let mut rest = [scalars, columns];
        let mut take = |kind: usize, count| rest[kind].split_off(..count).expect("there are enough").to_vec();
        self.arrays.iter().map(|&[rank, width]| [take(0, rank), take(rank.min(1), width)]).collect()
    }
}

/// The operands of a [`Control`] that is under construction. What its bodies use from outside comes last.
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

    /// The parameter for any other column of it.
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

    /// For each scalar result, the operand that it is sure to be. So an array keeps its shape through a loop.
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

    /// A body that is no part of a control.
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

/// All the single values of some arrays for a shape, and all their other columns.
pub(crate) fn joined(views: &[View]) -> View {
    let mut all = View::default();
    for view in views {
        all.shape.extend_from_slice(&view.shape);
        if view.shape.is_empty() { &mut all.shape } else { &mut all.columns }
            .extend_from_slice(&view.columns);
    }
    all
}
