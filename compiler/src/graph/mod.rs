//! The graph: a whole array program as flat, hash-consed plain data.
//!
//! Values are *columns*: flat runs of one scalar type. An array of tuples is several columns
//! and a [`Shape`], so zipping, unzipping and reshaping need no node of their own. An extent is
//! a column of one `u64`. Data enters only as parameters.

mod control;
mod folds;
mod lengths;
mod node;
mod order;
mod parts;
mod print;
mod prune;
mod rename;
mod rule;
mod shapes;
mod subgraph;
mod transposes;
mod verify;
mod views;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) use control::joined;
pub use control::{Body, Control, Flow, MAX_CONTROL_NESTING};
pub(crate) use folds::{merge_folds, share_folds};
pub(crate) use lengths::with_checked_lengths;
pub use node::{Border, Collisions, Lifetime, Node, Twiddles};
pub(crate) use order::readers_first;
pub use parts::without_parts;
pub use prune::prune;
pub(crate) use prune::sliced;
pub(crate) use rename::rebuild;
pub use rule::Rule;
pub use shapes::Signature;
pub(crate) use shapes::{EqualExtents, Shapes};
pub use subgraph::{Operands, Subgraph};
pub(crate) use transposes::{cancel_transposes, transpose_before_scans};
pub(crate) use verify::problem;
pub use verify::verify;
pub(crate) use views::skip_copies;

use crate::ir::{Func, Site, Type};
use crate::{Line, Name};

/// Names a [`Node`]. Nodes come after the nodes that they use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);
entity_impl!(NodeId, "n");

/// One of the columns that a node computes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Column {
    /// The node.
    pub node: NodeId,
    /// Which of its columns.
    pub index: u32,
}

impl NodeId {
    /// One of this node's columns.
    pub fn column(self, index: usize) -> Column {
        Column { node: self, index: index as u32 }
    }
}

/// The extent of each axis. A scalar has none.
pub type Shape = SmallVec<[Column; 2]>;

/// Columns seen as an array.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct View {
    /// Its shape, whose element count is that of each column.
    pub shape: Shape,
    /// A column for each field of the element.
    pub columns: SmallVec<[Column; 2]>,
}

impl View {
    /// Its extents, and then its columns.
    pub(crate) fn all_columns(&self) -> impl Iterator<Item = Column> {
        self.shape.iter().chain(&self.columns).copied()
    }
}

/// A scalar function, and the arrays that it indexes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Closure {
    /// The function.
    pub func: Arc<Func>,
    /// For each slot of `Op::Read`, a column and the shape to index it by.
    pub reads: Vec<(Column, Shape)>,
}

/// Where in the user's program a node comes from.
#[derive(Debug, Clone, Hash)]
pub struct Origin {
    /// The name of the operation.
    pub name: &'static str,
    /// The line that called it.
    pub location: Line,
    /// For each of its closures, the line of each site.
    pub sites: [Arc<[Line]>; 2],
}

impl Origin {
    /// Its name and its line.
    pub fn operation(&self) -> (Name, Line) {
        (Name(self.name), self.location)
    }

    /// The line of a site in one of the node's closures.
    pub fn site(&self, closure: usize, site: Site) -> Line {
        self.sites[closure][site as usize]
    }

    /// This origin with one more site in each closure, which blames the operation's own line. A pass uses
    /// that site for the checks that it adds.
    pub(crate) fn extended(&self) -> Self {
        let extend = |sites: &Arc<[Line]>| sites.iter().copied().chain([self.location]).collect();
        Self { sites: self.sites.each_ref().map(extend), ..*self }
    }

    /// This origin with the sites of its two closures exchanged, for a node whose first closure comes from
    /// the second.
    pub(crate) fn swapped(&self) -> Self {
        Self { sites: [self.sites[1].clone(), self.sites[0].clone()], ..*self }
    }
}

/// An array program.
#[derive(Debug, Clone, Default)]
pub struct Graph {
    /// The operations, in an order in which they can run.
    pub nodes: PrimaryMap<NodeId, Node>,
    /// The source of each node. It has no bearing on what is computed.
    pub origins: PrimaryMap<NodeId, Origin>,
    /// The results.
    pub outputs: Vec<View>,
    types: PrimaryMap<NodeId, SmallVec<[Type; 4]>>,
}

impl Graph {
    /// The type of a column's elements.
    pub fn ty(&self, column: Column) -> Type {
        self.types[column.node][column.index as usize]
    }

    /// The columns of one of its nodes.
    pub(crate) fn columns_of(&self, id: NodeId) -> impl Iterator<Item = Column> + Clone + use<> {
        (0..self.nodes[id].width()).map(move |k| id.column(k))
    }

    /// The extents and the columns of all its results.
    pub(crate) fn output_columns(&self) -> impl Iterator<Item = Column> {
        self.outputs.iter().flat_map(View::all_columns)
    }

    /// Its loops and branches, without those nested in them.
    pub(crate) fn controls(&self) -> impl Iterator<Item = &Control> {
        self.nodes
            .values()
            .filter_map(|node| if let Node::Control(control) = node { Some(&**control) } else { None })
    }

    /// The graphs of those loops and branches.
    pub(crate) fn bodies(&self) -> impl Iterator<Item = &Graph> {
        self.controls().flat_map(|control| &control.bodies).map(|body| &*body.graph)
    }

    /// Every line that it may blame.
    pub fn lines(&self) -> Vec<Line> {
        let own = |origin: &Origin| [&[origin.location], &origin.sites[0][..], &origin.sites[1]].concat();
        self.origins.values().flat_map(own).chain(self.bodies().flat_map(Graph::lines)).collect()
    }
}

/// The hash is the key of a plan, which quotes lines. So it covers the origins too, and those in each body.
impl Hash for Graph {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.nodes, &self.origins, &self.outputs).hash(state);
        self.bodies().for_each(|body| body.hash(state));
    }
}

/// Builds a [`Graph`] in which no node appears twice.
#[derive(Default)]
pub struct GraphBuilder {
    graph: Graph,
    known: FxHashMap<Node, NodeId>,
}

impl GraphBuilder {
    /// The graph so far.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Adds `node`, or finds the equal one.
    pub fn add(&mut self, node: Node, origin: &Origin) -> NodeId {
        let graph = &mut self.graph;
        *self.known.entry(node).or_insert_with_key(|node| {
            let types = (0..node.width()).map(|k| node.column_type(graph, k)).collect();
            graph.types.push(types);
            graph.origins.push(origin.clone());
            graph.nodes.push(node.clone())
        })
    }

    /// Adds `node` or finds the equal one, and gives its columns.
    pub fn add_columns(&mut self, node: Node, origin: &Origin) -> Vec<Column> {
        let (width, id) = (node.width(), self.add(node, origin));
        (0..width).map(|k| id.column(k)).collect()
    }

    /// The graph with these results.
    pub fn finish(self, outputs: Vec<View>) -> Graph {
        Graph { outputs, ..self.graph }
    }
}
