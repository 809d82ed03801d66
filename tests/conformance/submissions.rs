//! What a call costs a GPU besides its shaders, and that saving on it hides no fault.

use accfuse::prelude::*;
use accfuse::{ErrorKind, Stats, array_while};
use accfuse_tests::{Line, Subject, assert_same, conform};

conform! {
    a_repeated_call_is_one_submission_and_makes_nothing, kernels_that_may_fault_share_a_submission,
    a_value_for_the_host_takes_one_more, only_a_slice_is_moved_again, no_loop_runs_on_what_a_fault_left,
    a_fault_is_found_around_a_transform_in_place, threads_that_share_a_queue_keep_their_faults_apart,
    results_can_be_awaited, a_download_has_four_chunks_in_flight,
}

const LEN: u32 = 1000;

/// What `call` adds to the totals of a subject that nothing else uses, once its pools are filled.
fn cost(t: &Subject, call: impl Fn()) -> Stats {
    (0..12).for_each(|_| call());
    let before = t.backend.stats();
    call();
    let mut cost = t.backend.stats();
    cost.kernels_compiled -= before.kernels_compiled;
    cost.kernels_launched -= before.kernels_launched;
    cost.bytes_uploaded -= before.bytes_uploaded;
    cost.bytes_downloaded -= before.bytes_downloaded;
    cost.submissions -= before.submissions;
    cost.gpu_allocations -= before.gpu_allocations;
    cost
}

fn on_own_gpu(t: &Subject) -> Option<Subject> {
    (t.is_gpu() && t.executes()).then(|| t.fresh())
}

fn a_repeated_call_is_one_submission_and_makes_nothing(t: &Subject) {
    let Some(t) = on_own_gpu(t) else { return };
    let program = t.compile(|x: Acc<u32>| {
        let totals = (x * 3).scanl1(|a, b| a + b);
        (totals.reverse().map(|x| x.cast::<BabyBear>()).take(256).fft(), totals.sum())
    });
    let x = Array::from_iter(0..LEN);
    let cost = cost(&t, || {
        let (spectrum, sum) = program.call(&x).unwrap();
        spectrum.wait().and(sum.wait()).unwrap();
    });
    assert!(cost.kernels_launched >= 3, "{cost:?}");
    assert_eq!((cost.submissions, cost.kernels_compiled, cost.gpu_allocations), (1, 0, 0));
    assert_eq!((cost.bytes_uploaded, cost.bytes_downloaded), (0, 0));
}

fn kernels_that_may_fault_share_a_submission(t: &Subject) {
    let Some(t) = on_own_gpu(t) else { return };
    let program =
        t.compile(|x: Acc<usize>| x.gather(&x.gather(&x).compute()).compute().map(|x| 5000 / (x + 1)));
    let x = Array::from_iter((0..500).rev());
    assert_same(
        &program.call(&x).unwrap().to_vec().unwrap(),
        &Vec::from_iter((1..=500).rev().map(|x| 5000 / x)),
    );
    let cost = cost(&t, || program.call(&x).unwrap().wait().unwrap());
    assert_eq!((cost.kernels_launched, cost.submissions, cost.gpu_allocations), (3, 1, 0));
}

fn a_value_for_the_host_takes_one_more(t: &Subject) {
    let Some(t) = on_own_gpu(t) else { return };
    let (program, x) = (t.compile(|x: Acc<u32>| x.filter(|x| (x & 1).eq(0))), Array::from_iter(0..LEN));
    let cost = cost(&t, || program.call(&x).unwrap().wait().unwrap());
    assert_eq!((cost.submissions, cost.bytes_downloaded), (2, 8));
}

fn only_a_slice_is_moved_again(t: &Subject) {
    let Some(t) = on_own_gpu(t) else { return };
    let program = t.compile(|(x, y): (Acc<u32>, Acc<u32>)| x + y);
    let (array, slice) = (Array::from_iter(0..LEN), vec![1; LEN as usize]);
    let cost = cost(&t, || {
        assert_same(&program.call((&array, &slice)).unwrap().to_vec().unwrap(), &Vec::from_iter(1..=LEN));
    });
    assert_eq!((cost.bytes_uploaded, cost.bytes_downloaded), (4000, 4000));
    assert_eq!((cost.kernels_launched, cost.submissions, cost.gpu_allocations), (1, 2, 0));
}

