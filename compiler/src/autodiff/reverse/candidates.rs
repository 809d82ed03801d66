//! Solves the [equations](Equation) of a read at run time: given an element of the array, which elements of
//! the map read it?
//!
//! The answer is a fixed number of *candidates*, each with a flag that says whether it really reads that
//! element. So the gather is straight-line code, which vectorises.

use super::equation::{Equation, Piece};
use super::index::{Indices, Polynomial};
use crate::autodiff::partials::plus;
use crate::autodiff::write::{clamped, scalar};
use crate::build::Val;
use crate::expand::writer::{Scope, Writer};
use crate::graph::{Column, View};
use crate::ir::{Type, Value};

/// Coordinates of the map, and whether they read the element in question.
#[derive(Clone)]
pub(super) struct Candidate<'b> {
    coords: Vec<Option<Val<'b>>>,
    is_valid: Val<'b>,
}

/// How to enumerate the windows of stride 1 that contain an element.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sliding {
    /// By the element's offset in each, so that neighbours read neighbours. It is valid only if no window is
    /// wider than the number of windows, and otherwise takes no steps.
    Narrow,
    /// Along each axis, by the offset or by the number of the window, whichever has fewer values.
    Any,
}

/// The equations of one read, in a map of this shape.
pub(super) struct Solver<'a> {
    pub indices: &'a Indices<'a>,
    pub shape: &'a [Column],
    /// Each axis of the array with its equation, in the order in which they are solved.
    pub equations: &'a [(usize, Equation)],
}

impl Solver<'_> {
    /// For each window of stride 1, the axis of the map that numbers the windows and the axis of the offset
    /// within one.
    pub fn slides(&self) -> impl Iterator<Item = [usize; 2]> {
        self.equations.iter().filter_map(|(_, equation)| match equation {
            Equation::Window { i, stride, q: Some((q, _)), .. } if is_unit(stride) => Some([*i, *q]),
            _ => None,
        })
    }

    /// Whether [`Sliding::Narrow`] is valid.
    pub fn are_narrow<'b>(&self, s: &Scope<'b>) -> Val<'b> {
        self.slides()
            .fold(s.b.bool(true), |all, [i, q]| all & s.scalar(self.shape[q]).le(s.scalar(self.shape[i])))
    }

    /// For each axis with windows, the most of them that hold one element.
    pub fn step_counts(&self, w: &mut Writer, sliding: Sliding) -> Vec<Column> {
        let count = |(_, equation): &(usize, Equation)| {
            let Equation::Window { i, stride, q, .. } = equation else { return None };
            Some(scalar(w, &[], |s, _| {
                let (step, [len, width]) =
                    (magnitude(self.indices.at(s, stride, &[])).0, self.window(s, *i, *q));
                let count = step.equals(0).select(len, ((width + step - 1) / step.max(1)).min(len));
                (s.b.bool(sliding == Sliding::Any) | self.are_narrow(s)).select(count, 0)
            }))
        };
        self.equations.iter().filter_map(count).collect()
    }

    /// The number of windows along an axis, and their width.
    fn window<'b>(&self, s: &Scope<'b>, i: usize, q: Option<(usize, i64)>) -> [Val<'b>; 2] {
        [s.scalar(self.shape[i]), q.map_or(s.b.int(Type::U64, 1), |(q, _)| s.scalar(self.shape[q]))]
    }

    /// The candidates that extend `known` so that the index of `equation` is `target`. Of the windows that
    /// hold the element, only number `step` is tried.
    pub fn solutions<'b>(
        &self,
        s: &Scope<'b>,
        equation: &Equation,
        known: &Candidate<'b>,
        (target, step, sliding): (Val<'b>, Option<Val<'b>>, Sliding),
    ) -> Vec<Candidate<'b>> {
        let (len, at) = (
            |axis: usize| s.scalar(self.shape[axis]),
            |polynomial| self.indices.at(s, polynomial, &known.coords),
        );
        let bounded = |known: &Candidate<'b>, axis: usize, j: Val<'b>| {
            known.with(axis, clamped(j, len(axis))).only_if(j.lt(len(axis)))
        };
        let value = |value: Value, axis: usize, j: Val<'b>| {
            self.indices.value_at(s, value, &known.with(axis, j).coords)
        };
        match equation {
            Equation::Fixed(index) | Equation::Known(index) => {
                vec![known.clone().only_if(at(index).equals(target))]
            }
            Equation::Pieces(axis, pieces) => {
                Vec::from_iter(pieces.iter().map(|Piece { slope, rest, tests }| {
                    let (distance, stride) = (
                        if *slope < 0 { at(rest) - target } else { target - at(rest) },
                        slope.unsigned_abs(),
                    );
                    let j = if stride == 1 { distance } else { distance / stride };
                    let tests = tests.iter().map(|&(test, outcome)| {
                        if outcome { value(test, *axis, j) } else { !value(test, *axis, j) }
                    });
                    tests
                        .chain((stride > 1).then(|| (distance % stride).equals(0)))
                        .fold(bounded(known, *axis, j), Candidate::only_if)
                }))
            }
            &Equation::Edges { j: axis, index, offset, margins: [before, after] } => {
                let (j, n) = (target - offset, len(axis));
                let inner = bounded(known, axis, j).only_if(j.ge(before)).only_if((j + after).lt(n));
                let edge = |j: Val<'b>| bounded(known, axis, j).only_if(value(index, axis, j).equals(target));
                let last = (1..=after).map(|k| edge(n - k).only_if((n - k).ge(before)));
                [inner].into_iter().chain((0..before).map(|k| edge(n.like(k)))).chain(last).collect()
            }
            &Equation::Window { i, ref stride, q, ref rest } => {
                // An axis that runs backwards is counted from its end, so `distance` is
                // `size · place + offset`.
                let (step, [count, width]) = (step.expect("a window has an axis"), self.window(s, i, q));
                let ((size, is_backward), is_flipped) =
                    (magnitude(at(stride)), q.is_some_and(|(_, sign)| sign < 0));
                let distance = target - at(rest) + is_backward.select(size * (count - 1), 0);
                let distance = if is_flipped { distance + (width - 1) } else { distance };
                let [place, offset] = if is_unit(stride) {
                    let (is_wide, other) =
                        (s.b.bool(sliding == Sliding::Any) & count.lt(width), distance - step);
                    [is_wide.select(step, other), is_wide.select(other, step)]
                } else {
                    let place =
                        size.equals(0).select(count - 1, (distance / size.max(1)).min(count - 1)) - step;
                    [place, distance - place * size]
                };
                let found = bounded(known, i, is_backward.select(count - 1 - place, place));
                vec![match q {
                    Some((q, _)) => bounded(&found, q, if is_flipped { width - 1 - offset } else { offset }),
                    None => found.only_if(offset.equals(0)),
                }]
            }
        }
    }
}

