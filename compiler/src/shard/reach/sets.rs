//! Sets of integers as a few disjoint intervals. One interval would not do: a stencil that wraps round reads
//! both ends of its array, and nothing in between.

use smallvec::SmallVec;

/// The least and the greatest number of each interval, in ascending order.
pub(super) type Set = SmallVec<[(i128, i128); 2]>;

/// The union of some intervals, cut to the indices of an axis.
pub(super) fn within<'s>(intervals: impl Iterator<Item = &'s (i128, i128)>, extent: u64) -> Set {
    merged(intervals.map(|&(least, greatest)| (least, greatest.min(i128::from(extent) - 1))), usize::MAX)
}

/// The start and the length of the shortest range that holds a set.
pub(super) fn hull(set: &Set) -> [u64; 2] {
    set.first()
        .zip(set.last())
        .map_or([0; 2], |(first, last)| [first.0 as u64, (last.1 + 1 - first.0) as u64])
}

/// The same, if the range may wrap from the end of the axis to its start.
pub(super) fn cyclic_hull(set: &Set, extent: u64) -> [u64; 2] {
    let wrapping = set.windows(2).map(|pair| [pair[1].0 as u64, extent - (pair[1].0 - pair[0].1 - 1) as u64]);
    std::iter::once(hull(set)).chain(wrapping).min_by_key(|range| range[1]).expect("there is one")
}

/// The union of some intervals. The narrowest gaps are filled until at most `most` intervals are left.
pub(super) fn merged(intervals: impl IntoIterator<Item = (i128, i128)>, most: usize) -> Set {
    let mut set = Set::from_iter(intervals.into_iter().filter(|interval| interval.0 <= interval.1));
    set.sort_unstable();
    set.dedup_by(|next, last| {
        let touches = next.0 <= last.1 + 1;
        last.1 = if touches { last.1.max(next.1) } else { last.1 };
        touches
    });
    while set.len() > most {
        let k = (1..set.len()).min_by_key(|&k| set[k].0 - set[k - 1].1).expect("there is a gap");
        set[k - 1].1 = set.remove(k).1;
    }
    set
}
