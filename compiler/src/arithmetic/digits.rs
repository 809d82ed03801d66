//! Wide primes in unsaturated digits, which are shorter than their 64-bit words. This suits vectors and GPUs,
//! which have no carry flag.
//!
//! Carries stay in the spare bits until a number is multiplied, so a sum takes one addition for each digit. A
//! number as a whole is never negative, and has room for at least 32 times the modulus.

use std::iter::zip;

use num_bigint::BigUint;

use super::columns::ProductColumn;
use super::{Arithmetic, Number, Residues, Words, by_constant, digits_of, join, split, word_inverse};
use crate::build::Val;
use crate::field::Prime;
use crate::ir::{Op, Type};
use crate::legalize::limbs::radix52::{self, mul_add, window};
use crate::target::Isa;

/// The greatest [`Number::bound`].
const MOST_BOUND: u32 = 32;

/// The products of 29-bit digits that a word can sum, with room for a carry and one term of twice the size.
const MOST_TERMS: usize = 62;

/// What multiplies two digits.
#[derive(Clone, Copy, PartialEq)]
pub enum Multiplier {
    /// IFMA gives each half of a product of 52-bit digits. Between products, a digit may be negative.
    Fused,
    /// Dozens of whole products of 29-bit digits add up in a word. AVX2 has no signed shift, so only
    /// the top digit may be negative. The others are at most `2^bound - 1` times a full one.
    Words,
    /// The same digits on a GPU, whose multiply-add takes two 32-bit words and adds to 64 bits. It is several times
    /// as slow as a sum, so Karatsuba's trick pays.
    Scalars,
}

pub struct Digits {
    stored: Type,
    multiplier: Multiplier,
    /// The width of a digit.
    bits: u32,
    order: BigUint,
    modulus: Vec<u64>,
}

impl Digits {
    pub fn new(prime: &Prime, multiplier: Multiplier) -> Self {
        let (stored, order) = (prime.ty(), prime.order());
        let bits = if multiplier == Multiplier::Fused { radix52::BITS } else { 29 };
        let count = stored.bits().max(order.bits() as u32 + MOST_BOUND.ilog2()).div_ceil(bits);
        Self { stored, multiplier, bits, modulus: digits_of(&order, bits, count as usize), order }
    }

    fn mask(&self) -> u64 {
        (1 << self.bits) - 1
    }

    fn total_bits(&self) -> u32 {
        self.bits * self.modulus.len() as u32
    }

    /// The words in which bits are moved about.
    fn limb(&self) -> Type {
        if self.multiplier == Multiplier::Scalars { Type::U32 } else { Type::U64 }
    }

