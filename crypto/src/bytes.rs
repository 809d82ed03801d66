//! Messages as little-endian words, and words as digests.

use accfuse::array_cond;
use accfuse::prelude::*;

use crate::Matrix;

/// Pads each message to `count` words, and gives a function of a row and a place that reads one, as a little-endian
/// number. `padding` gives the byte at each position past the end of a message.
pub(crate) fn words<P: FnOnce(Exp<usize>) -> Exp<u8>>(
    messages: &Matrix<u8>,
    count: &Scalar<usize>,
    padding: P,
) -> impl Fn(Exp<usize>, Exp<usize>) -> Exp<u32> + use<P> {
    let (rows, len) = messages.extents();
    let padded = || messages.concat(&tabulate(count * 4 - &len, |k| padding(k + &len)).replicate(0, &rows));
    let bytes = array_cond(&len.eq(count * 4), || messages.clone(), padded).flatten();
    let count = count.clone();
    // A CPU makes one load of these four, since it can see that the first is at a multiple of 4.
    move |row, place| {
        let byte = |k: usize| bytes.at((row * &count + place) * 4 + k).cast::<u32>() << (8 * k as u32);
        byte(0) | byte(1) | byte(2) | byte(3)
    }
}

/// The 32 bytes of each digest.
pub(crate) fn digests(words: &Acc<[u32; 8]>) -> Matrix<u8> {
    let byte = |(row, place, k): (Exp<usize>, Exp<usize>, Exp<usize>)| {
        (place.pick(words.at(row)) >> (8 * k.cast::<u32>())).cast::<u8>()
    };
    tabulate((words.len(), 8, 4), byte).reshape((words.len(), 32))
}
