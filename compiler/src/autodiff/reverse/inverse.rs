//! Turns a read round without a scatter: each element of its array gathers from the places that read it.
//!
//! The axes that the index ignores are summed first. The index along each axis of the array is then solved for a
//! coordinate of the map, which gives a few candidates, or those of a window along one more axis that is summed.

use super::Term;
use super::bounds::checked;
use super::equation::{Equation, Piece};
use super::index::{Indices, Polynomial};
use crate::autodiff::closures::DATA;
use crate::autodiff::partials::plus;
use crate::autodiff::write::{scalar, scalars, sums, tabulate, within};
use crate::build::Val;
use crate::expand::writer::{Body, Scope, Writer, array};
use crate::graph::{Column, Flow, Shape, View};
use crate::ir::{Type, Value};

/// The most places that one element gathers from, outside windows.
const MOST_CANDIDATES: usize = 64;

/// Coordinates of the map, and whether they read the element in question.
#[derive(Clone)]
struct Candidate<'b> {
    coords: Vec<Option<Val<'b>>>,
    is_valid: Val<'b>,
}

/// How an element goes through the windows that slide over it one place at a time.
#[derive(Clone, Copy, PartialEq)]
enum Sliding {
    /// By its offsets in them, so that neighbours read neighbours. It takes no steps if the windows are wider than they are many.
    Narrow,
    /// Along each axis by its offsets or by their places, whichever are fewer.
    Any,
}

/// The way back through a read.
pub(super) struct Inversion {
    /// The shape of the map.
    shape: Shape,
    /// Each axis of the array with its equation, in the order in which they are solved.
    equations: Vec<(usize, Equation)>,
    /// The axes of the map that the index uses, in the order in which it does.
    kept: Vec<usize>,
}

impl Inversion {
    /// That of a read at `index`, in a map of this shape, if there is one.
    pub fn of(indices: &Indices, index: &[Value], shape: &[Column]) -> Option<Self> {
        let axes = |&value: &Value| match &indices.polynomials[value] {
            Some(polynomial) => Some(polynomial.axes()),
            None => Some(indices.axes[value])
                .filter(|axes| axes & DATA == 0 && axes.is_power_of_two())
                .map(|axes| vec![axes.ilog2() as usize]),
        };
        let axes = index.iter().map(axes).collect::<Option<Vec<_>>>()?;
        let (mut order, mut solved) = (Vec::from_iter(0..index.len()), Vec::new());
        order.sort_by_key(|&k| axes[k].len());
        let equation = |k: usize| {
            let unknown = Vec::from_iter(axes[k].iter().copied().filter(|axis| !solved.contains(axis)));
            solved.extend(&unknown);
            Some((k, Equation::of(indices, index[k], &unknown, shape)?))
        };
        let equations = order.into_iter().map(equation).collect::<Option<Vec<_>>>()?;
        let kept = indexmap::IndexSet::<usize>::from_iter(axes.into_iter().flatten()).into_iter().collect();
        let count = equations.iter().map(|(_, equation)| equation.candidate_count()).product::<usize>();
        (count <= MOST_CANDIDATES).then(|| Self { shape: shape.into(), equations, kept })
    }

    /// The terms for an array of this shape, from the cotangents of what was read. They fault as that `read` does,
    /// if one is always made.
    pub fn apply(
        &self,
        w: &mut Writer,
        (indices, read): (&Indices, Option<Value>),
        values: &View,
        shape: &Shape,
    ) -> Vec<Term> {
        let kept = if self.kept.len() == self.shape.len() {
            Vec::from_iter(0..self.kept.len())
        } else {
            self.kept.clone()
        };
        let (source, mut fixed, mut plain) =
            (summed(w, values, &kept), vec![None; shape.len()], vec![None; shape.len()]);
        for (k, equation) in &self.equations {
            plain[*k] = equation.plain_axis().filter(|&axis| self.shape[axis] == shape[*k]);
            if let Equation::Fixed(index) = equation {
                fixed[*k] = Some(scalar(w, &[], |s, _| indices.at(s, index, &[])));
            }
        }
        let moving = Vec::from_iter((0..shape.len()).filter(|&k| fixed[k].is_none()));
        let extents = Vec::from_iter(moving.iter().map(|&k| shape[k]));
        let gather = |w: &mut Writer, sliding| {
            let counts = self.step_counts(w, indices, sliding);
            tabulate(w, &[&extents[..], &counts].concat(), |s, at| {
                let (at, mut steps) = (&at[..moving.len()], at[moving.len()..].iter().copied());
                let mut candidates =
                    vec![Candidate { coords: vec![None; self.shape.len()], is_valid: s.b.bool(true) }];
                for (k, equation) in self.equations.iter().filter(|(k, _)| fixed[*k].is_none()) {
                    let step = if matches!(equation, Equation::Window { .. }) { steps.next() } else { None };
                    let target = at[moving.partition_point(|own| own < k)];
                    candidates = candidates
                        .iter()
                        .flat_map(|known| match plain[*k] {
                            Some(axis) => vec![known.with(axis, target)],
                            None => self.solutions(s, indices, equation, known, (target, step, sliding)),
                        })
                        .collect();
                }
                total(s, &candidates, &source, &kept)
            })
        };
        let gathered = if moving.iter().map(|&k| plain[k]).eq(kept.iter().copied().map(Some)) {
            source.clone()
        } else {
            let narrow = gather(w, Sliding::Narrow);
            let usual = sums(w, &narrow, moving.len());
            match self.slides().next() {
                None => usual,
                Some(_) => {
                    let (any, test) = (gather(w, Sliding::Any), scalar(w, &[], |s, _| self.are_narrow(s)));
                    let rare: Body = &|w, _, import| {
                        let terms = import.view(w, &any);
                        vec![sums(w, &terms, moving.len())]
                    };
                    let found = w.control(
                        Flow::Fallback,
                        &[scalars(&[test])],
                        [&|w, _, import| vec![import.view(w, &usual)], rare],
                    );
                    array(&extents, &[&found[0].columns])
                }
            }
        };
        let gathered = match read {
            Some(read) if plain.contains(&None) => {
                checked(w, (indices, read), [&self.shape, shape], gathered)
            }
            _ => gathered,
        };
        let term = |&column: &Column| match moving.len() == shape.len() {
            true => Term::Dense(column),
            false => Term::Part {
                values: array(&extents, &[&[column]]),
                shape: shape.clone(),
                fixed: fixed.clone(),
            },
        };
        gathered.columns.iter().map(term).collect()
    }

