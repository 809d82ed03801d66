//! Narrows each operation to the cases on which machines agree, and spells out those that the
//! target lacks, so that an emitter has one instruction to pick for each.
//!
//! Its result is of [`Stage::Legal`], which [`verify`](super::verify()) checks. On every target:
//!
//! - there is no [`Op::Rem`], no [`Op::IsNan`], and no float [`Op::Min`] or [`Op::Max`];
//! - shift amounts are less than the width, and integer division never sees 0 or `MIN / -1`;
//! - floats are cast to integers of 32 or 64 bits only.
//!
//! On a GPU, moreover:
//!
//! - there are no carries, no wide multiplications, no [`Op::Rotate`] and no [`Op::SwapBytes`];
//! - bits are counted and reversed in `u32`s only;
//! - floats have no [`Op::Ne`], [`Op::Neg`] or [`Op::Abs`], and are cast from 32-bit integers only;
//! - a comparison of floats may give any answer for a NaN;
//! - an `i64` has no [`Op::Lt`], [`Op::Le`], [`Op::Min`], [`Op::Max`] or [`Op::Abs`];
//! - an `f64` has no [`Op::Trunc`] or [`Op::RoundEven`], if the driver gets those wrong;
//! - the cast of a float that is out of range may give any value.

mod bits;
mod carries;
mod floats;
mod guards;
mod order;

use rustc_hash::FxHashSet;

pub(crate) use carries::long_mul_add;
pub(super) use floats::saturate_narrow;

use crate::build::{Val, rewrite};
use crate::ir::{Func, Inst, Op, Stage, Type};
use crate::target::Target;

/// `func` with only the operations that the emitter of `target` takes.
pub fn lower(func: &Func, target: &Target) -> Func {
    let high_products = func.insts.values().filter(|inst| inst.op == Op::MulAddHigh);
    let high_products: FxHashSet<_> = high_products.map(|inst| &inst.args).collect();
    rewrite(func, Stage::Legal, |_, inst, args| {
        let on_gpu = || match inst.op {
            Op::MulAddLow if !high_products.contains(&inst.args) => {
                Some(args[0] * args[1] + args[2] + args[3])
            }
            _ => gpu_rule(inst, args, target),
        };
        common_rule(inst, args, target).or_else(|| target.gpu().and_then(|_| on_gpu()))
    })
}

fn common_rule<'b>(inst: &Inst, args: &[Val<'b>], target: &Target) -> Option<Val<'b>> {
    let (&x, ty) = (args.first()?, inst.ty);
    Some(match inst.op {
        Op::Div if ty.is_int() => x / guards::divisor(x, args[1]),
        Op::Rem if ty.is_int() => {
            let divisor = guards::divisor(x, args[1]);
            x - x / divisor * divisor
        }
        Op::Shl | Op::Shr => guards::shift(inst.op, x, args[1]),
        Op::IsNan => floats::is_nan(x, target),
        Op::Min | Op::Max if ty.is_float() => floats::extremum(inst.op, x, args[1], target),
        Op::Cast if x.ty().is_float() && ty.bits() < 32 => saturate_narrow(x, ty).cast(ty),
        Op::Cast if ty.is_float() && x.ty().is_int() => floats::of_integer(x, ty, target),
        _ => return None,
    })
}

fn gpu_rule<'b>(inst: &Inst, args: &[Val<'b>], target: &Target) -> Option<Val<'b>> {
    let (&x, ty) = (args.first()?, inst.ty);
    let is_float = x.ty().is_float();
    Some(match inst.op {
        Op::AddCarry | Op::CarryOut | Op::SubBorrow | Op::BorrowOut if ty.bits() < target.int_bits => {
            carries::in_double_width(inst.op, args)
        }
        Op::AddCarry => x + args[1] + args[2],
        Op::SubBorrow => x - args[1] - args[2],
        Op::CarryOut => carries::carry(x, args[1], args[2]),
        Op::BorrowOut => carries::borrow(x, args[1], args[2]),
        Op::MulAddLow => carries::mul_add(x, args[1], args[2], args[3], target).0,
        Op::MulAddHigh => carries::mul_add(x, args[1], args[2], args[3], target).1,
        Op::Rotate => bits::rotate(x, args[1]),
        Op::SwapBytes => bits::mirror(x, bits::swap_bytes),
        Op::ReverseBits => bits::mirror(x, Val::reverse_bits),
        Op::CountOnes | Op::LeadingZeros | Op::TrailingZeros => bits::count(inst.op, x),
        Op::Neg if is_float => floats::with_top_word(x, |top| top ^ SIGN),
        Op::Abs if is_float => floats::with_top_word(x, |top| top & !SIGN),
        Op::Eq | Op::Lt | Op::Le if is_float => floats::compare(inst.op, x, args[1], target),
        Op::Ne if is_float => !floats::compare(Op::Eq, x, args[1], target),
        Op::Lt | Op::Le if x.ty() == Type::I64 => order::compare(inst.op, x, args[1]),
        Op::Min | Op::Max if ty == Type::I64 => order::extremum(inst.op, x, args[1]),
        Op::Abs if ty.is_int() => order::abs(x),
        Op::Trunc | Op::RoundEven if ty == Type::F64 && target.gpu()?.misrounds_f64 => {
            floats::round_by_floor(inst.op, x)
        }
        Op::Cast if is_float && ty.is_int() => floats::saturate(x, ty, target),
        _ => return None,
    })
}

/// The top bit of a word.
const SIGN: u32 = 1 << 31;

/// The low and the high `u32` of a 64-bit integer.
fn words(x: Val) -> (Val, Val) {
    (x.cast(Type::U32), (x.cast(Type::U64) >> 32).cast(Type::U32))
}

/// The `u64` with these two `u32`s.
fn joined<'b>(low: Val<'b>, high: Val<'b>) -> Val<'b> {
    high.cast(Type::U64) << 32 | low.cast(Type::U64)
}
