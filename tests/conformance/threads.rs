//! One backend, used from many threads, from a pool of the user's, and after a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;

use accfuse::{ErrorKind, array_while, prelude::*};
use accfuse_tests::{Subject, assert_same, conform, scaled};
use rayon::prelude::*;

conform!(
    sixteen_threads_share_everything,
    calls_from_a_rayon_pool,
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
