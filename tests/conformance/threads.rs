//! One backend, used from many threads, from a pool of the user's, with little stack, and after a panic.

use std::cell::Cell;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::sync::mpsc::{Sender, channel};

use accfuse::{BigWord, Dim, Elem, ErrorKind, array_cond, array_while, prelude::*};
use accfuse_tests::{Subject, assert_same, conform, scaled};
use rayon::prelude::*;

conform!(
    sixteen_threads_share_everything,
    calls_from_a_rayon_pool,
    large_kernels_need_little_stack,
    deep_programs_need_little_stack,
    a_call_as_its_thread_ends,
    a_panic_while_tracing_leaves_nothing_behind
);

/// Long enough for a backend to call its own helpers, where that is quick.
fn len(t: &Subject) -> u32 {
    if t.is_interpreter() || t.is_gpu() || t.config.is_tiny { 700 } else { 150_000 }
}

fn sixteen_threads_share_everything(t: &Subject) {
    let (t, len, start) = (t.fresh(), len(t), Barrier::new(16));
    let input = Array::from_iter(0..len);
    let divide = t.compile(|(xs, d): (Acc<u32>, Scalar<u32>)| xs / d);
    let round_trip =
        t.compile(|xs: Acc<u32>| xs.map(|x| x.cast::<BabyBear>()).fft().ifft().map(|x| x.cast::<u32>()));
    let Some(unread) = t.run(input.acc() * 2) else { return };
    let work = |thread: u32, round: u32| {
        let d = thread + round + 1;
        match (thread + round) % 6 {
            0 => assert_same(
                divide.call((&input, d)).unwrap().as_slice().unwrap(),
                &Vec::from_iter((0..len).map(|x| x / d)),
            ),
            1 => {
                let outcome = divide.call((&unread, 0)).and_then(|quotients| quotients.wait());
                assert_eq!(outcome.unwrap_err().kind(), ErrorKind::DivideByZero);
            }
            2 => {
                // Each length replaces the code that the function ran last.
                let row = Vec::from_iter(0..4 << (thread % 4));
                assert_same(round_trip.call(&row).unwrap().as_slice().unwrap(), &row);
            }
            3 => t.check((unread.acc() ^ d).maximum(), (0..len).map(|x| (2 * x) ^ d).max()),
            4 => {
                let mut own = unread.clone();
                own.as_mut_slice().unwrap().fill(d);
                assert_same(divide.call((own, d)).unwrap().as_slice().unwrap(), &vec![1; len as usize]);
            }
            _ => assert_same(unread.as_slice().unwrap(), &Vec::from_iter((0..len).map(|x| 2 * x))),
        }
    };
    std::thread::scope(|scope| {
        for thread in 0..16 {
            let (start, work) = (&start, &work);
            scope.spawn(move || {
                start.wait();
                (0..scaled(6, 120)).for_each(|round| work(thread, round));
            });
        }
    });
}

fn calls_from_a_rayon_pool(t: &Subject) {
    let (t, len) = (t.fresh(), u64::from(len(t)));
    let total = t.compile(|k: Scalar<u64>| (sequence::<u64>(len as usize) * k).compute().sum());
    if !t.executes() {
        return;
    }
    let call = |k: u64| total.call(k).unwrap().value().unwrap();
    for threads in [1, 5] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let nested = |k| <[u64; 2]>::from(rayon::join(|| call(k), || call(2 * k))).iter().sum::<u64>();
        let sum: u64 = pool.install(|| (0..20).into_par_iter().map(nested).sum());
        assert_eq!(sum, 3 * 190 * len * (len - 1) / 2);
    }
    // A closure that waits for the pool may have to run another task, which traces in its turn.
    let stealing = |k: u32| sequence::<u32>(3).map(|x| x + (0..k).into_par_iter().sum::<u32>());
    (1..9u32).into_par_iter().for_each(|k| t.check(stealing(k), (0..3).map(|x| x + k * (k - 1) / 2)));
}

/// Runs `work` on a thread with 64 KiB of stack. Overflowing that ends the process.
fn with_little_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let small = std::thread::Builder::new().stack_size(64 << 10);
    std::thread::scope(|scope| small.spawn_scoped(scope, work).unwrap().join().unwrap())
}

/// Opens a backend, compiles a graph, shows its plan and its code, and runs it, all with little stack.
fn check_with_little_stack<T: Elem + PartialEq + Debug, D: Dim>(
    t: &Subject,
    graph: Acc<T, D>,
    expected: Vec<T>,
) {
    let actual = with_little_stack(|| {
        let t = &t.fresh();
        let program = t.compile(|()| graph);
        let actual = t.executes().then(|| program.call(()).unwrap().to_vec().unwrap());
        assert!(program.plan().to_string().contains("kernel"));
        assert_eq!(program.assembly().is_ok(), !t.is_interpreter());
        actual
    });
    actual.inspect(|actual| assert_same(actual, &expected));
}

