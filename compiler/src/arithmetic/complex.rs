//! Complex numbers, as two floats. They never need reducing, so [`Number::bound`] is always 1.

use std::f64::consts::FRAC_PI_2;

use smallvec::smallvec;

use super::{Arithmetic, Number};
use crate::build::Val;
use crate::ir::{Op, Type};
use crate::target::{Isa, Target};

pub struct Complex {
    pub float: Type,
    has_fma: bool,
}

/// The cosine and sine of `turns / whole` of a circle. The angle is first brought within an eighth
/// of 0 by exact arithmetic, so each is good to the last bit or so. `whole` is below 2^59.
pub fn unit(turns: u64, whole: u64) -> [f64; 2] {
    let (quarters, whole) = (4 * (turns % whole) as i64, whole as i64);
    let nearest = (2 * quarters + whole) / (2 * whole);
    let (sin, cos) = ((quarters - nearest * whole) as f64 / whole as f64 * FRAC_PI_2).sin_cos();
    [[cos, sin], [-sin, cos], [-cos, -sin], [sin, -cos]][nearest as usize % 4]
}

fn number<'b>(re: Val<'b>, im: Val<'b>) -> Number<'b> {
    Number { words: smallvec![re, im], bound: 1 }
}

/// `x + y`. Multiplying by `i` leaves a part negated, and this turns that negation into a subtraction.
fn plus<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    if y.op() == Op::Neg { x - y.arg(0) } else { x + y }
}

impl Complex {
    pub fn new(float: Type, target: &Target) -> Self {
        Self { float, has_fma: target.gpu().is_some() || target.isa().has_fma() }
    }

    fn mul_add<'b>(&self, x: Val<'b>, y: Val<'b>, z: Val<'b>) -> Val<'b> {
        if self.has_fma { x.mul_add(y, z) } else { plus(x * y, z) }
    }

    /// The words that [`Arithmetic::scale`] takes for a factor.
    pub fn prepare(&self, factor: [f64; 2]) -> Vec<u64> {
        factor.map(|part| self.float.float_bits(part)).into()
    }

    /// `x` times a constant on the unit circle.
    pub fn times<'b>(&self, x: &Number<'b>, factor: [f64; 2]) -> Number<'b> {
        let (re, im) = (x.words[0], x.words[1]);
        match factor {
            [1.0, 0.0] => x.clone(),
            [-1.0, 0.0] => number(-re, -im),
            [0.0, 1.0] => number(-im, re),
            [0.0, -1.0] => number(im, -re),
            _ => self.scale(x, &factor.map(|part| re.like(part))),
        }
    }

    /// The transform of an odd number of terms, with the roots `root(0)`, `root(1)`...
    /// Opposite terms have conjugate roots, so their sum and difference need only real factors.
    pub fn odd_transform<'b>(
        &self,
        terms: &[Number<'b>],
        root: impl Fn(usize) -> [f64; 2],
    ) -> Vec<Number<'b>> {
        let (len, opposite) = (terms.len(), |k: usize| &terms[terms.len() - k]);
        let sums: Vec<Number> = (1..=len / 2).map(|k| self.add(&terms[k], opposite(k))).collect();
        let differences: Vec<Number> = (1..=len / 2).map(|k| self.sub(&terms[k], opposite(k))).collect();
        let mut results = vec![sums.iter().fold(terms[0].clone(), |total, sum| self.add(&total, sum)); len];
        for j in 1..=len / 2 {
            let weighed = |pairs: &[Number<'b>], which: usize, start: Option<&Number<'b>>, part: usize| {
                let terms = (1..).zip(pairs).map(|(k, pair)| (pair.words[part], root(j * k % len)[which]));
                let add = |total: Option<Val<'b>>, (x, weight): (Val<'b>, f64)| {
                    Some(total.map_or_else(|| x * weight, |total| self.mul_add(x, x.like(weight), total)))
                };
                terms.fold(start.map(|start| start.words[part]), add).expect("there is a pair")
            };
            let [even_re, even_im] = [0, 1].map(|part| weighed(&sums, 0, Some(&terms[0]), part));
            let [odd_re, odd_im] = [0, 1].map(|part| weighed(&differences, 1, None, part));
            results[j] = number(even_re - odd_im, even_im + odd_re);
            results[len - j] = number(even_re + odd_im, even_im - odd_re);
        }
        results
    }
}

impl Arithmetic for Complex {
    fn words(&self) -> (Type, usize) {
        (self.float, 2)
    }

    fn unpack<'b>(&self, stored: Val<'b>) -> Number<'b> {
        number(stored.part(0), stored.part(1))
    }

    fn pack<'b>(&self, x: &Number<'b>) -> Val<'b> {
        x.words[0].builder.compose(&x.words)
    }

    fn add<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        number(plus(x.words[0], y.words[0]), plus(x.words[1], y.words[1]))
    }

    fn sub<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        number(plus(x.words[0], -y.words[0]), plus(x.words[1], -y.words[1]))
    }

    fn scale<'b>(&self, x: &Number<'b>, factor: &[Val<'b>]) -> Number<'b> {
        let (re, im) = (x.words[0], x.words[1]);
        number(self.mul_add(re, factor[0], -(im * factor[1])), self.mul_add(re, factor[1], im * factor[0]))
    }

    fn is_for_vectors(&self, _: Isa) -> bool {
        true
    }
}
