//! The reads of library code are proved to be in range, so their kernels carry no checks.

use accfuse::Edge;
use accfuse::prelude::*;
use accfuse_tests::{Subject, conform};

conform!(index_maps_need_no_checks, stencils_need_no_checks, searches_need_no_checks);

/// A kernel with a check left in it would not join the pass of a transform. The first coefficient is the sum.
#[track_caller]
fn expect_proved(t: &Subject, f: impl FnOnce(Acc<usize>) -> Acc<usize>, sum: u64) {
    let (t, x) = (t.fresh(), Array::from_iter(0..16).acc());
    let Some(spectrum) = t.elements(f(x).map(|x| x.cast::<BabyBear>()).fft()) else { return };
    assert_eq!(spectrum[0], BabyBear::new(sum));
    assert!(t.is_interpreter() || !t.fuses_fully() || t.backend.stats().kernels_launched == 1);
}

fn index_maps_need_no_checks(t: &Subject) {
    expect_proved(t, |x| x.take(3).concat(&x.drop(11)), 3 + 65);
    expect_proved(t, |x| x.drop(11).pad(5, 6, 1), 65 + 11);
    expect_proved(t, |x| x.drop(15).broadcast(16) + &x, 240 + 120);
}

fn stencils_need_no_checks(t: &Subject) {
    for (edge, sum) in [(Edge::Clamp, 467), (Edge::Mirror, 470), (Edge::Wrap, 480), (Edge::Constant(0), 422)]
    {
        expect_proved(t, |x| x.stencil(edge, |w| w.at(-3) + w.at(-1) + w.at(1) + w.at(2)), sum);
    }
}

/// The code that is compiled up front has no checks, so only a launch that fails to prove them needs more.
fn searches_need_no_checks(t: &Subject) {
    let t = t.fresh();
    let search = t.compile(|(sorted, queries): (Acc<u32>, Acc<u32>)| sorted.lower_bound(&queries));
    if t.executes() {
        let compiled = t.backend.stats().kernels_compiled;
        let compiles_again = |sorted: Vec<u32>, expected: [usize; 2]| {
            assert_eq!(search.call((&sorted, &vec![3, 500])).unwrap().to_vec().unwrap(), expected);
            t.backend.stats().kernels_compiled > compiled
        };
        assert!(!compiles_again((0..100).collect(), [3, 100]));
        // No place is within an empty vector.
        assert!(compiles_again(vec![], [0, 0]) || t.is_interpreter());
    }
}
