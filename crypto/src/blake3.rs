//! BLAKE3: a message is cut into chunks of 16 blocks, whose values are the leaves of a binary tree.

use std::array::from_fn;

use accfuse::array_while;
use accfuse::prelude::*;

use crate::bytes::{digests, words};
use crate::sha256::fractions_of_roots;
use crate::{Hasher, Matrix};

const CHUNK_START: u32 = 1;
const CHUNK_END: u32 = 2;
const PARENT: u32 = 4;
const ROOT: u32 = 8;
/// Where each word of a block comes from in the next round.
const PERMUTATION: [usize; 16] = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];

/// BLAKE3, with no key and 32 bytes of output. The chunks of a long message are hashed in parallel.
///
/// ```
/// use accfuse::prelude::*;
/// use accfuse_crypto::{Blake3, Hasher};
///
/// let digests = Backend::auto()?.run(Blake3.hash(&fill((1, 0), 0)))?;
/// assert_eq!(digests.to_vec()?[..4], [0xaf, 0x13, 0x49, 0xb9]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default)]
pub struct Blake3;

fn key() -> [Exp<u32>; 8] {
    fractions_of_roots(2).map(constant)
}

impl Hasher for Blake3 {
    type Word = u8;

    fn hash(&self, messages: &Matrix<u8>) -> Matrix<u8> {
        let (rows, len) = messages.extents();
        let blocks = ((&len + 63) / 64).max(1);
        let (padded, chunks) = (words(messages, &(&blocks * 16), |_| constant(0)), (&blocks + 15) / 16);
        let leaves = tabulate((&rows, &chunks), |(i, chunk)| {
            let (first, end) = (chunk * 16, (chunk * 16 + 16).min(&blocks));
            let last_flags = chunks.get().eq(1).select::<u32>(CHUNK_END | ROOT, CHUNK_END);
            fold_range(first, end, key(), |value, k| {
                let flags =
                    k.eq(first).select::<u32>(CHUNK_START, 0) | (k + 1).eq(end).select::<u32>(last_flags, 0);
                let bytes = (len.get() - k * 64).min(64).cast();
                compress(value, from_fn(|j| padded(i, k * 16 + j)), chunk.cast(), bytes, flags)
            })
        });
        let roots = array_while(leaves, |values| values.extents().1.gt(1), |values| parents(&values));
        digests(&roots.flatten())
    }
}

/// The next level of each tree. A last value with no partner moves up as it is.
fn parents(values: &Matrix<[u32; 8]>) -> Matrix<[u32; 8]> {
    let (rows, count) = values.extents();
    tabulate((rows, (&count + 1) / 2), |(i, k)| {
        let [left, right] = [k * 2, k * 2 + 1].map(|place| values.at((i, place.min(count.get() - 1))));
        let flags = count.get().eq(2).select::<u32>(PARENT | ROOT, PARENT);
        let parent =
            compress(key(), from_fn(|j| [left, right][j / 8][j % 8]), constant(0), constant(64), flags);
        (k * 2 + 1).lt(&count).select::<[u32; 8]>(parent, left)
    })
}

fn compress(
    value: [Exp<u32>; 8],
    mut block: [Exp<u32>; 16],
    chunk: Exp<u64>,
    bytes: Exp<u32>,
    flags: Exp<u32>,
) -> [Exp<u32>; 8] {
    let mut v = [&value[..], &key()[..4], &[chunk.cast(), (chunk >> 32).cast(), bytes, flags]].concat();
    for _ in 0..7 {
        // The four columns, and then the four diagonals.
        for k in 0..8 {
            let [a, b, c, d] = from_fn(|row| 4 * row + (k + k / 4 * row) % 4);
            for (word, turns) in [(block[2 * k], [16, 12]), (block[2 * k + 1], [8, 7])] {
                v[a] = v[a] + word + v[b];
                v[d] = (v[d] ^ v[a]).rotate_right(turns[0]);
                v[c] = v[c] + v[d];
                v[b] = (v[b] ^ v[c]).rotate_right(turns[1]);
            }
        }
        block = PERMUTATION.map(|source| block[source]);
    }
    from_fn(|k| v[k] ^ v[k + 8])
}
