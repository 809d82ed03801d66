//! Runs a Fourier transform between its *source*, the kernel that computes its elements, and its *sink*,
//! the one that takes its results. The plan [decides](accfuse_compiler::plan::Joins) by the sizes of a call
//! which of them are fused into it. The others run apart.

use std::borrow::Cow;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::ir::Type;
use accfuse_compiler::kernel::Kernel;
use accfuse_compiler::plan::{Joins, Launch, Part, Transformed};
use accfuse_compiler::transform::Recipe;
use smallvec::{SmallVec, smallvec};

use super::Executor;
use super::launch::{Columns, Context, Launcher};
use super::prepared::PreparedTransform;
use crate::eviction::Evictable;
use crate::{Device, Input};

/// A transform and its source. Its sink is the kernel of the launch.
pub(super) struct TransformRunner<D: Device> {
    source: Launcher<D>,
    /// The transform before the source.
    earlier: Option<Box<Self>>,
    /// Whether the source, and the sink, can be fused into the transform.
    may_join: [bool; 2],
    /// The latest code, which saves a repeated call from hashing the kernels for the backend's cache.
    latest: Evictable<Option<(Joins, Arc<PreparedTransform<D>>)>>,
}

/// A kernel's arguments, and those of its inputs that are in memory.
pub(super) struct Operands<'i> {
    pub arguments: SmallVec<[u64; 12]>,
    pub inputs: SmallVec<[Input<'i>; 6]>,
}

impl Operands<'_> {
    /// The operands of a kernel that only copies `columns`, or the results of a transform if there are
    /// none.
    fn of_copy(grid: [u64; 2], columns: Columns) -> Self {
        Self {
            arguments: grid[..].into(),
            inputs: columns.into_iter().map(|column| Input::Shared(Cow::Owned(column))).collect(),
        }
    }
}

impl<D: Device> TransformRunner<D> {
    pub fn new(
        executor: &Executor<D>,
        Transformed { source, .. }: &Transformed,
        sink: &Launch,
    ) -> Result<Self> {
        let earlier =
            source.transformed.as_ref().map(|earlier| Self::new(executor, earlier, source).map(Box::new));
        Ok(Self {
            source: Launcher::new(executor, source)?,
            earlier: earlier.transpose()?,
            may_join: [source, sink].map(|launch| launch.may_join(executor.device.target())),
            latest: executor.device.host().cache(),
        })
    }

    pub fn describe(&self) -> String {
        let Some((joins, prepared)) = self.latest.lock().clone() else {
            return "compiled for each length at its first call".into();
        };
        let apart = match (joins.source, joins.sink) {
            (true, true) => "",
            (false, true) => "\nthe kernel before the transform ran apart",
            (true, false) => "\nthe kernel after the transform ran apart",
            (false, false) => "\nthe kernels beside the transform ran apart",
        };
        format!("last run at a length of {}, in {}{apart}", joins.len, prepared.recipe)
    }

    /// The code of the latest call.
    pub fn assembly(&self, device: &D) -> Result<String> {
        let Some((joins, prepared)) = self.latest.lock().clone() else { return Ok(String::new()) };
        let earlier = self.earlier.iter().filter(|_| !joins.is_chain).map(|earlier| earlier.assembly(device));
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
        let ([source_len, _], [sink_len, rows]) = (transform.grid(&source_grid), transform.grid(&sink_grid));
        let len = source_len.max(sink_len);
        for (Transformed { transform, source, .. }, part) in
            launch.transforms().collect::<SmallVec<[_; 2]>>().into_iter().rev().zip(&*operands)
        {
            transform
                .check(transform.grid(&part.arguments)[0])
                .map_err(|error| error.at(plan.buffers[source.outputs[0]].1))?;
        }
        let (ty, location) = plan.buffers[source.outputs[0]];
        let joins =
            launch.joins(ty, [rows, len], &self.parts(executor, sink, operands)?, executor.device.target());
        let prepared = || self.prepared(context, ty, joins).map_err(|error| error.at(location));
        let overwrites = launch.kernel.outputs().next() == Some(ty) && !transform.is_real();
        // Two transforms and the kernels around them run as one chain of routines.
        if joins.is_chain {
            let earlier =
                source.transformed.as_ref().and_then(|earlier| earlier.donated).filter(|_| overwrites);
            let donated = donated.map(|k| operands[0].inputs.len() + k - 1).or(earlier);
            return prepared()?.run(&executor.device, operands, launch.kernel.outputs(), donated);
        }

        // Otherwise the source is computed first, unless it is fused into the transform.
        let (last, mut donated) = (operands.len() - 1, donated.filter(|_| !transform.is_real()));
        let (before, inner) = (&mut operands[..last], Context { launch: source, ..*context });
        let computed = match &self.earlier {
            Some(earlier) => Some(earlier.run(&inner, &self.source, before)?),
            None if joins.source || source.kernel.is_copy() => None,
            None => Some(self.source.run(&inner, &before[0].arguments, &before[0].inputs)?),
        };
        let operands = &mut operands[last - 1..];
        if let Some(computed) = computed {
            (operands[0], donated) = (Operands::of_copy(source_grid, computed), overwrites.then_some(0));
        }
        if joins.sink {
            return prepared()?.run(&executor.device, operands, launch.kernel.outputs(), donated);
        }
        // The sink runs apart, so the transform stores its results as they are.
        let after = std::mem::replace(&mut operands[1], Operands::of_copy(sink_grid, Columns::new()));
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
            (true, Input::Shared(column)) => Ok(smallvec![Arc::clone(column)]),
            _ => sink.run(context, &after.arguments, &inputs),
        }
    }

    /// What is known of each part of the launch.
    fn parts(
        &self,
        executor: &Executor<D>,
        sink: &Launcher<D>,
        operands: &[Operands],
    ) -> Result<SmallVec<[Part; 3]>> {
        let earlier = self.earlier.iter().map(|earlier| (&earlier.source, earlier.may_join[0]));
        let binding_bytes = executor.device.target().gpu().map(|gpu| gpu.binding_bytes);
        let part = |((launcher, may_join), operands): ((&Launcher<D>, bool), &Operands)| {
            let indices = &launcher.pass(executor, 0)?.indices;
            let bindings =
                |bytes| operands.inputs.iter().map(|input| (2 * input.size()).div_ceil(bytes).max(1)).sum();
            Ok(Part {
                proved: may_join.then(|| indices.prove(&operands.arguments)),
                bindings: binding_bytes.map_or(0, bindings),
            })
        };
        earlier.chain([&self.source, sink].into_iter().zip(self.may_join)).zip(operands).map(part).collect()
    }

    fn prepared(&self, context: &Context<D>, ty: Type, joins: Joins) -> Result<Arc<PreparedTransform<D>>> {
        if let Some((_, prepared)) = self.latest.lock().as_ref().filter(|latest| latest.0 == joins) {
            return Ok(prepared.clone());
        }
        let prepared =
            context.executor.cache.transform(&context.executor.device, context.launch.request(ty, joins))?;
        *self.latest.lock() = Some((joins, prepared.clone()));
        Ok(prepared)
    }
}
