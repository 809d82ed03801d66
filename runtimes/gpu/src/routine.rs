//! Runs routines, each as one dispatch unless that would take too long.

use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::gpu_routine;
use accfuse_compiler::schedule::gpu::{Dispatch, Layout, RoutineSchedule, Workload};
use accfuse_compiler::schedule::routine::Routine;
use accfuse_runtime::RoutineRun;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::code::PacedPipeline;
use crate::column::GpuColumn;
use crate::context::Context;
use crate::device::GpuDevice;
use crate::emit::Interface;
use crate::pace::Pace;
use crate::pipeline::{Pipeline, wgsl};
use crate::work::Work;

/// A routine, with a pipeline for each of the last two layouts: that of full batches, and that of the rest.
pub struct RoutineCode {
    schedule: RoutineSchedule,
    pipelines: Mutex<Vec<(Layout, Arc<PacedPipeline>)>>,
}

impl RoutineCode {
    pub fn new(context: &Context, routine: Routine) -> Self {
        Self { schedule: RoutineSchedule::new(routine, &context.limits.target), pipelines: Mutex::default() }
    }

    fn interface(&self, context: &Context, dispatch: &Dispatch) -> Interface {
        context.limits.interface(self.schedule.routine.team_size, dispatch.arguments.len() as u32)
    }

    /// The shader for columns of one piece each, as text.
    pub fn wgsl(&self, context: &Context) -> Result<String> {
        let Routine { inputs, outputs, argument_count, .. } = &self.schedule.routine;
        let dispatch = self.schedule.dispatch(
            &vec![1; *argument_count],
            &vec![1; inputs.len() + outputs.len()],
            None,
            1,
        )?;
        wgsl(&gpu_routine(&self.schedule, &dispatch.layout)?, &self.interface(context, &dispatch))
    }

    fn pipeline(&self, context: &Context, dispatch: &Dispatch) -> Result<Arc<PacedPipeline>> {
        if let Some((_, pipeline)) = self.pipelines.lock().iter().find(|known| known.0 == dispatch.layout) {
            return Ok(pipeline.clone());
        }
        let (func, estimate) = context.shader(&(&self.schedule.routine, &dispatch.layout), || {
            let func = gpu_routine(&self.schedule, &dispatch.layout)?;
            let estimate = self.schedule.estimate(&func);
            Ok((func, estimate))
        })?;
        let pipeline = Pipeline::new(context, &func, self.interface(context, dispatch))?;
        let pipeline = Arc::new(PacedPipeline { pipeline, pace: Pace::new(estimate) });
        let mut pipelines = self.pipelines.lock();
        pipelines.truncate(1);
        pipelines.insert(0, (dispatch.layout.clone(), pipeline.clone()));
        Ok(pipeline)
    }

    pub fn run(&self, context: &Arc<Context>, run: RoutineRun<GpuDevice>) -> Result<()> {
        let RoutineRun { arguments, inputs, outputs, overwritten, between } = run;
        let typed = self.schedule.routine.inputs.iter().zip(inputs).enumerate();
        let resident = |(k, (&ty, input))| {
            (overwritten != Some(k)).then(|| GpuColumn::of(context, ty, input)).transpose()
        };
        let inputs: SmallVec<[_; 6]> = typed.map(resident).collect::<Result<_>>()?;
        let written = between.as_deref().map_or(&*outputs, std::slice::from_ref);
        let columns: SmallVec<[&GpuColumn; 8]> =
            inputs.iter().map(|input| input.as_deref().unwrap_or(&outputs[0])).chain(written).collect();
        let lens: SmallVec<[u64; 8]> = columns.iter().map(|column| column.len()).collect();
        // wgpu does not let a dispatch bind one buffer once for reading and again for writing.
        let shared = overwritten.filter(|_| between.is_none());
        let most_groups = context.limits.most_groups;
        let whole = self.schedule.dispatch(arguments, &lens, shared, most_groups)?;
        let PacedPipeline { pipeline, pace } = &*self.pipeline(context, &whole)?;
        let workload = Workload { units: whole.units, units_per_group: 1, unit_len: 1 };
        let record = |units, unit_seconds| {
            let dispatch = &self.schedule.part(&whole, units, most_groups);
            Work { pipeline, dispatch, columns: &columns, unit_seconds }.record(context, None).map(|()| None)
        };
        context.in_time_slices(pace, workload, arguments, record).map(drop)
    }
}
