//! Fixed-point radix-4 transforms, as they are defined.

use std::f64::consts::PI;

/// The real and the imaginary part.
pub type Number = [i16; 2];

fn round(product: i32) -> i32 {
    (product + 16384) >> 15
}

/// One pass over all the blocks of `values`.
pub fn pass(values: &mut [Number], samples: usize, stride: usize, twiddles: &[Number]) {
    for block in values.chunks_mut(4 * samples) {
        for j in 0..samples {
            let terms = [0, 1, 2, 3].map(|q| {
                let [a, b] = block[j + q * samples].map(|part| round(8191 * i32::from(part)));
                let [c, d] = twiddles[q * j * stride].map(i32::from);
                if q == 0 { [a, b] } else { [round(a * c - b * d), round(a * d + b * c)] }
            });
            for k in 0..4 {
                let turned = (0..4).map(|q| (0..q * k % 4).fold(terms[q], |[re, im], _| [im, -re]));
                block[j + k * samples] =
                    turned.fold([0, 0], |[a, b], [c, d]| [a + c, b + d]).map(|part| part as i16);
            }
        }
    }
}

/// The transform of each row of `len`, a power of 4.
pub fn transform(values: &mut [Number], len: usize) {
    let digits = len.ilog2() / 2;
    for row in values.chunks_mut(len) {
        for j in 0..len {
            let reversed = (0..digits).fold(0, |reversed, k| 4 * reversed + (j >> (2 * k)) % 4);
            if j < reversed {
                row.swap(j, reversed);
            }
        }
    }
    let angles = (0..len).map(|k| -2.0 * PI * k as f64 / len as f64);
    let parts = angles.map(|angle| [libm::cos(angle), libm::sin(angle)]);
    let twiddles =
        Vec::from_iter(parts.map(|parts| parts.map(|part| libm::floor(0.5 + 32767.0 * part) as i16)));
    for samples in (0..digits).map(|k| 1 << (2 * k)) {
        pass(values, samples, len / (4 * samples), &twiddles);
    }
}
