//! Seeded operands.

use accfuse::{Array, Integer};
use num_traits::PrimInt;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::suites::host;

/// Numbers whose bits are all random.
pub fn full_length<T: Integer>(len: usize, seed: u64) -> Array<T> {
    let mut numbers = vec![T::zeroed(); len];
    SmallRng::seed_from_u64(seed).fill(bytemuck::cast_slice_mut::<T, u8>(&mut numbers));
    Array::from(numbers)
}

/// Divisors of every length alike, and of either sign if `T` has one. Those of full length give
/// only tiny quotients.
pub fn mixed_lengths<T: Integer + PrimInt>(len: usize, seed: u64) -> Array<T> {
    let (numbers, mut rng) = (full_length::<T>(len, seed), SmallRng::seed_from_u64(!seed));
    let shortened = host(&numbers).iter().map(|&x| x >> rng.random_range(0..8 * size_of::<T>()));
    shortened.map(|x| if x.is_zero() { T::one() } else { x }).collect()
}

/// Amounts for shifts and rotations.
pub fn amounts(len: usize, seed: u64) -> Array<i64> {
    let mut rng = SmallRng::seed_from_u64(seed);
    (0..len).map(|_| rng.random_range(-64..=64)).collect()
}
