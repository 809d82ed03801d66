//! Closures that Rust's own loops have made long. A CPU calls their products, and a GPU rolls their
//! reads back into a loop. Each is written once, for the host and for a closure.

use std::array::from_fn;
use std::ops::{Add, Mul, Sub};

use accfuse::prelude::*;
use accfuse::{BabyBear4, ErrorKind, Field, Word512};
use accfuse_tests::{Line, Subject, conform, noise};

conform! {
    chains_of_products, many_distinct_constants, a_permutation, constraints, products_across_branches_and_loops, products_of_wide_polynomials,
    wide_integers_and_functions, long_runs_of_reads, a_fault_in_a_long_run_of_reads,
}

trait Ring: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {}
impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Ring for T {}

/// Two vectors of the most lanes, and a few more.
const LEN: usize = 133;

fn elements<F>(len: usize, seed: u64, new: fn(u64) -> F) -> Vec<F> {
    noise::<u64>(len, seed).into_iter().map(new).collect()
}

/// A GPU spells every product out, and its software driver is slow to compile them.
fn size(t: &Subject, on_gpu: usize, elsewhere: usize) -> usize {
    if t.is_gpu() { on_gpu } else { elsewhere }
}

/// Expects a CPU with AVX2 to run a graph in calls of many lanes.
#[track_caller]
fn expect_vectors<T: accfuse::Elem>(t: &Subject, graph: &Acc<T>) {
    if t.backend.name().contains("AVX") && !t.config.is_tiny {
        let compiled = t.compile(|()| graph.clone());
        assert!(compiled.plan().to_string().contains("64 lanes"), "{}", compiled.plan());
        assert!(compiled.assembly().unwrap().contains("call callee 0"));
    }
}

fn chain<T: Ring>(x: T, steps: usize) -> T {
    (0..steps).fold(x, |y, _| y * y + x)
}

fn chains_of_products(t: &Subject) {
    fn check<F: Field + Ring + PartialEq + std::fmt::Debug>(
        t: &Subject,
        steps: usize,
        new: fn(u64) -> F,
    ) -> Acc<F> {
        let xs = elements(LEN, 1, new);
        let chains = Array::from(xs.clone()).acc().map(|x| chain(x, steps));
        t.check(chains.clone(), xs.iter().map(|&x| chain(x, steps)));
        t.check(chains.sum(), xs.iter().map(|&x| chain(x, steps)).reduce(F::add));
        chains
    }
    expect_vectors(t, &check(t, size(t, 20, 100), BabyBear::new));
    expect_vectors(t, &check(t, size(t, 30, 600), BabyBear::new));
    _ = check(t, size(t, 4, 200), Goldilocks::new);
    _ = check(t, size(t, 1, 30), Stark252::new);
}

fn many_distinct_constants(t: &Subject) {
    let (xs, coefficients) = (elements(LEN, 9, BabyBear::new), elements(size(t, 9, 5000), 10, BabyBear::new));
    let values = Array::from(xs.clone()).acc().map(|x| coefficients.iter().fold(x, |y, &c| y * x + c));
    expect_vectors(t, &values);
    t.check(values, xs.iter().map(|&x| coefficients.iter().fold(x, |y, &c| y * x + c)));
}

/// Full and partial rounds like those of Poseidon2, with a simpler linear layer.
fn permute<T: Ring>(mut state: [T; 16], rounds: usize, constant: impl Fn(u64) -> T) -> [T; 16] {
    let seventh = |x: T| (x * x * x) * ((x * x) * (x * x));
    for round in 0..rounds as u64 {
        state = from_fn(|k| {
            let key = constant(round * 977 + 31 * k as u64);
            if k == 0 || round % 3 == 0 { seventh(state[k] + key) } else { state[k] }
        });
        let sum = state.into_iter().reduce(T::add).unwrap();
        state = from_fn(|k| state[k] * constant(k as u64 + 2) + sum);
    }
    state
}

