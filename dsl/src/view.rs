//! Borrowed elements with a shape.

use std::marker::PhantomData;
use std::panic::Location;

use crate::shape::{Extents, check_count};
use crate::{Axis, Dim1, HostShape, Result};

/// A slice with a shape, in row-major order, to be passed to a [`call`](crate::Compiled::call). A CPU reads
/// primitives in place, and nothing keeps them after the call.
///
/// ```
/// use accfuse::{View, prelude::*};
/// let row_sums = Backend::auto()?.run1(|matrix: Acc<i32, Dim2>| matrix.sum())?;
/// let elements = [1, 2, 3, 4, 5, 6];
/// assert_eq!(row_sums.call(View::new((2, 3), &elements)?)?.to_vec()?, [6, 15]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct View<'a, T, D = Dim1> {
    pub(crate) extents: Extents,
    pub(crate) elements: &'a [T],
    rank: PhantomData<D>,
}

impl<'a, T, D: Axis> View<'a, T, D> {
    /// The elements in this shape.
    ///
    /// # Errors
    /// `ShapeMismatch` if the shape has another number of elements, and `InvalidSize` if it overflows.
    #[track_caller]
    pub fn new(shape: impl HostShape<Dim = D>, elements: &'a [T]) -> Result<Self> {
        let (extents, caller) = (shape.host_extents(), Location::caller());
        check_count(&extents, elements.len()).map_err(|error| error.at(caller))?;
        Ok(Self { extents, elements, rank: PhantomData })
    }
}
