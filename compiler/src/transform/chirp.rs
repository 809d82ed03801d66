//! Bluestein's transform of any length, as a convolution of a smooth one.
//!
//! Since `2jk = j² + k² - (k - j)²`, a transform is a convolution with the *chirp* `w^(-j²/2)`,
//! between two multiplications by its inverse.

use super::roots::{Factors, Table};
use super::spectrum::EvenSpectrum;
use crate::arithmetic::complex::{Complex, unit};

/// The bytes that making a [`Chirp`] holds at once, for each term of the convolution.
pub const WORK_BYTES: u64 = 48;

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
        let (padded, bits) = (padded_len(len), |z: [f64; 2]| z.map(|part| complex.float.float_bits(part)));
        let mut chirp = Vec::with_capacity(padded as usize / 2);
        // `len` is at most 2^31, so no square overflows.
        chirp.extend((0..=len / 2).map(|j| {
            let [cos, sin] = unit(j * j, 2 * len);
            [cos, if is_inverse { -sin } else { sin }]
        }));
        // Modulo `2 len`, `(len - j)²` is `j² + len²`, which is half a turn more if `len` is odd.
        let sign = if len.is_multiple_of(2) { 1.0 } else { -1.0 };
        for j in len / 2 + 1..len {
            chirp.push(chirp[(len - j) as usize].map(|part| sign * part));
        }
        let inverse = table.add(1, len, |_, j| bits([chirp[j as usize][0], -chirp[j as usize][1]]));
        chirp.resize(padded as usize / 2, [0.0; 2]);
        let (spectrum, divisor) =
            (EvenSpectrum::new(chirp), padded as f64 * if is_inverse { len as f64 } else { 1.0 });
        let factor = |_, k: u64| bits(spectrum.get(k as usize).map(|part| part / divisor));
        Self { inverse, spectrum: table.add(1, padded, factor) }
    }
}
