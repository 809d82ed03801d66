//! Philox, and the arrays that are drawn from it.

use std::array::from_fn;
use std::f64::consts::{SQRT_2, TAU};

use accfuse::prelude::*;
use accfuse::{ErrorKind, Int160, f16, philox4x32, random, random_normal};
use accfuse_tests::{Subject, assert_same, conform};

conform!(philox_gives_the_known_answers, integers_follow_the_stream, floats_follow_the_stream);
conform!(seeds_and_shapes_are_run_time_values, normal_floats_are_normal);
conform!(blocks_are_shared_from_any_start, other_work_is_shared_by_neighbours);

const SEED: u64 = 0x0123_4567_89ab_cdef;
const LEN: usize = 1031;

/// The counters, keys and results for Philox4x32-10 in Random123's `kat_vectors`.
const KNOWN_ANSWERS: [([u32; 4], [u32; 2], [u32; 4]); 3] = [
    ([0; 4], [0; 2], [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
    ([!0; 4], [!0; 2], [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
    (
        [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344],
        [0xa4093822, 0x299f31d0],
        [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
    ),
];

fn host_philox(counter: [u32; 4], key: [u32; 2]) -> [u32; 4] {
    (0..10u32).fold(counter, |[a, b, c, d], round| {
        let (p, q) = (u64::from(a) * 0xD2511F53, u64::from(c) * 0xCD9E8D57);
        let k = key[0].wrapping_add(round.wrapping_mul(0x9E3779B9));
        let l = key[1].wrapping_add(round.wrapping_mul(0xBB67AE85));
        [(q >> 32) as u32 ^ b ^ k, q as u32, (p >> 32) as u32 ^ d ^ l, p as u32]
    })
}

/// The first [`LEN`] groups of `N` words in a stream.
fn groups<const N: usize>(seed: u64, stream: u32) -> impl Iterator<Item = [u32; N]> {
    let mut words =
        (0..).flat_map(move |n| host_philox([n, 0, stream, 0], [seed as u32, (seed >> 32) as u32]));
    (0..LEN).map(move |_| from_fn(|_| words.next().unwrap()))
}

fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn fraction(bits: u64, precision: i32) -> f64 {
    (bits >> (64 - precision)) as f64 / 2f64.powi(precision)
}

fn philox_gives_the_known_answers(t: &Subject) {
    for (counter, key, answer) in KNOWN_ANSWERS {
        assert_eq!(host_philox(counter, key), answer);
        t.check(tabulate((), |()| philox4x32(counter, key)), [answer]);
    }
    let cases = KNOWN_ANSWERS.repeat(23);
    let answers = Array::from(cases.clone()).acc().map(|(counter, key, _)| philox4x32(counter, key));
    t.check(answers, cases.into_iter().map(|case| case.2));
}

fn integers_follow_the_stream(t: &Subject) {
    t.check(random::<bool, _>(LEN, SEED), groups(SEED, 0).map(|[a]| a % 2 == 1));
    t.check(random::<i8, _>(LEN, SEED), groups(SEED, 0).map(|[a]| a as i8));
    t.check(random::<u32, _>(LEN, SEED), groups(SEED, 0).map(|[a]| a));
    t.check(random::<i64, _>(LEN, SEED), groups(SEED, 0).map(|[a, b]| join(a, b) as i64));
    t.check(random::<u128, _>(LEN, SEED), groups::<4>(SEED, 0).map(bytemuck::cast));
    let wide = groups::<8>(SEED, 0).map(|words| Int160::from_limbs(from_fn(|k| words[k])));
    t.check(random::<Int160, _>(LEN, SEED), wide);
    t.check(random::<[u32; 4], _>(LEN, SEED), groups(SEED, 0));
    t.check(random::<(u16, u64), _>(LEN, SEED), groups(SEED, 0).map(|[a, b, c, _]| (a as u16, join(b, c))));
    t.check(random::<[u8; 0], _>(2, SEED), [[]; 2]);
}

fn floats_follow_the_stream(t: &Subject) {
    let halves = groups(SEED, 0).map(|[a]| f16::from_f64(fraction(join(0, a << 16), 11)));
    t.check(random::<f16, _>(LEN, SEED), halves);
    t.check(random::<f32, _>(LEN, SEED), groups(SEED, 0).map(|[a]| fraction(join(0, a), 24) as f32));
    if t.has::<f64>() {
        t.check(random::<f64, _>(LEN, SEED), groups(SEED, 0).map(|[a, b]| fraction(join(a, b), 53)));
    }
}

fn seeds_and_shapes_are_run_time_values(t: &Subject) {
    let row_sums =
        t.compile(|(seed, rows): (Scalar<u64>, Scalar<usize>)| random::<u32, _>((rows, 7), seed).sum());
    if !t.is_interpreter() && !t.config.is_tiny {
        assert_eq!(row_sums.plan().kernel_count(), 1);
    }
    for (seed, rows) in [(0, 0), (1, 1), (u64::MAX, LEN)].into_iter().filter(|_| t.executes()) {
        let sums = groups::<7>(seed, 0).take(rows).map(|row| row.into_iter().fold(0, u32::wrapping_add));
        assert_same(&row_sums.call((seed, rows)).unwrap().to_vec().unwrap(), &Vec::from_iter(sums));
    }
}

/// Rows and slices begin and end inside blocks, and the longest rows take several batches.
fn blocks_are_shared_from_any_start(t: &Subject) {
    let program = t.compile(|(start, len): (Scalar<usize>, Scalar<usize>)| {
        let words = || random::<u32, _>(&start + &len * 3, SEED).drop(&start).reshape((3, &len));
        let pairs = random::<(u8, bool), _>((3, &len), SEED);
        let scanned = random::<u32, _>((3, &len), SEED + 1).scanl1(|a, b| a ^ b);
        (random::<u32, _>((3, &len), SEED + 2).sum(), words(), pairs, scanned)
    });
    for (start, len) in [(0, 0), (1, 1), (2, 17), (3, 66), (5, 1027)].into_iter().filter(|_| t.executes()) {
        let stream = |seed: u64| {
            (0..).flat_map(move |n| host_philox([n, 0, 0, 0], [seed as u32, (seed >> 32) as u32]))
        };
        let [words, scanned, summed] =
            [0, 1, 2].map(|k| Vec::from_iter(stream(SEED + k).take(6 * len + start)));
        let row = |i: usize| i * len..(i + 1) * len;
        let running = |i| {
            scanned[row(i)].iter().scan(0, |total, word| Some(*total ^ word).inspect(|&next| *total = next))
        };
        let results = program.call((start, len)).unwrap();
        assert_same(
            &results.0.to_vec().unwrap(),
            &[0, 1, 2].map(|i| summed[row(i)].iter().copied().fold(0, u32::wrapping_add)),
        );
        assert_same(&results.1.to_vec().unwrap(), &words[start..][..3 * len]);
        let pairs = words.chunks(2).take(3 * len).map(|pair| (pair[0] as u8, pair[1] % 2 == 1));
        assert_same(&results.2.to_vec().unwrap(), &Vec::from_iter(pairs));
        assert_same(&results.3.to_vec().unwrap(), &Vec::from_iter((0..3).flat_map(running)));
    }
}

/// A user's own quotients, of an index that wraps around, beside a division that can fail.
fn other_work_is_shared_by_neighbours(t: &Subject) {
    let program = t.compile(|(len, back): (Scalar<usize>, Scalar<usize>)| {
        tabulate(len, |k| {
            let x = k - &back;
            let block = |number: Exp<usize>| {
                philox4x32([number.cast::<u32>(), (number >> 32).cast(), constant(0), constant(0)], [1, 2])
            };
            let picked = (x % 2).eq(0).select::<u32>(block(x / 8)[0], block(x / 2)[1]);
            picked ^ (block(x / 4)[2] / (x % 4).cast::<u32>().max(k.lt(40).cast::<u32>()))
        })
    });
    for (len, back) in [(40usize, 0usize), (40, 23), (41, 2)].into_iter().filter(|_| t.executes()) {
        let expected = (0..len).map(|k| {
            let x = k.wrapping_sub(back);
            let block = |number: usize| host_philox([number as u32, (number >> 32) as u32, 0, 0], [1, 2]);
            (if x % 2 == 0 { block(x / 8)[0] } else { block(x / 2)[1] })
                ^ (block(x / 4)[2] / (x as u32 % 4).max(1))
        });
        assert_same(&program.call((len, back)).unwrap().to_vec().unwrap(), &Vec::from_iter(expected));
    }
    if t.executes() {
        assert_eq!(
            program.call((41usize, 0usize)).and_then(|x| x.to_vec()).unwrap_err().kind(),
            ErrorKind::DivideByZero
        );
    }
}

fn normal_floats_are_normal(t: &Subject) {
    let box_muller =
        |u: f64, v: f64| [(TAU * v).cos(), (TAU * v).sin()].map(|side| (-2.0 * (1.0 - u).ln()).sqrt() * side);
    let singles = Vec::from_iter(
        groups(SEED, 1).flat_map(|[a, b]| box_muller(fraction(join(0, a), 24), fraction(join(0, b), 24))),
    );
    for (x, expected) in
        t.elements(random_normal::<f16, _>(LEN, SEED)).unwrap_or_default().into_iter().zip(singles)
    {
        assert!((x.to_f64() - expected).abs() < 1e-5 + expected.abs() / 2000.0, "{x} is not {expected}");
    }
    if t.has::<f64>() {
        let doubles = groups(SEED, 1)
            .flat_map(|[a, b, c, d]| box_muller(fraction(join(a, b), 53), fraction(join(c, d), 53)));
        for (x, expected) in
            t.elements(random_normal::<f64, _>(LEN, SEED)).unwrap_or_default().into_iter().zip(doubles)
        {
            assert!((x - expected).abs() < 1e-13, "{x} is not {expected}");
        }
    }

    // The Kolmogorov–Smirnov test, which a normal sample fails once in a thousand.
    let Some(mut sample) = t.elements(random_normal::<f32, _>((100, 200), SEED)) else { return };
    sample.sort_by(f32::total_cmp);
    assert_eq!(sample.len(), 20_000);
    for (rank, &x) in sample.iter().enumerate() {
        let share_below = libm::erfc(-f64::from(x) / SQRT_2) / 2.0;
        assert!(
            (share_below - rank as f64 / 20_000.0).abs() < 1.95 / 20_000f64.sqrt(),
            "{x} has rank {rank}"
        );
    }
}
