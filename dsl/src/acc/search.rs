//! Finding places: of the extremes of a row, and of values in a sorted vector.

use accfuse_compiler::ir::{LoopKind, Op};

use crate::exp::repeat;
use crate::{Acc, Axis, Dim, Exp, Ordered, constant};

impl<T: Ordered, D: Axis> Acc<T, D> {
    /// The place of the first [`minimum`](Self::minimum) in each row. NaN is ignored, and a row of
    /// nothing else gives 0. An empty row is `InvalidSize`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from(vec![f32::NAN, 4.0, 1.0, 1.0]).acc();
    /// assert_eq!(Backend::auto()?.run(x.argmin())?.value()?, 2);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn argmin(&self) -> Acc<usize, D::Smaller> {
        self.place_of_best("argmin", |later, earlier| later.lt(earlier))
    }

    /// The place of the first [`maximum`](Self::maximum) in each row. NaN is ignored, and a row of
    /// nothing else gives 0. An empty row is `InvalidSize`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 3), vec![1, 7, 7, 4, 3, 2])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.argmax())?.to_vec()?, [1, 0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn argmax(&self) -> Acc<usize, D::Smaller> {
        self.place_of_best("argmax", |later, earlier| later.gt(earlier))
    }

    #[track_caller]
    fn place_of_best(
        &self,
        name: &'static str,
        beats: fn(Exp<T>, Exp<T>) -> Exp<bool>,
    ) -> Acc<usize, D::Smaller> {
        let best = self.map_by_column(|x, j| (x, j)).assume_associative().fold1(|earlier, later| {
            let mut wins = beats(later.0, earlier.0);
            if T::IS_FLOAT {
                // A GPU need not compare a NaN as IEEE 754 says.
                let is_nan = |x: Exp<T>| x.unary::<bool>(Op::IsNan);
                wins = (wins | is_nan(earlier.0)) & !is_nan(later.0);
            }
            wins.choose(later, earlier)
        });
        best.named(name).unzip().1
    }
}

impl<T: Ordered> Acc<T> {
    /// For each query, the number of elements of this sorted vector that are less: the first place
    /// where it could be inserted. Floats are ordered as in [`sort`](Self::sort).
    ///
    /// If the vector is not sorted, the result is some place from 0 to its length, the same on every backend.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (sorted, queries) = (Array::from(vec![1, 3, 3, 7]).acc(), Array::from(vec![0, 3, 9]).acc());
    /// assert_eq!(Backend::auto()?.run(sorted.lower_bound(&queries))?.to_vec()?, [0, 1, 4]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias("binary_search", "searchsorted"))]
    #[track_caller]
    pub fn lower_bound<D: Dim>(&self, queries: &Acc<T, D>) -> Acc<usize, D> {
        self.bound(queries, |key, query| key.lt(query)).named("lower_bound")
    }

    /// For each query, the number of elements of this sorted vector that are not greater: the last
    /// place where it could be inserted. In all else it is [`lower_bound`](Self::lower_bound).
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (sorted, queries) = (Array::from(vec![1, 3, 3, 7]).acc(), Array::from(vec![0, 3, 9]).acc());
    /// assert_eq!(Backend::auto()?.run(sorted.upper_bound(&queries))?.to_vec()?, [0, 3, 4]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn upper_bound<D: Dim>(&self, queries: &Acc<T, D>) -> Acc<usize, D> {
        self.bound(queries, |key, query| key.le(query)).named("upper_bound")
    }

    #[track_caller]
    fn bound<D: Dim>(
        &self,
        queries: &Acc<T, D>,
        precedes: impl FnOnce(Exp<T::Key>, Exp<T::Key>) -> Exp<bool>,
    ) -> Acc<usize, D> {
        let len = self.len();
        queries.map(|query| {
            let query = T::sort_key(query);
            partition_point(len.get(), |place| precedes(T::sort_key(self.at(place)), query))
        })
    }
}

/// The number of places below `len` of which `holds` is true, if they come before all the others.
///
/// The number of steps depends on `len` alone, so the lanes of a vector stay together. `holds` gets a
/// place that index analysis can see to be below `len`.
pub(super) fn partition_point(len: Exp<usize>, holds: impl FnOnce(Exp<usize>) -> Exp<bool>) -> Exp<usize> {
    // The answer lies from `least` to `least + span`. Either outcome leaves at most half the span.
    let step = |(least, span): (Exp<usize>, Exp<usize>)| {
        let middle = least + (span - (span >> 1));
        (holds((middle - 1).min(len - 1)).choose(middle, least), span >> 1)
    };
    repeat(LoopKind::Bounded, (constant(0), len), |(_, span)| span.ne(0), step).0
}
