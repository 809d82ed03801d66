//! The graph: a whole array program as flat, hash-consed plain data.
//!
//! Values are *columns*: flat runs of one scalar type. An array of tuples is several columns
//! and a [`Shape`], so zipping, unzipping and reshaping need no node of their own. An extent is
//! a column of one `u64`. Data enters only as parameters.

mod control;
mod folds;
mod lengths;
mod order;
mod parts;
mod print;
mod prune;
mod rename;
mod rule;
mod shapes;
mod transposes;
mod verify;
mod views;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) use control::joined;
pub use control::{Body, Control, Flow, MAX_CONTROL_NESTING, Operands, Subgraph};
pub(crate) use folds::{merge_folds, share_folds};
pub(crate) use lengths::with_checked_lengths;
pub(crate) use order::readers_first;
pub use parts::without_parts;
pub use prune::prune;
pub(crate) use prune::sliced;
pub(crate) use rename::rebuild;
pub use rule::Rule;
pub use shapes::Signature;
pub(crate) use shapes::{EqualExtents, Shapes};
pub(crate) use transposes::{cancel_transposes, transpose_before_scans};
pub(crate) use verify::problem;
pub use verify::verify;
pub(crate) use views::skip_copies;

use crate::ir::{Func, Op, Site, Type};
use crate::laws::Laws;
use crate::transform::Transform;
use crate::{Line, Name, Result};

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

/// A scalar function, and the arrays that it indexes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Closure {
    /// The function.
    pub func: Arc<Func>,
    /// For each slot of `Op::Read`, a column and the shape to index it by.
    pub reads: Vec<(Column, Shape)>,
}

/// An operation on whole arrays.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Node {
    /// A value that the caller passes, in the words from `word` on of the call's scalars.
    Scalar {
        /// Its type.
        ty: Type,
        /// Its first 64-bit word.
        word: u32,
    },
    /// A column that the caller passes.
    Input {
        /// The type of its elements.
        ty: Type,
        /// Its place among the call's columns.
        index: u32,
    },
    /// The number of elements of a shape, which must not overflow.
    Count(Shape),
    /// Fails unless two lists of extents are as the rule wants them. It has no columns.
    Require(Rule, [Shape; 2]),
    /// Computes each element from its coordinates and from the same position of `input`.
    Map {
        /// The shape of the result, and the function's arguments.
        input: View,
        /// Gives the element.
        closure: Closure,
    },
    /// Combines the elements along the last axis, from the left.
    Fold {
        /// What is folded.
        input: View,
        /// Its parameters are the left element's columns, then the right one's.
        combine: Closure,
        /// Gives the value that enters each row first. Without one, no row is empty.
        seed: Option<Closure>,
        /// What is asserted of the combiner. A fold that is left after expansion is associative.
        laws: Laws,
    },
    /// Combines the elements along an axis up to each one.
    Scan {
        /// What is scanned.
        input: View,
        /// As that of a fold.
        combine: Closure,
        /// The last, as traced.
        axis: usize,
        /// As those of a fold.
        laws: Laws,
    },
    /// Takes a state through the elements along an axis, in order. Its columns are the result of each
    /// step, and then the last state of each row. Both closures have the coordinates of the input.
    Recurrence {
        /// The elements.
        input: View,
        /// Takes the state and an element. Gives a result, and then the next state.
        step: Closure,
        /// Gives the first state of a row.
        init: Closure,
        /// The last, as traced.
        axis: usize,
        /// Whether it stands for a fold or a scan whose combiner is not known to be associative.
        is_implied: bool,
    },
    /// Combines the values that have one key. Its first column is `bins`, and the others have a total for each.
    Histogram {
        /// A vector of keys, which are `u64`s below `bins`, and of values.
        input: View,
        /// An extent.
        bins: Column,
        /// Associative and commutative, with no `while_loop`.
        combine: Closure,
        /// Gives the value that it ignores.
        neutral: Closure,
    },
    /// Rearranges a vector by its first column, and keeps the order of equals. A `bool` there says
    /// which elements stay, and a `u8` sorts them. The first column of the result is their number.
    Split(View),
    /// Each row in ascending order of its keys, with equals in their order. The closure gives the key
    /// of an element, which is an unsigned integer, and reads no array.
    Sort(View, Closure),
    /// The places that sort each [short](crate::bitonic::most_len) row of one column of `u32`s or
    /// `u64`s, with equals in their order. They have the type of the keys.
    Order(View),
    /// A vector, with some of its elements updated.
    Scatter {
        /// An array of positions, which are `u64`s below the length of `base`, and of values.
        input: View,
        /// The old elements.
        base: View,
        /// Gives an element from a value and the old element. Without it, the value replaces that.
        combine: Option<Closure>,
        /// What is known of updates of the same position, which take effect in row-major order.
        collisions: Collisions,
    },
    /// A loop or a branch.
    Control(Box<Control>),
    /// One pass of `bfly4` over each row of one column or, with no table, all those of `fft_q15`.
    Radix4(View, Option<Twiddles>),
    /// The Fourier transform of each row of one column, and the length of the rows that it gives.
    Transform(View, Transform, Column),
    /// The same columns, which are stored and fuse with no reader.
    Compute(View, Lifetime),
    /// The first extent of an array and then its columns, unchanged. Only [sharding](crate::shard) gives it a
    /// meaning, and no other pass sees it.
    Part(View, Border),
}

