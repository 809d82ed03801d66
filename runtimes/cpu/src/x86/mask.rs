//! Vectors of `bool`, and choices by them.
//!
//! A mask has a register for each register of the numbers that it selects among. Under AVX2 its lanes are
//! as wide as those, and all ones or all zeros. Under AVX-512 they are bits of a `k` register. Either way,
//! what lies past the last lane is undefined.

use accfuse_compiler::Result;
use accfuse_compiler::ir::{Inst, Op, Type, Value};
use iced_x86::Mnemonic::{self, *};
use smallvec::smallvec;

use super::assembler::Assembler;
use super::function::{Emitter, Places, illegal};
use super::lanes::sized;
use super::machine::{Cond, Kind, Masking, Place, Reg, imm};
use super::vector::plain;
use crate::patterns::{fold_negation, is_comparison};

/// How deep scalar logic on comparisons may be, and still be recomputed in vector registers at each use as
/// a mask.
const MOST_LOGIC_DEPTH: u32 = 3;

pub const MOVES: [Mnemonic; 4] = [Vmovdqu8, Vmovdqu16, Vmovdqu32, Vmovdqu64];

/// Masks an instruction so that the other lanes become 0.
pub fn zeroing(mask: Reg) -> Option<Masking> {
    Some(Masking { mask, zeroes: true })
}

/// Masks an instruction so that the other lanes stay.
pub fn merging(mask: Reg) -> Option<Masking> {
    Some(Masking { mask, zeroes: false })
}

