//! Words that are put together from bytes or taken apart into them, and other work on whole bytes.

use std::array::from_fn;

use accfuse::prelude::*;
use accfuse_tests::{Subject, conform, noise};

conform!(long on [gpu_tiny]: words_of_bytes, bytes_of_words, rotations_by_whole_bytes, short_integers_divide_by_constants);

/// Past the size from which a launch gets a variant of its own, with a tail.
fn count(t: &Subject) -> usize {
    if t.config.is_tiny { 203 } else { 8203 }
}

fn words_of_bytes(t: &Subject) {
    let (n, bytes) = (count(t), noise::<u8>(4 * count(t) + 4, 1));
    let x = Array::from(bytes.clone()).acc();
    // Only the first two orders are those of a word, and only the starts 0 and 4 are aligned.
    let cases =
        [(0, [0, 1, 2, 3]), (4, [3, 2, 1, 0]), (1, [0, 1, 2, 3]), (0, [0, 2, 1, 3]), (0, [0, 1, 2, 2])];
    for (start, order) in cases {
        let part = |i: Exp<usize>, k: usize| x.at(i * 4 + (start + order[k])).cast::<u32>() << (8 * k as u32);
        let expected = (0..n).map(|i| u32::from_le_bytes(order.map(|k| bytes[4 * i + start + k])));
        t.check(tabulate(n, |i| part(i, 0) | part(i, 1) | part(i, 2) | part(i, 3)), expected);
    }
    // The bytes go backwards, and the high one is shifted out of a type that is too narrow, or fits a wider one.
    let pair = |i: Exp<usize>| [0, 1].map(|k| x.at(constant(2 * n) - i * 2 + k));
    let words = tabulate(n, |i| {
        let [low, high] = pair(i);
        (low.cast::<i64>() + (high.cast::<i64>() << 8), low.cast::<u16>() ^ (high.cast::<u16>() << 9))
    });
    let expected = (0..n).map(|i| [0, 1].map(|k| u16::from(bytes[2 * n - 2 * i + k])));
    t.check(words, expected.map(|[low, high]| (i64::from(low | high << 8), low ^ high << 9)));
}

fn bytes_of_words(t: &Subject) {
    let words = noise::<i32>(count(t), 2);
    let x = Array::from(words.clone()).acc();
    for order in [[0, 1, 2, 3], [3, 2, 1, 0], [1, 0, 2, 3], [0, 0, 2, 3]] {
        let bytes = x.map(|word| order.map(|k: usize| (word >> (8 * k as u32)).cast::<u8>())).unpack();
        t.check(bytes, words.iter().flat_map(|word| order.map(|k| word.to_le_bytes()[k])));
    }
    let halves = x.map(|word| from_fn::<_, 2, _>(|k| (word >> (16 * k as u32)).cast::<u16>())).unpack();
    t.check(halves, words.iter().flat_map(|&word| [word as u16, (word >> 16) as u16]));
}

fn rotations_by_whole_bytes(t: &Subject) {
    let words = noise::<u64>(203, 3);
    let rotated = Array::from(words.clone()).acc().map(|x| {
        (
            [8, 24, 32, 56].map(|bits| x.rotate_left(bits)),
            [8, 16, 24].map(|bits| x.cast::<u32>().rotate_right(bits)),
        )
    });
    let expected = |&x: &u64| {
        (
            [8, 24, 32, 56].map(|bits| x.rotate_left(bits)),
            [8, 16, 24].map(|bits| (x as u32).rotate_right(bits)),
        )
    };
    t.check(rotated, words.iter().map(expected));
}

fn short_integers_divide_by_constants(t: &Subject) {
    const DIVISORS: [u16; 6] = [3, 7, 9, 255, 1000, 65535];
    let numbers = Vec::from_iter((0..=u16::MAX).rev().step_by(if t.config.is_tiny { 257 } else { 1 }));
    let x = Array::from(numbers.clone()).acc();
    t.check(x.map(|x| DIVISORS.map(|d| x / d)), numbers.iter().map(|x| DIVISORS.map(|d| x / d)));
    t.check(x.map(|x| x.cast::<i16>() % 9), numbers.iter().map(|&x| x as i16 % 9));
}
