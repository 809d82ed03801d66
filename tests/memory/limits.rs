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

/// Whether this is the process in which to run a test, under a cap on its address space. If it is
/// not, this starts that process and expects the test to pass there.
#[cfg(target_os = "linux")]
fn is_capped(test: &str, kibibytes: u64) -> bool {
    if !is_child() {
        let _alone = alone();
        let script = format!(r#"ulimit -v {kibibytes} && exec "$0" {test}"#);
        let mut command = Command::new("sh");
        command.args(["-c", &script]).arg(std::env::current_exe().unwrap()).env(accfuse_tests::CHILD, "1");
        let output = command.output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
    }
    is_child()
}

/// The most whole mebibytes that can be allocated now.
#[cfg(target_os = "linux")]
fn mebibytes_left() -> usize {
    let fits = |mebibytes: usize| {
        let mut probe = Vec::<u8>::new();
        std::hint::black_box(&mut probe).try_reserve_exact(mebibytes << 20).is_ok()
    };
    (0..1024).rfind(|&mebibytes| fits(mebibytes)).unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn idle_buffers_make_way_under_a_cap() {
    if !is_capped("idle_buffers_make_way_under_a_cap", 600_000) {
        return;
    }
    let zeros =
        || Backend::builder().threads(1).cpu().unwrap().run1(|len: Scalar<usize>| fill(len, 0u64)).unwrap();
    let (own, other) = (zeros(), zeros());
    // Zeros take address space and no memory. More is left than the 64 MiB that `malloc` has in reserve.
    let _ballast = std::hint::black_box(vec![0u8; (mebibytes_left() - 120) << 20]);
    let nearly_all = (mebibytes_left() - 5) << 20;
    for holder in [&own, &other] {
        drop(holder.call(20 << 17).unwrap());
        assert!(mebibytes_left() << 20 < nearly_all, "the pool has kept the buffer");
        assert_eq!(own.call(nearly_all / 8).unwrap().len(), nearly_all / 8);
    }
    let half = own.call(nearly_all / 16).unwrap();
    drop(other.call(20 << 17).unwrap());
    assert_eq!(half.to_vec().unwrap().len(), nearly_all / 16);
}

#[test]
#[cfg(target_os = "linux")]
fn a_huge_closure_is_compiled_or_refused_under_a_cap() {
    if !is_capped("a_huge_closure_is_compiled_or_refused", 1_000_000) {
        return;
    }
    let (cpu, base) = (Backend::builder().threads(1).cpu().unwrap(), Stark252::from(3));
    let power = |products: u64| {
        let chain = fill(2, base).map(|x| (0..products).fold(x, |y, _| y * x));
        cpu.run(chain).and_then(|powers| powers.to_vec()).map_err(|error| error.kind())
    };
    assert_eq!(power(200_000), Err(ErrorKind::OutOfMemory));
    let _ballast = std::hint::black_box(vec![0u8; (mebibytes_left() - 100) << 20]);
    let sines = fill(2, 1f64).map(|x| (0..60_000).fold(x, |y, _| y.sin()));
    assert_eq!(cpu.run(sines).unwrap_err().kind(), ErrorKind::OutOfMemory);
    // The longest chain that is not refused must not run out of memory either.
    let (products, powers) = (1..30).rev().find_map(|k| Some((1000 * k, power(1000 * k).ok()?))).unwrap();
    assert_eq!(powers, [base.pow(products + 1); 2]);
    assert!(products >= 4000, "only {products} products were compiled");
    // Nor one without calls, whose every operation is several instructions in vectors.
    let scramble = |steps: usize| {
        let chain = Array::from(vec![7u8; 2]).acc().map(|x| (0..steps).fold(x, |y, _| (y * x) ^ (y >> 1u32)));
        cpu.run(chain).and_then(|bytes| bytes.to_vec()).ok()
    };
    let (steps, bytes) = (1..20).rev().find_map(|k| Some((500 * k, scramble(500 * k)?))).unwrap();
    assert_eq!(bytes, [(0..steps).fold(7u8, |y, _| y.wrapping_mul(7) ^ (y >> 1)); 2]);
    assert!(steps >= 2000, "only {steps} steps were compiled");
}

#[test]
#[cfg(target_os = "linux")]
fn refusals_hold_under_a_cap_on_the_address_space() {
    if !is_capped("refusals_hold_under_a_cap", 2_000_000) {
        return;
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
