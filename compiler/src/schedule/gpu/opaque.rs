//! Hides special float constants from the driver.
//!
//! A driver may assume that no number is NaN or infinite, and so fold `0.0 * x` to 0. It cannot
//! fold what depends on an argument, and its hardware gives the right result.

use super::Schedule;
use super::frame::Own;
use crate::build::{Val, rewrite};
use crate::ir::{Func, Op, Type};

/// `func` with no arithmetic on a constant zero, infinity or NaN.
pub(super) fn lower(func: &Func, schedule: &Schedule) -> Func {
    rewrite(func, func.stage, |b, inst, args| {
        let is_arithmetic = matches!(inst.op, Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Fma);
        (is_arithmetic && inst.ty.is_float()).then(|| {
            let zero = b.op(Op::Argument(schedule.first_own_word() + Own::Zero as u32), Type::U32, &[]);
            b.op(inst.op, inst.ty, &Vec::from_iter(args.iter().map(|&arg| hidden(arg, zero))))
        })
    })
}

fn hidden<'b>(x: Val<'b>, zero: Val<'b>) -> Val<'b> {
    let is_special = |&bits: &u64| x.ty().float_value(bits) == 0.0 || !x.ty().float_value(bits).is_finite();
    let word = |bits: u64| zero ^ bits as u32;
    match x.constant().filter(is_special) {
        None => x,
        Some(bits) if x.ty() == Type::F32 => word(bits).bitcast(Type::F32),
        Some(bits) => x.builder.op(Op::FloatFromWords, Type::F64, &[word(bits), word(bits >> 32)]),
    }
}
