//! Chooses the shape that a kernel runs over.
//!
//! A reshape leaves elements where they are, so a kernel may run over any shape with the same
//! positions. If an inlined map needs its coordinates and the kernel's own nodes do not, it takes the
//! shape of that map. So a flattened view keeps its axes, and the sum of all of it reduces several.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::{Cluster, Clustering, Facts};
use crate::graph::{Column, Node, Shape};

/// The shape that a kernel runs over.
pub(crate) struct IterationSpace {
    pub shape: Shape,
    /// The axes that a fold or a scan runs along. All others are parallel.
    pub inner: Range<usize>,
}

impl IterationSpace {
    /// The extents of the parallel axes.
    pub fn parallel_extents(&self) -> Shape {
        self.shape[..self.inner.start].iter().chain(&self.shape[self.inner.end..]).copied().collect()
    }

    /// The extents of the inner axes.
    pub fn inner_extents(&self) -> &[Column] {
        &self.shape[self.inner.clone()]
    }

    pub fn of(facts: &Facts, clustering: &Clustering, cluster: &Cluster) -> Self {
        let (nodes, rank) = (&facts.graph.nodes, cluster.shape.len());
        let own = |inner| Self { shape: cluster.shape.clone(), inner };
        let rows = rank.saturating_sub(1);
        if let Node::Scan { axis, .. } | Node::Recurrence { axis, .. } = nodes[cluster.members[0]] {
            return own(axis..axis + 1);
        }
        if cluster.takes_whole_rows || cluster.transformed.is_some() || rank == 0 {
            return own(rows..rank);
        }
        // Find the shapes in which the maps at the kernel's own position want their coordinates.
        let (mut pending, mut seen, mut wanted) = (cluster.members.clone(), FxHashSet::default(), Vec::new());
        while let Some(id) = pending.pop() {
            if let Node::Map { input, closure } = &nodes[id] {
                wanted.extend(closure.func.has_coords().then_some(&input.shape));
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
            Some(&shape) if has_folds && keeps_rows(shape) => {
                Self { shape: shape.clone(), inner: rows..shape.len() }
            }
            Some(&shape) if !has_folds => Self { shape: shape.clone(), inner: shape.len() - 1..shape.len() },
            _ => own(rows..rank),
        }
    }
}
