//! Reverse mode: one sweep computes the values, and a second takes the cotangents back through the nodes.
//!
//! A cotangent is a list of `terms` until its node's turn comes. Outside loops no tape is needed: a rule reads the
//! columns that it wants, and fusion decides whether each is stored or computed again.
//!
//! - `map` has the rule of a map. It uses `straight` for the closure, `hoist` for the loops in that, and `index`, `interior`,
//!   `equation` and `inverse` to turn its reads round. `bounds` keeps their faults.
//! - `rows` has folds, scans and recurrences, with `winners` for minima and maxima. `moves` has sorts, filters,
//!   scatters and transforms.
//! - `control` has branches and the user's own rules. `loops` runs a loop backwards from a `tape`, a `step` at a time.

mod bounds;
mod control;
mod equation;
mod hoist;
mod index;
mod interior;
mod inverse;
mod loops;
mod map;
mod moves;
mod rows;
mod step;
mod straight;
mod tape;
mod terms;
mod winners;

use std::cell::LazyCell;

use cranelift_entity::{EntitySet, SecondaryMap};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

pub(super) use control::transposed_rule;
pub(super) use terms::{Term, total, totals};

use super::activity::varied_columns;
use super::nodes::{EqualExtents, flat, inputs, inputs_mut, shape_of};
use super::partials::tangent_type;
use super::write::{scalars, spread};
use crate::expand::writer::Writer;
use crate::graph::{Column, Flow, Graph, GraphBuilder, Node, NodeId, Origin, Shape, View};
use loops::Reversal;

/// What a column of the function has become.
#[derive(Clone)]
pub(super) struct Primal {
    pub column: Column,
    /// Its shape, if it varies.
    pub shape: Option<Shape>,
}

/// A node whose turn has come.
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
    /// Adds the values to the `outer` graph, with what the way back will need.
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
                Node::Recurrence { .. } => rows::with_states(w, &own),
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

    /// Those of the inputs of a node that vary.
    fn shapes(&self, node: &Node) -> Vec<Option<Shape>> {
        inputs(node).iter().map(|column| self.varied.get(column).cloned()).collect()
    }

    /// Takes terms of the cotangents of some columns back to the parameters.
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
            (EqualExtents::of(outer.graph()), LazyCell::new(|| winners::worthwhile(self.graph)));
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
            let shapes = self.shapes(node);
            let pull = Pull {
                node: &node.renamed(&mut |column, _| equal.first(self.get(column))),
                varied: &Vec::from_iter(shapes.iter().map(Option::is_some)),
                varied_results: &Vec::from_iter(
                    (0..node.width()).map(|k| self.varied.contains_key(&id.column(k))),
                ),
                results: &self.columns[id],
                cotangents: &[],
                memory_budget: self.memory_budget,
            };
            let has_winners = terms.iter().flatten().flatten().any(|term| matches!(term, Term::Winning(..)));
            let sparse =
                (has_winners && worthwhile.contains(id)).then(|| winners::pull(w, &terms, pull)).flatten();
            let terms = sparse.unwrap_or_else(|| {
                let column = |(k, terms): (usize, Option<Vec<Term>>)| {
                    let shape = self.varied.get(&id.column(k))?.iter().map(|&extent| equal.first(extent));
                    Some((shape.collect(), tangent_type(self.graph.ty(id.column(k))), terms?))
                };
                let has_terms = Vec::from_iter(terms.iter().map(Option::is_some));
                let cotangents = &spread(
                    totals(w, terms.into_iter().enumerate().filter_map(column).collect()),
                    &has_terms,
                );
                self.rule(w, id, &shapes, Pull { cotangents, ..pull })
            });
            for (column, terms) in
                inputs(node).into_iter().zip(terms).filter(|(column, _)| self.varied.contains_key(column))
            {
                pending.entry(column).or_default().extend(terms);
            }
        }
        found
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

/// A graph under construction that is never run, and whose parameters stand for columns of another.
#[derive(Default)]
struct Sketch {
    builder: GraphBuilder,
    /// What each parameter stands for, with a number that tells apart those which must not be shared.
    bound: IndexSet<(Column, usize)>,
}

impl Sketch {
    fn parameter(&mut self, outer: &Writer, column: Column, number: usize) -> Column {
        let (ty, index) =
            (outer.builder.graph().ty(column), self.bound.insert_full((column, number)).0 as u32);
        self.builder.add(Node::Input { ty, index }, outer.origin()).column(0)
    }
}

/// The rule of a node that is no control, from other nodes that compute the same.
fn by_model(w: &mut Writer, pull: Pull, model: impl FnOnce(&mut Writer, &Node) -> Vec<Column>) -> Terms {
    let (mut sketch, columns) = (Sketch::default(), inputs(pull.node));
    let mut node = pull.node.renamed(&mut |column, _| sketch.parameter(w, column, 0));
    let mut varied = Vec::new();
    inputs_mut(&mut node, |column, shape| {
        let place = varied.len();
        varied.push(pull.varied[place].then(|| {
            *column = sketch.parameter(w, columns[place], place + 1);
            (column.node, shape.clone())
        }));
    });
    let results = model(&mut Writer::new(&mut sketch.builder, w.origin()), &node);
    let (graph, bound) = (sketch.builder.finish(vec![scalars(&results)]), sketch.bound);
    let stands_for = |node: &Node| {
        if let Node::Input { index, .. } = node {
            bound[*index as usize]
        } else {
            unreachable!("it is a parameter")
        }
    };
    let parameter = |node: &Node| {
        let (column, number) = stands_for(node);
        let shape = number.checked_sub(1).and_then(|place| varied[place].as_ref());
        Primal {
            column,
            shape: shape.map(|(_, shape)| {
                shape.iter().map(|extent| stands_for(&graph.nodes[extent.node]).0).collect()
            }),
        }
    };
    let sweep = Sweep::forward(w.builder, &graph, &parameter, pull.memory_budget);
    let mut terms = sweep.backward(w.builder, seeds(&results, pull.cotangents));
    varied
        .iter()
        .map(|own| own.as_ref().and_then(|(id, _)| terms.remove(&graph.nodes[*id])).unwrap_or_default())
        .collect()
}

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