impl Emitter<'_> {
    /// The registers of a mask, or of a scalar `bool` in every lane, to select among lanes of `bytes`.
    pub fn mask(&mut self, value: Value, bytes: u32) -> Places {
        let (func, lanes) = (self.func, self.func[value].lanes);
        if lanes == 1 && self.tests_floats(value, bytes, MOST_LOGIC_DEPTH) {
            return self.mask_inst(value, bytes).expect("it is logic on comparisons");
        }
        if lanes == 1 || func.constant(value).is_some() {
            return self.uniform_mask(value, lanes, bytes);
        }
        let own = self.lane_bytes[value];
        if !self.resized.contains_key(&(value, bytes)) {
            let resized = self.asm.resize_mask(self.places[value].clone(), lanes, [own, bytes]);
            self.resized.insert((value, bytes), resized);
        }
        self.resized[&(value, bytes)].clone()
    }

    /// Whether a scalar `bool` is shallow logic on comparisons of floats, which is best computed in vector
    /// registers.
    fn tests_floats(&self, value: Value, bytes: u32, depth: u32) -> bool {
        let Inst { op, ref args, .. } = self.func[value];
        match op {
            _ if is_comparison(op) => {
                self.func.ty(args[0]).is_float() && self.func.ty(args[0]).bytes() == bytes
            }
            Op::And | Op::Or | Op::Not => {
                depth > 0 && args.iter().all(|&arg| self.tests_floats(arg, bytes, depth - 1))
            }
            _ => false,
        }
    }

    fn uniform_mask(&mut self, holds: Value, lanes: u8, bytes: u32) -> Places {
        let ((kind, count), word) = (self.asm.layout(lanes, bytes), Kind::General(8));
        let bits = match self.func.constant(holds) {
            Some(bit) if !self.asm.has_avx512() => {
                return self.repeated(bit.wrapping_neg(), 8, (kind, count));
            }
            Some(bit) => Place::Imm(-(bit as i64), word),
            None => {
                let bit = self.scalar(holds);
                let bit = self.asm.reg(bit).resized(8);
                self.asm.update(Neg, bit, &[]).into()
            }
        };
        let mask = if self.asm.has_avx512() {
            self.asm.def(Kmovq, Kind::Mask, &[bits]).into()
        } else {
            self.broadcast(bits, 8, kind)
        };
        smallvec![mask; count]
    }

    /// An instruction whose result is a mask, for lanes of `bytes`.
    pub fn mask_inst(&mut self, value: Value, bytes: u32) -> Result<Places> {
        let (func, has_avx512) = (self.func, self.asm.has_avx512());
        let (inst, negated) = fold_negation(func, &func[value]);
        let compares = |inst: &Inst| is_comparison(inst.op) && func.ty(inst.args[0]) != Type::Bool;
        let [and, and_not, or, xor] =
            if has_avx512 { [Kandq, Kandnq, Korq, Kxorq] } else { [Vpand, Vpandn, Vpor, Vpxor] };
        let apply = |this: &mut Self, mnemonic, args: [Value; 2]| {
            let operands = args.map(|arg| this.mask(arg, bytes));
            this.each(mnemonic, &operands, &[])
        };
        Ok(match (inst.op, &inst.args[..]) {
            _ if compares(inst) => self.compare(inst, negated, None),
            (Op::Splat, &[x]) => self.uniform_mask(x, inst.lanes, bytes),
            (Op::And, &[x, y]) => {
                // A comparison can itself be masked.
                let fuses = |&(_, arg): &(Value, Value)| {
                    let is_alike =
                        compares(fold_negation(func, &func[arg]).0) && self.lane_bytes[arg] == bytes;
                    has_avx512 && is_alike && self.uses.is_single(arg)
                };
                let mut orders = [(x.min(y), x.max(y)), (x.max(y), x.min(y))].into_iter();
                if let Some((under, comparison)) = orders.clone().find(fuses) {
                    let ((comparison, negated), under) =
                        (fold_negation(func, &func[comparison]), self.mask(under, bytes));
                    return Ok(self.compare(comparison, negated, Some(under)));
                }
                match orders.find(|&(arg, _)| func[arg].op == Op::Not) {
                    Some((negated, other)) => apply(self, and_not, [func[negated].args[0], other]),
                    None => apply(self, and, [x, y]),
                }
            }
            (Op::Or, &[x, y]) => apply(self, or, [x, y]),
            (Op::Xor | Op::Ne | Op::Eq, &[x, y]) => {
                let differs = apply(self, xor, [x, y]);
                if (inst.op == Op::Eq) != negated { self.negate(differs) } else { differs }
            }
            (Op::Not, &[x]) => {
                let x = self.mask(x, bytes);
                self.negate(x)
            }
            (Op::Select, &[test, yes, no]) => {
                let arms = [apply(self, and, [test, yes]), apply(self, and_not, [test, no])];
                self.each(or, &arms, &[])
            }
            _ => return Err(illegal(inst)),
        })
    }

    fn negate(&mut self, mask: Places) -> Places {
        if self.asm.has_avx512() {
            return self.each(Knotq, &[mask], &[]);
        }
        let ones = self.repeated(u64::MAX, 8, (mask[0].kind(), mask.len()));
        self.each(Vpxor, &[mask, ones], &[])
    }

    /// A comparison of numbers or its negation, in the lanes of `under` alone.
    fn compare(&mut self, inst: &Inst, negated: bool, under: Option<Places>) -> Places {
        const NEGATED: u8 = 4;
        let (ty, has_avx512) = (self.func.ty(inst.args[0]), self.asm.has_avx512());
        let [x, y] = [0, 1].map(|k| self.vector(inst.args[k]));
        let own = match inst.op {
            Op::Eq => 0,
            Op::Lt => 1,
            Op::Le => 2,
            _ => NEGATED,
        };
        let predicate = if negated { own ^ NEGATED } else { own };
        let mnemonic = match ty {
            Type::F32 => Vcmpps,
            Type::F64 => Vcmppd,
            _ if has_avx512 && ty.is_signed() => sized(ty.bytes(), [Vpcmpb, Vpcmpw, Vpcmpd, Vpcmpq]),
            _ if has_avx512 => sized(ty.bytes(), [Vpcmpub, Vpcmpuw, Vpcmpud, Vpcmpuq]),
            _ => {
                let greater = sized(ty.bytes(), [Vpcmpgtb, Vpcmpgtw, Vpcmpgtd, Vpcmpgtq]);
                let mask = match inst.op {
                    Op::Lt => self.each(greater, &[y, x], &[]),
                    Op::Le => self.each(greater, &[x, y], &[]),
                    _ => self.each(sized(ty.bytes(), [Vpcmpeqb, Vpcmpeqw, Vpcmpeqd, Vpcmpeqq]), &[x, y], &[]),
                };
                return if matches!(inst.op, Op::Le | Op::Ne) != negated { self.negate(mask) } else { mask };
            }
        };
        let kind = if has_avx512 { Kind::Mask } else { x[0].kind() };
        let part = |k: usize| {
            let masking = under.as_ref().and_then(|under| merging(self.asm.reg(under[k])));
            self.asm.def_masked(mnemonic, kind, &[x[k], y[k], imm(predicate)], masking).into()
        };
        (0..x.len()).map(part).collect()
    }

    /// [`Op::Select`] among numbers.
    pub fn select(&mut self, value: Value) -> Places {
        let (func, has_avx512) = (self.func, self.asm.has_avx512());
        let (Inst { ty, args, .. }, (kind, count)) = (&func[value], self.registers(value));
        let (bytes, [mut test, mut yes, mut no]) = (ty.bytes(), [args[0], args[1], args[2]]);
        if func[test].op == Op::Not && func[test].lanes > 1 {
            (test, yes, no) = (func[test].args[0], no, yes);
        }
        let masks: Vec<Reg> = self.mask(test, bytes).into_iter().map(|mask| self.asm.reg(mask)).collect();
        if !has_avx512 && [yes, no].map(|arm| func.constant(arm)) == [Some(ty.mask()), Some(0)] {
            return masks.into_iter().map(Place::Reg).collect();
        }
        let is_zero = |arm: Value| func.constant(arm) == Some(0);
        // A masked bitwise instruction has lanes of at least 4 bytes, and `Op::Pairs` would need a mask bit
        // for each half.
        let is_maskable = has_avx512 && bytes >= 4 && !matches!(func[yes].op, Op::Pairs(_));
        let last_step = plain(func[yes].op, *ty, true).filter(|_| is_maskable && self.uses.is_single(yes));
        if let Some(mnemonic) = last_step.filter(|_| is_zero(no) || self.dies(no, value)) {
            let (operands, kept) = (self.operands(&func[yes]), self.vector(no));
            let part = |k: usize| {
                let sources: Places = operands.iter().map(|operand| operand[k]).collect();
                Place::Reg(match is_zero(no) {
                    true => self.asm.def_masked(mnemonic, kind, &sources, zeroing(masks[k])),
                    false => self.asm.update_masked(mnemonic, kept[k], &sources, merging(masks[k])),
                })
            };
            return (0..count).map(part).collect();
        }
        let [yeses, noes] = [yes, no].map(|arm| self.vector(arm));
        let part = |k: usize| {
            let (asm, mask, arms) = (&mut self.asm, masks[k], [noes[k], yeses[k]]);
            Place::Reg(match has_avx512 {
                _ if is_zero(no) => asm.only_where(mask, arms[1], bytes),
                true => asm.def_masked(
                    sized(bytes, [Vpblendmb, Vpblendmw, Vpblendmd, Vpblendmq]),
                    kind,
                    &arms,
                    merging(mask),
                ),
                false if is_zero(yes) => asm.def(Vpandn, kind, &[mask.into(), arms[0]]),
                false => asm.def(
                    sized(bytes, [Vpblendvb, Vpblendvb, Vblendvps, Vblendvpd]),
                    kind,
                    &[arms[0], arms[1], mask.into()],
                ),
            })
        };
        (0..count).map(part).collect()
    }

    /// Lanes of `bytes` that are `bits` where `mask` is true, and else 0.
    pub fn where_true(&mut self, mask: Value, bytes: u32, bits: u64) -> Places {
        let (masks, layout) = (self.mask(mask, bytes), self.asm.layout(self.func[mask].lanes, bytes));
        let constant = self.repeated(bits, bytes, layout)[0];
        let part = |mask| {
            let mask = self.asm.reg(mask);
            self.asm.only_where(mask, constant, bytes).into()
        };
        masks.into_iter().map(part).collect()
    }

    /// Lane `k` of a mask, as 0 or 1.
    pub fn mask_lane(&mut self, mask: Value, k: u8) -> Reg {
        let (bytes, masks) = (self.lane_bytes[mask], self.mask(mask, self.lane_bytes[mask]));
        let lanes = self.func[mask].lanes / masks.len() as u8;
        let (bits, stride) = self.asm.mask_bits(masks[usize::from(k / lanes)], bytes);
        let shifted = self.asm.update(Shr, bits, &[imm(u32::from(k % lanes) * stride)]);
        self.asm.update(And, shifted.resized(4), &[imm(1)])
    }
}

