//! SHA-256, as FIPS 180-4 defines it.

use std::array::from_fn;

use accfuse::prelude::*;

use crate::bytes::{digests, words};
use crate::{Hasher, Matrix};

/// SHA-256.
///
/// ```
/// use accfuse::prelude::*;
/// use accfuse_crypto::{Hasher, Sha256};
///
/// let messages = Array::from_shape_vec((2, 3), b"abcxyz".to_vec())?;
/// let digests = Backend::auto()?.run(Sha256.hash(&messages.acc()))?;
/// assert_eq!(digests.to_vec()?[..4], [0xba, 0x78, 0x16, 0xbf]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default)]
pub struct Sha256;

/// The first 32 bits of the fraction of the `degree`-th root of each of the first `N` primes.
pub(crate) fn fractions_of_roots<const N: usize>(degree: u32) -> [u32; N] {
    let mut primes = (2u128..).filter(|&n| (2..n).all(|divisor| n % divisor != 0));
    from_fn(|_| {
        let scaled = primes.next().expect("they have no end") << (32 * degree);
        (0..40)
            .rev()
            .fold(0u128, |root, bit| root | u128::from((root | 1 << bit).pow(degree) <= scaled) << bit)
            as u32
    })
}

impl Hasher for Sha256 {
    type Word = u8;

    fn hash(&self, messages: &Matrix<u8>) -> Matrix<u8> {
        let (rows, len) = messages.extents();
        let blocks = (&len + 8) / 64 + 1;
        // One set bit, then zeros, and last the length in bits as a big-endian `u64`.
        let padded = words(messages, &(&blocks * 16), |place| {
            let from_end = (blocks.get() * 64 - 1 - place).min(8).cast::<u32>();
            place.eq(&len).select::<u8>(
                0x80,
                ((len.get().cast::<u64>() << 3) >> (4 * from_end) >> (4 * from_end)).cast::<u8>(),
            )
        });
        digests(&tabulate(rows, |i| {
            let block =
                |state, k: Exp<usize>| compress(state, from_fn(|j| padded(i, k * 16 + j).swap_bytes()));
            fold_range(0, &blocks, fractions_of_roots(2).map(constant), block).map(Exp::swap_bytes)
        }))
    }
}

fn compress(state: [Exp<u32>; 8], mut schedule: [Exp<u32>; 16]) -> [Exp<u32>; 8] {
    let turns = |x: Exp<u32>, by: [u32; 2]| x.rotate_right(by[0]) ^ x.rotate_right(by[1]);
    let round = |[a, b, c, d, e, f, g, h]: [Exp<u32>; 8], (t, constant): (usize, u32)| {
        if t >= 16 {
            let [x, y] = [schedule[(t + 1) % 16], schedule[(t + 14) % 16]];
            schedule[t % 16] +=
                (turns(x, [7, 18]) ^ x >> 3u32) + schedule[(t + 9) % 16] + (turns(y, [17, 19]) ^ y >> 10u32);
        }
        let first =
            h + schedule[t % 16] + constant + (g ^ e & (f ^ g)) + (turns(e, [6, 11]) ^ e.rotate_right(25));
        let second = (turns(a, [2, 13]) ^ a.rotate_right(22)) + (a & b | c & (a | b));
        [first + second, a, b, c, d + first, e, f, g]
    };
    let last = fractions_of_roots::<64>(3).into_iter().enumerate().fold(state, round);
    from_fn(|k| state[k] + last[k])
}
