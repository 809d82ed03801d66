//! Operands that reach each rare branch of a long division, found with a model of the algorithm.
//! Random ones would not: an add-back takes about one digit in `2^32`.

use num_bigint::BigInt;
use num_traits::{Euclid, Zero};
use rand::RngExt;
use rand::rngs::SmallRng;

use super::range::{Range, natural, power};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Branch {
    /// The leading words alone gave the quotient, and gave too much.
    TinyAddBack,
    /// The guess from the reciprocal of one limb was too small.
    RaisedByLimb,
    /// The guess from the reciprocal of two limbs was too small.
    RaisedByPair,
    /// The guess suited the leading limbs, and was too large for the rest.
    AddBack,
    /// The leading limbs were equal, so the guess would not have fitted a limb.
    Capped,
}

impl Branch {
    const ALL: [Self; 5] =
        [Self::TinyAddBack, Self::RaisedByLimb, Self::RaisedByPair, Self::AddBack, Self::Capped];

    /// The least width that has room for it.
    fn least_bits(self, limb: u32) -> u32 {
        match self {
            Self::TinyAddBack | Self::RaisedByLimb => limb + 32,
            Self::RaisedByPair => 2 * limb + 32,
            Self::AddBack => 2 * limb + 32,
            Self::Capped => 3 * limb + 32,
        }
    }
}

/// Möller and Granlund's digit of `n / d` before its last correction, where `d` has `len` limbs.
fn guess(n: &BigInt, d: &BigInt, len: u32, limb: u32) -> BigInt {
    let (base, below_top) = (power(limb), limb * (len - 1));
    let reciprocal = (power(limb * (len + 1)) - 1) / d - &base;
    let product: BigInt = reciprocal * (n >> (limb * len)) + (n >> below_top);
    let (digit, fraction) = (&product / &base + 1, &product % &base);
    let remainder: BigInt = n - &digit * d;
    let top = remainder.rem_euclid(&power(limb * len)) >> below_top;
    digit - u32::from(top > fraction || len == 2 && top == fraction)
}

/// The rare branches that `n / d` takes at a width of `bits`, in limbs of `limb` bits.
fn branches(n: &BigInt, d: &BigInt, bits: u32, limb: u32) -> Vec<Branch> {
    let (n_word, d_word) = (n >> (bits - 32), d >> (bits - 32));
    if d_word >= power(16) {
        return Vec::from_iter((n_word / d_word > n / d).then_some(Branch::TinyAddBack));
    }
    let len = (d.bits() as u32).div_ceil(limb);
    let spare = len * limb - d.bits() as u32;
    let (mut rest, d, top_len) = (n << spare, d << spare, len.min(2));
    let d_top = &d >> (limb * (len - top_len));
    let mut taken = Vec::new();
    for place in (0..(n.bits() as u32).div_ceil(limb).saturating_sub(len - 1)).rev() {
        let part = &rest >> (limb * place);
        let (digit, top) = (&part / &d, &part >> (limb * (len - top_len)));
        let by_top = &top / &d_top;
        if by_top >= power(limb) {
            taken.push(Branch::Capped);
        } else if by_top > digit {
            taken.push(Branch::AddBack);
        } else if guess(&top, &d_top, top_len, limb) < by_top {
            taken.push(if len == 1 { Branch::RaisedByLimb } else { Branch::RaisedByPair });
        }
        rest -= (digit * &d) << (limb * place);
    }
    taken
}

/// A dividend at or just under a multiple of a divisor that is only just normalised, for which
/// the reciprocal guesses worst.
fn candidate(range: Range, limb: u32, rng: &mut SmallRng) -> [BigInt; 2] {
    let most = range.value_bits();
    let longest = [limb, 2 * limb, most, most][rng.random_range(0..4)].min(most);
    let bits =
        if rng.random_ratio(1, 16) { most - rng.random_range(0..8) } else { rng.random_range(8..=longest) };
    let d = power(bits - 1) + natural(bits - rng.random_range(2..8), rng);
    let low_zeros = rng.random_range(0..=(most - bits) / limb) * limb;
    let multiple = &d * ((natural(most - bits - low_zeros, rng) | BigInt::from(1)) << low_zeros);
    [multiple - rng.random_range(0..2), d]
}

/// Dividends and divisors, with `each` pairs for every branch, in the limbs of a CPU and of a GPU.
pub fn rare_divisions(range: Range, each: usize) -> Vec<[BigInt; 2]> {
    let (rng, mut found) = (&mut range.rng(), Vec::new());
    for limb in [32, 64] {
        let possible = Branch::ALL.into_iter().filter(|branch| range.bits >= branch.least_bits(limb));
        let mut wanted = Vec::from_iter(possible).repeat(each);
        for tries in 0.. {
            if wanted.is_empty() {
                break;
            }
            assert!(tries < 100_000, "nothing reaches {wanted:?} in {range:?} with limbs of {limb} bits");
            let [n, d] = candidate(range, limb, rng);
            debug_assert!(range.holds(&n) && range.holds(&d) && !d.is_zero());
            let taken = branches(&n, &d, range.bits, limb);
            if let Some(k) = wanted.iter().position(|branch| taken.contains(branch)) {
                wanted.swap_remove(k);
                found.push([n, d].map(|x| range.either_sign(x, rng)));
            }
        }
    }
    found
}
