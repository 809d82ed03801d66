//! Vectors that are cut into runs of any length.

use std::ops::Range;

use accfuse_compiler::ir::{LoopKind, Op};
use accfuse_compiler::kernel::Fold;
use accfuse_compiler::laws::Laws;

use super::accumulator::WideExp;
use super::combiner::{Combiner, apply};
use super::lazy::Operation;
use super::rows::Condition;
use super::scope::Scope;
use super::trace_fn;
use crate::exp;
use crate::{Acc, Elem, ErrorKind, Exp, IntoExp, Num, Scalar, Traced, cond, constant, lit, tabulate};

/// Up to this length, one loop folds each segment. Longer segments are folded in parallel, by a segmented
/// scan.
const SHORT: usize = 4096;

/// The most floats that are combined one after the other. A longer chain would lose accuracy.
const CHAIN: usize = 256;

/// A way to cut a vector into consecutive segments, some of which may be empty.
///
/// It is checked each time that it is computed, so build it outside a loop that uses it.
///
/// ```
/// use accfuse::{Segments, prelude::*};
/// // A sparse matrix in compressed rows, times a vector.
/// let rows = Segments::from_offsets(&Array::from(vec![0, 2, 2, 3]).acc());
/// let (columns, entries) = (Array::from(vec![0, 1, 1]).acc(), Array::from(vec![1.0f32, 2.0, 3.0]).acc());
/// let x = Array::from(vec![10.0, 100.0]).acc();
/// let y = (entries * x.gather(&columns)).sum_segments(&rows);
/// assert_eq!(Backend::auto()?.run(y)?.to_vec()?, [210.0, 0.0, 300.0]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Segments {
    offsets: Acc<usize>,
    longest: Scalar<usize>,
    /// The last offset.
    total: Scalar<usize>,
}

impl Segments {
    /// Segments of these lengths. One that is too long for them to be added up is `InvalidSize`.
    ///
    /// ```
    /// use accfuse::{Segments, prelude::*};
    /// let segments = Segments::from_lengths(&Array::from(vec![2, 0, 3]).acc());
    /// assert_eq!(Backend::auto()?.run(segments.offsets())?.to_vec()?, [0, 2, 2, 5]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn from_lengths(lengths: &Acc<usize>) -> Self {
        static FITS: Condition = Condition {
            kind: ErrorKind::InvalidSize,
            message: "a segment of {} elements is too long, as one of {}",
        };
        let (longest, total) = lengths.zip(lengths).fold((0, 0), |(a, b), (c, d)| (a.max(c), b + d)).unzip();
        let count = lengths.len();
        let fits = longest
            .zip_with(&count, |longest, count| longest.le(constant(isize::MAX as usize) / count.max(1)));
        let total = total.require(&FITS, &fits, &[&longest, &count]);
        Self {
            offsets: lengths.scanl(0, |a, b| a + b).require(&FITS, &fits, &[&longest, &count]),
            longest,
            total,
        }
    }

    /// The segments from each offset to the next, as in compressed sparse rows. Unless the offsets
    /// begin with 0 and never fall, it is `InvalidSize`.
    ///
    /// ```
    /// use accfuse::{Segments, prelude::*};
    /// let segments = Segments::from_offsets(&Array::from(vec![0, 2, 2, 5]).acc());
    /// assert_eq!(Backend::auto()?.run(segments.owners())?.to_vec()?, [0, 0, 2, 2, 2]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn from_offsets(offsets: &Acc<usize>) -> Self {
        static EXISTS: Condition = Condition {
            kind: ErrorKind::InvalidSize,
            message: "segments need one offset more than their number, and got none",
        };
        static RISES: Condition = Condition {
            kind: ErrorKind::InvalidSize,
            message: "the offsets of segments must begin with 0 and never fall, but offset {} is {}",
        };
        let len = offsets.len();
        let count = (&len - 1).require(&EXISTS, &len.map(|len| len.ne(0)), &[]);
        let steps = tabulate(&count, |k| {
            let (start, end) = (offsets.at(k), offsets.at(k + 1));
            (end - start, end.lt(start).select::<usize>(k + 1, usize::MAX))
        });
        let summary = steps.fold((0, usize::MAX), |(a, b), (c, d)| (a.max(c), b.min(d)));
        let facts = summary.map(|(longest, first_fall)| {
            let wrong = offsets.at(0).eq(0).select::<usize>(first_fall, 0);
            ((longest, offsets.at(&count)), (wrong, offsets.at(wrong.min(&count))))
        });
        let ((longest, total), (wrong, found)) = (facts.unzip().0.unzip(), facts.unzip().1.unzip());
        let rises = wrong.map(|wrong| wrong.eq(usize::MAX));
        let total = total.require(&RISES, &rises, &[&wrong, &found]);
        Self { offsets: offsets.require(&RISES, &rises, &[&wrong, &found]), longest, total }
    }

    /// Where each segment starts, and then where the last one ends. See [`from_lengths`](Self::from_lengths).
    pub fn offsets(&self) -> Acc<usize> {
        self.offsets.clone()
    }

    /// For each element, the number of its segment. See [`from_offsets`](Self::from_offsets).
    #[track_caller]
    pub fn owners(&self) -> Acc<usize> {
        self.starts()
            .map(|count| count.cast::<usize>())
            .scanl1(|a, b| a + b)
            .map(|begun| begun - 1)
            .named("owners")
    }

    /// For each element, how many segments start there.
    #[track_caller]
    fn starts(&self) -> Acc<u32> {
        let counts = self.offsets.histogram(&self.total + 1);
        tabulate(&self.total, |j| counts.at(j))
    }

    /// The same segments, in a program that fails unless they have `len` elements in all.
    #[track_caller]
    fn covering(&self, len: &Scalar<usize>) -> Self {
        static COVERS: Condition = Condition {
            kind: ErrorKind::ShapeMismatch,
            message: "the segments add up to {} elements, but the array has {}",
        };
        let covers = self.total.zip_with(len, |total, len| total.eq(len));
        Self { total: len.require(&COVERS, &covers, &[&self.total, len]), ..self.clone() }
    }
}

