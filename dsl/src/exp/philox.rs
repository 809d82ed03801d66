//! The Philox generator of Salmon, Moraes, Dror and Shaw.

use super::{Exp, IntoExp};

const ROUNDS: usize = 10;
const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
/// The fractions of the golden ratio and of √3.
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

/// Philox4x32-10: four random words for each counter and key, the same as Random123's on every backend.
///
/// It has no state, so a closure can draw as many numbers as it likes, in any order: put its index
/// and the number of the draw in the counter, and the seed in the key. It is not cryptographic.
/// For whole arrays there is [`random`](crate::random).
///
/// ```
/// # use accfuse::{philox4x32, prelude::*};
/// let words = sequence::<u32>(1).map(|i| philox4x32([i, constant(0), constant(0), constant(0)], [0, 0]));
/// assert_eq!(Backend::auto()?.run(words)?.to_vec()?, [[0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn philox4x32(counter: impl IntoExp<[u32; 4]>, key: impl IntoExp<[u32; 2]>) -> [Exp<u32>; 4] {
    let (mut words, mut key) = (counter.into_exp(), key.into_exp());
    for _ in 0..ROUNDS {
        let (first_low, first_high) = words[0].widening_mul(MULTIPLIERS[0]);
        let (second_low, second_high) = words[2].widening_mul(MULTIPLIERS[1]);
        words = [second_high ^ words[1] ^ key[0], second_low, first_high ^ words[3] ^ key[1], first_low];
        key = [key[0] + KEY_STEPS[0], key[1] + KEY_STEPS[1]];
    }
    words
}
