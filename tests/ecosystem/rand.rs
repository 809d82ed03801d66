//! The distributions. Each count is binomial, and must lie within five standard deviations of its mean.

use accfuse::{BabyBear4, FieldParameters, Fp, Int96, Word96, prelude::*};
use rand::RngExt;
use rand::distr::uniform::Error::EmptyRange;
use rand::distr::{Distribution, StandardUniform, Uniform};
use rand::rngs::SmallRng;

use crate::support::{Mersenne89Parameters, rng};

const DRAWS: usize = 6000;

#[track_caller]
fn assert_even(bins: usize, mut draw: impl FnMut(&mut SmallRng) -> usize) {
    let (mut counts, mut rng, share) = (vec![0.0; bins], rng(), 1.0 / bins as f64);
    (0..DRAWS).for_each(|_| counts[draw(&mut rng)] += 1.0);
    let mean = DRAWS as f64 * share;
    assert!(
        counts.iter().all(|count| (count - mean).abs() < 5.0 * (mean * (1.0 - share)).sqrt()),
        "{counts:?}"
    );
}

#[test]
fn every_bit_is_as_often_set_as_not() {
    for bit in 0..96 {
        assert_even(2, |rng| usize::from(rng.random::<Word96>() << bit > Word96::MAX >> 1));
        assert_even(2, |rng| usize::from((rng.random::<Int96>() << bit).is_negative()));
    }
}

#[test]
fn short_ranges_reach_both_ends_and_no_further() {
    let least = (Word256::ONE << 128) - Word256::from(2);
    assert_even(5, |rng| {
        (rng.random_range::<Word256, _>(least..least + Word256::from(5)) - least).try_into().unwrap()
    });
    let (least, most) = (Int256::from(-3), Int256::from(3));
    assert_even(7, |rng| (rng.random_range(least..=most) - least).try_into().unwrap());
    assert_eq!(rng().random_range(Int256::MIN..=Int256::MIN), Int256::MIN);
    assert_eq!(rng().random_range(Word256::MAX..=Word256::MAX), Word256::MAX);
}

/// A remainder would put half of the draws in the first third of this range.
#[test]
fn long_ranges_have_no_bias() {
    let range = Uniform::new(Word256::ZERO, Word256::from(3) << 254).unwrap();
    assert_even(3, |rng| (range.sample(rng) >> 254).try_into().unwrap());
    assert_even(4, |rng| (range.sample(rng) % Word256::from(4)).try_into().unwrap());
    let whole = Uniform::new_inclusive(Int96::MIN, Int96::MAX).unwrap();
    assert_even(4, |rng| (whole.sample(rng).cast_unsigned() >> 94).try_into().unwrap());
}

#[test]
fn an_empty_range_is_an_error() {
    assert_eq!(Uniform::new(Word256::ZERO, Word256::ZERO), Err(EmptyRange));
    assert_eq!(Uniform::new(Int256::ONE, Int256::ONE), Err(EmptyRange));
    assert_eq!(Uniform::new(Int256::ZERO, Int256::MIN), Err(EmptyRange));
    assert_eq!(Uniform::new_inclusive(Int256::ONE, -Int256::ONE), Err(EmptyRange));
}

fn check_field<P: FieldParameters>() {
    let modulus: f64 = Fp::<P>::MODULUS.to_string().parse().unwrap();
    assert_even(5, |rng| {
        let element: Fp<P> = StandardUniform.sample(rng);
        assert!(bytemuck::cast::<_, P::Word>(element) < Fp::<P>::MODULUS);
        (5.0 * element.to_string().parse::<f64>().unwrap() / modulus) as usize
    });
}

#[test]
fn field_elements_are_reduced_and_even() {
    enum Five {}
    impl FieldParameters for Five {
        type Word = u32;
        const MODULUS: &str = "5";
        const GENERATOR: u64 = 2;
    }
    check_field::<Five>();
    check_field::<accfuse::parameters::BabyBear>();
    check_field::<accfuse::parameters::Goldilocks>();
    check_field::<Mersenne89Parameters>();
    check_field::<accfuse::parameters::Bn254Fr>();
}

#[test]
fn coefficients_are_independent() {
    let parities =
        |x: BabyBear4| x.coefficients().iter().fold(0, |bits, c| 2 * bits + c.to_integer() as usize % 2);
    assert_even(16, |rng| parities(rng.random()));
}
