//! Reverse mode: one sweep computes the values, and a second takes the cotangents back through the nodes.
//!
//! A cotangent stays a list of `terms` until the sweep reaches its node. Outside loops no tape is needed: a
//! rule reads the columns that it wants, and fusion decides whether each is stored or computed again.
//!
//! - `map` has the rule of a map. `straight` differentiates its closure, and `hoist` and `accumulators` deal
//!   with the loops in that.
//! - `inverse` transposes a map's reads into gathers. `index`, `interior` and `equation` analyse the indices,
//!   `candidates` solves them, and `bounds` keeps their faults.
//! - `rows` has folds and scans, with `winners` for minima and maxima and `recurrence` for the general case.
//! - `moves` has sorts, filters, scatters and Fourier transforms.
//! - `control` has branches and `custom_vjp`. `loops` runs a loop backwards from a `tape`, one `step` at a
//!   time.
//! - `decompose` serves the nodes that have no direct rule.

mod accumulators;
mod bounds;
mod candidates;
mod control;
mod decompose;
mod equation;
mod hoist;
mod index;
mod interior;
mod inverse;
mod loops;
mod map;
mod moves;
mod recurrence;
mod rows;
mod step;
mod straight;
mod tape;
mod terms;
mod winners;

use std::cell::LazyCell;

use cranelift_entity::{EntitySet, SecondaryMap};

use rustc_hash::FxHashMap;

pub(super) use control::transposed_rule;
pub(super) use terms::{Term, total, totals};

use super::activity::varied_columns;
use super::nodes::{equal_extents, flat, inputs, shape_of};
use super::partials::tangent_type;
use super::write::with_gaps;
use crate::expand::writer::Writer;
use crate::graph::{Column, EqualExtents, Flow, Graph, GraphBuilder, Node, NodeId, Origin, Shape, View};
use decompose::by_decomposition;
use loops::Reversal;

/// A column of the function as it is in the outer graph.
#[derive(Clone)]
pub(super) struct Primal {
    pub column: Column,
    /// Its shape, if it varies.
    pub shape: Option<Shape>,
}

/// What a rule is given to pull the cotangents of one node back to its inputs.
#[derive(Clone, Copy)]
struct Pull<'a> {
    node: &'a Node,
    /// Which of its [`inputs`] vary, and which of its columns.
    varied: &'a [bool],
    varied_results: &'a [bool],
    /// Its columns, and then those that were computed beside them for its rule.
    results: &'a [Column],
    cotangents: &'a [Option<Column>],
    memory_budget: u64,
}

/// What a rule adds to the cotangent of each input.
type Terms = Vec<Vec<Term>>;

/// A function whose values have been added to a graph.
pub(super) struct Sweep<'g> {
    graph: &'g Graph,
    memory_budget: u64,
    columns: SecondaryMap<NodeId, Vec<Column>>,
    /// The shape of each column that varies.
    varied: FxHashMap<Column, Shape>,
    loops: FxHashMap<NodeId, Reversal>,
}

impl<'g> Sweep<'g> {
    /// The forward sweep: adds the values to the `outer` graph, with the tapes and indices that the backward
    /// sweep will need.
    pub fn forward(
        outer: &mut GraphBuilder,
        graph: &'g Graph,
        parameter: &dyn Fn(&Node) -> Primal,
        memory_budget: u64,
    ) -> Self {
        let (flags, wanted) = varied_and_wanted(graph, &|node| parameter(node).shape.is_some());
        let mut this = Self {
            graph,
            memory_budget,
            columns: SecondaryMap::new(),
            varied: FxHashMap::default(),
            loops: FxHashMap::default(),
        };
        for (id, node) in &graph.nodes {
            if matches!(node, Node::Scalar { .. } | Node::Input { .. }) {
                let Primal { column, shape } = parameter(node);
                this.columns[id] = vec![column];
                this.varied.extend(shape.map(|shape| (id.column(0), shape)));
                continue;
            }
            let (own, origin) =
                (node.renamed(&mut |column, _| this.get(column)), graph.origins[id].extended());
            let w = &mut Writer::new(outer, &origin);
            this.columns[id] = match &own {
                _ if !wanted.contains(id) => w.builder.add_columns(own, &graph.origins[id]),
                Node::Control(control) if control.flow == Flow::Loop => {
                    let (results, reversal) =
                        Reversal::forward(w, control, &this.shapes(node), &flags[id], memory_budget);
                    this.loops.insert(id, reversal);
                    results
                }
                Node::Recurrence { .. } => recurrence::with_states(w, &own),
                Node::Sort(..) | Node::Split(_) => moves::with_sources(w, &own),
                _ => w.builder.add_columns(own, &graph.origins[id]),
            };
            for column in (0..node.width()).filter(|&k| flags[id][k]).map(|k| id.column(k)) {
                let shape = shape_of(graph, column).expect("it is no parameter");
                this.varied.insert(column, shape.iter().map(|&extent| this.get(extent)).collect());
            }
        }
        this
    }

    pub fn get(&self, column: Column) -> Column {
        self.columns[column.node][column.index as usize]
    }

    pub fn view(&self, view: &View) -> View {
        view.renamed(&mut |column, _| self.get(column))
    }

    /// The shape of each input of a node that varies.
    fn shapes(&self, node: &Node) -> Vec<Option<Shape>> {
        inputs(node).iter().map(|column| self.varied.get(column).cloned()).collect()
    }

