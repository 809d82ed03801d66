//! An integer type as a range of unbounded integers, and the values that it is tested on.

use accfuse::Integer;
use bytemuck::Pod;
use num_bigint::{BigInt, Sign};
use num_traits::Signed;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// Values cross between types through their bytes, so no conversion of the library's is trusted.
pub trait Word: Integer + Pod {
    fn range() -> Range {
        let mut ones = Self::zeroed();
        bytemuck::bytes_of_mut(&mut ones).fill(!0);
        Range { bits: 8 * size_of::<Self>() as u32, is_signed: ones < Self::zeroed() }
    }

    /// The value that is congruent to `number`.
    fn wrap(number: &BigInt) -> Self {
        bytemuck::pod_read_unaligned(&low_bytes(number, size_of::<Self>()))
    }

    fn number(self) -> BigInt {
        Self::range().read(bytemuck::bytes_of(&self))
    }
}

impl<T: Integer + Pod> Word for T {}

fn low_bytes(number: &BigInt, len: usize) -> Vec<u8> {
    let mut bytes = number.to_signed_bytes_le();
    bytes.resize(len, if number.is_negative() { !0 } else { 0 });
    bytes
}

pub fn power(exponent: u32) -> BigInt {
    BigInt::from(1) << exponent
}

/// A number below `2^bits`. Half of them are made of the words that provoke carries.
pub fn natural(bits: u32, rng: &mut SmallRng) -> BigInt {
    const HALF: u64 = 1 << 63;
    const EDGES: [u64; 11] = [0, 0, 1, HALF - 1, HALF, HALF + 1, !1, !0, !0, !0 << 32, !0 >> 32];
    let edge_share = *[0.0, 0.0, 0.6, 1.0].choose(rng).unwrap();
    let word = |_| if rng.random_bool(edge_share) { *EDGES.choose(rng).unwrap() } else { rng.random() };
    let words = Vec::from_iter((0..bits.div_ceil(64)).map(word));
    BigInt::from_bytes_le(Sign::Plus, bytemuck::cast_slice(&words)) >> (bits.next_multiple_of(64) - bits)
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Range {
    pub bits: u32,
    pub is_signed: bool,
}

impl Range {
    /// The length of its greatest value.
    pub fn value_bits(self) -> u32 {
        self.bits - u32::from(self.is_signed)
    }

    pub fn max(self) -> BigInt {
        power(self.value_bits()) - 1
    }

    pub fn min(self) -> BigInt {
        if self.is_signed { -power(self.value_bits()) } else { BigInt::ZERO }
    }

    pub fn wrap(self, number: &BigInt) -> BigInt {
        self.read(&low_bytes(number, self.bits as usize / 8))
    }

    pub fn saturate(self, number: BigInt) -> BigInt {
        number.clamp(self.min(), self.max())
    }

    pub fn holds(self, number: &BigInt) -> bool {
        self.wrap(number) == *number
    }

    pub fn unsigned(self) -> Self {
        Self { is_signed: false, ..self }
    }

    fn read(self, bytes: &[u8]) -> BigInt {
        if self.is_signed {
            BigInt::from_signed_bytes_le(bytes)
        } else {
            BigInt::from_bytes_le(Sign::Plus, bytes)
        }
    }

    pub fn rng(self) -> SmallRng {
        SmallRng::seed_from_u64(self.value_bits().into())
    }

    /// The extremes, and the values on both sides of the ends of limbs.
    pub fn edges(self) -> Vec<BigInt> {
        let small = [0, 1, -1, 2, -2, 10].map(BigInt::from);
        let powers = [32, 64, self.bits / 2, self.bits.saturating_sub(32), self.bits - 1].map(power);
        let near_powers = powers.into_iter().flat_map(|power| [&power - 1, &power + 1, -&power, power]);
        let mut edges = Vec::new();
        for edge in small.into_iter().chain(near_powers).chain([power(self.bits) / 3]) {
            let edge = self.wrap(&edge);
            if !edges.contains(&edge) {
                edges.push(edge);
            }
        }
        edges
    }

    /// A value of full length, or of any.
    pub fn random(self, rng: &mut SmallRng) -> BigInt {
        let bits = if rng.random() { self.bits } else { rng.random_range(0..=self.bits) };
        self.wrap(&self.either_sign(natural(bits, rng), rng))
    }

    pub fn either_sign(self, number: BigInt, rng: &mut SmallRng) -> BigInt {
        if self.is_signed && rng.random() { -number } else { number }
    }

    /// The edges, then `extra` seeded values.
    pub fn samples(self, extra: usize) -> Vec<BigInt> {
        let rng = &mut self.rng();
        self.edges().into_iter().chain((0..extra).map(|_| self.random(rng))).collect()
    }
}
