//! Calls, compiles, faults and transfers of all kinds, on backends that live throughout.

use std::time::{Duration, Instant};

use accfuse::{ErrorKind, array_while, prelude::*};
use accfuse_tests::config::shared;
use accfuse_tests::{Subject, setting};

use crate::{alone, resident_bytes};

fn round(t: &Subject, k: u32) {
    let len = 1 + k.wrapping_mul(2_654_435_761) % 30_000;
    let input = Array::from_iter(0..len);
    let xs = input.acc();
    match k % 7 {
        0 => t.check(&xs ^ k, (0..len).map(|x| x ^ k)),
        1 => t.check(xs.reverse().sort(), 0..len),
        2 => t.check(xs.filter(|x| (x % (k + 1)).eq(0)), (0..len).step_by(k as usize + 1)),
        3 => {
            let row = sequence::<u32>(2 << (k % 9)).map(|x| x.cast::<BabyBear>() + u64::from(k));
            t.check(row.fft().ifft(), (0..2 << (k % 9)).map(|x| BabyBear::new(x + u64::from(k))));
        }
        4 => {
            let outcome = t.attempt(xs.map(|x| k / x));
            assert!(outcome.is_none_or(|outcome| outcome.unwrap_err().kind() == ErrorKind::DivideByZero));
        }
        5 => t.check(array_while(xs, |xs| xs.minimum().map(|x| x.lt(5)), |xs| xs + 1), 5..len + 5),
        _ => t.check(
            xs.map(|x| x.cast::<Word256>() * u128::from(k)).sum(),
            [Word256::from(u128::from(k) * (0..len).map(u128::from).sum::<u128>())],
        ),
    }
}

/// It takes as many minutes as `ACCFUSE_SOAK_MINUTES` says, or else 60.
#[test]
#[ignore = "it takes an hour"]
fn mixed_work_keeps_memory_flat() {
    let _alone = alone();
    let (cpu, gpu) = (shared::cpu().fresh(), shared::gpu().fresh());
    // Transforms have a cache of their own, which the mixed rounds would take half an hour to fill.
    (0..512).for_each(|n| round(&gpu, 7 * n + 3));
    let (sixth, mut k) = (Duration::from_secs(10 * setting("ACCFUSE_SOAK_MINUTES").unwrap_or(60)), 0);
    let peaks = [(); 6].map(|()| {
        let (start, mut peak) = (Instant::now(), 0);
        while start.elapsed() < sixth {
            (k..k + 50).for_each(|k| round(&cpu, k));
            round(&gpu, k);
            (k, peak) = (k + 50, peak.max(resident_bytes()));
        }
        println!("{k} rounds, at most {} MiB", peak >> 20);
        peak
    });
    // The first half fills the other caches.
    assert!(peaks[5] <= peaks[2] + peaks[2] / 20, "{peaks:?}");
}
