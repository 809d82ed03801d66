//! Decides which constants and addresses stay in registers, and which are rematerialised at each use.
//!
//! x86-64 has few registers, and takes constants and scaled indices as parts of instructions. AArch64 has twice as
//! many, and needs up to four instructions for a constant and five for an address on a large stack.

use accfuse_compiler::ir::{Func, Inst, Memory, Op, Type, Value};
use cranelift::codegen::ir::{self as clif, InstBuilder};
use cranelift::codegen::isa::TargetIsa;
use cranelift::frontend::FunctionBuilder;
use rustc_hash::FxHashMap;

use super::function::Regs;
use super::vector::registers;

/// The most registers of vector constants on x86-64.
const FEW_CONSTANTS: usize = 8;

/// The most constants of each kind on AArch64, where even one that is spilled costs less than making it. Each is
/// live throughout, so many more would make the allocator slow.
const MANY_CONSTANTS: usize = 128;

pub struct Kept {
    /// Whether vector constants are made once, where they are defined.
    pub has_vector_constants: bool,
    /// The same for the scalar constants that are no immediates.
    pub has_long_constants: bool,
    /// Whether a block reuses the addresses that it has computed.
    pub has_addresses: bool,
    /// The vectors that the current block has resized, by the bytes of their new lanes.
    pub resized: FxHashMap<(Value, u32), Regs>,
    /// The addresses that it has computed, by their memory, their index and its stride.
    pub addresses: FxHashMap<(Memory, clif::Value, u16), clif::Value>,
}

impl Kept {
    pub fn new(func: &Func, isa: &dyn TargetIsa) -> Self {
        let vectors = |(value, inst): (Value, &Inst)| match inst.op {
            Op::Iota(_) => registers(inst.lanes, inst.ty.bytes()),
            Op::Splat => func.constant(value).is_some().into(),
            _ => 0,
        };
        let (is_arm, long) =
            (isa.name() == "aarch64", func.insts.values().filter(|inst| is_long_constant(inst)));
        let most = if is_arm { MANY_CONSTANTS } else { FEW_CONSTANTS };
        Self {
            has_vector_constants: func.insts.iter().map(vectors).sum::<usize>() <= most,
            has_long_constants: is_arm && long.count() <= most,
            has_addresses: is_arm,
            resized: FxHashMap::default(),
            addresses: FxHashMap::default(),
        }
    }

    /// Forgets the block's cached registers, whose definitions may not dominate what follows.
    pub fn leave_block(&mut self) {
        self.resized.clear();
        self.addresses.clear();
    }
}

/// Whether it is a scalar constant that AArch64's arithmetic cannot take as an immediate.
pub fn is_long_constant(inst: &Inst) -> bool {
    let is_long = |bits| inst.ty.is_float() || Type::sint(inst.ty.bits()).int_value(bits).abs() >= 1 << 12;
    matches!(inst.op, Op::Const(bits) if inst.ty.bits() >= 32 && is_long(bits))
}

/// A copy of `x` that is opaque to Cranelift, which would otherwise rematerialise a constant or the sums of
/// an address at each use.
pub fn opaque(b: &mut FunctionBuilder, x: clif::Value) -> clif::Value {
    if b.func.dfg.value_type(x).is_int() { b.ins().bor(x, x) } else { x }
}
