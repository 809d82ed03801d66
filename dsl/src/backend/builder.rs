//! Chooses and sets up a backend.

use std::path::PathBuf;
use std::sync::Arc;

use accfuse_interpreter::Interpreter;
use accfuse_runtime::CacheSettings;

use super::Backend;
use super::auto::Auto;
use crate::{Error, ErrorKind, Result};

const OVERRIDE: &str = "ACCFUSE_BACKEND";

/// The instructions that CPU kernels may use. Element-wise results are the same with each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InstructionSet {
    /// Vectors of 128 bits at most, emitted by Cranelift: x86-64-v2, or any other architecture.
    Baseline,
    /// x86-64-v3: AVX2, FMA, BMI1 and BMI2.
    Avx2,
    /// x86-64-v4: AVX-512 F, VL, BW, DQ and CD.
    Avx512,
    /// AVX-512 with IFMA, VBMI and VPOPCNTDQ, as from Ice Lake and Zen 4 on.
    Avx512Ifma,
}

/// Settings for a [`Backend`]. Each backend ignores the settings of the others. Those of the CPU
/// need the feature `cpu`, and those of a GPU the feature `gpu`.
///
/// ```
/// # use accfuse::{ErrorKind, prelude::*};
/// let backend = Backend::builder().threads(1).memory_budget(1 << 20).auto()?;
/// let refusal = backend.run(fill(1 << 20, 0u64)).unwrap_err();
/// assert_eq!(refusal.kind(), ErrorKind::OutOfMemory);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct BackendBuilder {
    memory_budget: Option<u64>,
    cache: CacheSettings,
    #[cfg(feature = "cpu")]
    cpu: accfuse_cpu::Options,
    #[cfg(feature = "gpu")]
    gpu: accfuse_gpu::Options,
}

impl BackendBuilder {
    /// The most bytes that the backend holds in results, temporaries, uploads and pooled buffers.
    /// A call that needs more is `OutOfMemory`.
    ///
    /// For the interpreter, the CPU, Metal and a software GPU driver, the default is the least of the
    /// machine's memory and the limits of the process and its control groups. On other GPUs it is
    /// whatever the driver grants. With [`auto`](Self::auto), the GPU and the CPU each have this budget.
    pub fn memory_budget(mut self, bytes: u64) -> Self {
        self.memory_budget = Some(bytes);
        self
    }

    /// The number of threads that run a CPU kernel, the caller among them: from 1 to 1,024.
    /// The default is one for each core. Results do not depend on it.
    #[cfg(feature = "cpu")]
    pub fn threads(mut self, threads: usize) -> Self {
        self.cpu.threads = Some(threads);
        self
    }

    /// Keeps CPU kernels to this instruction set. The default is the best that the processor has.
    ///
    /// The variable `ACCFUSE_ISA` does the same with `baseline`, `avx2`, `avx512` or `avx512ifma`,
    /// and the lower of the two holds. Naming a set that the processor lacks is `NoDevice`.
    ///
    /// ```
    /// # use accfuse::{InstructionSet, prelude::*};
    /// let cpu = Backend::builder().instruction_set(InstructionSet::Baseline).cpu()?;
    /// let double = cpu.run1(|xs: Acc<u32>| xs * 2)?;
    /// assert!(double.plan().to_string().contains("Cranelift"));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[cfg(feature = "cpu")]
    pub fn instruction_set(mut self, set: InstructionSet) -> Self {
        use accfuse_compiler::target::Isa;
        self.cpu.isa = Some(match set {
            InstructionSet::Baseline => Isa::Baseline,
            InstructionSet::Avx2 => Isa::Avx2,
            InstructionSet::Avx512 => Isa::Avx512,
            InstructionSet::Avx512Ifma => Isa::Avx512Ifma,
        });
        self
    }

    /// Takes the GPU adapter whose name contains `name`, in any case.
    #[cfg(feature = "gpu")]
    pub fn adapter(mut self, name: impl Into<String>) -> Self {
        self.gpu.adapter = Some(name.into());
        self
    }

    /// Lowers the size in bytes of one GPU binding, to no less than 1,024. A larger array is kept
    /// in pieces. The default is the device's limit.
    #[cfg(feature = "gpu")]
    pub fn binding_limit(mut self, bytes: u64) -> Self {
        self.gpu.binding_limit = Some(bytes);
        self
    }

    /// Runs on your device, within the features and limits that you asked of it. Your error and
    /// loss handlers stay in place.
    #[cfg(feature = "gpu")]
    pub fn device(mut self, device: crate::wgpu::Device, queue: crate::wgpu::Queue) -> Self {
        self.gpu.device = Some((device, queue));
        self
    }

