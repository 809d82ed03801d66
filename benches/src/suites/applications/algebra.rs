//! Dense linear algebra.

use std::array::from_fn;

use accfuse::Dim3;
use accfuse::prelude::*;
use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::simd::dot;
use super::support::{Matrix, cube_side, matrix, race, uniform32};
use crate::isa::for_this_cpu;
use crate::peer::Threads;
use crate::suites::host;
use crate::{Contest, Result};

pub fn matvec_by_broadcast(backend: &Backend, elements: usize) -> Result<Contest> {
    matvec(backend, elements, |(a, x)| (&a * x.broadcast(a.shape())).sum())
}

pub fn matvec_by_imap(backend: &Backend, elements: usize) -> Result<Contest> {
    matvec(backend, elements, |(a, x)| a.imap(|(_, j), v| v * x.at(j)).sum())
}

pub fn matvec_by_matmul(backend: &Backend, elements: usize) -> Result<Contest> {
    matvec(backend, elements, |(a, x)| a.matmul(&x))
}

fn matvec(
    backend: &Backend,
    elements: usize,
    program: fn((Matrix, Acc<f32>)) -> Acc<f32>,
) -> Result<Contest> {
    const BAND: usize = 16;
    let (program, n) = (backend.run1(program)?, elements.isqrt());
    let (a, x) = (matrix(n, uniform32(n * n, 1))?, Array::from(uniform32(n, 2)));
    let inputs = (a.clone(), x.clone());
    let peer = move |threads: Threads, out: &mut [f32]| {
        let (a, x) = (host(&inputs.0), host(&inputs.1));
        threads.chunks(out, BAND, |band, out| dot_products(&a[band * BAND * n..], x, out));
    };
    race([n, 0], 1e-5, move || program.call((&a, &x)), peer)
}

for_this_cpu! {
    fn dot_products(rows: &[f32], x: &[f32], out: &mut [f32]) {
        for (result, row) in out.iter_mut().zip(rows.chunks(x.len())) {
            *result = dot(row, x);
        }
    }
}

/// `Aᵀ(Ax)`, after PolyBench. The peer reads the matrix once.
pub fn atax(backend: &Backend, elements: usize) -> Result<Contest> {
    let program = backend.run1(|(a, x): (Matrix, Acc<f32>)| {
        let apply = |a: &Matrix, x: &Acc<f32>| (a * x.broadcast(a.shape())).sum();
        apply(&a.transpose(), &apply(&a, &x))
    })?;
    let n = elements.isqrt();
    let (a, x) = (matrix(n, uniform32(n * n, 1))?, Array::from(uniform32(n, 2)));
    let inputs = (a.clone(), x.clone());
    let peer = move |threads: Threads, out: &mut [f32]| {
        let (a, x) = (host(&inputs.0), host(&inputs.1));
        out.fill(0.0);
        for share in threads.shares(n, |rows| atax_of_rows(&a[rows.start * n..rows.end * n], x)) {
            out.iter_mut().zip(share).for_each(|(total, term)| *total += term);
        }
    };
    race([n, 0], 1e-5, move || program.call((&a, &x)), peer)
}

for_this_cpu! {
    fn atax_of_rows(rows: &[f32], x: &[f32]) -> Vec<f32> {
        let mut totals = vec![0.0; x.len()];
        for row in rows.chunks(x.len()) {
            let weight = dot(row, x);
            totals.iter_mut().zip(row).for_each(|(total, &a)| *total = a.mul_add(weight, *total));
        }
        totals
    }
}

type Batch = Acc<f32, Dim3>;

/// The side of the matrices in a batch. Only the peer has it as a constant.
const SIDE: usize = 32;

pub fn batched_by_axis(backend: &Backend, elements: usize) -> Result<Contest> {
    batched(backend, elements, |(a, b)| {
        let ((count, rows, inner), (_, _, columns)) = (a.extents(), b.extents());
        tabulate((count, rows, columns, inner), |(s, i, j, k)| a.at((s, i, k)) * b.at((s, k, j))).sum()
    })
}

