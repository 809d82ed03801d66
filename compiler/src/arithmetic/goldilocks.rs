//! The prime `2^64 - 2^32 + 1`. Modulo it, `2^64` is `2^32 - 1` and `2^96` is `-1`, so products
//! reduce by additions, and every root of unity up to order 64 is a power of two.
//!
//! A number with the bound 2 is any `u64`.

use num_bigint::BigUint;

use super::{Arithmetic, Number, Residues, by_constant, digits_of, word_inverse};
use crate::build::Val;
use crate::ir::Type;
use crate::target::Isa;

const MODULUS: u64 = 0xffff_ffff_0000_0001;
/// `2^64`, modulo the prime.
const WRAP: u64 = 0xffff_ffff;

pub struct Goldilocks;

fn reduced<'b>(x: &Number<'b>) -> Val<'b> {
    let word = x.words[0];
    if x.bound == 1 { word } else { word.min(word + WRAP) }
}

/// With `y` below the modulus, making up for a wrap cannot wrap again.
fn plus<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    let sum = x + y;
    sum.lt(y).select(sum + WRAP, sum)
}

/// Likewise. The result is below the modulus if `x` is.
fn minus<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    let difference = x - y;
    x.lt(y).select(difference + MODULUS, difference)
}

/// The low word of `x`, times `2^64`: less than the modulus.
fn wrapped(x: Val) -> Val {
    (x & WRAP) * WRAP
}

/// The high word of `multiple * MODULUS`.
fn high_of_multiple(multiple: Val) -> Val {
    let estimate = multiple - (multiple >> 32);
    multiple.lt(multiple << 32).select(estimate - 1, estimate)
}

/// `x * 2^-shift`, below the modulus, for a shift from 1 to 64.
fn halved(x: Val, shift: u32) -> Val {
    if shift <= 32 {
        return minus(x >> shift, wrapped(x << (32 - shift)));
    }
    let low = x << (64 - shift);
    minus(x >> shift, high_of_multiple(low + (low << 32)))
}

impl Arithmetic for Goldilocks {
    fn words(&self) -> (Type, usize) {
        (Type::U64, 1)
    }

    fn unpack<'b>(&self, stored: Val<'b>) -> Number<'b> {
        Number::of(stored, 1)
    }

    fn pack<'b>(&self, x: &Number<'b>) -> Val<'b> {
        reduced(x)
    }

    fn add<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        Number::of(plus(x.words[0], reduced(y)), 2)
    }

    fn sub<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        Number::of(minus(x.words[0], reduced(y)), x.bound)
    }

    /// Montgomery's product. The factor comes with its quotient by the modulus, which spares the low word.
    fn scale<'b>(&self, x: &Number<'b>, factor: &[Val<'b>]) -> Number<'b> {
        let x = x.words[0];
        Number::of(minus(x.wide_mul_add(factor[0], 0, 0).1, high_of_multiple(x * factor[1])), 1)
    }

    fn is_for_vectors(&self, isa: Isa) -> bool {
        isa >= Isa::Avx2
    }
}

impl Residues for Goldilocks {
    fn prepare(&self, factor: &BigUint) -> Vec<u64> {
        let factor = ((u128::from(digits_of(factor, 64, 1)[0]) << 64) % u128::from(MODULUS)) as u64;
        vec![factor, factor.wrapping_mul(word_inverse(MODULUS))]
    }

    fn multiply<'b>(&self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        let (low, high) = x.wide_mul_add(y, 0, 0);
        reduced(&Number::of(plus(minus(low, high >> 32), wrapped(high)), 2))
    }

    fn times<'b>(&self, x: &Number<'b>, factor: &BigUint) -> (Number<'b>, bool) {
        let doubled = |&power: &u64| Some((2 * u128::from(power) % u128::from(MODULUS)) as u64);
        let wanted = digits_of(factor, 64, 1)[0];
        let Some(exponent) =
            std::iter::successors(Some(1), doubled).take(192).position(|power| power == wanted)
        else {
            return (by_constant(self, x, factor), false);
        };
        let (word, is_negated) = (x.words[0], exponent >= 96);
        match exponent as u32 % 96 {
            0 => (x.clone(), is_negated),
            shift @ ..32 => (Number::of(plus(word << shift, wrapped(word >> (64 - shift))), 2), is_negated),
            shift => (Number::of(halved(word, 96 - shift), 1), !is_negated),
        }
    }
}
