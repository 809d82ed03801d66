//! A compiled kernel: its schedule, and a pipeline for each layout that it has lately needed.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use accfuse_compiler::kernel::Variant;
use accfuse_compiler::schedule::gpu::{Layout, Schedule, Step};
use accfuse_compiler::{Error, ErrorKind, Result, gpu_kernel};
use accfuse_runtime::Key;
use lru::LruCache;
use parking_lot::Mutex;

use crate::context::Context;
use crate::emit::Interface;
use crate::pace::Pace;
use crate::pipeline::{Pipeline, check_types, wgsl};

const CACHED_LAYOUTS: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// A variant of a kernel, ready to run.
pub struct Code {
    pub schedule: Schedule,
    key: Key,
    steps: OnceLock<Vec<Step>>,
    pipelines: Mutex<LruCache<(ScheduleId, Layout), Arc<PacedPipeline>>>,
}

/// A pipeline, and how fast it runs.
pub struct PacedPipeline {
    pub pipeline: Pipeline,
    pub pace: Pace,
}

/// Which schedule of a [`Code`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ScheduleId {
    /// The kernel as it is.
    Whole,
    /// One of the [steps](Code::steps) that replace it when its columns cannot be bound.
    Step(usize),
}

impl Code {
    /// Schedules a variant and compiles its common layout.
    pub fn new(context: &Context, variant: &Variant) -> Result<Self> {
        let target = &context.limits.target;
        variant.kernel.funcs().try_for_each(|func| check_types(context, func))?;
        let pipelines = Mutex::new(LruCache::new(CACHED_LAYOUTS));
        let (schedule, key) = (Schedule::new(variant, target), context.disk.key(variant));
        let code = Self { schedule, key, steps: OnceLock::new(), pipelines };
        code.pipeline(context, ScheduleId::Whole, &common_layout(&code.schedule)?)?;
        Ok(code)
    }

    /// The shader of a variant's common layout, as text.
    pub fn wgsl(context: &Context, variant: &Variant) -> Result<String> {
        let schedule = Schedule::new(variant, &context.limits.target);
        let layout = common_layout(&schedule)?;
        wgsl(&gpu_kernel(&schedule, &layout)?.0, &interface(context, &schedule, &layout))
    }

    /// The steps that take over when the kernel cannot be bound as it is.
    pub fn steps(&self) -> &[Step] {
        self.steps.get_or_init(|| self.schedule.loosened())
    }

    /// The pipeline for a layout, compiled if need be.
    pub fn pipeline(&self, context: &Context, id: ScheduleId, layout: &Layout) -> Result<Arc<PacedPipeline>> {
        let key = (id, layout.clone());
        if let Some(pipeline) = self.pipelines.lock().get(&key) {
            return Ok(pipeline.clone());
        }
        let schedule = match id {
            ScheduleId::Whole => &self.schedule,
            ScheduleId::Step(number) => &self.steps()[number].schedule,
        };
        // The cache is not locked while compiling, so that other threads can launch meanwhile.
        let (func, estimate) = context.shader(&(self.key, &key), || gpu_kernel(schedule, layout))?;
        let pipeline = Pipeline::new(context, &func, interface(context, schedule, layout))?;
        let pipeline = Arc::new(PacedPipeline { pipeline, pace: Pace::new(estimate) });
        self.pipelines.lock().put(key, pipeline.clone());
        Ok(pipeline)
    }
}

fn common_layout(schedule: &Schedule) -> Result<Layout> {
    let message = "one element of each array of a kernel is more than the GPU can bind";
    schedule.common_layout().ok_or_else(|| Error::new(ErrorKind::Unsupported, message))
}

fn interface(context: &Context, schedule: &Schedule, layout: &Layout) -> Interface {
    context.limits.interface(schedule.workgroup_size(), schedule.argument_words(layout))
}
