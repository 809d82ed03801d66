//! Has Mesa's driver for AMD's cards compile shaders. With `RADV_FORCE_FAMILY` it needs no card, and runs nothing.

#![allow(unsafe_code)]

use std::collections::HashMap;

use accfuse_benches::Result;
use ash::khr::pipeline_executable_properties as executables;
use ash::vk;

/// The most bytes of arguments that the driver takes without a buffer.
pub const IMMEDIATE_BYTES: u32 = 256;

/// The driver. It lives as long as the process, so nothing of it is destroyed.
pub struct Radv {
    /// That of the card that it compiles for.
    pub name: String,
    device: ash::Device,
    executables: executables::Device,
}

impl Radv {
    pub fn open() -> Result<Self> {
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        // wgpu asks for robust accesses too.
        let features = vk::PhysicalDeviceFeatures::default()
            .robust_buffer_access(true)
            .shader_int64(true)
            .shader_float64(true);
        let mut wanted = vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default()
            .pipeline_executable_info(true);
        let extensions = [executables::NAME.as_ptr()];
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .enabled_features(&features)
            .push_next(&mut wanted);
        // SAFETY: the loader is never unloaded, and each structure outlives the call that reads it.
        unsafe {
            let entry = Box::leak(Box::new(ash::Entry::load()?));
            let instance = entry
                .create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
            let named = |card| {
                Some((
                    card,
                    instance
                        .get_physical_device_properties(card)
                        .device_name_as_c_str()
                        .ok()?
                        .to_str()
                        .ok()?
                        .to_owned(),
                ))
            };
            let mut cards = instance.enumerate_physical_devices()?.into_iter().filter_map(named);
            let (card, name) = cards
                .find(|card| card.1.contains("RADV"))
                .ok_or("there is no RADV: run `.ci/platforms amd`")?;
            let device = instance.create_device(card, &info, None)?;
            Ok(Self { name, executables: executables::Device::new(&instance, &device), device })
        }
    }

    /// The driver's statistics of a shader by their names. It has so many storage buffers, and perhaps a uniform one after them.
    ///
    /// # Safety
    ///
    /// The SPIR-V must be valid, and declare no other buffer and no more than [`IMMEDIATE_BYTES`].
    pub unsafe fn statistics(
        &self,
        spirv: &[u32],
        buffers: u32,
        has_uniform: bool,
    ) -> Result<HashMap<String, u64>> {
        let (device, stage) = (&self.device, vk::ShaderStageFlags::COMPUTE);
        let binding = |k| {
            let ty = if k < buffers {
                vk::DescriptorType::STORAGE_BUFFER
            } else {
                vk::DescriptorType::UNIFORM_BUFFER
            };
            vk::DescriptorSetLayoutBinding::default()
                .binding(k)
                .descriptor_type(ty)
                .descriptor_count(1)
                .stage_flags(stage)
        };
        let bindings = Vec::from_iter((0..buffers + u32::from(has_uniform)).map(binding));
        let immediates = [vk::PushConstantRange::default().stage_flags(stage).size(IMMEDIATE_BYTES)];
        // SAFETY: the layout has all that the shader declares, and every statistic of RADV's is a `u64`.
        unsafe {
            let sets = [device.create_descriptor_set_layout(
                &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings),
                None,
            )?];
            let layout =
                vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(&immediates);
            let module =
                device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(spirv), None)?;
            let info = vk::ComputePipelineCreateInfo::default()
                .flags(vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR)
                .layout(device.create_pipeline_layout(&layout, None)?)
                .stage(
                    vk::PipelineShaderStageCreateInfo::default().stage(stage).module(module).name(c"main"),
                );
            let pipelines = device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            let executable =
                vk::PipelineExecutableInfoKHR::default().pipeline(pipelines.map_err(|failure| failure.1)?[0]);
            let statistics = self.executables.get_pipeline_executable_statistics(&executable)?;
            statistics
                .iter()
                .map(|statistic| Ok((statistic.name_as_c_str()?.to_str()?.to_owned(), statistic.value.u64)))
                .collect()
        }
    }
}
