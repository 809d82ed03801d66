//! Finding some ranks of each row without sorting all of it.
//!
//! The least `k` are in the `k` blocks with the least minima, so only those are sorted, and the blocks are chosen in
//! the same way. One rank is found by counting the keys below a few pivots, and narrowing to the right interval.

use std::array::from_fn;

use super::rows::Condition;
use super::scope::Scope;
use crate::exp::order::value_of;
use crate::{Acc, Axis, Dim2, ErrorKind, Exp, Float, Integer, IntoScalar, Ordered, Scalar, lit, tabulate};

/// Up to this length, a rank is found by sorting the row.
const SHORT: usize = 1024;
/// `top_k` works by blocks if a row is at least `LEAST_RATIO` times as long as `k`, and has `LEAST_LEN`
/// elements.
const LEAST_RATIO: usize = 64;
const LEAST_LEN: usize = 512;
/// The blocks of the row itself have at least `2^LEAST_BLOCK_BITS` elements, so that their minima are taken
/// in SIMD.
const LEAST_BLOCK_BITS: u32 = 5;
/// Each round of the search for a rank cuts the interval of keys into `2^ROUND_BITS` parts, with pivots
/// between them.
const ROUND_BITS: u32 = 3;
const PIVOTS: usize = (1 << ROUND_BITS) - 1;

type Matrix<T> = Acc<T, Dim2>;
/// Gives the places of the least few keys in each row.
type Least<'f, K> = &'f dyn Fn(&Matrix<K>) -> Matrix<usize>;

impl<T: Ordered, D: Axis> Acc<T, D> {
    /// The `k` greatest elements of each row, from the greatest down, and their places. A shorter row gives all that it
    /// has. Equal elements keep their order, and floats are ordered as in [`sort`](Self::sort), so NaN is the greatest.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (values, places) = Backend::auto()?.run(Array::from(vec![3, 9, 4, 9, 1]).acc().top_k(3))?;
    /// assert_eq!((values.to_vec()?, places.to_vec()?), (vec![9, 9, 4], vec![1, 3, 2]));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias("largest", "argpartition"))]
    #[track_caller]
    pub fn top_k(&self, k: impl IntoScalar<usize>) -> (Self, Acc<usize, D>) {
        self.with_least(&self.map(|x| !T::sort_key(x)).named("top_k"), k.into_scalar())
    }

    /// The `k` least elements of each row, from the least up, and their places. They are the start of
    /// [`sort`](Self::sort) and of [`argsort`](Self::argsort). A shorter row gives all that it has.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (values, places) = Backend::auto()?.run(Array::from(vec![3, 9, 4, 9, 1]).acc().bottom_k(2))?;
    /// assert_eq!((values.to_vec()?, places.to_vec()?), (vec![1, 3], vec![4, 0]));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias = "smallest")]
    #[track_caller]
    pub fn bottom_k(&self, k: impl IntoScalar<usize>) -> (Self, Acc<usize, D>) {
        self.with_least(&self.map(T::sort_key).named("bottom_k"), k.into_scalar())
    }

    #[track_caller]
    fn with_least(&self, keys: &Acc<T::Key, D>, k: Scalar<usize>) -> (Self, Acc<usize, D>) {
        let (keys, len) = (keys.rows(), self.row_len());
        let k = k.min(&len);
        let ratio = len.zip_with(&k, |len, k| len / k.max(1));
        let by_blocks = || {
            // There are two levels of blocks, and so four sorts. These widths make the sorts about equally
            // long, and the first blocks long enough to be read at the speed of memory.
            let bits = ratio.map(|ratio| (ratio | 1).leading_zeros() ^ 63);
            let first = bits.map(|bits| (bits / 2 + 1).max(LEAST_BLOCK_BITS));
            let [of_minima, of_candidates] = [(&bits - &first) >> 1, &first >> 1];
            let sorted = |keys: &Matrix<T::Key>| keys.argsort().take(&k);
            let within = |keys: &Matrix<T::Key>, bits| least_in_blocks(keys, bits, [&sorted, &sorted]);
            least_in_blocks(
                &keys,
                &first,
                [&|keys| within(keys, &of_minima), &|keys| within(keys, &of_candidates)],
            )
        };
        let is_long = ratio.zip_with(&len, |ratio, len| ratio.ge(LEAST_RATIO) & len.ge(LEAST_LEN));
        let places = Scope::hidden("top_k").usually(&is_long, by_blocks, || keys.argsort().take(&k));
        let mut extents = self.extent_list();
        extents[D::RANK - 1] = k;
        let places = places.with_extents(extents);
        (self.gather_in_rows(&places), places)
    }

