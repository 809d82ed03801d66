//! Casts of vectors, which may change how many registers they fill.

use accfuse_compiler::ir::{Inst, Op, Type, Value};
use cranelift::codegen::ir::types::{F32X4, F64X2, I32X4, I64X2};
use cranelift::codegen::ir::{self as clif, InstBuilder};
use cranelift::frontend::FunctionBuilder;

use super::function::{Emitter, Regs};
use super::scalar::bitcast;
use super::vector::{BYTES, constant, registers, shuffle, vector_of};

/// What the lanes of integer registers hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lanes {
    Signed,
    Unsigned,
    /// 0 or -1, which saturation leaves as they are.
    Mask,
}

/// Extends or cuts each lane from one number of bytes to another, by doubling or halving.
pub fn resize(
    b: &mut FunctionBuilder,
    mut regs: Regs,
    lanes: u8,
    mut from: u32,
    to: u32,
    kind: Lanes,
) -> Regs {
    while from < to {
        from *= 2;
        regs = (0..registers(lanes, from))
            .map(|k| widen(b, regs[k / 2], k % 2, kind != Lanes::Unsigned))
            .collect();
    }
    while from > to {
        regs = pairs(&regs).map(|pair| narrow(b, pair, from, kind)).collect();
        from /= 2;
    }
    regs
}

/// The low (0) or high (1) half of the lanes, each twice as wide.
pub fn widen(b: &mut FunctionBuilder, reg: clif::Value, half: usize, signed: bool) -> clif::Value {
    match (half, signed) {
        (0, true) => b.ins().swiden_low(reg),
        (0, false) => b.ins().uwiden_low(reg),
        (_, true) => b.ins().swiden_high(reg),
        (_, false) => b.ins().uwiden_high(reg),
    }
}

/// The low half of each lane of `bytes`.
fn narrow(b: &mut FunctionBuilder, pair: [clif::Value; 2], bytes: u32, kind: Lanes) -> clif::Value {
    if bytes == 8 {
        return shuffle(b, I32X4, pair, |k| k / 4 * 8 + k % 4);
    }
    if kind == Lanes::Mask {
        return b.ins().snarrow(pair[0], pair[1]);
    }
    // Narrowing saturates, so the upper half is cleared first.
    let low = constant(b, Type::uint(8 * bytes), |_| Type::uint(4 * bytes).mask());
    let [x, y] = pair.map(|reg| b.ins().band(reg, low));
    b.ins().unarrow(x, y)
}

/// The high halves of the lanes of two registers of `u64`s.
pub fn high_words(b: &mut FunctionBuilder, pair: [clif::Value; 2]) -> clif::Value {
    shuffle(b, I32X4, pair, |k| k / 4 * 8 + 4 + k % 4)
}

/// Pairs of neighbouring registers. An odd one at the end is paired with itself.
fn pairs(regs: &[clif::Value]) -> impl Iterator<Item = [clif::Value; 2]> {
    regs.chunks(2).map(|pair| [pair[0], pair[pair.len() - 1]])
}

/// Applies `convert`, which reads the low half of a register, to every half that holds lanes.
fn convert_halves(
    b: &mut FunctionBuilder,
    regs: &[clif::Value],
    lanes: u8,
    convert: impl Fn(&mut FunctionBuilder, clif::Value) -> clif::Value,
) -> Regs {
    let part = |k: usize| {
        let (reg, ty) = (regs[k / 2], b.func.dfg.value_type(regs[0]));
        let half =
            if k.is_multiple_of(2) { reg } else { shuffle(b, ty, [reg; 2], |byte| byte | (BYTES / 2)) };
        convert(b, half)
    };
    (0..registers(lanes, 8)).map(part).collect()
}

/// Applies `convert`, which fills the low half of a register, and joins the halves.
fn convert_and_join(
    b: &mut FunctionBuilder,
    regs: &[clif::Value],
    ty: Type,
    convert: impl Fn(&mut FunctionBuilder, clif::Value) -> clif::Value,
) -> Regs {
    let halves: Regs = regs.iter().map(|&reg| convert(b, reg)).collect();
    pairs(&halves).map(|pair| shuffle(b, vector_of(ty), pair, |k| k / 8 * BYTES + k % 8)).collect()
}

