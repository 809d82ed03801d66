//! The cotangent of the input of a minimum or a maximum. It is 0 except at the *winner* of each row, its
//! argmin or argmax.
//!
//! If the elements are sums over a table of all pairs, as the distances of k-means are, only the winners'
//! sums are pulled back. That takes a scatter, and saves the work of all the other pairs.

use cranelift_entity::EntitySet;

use super::{Pull, Term, Terms, map};
use crate::autodiff::nodes::is_sum;
use crate::autodiff::write::{added, tabulate};
use crate::build::{Val, inline};
use crate::expand::writer::{Scope, Writer, array};
use crate::fuse::tables;
use crate::graph::{Column, Graph, Node, NodeId, Shape, View};
use crate::ir::Op;

/// One coordinate along an axis of an array, for each index along the axes before it.
#[derive(Clone, PartialEq)]
pub(in crate::autodiff) struct Winners {
    pub shape: Shape,
    pub axis: usize,
    pub places: Column,
}

impl Winners {
    /// The shape without that axis.
    fn others(&self) -> Shape {
        self.shape[..self.axis].iter().chain(&self.shape[self.axis + 1..]).copied().collect()
    }

    fn place<'b>(&self, s: &Scope<'b>, at: &[Val<'b>]) -> Val<'b> {
        s.at(&array(&self.shape[..self.axis], &[&[self.places]]), &at[..self.axis])[0]
    }

    /// The whole index of a winner, from the others.
    fn index<'b>(&self, s: &Scope<'b>, at: &[Val<'b>]) -> Vec<Val<'b>> {
        [&at[..self.axis], &[self.place(s, at)], &at[self.axis..]].concat()
    }

    /// The whole array, with `values` at the winners and zeros elsewhere.
    pub fn dense(&self, w: &mut Writer, values: Column) -> Column {
        let whole = tabulate(w, &self.shape, |s, at| {
            let value = s
                .at(&array(&self.others(), &[&[values]]), &[&at[..self.axis], &at[self.axis + 1..]].concat())
                [0];
            vec![at[self.axis].equals(self.place(s, at)).select(value, 0)]
        });
        whole.columns[0]
    }
}

/// The nodes that are worth pulling back for the winners alone: maps over all pairs, and the maps and sums
/// that follow from those.
pub(super) fn worthwhile(graph: &Graph) -> EntitySet<NodeId> {
    let (tables, mut found) = (tables(graph), EntitySet::new());
    for (id, node) in &graph.nodes {
        let takes_found = node.aligned().iter().any(|column| found.contains(column.node));
        let is_found = match node {
            Node::Map { input, .. } => takes_found || tables.contains(id) && input.shape.len() > 2,
            Node::Fold { .. } => {
                takes_found && is_sum(node) && node.closures().all(|closure| closure.reads.is_empty())
            }
            _ => false,
        };
        found.extend(is_found.then_some(id));
    }
    found
}

/// The rule of such a node, if all the terms for its one column are for the same winners.
pub(super) fn pull(w: &mut Writer, terms: &[Option<Vec<Term>>], pull: Pull) -> Option<Terms> {
    let [Some(terms)] = terms else { return None };
    let Term::Winning(winners, _) = &terms[0] else { return None };
    let values = |term: &Term| {
        if let Term::Winning(own, values) = term { (own == winners).then_some(*values) } else { None }
    };
    let (input, others, values) =
        (pull.node.input()?, winners.others(), terms.iter().map(values).collect::<Option<Vec<_>>>()?);
    let rank = input.shape.len() - usize::from(matches!(pull.node, Node::Fold { .. }));
    if input.shape[..rank] != winners.shape[..] {
        return None;
    }
    let sum = added(w, &array(&others, &[&values]));
    let Node::Map { closure, .. } = pull.node else {
        let terms = Winners { shape: input.shape.clone(), ..winners.clone() };
        let values = tabulate(w, &terms.others(), |s, at| s.at(&sum, &at[..others.len()]));
        return Some(vec![vec![Term::Winning(terms, values.columns[0])]]);
    };
    let gathered = Vec::from_iter(input.columns.iter().map(|&column| {
        tabulate(w, &others, |s, at| s.at(&array(&input.shape, &[&[column]]), &winners.index(s, at))).columns
            [0]
    }));
    let restricted = w.closure(&w.types(&input.columns), Some(closure), |s, x| {
        let index = winners.index(s, &s.coords(0..others.len()));
        inline(s.b, &closure.func, x, |inst, _| {
            if let Op::Coord(axis) = inst.op { Some(index[usize::from(axis)]) } else { None }
        })
    });
    let own = Pull {
        varied: &[pull.varied, &[false]].concat(),
        results: &[],
        cotangents: &[Some(sum.columns[0])],
        ..pull
    };
    let mut terms = map::pull(w, &View { shape: others, columns: gathered.into() }, &restricted, own);
    for term in terms[..input.columns.len()].iter_mut().flatten() {
        let Term::Dense(values) = *term else { unreachable!("an element takes one at its own position") };
        *term = Term::Winning(winners.clone(), values);
    }
    Some(terms)
}
