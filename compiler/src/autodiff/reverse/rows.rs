//! The reverse rules of folds and scans.
//!
//! Sums, minima and maxima have cheap rules of their own. With any other combiner, the node is treated as a
//! [recurrence](super::recurrence).

use super::recurrence::{RecurrenceRule, of_first_state};
use super::winners::Winners;
use super::{Pull, Term, Terms, by_decomposition, dense};
use crate::autodiff::nodes::adds_columns;
use crate::autodiff::write::{adder, present, reversed, tabulate, with_gaps};
use crate::expand::ordered::{after_seed, in_order, recurrence_of};
use crate::expand::writer::{Writer, array};
use crate::graph::{Closure, Column, Node, View};
use crate::ir::Op;
use crate::kernel::Fold;
use crate::laws::Laws;

pub(super) fn pull(w: &mut Writer, pull: Pull) -> Terms {
    let (input, (cotangents, seeded)) =
        (pull.node.input().expect("it has an input"), present(pull.cotangents));
    let (Node::Fold { combine, laws, .. } | Node::Scan { combine, laws, .. }) = pull.node else {
        return RecurrenceRule::new(pull, &pull.results[seeded.len()..], false).pull(w);
    };
    let (func, axis) = (&combine.func, input.shape.len() - 1);
    // The first of two equals wins, as it does in the combiner.
    let is_in_order = |k: usize| func[func.body.results[k]].args[0] == func.params[k];
    let is_simple = |(k, op): (usize, &Op)| {
        !seeded[k] || *op == Op::Add || matches!(op, Op::Min | Op::Max) && is_in_order(k)
    };
    match (pull.node, Fold::operations(func)) {
        (Node::Fold { seed, .. }, Some(ops)) if ops.iter().enumerate().all(is_simple) => {
            of_simple_fold(w, input, seed.as_ref(), &ops, pull)
        }
        (Node::Scan { .. }, _) if adds_columns(combine, &seeded) => {
            let (input, combine) =
                (reversed(w, &array(&input.shape, &[&cotangents])), adder(w, &w.types(&cotangents)));
            let sums =
                array(&input.shape.clone(), &[&w.add(Node::Scan { input, combine, axis, laws: Laws::BOTH })]);
            dense(with_gaps(reversed(w, &sums).columns, &seeded))
        }
        _ if !laws.allow_regrouping(func) => by_decomposition(w, pull, in_order),
        _ => of_associative(w, combine, *laws, pull),
    }
}

/// The rule of any other associative fold or scan. One more scan gives the state before each element.
fn of_associative(w: &mut Writer, combine: &Closure, laws: Laws, pull: Pull) -> Terms {
    let input = pull.node.input().expect("it has an input");
    let axis = input.shape.len() - 1;
    let seed = pull.node.closures().nth(1);
    let rows = seed.map_or_else(|| input.clone(), |seed| w.swapped(|w| after_seed(w, input, seed)));
    let running = array(
        &rows.shape.clone(),
        &[&w.add(Node::Scan { input: rows, combine: combine.clone(), axis, laws })],
    );
    let states = tabulate(w, &input.shape, |s, at| {
        s.at(
            &running,
            &[&at[..axis], &[if seed.is_some() { at[axis] } else { at[axis].max(1) - 1 }]].concat(),
        )
    });
    let is_scan = usize::from(matches!(pull.node, Node::Scan { .. }));
    let whole = Pull {
        node: &recurrence_of(w, pull.node, false),
        varied_results: &pull.varied_results.repeat(1 + is_scan),
        cotangents: &[pull.cotangents, &vec![None; pull.cotangents.len() * is_scan]].concat(),
        ..pull
    };
    RecurrenceRule::new(whole, &states.columns, true).pull(w)
}

/// A sum hands its cotangent to every element, and a minimum or a maximum to the first that equals it.
fn of_simple_fold(w: &mut Writer, input: &View, seed: Option<&Closure>, ops: &[Op], pull: Pull) -> Terms {
    let (axis, rows) = (input.shape.len() - 1, &input.shape[..input.shape.len() - 1]);
    let (mut terms, mut of_seed) = (
        vec![Vec::new(); pull.varied.len() - seed.map_or(0, |seed| seed.reads.len())],
        pull.cotangents.to_vec(),
    );
    for (k, cotangent) in
        pull.cotangents.iter().enumerate().filter_map(|(k, &cotangent)| Some((k, cotangent?)))
    {
        if ops[k] == Op::Add {
            let each = tabulate(w, &input.shape, |s, at| s.at(&array(rows, &[&[cotangent]]), &at[..axis]));
            terms[k].push(Term::Dense(each.columns[0]));
            continue;
        }
        let (total, len) = (array(rows, &[&pull.results[k..=k]]), input.shape[axis]);
        let first = first_equal(w, &array(&input.shape, &[&input.columns[k..=k]]), &total);
        // No element equals a NaN.
        let found = w.swapped(|w| {
            w.map(&array(rows, &[&[first, cotangent], &total.columns]), seed, |s, x| {
                let (len, is_seed) =
                    (s.scalar(len), seed.map_or(s.b.bool(false), |_| s.apply(&[])[k].equals(x[2])));
                vec![x[0].min(len - 1), (x[0].lt(len) & !is_seed).select(x[1], 0), is_seed.select(x[1], 0)]
            })
        });
        let winners = Winners { shape: input.shape.clone(), axis, places: found.columns[0] };
        // With a seed a row may be empty, and have no winner.
        terms[k].push(if seed.is_some() {
            Term::Dense(winners.dense(w, found.columns[1]))
        } else {
            Term::Winning(winners, found.columns[1])
        });
        of_seed[k] = Some(found.columns[2]);
    }
    terms.extend(seed.map_or_else(Vec::new, |seed| of_first_state(w, rows, seed, &of_seed, pull)));
    terms
}

/// The first place in each row that has its `wanted` value, or the greatest `u64`.
fn first_equal(w: &mut Writer, rows: &View, wanted: &View) -> Column {
    let input = w.map(rows, None, |s, x| {
        let (row, place) = (s.coords(0..wanted.shape.len()), s.coords(wanted.shape.len()..rows.shape.len()));
        vec![x[0].equals(s.at(wanted, &row)[0]).select(place[0], u64::MAX)]
    });
    w.reduce(input, Op::Min, u64::MAX)
}
