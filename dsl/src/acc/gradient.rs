//! Derivatives of functions of arrays.
//!
//! The compiler differentiates with respect to `f32`s, `f64`s and their complex numbers. An `f16` is widened on its
//! way into and out of a function, so its derivatives are summed in `f32` and rounded once.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use accfuse_compiler::build::Val;
use accfuse_compiler::float16::{narrow, widen};
use accfuse_compiler::graph::Flow;
use accfuse_compiler::ir::Type;

use super::lazy::{Lazy, Mode, Operation};
use super::scope::Scope;
use crate::backend::{Flat, Kind};
use crate::elem::types_of;
use crate::exp::gradient::{stopped, surrogate};
use crate::exp::trace::{Term, record, trace};
use crate::{Acc, Arrays, Dim, Elem, Float, Scalar, lit, tabulate};

/// The gradient of `f` at some arrays, by reverse mode. It has the types and the shapes of those arrays.
/// Their parts that are not floats are passed through unchanged.
///
/// `f` runs once. The gradient is an ordinary graph, so it fuses, runs on any backend, and can be
/// differentiated again or [mapped](crate::vmap) over a batch. For a complex number it is
/// `∂f/∂re + i·∂f/∂im`, the direction of steepest ascent. `docs/gradients.md` has the rules for ties, kinks,
/// branches and loops.
///
/// ```
/// use accfuse::{grad, prelude::*};
/// let gradient = Backend::auto()?.run1(|x: Acc<f32>| grad(x, |x| (&x * &x).sum()))?;
/// assert_eq!(gradient.call(&[1.0, 3.0])?.to_vec()?, [2.0, 6.0]);
/// assert_eq!(gradient.plan().kernel_count(), 1);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[doc(alias("gradient", "derivative", "autodiff", "backward"))]
#[track_caller]
pub fn grad<A: Arrays, T: Float>(at: A, f: impl FnOnce(A) -> Scalar<T>) -> A {
    value_and_grad(at, f).1
}

/// The value of `f` and its [`grad`], which share their work.
///
/// ```
/// use accfuse::{value_and_grad, prelude::*};
/// let (x, y) = (Array::from(vec![1.0f32, 2.0]).acc(), Array::from(vec![3.0f32, 5.0]).acc());
/// let line = (fill((), 1.0f32), fill((), 0.0f32));
/// let both = value_and_grad(line, |(slope, offset)| (&x * slope + offset - &y).map(|error| error * error).sum());
/// let (loss, (by_slope, by_offset)) = Backend::auto()?.run(both)?;
/// assert_eq!((loss.value()?, by_slope.value()?, by_offset.value()?), (13.0, -16.0, -10.0));
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn value_and_grad<A: Arrays, T: Float>(at: A, f: impl FnOnce(A) -> Scalar<T>) -> (Scalar<T>, A) {
    let (value, pullback) = vjp(at, f);
    (value, pullback.call(tabulate((), |()| lit::<T>(1))))
}

/// The results of `f` at some arrays, and its [`Pullback`] there, which computes vector-Jacobian products.
///
/// ```
/// use accfuse::{vjp, vmap, prelude::*};
/// let (_, pullback) = vjp(fill(2, 3.0f32), |x| x.scanl1(|a, b| a * b));
/// let identity = tabulate((2, 2), |(i, j)| i.eq(j).cast::<f32>());
/// let jacobian = vmap(identity, |row| pullback.call(row));
/// assert_eq!(Backend::auto()?.run(jacobian)?.to_vec()?, [1.0, 0.0, 3.0, 3.0]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[doc(alias("jacobian", "adjoint"))]
#[track_caller]
pub fn vjp<A: Arrays, R: Arrays>(at: A, f: impl FnOnce(A) -> R) -> (R, Pullback<A, R>) {
    let Differentiated { scope, arguments, results } = Differentiated::of("vjp", at, f);
    let values =
        scope.derivative(Mode::Values, [&arguments.arrays, &[]], &results.arrays, results.arrays.len());
    (
        narrowed(&results, values),
        Pullback { function: Differentiated { scope, arguments, results }, marker: PhantomData },
    )
}

