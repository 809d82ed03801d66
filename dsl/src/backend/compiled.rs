//! Compiled functions.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use accfuse_runtime::{Call, Input, Outputs};

use super::Arguments;
use super::arrays::Values;
use super::auto::Placed;
use super::program::UntypedProgram;
use crate::{Args, Arrays, Backend, Error, Plan, Profile, Result};

/// A function from the arrays `A` to the arrays `R`, compiled by [`Backend::run1`](crate::Backend::run1).
///
/// It takes arrays of any size, and any number of threads may call it at once.
pub struct Compiled<A, R> {
    placed: Arc<Placed>,
    marker: PhantomData<fn(A) -> R>,
}

impl<A: Arrays, R: Arrays> Compiled<A, R> {
    #[track_caller]
    pub(super) fn new(
        backend: &Backend,
        trace: impl FnOnce() -> Result<Arc<UntypedProgram>>,
    ) -> Result<Self> {
        let caller = Location::caller();
        let _span = tracing::info_span!(target: "accfuse", "compile", backend = backend.name(), at = %caller)
            .entered();
        let traced = trace()?;
        let placed = Placed::new(backend, traced.clone()).map_err(|error| traced.locate(error))?;
        Ok(Self { placed: placed.into(), marker: PhantomData })
    }

    /// Runs the function; [`Args`] lists what it takes. A GPU may still be at work when this
    /// returns: reading a result waits for it. The call itself waits only if a kernel may fault, the
    /// program needs a value on the host, or a kernel is so long that it has to run in time slices.
    ///
    /// # Errors
    /// Shapes that do not fit, a fault such as an index out of bounds, or a lack of memory.
    pub fn call(&self, args: impl Args<A>) -> Result<R::Values> {
        let call = &mut self.arguments(args)?;
        let mut outputs = self
            .placed
            .run(call, |executable, call| executable.call(call))
            .map_err(|error| self.placed.traced.locate(error))?;
        Ok(self.results(&mut outputs))
    }

    #[inline]
    fn arguments<'a>(&'a self, args: impl Args<A> + 'a) -> Result<Call<'a>> {
        let mut arguments = Arguments { call: Call::default(), lengths: &self.placed.traced.lengths[0] };
        args.push_arguments(&mut arguments)?;
        let (mut call, captured) = (arguments.call, &self.placed.traced.captured);
        call.scalars.extend_from_slice(&captured.scalars);
        call.columns.extend(captured.columns.iter().map(|column| Input::Shared(Cow::Borrowed(column))));
        Ok(call)
    }

    #[inline]
    fn results(&self, Outputs { extents, columns }: &mut Outputs) -> R::Values {
        R::take_values(&mut Values {
            extents,
            columns: columns.drain(..),
            lengths: &self.placed.traced.lengths[1],
        })
    }

    /// A [`call`](Self::call) that waits for each kernel, and says what each took.
    ///
    /// A first call may also compile a transform or a variant, or move an `Array` to a GPU, which
    /// counts as the time of the kernel that needs it. So first call it with the same shapes.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let widen = Backend::cpu()?.run1(|xs: Acc<u8>| xs.map(|x| x.cast::<u32>()))?;
    /// let (wide, profile) = widen.profile(&vec![7; 1000])?;
    /// assert_eq!(wide.len(), 1000);
    /// assert_eq!((profile.kernels()[0].bytes_read, profile.kernels()[0].bytes_written), (1000, 4000));
    /// println!("{profile}");
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `call`, and `Unsupported` on the interpreter, which has no kernels, and on a cluster.
    pub fn profile(&self, args: impl Args<A>) -> Result<(R::Values, Profile)> {
        let outcome = self.placed.run(&mut self.arguments(args)?, |executable, call| {
            executable
                .profile(call)
                .map(|(outputs, costs)| (outputs, Profile::new(&executable.plan(), &costs)))
        });
        let (mut outputs, profile) = outcome.map_err(|error| self.placed.traced.locate(error))?;
        Ok((self.results(&mut outputs), profile))
    }

    /// The function as it was traced, before any fusion: each operation with its line and its
    /// closures. The text is for people, and may change.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let total = Backend::interpreter().run1(|xs: Acc<u32>| xs.map(|x| x * x).sum())?;
    /// assert!(total.graph().contains("// sum at"));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    pub fn graph(&self) -> String {
        accfuse_runtime::on_large_stack_if_possible(|| self.placed.traced.graph.to_string())
    }

    /// How the function is fused. The interpreter fuses nothing, and gives the plan of the CPU.
    ///
    /// With [`Backend::auto`] it also says where the function runs and why. If that depends on the
    /// arguments, it is the plan of the latest call.
    pub fn plan(&self) -> Plan {
        self.placed.plan()
    }

    /// The code of each kernel: assembly on the CPU, and WGSL on a GPU. Where calls have compiled
    /// variants, it shows the latest. The text is for people, and may change. The interpreter has no
    /// code, so there this is `Unsupported`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let square = Backend::cpu()?.run1(|xs: Acc<f32>| xs.map(|x| x * x))?;
    /// assert!(square.assembly()?.contains("mul"));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    pub fn assembly(&self) -> Result<String> {
        self.placed.assembly().map_err(Error)
    }
}

impl<A, R> Clone for Compiled<A, R> {
    fn clone(&self) -> Self {
        Self { placed: self.placed.clone(), marker: PhantomData }
    }
}

impl<A, R> fmt::Debug for Compiled<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Compiled").finish_non_exhaustive()
    }
}
