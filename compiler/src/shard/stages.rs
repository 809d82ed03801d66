//! Cuts the local graph into the steps of a [`Sharded`] program, once it is [scheduled](super::schedule).
//!
//! Each stage becomes a graph of its own, so that any backend can run it. What passes from step to step gets
//! a slot.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::local::{Exchange, Local, all};
use super::schedule::Schedule;
use super::{Action, Sharded, Slot, Step, Values};
use crate::expand::writer::array;
use crate::graph::{self, Column, Graph, GraphBuilder, NodeId, Signature, View};

impl Local {
    /// What some nodes take from earlier steps, and the signature of a graph with those for its parameters.
    fn operands(&self, nodes: &[NodeId]) -> (View, Signature) {
        let whole = self.builder.graph();
        let (mut known, mut scalars) = (FxHashSet::<Column>::default(), IndexSet::<Column>::new());
        let (mut columns, mut inputs) = (Vec::new(), Vec::new());
        for &id in nodes.iter().rev() {
            whole.nodes[id].renamed(&mut |column, _| {
                let is_new = known.insert(column);
                if is_new && self.is_scalar(column) {
                    scalars.insert(column);
                } else if is_new {
                    let extents =
                        self.shapes.of(whole, column).into_iter().map(|extent| scalars.insert_full(extent).0);
                    inputs.push((whole.ty(column), Vec::from_iter(extents)));
                    columns.push(column);
                }
                column
            });
            known.extend((0..whole.nodes[id].width()).map(|k| id.column(k)));
        }
        let signature =
            Signature { scalars: scalars.iter().map(|&scalar| whole.ty(scalar)).collect(), inputs };
        (array(&Vec::from_iter(scalars), &[&columns]), signature)
    }

    /// The step that runs some nodes, which are listed from the last to the first, and gives the `stored`
    /// columns.
    fn stage(&self, nodes: &[NodeId], stored: &BTreeSet<Column>) -> Exchange {
        let (whole, (operands, signature)) = (self.builder.graph(), self.operands(nodes));
        let (mut builder, origin) = (GraphBuilder::default(), &whole.origins[nodes[0]]);
        signature.declare(&mut builder, origin);
        let parameters = builder.graph().nodes.keys().map(|id| id.column(0));
        let mut new = FxHashMap::from_iter(all(&operands).zip(parameters));
        for &id in nodes.iter().rev() {
            let node = whole.nodes[id].renamed(&mut |column, _| new[&column]);
            new.extend((0..).map(|k| id.column(k)).zip(builder.add_columns(node, &whole.origins[id])));
        }
        let (scalars, columns): (Vec<_>, Vec<_>) = stored.iter().partition(|&&column| self.is_scalar(column));
        let results = array(&scalars, &[&columns]);
        let graph = builder.finish(vec![results.renamed(&mut |column, _| new[&column])]);
        let graph = graph::with_checked_lengths(&graph, &signature, origin, &|_| Vec::new());
        let action = Action::Stage(graph, signature);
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
            if let Some(stage) = stage {
                add(levels.entry(stage).or_default(), exchange);
            }
        }
        number(self.builder.graph(), self.process, levels.into_values().flatten(), [parameters, results])
    }
}

/// Adds a step. A fetch is merged with an earlier one of the same block, so that all the columns of an array
/// share a collective.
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
    let mut slots = IndexSet::<Column>::from_iter([process]);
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
