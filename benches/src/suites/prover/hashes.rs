//! Permutations, a Merkle tree, and a hash of bytes.

use std::array::from_fn;

use accfuse::Field;
use accfuse::prelude::*;
use accfuse_crypto::plonky3::Plonky3Field;
use accfuse_crypto::{Blake3, Hasher, Merkle, Poseidon2};
use p3_commit::Mmcs;
use p3_field::PackedValue;
use p3_symmetric::Permutation;
use rayon::prelude::*;

use super::{
    Contest, Result, Row, WIDTH, elements, host, library, ours, random, row, same, stark, timer, trace,
};
use crate::peer::Threads;

const STATES: usize = 1 << 18;

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    rows.extend(permutations("BabyBear", Poseidon2::baby_bear, p3_baby_bear::default_babybear_poseidon2_16));
    rows.extend(permutations(
        "KoalaBear",
        Poseidon2::koala_bear,
        p3_koala_bear::default_koalabear_poseidon2_16,
    ));
    rows.extend(permutations(
        "Mersenne31",
        Poseidon2::mersenne31,
        p3_mersenne_31::default_mersenne31_poseidon2_16,
    ));
    rows.extend(permutations(
        "Goldilocks",
        Poseidon2::goldilocks,
        p3_goldilocks::default_goldilocks_poseidon2_8,
    ));
    rows.push(row(("merkle", "2^16x64"), "plonky3", (WIDTH << 16, 5), 0.9, merkle));
    rows.push(row(("blake3", "2^18x64"), "blake3", (64 * STATES, 2), 1.1, blake3));
    rows
}

/// A field of Plonky3, with its permutation on single states and on packed ones.
trait Packs<const N: usize>:
    Permutation<[Self::Field; N]> + Permutation<[<Self::Field as p3_field::Field>::Packing; N]> + Send + 'static
{
    type Field: Plonky3Field;
}

impl Packs<16> for p3_baby_bear::Poseidon2BabyBear<16> {
    type Field = p3_baby_bear::BabyBear;
}

impl Packs<16> for p3_koala_bear::Poseidon2KoalaBear<16> {
    type Field = p3_koala_bear::KoalaBear;
}

impl Packs<16> for p3_mersenne_31::Poseidon2Mersenne31<16> {
    type Field = p3_mersenne_31::Mersenne31;
}

impl Packs<8> for p3_goldilocks::Poseidon2Goldilocks<8> {
    type Field = p3_goldilocks::Goldilocks;
}

fn permutations<F: Plonky3Field, P: Packs<N, Field = F>, const N: usize, const D: usize>(
    field: &str,
    hasher: fn() -> Poseidon2<F::Elem, N, D>,
    peer: fn() -> P,
) -> [Row; 2] {
    [("unrolled", true), ("fold_range", false)].map(|(name, unrolls)| {
        let size = (STATES * N, 2 * size_of::<F>());
        row(("poseidon2", &format!("{field}/{name}")), "plonky3", size, 0.9, move |backend, len| {
            let (hasher, lanes) = (hasher(), F::Packing::WIDTH);
            let states = elements::<F>(len / N / lanes * lanes * N, 1).as_chunks::<N>().0.to_vec();
            let input = Array::from_iter(states.iter().map(|state| state.map(F::to_elem)));
            let permute = |state| if unrolls { unrolled(&hasher, state) } else { hasher.permute(state) };
            let program = backend.run1(|states: Acc<[F::Elem; N]>| states.map(permute))?;
            let (result, ours) = ours(move || program.call(&input))?;

            // The peer's states are packed beforehand, as ours are stored by columns.
            let pack = |group: &[[F; N]]| from_fn::<_, N, _>(|k| F::Packing::from_fn(|lane| group[lane][k]));
            let (packed, peer) = (Vec::from_iter(states.chunks(lanes).map(pack)), peer());
            let run = move |mut packed: Vec<[F::Packing; N]>| {
                packed.par_iter_mut().for_each(|state| peer.permute_mut(state));
                packed
            };
            let unpack =
                |state: [F::Packing; N]| (0..lanes).flat_map(move |lane| state.map(|x| x.as_slice()[lane]));
            let judge = |packed: Vec<_>| same(result.as_flattened(), packed.into_iter().flat_map(unpack));
            Ok(Contest { ours, peers: library(move || packed.clone(), run, judge)? })
        })
    })
}

/// The permutation as a user writes it first, in Rust's own loops.
fn unrolled<F: Field, const N: usize, const D: usize>(
    hasher: &Poseidon2<F, N, D>,
    mut state: [Exp<F>; N],
) -> [Exp<F>; N] {
    let mix = |state: &mut [Exp<F>; N]| {
        for x in state.chunks_mut(4) {
            let (left, right) = (x[0] + x[1], x[2] + x[3]);
            let (first, second) = (left + right + x[1], left + right + x[3]);
            x.copy_from_slice(&[first + left, first + x[2] * 2, second + right, second + x[0] * 2]);
        }
        let totals: [_; 4] = from_fn(|k| (1..N / 4).fold(state[k], |total, j| total + state[4 * j + k]));
        (0..N).for_each(|k| state[k] += totals[k % 4]);
    };
    mix(&mut state);
    for (round, constants) in hasher.full_constants().iter().enumerate() {
        if 2 * round == hasher.full_constants().len() {
            for &constant in hasher.partial_constants() {
                state[0] = (state[0] + constant).pow(hasher.degree());
                let total = (1..N).fold(state[0], |total, k| total + state[k]);
                state = from_fn(|k| total + state[k] * hasher.diagonal()[k]);
            }
        }
        state = from_fn(|k| (state[k] + constants[k]).pow(hasher.degree()));
        mix(&mut state);
    }
    state
}

fn merkle(backend: &Backend, len: usize) -> Result<Contest> {
    let ((array, matrix), merkle) = (trace(len)?, Merkle::new(backend, &Poseidon2::baby_bear())?);
    let (root, peer) = (merkle.commit(&array)?.root()?, stark::stock_mmcs());
    let judge = |(cap, _): (p3_merkle_tree::MerkleCap<_, [_; 8]>, _)| same(&root, cap.roots()[0]);
    let peers = library(move || matrix.clone(), move |matrix| peer.commit_matrix(matrix), judge)?;
    Ok(Contest { ours: timer(move || Ok(merkle.commit(&array)?.root()?)), peers })
}

fn blake3(backend: &Backend, len: usize) -> Result<Contest> {
    const KEY: [u32; 8] =
        [0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19];
    let messages = Array::from_shape_vec((len / 64, 64), random::<u8>(len / 64 * 64, 1).into_vec()?)?;
    let (program, input) = (backend.run1(|messages| Blake3.hash(&messages))?, messages.clone());
    let peer = move |threads: Threads, out: &mut [u8]| {
        threads.chunks(out, 32 * 256, |k, out| {
            let blocks = &host(&messages).as_chunks::<64>().0[256 * k..][..out.len() / 32];
            let inputs: [_; 256] = from_fn(|j| &blocks[j.min(blocks.len() - 1)]);
            let (platform, stays) = (::blake3::platform::Platform::detect(), ::blake3::IncrementCounter::No);
            // The flags are those of a chunk's start, and of its end at the root.
            platform.hash_many(&inputs[..blocks.len()], &KEY, 0, stays, 0, 1, 2 | 8, out);
        });
    };
    Contest::checked(len / 64 * 32, move || program.call(&input), peer, |a, b| a == b)
}
