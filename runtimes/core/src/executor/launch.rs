//! Runs a launch as the passes that it expands to. For each pass it picks the variant that the arguments
//! allow, and turns a fault into an error.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use accfuse_compiler::analysis::Indices;
use accfuse_compiler::expand::{self, Expansion, Inputs, Need, Steps};
use accfuse_compiler::fault::byte_count;
use accfuse_compiler::ir::Type;
use accfuse_compiler::kernel::{Assumptions, Kernel, Variant};
use accfuse_compiler::plan::{Buffer, Launch, Plan};
use accfuse_compiler::status::{Reporting, Status};
use accfuse_compiler::{Error, Result};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::watch::Watch;
use super::{Executor, lazily};
use crate::{Column, Device, Input, KernelRun};

pub(super) type Columns = expand::Columns<Arc<Column>>;

/// The passes of a launch. The usual ones are compiled at once, and the others on first use.
pub(super) struct Launcher<D: Device> {
    pub expansion: Arc<Expansion>,
    passes: Vec<OnceLock<CompiledPass<D>>>,
}

/// One pass, with the variants that it has at hand.
pub(super) struct CompiledPass<D: Device> {
    pub kernel: Arc<Kernel>,
    pub indices: Indices,
    has_loop: bool,
    /// The variant that suits most launches.
    expected: Specialised<D>,
    /// The latest other variant, which saves a repeated call from hashing the kernel for the backend's
    /// cache.
    unexpected: Mutex<Option<Specialised<D>>>,
}

/// Some code, and what it assumes.
pub(super) type Specialised<D> = (Assumptions, Arc<<D as Device>::Code>);

/// What a launch is part of.
pub(super) struct Context<'a, D: Device> {
    pub executor: &'a Executor<D>,
    pub plan: &'a Plan,
    pub launch: &'a Launch,
    pub watch: &'a Watch<'a, D>,
}

/// Allocates a buffer of a plan, or an intermediate result on the way to it. An error names the buffer's
/// source line.
#[inline]
pub(super) fn allocate<D: Device>(
    device: &D,
    plan: &Plan,
    buffer: Buffer,
    ty: Type,
    count: u64,
) -> Result<D::Buffer> {
    byte_count(ty, count)
        .and_then(|_| device.allocate(ty, count))
        .map_err(|error| error.at(plan.buffers[buffer].1))
}

/// A launch in progress.
struct Running<'a, D: Device> {
    launcher: &'a Launcher<D>,
    context: &'a Context<'a, D>,
    operands: &'a [Input<'a>],
    updated: RefCell<Updated<D>>,
}

/// The length of each array that a launch updates, and its memory if nothing else needs that.
pub(super) type Updated<D> = SmallVec<[(u64, Option<<D as Device>::Buffer>); 1]>;

impl<D: Device> Steps for Running<'_, D> {
    type Buffer = D::Buffer;
    type Column = Arc<Column>;

    #[inline]
    fn allocate(&self, output: usize, ty: Type, count: u64) -> Result<D::Buffer> {
        let Context { executor, plan, launch, .. } = self.context;
        allocate(&executor.device, plan, launch.outputs[output.min(launch.outputs.len() - 1)], ty, count)
    }

    #[inline]
    fn launch(
        &self,
        pass: usize,
        arguments: &[u64],
        Inputs { has_operands, more }: &Inputs<Arc<Column>>,
        outputs: &mut [D::Buffer],
    ) -> Result<()> {
        let compiled = self.launcher.pass(self.context.executor, pass)?;
        let operands = if *has_operands { self.operands } else { &[] };
        if more.is_empty() {
            return compiled.run(self.context, arguments, operands, outputs);
        }
        let more = more.iter().map(|column| Input::Shared(Cow::Borrowed(column)));
        let inputs: SmallVec<[Input; 6]> = operands.iter().map(Input::reborrow).chain(more).collect();
        compiled.run(self.context, arguments, &inputs, outputs)
    }

    #[inline]
    fn take_over(&self, array: usize) -> (u64, Option<D::Buffer>) {
        let (len, buffer) = &mut self.updated.borrow_mut()[array];
        (*len, buffer.take())
    }

    #[inline]
    fn seal(&self, buffer: D::Buffer) -> Arc<Column> {
        self.context.executor.device.seal(buffer)
    }

    fn read_back(&self, column: &Arc<Column>) -> Result<u64> {
        self.context.watch.check()?;
        Ok(bytemuck::pod_read_unaligned(column.bytes()?))
    }

    fn extent(&self, extent: u64) -> Result<Arc<Column>> {
        Ok(Column::on_host(self.context.executor.device.host().copy(&extent.to_le_bytes())?))
    }
}

impl<D: Device> Launcher<D> {
    /// Compiles all that a usual call needs, whatever its sizes.
    pub fn new(executor: &Executor<D>, Launch { expansion, .. }: &Launch) -> Result<Self> {
        let passes = expansion.passes.iter().map(|_| OnceLock::new()).collect();
        let launcher = Self { expansion: expansion.clone(), passes };
        for (k, _) in expansion.passes.iter().enumerate().filter(|(_, pass)| pass.need == Need::Usual) {
            launcher.pass(executor, k)?;
        }
        Ok(launcher)
    }

    #[inline]
    pub fn pass(&self, executor: &Executor<D>, k: usize) -> Result<&CompiledPass<D>> {
        lazily(&self.passes[k], || CompiledPass::new(executor, self.expansion.passes[k].kernel().clone()))
    }

