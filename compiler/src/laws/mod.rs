//! Proves the laws that let a combiner run in parallel.
//!
//! A fold, a scan or a scatter means what a loop over its elements means. Only an associative combiner may
//! be regrouped, and only one that also commutes may be reordered. A law is written as two expressions, and
//! `prover` shows them equal. That covers the known operators, tuples of them, choices by comparisons and
//! polynomial identities. Floats count as real numbers there, with NaN beside them.

mod nans;
mod order;
mod prover;

use crate::build::{Builder, Val, inline};
use crate::ir::{Func, Stage};
use crate::kernel::Fold;
pub(crate) use nans::{Repair, is_nan, repair};

/// What the program asserts of a combiner, and so need not be proved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Laws {
    /// `f(f(a, b), c) = f(a, f(b, c))`.
    pub is_associative: bool,
    /// `f(a, b) = f(b, a)`.
    pub commutes: bool,
}

impl Laws {
    /// Those of a combiner that may be regrouped.
    pub const ASSOCIATIVE: Self = Self { is_associative: true, commutes: false };
    /// Those of one that may also be reordered.
    pub const BOTH: Self = Self { is_associative: true, commutes: true };

    /// Whether `f` is asserted or proved to be associative.
    pub fn allow_regrouping(self, f: &Func) -> bool {
        self.is_associative
            || Fold::operations(f).is_some()
            || holds(f, |[a, b, c]| [apply(f, &apply(f, a, b), c), apply(f, a, &apply(f, b, c))])
    }

    /// Whether `f` is asserted or proved to be both associative and commutative.
    pub fn allow_reordering(self, f: &Func) -> bool {
        let commutes =
            || Fold::operations(f).is_some() || holds(f, |[a, b]| [apply(f, a, b), apply(f, b, a)]);
        (self.commutes || commutes()) && self.allow_regrouping(f)
    }
}

/// Whether `whole` is proved to compute its first column as `part` does, from the first columns of its
/// operands.
pub(crate) fn is_first_column_of(part: &Func, whole: &Func) -> bool {
    let is_total = |f: &Func| !f.any(|inst| inst.op.can_fault()) && !f.body.has_loop();
    is_total(part)
        && is_total(whole)
        && holds(whole, |[a, b]| [apply(part, &a[..1], &b[..1]), apply(whole, a, b)[..1].to_vec()])
}

fn apply<'b>(f: &Func, left: &[Val<'b>], right: &[Val<'b>]) -> Vec<Val<'b>> {
    inline(left[0].builder, f, &[left, right].concat(), |_, _| None)
}

/// Whether two expressions are proved equal for any `N` of the elements that `f` combines.
fn holds<const N: usize>(f: &Func, sides: impl for<'b> FnOnce([&[Val<'b>]; N]) -> [Vec<Val<'b>>; 2]) -> bool {
    if f.body.results.is_empty() {
        return true;
    }
    let b = Builder::new(Stage::Traced);
    let elements = [(); N].map(|()| Vec::from_iter(f.result_types().map(|ty| b.param(ty))));
    prover::halves_are_equal(&b.finish(&sides(elements.each_ref().map(Vec::as_slice)).concat()))
}
