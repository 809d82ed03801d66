//! The Goldilocks prime for the butterflies of a GPU, which has no carry flag.
//!
//! The prime divides `2^96 + 1`. So within a butterfly a number is *loose*: four signed digits of 24 bits,
//! each in a word with room for the carries of every sum. Multiplying by a root of order 8 only rotates the
//! digits. Between butterflies a number is *settled*: any `u64`, as two words.

use num_bigint::BigUint;

use super::goldilocks::{MODULUS, WRAP, binary_logarithm};
use super::{Arithmetic, Number, Residues, Words, digits_of, join, split};
use crate::build::Val;
use crate::ir::Type;
use crate::legalize::limbs::radix52::window;
use crate::target::Isa;

const BITS: u32 = 24;
const MASK: u32 = (1 << BITS) - 1;
/// The greatest [`Number::bound`]. For a loose number, each digit is at most its bound times a full digit.
const MOST_BOUND: u32 = 64;

pub struct Quarters;

/// The loose form of up to four words.
fn loosened<'b>(words: &[Val<'b>]) -> Number<'b> {
    let digit = |k: u32| window(words, 32, 0, k * BITS, BITS) & MASK;
    Number { words: (0..4).map(|k| digit(k) - digit(k + 4)).collect(), bound: 1 }
}

impl Quarters {
    /// The loose form, with room for a sum.
    fn loose<'b>(&self, x: &Number<'b>) -> Number<'b> {
        if x.words.len() == 4 && x.bound <= MOST_BOUND / 2 {
            x.clone()
        } else {
            loosened(&self.settle(x).words)
        }
    }

    fn zip<'b>(&self, x: &Number<'b>, y: &Number<'b>, op: fn(Val<'b>, Val<'b>) -> Val<'b>) -> Number<'b> {
        let (x, y) = (self.loose(x), self.loose(y));
        Number {
            words: x.words.iter().zip(y.words).map(|(&x, y)| op(x, y)).collect(),
            bound: x.bound + y.bound,
        }
    }
}

impl Arithmetic for Quarters {
    fn words(&self) -> (Type, usize) {
        (Type::U32, 2)
    }

    fn unpack<'b>(&self, stored: Val<'b>) -> Number<'b> {
        Number { words: split(stored, Type::U32), bound: 1 }
    }

    fn pack<'b>(&self, x: &Number<'b>) -> Val<'b> {
        let word = join(&self.settle(x).words, Type::U64);
        word.ge(MODULUS).select(word + WRAP, word)
    }

    /// With `t = 2^32` it is `low + high * t`, since `t² = t - 1`. A multiple of the modulus keeps
    /// `high` positive, and what that has above its word wraps round once more.
    fn settle<'b>(&self, x: &Number<'b>) -> Number<'b> {
        const MULTIPLE: u64 = 1 << 15;
        let &[first, _, _, _] = &x.words[..] else { return x.clone() };
        let signed = |word: Val<'b>| word.cast(Type::I32).cast(Type::I64);
        let times = |k: usize, factor: i64| signed(x.words[k]) * factor;
        let low = signed(first + MULTIPLE) + times(1, 1 << 24) + times(3, -(1 << 8));
        let high = (times(2, 1 << 16) + MULTIPLE * WRAP + times(3, 1 << 8) + (low >> 32)).cast(Type::U64);
        let word = join(&[low.cast(Type::U32), high.cast(Type::U32)], Type::U64);
        let sum = word + (high >> 32) * WRAP;
        let has_wrapped = (sum >> 32).cast(Type::U32).lt(high.cast(Type::U32));
        self.unpack(sum + has_wrapped.select(first.like(WRAP), 0).cast(Type::U64))
    }

    fn add<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        self.zip(x, y, |x, y| x + y)
    }

    fn sub<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        self.zip(x, y, |x, y| x - y)
    }

    fn scale<'b>(&self, x: &Number<'b>, factor: &[Val<'b>]) -> Number<'b> {
        let x = self.settle(x).words;
        let (lowest, carry) = x[0].wide_mul_add(factor[0], 0, 0);
        let (across, above) = x[1].wide_mul_add(factor[0], carry, 0);
        let (second, carry) = x[0].wide_mul_add(factor[1], across, 0);
        let (third, highest) = x[1].wide_mul_add(factor[1], above, carry);
        loosened(&[lowest, second, third, highest])
    }

    fn is_for_vectors(&self, _: Isa) -> bool {
        false
    }
}

impl Residues for Quarters {
    fn prepare(&self, factor: &BigUint) -> Vec<u64> {
        digits_of(factor, 32, 2)
    }

    fn multiply<'b>(&self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        self.pack(&self.by_element(&self.unpack(x), y))
    }

    fn by_element<'b>(&self, x: &Number<'b>, y: Val<'b>) -> Number<'b> {
        self.scale(x, &split(y, Type::U32))
    }

    fn by_power_of_two<'b>(&self, x: &Number<'b>, factor: &BigUint) -> Option<(Number<'b>, bool)> {
        let exponent = binary_logarithm(factor)?;
        let (mut x, shift) = (self.loose(x), exponent % BITS);
        let rotated = |digits: &[Val<'b>]| Words::from_iter([-digits[3], digits[0], digits[1], digits[2]]);
        if shift > 0 {
            let above = |digit: &Val<'b>| (digit.cast(Type::I32) >> (BITS - shift)).cast(Type::U32);
            let carries = rotated(&x.words.iter().map(above).collect::<Words>());
            let words = x.words.iter().zip(carries).map(|(&digit, carry)| (digit << shift & MASK) + carry);
            x = Number { words: words.collect(), bound: 1 + x.bound.div_ceil(1 << (BITS - shift)) };
        }
        (0..exponent % 96 / BITS).for_each(|_| x.words = rotated(&x.words));
        Some((x, exponent >= 96))
    }
}