    /// The element that [`sort`](Self::sort) would put at place `k` of each row, counting from 0. A `k` past the end of
    /// a row is `OutOfBounds`. A row has fewer than 2^32 elements, and the payload of a NaN may be lost.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// assert_eq!(Backend::auto()?.run(Array::from(vec![30, 10, 40, 20]).acc().kth(1))?.value()?, 20);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias("select_nth", "quantile", "partition"))]
    #[track_caller]
    pub fn kth(&self, k: impl IntoScalar<usize>) -> Acc<T, D::Smaller> {
        static EXISTS: Condition =
            Condition { kind: ErrorKind::OutOfBounds, message: "a row of {} elements has none of rank {}" };
        let (k, len) = (k.into_scalar(), self.row_len());
        let k = k.require(&EXISTS, &k.lt(&len), &[&len, &k]);
        self.ranked("kth", &k, |row| row(k.get()), |_, found| found.map(value_of::<T>))
    }

    /// A result for each row that depends on its element of rank `k`. `of_sorted` reads a sorted row, and `of_key`
    /// gets the keys of the rows and the key of that element.
    #[track_caller]
    fn ranked(
        &self,
        name: &'static str,
        k: &Scalar<usize>,
        of_sorted: impl Fn(&dyn Fn(Exp<usize>) -> Exp<T>) -> Exp<T>,
        of_key: impl FnOnce(&Matrix<T::Key>, Acc<T::Key>) -> Acc<T>,
    ) -> Acc<T, D::Smaller> {
        static FITS: Condition = Condition {
            kind: ErrorKind::InvalidSize,
            message: "a row of {} elements is too long to find a rank in: the limit is 2^32 - 1",
        };
        let (rows, len) = (self.rows(), self.row_len());
        // The test depends on `k`, so that `k` is checked before either method runs.
        let is_short =
            len.require(&FITS, &len.le(u32::MAX as usize), &[&len]).zip_with(k, |len, _| len.le(SHORT));
        let by_sorting = || {
            let keys = rows.map(T::sort_key).sort();
            tabulate(rows.extents().0, |i| of_sorted(&|j| value_of(keys.at((i, j)))))
        };
        let by_counting = || {
            let keys = rows.map(T::sort_key);
            of_key(&keys, key_of_rank(&rows, k))
        };
        // Both rebuild the element from its key, which has no derivative. This reads it from the row.
        let by_places = || {
            let order = rows.argsort();
            tabulate(rows.extents().0, |i| of_sorted(&|j| rows.at((i, order.at((i, j))))))
        };
        let found = match Scope::is_differentiating() {
            true => by_places(),
            false => Scope::hidden(name).usually(&is_short, by_sorting, by_counting),
        };
        found.with_extents(self.extent_list()[..D::RANK - 1].to_vec())
    }
}

impl<T: Float, D: Axis> Acc<T, D> {
    /// The middle element of each row once it is sorted, or the mean of the two middle ones. A row with a NaN gives
    /// NaN, and an empty row is `InvalidSize`. For integers, use [`kth`](Self::kth).
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from_shape_vec((2, 4), vec![7.0f32, 1.0, 3.0, 9.0, 2.0, 2.0, 8.0, 0.0])?.acc();
    /// assert_eq!(Backend::auto()?.run(x.median())?.to_vec()?, [5.0, 2.0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn median(&self) -> Acc<T, D::Smaller> {
        static EXISTS: Condition =
            Condition { kind: ErrorKind::InvalidSize, message: "an empty row has no median" };
        let len = self.row_len();
        let (lower, upper) = ((len.require(&EXISTS, &len.ne(0), &[]) - 1) / 2, &len / 2);
        let middle = |lower: Exp<T>, upper: Exp<T>, greatest: Exp<T>| {
            let (a, b, half) = (lower.working(), upper.working(), lit::<T::Working>(0.5));
            let mean = (a.is_finite() & b.is_finite() & !(a + b).is_finite())
                .choose(a + (b - a) * half, (a + b) * half);
            greatest.is_nan().choose(greatest, mean.narrowed())
        };
        let of_key = |keys: &Matrix<T::Key>, found: Acc<T::Key>| {
            let split = keys.imap(|(i, _), key| {
                let is_above = key.gt(found.at(i));
                ((!is_above).cast::<u32>(), is_above.choose(key, !lit::<T::Key>(0)), key)
            });
            let totals = split.fold1(|a, b| (a.0 + b.0, a.1.min(b.1), a.2.max(b.2)));
            totals.zip_with(&found, |(count, next, greatest), found| {
                let next = count.cast::<usize>().gt(&upper).choose(found, next);
                middle(value_of(found), value_of(next), value_of(greatest))
            })
        };
        self.ranked(
            "median",
            &lower,
            |row| middle(row(lower.get()), row(upper.get()), row(len.get() - 1)),
            of_key,
        )
    }
}

