//! `Backend::auto()` runs on the CPU what its GPU refuses, and a backend that was named does not.

use accfuse::prelude::*;
use accfuse::{BackendBuilder, ErrorKind};
use accfuse_tests::config::plain_device;
use accfuse_tests::{assert_same, has_gpu, is_child, noise, run_in_child};

/// Settings for a GPU with no `f64`, like a Mac's, and with small bindings.
fn weak_gpu() -> BackendBuilder {
    let (device, queue) = plain_device();
    Backend::builder().device(device, queue).binding_limit(4096).threads(1)
}

/// `auto` on that GPU, unless it could run nothing or the environment overrides the choice.
fn auto(settings: BackendBuilder) -> Option<Backend> {
    let is_overridden = std::env::var_os("ACCFUSE_BACKEND").is_some_and(|word| !word.is_empty());
    (has_gpu() && !is_overridden).then(|| settings.auto().unwrap())
}

#[track_caller]
fn assert_placed(plan: accfuse::Plan, kind: &str, reason: &str) {
    let text = plan.to_string();
    let first_line = text.lines().next().unwrap();
    assert!(plan.backend().starts_with(kind), "{text}");
    assert!(first_line.starts_with(&format!("runs on {kind}")) && first_line.contains(reason), "{text}");
    assert!(plan.to_svg().contains(&format!("runs on {kind}")));
}

#[test]
fn arrays_pass_between_programs_in_different_places() {
    let Some(backend) = auto(weak_gpu()) else { return };
    let double = backend.run1(|xs: Acc<f32>| xs * 2.0).unwrap();
    let nudge = backend.run1(|xs: Acc<f32>| ((xs.cast::<f64>() + 1e10) + 1.0 - 1e10).cast::<f32>()).unwrap();
    assert_placed(double.plan(), "gpu", "");
    assert_placed(nudge.plan(), "cpu", "no f64");
    assert!(
        double.assembly().unwrap().contains("@compute") && !nudge.assembly().unwrap().contains("@compute")
    );

    let result = double.call(nudge.call(double.call(&[1.0, 2.0]).unwrap()).unwrap()).unwrap();
    assert_eq!(result.to_vec().unwrap(), [6.0, 10.0]);
    assert_eq!(backend.stats().kernels_launched, 3);
    assert_eq!(nudge.profile(&[1.0]).unwrap().1.kernels().len(), 1);
    assert!(result.buffer(&backend).is_ok());
}

#[test]
fn an_f64_inside_a_record_is_refused_as_any_other() {
    let zs = Array::from(vec![Complex::new(1.0f64, 0.0), Complex::new(3.0, 0.0)]).acc();
    for (graph, expected) in [(zs.reverse(), [3.0, 1.0]), (zs.fft(), [4.0, -2.0])] {
        assert_eq!(weak_gpu().gpu().unwrap().run(graph.clone()).unwrap_err().kind(), ErrorKind::Unsupported);
        if let Some(backend) = auto(weak_gpu()) {
            assert_eq!(backend.run(graph).unwrap().to_vec().unwrap(), expected.map(Complex::from));
        }
    }
}

#[test]
fn each_call_runs_where_its_sizes_allow() {
    let Some(backend) = auto(weak_gpu()) else { return };
    let look_up = backend.run1(|(table, keys): (Acc<u32>, Acc<usize>)| table.gather(&keys)).unwrap();
    for (len, kind, reason) in [(100, "gpu", ""), (50_000, "cpu", "gather"), (100, "gpu", "")] {
        let (table, keys) = (noise::<u32>(len, 1), [len - 1, 0, len / 2]);
        assert_eq!(look_up.call((&table, &keys)).unwrap().to_vec().unwrap(), keys.map(|key| table[key]));
        assert_placed(look_up.plan(), kind, reason);
    }
    // A fault is the program's own, wherever it runs.
    for len in [100, 50_000] {
        assert_eq!(look_up.call((&vec![0; len], &[len])).unwrap_err().kind(), ErrorKind::OutOfBounds);
    }
}

/// A signal whose spectrum is all fives.
fn impulse(len: usize) -> Array<Goldilocks> {
    Array::from_iter((0..len).map(|k| Goldilocks::new(if k == 0 { 5 } else { 0 })))
}

#[test]
fn an_argument_that_was_given_up_survives_a_refusal() {
    let Some(backend) = auto(weak_gpu()) else { return };
    let transform = backend.run1(|xs: Acc<Goldilocks>| xs.fft()).unwrap();
    assert_same(&transform.call(impulse(1 << 14)).unwrap().to_vec().unwrap(), &[Goldilocks::new(5); 1 << 14]);
    assert_placed(transform.plan(), "cpu", "bindings");

    // The GPU could transform in place, and refuses only the kernel after that.
    let both = |(xs, table): (Acc<Goldilocks>, Acc<u32>)| {
        table.gather(&xs.fft().compute().map(|x| x.cast::<usize>() * 9000))
    };
    let on_gpu = backend.run(impulse(4).acc().reverse().compute().reverse()).unwrap();
    let found = backend.run1(both).unwrap().call((on_gpu, &Vec::from_iter(0..50_000))).unwrap();
    assert_eq!(found.to_vec().unwrap(), [45_000; 4]);
}

#[test]
fn a_transform_still_works_in_place_where_memory_is_short() {
    let (rows, len) = (512, 16);
    let bytes = 8 * rows * len;
    let settings = weak_gpu().binding_limit(1 << 20).memory_budget(bytes as u64 * 3 / 2);
    let Some(backend) = auto(settings) else { return };
    let impulses =
        backend.run(tabulate((rows, len), |(_, k)| k.eq(0).cast::<u32>().cast::<Goldilocks>())).unwrap();
    let transform = backend.run1(|xs: Acc<Goldilocks, Dim2>| xs.fft()).unwrap();
    assert_eq!(transform.call(&impulses).unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert_same(&transform.call(impulses).unwrap().to_vec().unwrap(), &vec![Goldilocks::ONE; rows * len]);
}

/// Mesa's software driver refuses this only once it has run.
#[test]
fn a_long_loop_gives_its_result() {
    let Some(backend) = auto(weak_gpu()) else { return };
    let last = |n: Exp<usize>| fold_range(0, n, constant(0u32), |x, _| x * 1_664_525 + 1);
    let expected = (0..90_000).fold(0u32, |x, _| x.wrapping_mul(1_664_525).wrapping_add(1));
    assert_eq!(backend.run(Array::from(vec![90_000]).acc().map(last)).unwrap().to_vec().unwrap(), [expected]);
}

#[test]
fn a_gpu_that_was_named_refuses() {
    let backend = if is_child() { weak_gpu().auto() } else { weak_gpu().gpu() }.unwrap();
    assert_eq!(backend.run1(|xs: Acc<f64>| xs * 2.0).unwrap_err().kind(), ErrorKind::Unsupported);
    if !is_child() {
        run_in_child("auto::a_gpu_that_was_named_refuses", &[("ACCFUSE_BACKEND", "gpu")]);
    }
}
