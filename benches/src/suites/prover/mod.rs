//! What a prover computes, against Plonky3, arkworks and the `blake3` crate.

mod binary;
mod curves;
mod hashes;
mod rounds;
pub mod stark;
mod traces;

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use accfuse::{Array, BabyBear4, Backend, Dim, Dim2, Elem};
use accfuse_crypto::plonky3::{Plonky3Field, from_matrix};
use p3_field::BasedVectorSpace;
use p3_matrix::dense::RowMajorMatrix;

use super::{host, random};
use crate::isa::Isa;
use crate::timing::{Timer, timer};
use crate::{Contest, Mean, Result, Row, Suite, check_elements};

/// Hashes, commitments, constraints, the rounds of FRI and of a sumcheck, curves, and a whole proof.
pub const SUITE: Suite = Suite {
    name: "prover",
    rows,
    is_large: |row| row.group == "msm" && row.elements > 1 << 20,
    means: &[Mean::of_all("Provers", "Plonky3, arkworks and `blake3`")],
};

/// The columns of a trace.
const WIDTH: usize = 64;

type Val = p3_baby_bear::BabyBear;
type Challenge = p3_field::extension::BinomialExtensionField<Val, 4>;
type Peers = Vec<(&'static str, Timer)>;

fn rows() -> Vec<Row> {
    [hashes::rows(), traces::rows(), rounds::rows(), curves::rows(), stark::rows()]
        .into_iter()
        .flatten()
        .collect()
}

/// `size` is the elements, and the bytes for each.
fn row(
    (group, case): (&'static str, &str),
    peer: &'static str,
    size: (usize, usize),
    goal: f64,
    setup: impl Fn(&Backend, usize) -> Result<Contest> + 'static,
) -> Row {
    let (elements, bytes, goal) = (size.0, size.0 * size.1, Isa::suits_libraries().then_some(goal));
    Row { group, case: case.into(), peer, elements, bytes, goal, setup: Box::new(setup) }
}

/// The result of a `call`, and its timer.
fn ours<T: Elem, D: Dim>(
    call: impl Fn() -> accfuse::Result<Array<T, D>> + 'static,
) -> Result<(Vec<T>, Timer)> {
    Ok((call()?.to_vec()?, timer(move || Ok(call()?.wait()?))))
}

/// A library's `run` on a pool of one thread and on all, once `judge` has passed what each gave.
/// It is not charged for making its `input`, nor for dropping its output.
fn library<I: Send, O: Send>(
    input: impl Fn() -> I + Send + Sync + 'static,
    run: impl Fn(I) -> O + Send + Sync + 'static,
    judge: impl Fn(O) -> Result<()>,
) -> Result<Peers> {
    let shared = Arc::new((input, run));
    crate::peer::on_pools(["1 thread", "rayon"], |pool| {
        let shared = shared.clone();
        judge(pool.install(|| shared.1(shared.0())))?;
        let once = move || {
            let (input, start) = (shared.0(), Instant::now());
            let _output = black_box(shared.1(input));
            start.elapsed()
        };
        Ok(Box::new(move |repeats| Ok(pool.install(|| (0..repeats).map(|_| once()).sum::<Duration>()))))
    })
}

fn elements<F: Plonky3Field>(len: usize, seed: u64) -> Vec<F> {
    host(&random::<u64>(len, seed)).iter().map(|&word| F::from_u64(word)).collect()
}

/// A random trace of about `len` elements, whose height is a power of two, in both libraries.
fn trace(len: usize) -> Result<(Array<accfuse::BabyBear, Dim2>, RowMajorMatrix<Val>)> {
    let matrix = RowMajorMatrix::new(elements((len / WIDTH).next_power_of_two() * WIDTH, 1), WIDTH);
    Ok((from_matrix(matrix.clone())?, matrix))
}

fn challenges(len: usize) -> (Array<BabyBear4>, Vec<Challenge>) {
    let theirs = Challenge::reconstitute_from_base(elements::<Val>(4 * len, 2));
    (theirs.iter().map(quartic).collect(), theirs)
}

fn quartic(x: &Challenge) -> BabyBear4 {
    let coefficients: &[Val] = x.as_basis_coefficients_slice();
    BabyBear4::new(std::array::from_fn(|k| coefficients[k].to_elem()))
}

fn same<F: Plonky3Field>(ours: &[F::Elem], theirs: impl IntoIterator<Item = F>) -> Result<()> {
    check_elements(ours, &Vec::from_iter(theirs.into_iter().map(F::to_elem)), |a, b| a == b)
}

fn same_challenges(ours: &[BabyBear4], theirs: &[Challenge]) -> Result<()> {
    check_elements(ours, &Vec::from_iter(theirs.iter().map(quartic)), |a, b| a == b)
}
