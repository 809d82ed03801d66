//! Filters and sorts. Both keep the order of equals.

use super::lazy::Operation;
use super::trace_fn;
use crate::{Acc, Axis, Dim, Elem, Exp, Integer, Ordered};

/// A larger element stays where it is while its index is sorted.
const MOST_MOVED_BYTES: usize = 16;

impl<T: Elem, D: Dim> Acc<T, D> {
    /// The elements for which `keep` holds, in row-major order.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let odd = sequence::<u32>(6).filter(|x| (x % 2).eq(1));
    /// assert_eq!(Backend::auto()?.run(odd)?.to_vec()?, [1, 3, 5]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn filter(&self, keep: impl FnOnce(T::Exp) -> Exp<bool>) -> Acc<T> {
        self.split("filter", &self.map(keep))
    }

    /// The elements for which `test` holds, and the others, both in row-major order.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (odd, even) = Backend::auto()?.run(sequence::<u32>(5).partition(|x| (x % 2).eq(1)))?;
    /// assert_eq!((odd.to_vec()?, even.to_vec()?), (vec![1, 3], vec![0, 2, 4]));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn partition(&self, test: impl FnOnce(T::Exp) -> Exp<bool>) -> (Acc<T>, Acc<T>) {
        let holds = self.map(test);
        (self.split("partition", &holds), self.split("partition", &!holds))
    }

    /// The distinct elements, in ascending order. Among floats `0.0` equals `-0.0`, and no NaN equals another.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// assert_eq!(Backend::auto()?.run(Array::from(vec![3, 1, 3, 2, 1]).acc().unique())?.to_vec()?, [1, 2, 3]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias("unique_values", "dedup"))]
    #[track_caller]
    pub fn unique(&self) -> Acc<T>
    where
        T: Ordered,
    {
        let sorted = self.flatten().sort();
        sorted.split("unique", &sorted.imap(|j, x| j.eq(0) | x.ne(sorted.at(j.max(1) - 1))))
    }

    /// The elements whose key is true, in order.
    #[track_caller]
    fn split(&self, name: &'static str, keys: &Acc<bool, D>) -> Acc<T> {
        keys.zip(self).flatten().derive(name, Operation::Split)
    }
}

impl<T: Elem, D: Axis> Acc<T, D> {
    /// Each row in ascending order. [`along`](Self::along) sorts another axis. Among floats, `-0.0` comes
    /// before `0.0`, and all NaNs are equal and come last, whatever their signs and payloads.
    ///
    /// Rows of up to a few thousand elements go through a sorting network. Longer ones take a radix sort, with a
    /// pass for each byte in which the elements differ.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from(vec![2.5, -1.0, f64::INFINITY, 0.0]).acc();
    /// assert_eq!(Backend::cpu()?.run(x.sort())?.to_vec()?, [-1.0, 0.0, 2.5, f64::INFINITY]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn sort(&self) -> Self
    where
        T: Ordered,
    {
        self.sorted("sort", T::sort_key)
    }

    /// Each row in ascending order of its keys. Those with equal keys keep their order, so to
    /// sort by two keys, sort by the lesser one first. Floats are ordered as in [`sort`](Self::sort).
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from(vec![(2u8, 10), (1, 20), (2, 5), (1, 30)]).acc();
    /// let sorted = Backend::auto()?.run(x.sort_by_key(|(key, _)| key))?;
    /// assert_eq!(sorted.to_vec()?, [(1, 20), (1, 30), (2, 10), (2, 5)]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn sort_by_key<K: Ordered>(&self, key: impl FnOnce(T::Exp) -> Exp<K>) -> Self {
        let keys = self.map(key);
        if size_of::<T>() > MOST_MOVED_BYTES {
            return self.gather_in_rows(&keys.argsort());
        }
        keys.zip(self).sorted("sort_by_key", |(key, _)| K::sort_key(key)).unzip().1
    }

    /// The places that [`sort`](Self::sort) each row, with equal elements in their order.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from(vec![30, 10, 30, 20]).acc();
    /// assert_eq!(Backend::auto()?.run(x.argsort())?.to_vec()?, [1, 3, 0, 2]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn argsort(&self) -> Acc<usize, D>
    where
        T: Ordered,
    {
        self.zip(&self.remake_rows("argsort", self.row_len(), |j, _| j))
            .sorted("argsort", |(x, _)| T::sort_key(x))
            .unzip()
            .1
    }

    /// `key` gives an unsigned integer.
    #[track_caller]
    fn sorted<K: Integer>(&self, name: &'static str, key: impl FnOnce(T::Exp) -> Exp<K>) -> Self {
        self.derive(name, trace_fn::<T, _, _>(0, key).map_or_else(Operation::Invalid, Operation::Sort))
    }
}
