//! Operations that choose and move the elements of each row. Each is a read by index, so it fuses
//! with its neighbours.
//!
//! A read that may not be chosen is still kept within its row by `min`, so that its check can be proved.

use super::rows::Condition;
use crate::{Acc, Axis, Elem, ErrorKind, Exp, IntoScalar, Scalar, constant};

impl<T: Elem, D: Axis> Acc<T, D> {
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

    /// The first `count` elements of each row, or all if there are fewer.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// assert_eq!(Backend::auto()?.run(sequence::<i32>(5).take(2).take(9))?.to_vec()?, [0, 1]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn take(&self, count: impl IntoScalar<usize>) -> Self {
        let kept = self.row_len().zip_with(&count.into_scalar(), |len, count| len.min(count));
        self.remake_rows("take", kept, |j, row| row(j))
    }

    /// Each row without its first `count` elements, or empty if there are fewer.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// assert_eq!(Backend::auto()?.run(sequence::<i32>(5).drop(2))?.to_vec()?, [2, 3, 4]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias = "skip")]
    #[track_caller]
    pub fn drop(&self, count: impl IntoScalar<usize>) -> Self {
        let len = self.row_len();
        let dropped = len.zip_with(&count.into_scalar(), |len, count| len.min(count));
        self.remake_rows("drop", len - &dropped, |j, row| row(j + &dropped))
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

    /// Each row with its elements moved `shift` places on, and those that pass the end brought round to the start.
    /// A negative shift moves them back.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (backend, x) = (Backend::auto()?, sequence::<i32>(4));
    /// assert_eq!((backend.run(x.roll(1))?.to_vec()?, backend.run(x.roll(-5))?.to_vec()?), (vec![3, 0, 1, 2], vec![1, 2, 3, 0]));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias = "rotate")]
    #[track_caller]
    pub fn roll(&self, shift: impl IntoScalar<i64>) -> Self {
        let len = self.row_len();
        let moved = len.zip_with(&shift.into_scalar(), |len, shift| {
            let len = len.max(1);
            ((shift % len.cast::<i64>()).cast::<usize>() + len) % len
        });
        let (kept, moved) = ((&len - &moved).on_host(), moved.on_host());
        self.remake_rows("roll", len.clone(), |j, row| {
            row(j.lt(&moved).choose(j + &kept, j - &moved).kept_within(len.get() - 1))
        })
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
        self.shifted("pad", padded_len, || before.get(), &value)
    }

    /// Rows of `new_len` elements, with the old ones from `start` on, and `value` around them.
    /// `start` is a function so that it can be a constant.
    #[track_caller]
    pub(super) fn shifted(
        &self,
        name: &'static str,
        new_len: Scalar<usize>,
        start: impl FnOnce() -> Exp<usize>,
        value: &Scalar<T>,
    ) -> Self {
        let len = self.row_len();
        self.remake_rows(name, new_len, |j, row| {
            let source = j - start();
            source.lt(&len).choose(row(source.kept_within(len.get() - 1)), value.get())
        })
    }

    /// Each row followed by that of `other`. Unless the other extents are equal, it is a `ShapeMismatch`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// assert_eq!(Backend::auto()?.run(sequence::<i32>(2).concat(&fill(3, 9)))?.to_vec()?, [0, 1, 9, 9, 9]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn concat(&self, other: &Self) -> Self {
        self.concat_along(D::RANK - 1, other)
    }

    /// [`concat`](Self::concat) along any axis. One that the arrays lack is `InvalidProgram`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let stacked = Backend::auto()?.run(fill((1, 2), 1).concat_along(0, &fill((2, 2), 9)))?;
    /// assert_eq!((stacked.shape(), stacked.to_vec()?), ((3, 2), vec![1, 1, 9, 9, 9, 9]));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn concat_along(&self, axis: usize, other: &Self) -> Self {
        static ALIGNED: Condition = Condition {
            kind: ErrorKind::ShapeMismatch,
            message: "to concatenate along axis {}, the extents {} and {} of axis {} must be equal",
        };
        if axis >= D::RANK {
            return self.lacks_axis("concat", axis);
        }
        let (len, other_len, mut extents) = (self.extent(axis), other.extent(axis), self.extent_list());
        for k in (0..D::RANK).filter(|&k| k != axis) {
            let (ours, theirs) = (&extents[k], &other.extent(k));
            let are_equal = ours.zip_with(theirs, |ours, theirs| ours.eq(theirs));
            extents[k] =
                ours.require(&ALIGNED, &are_equal, &[&axis.into_scalar(), ours, theirs, &k.into_scalar()]);
        }
        // Two extents are each below 2^63, so their sum does not wrap, and the new shape is checked.
        extents[axis] = &len + &other_len;
        Self::from_coordinates("concat", extents, |mut coordinates| {
            let j = coordinates[axis];
            coordinates[axis] = j.kept_within(len.get() - 1);
            let first = self.at_coordinates(&coordinates);
            coordinates[axis] = (j - &len).kept_within(other_len.get() - 1);
            j.lt(&len).choose(first, other.at_coordinates(&coordinates))
        })
    }
}
