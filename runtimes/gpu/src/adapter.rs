//! Finds an adapter and opens a device on it.

use accfuse_compiler::{Error, ErrorKind, Result};
use wgpu::{Adapter, AdapterInfo, DeviceType, Features};

const ADVICE: &str = "install a Vulkan, Metal or Direct3D 12 driver; without a GPU, Mesa's software driver \
    will do (the package `mesa-vulkan-drivers` on Debian and Ubuntu)";

/// Whether the adapter is a driver that runs shaders on the CPU.
pub fn is_software(info: &AdapterInfo) -> bool {
    info.device_type == DeviceType::Cpu
}

/// The best adapter of those whose name contains `name`.
pub fn choose(name: Option<&str>) -> Result<Adapter> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
    // No dispatch is indirect, and this would compile shaders for every new device.
    descriptor.flags.remove(wgpu::InstanceFlags::VALIDATION_INDIRECT_CALL);
    let backends = descriptor.backends;
    let mut adapters = pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    adapters.retain(|adapter| {
        adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
    });
    adapters.sort_by_key(|adapter| rank(&adapter.get_info()));
    let names: Vec<String> = adapters.iter().map(|adapter| adapter.get_info().name).collect();
    let wanted = name.unwrap_or_default().to_lowercase();
    if let Some(best) = names.iter().position(|name| name.to_lowercase().contains(&wanted)) {
        return Ok(adapters.swap_remove(best));
    }
    let message = match name {
        None => format!("there is no GPU adapter: {ADVICE}"),
        Some(name) if names.is_empty() => format!("there is no GPU adapter, {name:?} or other: {ADVICE}"),
        Some(name) => format!("no GPU adapter has {name:?} in its name: there are {names:?}"),
    };
    Err(Error::new(ErrorKind::NoDevice, message))
}

fn rank(info: &AdapterInfo) -> u8 {
    match info.device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu => 2,
        DeviceType::Other => 3,
        DeviceType::Cpu => 4,
    }
}

/// A device with the adapter's own limits, and the features that shaders can use.
pub fn open(adapter: &Adapter) -> Result<(wgpu::Device, wgpu::Queue)> {
    let useful = Features::SHADER_F64 | Features::SHADER_INT64 | Features::SUBGROUP | Features::IMMEDIATES;
    let descriptor = wgpu::DeviceDescriptor {
        label: Some("accfuse"),
        required_features: adapter.features() & useful,
        required_limits: adapter.limits(),
        ..Default::default()
    };
    pollster::block_on(adapter.request_device(&descriptor)).map_err(|error| {
        Error::new(ErrorKind::Device, format!("cannot open the GPU {:?}: {error}", adapter.get_info().name))
    })
}