    /// The variant that plans and listings show, and its code: the latest one of the pass that does most of
    /// the work.
    pub fn main(&self) -> (Variant, Arc<D::Code>) {
        let main = self.expansion.passes.iter().zip(&self.passes).filter(|(pass, _)| pass.is_main);
        let compiled = main.rev().find_map(|(_, compiled)| compiled.get()).expect("a usual call has one");
        let (assumptions, code) =
            compiled.unexpected.lock().clone().unwrap_or_else(|| compiled.expected.clone());
        (Variant { kernel: compiled.kernel.clone(), assumptions, reporting: Reporting::Fast }, code)
    }

    #[inline]
    pub fn run(&self, context: &Context<D>, arguments: &[u64], operands: &[Input]) -> Result<Columns> {
        self.run_in_place(context, arguments, operands, Updated::<D>::new())
    }

    /// The same for a launch that may update arrays.
    #[inline]
    pub fn run_in_place(
        &self,
        context: &Context<D>,
        arguments: &[u64],
        operands: &[Input],
        updated: Updated<D>,
    ) -> Result<Columns> {
        self.expansion.run(&Running { launcher: self, context, operands, updated: updated.into() }, arguments)
    }
}

impl<D: Device> CompiledPass<D> {
    fn new(executor: &Executor<D>, kernel: Arc<Kernel>) -> Result<Self> {
        let disk = executor.device.disk();
        let indices = disk.get_or_make(disk.key(&kernel), || Ok(Indices::of(&kernel)))?;
        let assumptions = indices.expected();
        let code = compile(executor, &kernel, &assumptions, Reporting::Fast)?;
        let has_loop = kernel.has_loop();
        Ok(Self { kernel, indices, has_loop, expected: (assumptions, code), unexpected: Mutex::new(None) })
    }

    /// The variant for a launch with these arguments.
    #[inline]
    pub fn specialised(&self, executor: &Executor<D>, arguments: &[u64]) -> Result<Cow<'_, Specialised<D>>> {
        self.variant(executor, self.assumptions(executor, [arguments; 2], 0, |_| true))
    }

    /// What code should assume, to be right for all arguments within `bounds`. It is specialised as for a
    /// launch of at least `work` positions, and only invariant arguments may become constants. The expected
    /// assumptions come back borrowed.
    #[inline]
    pub fn assumptions(
        &self,
        executor: &Executor<D>,
        bounds @ [_, most]: [&[u64]; 2],
        work: u64,
        is_invariant: impl Fn(usize) -> bool,
    ) -> Cow<'_, Assumptions> {
        let (mut proved, target) = (self.indices.prove_between(bounds), executor.device.target());
        let variants = work.max(most[Kernel::ROWS] * most[Kernel::COLUMNS]) / target.worth_a_variant;
        match variants {
            0 if self.expected.0.allow(&proved) => return Cow::Borrowed(&self.expected.0),
            1.. if target.gpu().is_none() => {
                self.indices.specialise(bounds, variants, is_invariant, &mut proved)
            }
            _ => {}
        }
        Cow::Owned(proved)
    }

    /// The variant for what [`Self::assumptions`] has given.
    #[inline]
    pub fn variant(
        &self,
        executor: &Executor<D>,
        assumptions: Cow<Assumptions>,
    ) -> Result<Cow<'_, Specialised<D>>> {
        match assumptions {
            Cow::Owned(other) if other != self.expected.0 => self.unexpected(executor, other).map(Cow::Owned),
            _ => Ok(Cow::Borrowed(&self.expected)),
        }
    }

    #[inline]
    fn run(
        &self,
        context: &Context<D>,
        arguments: &[u64],
        inputs: &[Input],
        outputs: &mut [D::Buffer],
    ) -> Result<()> {
        let (executor, specialised) = (context.executor, self.specialised(context.executor, arguments)?);
        self.run_with(context, &specialised, arguments, inputs, |run| executor.device.run(run, outputs))
    }

    /// Has `start` run a variant that is right for these arguments, and turns its fault into an error.
    #[inline]
    pub fn run_with(
        &self,
        context: &Context<D>,
        (assumptions, code): &Specialised<D>,
        arguments: &[u64],
        inputs: &[Input],
        start: impl FnOnce(&KernelRun<D>) -> Result<Option<Status>>,
    ) -> Result<()> {
        let diagnostic = &|| compile(context.executor, &self.kernel, assumptions, Reporting::Diagnostic);
        if self.has_loop {
            context.watch.check()?;
        }
        let fault_flag = context.watch.fault_flag();
        let run =
            KernelRun { code: &**code, diagnostic, fault_flag, indices: &self.indices, arguments, inputs };
        let Some(status) = start(&run)? else { return Ok(()) };
        let (site, values) = status.diagnosis().ok_or_else(|| Error::internal("a fault did not recur"))?;
        Err(self.kernel.checks[site as usize].error(values).at(context.launch.sites[site as usize]))
    }

    fn unexpected(&self, executor: &Executor<D>, assumptions: Assumptions) -> Result<Specialised<D>> {
        if let Some(latest) = self.unexpected.lock().as_ref().filter(|latest| latest.0 == assumptions) {
            return Ok(latest.clone());
        }
        let code = compile(executor, &self.kernel, &assumptions, Reporting::Fast)?;
        Ok(self.unexpected.lock().insert((assumptions, code)).clone())
    }
}

fn compile<D: Device>(
    executor: &Executor<D>,
    kernel: &Arc<Kernel>,
    assumptions: &Assumptions,
    reporting: Reporting,
) -> Result<Arc<D::Code>> {
    let variant = Variant { kernel: kernel.clone(), assumptions: assumptions.clone(), reporting };
    executor.cache.code(&executor.device, variant)
}
