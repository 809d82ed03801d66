//! Division by estimates in floats, for vectors.
//!
//! Long division takes a different way for each length of divisor, and lanes that diverge run all
//! of them. A float has the leading bits of a number wherever they are, so this way is the same for all.
//! It is the faster one for two limbs. The bound on its error holds up to eight.

use super::arith::{is_zero, resized, sub};
use super::multiply::mul_add;
use super::{Limbs, radix52};
use crate::build::Val;
use crate::build::choose;
use crate::ir::Type;

/// The bits of the quotient that one step finds.
const STEP: u32 = 44;

/// An estimate has at most 18 roundings, which together are less than 2^-47 of it. With this
/// factor it is never too large, and short by less than 2^-46: half a unit of a digit below 2^45.
const SAFETY_FACTOR: f64 = 1.0 - 1.0 / (1u64 << 47) as f64;

fn approximately<'b>(x: &[Val<'b>]) -> Val<'b> {
    let limbs = x.iter().rev().map(|limb| limb.cast(Type::F64));
    limbs.reduce(|high, low| high.mul_add(2f64.powi(64), low)).expect("a number has limbs")
}

/// The whole part of a float below 2^52, as an integer. Adding 2^52 leaves it in the low bits of the sum.
fn whole_part(x: Val) -> Val {
    (x.floor() + 2f64.powi(52)).to_bits() & radix52::MASK
}

/// `n / d` and `n % d`, in 64-bit limbs. A divisor of 0 acts as 1.
pub(super) fn divide<'b>(n: &[Val<'b>], d: &[Val<'b>]) -> (Limbs<'b>, Limbs<'b>) {
    let zero = n[0].like(0);
    let mut d = d.to_vec();
    d[0] = d[0] | is_zero(&d).cast(Type::U64);
    let reciprocal = zero.builder.float(Type::F64, SAFETY_FACTOR) / approximately(&d);
    // After the step at `place`, the rest is less than 1.5 times `d << place`.
    let step = |rest: &mut [Val<'b>], place: u32| {
        let digit = whole_part(approximately(rest) * (reciprocal * 0.5f64.powi(place as i32)));
        let upper = &mut rest[place as usize / 64..];
        let product = mul_add(&d, &[digit], &[], &[], upper.len());
        let placed: Limbs =
            (0..upper.len() as u32).map(|k| radix52::window(&product, 64, place % 64, 64 * k, 64)).collect();
        let left = sub(upper, &placed, zero).0;
        upper.copy_from_slice(&left);
        digit
    };
    let (mut rest, places) = (n.to_vec(), (0..64 * n.len() as u32).step_by(STEP as usize).rev());
    let digits: Limbs = places.map(|place| step(&mut rest, place)).collect();
    rest.truncate(d.len() + 1);
    let (less, borrow) = sub(&rest, &resized(&d, rest.len(), zero), zero);
    let mut carry = borrow ^ 1;
    let settle = |digit: Val<'b>| {
        let total = digit + carry;
        carry = total >> STEP;
        total & ((1u64 << STEP) - 1)
    };
    let digits: Limbs = digits.into_iter().rev().map(settle).collect();
    let quotient = (0..n.len() as u32).map(|k| radix52::window(&digits, STEP, 0, 64 * k, 64)).collect();
    (quotient, choose(borrow.differs(0), &rest[..d.len()], &less))
}
