//! Reading and updating an element, a row or a block of an array: NumPy's `a[k:, k]`.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};
use std::panic::Location;
use std::sync::Arc;

use accfuse_compiler::graph::Collisions;

use super::combiner::Combiner;
use super::lazy::{Lazy, Operation};
use crate::exp::trace::{Closure, Term};
use crate::sealed::Sealed;
use crate::{
    Acc, Broadcast, Dim, Dim0, Dim1, Dim2, Dim3, Dim4, Dim5, Dim6, Elem, ErrorKind, Exp, Growable,
    IntoScalar, Scalar, sequence,
};

/// What is taken of one axis.
#[derive(Clone)]
pub enum Subscript {
    At(Scalar<usize>),
    /// From a start up to an end, which are those of the axis unless they are given.
    Range(Option<Scalar<usize>>, Option<Scalar<usize>>),
}

/// What a [`Part`] takes of one axis: an index, which drops the axis, or one of `a..b`, `a..`, `..b` and
/// `..`.
///
/// A number is a `usize` or a [`Scalar`] of one, and an index may also be a `Scalar<u32>`. `D` is the number
/// of ranges among the later axes, as a rank.
#[diagnostic::on_unimplemented(
    message = "`{Self}` selects nothing of an axis",
    note = "write an index or a range of `usize`s or `Scalar<usize>`s, such as `3`, `&k`, `&k..` or `..`"
)]
pub trait Selector<D>: Sealed<(Subscript, D)> {
    /// `D` for an index, and one more for a range.
    type Dim: Dim;
    #[doc(hidden)]
    #[track_caller]
    fn into_subscript(self) -> Subscript;
}

/// A part of an array of rank `D`: a [`Selector`] for each axis, in a tuple if there are several.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no part of an array of rank `{D}`",
    note = "write an index or a range for each axis, in a tuple if there are several: `(i, ..)` is a row of a matrix"
)]
pub trait Part<D>: Sealed<(Subscript, [D; 1], ())> {
    /// Its rank, which is the number of its ranges.
    type Dim: Dim;
    #[doc(hidden)]
    #[track_caller]
    fn into_subscripts(self) -> Vec<Subscript>;
}

macro_rules! selectors {
    ($([$($generics:tt)*] $Selector:ty => $Dim:ty, |$this:pat_param| $subscript:expr;)*) => {$(
        impl<$($generics)*> Sealed<(Subscript, D)> for $Selector {}

        impl<$($generics)*> Selector<D> for $Selector {
            type Dim = $Dim;

            fn into_subscript(self) -> Subscript {
                let $this = self;
                $subscript
            }
        }
    )*};
}

selectors! {
    [D: Dim, X: IntoScalar<usize>] X => D, |index| Subscript::At(index.into_scalar());
    [D: Dim] Scalar<u32> => D, |index| Subscript::At(index.cast());
    [D: Dim] &Scalar<u32> => D, |index| Subscript::At(index.cast());
    [D: Growable, X: IntoScalar<usize>] Range<X> => D::Larger, |Range { start, end }| Subscript::Range(Some(start.into_scalar()), Some(end.into_scalar()));
    [D: Growable, X: IntoScalar<usize>] RangeFrom<X> => D::Larger, |RangeFrom { start }| Subscript::Range(Some(start.into_scalar()), None);
    [D: Growable, X: IntoScalar<usize>] RangeTo<X> => D::Larger, |RangeTo { end }| Subscript::Range(None, Some(end.into_scalar()));
    [D: Growable] RangeFull => D::Larger, |_| Subscript::Range(None, None);
}

macro_rules! parts {
    ($($D:ident $Part:ty, $pattern:pat_param => [$($A:ident $a:ident: $Rest:ty),*];)*) => {$(
        impl<$($A),*> Sealed<(Subscript, [$D; 1], ())> for $Part {}

        impl<$($A: Selector<$Rest>),*> Part<$D> for $Part {
            type Dim = A::Dim;

            fn into_subscripts(self) -> Vec<Subscript> {
                let $pattern = self;
                vec![$($a.into_subscript()),*]
            }
        }
    )*};
}

parts! {
    Dim1 A, a => [A a: Dim0];
    Dim2 (A, B), (a, b) => [A a: B::Dim, B b: Dim0];
    Dim3 (A, B, C), (a, b, c) => [A a: B::Dim, B b: C::Dim, C c: Dim0];
    Dim4 (A, B, C, D), (a, b, c, d) => [A a: B::Dim, B b: C::Dim, C c: D::Dim, D d: Dim0];
    Dim5 (A, B, C, D, E), (a, b, c, d, e) => [A a: B::Dim, B b: C::Dim, C c: D::Dim, D d: E::Dim, E e: Dim0];
    Dim6 (A, B, C, D, E, F), (a, b, c, d, e, f) => [A a: B::Dim, B b: C::Dim, C c: D::Dim, D d: E::Dim, E e: F::Dim, F f: Dim0];
}

/// A part of one array, whose ranges are checked.
pub(super) struct Region {
    /// The whole array. Its type is erased: it may have any element and any rank.
    array: Acc<()>,
    count: Scalar<usize>,
    subscripts: Vec<Subscript>,
    /// The extents of the array, and those of the part.
    whole: Vec<Scalar<usize>>,
    extents: Vec<Scalar<usize>>,
}

