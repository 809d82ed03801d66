//! Transforms of real rows, as complex transforms.
//!
//! A row of even length `n = 2m` is taken in pairs, `z[j] = x[2j] + i x[2j + 1]`, which halves the work.
//! With `c` the conjugate of `Z[m - k]`, the spectra of the even and of the odd terms are `(Z[k] + c) / 2`
//! and `(Z[k] - c) / 2i`. So `X[k] = c + A[k] (Z[k] - c)`, where `A[k] = (1 - i exp(-2πi k / n)) / 2`.
//! That step is called the *split*. With the conjugates of `A`, it also takes `X` back to `Z`.
//!
//! A row of odd length has a whole transform, of which half is stored or loaded.

use super::ends::{End, Neighbour};
use super::roots::{Factors, Table};
use crate::arithmetic::complex::{Complex, unit};
use crate::arithmetic::{Arithmetic, Number};
use crate::build::Val;

/// What turns a complex transform into one of real rows.
pub struct Real {
    /// The real numbers in a row.
    len: u64,
    is_inverse: bool,
    complex: Complex,
    /// `A`, if the length is even.
    weights: Option<Factors>,
}

/// The length of the complex transform for `len` real numbers.
pub fn complex_len(len: u64) -> u64 {
    if len.is_multiple_of(2) { len / 2 } else { len }
}

fn with_im<'b>(x: &Number<'b>, im: Val<'b>) -> Number<'b> {
    Number { words: [x.words[0], im].into_iter().collect(), bound: x.bound }
}

/// `x`, without its imaginary part if `k` is 0. The ends of a spectrum are real, whatever was rounded or stored.
fn real_at_0<'b>(k: Val<'b>, x: &Number<'b>) -> Number<'b> {
    with_im(x, k.ge(1).select(x.words[1], 0.0))
}

impl Real {
    pub fn new(len: u64, is_inverse: bool, complex: Complex, table: &mut Table) -> Self {
        let weight = |_, k: u64| {
            let [cos, sin] = unit(k, len);
            complex.prepare([(1.0 - sin) / 2.0, if is_inverse { cos } else { -cos } / 2.0])
        };
        let weights = len.is_multiple_of(2).then(|| table.add(1, len / 2 + 1, weight));
        Self { len, is_inverse, complex, weights }
    }

    /// Whether the results of the complex transform must all be ready, and be split, before any is stored.
    pub fn splits_results(&self) -> bool {
        self.weights.is_some() && !self.is_inverse
    }

    /// Value `k` of one spectrum, from the values `k` and `m - k` of the other.
    pub fn split<'b>(&self, k: Val<'b>, [own, mirror]: [Number<'b>; 2]) -> Number<'b> {
        let weight = self.weights.expect("the length is even").load(k.like(0), 0, k);
        let conjugate = with_im(&mirror, -mirror.words[1]);
        self.complex.add(&self.complex.scale(&self.complex.sub(&own, &conjugate), &weight), &conjugate)
    }

    /// Term `k` of the complex transform.
    fn term<'b>(&self, source: &Neighbour<'_, 'b>, row: Val<'b>, k: Val<'b>) -> Number<'b> {
        match (self.is_inverse, self.weights.is_some()) {
            (false, false) => source.load(row, k),
            (false, true) => with_im(&source.load(row, k * 2), source.load(row, k * 2 + 1).words[0]),
            (true, false) => {
                let mirror = k.like(self.len) - k;
                let x = real_at_0(k, &source.load(row, k.min(mirror)));
                with_im(&x, k.lt(mirror).select(x.words[1], -x.words[1]))
            }
            (true, true) => self
                .split(k, [k, k.like(self.len / 2) - k].map(|index| real_at_0(k, &source.load(row, index)))),
        }
    }
}

/// A kernel before or after a real FFT, as an end of the complex one.
pub struct Adapted<'a, 'b> {
    pub real: &'a Real,
    pub kernel: &'a Neighbour<'a, 'b>,
    /// Where the results wait, if they are to be split.
    pub unsplit: &'a dyn End<'b>,
    pub len: u64,
}

impl<'b> End<'b> for Adapted<'_, 'b> {
    fn len(&self) -> u64 {
        self.len
    }

    fn load(&self, row: Val<'b>, index: Val<'b>) -> Number<'b> {
        self.real.term(self.kernel, row, index)
    }

    fn store(&self, row: Val<'b>, index: Val<'b>, number: &Number<'b>) {
        match (self.real.is_inverse, self.real.weights.is_some()) {
            (false, true) => self.unsplit.store(row, index, number),
            (true, true) => self.kernel.store_pair(row, index, [number.words[0], number.words[1]]),
            (false, false) => self.kernel.store(row, index, &real_at_0(index, number)),
            (true, false) => self.kernel.store(row, index, number),
        }
    }
}
