//! The FFT of Bluestein's chirp, which goes into a table.
//!
//! It runs on the host in doubles, whatever the elements are. A GPU may have no doubles, and a
//! table computed in singles would add as much error as one of the two transforms that use it.

use crate::arithmetic::complex::unit;

type Number = [f64; 2];

fn add([a, b]: Number, [c, d]: Number) -> Number {
    [a + c, b + d]
}

fn sub([a, b]: Number, [c, d]: Number) -> Number {
    [a - c, b - d]
}

fn mul([a, b]: Number, [c, d]: Number) -> Number {
    [a * c - b * d, a * d + b * c]
}

/// The root that is as far before a quarter turn as this one is past 0.
fn mirrored([re, im]: Number) -> Number {
    [-im, -re]
}

fn times_minus_i([re, im]: Number) -> Number {
    [im, -re]
}

/// The FFT of an even sequence, `x[j] = x[n - j]`, whose length `n` is a power of two from 16 on.
///
/// This is the split-radix FFT, in which the symmetry saves half of the work and of the memory. The
/// results `2k` are the FFT of an even sequence of half the length. The results `4k + 1` are an FFT
/// of a quarter of the length, and the results `4k + 3` mirror those.
pub struct EvenSpectrum {
    /// From each power of two `q` on, the `q` results `(4k + 1) n / 4q`.
    odd: Vec<Number>,
    /// The results 0 and `n / 2`.
    ends: [Number; 2],
}

impl EvenSpectrum {
    /// Takes the first `n / 2` terms, and works in their place. Term `n / 2` is 0.
    pub fn new(mut x: Vec<Number>) -> Self {
        let n = 2 * x.len();
        // The first eighth of the circle, of which the second is the mirror image.
        let eighth = Vec::from_iter((0..=n / 8).map(|j| unit((n - j) as u64, n as u64)));
        let root = |j: usize| eighth.get(j).copied().unwrap_or_else(|| mirrored(eighth[n / 4 - j]));
        let roots = |level: u32| Vec::from_iter((0..n / 4).step_by(1 << level).map(root));
        let (roots, mut middle) = (Vec::from_iter((2..n.ilog2() - 1).map(roots)), [0.0; 2]);
        for level in 0..n.ilog2() as usize - 1 {
            let quarter = n >> (level + 2);
            let (even, odd) = x[..2 * quarter].split_at_mut(quarter);
            (even[0], odd[0], middle) = (add(even[0], middle), sub(even[0], middle), add(odd[0], odd[0]));
            for j in 1..=quarter / 2 {
                let (k, root) = (quarter - j, eighth[j << level]);
                let (near, far) = (sub(even[j], odd[k]), sub(even[k], odd[j]));
                (even[j], even[k]) = (add(even[j], odd[k]), add(even[k], odd[j]));
                odd[j] = mul(sub(near, times_minus_i(far)), root);
                odd[k] = mul(sub(far, times_minus_i(near)), mirrored(root));
            }
            fft_to_bit_reversed(odd, roots.get(level..).unwrap_or_default());
            reverse_bits_of_places(odd);
        }
        Self { ends: [add(x[0], middle), sub(x[0], middle)], odd: x }
    }

    /// Result `k`, which is below `n`.
    #[inline]
    pub fn get(&self, k: usize) -> Number {
        let (half, level) = (self.odd.len(), k.trailing_zeros());
        if k & (half - 1) == 0 {
            return self.ends[usize::from(k > 0)];
        }
        let quarter = half >> (level + 1);
        let odd = if (k >> level) % 4 == 1 { k } else { 2 * half - k } >> level;
        self.odd[quarter + odd / 4]
    }
}

/// The bit-reversal permutation. Places that differ only in their highest or lowest bits share cache lines
/// with each other or with their partners, so those are swapped together.
fn reverse_bits_of_places(x: &mut [Number]) {
    let bits = x.len().ilog2();
    let edge = (bits / 2).min(2);
    for middle in 0..x.len() >> (2 * edge) {
        for ends in 0..1usize << (2 * edge) {
            let place = (ends >> edge) << (bits - edge) | middle << edge | ends & ((1 << edge) - 1);
            let partner = place.reverse_bits().unbounded_shr(usize::BITS - bits);
            if place < partner {
                x.swap(place, partner);
            }
        }
    }
}

/// Decimation in frequency, in place. It takes two levels in one sweep, and going depth first keeps
/// most sweeps in the cache. `roots` has `exp(-2πi j / n)` for each `j` below `n / 4`, where `n` is
/// the length of `x`, and then the same for each half of that.
fn fft_to_bit_reversed(x: &mut [Number], roots: &[Vec<Number>]) {
    match x {
        [_] => {}
        [a, b] => (*a, *b) = (add(*a, *b), sub(*a, *b)),
        _ => radix_4(x, roots),
    }
}

fn radix_4(x: &mut [Number], roots: &[Vec<Number>]) {
    let quarter = x.len() / 4;
    let (front, back) = x.split_at_mut(2 * quarter);
    let ((a, b), (c, d)) = (front.split_at_mut(quarter), back.split_at_mut(quarter));
    for (j, &root) in roots[0].iter().enumerate() {
        // The square of the root is in the same table, or a quarter turn from an entry of it.
        let square = if 2 * j < quarter { roots[0][2 * j] } else { times_minus_i(roots[0][2 * j - quarter]) };
        let (first, second) = (add(a[j], c[j]), add(b[j], d[j]));
        let (third, fourth) = (sub(a[j], c[j]), times_minus_i(sub(b[j], d[j])));
        (a[j], b[j]) = (add(first, second), mul(sub(first, second), square));
        (c[j], d[j]) = (mul(add(third, fourth), root), mul(mul(sub(third, fourth), root), square));
    }
    if quarter > 1 {
        for part in [a, b, c, d] {
            fft_to_bit_reversed(part, roots.get(2..).unwrap_or_default());
        }
    }
}
