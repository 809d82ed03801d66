//! Commitments to matrices of mixed heights, in one Merkle tree.
//!
//! The rows of the tallest matrices are its leaves. Those of a shorter one are hashed too, and each digest is
//! compressed with its node in the layer of that height.

use std::array::from_fn;
use std::collections::BTreeSet;

use accfuse::prelude::*;
use accfuse::{Error, ErrorKind, Field, Result, View};
use p3_commit::{BatchOpening, BatchOpeningRef};
use p3_matrix::{Dimensions, Matrix};
use p3_merkle_tree::{MerkleCap, PrunedMerklePaths};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Plonky3Field, or_panic};
use crate::{Hasher, Merkle, Tree};

/// Rows are converted and hashed in bands of about this many elements, so that one buffer is reused and stays
/// in the cache.
const BAND_LEN: usize = 1 << 19;

type Digests<F> = Array<<F as Plonky3Field>::Elem, Dim2>;
type Layer<F> = Acc<<F as Plonky3Field>::Elem, Dim2>;

/// Plonky3's `Mmcs` on a backend. It gives what a binary `MerkleTreeMmcs` with a cap of height 0 gives.
///
/// `V` is such a `MerkleTreeMmcs` with the same hash. This type commits and opens, and `V` verifies.
#[derive(Debug, Clone)]
pub struct Mmcs<F: Plonky3Field, V, const DIGEST: usize> {
    merkle: Merkle<F::Elem>,
    /// Compresses each node of a layer with a digest of rows.
    inject: Compiled<[Layer<F>; 2], Layer<F>>,
    verifier: V,
}

/// The matrices of a commitment, and their tree.
#[derive(Debug)]
pub struct ProverData<F: Plonky3Field, M> {
    matrices: Vec<M>,
    tree: Tree<F::Elem>,
}

fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::new(ErrorKind::InvalidProgram, message))
}

/// The number of layers above one with `height` nodes.
fn depth(height: usize) -> u32 {
    height.next_power_of_two().ilog2()
}

impl<F: Plonky3Field, V, const DIGEST: usize> Mmcs<F, V, DIGEST>
where
    V: p3_commit::Mmcs<F, Commitment = MerkleCap<F, [F; DIGEST]>>,
{
    /// Compiles `hasher` for `backend`, and checks on a small matrix that `verifier` gives the same
    /// commitment.
    ///
    /// # Errors
    /// `InvalidProgram` if the commitments differ, and the errors of [`Backend::run1`].
    pub fn new(backend: &Backend, hasher: &impl Hasher<Word = F::Elem>, verifier: V) -> Result<Self> {
        let inject = backend.run1(|[nodes, rows]: [Layer<F>; 2]| {
            let rows = rows
                .flatten()
                .pad(0, nodes.len() - rows.len(), <F::Elem as Field>::ZERO)
                .reshape(nodes.shape());
            hasher.compress(&nodes.concat(&rows).compute())
        })?;
        let this = Self { merkle: Merkle::new(backend, hasher)?, inject, verifier };
        let sample = p3_matrix::dense::RowMajorMatrix::new((0..8 * 19).map(F::from_u32).collect(), 19);
        let root = this.tree(std::slice::from_ref(&sample))?.root()?;
        if root.len() != DIGEST
            || this.verifier.commit_matrix(sample).0.roots() != [digest::<F, DIGEST>(root)]
        {
            return invalid("the verifier has another hash, arity or height of its cap");
        }
        Ok(this)
    }

    fn tree<M: Matrix<F>>(&self, matrices: &[M]) -> Result<Tree<F::Elem>> {
        let (Some(tallest), None) =
            (matrices.iter().map(M::height).max(), matrices.iter().find(|m| m.height() == 0))
        else {
            return invalid("a commitment needs a matrix, and each needs a row");
        };
        let mut layers = Vec::<Digests<F>>::new();
        for level in (0..=depth(tallest)).rev() {
            let own = Vec::from_iter(matrices.iter().filter(|matrix| depth(matrix.height()) == level));
            let layer =
                match (layers.last().map(|below| self.merkle.parents.call(below)).transpose()?, &own[..]) {
                    (None, _) => self.leaves(&own, tallest)?,
                    (Some(nodes), []) => nodes,
                    (Some(nodes), _) => self.inject.call([&nodes, &self.leaves(&own, nodes.shape().0)?])?,
                };
            layers.push(layer);
        }
        Ok(Tree { layers })
    }

    /// The digest of each row of the matrix that has `matrices` side by side.
    fn leaves<M: Matrix<F>>(&self, matrices: &[&M], height: usize) -> Result<Digests<F>> {
        if let Some(other) = matrices.iter().find(|matrix| matrix.height() != height) {
            return invalid(format!(
                "a matrix of {} rows does not fit a layer of {height} nodes",
                other.height()
            ));
        }
        let width: usize = matrices.iter().map(|matrix| matrix.width()).sum();
        let (band, mut values, mut digests) =
            (BAND_LEN.div_ceil(width.max(1)).next_power_of_two(), Vec::new(), Vec::new());
        for rows in (0..height).step_by(band).map(|first| first..height.min(first + band)) {
            values.clear();
            for (row, matrix) in rows.clone().flat_map(|row| matrices.iter().map(move |matrix| (row, matrix)))
            {
                values.extend(matrix.row_slice(row).expect("it has the row").iter().map(|&x| x.to_elem()));
            }
            digests.extend_from_slice(
                self.merkle.leaves.call(View::new((rows.len(), width), &values)?)?.as_slice()?,
            );
        }
        Array::from_shape_vec((height, digests.len() / height), digests)
    }
}

