//! The price of an Asian option, as the mean of its payoffs over random paths.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, PI};

use accfuse::prelude::*;
use accfuse::random_normal;

use super::simd::{exp, horner};
use super::support::check_close;
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::timing::timer;
use crate::{Contest, Result};

const DATES: usize = 64;
const DRIFT: f32 = (0.05 - 0.02) / DATES as f32;
const VOLATILITY: f32 = 0.2 / 8.0;
/// The paths that the peer follows side by side.
const GROUP: usize = 256;

pub fn asian_option(backend: &Backend, steps: usize) -> Result<Contest> {
    let paths = (steps / DATES).next_multiple_of(GROUP);
    let program = backend.run1(|seed: Scalar<u64>| {
        let z = random_normal::<f32, _>((paths, DATES), seed);
        let averages = (z * VOLATILITY + DRIFT).scanl1(|a, b| a + b).exp().mean();
        averages.map(|a| (100.0 * a - 100.0).max(0.0)).sum() / paths as f32
    })?;
    let peer = move |threads: Threads, out: &mut [f32]| {
        let (price, totals) = out.split_at_mut(1);
        threads.chunks(totals, 1, |group, total| total[0] = payoffs(group as u32));
        price[0] = totals.iter().sum::<f32>() / paths as f32;
    };
    // The two sides draw different numbers. This is six standard errors of a price: 3% at 2^16 paths.
    let (price, tolerance) = (program.call(7u64)?.value()?, 7.68 / (paths as f64).sqrt());
    let ours = timer(move || Ok(program.call(7u64)?.wait()?));
    Contest::judged(1 + paths / GROUP, ours, Box::new(peer), &|out| {
        check_close(&[price], &out[..1], tolerance)
    })
}

for_this_cpu! {
    fn payoffs(group: u32) -> f32 {
        let (mut levels, mut totals) = ([0.0f32; GROUP], [0.0f32; GROUP]);
        for block in 0..DATES as u32 / 4 {
            for lane in 0..GROUP {
                for z in four_normals(group * GROUP as u32 + lane as u32, block) {
                    levels[lane] += z.mul_add(VOLATILITY, DRIFT);
                    totals[lane] += exp(levels[lane]);
                }
            }
        }
        totals.iter().map(|total| (100.0 * total / DATES as f32 - 100.0).max(0.0)).sum()
    }
}

/// From one block of Philox4x32-10.
#[inline(always)]
fn four_normals(path: u32, block: u32) -> [f32; 4] {
    let (mut c, mut key) = ([path, block, 0, 0], [1u32, 2u32]);
    for _ in 0..10 {
        let (p, q) = (0xD2511F53 * u64::from(c[0]), 0xCD9E8D57 * u64::from(c[2]));
        c = [(q >> 32) as u32 ^ c[1] ^ key[0], q as u32, (p >> 32) as u32 ^ c[3] ^ key[1], p as u32];
        key = [key[0].wrapping_add(0x9E3779B9), key[1].wrapping_add(0xBB67AE85)];
    }
    let ((a, b), (c, d)) = (box_muller(c[0], c[1]), box_muller(c[2], c[3]));
    [a, b, c, d]
}

/// The logarithm is a series in `(m - 1) / (m + 1)`, for a mantissa `m` near 1. The sine and the cosine
/// are doubled from those of half the angle.
#[inline(always)]
fn box_muller(u: u32, v: u32) -> (f32, f32) {
    let bits = (((u >> 8) as i32 + 1) as f32 / 16777216.0).to_bits() as i32;
    let power = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let m = f32::from_bits((bits - (power << 23)) as u32);
    let s = (m - 1.0) / (m + 1.0);
    let ln =
        (power as f32).mul_add(LN_2, 2.0 * s * horner(s * s, [1.0 / 9.0, 1.0 / 7.0, 0.2, 1.0 / 3.0, 1.0]));
    let (radius, h) = ((-2.0 * ln).sqrt(), v as i32 as f32 * (PI / 4294967296.0));
    let sin =
        h * horner(-h * h, [1.0 / 39916800.0, 1.0 / 362880.0, 1.0 / 5040.0, 1.0 / 120.0, 1.0 / 6.0, 1.0]);
    let cos = horner(
        -h * h,
        [1.0 / 479001600.0, 1.0 / 3628800.0, 1.0 / 40320.0, 1.0 / 720.0, 1.0 / 24.0, 0.5, 1.0],
    );
    (radius * 2.0 * sin * cos, radius * (cos * cos - sin * sin))
}
