//! Splits every integer that is too wide for the target into limbs, least significant first.
//!
//! Between operations a value is held as it lies in memory, its *parts*: unsigned limbs, of which
//! the last is a `u32` if the value fills only half of it. The algorithms see whole limbs, so
//! that part is extended on the way in and cut on the way out.
//!
//! Everything here is total, so it may be hoisted or run in a lane that does not need it.

pub(crate) mod arith;
mod bits;
mod buffer;
mod digit;
mod divide;
mod estimate;
mod float;
mod multiply;
pub(crate) mod radix52;

use std::cell::RefCell;

use rustc_hash::FxHashMap;

pub(super) use digit::reciprocal;

use crate::build::choose;
use crate::build::{Builder, Rewriter, Val, rewrite_parts};
use crate::ir::{Access, Func, Inst, Op, Stage, Type, Value};
use crate::target::Target;
use arith::{add, equal, less, negate_if, resized, sign_fill, sub};

/// A number as limbs of one unsigned type, least significant first.
type Limbs<'b> = Vec<Val<'b>>;

/// `func` with no integer wider than `target.int_bits`. A wide parameter or result becomes its parts.
pub fn lower(func: &Func, target: &Target) -> Func {
    if !func.any(|inst| is_wide(inst.ty, target)) {
        return func.clone();
    }
    let b = Builder::continuing(func, Stage::Total);
    let lowering = Lowering {
        b: &b,
        target,
        limb: Type::uint(target.limb_bits),
        buffers: RefCell::default(),
        divisions: RefCell::default(),
    };
    let results = rewrite_parts(
        &b,
        func,
        |ty| part_types(ty, target),
        |rewriter, value| lowering.rule(rewriter, &func[value]).map(Into::into),
    );
    b.finish(&results)
}

/// The types of the values that stand for one of type `ty`.
pub fn part_types(ty: Type, target: &Target) -> Vec<Type> {
    if !is_wide(ty, target) {
        return vec![ty];
    }
    let starts = (0..ty.bits()).step_by(target.limb_bits as usize);
    starts.map(|start| Type::uint(target.limb_bits.min(ty.bits() - start))).collect()
}

fn is_wide(ty: Type, target: &Target) -> bool {
    ty.is_int() && ty.bits() > target.int_bits
}

/// The type of two operands, and the limbs of both.
type Operands = (Type, Vec<Value>);