fn a_permutation(t: &Subject) {
    let rounds = size(t, 1, 21);
    let states =
        Vec::from_iter(elements(16 * LEN, 2, BabyBear::new).chunks(16).map(|state| from_fn(|k| state[k])));
    let permuted =
        Array::from(states.clone()).acc().map(|state| permute(state, rounds, |k| constant(BabyBear::new(k))));
    expect_vectors(t, &permuted);
    t.check(permuted, states.into_iter().map(|state| permute(state, rounds, BabyBear::new)));
}

fn cubic<T: Ring>(picks: &[u8], cell: impl Fn(usize, usize) -> T) -> T {
    let [a, b, c, d] = from_fn(|k| cell(usize::from(picks[k] % 64), usize::from(picks[k] >> 7)));
    a * b * c - d
}

fn constraints(t: &Subject) {
    let (trace, picks) = (elements(64 * LEN, 3, BabyBear::new), noise::<u8>(4 * size(t, 6, 1000), 4));
    let alpha = BabyBear4::new([3, 1 << 30, 5, 77].map(BabyBear::new));
    let (columns, challenge) = (Array::from(trace.clone()).acc(), Array::from(vec![alpha]).acc());
    let combined = tabulate(LEN, |row| {
        let value = |picks| cubic(picks, |column, next| columns.at((row + next) % LEN + column * LEN));
        let step = |sum: Exp<_>, picks| sum * challenge.at(0) + Exp::<BabyBear4>::from_base(value(picks));
        picks.chunks(4).fold(constant(BabyBear4::ZERO), step)
    });
    let expected = |row: usize| {
        let value = |picks| cubic(picks, |column, next| trace[(row + next) % LEN + column * LEN]);
        picks.chunks(4).fold(BabyBear4::ZERO, |sum, picks| sum * alpha + BabyBear4::from_base(value(picks)))
    };
    expect_vectors(t, &combined);
    t.check(combined, (0..LEN).map(expected));
}

/// Results and operands of calls outlive branches and loops that have calls of their own.
fn products_across_branches_and_loops(t: &Subject) {
    let (steps, xs) = (size(t, 2, 100), elements(LEN, 5, BabyBear::new));
    let actual = Array::from(xs.clone()).acc().imap(|i, x| {
        let before = chain(x, steps);
        let arms = cond((i % 3).eq(0), || chain(before, steps) - x, || chain(x + x, steps) * before);
        let step = |(y, z): (Exp<BabyBear>, _), _| (chain(y * before, steps) + z, y - arms);
        let (y, z) = fold_range(0, i % 4, (arms, x), step);
        chain(y, steps) * z + before
    });
    let expected = |(i, &x): (usize, &BabyBear)| {
        let before = chain(x, steps);
        let arms = if i % 3 == 0 { chain(before, steps) - x } else { chain(x + x, steps) * before };
        let (y, z) = (0..i % 4).fold((arms, x), |(y, z), _| (chain(y * before, steps) + z, y - arms));
        chain(y, steps) * z + before
    };
    t.check(actual, xs.iter().enumerate().map(expected));
}

/// The product of polynomials modulo `x^N + 1`.
fn negacyclic<T: Ring, const N: usize>(a: [T; N], b: [T; N]) -> [T; N] {
    let term =
        |k: usize, sum: T, j: usize| if j <= k { sum + a[j] * b[k - j] } else { sum - a[j] * b[k + N - j] };
    from_fn(|k| (1..N).fold(a[0] * b[k], |sum, j| term(k, sum, j)))
}

fn products_of_wide_polynomials(t: &Subject) {
    fn check<const N: usize>(t: &Subject, products: usize) {
        let xs = elements(9 * N, 6, |k| Bn254Fr::new(k).pow(5));
        let xs = Vec::from_iter(xs.chunks(N).map(|x| from_fn::<_, N, _>(|k| x[k])));
        let powers = Array::from(xs.clone()).acc().map(|x| (0..products).fold(x, |y, _| negacyclic(y, x)));
        t.check(powers, xs.iter().map(|&x| (0..products).fold(x, |y, _| negacyclic(y, x))));
    }
    if t.is_gpu() { check::<2>(t, 1) } else { check::<12>(t, 4) }
}

