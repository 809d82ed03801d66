//! Towers of extensions against schoolbook products, and the square roots and wide powers of any field.

use accfuse::prelude::*;
use accfuse::{
    Bls12381Fq12, Bn254Fq12, ErrorKind, Fft, Field, KoalaBear, Mersenne31, Qm31, Tower, TowerParameters,
};
use accfuse::{Cm31, Goldilocks3};
use accfuse_tests::{Line, Subject, conform};
use num_bigint::BigInt;
use num_traits::Euclid;

use super::oracle::{Defined, Element};

conform!(long on [gpu_tiny]: qm31, square_roots);
conform!(long on [gpu gpu_tiny]: fq12);

/// The degree and the `w` of each floor, from the top one down.
type Floors<'a> = &'a [(usize, &'a [i32])];

/// An element is all its numbers in the prime field, in the order of its text.
fn product(floors: Floors, p: &BigInt, a: &[BigInt], b: &[BigInt]) -> Element {
    let Some((&(degree, w), below)) = floors.split_first() else {
        return vec![(&a[0] * &b[0]).rem_euclid(p)];
    };
    let (each, w) = (w.len(), Vec::from_iter(w.iter().map(|&number| BigInt::from(number))));
    let mut sums = vec![BigInt::ZERO; a.len()];
    for (i, j) in (0..degree * degree).map(|k| (k / degree, k % degree)) {
        let term = product(below, p, &a[i * each..][..each], &b[j * each..][..each]);
        let term = if i + j < degree { term } else { product(below, p, &term, &w) };
        sums[(i + j) % degree * each..]
            .iter_mut()
            .zip(term)
            .for_each(|(sum, term)| *sum = (&*sum + term) % p);
    }
    sums
}

fn text(floors: Floors, numbers: &[BigInt]) -> String {
    let Some((&(_, w), below)) = floors.split_first() else { return numbers[0].to_string() };
    format!("[{}]", Vec::from_iter(numbers.chunks(w.len()).map(|part| text(below, part))).join(", "))
}

fn check_products<F: Field<Base: Defined>>(t: &Subject, floors: Floors) -> [Vec<F>; 2] {
    let o = F::Base::oracle();
    let [lefts, rights] = [1, 2].map(|seed| o.random(19 * F::DEGREE, seed).concat());
    let parsed = |numbers: &[BigInt]| text(floors, numbers).parse::<F>().unwrap();
    let pairs = || lefts.chunks(F::DEGREE).zip(rights.chunks(F::DEGREE));
    let expected = Vec::from_iter(pairs().map(|(a, b)| parsed(&product(floors, &o.p, a, b))));
    let (a, b): (Vec<F>, Vec<F>) = pairs().map(|(a, b)| (parsed(a), parsed(b))).unzip();
    assert_eq!(Vec::from_iter(a.iter().zip(&b).map(|(&a, &b)| a * b)), expected);
    assert_eq!(expected[0] / b[0], a[0]);
    let [x, y] = [&a, &b].map(|values| Array::from(values.clone()).acc());
    t.check(&x * &y, expected.clone());
    if F::DEGREE < 12 || !t.is_gpu() {
        t.check(Array::from(expected).acc() / &y, a.clone());
    }
    [a, b]
}

fn qm31(t: &Subject) {
    let [a, _] = check_products::<Qm31>(t, &[(2, &[2, 1]), (2, &[-1])]);
    let (x, five, line) = (Array::from(a.clone()).acc(), Mersenne31::new(5), Line::default());
    t.check(x.map(|x| x * constant(five) / five + five), a.iter().map(|&a| a + Qm31::from(5)));
    t.check(x.map(|x| x * five), a.iter().map(|&a| a + a + a + a + a));
    t.fails(x.map(|x| line.mark(x / (x * five - x * 5))), ErrorKind::DivideByZero, &line, &[]);
}

fn fq12(t: &Subject) {
    check_products::<Bn254Fq12>(t, &[(2, &[0, 0, 1, 0, 0, 0]), (3, &[9, 1]), (2, &[-1])]);
    if !t.is_gpu() {
        check_products::<Bls12381Fq12>(t, &[(2, &[0, 0, 1, 0, 0, 0]), (3, &[1, 1]), (2, &[-1])]);
    }
}

#[test]
fn the_polynomial_of_a_tower_is_checked() {
    struct Doubted<T>(T);
    impl<T: TowerParameters<D>, const D: usize> TowerParameters<D> for Doubted<T> {
        type Coefficient = T::Coefficient;
        const W: T::Coefficient = T::W;
    }
    fn check<T: TowerParameters<D>, const D: usize>(_: Tower<T, D>) -> accfuse::Result<()> {
        Tower::<Doubted<T>, D>::check_parameters()
    }
    check(Qm31::ONE).and(check(accfuse::Bn254Fq6::ONE)).and(check(accfuse::Bls12381Fq6::ONE)).unwrap();
    check(Bn254Fq12::ONE).and(check(Bls12381Fq12::ONE)).unwrap();
    enum Square {}
    impl TowerParameters<2> for Square {
        type Coefficient = Cm31;
        const W: Cm31 = Cm31::from_base(Mersenne31::new(7));
    }
    assert_eq!(check(Tower::<Square, 2>::ONE).unwrap_err().kind(), ErrorKind::InvalidProgram);
}

fn square_roots(t: &Subject) {
    fn check<F: Defined>(t: &Subject) {
        let o = F::oracle();
        let (elements, half) =
            ([vec![o.number(0)], o.random(18, 3)].concat(), o.p.pow(o.degree as u32) / 2u32);
        let roots = Vec::from_iter(F::all_of(&elements).into_iter().map(F::checked_sqrt));
        for (x, root) in elements.iter().zip(&roots) {
            let is_square = o.is_zero(x) || o.pow(x, half.clone()) == o.number(1);
            assert_eq!(root.map(|root| root * root), is_square.then(|| F::of(x)));
        }
        let x = Array::from(F::all_of(&elements)).acc();
        t.check(
            x.map(|x| x.checked_sqrt()),
            roots.iter().map(|root| (root.unwrap_or(F::ZERO), root.is_some())),
        );
        let (exponent, base) = (u128::MAX / 5, F::of(&elements[1]));
        t.check(
            fill(1, exponent).map(|exponent| constant(base).pow_wide(exponent)),
            [F::of(&o.pow(&elements[1], exponent))],
        );
        assert_eq!(base.pow_wide(exponent), F::of(&o.pow(&elements[1], exponent)));
    }
    [check::<KoalaBear>, check::<Mersenne31>, check::<Cm31>].iter().for_each(|check| check(t));
    if !t.is_gpu() {
        [check::<Goldilocks3>, check::<Bn254Fr>].iter().for_each(|check| check(t));
    }
}
