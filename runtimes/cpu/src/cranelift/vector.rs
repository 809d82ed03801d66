//! Values with several lanes.
//!
//! A vector fills as many 128-bit registers as it needs, which unrolls its loop, or the low end of
//! one. What Cranelift cannot do to a whole register, on x86-64 or on AArch64, goes lane by lane.

use accfuse_compiler::Result;
use accfuse_compiler::ir::{Inst, Op, Shuffle, Type, Value};
use cranelift::codegen::ir::condcodes::IntCC;
use cranelift::codegen::ir::types::{I8X16, I16X8};
use cranelift::codegen::ir::{self as clif, InstBuilder};
use cranelift::frontend::FunctionBuilder;
use smallvec::smallvec;

use super::convert::{high_words, widen};
use super::function::{Emitter, Regs};
use super::scalar::{self, arithmetic, bitcast, type_of};
use crate::patterns::permuted_byte;

/// The size of a register.
pub const BYTES: u32 = 16;

/// The register whose lanes are of type `ty`.
pub fn vector_of(ty: Type) -> clif::Type {
    type_of(ty).by(BYTES / ty.bytes()).expect("a register holds lanes of every legal type")
}

/// How many registers hold `lanes` lanes of `bytes` each.
pub fn registers(lanes: u8, bytes: u32) -> usize {
    (u32::from(lanes) * bytes).div_ceil(BYTES) as usize
}

/// The register whose lane `k` has the bits `lane(k)`.
pub fn constant(b: &mut FunctionBuilder, ty: Type, lane: impl Fn(u64) -> u64) -> clif::Value {
    let bytes = |k: u32| lane(k.into()).to_le_bytes().into_iter().take(ty.bytes() as usize);
    let data = b.func.dfg.constants.insert((0..BYTES / ty.bytes()).flat_map(bytes).collect());
    b.ins().vconst(vector_of(ty), data)
}

/// The register of type `ty` whose byte `k` is byte `source(k)` of the two in `pair`.
pub fn shuffle(
    b: &mut FunctionBuilder,
    ty: clif::Type,
    pair: [clif::Value; 2],
    source: impl Fn(u32) -> u32,
) -> clif::Value {
    let pattern = b.func.dfg.immediates.push((0..BYTES).map(|k| source(k) as u8).collect());
    let first = bitcast(b, I8X16, pair[0]);
    let second = if pair[0] == pair[1] { first } else { bitcast(b, I8X16, pair[1]) };
    let bytes = b.ins().shuffle(first, second, pattern);
    bitcast(b, ty, bytes)
}

