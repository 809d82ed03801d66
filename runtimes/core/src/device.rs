//! What the executor asks of a machine that runs kernels.

use std::sync::Arc;

use accfuse_compiler::analysis::{Indices, PhaseLaunch, Rows};
use accfuse_compiler::footprint::predicted_bytes;
use accfuse_compiler::ir::Type;
use accfuse_compiler::kernel::{Phases, Variant};
use accfuse_compiler::schedule::gpu::Phased;
use accfuse_compiler::schedule::routine::Routine;
use accfuse_compiler::status::Status;
use accfuse_compiler::target::Target;
use accfuse_compiler::{Error, Result};

use crate::{Addresses, Column, Counters, DiskCache, HostPool, Input};

/// A CPU or a GPU. [`Executor`](crate::Executor) makes a backend of it.
pub trait Device: Sized + Send + Sync + 'static {
    /// A compiled [`Variant`].
    type Code: Send + Sync;
    /// A compiled [`Routine`].
    type Routine: Send + Sync;
    /// Phases that are ready to run as one kernel, for one set of arguments.
    type Phased: Send + Sync;
    /// A column that is still to be written.
    type Buffer;
    /// Where the kernels of one call report that some fault occurred, if they are not waited for.
    type FaultFlag: Default;

    /// Its name, which starts with `cpu` or `gpu`.
    fn name(&self) -> &str;

    /// What the compiler needs to know of it.
    fn target(&self) -> &Target;

    /// Its statistics. The device counts its own compilations, launches and transfers.
    fn counters(&self) -> &Counters;

    /// Where results on the host go.
    fn host(&self) -> &HostPool;

    /// Where it keeps its kernels for later processes.
    fn disk(&self) -> &DiskCache {
        static OFF: DiskCache = DiskCache::OFF;
        &OFF
    }

    /// The most bytes that its columns may take.
    fn memory_budget(&self) -> u64 {
        self.host().budget()
    }

    /// Fails unless there is the memory to [`compile`](Self::compile) a kernel. For a long one this takes time.
    fn check_room_to_compile(&self, variant: &Variant) -> Result<()> {
        let bytes = variant.kernel.funcs().map(|func| predicted_bytes(func, self.target())).sum();
        self.host().check_room_to_compile(bytes)
    }

    /// Compiles a kernel.
    fn compile(&self, variant: &Variant) -> Result<Self::Code>;

    /// What emitted some code and how wide that is, in a few words.
    fn describe(&self, code: &Self::Code) -> String;

    /// The text of what [`compile`](Self::compile) makes of a kernel.
    fn assembly(&self, variant: &Variant) -> Result<String>;

    /// A copy of a borrowed slice for the length of a call, unless kernels read it where it is.
    fn upload(&self, ty: Type, bytes: &[u8]) -> Result<Option<Arc<Column>>>;

    /// Room for `count` elements, whose size in bytes is known not to overflow.
    fn allocate(&self, ty: Type, count: u64) -> Result<Self::Buffer>;

    /// Runs a kernel over its whole grid, or at least begins to. If it faults, this either sets the fault
    /// flag of the pass, or gives the status that the diagnostic code leaves for the fault at the lowest
    /// position.
    fn run(&self, pass: &KernelRun<Self>, outputs: &mut [Self::Buffer]) -> Result<Option<Status>>;

    /// Like [`run`](Self::run), but on the columns at these addresses instead of the inputs of the pass.
    /// Only a CPU is asked.
    fn run_on_host(&self, _: &KernelRun<Self>, _: &Addresses) -> Result<Option<Status>> {
        Err(Error::internal("this device cannot write to the host's memory"))
    }

    /// Waits for the kernels that might set a fault flag, says whether any did, and clears it.
    fn take_fault_flag(&self, _: &Self::FaultFlag) -> Result<bool> {
        Ok(false)
    }

    /// Starts the work that it has held back, at the end of a call.
    fn start(&self) -> Result<()> {
        Ok(())
    }

    /// Starts that work too, and waits for all that it has been given.
    fn finish(&self) -> Result<()> {
        Ok(())
    }

    /// Compiles a routine.
    fn compile_routine(&self, routine: Routine) -> Result<Self::Routine>;

    /// The text of the code of a routine.
    fn routine_assembly(&self, routine: Routine) -> Result<String>;

    /// Runs a routine, or at least begins to.
    fn run_routine(&self, code: &Self::Routine, run: RoutineRun<Self>) -> Result<()>;

    /// Makes some phases ready to run as one kernel, unless they are better run apart.
    fn prepare_phases(&self, launch: &PhasedLaunch<Self>) -> Result<Option<Self::Phased>>;

    /// The text of their code, if it differs from that of the separate kernels.
    fn phased_assembly(&self, _: &Self::Phased) -> Option<Result<String>> {
        None
    }

    /// Runs them, or at least begins to. Gives `false` if they fault.
    fn run_phases(
        &self,
        phased: &Self::Phased,
        inputs: &[Input],
        outputs: &mut [Self::Buffer],
    ) -> Result<bool>;

    /// Buffer donation: takes the memory of a column of `ty` to be overwritten, if it is on this device.
    fn reclaim(&self, ty: Type, column: &mut Column) -> Option<Self::Buffer>;

    /// A buffer that [`run`](Self::run) has filled, as a column.
    fn seal(&self, buffer: Self::Buffer) -> Arc<Column>;
}

/// One run of a kernel. It has at least one element of an output to write.
pub struct KernelRun<'a, D: Device> {
    /// Code whose assumptions hold for these arguments.
    pub code: &'a D::Code,
    /// Compiles its diagnostic variant.
    pub diagnostic: &'a dyn Fn() -> Result<Arc<D::Code>>,
    /// Where to report a fault, if the kernel is not to be waited for.
    pub fault_flag: Option<&'a D::FaultFlag>,
    /// The index analysis of the kernel.
    pub indices: &'a Indices,
    /// Its arguments, which begin with the size of the grid.
    pub arguments: &'a [u64],
    /// Its inputs, each as long as the arguments say.
    pub inputs: &'a [Input<'a>],
}

/// One run of a routine. Its columns have the lengths that it expects for these arguments.
pub struct RoutineRun<'a, D: Device> {
    /// Its arguments.
    pub arguments: &'a [u64],
    /// Its inputs.
    pub inputs: &'a [Input<'a>],
    /// The outputs of the last routine of a chain.
    pub outputs: &'a mut [D::Buffer],
    /// An input whose memory was [reclaimed](Device::reclaim) as the first of those.
    pub overwritten: Option<usize>,
    /// For a routine that is not the last, its one output, which the next one reads.
    pub between: Option<&'a mut D::Buffer>,
}

/// One launch of some phases.
pub struct PhasedLaunch<'a, D: Device> {
    /// How they are joined.
    pub phases: &'a Arc<Phases>,
    /// The rows that they have in common.
    pub rows: &'a Rows,
    /// Each kernel with its arguments.
    pub launches: &'a [PhaseLaunch<'a>],
    /// The code of each kernel, whose assumptions hold for its arguments.
    pub codes: &'a [Arc<D::Code>],
    /// The elements in each input.
    pub input_lens: &'a [u64],
    /// Compiles a routine, unless the backend has it.
    pub routine: &'a dyn Fn(Phased) -> Result<Arc<D::Routine>>,
}