/// The results of `f` at some arrays, and their derivatives in the direction `tangent`, by forward mode. That needs no
/// tape. A tangent of another shape than its array is a `ShapeMismatch`.
///
/// ```
/// use accfuse::{grad, jvp, prelude::*};
/// // The Hessian of a sum of cubes, times a vector.
/// let (x, v) = (Array::from(vec![1.0f32, 2.0]).acc(), Array::from(vec![10.0f32, 1.0]).acc());
/// let (gradient, product) = jvp(x, v, |x| grad(x, |x| x.map(|x| x * x * x).sum()));
/// let (gradient, product) = Backend::auto()?.run((gradient, product))?;
/// assert_eq!((gradient.to_vec()?, product.to_vec()?), (vec![3.0, 12.0], vec![60.0, 12.0]));
/// # Ok::<(), accfuse::Error>(())
/// ```
#[doc(alias("hessian", "pushforward"))]
#[track_caller]
pub fn jvp<A: Arrays, R: Arrays>(at: A, tangent: A, f: impl FnOnce(A) -> R) -> (R, R) {
    let Differentiated { scope, arguments, results } = Differentiated::of("jvp", at, f);
    let (tangents, count) = (widened_like(scope, &arguments, tangent, "tangents"), results.arrays.len());
    let mut both =
        scope.derivative(Mode::Forward, [&arguments.arrays, &tangents], &results.arrays, 2 * count);
    let tangents = both.split_off(count);
    (narrowed(&results, both), narrowed(&results, tangents))
}

/// `f(at)`, with `rule` for its derivative. The rule takes the arguments, the results and the cotangents of
/// the results, and gives the cotangents of the arguments.
///
/// `f` itself is not differentiated, so it may use bits or iterate to a tolerance. It is `InvalidProgram` if `f` uses
/// a varying array that is not among its arguments. [`jvp`] transposes the rule, and refuses one that is not linear.
///
/// ```
/// use accfuse::{custom_vjp, grad, prelude::*};
/// let clipped = |x: Acc<f32>| custom_vjp(x, |x| x, |_, _, cotangent| cotangent.map(|c| c.clamp(-1.0, 1.0)));
/// let gradient = grad(Array::from(vec![0.25, 8.0]).acc(), |x| clipped(x).map(|x| x * x).sum());
/// assert_eq!(Backend::auto()?.run(gradient)?.to_vec()?, [0.5, 1.0]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[doc(alias("custom_gradient", "defvjp"))]
#[track_caller]
pub fn custom_vjp<A: Arrays, R: Arrays>(at: A, f: impl FnOnce(A) -> R, rule: impl FnOnce(A, R, R) -> A) -> R {
    let at = Flat::of(at);
    if !may_vary(&at.arrays) {
        return f(at.into_arrays());
    }
    let (scope, arguments, caller) =
        (Scope::new("custom_vjp"), widened(at.into_arrays::<A>()), Location::caller());
    let constants = arguments
        .arrays
        .iter()
        .zip(arguments.kinds::<A>())
        .map(|(array, kind)| without_gradient(array, &kind.wide, caller));
    let results = widened(f(narrowed(&arguments, constants.collect())));
    let (count, given) =
        (results.arrays.len(), [&results.arrays[..], &arguments.arrays, &results.arrays].concat());
    let bodies = scope.within(|| {
        let all = Vec::from_iter((0..given.len()).map(|index| scope.parameter(index)));
        let (own, (at, seeds)) = (&all[..count], all[count..].split_at(arguments.arrays.len()));
        let found = rule(
            narrowed(&arguments, at.to_vec()),
            narrowed(&results, own.to_vec()),
            narrowed(&results, seeds.to_vec()),
        );
        let checked = widened_like(scope, &arguments, found, "cotangents")
            .into_iter()
            .zip(at)
            .zip(arguments.kinds::<A>())
            .map(|((found, at), kind)| {
                let both = Lazy::new("custom_vjp", caller, Operation::Zip, [at.clone(), found]);
                Lazy::new(
                    "custom_vjp",
                    caller,
                    Operation::Project(kind.wide.len()..2 * kind.wide.len()),
                    [both],
                )
            });
        [[seeds, &Vec::from_iter(checked), own].concat(), all.clone()]
            .map(|arrays| Flat { arrays, ..Flat::default() })
    });
    let all = scope.control(Flow::Custom(count as u32), Flat { arrays: given, ..Flat::default() }, bodies);
    narrowed(&results, all.arrays[..count].to_vec())
}

