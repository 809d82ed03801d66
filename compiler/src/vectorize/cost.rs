//! Chooses how many lanes a loop gets, from rough counts of machine instructions.

use rustc_hash::FxHashSet;

use super::MAX_LANES;
use super::shape::{Shape, Shapes};
use crate::ir::{Block, Inst, Op, Stmt, Type, Value};

/// What the vector unit of a machine is like.
pub struct Costs {
    register_bytes: u32,
    registers: u32,
    /// Whether it gathers, and shifts each lane by its own amount.
    has_lane_operands: bool,
    /// Whether it multiplies and converts 64-bit integers.
    has_long_arithmetic: bool,
}

impl Costs {
    /// SSE or NEON at 128 bits, AVX2 at 256 and AVX-512 beyond.
    pub fn of(vector_bits: u32) -> Self {
        Self {
            register_bytes: vector_bits / 8,
            registers: if vector_bits >= 512 { 32 } else { 16 },
            has_lane_operands: vector_bits >= 256,
            has_long_arithmetic: vector_bits >= 512,
        }
    }

    /// The instructions for each register of an operation from `from` to `ty`, unless it goes lane by lane.
    fn per_register(&self, op: Op, from: Type, ty: Type) -> Option<f32> {
        let is_long = |ty: Type| ty.is_int() && ty.bits() == 64 && !self.has_long_arithmetic;
        Some(match op {
            Op::Mul if is_long(ty) => 5.0,
            Op::Mul if ty.bits() == 8 => 6.0,
            Op::Min | Op::Max | Op::Abs | Op::Lt | Op::Le if is_long(from) => 3.0,
            Op::Rotate => 3.0,
            Op::CarryOut | Op::BorrowOut => 5.0,
            Op::Cast if (is_long(from) && ty.is_float()) || (from.is_float() && is_long(ty)) => return None,
            Op::Cast if from.is_float() && ty.is_int() => 6.0,
            Op::Cast if from.bytes() == ty.bytes() && from.is_int() && ty.is_int() => 0.0,
            Op::Div if ty.is_int() => return None,
            Op::MulAddHigh | Op::MulAddLow | Op::ReverseBits => return None,
            Op::CountOnes | Op::LeadingZeros | Op::TrailingZeros => return None,
            _ => scalar_cost(op, from, ty),
        })
    }

    fn registers_for(&self, ty: Type, lanes: u8) -> f32 {
        (ty.bytes() * u32::from(lanes)).div_ceil(self.register_bytes) as f32
    }
}

/// The registers of its widest type that a loop is unrolled to. That hides the latency of a chain
/// and the cost of the counter.
const UNROLLING: u32 = 4;
/// The size beyond which a body is unrolled less.
const LARGE: f32 = 1500.0;
/// The size beyond which a body is not vectorised.
const HUGE: f32 = 20_000.0;
/// A guess at the steps of an inner loop.
const STEPS: f32 = 8.0;
/// The cost of moving one lane to or from a scalar register.
const MOVE: f32 = 1.5;
/// The scalar cost up to which it is faster to run an arm than to ask whether any lane needs it.
const CHEAP_ARM: f32 = 12.0;

fn scalar_cost(op: Op, from: Type, ty: Type) -> f32 {
    match op {
        Op::AtMost(_) | Op::Bitcast => 0.0,
        Op::Div if ty.is_int() => 16.0,
        Op::Div | Op::Sqrt => 10.0,
        Op::Cast if from.is_float() && ty.is_int() => 5.0,
        Op::Cast if ty.is_int() && ty.bits() <= from.bits() => 0.0,
        Op::ReverseBits => 16.0,
        Op::Min | Op::Max | Op::Abs | Op::Select if ty.is_int() => 1.5,
        _ => 1.0,
    }
}

