//! A GPU in software, for what no driver on a test machine shows.
//!
//! A [`backend`] compiles programs as a real GPU's does, and hands each dispatch to a [`Driver`]. The driver
//! [`Shuffled`] runs them with subgroups of any width, and in any order that a real GPU might take.

mod device;
mod invocation;
mod shuffled;
mod workgroup;

use accfuse_compiler::target::{Gpu, Isa, Machine, Target};

pub use device::{Driver, Shader, backend};
pub use invocation::{Touch, touches};
pub use shuffled::{Counts, Shuffled};

/// What the compiler is told: a desktop card.
pub fn target() -> Target {
    let gpu = Gpu {
        workgroup_size: 256,
        shared_bytes: 48 << 10,
        binding_bytes: 1 << 31,
        has_subgroups: true,
        has_component_stores: true,
        has_dynamic_barriers: true,
        has_loop_budget: false,
        misrounds_f64: false,
    };
    Target {
        machine: Machine::Gpu(gpu),
        limb_bits: 32,
        max_columns: 127,
        max_kernel_size: 1000,
        outlining: None,
        worth_a_variant: 1 << 16,
        ..Target::cpu(Isa::Scalar)
    }
}
