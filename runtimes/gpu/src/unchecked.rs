//! Hands a shader to wgpu without the run-time checks that the compiler has already made.

#![allow(unsafe_code)]

use std::borrow::Cow;

use accfuse_compiler::ir::Func;

/// The shader of `emitted`, which [`crate::emit::module`] has made of `func`.
pub fn module(device: &wgpu::Device, func: &Func, emitted: naga::Module) -> wgpu::ShaderModule {
    let checks = wgpu::ShaderRuntimeChecks {
        bounds_checks: false,
        int_div_checks: false,
        force_loop_bounding: func.body.has_user_loop(),
        ..wgpu::ShaderRuntimeChecks::checked()
    };
    let source = wgpu::ShaderSource::Naga(Cow::Owned(emitted));
    // SAFETY: a lowered function checks every index that is not proved to be in range, and guards
    // every divisor, as it must for a CPU. Only a user's loop may fail to end, and wgpu still bounds those.
    unsafe {
        device.create_shader_module_trusted(
            wgpu::ShaderModuleDescriptor { label: Some("accfuse"), source },
            checks,
        )
    }
}
