//! Operations that choose and move elements. Each is a read by index, so it fuses with its neighbours.

use std::panic::Location;

use accfuse_compiler::Error;
use accfuse_compiler::graph::Condition;

use super::lazy::Operation;
use crate::elem::push_words;
use crate::exp::terms;
use crate::exp::trace::trace;
use crate::{Acc, Axis, Dim, Dim2, Elem, ErrorKind, Exp, IntoScalar, Scalar, Traced, constant};

impl<T: Elem, D: Dim> Acc<T, D> {
    /// The element at each of `indices`. An index out of range is the fault `OutOfBounds`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (x, indices) = (Array::from(vec![10, 20, 30]).acc(), Array::from(vec![2, 2, 0]).acc());
    /// assert_eq!(Backend::auto()?.run(x.gather(&indices))?.to_vec()?, [30, 30, 10]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn gather<E: Dim>(&self, indices: &Acc<D::Index, E>) -> Acc<T, E> {
        let caller = Location::caller();
        indices.map(|index| self.read_for(caller, &terms(index))).named("gather")
    }

    /// An array with these extents, with `f(coordinates)` at each index.
    #[track_caller]
    fn from_coordinates(
        name: &'static str,
        extents: Vec<Scalar<usize>>,
        f: impl FnOnce(Vec<Exp<usize>>) -> T::Exp,
    ) -> Self {
        let closure = trace(Location::caller(), &[], D::RANK, |args| {
            terms(f(args.into_iter().map(Exp::from_term).collect()))
        });
        Acc::new(
            name,
            closure.map_or_else(Operation::Invalid, Operation::Tabulate),
            extents.into_iter().map(|extent| extent.lazy),
        )
    }

    fn at_coordinates(&self, coordinates: &[Exp<usize>]) -> T::Exp {
        self.read_for(
            Location::caller(),
            &Vec::from_iter(coordinates.iter().map(|coordinate| coordinate.term())),
        )
    }

    #[track_caller]
    fn refused<U: Elem>(&self, name: &'static str, message: String) -> Acc<U, D> {
        self.derive(
            name,
            Operation::Invalid(Error::new(ErrorKind::InvalidProgram, message).at(Location::caller())),
        )
    }
}

impl<T: Elem, D: Axis> Acc<T, D> {
    /// Rows of `len` elements. `f` takes a place in a new row, and a function that reads the old one.
    #[track_caller]
    pub(super) fn remake_rows<R: Traced>(
        &self,
        name: &'static str,
        len: Scalar<usize>,
        f: impl FnOnce(Exp<usize>, &dyn Fn(Exp<usize>) -> T::Exp) -> R,
    ) -> Acc<R::Elem, D> {
        let mut extents = self.extent_list();
        extents[D::RANK - 1] = len;
        Acc::from_coordinates(name, extents, |coordinates| {
            let (&column, row) = coordinates.split_last().expect("it has an axis");
            f(column, &|column| self.at_coordinates(&[row, &[column]].concat()))
        })
    }