    /// The digits of `parts << shift`, with stray bits above each. The parts have `width` bits.
    fn regrouped<'b>(&self, parts: &[Val<'b>], width: u32, shift: u32) -> Words<'b> {
        let parts = Words::from_iter(parts.iter().map(|part| part.cast(self.limb())));
        let digit = |k: u32| window(&parts, width, shift, k * self.bits, self.bits).cast(Type::U64);
        (0..self.modulus.len() as u32).map(digit).collect()
    }

    /// The digits of `stored << shift`, with stray bits above each.
    fn digits<'b>(&self, stored: Val<'b>, shift: u32) -> Words<'b> {
        self.regrouped(&split(stored, self.limb()), self.limb().bits(), shift)
    }

    /// Propagates the carries. Each digit still has its own carry above it, until it is masked.
    fn carried<'b>(&self, digits: &[Val<'b>]) -> Words<'b> {
        let ty = if self.multiplier == Multiplier::Fused { Type::I64 } else { Type::U64 };
        let step = |carry: &mut Val<'b>, &digit: &Val<'b>| {
            let total = digit + *carry;
            *carry = (total.cast(ty) >> self.bits).cast(Type::U64);
            Some(total)
        };
        digits.iter().scan(digits[0].like(0), step).collect()
    }

    fn masked<'b>(&self, digits: &[Val<'b>]) -> Words<'b> {
        digits.iter().map(|&digit| digit & self.mask()).collect()
    }

    /// Digits as the multiplier takes them. IFMA ignores what is above each.
    fn operand<'b>(&self, digits: &[Val<'b>]) -> Words<'b> {
        if self.multiplier == Multiplier::Fused { digits.into() } else { self.masked(digits) }
    }

    /// The digits of `number`, where each has borrowed from the next. Subtracting a number of this bound then
    /// leaves no digit but the top one negative.
    fn borrowed(&self, number: &BigUint, bound: u32) -> Vec<u64> {
        let mut digits = digits_of(number, self.bits, self.modulus.len());
        for k in (1..digits.len()).filter(|_| self.multiplier != Multiplier::Fused) {
            digits[k - 1] = digits[k - 1].wrapping_add(((1 << bound) - 1) << self.bits);
            digits[k] = digits[k].wrapping_sub((1 << bound) - 1);
        }
        digits
    }

    /// Montgomery's quotient digit, whose product with the modulus clears the low digit of `column`. It has
    /// stray bits above it.
    fn quotient_digit<'b>(&self, column: Val<'b>) -> Val<'b> {
        let factor = word_inverse(self.modulus[0]).wrapping_neg() & self.mask();
        match self.multiplier {
            _ if factor == self.mask() => -column,
            Multiplier::Fused => mul_add(0, column, column.like(factor), column.like(0)),
            _ => self.times(column, column.like(factor)),
        }
    }

    /// The product of the low 32 bits of two words.
    fn times<'b>(&self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        let low = |x: Val<'b>| x.cast(Type::U32).cast(Type::U64);
        if self.multiplier == Multiplier::Scalars { low(x) * low(y) } else { x.binary(Op::MulWords, y) }
    }

    /// Montgomery's product, which is below twice the modulus if `x` is below it.
    fn product<'b>(&self, x: &[Val<'b>], y: &[Val<'b>]) -> Number<'b> {
        Number { words: self.reduced_sum(&[[x.into(), y.into()]]), bound: 2 }
    }

    /// The sum of some products, reduced once.
    fn reduced_sum<'b>(&self, pairs: &[[Words<'b>; 2]]) -> Words<'b> {
        if self.multiplier == Multiplier::Fused { self.by_rows(pairs) } else { self.by_columns(pairs) }
    }

    /// Operand scanning, with the low and the high half of each product added to neighbouring columns.
    fn by_rows<'b>(&self, pairs: &[[Words<'b>; 2]]) -> Words<'b> {
        let count = self.modulus.len();
        let mut columns = vec![pairs[0][0][0].like(0); 2 * count];
        pairs.iter().for_each(|[x, y]| radix52::add_product(&mut columns, x, y));
        for k in 0..count {
            let quotient = self.quotient_digit(columns[k]);
            for (place, &digit) in (k..).zip(&self.modulus) {
                for half in 0..1 + u8::from(digit > 1) {
                    let column = &mut columns[place + usize::from(half)];
                    *column = mul_add(half, quotient, quotient.like(digit), *column);
                }
            }
            columns[k + 1] = columns[k + 1] + (columns[k] >> self.bits);
        }
        columns[count..].into()
    }

    /// Product scanning, which takes few registers. The carry is added last, since each column has to wait
    /// for it.
    fn by_columns<'b>(&self, pairs: &[[Words<'b>; 2]]) -> Words<'b> {
        let (count, zero) = (self.modulus.len(), pairs[0][0][0].like(0));
        let mut modulus = Words::from_iter(self.modulus.iter().map(|&digit| zero.like(digit)));
        // Mesa turns a product by a constant with two set bits into 64-bit shifts, which cost more. So the
        // lowest digit borrows a third bit from the next.
        if self.multiplier == Multiplier::Scalars && self.modulus[0].count_ones() == 2 && self.modulus[1] > 0
        {
            (modulus[0], modulus[1]) = (modulus[0] + (1u64 << self.bits), modulus[1] - 1);
        }
        let times = |x: Val<'b>, y: Val<'b>| if y.constant() == Some(1) { x } else { self.times(x, y) };
        // If the modulus has zero digits, skipping those saves more products than Karatsuba's trick does.
        let is_karatsuba = self.multiplier == Multiplier::Scalars && !self.modulus.contains(&0);
        let (mut quotients, mut result, mut carry) = (Words::new(), Words::new(), zero);
        for k in 0..2 * count {
            let factors = pairs.iter().map(|[x, y]| [&y[..], &x[..]]).chain([[&quotients[..], &modulus[..]]]);
            let column = ProductColumn { factors: factors.collect(), times: &times, zero, k };
            let rows = (k + 1).saturating_sub(count)..count.min(k + 1);
            let column = if is_karatsuba { column.by_karatsuba(rows) } else { column.sum(rows) };
            if k >= count {
                result.push((column + carry) & self.mask());
                carry = (column + carry) >> self.bits;
            } else if self.modulus[0] == 1 {
                // Clearing the low digit is then rounding up, which the next column need not wait for.
                let rounded = column + self.mask() + carry;
                quotients.push(!rounded & self.mask());
                carry = rounded >> self.bits;
            } else {
                quotients.push(self.quotient_digit(column + carry) & self.mask());
                carry = (column + carry + times(quotients[k], modulus[0])) >> self.bits;
            }
        }
        result
    }

    /// `x`, reduced to below twice the modulus if it may be past `bound`.
    fn within<'b>(&self, x: &Number<'b>, bound: u32) -> Number<'b> {
        let top = self.modulus.len() - 1;
        if x.bound <= bound {
            return x.clone();
        }
        let Some(spare) = (self.modulus[top] >> 12).checked_ilog2() else {
            return by_constant(self, x, &BigUint::from(1u32));
        };
        // The leading 13 bits of the modulus give the quotient, or one less.
        let digits = self.carried(&x.words);
        let reciprocal = digits[top].like((1 << 32) / ((self.modulus[top] >> spare) + 1));
        let quotient = self.times(digits[top] >> spare, reciprocal) >> 32;
        // Adding the complement of the modulus keeps digits from being negative, and overflows the top one.
        let complement =
            digits_of(&((BigUint::from(1u32) << self.total_bits()) - &self.order), self.bits, top + 1);
        let sums: Words = zip(&x.words, complement)
            .map(|(&digit, other)| digit + quotient.assume_at_most(MOST_BOUND.into()) * other)
            .collect();
        Number { words: self.masked(&self.carried(&sums)), bound: 2 }
    }

    /// How many times the modulus fits the stored form's `R`.
    fn room(&self) -> u32 {
        ((BigUint::from(1u32) << self.stored.bits()) / &self.order)
            .try_into()
            .unwrap_or(MOST_BOUND)
            .min(MOST_BOUND)
    }

    /// `x`, reduced if it may reach `R`.
    fn below_radix<'b>(&self, x: &Number<'b>) -> Number<'b> {
        if self.room() < 2 && x.bound > 1 { self.unpack(self.pack(x)) } else { self.within(x, self.room()) }
    }

    /// The operands of a sum, reduced if that could outgrow the digits.
    fn summable<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> [Number<'b>; 2] {
        let y = self.within(y, MOST_BOUND / 2);
        [self.within(x, MOST_BOUND - y.bound), y]
    }
}

