//! Integers and `bool`s in general registers.
//!
//! A value of less than 32 bits is kept sign- or zero-extended to 32, and the bits above 32 are zero. So
//! comparisons, right shifts, indices and most widening casts need no more work.

use accfuse_compiler::Result;
use accfuse_compiler::ir::{Inst, Op, Type, Value};
use iced_x86::Mnemonic::{self, *};

use super::assembler::{Assembler, Flags};
use super::function::{Emitter, illegal};
use super::machine::{Arg, Base, Cond, Kind, Mem, Place, Reg, imm};
use crate::patterns::is_comparison;

const RAX: usize = 0;
pub const RDX: usize = 2;

/// The register of an integer or `bool`.
pub fn general(ty: Type) -> Kind {
    Kind::General(ty.bytes().max(4))
}

impl Emitter<'_> {
    /// An instruction whose result is in a general register.
    pub fn scalar_inst(&mut self, value: Value) -> Result<Place> {
        let (func, inst) = (self.func, &self.func[value]);
        let (op, ty, from) = (inst.op, inst.ty, func.ty(*inst.args.first().ok_or_else(|| illegal(inst))?));
        let kind = general(ty);
        Ok(match (op, &inst.args[..]) {
            (Op::Lane(k), &[x]) if ty == Type::Bool => self.mask_lane(x, k).into(),
            (Op::Lane(k), &[x]) => {
                let lane = self.lane(x, k);
                if ty.is_signed() { self.extended(lane, ty) } else { lane }
            }
            (Op::Carryless(half), &[x, y]) => {
                let [x, y] = [x, y].map(|factor| {
                    let word = self.scalar(factor);
                    let word = self.asm.reg(word).into();
                    Place::from(self.asm.vector_of(word))
                });
                let product = self.asm.shared(Vpclmulqdq, x.kind(), &[x, y, imm(0)]);
                self.asm.lane(&[product.into()], half, 8)
            }
            _ if is_comparison(op) || op == Op::Any => {
                let cond = self.evaluate(value);
                self.flag(value, cond).into()
            }
            (Op::Not, &[x]) if ty == Type::Bool => {
                let cond = self.condition(x).negated();
                self.flag(value, cond).into()
            }
            (Op::Select, &[test, yes, no]) => {
                let cond = self.condition(test);
                let overwrites_yes = self.dies(yes, value) && !self.dies(no, value);
                let (cond, moved, kept) =
                    if overwrites_yes { (cond.negated(), no, yes) } else { (cond, yes, no) };
                let [moved, kept] = [moved, kept].map(|arm| self.scalar(arm));
                self.asm.update(cond.cmov(), kept, &[moved]).into()
            }
            (Op::Bitcast, &[x]) => {
                let x = self.scalar(x);
                self.asm.low_lane(x, ty.bytes())
            }
            (Op::Cast, &[x]) => {
                let x = self.scalar(x);
                if from.is_float() { self.asm.truncate(x, from, ty).into() } else { self.cast(x, from, ty) }
            }
            (Op::AtMost(_), &[x]) => self.scalar(x),
            (Op::DivWide, &[high, low, d]) => {
                let [high, low, d] = [high, low, d].map(|arg| self.scalar(arg));
                self.asm.divide(Some(high), low, d, ty).into()
            }
            (_, &[x]) => {
                let x = self.scalar(x);
                self.unary(op, from, x).ok_or_else(|| illegal(inst))?.low(kind.bytes())
            }
            (_, &[x, y]) => {
                let is_swapped = op.commutes() && func.constant(y).is_none() && !self.dies(x, value);
                let [x, y] = if is_swapped { [y, x] } else { [x, y] }.map(|arg| self.scalar(arg));
                let result = self.binary(op, ty, x, y).ok_or_else(|| illegal(inst))?.into();
                let may_overflow = matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl);
                if may_overflow { self.extended(result, ty) } else { result }
            }
            _ => return Err(illegal(inst)),
        })
    }

    /// Whether `user` may overwrite the register of `value` without first making a copy.
    pub fn dies(&self, value: Value, user: Value) -> bool {
        self.uses.last(value) == Some(user) && self.places[value].first().is_some_and(|place| place.is_reg())
    }

    /// Extends the low bits of `x` as a value of `ty`, whatever is above them.
    pub fn extended(&mut self, x: Place, ty: Type) -> Place {
        match ty.bytes() {
            4.. => x,
            bytes => {
                self.asm.def(if ty.is_signed() { Movsx } else { Movzx }, general(ty), &[x.low(bytes)]).into()
            }
        }
    }

    fn cast(&mut self, x: Place, from: Type, to: Type) -> Place {
        let keeps_value = from.bits() < to.bits() && (to.is_signed() || !from.is_signed());
        match (from.bits(), to.bits()) {
            (..64, 64) if from.is_signed() => self.asm.def(Movsxd, general(to), &[x]).into(),
            (..64, 64) => self.asm.reg(x).resized(8).into(),
            (64, 32) => self.asm.def(Mov, general(to), &[x.low(4)]).into(),
            (_, ..32) if !keeps_value => self.extended(x, to),
            _ => x,
        }
    }

    fn unary(&mut self, op: Op, ty: Type, x: Place) -> Option<Place> {
        let kind = general(ty);
        let spare = 8 * kind.bytes() - ty.bits();
        let bits = |this: &mut Self| if ty.is_signed() { this.extended(x, ty.unsigned()) } else { x };
        let result = match op {
            Op::Neg => self.asm.update(Neg, x, &[]),
            Op::Not => self.asm.update(Not, x, &[]),
            Op::Abs if !ty.is_signed() => return Some(x),
            Op::Abs => {
                let negated = self.asm.update(Neg, x, &[]);
                self.asm.update(Cmovs, negated, &[x])
            }
            Op::SwapBytes => {
                let swapped = self.asm.update(Bswap, x, &[]);
                if spare == 0 { swapped } else { self.asm.update(Shr, swapped, &[imm(spare)]) }
            }
            Op::CountOnes | Op::LeadingZeros => {
                let bits = bits(self);
                let count = self.asm.def(if op == Op::CountOnes { Popcnt } else { Lzcnt }, kind, &[bits]);
                let is_right = op == Op::CountOnes || spare == 0;
                return Some(
                    if is_right { count } else { self.asm.update(Sub, count, &[imm(spare)]) }.into(),
                );
            }
            Op::TrailingZeros => {
                let ended =
                    if spare == 0 { x } else { self.asm.update(Or, x, &[imm(1 << ty.bits())]).into() };
                return Some(self.asm.def(Tzcnt, kind, &[ended]).into());
            }
            _ => return None,
        };
        Some(self.extended(result.into(), ty))
    }

    fn binary(&mut self, op: Op, ty: Type, x: Place, y: Place) -> Option<Reg> {
        let (asm, kind, is_signed) = (&mut self.asm, general(ty), ty.is_signed());
        let signed = |signed: Mnemonic, unsigned: Mnemonic| if is_signed { signed } else { unsigned };
        let from = |base: Reg| Mem::at(Base::Reg(base.resized(8)), 0, 0);
        Some(match (op, x, y) {
            // `lea` adds without overwriting an operand or the flags.
            (Op::Add, Place::Reg(x), Place::Reg(y)) => {
                asm.address_of(Mem { index: Some((y.resized(8), 1)), ..from(x) }, kind)
            }
            (Op::Add, Place::Reg(x), Place::Imm(y, _)) if i32::try_from(y).is_ok() => {
                asm.address_of(from(x).part(y as i32, 0), kind)
            }
            (Op::Add, ..) => asm.update(Add, x, &[y]),
            (Op::Sub, ..) => asm.update(Sub, x, &[y]),
            (Op::And, _, Place::Imm(0xffff_ffff, _)) => {
                asm.def(Mov, Kind::General(4), &[x.low(4)]).resized(8)
            }
            (Op::And, ..) => asm.update(And, x, &[y]),
            (Op::Or, ..) => asm.update(Or, x, &[y]),
            (Op::Xor, ..) => asm.update(Xor, x, &[y]),
            (Op::Mul, _, Place::Imm(factor @ 1.., _)) if factor.count_ones() == 1 => {
                asm.update(Shl, x, &[imm(factor.ilog2())])
            }
            (Op::Mul, _, Place::Imm(factor, _)) if i32::try_from(factor).is_ok() => {
                asm.def(Imul, kind, &[x, y])
            }
            (Op::Mul, ..) => asm.update(Imul, x, &[y]),
            (Op::Shl, _, Place::Imm(..)) => asm.update(Shl, x, &[y]),
            (Op::Shr, _, Place::Imm(..)) => asm.update(signed(Sar, Shr), x, &[y]),
            (Op::Shl | Op::Shr, ..) => {
                let amount = asm.reg(y).resized(kind.bytes());
                asm.def(if op == Op::Shl { Shlx } else { signed(Sarx, Shrx) }, kind, &[x, amount.into()])
            }
            (Op::Rotate, _, Place::Imm(amount, _)) if ty.bits() >= 32 => {
                asm.def(Rorx, kind, &[x, imm(-amount & i64::from(ty.bits() - 1))])
            }
            (Op::Min | Op::Max, ..) => {
                let (x, y) = (asm.reg(x).into(), asm.reg(y).into());
                asm.test(Cmp, if op == Op::Min { [y, x] } else { [x, y] });
                asm.update(signed(Cmovl, Cmovb), x, &[y])
            }
            (Op::Div, ..) => asm.divide(None, x, y, ty),
            _ => return None,
        })
    }

    /// Computes `value` as 1 if `cond` holds and else 0, and notes that the flags still stand for it.
    pub fn flag(&mut self, value: Value, cond: Cond) -> Reg {
        let byte = self.asm.def(cond.set(), Kind::General(1), &[]);
        self.asm.held = Some(Flags::Condition(value, cond));
        self.asm.def(Movzx, Kind::General(4), &[byte.into()]).resized(general(self.func.ty(value)).bytes())
    }

    /// Sets the flags by a scalar, and gives the condition under which it is not zero.
    pub fn condition(&mut self, value: Value) -> Cond {
        let inst = &self.func[value];
        let is_cheap = self.uses.is_local(value) && inst.args.iter().all(|&arg| self.is_general(arg));
        let cond = match self.asm.held {
            Some(Flags::Condition(held, cond)) if held == value => cond,
            _ if is_cheap && is_comparison(inst.op) => self.evaluate(value),
            _ if is_cheap && inst.op == Op::Not && inst.ty == Type::Bool => {
                self.condition(inst.args[0]).negated()
            }
            _ => {
                let place = self.scalar(value);
                let reg = self.asm.reg(place).into();
                self.asm.test(Test, [reg, reg]);
                Cond::NotEqual
            }
        };
        self.asm.held = Some(Flags::Condition(value, cond));
        cond
    }

    /// Sets the flags by a scalar comparison or an [`Op::Any`].
    fn evaluate(&mut self, value: Value) -> Cond {
        let Inst { op, ref args, .. } = self.func[value];
        let from = self.func.ty(args[0]);
        if !self.is_general(args[0]) {
            let (mask, bytes) = (if op == Op::Any { args[0] } else { value }, self.lane_bytes[args[0]]);
            let masks = self.mask(mask, bytes);
            return self.asm.any(&masks, self.func[mask].lanes, bytes);
        }
        // Comparing an earlier comparison with 0 would recurse as deep as the user's chain is long.
        let is_plain = from != Type::Bool && self.func.constant(args[1]) == Some(0);
        if is_plain && matches!(op, Op::Eq | Op::Ne) {
            let cond = self.condition(args[0]);
            return if op == Op::Ne { cond } else { cond.negated() };
        }
        let is_swapped = self.func.constant(args[0]).is_some();
        let [x, y] = [args[0], args[1]].map(|arg| self.scalar(arg));
        self.asm.test(Cmp, if is_swapped { [y, x] } else { [x, y] });
        let [less, at_most] = if from.is_signed() {
            [Cond::Less, Cond::LessOrEqual]
        } else {
            [Cond::Below, Cond::BelowOrEqual]
        };
        match (op, is_swapped) {
            (Op::Eq, _) => Cond::Equal,
            (Op::Ne, _) => Cond::NotEqual,
            (Op::Lt, false) => less,
            (Op::Lt, true) => at_most.negated(),
            (_, false) => at_most,
            (_, true) => less.negated(),
        }
    }
}

impl Assembler<'_> {
    /// The quotient of two scalars of type `ty`. An unsigned dividend may have a `high` word too.
    pub fn divide(&mut self, high: Option<Place>, x: Place, y: Place, ty: Type) -> Reg {
        let kind = general(ty);
        let (low, quotient, remainder) = (self.reg(x), self.fresh(kind), self.fresh(kind));
        let (mnemonic, high) = match ty.is_signed() {
            true => (Idiv, self.update(Sar, low, &[imm(8 * kind.bytes() - 1)])),
            false => (Div, self.reg(high.unwrap_or(Place::Imm(0, kind)))),
        };
        let dividend = [Arg::ImpliedIn(low, RAX), Arg::ImpliedIn(high, RDX)];
        let results = [Arg::ImpliedOut(quotient, RAX), Arg::ImpliedOut(remainder, RDX)];
        self.emit(mnemonic, [Arg::In(y)].into_iter().chain(dividend).chain(results), None);
        quotient
    }
}
