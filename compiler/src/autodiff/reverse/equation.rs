//! Classifies the index of a read along one axis, as an equation that can be solved for a coordinate of the
//! map. A read with any other kind of index is transposed by a scatter.

use super::index::{Indices, Polynomial};
use super::interior::interior;
use crate::graph::Column;
use crate::ir::{Op, Value};

/// How deep the choices between linear indices may nest.
const MOST_CHOICES: usize = 3;

/// The form of the index along one axis of an array.
pub(super) enum Equation {
    /// It is the same for all elements.
    Fixed(Polynomial),
    /// It uses only coordinates that other axes have been solved for.
    Known(Polynomial),
    /// It is piecewise linear in this coordinate.
    Pieces(usize, Vec<Piece>),
    /// It is `stride · i + sign · q + rest`: `i` numbers a window, and `q`, which may be absent, is the
    /// offset in it.
    Window { i: usize, stride: Polynomial, q: Option<(usize, i64)>, rest: Polynomial },
    /// It is `j + offset`, except for `margins` values of `j` at the start and at the end, where `index` has
    /// to be evaluated.
    Edges { j: usize, index: Value, offset: i64, margins: [i64; 2] },
}

/// `slope · j + rest`, where each test has its outcome.
pub(super) struct Piece {
    pub slope: i64,
    pub rest: Polynomial,
    pub tests: Vec<(Value, bool)>,
}

impl Equation {
    /// The equation of `index` in the `unknown` coordinates of a map of this shape.
    pub fn of(indices: &Indices, index: Value, unknown: &[usize], shape: &[Column]) -> Option<Self> {
        let Some(polynomial) = &indices.polynomials[index] else {
            let &[j] = unknown else { return None };
            let edges = || {
                interior(indices, index, j, shape[j]).map(|(offset, margins)| Self::Edges {
                    j,
                    index,
                    offset,
                    margins,
                })
            };
            return pieces(indices, index, j, &[]).map(|pieces| Self::Pieces(j, pieces)).or_else(edges);
        };
        let window = |i: usize, q: usize| {
            let (stride, rest) = polynomial.split(i);
            let (slope, rest) = rest.split(q);
            let sign = slope.as_constant().filter(|slope| slope.unsigned_abs() == 1)?;
            Some(Self::Window { i, stride, q: Some((q, sign)), rest })
        };
        match *unknown {
            [] if polynomial.axes().is_empty() => Some(Self::Fixed(polynomial.clone())),
            [] => Some(Self::Known(polynomial.clone())),
            [i] => Some(match polynomial.split(i) {
                (slope, rest) if let Some(slope) = slope.as_constant() => {
                    Self::Pieces(i, vec![Piece { slope, rest, tests: Vec::new() }])
                }
                (stride, rest) => Self::Window { i, stride, q: None, rest },
            }),
            [i, q] => window(i, q).or_else(|| window(q, i)),
            _ => None,
        }
    }

    /// How many solutions have to be tried for each element.
    pub fn candidate_count(&self) -> usize {
        match self {
            Self::Pieces(_, pieces) => pieces.len(),
            Self::Edges { margins, .. } => (1 + margins[0] + margins[1]) as usize,
            _ => 1,
        }
    }

    /// The coordinate that the index is, if it is just a coordinate.
    pub fn plain_axis(&self) -> Option<usize> {
        let Self::Pieces(axis, pieces) = self else { return None };
        matches!(&pieces[..], [Piece { slope: 1, rest, tests }] if rest.as_constant() == Some(0) && tests.is_empty()).then_some(*axis)
    }
}

/// The linear functions of one coordinate that an index chooses among. `tests` are the choices that lead to
/// it.
fn pieces(indices: &Indices, index: Value, axis: usize, tests: &[(Value, bool)]) -> Option<Vec<Piece>> {
    if let Some(polynomial) = &indices.polynomials[index] {
        let (slope, rest) = polynomial.split(axis);
        return Some(vec![Piece {
            slope: slope.as_constant().filter(|&slope| slope != 0)?,
            rest,
            tests: tests.to_vec(),
        }]);
    }
    let inst = &indices.func()[index];
    let chosen = if inst.op == Op::Surrogate { inst.args[1] } else { index };
    let [test, yes, no] = indices.choices[chosen]
        .filter(|choice| indices.outermost.contains(choice[0]) && tests.len() < MOST_CHOICES)?;
    let [yes, no] = [(yes, true), (no, false)]
        .map(|(arm, outcome)| pieces(indices, arm, axis, &[tests, &[(test, outcome)]].concat()));
    Some(yes?.into_iter().chain(no?).collect())
}
