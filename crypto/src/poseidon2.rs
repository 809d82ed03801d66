//! Poseidon2 (Grassi, Khovratovich and Schofnegger, 2023), with Plonky3's matrices.

use std::array::from_fn;

use accfuse::prelude::*;
use accfuse::{Error, ErrorKind, Field, FieldParameters, Fp, KoalaBear, Mersenne31, Result};

use crate::{Hasher, Matrix, grain};

/// The full rounds before the partial ones, and after them.
const HALF_FULL_ROUNDS: usize = 4;

/// The Poseidon2 permutation of `WIDTH` elements, and the hash whose digest is the first `DIGEST` of those.
///
/// A message overwrites `DIGEST` elements of the state at a time, with no padding. So **messages of different
/// lengths may collide**: hash those of one length only, as the rows of a matrix are. Two digests are compressed
/// by one permutation. These are Plonky3's `PaddingFreeSponge` and `TruncatedPermutation`.
///
/// ```
/// use accfuse::prelude::*;
/// use accfuse_crypto::{Hasher, Poseidon2};
///
/// let (hasher, rows) = (Poseidon2::baby_bear(), fill((1000, 20), BabyBear::ONE));
/// assert_eq!(Backend::auto()?.run(hasher.hash(&rows))?.shape(), (1000, 8));
/// # Ok::<(), accfuse::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Poseidon2<F, const WIDTH: usize, const DIGEST: usize> {
    degree: u64,
    diagonal: [F; WIDTH],
    full: Vec<[F; WIDTH]>,
    partial: Vec<F>,
}

/// `sign·2^k` for each exponent `k`, which may be negative.
fn powers_of_two<P: FieldParameters>(sign: i64, exponents: &[i64]) -> impl Iterator<Item = Fp<P>> {
    exponents.iter().map(move |&k| {
        small::<P>(sign) * if k < 0 { Fp::new(2).inv() } else { Fp::new(2) }.pow(k.unsigned_abs())
    })
}

fn small<P: FieldParameters>(number: i64) -> Fp<P> {
    if number < 0 { -Fp::new(number.unsigned_abs()) } else { Fp::new(number as u64) }
}

/// Plonky3's diagonal for a field in which division by a power of two is cheap: nine small numbers, then
/// `2^k` for each `positive` exponent, and `-2^k` for each `negative` one.
fn two_adic_diagonal<P: FieldParameters>(positive: &[i64], negative: &[i64]) -> [Fp<P>; 16] {
    let halves = [-4, 2, 4, 1, 6, 8, -1, -6, -8].map(|twice| small::<P>(twice) / small(2));
    let mut all = halves.into_iter().chain(powers_of_two(1, positive)).chain(powers_of_two(-1, negative));
    from_fn(|_| all.next().expect("there are 16"))
}

impl Poseidon2<BabyBear, 16, 8> {
    /// Plonky3's `default_babybear_poseidon2_16`.
    pub fn baby_bear() -> Self {
        Self::standard(7, 13, two_adic_diagonal(&[-8, -2, -3, -27], &[-8, -4, -27]))
    }
}

impl Poseidon2<KoalaBear, 16, 8> {
    /// Plonky3's `default_koalabear_poseidon2_16`.
    pub fn koala_bear() -> Self {
        Self::standard(3, 20, two_adic_diagonal(&[-8, -3, -24], &[-8, -3, -4, -24]))
    }
}

impl Poseidon2<Mersenne31, 16, 8> {
    /// Plonky3's `default_mersenne31_poseidon2_16`.
    pub fn mersenne31() -> Self {
        let mut powers = powers_of_two(1, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 13, 14, 15, 16]);
        Self::standard(
            5,
            14,
            from_fn(|k| if k == 0 { small(-2) } else { powers.next().expect("there are 15") }),
        )
    }
}

impl Poseidon2<Goldilocks, 8, 4> {
    /// Plonky3's `default_goldilocks_poseidon2_8`.
    pub fn goldilocks() -> Self {
        Self::standard(7, 22, [-4, 2, 4, 1, 6, -1, -6, -8].map(|twice| small(twice) / Goldilocks::new(2)))
    }
}

impl<P: FieldParameters, const WIDTH: usize, const DIGEST: usize> Poseidon2<Fp<P>, WIDTH, DIGEST> {
    /// The permutation with the round constants that the paper's generator gives.
    fn standard(degree: u64, partial_rounds: usize, diagonal: [Fp<P>; WIDTH]) -> Self {
        let mut constants = grain::constants::<P>([WIDTH, 2 * HALF_FULL_ROUNDS, partial_rounds]);
        let [first, partial, last] = [HALF_FULL_ROUNDS * WIDTH, partial_rounds, HALF_FULL_ROUNDS * WIDTH]
            .map(|count| Vec::from_iter(constants.by_ref().take(count)));
        Self::new(degree, diagonal, [first, last].concat().as_chunks().0, &partial)
            .expect("the parameters are right")
    }
}

