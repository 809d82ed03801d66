//! Operations that write where the data say.

use super::combiner::Combiner;
use super::lazy::Operation;
use super::rows::Condition;
use crate::exp::trace::Closure;
use crate::{Acc, Dim, Elem, ErrorKind, IntoScalar, constant, sequence, tabulate};

impl<T: Elem, D: Dim> Acc<T, D> {
    /// This array, with each of `values` written at its index. Where several have one index, the
    /// last in row-major order wins, whole.
    ///
    /// Indices and values of unequal shapes are a `ShapeMismatch`, and an index out of range is `OutOfBounds`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (indices, values) = (Array::from(vec![2, 0, 2]).acc(), Array::from(vec![7, 8, 9]).acc());
    /// assert_eq!(Backend::auto()?.run(fill(4, 0).scatter(&indices, &values))?.to_vec()?, [8, 0, 9, 0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn scatter<E: Dim>(&self, indices: &Acc<D::Index, E>, values: &Acc<T, E>) -> Self {
        self.updated("scatter", indices, values, None)
    }

    /// This array, with each of `values` combined into the element at its index, as `f(new, old)`.
    ///
    /// `f` must be associative and commutative. Floats are as accurate as in a [`fold`](Self::fold), and on one
    /// backend they give the same bits on every run and for any number of threads. It fails as [`scatter`](Self::scatter) does.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (indices, values) = (Array::from(vec![2, 0, 2]).acc(), Array::from(vec![7, 8, 9]).acc());
    /// let sums = fill(4, 100).scatter_with(&indices, &values, |new, old| new + old);
    /// assert_eq!(Backend::auto()?.run(sums)?.to_vec()?, [108, 100, 116, 100]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn scatter_with<E: Dim>(
        &self,
        indices: &Acc<D::Index, E>,
        values: &Acc<T, E>,
        f: impl FnOnce(T::Exp, T::Exp) -> T::Exp,
    ) -> Self {
        let f = match Combiner::<T>::trace(f) {
            Ok(f) => f,
            Err(error) => return self.derive("scatter_with", Operation::Invalid(error)),
        };
        match f.widened() {
            Some(wide) => Self::from_wide(self.to_wide().updated(
                "scatter_with",
                indices,
                &values.to_wide(),
                Some(wide.0),
            )),
            None => self.updated("scatter_with", indices, values, Some(f.0)),
        }
    }

    #[track_caller]
    fn updated<E: Dim>(
        &self,
        name: &'static str,
        indices: &Acc<D::Index, E>,
        values: &Acc<T, E>,
        combine: Option<Closure>,
    ) -> Self {
        // The gather checks each index.
        let positions = sequence::<usize>(self.len()).reshape_like(self).gather(indices);
        let inputs = [positions.zip(values).flatten().lazy, self.flatten().lazy];
        Acc::<T>::new(name, Operation::Scatter(combine), inputs).reshape_like(self)
    }
}

impl<D: Dim> Acc<usize, D> {
    /// How often each number below `bins` occurs. Any other is `OutOfBounds`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let bytes = Array::from(vec![3u8, 1, 3, 0, 3]).acc();
    /// let counts = bytes.map(|byte| byte.cast::<usize>()).histogram(4);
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
