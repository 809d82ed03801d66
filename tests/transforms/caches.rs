//! What a backend keeps of its transforms, and when it gives that up.

use accfuse::prelude::*;
use accfuse_tests::config::shared;
use accfuse_tests::{Subject, conform, scaled};

conform!(but the interpreter: tables_make_way_for_arrays);

/// The kernels that a second round of calls at these lengths compiles.
fn recompiled(t: &Subject, lens: &[usize]) -> u64 {
    let program = t.compile(|len: Scalar<usize>| fill(len, Complex::new(1.0f32, 0.0)).fft());
    let round = || {
        for &len in lens {
            let first = program.call(len).unwrap().as_slice().unwrap()[0];
            assert!((first.re / len as f32 - 1.0).abs() < 1e-5, "{first} at a length of {len}");
        }
        t.backend.stats().kernels_compiled
    };
    let after_one = round();
    round() - after_one
}

#[test]
fn long_lengths_in_turn_are_compiled_once() {
    assert_eq!(recompiled(&shared::cpu().fresh(), &[1_000_003, 1_000_033]), 0);
}

#[test]
fn many_lengths_in_turn_are_compiled_once() {
    assert_eq!(recompiled(&shared::cpu().fresh(), &Vec::from_iter(scaled(2..92, 1000..1090))), 0);
}

/// Each of these has a table of over 96 kB.
#[test]
fn tables_take_only_a_share_of_the_budget() {
    let with_budget =
        |bytes| recompiled(&shared::cpu().with(|builder| builder.memory_budget(bytes)), &[4001, 4003]);
    assert_eq!(with_budget(4 << 20), 0);
    assert!(with_budget(640 << 10) > 0);
}

/// The programs are alive, and each has run, so each holds its table.
fn tables_make_way_for_arrays(t: &Subject) {
    const BUDGET: usize = 1 << 16;
    let t = t.with(|builder| builder.memory_budget(BUDGET as u64));
    let one = Complex::new(1.0f32, 0.0);
    let convolution = t.compile(|()| fill(17, one).fft().map(|z| z.re().round()));
    let coset = t
        .compile(|()| tabulate(64, |j| j.eq(0).cast::<u32>().cast::<BabyBear>()).coset_fft(BabyBear::new(3)));
    let fixed_point = t.compile(|()| fill(64, Complex::new(0i16, 0)).fft_q15());
    let filling = t.compile(|()| fill(BUDGET / 4, 7u32));
    for _ in (0..2).filter(|_| t.executes()) {
        assert_eq!(convolution.call(()).unwrap().to_vec().unwrap()[..2], [17.0, 0.0]);
        assert_eq!(coset.call(()).unwrap().to_vec().unwrap(), [BabyBear::ONE; 64]);
        assert_eq!(fixed_point.call(()).unwrap().to_vec().unwrap(), [Complex::new(0, 0); 64]);
        assert_eq!(filling.call(()).unwrap().len(), BUDGET / 4);
    }
}
