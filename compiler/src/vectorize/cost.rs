//! Chooses how many lanes a loop gets, from rough counts of machine instructions.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::access::{Group, Network, Pattern};
use super::expand::Expander;
use super::shape::{Shape, Shapes};
use super::usage::Usage;
use super::{Context, Counted, MAX_LANES, callee};
use crate::build::{Builder, Val};
use crate::ir::{
    Access, Block, CHUNK_BYTES, Func, Inst, Loop, LoopKind, Memory, Op, Stage, Stmt, Type, Value,
};
use crate::target::Isa;

/// A cache of the cost of each kind of vector operation. A cost is found by expanding the operation and
/// counting instructions.
#[derive(Default)]
pub struct Costs(RefCell<FxHashMap<Operation, f32>>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Operation {
    op: Op,
    ty: Type,
    lanes: u8,
    operands: SmallVec<[(Type, Operand); 4]>,
}

/// As much of an operand as its operation's cost depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operand {
    Zero,
    Constant,
    Uniform,
    /// Varying, and below 2^32.
    Word,
    Varying,
}

impl Costs {
    fn of_call(&self, context: &Context, call: &Inst, id: u16, lanes: u8) -> f32 {
        let operation = Operation { op: call.op, ty: call.ty, lanes, operands: SmallVec::new() };
        let time = || callee::time(&context.func.callees[usize::from(id)], lanes, context.isa);
        *self.0.borrow_mut().entry(operation).or_insert_with(time)
    }

    fn of(&self, operation: Operation, isa: Isa) -> f32 {
        *self.0.borrow_mut().entry(operation).or_insert_with_key(
            |&Operation { op, ty, lanes, ref operands }| {
                let b = Builder::new(Stage::Legal);
                let operand = |&(ty, operand): &(Type, Operand)| match operand {
                    Operand::Zero => b.int(ty, 0),
                    Operand::Constant => b.int(ty, 3),
                    Operand::Uniform => b.param(ty),
                    Operand::Word => b.param(Type::U32).cast(ty).splat(lanes),
                    Operand::Varying => b.param(ty).splat(lanes),
                };
                let func = b.finish(&[Expander(isa).apply(
                    op,
                    ty,
                    &operands.iter().map(operand).collect::<Vec<Val>>(),
                )]);
                let vectors = func.insts.values().filter(|inst| inst.lanes > 1 && inst.op != Op::Splat);
                vectors.map(|inst| native_cost(&func, inst, isa)).sum()
            },
        )
    }
}

/// The cost of a vector instruction that is left to the emitter.
fn native_cost(func: &Func, inst: &Inst, isa: Isa) -> f32 {
    let (op, ty, from) = (inst.op, inst.ty, func.ty(inst.args[0]));
    let is_long = |ty: Type| ty.is_int() && ty.bits() == 64 && isa < Isa::Avx512;
    let by_lane = || {
        let moved = inst.args.iter().filter(|&&arg| func[arg].lanes > 1 && func.constant(arg).is_none());
        f32::from(inst.lanes) * (scalar_cost(op, from, ty) + MOVE * (moved.count() + 1) as f32)
    };
    let per_register = match op {
        Op::Div if ty.is_int() => return by_lane(),
        // In scalar code the divider works beside the carries around it, and here they wait for it.
        Op::DivWide => return 3.0 * by_lane(),
        Op::Cast if isa == Isa::Neon && is_long(from) && ty == Type::F64 => 1.0,
        Op::Cast if (is_long(from) && ty.is_float()) || (from.is_float() && is_long(ty)) => return by_lane(),
        Op::Cast if from.is_int() && ty.is_int() => f32::from(from.bytes() != ty.bytes()),
        Op::Cast if isa >= Isa::Avx2 => 1.0,
        Op::MulAddHigh if ty.bits() == 16 => 1.0,
        Op::MulAddHigh if isa == Isa::Neon => 3.0,
        Op::MulAddHigh => 5.0,
        Op::Select if isa == Isa::Neon => 1.0,
        Op::Min | Op::Max | Op::Abs | Op::Select if isa >= Isa::Avx2 || isa == Isa::Neon && !is_long(ty) => {
            1.0
        }
        _ if isa >= Isa::Avx2 => scalar_cost(op, from, ty),
        Op::Shl | Op::Shr | Op::Rotate if func[inst.args[1]].lanes > 1 => return by_lane(),
        Op::ReverseBits => return by_lane(),
        Op::CountOnes | Op::LeadingZeros | Op::TrailingZeros => return by_lane(),
        Op::MulWords => {
            if isa == Isa::Neon {
                1.5
            } else {
                3.0
            }
        }
        Op::Mul if is_long(ty) || ty.bits() == 8 => 5.0,
        Op::Lt | Op::Le if isa == Isa::Neon => 1.0,
        Op::Min | Op::Max | Op::Abs | Op::Lt | Op::Le if is_long(from) => 3.0,
        Op::Rotate => 3.0,
        _ => scalar_cost(op, from, ty),
    };
    if let Op::Words(_) | Op::HighWords = op {
        return per_register * registers(isa, ty, inst.lanes);
    }
    let widest = [from, ty].into_iter().filter(|&ty| ty != Type::Bool).max_by_key(|ty| ty.bytes());
    per_register * registers(isa, widest.unwrap_or(Type::U32), inst.lanes)
}

