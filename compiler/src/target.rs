//! What the compiler needs to know of the machine that it compiles for.

use std::fmt;

use crate::ir::Type;

/// A description of a machine.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Target {
    /// Whether it is a CPU or a GPU, with the details of that.
    pub machine: Machine,
    /// The widest integer that it has: 32 or 64.
    pub int_bits: u32,
    /// The width of the limbs that wider integers are made of: 32 or 64.
    pub limb_bits: u32,
    /// Whether to multiply wide integers in 52-bit digits, with AVX-512 IFMA. That is fast only in vectors.
    pub has_ifma: bool,
    /// Whether it has carry-less products, in vectors too.
    pub has_carryless: bool,
    /// Whether it divides two limbs by one about as fast as a reciprocal could.
    pub has_fast_divide: bool,
    /// Whether there are so few threads that one alone beats all of them with atomics. It affects speed only.
    pub has_few_threads: bool,
    /// Whether it has `f64`.
    pub has_f64: bool,
    /// The most columns that one kernel may read and write together.
    pub max_columns: usize,
    /// The bytes that one core can count on finding in its own cache.
    pub cache_bytes: u64,
    /// The most columns of a row that are folded in one piece.
    pub most_block_len: u64,
    /// The most operations that fusion puts in one kernel.
    pub max_kernel_size: usize,
    /// The number of positions from which a launch is long enough to repay compiling a specialised variant.
    pub worth_a_variant: u64,
    /// When to outline a repeated operation into a function. A GPU never does, since its driver would inline
    /// the calls.
    pub outlining: Option<Outlining>,
}

/// The thresholds for outlining. Below them inline code is faster, since it keeps its values in registers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Outlining {
    /// How often an operation must occur in the body of a loop.
    pub repeats: usize,
    /// The total [size](crate::ir::Func::size) that such operations must reach in that body.
    pub size: usize,
}

/// The two kinds of machine.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Machine {
    /// Threads that each run a range of the work, with vector lanes inside.
    Cpu(Isa),
    /// Workgroups of invocations that address memory by 32-bit words. They have no integers
    /// below 32 bits, no carries and no high multiply, and their floats only roughly follow IEEE 754.
    Gpu(Gpu),
}

/// The instruction set of a CPU. Each has the abilities of those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    /// No vectors.
    Scalar,
    /// SSE4.1, as far as Cranelift has it.
    Baseline,
    /// AArch64's vectors, likewise. They have the same width, twice the registers and a fused multiply-add.
    Neon,
    /// x86-64-v3.
    Avx2,
    /// x86-64-v4.
    Avx512,
    /// AVX-512 with IFMA, VBMI and VPOPCNTDQ, as from Ice Lake and Zen 4 on.
    Avx512Ifma,
}

impl Isa {
    /// The size of a vector register; 0 for none.
    pub fn vector_bytes(self) -> u32 {
        match self {
            Isa::Scalar => 0,
            Isa::Baseline | Isa::Neon => 16,
            Isa::Avx2 => 32,
            Isa::Avx512 | Isa::Avx512Ifma => 64,
        }
    }

    /// The number of vector registers.
    pub fn registers(self) -> u32 {
        if self >= Isa::Avx512 || self == Isa::Neon { 32 } else { 16 }
    }

    /// Whether [`Op::Fma`](crate::ir::Op::Fma) is an instruction. If not, it is a call.
    pub fn has_fma(self) -> bool {
        self >= Isa::Neon
    }

    /// Whether it loads and stores consecutive elements of `ty` under a mask.
    pub fn can_mask(self, ty: Type) -> bool {
        self >= Isa::Avx512 || self == Isa::Avx2 && ty.bits() >= 32
    }

    /// Whether one instruction loads elements of `ty` from unrelated multiples of `stride` bytes.
    pub fn can_gather(self, ty: Type, stride: u16) -> bool {
        self >= Isa::Avx2 && ty.bits() >= 32 && matches!(stride, 4 | 8)
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Isa::Scalar => "no vectors",
            Isa::Baseline => "128-bit vectors",
            Isa::Neon => "128-bit vectors of NEON",
            Isa::Avx2 => "AVX2",
            Isa::Avx512 => "AVX-512",
            Isa::Avx512Ifma => "AVX-512 with IFMA",
        })
    }
}

/// The limits of a GPU.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Gpu {
    /// Invocations in a workgroup, a power of two.
    pub workgroup_size: u32,
    /// Bytes of memory that a workgroup shares.
    pub shared_bytes: u32,
    /// Bytes in one binding.
    pub binding_bytes: u64,
    /// Whether the invocations of a subgroup can read each other's values.
    pub has_subgroups: bool,
    /// Whether a store to one component of a vector is sure to leave the others untouched.
    pub has_component_stores: bool,
    /// Whether a barrier may be behind a test of what was loaded from memory. Direct3D's old compiler cannot tell
    /// that the whole workgroup agrees, and refuses.
    pub has_dynamic_barriers: bool,
    /// Whether its driver silently cuts loops short once they have run for long. Mesa's lavapipe gives
    /// all the loops of a shader one budget of 65,535 iterations.
    pub has_loop_budget: bool,
    /// Whether its driver may truncate and round an `f64` with only the precision of an `f32`, as
    /// lavapipe does without AVX-512. Both are then built from `floor`.
    pub misrounds_f64: bool,
}

impl Gpu {
    /// The number of pieces of a column. An empty one has room for an element.
    pub fn pieces(&self, ty: Type, len: u64) -> u64 {
        len.div_ceil(self.piece_len(ty)).max(1)
    }

    /// The number of elements in each piece of a column but the last: a power of two.
    pub fn piece_len(&self, ty: Type) -> u64 {
        1 << (self.binding_bytes / u64::from(ty.bytes())).max(1).ilog2()
    }
}

impl Target {
    /// A 64-bit CPU with these instructions.
    pub fn cpu(isa: Isa) -> Self {
        Self {
            machine: Machine::Cpu(isa),
            int_bits: 64,
            limb_bits: 64,
            has_ifma: isa >= Isa::Avx512Ifma,
            has_carryless: false,
            has_fast_divide: false,
            has_few_threads: false,
            has_f64: true,
            // More streams than this defeat the prefetchers and spill every address.
            max_columns: 32,
            cache_bytes: 256 << 10,
            most_block_len: 1 << 14,
            max_kernel_size: 2000,
            worth_a_variant: 1 << 13,
            // About what a processor's cache of decoded instructions holds.
            outlining: Some(Outlining { repeats: 8, size: 1400 }),
        }
    }

    /// Its limits, if it is a GPU.
    pub fn gpu(&self) -> Option<&Gpu> {
        match &self.machine {
            Machine::Gpu(gpu) => Some(gpu),
            Machine::Cpu(_) => None,
        }
    }

    /// Its instructions. An invocation on a GPU has no vectors.
    pub fn isa(&self) -> Isa {
        match self.machine {
            Machine::Cpu(isa) => isa,
            Machine::Gpu(_) => Isa::Scalar,
        }
    }
}