/// Their frames hold panels, tiles, limbs and spilled values.
fn large_kernels_need_little_stack(t: &Subject) {
    let is_slow = t.is_gpu() || t.is_interpreter();
    let n = if is_slow { 12 } else { 200 };
    let matrix = sequence::<u32>(n * n).compute().reshape((n, n));
    let entry = |k: usize| (0..n).map(|j| (k / n * n + j) * (j * n + k % n)).sum::<usize>() as u32;
    check_with_little_stack(t, matrix.matmul(&matrix), (0..n * n).map(entry).collect());

    let (rows, len) = if is_slow { (2, 16) } else { (32, 1 << 14) };
    let spectra = (0..rows * len).map(|k| Goldilocks::new(if k % len == 0 { len as u64 } else { 0 }));
    check_with_little_stack(t, fill((rows, len), Goldilocks::ONE).fft(), spectra.collect());

    // Every value of the first chain is live until the second reads it.
    let steps = if is_slow { 3 } else { 200 };
    let spilling = sequence::<u32>(2).map(|x| {
        let start = x.cast::<BigWord<128>>() - 3;
        let chain = Vec::from_iter(std::iter::successors(Some(start), |&y| Some(y + y)).take(steps));
        chain.into_iter().rev().reduce(|total, y| total ^ y).unwrap()
    });
    let on_host = |x: u128| {
        let start = BigWord::<128>::from(x) - BigWord::from(3u128);
        std::iter::successors(Some(start), |&y| Some(y + y)).take(steps).reduce(|total, y| total ^ y).unwrap()
    };
    if !t.is_gpu() {
        check_with_little_stack(t, spilling, vec![on_host(0), on_host(1)]);
    }
}

/// The passes, the interpreter and the executor recurse over what nests.
fn deep_programs_need_little_stack(t: &Subject) {
    fn staircase(x: Exp<u32>, level: u32, depth: u32) -> Exp<u32> {
        if level == depth {
            x
        } else {
            cond(x.eq(level), || 700 / (x + 1), || staircase(x, level + 1, depth) + 1)
        }
    }
    let depth = if t.is_gpu() { 30 } else { 100 };
    let climbed = (0..111).map(|x| if x < depth { 700 / (x + 1) + x } else { x + depth });
    check_with_little_stack(t, sequence::<u32>(111).map(|x| staircase(x, 0, depth)), climbed.collect());

    fn nested(xs: Acc<u32>, depth: u32) -> Acc<u32> {
        let is_short = xs.len().map(|len| len.lt(9));
        if depth == 0 { xs } else { array_cond(&is_short, || nested(&xs + 1, depth - 1), || xs.clone()) }
    }
    check_with_little_stack(t, nested(sequence(2), 32), vec![32, 33]);
}

fn a_call_as_its_thread_ends(t: &Subject) {
    struct Last(Compiled<Scalar<u32>, Scalar<u32>>, Sender<u32>);
    impl Drop for Last {
        fn drop(&mut self) {
            self.1.send(self.0.call(5).unwrap().value().unwrap()).unwrap();
        }
    }
    thread_local!(static LAST: Cell<Option<Last>> = const { Cell::new(None) });
    if t.is_gpu() {
        return t.check_health();
    }
    let (double, (sender, receiver)) = (t.compile(|x: Scalar<u32>| x * 2), channel());
    // Destructors run in the opposite order of first use, so this one follows the backend's own.
    with_little_stack(move || {
        LAST.set(Some(Last(double.clone(), sender)));
        double.call(1).unwrap();
    });
    assert_eq!(receiver.recv(), Ok(10));
}

fn a_panic_while_tracing_leaves_nothing_behind(t: &Subject) {
    fn give_up<T>() -> T {
        // Unlike `panic!`, this prints nothing.
        std::panic::resume_unwind(Box::new("given up"))
    }
    let programs: [fn(Acc<u32>) -> Acc<u32>; 5] = [
        |_| give_up(),
        |xs| xs.map(|_| give_up::<Exp<u32>>()),
        |xs| xs.map(|x| while_loop(x, |x| x.lt(9), |x| cond(x.eq(1), || x, give_up::<Exp<u32>>))),
        |xs| xs.scanl1(|_, _| give_up::<Exp<u32>>()),
        |xs| array_while(xs, |xs| xs.sum().map(|sum| sum.lt(9)), |xs| xs.map(|_| give_up::<Exp<u32>>())),
    ];
    // A level of nesting that each left behind would add up past the limits.
    for program in programs.iter().cycle().take(600) {
        assert!(catch_unwind(AssertUnwindSafe(|| t.backend.run1(program))).is_err());
    }
    let doubled = array_while(fill(2, 1u32), |xs| xs.sum().map(|sum| sum.lt(9)), |xs| xs * 2);
    t.check(doubled.map(|x| while_loop(x, |x| x.lt(10), |x| x + 3)), [11; 2]);

    // Half a branch is no program, even if the closure around it goes on.
    let recovered = sequence::<u32>(3).map(|x| {
        assert!(catch_unwind(AssertUnwindSafe(|| cond(x.eq(1), || x * 7, give_up::<Exp<u32>>))).is_err());
        x + 1
    });
    assert_eq!(t.attempt(recovered).unwrap().unwrap_err().kind(), ErrorKind::InvalidProgram);
    t.check_health();
}
