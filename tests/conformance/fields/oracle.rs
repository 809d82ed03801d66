//! Fields by their definition, in `num-bigint`. Elements cross over as text, so little here is generic.

use accfuse::{Extension, ExtensionParameters, Field, FieldParameters, Fp};
use num_bigint::{BigInt, Sign};
use num_traits::{Euclid, Num, Zero};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// Coefficients below the modulus, lowest first.
pub type Element = Vec<BigInt>;

/// Polynomials modulo `p` and `x^degree - w`.
pub struct Oracle {
    pub p: BigInt,
    pub degree: usize,
    w: BigInt,
}

/// A field whose definition is at hand.
pub trait Defined: Field {
    fn oracle() -> Oracle;

    fn of(element: &Element) -> Self {
        text(element).parse().unwrap()
    }

    fn all_of(elements: &[Element]) -> Vec<Self> {
        elements.iter().map(Self::of).collect()
    }
}

impl<P: FieldParameters> Defined for Fp<P> {
    fn oracle() -> Oracle {
        let (digits, radix) = P::MODULUS.strip_prefix("0x").map_or((P::MODULUS, 10), |digits| (digits, 16));
        Oracle { p: BigInt::from_str_radix(digits, radix).unwrap(), degree: 1, w: BigInt::ZERO }
    }
}

impl<E: ExtensionParameters<D>, const D: usize> Defined for Extension<E, D> {
    fn oracle() -> Oracle {
        Oracle { degree: D, w: E::W.into(), ..Fp::<E::Base>::oracle() }
    }
}

pub fn text(element: &Element) -> String {
    if let [number] = &element[..] { number.to_string() } else { format!("{element:?}") }
}

impl Oracle {
    fn each(&self, coefficient: impl Fn(usize) -> BigInt) -> Element {
        (0..self.degree).map(|k| coefficient(k).rem_euclid(&self.p)).collect()
    }

    pub fn number(&self, number: impl Into<BigInt> + Clone) -> Element {
        self.each(|k| if k == 0 { number.clone().into() } else { BigInt::ZERO })
    }

    pub fn add(&self, a: &Element, b: &Element) -> Element {
        self.each(|k| &a[k] + &b[k])
    }

    pub fn sub(&self, a: &Element, b: &Element) -> Element {
        self.each(|k| &a[k] - &b[k])
    }

    pub fn mul(&self, a: &Element, b: &Element) -> Element {
        let mut whole = vec![BigInt::ZERO; 2 * self.degree];
        for (i, a) in a.iter().enumerate() {
            b.iter().enumerate().for_each(|(j, b)| whole[i + j] += a * b);
        }
        self.each(|k| &whole[k] + &whole[k + self.degree] * &self.w)
    }

    pub fn pow(&self, a: &Element, exponent: impl Into<BigInt>) -> Element {
        let exponent = exponent.into();
        (0..exponent.bits()).rev().fold(self.number(1), |power, k| {
            let square = self.mul(&power, &power);
            if exponent.bit(k) { self.mul(&square, a) } else { square }
        })
    }

    pub fn inv(&self, a: &Element) -> Element {
        match &a[..] {
            [number] => vec![number.modinv(&self.p).unwrap_or_default()],
            _ => self.pow(a, self.p.pow(self.degree as u32) - 2),
        }
    }

    /// The numbers where carries go wrong, and those whose form of Montgomery's is such a number.
    fn edges(&self) -> Vec<BigInt> {
        let (p, one) = (&self.p, BigInt::from(1));
        let radix_inverse = (&one << p.bits().next_multiple_of(32)).modinv(p).unwrap();
        let top = &one << (p.bits() - 1);
        let plain = [one.clone(), p - 1, p - 2, p / 2, p / 2 + 1, &top - 1, top, u32::MAX.into(), &one << 32];
        let both = plain.into_iter().flat_map(|number| [&number * &radix_inverse % p, number % p]);
        both.chain([BigInt::ZERO]).collect()
    }

    pub fn random(&self, len: usize, seed: u64) -> Vec<Element> {
        let mut rng = SmallRng::seed_from_u64(seed);
        let mut number = || BigInt::from_slice(Sign::Plus, &rng.random::<[u32; 25]>()) % &self.p;
        (0..len).map(|_| (0..self.degree).map(|_| number()).collect()).collect()
    }

    /// An odd number of left and right operands: each edge with each, then mixed and random ones.
    pub fn operands(&self) -> [Vec<Element>; 2] {
        let edges = self.edges();
        let (count, edge) = (edges.len(), |k: usize| edges[k % edges.len()].clone());
        [(1, 1), (count, 2)].map(|(run, seed)| {
            let uniform = (0..count * count).map(|k| self.each(|_| edge(k / run)));
            let mixed = (0..count).map(|k| self.each(|j| edge(k * seed + 5 * j)));
            uniform.chain(mixed).chain(self.random(41, seed as u64)).collect()
        })
    }

    pub fn is_zero(&self, a: &Element) -> bool {
        a.iter().all(BigInt::is_zero)
    }
}
