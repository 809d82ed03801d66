//! What a block costs with some number of lanes, from the costs of its [instructions](super::instructions) and of
//! its accesses.

use super::access::{Group, Network, Pattern};
use super::instructions::{MOVE, Operand, Operation, registers, scalar_cost};
use super::shape::{Shape, Shapes};
use crate::ir::{Access, Block, CHUNK_BYTES, Loop, Memory, Op, Stmt, Type, Value};
use crate::target::Isa;

/// The instructions of a call, apart from those of its callee.
const CALL: f32 = 4.0;
/// A guess at the steps of an inner loop.
const STEPS: f32 = 8.0;
/// The scalar cost up to which it is faster to run an arm than to ask whether any lane needs it.
const CHEAP_ARM: f32 = 12.0;

/// About how many instructions a block runs with `lanes` lanes.
pub fn time(shapes: &Shapes, block: &Block, lanes: u8) -> f32 {
    Estimate { shapes, lanes }.block(block, false).time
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
pub struct Cost {
    pub time: f32,
    pub size: f32,
    /// The part of the time that is spent on calls.
    pub in_calls: f32,
    /// The part of the time that is spent on loads and stores of vectors.
    pub accesses: f32,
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
pub struct Estimate<'s> {
    pub shapes: &'s Shapes<'s>,
    pub lanes: u8,
}

impl Estimate<'_> {
    pub fn block(&self, block: &Block, is_masked: bool) -> Cost {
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
