//! Work on a row-major trace: its extension, its constraints, and its products with a vector.

use accfuse::prelude::*;
use accfuse::{BabyBear4, FftOptions};
use p3_dft::{Radix2DFTSmallBatch, Radix2DitParallel, TwoAdicSubgroupDft};
use p3_field::{
    Algebra, BasedVectorSpace, ExtensionField, Field, PackedFieldExtension, PackedValue,
    PrimeCharacteristicRing,
};
use p3_matrix::Matrix;
use p3_matrix::bitrev::BitReversibleMatrix;
use p3_matrix::dense::RowMajorMatrix;
use p3_monty_31::dft::RecursiveDft;
use rayon::prelude::*;

use super::{Challenge, Contest, Peers, Result, Row, Val, WIDTH};
use super::{challenges, host, library, ours, random, row, same, same_challenges, trace};

type Trace = Acc<BabyBear, Dim2>;
type Packed = <Val as Field>::Packing;
type PackedChallenge = <Challenge as ExtensionField<Val>>::ExtensionPacking;

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for (name, reversed) in [("natural", false), ("bit_reversed", true)] {
        let setup = move |backend: &Backend, len| extension(backend, len, reversed);
        rows.push(row(("extension", name), "plonky3", (WIDTH << 16, 12), 0.7, setup));
    }
    for (count, bits) in [(100, 16), (1000, 14), (5000, 13)] {
        let setup = move |backend: &Backend, len| constraints(backend, len, count);
        rows.push(row(("constraints", &count.to_string()), "plonky3", (WIDTH << bits, 4), 0.8, setup));
    }
    rows.push(row(("matrix_vector", "columns"), "plonky3", (WIDTH << 16, 4), 0.9, by_columns));
    rows.push(row(("matrix_vector", "rows"), "plonky3", (WIDTH << 16, 4), 0.9, by_rows));
    rows
}

fn extension(backend: &Backend, len: usize, reversed: bool) -> Result<Contest> {
    let (array, matrix) = trace(len)?;
    let program = backend.run1(|trace: Trace| {
        let coefficients = trace.transpose().ifft();
        let options = FftOptions::new().coset(BabyBear::new(31));
        let options = if reversed { options.bit_reversed_values() } else { options };
        coefficients.pad(0, coefficients.extents().1, BabyBear::ZERO).fft_with(&options).transpose()
    })?;
    let (result, ours) = ours(move || program.call(&array))?;
    let mut peers = extensions(Radix2DitParallel::default(), &matrix, reversed, &result)?;
    peers.extend(extensions(Radix2DFTSmallBatch::new(2 * matrix.height()), &matrix, reversed, &result)?);
    peers.extend(extensions(RecursiveDft::new(2 * matrix.height()), &matrix, reversed, &result)?);
    Ok(Contest { ours, peers })
}

fn extensions(
    dft: impl TwoAdicSubgroupDft<Val> + Send + Sync + 'static,
    matrix: &RowMajorMatrix<Val>,
    reversed: bool,
    expected: &[BabyBear],
) -> Result<Peers> {
    let values = matrix.values.clone();
    // It has room to grow, in pages that are touched already.
    let input = move || {
        let mut twice = values.repeat(2);
        twice.truncate(values.len());
        RowMajorMatrix::new(twice, WIDTH)
    };
    let run = move |matrix| {
        let values = dft.coset_lde_batch(matrix, 1, Val::GENERATOR);
        if reversed { values.bit_reverse_rows().to_row_major_matrix() } else { values.to_row_major_matrix() }
    };
    library(input, run, |matrix| same(expected, matrix.values))
}