impl Emitter<'_> {
    /// The registers of a vector of numbers.
    pub fn vector(&mut self, value: Value) -> Regs {
        match self.regs[value].is_empty() {
            true => self.constant_vector(value).expect("only a constant has no registers"),
            false => self.regs[value].clone(),
        }
    }

    fn constant_vector(&mut self, value: Value) -> Option<Regs> {
        let Inst { op, ty, lanes, .. } = self.func[value];
        let count = registers(lanes, ty.bytes());
        if let Op::Iota(step) = op {
            let first = |reg: usize| reg as u64 * u64::from(BYTES / ty.bytes());
            let part = |reg| constant(&mut self.b, ty, |k| (first(reg) + k).wrapping_mul(step));
            return Some((0..count).map(part).collect());
        }
        let bits = self.func.constant(value)?;
        Some(smallvec![constant(&mut self.b, ty, |_| bits); count])
    }

    /// An instruction whose result or first operand is a vector, and that touches no memory.
    pub fn vector_inst(&mut self, value: Value) -> Result<Regs> {
        let (func, inst) = (self.func, &self.func[value]);
        if let Op::Lane(first) | Op::Slice(first) = inst.op {
            return Ok(match inst.lanes {
                1 => smallvec![self.lane(inst.args[0], first)],
                _ => self.slice(value, first),
            });
        }
        if inst.ty == Type::Bool {
            return Ok(self.mask_inst(value));
        }
        if matches!(inst.op, Op::Iota(_)) || func.constant(value).is_some() {
            return Ok(self
                .kept
                .has_vector_constants
                .then(|| self.constant_vector(value))
                .flatten()
                .unwrap_or_default());
        }
        match self.by_register(inst) {
            Some(regs) => Ok(regs),
            None => {
                let [regs] = self
                    .by_lane(inst, |this, args| Ok([scalar::apply(&mut this.b, func, inst, false, args)?]))?;
                Ok(regs)
            }
        }
    }

    fn by_register(&mut self, inst: &Inst) -> Option<Regs> {
        let (op, ty) = (inst.op, inst.ty);
        Some(match (op, &inst.args[..]) {
            (Op::Splat, &[x]) => {
                let x = self.scalar(x);
                smallvec![self.b.ins().splat(vector_of(ty), x); registers(inst.lanes, ty.bytes())]
            }
            (Op::Select, _) => self.select(inst, ty.bytes()),
            (Op::Cast, &[x]) => self.convert(x, ty)?,
            (Op::Bitcast, _) => self.each(inst, |b, args| Some(bitcast(b, vector_of(ty), args[0])))?,
            (Op::SwapBytes, _) => self.each(inst, |b, args| {
                Some(shuffle(b, vector_of(ty), [args[0]; 2], |k| k ^ (ty.bytes() - 1)))
            })?,
            (Op::Join, chunks) => chunks.iter().map(|&chunk| self.vector(chunk)[0]).collect(),
            (Op::ZipChunks(half), _) => self.each(inst, |b, args| {
                let bytes = ty.bytes();
                let byte = |k: u32| Shuffle::Zip(half).source(k / bytes, BYTES / bytes) * bytes + k % bytes;
                Some(shuffle(b, vector_of(ty), [args[0], args[1]], byte))
            })?,
            (Op::Permute { sources, kept }, _) => self.each(inst, |b, args| {
                let byte = |k: u64| permuted_byte(sources, kept, ty.bytes(), k as u32).min(0x80).into();
                let (bytes, pattern) = (bitcast(b, I8X16, args[0]), constant(b, Type::uint(8), byte));
                let permuted = b.ins().swizzle(bytes, pattern);
                Some(bitcast(b, vector_of(ty), permuted))
            })?,
            (Op::Shuffle(order), &[x, y]) => {
                let both = [self.vector(x), self.vector(y)].concat();
                let (lanes, bytes) = (u32::from(inst.lanes), ty.bytes());
                let held = lanes.min(BYTES / bytes);
                // The lanes of each register come from those of its first and of its last lane.
                let part = |k: u32| {
                    let source = |lane: u32| order.source(k * held + lane % held, lanes);
                    let regs = [source(0) / held, source(held - 1) / held];
                    let byte = |b: u32| {
                        let lane = source(b / bytes);
                        u32::from(lane / held != regs[0]) * BYTES + lane % held * bytes + b % bytes
                    };
                    shuffle(&mut self.b, vector_of(ty), regs.map(|reg| both[reg as usize]), byte)
                };
                (0..lanes / held).map(part).collect()
            }
            (Op::Shl | Op::Shr | Op::Rotate, &[x, amount]) => {
                let (amount, regs) = (self.uniform(amount)?, self.vector(x));
                regs.into_iter().map(|x| shift(&mut self.b, op, ty, x, amount)).collect::<Option<_>>()?
            }
            (Op::MulAddHigh, &[x, y, ..]) if self.is_high_product(inst) => {
                let factors = self.vector(x).into_iter().zip(self.vector(y));
                factors.map(|(x, y)| high_product(&mut self.b, [x, y])).collect()
            }
            (Op::Mul, _) if ty.bits() == 8 => self.each(inst, |b, args| Some(multiply_bytes(b, args)))?,
            (Op::MulWords, &[x, y]) => {
                let [x, y] = [x, y].map(|factor| self.low_words(factor));
                let product = |k: usize| long_product(&mut self.b, [x[k / 2], y[k / 2]], k % 2);
                (0..registers(inst.lanes, 8)).map(product).collect()
            }
            _ => self.each(inst, |b, args| arithmetic(b, op, ty, args))?,
        })
    }

    /// Calls `apply` on each register of the operands. Gives `None` if it does, or if their lanes differ in
    /// width from those of the result.
    fn each(
        &mut self,
        inst: &Inst,
        mut apply: impl FnMut(&mut FunctionBuilder, &[clif::Value]) -> Option<clif::Value>,
    ) -> Option<Regs> {
        if inst.args.iter().any(|&arg| self.func.ty(arg).bytes() != inst.ty.bytes()) {
            return None;
        }
        let args: Vec<Regs> = inst.args.iter().map(|&arg| self.vector(arg)).collect();
        let part = |k: usize| apply(&mut self.b, &args.iter().map(|arg| arg[k]).collect::<Regs>());
        (0..args[0].len()).map(part).collect()
    }

    /// The vectors of what `apply` makes of each lane of the operands of `inst`.
    pub fn by_lane<const N: usize>(
        &mut self,
        inst: &Inst,
        mut apply: impl FnMut(&mut Self, &[clif::Value]) -> Result<[clif::Value; N]>,
    ) -> Result<[Regs; N]> {
        let mut results = [(); N].map(|()| Regs::new());
        for k in 0..inst.lanes {
            let args: Regs = inst.args.iter().map(|&arg| self.lane(arg, k)).collect();
            for (regs, lane) in results.iter_mut().zip(apply(self, &args)?) {
                self.push_lane(regs, inst.ty, k, lane);
            }
        }
        Ok(results)
    }

    /// Appends lane `k` to a vector that has the lanes before it.
    pub fn push_lane(&mut self, regs: &mut Regs, ty: Type, k: u8, lane: clif::Value) {
        match (k % (BYTES / ty.bytes()) as u8, regs.last_mut()) {
            (place @ 1.., Some(last)) => *last = self.b.ins().insertlane(*last, lane, place),
            // The x86 back end has no `scalar_to_vector` of a byte.
            _ if ty.bytes() == 1 => regs.push(self.b.ins().splat(vector_of(ty), lane)),
            _ => regs.push(self.b.ins().scalar_to_vector(vector_of(ty), lane)),
        }
    }

    /// The scalar that every lane of `value` holds, if that is known.
    fn uniform(&mut self, value: Value) -> Option<clif::Value> {
        let inst = &self.func[value];
        match inst.op {
            Op::Splat => Some(self.scalar(inst.args[0])),
            _ => (inst.lanes == 1).then(|| self.scalar(value)),
        }
    }

    /// Lane `k` of a vector, or a scalar itself.
    pub fn lane(&mut self, value: Value, k: u8) -> clif::Value {
        let Inst { op, ty, .. } = self.func[value];
        if let Op::Iota(step) = op {
            return scalar::constant(&mut self.b, ty, step.wrapping_mul(k.into()) & ty.mask());
        }
        self.uniform(value).unwrap_or_else(|| {
            let count = (BYTES / self.lane_bytes(value)) as u8;
            let lane = self.b.ins().extractlane(self.regs[value][usize::from(k / count)], k % count);
            if ty == Type::Bool { self.b.ins().icmp_imm_u(IntCC::NotEqual, lane, 0) } else { lane }
        })
    }

    fn slice(&mut self, value: Value, first: u8) -> Regs {
        let (inst, bytes) = (&self.func[value], self.lane_bytes(value));
        let whole = self.read(inst.args[0], bytes);
        let (start, skipped) =
            ((u32::from(first) * bytes / BYTES) as usize, u32::from(first) * bytes % BYTES);
        let ty = self.register_type(value);
        let part = |k: usize| match skipped {
            0 => whole[k],
            _ => shuffle(&mut self.b, ty, [whole[k], whole[(k + 1).min(whole.len() - 1)]], |i| i + skipped),
        };
        (start..start + registers(inst.lanes, bytes)).map(part).collect()
    }

    /// Whether it is the high half of a bare product of `u32`s.
    fn is_high_product(&self, inst: &Inst) -> bool {
        inst.ty == Type::U32 && inst.args[2..].iter().all(|&addend| self.func.constant(addend) == Some(0))
    }
}

