//! Maps a function of arrays over the rows of arrays.

use super::lazy::Operation;
use super::scope::Scope;
use crate::backend::Flat;
use crate::sealed::Sealed;
use crate::{Acc, Arrays, Axis, Elem, Growable};

/// What [`vmap`] takes the rows of: an [`Acc`] with an axis, a reference to one, or a tuple, an array or a
/// `Vec` of these.
pub trait Rows: Sealed<Flat> {
    /// The same arrays, each without its first axis.
    type Row: Arrays;
    #[doc(hidden)]
    fn push_rows(rows: Self, flat: &mut Flat);
}

/// [`Arrays`] that can be stacked along a new first axis, since each has a rank of at most 5.
pub trait Stackable: Arrays {
    /// The same arrays, each with a new first axis.
    type Stacked: Arrays;
}

/// Applies `f` to the first rows of some arrays, then to their second rows, and so on, and stacks what it gives.
/// A *row* here is what is left when the first index is fixed. Unequal numbers of rows are a `ShapeMismatch`.
///
/// `f` runs once. Each array that it builds gains an axis, so the result fuses and runs as if it had been written
/// that way. A `vmap` may be inside another, and may hold loops and branches whose tests differ from row to row.
/// Only shapes may not differ: a `filter` of a row, or a slice whose ends depend on one, is `InvalidProgram`.
/// [`Segments`](crate::Segments) holds rows of unequal lengths.
///
/// ```
/// use accfuse::{vmap, prelude::*};
/// let (points, weights) = (sequence::<i32>(6).reshape((2, 3)), Array::from(vec![1, 10]).acc());
/// let (totals, shifted) = vmap((&points, &weights), |(row, weight)| (row.sum() * weight, &row - row.minimum()));
/// let (totals, shifted) = Backend::auto()?.run((totals, shifted))?;
/// assert_eq!((totals.to_vec()?, shifted.to_vec()?), (vec![3, 120], vec![0, 1, 2, 0, 1, 2]));
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn vmap<A: Rows, R: Stackable>(arrays: A, f: impl FnOnce(A::Row) -> R) -> R::Stacked {
    let (scope, mut given) = (Scope::new("vmap"), Flat::default());
    A::push_rows(arrays, &mut given);
    let Flat { arrays, lengths } = scope.within(|| Flat::of(f(scope.parameters(&given.lengths))));
    let arrays = match given.arrays.is_empty() {
        true => vec![scope.refused("`vmap` needs an array to take the rows of".into()); arrays.len()],
        false => scope.function(Operation::Mapped, given.arrays, &arrays),
    };
    Flat { arrays, lengths }.into_arrays()
}

impl<T: Elem, D: Axis> Acc<T, D> {
    /// The [`vmap`] of this array alone.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let points = Array::from_shape_vec((2, 2), vec![3.0f32, 4.0, 0.0, 2.0])?.acc();
    /// let directions = points.map_rows(|point| &point / point.dot(&point).sqrt());
    /// assert_eq!(Backend::cpu()?.run(directions)?.to_vec()?, [0.6, 0.8, 0.0, 1.0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias = "apply_along_axis")]
    #[track_caller]
    pub fn map_rows<R: Stackable>(&self, f: impl FnOnce(Acc<T, D::Smaller>) -> R) -> R::Stacked {
        vmap(self, f)
    }

    /// Applies `f` to each shard of the array, and concatenates the vectors that it gives.
    ///
    /// On a cluster, a shard is the rows that one process holds, which may be none, and `f` runs there with
    /// no communication. On any other backend the whole array is one shard. Combine the results in a way that
    /// does not depend on how the array was split.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let xs = Array::from(vec![5, 9, 2, 7, 8]).acc();
    /// let candidates = xs.map_shards(|shard| shard.sort().take(2));
    /// assert_eq!(Backend::auto()?.run(candidates.sort().take(2))?.to_vec()?, [2, 5]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias = "shard_map")]
    #[track_caller]
    pub fn map_shards<U: Elem>(&self, f: impl FnOnce(Self) -> Acc<U>) -> Acc<U> {
        let scope = Scope::new("map_shards");
        let result = scope.within(|| f(scope.parameters(&[])));
        Acc::of(scope.function(Operation::Parts, vec![self.lazy.clone()], &[result.lazy]).remove(0))
    }
}

impl<T: Elem, D: Growable> Stackable for Acc<T, D> {
    type Stacked = Acc<T, D::Larger>;
}

impl<A: Stackable, const N: usize> Stackable for [A; N] {
    type Stacked = [A::Stacked; N];
}

impl<A: Stackable> Stackable for Vec<A> {
    type Stacked = Vec<A::Stacked>;
}

macro_rules! rows {
    ($([$($generics:tt)*] $Rows:ty => $Row:ty, |$rows:ident, $flat:ident| $push:expr;)*) => {$(
        impl<$($generics)*> Sealed<Flat> for $Rows {}

        #[allow(unused_variables)] // by the empty tuple
        impl<$($generics)*> Rows for $Rows {
            type Row = $Row;

            fn push_rows($rows: Self, $flat: &mut Flat) {
                $push
            }
        }
    )*};
}

rows! {
    [T: Elem, D: Axis] Acc<T, D> => Acc<T, D::Smaller>, |array, flat| flat.arrays.push(array.lazy);
    [T: Elem, D: Axis] &Acc<T, D> => Acc<T, D::Smaller>, |array, flat| flat.arrays.push(array.lazy.clone());
    [A: Rows, const N: usize] [A; N] => [A::Row; N], |arrays, flat| arrays.into_iter().for_each(|array| A::push_rows(array, flat));
    [A: Rows] Vec<A> => Vec<A::Row>, |arrays, flat| {
        flat.lengths.push(arrays.len());
        arrays.into_iter().for_each(|array| A::push_rows(array, flat))
    };
}

macro_rules! tuple {
    ($($A:ident $X:ident $k:tt)*) => {
        impl<$($A: Stackable),*> Stackable for ($($A,)*) {
            type Stacked = ($($A::Stacked,)*);
        }

        rows! {
            [$($A: Rows),*] ($($A,)*) => ($($A::Row,)*), |arrays, flat| { $($A::push_rows(arrays.$k, flat);)* };
        }
    };
}
crate::for_each_tuple!(tuple);
