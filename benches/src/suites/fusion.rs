//! Programs written as several array operations, against loops that were fused by hand.

use std::ops::Range;
use std::sync::Arc;

use accfuse::{Acc, Backend};
use ndarray::{ArrayView1, ArrayViewMut1, Zip};

use super::{host, random};
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::programs::{chain, chain_element, saxpy};
use crate::{Contest, Mean, Result, Row, Suite, size_label};

/// saxpy, a dot product and a chain of five maps. Only the size that streams from memory has goals.
pub const SUITE: Suite = Suite::new(
    "fusion",
    rows,
    &[Mean { includes: |row| row.peer == "rust", ..Mean::of_all("Fusion", "Hand-fused Rust") }],
);

const STREAMING: usize = 1 << 24;
/// Four vectors of AVX-512 or eight of AVX2, which hides the latency of an addition.
const ACCUMULATORS: usize = 64;

fn rows() -> Vec<Row> {
    let at_sizes = |group, peer, arrays: usize, goal, setup: fn(&Backend, usize) -> Result<Contest>| {
        [1 << 16, 1 << 20, STREAMING].map(|n| Row {
            group,
            case: format!("f32/{}", size_label(n)),
            peer,
            elements: n,
            bytes: arrays * n * size_of::<f32>(),
            goal: (n == STREAMING).then_some(goal),
            setup: Box::new(setup),
        })
    };
    let rows = [
        at_sizes("saxpy", "rust", 3, 1.05, saxpy_contest),
        at_sizes("dot", "rust", 2, 1.05, dot_contest),
        at_sizes("chain", "rust", 2, 1.05, chain_contest),
        at_sizes("chain_unfused", "ndarray", 2, 0.25, unfused_chain_contest),
    ];
    rows.into_iter().flatten().collect()
}

/// Equal but for rounding: a GPU may contract a product and a sum, and sums are taken in any order.
pub fn close(ours: f32, peers: f32) -> bool {
    (ours - peers).abs() <= 1e-5 * peers.abs()
}

fn saxpy_contest(backend: &Backend, n: usize) -> Result<Contest> {
    let program = backend.run1(saxpy)?;
    let (a, x, y) = (2.5, random(n, 1), random(n, 2));
    let (xs, ys) = (x.clone(), y.clone());
    let peer = move |part: Range<usize>, out: &mut [f32]| {
        saxpy_loop(a, &host(&xs)[part.clone()], &host(&ys)[part], out)
    };
    Contest::by_parts(n, move || program.call((a, &x, &y)), Arc::new(peer), close)
}

fn dot_contest(backend: &Backend, n: usize) -> Result<Contest> {
    let program = backend.run1(|(x, y): (Acc<f32>, Acc<f32>)| (x * y).sum())?;
    let (x, y) = (random(n, 1), random(n, 2));
    let shared = (x.clone(), y.clone());
    let peer = move |threads: Threads, out: &mut [f32]| {
        let (x, y) = (host(&shared.0), host(&shared.1));
        out[0] = threads.sum::<f32>(n, |part| dot_loop(&x[part.clone()], &y[part]).into()) as f32;
    };
    Contest::checked(1, move || program.call((&x, &y)), peer, close)
}

fn chain_contest(backend: &Backend, n: usize) -> Result<Contest> {
    let (program, x) = (backend.run1(chain)?, random(n, 1));
    let xs = x.clone();
    let peer = move |part: Range<usize>, out: &mut [f32]| chain_loop(&host(&xs)[part], out);
    Contest::by_parts(n, move || program.call(&x), Arc::new(peer), close)
}

fn unfused_chain_contest(backend: &Backend, n: usize) -> Result<Contest> {
    let (program, x) = (backend.run1(chain)?, random(n, 1));
    let xs = x.clone();
    Contest::checked(
        n,
        move || program.call(&x),
        move |threads, out| ndarray_chain(threads, host(&xs), out),
        close,
    )
}

/// Five passes, with no allocation: the first fills the output, and the rest work in place.
fn ndarray_chain(threads: Threads, x: &[f32], out: &mut [f32]) {
    threads.fill(out, |part, out| ndarray_map(&x[part], out, |v| v * 1.5));
    threads.fill(out, |_, out| ndarray_map_in_place(out, |v| v + 0.25));
    threads.fill(out, |_, out| ndarray_map_in_place(out, |v| v * v));
    threads.fill(out, |_, out| ndarray_map_in_place(out, |v| v - 0.03125));
    threads.fill(out, |_, out| ndarray_map_in_place(out, |v| v.max(0.5)));
}

for_this_cpu! {
    fn saxpy_loop(a: f32, x: &[f32], y: &[f32], out: &mut [f32]) {
        for ((out, x), y) in out.iter_mut().zip(x).zip(y) {
            *out = a * x + y;
        }
    }

    fn dot_loop(x: &[f32], y: &[f32]) -> f32 {
        let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<ACCUMULATORS>(), y.as_chunks::<ACCUMULATORS>());
        let mut sums = [0.0; ACCUMULATORS];
        for (x, y) in x.iter().zip(y) {
            for lane in 0..ACCUMULATORS {
                sums[lane] += x[lane] * y[lane];
            }
        }
        sums.into_iter().chain(x_rest.iter().zip(y_rest).map(|(x, y)| x * y)).sum()
    }

    fn chain_loop(x: &[f32], out: &mut [f32]) {
        for (out, &x) in out.iter_mut().zip(x) {
            *out = chain_element(x);
        }
    }

    fn ndarray_map(x: &[f32], out: &mut [f32], f: impl Fn(f32) -> f32) {
        Zip::from(ArrayViewMut1::from(out)).and(ArrayView1::from(x)).for_each(|out, &x| *out = f(x));
    }

    fn ndarray_map_in_place(out: &mut [f32], f: impl Fn(f32) -> f32) {
        ArrayViewMut1::from(out).mapv_inplace(f);
    }
}
