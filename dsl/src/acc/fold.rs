//! Folds: along the last axis, and over a whole array.

use super::accumulator::WideExp;
use super::combiner::{Combiner, apply};
use super::lazy::Operation;
use super::{Acc, Scalar, trace_fn};
use crate::exp::trace::Closure;
use crate::{Axis, Dim, Elem, IntoExp, Num, Ordered, lit};

impl<T: Elem, D: Axis> Acc<T, D> {
    #[track_caller]
    fn fold_from(
        &self,
        name: &'static str,
        seed: Option<accfuse_compiler::Result<Closure>>,
        f: impl FnOnce(T::Exp, T::Exp) -> T::Exp,
    ) -> Acc<T, D::Smaller> {
        let (seed, f) = match (seed.transpose(), Combiner::<T>::trace(f)) {
            (Ok(seed), Ok(f)) => (seed, f),
            (Err(error), _) | (_, Err(error)) => return self.derive(name, Operation::Invalid(error)),
        };
        let laws = self.laws();
        let Some(Combiner(combine, _)) = f.widened() else {
            return self.derive(name, Operation::Fold { combine: f.0, seed, laws });
        };
        let seed = seed.map(|seed| trace_fn::<(), _, _>(0, |()| WideExp::<T>::of(apply::<T>(&seed, &[]))));
        let fold =
            seed.transpose().map_or_else(Operation::Invalid, |seed| Operation::Fold { combine, seed, laws });
        Acc::from_wide(self.to_wide().derive(name, fold))
    }

    /// [`fold`](Self::fold), under the name that plans show for it.
    #[track_caller]
    pub(super) fn fold_as(
        &self,
        name: &'static str,
        seed: impl IntoExp<T>,
        f: impl FnOnce(T::Exp, T::Exp) -> T::Exp,
    ) -> Acc<T, D::Smaller> {
        self.fold_from(name, Some(trace_fn::<(), _, _>(0, |()| seed.into_exp())), f)
    }

    /// Combines the elements of each row, along the last axis, as Rust's `Iterator::fold` does. An empty row
    /// gives `seed`.
    ///
    /// If `f` is known to be [associative](Self::assume_associative), a row is folded in parallel, and else
    /// in order. The plan says which. In parallel, floats are combined in a tree, so a sum of up to 2^25
    /// `f32`s is off by at most 2e-5 of the sum of their magnitudes. The totals of `f16`s are kept in `f32`,
    /// and rounded once. A backend gives the same bits on every run and for any number of threads.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1, 2, 4, 3])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.fold(100, |a, b| a + b))?.to_vec()?, [103, 107]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn fold(
        &self,
        seed: impl IntoExp<T>,
        f: impl FnOnce(T::Exp, T::Exp) -> T::Exp,
    ) -> Acc<T, D::Smaller> {
        self.fold_as("fold", seed, f)
    }

    /// [`fold`](Self::fold) with no seed. An empty row is `InvalidSize`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1, 2, 4, 3])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.fold1(|_, last| last))?.to_vec()?, [2, 3]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn fold1(&self, f: impl FnOnce(T::Exp, T::Exp) -> T::Exp) -> Acc<T, D::Smaller> {
        self.fold_from("fold1", None, f)
    }

    /// The sum of each row; 0 for an empty one. Floats are as accurate as in any [`fold`](Self::fold).
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1, 2, 4, 3])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.sum())?.to_vec()?, [3, 7]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn sum(&self) -> Acc<T, D::Smaller>
    where
        T: Num,
    {
        self.assume_associative().fold_as("sum", lit::<T>(0), |a, b| a + b)
    }

    /// The product of each row; 1 for an empty one.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1, 2, 4, 3])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.product())?.to_vec()?, [2, 12]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn product(&self) -> Acc<T, D::Smaller>
    where
        T: Num,
    {
        self.assume_associative().fold_as("product", lit::<T>(1), |a, b| a * b)
    }

    /// The least element of each row, ignoring NaN unless all are. An empty row is `InvalidSize`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1, 2, 4, 3])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.minimum())?.to_vec()?, [1, 3]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn minimum(&self) -> Acc<T, D::Smaller>
    where
        T: Ordered,
    {
        self.assume_associative().fold1(|a, b| a.min(b)).named("minimum")
    }

    /// The greatest element of each row, ignoring NaN unless all are. An empty row is `InvalidSize`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1, 2, 4, 3])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.maximum())?.to_vec()?, [2, 4]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn maximum(&self) -> Acc<T, D::Smaller>
    where
        T: Ordered,
    {
        self.assume_associative().fold1(|a, b| a.max(b)).named("maximum")
    }
}

impl<D: Axis> Acc<bool, D> {
    /// Whether every element of each row is true, as it is of an empty row.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![true, false, true, true])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.all())?.to_vec()?, [false, true]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn all(&self) -> Acc<bool, D::Smaller> {
        self.fold(true, |a, b| a & b).named("all")
    }

    /// Whether some element of each row is true.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![true, false, true, true])?.acc();
    /// assert_eq!(Backend::auto()?.run((!x).any())?.to_vec()?, [true, false]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn any(&self) -> Acc<bool, D::Smaller> {
        self.fold(false, |a, b| a | b).named("any")
    }
}

impl<T: Elem, D: Dim> Acc<T, D> {
    /// [`fold`](Self::fold) over all elements, in row-major order.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1, 2, 4, 3])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.fold_all(100, |a, b| a + b))?.value()?, 110);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn fold_all(&self, seed: impl IntoExp<T>, f: impl FnOnce(T::Exp, T::Exp) -> T::Exp) -> Scalar<T> {
        self.flatten().assuming(self.laws()).fold(seed, f)
    }

    /// [`fold1`](Self::fold1) over all elements, in row-major order.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1, 2, 4, 3])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.fold1_all(|_, last| last))?.value()?, 3);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn fold1_all(&self, f: impl FnOnce(T::Exp, T::Exp) -> T::Exp) -> Scalar<T> {
        self.flatten().assuming(self.laws()).fold1(f)
    }

    /// The [`sum`](Self::sum) of all elements.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1, 2, 4, 3])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.sum_all())?.value()?, 10);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn sum_all(&self) -> Scalar<T>
    where
        T: Num,
    {
        self.flatten().sum()
    }

    /// The [`product`](Self::product) of all elements.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1, 2, 4, 3])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.product_all())?.value()?, 24);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn product_all(&self) -> Scalar<T>
    where
        T: Num,
    {
        self.flatten().product()
    }

    /// The [`minimum`](Self::minimum) of all elements.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1, 2, 4, 3])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.minimum_all())?.value()?, 1);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn minimum_all(&self) -> Scalar<T>
    where
        T: Ordered,
    {
        self.flatten().minimum()
    }

    /// The [`maximum`](Self::maximum) of all elements.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![1, 2, 4, 3])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.maximum_all())?.value()?, 4);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn maximum_all(&self) -> Scalar<T>
    where
        T: Ordered,
    {
        self.flatten().maximum()
    }
}

impl<D: Dim> Acc<bool, D> {
    /// Whether every element of the whole array is true.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![true, false, true, true])?.acc();
    /// assert!(!Backend::auto()?.run(x.all_true())?.value()?);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn all_true(&self) -> Scalar<bool> {
        self.flatten().all()
    }

    /// Whether some element of the whole array is true.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 2), vec![true, false, true, true])?.acc();
    /// assert!(Backend::auto()?.run(x.any_true())?.value()?);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn any_true(&self) -> Scalar<bool> {
        self.flatten().any()
    }
}
