//! Runs one kernel: picks the variant that its arguments allow, folds the totals of its blocks
//! until one is left for each row, and words a fault.

use std::borrow::Cow;
use std::sync::Arc;

use accfuse_compiler::analysis::Indices;
use accfuse_compiler::fault::byte_count;
use accfuse_compiler::ir::Type;
use accfuse_compiler::kernel::{Assumptions, Kernel, Size, Variant};
use accfuse_compiler::plan::{Launch, Plan};
use accfuse_compiler::status::Reporting;
use accfuse_compiler::{Error, Result};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Executor, Watch};
use crate::{Column, Device, Input, Pass};

pub(super) type Columns = SmallVec<[Arc<Column>; 4]>;

pub(super) type Buffers<D> = SmallVec<[<D as Device>::Buffer; 4]>;

/// `inputs`, and then `columns`.
pub(super) fn followed_by<'i>(inputs: &'i [Input], columns: Columns) -> SmallVec<[Input<'i>; 6]> {
    inputs
        .iter()
        .map(Input::reborrow)
        .chain(columns.into_iter().map(|column| Input::Shared(Cow::Owned(column))))
        .collect()
}

/// The same arguments for another grid.
pub(super) fn with_grid(arguments: &[u64], rows: u64, columns: u64) -> SmallVec<[u64; 12]> {
    let mut arguments = SmallVec::from_slice(arguments);
    (arguments[Kernel::ROWS], arguments[Kernel::COLUMNS]) = (rows, columns);
    arguments
}

/// A kernel that is ready to run.
pub(super) struct Launcher<D: Device> {
    whole: Stage<D>,
    partials: Option<Stage<D>>,
}

/// One kernel.
pub(super) struct Stage<D: Device> {
    pub kernel: Arc<Kernel>,
    indices: Indices,
    block_len: u64,
    has_loop: bool,
    expected: Specialised<D>,
    /// The latest other variant, which spares a call the hashing of its kernel.
    unexpected: Mutex<Option<Specialised<D>>>,
}

type Specialised<D> = (Assumptions, Arc<<D as Device>::Code>);

/// What a launch is part of.
pub(super) struct Context<'a, D: Device> {
    pub executor: &'a Executor<D>,
    pub plan: &'a Plan,
    pub launch: &'a Launch,
    pub watch: &'a Watch<'a, D>,
}

impl<D: Device> Context<'_, D> {
    /// Room for output `k` of a kernel.
    #[inline]
    fn buffer(&self, k: usize, ty: Type, count: u64) -> Result<D::Buffer> {
        let location = || self.plan.buffers[self.launch.outputs[k.min(self.launch.outputs.len() - 1)]].1;
        byte_count(ty, count)
            .and_then(|_| self.executor.device.allocate(ty, count))
            .map_err(|error| error.at(location()))
    }

    /// Room for `count` elements of each output of a kernel.
    pub fn allocate(&self, kernel: &Kernel, count: u64) -> Result<Buffers<D>> {
        kernel.outputs().enumerate().map(|(k, ty)| self.buffer(k, ty, count)).collect()
    }

    #[inline]
    pub fn seal(&self, buffers: Buffers<D>) -> Columns {
        buffers.into_iter().map(|buffer| self.executor.device.seal(buffer)).collect()
    }

    /// The column of an extent that the host knows.
    pub fn extent(&self, extent: u64) -> Result<Arc<Column>> {
        Ok(Column::on_host(self.executor.device.host().copy(&extent.to_le_bytes())?))
    }
}

impl<D: Device> Launcher<D> {
    /// Compiles all that a usual call needs, whatever its sizes.
    pub fn new(executor: &Executor<D>, kernel: &Arc<Kernel>) -> Result<Self> {
        let partials = (!kernel.folds.is_empty()).then(|| Stage::new(executor, Arc::new(kernel.partials())));
        Ok(Self { whole: Stage::new(executor, kernel.clone())?, partials: partials.transpose()? })
    }

    /// The variant that people are shown, and its code.
    pub fn main(&self) -> (Variant, Arc<D::Code>) {
        self.whole.shown()
    }

    /// What holds for a launch with these arguments.
    pub fn prove(&self, arguments: &[u64]) -> Assumptions {
        self.whole.indices.prove(arguments)
    }

    #[inline]
    pub fn run(&self, context: &Context<D>, arguments: &mut [u64], inputs: &[Input]) -> Result<Columns> {
        let mut outputs = self.whole.run(context, arguments, inputs)?;
        let Some(partials) = &self.partials else { return Ok(outputs) };
        let mut blocks = self.whole.blocks(arguments);
        while blocks > 1 {
            let inputs = followed_by(inputs, outputs.drain(self.whole.kernel.stored..).collect());
            arguments[Kernel::COLUMNS] = blocks;
            outputs.extend(partials.run(context, arguments, &inputs)?);
            blocks = partials.blocks(arguments);
        }
        Ok(outputs)
    }
}

