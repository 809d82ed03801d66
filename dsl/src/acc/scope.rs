//! The bodies of loops, branches and functions of rows, while they are built.
//!
//! A body is what its closure builds. The closures being run form a stack on their thread, and
//! each node notes the innermost.

use std::cell::RefCell;
use std::panic::Location;
use std::sync::Arc;

use accfuse_compiler::Error;
use accfuse_compiler::graph::{Flow, MAX_CONTROL_NESTING};

use super::lazy::{Bodies, Function, Lazy, Mode, Operation};
use super::nest::frontier;
use crate::backend::Flat;
use crate::exp::trace::fresh_identity;
use crate::{Arrays, ErrorKind, Scalar};

thread_local! {
    static SCOPES: RefCell<Vec<Scope>> = const { RefCell::new(Vec::new()) };
}

/// An operation whose bodies are being built.
#[derive(Clone, Copy)]
pub(crate) struct Scope {
    pub identity: u64,
    name: &'static str,
    location: &'static Location<'static>,
    /// Whether the bodies are the library's. Their nodes then blame the user's line.
    is_hidden: bool,
    /// Whether it is, or is inside, a function that is differentiated.
    is_differentiated: bool,
}

impl Scope {
    /// The scope of an operation whose bodies the user has written.
    #[track_caller]
    pub fn new(name: &'static str) -> Self {
        Self {
            identity: fresh_identity(),
            name,
            location: Scope::of(Location::caller()).1,
            is_hidden: false,
            is_differentiated: Self::is_differentiating(),
        }
    }

    /// The scope of an operation whose bodies the library has written.
    #[track_caller]
    pub fn hidden(name: &'static str) -> Self {
        Self { is_hidden: true, ..Self::new(name) }
    }

    /// The scope of a function that is differentiated.
    #[track_caller]
    pub fn differentiated(name: &'static str) -> Self {
        Self { is_differentiated: true, ..Self::new(name) }
    }

    /// Whether the nodes that are built now may be differentiated, since they are inside such a function.
    pub fn is_differentiating() -> bool {
        SCOPES.with_borrow(|scopes| scopes.last().is_some_and(|scope| scope.is_differentiated))
    }

    /// The identity of the innermost scope, or 0, and the line that a node of `caller` is to blame.
    pub fn of(caller: &'static Location<'static>) -> (u64, &'static Location<'static>) {
        let innermost = SCOPES.with_borrow(|scopes| scopes.last().copied());
        innermost.map_or((0, caller), |scope| {
            (scope.identity, if scope.is_hidden { scope.location } else { caller })
        })
    }

    /// [`array_while`](super::array_while).
    pub fn repeat<S: Arrays>(
        self,
        start: S,
        test: impl FnOnce(&S) -> Scalar<bool>,
        step: impl FnOnce(S) -> S,
    ) -> S {
        let start = Flat::of(start);
        let bodies = self.within(|| {
            let state = self.parameters(&start.lengths);
            [Flat::of(test(&state)), Flat::of(step(state))]
        });
        self.control(Flow::Loop, start, bodies).into_arrays()
    }

    /// [`array_cond`](super::array_cond). In a [`Flow::Fallback`], `no` is compiled only once it is needed.
    pub fn branch<R: Arrays>(
        self,
        flow: Flow,
        test: &Scalar<bool>,
        yes: impl FnOnce() -> R,
        no: impl FnOnce() -> R,
    ) -> R {
        self.control(flow, Flat::of(test.clone()), self.within(|| [Flat::of(yes()), Flat::of(no())]))
            .into_arrays()
    }

    /// A branch between two algorithms of the library. `rare` is compiled only once it is needed.
    pub fn usually<R: Arrays>(
        self,
        test: &Scalar<bool>,
        usual: impl FnOnce() -> R,
        rare: impl FnOnce() -> R,
    ) -> R {
        self.branch(Flow::Fallback, test, usual, rare)
    }

    /// One of the arrays that the bodies are given.
    pub fn parameter(self, index: usize) -> Arc<Lazy> {
        Lazy::new("state", self.location, Operation::Parameter { function: self.identity, index }, [])
    }

