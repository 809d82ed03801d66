//! Multiplication in digits of 52 bits, which is what AVX-512 IFMA multiplies.
//!
//! A digit sits in a `u64`, so thousands of products can be added up before any carry is taken.

use super::Limbs;
use crate::build::Val;
use crate::ir::{Op, Type};

/// The width of a digit.
pub const BITS: u32 = 52;
/// Ones in the bits of a digit.
pub const MASK: u64 = (1 << BITS) - 1;

/// `sum` plus the low (0) or high (1) digit of `x * y`. Bits of `x` and `y` above a digit are ignored.
pub fn mul_add<'b>(half: u8, x: Val<'b>, y: Val<'b>, sum: Val<'b>) -> Val<'b> {
    x.builder.op(Op::MulAdd52(half), Type::U64, &[x, y, sum])
}

/// The bits of `x << shift` from bit `start` on: 64 of them, or a digit's. The parts of `x` have `width` bits
/// each.
pub fn window<'b>(x: &[Val<'b>], width: u32, shift: u32, start: u32, wanted: u32) -> Val<'b> {
    let placed = (shift..).step_by(width as usize).zip(x).filter_map(|(place, &part): (u32, _)| {
        let overlaps = place < start + wanted && start < place + width;
        overlaps.then(|| if place < start { part >> (start - place) } else { part << (place - start) })
    });
    placed.reduce(|low, high| low | high).unwrap_or(x[0].like(0))
}

/// The digits of 64-bit limbs, each with stray bits above it.
pub fn digits<'b>(x: &[Val<'b>]) -> Limbs<'b> {
    (0..64 * x.len() as u32).step_by(BITS as usize).map(|start| window(x, 64, 0, start, BITS)).collect()
}

/// The low `len` 64-bit limbs of a number whose digits may have overflowed.
pub fn limbs<'b>(columns: &[Val<'b>], len: usize) -> Limbs<'b> {
    let mut carry = columns[0].like(0);
    let settle = |&column: &Val<'b>| {
        let total = column + carry;
        carry = total >> BITS;
        total & MASK
    };
    let digits: Limbs = columns.iter().map(settle).collect();
    (0..len as u32).map(|k| window(&digits, BITS, 0, 64 * k, 64)).collect()
}

/// Adds the product of two numbers in digits to as many of its columns as there are.
pub fn add_product<'b>(columns: &mut [Val<'b>], x: &[Val<'b>], y: &[Val<'b>]) {
    for (i, &y) in y.iter().enumerate() {
        for (k, &x) in (i..).zip(x) {
            for (half, column) in (0..2).zip(columns.iter_mut().skip(k)) {
                *column = mul_add(half, x, y, *column);
            }
        }
    }
}

/// The low `len` limbs of `x * y`.
pub(super) fn multiply<'b>(x: &[Val<'b>], y: &[Val<'b>], len: usize) -> Limbs<'b> {
    let mut columns = vec![x[0].like(0); (64 * len).div_ceil(BITS as usize)];
    add_product(&mut columns, &digits(x), &digits(y));
    limbs(&columns, len)
}