/// The sum of `source` at the valid candidates. The axes of `source` are the `kept` axes of the map.
pub(super) fn total<'b>(
    s: &Scope<'b>,
    candidates: &[Candidate<'b>],
    source: &View,
    kept: &[usize],
) -> Vec<Val<'b>> {
    let terms = |candidate: &Candidate<'b>| {
        s.at(
            source,
            &Vec::from_iter(kept.iter().map(|&axis| candidate.coords[axis].expect("it is solved for"))),
        )
    };
    let mut sums =
        Vec::from_iter(terms(&candidates[0]).into_iter().map(|term| candidates[0].is_valid.select(term, 0)));
    for candidate in &candidates[1..] {
        for (sum, term) in sums.iter_mut().zip(terms(candidate)) {
            *sum = candidate.is_valid.select(plus(*sum, term), *sum);
        }
    }
    sums
}

fn is_unit(stride: &Polynomial) -> bool {
    stride.as_constant().is_some_and(|stride| stride.unsigned_abs() == 1)
}

/// The size of a stride, and whether it is negative.
fn magnitude(stride: Val) -> (Val, Val) {
    let is_negative = stride.cast(Type::I64).lt(0);
    (is_negative.select(-stride, stride), is_negative)
}

impl<'b> Candidate<'b> {
    /// One that has none of its coordinates yet.
    pub fn unsolved(s: &Scope<'b>, rank: usize) -> Self {
        Self { coords: vec![None; rank], is_valid: s.b.bool(true) }
    }

    pub fn with(&self, axis: usize, coordinate: Val<'b>) -> Self {
        let mut more = self.clone();
        more.coords[axis] = Some(coordinate);
        more
    }

    fn only_if(self, holds: Val<'b>) -> Self {
        Self { is_valid: self.is_valid & holds, ..self }
    }
}