fn registers(isa: Isa, ty: Type, lanes: u8) -> f32 {
    (ty.bytes() * u32::from(lanes)).div_ceil(isa.vector_bytes()) as f32
}

/// A loop is unrolled until a value of its widest type fills this many registers. That hides the latency of a
/// chain and the cost of the counter.
const UNROLLING: u32 = 4;
/// The size beyond which a body is unrolled less.
const LARGE: f32 = 1800.0;
/// A body of this size that needs a mask runs under it in every step, rather than being compiled twice.
const MASKED: f32 = 600.0;
/// The most bytes that a body may spill. With more it might not fit a kernel's stack, and stays scalar.
const MOST_SPILLED: u64 = 384 << 10;
/// The instructions of a call, apart from those of its callee.
const CALL: f32 = 4.0;
/// How many registers of each limb a call should take, to amortise the call and passing its operands through
/// memory.
const CALLED_REGISTERS: u32 = 8;
/// The size beyond which the code between calls is unrolled less.
const BULKY: f32 = 50_000.0;
/// A guess at the steps of an inner loop.
const STEPS: f32 = 8.0;
/// The cost of moving one lane to or from a scalar register.
const MOVE: f32 = 1.5;
/// The scalar cost up to which it is faster to run an arm than to ask whether any lane needs it.
const CHEAP_ARM: f32 = 12.0;

fn scalar_cost(op: Op, from: Type, ty: Type) -> f32 {
    match op {
        Op::AtMost(_) | Op::Bitcast | Op::Returned(_) => 0.0,
        Op::Div | Op::DivWide if ty.is_int() => 16.0,
        Op::Div | Op::Sqrt => 10.0,
        Op::Cast if from.is_float() && ty.is_int() => 5.0,
        Op::Cast if ty.is_int() && ty.bits() <= from.bits() => 0.0,
        Op::ReverseBits => 16.0,
        Op::MulAdd52(_) => 1.5,
        Op::Carryless(_) => 3.0,
        Op::MulReduce => 7.0,
        Op::Words(k) => k.into(),
        Op::Min | Op::Max | Op::Abs | Op::Select if ty.is_int() => 1.5,
        _ => 1.0,
    }
}

/// The vector loops that replace one scalar loop: a main loop, and then an epilogue.
pub struct Steps {
    /// The lanes of the main loop, if there is one. It runs while every lane has an iteration.
    pub full: Option<u8>,
    pub rest: Rest,
}

