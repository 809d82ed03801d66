//! Operations that add, stretch and reorder axes. Each is a read by index, so it fuses with its neighbours.

use std::panic::Location;

use accfuse_compiler::Error;

use super::lazy::Operation;
use super::rows::Condition;
use crate::elem::push_words;
use crate::{
    Acc, Axis, Dim, Dim2, Elem, ErrorKind, Exp, Growable, IntoScalar, IntoShape, constant, tabulate,
};

impl<T: Elem, D: Dim> Acc<T, D> {
    /// `count` copies of the array, along a new axis whose number in the result is `axis`. An axis
    /// that the result lacks is `InvalidProgram`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (backend, x) = (Backend::auto()?, sequence::<i32>(3));
    /// assert_eq!(backend.run(x.replicate(0, 2))?.to_vec()?, [0, 1, 2, 0, 1, 2]);
    /// assert_eq!(backend.run(x.replicate(1, 2))?.to_vec()?, [0, 0, 1, 1, 2, 2]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn replicate(&self, axis: usize, count: impl IntoScalar<usize>) -> Acc<T, D::Larger>
    where
        D: Growable,
    {
        if axis > D::RANK {
            return self.lacks_room("replicate", axis);
        }
        let mut extents = self.extent_list();
        extents.insert(axis, count.into_scalar());
        Acc::from_coordinates("replicate", extents, |mut coordinates| {
            coordinates.remove(axis);
            self.at_coordinates(&coordinates)
        })
    }

    /// The array with a new axis of extent 1, whose number in the result is `axis`: NumPy's `x[:, None]`. An axis that
    /// the result lacks is `InvalidProgram`.
    ///
    /// The operators and [`zip`](Self::zip) stretch that axis to the extent of the other side, even after a
    /// map or a permutation. They stretch no other axis, not even one of extent 1, so a wrong shape is still
    /// a `ShapeMismatch`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1, 5, 7, 3])?.acc();
    /// assert_eq!(Backend::auto()?.run(&x - x.minimum().insert_axis(1))?.to_vec()?, [0, 4, 4, 0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias("expand_dims", "unsqueeze", "newaxis"))]
    #[track_caller]
    pub fn insert_axis(&self, axis: usize) -> Acc<T, D::Larger>
    where
        D: Growable,
    {
        if axis > D::RANK {
            return self.lacks_room("insert_axis", axis);
        }
        let (mut extents, before) = (self.extent_list(), (1 << axis) - 1);
        extents.insert(axis, tabulate((), |()| constant(1usize)));
        let inserted = self.inserted() & before | 1 << axis | (self.inserted() & !before) << 1;
        self.with_extents(extents).with_inserted(inserted)
    }

    /// Stretches each inserted axis to its extent in `other`, unless it is inserted there too.
    #[track_caller]
    pub(super) fn stretched_to<U: Elem>(&self, other: &Acc<U, D>) -> Self {
        let axes = self.inserted() & !other.inserted();
        if axes == 0 {
            return self.clone();
        }
        let (own, is_stretched) = (self.extent_list(), |axis: usize| axes >> axis & 1 == 1);
        let kept = Vec::from_iter((0..D::RANK).filter(|&axis| self.inserted() >> axis & 1 == 0));
        let source = self.with_extents::<D>(kept.iter().map(|&axis| own[axis].clone()).collect());
        let extents = other.extent_list().into_iter().zip(own).enumerate();
        let extents =
            extents.map(|(axis, (theirs, ours))| if is_stretched(axis) { theirs } else { ours }).collect();
        let read =
            |at: Vec<Exp<usize>>| source.at_coordinates(&Vec::from_iter(kept.iter().map(|&axis| at[axis])));
        Self::from_coordinates("insert_axis", extents, read).with_inserted(self.inserted() & !axes)
    }

    /// The invalid array that an operation gives if the number of its new axis is too high.
    #[track_caller]
    pub(super) fn lacks_room<E: Dim>(&self, name: &'static str, axis: usize) -> Acc<T, E> {
        self.refused(
            name,
            format!("a new axis of an array of rank {0} is at most axis {0}, not {axis}", D::RANK),
        )
    }

