//! The operands of each kind of operation.

use num_bigint::BigInt;
use num_traits::Zero;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::branches::rare_divisions;
use super::kernel::Operands;
use super::range::{Range, natural, power};

fn wrapped(range: Range, pairs: impl IntoIterator<Item = [BigInt; 2]>) -> Vec<Operands> {
    pairs.into_iter().map(|[a, b]| [range.wrap(&a), range.wrap(&b), BigInt::ZERO]).collect()
}

fn product(lefts: &[BigInt], rights: &[BigInt]) -> Vec<[BigInt; 2]> {
    lefts.iter().flat_map(|a| rights.iter().map(|b| [a.clone(), b.clone()])).collect()
}

/// Every pair of edges, random pairs, pairs that differ in one bit, and pairs whose sum, difference
/// or product is on either side of a limit.
pub fn pairs(range: Range) -> Vec<Operands> {
    let (rng, edges) = (&mut range.rng(), range.edges());
    let mut pairs = product(&edges, &edges);
    for _ in 0..40 {
        let (a, past) = (range.random(rng), rng.random_range(-1..=1));
        let limit = [range.min(), range.max()].choose(rng).unwrap().clone();
        let factor = limit.checked_div(&a).unwrap_or_default();
        let flipped = &a ^ power(rng.random_range(0..range.bits));
        let partners = [range.random(rng), flipped, &limit - &a + past, &a - &limit + past, factor + past];
        pairs.extend(partners.map(|b| [a.clone(), b]));
    }
    wrapped(range, pairs)
}

/// Amounts on both sides of zero, of the ends of limbs and of the width.
pub fn edge_amounts(range: Range) -> Vec<BigInt> {
    let w = range.bits as i32;
    let amounts = [0, 1, -1, 32, -32, 33, 64, -65, w / 2 + 5, w - 1, 1 - w, w, -w, w + 1, i32::MIN, i32::MAX];
    amounts.map(|amount| range.wrap(&amount.into())).into()
}

/// Edge values by edge amounts, and random ones by up to 600 amounts from all over the width.
pub fn shifts(range: Range) -> Vec<Operands> {
    let (rng, reach) = (&mut range.rng(), range.bits as i32 + 2);
    let mut pairs = product(&range.edges(), &edge_amounts(range));
    let amounts = (-reach..=reach).step_by((range.bits as usize / 300) | 1).chain([1 << 16, (1 << 16) + 1]);
    pairs.extend(amounts.map(|amount| [natural(range.bits, rng), amount.into()]));
    wrapped(range, pairs)
}

pub fn divisions(range: Range) -> Vec<Operands> {
    let mut operands = pairs(range);
    operands.retain(|[_, d, _]| !d.is_zero());
    operands.extend(wrapped(range, rare_divisions(range, 8)));
    operands
}

/// Some divisors of each length and kind, and dividends that are hard for them.
pub fn fixed_divisions(range: Range) -> (Vec<BigInt>, Vec<Operands>) {
    let rare = rare_divisions(range, 1);
    let simple =
        [10.into(), (-1).into(), power(range.bits - 1), power(range.bits / 2 + 1), 1.into(), (-7).into()];
    let mut divisors = Vec::from_iter(simple.iter().map(|d| range.wrap(d)));
    let mut dividends = range.samples(20);
    for [n, d] in rare {
        dividends.push(n);
        divisors.push(d);
    }
    for d in &divisors {
        let multiple = range.max() / d * d;
        dividends.extend([&multiple - 1, -&multiple, multiple]);
    }
    (divisors, wrapped(range, product(&dividends, &[BigInt::ZERO])))
}

/// Bases whose powers overflow at about the exponent, or at once.
pub fn powers(range: Range) -> Vec<Operands> {
    let rng = &mut range.rng();
    let exponents = [0, 1, 2, 3, range.value_bits() - 1, range.value_bits(), range.bits, u32::MAX];
    let mut pairs = product(&range.edges()[..8], &exponents.map(BigInt::from));
    for _ in 0..30 {
        let exponent = rng.random_range(2..12);
        let root = range.max().nth_root(exponent) + rng.random_range(0..2);
        pairs.extend([range.either_sign(root, rng), range.random(rng)].map(|base| [base, exponent.into()]));
    }
    wrapped(range, pairs)
}

/// Moduli of every length and sign, none of them 0.
pub fn moduli(range: Range) -> Vec<BigInt> {
    let mut moduli = range.samples(12);
    moduli.retain(|modulus| !modulus.is_zero());
    moduli
}

/// Operands for each of the [`moduli`], of which the second has at most `second_bits`.
pub fn modular(range: Range, second_bits: u32) -> Vec<Operands> {
    let (rng, edges) = (&mut range.rng(), range.edges());
    let mut operands = Vec::new();
    for modulus in moduli(range) {
        let firsts = [&modulus - 1, modulus.clone(), edges.choose(rng).unwrap().clone(), range.random(rng)];
        let longest = [power(second_bits) - 1, natural(second_bits, rng)];
        let seconds = [rng.random_range(0..4).into(), longest.choose(rng).unwrap().clone()];
        let triples = product(&firsts, &seconds).into_iter().map(|[a, b]| [a, b, modulus.clone()]);
        operands.extend(triples.map(|triple| triple.map(|x| range.wrap(&x))));
    }
    operands
}
