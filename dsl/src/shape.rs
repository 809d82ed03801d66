//! Ranks, which are types, and shapes, which are run-time values.

use std::fmt;
use std::marker::PhantomData;

use accfuse_compiler::fault::element_count;
use smallvec::SmallVec;

use crate::sealed::Sealed;
use crate::{Acc, Elem, Error, ErrorKind, IndexOf, IntoExp, IntoIndex, IntoScalar, Offsets, Result, Scalar};

pub(crate) type Extents = SmallVec<[u64; 3]>;

/// Checks that a vector of `len` elements fills a shape exactly.
pub(crate) fn check_count(extents: &[u64], len: usize) -> Result<()> {
    let count = element_count(extents).map_err(Error)?;
    if count != len as u64 {
        let message = format!("the shape {extents:?} has {count} elements, but the data have {len}");
        return Err(Error::new(ErrorKind::ShapeMismatch, message));
    }
    Ok(())
}

/// Checks that a shape from elsewhere suits the rank `D`.
#[cfg(any(feature = "ndarray", feature = "serde"))]
pub(crate) fn check_rank<D: Dim>(rank: usize) -> Result<()> {
    if rank != D::RANK {
        let message = format!("the array has rank {rank}, but rank {} was asked for", D::RANK);
        return Err(Error::new(ErrorKind::ShapeMismatch, message));
    }
    Ok(())
}

/// A rank, from [`Dim0`] to [`Dim6`]. Arrays are row-major, and any extent may be 0.
pub trait Dim: Sized + Send + Sync + 'static + Sealed {
    /// An index or a shape: `()`, a `usize`, or a tuple of them.
    type Index: Elem<Exp: IntoExp<Self::Index> + IntoIndex<Self>> + IndexOf<Self> + fmt::Debug + PartialEq;
    /// The number of axes.
    const RANK: usize;
    #[doc(hidden)]
    fn index_from(extents: &[u64]) -> Self::Index;
}

/// A rank of at least 1.
#[diagnostic::on_unimplemented(
    message = "an array of rank `{Self}` has no axis to work on",
    note = "a fold of a vector is already a `Scalar`: use `map` on it, or `get()` inside a closure"
)]
pub trait Axis: Dim {
    /// The rank that a fold leaves.
    type Smaller: Dim;
    /// A signed distance along each axis: an `isize`, or a tuple of them.
    type Offset: Copy + fmt::Debug + Offsets<Self>;
}

/// A rank of at most 5.
#[diagnostic::on_unimplemented(
    message = "an array of rank `{Self}` cannot gain an axis",
    note = "the highest rank is `Dim6`: merge two axes with `reshape` first"
)]
pub trait Growable: Dim {
    /// The rank with one more axis.
    type Larger: Axis<Smaller = Self>;
}

/// A shape: `()`, one extent, a tuple of extents, or a [`Shape`]. An extent is a `usize` or a `Scalar<usize>`.
///
/// Either way it is a run-time value, so another size needs no new kernel.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a shape",
    note = "a shape is `()`, one extent or a tuple of 2 to 6, and an extent is a `usize` or a `Scalar<usize>`"
)]
pub trait IntoShape: Sealed<Extents> {
    /// Its rank.
    type Dim: Dim;
    #[doc(hidden)]
    #[track_caller]
    fn into_extents(self) -> Vec<Scalar<usize>>;
}

/// A shape whose extents are all `usize`s.
pub trait HostShape: IntoShape {
    #[doc(hidden)]
    fn host_extents(self) -> Extents;
}

/// The [shape](Acc::shape) of a lazy array.
pub struct Shape<D> {
    extents: Vec<Scalar<usize>>,
    rank: PhantomData<D>,
}

impl<D> Shape<D> {
    pub(crate) fn new(extents: Vec<Scalar<usize>>) -> Self {
        Self { extents, rank: PhantomData }
    }
}

impl<D> Clone for Shape<D> {
    fn clone(&self) -> Self {
        Self::new(self.extents.clone())
    }
}

impl<D> fmt::Debug for Shape<D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Shape").field(&self.extents).finish()
    }
}

impl<D: Dim> Sealed<Extents> for Shape<D> {}

impl<D: Dim> IntoShape for Shape<D> {
    type Dim = D;