    /// The array repeated to fill `shape`, by NumPy's rule: its axes are the last ones of the shape,
    /// and each extent is either that of the shape, or 1. Any other extent is a `ShapeMismatch`, and
    /// so is a shape of a lower rank.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (matrix, column) = (sequence::<i32>(4).reshape((2, 2)), fill((2, 1), 10));
    /// let sums = &matrix + column.broadcast(matrix.shape()) + sequence::<i32>(2).broadcast((2, 2));
    /// assert_eq!(Backend::auto()?.run(sums)?.to_vec()?, [10, 12, 12, 14]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn broadcast<S: IntoShape>(&self, shape: S) -> Acc<T, S::Dim> {
        static STRETCHES: Condition = Condition {
            kind: ErrorKind::ShapeMismatch,
            message: "cannot broadcast axis {}, whose extent is {}, to an extent of {}",
        };
        let Some(added) = S::Dim::RANK.checked_sub(D::RANK) else {
            let message = format!("cannot broadcast an array of rank {} to rank {}", D::RANK, S::Dim::RANK);
            let error = Error::new(ErrorKind::ShapeMismatch, message).at(Location::caller());
            return self.derive("broadcast", Operation::Invalid(error));
        };
        let (old_extents, mut extents) = (self.extent_list(), shape.into_extents());
        for (axis, (old, new)) in old_extents.iter().zip(&mut extents[added..]).enumerate() {
            let stretches = old.zip_with(new, |old, new| old.eq(new) | old.eq(1));
            *new = new.require(&STRETCHES, &stretches, &[&axis.into_scalar(), old, new]);
        }
        Acc::from_coordinates("broadcast", extents, |coordinates| {
            let sources = coordinates[added..].iter().zip(&old_extents).map(|(j, old)| {
                j.min(old.get() - 1).differentiated_as(|| *j * old.get().ne(1).cast::<usize>())
            });
            self.at_coordinates(&Vec::from_iter(sources))
        })
    }
}

impl<T: Elem, D: Axis> Acc<T, D> {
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
        .with_inserted(
            axes.iter().rev().fold(0, |inserted, &axis| inserted << 1 | self.inserted() >> axis & 1),
        )
    }

    /// Applies `f`, which works along the last axis, along `axis` instead. The two axes are swapped before
    /// `f`, and swapped back after it. An axis that the array lacks is `InvalidProgram`.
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
            return self.lacks_axis("along", axis);
        }
        if axis == D::RANK - 1 {
            return f(self);
        }
        f(&self.with_last(axis).assuming(self.laws())).with_last(axis)
    }

    /// Applies `f`, which folds the last axis, to `axis` instead. The other axes keep their order. An axis
    /// that the array lacks is `InvalidProgram`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let column_sums = sequence::<i32>(6).reshape((2, 3)).fold_along(0, |x| x.sum());
    /// assert_eq!(Backend::auto()?.run(column_sums)?.to_vec()?, [3, 5, 7]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn fold_along<U: Elem>(
        &self,
        axis: usize,
        f: impl FnOnce(&Self) -> Acc<U, D::Smaller>,
    ) -> Acc<U, D::Smaller> {
        if axis >= D::RANK {
            return self.lacks_axis("fold_along", axis);
        }
        if axis == D::RANK - 1 {
            return f(self);
        }
        let mut axes = Vec::from_iter(0..D::RANK);
        axes[axis..].rotate_left(1);
        f(&self.permuted("transpose", &axes).assuming(self.laws()))
    }

    /// The invalid array that an operation gives if it is to work along an axis that is not there.
    #[track_caller]
    pub(super) fn lacks_axis<U: Elem, E: Dim>(&self, name: &'static str, axis: usize) -> Acc<U, E> {
        self.refused(name, format!("an array of rank {} has no axis {axis}", D::RANK))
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
