//! Products of vectors and matrices, each a sum over one axis of a table of products.

use super::scope::Scope;
use crate::sealed::Sealed;
use crate::{Acc, Axis, Dim, Dim0, Dim1, Dim2, Dim3, Dim4, Dim5, ErrorKind, Exp, Num, tabulate};

/// The ranks that [`matmul`](Acc::matmul) takes: this one on the left, and `E` on the right.
#[diagnostic::on_unimplemented(
    message = "arrays of the ranks `{Self}` and `{E}` have no matrix product",
    note = "each side is a vector, a matrix or a batch of matrices, and two batches have one rank; `einsum` writes any other product"
)]
pub trait Matmul<E>: Axis + Sealed<[E; 3]> {
    /// The rank of the product.
    type Product: Dim;
}

macro_rules! ranks {
    ($($Left:ident $Right:ident $Product:ident,)*) => {$(
        impl Sealed<[$Right; 3]> for $Left {}

        impl Matmul<$Right> for $Left {
            type Product = $Product;
        }
    )*};
}

ranks! {
    Dim1 Dim1 Dim0, Dim1 Dim2 Dim1, Dim2 Dim1 Dim1, Dim2 Dim2 Dim2,
    Dim3 Dim3 Dim3, Dim3 Dim2 Dim3, Dim2 Dim3 Dim3, Dim3 Dim1 Dim2, Dim1 Dim3 Dim2,
    Dim4 Dim4 Dim4, Dim4 Dim2 Dim4, Dim2 Dim4 Dim4, Dim4 Dim1 Dim3, Dim1 Dim4 Dim3,
    Dim5 Dim5 Dim5, Dim5 Dim2 Dim5, Dim2 Dim5 Dim5, Dim5 Dim1 Dim4, Dim1 Dim5 Dim4,
}

impl<T: Num, D: Axis> Acc<T, D> {
    /// The matrix product, by the rules of NumPy's `matmul`. A vector is a row on the left and a column on
    /// the right. Axes before the last two are a batch, which one side may lack. Unequal inner extents are a
    /// `ShapeMismatch`, and so are two batches of different shapes.
    ///
    /// Each element is a [`sum`](Self::sum), and as accurate.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let a = Array::from_shape_vec((2, 2), vec![1, 2, 3, 4])?.acc();
    /// let b = Array::from_shape_vec((2, 3), vec![1, 0, 10, 0, 1, 100])?.acc();
    /// assert_eq!(Backend::auto()?.run(a.matmul(&b))?.to_vec()?, [1, 2, 210, 3, 4, 430]);
    /// assert_eq!(Backend::auto()?.run(a.matmul(&fill(2, 10)))?.to_vec()?, [30, 70]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn matmul<E: Axis>(&self, other: &Acc<T, E>) -> Acc<T, D::Product>
    where
        D: Matmul<E>,
    {
        let (ours, theirs) = (self.extent_list(), other.extent_list());
        let [left_batch, right_batch] = [D::RANK, E::RANK].map(|rank| rank.saturating_sub(2));
        let (mut conforms, batch) = (ours[D::RANK - 1].eq(&theirs[right_batch]), left_batch.max(right_batch));
        for axis in 0..left_batch.min(right_batch) {
            conforms &= ours[axis].eq(&theirs[axis]);
        }
        let [left_shape, right_shape] = [D::RANK, E::RANK].map(|rank| vec!["{}"; rank].join(", "));
        let batches = if left_batch.min(right_batch) > 0 { ", and so must those of the batches" } else { "" };
        let message = format!(
            "cannot multiply matrices of the shapes [{left_shape}] and [{right_shape}]: the inner extents must be equal{batches}"
        );
        let depth = ours[D::RANK - 1].require_that(
            ErrorKind::ShapeMismatch,
            &message,
            &conforms,
            &Vec::from_iter(ours.iter().chain(&theirs)),
        );
        let (rows, columns) = (&ours[left_batch..D::RANK - 1], &theirs[right_batch + 1..]);
        let extents =
            [if left_batch > 0 { &ours[..batch] } else { &theirs[..batch] }, rows, columns, &[depth]]
                .concat();
        // Both sides use one scalar for the inner extent, so that the compiler sees that each gradient has
        // the shape of its operand.
        let same_depth = [&theirs[..right_batch], &extents[extents.len() - 1..], columns].concat();
        let (left, right) = (self.widened(), other.widened());
        let right = if Scope::is_differentiating() { right.with_extents(same_depth) } else { right };
        let products = Acc::<T::Accumulator>::from_coordinates("matmul", extents, |at: Vec<Exp<usize>>| {
            let ((row, column), inner) = (at[batch..at.len() - 1].split_at(rows.len()), &at[at.len() - 1..]);
            left.at_coordinates(&[&at[..left_batch], row, inner].concat())
                * right.at_coordinates(&[&at[..right_batch], inner, column].concat())
        });
        Acc::<T::Accumulator, D::Product>::of(products.sum().lazy).narrowed()
    }

    /// The dot product of each row with the same row of `other`. Unequal shapes are a `ShapeMismatch`.
    /// Complex numbers are not conjugated.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from(vec![1, 2, 3]).acc();
    /// assert_eq!(Backend::auto()?.run(x.dot(&x))?.value()?, 14);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias("vecdot", "inner"))]
    #[track_caller]
    pub fn dot(&self, other: &Self) -> Acc<T, D::Smaller> {
        (self.widened() * other.widened()).sum().narrowed()
    }
}

impl<T: Num> Acc<T> {
    /// The outer product: the matrix with `self[i] * other[j]` at `(i, j)`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let table = Array::from(vec![1, 2]).acc().outer(&Array::from(vec![3, 4, 5]).acc());
    /// assert_eq!(Backend::auto()?.run(table)?.to_vec()?, [3, 4, 5, 6, 8, 10]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn outer(&self, other: &Self) -> Acc<T, Dim2> {
        tabulate((self.len(), other.len()), |(i, j)| self.at(i) * other.at(j)).named("outer")
    }
}
