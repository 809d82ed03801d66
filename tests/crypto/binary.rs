//! Carry-less products, and the field of GHASH.

use accfuse::prelude::*;
use accfuse::{Integer, Word96, Word160};
use accfuse_crypto::Gf128;
use accfuse_tests::{Subject, conform, noise};
use bytemuck::{bytes_of, pod_read_unaligned};

conform!(long on [gpu]: carryless_products);
conform!(long on [gpu gpu_tiny]: carryless_products_of_many_words, ghash);

/// Each bit of a product is the parity of the pairs of set bits whose places add up to its own.
fn check<T: Integer>(t: &Subject) {
    let (size, bits) = (size_of::<T>(), 8 * size_of::<T>());
    let factors = |seed| {
        Vec::from_iter(
            [vec![255; size], noise(34 * size, seed)].concat().chunks(size).map(pod_read_unaligned::<T>),
        )
    };
    let (x, y) = (factors(1), factors(2));
    let set = |x: &T| Vec::from_iter((0..bits).filter(|k| bytes_of(x)[k / 8] >> (k % 8) & 1 == 1));
    let product = |(x, y): (&T, &T)| {
        let mut bytes = vec![0u8; 2 * size];
        for place in set(x).into_iter().flat_map(|i| set(y).into_iter().map(move |j| i + j)) {
            bytes[place / 8] ^= 1 << (place % 8);
        }
        (pod_read_unaligned(&bytes[..size]), pod_read_unaligned(&bytes[size..]))
    };
    let expected: Vec<(T::Unsigned, T::Unsigned)> = x.iter().zip(&y).map(product).collect();
    t.check(
        Array::from(x).acc().zip_with(&Array::from(y).acc(), |x, y| x.widening_carryless_mul(y)),
        expected,
    );
}

fn carryless_products(t: &Subject) {
    check::<i8>(t);
    check::<i32>(t);
    check::<u64>(t);
}

fn carryless_products_of_many_words(t: &Subject) {
    check::<i128>(t);
    check::<Word96>(t);
    check::<Word160>(t);
}

fn ghash(t: &Subject) {
    // The second test case of McGrew and Viega's specification of GCM: its key, its two blocks and their hash.
    let [key, text, lengths, hash] = [
        0x66e94bd4ef8a2c3b884cfa59ca342b2e,
        0x0388dace60b6a392f328c2b971b2fe78,
        128,
        0xf38cbb1ad69223dcc3457ae5b6b0f885,
    ]
    .map(|block: u128| Gf128(block.reverse_bits()));
    assert_eq!((text * key + lengths) * key, hash);
    let blocks = Array::from(vec![text, lengths]).acc();
    t.check(blocks.fold(Gf128(0), |sum, block| (sum + block) * constant(key)), [hash]);

    let words = noise::<u8>(16 * 40, 3);
    let x = Vec::from_iter(words.chunks(16).map(|bytes| Gf128(pod_read_unaligned(bytes))));
    let results = Array::from(x.clone()).acc().map(|x| (x * x * constant(key), x * x.inv()));
    t.check(results, x.iter().map(|&x| (x * x * key, Gf128(1))));
}
