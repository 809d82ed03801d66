//! Transposes a read into a gather, where its index can be inverted: each element of the array sums the
//! cotangents of the places that read it. That fuses and runs in parallel, which a scatter would not.
//!
//! The axes of the map that the index ignores are summed first. The index along each axis of the array is
//! then solved for a coordinate of the map. That gives a few candidates or, for a sliding window, one more
//! axis to sum along.

use super::Term;
use super::bounds::checked;
use super::candidates::{Candidate, Sliding, Solver, total};
use super::equation::Equation;
use super::index::Indices;
use crate::autodiff::closures::DATA;
use crate::autodiff::write::{scalar, scalars, summed, sums, tabulate};
use crate::expand::writer::{Body, Writer, array};
use crate::graph::{Column, Flow, Shape, View};
use crate::ir::Value;

/// The most places that one element gathers from, outside windows.
const MOST_CANDIDATES: usize = 64;

/// The inverse of a read's index.
pub(super) struct Inversion {
    /// The shape of the map.
    shape: Shape,
    /// Each axis of the array with its equation, in the order in which they are solved.
    equations: Vec<(usize, Equation)>,
    /// The axes of the map that the index uses, in the order in which it does.
    kept: Vec<usize>,
}

impl Inversion {
    /// The inverse of `index` in a map of this shape, if it can be found.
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

    /// The terms for an array of this shape, from the cotangents of what was read. If the read is always
    /// made, `read` names it, and the terms fault wherever it does.
    pub fn apply(
        &self,
        w: &mut Writer,
        (indices, read): (&Indices, Option<Value>),
        values: &View,
        shape: &Shape,
    ) -> Vec<Term> {
        let gather = Gather::new(w, self, indices, values, shape);
        let mut gathered =
            if gather.is_identity() { gather.source.clone() } else { gather.summed_over_windows(w) };
        if let Some(read) = read.filter(|_| gather.plain.contains(&None)) {
            gathered = checked(w, (indices, read), [&self.shape, shape], gathered);
        }
        let term = |&column: &Column| match gather.moving.len() == shape.len() {
            true => Term::Dense(column),
            false => Term::Part {
                values: array(&gather.extents, &[&[column]]),
                shape: shape.clone(),
                fixed: gather.fixed.clone(),
            },
        };
        gathered.columns.iter().map(term).collect()
    }
}

/// An [`Inversion`] as it is applied to one array.
struct Gather<'a> {
    solver: Solver<'a>,
    /// The cotangents of what was read, summed along the axes that the index ignores.
    source: View,
    /// The axis of the map that each axis of `source` is.
    kept: Vec<usize>,
    /// For each axis of the array, its index if all elements of the map use the same one.
    fixed: Vec<Option<Column>>,
    /// For each axis of the array, the coordinate of the map that is its index, if their extents are the same
    /// too.
    plain: Vec<Option<usize>>,
    /// The axes of the array that are not fixed, and their extents.
    moving: Vec<usize>,
    extents: Vec<Column>,
}

impl<'a> Gather<'a> {
    fn new(
        w: &mut Writer,
        inversion: &'a Inversion,
        indices: &'a Indices<'a>,
        values: &View,
        shape: &Shape,
    ) -> Self {
        let Inversion { shape: of_map, equations, kept } = inversion;
        // If no axis is summed, the cotangents are read in their own layout.
        let kept = if kept.len() == of_map.len() { Vec::from_iter(0..kept.len()) } else { kept.clone() };
        let source = summed(w, values, &kept);
        let (mut fixed, mut plain) = (vec![None; shape.len()], vec![None; shape.len()]);
        for (k, equation) in equations {
            plain[*k] = equation.plain_axis().filter(|&axis| of_map[axis] == shape[*k]);
            if let Equation::Fixed(index) = equation {
                fixed[*k] = Some(scalar(w, &[], |s, _| indices.at(s, index, &[])));
            }
        }
        let moving = Vec::from_iter((0..shape.len()).filter(|&k| fixed[k].is_none()));
        let extents = Vec::from_iter(moving.iter().map(|&k| shape[k]));
        Self {
            solver: Solver { indices, shape: of_map, equations },
            source,
            kept,
            fixed,
            plain,
            moving,
            extents,
        }
    }

    /// Whether the source already has each cotangent in its place.
    fn is_identity(&self) -> bool {
        self.moving.iter().map(|&k| self.plain[k]).eq(self.kept.iter().copied().map(Some))
    }

    /// The cotangent of each element. Sliding windows are nearly always narrow, so the general form is
    /// compiled only if one is not.
    fn summed_over_windows(&self, w: &mut Writer) -> View {
        let (narrow, rank) = (self.terms(w, Sliding::Narrow), self.moving.len());
        let usual = sums(w, &narrow, rank);
        if self.solver.slides().next().is_none() {
            return usual;
        }
        let any = self.terms(w, Sliding::Any);
        let test = scalar(w, &[], |s, _| self.solver.are_narrow(s));
        let rare: Body = &|w, _, import| {
            let terms = import.view(w, &any);
            vec![sums(w, &terms, rank)]
        };
        let found = w.control(
            Flow::Fallback,
            &[scalars(&[test])],
            [&|w, _, import| vec![import.view(w, &usual)], rare],
        );
        array(&self.extents, &[&found[0].columns])
    }

    /// What each element gathers, with one more axis for the windows along each axis that has them.
    fn terms(&self, w: &mut Writer, sliding: Sliding) -> View {
        let Self { solver, moving, .. } = self;
        let counts = solver.step_counts(w, sliding);
        tabulate(w, &[&self.extents[..], &counts].concat(), |s, at| {
            let (at, mut steps) = (&at[..moving.len()], at[moving.len()..].iter().copied());
            let mut candidates = vec![Candidate::unsolved(s, solver.shape.len())];
            for (k, equation) in solver.equations.iter().filter(|(k, _)| self.fixed[*k].is_none()) {
                let step = if matches!(equation, Equation::Window { .. }) { steps.next() } else { None };
                let target = at[moving.partition_point(|own| own < k)];
                candidates = candidates
                    .iter()
                    .flat_map(|known| match self.plain[*k] {
                        Some(axis) => vec![known.with(axis, target)],
                        None => solver.solutions(s, equation, known, (target, step, sliding)),
                    })
                    .collect();
            }
            total(s, &candidates, &self.source, &self.kept)
        })
    }
}