    /// The elements of each row from `start` up to, but not including, `end`. Unless
    /// `start ≤ end ≤` the length of a row, it is `OutOfBounds`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = sequence::<i32>(6);
    /// assert_eq!(Backend::auto()?.run(x.slice(2, x.len() - 1))?.to_vec()?, [2, 3, 4]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn slice(&self, start: impl IntoScalar<usize>, end: impl IntoScalar<usize>) -> Self {
        static WITHIN: Condition = Condition {
            kind: ErrorKind::OutOfBounds,
            message: "the slice {}..{} is not within an axis whose extent is {}",
        };
        let (start, end, len) = (start.into_scalar(), end.into_scalar(), self.row_len());
        let is_within = start.zip_with3(&end, &len, |start, end, len| start.le(end) & end.le(len));
        let kept = (&end - &start).require(&WITHIN, &is_within, &[&start, &end, &len]);
        self.remake_rows("slice", kept, |j, row| row(j + &start))
    }

    /// Every `step`-th element of each row, from its first on. A step of 0 is `InvalidSize`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// assert_eq!(Backend::auto()?.run(sequence::<i32>(10).slice(1, 8).step_by(3))?.to_vec()?, [1, 4, 7]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn step_by(&self, step: impl IntoScalar<usize>) -> Self {
        static ADVANCES: Condition =
            Condition { kind: ErrorKind::InvalidSize, message: "a step must not be 0" };
        let step = step.into_scalar();
        let step = step.require(&ADVANCES, &step.map(|step| step.ne(0)), &[]);
        let kept = self.row_len().zip_with(&step, |len, step| len / step + (len % step).min(1));
        self.remake_rows("step_by", kept, |j, row| row(j * &step))
    }

    /// Each row in the opposite order.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// assert_eq!(Backend::auto()?.run(sequence::<i32>(3).reverse())?.to_vec()?, [2, 1, 0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn reverse(&self) -> Self {
        let len = self.row_len();
        self.remake_rows("reverse", len.clone(), |j, row| row(len.get() - 1 - j))
    }

    /// Each row with `before` copies of `value` in front of it, and `after` behind it.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// assert_eq!(Backend::auto()?.run(sequence::<i32>(2).pad(1, 2, 9))?.to_vec()?, [9, 0, 1, 9, 9]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn pad(
        &self,
        before: impl IntoScalar<usize>,
        after: impl IntoScalar<usize>,
        value: impl IntoScalar<T>,
    ) -> Self {
        static FITS: Condition = Condition {
            kind: ErrorKind::InvalidSize,
            message: "padding of {} and {} makes an axis of {} too long",
        };
        let (before, after, len, value) =
            (before.into_scalar(), after.into_scalar(), self.row_len(), value.into_scalar());
        let fits = before.zip_with3(&after, &len, |before, after, len| {
            let room = constant(isize::MAX as usize) - len;
            before.le(room) & after.le(room - before)
        });
        let padded_len = (&before + &len + &after).require(&FITS, &fits, &[&before, &after, &len]);
        self.remake_rows("pad", padded_len, |j, row| {
            // The read stays within the row even where it is not chosen, so that its check can be proved.
            let nearest = (j.max(&before) - &before).min(len.get() - 1);
            (j - &before).lt(&len).choose(row(nearest), value.get())
        })
    }

    /// The array whose axis `k` is axis `axes.k` of this one. Unless `axes` names each axis once,
    /// it is `InvalidProgram`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let planes = sequence::<u8>(12).reshape((2, 2, 3)).permute_axes((2, 0, 1));
    /// let planes = Backend::auto()?.run(planes)?;
    /// assert_eq!((planes.shape(), &planes.as_slice()?[..5]), ((3, 2, 2), &[0, 3, 6, 9, 1][..]));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn permute_axes(&self, axes: D::Index) -> Self {
        let mut words = Vec::new();
        push_words(&axes, &mut words);
        self.permuted("permute_axes", &Vec::from_iter(words.into_iter().map(|axis| axis as usize)))
    }

    #[track_caller]
    fn permuted(&self, name: &'static str, axes: &[usize]) -> Self {
        let places = (0..D::RANK).map(|axis| axes.iter().position(|&named| named == axis));
        let Some(places) = places.collect::<Option<Vec<usize>>>() else {
            return self.refused(
                name,
                format!("the axes {axes:?} must name each axis from 0 to {} once", D::RANK - 1),
            );
        };
        let extents = self.extent_list();
        Self::from_coordinates(
            name,
            axes.iter().map(|&axis| extents[axis].clone()).collect(),
            |coordinates| {
                self.at_coordinates(&Vec::from_iter(places.iter().map(|&place| coordinates[place])))
            },
        )
    }

    /// Has `f`, which works along the last axis, work along `axis`: the two change places before
    /// it and after it. An axis that the array lacks is `InvalidProgram`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let lower_rows = sequence::<i32>(6).reshape((3, 2)).along(0, |x| x.slice(1, 3));
    /// assert_eq!(Backend::auto()?.run(lower_rows)?.to_vec()?, [2, 3, 4, 5]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn along<U: Elem>(&self, axis: usize, f: impl FnOnce(&Self) -> Acc<U, D>) -> Acc<U, D> {
        if axis >= D::RANK {
            return self.refused("along", format!("an array of rank {} has no axis {axis}", D::RANK));
        }
        if axis == D::RANK - 1 {
            return f(self);
        }
        f(&self.with_last(axis)).with_last(axis)
    }

    /// The array in which `axis` and the last one have changed places.
    #[track_caller]
    pub(super) fn with_last(&self, axis: usize) -> Self {
        let mut axes = Vec::from_iter(0..D::RANK);
        axes.swap(axis, D::RANK - 1);
        self.permuted("transpose", &axes)
    }
}

impl<T: Elem> Acc<T, Dim2> {
    /// The matrix whose rows are the columns of this one.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let matrix = sequence::<i32>(6).reshape((2, 3));
    /// assert_eq!(Backend::auto()?.run(matrix.transpose())?.to_vec()?, [0, 3, 1, 4, 2, 5]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn transpose(&self) -> Self {
        self.with_last(0)
    }
}