/// The number of lanes for a loop with this body, unless it is better left scalar. `whole` is its
/// length, if one vector can take it.
pub fn lanes(shapes: &Shapes, body: &Block, whole: Option<u8>) -> Option<u8> {
    let estimate = |lanes| Estimate { shapes, lanes }.block(body, false);
    if let Some(length) = whole {
        return Some(length).filter(|&lanes| estimate(lanes).size <= HUGE);
    }
    let (costs, usage) = (&shapes.context.costs, Usage::of(shapes, body));
    // A few spills cost less than waiting on one chain, and many less than half-empty registers.
    let fitting = |registers: u32| registers * costs.register_bytes / usage.most_live.max(1);
    let least = (costs.register_bytes / usage.narrowest).min(fitting(2 * costs.registers));
    let least = least.max(costs.register_bytes / usage.widest);
    let most = (UNROLLING * costs.register_bytes / usage.widest).min(fitting(costs.registers * 5 / 4));
    let mut lanes = 1 << most.max(least).clamp(2, MAX_LANES.into()).ilog2();
    while u32::from(lanes) >= 2 * least.max(2) && estimate(lanes).size > LARGE {
        lanes /= 2;
    }
    let (vector, scalar) = (estimate(lanes), estimate(1));
    let pays = vector.time + 2.0 < (scalar.time + 2.0) * f32::from(lanes);
    (pays && vector.size <= HUGE).then_some(lanes)
}

/// Whether the arm of a divergent branch is to run only if some lane takes it. One with an effect
/// or a loop must.
pub fn is_worth_skipping(shapes: &Shapes, arm: &Block) -> bool {
    let mut has_effect = false;
    arm.walk(&mut |stmt| {
        has_effect |= matches!(stmt, Stmt::Let(value) if shapes.context.func[*value].op.has_effect())
    });
    has_effect || arm.has_loop() || Estimate { shapes, lanes: 1 }.block(arm, false).time > CHEAP_ARM
}

/// Whether an arm reports a fault, and so hardly ever runs.
fn is_cold(shapes: &Shapes, arm: &Block) -> bool {
    matches!(arm.stmts.last(), Some(Stmt::Let(value)) if matches!(shapes.context.func[*value].op, Op::AtomicMin(_)))
}

/// Instructions that run, and instructions that are compiled.
#[derive(Clone, Copy, Default)]
struct Cost {
    time: f32,
    size: f32,
}

impl Cost {
    fn add(&mut self, other: Cost, times: f32) {
        self.time += other.time * times;
        self.size += other.size;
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
                Stmt::Let(value) => self.inst(*value, is_masked),
                Stmt::If(branch) => {
                    let diverges = diverges(branch.test);
                    for arm in &branch.arms {
                        let share = if is_cold(self.shapes, arm) {
                            0.0
                        } else if diverges {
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
                    // Lanes that diverge wait for the slowest.
                    let steps = if diverges { 1.25 * STEPS } else { STEPS };
                    stmt.blocks()
                        .for_each(|inner| total.add(self.block(inner, is_masked || diverges), steps));
                    own * steps
                }
            };
            total.add(Cost { time: own, size: own }, 1.0);
        }
        total
    }

    fn registers(&self, ty: Type) -> f32 {
        // A mask is as wide as the numbers that it came from, which is most often a word.
        self.shapes.context.costs.registers_for(if ty == Type::Bool { Type::U32 } else { ty }, self.lanes)
    }

    fn selects(&self, values: &[Value]) -> f32 {
        values.iter().map(|&value| self.registers(self.shapes.context.func.ty(value))).sum()
    }

    fn inst(&self, value: Value, is_masked: bool) -> f32 {
        let (shapes, func, costs) = (self.shapes, self.shapes.context.func, &self.shapes.context.costs);
        let inst = &func[value];
        let scalar = scalar_cost(inst.op, inst.args.first().map_or(inst.ty, |&arg| func.ty(arg)), inst.ty);
        if self.lanes == 1 || !shapes.is_varying(value) {
            return scalar;
        }
        if inst.op.access().is_some() {
            return self.access(inst, is_masked);
        }
        let (from, ty) =
            (shapes.lanes.operand_type(shapes, value, 0), shapes.lanes.result_type(shapes, value));
        let registers = match (from, ty) {
            (Type::Bool, _) => self.registers(ty),
            (_, Type::Bool) => self.registers(from),
            _ => self.registers(from).max(self.registers(ty)),
        };
        let differing = inst.args.iter().filter(|&&arg| shapes.shape(arg) != Shape::UNIFORM).count();
        let stepping = inst.args.iter().filter(|&&arg| matches!(shapes.shape(arg), Shape::Step(1..))).count();
        let shifts_apart = matches!(inst.op, Op::Shl | Op::Shr | Op::Rotate)
            && shapes.shape(inst.args[1]) != Shape::UNIFORM
            && !(costs.has_lane_operands && ty.bits() >= 32);
        let own = match costs.per_register(inst.op, from, ty).filter(|_| !shifts_apart) {
            Some(cost) => cost * registers,
            None => f32::from(self.lanes) * (scalar + MOVE * (differing + 1) as f32),
        };
        own + stepping as f32 * (registers + 2.0)
    }