/// Each loop ends only on 7, which no faulting element gives.
fn no_loop_runs_on_what_a_fault_left(t: &Subject) {
    let line = Line::default();
    let sevens = Array::from(vec![1u32, 0, 1]).acc().map(|d| line.mark(14 / d) / 2).compute();
    let inner = sevens.map(|x| while_loop(x, |x| x.ne(7), |x| x * 2));
    t.fails(inner, ErrorKind::DivideByZero, &line, &["14"]);
    let outer = array_while(sevens, |x| x.map(|x| x.ne(7)).any(), |x| x * 2);
    t.fails(outer, ErrorKind::DivideByZero, &line, &["14"]);
}

fn a_fault_is_found_around_a_transform_in_place(t: &Subject) {
    let (before, after) = (Line::default(), Line::default());
    let program = t.compile(|(x, d): (Acc<Goldilocks>, Acc<u32>)| {
        let quotient = d.map(|d| before.mark(6 / d)).sum();
        let spectrum = x.map(|x| x + quotient.get().cast::<Goldilocks>()).fft().compute();
        spectrum.map(|y| after.mark(y.inv() / y))
    });
    if t.executes() {
        let call = |x: [u64; 4], d: u32| {
            let x = t.backend.run(Array::from_iter(x.map(Goldilocks::new)).acc().map(|x| x * 2)).unwrap();
            program.call((x, &[d])).and_then(|y| y.to_vec())
        };
        before.expect(&call([1, 0, 0, 0], 0).unwrap_err(), ErrorKind::DivideByZero, &[]);
        after.expect(&call([1, 1, 1, 1], 7).unwrap_err(), ErrorKind::DivideByZero, &[]);
        assert_eq!(call([1, 0, 0, 0], 7).unwrap(), [Goldilocks::new(4).inv(); 4]);
    }
}

fn threads_that_share_a_queue_keep_their_faults_apart(t: &Subject) {
    let program = t.compile(|(x, d): (Acc<u32>, Acc<u32>)| (x / d).compute().reverse() + 1);
    std::thread::scope(|scope| {
        for thread in (0..6).filter(|_| t.executes()) {
            let program = &program;
            scope.spawn(move || {
                for round in 0..20u32 {
                    let (x, d) = (1000 * thread + round, (thread + round) % 3);
                    let outcome = program.call((&[x; 99], &[d; 99])).and_then(|y| y.to_vec());
                    let expected = x.checked_div(d).map(|y| vec![y + 1; 99]).ok_or(ErrorKind::DivideByZero);
                    assert_eq!(outcome.map_err(|error| error.kind()), expected);
                }
            });
        }
    });
}

fn results_can_be_awaited(t: &Subject) {
    let Some(pairs) = t.run(sequence::<u32>(5000).map(|x| (x * x, x.cast::<u8>()))) else { return };
    let future = async move { pairs.wait_async().await.and(pairs.to_vec_async().await) };
    let pairs = std::thread::spawn(|| pollster::block_on(future)).join().unwrap().unwrap();
    assert_same(&pairs, &Vec::from_iter((0..5000u32).map(|x| (x * x, x as u8))));
}

/// Each needs a buffer of its own, where chunks that took turns would share one. The last ends within a word.
fn a_download_has_four_chunks_in_flight(t: &Subject) {
    let Some(t) = on_own_gpu(t) else { return };
    let len = if t.config.is_tiny { 8 << 12 } else { 8 << 22 } - 3;
    let Some(bytes) = t.run(tabulate(len, |k| (k % 251).cast::<u8>())) else { return };
    bytes.wait().unwrap();
    let before = t.backend.stats();
    let downloaded = bytes.as_slice().unwrap();
    let after = t.backend.stats();
    assert!(downloaded.chunks(251).all(|period| downloaded.starts_with(period)));
    assert_same(&downloaded[..251], &Vec::from_iter(0..251));
    assert_eq!(after.submissions - before.submissions, 8);
    // The tiny configuration also has buffers for its marks.
    let buffers = after.gpu_allocations - before.gpu_allocations;
    assert!(buffers == 4 || t.config.is_tiny && buffers > 4, "{buffers}");
}
