//! Binary Merkle trees over the rows of a matrix.

use accfuse::prelude::*;
use accfuse::{Args, Error, ErrorKind, Num, Result, View};

use crate::{Hasher, Matrix};

/// Commits to matrices, and verifies openings, with one hash on one backend.
///
/// A leaf is the digest of a row. A layer with an odd number of digests is padded with a digest of zeros.
///
/// ```
/// use accfuse::prelude::*;
/// use accfuse_crypto::{Merkle, Sha256};
///
/// let rows = Array::from_shape_vec((5, 2), b"aabbccddee".to_vec())?;
/// let merkle = Merkle::new(&Backend::auto()?, &Sha256)?;
/// let tree = merkle.commit(&rows)?;
/// let (root, path) = (tree.root()?, tree.open(3)?);
/// assert!(merkle.verify(&root, (5, 2), 3, b"dd", &path)?);
/// assert!(!merkle.verify(&root, (5, 2), 3, b"dx", &path)?);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Merkle<W: Num> {
    pub(crate) leaves: Compiled<Matrix<W>, Matrix<W>>,
    pub(crate) parents: Compiled<Matrix<W>, Matrix<W>>,
}

/// A Merkle tree, from [`Merkle::commit`]. Its layers stay on the backend that computed them, and an opening
/// fetches only the digests that it needs.
#[derive(Debug, Clone)]
pub struct Tree<W> {
    pub(crate) layers: Vec<Array<W, Dim2>>,
}

impl<W: Num + Default> Merkle<W> {
    /// Compiles `hasher` for `backend`.
    ///
    /// # Errors
    /// Those of [`Backend::run1`].
    pub fn new(backend: &Backend, hasher: &impl Hasher<Word = W>) -> Result<Self> {
        let parents = backend.run1(|layer: Matrix<W>| {
            let (count, len) = layer.extents();
            let even = layer.flatten().pad(0, &count % 2 * &len, W::default());
            hasher.compress(&even.compute().reshape(((count + 1) / 2, len * 2)))
        })?;
        Ok(Self { leaves: backend.run1(|rows: Matrix<W>| hasher.hash(&rows))?, parents })
    }

    /// Builds the tree over the rows of a matrix, which may be an [`Array`], a reference to one, or a
    /// [`View`].
    ///
    /// # Errors
    /// `InvalidSize` if it has no rows, and the errors of [`Compiled::call`].
    pub fn commit(&self, rows: impl Args<Acc<W, Dim2>>) -> Result<Tree<W>> {
        let mut layers = vec![self.leaves.call(rows)?];
        loop {
            match &layers[layers.len() - 1] {
                last if last.shape().0 > 1 => layers.push(self.parents.call(last)?),
                last if last.shape().0 == 1 => return Ok(Tree { layers }),
                _ => return Err(Error::new(ErrorKind::InvalidSize, "a Merkle tree needs at least one row")),
            }
        }
    }

    /// Whether a `path` shows that `row` is at `index` in the matrix of this `shape` and `root`.
    ///
    /// The shape must come from the verifier and not from the proof, or an inner node could pass for a row.
    ///
    /// # Errors
    /// Those of [`Compiled::call`]. A malformed opening is no error, and gives `false`.
    pub fn verify(
        &self,
        root: &[W],
        shape: (usize, usize),
        index: usize,
        row: &[W],
        path: &[Vec<W>],
    ) -> Result<bool> {
        let depth = || (usize::BITS - (shape.0 - 1).leading_zeros()) as usize;
        if index >= shape.0 || row.len() != shape.1 || path.len() != depth() {
            return Ok(false);
        }
        let mut node = self.leaves.call(View::new((1, row.len()), row)?)?.into_vec()?;
        for (level, sibling) in path.iter().enumerate() {
            if sibling.len() != node.len() {
                return Ok(false);
            }
            let pair =
                if index >> level & 1 == 0 { [&node[..], sibling] } else { [sibling, &node[..]] }.concat();
            node = self.parents.call(Array::from_shape_vec((2, node.len()), pair)?)?.into_vec()?;
        }
        Ok(node == root)
    }
}

impl<W: Num + Default> Tree<W> {
    /// The layers, from the leaves up to the root. Each row of a layer is a digest.
    pub fn layers(&self) -> &[Array<W, Dim2>] {
        &self.layers
    }

    /// The digest at the root, which is the commitment.
    ///
    /// # Errors
    /// Those of [`Array::to_vec`].
    pub fn root(&self) -> Result<Vec<W>> {
        self.node(self.layers.len() - 1, 0)
    }

    /// The path that [`Merkle::verify`] takes for row `index`: the sibling of its leaf, and then of each node
    /// above.
    ///
    /// # Errors
    /// `OutOfBounds` if there is no such leaf.
    pub fn open(&self, index: usize) -> Result<Vec<Vec<W>>> {
        let leaves = self.layers[0].shape().0;
        if index >= leaves {
            return Err(Error::new(
                ErrorKind::OutOfBounds,
                format!("a tree of {leaves} rows has no row {index}"),
            ));
        }
        (0..self.layers.len() - 1).map(|level| self.node(level, index >> level ^ 1)).collect()
    }

    /// A digest, which is zeros past the end of its layer.
    pub(crate) fn node(&self, level: usize, index: usize) -> Result<Vec<W>> {
        let (layer, (count, len)) = (&self.layers[level], self.layers[level].shape());
        if index < count { layer.row(index)?.into_vec() } else { Ok(vec![W::default(); len]) }
    }
}
