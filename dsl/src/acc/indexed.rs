//! Operations on whole indices, at any rank. Each is a read by index, so it fuses with its neighbours.

use std::panic::Location;

use accfuse_compiler::Error;

use super::lazy::Operation;
use super::trace_fn;
use crate::exp::terms;
use crate::exp::trace::trace;
use crate::{
    Acc, Axis, Dim, Dim1, Elem, ErrorKind, Exp, IndexOf, IntoShape, Scalar, Shape, Traced, tabulate,
};

impl<T: Elem, D: Dim> Acc<T, D> {
    /// The shape, for [`tabulate`] and the like in code that is generic over the rank.
    ///
    /// ```
    /// # use accfuse::{Dim, prelude::*};
    /// fn ones_like<D: Dim>(x: &Acc<f32, D>) -> Acc<u8, D> {
    ///     fill(x.shape(), 1)
    /// }
    /// assert_eq!(Backend::auto()?.run(ones_like(&fill((2, 3), 0.5)))?.shape(), (2, 3));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn shape(&self) -> Shape<D> {
        Shape::new(self.extent_list())
    }

    /// Applies `f` to the index of each element and to the element.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let diagonal = fill((2, 2), 7).imap(|(row, column), x| row.eq(column).select(x, 0));
    /// assert_eq!(Backend::auto()?.run(diagonal)?.to_vec()?, [7, 0, 0, 7]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn imap<R: Traced>(&self, f: impl FnOnce(<D::Index as Elem>::Exp, T::Exp) -> R) -> Acc<R::Elem, D> {
        let closure = trace_fn::<T, _, _>(D::RANK, |(element, index)| f(index, element));
        self.derive("imap", closure.map_or_else(Operation::Invalid, Operation::Map))
    }

    /// The element at each of `indices`, which are [integers or tuples of them](IndexOf). An index out of
    /// range is the fault `OutOfBounds`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (x, indices) = (Array::from(vec![10, 20, 30]).acc(), Array::from(vec![2, 2, 0]).acc());
    /// assert_eq!(Backend::auto()?.run(x.gather(&indices))?.to_vec()?, [30, 30, 10]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn gather<I: IndexOf<D>, E: Dim>(&self, indices: &Acc<I, E>) -> Acc<T, E> {
        let caller = Location::caller();
        indices.map(|index| self.read_for(caller, &I::coordinates(index))).named("gather")
    }

    /// Gathers within each row: the result at `(i, j)` is the element at `(i, places[i, j])`. Unless all
    /// extents but the last are equal, it is a `ShapeMismatch`. A place out of range is the fault
    /// `OutOfBounds`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![4, 3, 1, 2])?.acc();
    /// assert_eq!(Backend::auto()?.run((&x * 10).gather_in_rows(&x.argsort()))?.to_vec()?, [30, 40, 10, 20]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias = "take_along_axis")]
    #[track_caller]
    pub fn gather_in_rows<I: IndexOf<Dim1>>(&self, places: &Acc<I, D>) -> Self
    where
        D: Axis,
    {
        let (caller, mut extents) = (Location::caller(), self.extent_list());
        extents[D::RANK - 1] = places.row_len();
        let rows = Acc::<(), D>::from_coordinates("gather", extents, |_| ());
        let read = |index, ((), place)| {
            let mut coordinates = terms(index);
            coordinates.splice(D::RANK - 1.., I::coordinates(place));
            self.read_for(caller, &coordinates)
        };
        rows.zip(places).imap(read).named("gather")
    }

    /// An array of this shape, whose element at each index is that of this one at `source(index)`.
    /// A source out of range is the fault `OutOfBounds`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let matrix = sequence::<i32>(9).reshape((3, 3));
    /// assert_eq!(Backend::auto()?.run(matrix.backpermute(3, |k| (k, k)))?.to_vec()?, [0, 4, 8]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn backpermute<S: IntoShape>(
        &self,
        shape: S,
        source: impl FnOnce(<<S::Dim as Dim>::Index as Elem>::Exp) -> <D::Index as Elem>::Exp,
    ) -> Acc<T, S::Dim> {
        let caller = Location::caller();
        tabulate(shape, |index| self.read_for(caller, &terms(source(index)))).named("backpermute")
    }

    /// Pairs the elements at the indices that both arrays have: each extent is the lesser of the two.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let pairs = sequence::<u8>(5).zip_common(&fill(2, true));
    /// assert_eq!(Backend::auto()?.run(pairs)?.to_vec()?, [(0, true), (1, true)]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn zip_common<U: Elem>(&self, other: &Acc<U, D>) -> Acc<(T, U), D> {
        let mut extents = self.extent_list();
        for (axis, extent) in extents.iter_mut().enumerate() {
            *extent = extent.zip_with(&other.extent(axis), |ours, theirs| ours.min(theirs));
        }
        Acc::from_coordinates("zip_common", extents, |at| {
            (self.at_coordinates(&at), other.at_coordinates(&at))
        })
    }

    /// An array with these extents, with `f(coordinates)` at each index.
    #[track_caller]
    pub(super) fn from_coordinates(
        name: &'static str,
        extents: Vec<Scalar<usize>>,
        f: impl FnOnce(Vec<Exp<usize>>) -> T::Exp,
    ) -> Self {
        let closure = trace(Location::caller(), &[], extents.len(), |args| {
            terms(f(args.into_iter().map(Exp::from_term).collect()))
        });
        Acc::new(
            name,
            closure.map_or_else(Operation::Invalid, Operation::Tabulate),
            extents.into_iter().map(|extent| extent.lazy),
        )
    }

    /// The element at coordinates that the caller keeps in range.
    pub(super) fn at_coordinates(&self, coordinates: &[Exp<usize>]) -> T::Exp {
        self.read_for(
            Location::caller(),
            &Vec::from_iter(coordinates.iter().map(|coordinate| coordinate.term())),
        )
    }

    /// An array that makes its program `InvalidProgram`.
    #[track_caller]
    pub(super) fn refused<U: Elem, E: Dim>(&self, name: &'static str, message: String) -> Acc<U, E> {
        self.derive(
            name,
            Operation::Invalid(Error::new(ErrorKind::InvalidProgram, message).at(Location::caller())),
        )
    }
}
