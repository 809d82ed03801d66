//! The state of the sharding pass, and its walk over the graph.
//!
//! It writes one [local](super::local) graph. A column of the traced graph may have a shard there, a copy of
//! the whole, or both. Whatever no result needs is dropped when the local graph is cut into stages, so a rule
//! may add anything that might be of use.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use super::layout::{Block, Span};
use super::local::{Exchange, Local};
use super::{Action, Sharded, transforms, transposes};
use crate::build::Val;
use crate::expand::writer::{Writer, array};
use crate::graph::{
    Border, Closure, Column, EqualExtents, Graph, GraphBuilder, Node, NodeId, Origin, Rule, Shape, Shapes,
    Signature, View, joined, rebuild,
};
use crate::ir::Type;
use crate::{Error, ErrorKind, Result};

/// The greatest cost of an element of a map that each process computes again rather than fetch.
pub(super) const MOST_REPEATED_COST: usize = 24;

/// The pass over one graph. Its maps take columns of the traced graph to columns of the local one.
pub(super) struct Sharder<'g> {
    pub graph: &'g Graph,
    pub shapes: Shapes,
    /// The extents that are known to be equal. Only checks that run before any array is computed count.
    pub equal: EqualExtents,
    pub processes: u64,
    pub local: Local,
    /// The origin of the node that is being sharded, [extended](Origin::extended).
    pub origin: Origin,
    /// The columns that need no communication: single values, constants and cheap maps of those.
    pub wholes: FxHashMap<Column, Column>,
    /// What an element of each such map costs.
    pub costs: FxHashMap<NodeId, usize>,
    /// The nodes that differ among processes, since they are within a [part](Node::Part).
    private: EntitySet<NodeId>,
    /// This process's rows of each column, in the shape that the column was made with.
    pub shards: FxHashMap<Column, Column>,
    /// The blocks of columns that have been computed or fetched so far, by the shape that they were seen in.
    pub blocks: FxHashMap<(Column, Shape, Block), Column>,
    /// The rows of this process in every array with a first extent.
    pub partitions: FxHashMap<Column, Span>,
    /// For the extent of a flattened array, the first extent of the original, whose partition it follows.
    pub flattened: FxHashMap<Column, Column>,
    /// Columns that must be computed before the next collective. That keeps the rounds of a fold in order, so
    /// only one round's operand is in memory at a time.
    pub after: Vec<Column>,
}

/// Adds `graph` to `builder`, in a form that needs less communication.
fn rewritten(graph: &Graph, mut builder: GraphBuilder) -> Graph {
    let outputs = rebuild(graph, &mut builder, |builder, id, new| {
        let origin = graph.origins[id].extended();
        let w = &mut Writer::new(builder, &origin);
        match &graph.nodes[id] {
            Node::Transform(input, transform, len) if input.shape.len() == 1 => {
                let input = input.renamed(&mut |column, _| new(column));
                Some(transforms::split(w, &input, transform, new(*len)).columns.into_vec())
            }
            Node::Map { input, closure } => transposes::read_through(w, graph, (input, closure), new),
            _ => None,
        }
    });
    builder.finish(outputs)
}

/// Shards a program or the body of a control. `arrays` turns the outputs of the graph into the arrays that
/// they stand for.
pub(super) fn shard(
    graph: &Graph,
    (signature, is_whole): (&Signature, &[bool]),
    processes: u64,
    origin: &Origin,
    arrays: &dyn Fn(&[View]) -> Vec<View>,
) -> Result<Sharded> {
    let mut builder = GraphBuilder::default();
    let (scalars, shapes) = signature.declare(&mut builder, origin);
    let inputs = Vec::from_iter(builder.graph().nodes.keys().skip(scalars.len()).map(|id| id.column(0)));
    let graph = &rewritten(graph, builder);
    let mut sharder = Sharder {
        graph,
        shapes,
        equal: EqualExtents::default(),
        processes,
        local: Local::new(origin),
        origin: origin.extended(),
        wholes: FxHashMap::default(),
        costs: FxHashMap::default(),
        private: EntitySet::new(),
        shards: FxHashMap::default(),
        blocks: FxHashMap::default(),
        partitions: FxHashMap::default(),
        flattened: FxHashMap::default(),
        after: Vec::new(),
    };
    let mut own = Vec::from_iter(signature.scalars.iter().map(|&ty| sharder.local.scalar(ty, origin)));
    sharder.wholes.extend(scalars.into_iter().zip(own.clone()));
    let early = sharder.shape_arithmetic();
    let mut columns = Vec::new();
    for (&input, &is_whole) in inputs.iter().zip(is_whole) {
        let [start, len] = [(); 2].map(|()| sharder.local.scalar(Type::U64, origin));
        own.extend([start, len]);
        columns.push(sharder.input(input, (!is_whole).then_some(Span { start, len })));
    }
    for id in graph.nodes.keys().filter(|&id| !early.contains(id)) {
        sharder.origin = graph.origins[id].extended();
        sharder.node(id)?;
    }
    let results = sharder.results(&arrays(&graph.outputs))?;
    Ok(sharder.local.cut(&array(&own, &[&columns]), &results))
}

