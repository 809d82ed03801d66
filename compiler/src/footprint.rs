//! Predicts the memory that compiling will take, since a lack of it there ends the process.
//!
//! That memory is in proportion to the instructions that a function is lowered to. A closure may have
//! a million operations, each of which may become thousands. But such a closure repeats a few kinds
//! of operation, so one of each kind is lowered alone and counted.
//!
//! The figures are the most address space that long chains of each kind took on x86-64, from tracing
//! to machine code. The least was two thirds of that, mostly because tables grow by doubling.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::build::{Builder, Val};
use crate::graph::{Graph, Node};
use crate::ir::{Func, Inst, Op, Stage, Stmt, Value};
use crate::status::Reporting;
use crate::target::{Isa, Target};

/// For a traced operation, while its graph is simplified and fused.
const PLANNING_BYTES: u64 = 600;
/// For a lowered instruction.
const INSTRUCTION_BYTES: u64 = 2000;
/// For one that makes or takes a carry, without AVX2 and with it. Cranelift has no flags to keep that in.
const CARRY_BYTES: [u64; 2] = [3700, 2600];
/// For a branch or a loop.
const CONTROL_BYTES: u64 = 6 * INSTRUCTION_BYTES;

/// Operations whose rough sizes add up to less are not worth lowering twice.
const WORTH_SAMPLING: usize = 4096;

/// About the most bytes that [planning](crate::plan()) a graph takes.
pub fn planning_bytes(graph: &Graph) -> u64 {
    let of_node = |node: &Node| match node {
        Node::Control(control) => control.bodies.iter().map(|body| planning_bytes(&body.0)).sum::<u64>(),
        _ => node.closures().map(|closure| closure.func.insts.len() as u64 * PLANNING_BYTES).sum(),
    };
    graph.nodes.values().map(of_node).sum()
}

/// About the most bytes that compiling a function takes, from what it was [lowered](crate::lower) to.
pub fn compiling_bytes(lowered: &Func, target: &Target) -> u64 {
    let of_inst = |inst: &Inst| match inst.op {
        Op::MulAddLow | Op::MulAddHigh | Op::AddCarry | Op::CarryOut | Op::SubBorrow | Op::BorrowOut => {
            CARRY_BYTES[usize::from(target.isa() >= Isa::Avx2)]
        }
        _ => INSTRUCTION_BYTES,
    };
    let mut bytes = lowered.insts.values().map(of_inst).sum();
    lowered.body.walk(&mut |stmt| bytes += if matches!(stmt, Stmt::Let(_)) { 0 } else { CONTROL_BYTES });
    bytes
}

/// The same before it is lowered.
pub fn predicted_bytes(func: &Func, target: &Target) -> u64 {
    let size = func.size();
    if size < WORTH_SAMPLING {
        return size as u64 * INSTRUCTION_BYTES;
    }
    // Operations are of a kind if they differ only in the values of their operands.
    let mut kinds = FxHashMap::<_, (&Inst, usize)>::default();
    let mut bytes = compiling_bytes(func, target);
    for inst in func.insts.values() {
        if is_arithmetic(inst) {
            let operands = inst.args.iter().map(|&arg| (func.ty(arg), is_constant(func, arg)));
            let kind = (inst.op, inst.ty, operands.collect::<SmallVec<[_; 4]>>());
            kinds.entry(kind).or_insert((inst, 0)).1 += 1;
        } else {
            // A check becomes a test, a select and a flag.
            let parts = func.size_of(inst) * if inst.op.can_fault() { 4 } else { 1 };
            bytes += parts.saturating_sub(1) as u64 * INSTRUCTION_BYTES;
        }
    }
    for (inst, count) in kinds.into_values() {
        let size = func.size_of(inst);
        let sampled = (count > 1 && count * size >= WORTH_SAMPLING).then(|| sample(func, inst, target));
        let each = sampled.flatten().unwrap_or(size as u64 * INSTRUCTION_BYTES);
        bytes += count as u64 * each.saturating_sub(INSTRUCTION_BYTES);
    }
    bytes
}

fn is_arithmetic(inst: &Inst) -> bool {
    inst.op.stages() == (Stage::Traced, Stage::Total) && !inst.args.is_empty()
}

fn is_constant(func: &Func, value: Value) -> bool {
    match func[value].op {
        Op::Concat | Op::Compose => func[value].args.iter().all(|&arg| func.constant(arg).is_some()),
        _ => func.constant(value).is_some(),
    }
}

/// The bytes for one instruction, less those for its operands and constants, which others share.
fn sample(func: &Func, inst: &Inst, target: &Target) -> Option<u64> {
    fn copy<'b>(b: &'b Builder, func: &Func, inst: &Inst) -> Val<'b> {
        let operand = |&arg: &Value| {
            if is_constant(func, arg) { copy(b, func, &func[arg]) } else { b.param(func.ty(arg)) }
        };
        b.op(inst.op, inst.ty, &Vec::from_iter(inst.args.iter().map(operand)))
    }
    let b = Builder::new(Stage::Scheduled);
    let lowered = crate::lower(&b.finish(&[copy(&b, func, inst)]), Reporting::Fast, target).ok()?;
    let constants = lowered.insts.values().filter(|inst| matches!(inst.op, Op::Const(_))).count();
    Some(compiling_bytes(&lowered, target) - (constants + lowered.params.len()) as u64 * INSTRUCTION_BYTES)
}
