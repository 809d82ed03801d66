//! Loops and branches over whole arrays.
//!
//! A body is what its closure builds. The closures being run form a stack on their thread, and
//! each node notes the innermost.

use std::cell::RefCell;
use std::panic::Location;
use std::sync::Arc;

use accfuse_compiler::Error;
use accfuse_compiler::graph::{Flow, MAX_CONTROL_NESTING};
use rustc_hash::FxHashSet;

use super::lazy::{Bodies, Lazy, Operation};
use crate::exp::trace::fresh_identity;
use crate::{Arrays, ErrorKind, Scalar};

thread_local! {
    static SCOPES: RefCell<Vec<Scope>> = const { RefCell::new(Vec::new()) };
}

/// A loop or a branch whose bodies are being built.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub identity: u64,
    name: &'static str,
    location: &'static Location<'static>,
    /// Whether the bodies are the library's. Their nodes then blame the user's line.
    is_hidden: bool,
}

/// The arrays of each body.
type Results = [Vec<Arc<Lazy>>; 2];

impl Scope {
    #[track_caller]
    fn new(name: &'static str, is_hidden: bool) -> Self {
        Self { identity: fresh_identity(), name, location: Scope::of(Location::caller()).1, is_hidden }
    }

    /// One for an operation of the library.
    #[track_caller]
    pub fn hidden(name: &'static str) -> Self {
        Self::new(name, true)
    }

    /// The identity of the innermost scope, or 0, and the line that a node of `caller` is to blame.
    pub fn of(caller: &'static Location<'static>) -> (u64, &'static Location<'static>) {
        let innermost = SCOPES.with_borrow(|scopes| scopes.last().copied());
        innermost.map_or((0, caller), |scope| {
            (scope.identity, if scope.is_hidden { scope.location } else { caller })
        })
    }

    /// [`array_while`].
    pub fn repeat<S: Arrays>(
        self,
        start: S,
        test: impl FnOnce(&S) -> Scalar<bool>,
        step: impl FnOnce(S) -> S,
    ) -> S {
        self.control(Flow::Loop, lazies(start), || {
            let mut indices = 0..;
            let state = S::build(&mut |_, _| {
                let index = indices.next().expect("they do not end");
                Lazy::new("state", self.location, Operation::Parameter { function: self.identity, index }, [])
            });
            [lazies(test(&state)), lazies(step(state))]
        })
    }

    /// [`array_cond`], where `rare` is compiled only once it is needed.
    pub fn usually<R: Arrays>(
        self,
        test: &Scalar<bool>,
        usual: impl FnOnce() -> R,
        rare: impl FnOnce() -> R,
    ) -> R {
        self.control(Flow::Fallback, lazies(test.clone()), || [lazies(usual()), lazies(rare())])
    }

    fn control<R: Arrays>(
        self,
        flow: Flow,
        mut inputs: Vec<Arc<Lazy>>,
        build: impl FnOnce() -> Results,
    ) -> R {
        let given = inputs.len();
        let operation = self.within(build).map_or_else(Operation::Invalid, |results| {
            inputs.extend(self.outside(&results));
            Operation::Control(Box::new(Bodies { flow, identity: self.identity, given, results }))
        });
        let (control, mut indices) = (Lazy::new(self.name, self.location, operation, inputs), 0..);
        R::build(&mut |_, _| {
            let operation = Operation::Result(indices.next().expect("they do not end"));
            Lazy::new(self.name, self.location, operation, [control.clone()])
        })
    }

    fn within(self, build: impl FnOnce() -> Results) -> accfuse_compiler::Result<Results> {
        /// Leaves the scope even if a closure panics.
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                SCOPES.with_borrow_mut(Vec::pop);
            }
        }

        if SCOPES.with_borrow(Vec::len) >= MAX_CONTROL_NESTING && !self.is_hidden {
            let message = format!("`array_while` and `array_cond` nest more than {MAX_CONTROL_NESTING} deep");
            return Err(Error::new(ErrorKind::InvalidProgram, message).at(self.location));
        }
        SCOPES.with_borrow_mut(|scopes| scopes.push(self));
        let _leave = Leave;
        Ok(build())
    }

    /// The arrays that the bodies use and did not build. Data is passed in, wherever it was taken.
    fn outside(self, results: &Results) -> Vec<Arc<Lazy>> {
        let (mut stack, mut seen, mut found) =
            (Vec::from_iter(results.iter().flatten()), FxHashSet::default(), Vec::new());
        while let Some(lazy) = stack.pop() {
            let is_inside = lazy.scope == self.identity
                && !matches!(lazy.operation, Operation::Data { .. } | Operation::Host { .. });
            match seen.insert(Arc::as_ptr(lazy)) {
                true if is_inside => stack.extend(lazy.dependencies()),
                true => found.push(lazy.clone()),
                false => {}
            }
        }
        found
    }
}

fn lazies<R: Arrays>(arrays: R) -> Vec<Arc<Lazy>> {
    let mut lazies = Vec::new();
    R::push_results(arrays, &mut lazies);
    lazies
}

/// Applies `step` to a state, beginning with `start`, for as long as `test` holds of it.
///
/// The state is an array or a tuple of them, and their shapes may change from step to step. Both
/// closures run once, and what they build is compiled once. It is computed at every step, so build
/// outside whatever stays the same. Scalars in the state pass through the host.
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
    Scope::new("array_while", false).repeat(start, test, step)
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
    Scope::new("array_cond", false)
        .control(Flow::Branch, lazies(test.clone()), || [lazies(yes()), lazies(no())])
}
