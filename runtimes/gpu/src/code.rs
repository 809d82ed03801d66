//! A compiled kernel: its schedule, and a pipeline for each layout that it has lately needed.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use accfuse_compiler::ir::{Func, Memory, Type};
use accfuse_compiler::kernel::Variant;
use accfuse_compiler::schedule::gpu::{Layout, Schedule, Step};
use accfuse_compiler::{Error, ErrorKind, Result};
use lru::LruCache;
use naga::back::wgsl;
use naga::valid::{Capabilities, ValidationFlags, Validator};
use parking_lot::Mutex;
use wgpu::{BindGroupLayout, BindGroupLayoutEntry, BufferBindingType};

use crate::context::Context;
use crate::emit::{self, Interface};
use crate::unchecked;

const CACHED_LAYOUTS: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// A variant of a kernel, ready to run.
pub struct Code {
    pub schedule: Schedule,
    steps: OnceLock<Vec<Step>>,
    pipelines: Mutex<LruCache<(Shader, Layout), Arc<Pipeline>>>,
}

/// Which schedule of a [`Code`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shader {
    /// The kernel as it is.
    Whole,
    /// One of its loose steps.
    Step(usize),
}

/// A shader for one layout.
pub struct Pipeline {
    pub compute: wgpu::ComputePipeline,
    pub group_layout: BindGroupLayout,
    /// What each storage buffer is.
    pub bindings: Vec<Memory>,
    /// If not, the arguments are in a uniform buffer after those.
    pub has_immediates: bool,
}

impl Code {
    /// Schedules a variant and compiles its common layout.
    pub fn new(context: &Context, variant: &Variant) -> Result<Self> {
        let target = &context.limits.target;
        if !target.has_f64 && variant.kernel.funcs().any(|func| func.any(|inst| inst.ty == Type::F64)) {
            let message = "this GPU device has no f64 (the wgpu feature SHADER_F64): use f32, or the CPU";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let pipelines = Mutex::new(LruCache::new(CACHED_LAYOUTS));
        let code = Self { schedule: Schedule::new(variant, target), steps: OnceLock::new(), pipelines };
        code.pipeline(context, Shader::Whole, &common_layout(&code.schedule)?)?;
        Ok(code)
    }

    /// The shader of a variant's common layout, as text.
    pub fn wgsl(context: &Context, variant: &Variant) -> Result<String> {
        let schedule = Schedule::new(variant, &context.limits.target);
        let layout = common_layout(&schedule)?;
        wgsl(&schedule.lower(&layout)?, &interface(context, &schedule, &layout))
    }

    /// The steps that take over when the kernel cannot be bound as it is.
    pub fn steps(&self) -> &[Step] {
        self.steps.get_or_init(|| self.schedule.loosened())
    }

    /// The pipeline for a layout, compiled if need be.
    pub fn pipeline(&self, context: &Context, shader: Shader, layout: &Layout) -> Result<Arc<Pipeline>> {
        let key = (shader, layout.clone());
        if let Some(pipeline) = self.pipelines.lock().get(&key) {
            return Ok(pipeline.clone());
        }
        let schedule = match shader {
            Shader::Whole => &self.schedule,
            Shader::Step(number) => &self.steps()[number].schedule,
        };
        // Unlocked, so that other threads can launch meanwhile.
        let pipeline =
            Arc::new(Pipeline::new(context, &schedule.lower(layout)?, interface(context, schedule, layout))?);
        self.pipelines.lock().put(key, pipeline.clone());
        Ok(pipeline)
    }
}

impl Pipeline {
    pub fn new(context: &Context, func: &Func, interface: Interface) -> Result<Self> {
        let _span = tracing::info_span!(target: "accfuse", "compile_shader").entered();
        let (device, most_nesting) = (&context.device, context.limits.most_nesting);
        let Interface { argument_words, has_immediates, .. } = interface;
        if func.body.nesting() > most_nesting {
            let message = format!(
                "the branches and loops of a kernel nest {} deep, but this GPU driver runs only {most_nesting} \
                 rightly: use `select` for long chains, or the CPU",
                func.body.nesting()
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let emit::Shader { module, bindings } = emit::module(func, &interface)?;
        let storage =
            |memory: &Memory| BufferBindingType::Storage { read_only: matches!(memory, Memory::Input(_)) };
        let buffers =
            bindings.iter().map(storage).chain((!has_immediates).then_some(BufferBindingType::Uniform));
        let entries: Vec<_> = buffers.zip(0..).map(entry).collect();
        let (compute, group_layout) = context.catching(|| {
            let label = Some("accfuse");
            let module = unchecked::module(device, func, module);
            let group_layout = device
                .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
            let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts: &[Some(&group_layout)],
                immediate_size: if has_immediates { 4 * argument_words } else { 0 },
            });
            let compute = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&layout),
                module: &module,
                entry_point: Some("main"),
                // A schedule loads only what it has stored.
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: false,
                },
                cache: None,
            });
            Ok((compute, group_layout))
        })?;
        context.counters.kernels_compiled.add(1);
        Ok(Self { compute, group_layout, bindings, has_immediates })
    }
}

/// A legal function as the text of a shader.
pub fn wgsl(func: &Func, interface: &Interface) -> Result<String> {
    let module = emit::module(func, interface)?.module;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
    wgsl::write_string(&module, &info.map_err(Error::internal)?, wgsl::WriterFlags::empty())
        .map_err(Error::internal)
}

fn common_layout(schedule: &Schedule) -> Result<Layout> {
    let message = "one element of each array of a kernel is more than the GPU can bind";
    schedule.common_layout().ok_or_else(|| Error::new(ErrorKind::Unsupported, message))
}

fn interface(context: &Context, schedule: &Schedule, layout: &Layout) -> Interface {
    context.limits.interface(schedule.workgroup_size(), schedule.argument_words(layout))
}

fn entry((ty, binding): (BufferBindingType, u32)) -> BindGroupLayoutEntry {
    let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
    BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
}