/// Where a [`Node::Part`] stands in a function that each process applies to its own rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Border {
    /// It gives the rows that this process holds.
    Entry,
    /// It puts the vectors of all processes end to end.
    Exit,
}

/// The ways that a [`Node::Scatter`] meets a position twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Collisions {
    /// It does not, so its updates may run side by side.
    Never,
    /// It may, and this is asserted of its combiner. None is left after expansion.
    Any(Laws),
    /// It may, and one thread of a CPU makes its updates in turn.
    InOrder,
}

/// How long the columns of a [`Node::Compute`] are worth keeping.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lifetime {
    /// Until their last reader has run.
    Call,
    /// They are a table, such as twiddles, that the next call is likely to need again.
    Program,
}

/// The table of a [`Node::Radix4`], and how it is read.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Twiddles {
    /// A column of a [`Node::Compute`] that the host does not evaluate.
    pub table: Column,
    /// Three extents: the number of samples, the stride, and the length of the table.
    pub sizes: Shape,
}

impl Node {
    /// The types of its columns, for the nodes that do not take them from their input.
    fn own_type(&self, index: usize) -> Result<Type, Column> {
        match self {
            Node::Scalar { ty, .. } | Node::Input { ty, .. } => Ok(*ty),
            Node::Count(_) | Node::Require(..) => Ok(Type::U64),
            Node::Map { closure, .. }
            | Node::Fold { combine: closure, .. }
            | Node::Recurrence { step: closure, .. } => Ok(closure.func.ty(closure.func.body.results[index])),
            Node::Histogram { .. } | Node::Split(_) | Node::Part(..) if index == 0 => Ok(Type::U64),
            Node::Part(input, _) => Err(input.columns[index - 1]),
            Node::Control(control) => {
                let (graph, results) = control.results();
                Ok(graph.ty(results.concat()[index]))
            }
            Node::Transform(input, transform, _) => transform.result_type().ok_or(input.columns[index]),
            Node::Scan { input, .. }
            | Node::Histogram { input, .. }
            | Node::Split(input)
            | Node::Sort(input, _)
            | Node::Order(input)
            | Node::Scatter { base: input, .. }
            | Node::Radix4(input, _)
            | Node::Compute(input, _) => Err(input.columns[index]),
        }
    }

