//! Hashes of batches, at the lengths where their padding changes.

use accfuse::prelude::*;
use accfuse::{Field, KoalaBear, View};
use accfuse_crypto::{Blake3, Hasher, Keccak256, Poseidon2, Sha256};
use accfuse_tests::{Subject, assert_same, conform, noise};
use sha2::Digest;
use tiny_keccak::Hasher as _;

conform!(long on [gpu_tiny]: sha256, keccak256, poseidon2_is_a_sponge_of_its_rounds);
conform!(long on [gpu gpu_tiny]: blake3, poseidon2_gives_what_plonky3_does);

fn check(t: &Subject, hasher: impl Hasher<Word = u8>, lens: &[usize], reference: fn(&[u8]) -> [u8; 32]) {
    let program = t.compile(|messages: Acc<u8, Dim2>| hasher.hash(&messages));
    for (&len, rows) in lens.iter().zip([19, 1, 35, 3, 0, 2].into_iter().cycle()).filter(|_| t.executes()) {
        let bytes = noise::<u8>(rows * len, len as u64);
        let expected = Vec::from_iter((0..rows).flat_map(|row| reference(&bytes[row * len..][..len])));
        let digests = program.call(View::new((rows, len), &bytes).unwrap()).unwrap();
        assert_eq!(digests.shape(), (rows, 32));
        assert_same(&digests.to_vec().unwrap(), &expected);
    }
}

fn sha256(t: &Subject) {
    check(t, Sha256, &[0, 1, 55, 56, 9, 63, 64, 65, 119, 120, 64, 300], |bytes| {
        sha2::Sha256::digest(bytes).into()
    });
}

fn blake3(t: &Subject) {
    let lens = [0, 1, 64, 65, 2000, 1023, 1024, 1025, 128, 2049, 64, 3072, 4, 7169];
    check(t, Blake3, &lens, |bytes| ::blake3::hash(bytes).into());
}

fn keccak256(t: &Subject) {
    check(t, Keccak256, &[0, 1, 64, 135, 9, 136, 137, 272], |bytes| {
        let (mut sponge, mut digest) = (tiny_keccak::Keccak::v256(), [0; 32]);
        sponge.update(bytes);
        sponge.finalize(&mut digest);
        digest
    });
}

/// The first element of the permutation of `0, 1, 2, ..`, as Plonky3 0.8 gives it.
fn poseidon2_gives_what_plonky3_does(t: &Subject) {
    fn first<F: Field, const N: usize, const D: usize>(
        t: &Subject,
        hasher: Poseidon2<F, N, D>,
        expected: u64,
    ) {
        let state = fill(1, std::array::from_fn(|k| F::from(k as u64)));
        t.check(state.map(|state| hasher.permute(state)[0]), [F::from(expected)]);
    }
    first(t, Poseidon2::baby_bear(), 1_906_786_279);
    first(t, Poseidon2::koala_bear(), 1_259_554_834);
    first(t, Poseidon2::mersenne31(), 187_465_786);
    first(t, Poseidon2::goldilocks(), 147_757_088_869_797_140);
}

/// With parameters of one's own, against whole matrices on the host.
fn poseidon2_is_a_sponge_of_its_rounds(t: &Subject) {
    type State = [KoalaBear; 12];
    let values = Vec::from_iter(noise::<u64>(400, 1).into_iter().map(KoalaBear::new));
    let (full, diagonal, partial) =
        (&values.as_chunks::<12>().0[..2], values.as_chunks::<12>().0[2], &values[36..39]);
    let times = |entry: &dyn Fn(usize, usize) -> KoalaBear, state: State| -> State {
        std::array::from_fn(|i| (0..12).map(|j| entry(i, j) * state[j]).sum())
    };
    let outer =
        |i: usize, j: usize| KoalaBear::new([2, 3, 1, 1][(j + 12 - i) % 4] * (1 + u64::from(i / 4 == j / 4)));
    let inner = |i: usize, j: usize| KoalaBear::ONE + if i == j { diagonal[i] } else { KoalaBear::ZERO };
    let full_round = |state: State, round: usize| {
        times(&outer, std::array::from_fn(|k| (state[k] + full[round][k]).pow(3)))
    };
    let permute = |state: State| {
        let partial_round = |mut state: State, &constant: &KoalaBear| {
            state[0] = (state[0] + constant).pow(3);
            times(&inner, state)
        };
        full_round(partial.iter().fold(full_round(times(&outer, state), 0), partial_round), 1)
    };
    let hasher = Poseidon2::<_, 12, 4>::new(3, diagonal, full, partial).unwrap();
    let program = t.compile(|messages: Acc<KoalaBear, Dim2>| hasher.hash(&messages));
    for (rows, len) in [(35, 11), (3, 0), (0, 3), (17, 4), (1, 1)].into_iter().filter(|_| t.executes()) {
        let sponge = |row: usize| {
            let absorb = |mut state: State, block: &[KoalaBear]| {
                state[..block.len()].copy_from_slice(block);
                permute(state)
            };
            values[row * len..][..len].chunks(4).fold([KoalaBear::ZERO; 12], absorb).into_iter().take(4)
        };
        let digests = program.call(View::new((rows, len), &values[..rows * len]).unwrap()).unwrap();
        assert_same(&digests.to_vec().unwrap(), &Vec::from_iter((0..rows).flat_map(sponge)));
    }
    assert!(Poseidon2::<_, 12, 4>::new(3, diagonal, &full[..1], partial).is_err());
}
