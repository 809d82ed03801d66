//! Runs one kernel: picks the variant that its arguments allow, folds the totals of its blocks
//! until one is left for each row, and words a fault.

use std::borrow::Cow;
use std::sync::Arc;

use accfuse_compiler::analysis::Indices;
use accfuse_compiler::fault::byte_count;
use accfuse_compiler::kernel::{Assumptions, Kernel, Variant};
use accfuse_compiler::plan::{Launch, Plan};
use accfuse_compiler::status::Reporting;
use accfuse_compiler::{Error, Result};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Executor;
use crate::{Column, Device, Input, Pass};

/// From this many positions on, dropping a few more checks is worth a compilation.
const WORTH_A_VARIANT: u64 = 1 << 16;

pub(super) type Columns = SmallVec<[Arc<Column>; 4]>;

/// A kernel that is ready to run.
pub(super) struct Launcher<D: Device> {
    whole: Stage<D>,
    partials: Option<Stage<D>>,
}

/// One kernel.
pub(super) struct Stage<D: Device> {
    kernel: Arc<Kernel>,
    indices: Indices,
    block_len: u64,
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
}

impl<D: Device> Launcher<D> {
    /// Compiles all that a usual call needs, whatever its sizes.
    pub fn new(executor: &Executor<D>, kernel: &Arc<Kernel>) -> Result<Self> {
        let partials = (!kernel.folds.is_empty()).then(|| Stage::new(executor, Arc::new(kernel.partials())));
        Ok(Self { whole: Stage::new(executor, kernel.clone())?, partials: partials.transpose()? })
    }

    /// The variant that a usual call runs, and its code.
    pub fn main(&self) -> (Variant, &D::Code) {
        self.whole.usual()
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
            let totals =
                outputs.drain(self.whole.kernel.stored..).map(|total| Input::Shared(Cow::Owned(total)));
            let inputs: SmallVec<[Input; 6]> = inputs.iter().map(Input::reborrow).chain(totals).collect();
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
        Ok(Self { kernel, indices, block_len, expected: (assumptions, code), unexpected: Mutex::new(None) })
    }

    pub fn usual(&self) -> (Variant, &D::Code) {
        let (assumptions, code) = &self.expected;
        (
            Variant {
                kernel: self.kernel.clone(),
                assumptions: assumptions.clone(),
                reporting: Reporting::Fast,
            },
            code,
        )
    }

    pub fn blocks(&self, arguments: &[u64]) -> u64 {
        arguments[Kernel::COLUMNS].div_ceil(self.block_len).max(1)
    }

    #[inline]
    pub fn run(&self, context: &Context<D>, arguments: &[u64], inputs: &[Input]) -> Result<Columns> {
        let Context { executor, plan, launch } = *context;
        let (device, kernel, rows) = (&executor.device, &*self.kernel, arguments[Kernel::ROWS]);
        let positions = rows * arguments[Kernel::COLUMNS];
        let totals = if kernel.folds.is_empty() { 0 } else { rows * self.blocks(arguments) };

        let mut outputs = SmallVec::<[D::Buffer; 4]>::new();
        // A scan has a total for each of its results.
        let buffers = launch.outputs[launch.kernel.stored.saturating_sub(kernel.stored)..].iter().cycle();
        for (k, &buffer) in buffers.take(kernel.outputs().len()).enumerate() {
            let ((ty, location), count) =
                (plan.buffers[buffer], if k < kernel.stored { positions } else { totals });
            let buffer = byte_count(ty, count).and_then(|_| device.allocate(ty, count));
            outputs.push(buffer.map_err(|error| error.at(location))?);
        }

        if positions > 0 || totals > 0 {
            let (proved, other) = (self.indices.prove(arguments), &mut None);
            let (assumptions, code) = match self.is_expected(&proved, positions) {
                true => &self.expected,
                false => &*other.insert(self.unexpected(executor, proved)?),
            };
            let diagnostic = &|| compile(executor, &self.kernel, assumptions, Reporting::Diagnostic);
            let pass = Pass { code: &**code, diagnostic, indices: &self.indices, arguments, inputs };
            if let Some(status) = device.run(&pass, &mut outputs)? {
                let (site, values) =
                    status.diagnosis().ok_or_else(|| Error::internal("a fault did not recur"))?;
                return Err(kernel.checks[site as usize].error(values).at(launch.sites[site as usize]));
            }
        }
        Ok(outputs.into_iter().map(|buffer| device.seal(buffer)).collect())
    }

    /// Whether the code that was compiled up front is right for a launch, and as good as any.
    #[inline]
    fn is_expected(&self, proved: &Assumptions, positions: u64) -> bool {
        let expected = &self.expected.0;
        let is_right = || {
            proved.is_small >= expected.is_small
                && proved.unproved.iter().all(|site| expected.unproved.binary_search(site).is_ok())
        };
        proved == expected || positions < WORTH_A_VARIANT && is_right()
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
