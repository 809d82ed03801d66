//! Factors a length into passes, and those into stages.

use crate::arithmetic::Arithmetic;
use crate::target::{Isa, Target};

/// The greatest prime that has a butterfly. The work of one grows with its square.
const GREATEST_PRIME: u64 = 13;

/// The prime factors of a number, least first. The last may be any number that has no butterfly.
pub fn prime_factors(mut number: u64) -> Vec<u64> {
    let mut factors = Vec::new();
    for prime in 2..=GREATEST_PRIME {
        while number.is_multiple_of(prime) {
            factors.push(prime);
            number /= prime;
        }
    }
    factors.extend((number > 1).then_some(number));
    factors
}

/// Whether each prime factor has a butterfly.
pub fn is_smooth(len: u64) -> bool {
    prime_factors(len).last().is_none_or(|&prime| prime <= GREATEST_PRIME)
}

/// How a transform of one length runs.
pub struct Layout {
    /// The columns that run side by side.
    pub lanes: u64,
    /// The radices of the stages of each pass. A single pass has whole rows of the batch for columns.
    pub passes: Vec<Vec<u64>>,
}

/// Deals factors out, greatest first, so that the products of `count` groups come out alike.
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
    /// The layout of a smooth length, in `least_passes` or more.
    pub fn new(len: u64, least_passes: usize, arithmetic: &dyn Arithmetic, target: &Target) -> Self {
        let (word, words) = arithmetic.words();
        let (bytes, isa) = (u64::from(word.bytes()) * words as u64, target.isa());
        // A butterfly's terms are to fit the registers, and its code the compiler's time.
        let most_radix = match words {
            1 if isa >= Isa::Avx2 && arithmetic.has_cheap_roots() => 32,
            1 if isa >= Isa::Avx512 => 16,
            1 | 2 => 8,
            _ if bytes <= 80 => 4,
            _ => 2,
        };
        let radices = stages(len, most_radix);
        let (lanes, most_len) = match target.gpu() {
            Some(gpu) => {
                let elements = u64::from(gpu.shared_bytes).min(32 << 10) / bytes;
                if len <= elements && least_passes == 1 {
                    return Self {
                        lanes: 1 << (elements.min(2048) / len).max(1).ilog2(),
                        passes: vec![radices],
                    };
                }
                let lanes = 1 << (64 / bytes).clamp(4, 16).min(elements / 16).max(1).ilog2();
                (lanes, elements / lanes)
            }
            None => {
                let lanes = if arithmetic.is_for_vectors(isa) {
                    (isa.vector_bytes() / word.bytes()).max(1).into()
                } else {
                    1
                };
                (lanes, target.cache_bytes / bytes / lanes)
            }
        };
        let primes = prime_factors(len);
        if least_passes == 1
            && (len < (lanes * lanes / 2).max(16) && target.gpu().is_none() || primes.len() < 2)
        {
            return Self { lanes, passes: vec![radices] };
        }
        let product = |group: &Vec<u64>| group.iter().product::<u64>();
        let passes = |count: usize| {
            // Whole stages are dealt out if that fills the lanes, since it takes the fewest twiddles.
            let whole = deal(&radices, count);
            if whole.iter().all(|pass| (lanes.max(2)..=most_len).contains(&product(pass))) {
                return Some(whole);
            }
            let groups = deal(&primes, count);
            let fits = groups.iter().all(|group| product(group) <= most_len || group.len() == 1);
            fits.then(|| groups.iter().map(|group| stages(product(group), most_radix)).collect())
        };
        Self { lanes, passes: (2..).find_map(passes).expect("a pass for each prime fits") }
    }
}