impl Assembler<'_> {
    fn only_where(&mut self, mask: Reg, x: Place, bytes: u32) -> Reg {
        match mask.kind {
            Kind::Mask => self.def_masked(sized(bytes, MOVES), x.kind(), &[x], zeroing(mask)),
            kind => self.def(Vpand, kind, &[mask.into(), x]),
        }
    }

    /// A mask in a general register, and how many bits each lane has there.
    fn mask_bits(&mut self, mask: Place, bytes: u32) -> (Reg, u32) {
        match mask.kind() {
            Kind::Mask => (self.shared(Kmovq, Kind::General(8), &[mask]), 1),
            _ => (self.shared(Vpmovmskb, Kind::General(4), &[mask]).resized(8), bytes),
        }
    }

    /// The mask of the bytes that are not 0.
    pub fn mask_of_bytes(&mut self, x: Place) -> Place {
        let zeros = self.constant(x.kind(), 8, |_| 0);
        match self.has_avx512() {
            true => self.def(Vpcmpb, Kind::Mask, &[zeros, x, imm(1)]).into(),
            false => self.def(Vpsubb, x.kind(), &[zeros, x]).into(),
        }
    }

    /// A register of a mask, false past its `lanes`.
    pub fn exact_mask(&mut self, mask: Place, lanes: u8, bytes: u32) -> Reg {
        match mask.kind() {
            _ if u32::from(lanes) * bytes >= 16 => self.reg(mask),
            Kind::Mask => {
                let ours = self.def(Kmovd, Kind::Mask, &[imm((1 << lanes) - 1)]);
                self.def(Kandq, Kind::Mask, &[mask, ours.into()])
            }
            kind => {
                let ours = self.constant(kind, bytes, |k| if k < lanes.into() { u64::MAX } else { 0 });
                self.def(Vpand, kind, &[mask, ours])
            }
        }
    }

    /// Sets the flags, and gives the condition under which any of the `lanes` is true.
    pub fn any(&mut self, masks: &[Place], lanes: u8, bytes: u32) -> Cond {
        let (kind, lanes, mut masks) =
            (masks[0].kind(), u32::from(lanes) / masks.len() as u32, Places::from(masks));
        let tests_pair = kind == Kind::Mask && lanes >= 8;
        while masks.len() > 1 + usize::from(tests_pair) {
            let or = self.either(Vpor, Korq);
            masks = masks.chunks(2).map(|pair| self.def(or, kind, pair).into()).collect();
        }
        if tests_pair {
            self.test(
                sized(lanes / 8, [Kortestb, Kortestw, Kortestd, Kortestq]),
                [masks[0], masks[masks.len() - 1]],
            );
        } else {
            let (bits, stride) = self.mask_bits(masks[0], bytes);
            self.test(Test, [bits.resized(4).into(), imm((1i64 << (lanes * stride)) - 1)]);
        }
        Cond::NotEqual
    }

    fn resize_mask(&mut self, mut masks: Places, lanes: u8, [from, to]: [u32; 2]) -> Places {
        if !self.has_avx512() {
            return self.resize(masks, lanes, [from, to], true);
        }
        let (wanted, own_lanes) = (self.layout(lanes, to).1, u32::from(lanes) / masks.len() as u32);
        while masks.len() > wanted {
            let join =
                [Kunpckbw, Kunpckwd, Kunpckdq][(usize::from(lanes) / masks.len() / 8).ilog2() as usize];
            masks =
                masks.chunks(2).map(|pair| self.def(join, Kind::Mask, &[pair[1], pair[0]]).into()).collect();
        }
        let parts = (wanted / masks.len()) as u32;
        let mut part = |mask: Place, k: u32| match k {
            0 => mask,
            _ => self.def(Kshiftrq, Kind::Mask, &[mask, imm(k * own_lanes / parts)]).into(),
        };
        masks.into_iter().flat_map(|mask| (0..parts).map(|k| part(mask, k)).collect::<Places>()).collect()
    }
}
