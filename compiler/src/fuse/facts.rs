//! What is known of a graph before anything is fused: which nodes the host evaluates, which
//! columns stand for others, and which extents are equal.

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::summary::Summary;
use crate::graph::{Column, EqualExtents, Graph, Lifetime, Node, NodeId, Rule, Shape};
use crate::ir::{Func, Op, Stmt, eval};

pub(crate) struct Facts<'g> {
    pub graph: &'g Graph,
    pub summaries: PrimaryMap<NodeId, Summary>,
    /// The column that each column of a `Compute` is.
    originals: FxHashMap<Column, Column>,
    /// The nodes whose results are worth keeping from call to call.
    pub tables: EntitySet<NodeId>,
    on_host: EntitySet<NodeId>,
    /// The host's nodes that wait for a value from the device.
    late: EntitySet<NodeId>,
    /// The extents that are checked to be equal before any kernel runs.
    equal: EqualExtents,
    /// The node that is the last to read a column, if it may overwrite that.
    overwriters: FxHashMap<Column, NodeId>,
    /// For each node, some later ones that overwrite what it reads, itself or through maps.
    pub later_updates: SecondaryMap<NodeId, SmallVec<[NodeId; 2]>>,
}

/// The most [later updates](Facts::later_updates) that are kept for a node. One that is dropped may have to
/// copy its array.
const MOST_LATER_UPDATES: usize = 8;

impl<'g> Facts<'g> {
    pub fn of(graph: &'g Graph) -> Self {
        let mut facts = Self {
            graph,
            summaries: graph.nodes.values().map(Summary::of).collect(),
            originals: FxHashMap::default(),
            tables: EntitySet::new(),
            on_host: EntitySet::new(),
            late: EntitySet::new(),
            equal: EqualExtents::default(),
            overwriters: FxHashMap::default(),
            later_updates: SecondaryMap::new(),
        };
        for (id, node) in &graph.nodes {
            if let Node::Compute(input, lifetime) = node {
                for (k, &column) in input.columns.iter().enumerate() {
                    facts
                        .tables
                        .extend((*lifetime == Lifetime::Program).then_some(facts.original(column).node));
                    facts.originals.insert(id.column(k), facts.original(column));
                }
            }
        }
        facts.find_host_nodes();
        facts.find_equal_extents();
        facts.find_updates();
        facts
    }

    /// The column that holds the data, past any `Compute`.
    pub fn original(&self, column: Column) -> Column {
        self.originals.get(&column).copied().unwrap_or(column)
    }

    /// Whether the host evaluates a node: scalar arguments and shape arithmetic.
    pub fn is_on_host(&self, node: NodeId) -> bool {
        self.on_host.contains(node)
    }

    /// The values that must be on the host for a node to run.
    pub fn host_operands(&self, id: NodeId) -> impl Iterator<Item = Column> {
        let node = &self.graph.nodes[id];
        node.extents()
            .chain(node.operands().filter(move |_| self.is_on_host(id)))
            .map(|column| self.original(column))
    }

    /// Whether a node of the host has to wait for a kernel.
    pub fn is_late(&self, node: NodeId) -> bool {
        self.late.contains(node)
    }

    /// A name for a shape that equal shapes share, where that is checked before any kernel runs.
    pub fn canonical(&self, shape: &[Column]) -> Shape {
        shape.iter().map(|&extent| self.equal.class(self.original(extent))).collect()
    }

    /// Whether an extent is known before any kernel runs.
    fn is_early(&self, extent: Column) -> bool {
        let node = self.original(extent).node;
        self.is_on_host(node) && !self.is_late(node)
    }

    /// The later nodes that overwrite what this one reads.
    pub fn overwriters(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let operands = self.summaries[id].operands().map(|column| self.original(column));
        operands.filter_map(|column| self.overwriters.get(&column).copied()).filter(move |&later| later != id)
    }

    fn find_updates(&mut self) {
        let graph = self.graph;
        if graph.nodes.values().all(|node| node.overwritten().is_empty()) {
            return;
        }
        for (id, node) in &graph.nodes {
            node.operands().for_each(|column| _ = self.overwriters.remove(&self.original(column)));
            node.overwritten()
                .iter()
                .for_each(|&column| _ = self.overwriters.insert(self.original(column), id));
        }
        for &result in graph.outputs.iter().flat_map(|view| &view.columns) {
            self.overwriters.remove(&self.original(result));
        }
        for id in graph.nodes.keys() {
            let maps = self.summaries[id]
                .operands()
                .filter(|column| matches!(graph.nodes[column.node], Node::Map { .. }));
            let inherited = maps.flat_map(|column| self.later_updates[column.node].iter().copied());
            let mut later = SmallVec::<[NodeId; 2]>::from_iter(
                self.overwriters(id).chain(inherited).filter(|&later| later > id),
            );
            later.sort_unstable();
            later.dedup();
            later.truncate(MOST_LATER_UPDATES);
            self.later_updates[id] = later;
        }
    }

    fn find_host_nodes(&mut self) {
        let nodes = &self.graph.nodes;
        for (id, node) in nodes {
            // An operand may be on the device. Reading it back costs no more than reading back the result
            // would.
            let is_evaluable = match node {
                Node::Scalar { .. } | Node::Count(_) | Node::Require(..) => true,
                Node::Map { input, closure } => input.shape.is_empty() && is_arithmetic(&closure.func),
                _ => false,
            };
            if is_evaluable {
                self.on_host.insert(id);
                if !node.extents().chain(node.operands()).all(|column| self.is_early(column)) {
                    self.late.insert(id);
                }
            }
        }
        // Only what an extent needs is shape arithmetic. The rest is the device's work.
        let mut needed = EntitySet::<NodeId>::new();
        let results = self.graph.outputs.iter().flat_map(|view| &view.shape);
        needed.extend(results.map(|&column| self.original(column).node));
        for (id, node) in nodes.iter().rev() {
            if matches!(node, Node::Map { .. }) && !needed.contains(id) {
                self.on_host.remove(id);
            }
            needed.extend(self.host_operands(id).map(|column| column.node));
        }
    }

    fn find_equal_extents(&mut self) {
        for (id, node) in &self.graph.nodes {
            if let Node::Require(Rule::SameShape, shapes) = node
                && !self.is_late(id)
            {
                let [left, right] = shapes
                    .each_ref()
                    .map(|shape| Shape::from_iter(shape.iter().map(|&extent| self.original(extent))));
                self.equal.join(&left, &right);
            }
        }
        self.equal.compress();
    }
}

/// Whether the host can run a closure from top to bottom, and stop at the first fault.
fn is_arithmetic(func: &Func) -> bool {
    let may_hide_a_fault =
        func.any(|inst| inst.op == Op::Select) && func.any(|inst| matches!(inst.op, Op::NonZero(_)));
    let is_plain = |stmt: &Stmt| {
        let Stmt::Let(value) = *stmt else { return false };
        let inst = &func[value];
        let args: Vec<_> = inst.args.iter().map(|&arg| (func.ty(arg), 0)).collect();
        match inst.op {
            Op::Read { .. } => args.is_empty(),
            Op::NonZero(_) => true,
            op => eval(op, inst.ty, &args).is_some(),
        }
    };
    !may_hide_a_fault && !func.any(|inst| inst.ty.bits() > 64) && func.body.stmts.iter().all(is_plain)
}