    /// The backward sweep: from terms of the cotangents of some columns, finds those of each parameter.
    pub fn backward(
        &self,
        outer: &mut GraphBuilder,
        seeds: Vec<(Column, Term)>,
    ) -> FxHashMap<Node, Vec<Term>> {
        let (mut pending, mut found) = (FxHashMap::<Column, Vec<Term>>::default(), FxHashMap::default());
        for (column, term) in seeds.into_iter().filter(|(column, _)| self.varied.contains_key(column)) {
            pending.entry(column).or_default().push(term);
        }
        let (equal, worthwhile) =
            (equal_extents(outer.graph()), LazyCell::new(|| winners::worthwhile(self.graph)));
        for (id, node) in self.graph.nodes.iter().rev() {
            let terms = Vec::from_iter(
                (0..node.width()).map(|k| pending.remove(&id.column(k)).filter(|terms| !terms.is_empty())),
            );
            if terms.iter().all(Option::is_none) {
                continue;
            }
            if matches!(node, Node::Scalar { .. } | Node::Input { .. }) {
                found.insert(node.clone(), terms.into_iter().flatten().flatten().collect());
                continue;
            }
            let origin = Origin { name: "gradient", ..self.graph.origins[id].extended() };
            let w = &mut Writer::new(outer, &origin);
            let has_winners = terms.iter().flatten().flatten().any(|term| matches!(term, Term::Winning(..)));
            let terms = self.pull_node(w, id, terms, &equal, has_winners && worthwhile.contains(id));
            for (column, terms) in
                inputs(node).into_iter().zip(terms).filter(|(column, _)| self.varied.contains_key(column))
            {
                pending.entry(column).or_default().extend(terms);
            }
        }
        found
    }

    /// The terms for the inputs of a node, from those for its columns. If `is_sparse`, it first tries to pull
    /// back only the [`winners`].
    fn pull_node(
        &self,
        w: &mut Writer,
        id: NodeId,
        terms: Vec<Option<Vec<Term>>>,
        equal: &EqualExtents,
        is_sparse: bool,
    ) -> Terms {
        let node = &self.graph.nodes[id];
        let shapes = self.shapes(node);
        let pull = Pull {
            node: &node.renamed(&mut |column, _| equal.class(self.get(column))),
            varied: &Vec::from_iter(shapes.iter().map(Option::is_some)),
            varied_results: &Vec::from_iter(
                (0..node.width()).map(|k| self.varied.contains_key(&id.column(k))),
            ),
            results: &self.columns[id],
            cotangents: &[],
            memory_budget: self.memory_budget,
        };
        if is_sparse && let Some(found) = winners::pull(w, &terms, pull) {
            return found;
        }
        let column = |(k, terms): (usize, Option<Vec<Term>>)| {
            let shape = self.varied.get(&id.column(k))?.iter().map(|&extent| equal.class(extent));
            Some((shape.collect(), tangent_type(self.graph.ty(id.column(k))), terms?))
        };
        let has_terms = Vec::from_iter(terms.iter().map(Option::is_some));
        let sums = totals(w, terms.into_iter().enumerate().filter_map(column).collect());
        self.rule(w, id, &shapes, Pull { cotangents: &with_gaps(sums, &has_terms), ..pull })
    }

    fn rule(&self, w: &mut Writer, id: NodeId, shapes: &[Option<Shape>], pull: Pull) -> Terms {
        match pull.node {
            Node::Map { input, closure } => map::pull(w, input, closure, pull),
            Node::Fold { .. } | Node::Scan { .. } | Node::Recurrence { .. } => rows::pull(w, pull),
            Node::Control(_) if let Some(reversal) = self.loops.get(&id) => reversal.backward(w, pull),
            Node::Control(control) => control::pull(w, control, shapes, pull),
            _ => moves::pull(w, pull),
        }
    }
}

/// The columns that vary, and the nodes whose cotangents may be wanted.
fn varied_and_wanted(
    graph: &Graph,
    is_varied: &dyn Fn(&Node) -> bool,
) -> (SecondaryMap<NodeId, Vec<bool>>, EntitySet<NodeId>) {
    let (mut flags, mut wanted) = (SecondaryMap::<NodeId, Vec<bool>>::new(), EntitySet::new());
    for (id, node) in &graph.nodes {
        let given =
            Vec::from_iter(inputs(node).iter().map(|column| flags[column.node][column.index as usize]));
        flags[id] = match node {
            Node::Scalar { .. } | Node::Input { .. } => vec![is_varied(node)],
            _ => varied_columns(graph, node, &given),
        };
    }
    let varying = |column: Column| flags[column.node][column.index as usize].then_some(column.node);
    wanted.extend(graph.outputs.iter().flat_map(flat).filter_map(varying));
    for (id, node) in graph.nodes.iter().rev() {
        if wanted.contains(id) {
            wanted.extend(inputs(node).into_iter().filter_map(varying));
        }
    }
    (flags, wanted)
}

/// Pairs each result that has a cotangent with that, as [`Sweep::backward`] takes them.
fn seeds(results: &[Column], cotangents: &[Option<Column>]) -> Vec<(Column, Term)> {
    results
        .iter()
        .zip(cotangents)
        .filter_map(|(&result, &cotangent)| Some((result, Term::Dense(cotangent?))))
        .collect()
}

/// One term for each of these cotangents.
fn dense(cotangents: impl IntoIterator<Item = Option<Column>>) -> Terms {
    cotangents.into_iter().map(|cotangent| cotangent.into_iter().map(Term::Dense).collect()).collect()
}