/// The 64-bit products of the low (0) or high (1) half of the lanes of two registers of `u32`s.
fn long_product(b: &mut FunctionBuilder, factors: [clif::Value; 2], half: usize) -> clif::Value {
    let [x, y] = factors.map(|words| widen(b, words, half, false));
    b.ins().imul(x, y)
}

fn high_product(b: &mut FunctionBuilder, factors: [clif::Value; 2]) -> clif::Value {
    let products = [0, 1].map(|half| long_product(b, factors, half));
    high_words(b, products)
}

/// Cranelift takes an amount modulo the width, so a rotation by 0 is right too.
fn shift(
    b: &mut FunctionBuilder,
    op: Op,
    ty: Type,
    x: clif::Value,
    amount: clif::Value,
) -> Option<clif::Value> {
    if op != Op::Rotate {
        return arithmetic(b, op, ty, &[x, amount]);
    }
    let rest = match b.func.dfg.value_def(amount).inst().map(|inst| b.func.dfg.insts[inst]) {
        Some(clif::InstructionData::UnaryImm { imm, .. }) => {
            scalar::constant(b, Type::U32, imm.bits().wrapping_neg() as u64 % u64::from(ty.bits()))
        }
        _ => b.ins().ineg(amount),
    };
    let (left, right) = (b.ins().ishl(x, amount), b.ins().ushr(x, rest));
    Some(b.ins().bor(left, right))
}

/// x86 multiplies no bytes. The low byte of a 16-bit product depends on the low bytes alone.
fn multiply_bytes(b: &mut FunctionBuilder, args: &[clif::Value]) -> clif::Value {
    let [x, y] = [args[0], args[1]].map(|bytes| bitcast(b, I16X8, bytes));
    let [low, high] = [0x00ff, 0xff00].map(|bits| constant(b, Type::uint(16), |_| bits));
    let even = b.ins().imul(x, y);
    let (x, y) = (b.ins().ushr_imm_u(x, 8), b.ins().band(y, high));
    let (even, odd) = (b.ins().band(even, low), b.ins().imul(x, y));
    let product = b.ins().bor(even, odd);
    bitcast(b, I8X16, product)
}
