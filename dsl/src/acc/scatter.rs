//! Scatters and histograms: operations that write at indices which come from an array.

use accfuse_compiler::graph::Collisions;

use super::combiner::Combiner;
use super::lazy::Operation;
use super::rows::Condition;
use crate::exp::trace::Closure;
use crate::{Acc, Dim, Dim1, Elem, ErrorKind, IndexOf, IntoScalar, constant, sequence, tabulate};

impl<T: Elem, D: Dim> Acc<T, D> {
    /// This array, with each of `values` written at its index. Where several have one index, the
    /// last in row-major order wins, whole.
    ///
    /// If nothing uses this array afterwards, it is updated in place as by [`set`](Self::set), and the cost
    /// is only that of the values. Indices and values of unequal shapes are a `ShapeMismatch`, and an index
    /// out of range is `OutOfBounds`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (indices, values) = (Array::from(vec![2, 0, 2]).acc(), Array::from(vec![7, 8, 9]).acc());
    /// assert_eq!(Backend::auto()?.run(fill(4, 0).scatter(&indices, &values))?.to_vec()?, [8, 0, 9, 0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn scatter<I: IndexOf<D>, E: Dim>(&self, indices: &Acc<I, E>, values: &Acc<T, E>) -> Self {
        self.updated("scatter", indices, values, None)
    }

    /// This array, with each of `values` combined into the element at its index, as `f(new, old)`.
    ///
    /// The values of one index enter in row-major order. If `f` is known to be
    /// [associative](Self::assume_associative) and to [commute](Self::assume_commutative), they may do so in
    /// parallel, and floats are as accurate as in a [`fold`](Self::fold). On one backend they give the same
    /// bits on every run and for any number of threads. It fails as [`scatter`](Self::scatter) does.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (indices, values) = (Array::from(vec![2, 0, 2]).acc(), Array::from(vec![7, 8, 9]).acc());
    /// let sums = fill(4, 100).scatter_with(&indices, &values, |new, old| new + old);
    /// assert_eq!(Backend::auto()?.run(sums)?.to_vec()?, [108, 100, 116, 100]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn scatter_with<I: IndexOf<D>, E: Dim>(
        &self,
        indices: &Acc<I, E>,
        values: &Acc<T, E>,
        f: impl FnOnce(T::Exp, T::Exp) -> T::Exp,
    ) -> Self {
        let f = match Combiner::<T>::trace(f) {
            Ok(f) => f,
            Err(error) => return self.derive("scatter_with", Operation::Invalid(error)),
        };
        match f.widened() {
            Some(wide) => Self::from_wide(self.to_wide().assuming(self.laws()).updated(
                "scatter_with",
                indices,
                &values.to_wide(),
                Some(wide.0),
            )),
            None => self.updated("scatter_with", indices, values, Some(f.0)),
        }
    }

    #[track_caller]
    fn updated<I: IndexOf<D>, E: Dim>(
        &self,
        name: &'static str,
        indices: &Acc<I, E>,
        values: &Acc<T, E>,
        combine: Option<Closure>,
    ) -> Self {
        // The gather checks each index.
        let positions = sequence::<usize>(self.len()).reshape_like(self).gather(indices);
        let inputs = [positions.zip(values).flatten().lazy, self.flatten().lazy];
        Acc::<T>::new(name, Operation::Scatter(combine, Collisions::Any(self.laws())), inputs)
            .reshape_like(self)
    }
}

impl<I: IndexOf<Dim1>, D: Dim> Acc<I, D> {
    /// How often each number below `bins` occurs. Any other is `OutOfBounds`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let bytes = Array::from(vec![3u8, 1, 3, 0, 3]).acc();
    /// let counts = bytes.histogram(4);
    /// assert_eq!(Backend::auto()?.run(counts)?.to_vec()?, [1, 1, 0, 3]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn histogram(&self, bins: impl IntoScalar<usize>) -> Acc<u32> {
        static FITS: Condition = Condition {
            kind: ErrorKind::InvalidSize,
            message: "{} elements are too many to count at once: the limit is 2^32 - 1",
        };
        let len = self.len();
        let indices = self.flatten().require(&FITS, &len.map(|len| len.le(u32::MAX as usize)), &[&len]);
        let add = Combiner::<u32>::trace(|new, old| new + old).expect("a sum is no mistake");
        let zeros = tabulate(bins.into_scalar(), |_| constant(0u32));
        zeros.updated("histogram", &indices, &indices.map(|_| constant(1u32)), Some(add.0))
    }
}