    /// The first parameters as an `A`, whose `Vec`s have these lengths.
    pub fn parameters<A: Arrays>(self, lengths: &[usize]) -> A {
        let mut indices = 0..;
        A::build(
            &mut |_| self.parameter(indices.next().expect("they do not end")),
            &mut lengths.iter().copied(),
        )
    }

    /// Runs `build` inside this scope.
    pub fn within<R>(self, build: impl FnOnce() -> R) -> R {
        /// Leaves the scope even if a closure panics.
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                SCOPES.with_borrow_mut(Vec::pop);
            }
        }

        SCOPES.with_borrow_mut(|scopes| scopes.push(self));
        let _leave = Leave;
        build()
    }

    /// The results of a loop from a state, or of a branch on a test.
    pub fn control(self, flow: Flow, given: Flat, [first, second]: [Flat; 2]) -> Flat {
        let (identity, model) = (self.identity, if flow == Flow::Loop { &given } else { &first });
        let (count, lengths) = (model.arrays.len(), model.lengths.clone());
        let results = if second.lengths == lengths {
            let inside = Vec::from_iter(first.arrays.iter().chain(&second.arrays).cloned());
            let bodies =
                Bodies { flow, identity, given: given.arrays.len(), results: [first.arrays, second.arrays] };
            self.results(Operation::Control(bodies.into()), given.arrays, &inside, count)
        } else {
            let message = format!(
                "`{}` has `Vec`s of {lengths:?} arrays in one place, and of {:?} in another",
                self.name, second.lengths
            );
            vec![self.refused(message); count]
        };
        Flat { arrays: results, lengths }
    }

    /// The results of an operation on a function, which gives `results` for some arrays.
    pub fn function(
        self,
        operation: fn(Box<Function>) -> Operation,
        given: Vec<Arc<Lazy>>,
        results: &[Arc<Lazy>],
    ) -> Vec<Arc<Lazy>> {
        let function = Function { identity: self.identity, given: given.len(), results: results.to_vec() };
        self.results(operation(function.into()), given, results, results.len())
    }

    /// The `count` results of differentiating a function, which gives `results` for the arrays `given`.
    /// `seeds` are the tangents of those arrays, or the cotangents of the results.
    pub fn derivative(
        self,
        mode: Mode,
        [given, seeds]: [&[Arc<Lazy>]; 2],
        results: &[Arc<Lazy>],
        count: usize,
    ) -> Vec<Arc<Lazy>> {
        let function = Function { identity: self.identity, given: given.len(), results: results.to_vec() };
        self.results(Operation::Derivative(function.into(), mode), [given, seeds].concat(), results, count)
    }

    /// An array that makes its program `InvalidProgram`.
    pub fn refused(self, message: String) -> Arc<Lazy> {
        let error = Error::new(ErrorKind::InvalidProgram, message).at(self.location);
        Lazy::new(self.name, self.location, Operation::Invalid(error), [])
    }

    /// Makes the node of the operation, and gives its `count` results. Its inputs are `inputs`, and then the
    /// arrays that its bodies use but did not build. Captured data are always inputs, even if they were
    /// captured inside a body.
    fn results(
        self,
        operation: Operation,
        mut inputs: Vec<Arc<Lazy>>,
        inside: &[Arc<Lazy>],
        count: usize,
    ) -> Vec<Arc<Lazy>> {
        if SCOPES.with_borrow(Vec::len) >= MAX_CONTROL_NESTING && !self.is_hidden {
            return vec![
                self.refused(format!(
                    "loops, branches and `vmap`s over arrays nest more than {MAX_CONTROL_NESTING} deep"
                ));
                count
            ];
        }
        inputs.extend(frontier(inside, |lazy| {
            lazy.scope == self.identity
                && !matches!(
                    lazy.operation,
                    Operation::Data { .. } | Operation::Host { .. } | Operation::Variable(_)
                )
        }));
        let all = Lazy::new(self.name, self.location, operation, inputs);
        (0..count)
            .map(|index| Lazy::new(self.name, self.location, Operation::Result(index), [all.clone()]))
            .collect()
    }
}