fn wide_integers_and_functions(t: &Subject) {
    let (steps, xs) = (size(t, 1, 30), elements(9, 7, |k| Word512::from(u128::from(k | 1))));
    let powers = Array::from(xs.clone()).acc().map(|x| (0..steps).fold(x, |y, _| y * y * x));
    t.check(powers, xs.iter().map(|&x| (0..steps).fold(x, |y, _| y.wrapping_mul(y).wrapping_mul(x))));

    // The step contracts, so its errors do not add up.
    let (steps, xs) = (size(t, 2, 200), Vec::from_iter((0..LEN).map(|k| k as f32 * 0.37)));
    let actual = Array::from(xs.clone()).acc().map(|x| (0..steps).fold(x, |y, _| y.sin() * 0.5 + x));
    for (actual, x) in t.elements(actual).into_iter().flatten().zip(xs) {
        let expected = (0..steps).fold(x, |y, _| y.sin() * 0.5 + x);
        assert!((actual - expected).abs() < 1e-4, "{actual} for {expected}");
    }
}

fn long_runs_of_reads(t: &Subject) {
    // A tiny GPU binds 1,024 words at once.
    let xs = noise::<u32>(1024, 8);
    let table = Array::from(xs.clone()).acc();
    let check = |actual: &dyn Fn(Exp<usize>) -> Exp<u32>, expected: &dyn Fn(usize) -> u32| {
        let graph = tabulate(21, actual);
        if t.is_gpu() {
            let loads = t.compile(|()| graph.clone()).assembly().unwrap().matches("= input").count();
            assert!((1..200).contains(&loads), "{loads} loads");
        }
        t.check(graph, (0..21).map(expected));
    };
    check(&|i| (0..1000usize).fold(constant(0u32), |sum, k| sum + table.at(i + k)), &|i| {
        xs[i..i + 1000].iter().fold(0, |sum, &x| sum.wrapping_add(x))
    });
    // The order matters, the index falls, the weight grows, and each read is used in two steps.
    let read = |i: Exp<usize>, k: u32| table.at(i + (999 - k as usize));
    let plain = |i: usize, k: u32| xs[i + (999 - k as usize)];
    check(&|i| (0..700).fold(constant(1u32), |y, k| (y * (3 + 2 * k) + read(i, k)) ^ read(i, k + 1)), &|i| {
        (0..700).fold(1u32, |y, k| y.wrapping_mul(3 + 2 * k).wrapping_add(plain(i, k)) ^ plain(i, k + 1))
    });
    // A window of rows, whose lengths are not those of the table's.
    let window = || (0..40usize).flat_map(|row| (0..20usize).map(move |column| (row, column)));
    check(
        &|i| window().fold(constant(0u32), |y, (row, column)| y * 3 + table.at(i + 25 * row + column)),
        &|i| {
            window().fold(0u32, |y, (row, column)| y.wrapping_mul(3).wrapping_add(xs[i + 25 * row + column]))
        },
    );
    // A value from the middle of the run is needed after it.
    let sums = |i: Exp<usize>| {
        Vec::from_iter((0..300usize).scan(constant(0u32), |y, k| {
            *y ^= table.at(i + k);
            Some(*y)
        }))
    };
    let xor = |i: usize, len: usize| xs[i..i + len].iter().fold(0, |y, x| y ^ x);
    t.check(
        tabulate(21, |i| {
            let sums = sums(i);
            sums[299] - sums[100]
        }),
        (0..21).map(|i| xor(i, 300).wrapping_sub(xor(i, 101))),
    );
}

fn a_fault_in_a_long_run_of_reads(t: &Subject) {
    let (line, table) = (Line::default(), Array::from(vec![1u32; 700]).acc());
    let sums = |starts: Vec<usize>| {
        Array::from(starts)
            .acc()
            .map(|i| (0..400usize).fold(constant(0u32), |sum, k| sum + line.mark(table.at(i + k))))
    };
    t.check(sums(vec![0, 300, 7]), [400; 3]);
    t.fails(sums(vec![0, 500, 7]), ErrorKind::OutOfBounds, &line, &["index 700"]);
}
