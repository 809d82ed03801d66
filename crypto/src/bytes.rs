//! Messages as little-endian words, and words as digests.

use std::array::from_fn;

use accfuse::array_cond;
use accfuse::prelude::*;

use crate::Matrix;

/// Each message as `count` little-endian words. `padding` gives the byte at each position past its end.
pub(crate) fn words(
    messages: &Matrix<u8>,
    count: &Scalar<usize>,
    padding: impl FnOnce(Exp<usize>) -> Exp<u8>,
) -> Matrix<u32> {
    let (rows, len) = messages.extents();
    let word = |bytes: [Exp<u8>; 4]| {
        (0u32..).zip(bytes).map(|(k, byte)| byte.cast::<u32>() << (8 * k)).reduce(|a, b| a | b)
    };
    let joined = |bytes: &Matrix<u8>| {
        bytes.reshape((&rows * count, 4)).pack::<4>().map(|bytes| word(bytes).expect("there are four"))
    };
    // The padded bytes are stored first, so that the words are read from a plain array with vector loads.
    let padded = || {
        let tail = tabulate(count * 4 - &len, |k| padding(k + &len));
        joined(&messages.concat(&tail.replicate(0, &rows)).compute())
    };
    array_cond(&len.eq(count * 4), || joined(messages), padded).reshape((&rows, count))
}

/// The 32 bytes of each digest.
pub(crate) fn digests(words: &Acc<[u32; 8]>) -> Matrix<u8> {
    let bytes = |word: Exp<u32>| from_fn::<_, 4, _>(|k| (word >> (8 * k as u32)).cast::<u8>());
    words.unpack().flatten().compute().map(bytes).unpack().reshape((words.len(), 32))
}
