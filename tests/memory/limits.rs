//! Arrays at and past the limits of size.

use std::process::Command;

use accfuse::{ErrorKind, prelude::*};
use accfuse_tests::{Subject, conform, is_child, scaled};

use crate::alone;

conform!(more_bytes_than_32_bits_count);

/// A long run takes 8 GiB.
fn more_bytes_than_32_bits_count(t: &Subject) {
    let _alone = alone();
    let bits = if t.is_interpreter() || t.config.is_tiny { 12 } else { scaled(20, 32u32) };
    let (t, len) = (t.fresh(), (1usize << bits) + 1001);
    // An index that wrapped around would give another byte.
    let byte = |k: usize| (k as u8).wrapping_add((k >> bits) as u8 * 100);
    let Some(bytes) = t.run(tabulate(len, |k| k.cast::<u8>() + (k >> bits).cast::<u8>() * 100)) else {
        return;
    };
    let Some(halves) = t.run(bytes.acc() / 2) else { return };
    drop(bytes);
    t.check(halves.acc().map(|x| x.cast::<u64>()).sum(), [(0..len).map(|k| u64::from(byte(k) / 2)).sum()]);
    t.check(halves.acc().drop(len - 1100), (len - 1100..len).map(|k| byte(k) / 2));
    t.check(halves.acc().imap(|k, x| x.cast::<usize>() + k / (len - 1) * 200).argmax(), [len - 1]);
}

#[test]
#[cfg(target_os = "linux")]
fn refusals_hold_under_a_cap_on_the_address_space() {
    if !is_child() {
        let _alone = alone();
        let script = r#"ulimit -v 2000000 && exec "$0" refusals_hold_under_a_cap"#;
        let mut command = Command::new("sh");
        command.args(["-c", script]).arg(std::env::current_exe().unwrap()).env("ACCFUSE_TEST_CHILD", "1");
        let output = command.output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
    }
    for backend in [Backend::interpreter(), Backend::builder().threads(2).cpu().unwrap()] {
        let huge = sequence::<u32>(1 << 30);
        let prime_len = fill(20_000_003, Complex::new(1f32, 0.0));
        let outcomes = [
            backend.run(huge.clone()).map(drop),
            backend.run(huge.sort()).map(drop),
            backend.run(huge.scanl1(|a, b| a + b)).map(drop),
            backend.run(sequence::<usize>(3).histogram(1 << 30)).map(drop),
            backend.run(huge.map(|x| x.cast::<Goldilocks>()).fft()).map(drop),
            backend.run(prime_len.fft()).map(drop),
        ];
        for (k, outcome) in outcomes.into_iter().enumerate() {
            assert_eq!(outcome.map_err(|error| error.kind()), Err(ErrorKind::OutOfMemory), "{k}");
        }
        assert_eq!(backend.run(sequence::<u32>(4).sum()).unwrap().value().unwrap(), 6);
    }
    // Zeros take address space and no memory. There is no room to copy the fields apart.
    let (pairs, len) = (vec![[0u64; 2]; 70_000_000], 70_000_000);
    let copy = Backend::interpreter().run1(|pairs: Acc<[u64; 2]>| pairs).unwrap();
    assert_eq!(copy.call(&pairs).unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert_eq!(Array::from_shape_vec(len, pairs).unwrap_err().kind(), ErrorKind::OutOfMemory);
}
