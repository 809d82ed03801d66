//! Closures that Rust's own loops have made long: what they cost to run, and to compile.

use std::array::from_fn;
use std::fmt::Debug;
use std::ops::{Add, Mul, Sub};
use std::time::Instant;

use accfuse::prelude::*;
use accfuse::{BabyBear4, Elem, FieldParameters, Fp};
use accfuse_benches::suites::random;
use accfuse_benches::timing::{median_seconds, timer};
use accfuse_benches::{Result, check_elements};

use crate::Host;
use crate::report::{Report, time, verdict};

trait Ring: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {}
impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Ring for T {}

/// The elements of a call whose time is that of compiling.
const FEW: usize = 16;

pub fn print(report: &mut Report, host: Host, gpu: Option<&Backend>) {
    let note = "A step or a permutation of one element, on all threads. \
                Compilation is from tracing to the end of a first small call, on a fresh backend.";
    report.table("Long closures", note, &["Measured", "Goal", "Met"]);
    let alone = |seconds| vec![time(seconds), String::new(), String::new()];
    let within = |seconds, goal| vec![time(seconds), format!("≤ {}", time(goal)), verdict(seconds <= goal)];
    for steps in [100, 600, 20_000] {
        report
            .row(&format!("figures/closure/chain/{steps}"), || Ok(alone(chain_step(&host.open()?, steps)?)));
    }
    for (name, is_rolled) in [("rust_loops", false), ("fold_range", true)] {
        let name = format!("figures/closure/poseidon2/{name}");
        report.row(&name, || Ok(alone(permutation(&host.open()?, is_rolled)?)));
    }
    report.row("figures/closure/constraints/5000", || Ok(within(constraints(&host.open()?, 5000)?, 1.0)));
    report.row("figures/closure/Fq12/64", || Ok(within(tower_products(&host.open()?, 64)?, 1.0)));
    if let Some(gpu) = gpu {
        report.row("figures/closure/gpu_reads/1000", || Ok(within(reads(gpu, 1000)?, 3.0)));
    }
}

fn elements(len: usize, seed: u64) -> Result<Vec<BabyBear>> {
    Ok(random::<u64>(len, seed).as_slice()?.iter().map(|&x| BabyBear::new(x)).collect())
}

/// Checks the first results of a program, and gives the seconds that each of its elements takes.
fn time_each<T: Elem + Copy + PartialEq + Debug>(
    program: Compiled<Acc<T>, Acc<T>>,
    x: Vec<T>,
    on_host: impl Fn(T) -> T,
) -> Result<f64> {
    let (len, expected, x) = (x.len(), Vec::from_iter(x[..FEW].iter().map(|&x| on_host(x))), Array::from(x));
    check_elements(&program.call(&x)?.to_vec()?[..FEW], &expected, |a, b| a == b)?;
    Ok(median_seconds(&mut [timer(move || Ok(program.call(&x)?.wait()?))])?[0] / len as f64)
}

/// The seconds that a graph takes from its tracing to its result, which is then checked.
fn time_first<T: Elem + Copy + PartialEq + Debug>(
    backend: &Backend,
    graph: impl FnOnce() -> Acc<T>,
    expected: impl Iterator<Item = T>,
) -> Result<f64> {
    let start = Instant::now();
    let found = backend.run(graph())?.to_vec()?;
    let seconds = start.elapsed().as_secs_f64();
    check_elements(&found, &Vec::from_iter(expected), |a, b| a == b)?;
    Ok(seconds)
}

fn chain_step(backend: &Backend, steps: usize) -> Result<f64> {
    fn chain<T: Ring>(x: T, steps: usize) -> T {
        (0..steps).fold(x, |x, _| x * x + x)
    }
    let program = backend.run1(|x: Acc<BabyBear>| x.map(|x| chain(x, steps)))?;
    Ok(time_each(program, elements(1 << 14, 1)?, |x| chain(x, steps))? / steps as f64)
}

/// The first round of each stage of Poseidon2 on 16 `BabyBear`s, and the end. The middle stage is partial.
const STAGES: [usize; 4] = [0, 4, 17, 21];

/// A round of Poseidon2. Its constants, and the diagonal of a partial round, are the caller's.
fn round<T: Ring>(mut x: [T; 16], diagonal: Option<[T; 16]>, key: impl Fn(usize) -> T) -> [T; 16] {
    let seventh = |x: T| (x * x * x) * ((x * x) * (x * x));
    if let Some(diagonal) = diagonal {
        x[0] = seventh(x[0] + key(0));
        let sum = x[1..].iter().fold(x[0], |sum, &x| sum + x);
        return from_fn(|k| x[k] * diagonal[k] + sum);
    }
    let x: [T; 16] = from_fn(|k| seventh(x[k] + key(k)));
    let mixed: [T; 16] = from_fn(|k| {
        let (four, next) = (&x[k / 4 * 4..], x[k / 4 * 4 + (k + 1) % 4]);
        (four[0] + four[1]) + (four[2] + four[3]) + x[k] + (next + next)
    });
    from_fn(|k| (mixed[k % 4] + mixed[k % 4 + 4]) + (mixed[k % 4 + 8] + mixed[k % 4 + 12]) + mixed[k])
}

