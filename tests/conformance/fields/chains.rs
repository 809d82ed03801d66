//! Long expressions, whose intermediate results are never reduced or stored.

use accfuse::prelude::*;
use accfuse::{Bls12381Fq, KoalaBear, Mersenne31};
use accfuse_tests::{Subject, assert_same, conform};

use super::oracle::{Defined, Element, Oracle, text};
use super::parameters::{P2, P31, P96, P256};

conform!(long on [gpu_tiny]: one_word);
conform!(long on [gpu gpu_tiny]: several_words);

fn one_word(t: &Subject) {
    for check in [chains::<BabyBear>, chains::<KoalaBear>, chains::<Mersenne31>, chains::<P31>, chains::<P2>]
    {
        check(t);
    }
    chains::<Goldilocks>(t);
}

fn several_words(t: &Subject) {
    chains::<P96>(t);
    // A software driver takes minutes to compile so many wide products.
    if !t.is_gpu() {
        [chains::<Bls12381Fr>, chains::<P256>, chains::<Bls12381Fq>].iter().for_each(|check| check(t));
    }
}

/// The operations of a chain, for the closure and for its definition.
struct Ring<'a, T> {
    add: &'a dyn Fn(&T, &T) -> T,
    sub: &'a dyn Fn(&T, &T) -> T,
    mul: &'a dyn Fn(&T, &T) -> T,
    constant: &'a dyn Fn(&Element) -> T,
}

fn chain<T: Clone>(o: &Oracle, Ring { add, sub, mul, constant }: Ring<T>, a: T, b: T) -> [T; 3] {
    let negative = |x: &T| sub(&constant(&o.number(0)), x);
    let grown = (0..7).fold(sub(&a, &b), |x, _| add(&add(&x, &x), &b));
    let powers = mul(&mul(&mul(&grown, &grown), &negative(&a)), &sub(&b, &grown));
    // Each small number and some powers of 2 and of a half, with either sign.
    let half = o.inv(&o.number(2));
    let twos =
        [1, 5, 24, 27, 30, 32, 33, 64].into_iter().flat_map(|k| [o.pow(&o.number(2), k), o.pow(&half, k)]);
    let count = if o.p.bits() > 64 { 7 } else { usize::MAX };
    let factors = [0, 1, 3, 4, 16, 17].map(|k| o.number(k)).into_iter().chain(twos).take(count);
    let scaled = factors.fold(a.clone(), |x, factor| {
        add(&mul(&x, &constant(&factor)), &sub(&mul(&constant(&o.sub(&o.number(0), &factor)), &b), &x))
    });
    let terms = [(&a, &a), (&a, &b), (&b, &b), (&grown, &a), (&grown, &b), (&a, &constant(&o.number(1000)))];
    [powers, scaled, terms.into_iter().fold(b.clone(), |sum, (x, y)| add(&sum, &mul(x, y)))]
}

fn chains<F: Defined>(t: &Subject) {
    let o = &F::oracle();
    let [lefts, rights] = o.operands();
    let [a, b] = [&lefts, &rights].map(|operands| Array::from(F::all_of(operands)).acc());
    let traced = a.zip_with(&b, |a, b| {
        let constant = &|x: &Element| constant(F::of(x));
        chain(o, Ring { add: &|&x, &y| x + y, sub: &|&x, &y| x - y, mul: &|&x, &y| x * y, constant }, a, b)
    });
    let Some(actual) = t.elements(traced) else { return };
    let defined = |(a, b)| {
        let ring = Ring {
            add: &|x, y| o.add(x, y),
            sub: &|x, y| o.sub(x, y),
            mul: &|x, y| o.mul(x, y),
            constant: &Clone::clone,
        };
        chain(o, ring, a, b)
    };
    let expected = Vec::from_iter(lefts.into_iter().zip(rights).flat_map(defined).map(|x| text(&x)));
    assert_same(&Vec::from_iter(actual.as_flattened().iter().map(F::to_string)), &expected);
}
