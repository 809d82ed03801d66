//! Pieces of the peers on `f64`, in forms that LLVM vectorises. They are inlined, and so take the instruction set of
//! their caller.

use std::f64::consts::{LN_2, LOG2_E};

pub use crate::suites::applications::simd::fold_lanes;

#[inline(always)]
pub fn larger(a: f64, b: f64) -> f64 {
    if b > a { b } else { a }
}

/// For arguments below 709.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    /// Adding it rounds to a whole number, which is left in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    const COEFFICIENTS: [f64; 13] = {
        let (mut all, mut k) = ([1.0; 13], 1);
        while k < 13 {
            all[k] = all[k - 1] / k as f64;
            k += 1;
        }
        all
    };
    let x = larger(-708.0, x);
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let r = (shifted - ROUNDER).mul_add(-LN_2, x);
    COEFFICIENTS[..12].iter().rev().fold(COEFFICIENTS[12], |p, &c| p.mul_add(r, c))
        * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

#[inline(always)]
pub fn log_sum_exp(xs: &[f64]) -> f64 {
    let top = fold_lanes(xs, f64::MIN, larger, larger);
    fold_lanes(xs, 0.0, |sum, x| sum + exp(x - top), |a, b| a + b).ln() + top
}