fn permute<T: Ring>(state: [T; 16], diagonal: [T; 16], key: impl Fn(usize) -> T) -> [T; 16] {
    (0..STAGES[3]).fold(state, |state, r| {
        round(state, (STAGES[1]..STAGES[2]).contains(&r).then_some(diagonal), |k| key(16 * r + k))
    })
}

fn permutation(backend: &Backend, is_rolled: bool) -> Result<f64> {
    let (keys, diagonal, words) = (elements(16 * STAGES[3], 2)?, elements(16, 3)?, elements(16 << 14, 4)?);
    let (table, diagonal) = (Array::from(keys.clone()).acc(), from_fn(|k| diagonal[k]));
    let stage = |state: [Exp<BabyBear>; 16], stage: usize| {
        let diagonal = (stage == 1).then(|| diagonal.map(constant));
        let step = |state, r: Exp<usize>| round(state, diagonal, |k| table.at(16 * r + k));
        fold_range(STAGES[stage], STAGES[stage + 1], state, step)
    };
    let program = backend.run1(|states: Acc<[BabyBear; 16]>| match is_rolled {
        true => states.map(|state| (0..3).fold(state, stage)),
        false => states.map(|state| permute(state, diagonal.map(constant), |k| constant(keys[k]))),
    })?;
    let states = words.chunks(16).map(|state| from_fn(|k| state[k])).collect();
    time_each(program, states, |state| permute(state, diagonal, |k| keys[k]))
}

/// Cubic constraints on picks of 64 columns and two rows, combined by the powers of a challenge.
pub fn constraints(backend: &Backend, count: usize) -> Result<f64> {
    fn cubic<T: Ring>(picks: &[u8], cell: impl Fn(usize, usize) -> T) -> T {
        let [a, b, c, d] = from_fn(|k| cell(usize::from(picks[k] >> 7), usize::from(picks[k] % 64)));
        a * b * c - d
    }
    let (trace, picks) = (elements(64 * (FEW + 1), 5)?, random::<u8>(4 * count, 6).to_vec()?);
    let alpha = BabyBear4::new([3, 1 << 30, 5, 77].map(BabyBear::new));
    let columns = Array::from_shape_vec((64, FEW + 1), trace.clone())?.acc();
    let challenge = Array::from(vec![alpha]).acc();
    let combined = |row: Exp<usize>| {
        let value = |picks| Exp::<BabyBear4>::from_base(cubic(picks, |next, k| columns.at((k, row + next))));
        picks.chunks(4).fold(constant(BabyBear4::ZERO), |sum, picks| sum * challenge.at(0) + value(picks))
    };
    let expected = |row: usize| {
        let value = |picks| BabyBear4::from_base(cubic(picks, |next, k| trace[k * (FEW + 1) + row + next]));
        picks.chunks(4).fold(BabyBear4::ZERO, |sum, picks| sum * alpha + value(picks))
    };
    time_first(backend, || tabulate(columns.extents().1 - 1, combined), (0..FEW).map(expected))
}

/// BN254's base field, as a user would declare it.
enum Base {}

impl FieldParameters for Base {
    type Word = Word256;
    const MODULUS: &str = "21888242871839275222246405745257275088696311157297823662689037894645226208583";
    const GENERATOR: u64 = 3;
}

type Fq = Fp<Base>;

/// A product in BN254's Fq12, as a polynomial of degree 5 over Fq2 in which `w^6 = 9 + u`.
fn tower_product<T: Ring>(a: [T; 12], b: [T; 12]) -> [T; 12] {
    let nine_times = |x: T| (0..3).fold(x, |x, _| x + x) + x;
    let term = |k: usize, j: usize| {
        let ([p, q], [r, s]) =
            (from_fn(|part| a[2 * j + part]), from_fn(|part| b[(k + 6 - j) % 6 * 2 + part]));
        let (real, imaginary) = (p * r - q * s, (p + q) * (r + s) - p * r - q * s);
        if j <= k { [real, imaginary] } else { [nine_times(real) - imaginary, nine_times(imaginary) + real] }
    };
    let sums: [[T; 2]; 6] = from_fn(|k| {
        (1..6).map(|j| term(k, j)).fold(term(k, 0), |sum, term| from_fn(|part| sum[part] + term[part]))
    });
    from_fn(|k| sums[k / 2][k % 2])
}

fn tower_products(backend: &Backend, count: usize) -> Result<f64> {
    fn power<T: Ring>(x: [T; 12], count: usize) -> [T; 12] {
        (0..count).fold(x, |y, _| tower_product(y, x))
    }
    let seeds = random::<u64>(12 * FEW, 7).to_vec()?;
    let x = Vec::from_iter(seeds.chunks(12).map(|seeds| from_fn(|k| Fq::new(seeds[k]).pow(5))));
    let input = Array::<[Fq; 12]>::from(x.clone()).acc();
    time_first(backend, || input.map(|x| power(x, count)), x.into_iter().map(|x| power(x, count)))
}

/// A driver's own cache of shaders must be off for this to mean anything.
fn reads(gpu: &Backend, count: usize) -> Result<f64> {
    let x = random::<u32>(count + FEW, 8);
    let (table, x) = (x.acc(), x.to_vec()?);
    let sums = || tabulate(FEW, |i| (0..count).fold(constant(0u32), |sum, k| sum + table.at(i + k)));
    let expected = (0..FEW).map(|i| x[i..i + count].iter().fold(0, |sum: u32, &x| sum.wrapping_add(x)));
    time_first(gpu, sums, expected)
}
