//! Where programs run.

pub(crate) mod args;
mod arrays;
mod auto;
mod builder;
mod compiled;
pub(crate) mod program;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use accfuse_runtime::{Counter, Counters, Runtime};

pub use args::{Args, Arguments};
pub use arrays::{Arrays, Flat, Kind, Values};
pub use builder::{BackendBuilder, InstructionSet};
pub use compiled::Compiled;
pub use program::Program;

use crate::Result;
use auto::Auto;
use program::UntypedProgram;

/// The interpreter, the CPU or a GPU.
///
/// It owns its threads or device, its pool of buffers and its cache of kernels, and clones share
/// them. Make one and keep it.
#[derive(Clone)]
pub struct Backend(
    /// Where programs run by preference.
    pub(crate) Arc<dyn Runtime>,
    /// Present if the user left the choice to [`Backend::auto`].
    Option<Arc<Auto>>,
);

/// Running totals of what a [`Backend`] and its clones have done.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Kernels turned into machine code or shaders. One that is found in a cache, in memory or on disk, does not count.
    pub kernels_compiled: u64,
    /// Kernels started. A long fold or an array in several pieces takes more than one.
    pub kernels_launched: u64,
    /// Bytes of arrays copied to a GPU.
    pub bytes_uploaded: u64,
    /// Bytes of arrays copied back from a GPU.
    pub bytes_downloaded: u64,
    /// Batches of commands handed to a GPU's queue.
    pub submissions: u64,
    /// Buffers and bind groups made on a GPU. One that is reused does not count.
    pub gpu_allocations: u64,
}

impl Backend {
    /// A backend that the user asked for by name, and so never hands its work to another.
    fn named(runtime: Arc<dyn Runtime>) -> Self {
        Self(runtime, None)
    }

    /// Not part of the API. A backend that another crate of the project has made.
    #[doc(hidden)]
    pub fn __from_runtime(runtime: Arc<dyn Runtime>) -> Self {
        Self::named(runtime)
    }

    /// Not part of the API. Where its programs run by preference.
    #[doc(hidden)]
    pub fn __runtime(&self) -> &Arc<dyn Runtime> {
        &self.0
    }

    /// The reference: it evaluates the graph as written, element by element. It is slow.
    pub fn interpreter() -> Self {
        Self::builder().interpreter()
    }

    /// Native code on every core.
    ///
    /// # Errors
    /// `NoDevice` if the feature `cpu` is off, or there is no code generator for this processor.
    pub fn cpu() -> Result<Self> {
        Self::builder().cpu()
    }

    /// The best adapter that wgpu finds, which may be a software driver.
    ///
    /// # Errors
    /// `NoDevice`, saying what to install, if there is none or the feature `gpu` is off.
    pub fn gpu() -> Result<Self> {
        Self::builder().gpu()
    }

    /// A hardware GPU if there is one, else the CPU. It passes over a GPU whose shaders only FXC,
    /// Direct3D's old and slow compiler, would compile.
    ///
    /// A program or a call that the GPU refuses as `Unsupported`, such as one with an `f64` on a Mac,
    /// runs on the CPU instead. Arrays move between the two as needed, and [`Compiled::plan`] says
    /// where a program runs and why.
    ///
    /// The environment variable `ACCFUSE_BACKEND` overrides all that with `interpreter`, `cpu` or
    /// `gpu`. The backend that it names runs everything, or refuses.
    ///
    /// # Errors
    /// `NoDevice` if the variable holds another word. Else those of the backend that is chosen.
    pub fn auto() -> Result<Self> {
        Self::builder().auto()
    }

    /// Settings for a backend: threads, adapter, memory and more.
    pub fn builder() -> BackendBuilder {
        BackendBuilder::default()
    }

    /// `interpreter`, `cpu` or `gpu`, with details after it. [`Plan::backend`](crate::Plan::backend)
    /// tells where [`auto`](Self::auto) has put one program.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        let runtimes = [Some(&self.0), self.1.as_ref().and_then(|auto| auto.opened_cpu())];
        let total = |counter: fn(&Counters) -> &Counter| {
            runtimes.iter().flatten().map(|runtime| counter(runtime.counters()).get()).sum()
        };
        Stats {
            kernels_compiled: total(|counters| &counters.kernels_compiled),
            kernels_launched: total(|counters| &counters.kernels_launched),
            bytes_uploaded: total(|counters| &counters.bytes_uploaded),
            bytes_downloaded: total(|counters| &counters.bytes_downloaded),
            submissions: total(|counters| &counters.submissions),
            gpu_allocations: total(|counters| &counters.gpu_allocations),
        }
    }

    /// Computes an [`Acc`](crate::Acc), or a tuple of them. A graph of the same structure with
    /// other data or sizes is planned again, but reuses the kernels.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = sequence::<u32>(5);
    /// let (least, total) = Backend::auto()?.run((x.minimum(), x.sum()))?;
    /// assert_eq!((least.value()?, total.value()?), (0, 10));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`run1`](Self::run1) and of [`Compiled::call`].
    #[track_caller]
    pub fn run<R: Arrays>(&self, graph: R) -> Result<R::Values> {
        self.run1(|()| graph)?.call(())
    }

    /// Compiles a function of arrays, to be called many times.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let dot = Backend::auto()?.run1(|(x, y): (Acc<i32>, Acc<i32>)| (x * y).sum())?;
    /// assert_eq!(dot.call((&vec![1, 2], &vec![3, 4]))?.value()?, 11);
    /// assert_eq!(dot.call((&vec![5], &vec![6]))?.value()?, 30);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// `InvalidProgram` for a mistake in the graph, `Unsupported` if this backend cannot run it.
    #[track_caller]
    pub fn run1<A: Arrays, R: Arrays>(&self, f: impl FnOnce(A) -> R) -> Result<Compiled<A, R>> {
        self.run1_with_lengths(&[], f)
    }

    /// [`run1`](Self::run1) for a function that takes `Vec`s of arrays. `lengths` has the length of each
    /// `Vec`, in the order of the parameters. A call with another length is a `ShapeMismatch`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let layers = vec![Array::from(vec![1, 2]), Array::from(vec![3])];
    /// let sums = Backend::auto()?.run1_with_lengths(&[layers.len()], |layers: Vec<Acc<i32>>| {
    ///     Vec::from_iter(layers.iter().map(Acc::sum))
    /// })?;
    /// assert_eq!(sums.call(&layers)?[0].value()?, 3);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `run1`, and `InvalidProgram` unless there is one length for each `Vec`.
    #[track_caller]
    pub fn run1_with_lengths<A: Arrays, R: Arrays>(
        &self,
        lengths: &[usize],
        f: impl FnOnce(A) -> R,
    ) -> Result<Compiled<A, R>> {
        let caller = Location::caller();
        Compiled::new(self, || UntypedProgram::new(caller, self.0.memory_budget(), lengths, f))
    }

    /// Compiles a [`Program`] that was traced earlier, or loaded.
    ///
    /// # Errors
    /// `Unsupported` if this backend cannot run it.
    #[track_caller]
    pub fn compile<A: Arrays, R: Arrays>(&self, program: &Program<A, R>) -> Result<Compiled<A, R>> {
        Compiled::new(self, || Ok(program.traced.clone()))
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Backend").field(&self.name()).finish()
    }
}
