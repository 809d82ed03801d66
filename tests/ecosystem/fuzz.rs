//! Seeded garbage for the parsers of numbers and for deserialisation.

use std::fmt::Display;

use accfuse::{BabyBear4, ErrorKind, Int96, Word96, prelude::*};
use accfuse_tests::scaled;
use num_bigint::BigInt as Unbounded;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::stored::{Archive, JSON, JSON_1, POSTCARD, POSTCARD_1, to_cbor};

/// Overwrites, inserts, removes or repeats a few bytes.
pub fn mutated(original: &[u8], alphabet: &[u8], rng: &mut SmallRng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..rng.random_range(0..4) {
        let start = rng.random_range(0..=bytes.len());
        let end = bytes.len().min(start + rng.random_range(0..3));
        let added = match rng.random_range(0..8) {
            0 => bytes[start..end].repeat(rng.random_range(0..40)),
            1 => vec![rng.random()],
            _ => Vec::from_iter(alphabet.choose(rng).copied().filter(|_| rng.random_bool(0.8))),
        };
        bytes.splice(start..end, added);
    }
    bytes
}

/// The definition: white space, a sign, the prefix of the base, and digits with underscores among
/// them. Without a radix the prefix gives it. It also tells whether there is a prefix and no minus.
fn number(text: &str, radix: Option<u32>) -> Option<(Unbounded, bool)> {
    let text = text.trim().to_ascii_lowercase();
    let (negated, unsigned) = (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(&text));
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter();
    let prefixed = prefixes
        .filter(|&(_, base)| radix.is_none_or(|radix| radix == base))
        .find_map(|(prefix, base)| Some((unsigned.strip_prefix(prefix)?, base)));
    let (digits, radix) = prefixed.unwrap_or((unsigned, radix.unwrap_or(10)));
    let digits = digits.replace('_', "");
    let size = digits
        .chars()
        .try_fold(Unbounded::ZERO, |high, digit| Some(high * radix + digit.to_digit(radix)?))?;
    let is_well_formed = !digits.is_empty() && !unsigned.starts_with('_');
    is_well_formed.then(|| (if negated { -size } else { size }, prefixed.is_some() && !negated))
}

/// With no radixes it is a field's parser, in which a negative number counts down from the modulus.
fn check_parser<T: Display>(
    [least, most]: [T; 2],
    radixes: &[u32],
    parse: impl Fn(&str, u32) -> accfuse::Result<T>,
) {
    let [least, most] = [least, most].map(|end| end.to_string().parse::<Unbounded>().unwrap());
    let (rng, mut outcomes) = (&mut SmallRng::seed_from_u64(1), [0; 3]);
    for _ in 0..scaled(2_000, 500_000) {
        let (radix, &edge) = (radixes.choose(rng).copied(), [&least, &most].choose(rng).unwrap());
        let near = (edge << 1u32 >> *[0, 1, 1, 1, 2, 70u32].choose(rng).unwrap()) + rng.random_range(-2..3);
        let written = match (radix, rng.random_range(0..3)) {
            (None | Some(16), 0) => format!("{near:#x}"),
            (None | Some(2), 1) => format!("{near:#b}"),
            _ => Unbounded::to_str_radix(&near, radix.unwrap_or(10)),
        };
        let bytes = mutated(written.as_bytes(), b"0000199aFzZ+-_ .xo", rng);
        let (text, count) = (String::from_utf8_lossy(&bytes), &most - &least + 1);
        let value = number(&text, radix).map(|(value, is_bit_pattern)| match radix {
            None if value < least && -&value <= most => value + &count,
            Some(_) if is_bit_pattern && value > most && value < count => value - &count,
            _ => value,
        });
        let (expected, class) = match value {
            None => (Err(ErrorKind::InvalidNumber), 0),
            Some(value) if value < least || value > most => (Err(ErrorKind::OutOfRange), 1),
            Some(value) => (Ok(value.to_string()), 2),
        };
        outcomes[class] += 1;
        let actual =
            parse(&text, radix.unwrap_or(10)).map(|value| value.to_string()).map_err(|error| error.kind());
        assert_eq!(actual, expected, "{text:?} in base {radix:?}");
    }
    assert!(outcomes.iter().all(|&count| count > 50), "{outcomes:?}");
}

