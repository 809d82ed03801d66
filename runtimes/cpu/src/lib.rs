//! The CPU backend of accfuse. **Internal: no part of this API is stable.** Use `accfuse`.
//!
//! It is a [`Device`] for the shared executor. One of two emitters, `cranelift` or `x86`, turns a kernel into
//! an `object`. `code` loads that, `task` calls it on the columns, and `threads` shares out the work.

mod banded;
mod code;
mod cranelift;
mod link;
#[cfg(any(target_os = "macos", all(test, target_os = "linux", target_arch = "x86_64")))]
mod map_jit;
mod object;
mod patterns;
mod processor;
mod streaming;
mod task;
mod threads;
mod x86;

use std::cell::Cell;
use std::sync::Arc;

use accfuse_compiler::ir::{Func, Type};
use accfuse_compiler::kernel::Variant;
use accfuse_compiler::schedule::cpu::{self as schedule, Emitter, Scheduled, Units};
use accfuse_compiler::schedule::routine::Routine;
use accfuse_compiler::status::{Reporting, Status};
use accfuse_compiler::target::{Isa, Outlining, Target};
use accfuse_compiler::{Error, ErrorKind, Result, cpu_loops, footprint, lower};
use accfuse_runtime::{
    Addresses, CacheSettings, Column, Counters, Device, DiskCache, Executor, HostBuffer, HostPool, Input,
    KernelRun, PhasedLaunch, RoutineRun, Runtime, on_large_stack, retry_after_eviction,
};
use serde::{Deserialize, Serialize};

use crate::cranelift::Cranelift;
use banded::Banded;
use code::Code;
use object::Object;
use streaming::Stores;
use threads::{Pace, Threads};
use x86::X86;

const MOST_THREADS: usize = 1024;

/// The settings of a CPU backend.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// How many threads run a kernel, the caller among them.
    pub threads: Option<usize>,
    /// The highest instruction set that kernels may use.
    pub isa: Option<Isa>,
    /// Shrinks kernels, blocks, tasks and the cache, so that small tests take the rare paths.
    pub tiny_limits: bool,
    /// Another architecture that Cranelift is to compile every kernel for as well, for tests.
    pub also_for: Option<&'static str>,
    /// Where it keeps its kernels for later processes.
    pub cache: CacheSettings,
}

/// A CPU backend whose arrays stay within `memory_budget` bytes.
pub fn open(options: Options, memory_budget: Option<u64>) -> Result<Arc<dyn Runtime>> {
    on_large_stack(|| open_here(options, memory_budget))
}

fn open_here(options: Options, memory_budget: Option<u64>) -> Result<Arc<dyn Runtime>> {
    let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
    let threads = options.threads.unwrap_or_else(cores);
    if !(1..=MOST_THREADS).contains(&threads) {
        let message = format!("a backend has from 1 to {MOST_THREADS} threads, not {threads}");
        return Err(Error::new(ErrorKind::InvalidSize, message));
    }
    let isa = processor::instruction_set(options.isa)?;
    let cranelift = Cranelift::host(isa)?;
    let isa = cranelift.instruction_set(isa);
    let (mut target, mut cached_kernels) = (Target::cpu(isa), 1024);
    target.has_fast_divide = processor::has_fast_divide() && !options.tiny_limits;
    target.has_carryless = isa >= Isa::Avx2 && processor::has_carryless() && !options.tiny_limits;
    target.has_few_threads = threads <= 4 && !options.tiny_limits;
    let mut streaming = streaming::Limits::USUAL;
    if options.tiny_limits {
        (target.max_columns, target.max_kernel_size, target.most_block_len, cached_kernels) = (5, 24, 64, 4);
        (streaming, target.cache_bytes, target.worth_a_variant) = (streaming::Limits::TINY, 2048, 64);
        target.outlining = Some(Outlining { repeats: 1, size: 12 });
    }
    let has_adx = processor::has_adx() && !options.tiny_limits;
    let machine = (accfuse_sources::source_hash!(), &target, has_adx, cranelift.features());
    let cpu = Cpu {
        disk: DiskCache::open::<Cpu>(&options.cache, &machine),
        name: format!("cpu ({isa}, {threads} thread{})", if threads == 1 { "" } else { "s" }),
        streaming,
        foreign: options.also_for.map(Cranelift::foreign).transpose()?,
        x86: (isa >= Isa::Avx2).then(|| X86::new(isa, has_adx)),
        target,
        cranelift,
        threads: retry_after_eviction(|| Threads::new(threads, options.tiny_limits))?,
        pool: HostPool::new(memory_budget),
        counters: Counters::default(),
    };
    Ok(Executor::new(cpu, cached_kernels))
}

