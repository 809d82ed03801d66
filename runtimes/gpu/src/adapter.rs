//! Finds an adapter and opens a device on it.

use accfuse_compiler::{Error, ErrorKind, Result};
use wgpu::{Adapter, AdapterInfo, Backend, DeviceType, Features, InstanceDescriptor, InstanceFlags};

const ADVICE: &str = "install a Vulkan, Metal or Direct3D 12 driver; without a GPU, Mesa's software driver \
    will do (the package `mesa-vulkan-drivers` on Debian and Ubuntu)";

/// Whether the adapter is a driver that runs shaders on the CPU.
pub fn is_software(info: &AdapterInfo) -> bool {
    info.device_type == DeviceType::Cpu
}

/// What an adapter is chosen and named by.
pub struct Description {
    info: AdapterInfo,
    /// All that the adapter offers.
    features: Features,
}

impl Description {
    fn of(adapter: &Adapter) -> Self {
        Self { info: adapter.get_info(), features: adapter.features() }
    }

    /// That of the adapter of a device, which may itself have fewer features.
    pub fn of_device(device: &wgpu::Device) -> Self {
        let features = device.as_core().map_or_else(|| device.features(), |core| core.adapter().features());
        Self { info: device.adapter_info(), features }
    }

    /// Whether Direct3D's old compiler makes its shaders, which takes tens of seconds over wide arithmetic.
    ///
    /// wgpu falls back to it when `dxcompiler.dll` is missing, and does not say so. But it then offers
    /// nothing of shader model 6, while all but the oldest GPUs have one of these two features.
    pub fn uses_fxc(&self) -> bool {
        self.info.backend == Backend::Dx12
            && !self.features.intersects(Features::SHADER_INT64 | Features::SUBGROUP)
    }

    /// The name of a backend on it.
    pub fn name(&self) -> String {
        let compiler = if self.uses_fxc() { ", FXC" } else { "" };
        let kind = if is_software(&self.info) { ", software" } else { "" };
        format!("gpu ({}, {:?}{compiler}{kind})", self.info.name, self.info.backend)
    }

    /// The lower, the better.
    fn rank(&self) -> (u8, bool) {
        let kind = match self.info.device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu => 2,
            DeviceType::Other => 3,
            DeviceType::Cpu => 4,
        };
        (kind, self.uses_fxc())
    }
}

/// wgpu's settings, before its environment variables change them.
fn instance_descriptor() -> InstanceDescriptor {
    let mut descriptor = InstanceDescriptor::new_without_display_handle();
    // wgpu sets this in debug builds, and on Direct3D it turns the shader optimiser off.
    descriptor.flags.remove(InstanceFlags::DEBUG);
    // No dispatch is indirect, and this would compile shaders for every new device.
    descriptor.flags.remove(InstanceFlags::VALIDATION_INDIRECT_CALL);
    descriptor
}

/// The adapters that run compute shaders, the best first.
fn adapters() -> Vec<Adapter> {
    let descriptor = instance_descriptor().with_env();
    let backends = descriptor.backends;
    let mut adapters = pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    adapters.retain(|adapter| {
        adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
    });
    adapters.sort_by_key(|adapter| Description::of(adapter).rank());
    adapters
}

/// The best adapter that is worth preferring to the CPU, or why there is none.
pub fn choose_fast() -> Result<Adapter, String> {
    let mut adapters = adapters();
    let best = first_fast(&Vec::from_iter(adapters.iter().map(Description::of)))?;
    Ok(adapters.swap_remove(best))
}

fn first_fast(adapters: &[Description]) -> Result<usize, String> {
    let is_hardware = |adapter: &Description| !is_software(&adapter.info);
    adapters.iter().position(|adapter| is_hardware(adapter) && !adapter.uses_fxc()).ok_or_else(|| {
        match adapters.iter().find(|adapter| is_hardware(adapter)) {
            None => "there is no hardware GPU".into(),
            Some(slow) => format!(
                "{} compiles shaders too slowly: install a Vulkan driver, \
                or put dxcompiler.dll beside the program",
                slow.name()
            ),
        }
    })
}

/// The best adapter of those whose name contains `name`.
pub fn choose(name: Option<&str>) -> Result<Adapter> {
    let mut adapters = adapters();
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

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter(kind: DeviceType, backend: Backend, features: Features) -> Description {
        Description { info: AdapterInfo { name: "card".into(), ..AdapterInfo::new(kind, backend) }, features }
    }

    fn with_fxc() -> Description {
        adapter(DeviceType::DiscreteGpu, Backend::Dx12, Features::IMMEDIATES)
    }

    #[test]
    fn a_name_says_when_fxc_compiles_the_shaders() {
        assert_eq!(with_fxc().name(), "gpu (card, Dx12, FXC)");
        assert_eq!(
            adapter(DeviceType::DiscreteGpu, Backend::Dx12, Features::SUBGROUP).name(),
            "gpu (card, Dx12)"
        );
        assert_eq!(
            adapter(DeviceType::Cpu, Backend::Vulkan, Features::empty()).name(),
            "gpu (card, Vulkan, software)"
        );
    }

    #[test]
    fn fxc_is_never_preferred_to_the_cpu() {
        let software = || adapter(DeviceType::Cpu, Backend::Vulkan, Features::SUBGROUP);
        let integrated = adapter(DeviceType::IntegratedGpu, Backend::Vulkan, Features::empty());
        assert_eq!(first_fast(&[with_fxc(), integrated, software()]), Ok(1));
        assert!(first_fast(&[with_fxc(), software()]).unwrap_err().contains("dxcompiler.dll"));
        assert!(first_fast(&[software()]).unwrap_err().contains("no hardware GPU"));
        assert!(
            adapter(DeviceType::DiscreteGpu, Backend::Vulkan, Features::empty()).rank() < with_fxc().rank()
        );
    }

    #[test]
    fn a_debug_build_keeps_the_shader_optimiser() {
        assert!(!instance_descriptor().flags.contains(InstanceFlags::DEBUG));
    }
}