    /// The number of its columns.
    pub fn width(&self) -> usize {
        match self {
            Node::Scalar { .. } | Node::Input { .. } | Node::Count(_) => 1,
            Node::Require(..) => 0,
            Node::Part(input, _) => 1 + input.columns.len(),
            Node::Scatter { base, .. } => base.columns.len(),
            Node::Map { closure, .. } | Node::Recurrence { step: closure, .. } => {
                closure.func.body.results.len()
            }
            Node::Control(control) => control.results().1.concat().len(),
            _ => self.input().map_or(0, |input| input.columns.len()),
        }
    }

    /// The array whose elements it visits.
    pub fn input(&self) -> Option<&View> {
        match self {
            Node::Map { input, .. }
            | Node::Fold { input, .. }
            | Node::Histogram { input, .. }
            | Node::Split(input)
            | Node::Sort(input, _)
            | Node::Order(input)
            | Node::Scatter { input, .. }
            | Node::Scan { input, .. }
            | Node::Recurrence { input, .. }
            | Node::Radix4(input, _)
            | Node::Transform(input, ..)
            | Node::Part(input, _)
            | Node::Compute(input, _) => Some(input),
            _ => None,
        }
    }

    /// The same, to be replaced.
    pub(crate) fn input_mut(&mut self) -> Option<&mut View> {
        match self {
            Node::Map { input, .. }
            | Node::Fold { input, .. }
            | Node::Histogram { input, .. }
            | Node::Split(input)
            | Node::Sort(input, _)
            | Node::Order(input)
            | Node::Scatter { input, .. }
            | Node::Scan { input, .. }
            | Node::Recurrence { input, .. }
            | Node::Radix4(input, _)
            | Node::Transform(input, ..)
            | Node::Part(input, _)
            | Node::Compute(input, _) => Some(input),
            _ => None,
        }
    }