fn digest<F: Plonky3Field, const DIGEST: usize>(words: Vec<F::Elem>) -> [F; DIGEST] {
    from_fn(|k| F::from_elem(words[k]))
}

impl<F: Plonky3Field, M: Matrix<F>> ProverData<F, M> {
    /// The row of each matrix that lies on the path of a leaf.
    fn rows(&self, index: usize) -> Vec<Vec<F>> {
        let (height, levels) = (self.tree.layers[0].shape().0, self.tree.layers.len() as u32 - 1);
        assert!(index < height, "accfuse: a tree of {height} rows has no row {index}");
        let row = |matrix: &M| {
            matrix.row_slice(index >> (levels - depth(matrix.height()))).expect("it has the row").to_vec()
        };
        self.matrices.iter().map(row).collect()
    }
}

impl<F: Plonky3Field, V, const DIGEST: usize> p3_commit::Mmcs<F> for Mmcs<F, V, DIGEST>
where
    V: p3_commit::Mmcs<
            F,
            Commitment = MerkleCap<F, [F; DIGEST]>,
            Proof = Vec<[F; DIGEST]>,
            MultiProof = PrunedMerklePaths<F, DIGEST>,
        >,
    [F; DIGEST]: Serialize + DeserializeOwned,
{
    type ProverData<M> = ProverData<F, M>;
    type Commitment = V::Commitment;
    type Proof = V::Proof;
    type MultiProof = V::MultiProof;
    type Error = V::Error;

    fn commit<M: Matrix<F>>(&self, matrices: Vec<M>) -> (Self::Commitment, ProverData<F, M>) {
        let tree = or_panic(self.tree(&matrices));
        (MerkleCap::new(vec![digest(or_panic(tree.root()))]), ProverData { matrices, tree })
    }

    fn open_batch<M: Matrix<F>>(&self, index: usize, data: &ProverData<F, M>) -> BatchOpening<F, Self> {
        BatchOpening::new(data.rows(index), or_panic(data.tree.open(index)).into_iter().map(digest).collect())
    }

    fn get_matrices<'a, M: Matrix<F>>(&self, data: &'a ProverData<F, M>) -> Vec<&'a M> {
        data.matrices.iter().collect()
    }

    fn verify_batch(
        &self,
        commitment: &Self::Commitment,
        dimensions: &[Dimensions],
        index: usize,
        opening: BatchOpeningRef<'_, F, Self>,
    ) -> Result<(), V::Error> {
        self.verifier.verify_batch(
            commitment,
            dimensions,
            index,
            BatchOpeningRef::new(opening.opened_values, opening.opening_proof),
        )
    }

    /// The proof has the siblings that no other path gives, layer by layer from the left.
    fn open_multi_batch<M: Matrix<F>>(
        &self,
        indices: &[usize],
        data: &ProverData<F, M>,
    ) -> (Vec<Vec<Vec<F>>>, Self::MultiProof) {
        let (rows, mut sibling_hashes) =
            (indices.iter().map(|&index| data.rows(index)).collect(), Vec::new());
        for level in 0..data.tree.layers.len() - 1 {
            let known = BTreeSet::from_iter(indices.iter().map(|index| index >> level));
            let missing = known.iter().map(|node| node ^ 1).filter(|sibling| !known.contains(sibling));
            sibling_hashes.extend(missing.map(|sibling| digest(or_panic(data.tree.node(level, sibling)))));
        }
        (rows, PrunedMerklePaths { sibling_hashes })
    }

    fn verify_multi_batch<R: AsRef<[F]> + PartialEq>(
        &self,
        commitment: &Self::Commitment,
        dimensions: &[Dimensions],
        indices: &[usize],
        opened_values: &[Vec<R>],
        proof: &Self::MultiProof,
    ) -> Result<(), V::Error> {
        self.verifier.verify_multi_batch(commitment, dimensions, indices, opened_values, proof)
    }
}
