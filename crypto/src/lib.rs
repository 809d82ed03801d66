//! Hashes, Merkle trees and elliptic curves for provers. They are written in [`accfuse`], and so run on all
//! its backends.
//!
//! | Item | Job |
//! |---|---|
//! | [`Poseidon2`], [`Sha256`], [`Blake3`], [`Keccak256`] | [Hash](Hasher) each row of a matrix |
//! | [`Merkle`], [`Tree`] | Commit to the rows of a matrix, open some, and verify those |
//! | [`Curve`], [`Point`], [`msm`] | Multi-scalar multiplication on [`Bn254`], [`Bls12381`] or a curve of your own |
//! | [`Gf128`] | The binary field of GHASH |
//! | `plonky3` (a feature) | Plonky3's `TwoAdicSubgroupDft` and `Mmcs` on a backend, and its fields as ours |
//! | `arkworks` (a feature) | Whole arrays of field elements and points, to and from arkworks |
//!
//! **Nothing here takes constant time.** A multi-scalar multiplication sorts by the digits of its scalars, and so
//! shows them in its time and its memory accesses. The hashes do not branch on their data, but no compiler or
//! driver below them promises to keep that so, and no buffer is cleared after use. A prover's witness is no
//! secret from whoever shares its machine.

#[cfg(feature = "arkworks")]
pub mod arkworks;
mod binary;
mod blake3;
mod bytes;
mod curve;
mod grain;
mod keccak;
mod merkle;
mod msm;
#[cfg(feature = "plonky3")]
pub mod plonky3;
mod poseidon2;
mod sha256;

use accfuse::{Acc, Dim2, Num};

pub use binary::{Gf128, Gf128Exp};
pub use blake3::Blake3;
pub use curve::{Bls12381, Bn254, Curve, Point};
pub use keccak::Keccak256;
pub use merkle::{Merkle, Tree};
pub use msm::msm;
pub use poseidon2::Poseidon2;
pub use sha256::Sha256;

type Matrix<T> = Acc<T, Dim2>;

/// A hash function that takes many messages at once, as the rows of a matrix.
pub trait Hasher {
    /// What messages and digests are made of.
    type Word: Num + Default;

    /// The digest of each row, as a row. The messages may have any length, and be empty.
    fn hash(&self, messages: &Acc<Self::Word, Dim2>) -> Acc<Self::Word, Dim2>;

    /// The digest of each row of `pairs`, which is two digests side by side: the parent of two nodes of a
    /// Merkle tree. By default it is [`hash`](Self::hash).
    fn compress(&self, pairs: &Acc<Self::Word, Dim2>) -> Acc<Self::Word, Dim2> {
        self.hash(pairs)
    }
}
