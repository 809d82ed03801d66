//! The configurations that the suite runs in.

use std::sync::LazyLock;

use accfuse::{Backend, BackendBuilder, InstructionSet, Result};
use wgpu::{Adapter, Device, DeviceDescriptor, Features, Limits, Queue};

/// The optional features that the GPU backend uses.
const OPTIONAL: Features =
    Features::SHADER_F64.union(Features::SHADER_INT64).union(Features::SUBGROUP).union(Features::IMMEDIATES);

/// The family of a backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The reference.
    Interpreter,
    /// Native code.
    Cpu,
    /// Shaders.
    Gpu,
}

/// One way to set up a backend.
#[derive(Clone, Copy)]
pub struct Config {
    /// Its name among the tests.
    pub name: &'static str,
    /// Its family.
    pub kind: Kind,
    /// Whether its limits are shrunk. A GPU then also has no optional feature.
    pub is_tiny: bool,
    settings: fn(BackendBuilder) -> BackendBuilder,
}

macro_rules! configs {
    ($d:tt $($name:ident: $kind:ident, $is_tiny:literal, $settings:expr;)*) => {
        /// Calls a macro with the name of every configuration after its own arguments.
        #[macro_export]
        macro_rules! for_configs {
            ($d apply:path, $d($d arguments:tt)*) => { $d apply!($d($d arguments)* $($name)*); };
        }

        /// The subject of each configuration, which all its tests share.
        pub mod shared {
            use super::*;
            use crate::Subject;
            $(
                #[doc = concat!("The subject of `", stringify!($name), "`.")]
                pub fn $name() -> &'static Subject {
                    const CONFIG: Config = Config { name: stringify!($name), kind: Kind::$kind, is_tiny: $is_tiny, settings: $settings };
                    static SUBJECT: LazyLock<Subject> = LazyLock::new(|| Subject::open(CONFIG, |builder| builder));
                    &SUBJECT
                }
            )*
        }
    };
}

configs! { $
    interpreter: Interpreter, false, |builder| builder;
    cpu: Cpu, false, |builder| builder;
    cpu_baseline: Cpu, false, |builder| capped(builder, InstructionSet::Baseline).__also_compile_for("aarch64-unknown-linux-gnu");
    cpu_avx2: Cpu, false, |builder| capped(builder, InstructionSet::Avx2);
    cpu_avx512: Cpu, false, |builder| capped(builder, InstructionSet::Avx512);
    cpu_tiny: Cpu, true, |builder| builder.threads(3).__tiny_limits();
    gpu: Gpu, false, |builder| builder;
    gpu_tiny: Gpu, true, |builder| builder.__tiny_limits().binding_limit(4096);
}

/// A processor that lacks `set` has its best instead.
fn capped(builder: BackendBuilder, set: InstructionSet) -> BackendBuilder {
    let is_there = Backend::builder().instruction_set(set).threads(1).cpu().is_ok();
    if is_there { builder.instruction_set(set) } else { builder }
}

static ADAPTER: LazyLock<Option<Adapter>> = LazyLock::new(|| {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let power_preference = wgpu::PowerPreference::HighPerformance;
    let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
    pollster::block_on(instance.request_adapter(&options)).ok()
});

/// The best adapter of this machine, which may be a software driver.
pub fn adapter() -> Option<&'static Adapter> {
    ADAPTER.as_ref()
}

/// A new device with no optional feature and WebGPU's default limits. With no adapter it is one
/// that validates and runs nothing.
pub fn plain_device() -> (Device, Queue) {
    open_device(&DeviceDescriptor::default())
}

/// The optional features that the backend uses, less those that `ACCFUSE_GPU_WITHOUT` names.
fn wanted_features() -> Features {
    let names = std::env::var("ACCFUSE_GPU_WITHOUT").unwrap_or_default();
    let feature = |name: &str| {
        let known = OPTIONAL.iter_names().find(|known| known.0 == name);
        known.unwrap_or_else(|| panic!("ACCFUSE_GPU_WITHOUT names {name:?}, which is none of {OPTIONAL:?}")).1
    };
    names.split_terminator(',').map(feature).fold(OPTIONAL, Features::difference)
}

/// A new device with these features and the adapter's own limits. With no adapter it is one that
/// runs nothing, with the limits of a desktop GPU.
pub fn device_with(required_features: Features) -> (Device, Queue) {
    let desktop =
        Limits { max_immediate_size: 128, max_storage_buffers_per_shader_stage: 32, ..Limits::default() };
    let required_limits = adapter().map_or(desktop, Adapter::limits);
    open_device(&DeviceDescriptor { required_features, required_limits, ..Default::default() })
}

fn open_device(descriptor: &DeviceDescriptor) -> (Device, Queue) {
    match adapter() {
        Some(adapter) => pollster::block_on(adapter.request_device(descriptor)).expect("the device opens"),
        None => Device::noop(descriptor),
    }
}

impl Config {
    /// A new backend, with the settings of `adjust` on top of the configuration's own.
    pub fn open(self, adjust: impl FnOnce(BackendBuilder) -> BackendBuilder) -> Result<Backend> {
        let builder = (self.settings)(Backend::builder());
        match self.kind {
            Kind::Interpreter => Ok(adjust(builder).interpreter()),
            Kind::Cpu => adjust(builder).cpu(),
            Kind::Gpu if !self.is_tiny && adapter().is_some() && wanted_features() == OPTIONAL => {
                adjust(builder).gpu()
            }
            Kind::Gpu => {
                let (device, queue) =
                    if self.is_tiny { plain_device() } else { device_with(self.features()) };
                adjust(builder.device(device, queue)).gpu()
            }
        }
    }

    /// The optional features of its device, if it is a GPU.
    pub fn features(self) -> Features {
        let offered = adapter().map_or(OPTIONAL, Adapter::features);
        if self.is_tiny { Features::empty() } else { wanted_features() & offered }
    }

    pub(crate) fn has_f64(self) -> bool {
        self.kind != Kind::Gpu || self.features().contains(Features::SHADER_F64)
    }
}