    /// Its closures, in the order that [`Origin::sites`] has them.
    pub fn closures(&self) -> impl Iterator<Item = &Closure> {
        let (first, second) = match self {
            Node::Map { closure, .. } | Node::Scan { combine: closure, .. } => (Some(closure), None),
            Node::Sort(_, key) => (Some(key), None),
            Node::Scatter { combine, .. } => (combine.as_ref(), None),
            Node::Fold { combine, seed, .. } => (Some(combine), seed.as_ref()),
            Node::Histogram { combine, neutral, .. } => (Some(combine), Some(neutral)),
            Node::Recurrence { step, init, .. } => (Some(step), Some(init)),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }

    /// Its closures, to be replaced by equivalent ones.
    pub(crate) fn closures_mut(&mut self) -> impl Iterator<Item = &mut Closure> {
        let (first, second) = match self {
            Node::Map { closure, .. } | Node::Scan { combine: closure, .. } => (Some(closure), None),
            Node::Sort(_, key) => (Some(key), None),
            Node::Scatter { combine, .. } => (combine.as_mut(), None),
            Node::Fold { combine, seed, .. } => (Some(combine), seed.as_mut()),
            Node::Histogram { combine, neutral, .. } => (Some(combine), Some(neutral)),
            Node::Recurrence { step, init, .. } => (Some(step), Some(init)),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }

    /// The single values that the host must have for it: its extents, and the scalars of a control.
    pub fn extents(&self) -> impl Iterator<Item = Column> {
        let own: [&[Column]; 2] = match self {
            Node::Count(shape) => [shape, &[]],
            Node::Require(_, [left, right]) => [left, right],
            Node::Histogram { input, bins, .. } => [&input.shape, std::slice::from_ref(bins)],
            Node::Scatter { input, base, .. } => [&input.shape, &base.shape],
            Node::Transform(input, _, len) => [&input.shape, std::slice::from_ref(len)],
            Node::Radix4(input, Some(twiddles)) => [&input.shape, &twiddles.sizes],
            Node::Control(control) => [&control.scalars, &[]],
            _ => [self.input().map_or(&[], |input| &input.shape), &[]],
        };
        let read = self.closures().flat_map(|closure| &closure.reads).flat_map(|(_, shape)| shape);
        own.into_iter().flatten().chain(read).copied()
    }

    /// The columns whose elements it uses.
    pub fn operands(&self) -> impl Iterator<Item = Column> {
        let read = self.closures().flat_map(|closure| &closure.reads).map(|(column, _)| column);
        let table = self.twiddles().map(|twiddles| &twiddles.table);
        let base = if let Node::Scatter { base, .. } = self { &base.columns[..] } else { &[] };
        self.aligned().iter().chain(base).chain(read).chain(table).copied()
    }

    /// The columns that it takes as they are, and not by index.
    pub fn aligned(&self) -> &[Column] {
        match self {
            Node::Control(control) => &control.columns,
            _ => self.input().map_or(&[], |input| &input.columns),
        }
    }

    /// Its table of twiddles, if it is given one.
    pub fn twiddles(&self) -> Option<&Twiddles> {
        if let Node::Radix4(_, twiddles) = self { twiddles.as_ref() } else { None }
    }

    /// Whether it takes whole rows of its input, or writes elsewhere, so that its kernel can compute nothing else.
    pub fn takes_whole_rows(&self) -> bool {
        use Node::*;
        !matches!(
            self,
            Scalar { .. } | Input { .. } | Count(_) | Require(..) | Map { .. } | Fold { .. } | Compute(..)
        )
    }

    /// Whether it is a vector of `u64`s that are their own positions.
    pub(crate) fn gives_positions(&self) -> bool {
        let Node::Map { input, closure: Closure { func, .. } } = self else { return false };
        input.shape.len() == 1
            && matches!(func.body.results[..], [result] if func[func.uncast(result)].op == Op::Coord(0))
            && !func.any(|inst| inst.ty != Type::U64)
    }

    /// The columns that it updates in place, if nothing needs them afterwards.
    pub fn overwritten(&self) -> &[Column] {
        match self {
            Node::Scatter { base, .. } => &base.columns,
            Node::Control(control) => control.overwritten(),
            _ => &[],
        }
    }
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

    /// The same with one more site in each closure, which is its own line.
    pub(crate) fn extended(&self) -> Self {
        let extend = |sites: &Arc<[Line]>| sites.iter().copied().chain([self.location]).collect();
        Self { sites: self.sites.each_ref().map(extend), ..*self }
    }

    /// The same for a node whose first closure is made of the second.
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

    /// The graphs of its controls, without those within them.
    pub(crate) fn bodies(&self) -> impl Iterator<Item = &Graph> {
        let controls = self
            .nodes
            .values()
            .filter_map(|node| if let Node::Control(control) = node { Some(control) } else { None });
        controls.flat_map(|control| &control.bodies).map(|body| &*body.graph)
    }

    /// Every line that it may blame.
    pub fn lines(&self) -> Vec<Line> {
        let own = |origin: &Origin| [&[origin.location], &origin.sites[0][..], &origin.sites[1]].concat();
        self.origins.values().flat_map(own).chain(self.bodies().flat_map(Graph::lines)).collect()
    }
}

/// It covers the lines too, and all of each body.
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
            let types =
                (0..node.width()).map(|k| node.own_type(k).unwrap_or_else(|input| graph.ty(input))).collect();
            graph.types.push(types);
            graph.origins.push(origin.clone());
            graph.nodes.push(node.clone())
        })
    }

    /// The same, and gives its columns.
    pub fn add_columns(&mut self, node: Node, origin: &Origin) -> Vec<Column> {
        let (width, id) = (node.width(), self.add(node, origin));
        (0..width).map(|k| id.column(k)).collect()
    }

    /// The graph with these results.
    pub fn finish(self, outputs: Vec<View>) -> Graph {
        Graph { outputs, ..self.graph }
    }
}