/// The epilogue, which runs the iterations that the main loop leaves.
pub enum Rest {
    /// The original loop.
    Scalar,
    /// A loop with this many lanes, of which those past the end are masked off. The second number is how many
    /// iterations are left to the original loop, since they cost less than a masked step.
    Masked(u8, u32),
    /// A loop with this many lanes, whose last step overlaps the one before. The original loop takes a range
    /// that is shorter than one step.
    Overlapping(u8),
    /// A loop with this many lanes for as long as all have an iteration, and then the original loop.
    Narrower(u8),
    /// Single steps, each with its distance from the end and its lanes.
    Straight(Vec<(u32, u8)>),
}

/// How to run a loop, unless it is better left scalar.
pub fn steps(shapes: &Shapes, counted: &Counted) -> Option<Steps> {
    let (body, length) = (counted.body, counted.length(shapes.context.func));
    if counted.kind == LoopKind::Lanes {
        return Some(Steps { full: length.map(|lanes| lanes as u8), rest: Rest::Scalar });
    }
    let is_repeatable = counted.kind == LoopKind::Repeatable;
    let estimate = |lanes| Estimate { shapes, lanes }.block(body, false);
    let (isa, usage) = (shapes.context.isa, Usage::of(shapes, body));
    let bytes = isa.vector_bytes();
    // A few spills cost less than waiting on one chain, and many less than half-empty registers.
    let fitting = |registers: u32| registers * bytes / usage.most_live.max(1);
    let single = (bytes / usage.widest).max(usage.least_lanes).clamp(2, MAX_LANES.into());
    let least = (bytes / usage.narrowest).min(fitting(2 * isa.registers())).max(single);
    let most = fitting(isa.registers() * 5 / 4);
    let wanted = (UNROLLING * bytes / usage.widest).min(most);
    let mut lanes = 1 << wanted.max(least).min(MAX_LANES.into()).ilog2();
    while u32::from(lanes) >= 2 * least && estimate(lanes).size > LARGE {
        lanes /= 2;
    }
    lanes = lanes.max(lanes_for_calls(shapes, &usage, body));
    if let Some(length) = length.filter(|&length| length.is_power_of_two() && length <= MAX_LANES.into()) {
        // One step saves the loop, which is worth it unless its values spill.
        if length <= most.max(lanes.into()).into() && estimate(length as u8).size <= LARGE {
            return Some(Steps { full: Some(length as u8), rest: Rest::Scalar });
        }
        lanes = lanes.min(length as u8);
    }
    let short = length.filter(|length| (2..=MAX_LANES.into()).contains(length)).map(|length| length as u32);
    lanes = short.map_or(lanes, |length| lanes.min(1 << length.ilog2()));
    let (vector, scalar) = (estimate(lanes), estimate(1));
    if vector.time + 2.0 >= (scalar.time + 2.0) * f32::from(lanes) || usage.spilled(lanes) > MOST_SPILLED {
        return None;
    }
    let is_even = length.is_some_and(|length| length % u64::from(lanes) == 0);
    let (can_mask, single) = (can_mask(shapes, body), single as u8);
    // Before AVX-512, a masked store takes as long as a dozen plain ones.
    // With it, a masked load is an instruction of its own.
    let has_costly_masks =
        isa < Isa::Avx512 || !can_mask || vector.size > MASKED && 8.0 * vector.accesses > vector.size;
    let overlaps = is_repeatable && has_costly_masks && vector.size <= 2.0 * LARGE;
    // A masked gather costs as much for one lane as for all, so a few last iterations are faster in scalar
    // code.
    let few = |lanes| {
        let step = estimate(lanes);
        if step.in_calls == 0.0 && 2.0 * step.accesses > step.time {
            (step.time / scalar.time).round() as u32
        } else {
            0
        }
    };
    let masked = |lanes| Rest::Masked(lanes, Some(few(lanes)).filter(|&few| few > 1).unwrap_or(0));
    let can_be_long = shapes.context.bounds[counted.limit] > MAX_LANES.into();
    let (has_full, rest) = match () {
        _ if is_even => (true, Rest::Scalar),
        _ if let Some(length) = length.filter(|&length| length >= lanes.into() && vector.size <= MASKED) => {
            (true, Rest::Straight(last_steps((length % u64::from(lanes)) as u32, is_repeatable)))
        }
        _ if overlaps => (can_be_long && lanes > single, Rest::Overlapping(single)),
        _ if !can_mask && lanes >= 32 && vector.size <= MASKED => (true, Rest::Narrower(single.min(16) / 2)),
        _ if !can_mask => (true, Rest::Scalar),
        _ if vector.size > MASKED => (false, masked(lanes)),
        _ => (can_be_long, masked(single)),
    };
    Some(Steps { full: has_full.then_some(lanes), rest })
}

