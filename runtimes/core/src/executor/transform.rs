//! Runs a transform between the kernel that computes its elements and the one that takes its results.
//!
//! Each joins the outer pass on its side, unless it may fault or is too large. Then it runs apart.
//! The source may follow another transform. If all three kernels join, the two run as one chain.

use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::ir::Type;
use accfuse_compiler::kernel::{Assumptions, Kernel, SMALL, Variant};
use accfuse_compiler::plan::{Launch, Transformed};
use accfuse_compiler::status::Reporting;
use accfuse_compiler::transform::{Recipe, Request, Transform};
use smallvec::SmallVec;

use super::Executor;
use super::launch::{Columns, Context, Launcher, followed_by};
use super::prepared::Prepared;
use crate::eviction::Evictable;
use crate::{Device, Input};

/// The most operations in a kernel that joins a pass. Beside more, its own pass over memory costs little.
const MOST_JOINED_COST: usize = 256;

/// What a launch decides of its [`Request`].
#[derive(Clone, Copy, PartialEq)]
struct Choice {
    len: u64,
    is_batch: bool,
    is_small: bool,
    /// Whether the source, and whether the sink, joins a pass.
    joins: [bool; 2],
    /// Whether the transform before the source does too, with its own source.
    is_chain: bool,
}

/// A transform and its source. Its sink is the kernel of the launch.
pub(super) struct Transformer<D: Device> {
    source: Launcher<D>,
    /// The transform before the source.
    earlier: Option<Box<Self>>,
    may_join: [bool; 2],
    /// It spares a call the hashing of its kernels.
    latest: Evictable<Option<(Choice, Arc<Prepared<D>>)>>,
}

/// A kernel's arguments, and those of its inputs that are in memory.
pub(super) struct Operands<'i> {
    pub arguments: SmallVec<[u64; 12]>,
    pub inputs: SmallVec<[Input<'i>; 6]>,
}

impl Operands<'_> {
    /// Those of a kernel that copies `columns`, or else the results of a transform.
    fn of_copy(grid: [u64; 2], columns: Columns) -> Self {
        Self { arguments: grid[..].into(), inputs: followed_by(&[], columns) }
    }
}

