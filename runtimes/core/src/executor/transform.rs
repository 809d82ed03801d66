//! Runs a transform between the kernel that computes its elements and the one that takes its results.
//!
//! Each joins the outer pass on its side, unless it may fault or is too large. Then it runs apart.

use std::borrow::Cow;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::fault::byte_count;
use accfuse_compiler::ir::Type;
use accfuse_compiler::kernel::{Assumptions, Kernel, SMALL, Variant};
use accfuse_compiler::plan::Transformed;
use accfuse_compiler::status::Reporting;
use accfuse_compiler::transform::{Recipe, Request};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Executor;
use super::launch::{Columns, Context, Launcher};
use crate::{Column, Device, Input, Run};

/// The most operations in a kernel that joins a pass. Beside more, its own pass over memory costs little.
const MOST_JOINED_COST: usize = 256;
/// From this many rows on, threads take whole ones.
const BATCH_ROWS: u64 = 32;
/// Making a table may take this much memory beside the budget, as compiling does.
const UNCOUNTED_BYTES: u64 = 64 << 20;

/// A transform of one length, ready to run.
pub(super) struct Prepared<D: Device> {
    request: Request,
    recipe: Recipe<D::Routine>,
    pub table: Arc<Column>,
}

impl<D: Device> Prepared<D> {
    pub fn new(device: &D, request: &Request) -> Result<Self> {
        // The table is made outside the pool, where running out of memory would end the process.
        let work_bytes = request.table_work_bytes(device.target())?;
        if work_bytes > UNCOUNTED_BYTES {
            device.host().check_room(work_bytes)?;
        }
        let (recipe, table) = Recipe::new(request, device.target())?;
        let recipe = recipe.compile(|routine| device.compile_routine(routine))?;
        Ok(Self { request: request.clone(), recipe, table: Column::on_host(device.host().copy(&table)?) })
    }
}

/// What a launch decides of its [`Request`].
#[derive(Clone, Copy, PartialEq)]
struct Choice {
    len: u64,
    is_batch: bool,
    is_small: bool,
    /// Whether the source, and whether the sink, joins a pass.
    joins: [bool; 2],
}

/// A transform and its source. Its sink is the kernel of the launch.
pub(super) struct Transformer<D: Device> {
    source: Launcher<D>,
    may_join: [bool; 2],
    /// It spares a call the hashing of its kernels.
    latest: Mutex<Option<(Choice, Arc<Prepared<D>>)>>,
}

/// A kernel's arguments and inputs.
pub(super) type Operands<'a, 'i> = (&'a mut [u64], SmallVec<[Input<'i>; 6]>);

impl<D: Device> Transformer<D> {
    pub fn new(executor: &Executor<D>, transformed: &Transformed, sink: &Kernel) -> Result<Self> {
        let is_gpu = executor.device.target().gpu().is_some();
        // On a GPU, elements that share a word are written by one invocation.
        let may_join = [&transformed.source.kernel, sink].map(|kernel| {
            kernel.folds.is_empty()
                && kernel.cost() <= MOST_JOINED_COST
                && !(is_gpu && kernel.outputs().any(|ty| ty.bytes() < 4))
        });
        Ok(Self {
            source: Launcher::new(executor, &transformed.source.kernel)?,
            may_join,
            latest: Mutex::new(None),
        })
    }

    pub fn describe(&self) -> String {
        match &*self.latest.lock() {
            Some((choice, prepared)) => {
                format!("last run at a length of {}, in {}", choice.len, prepared.recipe)
            }
            None => "compiled for each length at its first call".into(),
        }
    }

    /// The code of the latest call.
    pub fn assembly(&self, device: &D) -> Result<String> {
        let Some((_, prepared)) = self.latest.lock().clone() else { return Ok(String::new()) };
        let steps = Recipe::new(&prepared.request, device.target())?
            .0
            .compile(|routine| device.routine_assembly(routine))?
            .steps;
        Ok(Vec::from_iter(steps.into_iter().map(|step| step.routine)).join("\n"))
    }

    /// The outputs of the sink, whose inputs lack the first.
    pub fn run(
        &self,
        context: &Context<D>,
        sink: &Launcher<D>,
        [mut before, mut after]: [Operands; 2],
    ) -> Result<Columns> {
        let Context { executor, plan, launch, .. } = *context;
        let Transformed { transform, source, spent } =
            &**launch.transformed.as_ref().expect("it has a transform");
        let ((ty, location), grid) =
            (plan.buffers[source.outputs[0]], [before.0[Kernel::COLUMNS], before.0[Kernel::ROWS]]);
        let [len, rows] = grid;
        transform.check(len).map_err(|error| error.at(location))?;
        let proved = [self.source.prove(before.0), sink.prove(after.0)];
        let is_needed = len > 1 && rows > 0;
        let mut joins = [0, 1].map(|k| is_needed && self.may_join[k] && proved[k].unproved.is_empty());
        if !fits_bindings(context, rows * len, [&before, &after]) {
            joins = [false; 2];
        }
        let mut copies = [grid; 2];
        let [first, second] = &mut copies;
        let mut spent = *spent;
        if !joins[0] && !source.kernel.is_copy() {
            spent = (launch.kernel.outputs().next() == Some(ty)).then_some(0);
            let computed = self.source.run(&Context { launch: source, ..*context }, before.0, &before.1)?;
            before = (first, computed.into_iter().map(|column| Input::Shared(Cow::Owned(column))).collect());
        }
        if is_needed {
            let is_small = rows * len <= SMALL && (0..2).all(|k| !joins[k] || proved[k].is_small);
            let prepared =
                self.prepared(context, ty, Choice { len, is_batch: rows >= BATCH_ROWS, is_small, joins });
            let prepared = prepared.map_err(|error| error.at(location))?;
            if joins[1] {
                return prepared.run(&executor.device, &mut before, &after, launch.kernel.outputs(), spent);
            }
            let results = prepared.run(
                &executor.device,
                &mut before,
                &(second, SmallVec::new()),
                [ty].into_iter(),
                spent.filter(|_| launch.kernel.outputs().next() == Some(ty)),
            )?;
            before.1 = results.into_iter().map(|column| Input::Shared(Cow::Owned(column))).collect();
        }
        let inputs: SmallVec<[Input; 6]> = before.1.iter().chain(&after.1).map(Input::reborrow).collect();
        match (launch.kernel.is_copy(), &inputs[0]) {
            (true, Input::Shared(column)) => Ok([Arc::clone(column)].into_iter().collect()),
            _ => sink.run(context, std::mem::take(&mut after.0), &inputs),
        }
    }

