//! Keccak-256: the sponge of FIPS 202, with the padding that it had before that standard.

use std::array::from_fn;

use accfuse::prelude::*;

use crate::bytes::{digests, words};
use crate::{Hasher, Matrix};

/// The lanes that a block fills.
const RATE: usize = 17;
const ROUNDS: usize = 24;

/// Keccak-256, as Ethereum uses it. It differs from SHA3-256 in its padding.
///
/// ```
/// use accfuse::prelude::*;
/// use accfuse_crypto::{Hasher, Keccak256};
///
/// let digests = Backend::auto()?.run(Keccak256.hash(&fill((1, 0), 0)))?;
/// assert_eq!(digests.to_vec()?[..4], [0xc5, 0xd2, 0x46, 0x01]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default)]
pub struct Keccak256;

impl Hasher for Keccak256 {
    type Word = u8;

    fn hash(&self, messages: &Matrix<u8>) -> Matrix<u8> {
        let (rows, len) = messages.extents();
        let (blocks, constants) = (&len / (8 * RATE) + 1, round_constants().acc());
        let padded = words(messages, &(&blocks * (2 * RATE)), |place| {
            place.eq(&len).cast::<u8>() | (place + 1).eq(blocks.get() * (8 * RATE)).select::<u8>(0x80, 0)
        });
        digests(&tabulate(rows, |i| {
            let state = fold_range(0, &blocks, [constant(0u64); 25], |mut state, block| {
                let word = |k: usize| padded(i, block * (2 * RATE) + k).cast::<u64>();
                (0..RATE).for_each(|k| state[k] ^= word(2 * k) | word(2 * k + 1) << 32u32);
                fold_range(0, ROUNDS, state, |state, k| round(state, constants.at(k)))
            });
            from_fn(|k| (state[k / 2] >> (32 * (k as u32 % 2))).cast::<u32>())
        }))
    }
}

/// The constants of ι. Their bits are the output of a shift register with the polynomial
/// `x⁸ + x⁶ + x⁵ + x⁴ + 1`.
fn round_constants() -> Array<u64> {
    let mut bits = std::iter::successors(Some(1u8), |state| Some((state << 1) ^ ((state >> 7) * 0x71)));
    (0..ROUNDS)
        .map(|_| (0..7).zip(&mut bits).map(|(j, state)| u64::from(state & 1) << ((1 << j) - 1)).sum())
        .collect()
}

/// Lane `(x, y)` is at `x + 5·y`.
fn round(a: [Exp<u64>; 25], constant: Exp<u64>) -> [Exp<u64>; 25] {
    let parities: [_; 5] = from_fn(|x| a[x] ^ a[x + 5] ^ a[x + 10] ^ a[x + 15] ^ a[x + 20]);
    let theta: [_; 25] = from_fn(|k| a[k] ^ (parities[(k + 4) % 5] ^ parities[(k + 1) % 5].rotate_left(1)));
    // π takes the lanes round one cycle, along which ρ turns them by the triangular numbers.
    let (mut moved, mut x, mut y) = (theta, 1, 0);
    for t in 1..=24 {
        let lane = theta[x + 5 * y].rotate_left(t * (t + 1) / 2 % 64);
        (x, y) = (y, (2 * x + 3 * y) % 5);
        moved[x + 5 * y] = lane;
    }
    let after = |k: usize, by: usize| moved[k / 5 * 5 + (k + by) % 5];
    let mut chi: [_; 25] = from_fn(|k| moved[k] ^ (!after(k, 1) & after(k, 2)));
    chi[0] ^= constant;
    chi
}
