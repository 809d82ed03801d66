//! Cuts the local graph into the stages between its collectives.
//!
//! A collective runs as early as it can, so that independent ones share the stage before them. A node runs as late
//! as it can, so that it fuses with its readers. What a later stage needs too is stored, unless it is a view or
//! another cheap map, which is computed again.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use super::sharder::MOST_REPEATED_COST;
use super::{Action, Sharded, Slot, Step, Values};
use crate::expand::writer::array;
use crate::graph::{self, Column, Graph, GraphBuilder, Node, NodeId, Origin, Shapes, Signature, View};
use crate::ir::Type;
use crate::{Line, Name};

/// The graph of one process, with the collectives that give it further parameters.
pub(super) struct Local {
    pub builder: GraphBuilder,
    /// The number of the process.
    pub process: Column,
    pub exchanges: Vec<Exchange>,
    /// The nodes that run though nothing reads them.
    pub checks: Vec<NodeId>,
    shapes: Shapes,
    words: u32,
}

/// A step that is no stage. Its operands and its results have their scalars for a shape.
pub(super) struct Exchange {
    pub action: Action,
    pub operands: View,
    /// What is computed before it, though it does not read that.
    pub after: Vec<Column>,
    pub results: View,
    pub operation: (Name, Line),
}

fn all(view: &View) -> impl Iterator<Item = Column> {
    view.shape.iter().chain(&view.columns).copied()
}

fn uses(node: &Node) -> impl Iterator<Item = Column> {
    node.operands().chain(node.extents())
}

fn is_parameter(node: &Node) -> bool {
    matches!(node, Node::Scalar { .. } | Node::Input { .. })
}

/// Which stages compute each node, and which of them store its columns.
#[derive(Default)]
struct Schedule {
    /// For each stage, its nodes from the last to the first.
    nodes: BTreeMap<usize, Vec<NodeId>>,
    stored: BTreeMap<usize, BTreeSet<Column>>,
    /// The stage that each collective follows, if it is needed.
    exchanges: Vec<Option<usize>>,
}

impl Local {
    pub fn new(origin: &Origin) -> Self {
        let mut builder = GraphBuilder::default();
        let process = builder.add(Node::Scalar { ty: Type::U64, word: 0 }, origin).column(0);
        Self {
            builder,
            process,
            exchanges: Vec::new(),
            checks: Vec::new(),
            shapes: Shapes::default(),
            words: 1,
        }
    }

    /// A new parameter.
    pub fn scalar(&mut self, ty: Type, origin: &Origin) -> Column {
        let word = self.words;
        self.words += ty.words() as u32;
        self.builder.add(Node::Scalar { ty, word }, origin).column(0)
    }

    /// The same for a column.
    pub fn column(&mut self, ty: Type, shape: &[Column], origin: &Origin) -> Column {
        self.shapes.inputs.push(shape.into());
        self.builder.add(Node::Input { ty, index: self.shapes.inputs.len() as u32 - 1 }, origin).column(0)
    }

    /// Whether a column passes from step to step as words on the host.
    pub fn is_scalar(&self, column: Column) -> bool {
        let graph = self.builder.graph();
        !matches!(graph.nodes[column.node], Node::Input { .. }) && self.shapes.of(graph, column).is_empty()
    }

    /// The first stage in which each node can run, and the one that each collective can follow.
    fn levels(&self) -> (SecondaryMap<NodeId, usize>, Vec<usize>, FxHashMap<NodeId, usize>) {
        let results = self
            .exchanges
            .iter()
            .enumerate()
            .flat_map(|(k, exchange)| all(&exchange.results).map(move |column| (column.node, k)));
        let (givers, mut levels) = (FxHashMap::from_iter(results), SecondaryMap::<NodeId, usize>::new());
        let mut exchanges = vec![0; self.exchanges.len()];
        for (id, node) in &self.builder.graph().nodes {
            let latest = |columns: &mut dyn Iterator<Item = Column>| {
                columns.map(|column| levels[column.node]).max().unwrap_or(0)
            };
            levels[id] = match givers.get(&id) {
                Some(&k) => {
                    exchanges[k] = latest(
                        &mut all(&self.exchanges[k].operands).chain(self.exchanges[k].after.iter().copied()),
                    );
                    exchanges[k] + 1
                }
                None => latest(&mut uses(node)),
            };
        }
        (levels, exchanges, givers)
    }

