//! Choices and loops inside a closure.

use std::ops::Range;
use std::panic::Location;

use accfuse_compiler::ir::{LoopKind, Op, Type};

use super::mistake::Mistake;
use super::trace::{Term, apply, record};
use super::{Exp, IntoExp, Traced, assemble, terms};
use crate::Elem;
use crate::elem::types_of;

impl Exp<bool> {
    /// `yes` where this is true, else `no`.
    ///
    /// Both may be computed, which suits vector lanes. Still, a fault in the one that is not
    /// chosen is no fault, and a loop that only it needs does not run.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let safe = Array::from(vec![4, 0]).acc().map(|d| d.eq(0).select(-1, 12 / d));
    /// assert_eq!(Backend::auto()?.run(safe)?.to_vec()?, [3, -1]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn select<T: Elem>(self, yes: impl IntoExp<T>, no: impl IntoExp<T>) -> T::Exp {
        self.choose(yes.into_exp(), no.into_exp())
    }

    #[track_caller]
    pub(crate) fn choose<R: Traced>(self, yes: R, no: R) -> R {
        let (yes, no, caller) = (terms(yes), terms(no), Location::caller());
        let fields = types_of::<R::Elem>().into_iter().zip(yes).zip(no);
        assemble(Ok(fields
            .map(|((ty, yes), no)| apply(Op::Select, ty, &[self.term(), yes, no], caller))
            .collect()))
    }
}

/// Runs a closure of `cond` or `while_loop`. If it panics and the enclosing closure catches
/// that, the half-built statement makes that closure invalid.
fn guarded<R: Traced>(caller: &'static Location, closure: impl FnOnce() -> R) -> Vec<Term> {
    struct Unwind(&'static Location<'static>);
    impl Drop for Unwind {
        fn drop(&mut self) {
            let _ = record::<()>(self.0, |_| Err((Mistake::Unwound, self.0)));
        }
    }

    let unwind = Unwind(caller);
    let results = closure();
    std::mem::forget(unwind);
    terms(results)
}

/// The result of `yes` where `test` is true, else that of `no`.
///
/// Unlike [`select`](Exp::select) it branches, so it suits arms that are costly. `cond` and
/// [`while_loop`] nest at most 100 deep.
///
/// ```
/// # use accfuse::prelude::*;
/// let xs = Array::from(vec![9.0f32, -1.0]).acc();
/// let roots = xs.map(|x| cond(x.ge(0.0), || x.sqrt(), || constant(0.0f32)));
/// assert_eq!(Backend::auto()?.run(roots)?.to_vec()?, [3.0, 0.0]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn cond<R: Traced>(test: Exp<bool>, yes: impl FnOnce() -> R, no: impl FnOnce() -> R) -> R {
    if let Some(holds) = test.as_constant() {
        return if holds { yes() } else { no() };
    }
    let caller = Location::caller();
    let trace = || {
        record(caller, |recorder| {
            recorder.builder.begin_if(recorder.val(&test.term())?);
            recorder.open_scope()
        })?;
        let yes = guarded(caller, yes);
        record(caller, |recorder| {
            recorder.builder.begin_else(&recorder.close_scope(&yes)?);
            recorder.open_scope()
        })?;
        let no = guarded(caller, no);
        record(caller, |recorder| {
            let outputs = recorder.builder.end_if(&recorder.close_scope(&no)?);
            Ok(recorder.terms(&outputs))
        })
    };
    assemble(trace())
}

/// Applies `step` to a state, beginning with `start`, for as long as `test` holds of it.
///
/// A fault in the test or in any part of the state ends the loop, and is the fault of its result.
///
/// ```
/// # use accfuse::prelude::*;
/// let pairs = Array::from(vec![(12u32, 18u32), (7, 5)]).acc();
/// let gcds = pairs.map(|pair| while_loop(pair, |(_, b)| b.ne(0), |(a, b)| (b, a % b)).0);
/// assert_eq!(Backend::auto()?.run(gcds)?.to_vec()?, [6, 1]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn while_loop<S: Traced>(start: S, test: impl FnOnce(S) -> Exp<bool>, step: impl FnOnce(S) -> S) -> S {
    repeat(LoopKind::User, start, test, step)
}

/// Applies `step` to a state, beginning with `init`, and to each index from `start` up to, but not
/// including, `end`, in that order. Unless `start < end`, the result is `init`.
///
/// It is a [`while_loop`] inside one element, so `step` need not be associative, and the bounds may
/// differ from element to element.
///
/// ```
/// use accfuse::prelude::*;
/// let digits = Array::from(vec![4u32, 0, 7]).acc();
/// let prefixes = tabulate(4, |len| fold_range(0, len, constant(0u32), |n, i| 10 * n + digits.at(i)));
/// assert_eq!(Backend::auto()?.run(prefixes)?.to_vec()?, [0, 4, 40, 407]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn fold_range<S: Traced>(
    start: impl IntoExp<usize>,
    end: impl IntoExp<usize>,
    init: S,
    step: impl FnOnce(S, Exp<usize>) -> S,
) -> S {
    count(LoopKind::User, start.into_exp()..end.into_exp(), init, step)
}

/// [`fold_range`], for a loop of any kind. Index analysis learns the bound of its counter.
#[track_caller]
pub(crate) fn count<S: Traced>(
    kind: LoopKind,
    range: Range<Exp<usize>>,
    init: S,
    step: impl FnOnce(S, Exp<usize>) -> S,
) -> S {
    let caller = Location::caller();
    let counter =
        |i: Exp<usize>| Exp::from_term(apply(Op::Counter, Type::U64, &[i.term(), range.end.term()], caller));
    repeat(kind, (range.start, init), |(i, _)| i.lt(range.end), |(i, state)| (i + 1, step(state, counter(i))))
        .1
}

/// [`while_loop`], for a loop of any kind.
#[track_caller]
pub(crate) fn repeat<S: Traced>(
    kind: LoopKind,
    start: S,
    test: impl FnOnce(S) -> Exp<bool>,
    step: impl FnOnce(S) -> S,
) -> S {
    let caller = Location::caller();
    let trace = || {
        let (values, state) = record(caller, |recorder| {
            let state = recorder.builder.begin_loop(kind, &recorder.vals(&terms(start))?);
            recorder.open_scope()?;
            Ok((state.iter().map(|val| val.value).collect::<Vec<_>>(), recorder.terms(&state)))
        })?;
        let holds = guarded(caller, || test(assemble(Ok(state))));
        let state = record(caller, |recorder| {
            recorder.builder.begin_body(recorder.close_scope(&holds)?[0]);
            recorder.open_scope()?;
            Ok(values.iter().map(|&value| recorder.term(recorder.builder.val(value))).collect())
        })?;
        let next = guarded(caller, || step(assemble(Ok(state))));
        record(caller, |recorder| {
            let outputs = recorder.builder.end_loop(&recorder.close_scope(&next)?);
            Ok(recorder.terms(&outputs))
        })
    };
    assemble(trace())
}
