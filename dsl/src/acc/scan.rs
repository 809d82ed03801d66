//! Scans along the last axis.

use super::combiner::Combiner;
use super::lazy::Operation;
use crate::{Acc, Axis, Elem, IntoExp, Scalar, constant, tabulate};

impl<T: Elem, D: Axis> Acc<T, D> {
    /// The total of each row up to each of its elements: `[a, f(a, b), f(f(a, b), c)]`.
    ///
    /// It runs in parallel or in order as a [`fold`](Self::fold) does, and floats are as
    /// accurate. A running sum of terms that are not negative never falls, and a 0 leaves it
    /// as it is. A backend gives the same bits on every run and for any number of threads.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from(vec![3, 1, 4, 0]).acc();
    /// assert_eq!(Backend::auto()?.run(x.scanl1(|a, b| a.min(b)))?.to_vec()?, [3, 1, 1, 0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn scanl1(&self, f: impl FnOnce(T::Exp, T::Exp) -> T::Exp) -> Self {
        let f = match Combiner::<T>::trace(f) {
            Ok(f) => f,
            Err(error) => return self.derive("scan", Operation::Invalid(error)),
        };
        match f.widened() {
            Some(wide) => {
                Self::from_wide(self.to_wide().derive("scan", Operation::Scan(wide.0, self.laws())))
            }
            None => self.derive("scan", Operation::Scan(f.0, self.laws())),
        }
    }

    /// [`scanl1`](Self::scanl1) with `seed` in front of each row, which so grows by one element.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let sizes = Array::from(vec![2, 0, 5]).acc();
    /// assert_eq!(Backend::auto()?.run(sizes.scanl(0, |a, b| a + b))?.to_vec()?, [0, 2, 2, 7]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn scanl(&self, seed: impl IntoExp<T>, f: impl FnOnce(T::Exp, T::Exp) -> T::Exp) -> Self {
        self.after_seed(self.row_len() + 1, seed).scanl1(f)
    }

    /// The total of `seed` and the elements before each one: `[seed, f(seed, a), f(f(seed, a), b)]`.
    /// It is [`scanl`](Self::scanl) without its last element, so rows keep their length.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let sizes = Array::from(vec![2, 0, 5]).acc();
    /// assert_eq!(Backend::auto()?.run(sizes.scanl_exclusive(0, |a, b| a + b))?.to_vec()?, [0, 2, 2]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias = "prescanl")]
    #[track_caller]
    pub fn scanl_exclusive(&self, seed: impl IntoExp<T>, f: impl FnOnce(T::Exp, T::Exp) -> T::Exp) -> Self {
        self.after_seed(self.row_len(), seed).scanl1(f)
    }

    /// Rows of `len` elements: `seed`, and then as many of the old ones as fit.
    #[track_caller]
    fn after_seed(&self, len: Scalar<usize>, seed: impl IntoExp<T>) -> Self {
        self.shifted("scan", len, || constant(1), &tabulate((), |()| seed.into_exp()).named("scan"))
            .assuming(self.laws())
    }

    /// The total of each row from each of its elements on: `[f(a, f(b, c)), f(b, c), c]`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// assert_eq!(Backend::auto()?.run(sequence::<i32>(4).scanr1(|a, b| a + b))?.to_vec()?, [6, 6, 5, 3]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn scanr1(&self, f: impl FnOnce(T::Exp, T::Exp) -> T::Exp) -> Self {
        self.reverse().assuming(self.laws()).scanl1(|later, earlier| f(earlier, later)).reverse()
    }

    /// [`scanr1`](Self::scanr1) with `seed` behind each row, which so grows by one element.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// assert_eq!(Backend::auto()?.run(sequence::<i32>(3).scanr(10, |a, b| a + b))?.to_vec()?, [13, 13, 12, 10]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn scanr(&self, seed: impl IntoExp<T>, f: impl FnOnce(T::Exp, T::Exp) -> T::Exp) -> Self {
        self.reverse().assuming(self.laws()).scanl(seed, |later, earlier| f(earlier, later)).reverse()
    }

    /// The total of the elements after each one and `seed`: `[f(b, f(c, seed)), f(c, seed), seed]`.
    /// It is [`scanr`](Self::scanr) without its first element, so rows keep their length.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let sizes = Array::from(vec![2, 1, 5]).acc();
    /// assert_eq!(Backend::auto()?.run(sizes.scanr_exclusive(0, |a, b| a + b))?.to_vec()?, [6, 5, 0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias = "prescanr")]
    #[track_caller]
    pub fn scanr_exclusive(&self, seed: impl IntoExp<T>, f: impl FnOnce(T::Exp, T::Exp) -> T::Exp) -> Self {
        self.reverse()
            .assuming(self.laws())
            .scanl_exclusive(seed, |later, earlier| f(earlier, later))
            .reverse()
    }
}
