//! Decides which stage computes each node of the local graph, and which stage each collective follows.
//!
//! A collective runs as early as it can, so that independent ones share the stage before them. A node runs as
//! late as it can, so that it fuses with its readers. What a later stage needs too is stored, unless it is a
//! view or another cheap map, which is computed again.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use super::local::{Exchange, Local, all};
use super::sharder::MOST_REPEATED_COST;
use crate::graph::{Column, Node, NodeId, View};

/// Which stages compute each node, and which of them store its columns.
#[derive(Default)]
pub(super) struct Schedule {
    /// For each stage, its nodes from the last to the first.
    pub nodes: BTreeMap<usize, Vec<NodeId>>,
    pub stored: BTreeMap<usize, BTreeSet<Column>>,
    /// The stage that each collective follows, if it is needed.
    pub exchanges: Vec<Option<usize>>,
}

fn uses(node: &Node) -> impl Iterator<Item = Column> {
    node.operands().chain(node.extents())
}

fn is_parameter(node: &Node) -> bool {
    matches!(node, Node::Scalar { .. } | Node::Input { .. })
}

/// What must be computed before a collective.
fn prerequisites(exchange: &Exchange) -> impl Iterator<Item = Column> {
    all(&exchange.operands).chain(exchange.after.iter().copied())
}

impl Local {
    /// The earliest stage of each node, the earliest stage that each collective can follow, and the
    /// collective that gives each parameter.
    fn levels(&self) -> (SecondaryMap<NodeId, usize>, Vec<usize>, FxHashMap<NodeId, usize>) {
        let results = self
            .exchanges
            .iter()
            .enumerate()
            .flat_map(|(k, exchange)| all(&exchange.results).map(move |column| (column.node, k)));
        let (exchange_of, mut levels) = (FxHashMap::from_iter(results), SecondaryMap::<NodeId, usize>::new());
        let mut exchanges = vec![0; self.exchanges.len()];
        for (id, node) in &self.builder.graph().nodes {
            let latest = |columns: &mut dyn Iterator<Item = Column>| {
                columns.map(|column| levels[column.node]).max().unwrap_or(0)
            };
            levels[id] = match exchange_of.get(&id) {
                Some(&k) => {
                    exchanges[k] = latest(&mut prerequisites(&self.exchanges[k]));
                    exchanges[k] + 1
                }
                None => latest(&mut uses(node)),
            };
        }
        (levels, exchanges, exchange_of)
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
            // The limit is higher than for a replicated map, since a shard also adds its offset to the
            // coordinates.
            if cost <= MOST_REPEATED_COST + MOST_REPEATED_COST / 2 {
                cheap.insert(id);
                costs[id] = cost;
            }
        }
        cheap
    }

    /// Schedules what `results` need, from the last node to the first.
    pub fn schedule(&self, results: &View) -> Schedule {
        let (graph, (levels, exchanges, exchange_of), cheap) =
            (self.builder.graph(), self.levels(), self.cheap_nodes());
        let mut schedule = Schedule { exchanges: vec![None; exchanges.len()], ..Schedule::default() };
        // For each column, the stages that read it, and the earliest stage after which a collective or the
        // caller takes it.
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
            if let (Some(&k), Some(_)) = (exchange_of.get(&id), first) {
                schedule.exchanges[k] = Some(exchanges[k]);
                for column in prerequisites(&self.exchanges[k]) {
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
}
