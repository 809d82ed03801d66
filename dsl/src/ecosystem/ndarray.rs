//! Conversions between [`Array`] and the arrays and views of `ndarray`.

use std::borrow::Cow;

use ndarray::{
    ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, Dimension, Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn,
};

use crate::backend::Arguments;
use crate::backend::args::{arguments, push_array, push_slice};
use crate::elem::layout::try_collect;
use crate::shape::{Extents, check_rank};
use crate::{Acc, Array, Dim, Dim0, Dim1, Dim2, Dim3, Dim4, Dim5, Dim6, Elem, Error, Prim, Result};

/// Both crates keep the product of the extents other than 0 within `isize`.
const SAME_LIMITS: &str = "`ndarray` accepts the shape of any array";

fn extents_of(shape: &[usize]) -> Extents {
    shape.iter().map(|&extent| extent as u64).collect()
}

fn shape_of<I: Dimension>(extents: &[u64]) -> I {
    let mut shape = I::zeros(extents.len());
    extents.iter().enumerate().for_each(|(axis, &extent)| shape[axis] = extent as usize);
    shape
}

fn adopt<T: Elem, D: Dim, I: Dimension>(source: ndarray::Array<T, I>) -> Result<Array<T, D>> {
    let (extents, len) = (extents_of(source.shape()), source.len());
    if !source.is_standard_layout() {
        return copy(source.view());
    }
    // Slicing in place leaves the elements that it cut off in the vector.
    let (mut elements, start) = source.into_raw_vec_and_offset();
    let start = start.unwrap_or(0);
    elements.truncate(start + len);
    elements.drain(..start);
    Array::adopt(extents, elements)
}

/// A broadcast view may have more elements than memory has room for.
fn copy<T: Elem, D: Dim, I: Dimension>(source: ArrayView<T, I>) -> Result<Array<T, D>> {
    check_rank::<D>(source.ndim())?;
    let elements = try_collect(source.len(), |elements| match source.as_slice() {
        Some(slice) => elements.extend_from_slice(slice),
        // Unlike `next`, `for_each` runs along a row in a plain loop.
        None => source.iter().for_each(|&element| elements.push(element)),
    })?;
    Array::adopt(extents_of(source.shape()), elements)
}

/// A call borrows a view in standard layout, and takes a copy of any other.
fn push_view<'a, T: Elem, D: Dim, I: Dimension>(
    view: ArrayView<'a, T, I>,
    call: &mut Arguments<'a>,
) -> Result<()> {
    check_rank::<D>(view.ndim())?;
    match view.to_slice() {
        Some(elements) if D::RANK > 0 => push_slice(&extents_of(view.shape()), elements, call),
        _ => push_array(Cow::<Array<T, D>>::Owned(copy(view)?), call),
    }
}

/// Keeps the memory of primitives in standard layout, and copies any other array. This example
/// shows each conversion to and from `ndarray`.
///
/// ```
/// # use accfuse::prelude::*;
/// use ndarray::{Array2, ArrayView2, ArrayViewMut2, array};
///
/// let matrix = array![[1, 2], [3, 4]];
/// assert_eq!(Array::try_from(matrix.t())?.to_vec()?, [1, 3, 2, 4]);
/// assert_eq!(Array::try_from(&matrix)?.shape(), (2, 2));
/// assert_eq!(Array::try_from(&*matrix)?.shape(), (2, 2));
/// assert_eq!(Array::from(matrix.clone()).shape(), (2, 2));
///
/// let mut ours = Array::<i32, Dim2>::try_from(matrix.into_dyn())?;
/// ArrayViewMut2::try_from(&mut ours)?.column_mut(0).fill(0);
/// assert_eq!(ArrayView2::try_from(&ours)?.sum(), 6);
/// assert_eq!(Array2::try_from(ours)?, array![[0, 2], [0, 4]]);
/// # Ok::<(), accfuse::Error>(())
/// ```
///
/// # Errors
/// `ShapeMismatch` if its rank is not `D`, or `OutOfMemory`.
impl<T: Elem, D: Dim> TryFrom<ndarray::Array<T, IxDyn>> for Array<T, D> {
    type Error = Error;

