//! Pieces of the peers, in forms that LLVM vectorises. They are inlined, and so take the instruction
//! set of their caller.

use std::array::from_fn;
use std::f32::consts::{LN_2, LOG2_E};

/// The sums that [`slide`] keeps in registers.
pub const SLIDE_LANES: usize = 64;

/// Folds by `step` in 32 independent lanes, and then joins those.
#[inline(always)]
pub fn fold_lanes<T: Copy>(xs: &[T], seed: T, step: impl Fn(T, T) -> T, join: impl Fn(T, T) -> T) -> T {
    let (blocks, rest) = xs.as_chunks::<32>();
    let lanes = blocks.iter().fold([seed; 32], |lanes, block| from_fn(|k| step(lanes[k], block[k])));
    let lanes: [T; 8] = from_fn(|k| join(join(lanes[k], lanes[k + 8]), join(lanes[k + 16], lanes[k + 24])));
    rest.iter().fold(lanes.into_iter().fold(seed, join), |total, &x| step(total, x))
}

#[inline(always)]
pub fn sum(xs: &[f32]) -> f32 {
    fold_lanes(xs, 0.0, |a, b| a + b, |a, b| a + b)
}

#[inline(always)]
pub fn dot<T: num_traits::Float>(a: &[T], b: &[T]) -> T {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut lanes = [T::zero(); 16];
    for (a, b) in a.iter().zip(b) {
        lanes = from_fn(|k| lanes[k] + a[k] * b[k]);
    }
    let total = lanes.into_iter().fold(T::zero(), |total, x| total + x);
    a_rest.iter().zip(b_rest).fold(total, |total, (&a, &b)| total + a * b)
}

#[inline(always)]
pub fn horner<const N: usize>(x: f32, highest_first: [f32; N]) -> f32 {
    highest_first[1..].iter().fold(highest_first[0], |p, &c| p.mul_add(x, c))
}

/// For arguments below 88.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    /// Adding it rounds to a whole number, which is left in the low bits.
    const ROUNDER: f32 = 12582912.0;
    let x = if x < -87.0 { -87.0 } else { x };
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let r = (shifted - ROUNDER).mul_add(-LN_2, x);
    let p = horner(r, [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
    p * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

/// `out[j] = Σ taps[r][k] · source(r)[j + k]`, where `taps` has rows of `width`. `out` has at least
/// [`SLIDE_LANES`] elements.
#[inline(always)]
pub fn slide<'a>(out: &mut [f32], taps: &[f32], width: usize, source: impl Fn(usize) -> &'a [f32]) {
    for j in (0..out.len()).step_by(SLIDE_LANES) {
        let (j, mut sums) = (j.min(out.len() - SLIDE_LANES), [0.0f32; SLIDE_LANES]);
        for (r, taps) in taps.chunks(width).enumerate() {
            for (&tap, x) in taps.iter().zip(source(r)[j..].windows(SLIDE_LANES)) {
                (0..SLIDE_LANES).for_each(|lane| sums[lane] = tap.mul_add(x[lane], sums[lane]));
            }
        }
        out[j..j + SLIDE_LANES].copy_from_slice(&sums);
    }
}
