//! Expands a fold or a scan whose combiner is not known to be associative. It becomes a recurrence, which
//! runs in order. If only NaN keeps the combiner from being associative, it is [repaired](Repair) instead,
//! and stays parallel.

use std::sync::Arc;

use super::writer::{Writer, array};
use crate::build::choose;
use crate::graph::{Closure, Column, Node, View};
use crate::ir::Type;
use crate::laws::{Laws, Repair, is_nan, repair};

/// The input, the combiner and the seed of a fold or a scan. A scan has no seed.
fn parts(node: &Node) -> (&View, &Closure, Option<&Closure>) {
    let mut closures = node.closures();
    (node.input().expect("it has an input"), closures.next().expect("it has a combiner"), closures.next())
}

/// The columns of a fold or a scan, by a repaired combiner if there is one, and else in order.
pub(super) fn regrouped_or_ordered(w: &mut Writer, node: &Node) -> Vec<Column> {
    let (input, f, seed) = parts(node);
    let (last, is_scan) = (input.shape.len() - 1, matches!(node, Node::Scan { .. }));
    let regrouped = |w: &mut Writer, input, func, seed| {
        let (combine, laws) = (Closure { func: Arc::new(func), reads: f.reads.clone() }, Laws::ASSOCIATIVE);
        w.add(if is_scan {
            Node::Scan { input, combine, axis: last, laws }
        } else {
            Node::Fold { input, combine, seed, laws }
        })
    };
    match repair(&f.func) {
        None => in_order(w, node),
        Some(Repair::Restarting(func)) => {
            let flagged = w.map(input, None, |s, x| [&[s.b.bool(false)], x].concat());
            let seed = seed.map(|seed| {
                w.closure(&[], Some(seed), |s, _| [vec![s.b.bool(false)], s.apply(&[])].concat())
            });
            regrouped(w, flagged, func, seed).split_off(1)
        }
        Some(Repair::Skipping(func)) => {
            let shape = &input.shape[..last + usize::from(is_scan)];
            let totals = array(shape, &[&regrouped(w, input.clone(), func, seed.cloned())]);
            let seed =
                seed.map(|seed| w.swapped(|w| w.map(&View::default(), Some(seed), |s, _| s.apply(&[]))));
            let results = w.map(&totals, Some(f), |s, total| {
                let start = [s.coords(0..last), vec![s.b.int(Type::U64, 0)]].concat();
                let first = seed.as_ref().map_or_else(|| s.at(input, &start), |seed| s.at(seed, &[]));
                choose(is_nan(&f.func, &first), &first, total)
            });
            results.columns.into_vec()
        }
    }
}

/// The columns of a fold or a scan, by a recurrence. The closures of the node may then use coordinates.
pub(crate) fn in_order(w: &mut Writer, node: &Node) -> Vec<Column> {
    as_recurrence(w, node, true)
}

/// The same. With `is_implied`, the plan tells the user that the combiner is why it runs in order.
pub(super) fn as_recurrence(w: &mut Writer, node: &Node, is_implied: bool) -> Vec<Column> {
    let mut columns = w.add(recurrence_of(w, node, is_implied));
    columns.truncate(node.width());
    columns
}

/// The recurrence for a fold or a scan. The totals of a fold are its last states, and those of a scan are its
/// results.
pub(crate) fn recurrence_of(w: &Writer, node: &Node, is_implied: bool) -> Node {
    let (input, f, seed) = parts(node);
    let (axis, types) = (input.shape.len() - 1, w.types(&input.columns));
    let step = w.closure(&types.repeat(2), Some(f), |s, x| {
        let is_first = if seed.is_some() { s.b.bool(false) } else { s.coords(axis..axis + 1)[0].equals(0) };
        let total = s.b.branch(is_first, || x[types.len()..].to_vec(), || s.apply(&[x]));
        total.repeat(if matches!(node, Node::Scan { .. }) { 2 } else { 1 })
    });
    let init = seed.cloned().unwrap_or_else(|| w.zeros(&types));
    Node::Recurrence { input: input.clone(), step, init, axis, is_implied }
}

/// Each row with a seed in front of it.
pub(crate) fn after_seed(w: &mut Writer, rows: &View, seed: &Closure) -> View {
    let last = rows.shape.len() - 1;
    let longer = w.map(&array(&[], &[&rows.shape[last..]]), None, |_, len| vec![len[0] + 1]);
    let shape = [&rows.shape[..last], &longer.columns].concat();
    w.count(&shape);
    w.map(&array(&shape, &[]), Some(seed), |s, _| {
        let (mut index, len) = (s.coords(0..last + 1), s.scalar(rows.shape[last]));
        let source = index[last] - 1;
        index[last] = source.min(len - 1);
        choose(source.lt(len), &s.at(rows, &index), &s.apply(&[]))
    })
}
