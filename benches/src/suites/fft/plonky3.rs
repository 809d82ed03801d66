//! Plonky3's transforms. Its batches are columns, and it may leave them in bit-reversed order.

use std::any::TypeId;
use std::iter::repeat_n;

use accfuse::{BabyBear, Goldilocks};
use p3_dft::{Radix2Bowers, Radix2DFTSmallBatch, Radix2Dit, Radix2DitParallel, TwoAdicSubgroupDft};
use p3_field::{PackedValue, PrimeField64, TwoAdicField};
use p3_matrix::Matrix;
use p3_matrix::bitrev::BitReversibleMatrix;
use p3_matrix::dense::RowMajorMatrix;
use p3_matrix::util::reverse_matrix_index_bits;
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
    // That algorithm keeps twiddles that hold the shift.
    let has_own_shift = TypeId::of::<D>() == TypeId::of::<Radix2DitParallel<F>>();
    // The factor of each element: the other operand, or a power of the coset's shift.
    let other = std::sync::Arc::new(match job {
        Job::Forward | Job::Inverse => Vec::new(),
        Job::CosetForward => powers(F::GENERATOR, input),
        Job::CosetInverse => powers(F::GENERATOR.inverse(), input),
        Job::Convolution => input.values.clone(),
    });
    let step = move |(values, spare): &mut (Vec<F>, Vec<F>)| {
        let mut matrix = RowMajorMatrix::new(std::mem::take(values), width);
        let forward = |matrix, is_reversed: bool| match dft.dft_batch(matrix) {
            spectrum if is_reversed => spectrum.bit_reverse_rows().to_row_major_matrix(),
            spectrum => spectrum.to_row_major_matrix(),
        };
        let result = match job {
            Job::Forward => forward(matrix, stays_reversed),
            Job::Inverse => dft.idft_batch(matrix),
            Job::CosetForward if has_own_shift => {
                dft.coset_dft_batch(matrix, F::GENERATOR).to_row_major_matrix()
            }
            Job::CosetForward => {
                multiply(&mut matrix.values, &other);
                forward(matrix, false)
            }
            Job::CosetInverse => {
                matrix = dft.idft_batch(matrix);
                multiply(&mut matrix.values, &other);
                matrix
            }
            Job::Convolution => {
                spare
                    .par_chunks_mut(1 << 14)
                    .zip(other.par_chunks(1 << 14))
                    .for_each(|(to, from)| to.copy_from_slice(from));
                // A product needs no order, so only it is put back in the natural one.
                let mut product = forward(matrix, ends_reversed);
                *spare = forward(RowMajorMatrix::new(std::mem::take(spare), width), ends_reversed).values;
                multiply(&mut product.values, spare);
                if ends_reversed {
                    reverse_matrix_index_bits(&mut product);
                }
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

/// Row `k` has the power `k` of `shift`. Plonky3's own coset transforms compute these in each call, one by one.
fn powers<F: TwoAdicField>(shift: F, like: &RowMajorMatrix<F>) -> Vec<F> {
    shift.powers().take(like.height()).flat_map(|power| repeat_n(power, like.width)).collect()
}

fn multiply<F: TwoAdicField>(values: &mut [F], factors: &[F]) {
    let pairs = F::Packing::pack_slice_mut(values).par_iter_mut().zip(F::Packing::pack_slice(factors));
    pairs.with_min_len(1 << 11).for_each(|(x, &y)| *x *= y);
}
