//! Arrays are values, wherever they live.

use accfuse::prelude::*;
use accfuse_tests::{Subject, assert_same, conform};

conform! {
    host_writes_reach_the_next_call, snapshots_and_clones_keep_their_values, results_outlive_later_calls,
    borrowed_slices_are_not_kept, arrays_move_between_backends, arrays_stay_on_the_device,
    threads_share_a_compiled_function,
}

fn host_writes_reach_the_next_call(t: &Subject) {
    let double = t.compile(|xs: Acc<i32>| xs * 2);
    if t.executes() {
        let mut xs = Array::from(vec![1, 2, 3]);
        assert_eq!(double.call(&xs).unwrap().to_vec().unwrap(), [2, 4, 6]);
        xs.as_mut_slice().unwrap()[0] = 10;
        let mut ys = double.call(&xs).unwrap();
        ys.as_mut_slice().unwrap()[2] = -1;
        assert_eq!(double.call(&ys).unwrap().to_vec().unwrap(), [40, 8, -2]);
    }
}

fn snapshots_and_clones_keep_their_values(t: &Subject) {
    let mut xs = Array::from(vec![1, 2]);
    let (before, clone) = (xs.acc(), xs.clone());
    t.check(&before + 1, [2, 3]);
    xs.as_mut_slice().unwrap()[0] = 100;
    t.check(before.zip_with(&xs.acc(), |old, new| new - old), [99, 0]);
    let negate = t.compile(|xs: Acc<i32>| -xs);
    if t.executes() {
        assert_eq!(negate.call(clone.clone()).unwrap().to_vec().unwrap(), [-1, -2]);
    }
    assert_eq!(clone.to_vec().unwrap(), [1, 2]);
}

fn results_outlive_later_calls(t: &Subject) {
    let t = t.fresh();
    let f = t.compile(|k: Scalar<u16>| fill(3001, k));
    if t.executes() {
        let kept: Vec<_> = (0..30).map(|k| (k, f.call(k).unwrap())).filter(|(k, _)| k % 3 == 0).collect();
        drop((f, t));
        kept.iter().for_each(|(k, array)| assert_same(array.as_slice().unwrap(), &[*k; 3001]));
    }
}

fn borrowed_slices_are_not_kept(t: &Subject) {
    let f = t.compile(|xs: Acc<u8>| (&xs + 1, xs));
    let mut data: Vec<u8> = (0..100).collect();
    for start in (0..5).filter(|_| t.executes()) {
        let expected = data[start..97].to_vec();
        let (successors, same) = f.call(&data[start..97]).unwrap();
        data.reverse();
        assert_same(same.as_slice().unwrap(), &expected);
        assert_same(successors.as_slice().unwrap(), &Vec::from_iter(expected.iter().map(|x| x + 1)));
    }
}

fn arrays_move_between_backends(t: &Subject) {
    // The second device cuts its arrays into pieces of another size.
    let other = t.with(|builder| builder.binding_limit(2048));
    let backends = [&t.backend, &other.backend, &Backend::interpreter(), &t.backend];
    let steps =
        backends.map(|backend| backend.run1(|xs: Acc<(i64, bool)>| xs.map(|(x, b)| (x + 1, !b))).unwrap());
    if t.executes() {
        let start = Array::from_iter((0..3001).map(|i| (i, i % 3 == 0)));
        let end = steps.iter().fold(start, |xs, step| step.call(&xs).unwrap());
        assert_same(&end.to_vec().unwrap(), &Vec::from_iter((0..3001).map(|i| (i + 4, i % 3 == 0))));
    }
}

fn arrays_stay_on_the_device(t: &Subject) {
    let t = t.fresh();
    let step = t.compile(|xs: Acc<u32>| xs + 1);
    if !t.executes() {
        return;
    }
    let bytes = if t.is_gpu() { 4 * 5000 } else { 0 };
    let traffic = || (t.backend.stats().bytes_uploaded, t.backend.stats().bytes_downloaded);
    let mut xs = Array::from(vec![0u32; 5000]);
    let ys = (0..5).fold(step.call(&xs).unwrap(), |ys, _| step.call(&ys).unwrap());
    step.call(&xs).unwrap().wait().unwrap();
    assert_eq!(traffic(), (bytes, 0));
    assert!(t.backend.stats().kernels_launched >= 7);
    assert_same(&ys.to_vec().unwrap(), &[6; 5000]);
    assert_same(ys.as_slice().unwrap(), &[6; 5000]);
    step.call(&ys).unwrap().wait().unwrap();
    assert_eq!(traffic(), (bytes, bytes));
    xs.as_mut_slice().unwrap()[0] = 1;
    step.call(&xs).unwrap().wait().unwrap();
    assert_eq!(traffic(), (2 * bytes, bytes));
}

fn threads_share_a_compiled_function(t: &Subject) {
    let f = t.compile(|(xs, d): (Acc<u32>, Scalar<u32>)| (xs / d).sum());
    let xs = Array::from_iter(0..20_000u32);
    let work = |thread: u32| {
        t.check(sequence::<u32>(9) + thread, thread..thread + 9);
        for d in (0..12).map(|k| (k + thread) % 4).filter(|_| t.executes()) {
            let actual = f.call((&xs, d)).and_then(|sum| sum.value()).map_err(|error| error.kind());
            let expected = (0..20_000u32).map(|x| x.checked_div(d)).sum::<Option<u32>>();
            assert_eq!(actual, expected.ok_or(accfuse::ErrorKind::DivideByZero));
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || work(thread))));
}

/// Fails to compile if a handle cannot be kept, or sent to another thread.
const _: fn() = || {
    fn is_handle<T: Clone + Send + Sync + 'static>() {}
    is_handle::<(Acc<(u8, f32), Dim2>, Scalar<bool>, Array<i64>, Backend)>();
    is_handle::<(Compiled<Acc<u8>, Scalar<u8>>, accfuse::Plan, accfuse::Error)>();
};

#[test]
fn a_vector_goes_in_without_a_copy() {
    let data = vec![1.0f32; 100];
    let address = data.as_ptr();
    let mut array = Array::from(data);
    assert_eq!(array.as_slice().unwrap().as_ptr(), address);
    assert_eq!(array.as_mut_slice().unwrap().as_ptr(), address);
}
