//! Plonky3's transforms. Its batches are columns, and it may leave them in bit-reversed order.

use accfuse::{BabyBear, Goldilocks};
use p3_dft::{Radix2Bowers, Radix2DFTSmallBatch, Radix2Dit, Radix2DitParallel, TwoAdicSubgroupDft};
use p3_field::{PackedValue, PrimeField64, TwoAdicField};
use p3_matrix::Matrix;
use p3_matrix::bitrev::BitReversibleMatrix;
use p3_matrix::dense::RowMajorMatrix;
use p3_monty_31::dft::RecursiveDft;
use rayon::prelude::*;

use super::{Job, on_pools};
use crate::timing::Timer;
use crate::{Result, check_elements};

type Versions = Vec<(&'static str, Timer)>;

/// The peers for [`Goldilocks`].
pub fn goldilocks(job: Job, len: usize, input: &[Goldilocks], expected: &[Goldilocks]) -> Result<Versions> {
    let [input, expected] =
        [input, expected].map(|rows| columns::<p3_goldilocks::Goldilocks, _>(rows, len, |x| x.to_integer()));
    general(job, &input, &expected)
}

/// The peers for [`BabyBear`], which has one more.
pub fn baby_bear(job: Job, len: usize, input: &[BabyBear], expected: &[BabyBear]) -> Result<Versions> {
    let [input, expected] = [input, expected]
        .map(|rows| columns::<p3_baby_bear::BabyBear, _>(rows, len, |x| x.to_integer().into()));
    let mut all = general(job, &input, &expected)?;
    all.extend(versions(
        ["recursive, 1 thread", "recursive, rayon"],
        RecursiveDft::new(len),
        true,
        job,
        &input,
        &expected,
    )?);
    Ok(all)
}

fn columns<F: PrimeField64, T: Copy>(rows: &[T], len: usize, integer: fn(T) -> u64) -> RowMajorMatrix<F> {
    RowMajorMatrix::new(rows.iter().map(|&x| F::from_u64(integer(x))).collect(), len).transpose()
}

fn general<F: TwoAdicField + Ord>(
    job: Job,
    input: &RowMajorMatrix<F>,
    expected: &RowMajorMatrix<F>,
) -> Result<Versions> {
    let small_batch = Radix2DFTSmallBatch::new(input.height());
    let mut all =
        versions(["small batch, 1 thread", "small batch, rayon"], small_batch, false, job, input, expected)?;
    all.extend(versions(
        ["parallel, 1 thread", "parallel, rayon"],
        Radix2DitParallel::default(),
        true,
        job,
        input,
        expected,
    )?);
    // Each keeps a copy of the data, and these two go through all of it once for each level.
    if input.values.len() <= 1 << 22 {
        all.extend(versions(
            ["dit, 1 thread", "dit, rayon"],
            Radix2Dit::default(),
            false,
            job,
            input,
            expected,
        )?);
        all.extend(versions(
            ["Bowers, 1 thread", "Bowers, rayon"],
            Radix2Bowers,
            false,
            job,
            input,
            expected,
        )?);
    }
    Ok(all)
}

/// `ends_reversed` if the algorithm ends in bit-reversed order. A batch is then left so.
fn versions<F: TwoAdicField, D: TwoAdicSubgroupDft<F> + Send + Sync + 'static>(
    names: [&'static str; 2],
    dft: D,
    ends_reversed: bool,
    job: Job,
    input: &RowMajorMatrix<F>,
    expected: &RowMajorMatrix<F>,
) -> Result<Versions> {
    let (width, stays_reversed) = (input.width, ends_reversed && input.width > 1 && job == Job::Forward);
    let other = std::sync::Arc::new(if job == Job::Convolution { input.values.clone() } else { Vec::new() });
    let step = move |(values, spare): &mut (Vec<F>, Vec<F>)| {
        let matrix = RowMajorMatrix::new(std::mem::take(values), width);
        let result = match job {
            Job::Forward if stays_reversed => dft.dft_batch(matrix).bit_reverse_rows().to_row_major_matrix(),
            Job::Forward => dft.dft_batch(matrix).to_row_major_matrix(),
            Job::Inverse => dft.idft_batch(matrix),
            Job::CosetForward => dft.coset_dft_batch(matrix, F::GENERATOR).to_row_major_matrix(),
            Job::CosetInverse => dft.coset_idft_batch(matrix, F::GENERATOR),
            Job::Convolution => {
                spare
                    .par_chunks_mut(1 << 14)
                    .zip(other.par_chunks(1 << 14))
                    .for_each(|(to, from)| to.copy_from_slice(from));
                let mut product = dft.dft_batch(matrix).to_row_major_matrix();
                *spare = dft
                    .dft_batch(RowMajorMatrix::new(std::mem::take(spare), width))
                    .to_row_major_matrix()
                    .values;
                let factors = F::Packing::pack_slice_mut(&mut product.values)
                    .par_iter_mut()
                    .zip(F::Packing::pack_slice(spare));
                factors.with_min_len(1 << 11).for_each(|(x, &y)| *x *= y);
                dft.idft_batch(product)
            }
        };
        *values = result.values;
    };
    let expected =
        if stays_reversed { &expected.clone().bit_reverse_rows().to_row_major_matrix() } else { expected };
    let start =
        (input.values.clone(), if job == Job::Convolution { input.values.clone() } else { Vec::new() });
    on_pools(names, &start, step, &|(values, _)| check_elements(&expected.values, values, |a, b| a == b))
}
