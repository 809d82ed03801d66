//! What the compiler needs to know of the machine that it compiles for.

use crate::ir::Type;

/// A description of a machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    /// How it runs things side by side.
    pub machine: Machine,
    /// The widest integer that it has: 32 or 64.
    pub int_bits: u32,
    /// The width of the limbs that wider integers are made of: 32 or 64.
    pub limb_bits: u32,
    /// Whether it has `f64`.
    pub has_f64: bool,
    /// The most columns that one kernel may read and write together.
    pub max_columns: usize,
    /// The most operations that fusion puts in one kernel.
    pub max_kernel_size: usize,
}

/// The two kinds of machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Machine {
    /// Threads that each run a range of the work, with vector lanes inside.
    Cpu {
        /// The width of a vector register; 0 for none.
        vector_bits: u32,
    },
    /// Workgroups of invocations that address memory by 32-bit words. They have no integers
    /// below 32 bits, no carries and no high multiply, and their floats only roughly follow IEEE 754.
    Gpu(Gpu),
}

/// The limits of a GPU.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gpu {
    /// Invocations in a workgroup, a power of two.
    pub workgroup_size: u32,
    /// Bytes of memory that a workgroup shares.
    pub shared_bytes: u32,
    /// Bytes in one binding.
    pub binding_bytes: u64,
    /// Whether its driver silently cuts loops short once they have run for long.
    pub has_loop_budget: bool,
    /// Whether its driver may truncate and round an `f64` with only the precision of an `f32`.
    pub misrounds_f64: bool,
}

impl Gpu {
    /// The number of elements in each piece of a column but the last: a power of two.
    pub fn piece_len(&self, ty: Type) -> u64 {
        1 << (self.binding_bytes / u64::from(ty.bytes())).max(1).ilog2()
    }
}

impl Target {
    /// A 64-bit CPU with vectors of this width.
    pub fn cpu(vector_bits: u32) -> Self {
        Self {
            machine: Machine::Cpu { vector_bits },
            int_bits: 64,
            limb_bits: 64,
            has_f64: true,
            // More streams than this defeat the prefetchers and spill every address.
            max_columns: 32,
            max_kernel_size: 2000,
        }
    }

    /// Its limits, if it is a GPU.
    pub fn gpu(&self) -> Option<&Gpu> {
        match &self.machine {
            Machine::Gpu(gpu) => Some(gpu),
            Machine::Cpu { .. } => None,
        }
    }
}