impl<T: Elem> Acc<T> {
    /// [`fold`](Self::fold) of each segment. Segments that do not add up to the array are a `ShapeMismatch`.
    ///
    /// ```
    /// use accfuse::{Segments, prelude::*};
    /// let segments = Segments::from_lengths(&Array::from(vec![2, 0, 3]).acc());
    /// let greatest = Array::from(vec![4, 7, 1, 9, 2]).acc().fold_segments(&segments, 0, |a, b| a.max(b));
    /// assert_eq!(Backend::auto()?.run(greatest)?.to_vec()?, [7, 0, 9]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn fold_segments(
        &self,
        segments: &Segments,
        seed: impl IntoExp<T>,
        f: impl FnOnce(T::Exp, T::Exp) -> T::Exp,
    ) -> Self {
        match trace_fn::<(), _, _>(0, |()| seed.into_exp()) {
            Ok(seed) => self.fold_segments_from(segments, &|| apply::<T>(&seed, &[]), f),
            Err(error) => self.derive("fold_segments", Operation::Invalid(error)),
        }
    }

    #[track_caller]
    fn fold_segments_from(
        &self,
        segments: &Segments,
        seed: &dyn Fn() -> T::Exp,
        f: impl FnOnce(T::Exp, T::Exp) -> T::Exp,
    ) -> Self {
        let f = match Combiner::<T>::trace(f) {
            Ok(f) => f,
            Err(error) => return self.derive("fold_segments", Operation::Invalid(error)),
        };
        match f.widened() {
            Some(wide) => Self::from_wide(self.to_wide().assuming(self.laws()).segment_totals(
                segments,
                &|| WideExp::of(seed()),
                wide,
            )),
            None => self.segment_totals(segments, seed, f),
        }
    }

    #[track_caller]
    fn segment_totals(&self, segments: &Segments, seed: &dyn Fn() -> T::Exp, f: Combiner<T>) -> Self {
        let segments = &segments.covering(&self.len());
        let (Segments { offsets, longest, total }, count) = (segments, segments.offsets.len() - 1);
        // No offset is past the end, and saying so proves the checks of the reads.
        let range = |k: Exp<usize>| offsets.at(k)..offsets.at(k + 1).min(total);
        let by_loops = || {
            tabulate(&count, |k| {
                exp::count(LoopKind::Bounded, range(k), seed(), |sum, j| f.apply(sum, self.at(j)))
            })
        };
        let by_chains = || {
            tabulate(&count, |k| {
                let Range { start, end } = range(k);
                let add_chain = |(first, sum): (Exp<usize>, T::Exp)| {
                    let chain = first..(first + CHAIN).min(end);
                    let part = exp::count(LoopKind::Bounded, chain, sum, |part, j| {
                        let x = self.at(j);
                        cond(j.eq(first), || x, || f.apply(part, x))
                    });
                    (first + CHAIN, f.apply(sum, part))
                };
                exp::repeat(LoopKind::Bounded, (start, seed()), |(first, _)| first.lt(end), add_chain).1
            })
        };
        let is_associative = f.is_associative(self.laws());
        let by_scan = || {
            let running = match is_associative {
                true => self.scan_runs(segments, &f, true),
                false => segments.starts().zip(self).scan_in_order(
                    tabulate((), |()| seed()),
                    |total, (starts, x)| {
                        let total = f.apply(starts.ne(0).choose(seed(), total), x);
                        (total, total)
                    },
                ),
            };
            tabulate(&count, |k| {
                let (end, seed) = (offsets.at(k + 1), seed());
                let last = || running.at((end - 1).min(total.get() - 1));
                cond(
                    offsets.at(k).eq(end),
                    || seed,
                    || if is_associative { f.apply(seed, last()) } else { last() },
                )
            })
        };
        // The test depends on `total`, so that the segments are checked before either method runs.
        let are_within = |len: usize| longest.zip_with(total, |longest, _| longest.le(len));
        let (are_short, outer) = (are_within(SHORT), Scope::hidden("fold_segments"));
        let by_longer_methods = || Scope::hidden("fold_segments").usually(&are_short, by_chains, by_scan);
        // The product of one chain might overflow, which only a scan checks for.
        let totals = match is_associative && Fold::rounds(&f.0.func) && !Fold::multiplies_floats(&f.0.func) {
            true => outer.usually(&are_within(CHAIN), by_loops, by_longer_methods),
            false => outer.usually(&are_short, by_loops, by_scan),
        };
        let totals = totals.reshape(&count);
        // The gradient comes from another formula. Differentiating the loops would give every segment a tape
        // as long as the longest.
        let is_sum = Fold::operations(&f.0.func).is_some_and(|ops| ops.iter().all(|&op| op == Op::Add));
        let by_owners =
            || tabulate(&count, |_| seed()).scatter_with(&segments.owners(), self, |x, sum| f.apply(sum, x));
        match Scope::is_differentiating() {
            true => totals.with_gradient_of(&if is_sum { by_owners() } else { by_scan() }),
            false => totals,
        }
    }

    /// Folds each segment into a total of another type, as rayon's `fold` and `reduce` do.
    ///
    /// A long segment is cut into pieces that run in parallel. Each starts from `seed` and takes its elements
    /// by `step`, and `merge` joins their totals in order. So `merge` must be associative, have `seed` for
    /// its identity, and agree with `step`. Segments that do not add up to the array are a `ShapeMismatch`.
    ///
    /// ```
    /// use accfuse::{Segments, prelude::*};
    /// let (bytes, segments) = (Array::from(vec![200u8, 100, 7]).acc(), Array::from(vec![2, 0, 1]).acc());
    /// let sums = bytes.fold_reduce_segments::<u32>(&Segments::from_lengths(&segments), 0, |sum, x| sum + x.cast::<u32>(), |a, b| a + b);
    /// assert_eq!(Backend::auto()?.run(sums)?.to_vec()?, [300, 0, 7]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn fold_reduce_segments<A: Elem>(
        &self,
        segments: &Segments,
        seed: impl IntoExp<A>,
        step: impl Fn(A::Exp, T::Exp) -> A::Exp,
        merge: impl FnOnce(A::Exp, A::Exp) -> A::Exp,
    ) -> Acc<A> {
        let seed = match trace_fn::<(), _, _>(0, |()| seed.into_exp()) {
            Ok(seed) => move || apply::<A>(&seed, &[]),
            Err(error) => return self.derive("fold_reduce_segments", Operation::Invalid(error)),
        };
        let Segments { offsets, longest, total } = &segments.covering(&self.len());
        let (count, end) = (offsets.len() - 1, |k: Exp<usize>| offsets.at(k + 1).min(total));
        let fold = |range| exp::count(LoopKind::Bounded, range, seed(), |sum, j| step(sum, self.at(j)));
        let in_pieces = || {
            let pieces =
                Segments::from_lengths(&tabulate(&count, |k| (end(k) - offsets.at(k) + (CHAIN - 1)) / CHAIN));
            let totals = pieces.owners().imap(|piece, k| {
                let first = offsets.at(k) + (piece - pieces.offsets.at(k)) * CHAIN;
                fold(first..(first + CHAIN).min(end(k)))
            });
            totals.compute().assume_associative().fold_segments_from(&pieces, &seed, merge)
        };
        let are_short = longest.zip_with(total, |longest, _| longest.le(CHAIN));
        let whole = || tabulate(&count, |k| fold(offsets.at(k)..end(k)));
        Scope::hidden("fold_reduce_segments").usually(&are_short, whole, in_pieces).reshape(&count)
    }

    /// The sum of each segment; 0 for an empty one. It fails as [`fold_segments`](Self::fold_segments) does.
    ///
    /// ```
    /// use accfuse::{Segments, prelude::*};
    /// let segments = Segments::from_lengths(&Array::from(vec![2, 0, 3]).acc());
    /// let sums = Array::from(vec![4, 7, 1, 9, 2]).acc().sum_segments(&segments);
    /// assert_eq!(Backend::auto()?.run(sums)?.to_vec()?, [11, 0, 12]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn sum_segments(&self, segments: &Segments) -> Self
    where
        T: Num,
    {
        self.fold_segments(segments, lit::<T>(0), |a, b| a + b)
    }

    /// [`scanl1`](Self::scanl1) of each segment. Segments that do not add up to the array are a `ShapeMismatch`.
    ///
    /// ```
    /// use accfuse::{Segments, prelude::*};
    /// let segments = Segments::from_lengths(&Array::from(vec![2, 0, 3]).acc());
    /// let sums = Array::from(vec![4, 7, 1, 9, 2]).acc().scanl1_segments(&segments, |a, b| a + b);
    /// assert_eq!(Backend::auto()?.run(sums)?.to_vec()?, [4, 11, 1, 10, 12]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn scanl1_segments(&self, segments: &Segments, f: impl FnOnce(T::Exp, T::Exp) -> T::Exp) -> Self {
        match Combiner::<T>::trace(f) {
            Ok(f) => self.scan_runs(&segments.covering(&self.len()), &f, f.is_associative(self.laws())),
            Err(error) => self.derive("scan", Operation::Invalid(error)),
        }
    }

    /// A segmented scan: each total carries a flag that is set once it includes the start of a segment, and
    /// then ignores what is before it.
    #[track_caller]
    fn scan_runs(&self, segments: &Segments, f: &Combiner<T>, is_associative: bool) -> Self {
        let flagged = segments.starts().zip(self).assuming(Laws { is_associative, commutes: false });
        flagged
            .scanl1(|(before, a), (starts, b)| (before | starts, cond(starts.ne(0), || b, || f.apply(a, b))))
            .unzip()
            .1
    }

    /// For each element `x` in turn, `f(x, k)` for each `k` below `size(x)`: Rust's `flat_map`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let runs = Array::from(vec![(7u8, 2), (8, 0), (9, 3)]).acc();
    /// let decoded = runs.expand(|(_, len)| len, |(value, _), _| value);
    /// assert_eq!(Backend::auto()?.run(decoded)?.to_vec()?, [7, 7, 9, 9, 9]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn expand<R: Traced>(
        &self,
        size: impl FnOnce(T::Exp) -> Exp<usize>,
        f: impl FnOnce(T::Exp, Exp<usize>) -> R,
    ) -> Acc<R::Elem> {
        let (segments, len) = (Segments::from_lengths(&self.map(size)), self.len());
        let expanded = segments.owners().map_by_column(|owner, j| {
            let owner = owner.min(len.get() - 1);
            f(self.at(owner), j - segments.offsets.at(owner))
        });
        expanded.named("expand")
    }
}
