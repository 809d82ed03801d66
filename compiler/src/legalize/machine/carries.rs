//! Carries and wide products, for a machine that has neither.

use super::words;
use crate::build::Val;
use crate::ir::{Op, Type};
use crate::target::Target;

/// The carry out of `a + b + c`. A sum has wrapped if it is less than an operand.
pub fn carry<'b>(a: Val<'b>, b: Val<'b>, c: Val<'b>) -> Val<'b> {
    ((a + b).lt(a) | (a + b + c).lt(a + b)).cast(a.ty())
}

/// The borrow out of `a - b - c`.
pub fn borrow<'b>(a: Val<'b>, b: Val<'b>, c: Val<'b>) -> Val<'b> {
    (a.lt(b) | (a - b).lt(c)).cast(a.ty())
}

/// A sum or a difference of three words, or its carry. A driver uses its carry flag for a `u64`.
pub fn in_double_width<'b>(op: Op, args: &[Val<'b>]) -> Val<'b> {
    let [a, b, c] = [0, 1, 2].map(|k| args[k].cast(Type::U64));
    match op {
        Op::AddCarry => words(a + b + c).0,
        Op::CarryOut => words(a + b + c).1,
        Op::SubBorrow => words(a - b - c).0,
        _ => words(a - b - c).1 & 1,
    }
}

/// The low and the high half of `a * b + c + d`.
pub fn mul_add<'b>(a: Val<'b>, b: Val<'b>, c: Val<'b>, d: Val<'b>, target: &Target) -> (Val<'b>, Val<'b>) {
    if a.ty().bits() < target.int_bits {
        let [a, b, c, d] = [a, b, c, d].map(|x| x.cast(Type::U64));
        return words(a * b + c + d);
    }
    let low = |x: Val<'b>| x & (x.ty().mask() >> (x.ty().bits() / 2));
    long_mul_add([a, b, c, d], |x, y| low(x) * low(y))
}

/// The same by long multiplication in digits of half the width, where `times` multiplies the low
/// digits of two numbers. A product and two digits cannot overflow.
pub fn long_mul_add<'b>(
    [a, b, c, d]: [Val<'b>; 4],
    times: impl Fn(Val<'b>, Val<'b>) -> Val<'b>,
) -> (Val<'b>, Val<'b>) {
    let half = a.ty().bits() / 2;
    let low = |x: Val<'b>| x & (x.ty().mask() >> half);
    let high = |x: Val<'b>| x >> half;
    let first = times(a, b) + low(c) + low(d);
    let cross = times(high(a), b) + high(first) + high(c);
    let second = times(a, high(b)) + low(cross) + high(d);
    (second << half | low(first), times(high(a), high(b)) + high(cross) + high(second))
}
