//! The product of matrices, as a sum over one axis of a table of products.

use super::rows::Condition;
use crate::{Acc, Dim2, ErrorKind, Num, tabulate};

impl<T: Num> Acc<T, Dim2> {
    /// The matrix product. Unless this has as many columns as `other` has rows, it is a `ShapeMismatch`.
    ///
    /// Each element is a [`sum`](Self::sum), and as accurate.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let a = Array::from_shape_vec((2, 2), vec![1, 2, 3, 4])?.acc();
    /// let b = Array::from_shape_vec((2, 3), vec![1, 0, 10, 0, 1, 100])?.acc();
    /// assert_eq!(Backend::auto()?.run(a.matmul(&b))?.to_vec()?, [1, 2, 210, 3, 4, 430]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Self {
        static CONFORMS: Condition = Condition {
            kind: ErrorKind::ShapeMismatch,
            message: "cannot multiply matrices of the shapes [{}, {}] and [{}, {}]: the inner extents must be equal",
        };
        let ((rows, depth), (other_depth, columns)) = (self.extents(), other.extents());
        let conforms = depth.zip_with(&other_depth, |ours, theirs| ours.eq(theirs));
        let depth = depth.require(&CONFORMS, &conforms, &[&rows, &depth, &other_depth, &columns]);
        let (left, right) = (self.widened(), other.widened());
        let products = tabulate((rows, columns, depth), |(i, j, l)| left.at((i, l)) * right.at((l, j)));
        products.named("matmul").sum().narrowed()
    }
}