/// The transposed derivative of a function at some arguments, from [`vjp`].
pub struct Pullback<A, R> {
    function: Differentiated,
    marker: PhantomData<fn(R) -> A>,
}

impl<A: Arrays, R: Arrays> Pullback<A, R> {
    /// The cotangents of the function's arguments, from those of its results. Other shapes than the results' are a
    /// `ShapeMismatch`. It may be called any number of times.
    ///
    /// ```
    /// use accfuse::{vjp, prelude::*};
    /// let (_, pullback) = vjp(fill(3, 0.0f32), |x| x.drop(1));
    /// assert_eq!(Backend::auto()?.run(pullback.call(fill(2, 7.0)))?.to_vec()?, [0.0, 7.0, 7.0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn call(&self, cotangents: R) -> A {
        let Differentiated { scope, arguments, results } = &self.function;
        let seeds = widened_like(*scope, results, cotangents, "cotangents");
        narrowed(
            arguments,
            scope.derivative(
                Mode::Reverse,
                [&arguments.arrays, &seeds],
                &results.arrays,
                arguments.arrays.len(),
            ),
        )
    }
}

impl<A, R> Clone for Pullback<A, R> {
    fn clone(&self) -> Self {
        Self { function: self.function.clone(), marker: PhantomData }
    }
}

impl<A, R> fmt::Debug for Pullback<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Pullback").finish_non_exhaustive()
    }
}

impl<T: Elem, D: Dim> Acc<T, D> {
    /// The same array, but a constant for [`grad`], [`vjp`] and [`jvp`].
    ///
    /// ```
    /// use accfuse::{grad, prelude::*};
    /// let gradient = grad(fill(2, 3.0f32), |x| (&x * x.stop_gradient()).sum());
    /// assert_eq!(Backend::auto()?.run(gradient)?.to_vec()?, [3.0, 3.0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias = "detach")]
    #[track_caller]
    pub fn stop_gradient(&self) -> Self {
        match may_vary(std::slice::from_ref(&self.lazy)) {
            true => Self::of(without_gradient(&self.lazy, &types_of::<T>(), Location::caller())),
            false => self.clone(),
        }
    }

    /// The same array, but with the derivatives of `model`. Only as much of `model` is computed as its
    /// derivatives need.
    ///
    /// ```
    /// use accfuse::{grad, prelude::*};
    /// let quantized = |x: &Acc<f32>| x.map(|x| x.round()).with_gradient_of(x);
    /// let gradient = grad(fill(1, 2.25f32), |x| quantized(&x).map(|q| q * q).sum());
    /// assert_eq!(Backend::auto()?.run(gradient)?.to_vec()?, [4.0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn with_gradient_of(&self, model: &Self) -> Self {
        let (types, caller) = (types_of::<T>(), Location::caller());
        Self::of(mapped("with_gradient_of", &self.zip(model).lazy, &types.repeat(2), caller, |both| {
            (0..types.len())
                .map(|k| surrogate(types[k], both[k].clone(), both[types.len() + k].clone(), caller))
                .collect()
        }))
    }
}

