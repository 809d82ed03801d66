//! The CPU backend of accfuse. **Internal: no part of this API is stable.** Use `accfuse`.

mod code;
mod cranelift;
mod task;
mod threads;

use std::sync::Arc;

use accfuse_compiler::ir::Type;
use accfuse_compiler::kernel::{Kernel, Variant};
use accfuse_compiler::status::Status;
use accfuse_compiler::target::Target;
use accfuse_compiler::{Error, ErrorKind, Result, lower, schedule};
use accfuse_runtime::{Column, Counters, Device, Executor, HostBuffer, HostPool, Pass, Runtime};

use crate::cranelift::Cranelift;
use code::Code;
use threads::Threads;

const MOST_THREADS: usize = 1024;

/// The settings of a CPU backend.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// How many threads run a kernel, the caller among them.
    pub threads: Option<usize>,
    /// Shrinks kernels, blocks, tasks and the cache, so that small tests take the rare paths.
    pub tiny_limits: bool,
}

/// A CPU backend whose arrays stay within `memory_budget` bytes.
pub fn open(options: Options, memory_budget: Option<u64>) -> Result<Arc<dyn Runtime>> {
    let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
    let threads = options.threads.unwrap_or_else(cores);
    if !(1..=MOST_THREADS).contains(&threads) {
        let message = format!("a backend has from 1 to {MOST_THREADS} threads, not {threads}");
        return Err(Error::new(ErrorKind::InvalidSize, message));
    }
    let cranelift = Cranelift::host()?;
    let (mut target, mut block_len, mut cached_kernels) =
        (Target::cpu(cranelift.vector_bits()), 1 << 14, 1024);
    if options.tiny_limits {
        (target.max_columns, target.max_kernel_size, block_len, cached_kernels) = (5, 24, 64, 4);
    }
    let cpu = Cpu {
        name: format!(
            "cpu (Cranelift, 128-bit vectors, {threads} thread{})",
            if threads == 1 { "" } else { "s" }
        ),
        target,
        block_len,
        cranelift,
        threads: Threads::new(threads, options.tiny_limits)?,
        pool: HostPool::new(memory_budget),
        counters: Counters::default(),
    };
    Ok(Executor::new(cpu, cached_kernels))
}

struct Cpu {
    name: String,
    target: Target,
    block_len: u64,
    cranelift: Cranelift,
    threads: Threads,
    pool: HostPool,
    counters: Counters,
}

/// A compiled kernel.
struct Compiled {
    code: Arc<Code>,
    /// The length of its blocks, if it folds.
    block_len: Option<u64>,
    /// About how many operations a position takes.
    cost: u64,
}

impl Device for Cpu {
    type Code = Compiled;
    type Buffer = HostBuffer;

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

    fn block_len(&self, _: &Kernel) -> u64 {
        self.block_len
    }

    fn compile(&self, variant: &Variant) -> Result<Compiled> {
        let scheduled = schedule::cpu::schedule(variant, self.block_len, &self.target);
        let code = self.cranelift.compile(&lower(&scheduled, variant.reporting, &self.target)?)?;
        self.counters.kernels_compiled.add(1);
        let block_len = (!variant.kernel.folds.is_empty()).then_some(self.block_len);
        Ok(Compiled { code: Arc::new(code), block_len, cost: variant.kernel.cost() as u64 })
    }

    fn upload(&self, _: Type, _: &[u8]) -> Result<Option<Arc<Column>>> {
        Ok(None)
    }

    #[inline]
    fn allocate(&self, ty: Type, count: u64) -> Result<HostBuffer> {
        self.pool.allocate(count as usize * ty.bytes() as usize)
    }

    #[inline]
    fn run(&self, pass: &Pass<Self>, outputs: &mut [HostBuffer]) -> Result<Option<Status>> {
        self.counters.kernels_launched.add(1);
        task::run(&self.threads, pass, outputs)
    }

    #[inline]
    fn seal(&self, buffer: HostBuffer) -> Arc<Column> {
        Column::on_host(buffer)
    }
}
