//! Loops and branches over whole arrays.
//!
//! Each body is a graph with a plan of its own, and the host reads the test. The library branches this
//! way between a usual and a rare method, and the rare one is compiled when it is first needed.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Column, Graph};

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

/// A graph inside a node. It equals only itself, so that no node hashes a whole program.
#[derive(Debug, Clone)]
pub struct Body(pub Arc<Graph>);

impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Body {}

impl Hash for Body {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl Control {
    /// The graph that gives the results, with its scalars and its columns among them.
    pub fn results(&self) -> (&Graph, [&[Column]; 2]) {
        let graph = &*self.bodies[1].0;
        (graph, [&graph.outputs[0].shape, &graph.outputs[0].columns])
    }
}
