//! NaNs, signs, rounding and casts. A GPU's driver may assume that there is no NaN and no negative zero,
//! so there they are found in the bits.

use super::{SIGN, order, words};
use crate::build::Val;
use crate::ir::{Op, Type};
use crate::target::Target;

/// The float `x` cast to an 8- or 16-bit integer type, as an `i32`.
pub fn saturate_narrow(x: Val, ty: Type) -> Val {
    let (least, greatest) = ty.int_range();
    x.cast(Type::I32).max(least).min(greatest)
}

/// The low (0) or the high (1) word of an `f64`.
fn word(x: Val, k: u8) -> Val {
    x.builder.op(Op::FloatWord(k), Type::U32, &[x])
}

/// The word that holds the sign and the exponent.
fn top_word(x: Val) -> Val {
    if x.ty() == Type::F32 { x.to_bits() } else { word(x, 1) }
}

/// `x` with `change` applied to the word that holds its sign.
pub fn with_top_word<'b>(x: Val<'b>, change: impl Fn(Val<'b>) -> Val<'b>) -> Val<'b> {
    let top = change(top_word(x));
    match x.ty() {
        Type::F32 => top.bitcast(Type::F32),
        ty => x.builder.op(Op::FloatFromWords, ty, &[word(x, 0), top]),
    }
}

/// [`Op::Trunc`] or [`Op::RoundEven`], from [`Op::Floor`] alone.
pub fn round_by_floor(op: Op, x: Val) -> Val {
    let size = with_top_word(x, |top| top & !SIGN);
    let mut whole = size.floor();
    if op == Op::RoundEven {
        // The difference is exact, or else NaN, which rounds nothing up.
        let (fraction, half) = (size - whole, whole * 0.5);
        let is_odd = half.floor().lt(half);
        whole = (fraction.gt(0.5) | fraction.equals(0.5) & is_odd).select(whole + 1.0, whole);
    }
    with_top_word(whole, |top| top | top_word(x) & SIGN)
}

/// [`Op::IsNan`].
pub fn is_nan<'b>(x: Val<'b>, target: &Target) -> Val<'b> {
    if target.gpu().is_none() {
        return x.differs(x);
    }
    let mut size = top_word(x) & !SIGN;
    if x.ty() == Type::F64 {
        size = size | word(x, 0).min(1);
    }
    size.gt(top_word(x.like(f64::INFINITY)))
}

/// [`Op::Eq`], [`Op::Lt`] or [`Op::Le`], which are false for a NaN. A shader compiler may turn
/// `!(a < b)` into `a >= b`, or a comparison and a select into `min`, so its answer for one is ignored.
pub fn compare<'b>(op: Op, a: Val<'b>, b: Val<'b>, target: &Target) -> Val<'b> {
    let answer = a.builder.op(op, Type::Bool, &[a, b]);
    if target.gpu().is_none() { answer } else { answer & !(is_nan(a, target) | is_nan(b, target)) }
}

/// [`Op::Min`] or [`Op::Max`].
pub fn extremum<'b>(op: Op, a: Val<'b>, b: Val<'b>, target: &Target) -> Val<'b> {
    let (low, high) = if op == Op::Min { (a, b) } else { (b, a) };
    if is_nan(b, target).constant() == Some(0) {
        return compare(Op::Le, low, high, target).select(a, b);
    }
    // The inner choice is one instruction of a CPU.
    is_nan(a, target).select(b, compare(Op::Lt, high, low, target).select(b, a))
}

/// Rust's cast to an integer, from one that is right only within the range of `ty`.
pub fn saturate<'b>(x: Val<'b>, ty: Type, target: &Target) -> Val<'b> {
    let (least, greatest) = ty.int_range();
    let top = top_word(x);
    // With its sign bit, a negative number is beyond the limit of an unsigned type.
    let size = if ty.is_signed() { top & !SIGN } else { top };
    let fits = size.lt(top_word(x.like((greatest + 1) as f64)));
    let nearest = top.lt(SIGN).select(x.builder.int(ty, greatest), least);
    fits.select(x.cast(ty), is_nan(x, target).select(nearest.like(0), nearest))
}

/// The float nearest to the integer `x`.
pub fn of_integer<'b>(x: Val<'b>, ty: Type, target: &Target) -> Val<'b> {
    let from = x.ty();
    if from.bits() < 32 {
        return x.cast(ty);
    }
    // Machines convert signed integers faster than unsigned ones, and narrow faster than wide.
    if x.at_most() <= i32::MAX as u64 {
        return x.cast(Type::I32).cast(ty);
    }
    // A driver may convert the top bit of a `u32` apart, and so round twice. Here only the sum is inexact.
    if (from, ty) == (Type::U32, Type::F32) && target.gpu().is_some() {
        return of_integer(x >> 16, ty, target) * (1 << 16) + of_integer(x & 0xffff, ty, target);
    }
    if from.bits() == 32 || target.gpu().is_none() {
        return if x.at_most() <= from.mask() >> 1 { x.cast(from.signed()) } else { x }.cast(ty);
    }
    if ty == Type::F64 {
        // Only the sum is inexact.
        let (low, high) = words(x);
        return high.cast(from.with_bits(32)).cast(ty) * (1u64 << 32) + low.cast(ty);
    }
    // The top 32 bits round as the whole does, if their lowest says whether any below it is set.
    let size = order::abs(x).cast(Type::U64);
    let spare = words(size).1.leading_zeros();
    let (rest, top) = words(size << spare);
    let sign = if from.is_signed() { words(x).1 & SIGN } else { top.like(0) };
    let scale = (top.like(127 + 32) - spare) << 23 | sign;
    of_integer(top | rest.min(1), ty, target) * scale.bitcast(ty)
}