    /// The nodes that are computed again rather than stored.
    fn cheap_nodes(&self) -> EntitySet<NodeId> {
        let (mut cheap, mut costs) = (EntitySet::new(), SecondaryMap::<NodeId, usize>::new());
        for (id, node) in &self.builder.graph().nodes {
            let cost = match node {
                Node::Map { input, closure } if !input.shape.is_empty() => closure.func.cost(),
                Node::Map { closure, .. } if uses(node).next().is_none() && !closure.func.body.has_loop() => {
                    0
                }
                Node::Count(_) => 0,
                _ => continue,
            } + node.operands().map(|column| costs[column.node]).sum::<usize>();
            // A shard of a cheap map has its offset to add.
            if cost <= MOST_REPEATED_COST + MOST_REPEATED_COST / 2 {
                cheap.insert(id);
                costs[id] = cost;
            }
        }
        cheap
    }

    fn schedule(&self, results: &View) -> Schedule {
        let (graph, (levels, exchanges, givers), cheap) =
            (self.builder.graph(), self.levels(), self.cheap_nodes());
        let mut schedule = Schedule { exchanges: vec![None; exchanges.len()], ..Schedule::default() };
        // For each column, the stages that read it, and the first after which a step takes it.
        let (mut readers, mut taken) =
            (FxHashMap::<Column, BTreeSet<usize>>::default(), FxHashMap::default());
        let checks = BTreeSet::from_iter(self.checks.iter().copied());
        let last = all(results)
            .map(|column| column.node)
            .chain(checks.iter().copied())
            .map(|id| levels[id])
            .max()
            .unwrap_or(0);
        taken.extend(all(results).map(|column| (column, last)));
        for (id, node) in graph.nodes.iter().rev() {
            let columns = || (0..node.width()).rev().map(|k| id.column(k));
            let mut stages = BTreeSet::from_iter(checks.contains(&id).then_some(levels[id]));
            let first_use = |column| {
                [readers.get(&column).and_then(BTreeSet::first), taken.get(&column)]
                    .into_iter()
                    .flatten()
                    .copied()
                    .min()
            };
            let first = columns().filter_map(first_use).min();
            for column in columns() {
                let (own, wanted) =
                    (readers.remove(&column).unwrap_or_default(), taken.get(&column).copied());
                let is_kept = |first: &usize| wanted.is_some() || own.last().is_some_and(|last| last > first);
                let stored = if cheap.contains(id) { wanted } else { first.filter(is_kept) };
                let is_loaded =
                    |&&stage: &&usize| is_parameter(node) || stored.is_some_and(|stored| stored < stage);
                stages.extend(own.iter().filter(|stage| !is_loaded(stage)).chain(&stored));
                // A stage that loads a column is passed its extents.
                for (extent, &stage) in self
                    .shapes
                    .of(graph, column)
                    .into_iter()
                    .zip(own.iter().find(is_loaded).into_iter().cycle())
                {
                    let known = taken.entry(extent).or_insert(stage.saturating_sub(1));
                    *known = stage.saturating_sub(1).min(*known);
                }
                if let Some(stage) = stored.filter(|_| !is_parameter(node)) {
                    schedule.stored.entry(stage).or_default().insert(column);
                }
            }
            if let (Some(&k), Some(_)) = (givers.get(&id), first) {
                schedule.exchanges[k] = Some(exchanges[k]);
                for column in all(&self.exchanges[k].operands).chain(self.exchanges[k].after.iter().copied())
                {
                    let stage = taken.entry(column).or_insert(exchanges[k]);
                    *stage = exchanges[k].min(*stage);
                }
            }
            for &stage in stages.iter().filter(|_| !is_parameter(node)) {
                schedule.nodes.entry(stage).or_default().push(id);
                uses(node).for_each(|column| _ = readers.entry(column).or_default().insert(stage));
            }
        }
        schedule
    }

