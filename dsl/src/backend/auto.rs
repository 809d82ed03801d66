//! Places each program of [`Backend::auto`]: on the GPU, or on the CPU if the GPU refuses it.
//!
//! A GPU refuses some programs when they are compiled, and others only for some sizes or data. So
//! every call tries the GPU first. The same arguments then always run in the same place, and give
//! the same bits.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use accfuse_compiler::{Error, ErrorKind, Result};
use accfuse_runtime::{Call, Executable, Input, Runtime};

use super::program::UntypedProgram;
use super::{Backend, BackendBuilder};
use crate::Plan;

/// What `auto` has chosen.
pub(super) enum Auto {
    /// No GPU is worth using, for this reason.
    Cpu { reason: String },
    /// A GPU. The CPU opens when it is first needed, so most users never start its threads.
    #[cfg_attr(not(feature = "gpu"), expect(dead_code))]
    Gpu { settings: Box<BackendBuilder>, cpu: OnceLock<Arc<dyn Runtime>> },
}

impl Auto {
    #[cfg(feature = "gpu")]
    pub fn gpu(settings: BackendBuilder) -> Arc<Self> {
        Arc::new(Self::Gpu { settings: settings.into(), cpu: OnceLock::new() })
    }

    /// The CPU behind a GPU, if any program has needed it.
    pub fn opened_cpu(&self) -> Option<&Arc<dyn Runtime>> {
        match self {
            Auto::Cpu { .. } => None,
            Auto::Gpu { cpu, .. } => cpu.get(),
        }
    }
}

/// A program, compiled for the backends that have run it.
pub(super) struct Placed {
    pub traced: Arc<UntypedProgram>,
    backend: Backend,
    /// Its code on the backend's preferred device, or the reason why that refused to compile it.
    preferred: Result<Box<dyn Executable>>,
    /// Its code on the CPU that stands in for a GPU, and the name of that CPU.
    fallback: OnceLock<(Box<dyn Executable>, String)>,
    /// Why the latest call went to the CPU, if it did.
    refusal: Mutex<Option<Error>>,
}

impl Placed {
    pub fn new(backend: &Backend, traced: Arc<UntypedProgram>) -> Result<Self> {
        let preferred = traced.prepare(&backend.0);
        let refusal = Mutex::new(preferred.as_ref().err().cloned());
        let placed = Self { traced, backend: backend.clone(), preferred, fallback: OnceLock::new(), refusal };
        if let Err(error) = &placed.preferred {
            placed.fall_back(error)?;
        }
        Ok(placed)
    }

    /// Calls the program by means of `run`, and again on the CPU if the GPU refuses.
    #[inline]
    pub fn run<T>(
        &self,
        call: &mut Call,
        run: impl Fn(&dyn Executable, &mut Call) -> Result<T>,
    ) -> Result<T> {
        match (&self.preferred, self.backend.1.as_deref()) {
            (Ok(gpu), Some(Auto::Gpu { .. })) => self.try_gpu(&**gpu, call, &run),
            (Ok(only), _) => run(&**only, call),
            (Err(refusal), _) => run(self.fall_back(refusal)?, call),
        }
    }

    fn try_gpu<T>(
        &self,
        gpu: &dyn Executable,
        call: &mut Call,
        run: &dyn Fn(&dyn Executable, &mut Call) -> Result<T>,
    ) -> Result<T> {
        // The GPU only borrows the arguments. If it overwrote one and then refused a later kernel,
        // the CPU would have nothing to start from.
        let columns = call.columns.iter().map(Input::reborrow).collect();
        let outcome = run(gpu, &mut Call { scalars: call.scalars.clone(), columns });
        let is_donated = |input: &Input| matches!(input, Input::Shared(Cow::Owned(_)));
        match outcome {
            Err(refusal) if refusal.kind() == ErrorKind::Unsupported => {
                let cpu = self.fall_back(&refusal)?;
                *self.refusal() = Some(refusal);
                run(cpu, call)
            }
            outcome => {
                *self.refusal() = None;
                match outcome {
                    // Try again with the arguments donated, since updates in place need less memory.
                    Err(error)
                        if error.kind() == ErrorKind::OutOfMemory && call.columns.iter().any(is_donated) =>
                    {
                        run(gpu, call)
                    }
                    outcome => outcome,
                }
            }
        }
    }

    /// The program on the CPU, if `error` is a GPU's refusal and a CPU may step in. Else `error` itself.
    fn fall_back(&self, error: &Error) -> Result<&dyn Executable> {
        let (Some(Auto::Gpu { settings, cpu }), ErrorKind::Unsupported) =
            (self.backend.1.as_deref(), error.kind())
        else {
            return Err(error.clone());
        };
        if let Some((executable, _)) = self.fallback.get() {
            return Ok(&**executable);
        }
        let cpu = match cpu.get() {
            Some(cpu) => cpu,
            None => match settings.clone().cpu() {
                Ok(opened) => cpu.get_or_init(|| opened.0),
                Err(missing) if missing.kind() == ErrorKind::NoDevice => return Err(error.clone()),
                Err(other) => return Err(other.0),
            },
        };
        let executable = self.traced.prepare(cpu)?;
        Ok(&*self.fallback.get_or_init(|| (executable, cpu.name().into())).0)
    }

    fn refusal(&self) -> MutexGuard<'_, Option<Error>> {
        self.refusal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What ran the latest call, the name of its backend, and the reason if `auto` chose that.
    fn latest(&self) -> (&dyn Executable, &str, Option<String>) {
        let name = self.backend.name();
        if let (Some(refusal), Some((executable, cpu))) = (&*self.refusal(), self.fallback.get()) {
            return (&**executable, cpu, Some(format!("{name} refused it: {refusal}")));
        }
        let reason = self.backend.1.as_deref().map(|auto| match auto {
            Auto::Cpu { reason } => reason.clone(),
            Auto::Gpu { .. } => "it is the best GPU, and has not refused".into(),
        });
        (self.preferred.as_deref().expect("a program that was refused has a fallback"), name, reason)
    }

    pub fn plan(&self) -> Plan {
        let (executable, backend, reason) = self.latest();
        Plan::new(executable, backend, reason)
    }

    pub fn assembly(&self) -> Result<String> {
        self.latest().0.assembly()
    }
}