/// The places of the least few keys of each row, in order. They are found among the minima of blocks of `2^bits`,
/// and then in the blocks that have those.
fn least_in_blocks<K: Integer>(
    keys: &Matrix<K>,
    bits: &Scalar<u32>,
    [of_minima, of_candidates]: [Least<K>; 2],
) -> Matrix<usize> {
    let ((rows, len), width) = (keys.extents(), bits.map(|bits| lit::<usize>(1) << bits));
    let blocks = &len / &width;
    let minima =
        tabulate((&rows, &blocks, &width), |(i, block, j)| keys.at((i, block * &width + j))).minimum();
    // The chosen blocks are put back in order, so that equal keys keep theirs. The last `width` keys of the
    // row are always candidates too, to cover those after the last whole block. Any of them that lies in a
    // whole block is replaced by the greatest key. That is never chosen, since enough real keys come before
    // it.
    let chosen = of_minima(&minima).sort();
    let count = chosen.extents().1;
    let start = |i: Exp<usize>, number: Exp<usize>| {
        let block = number.lt(&count).choose(chosen.at((i, number.min(count.get() - 1))), blocks.get());
        (block << bits).min(len.get() - &width)
    };
    let candidates = tabulate((&rows, &count + 1, &width), |(i, number, j)| {
        let is_new = number.lt(&count) | j.ge(width.get() - len.get() % &width);
        is_new.choose(keys.at((i, start(i, number) + j)), !lit::<K>(0))
    });
    let places = of_candidates(&candidates.reshape((&rows, (&count + 1) * &width)).compute());
    places.imap(|(i, _), j| start(i, j >> bits) + (j & (width.get() - 1)))
}

/// The key of the element of rank `k` in each row.
fn key_of_rank<T: Ordered>(rows: &Matrix<T>, k: &Scalar<usize>) -> Acc<T::Key> {
    let (none, all) = (lit::<T::Key>(0), !lit::<T::Key>(0));
    // Cuts an interval into equal parts, and gives the last key of each part but the last.
    let pivots = |(low, high): (Exp<T::Key>, Exp<T::Key>)| -> [_; PIVOTS] {
        let width = ((high - low) >> ROUND_BITS) + lit::<T::Key>(1);
        from_fn(|part| low + (width * lit::<T::Key>(part as u8 + 1) - lit::<T::Key>(1)).min(high - low))
    };
    let narrow = |intervals: Acc<(T::Key, T::Key)>| {
        let marks = rows.imap(|(i, _), x| {
            let (key, (low, high)) = (T::sort_key(x), intervals.at(i));
            (
                pivots((low, high)).map(|pivot| key.le(pivot).cast::<u32>()),
                key.ge(low).choose(key, all),
                key.le(high).choose(key, none),
            )
        });
        let totals = marks.fold1(|a, b| (from_fn(|part| a.0[part] + b.0[part]), a.1.min(b.1), a.2.max(b.2)));
        totals.zip_with(&intervals, |(counts, least, greatest), interval| {
            pivots(interval).into_iter().zip(counts).fold((least, greatest), |(low, high), (pivot, count)| {
                count
                    .cast::<usize>()
                    .gt(k)
                    .choose((low, high.min(pivot)), (low.max(pivot + lit::<T::Key>(1)), high))
            })
        })
    };
    let is_open = |intervals: &Acc<(T::Key, T::Key)>| intervals.map(|(low, high)| low.lt(high)).any();
    Scope::hidden("kth").repeat(tabulate(rows.extents().0, |_| (none, all)), is_open, narrow).unzip().0
}