impl Region {
    #[track_caller]
    pub fn new(array: &Arc<Lazy>, subscripts: Vec<Subscript>) -> Self {
        let (array, mut whole, mut extents) = (Acc::<()>::of(array.clone()), Vec::new(), Vec::new());
        for (axis, subscript) in subscripts.iter().enumerate() {
            let len = whole.push_mut(array.extent(axis));
            match subscript {
                Subscript::At(_) => {}
                Subscript::Range(None, None) => extents.push(len.clone()),
                Subscript::Range(start, end) => {
                    let (start, end) =
                        (start.clone().unwrap_or(0.into_scalar()), end.as_ref().unwrap_or(len));
                    let is_within = start.zip_with3(end, len, |start, end, len| start.le(end) & end.le(len));
                    let message =
                        format!("the range {{}}..{{}} is not within axis {axis}, whose extent is {{}}");
                    extents.push((end - &start).require_that(
                        ErrorKind::OutOfBounds,
                        &message,
                        &is_within,
                        &[&start, end, len],
                    ));
                }
            }
        }
        Self { count: array.derive("len", Operation::Count(whole.len())), array, subscripts, whole, extents }
    }

    /// Reads this part of `array`, which has the shape of the whole.
    #[track_caller]
    fn of<T: Elem, E: Dim>(&self, name: &'static str, array: &Acc<T, impl Dim>) -> Acc<T, E> {
        let caller = Location::caller();
        Acc::from_coordinates(name, self.extents.clone(), |own| {
            let mut own = own.into_iter();
            let coordinate = |subscript: &Subscript| -> Term {
                let mut next = || -> Exp<usize> { own.next().expect("there is one for each range") };
                match subscript {
                    Subscript::At(index) => index.get().term(),
                    Subscript::Range(Some(start), _) => (next() + start).term(),
                    Subscript::Range(None, _) => next().term(),
                }
            };
            array.read_for(caller, &Vec::from_iter(self.subscripts.iter().map(coordinate)))
        })
    }

    /// The position of each of its elements in the array.
    #[track_caller]
    pub fn positions<E: Dim>(&self, name: &'static str) -> Acc<usize, E> {
        self.of(name, &sequence::<usize>(&self.count).with_extents::<Dim1>(self.whole.clone()))
    }

    /// Scatters `updates` into the array. Each is one of the [`positions`](Self::positions) and a value.
    #[track_caller]
    pub fn update(&self, name: &'static str, updates: Arc<Lazy>, combine: Option<Closure>) -> Arc<Lazy> {
        let inputs = [updates, self.array.reshape(&self.count).lazy];
        Acc::<()>::new(name, Operation::Scatter(combine, Collisions::Never), inputs)
            .with_extents::<Dim1>(self.whole.clone())
            .lazy
    }
}

impl<T: Elem, D: Dim> Acc<T, D> {
    /// An element, a row or a block: an index or a range for each axis. Nothing is copied. A range or an
    /// element that is not within the array is `OutOfBounds`. Both ends of a range have one type, so write
    /// `i.clone()..&i + 2`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (backend, matrix) = (Backend::auto()?, sequence::<i32>(9).reshape((3, 3)));
    /// assert_eq!(backend.run(matrix.part((1.., 2)))?.to_vec()?, [5, 8]);
    /// assert_eq!(backend.run(matrix.part((1, 1)))?.value()?, 4);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias("index", "row", "column", "view"))]
    #[track_caller]
    pub fn part<P: Part<D>>(&self, part: P) -> Acc<T, P::Dim> {
        Region::new(&self.lazy, part.into_subscripts()).of("part", self)
    }

    /// The array with a [`part`](Self::part) replaced by one value, or by an array of its shape.
    ///
    /// This array is not changed. But if nothing uses it afterwards, its memory is updated in place, which
    /// costs only the size of the part. That also holds for the state of a loop, and for an
    /// [`Array`](crate::Array) that is passed to a call by value.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let matrix = fill((2, 3), 0).set((0, 1..), &sequence::<i32>(2) + 1).set((1, ..), 7).set((0, 0), 9);
    /// assert_eq!(Backend::auto()?.run(matrix)?.to_vec()?, [9, 1, 2, 7, 7, 7]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias("update", "assign", "dynamic_update_slice"))]
    #[track_caller]
    pub fn set<P: Part<D>>(&self, part: P, values: impl Broadcast<T, P::Dim>) -> Self {
        self.with_part("set", part, values, None)
    }

    /// Like [`set`](Self::set), but each element of the part becomes `f(new, old)`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let matrix = fill((2, 2), 10).set_with((.., 1), &sequence::<i32>(2), |new, old| old - new);
    /// assert_eq!(Backend::auto()?.run(matrix)?.to_vec()?, [10, 10, 10, 9]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn set_with<P: Part<D>>(
        &self,
        part: P,
        values: impl Broadcast<T, P::Dim>,
        f: impl FnOnce(T::Exp, T::Exp) -> T::Exp,
    ) -> Self {
        match Combiner::<T>::trace(f) {
            Ok(f) => self.with_part("set_with", part, values, Some(f.0)),
            Err(error) => self.derive("set_with", Operation::Invalid(error)),
        }
    }

    #[track_caller]
    fn with_part<P: Part<D>>(
        &self,
        name: &'static str,
        part: P,
        values: impl Broadcast<T, P::Dim>,
        combine: Option<Closure>,
    ) -> Self {
        let region = Region::new(&self.lazy, part.into_subscripts());
        let updates = values.into_scalar_or_array().zip_onto(&region.positions::<P::Dim>(name));
        Self::of(region.update(name, updates.lazy, combine))
    }
}
