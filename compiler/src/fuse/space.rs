//! Chooses the shape that a kernel runs over.
//!
//! A reshape leaves elements where they are, so a kernel may run over any shape with the same
//! positions. If an inlined map needs its coordinates and the kernel's own nodes do not, it takes the
//! shape of that map. So a flattened view keeps its axes, and the sum of all of it reduces several.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::{Cluster, Clustering, Facts};
use crate::graph::{Column, Node, Shape};
use crate::ir::Op;

/// How the axes of a shape become those of a kernel.
pub(crate) struct Split {
    /// The inner ones. All others are parallel.
    pub inner: Range<usize>,
}

impl Split {
    /// The extents of the parallel axes.
    pub fn parallel(&self, shape: &[Column]) -> Shape {
        shape[..self.inner.start].iter().chain(&shape[self.inner.end..]).copied().collect()
    }
}

pub(crate) fn iteration_space(facts: &Facts, clustering: &Clustering, cluster: &Cluster) -> (Shape, Split) {
    let (nodes, rank) = (&facts.graph.nodes, cluster.shape.len());
    let own = |inner| (cluster.shape.clone(), Split { inner });
    let rows = rank.saturating_sub(1);
    if let Node::Scan { axis, .. } | Node::Recurrence { axis, .. } = nodes[cluster.members[0]] {
        return own(axis..axis + 1);
    }
    if cluster.is_source || cluster.transformed.is_some() || rank == 0 {
        return own(rows..rank);
    }
    let (mut pending, mut seen, mut wanted) = (cluster.members.clone(), FxHashSet::default(), Vec::new());
    while let Some(id) = pending.pop() {
        if let Node::Map { input, closure } = &nodes[id] {
            wanted.extend(closure.func.any(|inst| matches!(inst.op, Op::Coord(_))).then_some(&input.shape));
        }
        let producers = facts.summaries[id].aligned.iter().map(|column| column.node);
        pending.extend(
            producers.filter(|&producer| clustering.inlined.contains(producer) && seen.insert(producer)),
        );
    }
    let canonical = facts.canonical(&cluster.shape);
    let has_folds = cluster.members.iter().any(|&id| matches!(nodes[id], Node::Fold { .. }));
    let keeps_rows =
        |shape: &Shape| shape.len() > rank && facts.canonical(&shape[..rows])[..] == canonical[..rows];
    match wanted.iter().max_by_key(|shape| shape.len()) {
        _ if wanted.iter().any(|shape| facts.canonical(shape) == canonical) => own(rows..rank),
        Some(&shape) if has_folds && keeps_rows(shape) => (shape.clone(), Split { inner: rows..shape.len() }),
        Some(&shape) if !has_folds => (shape.clone(), Split { inner: shape.len() - 1..shape.len() }),
        _ => own(rows..rank),
    }
}