/// The steps that take the last few iterations: one that overlaps the step before, or else one for each bit.
fn last_steps(left: u32, may_overlap: bool) -> Vec<(u32, u8)> {
    let left = if may_overlap { left.next_power_of_two() } else { left };
    let sizes = (0..=left.ilog2()).rev().map(|bit| 1 << bit).filter(|size| left & size != 0);
    sizes.map(|size| (left % (2 * size), size as u8)).collect()
}

/// The lanes that a body should have if it spends most of its time in calls, and else 1.
/// More lanes add no code to a call, but do to what lies between calls.
fn lanes_for_calls(shapes: &Shapes, usage: &Usage, body: &Block) -> u8 {
    let Some(limb) = usage.called else { return 1 };
    let mut lanes = (CALLED_REGISTERS * shapes.context.isa.vector_bytes() / limb).min(MAX_LANES.into()) as u8;
    let Cost { time, in_calls, .. } = Estimate { shapes, lanes }.block(body, false);
    if in_calls < time / 2.0 {
        return 1;
    }
    let per_lane = (time - in_calls) / f32::from(lanes);
    while lanes > 1 && (per_lane * f32::from(lanes) > BULKY || usage.spilled(lanes) > MOST_SPILLED) {
        lanes /= 2;
    }
    lanes
}

/// About how many instructions a block runs with `lanes` lanes.
pub fn time(shapes: &Shapes, block: &Block, lanes: u8) -> f32 {
    Estimate { shapes, lanes }.block(block, false).time
}

/// Whether every access of a body can be masked, so that the lanes past the end of the loop touch no memory.
fn can_mask(shapes: &Shapes, body: &Block) -> bool {
    let (func, isa) = (shapes.context.func, shapes.context.isa);
    let mut can_mask = isa >= Isa::Avx2;
    body.walk(&mut |stmt| {
        if let Stmt::Let(value) = *stmt
            && matches!(func[value].op, Op::Load(_) | Op::Store(_))
            && shapes.is_varying(value)
        {
            can_mask &= match shapes.pattern(value) {
                Pattern::Scattered => true,
                Pattern::Field(group, _) if group.network != Network::Unzip => false,
                _ => isa.can_mask(func.ty(value)),
            };
        }
    });
    can_mask
}

/// Whether to test that some lane takes the arm of a divergent branch before running it. An arm with an
/// effect or a loop always needs the test.
pub fn is_worth_skipping(shapes: &Shapes, arm: &Block) -> bool {
    let mut has_effect = false;
    arm.walk(&mut |stmt| {
        has_effect |= matches!(stmt, Stmt::Let(value) if shapes.context.func[*value].op.has_effect())
    });
    has_effect || arm.has_loop() || Estimate { shapes, lanes: 1 }.block(arm, false).time > CHEAP_ARM
}

/// How many times more steps the slowest lane of a divergent loop takes than the average lane. Neighbours
/// mostly agree, unless they walk ranges that come from data, such as the rows of a sparse matrix.
fn slowest(shapes: &Shapes, repeat: &Loop) -> f32 {
    let func = shapes.context.func;
    let counts_from_anywhere = |(&first, &next): (&Value, &Value)| {
        let next = &func[func.uncast(next)];
        shapes.is_varying(first) && next.op == Op::Add && func.constant(next.args[1]) == Some(1)
    };
    let reads_input = |stmt: &Stmt| match *stmt {
        Stmt::Let(value) => matches!(func[value].op, Op::Load(Access { memory: Memory::Input(_), .. })),
        _ => false,
    };
    let is_range = repeat.init.iter().zip(&repeat.body.results).any(counts_from_anywhere);
    if is_range && repeat.body.stmts.iter().any(reads_input) { 2.5 } else { 1.25 }
}

