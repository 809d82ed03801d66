//! Traced functions, before any backend has them.

use std::fmt;
use std::iter::repeat;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use accfuse_compiler::graph::{Graph, Signature};
use accfuse_runtime::{Executable, Runtime, machine_memory, on_large_stack_if_possible};

use super::arrays::{Flat, Kind};
use crate::acc::flatten::{Captured, Flattener};
use crate::acc::lazy::Lazy;
use crate::{Arrays, Error, ErrorKind, Result};

/// A traced function from the arrays `A` to the arrays `R`, which any backend can [compile](crate::Backend::compile).
///
/// It holds the arrays and the values that the function captured. With the feature `serde` it can be saved, and
/// loaded by a program that does not have the function's code.
///
/// ```
/// # use accfuse::{Program, prelude::*};
/// let program = Program::trace(|xs: Acc<i32>| xs.map(|x| x * x).sum())?;
/// for backend in [Backend::interpreter(), Backend::auto()?] {
///     assert_eq!(backend.compile(&program)?.call(&[3, 4])?.value()?, 25);
/// }
/// # Ok::<(), accfuse::Error>(())
/// ```
pub struct Program<A, R> {
    pub(crate) traced: Arc<UntypedProgram>,
    marker: PhantomData<fn(A) -> R>,
}

/// A program without its types.
pub(crate) struct UntypedProgram {
    pub graph: Graph,
    pub signature: Signature,
    pub captured: Captured,
    /// The lengths of the `Vec`s among its parameters, and of those among its results.
    pub lengths: [Vec<usize>; 2],
}

impl<A: Arrays, R: Arrays> Program<A, R> {
    /// Calls `f` once on symbolic arrays, as [`Backend::run1`](crate::Backend::run1) does.
    ///
    /// No backend is known yet, so the gradient of a loop plans its checkpoints for the memory of this machine.
    ///
    /// # Errors
    /// `InvalidProgram` for a mistake in the graph.
    #[track_caller]
    pub fn trace(f: impl FnOnce(A) -> R) -> Result<Self> {
        Self::trace_with_lengths(&[], f)
    }

    /// [`trace`](Self::trace) for a function that takes `Vec`s of arrays. `lengths` has the length of each,
    /// as in [`Backend::run1_with_lengths`](crate::Backend::run1_with_lengths).
    ///
    /// # Errors
    /// `InvalidProgram` for a mistake in the graph, or unless there is one length for each `Vec`.
    #[track_caller]
    pub fn trace_with_lengths(lengths: &[usize], f: impl FnOnce(A) -> R) -> Result<Self> {
        UntypedProgram::new(Location::caller(), machine_memory(), lengths, f).map(Self::of)
    }

    pub(crate) fn of(traced: Arc<UntypedProgram>) -> Self {
        Self { traced, marker: PhantomData }
    }
}

impl UntypedProgram {
    /// `memory_budget` decides how much a gradient keeps of the steps of a loop.
    pub(super) fn new<A: Arrays, R: Arrays>(
        caller: &'static Location<'static>,
        memory_budget: u64,
        lengths: &[usize],
        f: impl FnOnce(A) -> R,
    ) -> Result<Arc<Self>> {
        let (mut flattener, mut wanted) = (Flattener::new(caller, memory_budget), 0);
        let mut parameter =
            |Kind { types, rank, .. }| Lazy::new("argument", caller, flattener.parameter(&types, rank), []);
        let parameters =
            A::build(&mut parameter, &mut lengths.iter().copied().chain(repeat(0)).inspect(|_| wanted += 1));
        if wanted != lengths.len() {
            let message = format!(
                "the function takes {wanted} `Vec`s of arrays, and has {} lengths for them: `run1_with_lengths` takes one for each",
                lengths.len()
            );
            return Err(Error::new(ErrorKind::InvalidProgram, message).at(caller));
        }
        let results = Flat::of(f(parameters));
        let (graph, signature, captured) = flattener.finish(&results.arrays).map_err(Error)?;
        Ok(Arc::new(Self { graph, signature, captured, lengths: [lengths.to_vec(), results.lengths] }))
    }

    pub(super) fn prepare(
        &self,
        runtime: &Arc<dyn Runtime>,
    ) -> accfuse_compiler::Result<Box<dyn Executable>> {
        runtime.clone().prepare_function(self.graph.clone(), &self.signature, &self.captured.columns)
    }

    /// Gives an error its `Location` back. One from a cached plan or from another process has only the text
    /// of its line.
    #[cold]
    pub(super) fn locate(&self, error: accfuse_compiler::Error) -> Error {
        Error(error.among(|| on_large_stack_if_possible(|| self.graph.lines())))
    }
}

impl<A, R> Clone for Program<A, R> {
    fn clone(&self) -> Self {
        Self { traced: self.traced.clone(), marker: PhantomData }
    }
}

impl<A, R> fmt::Debug for Program<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Program").finish_non_exhaustive()
    }
}
