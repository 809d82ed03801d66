//! Loops and branches over whole arrays.
//!
//! Each body is a graph with a plan of its own, and the host reads the test. The library branches this
//! way between a usual and a rare method, and the rare one is compiled when it is first needed.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::{Column, Graph, Node, Shape, View};

/// How deep loops and branches over arrays may nest.
pub const MAX_CONTROL_NESTING: usize = 32;

/// A loop or a branch, which runs other graphs.
///
/// Each body takes all of `scalars` and `columns` as its parameters. It has one output, a [`View`] that packs
/// all its results: `shape` holds the extents and the single values, and `columns` holds the data of the
/// arrays. The node's own columns are in the same order: those scalars, then those columns.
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
    /// A branch whose first body is right whatever the test is. The second is a shortcut that skips that
    /// work.
    Guard,
    /// A function with its own rule of differentiation, and the number of its results. Its state is those
    /// results, then its arguments, and then room for the results' cotangents. Its value is that of its
    /// second body, which changes nothing. The first body is the rule: it replaces the arguments with their
    /// cotangents. Only in a function that is differentiated.
    Custom(u32),
}

impl Flow {
    /// Whether its first operands are a state, with the types and ranks of its results. If not, the first is
    /// a test.
    pub fn has_state(self) -> bool {
        matches!(self, Flow::Loop | Flow::Custom(_))
    }

    /// The headings of its two bodies in a printed plan.
    pub fn headings(self) -> [&'static str; 2] {
        match self {
            Flow::Loop => ["while", "repeat"],
            Flow::Branch | Flow::Guard => ["either", "or"],
            Flow::Fallback => ["usually", "rarely"],
            Flow::Custom(_) => ["backward", "forward"],
        }
    }
}

/// A graph inside a node. Its hash is computed once, so that hash-consing a node does not walk a whole
/// program.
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

    /// If a node of a body is a parameter, the number of its operand, counting the scalars and then the
    /// columns.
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

    /// What [`split`](Self::split) gives, as views.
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

    /// Unpacks lists of scalars and columns into the extents and the columns of each array that the control
    /// gives. Any items after those are ignored. The inverse is [`joined`].
    pub(crate) fn split<T: Clone>(&self, [scalars, columns]: [&[T]; 2]) -> Vec<[Vec<T>; 2]> {
        let mut rest = [scalars, columns];
        let mut take = |kind: usize, count| rest[kind].split_off(..count).expect("there are enough").to_vec();
        self.arrays.iter().map(|&[rank, width]| [take(0, rank), take(rank.min(1), width)]).collect()
    }
}

/// Packs arrays into the one output of a body: their extents and single values as its `shape`, and their
/// other columns as its `columns`.
pub(crate) fn joined(views: &[View]) -> View {
    let mut all = View::default();
    for view in views {
        all.shape.extend_from_slice(&view.shape);
        if view.shape.is_empty() { &mut all.shape } else { &mut all.columns }
            .extend_from_slice(&view.columns);
    }
    all
}