pub fn batched_by_loop(backend: &Backend, elements: usize) -> Result<Contest> {
    batched(backend, elements, |(a, b)| {
        let ((count, rows, inner), (_, _, columns)) = (a.extents(), b.extents());
        let entry = |s, i, j| {
            fold_range(0, &inner, constant(0.0f32), |sum, k| sum + a.at((s, i, k)) * b.at((s, k, j)))
        };
        tabulate((count, rows, columns), |(s, i, j)| entry(s, i, j))
    })
}

fn batched(backend: &Backend, elements: usize, program: fn((Batch, Batch)) -> Batch) -> Result<Contest> {
    const CHUNK: usize = 64 * SIDE * SIDE;
    let (program, count) = (backend.run1(program)?, elements / (SIDE * SIDE));
    let batch = |seed| Array::from_shape_vec((count, SIDE, SIDE), uniform32(count * SIDE * SIDE, seed));
    let (a, b) = (batch(1)?, batch(2)?);
    let inputs = (a.clone(), b.clone());
    let peer = move |threads: Threads, out: &mut [f32]| {
        let (a, b) = (host(&inputs.0), host(&inputs.1));
        threads.chunks(out, CHUNK, |k, out| small_products(&a[k * CHUNK..], &b[k * CHUNK..], out));
    };
    race([a.len(), 0], 1e-5, move || program.call((&a, &b)), peer)
}

for_this_cpu! {
    fn small_products(a: &[f32], b: &[f32], out: &mut [f32]) {
        let pairs = a.chunks_exact(SIDE * SIDE).zip(b.chunks_exact(SIDE * SIDE));
        for (out, (a, b)) in out.chunks_exact_mut(SIDE * SIDE).zip(pairs) {
            let b = &b.as_chunks::<SIDE>().0[..SIDE];
            for (out, a) in out.as_chunks_mut::<SIDE>().0.iter_mut().zip(a.as_chunks::<SIDE>().0) {
                *out = (0..SIDE).fold([0.0; SIDE], |sums, k| from_fn(|j| a[k].mul_add(b[k][j], sums[j])));
            }
        }
    }
}

/// A row-major matrix.
pub fn view(rows: usize, values: &[f32]) -> MatRef<'_, f32> {
    MatRef::from_row_major_slice(values, rows, values.len() / rows)
}

/// `faer`'s product, into a row-major matrix.
pub fn gemm(threads: Threads, out: &mut [f32], a: MatRef<f32>, b: MatRef<f32>) {
    let parallelism = if threads == Threads::One { Par::Seq } else { Par::rayon(threads.count()) };
    let out = MatMut::from_row_major_slice_mut(out, a.nrows(), b.ncols());
    matmul(out, Accum::Replace, a, b, 1.0, parallelism);
}

/// A product of square matrices, with either operand transposed or not.
pub fn product(backend: &Backend, products: usize, is_transposed: [bool; 2]) -> Result<Contest> {
    let operand = |k: usize, x: Matrix| if is_transposed[k] { x.transpose() } else { x };
    let program = backend.run1(|(a, b): (Matrix, Matrix)| operand(0, a).matmul(&operand(1, b)))?;
    let n = cube_side(products);
    let (a, b) = (matrix(n, uniform32(n * n, 1))?, matrix(n, uniform32(n * n, 2))?);
    let inputs = [a.clone(), b.clone()];
    let peer = move |threads, out: &mut [f32]| {
        let [a, b] = [0, 1].map(|k| {
            let stored = view(n, host(&inputs[k]));
            if is_transposed[k] { stored.transpose() } else { stored }
        });
        gemm(threads, out, a, b);
    };
    race([n * n, 0], 1e-5, move || program.call((&a, &b)), peer)
}