    fn prepared(&self, context: &Context<D>, ty: Type, choice: Choice) -> Result<Arc<Prepared<D>>> {
        if let Some((_, prepared)) = self.latest.lock().as_ref().filter(|latest| latest.0 == choice) {
            return Ok(prepared.clone());
        }
        let Transformed { transform, source, .. } =
            &**context.launch.transformed.as_ref().expect("it has a transform");
        let variant = |kernel: &Arc<Kernel>, joins: bool| Variant {
            kernel: if joins || kernel.is_copy() { kernel.clone() } else { Arc::new(Kernel::copy(ty)) },
            assumptions: Assumptions { is_small: choice.is_small, unproved: SmallVec::new() },
            reporting: Reporting::Fast,
        };
        let (source, sink) =
            (variant(&source.kernel, choice.joins[0]), variant(&context.launch.kernel, choice.joins[1]));
        let request = Request {
            transform: transform.clone(),
            len: choice.len,
            is_batch: choice.is_batch,
            source,
            sink,
        };
        let prepared = context.executor.cache.transform(&context.executor.device, request)?;
        *self.latest.lock() = Some((choice, prepared.clone()));
        Ok(prepared)
    }
}

/// Whether a GPU can bind every piece that the source and the sink touch, beside the table and a batch.
fn fits_bindings<D: Device>(context: &Context<D>, positions: u64, operands: [&Operands; 2]) -> bool {
    let (target, launch) = (context.executor.device.target(), context.launch);
    let Some(gpu) = target.gpu() else { return true };
    let inputs = operands
        .iter()
        .flat_map(|operands| &operands.1)
        .map(|input| (2 * input.size()).div_ceil(gpu.binding_bytes).max(1));
    let outputs = launch.kernel.outputs().map(|ty| gpu.pieces(ty, positions));
    inputs.chain(outputs).sum::<u64>() + Recipe::OWN_INPUTS as u64 <= target.max_columns as u64
}

impl<D: Device> Prepared<D> {
    /// The first output takes the memory of the input `spent`, if nothing else holds that.
    fn run(
        &self,
        device: &D,
        before: &mut Operands,
        after: &Operands,
        types: impl Iterator<Item = Type>,
        spent: Option<usize>,
    ) -> Result<Columns> {
        let (Recipe { word, batch_rows, steps, .. }, rows) = (&self.recipe, before.0[Kernel::ROWS]);
        let reclaimed = spent.and_then(|k| match &mut before.1[k] {
            Input::Shared(Cow::Owned(column)) => {
                device.reclaim(self.request.source.kernel.inputs[k], Arc::get_mut(column)?)
            }
            _ => None,
        });
        let overwritten = spent.filter(|_| reclaimed.is_some()).map(|k| Recipe::OWN_INPUTS + k);
        let allocate = |ty, count| byte_count(ty, count).and_then(|_| device.allocate(ty, count));
        let fresh =
            types.skip(reclaimed.iter().len()).map(|ty| allocate(ty, rows * before.0[Kernel::COLUMNS]));
        let mut outputs =
            reclaimed.into_iter().map(Ok).chain(fresh).collect::<Result<SmallVec<[D::Buffer; 4]>>>()?;
        let mut arguments: SmallVec<[u64; 24]> =
            [0; Recipe::OWN_ARGUMENTS].iter().chain(&*before.0).chain(&*after.0).copied().collect();
        let table = || Input::Shared(Cow::Borrowed(&self.table));
        let others = before.1.iter().map(Input::reborrow).chain(after.1.iter().map(Input::reborrow));
        let mut inputs: SmallVec<[Input; 8]> = [table(), table()].into_iter().chain(others).collect();
        for first in (0..rows).step_by(*batch_rows as usize) {
            let count = (rows - first).min(*batch_rows);
            for (k, step) in steps.iter().enumerate() {
                arguments[..Recipe::OWN_ARGUMENTS].copy_from_slice(&step.own_arguments(first, count));
                let mut between =
                    (k + 1 < steps.len()).then(|| allocate(*word, count * step.row_words)).transpose()?;
                let run = Run {
                    arguments: &arguments,
                    inputs: &inputs,
                    outputs: &mut outputs,
                    overwritten,
                    between: between.as_mut(),
                };
                device.run_routine(&step.routine, run)?;
                inputs[1] =
                    between.map_or_else(table, |between| Input::Shared(Cow::Owned(device.seal(between))));
            }
        }
        Ok(outputs.into_iter().map(|buffer| device.seal(buffer)).collect())
    }
}