struct Cpu {
    name: String,
    target: Target,
    streaming: streaming::Limits,
    cranelift: Cranelift,
    x86: Option<X86>,
    foreign: Option<Cranelift>,
    threads: Threads,
    pool: HostPool,
    counters: Counters,
    disk: DiskCache,
}

/// What the disk cache keeps of a kernel or a routine: its code, and the facts that only compiling finds
/// out.
#[derive(Serialize, Deserialize)]
struct Emitted {
    object: Object,
    units: Units,
    has_user_loop: bool,
    emitter: Emitter,
    lanes: u8,
    schedule: String,
}

/// A compiled kernel or routine.
struct Compiled {
    code: Arc<Code>,
    /// How to count the units of work of a kernel. A routine has their number as its first argument
    /// instead.
    units: Units,
    /// About how many operations a position or a unit takes.
    cost: u64,
    /// Its measured speed. None if a loop makes that depend on the data.
    pace: Option<Pace>,
    stores: Stores,
    emitter: Emitter,
    lanes: u8,
    /// The axes and the schedule of a kernel, in words.
    schedule: String,
}

impl Cpu {
    /// A variant with its loops, ready for an emitter.
    fn schedule(&self, variant: &Variant) -> Result<Scheduled> {
        let (scheduled, target) = cpu_loops(variant, &self.target);
        Ok(Scheduled { func: self.lower(&scheduled.func, variant.reporting, &target)?, ..scheduled })
    }

    /// A function that is ready for an emitter, if there is the memory to compile it. A schedule may
    /// have made several copies of a kernel, and the lowering may add more than was predicted.
    fn lower(&self, scheduled: &Func, reporting: Reporting, target: &Target) -> Result<Func> {
        let predicted = footprint::predicted_bytes(scheduled, target);
        self.pool.check_room_to_compile(predicted)?;
        let lowered = lower(scheduled, reporting, target)?;
        let bytes = footprint::compiling_bytes(&lowered, target);
        if bytes > predicted + predicted / 8 {
            self.pool.check_room_to_compile(bytes)?;
        }
        Ok(lowered)
    }

    /// The x86 emitter, unless Cranelift is to translate this function.
    fn x86_for(&self, func: &Func) -> Option<&X86> {
        self.x86.as_ref().filter(|_| schedule::emitter(func, self.target.isa()) == Emitter::X86)
    }

    fn emit(&self, func: &Func, units: Units, schedule: String) -> Result<Emitted> {
        // Only for tests: the code for the other architecture must compile, and is then dropped.
        self.foreign.as_ref().map(|foreign| foreign.translate(func)).transpose()?;
        let (object, emitter) = match self.x86_for(func) {
            Some(x86) => (x86.translate(func)?, Emitter::X86),
            None => (self.cranelift.translate(func)?, Emitter::Cranelift),
        };
        self.counters.kernels_compiled.add(1);
        Ok(Emitted {
            object,
            units,
            has_user_loop: func.body.has_user_loop(),
            emitter,
            lanes: func.lanes(),
            schedule,
        })
    }

    fn load(&self, emitted: Emitted, cost: u64, stores: Stores) -> Result<Compiled> {
        let Emitted { object, units, has_user_loop, emitter, lanes, schedule } = emitted;
        let (code, pace) = (Arc::new(self.cranelift.load(&object)?), (!has_user_loop).then(Pace::default));
        Ok(Compiled { code, units, cost, pace, stores, emitter, lanes, schedule })
    }

    fn listing(&self, func: &Func) -> Result<String> {
        self.x86_for(func).map_or_else(|| self.cranelift.assembly(func), |x86| x86.assembly(func))
    }
}