impl Sharder<'_> {
    pub fn w(&mut self) -> Writer<'_> {
        Writer::new(&mut self.local.builder, &self.origin)
    }

    /// Adds a function of some single values to the local graph.
    pub fn calculate(&mut self, scalars: &[Column], f: impl for<'b> FnOnce(&[Val<'b>]) -> Val<'b>) -> Column {
        self.w().map(&array(&[], &[scalars]), None, |_, scalars| vec![f(scalars)]).columns[0]
    }

    pub fn number(&mut self, value: u64) -> Column {
        self.w().map(&View::default(), None, |s, _| vec![s.b.bits(Type::U64, value)]).columns[0]
    }

    /// Adds a collective whose scalar results are this many `u64`s, and gives those.
    pub fn exchange(
        &mut self,
        action: Action,
        scalars: &[Column],
        arrays: &[&View],
        results: usize,
    ) -> Vec<Column> {
        self.typed_exchange(action, scalars, arrays, &vec![Type::U64; results])
    }

    /// The same for any types.
    pub fn typed_exchange(
        &mut self,
        action: Action,
        scalars: &[Column],
        arrays: &[&View],
        results: &[Type],
    ) -> Vec<Column> {
        let mut operands = View::default();
        operands.shape.extend(scalars.iter().map(|&scalar| self.as_operand(&[], scalar, true)));
        for view in arrays {
            operands
                .columns
                .extend(view.columns.iter().map(|&column| self.as_operand(&view.shape, column, false)));
        }
        let shape = Shape::from_iter(results.iter().map(|&ty| self.local.scalar(ty, &self.origin)));
        let (results, operation) = (array(&shape, &[]), self.origin.operation());
        self.local.exchanges.push(Exchange {
            action,
            operands,
            after: self.after.clone(),
            results,
            operation,
        });
        shape.into_vec()
    }

    /// Adds a column to the results of the last collective.
    pub fn received(&mut self, ty: Type, shape: &[Column]) -> Column {
        let column = self.local.column(ty, shape, &self.origin);
        self.local.exchanges.last_mut().expect("there is a collective").results.columns.push(column);
        column
    }

    /// A column as a step takes it: as a scalar, or as an array. A column of one element may have been made
    /// as either, and is copied if it is the wrong one.
    fn as_operand(&mut self, shape: &[Column], column: Column, is_scalar: bool) -> Column {
        if self.local.is_scalar(column) == is_scalar {
            return column;
        }
        let shape = if is_scalar || !shape.is_empty() { shape.into() } else { vec![self.number(1)] };
        self.w().map(&array(&shape, &[&[column]]), None, |_, x| x.to_vec()).columns[0]
    }

    /// The closure in the local graph, where it reads whole copies of its arrays.
    pub fn whole_closure(&mut self, closure: &Closure) -> Closure {
        closure.renamed(&mut |column, is_scalar| self.whole_or_extent(column, is_scalar))
    }

    fn whole_or_extent(&mut self, column: Column, is_scalar: bool) -> Column {
        if is_scalar { self.extent(column) } else { self.whole(column) }
    }

    /// Has every process compute all of a node.
    pub fn replicate(&mut self, id: NodeId) {
        let node =
            self.graph.nodes[id].renamed(&mut |column, is_scalar| self.whole_or_extent(column, is_scalar));
        self.add_whole(id, node);
    }

    fn add_whole(&mut self, id: NodeId, node: Node) {
        let is_check = matches!(node, Node::Count(_) | Node::Require(..));
        let (width, new) = (node.width(), self.local.builder.add(node, &self.graph.origins[id]));
        self.local.checks.extend(is_check.then_some(new));
        self.wholes.extend((0..width).map(|k| (id.column(k), new.column(k))));
    }

    /// Adds the nodes that need only the scalar arguments, and gives them.
    fn shape_arithmetic(&mut self) -> EntitySet<NodeId> {
        let (graph, mut early) = (self.graph, EntitySet::new());
        for (id, node) in &graph.nodes {
            let is_arithmetic = match node {
                Node::Map { input, .. } => input.shape.is_empty(),
                _ => matches!(node, Node::Scalar { .. } | Node::Count(_) | Node::Require(..)),
            };
            if !(is_arithmetic
                && node.operands().chain(node.extents()).all(|column| early.contains(column.node)))
            {
                continue;
            }
            early.insert(id);
            if let Node::Require(Rule::SameShape, [left, right]) = node {
                self.equal.join(left, right);
            }
            if !matches!(node, Node::Scalar { .. }) {
                self.add_whole(id, node.renamed(&mut |column, _| self.wholes[&column]));
            }
        }
        early
    }

    /// Adds the parameter for an input. This process holds these `rows` of it, or all of it if there are
    /// none.
    fn input(&mut self, input: Column, rows: Option<Span>) -> Column {
        let shape = self.shapes.of(self.graph, input);
        let mut own = Shape::from_iter(shape.iter().map(|extent| self.wholes[extent]));
        let rows = rows.filter(|_| !shape.is_empty());
        own.iter_mut().zip(rows).for_each(|(extent, rows)| *extent = rows.len);
        let column = self.local.column(self.graph.ty(input), &own, &self.origin);
        match rows {
            Some(rows) => self.define_at(input, column, rows),
            None => _ = self.wholes.insert(input, column),
        }
        column
    }

    fn node(&mut self, id: NodeId) -> Result<()> {
        let node = &self.graph.nodes[id];
        let is_private =
            node.operands().chain(node.extents()).any(|column| self.private.contains(column.node));
        match node {
            Node::Input { .. } => {}
            Node::Part(input, Border::Exit) => self.join_parts(id, input),
            Node::Part(input, Border::Entry) if !is_private => {
                let part = self.own_rows(input);
                self.private.insert(id);
                let columns = part.shape[..1].iter().chain(&part.columns).enumerate();
                self.wholes.extend(columns.map(|(k, &column)| (id.column(k), column)));
            }
            _ if is_private => {
                self.private.insert(id);
                self.replicate(id)
            }
            Node::Control(control) => self.control(id, control)?,
            Node::Map { input, closure } => self.map(id, input, closure),
            Node::Scatter { input, base, combine, collisions } => {
                self.scatter(id, [input, base], combine.as_ref(), *collisions)
            }
            Node::Fold { input, combine, seed, laws } => {
                self.fold(id, input, (combine, *laws), seed.as_ref())
            }
            _ => match (node, node.input().map_or(0, |input| input.shape.len())) {
                (Node::Compute(..), 1..) | (_, 2..) => self.along_rows(id),
                (Node::Scan { input, combine, laws, .. }, _) => self.scan(id, input, combine, *laws),
                (Node::Split(input), _) if self.graph.ty(input.columns[0]) == Type::Bool => {
                    self.filter(id, input)
                }
                (Node::Sort(input, key), _) => self.sort(id, input, key),
                _ => self.replicate(id),
            },
        }
        Ok(())
    }

    /// A node that works on each row by itself runs on the rows of this process.
    pub fn along_rows(&mut self, id: NodeId) {
        let mut node = self.graph.nodes[id].clone();
        let whole = node.input().expect("it has an input").clone();
        let (input, block) = (self.own_rows(&whole), self.own_block(&whole.shape));
        match &mut node {
            Node::Recurrence { step, init, .. } => {
                *step = self.shifted(step, &whole.shape, &block);
                self.origin = self.origin.swapped();
                *init = self.shifted(init, &whole.shape, &block);
                self.origin = self.origin.swapped();
            }
            _ => {
                *node.input_mut().expect("it has an input") = View::default();
                node = node.renamed(&mut |column, is_scalar| self.whole_or_extent(column, is_scalar));
            }
        }
        *node.input_mut().expect("it has an input") = input;
        let columns = self.w().add(node);
        self.define_all(id, &columns);
    }

    /// The exit of `map_shards`: each process's own result is its shard.
    fn join_parts(&mut self, id: NodeId, input: &View) {
        let part = input.renamed(&mut |column, is_scalar| self.whole_or_extent(column, is_scalar));
        self.concatenate_shards(id, &part);
    }

    /// The scalars and the columns of the results, as a [`Sharded`] program gives them.
    fn results(&mut self, arrays: &[View]) -> Result<View> {
        let mut columns = arrays.iter().flat_map(|view| view.shape.iter().chain(&view.columns));
        if let Some(column) = columns.find(|column| self.private.contains(column.node)) {
            let message = "an array of one shard was used outside `map_shards`; return it from the function";
            return Err(
                Error::new(ErrorKind::InvalidProgram, message).at(self.graph.origins[column.node].location)
            );
        }
        let mut results = View::default();
        for scalar in joined(arrays).shape {
            let scalar = self.extent(scalar);
            results.shape.push(self.as_operand(&[], scalar, true));
        }
        for view in arrays.iter().filter(|view| !view.shape.is_empty()) {
            let (own, rows) = (self.own_rows(view), self.partition(view.shape[0]));
            for &column in &own.columns {
                results.columns.push(self.as_operand(&own.shape, column, false));
                results.shape.extend([rows.start, rows.len].map(|scalar| self.as_operand(&[], scalar, true)));
            }
        }
        Ok(results)
    }
}