/// A function that is differentiated, as it was built. Its arrays are [`widened`].
#[derive(Clone)]
struct Differentiated {
    scope: Scope,
    arguments: Flat,
    results: Flat,
}

impl Differentiated {
    #[track_caller]
    fn of<A: Arrays, R: Arrays>(name: &'static str, at: A, f: impl FnOnce(A) -> R) -> Self {
        let (scope, arguments) = (Scope::differentiated(name), widened(at));
        let results = scope.within(|| {
            widened(f(narrowed(
                &arguments,
                (0..arguments.arrays.len()).map(|index| scope.parameter(index)).collect(),
            )))
        });
        Self { scope, arguments, results }
    }
}

/// A map, without the types of its elements.
fn mapped(
    name: &'static str,
    array: &Arc<Lazy>,
    types: &[Type],
    caller: &'static Location,
    f: impl FnOnce(Vec<Term>) -> Vec<Term>,
) -> Arc<Lazy> {
    Lazy::new(
        name,
        caller,
        trace(caller, types, 0, f).map_or_else(Operation::Invalid, Operation::Map),
        [array.clone()],
    )
}

/// Whether some arrays may be differentiated. They are asked too, because another thread has no open scope. A
/// use on that thread must be refused, and not silently ignored.
fn may_vary(arrays: &[Arc<Lazy>]) -> bool {
    Scope::is_differentiating() || arrays.iter().any(|array| array.has_derivatives)
}

fn without_gradient(array: &Arc<Lazy>, types: &[Type], caller: &'static Location) -> Arc<Lazy> {
    mapped("stop_gradient", array, types, caller, |terms| {
        terms.into_iter().zip(types).map(|(term, &ty)| stopped(ty, term, caller)).collect()
    })
}

#[track_caller]
fn converted(array: Arc<Lazy>, [from, to]: [&[Type]; 2], convert: fn(Val, Type) -> Val) -> Arc<Lazy> {
    let caller = Location::caller();
    if from == to {
        return array;
    }
    mapped("cast", &array, from, caller, |terms| {
        let converted = record(caller, |recorder| {
            Ok(recorder
                .vals(&terms)?
                .into_iter()
                .zip(to)
                .map(|(x, &ty)| recorder.term(convert(x, ty)))
                .collect())
        });
        converted.unwrap_or_else(|mistake| vec![mistake; to.len()])
    })
}

/// Some arrays with `f32` for each `f16`.
#[track_caller]
fn widened<A: Arrays>(arrays: A) -> Flat {
    let mut flat = Flat::of(arrays);
    for (Kind { types, wide, .. }, array) in flat.kinds::<A>().into_iter().zip(&mut flat.arrays) {
        *array = converted(array.clone(), [&types, &wide], widen);
    }
    flat
}

/// The inverse of [`widened`], for arrays that have the types and the `Vec` lengths of `model`.
#[track_caller]
fn narrowed<A: Arrays>(model: &Flat, mut arrays: Vec<Arc<Lazy>>) -> A {
    for (Kind { types, wide, .. }, array) in model.kinds::<A>().into_iter().zip(&mut arrays) {
        *array = converted(array.clone(), [&wide, &types], narrow);
    }
    Flat { arrays, lengths: model.lengths.clone() }.into_arrays()
}

/// Widens some derivatives. Unless their `Vec`s have the lengths of those in `model`, it gives invalid
/// arrays.
#[track_caller]
fn widened_like<A: Arrays>(scope: Scope, model: &Flat, derivatives: A, what: &str) -> Vec<Arc<Lazy>> {
    let Flat { arrays, lengths } = widened(derivatives);
    if lengths == model.lengths {
        return arrays;
    }
    vec![
        scope.refused(format!("the {what} of `Vec`s of {:?} arrays are `Vec`s of {lengths:?}", model.lengths));
        model.arrays.len()
    ]
}
