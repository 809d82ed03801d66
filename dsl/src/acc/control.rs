//! Loops and branches over whole arrays.

use std::panic::Location;
use std::sync::Arc;

use accfuse_compiler::graph::Flow;
use accfuse_compiler::ir::Type;

use super::lazy::{Lazy, Operation};
use super::part::{Region, Subscript};
use super::scope::Scope;
use crate::backend::{Flat, Kind};
use crate::exp::trace::{Term, trace};
use crate::{Acc, Arrays, Dim1, IntoScalar, Scalar, Stackable};

/// Applies `step` to a state, beginning with `start`, for as long as `test` holds of it.
///
/// The state is any [`Arrays`], and their shapes may change from step to step. Both closures run once, and
/// what they build is compiled once. A CPU compiles it once more for the small sizes of a long loop.
///
/// What the closures build is computed at every step, so build whatever stays the same outside them. Scalars
/// in the state pass through the host. On a CPU, a loop that only reads and [sets](Acc::set) single elements
/// is compiled whole, as one kernel.
///
/// ```
/// use accfuse::{array_while, prelude::*};
/// // Sums neighbours until one element is left, and counts the rounds.
/// let (sums, rounds) = array_while(
///     (sequence::<u32>(8), fill((), 0u32)),
///     |(x, _)| x.len().map(|len| len.gt(1)),
///     |(x, rounds)| (x.reshape((x.len() / 2, 2)).sum(), rounds + 1),
/// );
/// let (sums, rounds) = Backend::auto()?.run((sums, rounds))?;
/// assert_eq!((sums.to_vec()?, rounds.value()?), (vec![28], 3));
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn array_while<S: Arrays>(
    start: S,
    test: impl FnOnce(&S) -> Scalar<bool>,
    step: impl FnOnce(S) -> S,
) -> S {
    Scope::new("array_while").repeat(start, test, step)
}

/// The arrays of `yes` if `test` is true, else those of `no`. Their shapes may differ.
///
/// Both closures run once, and are compiled. Only what the chosen one builds is computed, so a fault
/// or a wrong shape in the other is no error.
///
/// ```
/// use accfuse::{array_cond, prelude::*};
/// let greatest = Backend::auto()?.run1(|x: Acc<i32>| {
///     array_cond(&x.len().map(|len| len.gt(0)), || x.maximum(), || fill((), -1))
/// })?;
/// assert_eq!((greatest.call(&[4, 9])?.value()?, greatest.call(&[])?.value()?), (9, -1));
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn array_cond<R: Arrays>(test: &Scalar<bool>, yes: impl FnOnce() -> R, no: impl FnOnce() -> R) -> R {
    Scope::new("array_cond").branch(Flow::Branch, test, yes, no)
}

/// Applies `step` to a state, beginning with `init`, and to each index from `start` up to, but not including, `end`.
/// It is [`fold_range`](crate::fold_range) for arrays, and in all else an [`array_while`].
///
/// ```
/// use accfuse::{array_for, prelude::*};
/// let fibonacci = array_for(2, 8, fill(8, 1), |f, i| f.set(&i, f.part(&i - 1) + f.part(&i - 2)));
/// assert_eq!(Backend::auto()?.run(fibonacci)?.to_vec()?, [1, 1, 2, 3, 5, 8, 13, 21]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn array_for<S: Arrays>(
    start: impl IntoScalar<usize>,
    end: impl IntoScalar<usize>,
    init: S,
    step: impl FnOnce(S, Scalar<usize>) -> S,
) -> S {
    let end = end.into_scalar();
    Scope::new("array_for")
        .repeat(
            (init, start.into_scalar()),
            |(_, i)| i.lt(&end),
            |(state, i)| (step(state, i.clone()), i + 1),
        )
        .0
}

/// An [`array_for`] whose steps each give a result beside the next state. It gives the last state, and the results
/// stacked along a new first axis. It is JAX's `lax.scan`.
///
/// A result whose shape changes from step to step is a `ShapeMismatch`. One whose shape depends on the elements
/// of an array, as that of a filter does, is `InvalidProgram`.
///
/// ```
/// use accfuse::{array_scan, prelude::*};
/// let first = Array::from(vec![1, 0, 0]).acc();
/// let (_, pascal) = array_scan(0, 3, first, |row, _| (&row + row.roll(1), row));
/// assert_eq!(Backend::auto()?.run(pascal)?.to_vec()?, [1, 0, 0, 1, 1, 0, 1, 2, 1]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[doc(alias = "scan")]
#[track_caller]
pub fn array_scan<S: Arrays, R: Stackable>(
    start: impl IntoScalar<usize>,
    end: impl IntoScalar<usize>,
    init: S,
    step: impl FnOnce(S, Scalar<usize>) -> (S, R),
) -> (S, R::Stacked) {
    let (scope, start, end) = (Scope::new("array_scan"), start.into_scalar(), end.into_scalar());
    let (mut state, caller) = (Flat::of((init, start.clone())), Location::caller());
    let (test, mut next, rows, place) = scope.within(|| {
        let (state, i): (S, Scalar<usize>) = scope.parameters(&state.lengths);
        let (next, rows) = step(state, i.clone());
        (Flat::of(i.lt(&end)), Flat::of((next, &i + 1)), Flat::of(rows), i - &start)
    });
    let (count, shapes) =
        (end.max(&start) - &start, scope.function(Operation::Shapes, state.arrays.clone(), &rows.arrays));
    for ((row, shape), Kind { types, rank, .. }) in rows.arrays.iter().zip(shapes).zip(rows.kinds::<R>()) {
        let extent = |axis| Scalar::new("extents", Operation::Project(axis..axis + 1), [shape.clone()]);
        let subscripts =
            [Subscript::At(place.clone())].into_iter().chain(vec![Subscript::Range(None, None); rank]);
        let stack = scope.within(|| {
            let region = Region::new(&scope.parameter(state.arrays.len()), subscripts.collect());
            let updates = Lazy::new(
                "array_scan",
                caller,
                Operation::Zip,
                [region.positions::<Dim1>("array_scan").lazy, row.clone()],
            );
            region.update("array_scan", updates, None)
        });
        next.arrays.push(stack);
        state.arrays.push(zeros(&types, [count.clone()].into_iter().chain((0..rank).map(extent)).collect()));
    }
    let mut results = scope.control(Flow::Loop, state, [test, next]);
    results.lengths.extend(rows.lengths);
    let ((last, _), stacks): ((S, Scalar<usize>), R::Stacked) = results.into_arrays();
    (last, stacks)
}

/// An array of zeros, whose columns have these types.
#[track_caller]
fn zeros(types: &[Type], extents: Vec<Scalar<usize>>) -> Arc<Lazy> {
    let zero = |ty: &Type| Term::Constant(*ty, vec![0; ty.bytes() as usize].into());
    let closure = trace(Location::caller(), &[], extents.len(), |_| types.iter().map(zero).collect());
    let operation = closure.map_or_else(Operation::Invalid, Operation::Tabulate);
    Acc::<()>::new("array_scan", operation, extents.into_iter().map(|extent| extent.lazy)).lazy
}