impl Arithmetic for Digits {
    fn words(&self) -> (Type, usize) {
        (Type::U64, self.modulus.len())
    }

    fn unpack<'b>(&self, stored: Val<'b>) -> Number<'b> {
        Number { words: self.masked(&self.digits(stored, 0)), bound: 1 }
    }

    fn pack<'b>(&self, x: &Number<'b>) -> Val<'b> {
        let (x, borrowed) = (self.within(x, 2).words, self.borrowed(&BigUint::ZERO, 1));
        let less: Words = (0..x.len()).map(|k| x[k] + borrowed[k].wrapping_sub(self.modulus[k])).collect();
        let [x, less] = [x, less].map(|digits| self.carried(&digits));
        let is_below = less[x.len() - 1].cast(Type::I64).lt(0);
        let digits = self.masked(&zip(x, less).map(|(x, less)| is_below.select(x, less)).collect::<Words>());
        let (digits, width) =
            (Words::from_iter(digits.iter().map(|digit| digit.cast(self.limb()))), self.limb().bits());
        let limb = |start| window(&digits, self.bits, 0, start, width);
        join(&Words::from_iter((0..self.stored.bits()).step_by(width as usize).map(limb)), self.stored)
    }

    fn add<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        let [x, y] = self.summable(x, y);
        Number { words: zip(x.words, y.words).map(|(x, y)| x + y).collect(), bound: x.bound + y.bound }
    }

    fn sub<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        let [x, y] = self.summable(x, y);
        let borrowed = self.borrowed(&(&self.order * y.bound), y.bound);
        let words = zip(x.words, y.words).zip(borrowed).map(|((x, y), borrowed)| x - y + borrowed).collect();
        Number { words, bound: x.bound + y.bound }
    }

    fn scale<'b>(&self, x: &Number<'b>, factor: &[Val<'b>]) -> Number<'b> {
        self.product(factor, &self.operand(&self.carried(&x.words)))
    }

    fn is_for_vectors(&self, _: Isa) -> bool {
        true
    }
}

