//! Plain field arithmetic: a chain of products, a fold of FRI, and a sumcheck.

use std::marker::PhantomData;

use accfuse::prelude::*;
use accfuse::{BabyBear4, Mersenne31};
use accfuse_crypto::arkworks::{from_elements, to_elements};
use accfuse_crypto::plonky3::Plonky3Field;
use ark_bn254::Fr;
use ark_ff::AdditiveGroup;
use p3_field::{Field, PackedValue, PrimeCharacteristicRing, TwoAdicField};
use p3_fri::{FriFoldingStrategy, TwoAdicFriFolding};
use p3_matrix::dense::RowMajorMatrixView;
use rayon::prelude::*;

use super::{Challenge, Contest, Result, Row, Val, binary};
use super::{challenges, check_elements, curves, elements, library, ours, row, same, same_challenges, timer};

pub const LINKS: usize = 32;

pub fn rows() -> Vec<Row> {
    vec![
        row(("product_chain", "Mersenne31"), "plonky3", (1 << 20, 8), 1.0, chain),
        row(("product_chain", "Gf128"), "by hand", (1 << 18, 32), 1.0, binary::chain),
        row(("fri_fold", "2^20"), "plonky3", (1 << 20, 24), 0.5, fri_fold),
        row(("sumcheck", "2^20"), "arkworks", (1 << 20, 64), 0.6, sumcheck),
    ]
}

fn chain(backend: &Backend, len: usize) -> Result<Contest> {
    type Packed = <p3_mersenne_31::Mersenne31 as Field>::Packing;
    let values = elements::<p3_mersenne_31::Mersenne31>(len / 64 * 64, 1);
    let input = Array::from_iter(values.iter().map(|x| x.to_elem()));
    let program =
        backend.run1(|x: Acc<Mersenne31>| x.map(|x| (0..LINKS).fold(x + 1, |product, _| product * x)))?;
    let (result, ours) = ours(move || program.call(&input))?;
    let run = |mut values: Vec<p3_mersenne_31::Mersenne31>| {
        // Four chains at a time hide the latency of each.
        Packed::pack_slice_mut(&mut values).as_chunks_mut::<4>().0.par_iter_mut().for_each(|x| {
            let step = |products: [Packed; 4], _| std::array::from_fn(|k| products[k] * x[k]);
            *x = (0..LINKS).fold(x.map(|x| x + Packed::ONE), step);
        });
        values
    };
    Ok(Contest { ours, peers: library(move || values.clone(), run, |out| same(&result, out))? })
}

/// The values are in bit-reversed order, so those at `x` and `-x` are neighbours. Each side makes its own powers.
fn fri_fold(backend: &Backend, len: usize) -> Result<Contest> {
    let bits = len.ilog2();
    let ((input, values), (beta, their_beta)) = (challenges(1 << bits), challenges(1));
    let root = Val::two_adic_generator(bits as usize).inverse().to_elem();
    let program = backend.run1(|(values, beta): (Acc<BabyBear4>, Scalar<BabyBear4>)| {
        let power = |k: Exp<usize>| constant(root).pow(k.cast::<u64>().reverse_bits() >> (65 - bits));
        let (low, high) =
            (tabulate(256, power).compute(), tabulate(values.len() / 512, |k| power(k * 256)).compute());
        let folded = tabulate((high.len(), 256), |(j, k)| {
            let [even, odd] = [0, 1].map(|side| values.at((j * 256 + k) * 2 + side));
            (even + odd + (even - odd) * beta.get() * (high.at(j) * low.at(k))) * BabyBear::new(2).inv()
        });
        folded.flatten()
    })?;
    let beta = beta.to_vec()?[0];
    let (result, ours) = ours(move || program.call((&input, beta)))?;
    let run = move |()| {
        let (folding, pairs) =
            (TwoAdicFriFolding::<(), ()>(PhantomData), RowMajorMatrixView::new(&values, 2));
        FriFoldingStrategy::<Val, Challenge>::fold_matrix(&folding, their_beta[0], 1, pairs)
    };
    Ok(Contest { ours, peers: library(|| (), run, |out| same_challenges(&result, &out))? })
}

/// Of a product of two multilinear polynomials. A round gives its values at 0 and at infinity, and the host makes the
/// next challenge of them.
fn sumcheck(backend: &Backend, len: usize) -> Result<Contest> {
    type Tables = [Acc<Bn254Fr>; 2];
    let halves = |table: &Acc<Bn254Fr>| (table.part(..table.len() / 2), table.part(table.len() / 2..));
    let message = backend.run1(|[f, g]: Tables| {
        let ((f0, f1), (g0, g1)) = (halves(&f), halves(&g));
        [(&f0 * &g0).sum(), ((f1 - f0) * (g1 - g0)).sum()]
    })?;
    let bind = backend.run1(|(tables, challenge): (Tables, Scalar<Bn254Fr>)| {
        tables
            .each_ref()
            .map(halves)
            .map(|(low, high)| low.zip_with(&high, |a, b| a + (b - a) * challenge.get()))
    })?;
    let theirs = [1, 2].map(|seed| curves::scalars(1 << len.ilog2(), seed));
    let input = [from_elements(&theirs[0])?, from_elements(&theirs[1])?];
    let prove = move || -> Result<Array<Bn254Fr>> {
        let (mut tables, mut transcript) = (input.clone(), Vec::new());
        while tables[0].len() > 1 {
            let [first, last] = message.call(tables.each_ref())?;
            transcript.extend([first.value()?, last.value()?]);
            tables = bind.call((tables, first.value()? * last.value()?))?;
        }
        Ok(transcript.into())
    };
    let expected: Vec<Fr> = to_elements(&prove()?)?;

    let run = |mut tables: [Vec<Fr>; 2]| {
        let mut transcript = Vec::new();
        while let [f, g] = &tables
            && let half @ 1.. = f.len() / 2
        {
            let term = |k: usize| [f[k] * g[k], (f[half + k] - f[k]) * (g[half + k] - g[k])];
            let terms = (0..half).into_par_iter().with_min_len(1024).map(term);
            let sums = terms.reduce(|| [Fr::ZERO; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
            transcript.extend(sums);
            for table in &mut tables {
                let ((low, high), challenge) = (table.split_at_mut(half), sums[0] * sums[1]);
                low.par_iter_mut()
                    .zip(high)
                    .with_min_len(1024)
                    .for_each(|(a, b)| *a += (*b - *a) * challenge);
                table.truncate(half);
            }
        }
        (transcript, tables)
    };
    let peers = library(move || theirs.clone(), run, |out| check_elements(&expected, &out.0, |a, b| a == b))?;
    Ok(Contest { ours: timer(prove), peers })
}
