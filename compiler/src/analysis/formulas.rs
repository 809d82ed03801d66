//! Straight-line arithmetic on intervals. A kernel's index arithmetic is extracted into this form once, so
//! that each launch can evaluate it cheaply.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::interval::Interval;
use crate::ir::{Op, Type};

/// The place of a [`Formula`] in its list.
pub(super) type Term = u32;

/// How to find an interval.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Formula {
    /// It is the same in every launch.
    Known(Interval),
    /// The range of the launch's positions (0), rows (1) or columns (2).
    Grid(u8),
    /// The coordinate along an axis, which an earlier term finds from the grid.
    Coord(u8, Term),
    /// The argument at a 32-bit word.
    Argument(u32, Type),
    /// An operation on earlier terms, the first of type `from`. The last is repeated to make three.
    Apply { op: Op, ty: Type, from: Type, args: [Term; 3] },
    /// The first term, narrowed by knowing that the comparison `op` with the second holds. `is_first` says
    /// whether it is the left operand of that comparison.
    Narrow { op: Op, is_first: bool, args: [Term; 2] },
}

impl Formula {
    fn operands(&mut self) -> &mut [Term] {
        match self {
            Formula::Apply { args, .. } => args,
            Formula::Narrow { args, .. } => args,
            Formula::Coord(_, term) => std::slice::from_mut(term),
            _ => &mut [],
        }
    }
}

/// The interval of each term. The checks of a typical kernel need no allocation.
pub(super) type Intervals = SmallVec<[Interval; 64]>;

/// Formulas, each after its operands.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Formulas(Vec<Formula>);

impl Formulas {
    /// Adds a formula, and evaluates it at once if no launch can change it.
    pub fn push(&mut self, mut formula: Formula) -> Term {
        if let Formula::Apply { op, ty, from, args } = formula
            && let [Some(a), Some(b), Some(c)] = args.map(|arg| self.known(arg))
        {
            formula = Formula::Known(Interval::apply(op, ty, from, [a, b, c]));
        }
        self.0.push(formula);
        self.0.len() as Term - 1
    }

    /// The interval of a term that no launch can change.
    pub fn known(&self, term: Term) -> Option<Interval> {
        match self.0[term as usize] {
            Formula::Known(interval) => Some(interval),
            _ => None,
        }
    }

    /// Each formula, in order.
    pub fn iter(&self) -> impl Iterator<Item = Formula> {
        self.0.iter().copied()
    }

    /// Only the formulas that `roots` need. The roots are renumbered to match.
    pub fn slice<'a>(&self, roots: impl Iterator<Item = &'a mut Term>) -> Self {
        let roots: Vec<&mut Term> = roots.collect();
        let mut is_needed = vec![false; self.0.len()];
        roots.iter().for_each(|root| is_needed[**root as usize] = true);
        for (k, mut formula) in self.0.iter().copied().enumerate().rev() {
            if is_needed[k] {
                formula.operands().iter().for_each(|&arg| is_needed[arg as usize] = true);
            }
        }
        let (mut slice, mut renumbered) = (Self::default(), vec![0; self.0.len()]);
        for (k, mut formula) in self.0.iter().copied().enumerate().filter(|&(k, _)| is_needed[k]) {
            formula.operands().iter_mut().for_each(|arg| *arg = renumbered[*arg as usize]);
            renumbered[k] = slice.push(formula);
        }
        roots.into_iter().for_each(|root| *root = renumbered[*root as usize]);
        slice
    }

    /// Fills an empty list with the interval of each term. The caller owns the list, since it is too large to
    /// move cheaply. Each argument lies between its values in `least` and `most`.
    pub fn evaluate(&self, [least, most]: [&[u64]; 2], grid: [Interval; 3], intervals: &mut Intervals) {
        for formula in &self.0 {
            intervals.push(match *formula {
                Formula::Known(interval) => interval,
                Formula::Grid(which) => grid[usize::from(which)],
                Formula::Coord(_, term) => intervals[term as usize],
                Formula::Argument(word, ty) => match [least, most].map(|bound| bound[word as usize / 2]) {
                    [least, most] if least == most => {
                        Interval::exactly(least >> (32 * (word % 2)) & ty.mask())
                    }
                    [least, most] if word % 2 == 0 => Interval::between(ty, (least.into(), most.into())),
                    _ => Interval::any(ty),
                },
                Formula::Apply { op, ty, from, args } => {
                    Interval::apply(op, ty, from, args.map(|arg| intervals[arg as usize]))
                }
                Formula::Narrow { op, is_first, args: [term, bound] } => {
                    intervals[term as usize].narrowed(op, is_first, intervals[bound as usize])
                }
            });
        }
    }
}