#[test]
fn parsers_follow_the_definition() {
    let radixes = Vec::from_iter((2..=36).chain([2, 16].repeat(10)));
    check_parser([BigWord::<1>::MIN, BigWord::MAX], &radixes, BigWord::from_str_radix);
    check_parser([BigInt::<1>::MIN, BigInt::MAX], &radixes, BigInt::from_str_radix);
    check_parser([Word96::MIN, Word96::MAX], &radixes, Word96::from_str_radix);
    check_parser([Int96::MIN, Int96::MAX], &radixes, Int96::from_str_radix);
    check_parser([Int256::MIN, Int256::MAX], &radixes, Int256::from_str_radix);
    check_parser([BabyBear::ZERO, -BabyBear::ONE], &[], |text, _| text.parse());
    check_parser([Goldilocks::ZERO, -Goldilocks::ONE], &[], |text, _| text.parse());
    check_parser([Stark252::ZERO, -Stark252::ONE], &[], |text, _| text.parse());
}

#[test]
fn an_extension_that_parses_prints_back() {
    let (rng, original) =
        (&mut SmallRng::seed_from_u64(1), BabyBear4::new([0, 7, 2013265920, 1].map(BabyBear::new)));
    for _ in 0..scaled(2_000, 500_000) {
        let bytes = mutated(original.to_string().as_bytes(), b"019[](), +-x", rng);
        if let Ok(element) = String::from_utf8_lossy(&bytes).parse::<BabyBear4>() {
            assert_eq!(element.to_string().parse::<BabyBear4>().unwrap(), element);
        }
    }
}

/// Damaged data may still be valid. Then it must be stable, and in any case it takes little memory.
#[test]
fn damaged_data_is_refused_or_whole() {
    let cbor = to_cbor(&serde_json::from_str::<Archive>(JSON).unwrap());
    type Open = fn(&[u8]) -> Option<Archive>;
    let formats: [(&[u8], &[u8], Open); 5] = [
        (JSON_1.as_bytes(), b"0129-e.,\"[]{}", |bytes| serde_json::from_slice(bytes).ok()),
        (POSTCARD_1, &[0, 1, 2, 0x7f, 0x80, 0xff], |bytes| postcard::from_bytes(bytes).ok()),
        (JSON.as_bytes(), b"0129-e.,\"[]{}", |bytes| serde_json::from_slice(bytes).ok()),
        (POSTCARD, &[0, 1, 2, 0x7f, 0x80, 0xff], |bytes| postcard::from_bytes(bytes).ok()),
        (&cbor, &[0, 1, 0x1b, 0x5b, 0x7b, 0x9b, 0x9f, 0xbf, 0xff], |bytes| ciborium::from_reader(bytes).ok()),
    ];
    for (original, alphabet, open) in formats {
        let (rng, mut refused) = (&mut SmallRng::seed_from_u64(1), 0);
        for _ in 0..scaled(1_000, 300_000) {
            let (bytes, mut opened) = (mutated(original, alphabet, rng), None);
            let used = allocation_counter::measure(|| opened = open(&bytes));
            assert!(used.bytes_max < 1 << 16, "{bytes:?} took {} bytes", used.bytes_max);
            refused += usize::from(opened.is_none());
            if let Some(written) = opened.map(|archive| postcard::to_stdvec(&archive).unwrap()) {
                assert_eq!(
                    postcard::to_stdvec(&postcard::from_bytes::<Archive>(&written).unwrap()).unwrap(),
                    written
                );
            }
        }
        assert!(refused > 100);
    }
}
