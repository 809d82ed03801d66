//! Turns a legalised function into a compute pipeline of the device, or into WGSL for people to read.

use std::hash::Hash;

use accfuse_compiler::ir::{Func, Memory, Type};
use accfuse_compiler::schedule::gpu::Estimate;
use accfuse_compiler::{Error, ErrorKind, Result};
use naga::back::wgsl;
use naga::valid::{Capabilities, ValidationFlags, Validator};
use wgpu::{BindGroupLayout, BindGroupLayoutEntry, BufferBindingType};

use crate::context::Context;
use crate::emit::{self, Interface};
use crate::unchecked;

/// A shader for one layout.
pub struct Pipeline {
    pub compute: wgpu::ComputePipeline,
    pub group_layout: BindGroupLayout,
    /// What each storage buffer is.
    pub bindings: Vec<Memory>,
    /// Whether the arguments are immediates. If not, they are in a uniform buffer after the storage
    /// buffers.
    pub has_immediates: bool,
}

impl Context {
    /// The legal function of a shader, which is compiled unless the cache on disk has it.
    pub fn shader(
        &self,
        key: &impl Hash,
        compile: impl FnOnce() -> Result<(Func, Estimate)>,
    ) -> Result<(Func, Estimate)> {
        self.disk
            .get_or_make(self.disk.key(key), || compile().inspect(|_| self.counters.kernels_compiled.add(1)))
    }
}

impl Pipeline {
    pub fn new(context: &Context, func: &Func, interface: Interface) -> Result<Self> {
        let _span = tracing::info_span!(target: "accfuse", "compile_shader").entered();
        let most_nesting = context.limits.most_nesting;
        check_types(context, func)?;
        if func.body.nesting() > most_nesting {
            let message = format!(
                "the branches and loops of a kernel nest {} deep, but this GPU driver runs only {most_nesting} \
                 rightly: use `select` for long chains, or the CPU",
                func.body.nesting()
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Self::trusted(context, func, interface)
    }

    /// Like [`Self::new`], without checking that the device can run the function.
    pub fn trusted(context: &Context, func: &Func, interface: Interface) -> Result<Self> {
        let (device, Interface { argument_words, has_immediates, .. }) = (&context.device, interface);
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
        Ok(Self { compute, group_layout, bindings, has_immediates })
    }
}

/// Refuses a function with a type that the device lacks, alone or as part of a record.
pub fn check_types(context: &Context, func: &Func) -> Result<()> {
    if !context.limits.target.has_f64 && func.any(|inst| inst.ty.part() == Type::F64) {
        let message = "this GPU device has no f64 (the wgpu feature SHADER_F64): use f32, or the CPU";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(())
}

/// A legal function as the text of a shader.
pub fn wgsl(func: &Func, interface: &Interface) -> Result<String> {
    let module = emit::module(func, interface)?.module;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
    wgsl::write_string(&module, &info.map_err(Error::internal)?, wgsl::WriterFlags::empty())
        .map_err(Error::internal)
}

fn entry((ty, binding): (BufferBindingType, u32)) -> BindGroupLayoutEntry {
    let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
    BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
}