impl<D: Device> Transformer<D> {
    pub fn new(executor: &Executor<D>, transformed: &Transformed, sink: &Kernel) -> Result<Self> {
        let is_gpu = executor.device.target().gpu().is_some();
        // On a GPU, elements that share a word are written by one invocation.
        let may_join = [&transformed.source.kernel, sink].map(|kernel| {
            kernel.folds.is_empty()
                && kernel.cost() <= MOST_JOINED_COST
                && !(is_gpu && kernel.outputs().any(|ty| ty.bytes() < 4))
        });
        let Launch { kernel, transformed: earlier, .. } = &transformed.source;
        Ok(Self {
            source: Launcher::new(executor, kernel)?,
            earlier: earlier
                .as_ref()
                .map(|earlier| Self::new(executor, earlier, kernel).map(Box::new))
                .transpose()?,
            may_join,
            latest: executor.device.host().cache(),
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
        let Some((choice, prepared)) = self.latest.lock().clone() else { return Ok(String::new()) };
        let earlier =
            self.earlier.iter().filter(|_| !choice.is_chain).map(|earlier| earlier.assembly(device));
        let steps = Recipe::new(&prepared.request, device.target())?
            .0
            .compile(|routine| device.routine_assembly(routine))?
            .steps;
        Ok(earlier
            .chain(steps.into_iter().map(|step| Ok(step.routine)))
            .collect::<Result<Vec<_>>>()?
            .join("\n"))
    }

    /// The outputs of the sink, given the operands of each [part](Launch::parts) of the launch.
    pub fn run(
        &self,
        context: &Context<D>,
        sink: &Launcher<D>,
        operands: &mut [Operands],
    ) -> Result<Columns> {
        let Context { executor, plan, launch, .. } = *context;
        let Transformed { transform, source, donated } =
            launch.transformed.as_deref().expect("it has a transform");
        let grid = |part: &Operands| [Kernel::COLUMNS, Kernel::ROWS].map(|k| part.arguments[k]);
        let [source_grid, sink_grid] = [2, 1].map(|back| grid(&operands[operands.len() - back]));
        let (len, rows) = (source_grid[0].max(sink_grid[0]), sink_grid[1]);
        for (Transformed { transform, source, .. }, part) in
            launch.transforms().collect::<SmallVec<[_; 2]>>().into_iter().rev().zip(&*operands)
        {
            transform.check(grid(part)[0]).map_err(|error| error.at(plan.buffers[source.outputs[0]].1))?;
        }
        let (ty, location) = plan.buffers[source.outputs[0]];
        let choice = self.choose(context, sink, transform, ty, [len, rows], operands);
        let prepared = || self.prepared(context, ty, choice).map_err(|error| error.at(location));
        let overwrites = launch.kernel.outputs().next() == Some(ty) && !transform.is_real();
        if choice.is_chain {
            let earlier =
                source.transformed.as_ref().and_then(|earlier| earlier.donated).filter(|_| overwrites);
            let donated = donated.map(|k| operands[0].inputs.len() + k - 1).or(earlier);
            return prepared()?.run(&executor.device, operands, launch.kernel.outputs(), donated);
        }

        let (last, mut donated) = (operands.len() - 1, donated.filter(|_| !transform.is_real()));
        let (before, inner) = (&mut operands[..last], Context { launch: source, ..*context });
        let computed = match &self.earlier {
            Some(earlier) => Some(earlier.run(&inner, &self.source, before)?),
            None if choice.joins[0] || source.kernel.is_copy() => None,
            None => Some(self.source.run(&inner, &mut before[0].arguments, &before[0].inputs)?),
        };
        let operands = &mut operands[last - 1..];
        if let Some(computed) = computed {
            (operands[0], donated) = (Operands::of_copy(source_grid, computed), overwrites.then_some(0));
        }
        if choice.joins[1] {
            return prepared()?.run(&executor.device, operands, launch.kernel.outputs(), donated);
        }
        let mut after = std::mem::replace(&mut operands[1], Operands::of_copy(sink_grid, Columns::new()));
        if !transform.is_identity(len) && rows > 0 {
            let results = prepared()?.run(
                &executor.device,
                operands,
                [transform.result_type().unwrap_or(ty)].into_iter(),
                donated.filter(|_| overwrites),
            )?;
            operands[0] = Operands::of_copy(sink_grid, results);
        }
        let inputs: SmallVec<[Input; 6]> =
            operands[0].inputs.iter().chain(&after.inputs).map(Input::reborrow).collect();
        match (launch.kernel.is_copy(), &inputs[0]) {
            (true, Input::Shared(column)) => Ok([Arc::clone(column)].into_iter().collect()),
            _ => sink.run(context, &mut after.arguments, &inputs),
        }
    }

    fn choose(
        &self,
        context: &Context<D>,
        sink: &Launcher<D>,
        transform: &Transform,
        ty: Type,
        [len, rows]: [u64; 2],
        operands: &[Operands],
    ) -> Choice {
        let (target, ty) = (context.executor.device.target(), transform.number_type(ty));
        let earlier = self.earlier.iter().map(|earlier| (&earlier.source, earlier.may_join[0]));
        // For each kernel that can join, whether its indices are small.
        let joining: SmallVec<[Option<bool>; 3]> = (earlier
            .chain([&self.source, sink].into_iter().zip(self.may_join)))
        .zip(operands)
        .map(|((launcher, may_join), operands)| {
            let proved = launcher.prove(&operands.arguments);
            (!transform.is_identity(len) && rows > 0 && may_join && proved.unproved.is_empty())
                .then_some(proved.is_small)
        })
        .collect();
        let fits = |first: usize| fits_bindings(context, ty, [rows, len], &operands[first..]);
        let may_chain = |earlier: &Transformed| {
            earlier.source.kernel.outputs().eq([ty])
                && Request::may_chain([&earlier.transform, transform], len, target)
        };
        let is_chain = context.launch.transforms().nth(1).is_some_and(may_chain)
            && joining.iter().all(Option::is_some)
            && fits(0);
        let own = operands.len() - 2;
        let mut joins = [own, own + 1].map(|k| joining[k].is_some() && fits(own));
        joins[0] &= is_chain || self.earlier.is_none();
        let is_small = rows * len <= SMALL && !joining.contains(&Some(false));
        Choice { len, is_batch: Request::is_batch(rows, len, ty, target), is_small, joins, is_chain }
    }

    fn prepared(&self, context: &Context<D>, ty: Type, choice: Choice) -> Result<Arc<Prepared<D>>> {
        if let Some((_, prepared)) = self.latest.lock().as_ref().filter(|latest| latest.0 == choice) {
            return Ok(prepared.clone());
        }
        let variant = |kernel: &Arc<Kernel>, ty, joins: bool| Variant {
            kernel: if joins || kernel.is_copy() { kernel.clone() } else { Arc::new(Kernel::copy(ty)) },
            assumptions: Assumptions::new(choice.is_small, SmallVec::new()),
            reporting: Reporting::Fast,
        };
        let mut request = Request {
            transforms: SmallVec::new(),
            len: choice.len,
            is_batch: choice.is_batch,
            kernels: [variant(&context.launch.kernel, context.launch.kernel.inputs[0], choice.joins[1])]
                .into_iter()
                .collect(),
        };
        for Transformed { transform, source, .. } in
            context.launch.transforms().take(1 + usize::from(choice.is_chain))
        {
            request.transforms.insert(0, transform.clone());
            request.kernels.insert(0, variant(&source.kernel, ty, choice.joins[0]));
        }
        let prepared = context.executor.cache.transform(&context.executor.device, request)?;
        *self.latest.lock() = Some((choice, prepared.clone()));
        Ok(prepared)
    }
}

/// Whether a GPU can bind every piece that these kernels touch, beside the table and a batch.
fn fits_bindings<D: Device>(
    context: &Context<D>,
    ty: Type,
    [rows, len]: [u64; 2],
    operands: &[Operands],
) -> bool {
    let (target, launch) = (context.executor.device.target(), context.launch);
    let Some(gpu) = target.gpu() else { return true };
    let inputs = operands
        .iter()
        .flat_map(|operands| &operands.inputs)
        .map(|input| (2 * input.size()).div_ceil(gpu.binding_bytes).max(1));
    let outputs = launch.kernel.outputs().map(|ty| gpu.pieces(ty, rows * len));
    // A transform lies between each two kernels, and may have a table of twice its length.
    let [table, batch] = [2 * (operands.len() as u64 - 1), 1].map(|rows| gpu.pieces(ty, rows * len).max(1));
    inputs.chain(outputs).sum::<u64>() + table + batch <= target.max_columns as u64
}
