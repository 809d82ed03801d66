//! Holds 8- and 16-bit integers in 32 bits, for a GPU, which has nothing narrower.
//!
//! The upper bits may hold garbage. A value is zero- or sign-extended only by an operation whose result
//! depends on them. So a chain of sums and products is extended once, at its end.

mod memory;

use std::cell::RefCell;

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::machine::saturate_narrow;
use crate::build::{Builder, Val, rewrite_parts};
use crate::ir::{Func, Inst, Op, Type, Value};
use crate::target::Target;

/// On a GPU, `func` with no integer and no access to memory of less than 32 bits.
/// Only the low bits of such a parameter or result count.
pub fn lower(func: &Func, target: &Target) -> Func {
    if target.gpu().is_none() {
        return func.clone();
    }
    let b = Builder::continuing(func, func.stage);
    let lowering = Lowering { b: &b, func, extended: RefCell::default() };
    let results = rewrite_parts(
        &b,
        func,
        |ty| vec![carrier(ty)],
        |rewriter, value| {
            let args: SmallVec<[Val; 4]> = rewriter.flatten(&func[value].args);
            lowering.rule(&func[value], &args).map(|val| smallvec![val])
        },
    );
    b.finish(&results)
}

fn is_small(ty: Type) -> bool {
    ty.is_int() && ty.bits() < 32
}

/// The type that holds a value of type `ty`.
fn carrier(ty: Type) -> Type {
    if is_small(ty) { ty.with_bits(32) } else { ty }
}

struct Lowering<'b, 'f> {
    b: &'b Builder,
    func: &'f Func,
    /// The new values that are known to lie in the range of a signed type. The builder's bounds
    /// say as much for unsigned ones.
    extended: RefCell<FxHashSet<(Value, Type)>>,
}

impl<'b> Lowering<'b, '_> {
    fn rule(&self, inst: &Inst, args: &[Val<'b>]) -> Option<Val<'b>> {
        let (b, ty) = (self.b, inst.ty);
        match inst.op {
            Op::Load(access) if ty.bits() < 32 => Some(memory::load(access, ty, args[0])),
            Op::Store(access) if ty.bits() < 32 => Some(memory::store(access, ty, args[0], args[1])),
            Op::Argument(_) if ty.bits() < 32 => {
                Some(memory::from_word(b.op(inst.op, Type::U32, &[]).assume_at_most(ty.mask()), ty))
            }
            Op::Const(bits) if is_small(ty) => {
                Some(self.in_range(b.int(carrier(ty), ty.int_value(bits)), ty))
            }
            Op::Cast => self.cast(args[0], self.func.ty(inst.args[0]), ty),
            _ => {
                let from = inst.args.iter().map(|&arg| self.func.ty(arg)).find(|&ty| is_small(ty))?;
                Some(self.compute(inst, from, args))
            }
        }
    }

    /// An operation on integers of the small type `from`.
    fn compute(&self, inst: &Inst, from: Type, args: &[Val<'b>]) -> Val<'b> {
        let (x, bits, ty) = (args[0], from.bits(), carrier(inst.ty));
        let is_operand = |k: usize| self.func.ty(inst.args[k]) == from;
        let exact = |k: usize| if is_operand(k) { self.extend(args[k], from) } else { args[k] };
        let on_exact = || self.b.op(inst.op, ty, &(0..args.len()).map(exact).collect::<SmallVec<[_; 4]>>());
        let own_bits = || x.cast(Type::U32) & from.mask();
        let rotated = |amount: Val<'b>| {
            let twice = own_bits() << bits | own_bits();
            (twice << (amount & (bits - 1)) >> bits).cast(ty)
        };
        match inst.op {
            Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::Shl => self.b.op(inst.op, ty, args),
            Op::And | Op::Or | Op::Xor | Op::Not | Op::Select => {
                let result = self.b.op(inst.op, ty, args);
                let are_exact = (0..args.len()).all(|k| !is_operand(k) || self.is_extended(args[k], from));
                if are_exact { self.in_range(result, from) } else { result }
            }
            Op::Min | Op::Max | Op::Shr | Op::Rem => self.in_range(on_exact(), from),
            Op::Div | Op::Abs | Op::AtMost(_) | Op::Eq | Op::Ne | Op::Lt | Op::Le => on_exact(),
            Op::Rotate => rotated(args[1]),
            Op::SwapBytes => rotated(self.b.bits(Type::U32, 8)),
            Op::ReverseBits => (x.cast(Type::U32).reverse_bits() >> (32 - bits)).cast(ty),
            Op::CountOnes => own_bits().count_ones(),
            Op::LeadingZeros => (x << (32 - bits) | 1 << (31 - bits)).leading_zeros(),
            Op::TrailingZeros => (x | 1 << bits).trailing_zeros(),
            Op::MulAddLow => x * args[1] + args[2] + args[3],
            Op::MulAddHigh => (exact(0) * exact(1) + exact(2) + exact(3)) >> bits,
            Op::AddCarry => x + args[1] + args[2],
            Op::CarryOut => (exact(0) + exact(1) + exact(2)) >> bits,
            Op::SubBorrow => x - args[1] - args[2],
            Op::BorrowOut => (exact(0) - exact(1) - exact(2)) >> 31,
            op => unreachable!("{op:?} takes no small integer"),
        }
    }

    fn cast(&self, x: Val<'b>, from: Type, to: Type) -> Option<Val<'b>> {
        Some(if from.is_float() && is_small(to) {
            self.in_range(saturate_narrow(x, to).cast(carrier(to)), to)
        } else if is_small(from) && to.bits() > from.bits() {
            self.in_range(self.extend(x, from).cast(carrier(to)), to)
        } else {
            is_small(to).then(|| x.cast(carrier(to)))?
        })
    }

    /// The number that `x` holds as a `ty`.
    fn extend(&self, x: Val<'b>, ty: Type) -> Val<'b> {
        let spare = 32 - ty.bits();
        match ty.is_signed() {
            _ if self.is_extended(x, ty) => x,
            true => self.in_range(x << spare >> spare, ty),
            false => x & ty.mask(),
        }
    }

    fn is_extended(&self, x: Val<'b>, ty: Type) -> bool {
        i128::from(x.at_most()) <= ty.int_range().1 || self.extended.borrow().contains(&(x.value, ty))
    }

    /// Notes that `x` needs no extending, if `ty` is signed.
    fn in_range(&self, x: Val<'b>, ty: Type) -> Val<'b> {
        if is_small(ty) && ty.is_signed() {
            self.extended.borrow_mut().insert((x.value, ty));
        }
        x
    }
}