/// Instructions that run, and instructions that are compiled.
#[derive(Clone, Copy, Default)]
struct Cost {
    time: f32,
    size: f32,
    /// The part of the time that is spent on calls.
    in_calls: f32,
    /// The part of the time that is spent on loads and stores of vectors.
    accesses: f32,
}

impl Cost {
    fn add(&mut self, other: Cost, times: f32) {
        self.time += other.time * times;
        self.size += other.size;
        self.in_calls += other.in_calls * times;
        self.accesses += other.accesses * times;
    }
}

/// The cost of code with some number of lanes; with one, of the code as it is.
struct Estimate<'s> {
    shapes: &'s Shapes<'s>,
    lanes: u8,
}

impl Estimate<'_> {
    fn block(&self, block: &Block, is_masked: bool) -> Cost {
        let mut total = Cost::default();
        let diverges = |test: Value| self.lanes > 1 && self.shapes.is_varying(test);
        for stmt in &block.stmts {
            let own = match stmt {
                Stmt::Let(value) if let Some(time) = self.call(*value) => {
                    total.add(Cost { time, size: CALL, in_calls: time, accesses: 0.0 }, 1.0);
                    continue;
                }
                Stmt::Let(value) => self.inst(*value, is_masked),
                Stmt::If(branch) => {
                    let diverges = diverges(branch.test);
                    // The few lanes of a short vector mostly agree, and then skip the other arm as a scalar does.
                    for arm in &branch.arms {
                        let share = if arm.reports_fault(self.shapes.context.func) {
                            0.0
                        } else if diverges
                            && (self.shapes.context.isa >= Isa::Avx2 || !is_worth_skipping(self.shapes, arm))
                        {
                            1.0
                        } else {
                            0.5
                        };
                        total.add(self.block(arm, is_masked || diverges), share);
                    }
                    if diverges { 3.0 + self.selects(&branch.outputs) } else { 2.0 }
                }
                Stmt::Loop(repeat) => {
                    let diverges = diverges(repeat.head.results[0]);
                    let own = if diverges { 4.0 + self.selects(&repeat.outputs) } else { 1.0 };
                    let steps = if diverges { slowest(self.shapes, repeat) * STEPS } else { STEPS };
                    stmt.blocks()
                        .for_each(|inner| total.add(self.block(inner, is_masked || diverges), steps));
                    own * steps
                }
            };
            let is_access = match *stmt {
                Stmt::Let(value) => {
                    self.shapes.is_varying(value) && self.shapes.context.func[value].op.access().is_some()
                }
                _ => false,
            };
            total.add(
                Cost { time: own, size: own, in_calls: 0.0, accesses: if is_access { own } else { 0.0 } },
                1.0,
            );
        }
        total
    }

    fn registers(&self, ty: Type) -> f32 {
        // A mask is as wide as the numbers that it came from, which is most often a word.
        registers(self.shapes.context.isa, if ty == Type::Bool { Type::U32 } else { ty }, self.lanes)
    }

    fn selects(&self, values: &[Value]) -> f32 {
        values.iter().map(|&value| self.registers(self.shapes.context.func.ty(value))).sum()
    }

    /// The time of `value` and its callee, if it is a call.
    fn call(&self, value: Value) -> Option<f32> {
        let (context, inst) = (self.shapes.context, &self.shapes.context.func[value]);
        let Op::Call(id) = inst.op else { return None };
        let lanes = if self.shapes.is_varying(value) { self.lanes } else { 1 };
        Some(CALL + context.costs.of_call(context, inst, id, lanes))
    }

    fn inst(&self, value: Value, is_masked: bool) -> f32 {
        let (shapes, func, costs) = (self.shapes, self.shapes.context.func, &self.shapes.context.costs);
        let inst = &func[value];
        let scalar = scalar_cost(inst.op, inst.args.first().map_or(inst.ty, |&arg| func.ty(arg)), inst.ty);
        if self.lanes == 1 || !shapes.is_varying(value) || matches!(inst.op, Op::Returned(_)) {
            return scalar;
        }
        if inst.op.access().is_some() {
            return self.access(value, is_masked);
        }
        let operand = |(k, &arg): (usize, &Value)| {
            let ty = shapes.types.operand_type(shapes, value, k);
            let operand = match func.constant(arg) {
                Some(0) => Operand::Zero,
                Some(_) => Operand::Constant,
                None if shapes.shape(arg) == Shape::UNIFORM => Operand::Uniform,
                None if ty.is_int() && ty.bits() == 64 && shapes.bound(arg) <= u32::MAX.into() => {
                    Operand::Word
                }
                None => Operand::Varying,
            };
            (ty, operand)
        };
        let ty = shapes.types.result_type(shapes, value);
        let operands = inst.args.iter().enumerate().map(operand).collect();
        let own = costs.of(Operation { op: inst.op, ty, lanes: self.lanes, operands }, shapes.context.isa);
        let stepping = inst.args.iter().filter(|&&arg| matches!(shapes.shape(arg), Shape::Step(1..))).count();
        // The two halves of a product or a sum share most of their work.
        let share = if matches!(inst.op, Op::MulAddLow | Op::AddCarry | Op::SubBorrow) { 0.3 } else { 1.0 };
        own * share + stepping as f32 * (self.registers(ty) + 2.0)
    }

    /// The cost of a whole group, for each register of a field.
    fn group(&self, &Group { network, step, width, ref members, .. }: &Group, ty: Type) -> f32 {
        let (isa, chunk) = (self.shapes.context.isa, CHUNK_BYTES / ty.bytes());
        let (vectors, fields) = (step.abs() as f32, members.len() as f32);
        let moves = (isa.vector_bytes() / CHUNK_BYTES) as f32;
        match network {
            Network::Unzip => {
                let shuffles = (fields * vectors.log2()).max(vectors - 1.0);
                vectors + shuffles * if isa == Isa::Avx2 { 2.0 } else { 1.0 }
            }
            Network::Interleave => vectors * moves + 2.0 * fields * vectors.min(chunk as f32),
            Network::Transpose => width as f32 * (moves + chunk.ilog2() as f32),
        }
    }

    fn access(&self, value: Value, is_masked: bool) -> f32 {
        let (isa, inst) = (self.shapes.context.isa, &self.shapes.context.func[value]);
        let (lanes, registers) = (f32::from(self.lanes), registers(isa, inst.ty, self.lanes));
        let (is_load, stride) =
            (matches!(inst.op, Op::Load(_)), inst.op.access().map_or(0, |access| access.stride));
        match self.shapes.pattern(value) {
            _ if matches!(inst.op, Op::Prefetch(_)) => 1.0,
            _ if matches!(inst.op, Op::AtomicMin(_)) => 3.0 * registers + 8.0,
            Pattern::Consecutive if is_load || !is_masked || isa.can_mask(inst.ty) => registers,
            _ if is_masked && !is_load => lanes * (3.0 + 2.0 * MOVE),
            Pattern::Field(group, _) if group.suits(self.lanes) => {
                registers * self.group(group, inst.ty) / group.members.len() as f32
            }
            _ if is_load && self.shapes.shape(inst.args[0]) == Shape::Step(u64::MAX) => 2.0 * registers,
            // Its lanes wait for the longest of their loops, and each is loaded at every step.
            _ if is_load && is_masked => lanes * 3.0 * MOVE,
            _ if is_load && isa.can_gather(inst.ty, stride) => lanes * MOVE,
            _ if self.shapes.is_varying(inst.args[0]) => lanes * 2.0 * MOVE,
            _ => lanes * MOVE,
        }
    }
}