/// Each constraint is `a·b·c - d`, of four picks among the cells of a row and the next.
fn constraints(backend: &Backend, len: usize, count: usize) -> Result<Contest> {
    let ((array, matrix), (weights, their_weights)) = (trace(len)?, challenges(count));
    let picks = random::<u8>(4 * count, 3);
    let picks = Vec::from_iter(
        host(&picks).as_chunks::<4>().0.iter().map(|k| k.map(|k| usize::from(k) % (2 * WIDTH))),
    );
    let program = backend.run1(|(trace, weights): (Trace, Acc<BabyBear4>)| {
        let height = trace.extents().0;
        tabulate(&height, |i| {
            let cells = Vec::from_iter(
                [i, (i + 1) % &height]
                    .iter()
                    .flat_map(|&i| (0..WIDTH).map(move |k| (i, k)))
                    .map(|place| trace.at(place)),
            );
            let term = |(k, [a, b, c, d]): (usize, &[usize; 4])| {
                weights.at(k) * (cells[*a] * cells[*b] * cells[*c] - cells[*d])
            };
            picks.iter().enumerate().map(term).reduce(|sum, term| sum + term).expect("there are some")
        })
    })?;
    let (result, ours) = ours(move || program.call((&array, &weights)))?;

    // As Plonky3's prover does, the peer keeps the constraints, and takes a dot product for each coefficient.
    let coefficient = |d: usize| {
        Vec::from_iter(
            their_weights.iter().map(|w| BasedVectorSpace::<Val>::as_basis_coefficients_slice(w)[d]),
        )
    };
    let weights = [0, 1, 2, 3].map(coefficient);
    let run = move |mut out: Vec<Challenge>| {
        out.par_chunks_mut(Packed::WIDTH).enumerate().for_each_init(Vec::new, |values, (k, out)| {
            let cells = matrix.vertically_packed_row_pair::<Packed>(k * Packed::WIDTH, 1);
            let cells: &[Packed; 2 * WIDTH] = cells[..].try_into().expect("it has two rows");
            values.clear();
            values.extend(
                picks
                    .iter()
                    .map(|pick| pick.map(|k| cells[k % (2 * WIDTH)]))
                    .map(|[a, b, c, d]| a * b * c - d),
            );
            let sum = PackedChallenge::from_basis_coefficients_fn(|d| {
                Packed::batched_linear_combination(values, &weights[d])
            });
            (0..Packed::WIDTH)
                .for_each(|lane| out[lane] = PackedFieldExtension::<Val, Challenge>::extract(&sum, lane));
        });
        out
    };
    let height = result.len();
    Ok(Contest {
        ours,
        peers: library(move || vec![Challenge::ONE; height], run, |out| same_challenges(&result, &out))?,
    })
}

fn by_columns(backend: &Backend, len: usize) -> Result<Contest> {
    let (array, matrix) = trace(len)?;
    let (vector, theirs) = challenges(matrix.height());
    let program = backend.run1(|(trace, vector): (Trace, Acc<BabyBear4>)| {
        trace.transpose().imap(|(_, i), x| vector.at(i) * x).sum()
    })?;
    let (result, ours) = ours(move || program.call((&array, &vector)))?;
    let run = move |()| matrix.columnwise_dot_product(&theirs);
    Ok(Contest { ours, peers: library(|| (), run, |out| same_challenges(&result, &out))? })
}

fn by_rows(backend: &Backend, len: usize) -> Result<Contest> {
    let ((array, matrix), (vector, theirs)) = (trace(len)?, challenges(WIDTH));
    let program = backend
        .run1(|(trace, vector): (Trace, Acc<BabyBear4>)| trace.imap(|(_, k), x| vector.at(k) * x).sum())?;
    let (result, ours) = ours(move || program.call((&array, &vector)))?;
    let packed = Vec::from_iter(
        theirs
            .chunks(Packed::WIDTH)
            .map(<PackedChallenge as PackedFieldExtension<Val, Challenge>>::from_ext_slice),
    );
    let height = result.len();
    let run = move |mut out: Vec<Challenge>| {
        matrix.rowwise_packed_dot_product::<Challenge>(&packed).collect_into_vec(&mut out);
        out
    };
    Ok(Contest {
        ours,
        peers: library(move || vec![Challenge::ONE; height], run, |out| same_challenges(&result, &out))?,
    })
}
