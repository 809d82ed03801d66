//! The rows against Thrust and CUB.

use std::any::type_name;

use accfuse::{Acc, Array, Backend, Dim, Integer, Scalar, sequence, tabulate};
use accfuse_benches::programs::random;
use accfuse_benches::{Result, size_label};
use num_traits::{AsPrimitive, WrappingSub};
use rand::distr::{Distribution, StandardUniform};

use super::{Row, Sizes, host};
use crate::peer::{Program, Request};
use crate::work::{Work, bytes};

/// Both sides hold an input and an output at once, and a card of 8 GiB should do.
const MOST_ARRAY_BYTES: usize = 1 << 30;

pub fn tabulations(sizes: Sizes) -> Vec<Row> {
    let of_types =
        [tabulations_of::<i8>, tabulations_of::<i16>, tabulations_of::<i32>, tabulations_of::<i64>];
    let mut rows: Vec<_> = of_types.into_iter().flat_map(|rows| rows(sizes)).collect();
    rows.sort_by_key(|row| row.peer.job != "sequence");
    rows
}

fn tabulations_of<T: Integer + WrappingSub>(sizes: Sizes) -> Vec<Row>
where
    usize: AsPrimitive<T>,
    StandardUniform: Distribution<T>,
{
    let at_size = |full: usize| {
        let (element, size) = (type_name::<T>(), sizes.elements(full));
        let row = |job, prepare: fn(&Backend, usize) -> Result<Work>| {
            let peer = Request { program: Program::Thrust, job, element, size };
            Row::new(format!("{job}/{element}/{}", size_label(full)), peer, 1.1, move |gpu| {
                prepare(gpu, size)
            })
        };
        [row("sequence", counting::<T>), row("seg_size", differences::<T>)]
    };
    [1 << 24, (MOST_ARRAY_BYTES / size_of::<T>()).min(1 << 28)].into_iter().flat_map(at_size).collect()
}

fn counting<T: Integer>(backend: &Backend, n: usize) -> Result<Work>
where
    usize: AsPrimitive<T>,
{
    let program = backend.run1(|n: Scalar<usize>| sequence::<T>(n))?;
    Work::new(Vec::new(), move || program.call(n), move || (0..n).map(AsPrimitive::as_).collect())
}

fn differences<T: Integer + WrappingSub>(backend: &Backend, n: usize) -> Result<Work>
where
    StandardUniform: Distribution<T>,
{
    unary(
        backend,
        random::<T>(n + 1, 1),
        |offsets| tabulate(offsets.len() - 1, |i| offsets.at(i + 1) - offsets.at(i)),
        |offsets| offsets.windows(2).map(|pair| pair[1].wrapping_sub(&pair[0])).collect(),
    )
}

pub fn collectives(sizes: Sizes) -> Vec<Row> {
    let at_size = |full: usize| {
        let n = sizes.elements(full);
        let row = |job, element, results, goal, prepare: fn(&Backend, usize) -> Result<Work>| {
            let bins = if job == "histogram" { format!(" in {results} bins") } else { String::new() };
            let peer = Request { program: Program::Cub, job, element, size: results };
            Row::new(format!("{job}/{element}/{}{bins}", size_label(full)), peer, goal, move |gpu| {
                prepare(gpu, n)
            })
        };
        [
            row("sum", "u32", 1, 1.15, sum),
            row("scan", "u32", n, 1.15, scan),
            row("histogram", "u8", 256, 1.15, |gpu, n| histogram(gpu, random::<u8>(n, 1), 256)),
            row("histogram", "u32", 4096, 1.15, |gpu, n| {
                histogram(gpu, host(&random::<u32>(n, 1)).iter().map(|x| x % 4096).collect(), 4096)
            }),
            row("sort", "u32", n, 1.5, sort),
        ]
    };
    [1 << 24, 1 << 26].into_iter().flat_map(at_size).collect()
}

fn sum(backend: &Backend, n: usize) -> Result<Work> {
    unary(backend, random::<u32>(n, 1), |x| x.sum(), |x| vec![x.iter().copied().fold(0, u32::wrapping_add)])
}

fn scan(backend: &Backend, n: usize) -> Result<Work> {
    let running = |total: &mut u32, &x: &u32| {
        *total = total.wrapping_add(x);
        Some(*total)
    };
    unary(
        backend,
        random::<u32>(n, 1),
        |x| x.scanl1(|a, b| a + b),
        move |x| x.iter().scan(0, running).collect(),
    )
}

fn histogram<T: Integer + AsPrimitive<usize>>(backend: &Backend, x: Array<T>, bins: usize) -> Result<Work> {
    let count = move |x: &[T]| {
        let mut counts = vec![0; bins];
        x.iter().for_each(|x| counts[x.as_()] += 1);
        counts
    };
    unary(backend, x, |x| x.map(|x| x.cast::<usize>()).histogram(bins), count)
}

fn sort(backend: &Backend, n: usize) -> Result<Work> {
    let sorted = |x: &[u32]| {
        let mut sorted = x.to_vec();
        sorted.sort_unstable();
        sorted
    };
    unary(backend, random::<u32>(n, 1), |x| x.sort(), sorted)
}

fn unary<T: Integer, U: Integer, D: Dim>(
    backend: &Backend,
    x: Array<T>,
    ours: impl FnOnce(Acc<T>) -> Acc<U, D>,
    native: impl FnOnce(&[T]) -> Vec<U> + 'static,
) -> Result<Work> {
    let (program, shared) = (backend.run1(ours)?, x.clone());
    Work::new(vec![bytes(host(&x))], move || program.call(&x), move || native(host(&shared)))
}
