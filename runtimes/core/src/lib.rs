//! What the backends of accfuse share: buffers, the runtime trait and the executor of plans.
//! **Internal: no part of this API is stable.** Use `accfuse`.

mod addresses;
mod cgroup;
mod column;
mod device;
mod disk;
mod eviction;
mod executor;
mod host;
mod machine;
mod pool;
mod runtime;
mod stack;

pub use addresses::Addresses;
pub use column::{Column, DeviceColumn, Job};
pub use device::{Device, KernelRun, PhasedLaunch, RoutineRun};
pub use disk::{CacheSettings, DiskCache, Key};
pub use eviction::retry_after_eviction;
pub use executor::Executor;
pub use host::{HostBuffer, HostPool};
pub use machine::machine_memory;
pub use pool::{Lease, Pool};
pub use runtime::{Call, Cost, Counter, Counters, Executable, Input, Outputs, Runtime, Section};
pub use stack::{on_large_stack, on_large_stack_if_possible};
