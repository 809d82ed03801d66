//! Bluestein's transform of any length, as a convolution of a smooth one.
//!
//! Since `2jk = j² + k² - (k - j)²`, a transform is a convolution with the *chirp* `w^(-j²/2)`,
//! between two multiplications by its inverse.

use super::roots::{Factors, Table};
use crate::arithmetic::complex::{Complex, unit};

/// The bytes that making a [`Chirp`] holds at once, for each term of the convolution.
pub const WORK_BYTES: u64 = 56;

/// The factors of one transform.
pub struct Chirp {
    /// `w^(j²/2)`.
    pub inverse: Factors,
    /// The transform of the chirp, with every scale in it.
    pub spectrum: Factors,
}

/// The length of the convolution for a transform of `len`.
pub fn padded_len(len: u64) -> u64 {
    (2 * len - 1).next_power_of_two()
}

impl Chirp {
    pub fn new(len: u64, is_inverse: bool, complex: &Complex, table: &mut Table) -> Self {
        let (padded, sign) = (padded_len(len), if is_inverse { 1.0 } else { -1.0 });
        let turn = |j: u64, sign: f64| {
            let [cos, sin] = unit((u128::from(j).pow(2) % u128::from(2 * len)) as u64, 2 * len);
            [cos, sign * sin]
        };
        let chirp =
            (0..padded).map(|j| j.min(padded - j)).map(|j| if j < len { turn(j, -sign) } else { [0.0; 2] });
        let roots: Vec<[f64; 2]> = (0..padded / 2).map(|k| unit(padded - k, padded)).collect();
        let spectrum = spectrum(&chirp.collect::<Vec<_>>(), &roots);
        let divisor = padded as f64 * if is_inverse { len as f64 } else { 1.0 };
        Self {
            inverse: table.add(1, len, |_, j| complex.prepare(turn(j, sign))),
            spectrum: table
                .add(1, padded, |_, k| complex.prepare(spectrum[k as usize].map(|part| part / divisor))),
        }
    }
}

/// The transform of a table, on the host. It is in doubles whatever the elements are.
fn spectrum(terms: &[[f64; 2]], roots: &[[f64; 2]]) -> Vec<[f64; 2]> {
    if terms.len() == 1 {
        return terms.to_vec();
    }
    let [evens, odds] =
        [0, 1].map(|first| spectrum(&Vec::from_iter(terms[first..].iter().copied().step_by(2)), roots));
    let half = |sign: f64| {
        let twiddles = roots.iter().step_by(roots.len() / evens.len());
        (evens.iter().zip(&odds).zip(twiddles)).map(move |((x, y), w)| {
            [x[0] + sign * (y[0] * w[0] - y[1] * w[1]), x[1] + sign * (y[0] * w[1] + y[1] * w[0])]
        })
    };
    half(1.0).chain(half(-1.0)).collect()
}
