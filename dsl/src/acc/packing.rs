//! Turning several arrays, or the entries of fixed-size elements, into an axis, and back.

use std::array::from_fn;

use super::lazy::Operation;
use super::rows::Condition;
use crate::exp::choice::pick;
use crate::{Acc, Axis, Elem, ErrorKind, Exp, Growable, cond, constant, fill, tabulate};

/// Stacks arrays of one shape along a new axis, whose number in the result is `axis`. Unequal shapes are a
/// `ShapeMismatch`. An empty list, or an axis that the result lacks, is `InvalidProgram`.
///
/// ```
/// use accfuse::{stack, prelude::*};
/// let (backend, x) = (Backend::auto()?, sequence::<i32>(3));
/// assert_eq!(backend.run(stack(0, [&x, &(&x * 10)]))?.to_vec()?, [0, 1, 2, 0, 10, 20]);
/// assert_eq!(backend.run(stack(1, &[x.clone(), x * 10]))?.to_vec()?, [0, 0, 1, 10, 2, 20]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn stack<'a, T: Elem, D: Growable>(
    axis: usize,
    arrays: impl IntoIterator<Item = &'a Acc<T, D>>,
) -> Acc<T, D::Larger> {
    let mut arrays = Vec::from_iter(arrays.into_iter().cloned());
    let Some(first) = arrays.first().cloned() else {
        return fill((), ()).refused("stack", "`stack` needs at least one array".into());
    };
    if axis > D::RANK {
        return first.lacks_room("stack", axis);
    }
    let mut extents = first.extent_list();
    let model = Acc::<(), D>::from_coordinates("stack", extents.clone(), |_| ());
    for array in &mut arrays {
        // `zip` would stretch an inserted axis, but only to suit the first array.
        *array = Acc::<((), T), D>::new("stack", Operation::Zip, [model.lazy.clone(), array.lazy.clone()])
            .unzip()
            .1;
    }
    extents.insert(axis, tabulate((), |()| constant(arrays.len())));
    Acc::from_coordinates("stack", extents, |mut coordinates| {
        let which = coordinates.remove(axis);
        read_one(&arrays, 0, which, &coordinates)
    })
}

/// The element at `at` of the array numbered `which`, where `arrays[0]` has the number `first`. It is a
/// binary search by branches, so no other array is read.
fn read_one<T: Elem, D: Growable>(
    arrays: &[Acc<T, D>],
    first: usize,
    which: Exp<usize>,
    at: &[Exp<usize>],
) -> T::Exp {
    let (earlier, later) = arrays.split_at(arrays.len() / 2);
    let middle = first + earlier.len();
    match earlier {
        [] => later[0].at_coordinates(at),
        _ => cond(
            which.lt(middle),
            || read_one(earlier, first, which, at),
            || read_one(later, middle, which, at),
        ),
    }
}

impl<T: Elem, D: Growable, const N: usize> Acc<[T; N], D> {
    /// Spreads the entries of each fixed-size element along a new last axis. It is the inverse of
    /// [`pack`](Acc::pack).
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let points = Array::from(vec![[1, 2, 3], [4, 5, 6]]).acc();
    /// assert_eq!(Backend::auto()?.run(points.unpack().sum())?.to_vec()?, [6, 15]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn unpack(&self) -> Acc<T, D::Larger> {
        const { assert!(N > 0, "an element with no entries cannot be unpacked") };
        let mut extents = self.extent_list();
        extents.push(tabulate((), |()| constant(N)));
        Acc::from_coordinates("unpack", extents, |at| pick(at[D::RANK], &self.at_coordinates(&at[..D::RANK])))
    }
}

impl<T: Elem, D: Axis> Acc<T, D> {
    /// Makes one fixed-size element of each row. A row of another length than `N` is a `ShapeMismatch`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let areas = sequence::<i32>(6).reshape((3, 2)).pack().map(|[width, height]| width * height);
    /// assert_eq!(Backend::auto()?.run(areas)?.to_vec()?, [0, 6, 20]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn pack<const N: usize>(&self) -> Acc<[T; N], D::Smaller> {
        static FITS: Condition = Condition {
            kind: ErrorKind::ShapeMismatch,
            message: "a row of {} elements cannot be packed as an array of {}",
        };
        let (mut extents, len, wanted) = (self.extent_list(), self.row_len(), tabulate((), |()| constant(N)));
        let rows = self.require(&FITS, &len.eq(&wanted), &[&len, &wanted]);
        extents.pop();
        Acc::from_coordinates("pack", extents, |row| {
            from_fn(|k| rows.at_coordinates(&[&row[..], &[constant(k)]].concat()))
        })
    }
}
