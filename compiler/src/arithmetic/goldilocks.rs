//! The prime `2^64 - 2^32 + 1`. Modulo it, `2^64` is `2^32 - 1` and `2^96` is `-1`, so products
//! reduce by additions, and every root of unity up to order 64 is a power of two.
//!
//! A number with the bound 2 is any `u64`. AVX2 compares only signed words, so there a number is
//! kept *biased*: with its top bit flipped, which sums and differences leave as it is.

use num_bigint::BigUint;

use super::{Arithmetic, Number, Residues, digits_of};
use crate::build::Val;
use crate::ir::{Op, Type};
use crate::target::Isa;

pub const MODULUS: u64 = 0xffff_ffff_0000_0001;
/// `2^64`, modulo the prime.
pub const WRAP: u64 = 0xffff_ffff;

pub struct Goldilocks {
    isa: Isa,
    bias: u64,
}

/// The low half of `x`, times `2^64`: less than the modulus.
fn wrapped(x: Val) -> Val {
    (x & WRAP) * WRAP
}

/// The least exponent of 2 that gives `factor`, if any does. It is below 192.
pub fn binary_logarithm(factor: &BigUint) -> Option<u32> {
    let doubled = |&power: &u64| Some((2 * u128::from(power) % u128::from(MODULUS)) as u64);
    let (wanted, powers) = (digits_of(factor, 64, 1)[0], std::iter::successors(Some(1), doubled));
    (0..192).zip(powers).find_map(|(exponent, power)| (power == wanted).then_some(exponent))
}

impl Goldilocks {
    pub fn new(isa: Isa) -> Self {
        Self { isa, bias: u64::from(isa == Isa::Avx2) << 63 }
    }

    fn less<'b>(&self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        if self.bias == 0 { x.lt(y) } else { x.cast(Type::I64).lt(y.cast(Type::I64)) }
    }

    /// The unbiased word below the modulus.
    fn reduced<'b>(&self, x: &Number<'b>) -> Val<'b> {
        let (word, plain) = (x.words[0], x.words[0] ^ self.bias);
        match (x.bound, self.bias) {
            (1, _) => plain,
            (_, 0) => plain.min(plain + WRAP),
            _ => self.less(word.like((MODULUS - 1) ^ self.bias), word).select(plain + WRAP, plain),
        }
    }

    /// `x + y`, where `y` is unbiased and below the modulus. Then the correction for a wrap cannot wrap
    /// again.
    fn plus<'b>(&self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        let sum = x + y;
        self.less(sum, x).select(sum + WRAP, sum)
    }

    /// `x - y`, for a `y` as in [`plus`](Self::plus). The result is below the modulus if `x` is.
    fn minus<'b>(&self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        let difference = x - y;
        self.less(x, difference).select(difference + MODULUS, difference)
    }

    /// Montgomery's reduction: a number of two words, divided by `2^64`. The low word comes as the
    /// low halves of `lower` and `upper`, and the high one is below the modulus.
    fn divided<'b>(&self, [lower, upper]: [Val<'b>; 2], high: Val<'b>) -> Number<'b> {
        // These are the halves of the quotient whose multiple of the modulus has that low word.
        let (first, second) = (lower & WRAP, (lower + upper) & WRAP);
        let multiple = wrapped(second) + first;
        Number::of(self.minus(high ^ self.bias, second.lt(first).select(multiple - 1, multiple)), 1)
    }
}

impl Arithmetic for Goldilocks {
    fn words(&self) -> (Type, usize) {
        (Type::U64, 1)
    }

    fn unpack<'b>(&self, stored: Val<'b>) -> Number<'b> {
        Number::of(stored ^ self.bias, 1)
    }

    fn pack<'b>(&self, x: &Number<'b>) -> Val<'b> {
        self.reduced(x)
    }

    fn add<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        Number::of(self.plus(x.words[0], self.reduced(y)), 2)
    }

    fn sub<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        Number::of(self.minus(x.words[0], self.reduced(y)), x.bound)
    }

    fn scale<'b>(&self, x: &Number<'b>, factor: &[Val<'b>]) -> Number<'b> {
        let x = x.words[0] ^ self.bias;
        if !self.is_for_vectors(self.isa) {
            let (low, high) = x.wide_mul_add(factor[0], 0, 0);
            return self.divided([low, low >> 32], high);
        }
        // A vector multiplies halves, and the reduction wants them too.
        let times = |x: Val<'b>, half: usize| x.binary(Op::MulWords, factor[half]);
        let lowest = times(x, 0);
        let across = times(x >> 32, 0) + (lowest >> 32);
        let middle = times(x, 1) + (across & WRAP);
        self.divided([lowest, middle], times(x >> 32, 1) + (across >> 32) + (middle >> 32))
    }

    fn is_for_vectors(&self, isa: Isa) -> bool {
        isa > Isa::Scalar
    }

    fn has_cheap_roots(&self) -> bool {
        true
    }
}

impl Residues for Goldilocks {
    fn prepare(&self, factor: &BigUint) -> Vec<u64> {
        let factor = ((u128::from(digits_of(factor, 64, 1)[0]) << 64) % u128::from(MODULUS)) as u64;
        if self.is_for_vectors(self.isa) { vec![factor, factor >> 32] } else { vec![factor] }
    }

    fn multiply<'b>(&self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        self.reduced(&self.by_element(&self.unpack(x), y))
    }

    fn by_element<'b>(&self, x: &Number<'b>, y: Val<'b>) -> Number<'b> {
        let (low, high) = (x.words[0] ^ self.bias).wide_mul_add(y, 0, 0);
        Number::of(self.plus(self.minus(low ^ self.bias, high >> 32), wrapped(high)), 2)
    }

    fn sum_of_products<'b>(&self, pairs: &[[Number<'b>; 2]]) -> Number<'b> {
        let products = pairs.iter().map(|[x, y]| self.by_element(x, y.words[0] ^ self.bias));
        products.reduce(|sum, product| self.add(&sum, &product)).expect("there is a term")
    }

    fn by_power_of_two<'b>(&self, x: &Number<'b>, factor: &BigUint) -> Option<(Number<'b>, bool)> {
        let exponent = binary_logarithm(factor)?;
        let (word, is_negated) = (x.words[0] ^ self.bias, exponent >= 96);
        // For an exponent `e` above 32, it is cheaper to divide by `2^(96 - e)` and negate, since `2^96` is
        // `-1`.
        Some(match exponent % 96 {
            0 => (x.clone(), is_negated),
            up @ ..=32 => {
                (Number::of(self.plus(word << up ^ self.bias, wrapped(word >> (64 - up))), 2), is_negated)
            }
            up @ ..64 => {
                (self.divided([word << (up - 32), word >> (64 - up)], word >> (96 - up)), !is_negated)
            }
            up => (
                Number::of(self.minus(word >> (96 - up) ^ self.bias, wrapped(word << (up - 64))), 1),
                !is_negated,
            ),
        })
    }
}
