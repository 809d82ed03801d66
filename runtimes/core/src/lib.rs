//! What the backends of accfuse share: buffers, the runtime trait and the executor of plans.
//! **Internal: no part of this API is stable.** Use `accfuse`.

mod column;
mod device;
mod executor;
mod host;
mod pool;
mod runtime;

pub use column::{Column, DeviceColumn, Job};
pub use device::{Device, Pass, Run};
pub use executor::Executor;
pub use host::{HostBuffer, HostPool, machine_memory};
pub use pool::{Lease, Pool};
pub use runtime::{Call, Cost, Counter, Counters, Executable, Input, Outputs, Runtime};
