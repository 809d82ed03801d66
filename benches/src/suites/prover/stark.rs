//! A whole proof by Plonky3's own prover, on its transforms and commitments or on ours.

use accfuse::Backend;
use accfuse_crypto::Poseidon2;
use accfuse_crypto::plonky3::{Dft, Mmcs};
use p3_air::{Air, AirBuilder, BaseAir, WindowAccess};
use p3_baby_bear::{Poseidon2BabyBear, default_babybear_poseidon2_16};
use p3_challenger::DuplexChallenger;
use p3_commit::ExtensionMmcs;
use p3_dft::Radix2DitParallel;
use p3_field::{Field, PrimeCharacteristicRing};
use p3_fri::{FriParameters, TwoAdicFriPcs};
use p3_matrix::dense::RowMajorMatrix;
use p3_merkle_tree::MerkleTreeMmcs;
use p3_symmetric::{PaddingFreeSponge, TruncatedPermutation};
use p3_uni_stark::{StarkConfig, prove};

use super::{Challenge, Contest, Result, Row, Val, WIDTH, check_elements, library, row};

type Permutation = Poseidon2BabyBear<16>;
type Packed = <Val as Field>::Packing;
type Sponge = PaddingFreeSponge<Permutation, 16, 8, 8>;

/// Plonky3's Merkle tree on Poseidon2.
pub type StockMmcs =
    MerkleTreeMmcs<Packed, Packed, Sponge, TruncatedPermutation<Permutation, 2, 8, 16>, 2, 8>;

/// A STARK over `BabyBear` with the transform `D` and the commitment `M`.
pub type Config<D, M> = StarkConfig<
    TwoAdicFriPcs<Val, D, M, ExtensionMmcs<Val, Challenge, M>>,
    Challenge,
    DuplexChallenger<Val, Permutation, 16, 8>,
>;

/// With the permutation that Plonky3 has by default.
pub fn stock_mmcs() -> StockMmcs {
    let permutation = default_babybear_poseidon2_16();
    StockMmcs::new(Sponge::new(permutation.clone()), TruncatedPermutation::new(permutation), 0)
}

/// Grinding is off, since its threads race for a witness, and no two proofs would be alike.
fn config<D: Clone, M: Clone>(dft: D, mmcs: M) -> Config<D, M> {
    let fri = FriParameters {
        log_blowup: 1,
        log_final_poly_len: 0,
        max_log_arity: 1,
        num_queries: 100,
        batch_proof_of_work_bits: 0,
        commit_proof_of_work_bits: 0,
        query_proof_of_work_bits: 0,
        mmcs: ExtensionMmcs::new(mmcs.clone()),
    };
    StarkConfig::new(
        TwoAdicFriPcs::new(dft, mmcs, fri),
        DuplexChallenger::new(default_babybear_poseidon2_16()),
    )
}

/// Plonky3 as it comes.
pub fn stock() -> Config<Radix2DitParallel<Val>, StockMmcs> {
    config(Radix2DitParallel::default(), stock_mmcs())
}

/// The same, with its transforms and commitments on a backend.
pub fn on(backend: &Backend) -> Result<Config<Dft<Val>, Mmcs<Val, StockMmcs, 8>>> {
    Ok(config(Dft::new(backend)?, Mmcs::new(backend, &Poseidon2::baby_bear(), stock_mmcs())?))
}

/// A cubic map on 64 cells: each is cubed, and takes its neighbour on the right. The first row counts from 0, and the
/// public value is the first cell of the last.
pub struct Cubes;

impl Cubes {
    /// Its trace of so many rows, and its public value.
    pub fn trace(height: usize) -> (RowMajorMatrix<Val>, [Val; 1]) {
        let next = |row: &[Val; WIDTH]| Some(std::array::from_fn(|k| row[k].cube() + row[(k + 1) % WIDTH]));
        let rows = Vec::from_iter(
            std::iter::successors(Some(std::array::from_fn(Val::from_usize)), next).take(height),
        );
        let public = [rows[height - 1][0]];
        (RowMajorMatrix::new(rows.into_flattened(), WIDTH), public)
    }
}

impl<F> BaseAir<F> for Cubes {
    fn width(&self) -> usize {
        WIDTH
    }

    fn num_public_values(&self) -> usize {
        1
    }
}

impl<B: AirBuilder> Air<B> for Cubes {
    fn eval(&self, builder: &mut B) {
        let (main, public) = (builder.main(), builder.public_values()[0]);
        let (row, next) = (main.current_slice(), main.next_slice());
        for k in 0..WIDTH {
            builder.when_first_row().assert_eq(row[k], B::F::from_usize(k));
            builder.when_transition().assert_eq(next[k], row[k].into().cube() + row[(k + 1) % WIDTH]);
        }
        builder.when_last_row().assert_eq(row[0], public);
    }
}

pub(super) fn rows() -> Vec<Row> {
    vec![row(("proof", "2^16x64"), "plonky3", (WIDTH << 16, 4), 0.8, contest)]
}

fn contest(backend: &Backend, len: usize) -> Result<Contest> {
    let ((trace, public), config, stock) =
        (Cubes::trace((len / WIDTH).next_power_of_two()), on(backend)?, stock());
    let ours = postcard::to_allocvec(
        &prove(&config, &Cubes, trace.clone(), &public).map_err(|e| format!("{e:?}"))?,
    )?;
    let (input, run) =
        (trace.clone(), move |trace| prove(&stock, &Cubes, trace, &public).expect("the trace is right"));
    let judge = |proof| check_elements(&ours, &postcard::to_allocvec(&proof)?, |a, b| a == b);
    let peers = library(move || input.clone(), run, judge)?;
    let once = move || {
        let (trace, start) = (trace.clone(), std::time::Instant::now());
        let _proof = prove(&config, &Cubes, trace, &public).expect("the trace is right");
        start.elapsed()
    };
    Ok(Contest { ours: Box::new(move |repeats| Ok((0..repeats).map(|_| once()).sum())), peers })
}
