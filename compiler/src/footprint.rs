//! Predicts the memory that compiling will take. A failed allocation in the compiler would abort the process,
//! so a backend checks for room first.
//!
//! That memory is proportional to the number of instructions that a function is lowered to. A closure may
//! have a million operations, each of which may become thousands. But such a closure repeats a few kinds of
//! operation, so one of each kind is lowered alone and counted. An operation that becomes a call counts as
//! one instruction for each limb.
//!
//! The constants are the peak address space that long chains of each kind took on x86-64, from tracing to
//! machine code. The lowest measurements were two thirds of that, mostly because tables grow by doubling.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::build::Builder;
use crate::calls::Calls;
use crate::graph::{Graph, Node};
use crate::ir::{Func, Inst, Op, Stage, Stmt, Value};
use crate::status::Reporting;
use crate::target::{Isa, Target};
use crate::vectorize;

/// For a traced operation, while its graph is simplified and fused.
const PLANNING_BYTES: u64 = 600;
/// For a lowered instruction.
const INSTRUCTION_BYTES: u64 = 2000;
/// For each further register or lane of a vector instruction.
const PART_BYTES: u64 = 900;
/// For an instruction that makes or takes a carry, without AVX2 and with it. Cranelift has no carry flag.
const CARRY_BYTES: [u64; 2] = [3700, 2600];
/// For a branch or a loop.
const CONTROL_BYTES: u64 = 6 * INSTRUCTION_BYTES;
/// How much larger than its scalar code a callee may get, counting each vector width that its calls need.
const CALLEE_COPIES: u64 = 16;

/// Below this total size, operations are estimated from their size alone, without lowering a sample.
const WORTH_SAMPLING: usize = 4096;

/// About the most bytes that [planning](crate::plan()) a graph takes.
pub fn planning_bytes(graph: &Graph) -> u64 {
    let of_node = |node: &Node| match node {
        Node::Control(control) => control.bodies.iter().map(|body| planning_bytes(&body.graph)).sum::<u64>(),
        _ => node.closures().map(|closure| closure.func.insts.len() as u64 * PLANNING_BYTES).sum(),
    };
    graph.nodes.values().map(of_node).sum()
}

/// About the most bytes that compiling a function takes, from what it was [lowered](crate::lower) to.
pub fn compiling_bytes(lowered: &Func, target: &Target) -> u64 {
    lowered.with_callees().map(|func| own_bytes(func, target)).sum()
}

fn own_bytes(lowered: &Func, target: &Target) -> u64 {
    let of_inst = |inst: &Inst| match inst.op {
        Op::MulAddLow | Op::MulAddHigh | Op::AddCarry | Op::CarryOut | Op::SubBorrow | Op::BorrowOut => {
            CARRY_BYTES[usize::from(target.isa() >= Isa::Avx2)]
        }
        _ => INSTRUCTION_BYTES + (emitted_parts(lowered, inst, target.isa()) - 1) * PART_BYTES,
    };
    let mut bytes = lowered.insts.values().map(of_inst).sum();
    lowered.body.walk(&mut |stmt| bytes += if matches!(stmt, Stmt::Let(_)) { 0 } else { CONTROL_BYTES });
    bytes
}

/// The number of registers that a vector instruction spans, or twice its lanes if an emitter scalarises it.
fn emitted_parts(func: &Func, inst: &Inst, isa: Isa) -> u64 {
    if inst.lanes == 1 {
        return 1;
    }
    let from = inst.args.first().map_or(inst.ty, |&arg| func.ty(arg));
    let is_by_lane = match inst.op {
        Op::Load(access) if isa.can_gather(inst.ty, access.stride) => false,
        Op::Load(_) | Op::Store(_) => func[inst.args[0]].lanes > 1,
        Op::Div | Op::DivWide => inst.ty.is_int(),
        _ => false,
    };
    let (lanes, bytes) = (u64::from(inst.lanes), u64::from(from.bytes().max(inst.ty.bytes())));
    if is_by_lane { 2 * lanes } else { (lanes * bytes).div_ceil(isa.vector_bytes().into()) }
}

/// Estimates [`compiling_bytes`] before a function is lowered. It leaves out the copies of a vector loop's
/// body that unrolling and the loop's remainder make, which take little memory until they are emitted.
pub fn predicted_bytes(func: &Func, target: &Target) -> u64 {
    let size = func.size();
    if size < WORTH_SAMPLING {
        return size as u64 * INSTRUCTION_BYTES;
    }
    // Two operations are of one kind if they differ only in the values of their operands.
    let mut kinds = FxHashMap::<_, (&Inst, usize)>::default();
    let mut bytes = compiling_bytes(func, target);
    let (calls, mut callees) = (Calls::of(func, target), FxHashMap::default());
    for (value, inst) in &func.insts {
        if let Some(callee) = calls.callee(value) {
            callees.entry(callee).or_insert(inst);
            bytes += (inst.ty.words() as u64 - 1) * INSTRUCTION_BYTES;
        } else if is_arithmetic(inst) {
            let operands = inst.args.iter().map(|&arg| (func.ty(arg), func.is_constant(arg)));
            let kind = (inst.op, inst.ty, operands.collect::<SmallVec<[_; 4]>>());
            kinds.entry(kind).or_insert((inst, 0)).1 += 1;
        } else {
            // A check becomes a test, a select and a flag.
            let parts = func.size_of(inst) * if inst.op.can_fault() { 4 } else { 1 };
            bytes += parts.saturating_sub(1) as u64 * INSTRUCTION_BYTES;
        }
    }
    bytes += callees.into_values().filter_map(|inst| sample(func, inst, target)).sum::<u64>() * CALLEE_COPIES;
    for (inst, count) in kinds.into_values() {
        let size = func.size_of(inst);
        let sampled = (count > 1 && count * size >= WORTH_SAMPLING).then(|| sample(func, inst, target));
        let each = sampled.flatten().unwrap_or(size as u64 * INSTRUCTION_BYTES);
        let in_vectors = vectorize::expanded_size(func, inst, target.isa()) as u64 * INSTRUCTION_BYTES;
        bytes += count as u64 * each.max(in_vectors).saturating_sub(INSTRUCTION_BYTES);
    }
    bytes
}

fn is_arithmetic(inst: &Inst) -> bool {
    matches!(inst.op.stages(), (Stage::Traced, Stage::Total | Stage::Legal)) && !inst.args.is_empty()
}

/// Lowers one instruction alone, and gives its bytes. Its operands and constants do not count, since other
/// instructions share them.
fn sample(func: &Func, inst: &Inst, target: &Target) -> Option<u64> {
    let b = Builder::new(Stage::Scheduled);
    let operand =
        |&arg: &Value| if func.is_constant(arg) { b.constant_of(func, arg) } else { b.param(func.ty(arg)) };
    let result = b.op(inst.op, inst.ty, &Vec::from_iter(inst.args.iter().map(operand)));
    let lowered = crate::lower(&b.finish(&[result]), Reporting::Fast, target).ok()?;
    let constants = lowered.insts.values().filter(|inst| matches!(inst.op, Op::Const(_))).count();
    Some(compiling_bytes(&lowered, target) - (constants + lowered.params.len()) as u64 * INSTRUCTION_BYTES)
}