    /// The graph of one stage, with its operands and its results.
    fn stage(&self, nodes: &[NodeId], stored: &BTreeSet<Column>) -> Exchange {
        let (whole, mut builder, mut new) =
            (self.builder.graph(), GraphBuilder::default(), FxHashMap::default());
        let (mut operands, mut signature, mut words) = (View::default(), Signature::default(), 0);
        let origin = &whole.origins[nodes[0]];
        let mut places = FxHashMap::default();
        let mut pass = |builder: &mut GraphBuilder, scalar: Column| {
            *places.entry(scalar).or_insert_with(|| {
                let ty = whole.ty(scalar);
                words += ty.words() as u32;
                operands.shape.push(scalar);
                signature.scalars.push(ty);
                (
                    signature.scalars.len() - 1,
                    builder.add(Node::Scalar { ty, word: words - ty.words() as u32 }, origin).column(0),
                )
            })
        };
        let (mut inputs, mut columns) = (Vec::new(), Vec::new());
        for &id in nodes.iter().rev() {
            let node = whole.nodes[id].renamed(&mut |column, _| {
                *new.entry(column).or_insert_with(|| {
                    if self.is_scalar(column) {
                        return pass(&mut builder, column).1;
                    }
                    let extents =
                        self.shapes.of(whole, column).into_iter().map(|extent| pass(&mut builder, extent).0);
                    inputs.push((whole.ty(column), extents.collect()));
                    columns.push(column);
                    builder
                        .add(Node::Input { ty: whole.ty(column), index: inputs.len() as u32 - 1 }, origin)
                        .column(0)
                })
            });
            new.extend(
                builder
                    .add_columns(node, &whole.origins[id])
                    .into_iter()
                    .enumerate()
                    .map(|(k, own)| (id.column(k), own)),
            );
        }
        (signature.inputs, operands.columns) = (inputs, columns.into());
        let (scalars, columns): (Vec<_>, Vec<_>) = stored.iter().partition(|&&column| self.is_scalar(column));
        let results = array(&scalars, &[&columns]);
        let graph = builder.finish(vec![results.renamed(&mut |column, _| new[&column])]);
        let action = Action::Stage(
            graph::with_checked_lengths(&graph, &signature, origin, &|_| Vec::new()),
            signature,
        );
        Exchange { action, operands, after: Vec::new(), results, operation: origin.operation() }
    }

    /// The program with these parameters and results.
    pub fn cut(mut self, parameters: &View, results: &View) -> Sharded {
        let Schedule { nodes, stored, exchanges } = self.schedule(results);
        let mut levels = BTreeMap::<usize, Vec<Exchange>>::new();
        for (stage, nodes) in &nodes {
            levels.insert(*stage, vec![self.stage(nodes, stored.get(stage).unwrap_or(&BTreeSet::new()))]);
        }
        for (exchange, stage) in std::mem::take(&mut self.exchanges).into_iter().zip(exchanges) {
            stage
                .into_iter()
                .zip([exchange])
                .for_each(|(stage, exchange)| add(levels.entry(stage).or_default(), exchange));
        }
        number(self.builder.graph(), self.process, levels.into_values().flatten(), [parameters, results])
    }
}

/// The columns of one block of an array are fetched together.
fn add(exchanges: &mut Vec<Exchange>, new: Exchange) {
    let is_alike = |known: &&mut Exchange| {
        matches!((&known.action, &new.action), (Action::Fetch(a), Action::Fetch(b)) if a == b)
            && known.operands.shape == new.operands.shape
    };
    match exchanges.iter_mut().find(is_alike) {
        Some(known) => {
            known.operands.columns.extend(new.operands.columns);
            known.results.columns.extend(new.results.columns);
        }
        None => exchanges.push(new),
    }
}

/// Gives each value a slot, and releases each column after its last step.
fn number(
    graph: &Graph,
    process: Column,
    exchanges: impl Iterator<Item = Exchange>,
    ends: [&View; 2],
) -> Sharded {
    let mut slots = indexmap::IndexSet::<Column>::from_iter([process]);
    let mut values = |view: &View| {
        let [scalars, columns] =
            [&view.shape, &view.columns].map(|own| own.iter().map(|&own| slots.insert_full(own).0).collect());
        Values { scalars, columns }
    };
    let [parameters, results] = ends.map(&mut values);
    let step = |Exchange { action, operands, results, operation, .. }| Step {
        action,
        operands: values(&operands),
        results: values(&results),
        released: Vec::new(),
        operation,
    };
    let (mut steps, mut later) =
        (Vec::from_iter(exchanges.map(step)), BTreeSet::<Slot>::from_iter(results.columns.clone()));
    for step in steps.iter_mut().rev() {
        step.released = step.operands.columns.iter().copied().filter(|&slot| later.insert(slot)).collect();
    }
    Sharded { types: slots.iter().map(|&column| graph.ty(column)).collect(), parameters, steps, results }
}
