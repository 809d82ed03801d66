//! A user's function of two elements, traced once and applied wherever an operation needs it.

use std::marker::PhantomData;
use std::panic::Location;

use accfuse_compiler::build::inline;
use accfuse_compiler::ir::Op;
use accfuse_compiler::laws::Laws;

use super::lazy::Operation;
use super::trace_fn;
use crate::exp::trace::{Closure, Term, record};
use crate::exp::{assemble, terms};
use crate::{Acc, Dim, Elem};

pub(super) struct Combiner<T>(pub Closure, pub PhantomData<T>);

impl<T: Elem> Combiner<T> {
    #[track_caller]
    pub fn trace(f: impl FnOnce(T::Exp, T::Exp) -> T::Exp) -> accfuse_compiler::Result<Self> {
        let closure = trace_fn::<(T, T), _, _>(0, |(a, b)| f(a, b))?;
        closure.check_plain().map(|()| Self(closure, PhantomData))
    }

    /// Whether it is associative, by proof or by the `laws` that the user has asserted.
    pub fn is_associative(&self, laws: Laws) -> bool {
        laws.allow_regrouping(&self.widened().map_or_else(|| self.0.func.clone(), |wide| wide.0.func))
    }

    pub fn apply(&self, a: T::Exp, b: T::Exp) -> T::Exp {
        apply::<T>(&self.0, &terms((a, b)))
    }
}

/// Applies a closure inside another. Its faults still blame its own lines.
pub(super) fn apply<T: Elem>(Closure { func, reads, sites, .. }: &Closure, args: &[Term]) -> T::Exp {
    assemble(record(Location::caller(), |recorder| {
        let (builder, args) = (recorder.builder, recorder.vals(args)?);
        let results = inline(builder, func, &args, |inst, args| {
            let op = match inst.op {
                Op::NonZero(site) => Op::NonZero(recorder.site_at(sites[site as usize])),
                Op::Read { slot, site } => {
                    let (array, column) = &reads[slot as usize];
                    Op::Read {
                        slot: recorder.slot(array, *column),
                        site: recorder.site_at(sites[site as usize]),
                    }
                }
                _ => return None,
            };
            Some(builder.op(op, inst.ty, args))
        });
        Ok(recorder.terms(&results))
    }))
}

impl<T: Elem, D: Dim> Acc<T, D> {
    /// Asserts that the function of the next operation is associative, up to rounding.
    ///
    /// Call it directly before a fold, a scan or a scatter. That operation then runs in parallel, and its
    /// result is unspecified if the assertion is wrong.
    ///
    /// The compiler needs no assertion for sums, products, minima, maxima, bitwise operations, choices by
    /// comparisons, polynomials such as products of matrices, and tuples of those.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let sum = Array::from(vec![200u8, 50, 50]).acc().assume_associative().fold(0, |a, b| a.saturating_add(b));
    /// assert_eq!(Backend::auto()?.run(sum)?.value()?, 255);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn assume_associative(&self) -> Self {
        self.assuming(Laws { is_associative: true, ..self.laws() })
    }

    /// Asserts that the function of the next operation is commutative. Only
    /// [`scatter_with`](Self::scatter_with) has a use for that, and only together with
    /// [`assume_associative`](Self::assume_associative).
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let counts = fill(2, 0u8).assume_associative().assume_commutative();
    /// let counts = counts.scatter_with(&fill(3, 1usize), &fill(3, 100), |a, b| a.saturating_add(b));
    /// assert_eq!(Backend::auto()?.run(counts)?.to_vec()?, [0, 255]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn assume_commutative(&self) -> Self {
        self.assuming(Laws { commutes: true, ..self.laws() })
    }

    /// What is asserted of the function of the next operation.
    pub(super) fn laws(&self) -> Laws {
        if let Operation::Assume(laws) = self.lazy.operation { laws } else { Laws::default() }
    }

    #[track_caller]
    pub(super) fn assuming(&self, laws: Laws) -> Self {
        if laws == self.laws() { self.clone() } else { self.derive("assume", Operation::Assume(laws)) }
    }
}
