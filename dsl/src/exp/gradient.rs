//! What a closure tells differentiation: where a derivative stops, and where it is that of another formula.

use std::panic::Location;

use accfuse_compiler::ir::{Op, Type};

use super::trace::{Term, apply};
use super::{Exp, Rhs};
use crate::Prim;
use crate::acc::scope::Scope;

/// `value` with the derivative of `model`. Outside a function that is differentiated, it is the value alone.
pub(crate) fn surrogate(ty: Type, value: Term, model: Term, caller: &'static Location) -> Term {
    let are_constants = matches!((&value, &model), (Term::Constant(..), Term::Constant(..)));
    if are_constants || !Scope::is_differentiating() {
        value
    } else {
        apply(Op::Surrogate, ty, &[value, model], caller)
    }
}

/// `value` with a derivative of 0.
pub(crate) fn stopped(ty: Type, value: Term, caller: &'static Location) -> Term {
    surrogate(ty, value, Term::Constant(ty, vec![0; ty.bytes() as usize].into()), caller)
}

impl<T: Prim> Exp<T> {
    /// The same value, but a constant for [`grad`](crate::grad), [`vjp`](crate::vjp) and [`jvp`](crate::jvp).
    ///
    /// ```
    /// use accfuse::{grad, prelude::*};
    /// let slope = grad(fill((), 3.0f32), |x| x.map(|x| x * x.stop_gradient()));
    /// assert_eq!(Backend::auto()?.run(slope)?.value()?, 3.0);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias = "detach")]
    #[track_caller]
    pub fn stop_gradient(self) -> Self {
        Self::from_term(stopped(T::MACHINE_TYPE, self.term(), Location::caller()))
    }

    /// The same value, with the derivatives of `model`, whose own value is not computed.
    ///
    /// ```
    /// use accfuse::{value_and_grad, prelude::*};
    /// // A straight-through estimator.
    /// let both = value_and_grad(fill((), 2.25f32), |x| x.map(|x| x.round().with_gradient_of(x)));
    /// let (value, slope) = Backend::auto()?.run(both)?;
    /// assert_eq!((value.value()?, slope.value()?), (2.0, 1.0));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn with_gradient_of(self, model: impl Rhs<T>) -> Self {
        self.differentiated_as(|| model.into_rhs())
    }

    /// [`with_gradient_of`](Self::with_gradient_of) for the library's own functions. It traces `model` only
    /// inside a function that is differentiated.
    #[track_caller]
    pub(crate) fn differentiated_as(self, model: impl FnOnce() -> Self) -> Self {
        if !Scope::is_differentiating() {
            return self;
        }
        Self::from_term(surrogate(T::MACHINE_TYPE, self.term(), model().term(), Location::caller()))
    }
}

impl Exp<usize> {
    /// Clamps the index of a read whose result is used only if the index is at most `last`. The clamp lets
    /// the compiler prove the bounds check, and differentiation sees the plain index.
    #[track_caller]
    pub(crate) fn kept_within(self, last: Self) -> Self {
        self.min(last).differentiated_as(|| self)
    }
}
