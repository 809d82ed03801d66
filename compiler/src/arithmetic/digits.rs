//! Wide primes in digits of 52 bits, for AVX-512 IFMA.
//!
//! A digit is a signed 64-bit word that has not given up its carry, so a sum is one addition for
//! each. The whole is never negative, and has room for at least 32 times the modulus.

use std::iter::zip;

use num_bigint::BigUint;

use super::{Arithmetic, Number, Residues, Words, by_constant, digits_of, join, split, word_inverse};
use crate::build::Val;
use crate::field::Prime;
use crate::ir::Type;
use crate::legalize::limbs::radix52::{self, BITS, MASK, mul_add};

/// The greatest bound. It also keeps each digit far from overflowing.
const MOST: u32 = 32;

pub struct Digits {
    stored: Type,
    order: BigUint,
    modulus: Vec<u64>,
}

/// Each digit with the carry of those below, and with its own still above it.
fn carried<'b>(digits: &[Val<'b>]) -> Words<'b> {
    let step = |carry: &mut Val<'b>, &digit: &Val<'b>| {
        let total = digit + *carry;
        *carry = (total.cast(Type::I64) >> BITS).cast(Type::U64);
        Some(total)
    };
    digits.iter().scan(digits[0].like(0), step).collect()
}

impl Digits {
    pub fn new(prime: &Prime) -> Self {
        let (stored, order) = (prime.ty(), prime.order());
        let count = stored.bits().max(order.bits() as u32 + MOST.ilog2()).div_ceil(BITS);
        Self { stored, modulus: digits_of(&order, BITS, count as usize), order }
    }

    fn bits(&self) -> u32 {
        BITS * self.modulus.len() as u32
    }

    /// The digits of `stored << shift`, with stray bits above each.
    fn digits<'b>(&self, stored: Val<'b>, shift: u32) -> Words<'b> {
        let limbs = split(stored, Type::U64);
        (0..self.modulus.len() as u32).map(|k| radix52::window(&limbs, 64, shift, k * BITS, BITS)).collect()
    }

    /// Montgomery's product, which is below twice the modulus if `x` is below it.
    fn product<'b>(&self, x: &[Val<'b>], y: &[Val<'b>]) -> Number<'b> {
        let count = self.modulus.len();
        let mut columns = radix52::columns(x, y, 2 * count);
        let zero = x[0].like(0);
        for k in 0..count {
            let clearing = match word_inverse(self.modulus[0]) & MASK {
                1 => -columns[k],
                inverse => mul_add(0, columns[k], zero.like(inverse.wrapping_neg() & MASK), zero),
            };
            for (place, &digit) in (k..).zip(&self.modulus) {
                for half in 0..1 + u8::from(digit > 1) {
                    let column = &mut columns[place + usize::from(half)];
                    *column = mul_add(half, clearing, zero.like(digit), *column);
                }
            }
            columns[k + 1] = columns[k + 1] + (columns[k] >> BITS);
        }
        Number { words: columns[count..].into(), bound: 2 }
    }

    fn within<'b>(&self, x: &Number<'b>, bound: u32) -> Number<'b> {
        if x.bound <= bound { x.clone() } else { by_constant(self, x, &BigUint::from(1u32)) }
    }

    /// The operands of a sum, reduced if that could outgrow the digits.
    fn summable<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> [Number<'b>; 2] {
        let y = self.within(y, MOST / 2);
        [self.within(x, MOST - y.bound), y]
    }
}

impl Arithmetic for Digits {
    fn words(&self) -> (Type, usize) {
        (Type::U64, self.modulus.len())
    }

    fn unpack<'b>(&self, stored: Val<'b>) -> Number<'b> {
        Number { words: self.digits(stored, 0).into_iter().map(|digit| digit & MASK).collect(), bound: 1 }
    }

    fn pack<'b>(&self, x: &Number<'b>) -> Val<'b> {
        let x = self.within(x, 2).words;
        let less: Words = zip(&x, &self.modulus).map(|(&x, &modulus)| x - modulus).collect();
        let is_below = carried(&less)[x.len() - 1].cast(Type::I64).lt(0);
        let reduced: Words = zip(x, less).map(|(x, less)| is_below.select(x, less)).collect();
        let digits: Words = carried(&reduced).into_iter().map(|digit| digit & MASK).collect();
        join(&radix52::limbs(&digits, self.stored.words()), self.stored)
    }

    fn add<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        let [x, y] = self.summable(x, y);
        Number { words: zip(x.words, y.words).map(|(x, y)| x + y).collect(), bound: x.bound + y.bound }
    }

    fn sub<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        let [x, y] = self.summable(x, y);
        let margin = digits_of(&(&self.order * y.bound), BITS, self.modulus.len());
        let words = zip(x.words, y.words).zip(margin).map(|((x, y), margin)| x - y + margin).collect();
        Number { words, bound: x.bound + y.bound }
    }

    fn scale<'b>(&self, x: &Number<'b>, factor: &[Val<'b>]) -> Number<'b> {
        self.product(factor, &carried(&x.words))
    }
}

impl Residues for Digits {
    fn prepare(&self, factor: &BigUint) -> Vec<u64> {
        digits_of(&((factor << self.bits()) % &self.order), BITS, self.modulus.len())
    }

    /// The digits divide by more than the stored form's `R`, which the shift makes up for.
    fn multiply<'b>(&self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        self.pack(&self.product(&self.digits(x, 0), &self.digits(y, self.bits() - self.stored.bits())))
    }
}
