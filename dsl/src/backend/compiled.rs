//! Compiled functions and their plans.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use accfuse_runtime::{Call, Executable, Input, Runtime};

use crate::acc::flatten::{Captured, Flattener};
use crate::acc::lazy::Lazy;
use crate::{Args, Arrays, Error, Result};

/// A function from the arrays `A` to the arrays `R`, compiled by [`Backend::run1`](crate::Backend::run1).
///
/// It takes arrays of any size, and any number of threads may call it at once.
pub struct Compiled<A, R> {
    program: Arc<Program>,
    marker: PhantomData<fn(A) -> R>,
}

struct Program {
    executable: Box<dyn Executable>,
    captured: Captured,
}

impl<A: Arrays, R: Arrays> Compiled<A, R> {
    #[track_caller]
    pub(super) fn new(runtime: &Arc<dyn Runtime>, f: impl FnOnce(A) -> R) -> Result<Self> {
        let caller = Location::caller();
        let (mut flattener, mut results) = (Flattener::new(caller), Vec::new());
        let mut parameter =
            |types: &[_], rank| Lazy::new("argument", caller, rank, flattener.parameter(types, rank), []);
        R::push_results(f(A::build(&mut parameter)), &mut results);
        let (graph, captured) = flattener.finish(&results).map_err(Error)?;
        drop(results);
        let executable = runtime.clone().prepare(graph).map_err(Error)?;
        Ok(Self { program: Arc::new(Program { executable, captured }), marker: PhantomData })
    }

    /// Runs the function; [`Args`] lists what it takes. A GPU may still be at work when this
    /// returns: reading a result waits for it. The call itself waits only if a kernel may fault, or
    /// the program needs a value on the host.
    ///
    /// # Errors
    /// Shapes that do not fit, a fault such as an index out of bounds, or a lack of memory.
    pub fn call(&self, args: impl Args<A>) -> Result<R::Values> {
        let Program { executable, captured } = &*self.program;
        let mut call = Call::default();
        args.push_arguments(&mut call)?;
        call.scalars.extend_from_slice(&captured.scalars);
        call.columns.extend(captured.columns.iter().map(|column| Input::Shared(Cow::Borrowed(column))));
        let mut outputs = executable.call(&mut call).map_err(Error)?;
        Ok(R::take_values(&mut outputs.extents.iter().copied(), &mut outputs.columns.drain(..)))
    }

    /// How the function is fused. The interpreter fuses nothing, and gives the plan of the CPU.
    pub fn plan(&self) -> Plan {
        let executable = &self.program.executable;
        Plan { steps: executable.plan(), emitters: executable.emitters() }
    }

    /// The code of each kernel: assembly on the CPU, and WGSL on a GPU. The text is for people, and
    /// may change. The interpreter has no code, so there this is `Unsupported`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let square = Backend::cpu()?.run1(|xs: Acc<f32>| xs.map(|x| x * x))?;
    /// assert!(square.assembly()?.contains("mul"));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    pub fn assembly(&self) -> Result<String> {
        self.program.executable.assembly().map_err(Error)
    }
}

impl<A, R> Clone for Compiled<A, R> {
    fn clone(&self) -> Self {
        Self { program: self.program.clone(), marker: PhantomData }
    }
}

impl<A, R> fmt::Debug for Compiled<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Compiled").finish_non_exhaustive()
    }
}

/// The steps of a compiled function.
///
/// `{}` prints the kernels, each with its emitter and lanes, the operations fused into it, and the
/// buffers that it reads and writes; `{:#}` adds their code. The text is for people, and may change.
#[derive(Clone)]
pub struct Plan {
    steps: Arc<accfuse_compiler::plan::Plan>,
    emitters: Vec<String>,
}

impl Plan {
    /// The number of passes over data. A fold is one, however many launches a backend makes of it,
    /// and so is a scan or a filter. The body of a loop counts once, and a branch as its longer arm.
    pub fn kernel_count(&self) -> usize {
        self.steps.kernel_count()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.steps.print(f, &self.emitters)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
