//! The binary field of 2^128 elements.

use std::ops::{Add, Mul};

use accfuse::Elem;
use accfuse::prelude::*;

/// An element of GF(2^128), modulo `x¹²⁸ + x⁷ + x² + x + 1`. Bit `k` is the coefficient of `x^k`.
///
/// That is the field of GHASH, whose blocks are `u128::from_be_bytes(block).reverse_bits()`. On the host a
/// product loops over all 128 bits, so compute more than a few in an array.
///
/// ```
/// use accfuse::prelude::*;
/// use accfuse_crypto::Gf128;
///
/// let x = Array::from(vec![Gf128(2), Gf128(1 << 64)]).acc();
/// let sum_of_squares = x.map(|x| x * x).fold(Gf128(0), |a, b| a + b);
/// assert_eq!(Backend::auto()?.run(sum_of_squares)?.value()?, Gf128(0b100) + Gf128(0x87));
/// # Ok::<(), accfuse::Error>(())
/// ```
#[derive(Elem, Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Gf128(pub u128);

/// `x^128` in the field.
const WRAP: u64 = 0x87;

#[allow(clippy::suspicious_arithmetic_impl, reason = "coefficients add modulo 2")]
impl Add for Gf128 {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 ^ other.0)
    }
}

impl Mul for Gf128 {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let times_x = |sum: u128| (sum << 1) ^ ((sum >> 127) * u128::from(WRAP));
        Self((0..128).rev().fold(0, |sum, k| times_x(sum) ^ ((other.0 >> k & 1) * self.0)))
    }
}

#[allow(clippy::suspicious_arithmetic_impl, reason = "coefficients add modulo 2")]
impl Add for Gf128Exp {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 ^ other.0)
    }
}

impl Mul for Gf128Exp {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let (low, high) = self.0.widening_carryless_mul(other.0);
        let mut words = [low, low >> 64u32, high, high >> 64u32].map(|word| word.cast::<u64>());
        // Reduce by `x^128 = WRAP`: each high word is multiplied by `WRAP`, and added two words lower. That
        // product is made of shifts, so the carry-less multiplier stays free for the next element.
        for k in [3, 2] {
            let word = words[k];
            words[k - 2] ^= word;
            for power in (1..u64::BITS).filter(|power| WRAP >> power & 1 == 1) {
                words[k - 2] ^= word << power;
                words[k - 1] ^= word >> (u64::BITS - power);
            }
        }
        Self(words[0].cast::<u128>() | words[1].cast::<u128>() << 64u32)
    }
}

impl Gf128Exp {
    /// The inverse, and 0 for 0. It is `self^(2^128 - 2)`, which takes 253 products.
    pub fn inv(self) -> Self {
        let ones = fold_range(1, 127, self, |power: Self, _: Exp<usize>| power * power * self);
        ones * ones
    }
}