    fn into_extents(self) -> Vec<Scalar<usize>> {
        self.extents
    }
}

macro_rules! ranks {
    ($($(#[$doc:meta])* $Dim:ident $rank:literal $Index:ty, |$extents:pat_param| $index:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $Dim;

        impl Sealed for $Dim {}

        impl Dim for $Dim {
            type Index = $Index;
            const RANK: usize = $rank;

            fn index_from($extents: &[u64]) -> $Index {
                $index
            }
        }
    )*};
}

fn sizes<const N: usize>(extents: &[u64]) -> [usize; N] {
    std::array::from_fn(|axis| extents[axis] as usize)
}

ranks! {
    /// The rank of a single value.
    Dim0 0 (), |_| {};
    /// The rank of a vector.
    Dim1 1 usize, |extents| extents[0] as usize;
    /// The rank of a matrix: rows, then columns.
    Dim2 2 (usize, usize), |extents| sizes(extents).into();
    /// Three axes.
    Dim3 3 (usize, usize, usize), |extents| sizes(extents).into();
    /// Four axes.
    Dim4 4 (usize, usize, usize, usize), |extents| sizes(extents).into();
    /// Five axes.
    Dim5 5 (usize, usize, usize, usize, usize), |extents| sizes(extents).into();
    /// Six axes.
    Dim6 6 (usize, usize, usize, usize, usize, usize), |extents| sizes(extents).into();
}

impl Axis for Dim1 {
    type Smaller = Dim0;
    type Offset = isize;
}

impl Growable for Dim0 {
    type Larger = Dim1;
}

macro_rules! single_extents {
    ($($Extent:ty),*) => {$(
        impl Sealed<Extents> for $Extent {}

        impl IntoShape for $Extent {
            type Dim = Dim1;

            fn into_extents(self) -> Vec<Scalar<usize>> {
                vec![self.into_scalar()]
            }
        }
    )*};
}
single_extents!(usize, Scalar<usize>, &Scalar<usize>);

impl HostShape for usize {
    fn host_extents(self) -> Extents {
        [self as u64][..].into()
    }
}

macro_rules! tuples {
    ($($Dim:ident $(after $Smaller:ident)?: $($A:ident $k:tt)*;)*) => {$(
        impl<$($A: IntoScalar<usize>),*> Sealed<Extents> for ($($A,)*) {}

        impl<$($A: IntoScalar<usize>),*> IntoShape for ($($A,)*) {
            type Dim = $Dim;

            fn into_extents(self) -> Vec<Scalar<usize>> {
                vec![$(self.$k.into_scalar()),*]
            }
        }

        impl HostShape for ($(tuples!(@for $A usize),)*) {
            fn host_extents(self) -> Extents {
                [$(self.$k as u64),*][..].into()
            }
        }

        tuples!(@axes $Dim [$($Smaller)?] $($k)*);
    )*};
    (@for $ignored:tt $T:ty) => { $T };
    (@axes $Dim:ident []) => {};
    (@axes $Dim:ident [$Smaller:ident] $($k:tt)*) => {
        impl Axis for $Dim {
            type Smaller = $Smaller;
            type Offset = ($(tuples!(@for $k isize),)*);
        }

        impl Growable for $Smaller {
            type Larger = $Dim;
        }

        impl<T: Elem> Acc<T, $Dim> {
            /// The extent of each axis. The tuple is a shape, for [`tabulate`](crate::tabulate) and the like.
            ///
            /// ```
            /// # use accfuse::prelude::*;
            /// let (rows, columns) = fill((2, 3), 0u8).extents();
            /// assert_eq!(Backend::interpreter().run(rows * 10 + columns)?.value()?, 23);
            /// # Ok::<(), accfuse::Error>(())
            /// ```
            #[track_caller]
            pub fn extents(&self) -> ($(tuples!(@for $k Scalar<usize>),)*) {
                ($(self.extent($k),)*)
            }
        }
    };
}

tuples! {
    Dim0: ;
    Dim2 after Dim1: A 0 B 1;
    Dim3 after Dim2: A 0 B 1 C 2;
    Dim4 after Dim3: A 0 B 1 C 2 D 3;
    Dim5 after Dim4: A 0 B 1 C 2 D 3 E 4;
    Dim6 after Dim5: A 0 B 1 C 2 D 3 E 4 F 5;
}
