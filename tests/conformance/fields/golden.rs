//! Golden tests in the manner of RISC Zero's: seeded arrays of `BabyBear` and its quartic extension,
//! compared element by element with plain `u64` arithmetic.

use std::array::from_fn;

use accfuse::prelude::*;
use accfuse::{Field, RiscZeroBabyBear4};
use accfuse_tests::{Subject, conform, scaled};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

conform!(base_field, quartic_extension);

const P: u64 = 15 << 27 | 1;
/// `x⁴`.
const W: u64 = P - 11;

/// An element as its `D` coefficients.
trait Golden<const D: usize>: Field {
    fn from_numbers(numbers: [u64; D]) -> Self;
    fn numbers(self) -> [u64; D];
}

impl Golden<1> for BabyBear {
    fn from_numbers([number]: [u64; 1]) -> Self {
        Self::new(number)
    }

    fn numbers(self) -> [u64; 1] {
        [self.to_integer().into()]
    }
}

impl Golden<4> for RiscZeroBabyBear4 {
    fn from_numbers(numbers: [u64; 4]) -> Self {
        Self::new(numbers.map(BabyBear::new))
    }

    fn numbers(self) -> [u64; 4] {
        self.coefficients().map(|coefficient| coefficient.to_integer().into())
    }
}

fn counts(t: &Subject) -> Vec<usize> {
    let long = scaled(None, (!t.is_interpreter() && !t.config.is_tiny).then_some(20 << 20));
    [1, 9, 15, 17, 1001, 1025].into_iter().chain(long).filter(|_| t.executes()).collect()
}

fn random<F: Golden<D>, const D: usize>(count: usize, seed: u64) -> (Vec<[u64; D]>, Vec<F>) {
    let mut rng = SmallRng::seed_from_u64(seed);
    let numbers = Vec::from_iter((0..count).map(|_| from_fn(|_| rng.random_range(0..P))));
    let elements = numbers.iter().copied().map(F::from_numbers).collect();
    (numbers, elements)
}

fn compare<F: Golden<D>, const D: usize>(
    actual: Array<F>,
    count: usize,
    expected: &dyn Fn(usize) -> [u64; D],
) {
    assert_eq!(actual.len(), count);
    for (k, element) in actual.as_slice().unwrap().iter().enumerate() {
        assert_eq!(element.numbers(), expected(k), "element {k} of {count}");
    }
}

fn unary<F: Golden<D>, const D: usize>(
    t: &Subject,
    traced: fn(Exp<F>) -> Exp<F>,
    host: fn([u64; D]) -> [u64; D],
) {
    let compiled = t.compile(|xs: Acc<F>| xs.map(traced));
    for count in counts(t) {
        let (numbers, xs) = random::<F, D>(count, 1);
        compare(compiled.call(&xs).unwrap(), count, &|k| host(numbers[k]));
    }
}

fn binary<F: Golden<D>, const D: usize>(
    t: &Subject,
    traced: fn(Exp<F>, Exp<F>) -> Exp<F>,
    host: fn([u64; D], [u64; D]) -> [u64; D],
) {
    let compiled = t.compile(|(xs, ys): (Acc<F>, Acc<F>)| xs.zip_with(&ys, traced));
    for count in counts(t) {
        let ((lefts, xs), (rights, ys)) = (random::<F, D>(count, 2), random::<F, D>(count, 3));
        compare(compiled.call((&xs, &ys)).unwrap(), count, &|k| host(lefts[k], rights[k]));
    }
}

fn product<const D: usize>(a: [u64; D], b: [u64; D]) -> [u64; D] {
    let term = |k: usize, j: usize| a[j] * b[(k + D - j) % D] % P * if j > k { W } else { 1 } % P;
    from_fn(|k| (0..D).map(|j| term(k, j)).sum::<u64>() % P)
}

const fn power(base: u64, exponent: u64) -> u64 {
    match exponent {
        0 => 1,
        _ => power(base * base % P, exponent / 2) * if exponent % 2 == 1 { base } else { 1 } % P,
    }
}

/// By Frobenius: raising to the power `P` multiplies `x` by a fourth root of unity.
fn inverse<const D: usize>(a: [u64; D]) -> [u64; D] {
    const ROOT: u64 = power(W, P / 4);
    let conjugate = |turns: usize| from_fn(|k| a[k] * power(ROOT, (turns * k % 4) as u64) % P);
    let cofactor = (1..D).map(conjugate).fold(from_fn(|k| (k == 0).into()), product);
    let factor = power(product(a, cofactor)[0], P - 2);
    cofactor.map(|coefficient| coefficient * factor % P)
}

fn operations<F: Golden<D>, const D: usize>(t: &Subject) {
    binary::<F, D>(t, |a, b| a + b, |a, b| from_fn(|k| (a[k] + b[k]) % P));
    binary::<F, D>(t, |a, b| a - b, |a, b| from_fn(|k| (a[k] + P - b[k]) % P));
    binary::<F, D>(t, |a, b| a * b, product);
    unary::<F, D>(t, |a| -a, |a| a.map(|coefficient| (P - coefficient) % P));
    unary::<F, D>(t, Exp::inv, inverse);
}

fn base_field(t: &Subject) {
    operations::<BabyBear, 1>(t);
}

fn quartic_extension(t: &Subject) {
    operations::<RiscZeroBabyBear4, 4>(t);
}
