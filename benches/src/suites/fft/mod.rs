//! Fourier transforms and convolutions, in place, against the specialist libraries.

pub mod arkworks;
pub mod plonky3;
mod rustfft;

use accfuse::{Acc, Array, BabyBear, Backend, Complex, Dim2, Goldilocks, Stark252};

use crate::isa::Isa;
use crate::programs::{Element, Job};
use crate::timing::{Timer, timer};
use crate::{Contest, Mean, Result, Row, Suite, size_label};

/// Single and batched transforms over fields and complex numbers.
pub const SUITE: Suite = Suite {
    name: "fft",
    rows,
    is_large: |row| row.elements > POINTS,
    means: &[
        Mean {
            includes: |row| row.peer != "rustfft" && row.elements < POINTS,
            ..Mean::of_all("Single field transforms", "Plonky3 and arkworks")
        },
        Mean {
            includes: |row| row.peer != "rustfft" && row.elements >= POINTS,
            ..Mean::of_all("Batched field transforms", "Plonky3")
        },
        Mean { includes: |row| row.peer == "rustfft", ..Mean::of_all("Complex transforms", "RustFFT") },
    ],
};

/// The least points of a batch.
const POINTS: usize = 1 << 22;

/// The versions of a peer, once each has given `expected` for rows of `len` elements.
type Peers<T> = fn(job: Job, len: usize, input: &[T], expected: &[T]) -> Result<Vec<(&'static str, Timer)>>;

/// A compiled job.
type Call<T> = Box<dyn Fn(Array<T, Dim2>) -> accfuse::Result<Array<T, Dim2>>>;

fn row<T: Element>(
    name: &str,
    job: Job,
    (rows, len): (usize, usize),
    (peer, peers): (&'static str, Peers<T>),
    goal: f64,
) -> Row {
    // RustFFT alone picks its instructions at run time.
    let is_fair = peer == "rustfft" || Isa::suits_libraries();
    Row {
        group: match job {
            Job::Forward => "forward",
            Job::Inverse => "inverse",
            Job::CosetForward => "coset_forward",
            Job::CosetInverse => "coset_inverse",
            Job::Convolution => "convolution",
        },
        case: format!(
            "{name}/{}{}",
            if rows == 1 { String::new() } else { format!("{rows}x") },
            size_label(len)
        ),
        peer: if is_fair { peer } else { "a library built for another CPU" },
        elements: rows * len,
        bytes: rows * len * size_of::<T>() * if job == Job::Convolution { 3 } else { 2 },
        goal: is_fair.then_some(goal),
        setup: Box::new(move |backend, elements| {
            let len = if elements.is_multiple_of(rows * len) { len } else { 64 };
            contest(backend, job, (elements / len, len), peers)
        }),
    }
}

fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for job in [Job::Forward, Job::Inverse, Job::CosetForward, Job::CosetInverse] {
        for len in [2048, 4096, 32768, 262_144] {
            rows.push(row::<Goldilocks>("Goldilocks", job, (1, len), ("plonky3", plonky3::goldilocks), 0.5));
            rows.push(row::<Stark252>(
                "Stark252",
                job,
                (1, len),
                ("arkworks", arkworks::peers::<_, arkworks::Stark252>),
                0.4,
            ));
        }
    }
    for (job, goal) in [(Job::Forward, 1.0), (Job::Convolution, 0.8)] {
        rows.push(row::<Goldilocks>("Goldilocks", job, (256, 16384), ("plonky3", plonky3::goldilocks), goal));
        rows.push(row::<BabyBear>("BabyBear", job, (256, 16384), ("plonky3", plonky3::baby_bear), goal));
    }
    rows.push(row::<BabyBear>("BabyBear", Job::Forward, (50, 1 << 21), ("plonky3", plonky3::baby_bear), 1.0));
    let lens = [1024, 4096, 262_144, 1000, 1009]
        .map(|len: usize| (Job::Forward, len, if len.is_power_of_two() { 1.1 } else { 1.5 }));
    for (job, len, goal) in lens.into_iter().chain([(Job::Convolution, 4096, 0.8)]) {
        rows.push(row::<Complex<f32>>("f32", job, (POINTS / len, len), ("rustfft", rustfft::peers), goal));
        rows.push(row::<Complex<f64>>("f64", job, (POINTS / len, len), ("rustfft", rustfft::peers), goal));
    }
    rows.sort_by_key(|row| row.group);
    rows
}

/// Each side gives up its array to the next transform, so both work in place.
fn contest<T: Element>(
    backend: &Backend,
    job: Job,
    shape: (usize, usize),
    peers: Peers<T>,
) -> Result<Contest> {
    let input = T::random(shape.0 * shape.1);
    let array = || Array::from_shape_vec(shape, input.clone());
    let call: Call<T> = if job == Job::Convolution {
        let (program, y) =
            (backend.run1(|(x, y): (Acc<T, Dim2>, Acc<T, Dim2>)| (x.fft() * y.fft()).ifft())?, array()?);
        Box::new(move |x| program.call((x, &y)))
    } else {
        let program = backend.run1(|x: Acc<T, Dim2>| T::transform(job, &x))?;
        Box::new(move |x| program.call(x))
    };
    // This input is kept, so the result is in a buffer from the pool, as any but a first one is.
    let first = array()?;
    let result = call(first.clone())?;
    let (peers, mut latest) = (peers(job, shape.1, &input, result.as_slice()?)?, Some(result));
    let ours = timer(move || {
        let next = call(latest.take().expect("the last call put it back"))?;
        Ok(latest.insert(next).wait()?)
    });
    Ok(Contest { ours, peers })
}

/// A peer's `step` on a pool of one thread and on all, once `judge` has passed what each made of `start`.
fn on_pools<S: Clone + Send + 'static>(
    names: [&'static str; 2],
    start: &S,
    step: impl Fn(&mut S) + Clone + Send + Sync + 'static,
    judge: &dyn Fn(&S) -> Result<()>,
) -> Result<Vec<(&'static str, Timer)>> {
    crate::peer::on_pools(names, |pool| {
        let (mut state, step) = (start.clone(), step.clone());
        pool.install(|| step(&mut state));
        judge(&state)?;
        let timed = move |repeats| {
            Ok(pool.install(|| {
                let start = std::time::Instant::now();
                (0..repeats).for_each(|_| step(std::hint::black_box(&mut state)));
                start.elapsed()
            }))
        };
        Ok(Box::new(timed))
    })
}