    /// Keeps plans, machine code, shaders and the tables of transforms under `folder`, so that a later process
    /// compiles nothing. The variable `ACCFUSE_CACHE_DIR` does the same for every backend that does not call this.
    ///
    /// Any number of processes may share it. A folder that cannot be used, a full disk or a damaged entry only
    /// costs a compilation.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let folder = folder.path();
    /// let mut compiled = Vec::new();
    /// for _ in 0..2 {
    ///     let cpu = Backend::builder().kernel_cache(folder).cpu()?;
    ///     cpu.run1(|xs: Acc<u32>| xs * 2)?.call(&[1, 2, 3])?;
    ///     compiled.push(cpu.stats().kernels_compiled);
    /// }
    /// assert_eq!(compiled, [1, 0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    pub fn kernel_cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache.folder = Some(folder.into());
        self
    }

    /// The most bytes in the [kernel cache](Self::kernel_cache), which drops what was used longest ago. The
    /// default is 1 GiB. An entry counts as at least 32 KiB, and one of over half the limit is not kept.
    pub fn kernel_cache_limit(mut self, bytes: u64) -> Self {
        self.cache.limit = Some(bytes);
        self
    }

    /// Not part of the API. Shrinks kernels, blocks and caches so that small tests take the rare paths.
    #[doc(hidden)]
    #[cfg(all(feature = "cpu", feature = "gpu"))]
    pub fn __tiny_limits(mut self) -> Self {
        (self.cpu.tiny_limits, self.gpu.tiny_limits) = (true, true);
        self
    }

    /// Not part of the API. Cuts every GPU launch into slices of a few workgroups, as on a very slow device.
    #[doc(hidden)]
    #[cfg(feature = "gpu")]
    pub fn __finest_slices(mut self) -> Self {
        self.gpu.finest_slices = true;
        self
    }

    /// Not part of the API. Has Cranelift compile each kernel for this target too, and discards the code.
    #[doc(hidden)]
    #[cfg(feature = "cpu")]
    pub fn __also_compile_for(mut self, triple: &'static str) -> Self {
        self.cpu.also_for = Some(triple);
        self
    }

    /// [`Backend::interpreter`] with these settings.
    pub fn interpreter(self) -> Backend {
        Backend::named(Arc::new(Interpreter::new(self.memory_budget)))
    }

    /// [`Backend::cpu`] with these settings. One that is out of range is `InvalidSize`.
    pub fn cpu(self) -> Result<Backend> {
        #[cfg(feature = "cpu")]
        return accfuse_cpu::open(accfuse_cpu::Options { cache: self.cache, ..self.cpu }, self.memory_budget)
            .map(Backend::named)
            .map_err(Error);
        #[cfg(not(feature = "cpu"))]
        Err(Error::new(ErrorKind::NoDevice, "accfuse was built without its feature `cpu`"))
    }

    /// [`Backend::gpu`] with these settings. One that is out of range is `InvalidSize`.
    pub fn gpu(self) -> Result<Backend> {
        #[cfg(feature = "gpu")]
        return accfuse_runtime::on_large_stack(|| accfuse_gpu::open(self.gpu_options(), self.memory_budget))
            .map(Backend::named)
            .map_err(Error);
        #[cfg(not(feature = "gpu"))]
        Err(Error::new(ErrorKind::NoDevice, "accfuse was built without its feature `gpu`"))
    }

    /// [`Backend::auto`] with these settings. An adapter or device that they name counts as a hardware GPU.
    pub fn auto(self) -> Result<Backend> {
        match std::env::var_os(OVERRIDE).filter(|word| !word.is_empty()) {
            None => self.fastest(),
            Some(word) if word == "interpreter" => Ok(self.interpreter()),
            Some(word) if word == "cpu" => self.cpu(),
            Some(word) if word == "gpu" => self.gpu(),
            Some(word) => {
                let message = format!("{OVERRIDE} is {word:?}, but must be `interpreter`, `cpu` or `gpu`");
                Err(Error::new(ErrorKind::NoDevice, message))
            }
        }
    }

    #[cfg(feature = "gpu")]
    fn gpu_options(&self) -> accfuse_gpu::Options {
        accfuse_gpu::Options { cache: self.cache.clone(), ..self.gpu.clone() }
    }

    fn fastest(self) -> Result<Backend> {
        #[cfg(feature = "gpu")]
        let open = || accfuse_gpu::open_if_fast(self.gpu_options(), self.memory_budget);
        #[cfg(feature = "gpu")]
        let reason = match accfuse_runtime::on_large_stack(open).map_err(Error)? {
            accfuse_gpu::Choice::Opened(gpu) => return Ok(Backend(gpu, Some(Auto::gpu(self)))),
            accfuse_gpu::Choice::Declined(reason) => reason,
        };
        #[cfg(not(feature = "gpu"))]
        let reason = "accfuse was built without its feature `gpu`".to_string();
        Ok(Backend(self.cpu()?.0, Some(Arc::new(Auto::Cpu { reason }))))
    }
}
