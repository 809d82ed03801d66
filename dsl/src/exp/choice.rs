//! Fixed-size arrays of values, indexed by an [`Exp`]. The entries are in registers, so a read is a tree of
//! selects.

use std::array::from_fn;

use super::{Exp, IntoExp, Traced};
use crate::sequence;

/// `entries[index]`. The index must be in range.
pub(crate) fn pick<R: Traced>(index: Exp<usize>, entries: &[R]) -> R {
    let mut level = entries.to_vec();
    for bit in 0..entries.len().next_power_of_two().ilog2() {
        let is_second = (index & 1 << bit).ne(0);
        level = level
            .chunks(2)
            .map(|pair| if let [first, second] = *pair { is_second.choose(second, first) } else { pair[0] })
            .collect();
    }
    level[0]
}

impl Exp<usize> {
    /// The entry of a fixed-size array at this index: `array[self]`. An index out of range is the fault `OutOfBounds`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let points = Array::from(vec![[1, 2, 3], [4, 5, 6]]).acc();
    /// assert_eq!(Backend::auto()?.run(points.imap(|i, point| (i + 1).pick(point)))?.to_vec()?, [2, 6]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias = "index")]
    #[track_caller]
    pub fn pick<R: Traced, const N: usize>(self, array: [R; N]) -> R {
        const { assert!(N > 0, "an array with no entries cannot be indexed") };
        let index = sequence::<usize>(N).at(self);
        // This select carries the fault of a wrong index even if `N` is 1, where the tree has no select.
        index.lt(N).choose(pick(index, &array), array[0])
    }

    /// The array with the entry at this index replaced: `array[self] = value`. It faults as [`pick`](Self::pick) does.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let digits = Array::from(vec![2usize, 0, 2]).acc();
    /// let counts = digits.fold_in_order([0u32; 3], |counts, digit| digit.put(counts, digit.pick(counts) + 1));
    /// assert_eq!(Backend::auto()?.run(counts)?.value()?, [1, 0, 2]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn put<R: Traced, const N: usize>(self, array: [R; N], value: impl IntoExp<R::Elem>) -> [R; N] {
        let (index, value) = (sequence::<usize>(N).at(self), value.into_exp());
        from_fn(|k| index.eq(k).choose(value, array[k]))
    }
}