impl<D: Device> Stage<D> {
    pub fn new(executor: &Executor<D>, kernel: Arc<Kernel>) -> Result<Self> {
        let indices = Indices::of(&kernel);
        let assumptions = indices.expected();
        let code = compile(executor, &kernel, &assumptions, Reporting::Fast)?;
        let block_len = executor.device.block_len(&kernel);
        let has_loop = kernel.has_loop();
        Ok(Self {
            kernel,
            indices,
            block_len,
            has_loop,
            expected: (assumptions, code),
            unexpected: Mutex::new(None),
        })
    }

    /// The latest variant that a call compiled, or else the expected one.
    pub fn shown(&self) -> (Variant, Arc<D::Code>) {
        let (assumptions, code) = self.unexpected.lock().clone().unwrap_or_else(|| self.expected.clone());
        (Variant { kernel: self.kernel.clone(), assumptions, reporting: Reporting::Fast }, code)
    }

    pub fn blocks(&self, arguments: &[u64]) -> u64 {
        arguments[Kernel::COLUMNS].div_ceil(self.block_len).max(1)
    }

    #[inline]
    pub fn run(&self, context: &Context<D>, arguments: &[u64], inputs: &[Input]) -> Result<Columns> {
        let (kernel, rows) = (&*self.kernel, arguments[Kernel::ROWS]);
        let positions = rows * arguments[Kernel::COLUMNS];
        let totals = if kernel.folds.is_empty() { 0 } else { rows * self.blocks(arguments) };
        let mut outputs = Buffers::<D>::new();
        for (k, ty) in kernel.outputs().enumerate() {
            outputs.push(context.buffer(k, ty, if k < kernel.stored { positions } else { totals })?);
        }
        if positions > 0 || totals > 0 {
            self.run_into(context, arguments, inputs, &mut outputs)?;
        }
        Ok(context.seal(outputs))
    }

    /// For a kernel that scatters, the length of its blocks and their copies of the bins.
    pub fn blocking(&self, context: &Context<D>, arguments: &[u64], bins: u64) -> (u64, u64) {
        self.kernel.blocking(
            arguments[Kernel::COLUMNS],
            bins,
            self.block_len,
            context.executor.device.target(),
        )
    }

    /// Runs a kernel that scatters, into `outputs` or else into new ones.
    pub fn scatter(
        &self,
        context: &Context<D>,
        arguments: &[u64],
        inputs: &[Input],
        sizes: [u64; Size::COUNT],
        outputs: Option<Buffers<D>>,
    ) -> Result<Columns> {
        let len = sizes[Size::WindowEnd as usize];
        let mut outputs = outputs.map_or_else(|| context.allocate(&self.kernel, len), Ok)?;
        if len > 0 && !outputs.is_empty() {
            let arguments: SmallVec<[u64; 20]> = arguments.iter().copied().chain(sizes).collect();
            self.run_into(context, &arguments, inputs, &mut outputs)?;
        }
        Ok(context.seal(outputs))
    }

    /// Runs it on outputs that are as long as its arguments say, and not all empty.
    #[inline]
    pub fn run_into(
        &self,
        context: &Context<D>,
        arguments: &[u64],
        inputs: &[Input],
        outputs: &mut [D::Buffer],
    ) -> Result<()> {
        let (executor, other) = (context.executor, &mut None);
        let (mut proved, target) = (self.indices.prove(arguments), executor.device.target());
        let is_brief = arguments[Kernel::ROWS] * arguments[Kernel::COLUMNS] < target.worth_a_variant;
        if !is_brief && target.gpu().is_none() {
            self.indices.specialise(arguments, target.worth_a_variant, &mut proved);
        }
        let (assumptions, code) =
            match proved == self.expected.0 || is_brief && self.expected.0.allow(&proved) {
                true => &self.expected,
                false => &*other.insert(self.unexpected(executor, proved)?),
            };
        let diagnostic = &|| compile(executor, &self.kernel, assumptions, Reporting::Diagnostic);
        if self.has_loop {
            context.watch.check()?;
        }
        let fault_flag = context.watch.fault_flag();
        let pass = Pass { code: &**code, diagnostic, fault_flag, indices: &self.indices, arguments, inputs };
        let Some(status) = executor.device.run(&pass, outputs)? else { return Ok(()) };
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
