//! The reverse rules of sorts, filters, scatters, Fourier transforms and `compute`. All but a scatter with an
//! arbitrary combiner are linear in their elements, so each rule is a transpose.

use super::{Pull, Term, Terms, by_decomposition, dense};
use crate::autodiff::nodes::adds_columns;
use crate::autodiff::partials::by_parts;
use crate::autodiff::write::{positions, present, widened_key, with_gaps, zeros};
use crate::expand::writer::{Writer, array};
use crate::expand::{scan_of_runs, with_old_elements};
use crate::graph::{Collisions, Column, Lifetime, Node, View};
use crate::ir::Type;
use crate::laws::Laws;
use crate::transform::Transform;

/// The columns of a sort or a split, and then the position that each element came from.
pub(super) fn with_sources(w: &mut Writer, node: &Node) -> Vec<Column> {
    let mut node = node.clone();
    let input = node.input_mut().expect("it has an input");
    input.columns.extend(positions(w, &input.shape).columns);
    if let Node::Sort(input, key) = &mut node {
        *key = widened_key(w, key, input);
    }
    w.add(node)
}

pub(super) fn pull(w: &mut Writer, pull: Pull) -> Terms {
    let (shape, (cotangents, seeded)) =
        (&pull.node.input().expect("it has an input").shape, present(pull.cotangents));
    match pull.node {
        Node::Sort(..) | Node::Split(_) => {
            let (shape, sources) = (
                if let Node::Split(_) = pull.node { &pull.results[..1] } else { shape },
                &pull.results[seeded.len()..],
            );
            let term = |&cotangent: &Column| {
                Term::Scattered(array(shape, &[sources, &[cotangent]]), Collisions::Never)
            };
            pull.cotangents.iter().map(|cotangent| cotangent.iter().map(term).collect()).collect()
        }
        Node::Scatter { .. } => of_scatter(w, pull),
        Node::Transform(input, transform, len) => {
            dense([Some(of_transform(w, input, transform, *len, cotangents[0]))])
        }
        // If the values were worth storing, so are their cotangents.
        _ => dense(with_gaps(w.add(Node::Compute(array(shape, &[&cotangents]), Lifetime::Call)), &seeded)),
    }
}

/// Each update takes the cotangent of its position, unless a later one overwrote it. An old element keeps its
/// cotangent, unless it was overwritten.
fn of_scatter(w: &mut Writer, pull: Pull) -> Terms {
    let Node::Scatter { input, base, combine, collisions } = pull.node else {
        unreachable!("it is a scatter")
    };
    let ((cotangents, seeded), places) =
        (present(pull.cotangents), array(&input.shape, &[&input.columns[..1]]));
    let all = array(&base.shape, &[&cotangents]);
    let mut taken = w.map(&places, None, |s, x| s.at(&all, x));
    let kept = match combine {
        Some(f) if adds_columns(f, &seeded) => cotangents,
        Some(_) => return by_decomposition(w, pull, without_combiner),
        None => {
            let overwritten = |w: &mut Writer, base, values: &[Column]| {
                w.add(Node::Scatter {
                    input: array(&input.shape, &[&places.columns, values]),
                    base,
                    combine: None,
                    collisions: *collisions,
                })
            };
            if *collisions != Collisions::Never {
                let (numbers, none) = (positions(w, &input.shape), zeros(w, &base.shape, &[Type::U64]));
                let winners = array(&base.shape, &[&overwritten(w, none, &numbers.columns)]);
                taken = w.map(
                    &array(&input.shape, &[&places.columns, &numbers.columns, &taken.columns]),
                    None,
                    |s, x| {
                        let has_won = s.at(&winners, &x[..1])[0].equals(x[1]);
                        x[2..].iter().map(|&cotangent| has_won.select(cotangent, 0)).collect()
                    },
                );
            }
            let none = zeros(w, &input.shape, &w.types(&cotangents));
            overwritten(w, all, &none.columns)
        }
    };
    dense([vec![None], with_gaps(taken.columns, &seeded), with_gaps(kept, &seeded)].concat())
}

/// Decomposes a scatter with a combiner into a plain one, whose last update of each position is the new
/// element.
fn without_combiner(w: &mut Writer, node: &Node) -> Vec<Column> {
    let Node::Scatter { input, base, combine: Some(f), collisions } = node else {
        unreachable!("it has a combiner")
    };
    let input = match collisions {
        Collisions::Any(laws) => {
            let (updates, is_associative) = (w.flattened(input), laws.allow_regrouping(&f.func));
            let position = w.first_column_key(&updates);
            let sorted = array(&updates.shape.clone(), &[&w.add(Node::Sort(updates, position))]);
            let scan = scan_of_runs(w, [&sorted, base], f, Laws { is_associative, commutes: false });
            array(&sorted.shape, &[&sorted.columns[..1], &w.add(scan)[1..]])
        }
        _ => with_old_elements(w, [input, base], f),
    };
    w.add(Node::Scatter { input, base: base.clone(), combine: None, collisions: *collisions })
}

/// The adjoint of a Fourier transform is the opposite one, scaled by the length. In the half spectrum of a
/// real one, every value but the first and the Nyquist frequency also stands for its conjugate, and so counts
/// twice.
fn of_transform(
    w: &mut Writer,
    input: &View,
    transform: &Transform,
    len: Column,
    cotangent: Column,
) -> Column {
    let last = input.shape.len() - 1;
    let (shape, full) =
        ([&input.shape[..last], &[len]].concat(), if transform.is_inverse { len } else { input.shape[last] });
    let scaled = |w: &mut Writer, spectrum: &View| {
        w.map(spectrum, None, |s, x| {
            let (k, n) = (s.coords(last..last + 1)[0], s.scalar(full));
            let size = n.cast(x[0].ty().part());
            let factor = if transform.is_real() {
                (k.equals(0) | (k * 2).equals(n)).select(size, size * 0.5)
            } else {
                size
            };
            let factor = if transform.is_inverse { factor.like(1) / factor } else { factor };
            vec![by_parts(x[0], |_, part| part * factor)]
        })
    };
    let opposite = |w: &mut Writer, rows| {
        w.add(Node::Transform(
            rows,
            Transform { is_inverse: !transform.is_inverse, ..transform.clone() },
            input.shape[last],
        ))
    };
    let given = array(&shape, &[&[cotangent]]);
    if transform.is_inverse {
        let spectrum = array(&input.shape, &[&opposite(w, given)]);
        return scaled(w, &spectrum).columns[0];
    }
    let spectrum = scaled(w, &given);
    opposite(w, spectrum)[0]
}
