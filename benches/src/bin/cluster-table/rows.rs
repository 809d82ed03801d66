//! The programs. Both sides run the same traced function, on arguments that their backend computes.

use std::time::Instant;

use accfuse::prelude::*;
use accfuse::{Args, Arrays, Dim, Edge, Elem, random};
use accfuse_benches::Result;
use accfuse_benches::memory::resident_bytes;
use accfuse_benches::programs::saxpy;
use accfuse_benches::timing::median;
use accfuse_crypto::{Bn254, Point, msm};

const LONG: usize = 1 << 26;
const SIDE: usize = 1 << 13;
const TRANSFORM: usize = 1 << 24;
const TERMS: usize = 1 << 20;
const CALLS: usize = 5;

/// What one process measured.
#[derive(Default)]
pub struct Figures {
    pub seconds: f64,
    /// The rise of its resident set, in bytes.
    pub held: f64,
    /// The bytes that it sent in a call.
    pub sent: f64,
    /// It depends on every element of the result, and on its place.
    pub digest: String,
}

type Sent<'a> = &'a dyn Fn() -> u64;

pub struct Row {
    pub name: &'static str,
    pub goal: f64,
    /// The bytes of its arguments and results.
    pub data: usize,
    pub run: fn(&Backend, Sent) -> Result<Figures>,
}

pub const ROWS: [Row; 6] = [
    Row { name: "map/saxpy/2^26", goal: 1.1, data: 12 * LONG, run: map },
    Row { name: "fold/dot/2^26", goal: 1.1, data: 8 * LONG, run: fold },
    Row { name: "stencil/jacobi/8192²", goal: 1.1, data: 8 * SIDE * SIDE, run: stencil },
    Row { name: "msm/BN254/2^20", goal: 1.1, data: 96 * TERMS, run: multiply },
    Row { name: "fft/Goldilocks/2^24", goal: 1.6, data: 16 * TRANSFORM, run: transform },
    Row { name: "sort/u32/2^26", goal: 1.6, data: 8 * LONG, run: sort },
];

fn map(backend: &Backend, sent: Sent) -> Result<Figures> {
    let arguments = || backend.run((random::<f32, _>(LONG, 1), random::<f32, _>(LONG, 2)));
    let program = backend.run1(|(x, y)| saxpy((fill((), 2.5f32), x, y)))?;
    measure(sent, &program, arguments, |z| digest(backend, z, |z| z.to_bits().cast()))
}

fn fold(backend: &Backend, sent: Sent) -> Result<Figures> {
    let arguments = || backend.run((random::<u32, _>(LONG, 1), random::<u32, _>(LONG, 2)));
    let program = backend.run1(|(x, y): (Acc<u32>, Acc<u32>)| x.dot(&y))?;
    measure(sent, &program, arguments, |total| Ok(total.value()?.to_string()))
}

fn stencil(backend: &Backend, sent: Sent) -> Result<Figures> {
    let program = backend.run1(|grid: Acc<f32, Dim2>| {
        grid.stencil(Edge::Clamp, |w| (w.at((-1, 0)) + w.at((1, 0)) + w.at((0, -1)) + w.at((0, 1))) * 0.25)
    })?;
    let arguments = || backend.run(random::<f32, _>((SIDE, SIDE), 1));
    measure(sent, &program, arguments, |grid| digest(backend, grid, |x| x.to_bits().cast()))
}

fn multiply(backend: &Backend, sent: Sent) -> Result<Figures> {
    let program = backend.run1(|(points, scalars)| msm::<Bn254>(&points, &scalars))?;
    let g = Point::<Bn254>::generator();
    let multiples: Array<_> = std::iter::successors(Some(g), |&point| Some(point + g)).take(1021).collect();
    let points = tabulate(TERMS, |k| multiples.acc().at(k % multiples.len()));
    let scalars = random::<u64, _>(TERMS, 1).map(|word| word.cast::<Bn254Fr>().pow(5));
    measure(
        sent,
        &program,
        || backend.run((points, scalars)),
        |sum| Ok(sum.value()?.coordinates().ok_or("the sum is the identity")?[0].to_string()),
    )
}

fn transform(backend: &Backend, sent: Sent) -> Result<Figures> {
    let program = backend.run1(|x: Acc<Goldilocks>| x.fft())?;
    let arguments = || backend.run(random::<u64, _>(TRANSFORM, 1).map(|word| word.cast::<Goldilocks>()));
    measure(sent, &program, arguments, |spectrum| digest(backend, spectrum, |x| x.cast()))
}

fn sort(backend: &Backend, sent: Sent) -> Result<Figures> {
    let program = backend.run1(|x: Acc<u32>| x.sort())?;
    measure(sent, &program, || backend.run(random::<u32, _>(LONG, 1)), |x| digest(backend, x, |x| x.cast()))
}

fn digest<T: Elem, D: Dim>(
    backend: &Backend,
    array: Array<T, D>,
    bits: fn(T::Exp) -> Exp<u64>,
) -> Result<String> {
    Ok(backend
        .run(array.acc().flatten().imap(|k, x| bits(x) * (k * k * 2 + 1).cast::<u64>()).sum())?
        .value()?
        .to_string())
}

/// The arguments stay in use, so that no call may overwrite them.
fn measure<A: Arrays, R: Arrays, V: Args<A> + Clone>(
    sent: Sent,
    program: &Compiled<A, R>,
    arguments: impl FnOnce() -> accfuse::Result<V>,
    digest: impl FnOnce(R::Values) -> Result<String>,
) -> Result<Figures> {
    // The peak so far is that of compiling.
    std::fs::write("/proc/self/clear_refs", "5")?;
    let (before, arguments) = (resident_bytes("VmRSS:")?, arguments()?);
    program.call(arguments.clone())?;
    let call = |_| {
        let start = Instant::now();
        program.call(arguments.clone())?;
        Ok(start.elapsed().as_secs_f64())
    };
    let (seconds, sent_before) = (median((0..CALLS).map(call).collect::<Result<_>>()?), sent());
    let result = program.call(arguments.clone())?;
    let (sent, held) = ((sent() - sent_before) as f64, resident_bytes("VmHWM:")? - before);
    Ok(Figures { seconds, held, sent, digest: digest(result)? })
}
