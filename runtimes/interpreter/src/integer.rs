//! Integer operations by their definitions: compute with the numbers themselves, then wrap.

use std::ops::{BitAnd, BitOr, BitXor, Not, Shl, Shr};

use accfuse_compiler::ir::{Op, Type};
use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};

/// An integer that holds the exact result of an operation: `i128` for operands of up to 64 bits, and
/// `BigInt` for wider ones.
pub trait Exact:
    Signed
    + ToPrimitive
    + Ord
    + Clone
    + From<u32>
    + From<bool>
    + Not<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    /// The product, or a number that is congruent to it modulo the size of the operands' type.
    fn times(self, other: Self) -> Self;

    /// The value of `ty` that is congruent to this.
    fn wrap(self, ty: Type) -> Self {
        let modulus = Self::one() << ty.bits();
        let low = self & (modulus.clone() - Self::one());
        if ty.is_signed() && low.bit_at(ty.bits() - 1) { low - modulus } else { low }
    }

    fn bit_at(&self, index: u32) -> bool {
        ((self.clone() >> index) & Self::one()).is_one()
    }
}

impl Exact for i128 {
    fn times(self, other: Self) -> Self {
        self.wrapping_mul(other)
    }
}

impl Exact for BigInt {
    fn times(self, other: Self) -> Self {
        self * other
    }

    fn bit_at(&self, index: u32) -> bool {
        self.bit(index.into())
    }
}

/// `op` on operands of type `ty`, not yet wrapped. A unary operation ignores `b`.
pub fn apply<N: Exact>(op: Op, ty: Type, a: N, b: N) -> N {
    let width = ty.bits();
    let amount = || b.to_u32().expect("amounts are u32").min(width);
    let bits = || (0..width).map(|k| a.bit_at(k));
    let count = |n: usize| N::from(n as u32);
    let permuted = |source: &dyn Fn(u32) -> u32| {
        (0..width).fold(N::zero(), |sum, k| sum | N::from(a.bit_at(source(k))) << k)
    };
    match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.times(b),
        Op::Div if b.is_zero() => a,
        Op::Rem if b.is_zero() => b,
        Op::Div => a / b,
        Op::Rem => a % b,
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Not => !a,
        Op::Shl => a << amount(),
        Op::Shr => a >> amount(),
        Op::Rotate => permuted(&|k| (k + width - amount()) % width),
        Op::SwapBytes => permuted(&|k| (width / 8 - 1 - k / 8) * 8 + k % 8),
        Op::ReverseBits => permuted(&|k| width - 1 - k),
        Op::Carryless(half) => {
            let terms = (0..width).filter(|&k| b.bit_at(k)).map(|k| a.clone() << k);
            terms.fold(N::zero(), BitXor::bitxor) >> (width * u32::from(half))
        }
        Op::CountOnes => count(bits().filter(|&bit| bit).count()),
        Op::LeadingZeros => count(bits().rev().take_while(|&bit| !bit).count()),
        Op::TrailingZeros => count(bits().take_while(|&bit| !bit).count()),
        Op::Eq => (a == b).into(),
        Op::Ne => (a != b).into(),
        Op::Lt => (a < b).into(),
        Op::Le => (a <= b).into(),
        _ => unreachable!("{op:?} is not traced on integers"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A saved program need not check its divisors.
    #[test]
    fn a_divisor_of_0_acts_as_1() {
        assert_eq!([Op::Div, Op::Rem].map(|op| apply(op, Type::U32, 7i128, 0)), [7, 0]);
    }
}
