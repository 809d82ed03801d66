//! Factors a length into passes, and those into stages.
//!
//! A pass is a trip through memory, so its tile must fit the cache or a workgroup's memory. A stage is a trip
//! through that tile, so its butterfly must fit the registers.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::Request;
use crate::arithmetic::Arithmetic;
use crate::target::{Gpu, Isa, Target};

/// The greatest prime that has a butterfly. The work of one grows with its square.
const GREATEST_PRIME: u64 = 13;

/// With tiles no larger, several workgroups share a GPU's core, and one computes while another loads.
const TILE_BYTES: u64 = 32 << 10;

/// The least that a GPU moves to or from its memory, and what it moves best.
const SECTOR_BYTES: u64 = 32;
const LINE_BYTES: u64 = 128;

/// The prime factors of a number, least first. The last may be any number that has no butterfly.
pub fn prime_factors(mut number: u64) -> Vec<u64> {
    let mut factors = Vec::new();
    for prime in 2..=GREATEST_PRIME {
        while number > 1 && number.is_multiple_of(prime) {
            factors.push(prime);
            number /= prime;
        }
    }
    factors.extend((number > 1).then_some(number));
    factors
}

/// Whether each prime factor has a butterfly.
pub fn is_smooth(len: u64) -> bool {
    len.is_power_of_two() || prime_factors(len).last().is_none_or(|&prime| prime <= GREATEST_PRIME)
}

/// How a transform of one length runs.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    /// The columns that run side by side in each pass. On a CPU they are the same in all.
    pub lanes: Vec<u64>,
    /// The radices of the stages of each pass. A single pass has whole rows of the batch for columns.
    pub passes: Vec<Vec<u64>>,
}

/// Splits factors into `count` groups with similar products: each, greatest first, joins the least group.
fn deal(factors: &[u64], count: usize) -> Vec<Vec<u64>> {
    let (mut groups, mut factors) = (vec![Vec::new(); count], factors.to_vec());
    factors.sort_unstable();
    for factor in factors.into_iter().rev() {
        groups
            .iter_mut()
            .min_by_key(|group| group.iter().product::<u64>())
            .expect("there is a group")
            .push(factor);
    }
    groups
}

/// The fewest radices of at most `most`, or prime, whose product is `len`.
fn stages(len: u64, most: u64) -> Vec<u64> {
    let primes = prime_factors(len);
    let fits = |group: &Vec<u64>| group.len() < 2 || group.iter().product::<u64>() <= most;
    let groups = (1..).map(|count| deal(&primes, count)).find(|groups| groups.iter().all(fits));
    let mut radices: Vec<u64> = groups.into_iter().flatten().map(|group| group.iter().product()).collect();
    // The first stage has no twiddles, so it is to be the greatest.
    radices.sort_unstable_by(|a, b| b.cmp(a));
    radices
}

impl Layout {
    /// The layout of a smooth length, for each of so many `transforms` in a chain.
    pub fn new(
        len: u64,
        transforms: usize,
        arithmetic: &dyn Arithmetic,
        request: &Request,
        target: &Target,
    ) -> Self {
        let (word, words) = arithmetic.words();
        let (bytes, isa) = (u64::from(word.bytes()) * words as u64, target.isa());
        if let Some(gpu) = target.gpu() {
            return Self::for_gpu(len, bytes, request.is_batch, gpu);
        }
        // A butterfly's terms are to fit the registers, and its code the compiler's time.
        let most_radix = match words {
            1 if isa >= Isa::Avx2 && arithmetic.has_cheap_roots() => 32,
            1 if isa >= Isa::Avx512 || isa == Isa::Neon && bytes == 4 => 16,
            1 | 2 => 8,
            _ if bytes <= 80 => 4,
            _ => 2,
        };
        let lanes: u64 = if arithmetic.is_for_vectors(isa) {
            // NEON multiplies words that it has packed from two registers.
            (isa.vector_bytes() / word.bytes())
                .max(if isa == Isa::Neon && word.is_int() { 4 } else { 1 })
                .into()
        } else {
            1
        };
        if let Some(columns) = request.side_by_side {
            let (lanes, most_len) = (lanes.min(columns), (target.cache_bytes / bytes / columns).max(2));
            let passes = if len <= most_len {
                vec![stages(len, most_radix)]
            } else {
                passes(len, most_radix, 2..=most_len)
            };
            return Self { lanes: vec![lanes; passes.len()], passes };
        }
        let passes =
            match transforms == 1 && (len < (lanes * lanes / 2).max(16) || prime_factors(len).len() < 2) {
                true => vec![stages(len, most_radix)],
                false => passes(len, most_radix, lanes.max(2)..=target.cache_bytes / bytes / lanes),
            };
        Self { lanes: vec![lanes; passes.len()], passes }
    }

    /// A large batch is bound by memory, so it takes the fewest passes and stages. A small one takes as long
    /// as its slowest invocation, so it uses small radices and many invocations.
    fn for_gpu(len: u64, bytes: u64, is_batch: bool, gpu: &Gpu) -> Self {
        let tile_len = u64::from(gpu.shared_bytes).min(TILE_BYTES) / bytes;
        let (most_radix, invocations, most_len) = match is_batch {
            true => ((128 / bytes).clamp(2, 16), 256, tile_len),
            false => ((32 / bytes).clamp(2, 4), 64, tile_len.min(1024)),
        };
        let invocations = u64::from(gpu.workgroup_size).min(invocations);
        // A stage that touches the array needs a few butterflies to a row, for its accesses to merge.
        let (passes, wanted_lanes) = match len <= most_len || prime_factors(len).len() < 2 {
            true => (vec![stages(len, most_radix.min(len.isqrt().next_power_of_two().max(4)))], 1),
            false => {
                let lanes = (SECTOR_BYTES / bytes).min(tile_len / 16).max(1);
                let wanted = if is_batch { LINE_BYTES / bytes } else { lanes };
                (passes(len, most_radix, 2..=most_len.min(tile_len / lanes)), wanted)
            }
        };
        let lanes = |radices: &Vec<u64>| {
            let own = radices.iter().product::<u64>();
            let most = if own < len { (tile_len / own).min(len / own) } else { tile_len / own };
            1 << (invocations * radices[0] / own).max(wanted_lanes).min(most).max(1).ilog2()
        };
        Self { lanes: passes.iter().map(lanes).collect(), passes }
    }
}

/// The fewest passes, from two on, whose lengths are at most the end of `lens`.
fn passes(len: u64, most_radix: u64, lens: RangeInclusive<u64>) -> Vec<Vec<u64>> {
    let (primes, radices) = (prime_factors(len), stages(len, most_radix));
    let product = |group: &Vec<u64>| group.iter().product::<u64>();
    let passes = |count: usize| {
        // Whole stages are dealt out if that fills the lanes, since it takes the fewest twiddles.
        let whole = deal(&radices, count);
        if whole.iter().all(|pass| lens.contains(&product(pass))) {
            return Some(whole);
        }
        let groups = deal(&primes, count);
        let fits = groups.iter().all(|group| product(group) <= *lens.end() || group.len() == 1);
        fits.then(|| groups.iter().map(|group| stages(product(group), most_radix)).collect())
    };
    (2..).find_map(passes).expect("a pass for each prime fits")
}
