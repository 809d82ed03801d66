//! Operations that write where the data say.
//!
//! The core is a histogram, which suits any combiner if the bins are few, and any number of bins if the
//! combiner is atomic. What is left is sorted by its index and scanned.

use std::sync::Arc;

use accfuse_compiler::build::Builder;
use accfuse_compiler::graph::Condition;
use accfuse_compiler::ir::Stage;
use accfuse_compiler::kernel::Fold;

use super::combiner::Combiner;
use super::control::Scope;
use super::lazy::Operation;
use crate::elem::types_of;
use crate::exp::trace::Closure;
use crate::{Acc, Dim, Elem, ErrorKind, IntoScalar, Scalar, cond, constant, sequence};

/// Any histogram may have the first number of bins, and a long one up to the second. A GPU's invocation clears so many.
const FEW_BINS: [usize; 2] = [1 << 12, 1 << 15];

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
        let (positions, values) = self.positions(indices).zip(values).flatten().unzip();
        self.with_last_of(&positions, &values, |new, _| new).named("scatter")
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
            Some(wide) => Self::from_wide(self.to_wide().with_combined(indices, &values.to_wide(), wide)),
            None => self.with_combined(indices, values, f),
        }
    }

    #[track_caller]
    fn with_combined<E: Dim>(&self, indices: &Acc<D::Index, E>, values: &Acc<T, E>, f: Combiner<T>) -> Self {
        let (updates, bins) = (self.positions(indices).zip(values).flatten(), self.len());
        if Fold::atomics(&f.0.func).is_some() {
            return self.with_totals(&updates, &bins, &f);
        }
        // A loop might never end on what a fault leaves in a bin.
        if f.0.func.body.has_user_loop() {
            return self.with_runs(&updates, &f);
        }
        let are_few =
            bins.zip_with(&updates.len(), |bins, len| bins.le((len / 64).max(FEW_BINS[0]).min(FEW_BINS[1])));
        let (usual, sorted) = (|| self.with_totals(&updates, &bins, &f), || self.with_runs(&updates, &f));
        Scope::hidden("scatter_with").usually(&are_few, usual, sorted).reshape_like(self)
    }

    /// The row-major position of each index, which is checked.
    #[track_caller]
    fn positions<E: Dim>(&self, indices: &Acc<D::Index, E>) -> Acc<usize, E> {
        sequence::<usize>(self.len()).reshape_like(self).gather(indices)
    }

    /// A combiner with no known neutral value gets one: each total says whether it has begun.
    #[track_caller]
    fn with_totals(&self, updates: &Acc<(usize, T)>, bins: &Scalar<usize>, f: &Combiner<T>) -> Self {
        if Fold::operations(&f.0.func).is_some() {
            let totals = updates.fold_into_bins(bins, |a, b| f.apply(a, b)).reshape_like(self);
            return totals.zip_with(self, |new, old| f.apply(new, old)).named("scatter_with");
        }
        let flagged = updates.map(|(position, value)| (position, (constant(1u32), value)));
        let totals = flagged.fold_into_bins(bins, |(has_new, new), (has_old, old)| {
            let either = || has_new.ne(0).choose(new, old);
            (has_new | has_old, cond((has_new & has_old).ne(0), || f.apply(new, old), either))
        });
        let combine =
            |(has_new, new): (crate::Exp<u32>, _), old| cond(has_new.ne(0), || f.apply(new, old), || old);
        totals.reshape_like(self).zip_with(self, combine).named("scatter_with")
    }

    /// Once sorted, the updates of one position are a run, and the last of its scan is their total.
    #[track_caller]
    fn with_runs(&self, updates: &Acc<(usize, T)>, f: &Combiner<T>) -> Self {
        let sorted = updates.radix_sorted("scatter_with", |(position, _)| position);
        let totals = sorted.scanl1(|(p, old), (q, new)| (q, cond(p.eq(q), || f.apply(new, old), || new)));
        let (positions, totals) = totals.unzip();
        self.with_last_of(&positions, &totals, |new, old| f.apply(new, old))
    }

    /// Each element that is named in `positions` becomes `f(new, old)`, of the last value that names it.
    #[track_caller]
    fn with_last_of(
        &self,
        positions: &Acc<usize>,
        values: &Acc<T>,
        f: impl FnOnce(T::Exp, T::Exp) -> T::Exp,
    ) -> Self {
        let numbered = positions.countable().map_by_column(|position, k| (position, (k + 1).cast::<u32>()));
        let (winners, len) = (numbered.fold_into_bins(&self.len(), |a, b| a.max(b)), values.len());
        winners.reshape_like(self).zip_with(self, |winner, old| {
            let new = values.at((winner.cast::<usize>() - 1).min(len.get() - 1));
            cond(winner.ne(0), || f(new, old), || old)
        })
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
        let bins = bins.into_scalar();
        let positions = sequence::<usize>(&bins).gather(&self.flatten().countable());
        positions
            .map(|position| (position, constant(1u32)))
            .fold_into_bins(&bins, |a, b| a + b)
            .named("histogram")
    }

    /// The same array, in a program that fails unless a `u32` can count its elements.
    #[track_caller]
    fn countable(&self) -> Self {
        static FITS: Condition = Condition {
            kind: ErrorKind::InvalidSize,
            message: "{} elements are too many to scatter or count at once: the limit is 2^32 - 1",
        };
        let len = self.len();
        self.require(&FITS, &len.map(|len| len.le(u32::MAX as usize)), &[&len])
    }
}

impl<T: Elem> Acc<(usize, T)> {
    /// The total of the values at each position below `bins`. Unless `f` is made of known
    /// operations, it must ignore a value whose bits are all 0.
    #[track_caller]
    fn fold_into_bins(&self, bins: &Scalar<usize>, f: impl FnOnce(T::Exp, T::Exp) -> T::Exp) -> Acc<T> {
        let operation = Combiner::<T>::trace(f).map_or_else(Operation::Invalid, |Combiner(combine, _)| {
            let b = Builder::new(Stage::Traced);
            let zeros = || b.finish(&Vec::from_iter(types_of::<T>().into_iter().map(|ty| b.int(ty, 0))));
            let func = Arc::new(Fold::neutral(&combine.func).unwrap_or_else(zeros));
            Operation::Histogram {
                combine,
                neutral: Closure { func, reads: Vec::new(), sites: Arc::default() },
            }
        });
        Acc::new("scatter_with", operation, [self.lazy.clone(), bins.lazy.clone()])
    }
}