    fn access(&self, inst: &Inst, is_masked: bool) -> f32 {
        let costs = &self.shapes.context.costs;
        let is_packed = inst.op.access().is_some_and(|access| u32::from(access.stride) == inst.ty.bytes());
        let (lanes, registers) = (f32::from(self.lanes), costs.registers_for(inst.ty, self.lanes));
        let is_load = matches!(inst.op, Op::Load(_));
        match self.shapes.shape(inst.args[0]) {
            _ if matches!(inst.op, Op::AtomicMin(_)) => 3.0 * registers + 8.0,
            _ if is_masked && !is_load => lanes * (3.0 + 2.0 * MOVE),
            Shape::Step(1) if is_packed => registers,
            Shape::Step(u64::MAX) if is_packed && is_load => 2.0 * registers,
            Shape::Step(_) => lanes * MOVE,
            Shape::Varying if is_load && costs.has_lane_operands && inst.ty.bits() >= 32 => lanes * MOVE,
            Shape::Varying => lanes * 2.0 * MOVE,
        }
    }
}

/// The bytes that one lane of a body takes in registers.
struct Usage<'s> {
    shapes: &'s Shapes<'s>,
    narrowest: u32,
    widest: u32,
    /// The most that its vectors take at once.
    most_live: u32,
    live: FxHashSet<Value>,
    live_bytes: u32,
}

impl<'s> Usage<'s> {
    fn of(shapes: &'s Shapes, body: &Block) -> Self {
        let mut this =
            Self { shapes, narrowest: 8, widest: 1, most_live: 0, live: FxHashSet::default(), live_bytes: 0 };
        this.stmts(body);
        this.narrowest = this.narrowest.min(this.widest);
        this
    }

    fn bytes(&self, value: Value) -> u32 {
        self.shapes.lanes.result_type(self.shapes, value).bytes()
    }

    fn uses(&mut self, values: &[Value]) {
        for &value in values {
            if self.shapes.is_varying(value) && self.live.insert(value) {
                self.live_bytes += self.bytes(value);
            }
        }
        self.most_live = self.most_live.max(self.live_bytes);
    }

    fn defines(&mut self, values: &[Value]) {
        for &value in values.iter().filter(|&&value| self.shapes.is_varying(value)) {
            let (inst, bytes) = (&self.shapes.context.func[value], self.bytes(value));
            // A `bool` is a byte only in memory.
            if inst.ty != Type::Bool || inst.op.access().is_some() {
                (self.narrowest, self.widest) = (self.narrowest.min(bytes), self.widest.max(bytes));
            }
            if self.live.remove(&value) {
                self.live_bytes -= bytes;
            }
        }
    }

    /// Walks backward, so that a value is live from its last use to its definition.
    fn stmts(&mut self, block: &Block) {
        let shapes = self.shapes;
        for stmt in block.stmts.iter().rev() {
            self.defines(stmt.outputs());
            let blocks: Vec<&Block> = stmt.blocks().filter(|inner| !is_cold(shapes, inner)).collect();
            for inner in blocks.into_iter().rev() {
                self.uses(&inner.results);
                self.stmts(inner);
            }
            if let Stmt::Loop(repeat) = stmt {
                self.defines(&repeat.state);
            }
            self.uses(stmt.operands(shapes.context.func));
        }
    }
}
