//! Loops and branches over whole arrays.
//!
//! Each body is a graph with a plan of its own, and the host reads the test. The library branches this
//! way between a usual and a rare method, and the rare one is compiled when it is first needed.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Column, Graph, GraphBuilder, Node, NodeId, Origin, View};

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
}

/// The kinds of [`Control`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Flow {
    /// While the first body gives `true`, the results of the second replace the first operands.
    Loop,
    /// The first body if the first scalar is `true`, else the second.
    Branch,
    /// A branch whose second body is seldom needed, and is compiled only then.
    Fallback,
}

impl Flow {
    /// What people are told of its two bodies.
    pub fn headings(self) -> [&'static str; 2] {
        match self {
            Flow::Loop => ["while", "repeat"],
            Flow::Branch => ["either", "or"],
            Flow::Fallback => ["usually", "rarely"],
        }
    }
}

/// A graph inside a node, with the hash of its nodes, so that no node hashes a whole program.
#[derive(Debug, Clone)]
pub struct Body(pub Arc<Graph>, u64);

impl Body {
    fn new(graph: Graph) -> Self {
        let hash = FxBuildHasher.hash_one((&graph.nodes, &graph.outputs));
        Self(graph.into(), hash)
    }
}

impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        self.1 == other.1 && (&self.0.nodes, &self.0.outputs) == (&other.0.nodes, &other.0.outputs)
    }
}

impl Eq for Body {}

impl Hash for Body {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.1.hash(state);
    }
}

impl Control {
    /// The graph that gives the results, with its scalars and its columns among them.
    pub fn results(&self) -> (&Graph, [&[Column]; 2]) {
        let graph = &*self.bodies[1].0;
        (graph, [&graph.outputs[0].shape, &graph.outputs[0].columns])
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
        let results = bodies[1].1;
        let id = self.add_control(
            outer,
            flow,
            bodies.map(|(body, results)| (body, vec![joined(results)])),
            origin,
        );
        let mut next = [joined(results).shape.len(), 0];
        let mut result = |_, is_scalar: bool| {
            next[usize::from(is_scalar)] += 1;
            id.column(next[usize::from(is_scalar)] - 1)
        };
        results.iter().map(|view| view.renamed(&mut result)).collect()
    }

    /// The same for bodies with the one output that a [`Control`] wants.
    pub(crate) fn add_control(
        self,
        outer: &mut GraphBuilder,
        flow: Flow,
        bodies: [(GraphBuilder, Vec<View>); 2],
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
            Node::Control(Control { flow, scalars: of_kind(true), columns: of_kind(false), bodies }.into()),
            origin,
        )
    }
}

/// All the single values of some arrays for a shape, and all their other columns.
fn joined(views: &[View]) -> View {
    let mut all = View::default();
    for view in views {
        all.shape.extend_from_slice(&view.shape);
        if view.shape.is_empty() { &mut all.shape } else { &mut all.columns }
            .extend_from_slice(&view.columns);
    }
    all
}
