//! Multi-scalar multiplication. Each point is a known multiple of the generator, so the sum is one too.

use accfuse::prelude::*;
use accfuse::{CastFrom, ErrorKind, FieldParameters, Fp};
use accfuse_crypto::{Bls12381, Bn254, Curve, Point, msm};
use accfuse_tests::{Subject, conform, noise, scaled};

conform!(long on [gpu gpu_tiny]: on_a_small_curve_where_points_often_meet, on_bn254);

/// `y² = x³ + 2·x + 2` modulo 17 has 19 points.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Toy;

macro_rules! field {
    ($name:ident, $modulus:expr, $generator:expr) => {
        struct $name;

        impl FieldParameters for $name {
            type Word = u32;
            const MODULUS: &str = $modulus;
            const GENERATOR: u64 = $generator;
        }
    };
}
field!(Seventeen, "17", 3);
field!(Nineteen, "19", 2);

impl Curve for Toy {
    type Base = Fp<Seventeen>;
    type Scalar = Nineteen;
    const A: Self::Base = Fp::new(2);
    const B: Self::Base = Fp::new(2);

    fn generator() -> [Self::Base; 2] {
        [5, 1].map(Fp::new)
    }
}

fn check<C: Curve>(t: &Subject, lens: &[usize])
where
    u32: CastFrom<<C::Scalar as FieldParameters>::Word>,
{
    let program = t.compile(|(points, scalars)| msm::<C>(&points, &scalars));
    let g = Point::<C>::generator();
    // The identity, and seven points with their opposites.
    let multiples = Vec::from_iter((0..8).map(Fp::new).flat_map(|k| [(k, g * k), (-k, -(g * k))]));
    for (&len, kind) in lens.iter().zip((0..4).cycle()).filter(|_| t.executes()) {
        let picks =
            Vec::from_iter(noise::<u8>(len, len as u64).into_iter().map(|k| multiples[usize::from(k) % 16]));
        let scalar = |(place, word): (usize, u64)| match (kind, place % 4) {
            (0, _) | (1, 0) => Fp::new(word).pow(5),
            (1, 1) => Fp::ZERO,
            (1, _) => Fp::ONE,
            (2, _) => -Fp::ONE,
            _ => Fp::new(word % 3),
        };
        let scalars = Vec::from_iter(noise::<u64>(len, 2).into_iter().enumerate().map(scalar));
        let total = picks.iter().zip(&scalars).map(|(pick, &scalar)| pick.0 * scalar).sum();
        let sum =
            program.call((Array::from_iter(picks.iter().map(|pick| pick.1)), Array::from(scalars))).unwrap();
        assert_eq!(sum.value().unwrap(), g * total, "{len} points");
    }
    if t.executes() {
        let unequal = program.call((Array::from(vec![g; 2]), Array::from(vec![Fp::ONE; 3])));
        assert_eq!(unequal.and_then(|sum| sum.value()).unwrap_err().kind(), ErrorKind::ShapeMismatch);
    }
}

fn on_a_small_curve_where_points_often_meet(t: &Subject) {
    let [long, longest] = if t.has_few_bindings() { [700, 1500] } else { [1000, 5000] };
    check::<Toy>(t, &[0, 1, 2, 3, 1, 40, 64, 300, long, longest]);
}

/// Each digit of a scalar takes a point, and seven bindings of 4 KiB hold those of only two scalars of full size.
fn on_bn254(t: &Subject) {
    check::<Bn254>(t, &if t.has_few_bindings() { [1, 8, 0, 40] } else { [5, scaled(20, 300), 3, 0] });
}

#[test]
fn many_points_take_their_windows_in_turns() {
    accfuse_tests::config::shared::cpu().test(|t| check::<Bls12381>(t, &[3000, 70_000, 9]));
}

#[test]
fn more_points_come_in_batches() {
    accfuse_tests::config::shared::cpu().test(|t| check::<Toy>(t, &[400_001, 270_000]));
}

#[test]
fn a_point_is_checked_when_it_is_made() {
    assert_eq!(Point::<Bn254>::new(Fp::ZERO, Fp::ZERO).unwrap_err().kind(), ErrorKind::OutOfRange);
    assert!(Point::<Bls12381>::generator().is_in_subgroup());
    // A tangent there is level and meets the curve three times, so the point has the order 3.
    assert!(!Point::<Bls12381>::new(Fp::ZERO, Fp::new(2)).unwrap().is_in_subgroup());
    let multiples = Vec::from_iter((1..19).map(|k| Point::<Toy>::generator() * Fp::new(k)));
    assert_eq!(multiples[1].coordinates(), Some([6, 3].map(Fp::new)));
    assert!(multiples.iter().all(|p| p.coordinates().is_some_and(|[x, y]| Point::<Toy>::new(x, y).is_ok())));
}