struct Lowering<'b> {
    b: &'b Builder,
    target: &'b Target,
    limb: Type,
    /// Private memory by purpose and length. No operation leaves anything there, so all share it.
    buffers: RefCell<FxHashMap<(&'static str, usize), Access>>,
    /// The quotient and remainder of each division so far.
    divisions: RefCell<FxHashMap<Operands, [Limbs<'b>; 2]>>,
}

impl<'b> Lowering<'b> {
    /// The parts of `inst`, if it has a wide operand or result.
    fn rule(&self, rewriter: &Rewriter<'b, '_>, inst: &Inst) -> Option<Vec<Val<'b>>> {
        let arg_ty = |k: usize| rewriter.func.ty(inst.args[k]);
        if !(0..inst.args.len()).map(arg_ty).chain([inst.ty]).any(|ty| is_wide(ty, self.target)) {
            return None;
        }
        let b = self.b;
        let parts = |k: usize| rewriter.parts(inst.args[k]);
        let each_part = |make: &dyn Fn(usize, Type) -> Val<'b>| {
            part_types(inst.ty, self.target).into_iter().enumerate().map(|(k, ty)| make(k, ty)).collect()
        };
        let limb_bytes = self.limb.bytes() as usize;
        let at_part =
            |access: Access, k: usize| Access { offset: access.offset + (k * limb_bytes) as u16, ..access };
        Some(match inst.op {
            Op::Const(bits) => each_part(&|k, ty| b.bits(ty, bits >> (k * limb_bytes * 8))),
            Op::Argument(word) => {
                each_part(&|k, ty| b.op(Op::Argument(word + (k * limb_bytes / 4) as u32), ty, &[]))
            }
            Op::Load(access) => each_part(&|k, ty| b.load(at_part(access, k), ty, parts(0)[0])),
            Op::Store(access) => {
                each_part(&|k, ty| b.op(Op::Store(at_part(access, k)), ty, &[parts(0)[0], parts(1)[k]]))
            }
            Op::Call(callee) => {
                b.call(callee, &part_types(inst.ty, self.target), &rewriter.flatten::<Vec<_>>(&inst.args))
            }
            Op::AtomicMin(_) | Op::Atomic(..) => vec![b.op(inst.op, inst.ty, &[parts(0)[0], parts(1)[0]])],
            Op::And | Op::Or | Op::Xor => each_part(&|k, _| parts(0)[k].binary(inst.op, parts(1)[k])),
            Op::Not => each_part(&|k, _| !parts(0)[k]),
            Op::Select => choose(parts(0)[0], parts(1), parts(2)),
            Op::AtMost(limit) => each_part(&|k, ty| match limit.unbounded_shr((k * limb_bytes * 8) as u32) {
                0 => b.bits(ty, 0),
                most => parts(0)[k].assume_at_most(most),
            }),
            Op::Eq => vec![equal(parts(0), parts(1))],
            Op::Ne => vec![!equal(parts(0), parts(1))],
            Op::Cast if arg_ty(0).is_float() => self.parts(&self.float_to_int(parts(0)[0], inst.ty), inst.ty),
            Op::Bitcast if arg_ty(0).is_float() => self.float_limbs(parts(0)[0]),
            _ => self.compute(inst, arg_ty(0), parts(inst.args.len() - 1)[0], |k, is_signed| {
                self.limbs(parts(k), is_signed)
            }),
        })
    }

    /// The parts of an operation on numbers. `from` is the type of its first operand, `amount` is
    /// the operand of a shift, and `operand` gives limbs with or without an extended sign.
    fn compute(
        &self,
        inst: &Inst,
        from: Type,
        amount: Val<'b>,
        operand: impl Fn(usize, bool) -> Limbs<'b>,
    ) -> Vec<Val<'b>> {
        let (ty, is_signed) = (inst.ty, from.is_signed());
        let (raw, value) = (|k| operand(k, false), |k| operand(k, is_signed));
        let is_less = |j, k| less(&value(j), &value(k), is_signed);
        let (len, zero) = (self.len(ty), self.zero());
        let limbs = match inst.op {
            Op::Lt => return vec![is_less(0, 1)],
            Op::Le => return vec![!is_less(1, 0)],
            Op::CountOnes => return vec![bits::count_ones(&raw(0))],
            Op::LeadingZeros => return vec![bits::leading_zeros(&raw(0)) - self.padding(from)],
            Op::TrailingZeros => return vec![bits::trailing_zeros(&raw(0)).min(from.bits())],
            Op::Cast if ty.is_float() => return vec![self.int_to_float(&value(0), from, ty)],
            Op::Bitcast => return vec![self.float_of_limbs(&raw(0), ty)],
            Op::Cast => {
                let x = value(0);
                resized(&x, len, sign_fill(&x, is_signed))
            }
            Op::Concat => (0..inst.args.len()).flat_map(raw).collect(),
            Op::Add => add(&raw(0), &raw(1), zero).0,
            Op::Sub => sub(&raw(0), &raw(1), zero).0,
            Op::Neg => sub(&vec![zero; len], &raw(0), zero).0,
            Op::Abs => self.magnitude(&value(0), ty).0,
            Op::Min => choose(is_less(1, 0), &raw(1), &raw(0)),
            Op::Max => choose(is_less(0, 1), &raw(1), &raw(0)),
            Op::Mul => self.multiply(&raw(0), &raw(1)),
            Op::Div | Op::Rem => self.shared_division(&value(0), &value(1), ty, inst.op),
            Op::Shl => self.shift_left(&raw(0), amount),
            Op::Shr => self.shift_right(&value(0), sign_fill(&value(0), is_signed), amount, len),
            Op::Rotate => self.rotate(&raw(0), amount, ty),
            Op::SwapBytes => self.mirror(&raw(0), ty, Val::swap_bytes),
            Op::ReverseBits => self.mirror(&raw(0), ty, Val::reverse_bits),
            Op::AddCarry => add(&raw(0), &raw(1), raw(2)[0]).0,
            Op::SubBorrow => sub(&raw(0), &raw(1), raw(2)[0]).0,
            Op::CarryOut => {
                let (mut sum, carry) = add(&raw(0), &raw(1), raw(2)[0]);
                sum.push(carry);
                self.upper_half(&sum, ty)
            }
            Op::BorrowOut => resized(&[sub(&raw(0), &raw(1), raw(2)[0]).1], len, zero),
            Op::MulAddLow | Op::MulAddHigh => {
                let whole = multiply::mul_add(&raw(0), &raw(1), &raw(2), &raw(3), 2 * len);
                if inst.op == Op::MulAddLow { whole } else { self.upper_half(&whole, ty) }
            }
            op => unreachable!("{op:?} has no wide form"),
        };
        self.parts(&limbs, ty)
    }

    fn zero(&self) -> Val<'b> {
        self.b.bits(self.limb, 0)
    }

    /// The number of limbs that hold a value of `ty`.
    fn len(&self, ty: Type) -> usize {
        ty.bits().div_ceil(self.limb.bits()) as usize
    }

    /// The bits of the top limb that `ty` does not use.
    fn padding(&self, ty: Type) -> u32 {
        ty.bits().next_multiple_of(self.limb.bits()) - ty.bits()
    }

    /// The whole limbs of an integer or `bool`, wide or not.
    fn limbs(&self, parts: &[Val<'b>], is_signed: bool) -> Limbs<'b> {
        let split = |&part: &Val<'b>| {
            let ty = part.ty();
            let part = match ty {
                Type::Bool => part,
                _ => part.cast(if is_signed { ty.signed() } else { ty.unsigned() }),
            };
            let starts = (0..ty.bits()).step_by(self.limb.bits() as usize);
            starts.map(move |start| if start == 0 { part } else { part >> start }.cast(self.limb))
        };
        parts.iter().flat_map(split).collect()
    }

    /// The parts of the integer of type `ty`, wide or not, with the low bits of `limbs`.
    fn parts(&self, limbs: &[Val<'b>], ty: Type) -> Vec<Val<'b>> {
        if is_wide(ty, self.target) {
            return part_types(ty, self.target)
                .into_iter()
                .zip(limbs)
                .map(|(ty, limb)| limb.cast(ty))
                .collect();
        }
        let placed =
            (0..).zip(&limbs[..self.len(ty)]).map(|(k, limb)| limb.cast(ty) << (k * self.limb.bits()));
        placed.reduce(|low, high| low | high).into_iter().collect()
    }

    /// `x` without the bits that a value of `ty` has.
    fn upper_half(&self, x: &[Val<'b>], ty: Type) -> Limbs<'b> {
        self.shift_right(x, self.zero(), self.b.bits(Type::U32, ty.bits().into()), self.len(ty))
    }

    /// `|x|`, and a limb of ones if `x` is negative or of zeros if not.
    fn magnitude(&self, x: &[Val<'b>], ty: Type) -> (Limbs<'b>, Val<'b>) {
        let sign = sign_fill(x, ty.is_signed());
        // Going through the parts tells the builder that the padding is zero.
        (self.limbs(&self.parts(&negate_if(x, sign), ty), false), sign)
    }

    /// [`Op::Div`] or [`Op::Rem`], from a division that the other may already have made.
    fn shared_division(&self, n: &[Val<'b>], d: &[Val<'b>], ty: Type, op: Op) -> Limbs<'b> {
        let key = (ty, n.iter().chain(d).map(|limb| limb.value).collect());
        let wanted = usize::from(op == Op::Rem);
        if let Some(known) = self.divisions.borrow().get(&key)
            && known[wanted].iter().all(|limb| limb.is_visible())
        {
            return known[wanted].clone();
        }
        let ((n, n_sign), (d, d_sign)) = (self.magnitude(n, ty), self.magnitude(d, ty));
        let (quotient, remainder) = self.divide(&n, &d);
        let both = [negate_if(&quotient, n_sign ^ d_sign), negate_if(&remainder, n_sign)];
        let result = both[wanted].clone();
        self.divisions.borrow_mut().insert(key, both);
        result
    }
}
