//! What a device can do, in the terms of the compiler.

use accfuse_compiler::target::{Gpu, Machine, Target};
use accfuse_compiler::{Error, ErrorKind, Result};
use wgpu::{Backend, Features};

use crate::Options;
use crate::adapter::Description;
use crate::emit::Interface;
use crate::pace::TimeSlice;

/// Buffers are multiples of this, the widest access of a shader.
pub const BUFFER_ALIGNMENT: u64 = 16;

/// Some drivers allow a million, which no kernel should be fused up to.
const MOST_BINDINGS: u32 = 128;

/// The status, a pack of inputs and a pack of outputs.
const LEAST_BINDINGS: u32 = 3;

/// lavapipe runs both arms of a branch that lies within 80 others. A few are left for those that
/// wgpu and the driver add.
const LAVAPIPE_NESTING: usize = 76;

/// The limits that the backend keeps to.
pub struct Limits {
    pub target: Target,
    /// The most workgroups along one dimension of a dispatch.
    pub most_groups: u32,
    /// The most bytes of arguments that need no buffer.
    pub immediate_bytes: u32,
    /// The most bytes that one copy to or from the host moves.
    pub transfer_bytes: u64,
    /// How deep the branches and loops of a shader may nest.
    pub most_nesting: usize,
    pub cached_kernels: usize,
    pub time_slice: TimeSlice,
    /// Whether work must leave [marks](crate::marks) that show it has run.
    pub needs_marks: bool,
    pub has_word_pairs: bool,
    pub needs_detours: bool,
}

impl Limits {
    pub fn of(device: &wgpu::Device, options: &Options) -> Result<Self> {
        let (info, features, limits) = (device.adapter_info(), device.features(), device.limits());
        // One buffer may be needed for the arguments.
        let buffers = limits.max_buffers_and_acceleration_structures_per_shader_stage;
        let bindings = (limits.max_storage_buffers_per_shader_stage.min(MOST_BINDINGS))
            .min(buffers.min(limits.max_bindings_per_bind_group).saturating_sub(1));
        let invocations =
            limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
        let binding_bytes = (limits.max_storage_buffer_binding_size.min(limits.max_buffer_size))
            .min(options.binding_limit.unwrap_or(u64::MAX))
            .min(1 << 31);
        let most_groups = limits.max_compute_workgroups_per_dimension;
        if bindings < LEAST_BINDINGS
            || binding_bytes < crate::LEAST_BINDING_LIMIT
            || invocations.min(most_groups) == 0
        {
            let message = format!(
                "the device on {:?} allows too little: ask it for compute shaders with {LEAST_BINDINGS} storage buffers",
                info.name
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let size = |tiny: u32, usual: u32| if options.tiny_limits { tiny } else { usual };
        let is_lavapipe = [&info.name, &info.driver].iter().any(|name| name.contains("llvmpipe"));
        let gpu = Gpu {
            workgroup_size: 1 << invocations.min(size(16, 256)).ilog2(),
            shared_bytes: limits.max_compute_workgroup_storage_size.min(size(256, u32::MAX)),
            binding_bytes: binding_bytes / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT,
            has_subgroups: features.contains(Features::SUBGROUP),
            // Metal may write the whole vector back, and so WGSL promises nothing.
            has_component_stores: matches!(info.backend, Backend::Vulkan | Backend::Dx12)
                && !options.tiny_limits,
            has_dynamic_barriers: !Description::of_device(device).uses_fxc(),
            has_loop_budget: is_lavapipe,
            // It does so on processors without AVX-512.
            misrounds_f64: is_lavapipe,
        };
        let target = Target {
            machine: Machine::Gpu(gpu),
            int_bits: if features.contains(Features::SHADER_INT64) { 64 } else { 32 },
            limb_bits: 32,
            has_ifma: false,
            has_carryless: false,
            has_few_threads: false,
            worth_a_variant: 1 << 16,
            outlining: None,
            has_fast_divide: false,
            has_f64: features.contains(Features::SHADER_F64),
            // One binding is kept for the status.
            max_columns: bindings as usize - 1,
            cache_bytes: size(512, 256 << 10).into(),
            most_block_len: 1 << 14,
            max_kernel_size: size(40, 1000) as usize,
        };
        Ok(Self {
            target,
            most_groups: most_groups.min(size(24, 65_535)),
            immediate_bytes: if features.contains(Features::IMMEDIATES) {
                limits.max_immediate_size
            } else {
                0
            },
            transfer_bytes: limits.max_buffer_size.min(size(1 << 14, 1 << 24).into()) / BUFFER_ALIGNMENT
                * BUFFER_ALIGNMENT,
            most_nesting: if is_lavapipe { LAVAPIPE_NESTING } else { usize::MAX },
            cached_kernels: size(8, 512) as usize,
            time_slice: if options.finest_slices { TimeSlice::FINEST } else { TimeSlice::USUAL },
            needs_detours: info.name.contains("SwiftShader"),
            has_word_pairs: info.backend != Backend::Dx12,
            // wgpu's no-op device runs nothing, and so would leave no marks.
            needs_marks: info.backend == Backend::Metal
                || options.tiny_limits && info.backend != Backend::Noop,
        })
    }

    /// How a shader takes this many words of arguments.
    pub fn interface(&self, workgroup_size: u32, argument_words: u32) -> Interface {
        Interface {
            workgroup_size,
            argument_words,
            has_immediates: 4 * argument_words <= self.immediate_bytes,
            has_word_pairs: self.has_word_pairs,
            needs_detours: self.needs_detours,
        }
    }

    pub fn gpu(&self) -> &Gpu {
        self.target.gpu().expect("it was made as a GPU")
    }
}