impl Emitter<'_> {
    /// The low half of each lane of a vector of 64-bit integers.
    pub fn low_words(&mut self, value: Value) -> Regs {
        let Inst { op, lanes, ref args, .. } = self.func[value];
        if let Some(words) = self.kept.resized.get(&(value, 4)) {
            return words.clone();
        }
        let words = match (op, &args[..]) {
            (Op::Cast, &[words]) if self.func.ty(words).is_int() && self.func.ty(words).bits() == 32 => {
                self.vector(words)
            }
            (Op::Shr, &[whole, amount]) if self.func.constant(amount) == Some(32) => {
                pairs(&self.vector(whole)).map(|pair| high_words(&mut self.b, pair)).collect()
            }
            _ => {
                let regs = self.vector(value);
                resize(&mut self.b, regs, lanes, 8, 4, Lanes::Unsigned)
            }
        };
        self.kept.resized.entry((value, 4)).or_insert(words).clone()
    }

    /// A vector cast to `to`, or `None` if the cast must be done lane by lane.
    pub fn convert(&mut self, value: Value, to: Type) -> Option<Regs> {
        let (from, lanes) = (self.func.ty(value), self.func[value].lanes);
        if from.is_int() && from.bits() == 64 && to.is_int() && to.bits() == 32 {
            return Some(self.low_words(value));
        }
        let regs = self.read(value, to.bytes());
        let b = &mut self.b;
        let kind = if from.is_signed() { Lanes::Signed } else { Lanes::Unsigned };
        // An integer below 32 bits becomes a float by way of an `i32`.
        let to_float = |b: &mut FunctionBuilder, ty, reg| match from.is_signed() || from.bytes() < 4 {
            true => b.ins().fcvt_from_sint(ty, reg),
            false => b.ins().fcvt_from_uint(ty, reg),
        };
        let to_int = |b: &mut FunctionBuilder, ty, reg| match to.is_signed() {
            true => b.ins().fcvt_to_sint_sat(ty, reg),
            false => b.ins().fcvt_to_uint_sat(ty, reg),
        };
        Some(match (from, to) {
            (Type::Bool, _) => {
                let one = constant(b, to.unsigned(), |_| if to.is_float() { to.float_bits(1.0) } else { 1 });
                let number = |mask| {
                    let bits = b.ins().band(mask, one);
                    bitcast(b, vector_of(to), bits)
                };
                regs.into_iter().map(number).collect()
            }
            (Type::Int { .. }, Type::Int { .. }) => resize(b, regs, lanes, from.bytes(), to.bytes(), kind),
            (Type::Int { bits: ..=32, .. }, Type::F32) => resize(b, regs, lanes, from.bytes(), 4, kind)
                .into_iter()
                .map(|reg| to_float(b, F32X4, reg))
                .collect(),
            (Type::Int { bits: ..=32, .. }, Type::F64) => {
                let words = resize(b, regs, lanes, from.bytes(), 4, kind);
                convert_halves(b, &words, lanes, |b, half| {
                    let wide = widen(b, half, 0, from != Type::U32);
                    to_float(b, F64X2, wide)
                })
            }
            (Type::Int { .. }, Type::F64) => regs.into_iter().map(|reg| to_float(b, F64X2, reg)).collect(),
            (Type::F32, Type::F64) => convert_halves(b, &regs, lanes, |b, half| b.ins().fvpromote_low(half)),
            (Type::F64, Type::F32) => convert_and_join(b, &regs, to, |b, reg| b.ins().fvdemote(reg)),
            (Type::F32, Type::Int { bits: 32, .. }) => {
                regs.into_iter().map(|reg| to_int(b, I32X4, reg)).collect()
            }
            // The x86 back end knows this conversion only in this very form.
            (Type::F64, Type::Int { bits: 32, signed }) => convert_and_join(b, &regs, to, |b, reg| {
                let (wide, zero) = (to_int(b, I64X2, reg), constant(b, Type::U64, |_| 0));
                if signed { b.ins().snarrow(wide, zero) } else { b.ins().uunarrow(wide, zero) }
            }),
            _ => return None,
        })
    }
}