impl Device for Cpu {
    type Code = Compiled;
    type Routine = Compiled;
    type Phased = Banded;
    type Buffer = HostBuffer;
    /// Only a serial kernel sets it. Any other is diagnosed on the spot, without running the call again.
    type FaultFlag = Cell<bool>;

    fn name(&self) -> &str {
        &self.name
    }

    fn target(&self) -> &Target {
        &self.target
    }

    fn counters(&self) -> &Counters {
        &self.counters
    }

    fn host(&self) -> &HostPool {
        &self.pool
    }

    fn disk(&self) -> &DiskCache {
        &self.disk
    }

    fn compile(&self, variant: &Variant) -> Result<Compiled> {
        let emitted = self.disk.get_or_make(self.disk.key(&("kernel", variant)), || {
            self.check_room_to_compile(variant)?;
            let Scheduled { func, units, description } = self.schedule(variant)?;
            self.emit(&func, units, description)
        })?;
        let stores = Stores::of(&variant.kernel, &emitted.units);
        self.load(emitted, variant.kernel.cost() as u64, stores)
    }

    fn compile_routine(&self, routine: Routine) -> Result<Compiled> {
        let emitted = self.disk.get_or_make(self.disk.key(&("routine", &routine)), || {
            self.emit(
                &self.lower(&routine.func, Reporting::Fast, &self.target)?,
                Units::Positions,
                String::new(),
            )
        })?;
        self.load(emitted, routine.unit_cost, Stores::Anywhere)
    }

    fn describe(&self, &Compiled { emitter, lanes, ref schedule, .. }: &Compiled) -> String {
        let lanes = format!("{lanes} lane{}", if lanes == 1 { "" } else { "s" });
        match emitter {
            Emitter::Cranelift => format!("Cranelift, {lanes}\n{schedule}"),
            Emitter::X86 => format!("x86 emitter, {}, {lanes}\n{schedule}", self.target.isa()),
        }
    }

    fn assembly(&self, variant: &Variant) -> Result<String> {
        self.listing(&self.schedule(variant)?.func)
    }

    fn routine_assembly(&self, routine: Routine) -> Result<String> {
        self.listing(&self.lower(&routine.func, Reporting::Fast, &self.target)?)
    }

    fn upload(&self, _: Type, _: &[u8]) -> Result<Option<Arc<Column>>> {
        Ok(None)
    }

    #[inline]
    fn allocate(&self, ty: Type, count: u64) -> Result<HostBuffer> {
        self.pool.allocate(count as usize * ty.bytes() as usize)
    }

    #[inline]
    fn run(&self, pass: &KernelRun<Self>, outputs: &mut [HostBuffer]) -> Result<Option<Status>> {
        task::with_addresses(pass.inputs, outputs, |addresses| self.run_on_host(pass, addresses))?
    }

    #[inline]
    fn run_on_host(&self, pass: &KernelRun<Self>, addresses: &Addresses) -> Result<Option<Status>> {
        self.counters.kernels_launched.add(1);
        task::run(self, pass, addresses)
    }

    #[inline]
    fn take_fault_flag(&self, fault_flag: &Cell<bool>) -> Result<bool> {
        Ok(fault_flag.take())
    }

    fn run_routine(&self, code: &Compiled, run: RoutineRun<Self>) -> Result<()> {
        self.counters.kernels_launched.add(1);
        task::run_routine(self, code, run)
    }

    fn prepare_phases(&self, launch: &PhasedLaunch<Self>) -> Result<Option<Banded>> {
        Ok(Banded::new(self, launch))
    }

    fn run_phases(&self, banded: &Banded, inputs: &[Input], outputs: &mut [HostBuffer]) -> Result<bool> {
        self.counters.kernels_launched.add(1);
        task::run_bands(self, banded, inputs, outputs)
    }

    fn reclaim(&self, _: Type, column: &mut Column) -> Option<HostBuffer> {
        column.take_host()
    }

    #[inline]
    fn seal(&self, buffer: HostBuffer) -> Arc<Column> {
        Column::on_host(buffer)
    }
}
