//! Vectors of `bool`.
//!
//! A mask's lanes are all ones or all zeros, and as wide as [`lane_bytes`] says.

use accfuse_compiler::ir::{Func, Inst, Op, Type, Value};
use cranelift::codegen::ir::types::{I8X16, I32};
use cranelift::codegen::ir::{self as clif, InstBuilder, condcodes::IntCC};
use cranelift::codegen::isa::TargetIsa;
use cranelift_entity::SecondaryMap;
use smallvec::smallvec;

use super::convert::{Lanes, resize};
use super::function::{Emitter, Regs};
use super::scalar::{arithmetic, bitcast, compare};
use super::vector::{BYTES, registers, vector_of};
use crate::patterns::{fold_negation, is_comparison, lane_bytes};

/// The layout of a kernel's masks.
pub struct Masks {
    widths: SecondaryMap<Value, u32>,
    has_blend: bool,
}

impl Masks {
    pub fn new(func: &Func, isa: &dyn TargetIsa) -> Self {
        Self { widths: lane_bytes(func), has_blend: isa.has_blendv_lowering(I8X16) }
    }
}

impl Emitter<'_> {
    /// The bytes that each lane of a value takes in its registers.
    pub fn lane_bytes(&self, value: Value) -> u32 {
        self.masks.widths[value]
    }

    /// The registers of any value; for a mask, with lanes of `bytes`.
    pub fn read(&mut self, value: Value, bytes: u32) -> Regs {
        let Inst { op, ty, lanes, .. } = self.func[value];
        if lanes == 1 {
            return smallvec![self.scalar(value)];
        }
        let own = self.lane_bytes(value);
        if ty != Type::Bool || own == bytes {
            return self.vector(value);
        }
        if op == Op::Splat {
            let reg = bitcast(&mut self.b, mask_type(bytes), self.regs[value][0]);
            return smallvec![reg; registers(lanes, bytes)];
        }
        let resized = || resize(&mut self.b, self.regs[value].clone(), lanes, own, bytes, Lanes::Mask);
        self.kept.resized.entry((value, bytes)).or_insert_with(resized).clone()
    }

    /// An instruction on vectors whose result is `bool`.
    pub fn mask_inst(&mut self, value: Value) -> Regs {
        let (inst, negated) = fold_negation(self.func, &self.func[value]);
        let bytes = self.lane_bytes(value);
        match inst.op {
            Op::Any => smallvec![self.any(inst.args[0])],
            Op::Select => self.select(inst, bytes),
            Op::Splat => {
                let holds = self.scalar(inst.args[0]);
                let lane = self.b.ins().bmask(mask_type(bytes).lane_type(), holds);
                smallvec![self.b.ins().splat(mask_type(bytes), lane); registers(inst.lanes, bytes)]
            }
            op => {
                let from = self.func.ty(inst.args[0]);
                let args: Vec<Regs> = inst.args.iter().map(|&arg| self.read(arg, bytes)).collect();
                let part = |k: usize| match args.iter().map(|arg| arg[k]).collect::<Regs>()[..] {
                    [x, y] if is_comparison(op) => compare(&mut self.b, op, negated, from, x, y),
                    ref args => arithmetic(&mut self.b, op, from, args).expect("the rest is logic"),
                };
                (0..registers(inst.lanes, bytes)).map(part).collect()
            }
        }
    }

    /// [`Op::Select`] among lanes of `bytes`.
    pub fn select(&mut self, inst: &Inst, bytes: u32) -> Regs {
        let [test, yes, no] = [0, 1, 2].map(|k| self.read(inst.args[k], bytes));
        let (b, has_blend) = (&mut self.b, self.masks.has_blend);
        let ty = b.func.dfg.value_type(yes[0]);
        // There is no blend of 16-bit lanes, and every byte of a mask's lane is the same.
        let blended = if bytes == 2 { I8X16 } else { mask_type(bytes) };
        let part = |k: usize| {
            let [test, yes, no] = [test[k], yes[k], no[k]].map(|reg| bitcast(b, blended, reg));
            let chosen =
                if has_blend { b.ins().blendv(test, yes, no) } else { b.ins().bitselect(test, yes, no) };
            bitcast(b, ty, chosen)
        };
        (0..test.len()).map(part).collect()
    }

    fn any(&mut self, mask: Value) -> clif::Value {
        let (lanes, bytes) = (self.func[mask].lanes, self.lane_bytes(mask));
        let regs = self.read(mask, bytes).into_iter();
        let merged = regs.reduce(|all, reg| self.b.ins().bor(all, reg)).expect("a vector has registers");
        if u32::from(lanes) * bytes >= BYTES {
            return self.b.ins().vany_true(merged);
        }
        let bits = self.b.ins().vhigh_bits(I32, merged);
        let ours = self.b.ins().band_imm_u(bits, (1i64 << lanes) - 1);
        self.b.ins().icmp_imm_u(IntCC::NotEqual, ours, 0)
    }
}

fn mask_type(bytes: u32) -> clif::Type {
    vector_of(Type::uint(8 * bytes))
}