impl Residues for Digits {
    fn prepare(&self, factor: &BigUint) -> Vec<u64> {
        digits_of(&((factor << self.total_bits()) % &self.order), self.bits, self.modulus.len())
    }

    /// The digits divide by more than the stored form's `R`, which the shift makes up for.
    fn multiply<'b>(&self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        let [x, y] = [(x, 0), (y, self.total_bits() - self.stored.bits())]
            .map(|(x, shift)| self.operand(&self.digits(x, shift)));
        self.pack(&self.product(&x, &y))
    }

    /// The product is below twice the modulus as long as `x` is below `R`.
    fn by_element<'b>(&self, x: &Number<'b>, y: Val<'b>) -> Number<'b> {
        self.scale(
            &self.below_radix(x),
            &self.operand(&self.digits(y, self.total_bits() - self.stored.bits())),
        )
    }

    /// A product of the bounds `a` and `b` adds at most `a·b / room` to the sum's.
    fn sum_of_products<'b>(&self, pairs: &[[Number<'b>; 2]]) -> Number<'b> {
        let most = if self.multiplier == Multiplier::Fused {
            usize::MAX
        } else {
            MOST_TERMS / self.modulus.len() - 1
        };
        if pairs.len() > most {
            return self.add(&self.sum_of_products(&pairs[..most]), &self.sum_of_products(&pairs[most..]));
        }
        let (room, shift, mut total) = (self.room(), self.total_bits() - self.stored.bits(), 0);
        let operands = pairs.iter().map(|[x, y]| {
            let (x, y) = if x.bound >= y.bound { (x, y) } else { (y, x) };
            let y = self.below_radix(y);
            let x = self.within(x, 4 * room / y.bound);
            total += x.bound * y.bound;
            // A number whose bound is 1 has been unpacked, and so has no carries.
            let [x, y] = [x, y].map(|x| if x.bound == 1 { x.words } else { self.carried(&x.words) });
            [x, self.regrouped(&self.masked(&y), self.bits, shift)].map(|digits| self.operand(&digits))
        });
        let words = self.reduced_sum(&Vec::from_iter(operands));
        // The bound also keeps sums of the digits from overflow, and those grow with the terms.
        Number { words, bound: 1 + total.div_ceil(room).max(pairs.len() as u32) }
    }
}