impl<F: Field, const WIDTH: usize, const DIGEST: usize> Poseidon2<F, WIDTH, DIGEST> {
    /// A permutation with parameters of your own, whose security is yours to judge. The S-box is `x^degree`,
    /// and the matrix of a partial round is all ones plus `diagonal`. `full` and `partial` are the round
    /// constants. Half of the full rounds come before the partial ones.
    ///
    /// # Errors
    /// `InvalidProgram` if the number of full rounds is odd.
    pub fn new(degree: u64, diagonal: [F; WIDTH], full: &[[F; WIDTH]], partial: &[F]) -> Result<Self> {
        const {
            assert!(
                WIDTH.is_multiple_of(4) && WIDTH >= 8,
                "the width is 8, 12, 16 or a greater multiple of 4"
            )
        };
        const { assert!(DIGEST > 0 && 2 * DIGEST <= WIDTH, "a digest is at most half of the state") };
        if !full.len().is_multiple_of(2) {
            let message = format!("Poseidon2 has an even number of full rounds, not {}", full.len());
            return Err(Error::new(ErrorKind::InvalidProgram, message));
        }
        Ok(Self { degree, diagonal, full: full.to_vec(), partial: partial.to_vec() })
    }

    /// The exponent of the S-box.
    pub fn degree(&self) -> u64 {
        self.degree
    }

    /// The diagonal that is added to a matrix of ones to give the matrix of a partial round.
    pub fn diagonal(&self) -> [F; WIDTH] {
        self.diagonal
    }

    /// The constants that each full round adds to the state.
    pub fn full_constants(&self) -> &[[F; WIDTH]] {
        &self.full
    }

    /// The constant that each partial round adds to the first element.
    pub fn partial_constants(&self) -> &[F] {
        &self.partial
    }

    /// The permutation of one state, inside a closure.
    pub fn permute(&self, state: [Exp<F>; WIDTH]) -> [Exp<F>; WIDTH] {
        let (full, partial) = (Array::from(self.full.clone()).acc(), Array::from(self.partial.clone()).acc());
        let half = self.full.len() / 2;
        let full_round = |state: [Exp<F>; WIDTH], round: Exp<usize>| {
            mixed(from_fn(|k| (state[k] + full.at(round)[k]).pow(self.degree)))
        };
        let partial_round = |mut state: [Exp<F>; WIDTH], round| {
            let rest = sum(&state[1..]);
            state[0] = (state[0] + partial.at(round)).pow(self.degree);
            from_fn(|k| rest + state[0] + state[k] * self.diagonal[k])
        };
        let state = fold_range(0, half, mixed(state), full_round);
        let state = fold_range(0, self.partial.len(), state, partial_round);
        fold_range(half, 2 * half, state, full_round)
    }
}

/// Adds the terms as a balanced tree, which keeps the chain of dependent sums short.
fn sum<F: Field>(terms: &[Exp<F>]) -> Exp<F> {
    if let [term] = terms { *term } else { sum(&terms[..terms.len() / 2]) + sum(&terms[terms.len() / 2..]) }
}

/// Multiplies the state by the matrix of a full round. Each group of four elements is multiplied by the
/// circulant of `[2, 3, 1, 1]`, and the sum of all groups is then added to each group.
fn mixed<F: Field, const WIDTH: usize>(state: [Exp<F>; WIDTH]) -> [Exp<F>; WIDTH] {
    let fours = Vec::from_iter(state.as_chunks().0.iter().map(|&[a, b, c, d]| {
        let (left, right) = (a + b, c + d);
        let [first, second] = [b, d].map(|x| left + right + x);
        [first + left, first + (c + c), second + right, second + (a + a)]
    }));
    let totals: [_; 4] = from_fn(|k| sum(&Vec::from_iter(fours.iter().map(|four| four[k]))));
    from_fn(|k| fours[k / 4][k % 4] + totals[k % 4])
}

impl<F: Field, const WIDTH: usize, const DIGEST: usize> Hasher for Poseidon2<F, WIDTH, DIGEST> {
    type Word = F;

    fn hash(&self, messages: &Matrix<F>) -> Matrix<F> {
        let (rows, len) = messages.extents();
        let digests = tabulate(rows, |i| {
            let absorb = |mut state: [Exp<F>; WIDTH], block: Exp<usize>| {
                for (k, old) in state[..DIGEST].iter_mut().enumerate() {
                    let place = block * DIGEST + k;
                    *old = place.lt(&len).select::<F>(messages.at((i, place.min(len.get() - 1))), *old);
                }
                self.permute(state)
            };
            let state =
                fold_range(0, (len.get() + (DIGEST - 1)) / DIGEST, [constant(F::ZERO); WIDTH], absorb);
            from_fn::<_, DIGEST, _>(|k| state[k])
        });
        digests.unpack()
    }

    fn compress(&self, pairs: &Matrix<F>) -> Matrix<F> {
        let pairs = pairs.reshape((pairs.extents().0, 2 * DIGEST));
        let digests = tabulate(pairs.extents().0, |i| {
            let state =
                self.permute(from_fn(|k| if k < 2 * DIGEST { pairs.at((i, k)) } else { constant(F::ZERO) }));
            from_fn::<_, DIGEST, _>(|k| state[k])
        });
        digests.unpack()
    }
}
