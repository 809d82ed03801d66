//! Factorisations of dense matrices. The peers are unblocked, as the programs are, and on one thread.

use accfuse::array_for;
use accfuse::prelude::*;

use super::simd::dot;
use super::support::{Matrix, check_close, matrix, race, uniform};
use crate::isa::for_this_cpu;
use crate::suites::host;
use crate::timing::timer;
use crate::{Contest, Result};

/// Column by column.
pub fn cholesky(backend: &Backend, elements: usize) -> Result<Contest> {
    let program = backend.run1(|a: Matrix<f64>| {
        array_for(0, a.extents().0, fill(a.shape(), 0.0f64), |l, k| {
            let column = a.part((&k.., &k)) - l.part((&k.., ..&k)).matmul(&l.part((&k, ..&k)));
            l.set((&k.., &k), &column / column.part(0).sqrt())
        })
    })?;
    let n = elements.isqrt();
    let noise = uniform(n * n, 1);
    // A symmetric matrix with so large a diagonal is positive definite.
    let entry =
        |i: usize, j: usize| noise[i * n + j] + noise[j * n + i] + if i == j { n as f64 } else { 0.0 };
    let a = matrix(n, (0..n * n).map(|place| entry(place / n, place % n)).collect())?;
    let (input, factor) = (a.clone(), program.call(&a)?);
    let peer = move |_, l: &mut [f64]| factorise(host(&input), n, l);
    // The peer leaves the upper triangle as it finds it.
    let judge = |l: &[f64]| {
        let lower = (0..n * n).map(|place| if place % n <= place / n { l[place] } else { 0.0 });
        check_close(factor.as_slice()?, &Vec::from_iter(lower), 1e-12)
    };
    Contest::judged(n * n, timer(move || Ok(program.call(&a)?.wait()?)), Box::new(peer), &judge)
}

for_this_cpu! {
    fn factorise(a: &[f64], n: usize, l: &mut [f64]) {
        for k in 0..n {
            for i in k..n {
                let rest = a[i * n + k] - dot(&l[i * n..][..k], &l[k * n..][..k]);
                l[i * n + k] = if i == k { rest.sqrt() } else { rest / l[k * n + k] };
            }
        }
    }
}

/// Gaussian elimination with partial pivoting. Both factors are left in one matrix.
pub fn lu(backend: &Backend, elements: usize) -> Result<Contest> {
    let program = backend.run1(|a: Matrix<f64>| {
        array_for(0, a.extents().0, a, |a, k| {
            let (pivot, next) = (a.part((&k.., &k)).abs().argmax() + &k, &k + 1);
            let a = a.set((&k, ..), a.part((&pivot, ..))).set((&pivot, ..), a.part((&k, ..)));
            let factors = a.part((&next.., &k)) / a.part((&k, &k));
            let products = factors.outer(&a.part((&k, &next..)));
            a.set((&next.., &k), &factors)
                .set_with((&next.., &next..), products, |product, old| old - product)
        })
    })?;
    let n = elements.isqrt();
    let a = matrix(n, uniform(n * n, 1))?;
    let input = a.clone();
    race([n * n, 0], 1e-9, move || program.call(&a), move |_, out| eliminate(host(&input), n, out))
}

for_this_cpu! {
    fn eliminate(given: &[f64], n: usize, a: &mut [f64]) {
        a.copy_from_slice(given);
        for k in 0..n {
            let pivot = (k..n).fold(k, |best, i| if a[i * n + k].abs() > a[best * n + k].abs() { i } else { best });
            let (row, below) = a[k * n..].split_at_mut(n);
            if pivot > k {
                row.swap_with_slice(&mut below[(pivot - k - 1) * n..][..n]);
            }
            for other in below.chunks_exact_mut(n) {
                let factor = other[k] / row[k];
                other[k] = factor;
                other[k + 1..].iter_mut().zip(&row[k + 1..]).for_each(|(x, y)| *x = y.mul_add(-factor, *x));
            }
        }
    }
}
