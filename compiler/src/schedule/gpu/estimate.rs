//! Estimates the work of a shader before it has ever run.
//!
//! The runtime cuts long launches by it, so that no watchdog resets the device. Too high an estimate
//! costs a wait or two until the true speed is measured, and too low a one may cost the device. So
//! it counts both arms of every branch, and takes loops to be long.

use serde::{Deserialize, Serialize};

use crate::ir::{Func, Inst, Op, Type};

/// The iterations assumed for the loops of a closure, which may depend on data.
pub(super) const USER_ITERATIONS: u64 = 1 << 13;

/// The same for the loops that legalisation adds, which run over the bits or limbs of a number.
pub(super) const ARITHMETIC_ITERATIONS: u64 = 1 << 8;

/// The same for the loops of a routine, which share a tile out among a workgroup.
pub(super) const TILE_ITERATIONS: u64 = 4;

/// What a shader is expected to cost.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Estimate {
    /// The operations for each position of a kernel, or for each unit of a routine.
    pub operations: u64,
    /// Whether it has branches or loops that its arguments may steer.
    pub varies: bool,
}

/// The size of a launch.
#[derive(Debug, Clone, Copy)]
pub struct Workload {
    /// The number of its units.
    pub units: u64,
    /// How many of them a workgroup takes. A launch may be cut at any multiple of this.
    pub units_per_group: u64,
    /// The most positions in a unit of a kernel; 1 for a routine.
    pub unit_len: u64,
}

/// The operations of a legal function if every instruction runs once.
pub(super) fn operations(func: &Func) -> u64 {
    func.insts.values().map(weight).sum()
}

fn weight(inst: &Inst) -> u64 {
    match inst.op {
        Op::Const(_) | Op::Param | Op::AtMost(_) | Op::Bitcast => 0,
        _ if inst.op.access().is_some() => 8,
        Op::Div | Op::Sqrt => 16,
        // Most GPUs have few units for these.
        _ if inst.ty == Type::F64 => 16,
        _ => 1,
    }
}