    /// The axes of the places and the offsets of each window that moves by one.
    fn slides(&self) -> impl Iterator<Item = [usize; 2]> {
        self.equations.iter().filter_map(|(_, equation)| match equation {
            Equation::Window { i, stride, q: Some((q, _)), .. } if is_unit(stride) => Some([*i, *q]),
            _ => None,
        })
    }

    fn are_narrow<'b>(&self, s: &Scope<'b>) -> Val<'b> {
        self.slides()
            .fold(s.b.bool(true), |all, [i, q]| all & s.scalar(self.shape[q]).le(s.scalar(self.shape[i])))
    }

    /// For each axis with windows, the most of them that hold one element.
    fn step_counts(&self, w: &mut Writer, indices: &Indices, sliding: Sliding) -> Vec<Column> {
        let count = |(_, equation): &(usize, Equation)| {
            let Equation::Window { i, stride, q, .. } = equation else { return None };
            Some(scalar(w, &[], |s, _| {
                let (step, [len, width]) = (magnitude(indices.at(s, stride, &[])).0, self.window(s, *i, *q));
                let count = step.equals(0).select(len, ((width + step - 1) / step.max(1)).min(len));
                (s.b.bool(sliding == Sliding::Any) | self.are_narrow(s)).select(count, 0)
            }))
        };
        self.equations.iter().filter_map(count).collect()
    }

    /// The number of places of a window, and its width.
    fn window<'b>(&self, s: &Scope<'b>, i: usize, q: Option<(usize, i64)>) -> [Val<'b>; 2] {
        [s.scalar(self.shape[i]), q.map_or(s.b.int(Type::U64, 1), |(q, _)| s.scalar(self.shape[q]))]
    }

    /// The ways to add to what is `known` so that an index is `target`. A window gives the one with the number `step`.
    fn solutions<'b>(
        &self,
        s: &Scope<'b>,
        indices: &Indices,
        equation: &Equation,
        known: &Candidate<'b>,
        (target, step, sliding): (Val<'b>, Option<Val<'b>>, Sliding),
    ) -> Vec<Candidate<'b>> {
        let (len, at) =
            (|axis: usize| s.scalar(self.shape[axis]), |polynomial| indices.at(s, polynomial, &known.coords));
        let bounded = |known: &Candidate<'b>, axis: usize, j: Val<'b>| {
            known.with(axis, within(j, len(axis))).only_if(j.lt(len(axis)))
        };
        let value =
            |value: Value, axis: usize, j: Val<'b>| indices.value_at(s, value, &known.with(axis, j).coords);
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
                // An axis that runs backwards is counted from its end, so `distance` is `size · place + offset`.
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

/// The sum of what the valid candidates read. Their coordinates along the `kept` axes are those of the `source`.
fn total<'b>(s: &Scope<'b>, candidates: &[Candidate<'b>], source: &View, kept: &[usize]) -> Vec<Val<'b>> {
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
    fn with(&self, axis: usize, coordinate: Val<'b>) -> Self {
        let mut more = self.clone();
        more.coords[axis] = Some(coordinate);
        more
    }

    fn only_if(self, holds: Val<'b>) -> Self {
        Self { is_valid: self.is_valid & holds, ..self }
    }
}

/// The sums of an array along all axes but these, which come in this order.
pub(super) fn summed(w: &mut Writer, values: &View, kept: &[usize]) -> View {
    let rank = values.shape.len();
    let order = Vec::from_iter(kept.iter().copied().chain((0..rank).filter(|axis| !kept.contains(axis))));
    if order.is_sorted() {
        return sums(w, values, kept.len());
    }
    let permuted = tabulate(w, &Vec::from_iter(order.iter().map(|&axis| values.shape[axis])), |s, at| {
        s.at(
            values,
            &Vec::from_iter(
                (0..rank)
                    .map(|axis| at[order.iter().position(|&own| own == axis).expect("it has each axis")]),
            ),
        )
    });
    sums(w, &permuted, kept.len())
}