    fn try_from(source: ndarray::Array<T, IxDyn>) -> Result<Self> {
        check_rank::<D>(source.ndim())?;
        adopt(source)
    }
}

/// The conversions that can fail at any rank.
macro_rules! fallible {
    ([$($generics:tt)*] $D:ty, $I:ty) => {
        /// Copies a view with any strides.
        ///
        /// # Errors
        /// `OutOfMemory`, or `ShapeMismatch` if a dynamic rank is not the one asked for.
        impl<T: Elem, $($generics)*> TryFrom<ArrayView<'_, T, $I>> for Array<T, $D> {
            type Error = Error;

            fn try_from(source: ArrayView<T, $I>) -> Result<Self> {
                copy(source)
            }
        }

        /// Copies its view.
        impl<T: Elem, S: Data<Elem = T>, $($generics)*> TryFrom<&ArrayBase<S, $I>> for Array<T, $D> {
            type Error = Error;

            fn try_from(source: &ArrayBase<S, $I>) -> Result<Self> {
                copy(source.view())
            }
        }

        /// Copies its view.
        impl<T: Elem, $($generics)*> TryFrom<&ArrayRef<T, $I>> for Array<T, $D> {
            type Error = Error;

            fn try_from(source: &ArrayRef<T, $I>) -> Result<Self> {
                copy(source.view())
            }
        }

        /// Lends the elements as [`Array::as_slice`] does, without a copy on the host.
        impl<'a, T: Prim, $($generics)*> TryFrom<&'a Array<T, $D>> for ArrayView<'a, T, $I> {
            type Error = Error;

            fn try_from(array: &'a Array<T, $D>) -> Result<Self> {
                Ok(Self::from_shape(shape_of::<$I>(&array.extents), array.as_slice()?).expect(SAME_LIMITS))
            }
        }

        /// Lends the elements as [`Array::as_mut_slice`] does, so no clone sees a write.
        impl<'a, T: Prim, $($generics)*> TryFrom<&'a mut Array<T, $D>> for ArrayViewMut<'a, T, $I> {
            type Error = Error;

            fn try_from(array: &'a mut Array<T, $D>) -> Result<Self> {
                let shape = shape_of::<$I>(&array.extents);
                Ok(Self::from_shape(shape, array.as_mut_slice()?).expect(SAME_LIMITS))
            }
        }

        /// Takes the elements as [`Array::into_vec`] does. A view never needs a copy.
        impl<T: Elem, $($generics)*> TryFrom<Array<T, $D>> for ndarray::Array<T, $I> {
            type Error = Error;

            fn try_from(array: Array<T, $D>) -> Result<Self> {
                let shape = shape_of::<$I>(&array.extents);
                Ok(Self::from_shape_vec(shape, array.into_vec()?).expect(SAME_LIMITS))
            }
        }

        arguments! {
            [T: Elem, $($generics)*] Acc<T, $D>: ArrayView<'_, T, $I>, |view, call| push_view::<T, $D, $I>(view, call);
            [T: Elem, S: Data<Elem = T>, $($generics)*] Acc<T, $D>: &ArrayBase<S, $I>, |array, call| push_view::<T, $D, $I>(array.view(), call);
            [T: Elem, $($generics)*] Acc<T, $D>: &ArrayRef<T, $I>, |array, call| push_view::<T, $D, $I>(array.view(), call);
        }
    };
}
fallible!([D: Dim] D, IxDyn);

macro_rules! static_ranks {
    ($($D:ident $I:ident,)*) => {$(
        /// Keeps the memory of primitives in standard layout, and copies any other array. It panics
        /// if there is no room for that copy.
        impl<T: Elem> From<ndarray::Array<T, $I>> for Array<T, $D> {
            fn from(source: ndarray::Array<T, $I>) -> Self {
                adopt(source).expect("there is room for the array")
            }
        }

        fallible!([] $D, $I);
    )*};
}
static_ranks!(Dim0 Ix0, Dim1 Ix1, Dim2 Ix2, Dim3 Ix3, Dim4 Ix4, Dim5 Ix5, Dim6 Ix6,);
