//! The terms of a cotangent, and their sum. A sparse term stays sparse until then, so that a read of a few
//! elements need not cost a whole array.

use indexmap::IndexMap;

use super::winners::Winners;
use crate::autodiff::write::{added, adder, positions, scalar, tabulate, zeros};
use crate::expand::writer::{Writer, array};
use crate::graph::{Collisions, Column, Node, Shape, View};
use crate::ir::Type;

/// What one use of a column adds to its cotangent.
#[derive(Clone)]
pub(in crate::autodiff) enum Term {
    /// A value for each element.
    Dense(Column),
    /// Values for the part of an array of this shape that has these coordinates along some axes.
    Part { values: View, shape: Shape, fixed: Vec<Option<Column>> },
    /// A value for the least or greatest element of each row.
    Winning(Winners, Column),
    /// Positions, and a value for each.
    Scattered(View, Collisions),
}

/// The cotangent of a column of this shape.
pub(in crate::autodiff) fn total(w: &mut Writer, shape: &[Column], ty: Type, terms: Vec<Term>) -> Column {
    totals(w, vec![(shape.into(), ty, terms)])[0]
}

/// The same for several. Those that take updates at the same positions take them together.
pub(in crate::autodiff) fn totals(w: &mut Writer, columns: Vec<(Shape, Type, Vec<Term>)>) -> Vec<Column> {
    let (mut sums, mut scatters) = (Vec::new(), IndexMap::<_, Vec<(usize, Column)>>::new());
    for (k, (shape, ty, terms)) in columns.into_iter().enumerate() {
        let (sum, updates) = dense_sum(w, &shape, ty, terms);
        for (round, (View { shape: own, columns }, collisions)) in updates.into_iter().enumerate() {
            scatters
                .entry((round, array(&own, &[&columns[..1]]), shape.clone(), collisions))
                .or_default()
                .push((k, columns[1]));
        }
        sums.push(sum);
    }
    for ((_, mut input, shape, collisions), values) in scatters {
        input.columns.extend(values.iter().map(|value| value.1));
        let base = w.flattened(&array(&shape, &[&Vec::from_iter(values.iter().map(|value| sums[value.0]))]));
        let combine = Some(adder(w, &w.types(&base.columns)));
        values
            .iter()
            .zip(w.add(Node::Scatter { input, base, combine, collisions }))
            .for_each(|(value, sum)| sums[value.0] = sum);
    }
    sums
}

/// The sum of the terms that need no scatter, and the updates of the others.
fn dense_sum(
    w: &mut Writer,
    shape: &[Column],
    ty: Type,
    terms: Vec<Term>,
) -> (Column, Vec<(View, Collisions)>) {
    let (mut dense, mut sparse) = (Vec::new(), Vec::new());
    for term in terms {
        match term {
            Term::Dense(column) => dense.push(column),
            Term::Winning(winners, values) => dense.push(winners.dense(w, values)),
            _ => sparse.push(term),
        }
    }
    // A part is added in place to an array that is in memory anyway, so a step of a loop costs what it reads.
    let is_stored = |column: &Column| {
        matches!(w.builder.graph().nodes[column.node], Node::Input { .. } | Node::Scatter { .. })
    };
    let is_in_place = matches!(&dense[..], [only] if is_stored(only));
    let mut scattered = Vec::new();
    for term in sparse {
        match term {
            Term::Part { values, shape, fixed } if is_in_place => {
                scattered.push((updates(w, &values, &shape, &fixed), Collisions::Never))
            }
            Term::Part { values, shape, fixed } => dense.push(embedded(w, &values, &shape, &fixed)),
            Term::Scattered(updates, collisions) => scattered.push((updates, collisions)),
            _ => unreachable!("it is sparse"),
        }
    }
    let sum = match dense[..] {
        [] => zeros(w, shape, &[ty]).columns[0],
        [only] => only,
        _ => added(w, &array(shape, &[&dense])).columns[0],
    };
    (sum, scattered)
}

/// A [`Term::Part`] as a whole array, padded with zeros. If it is out of bounds, it holds only zeros or a
/// fault, and is put at the end of the axis.
fn embedded(w: &mut Writer, values: &View, shape: &[Column], fixed: &[Option<Column>]) -> Column {
    let whole = tabulate(w, shape, |s, at| {
        let (mut is_inside, mut own) = (s.b.bool(true), Vec::new());
        for ((&coordinate, fixed), &extent) in at.iter().zip(fixed).zip(shape) {
            match fixed {
                Some(fixed) => {
                    is_inside = is_inside & coordinate.equals(s.scalar(*fixed).min(s.scalar(extent) - 1))
                }
                None => own.push(coordinate),
            }
        }
        vec![is_inside.select(s.at(values, &own)[0], 0)]
    });
    whole.columns[0]
}

/// A [`Term::Part`] as positions and values. If it is out of bounds, it was not chosen, so its zeros may go
/// anywhere.
fn updates(w: &mut Writer, values: &View, shape: &[Column], fixed: &[Option<Column>]) -> View {
    let (places, own) = (positions(w, shape), unless_empty(w, &values.shape, shape));
    tabulate(w, &own, |s, at| {
        let (at, mut free) = (&at[..values.shape.len()], at.iter());
        let coordinate = |(fixed, &extent): (&Option<Column>, &Column)| match fixed {
            Some(fixed) => s.scalar(*fixed).min(s.scalar(extent) - 1),
            None => *free.next().expect("it has an axis for each"),
        };
        [s.at(&places, &Vec::from_iter(fixed.iter().zip(shape).map(coordinate))), s.at(values, at)].concat()
    })
}

/// The shape of some updates, or an empty one if their `target` has no position for them. It has at least one
/// axis.
pub(super) fn unless_empty(w: &mut Writer, updates: &[Column], target: &[Column]) -> Shape {
    let (count, first) = (w.count(target), updates.first().copied());
    let kept = scalar(w, &Vec::from_iter([count].into_iter().chain(first)), |_, x| {
        x[1..].iter().fold(x[0].min(1), |flag, &len| flag * len)
    });
    [kept].into_iter().chain(updates.iter().copied().skip(1)).collect()
}
