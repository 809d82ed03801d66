//! The axes that a kernel runs over.
//!
//! The *parallel* axes come first. Together they number its rows, and the *inner* ones number its
//! columns. A fold or a scan runs along the inner axes, and in a map they are parallel too.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::Kernel;
use crate::build::Val;
use crate::ir::Op;

/// The most axes of a kernel: a reshape may split the last axis of an array of the greatest rank.
pub const MOST_AXES: usize = 12;

/// The iteration space of a kernel.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Axes {
    /// The argument that is the extent of each.
    pub extents: SmallVec<[usize; 4]>,
    /// How many are parallel.
    pub parallel: usize,
    /// How many of the last parallel axes come after the inner axes in the order of the positions, as in a
    /// scan down the columns of a matrix. Only a recurrence has any, or a scan on a CPU.
    pub minor: usize,
}

/// A set of axes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct AxisSet(u16);

impl Default for Axes {
    /// Rows and columns.
    fn default() -> Self {
        Self { extents: smallvec![Kernel::ROWS, Kernel::COLUMNS], parallel: 1, minor: 0 }
    }
}

impl Axes {
    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.extents.len()
    }

    /// The inner axes. There is at least one.
    pub fn inner(&self) -> Range<usize> {
        self.parallel..self.rank()
    }

    /// The axes that a coordinate operation counts through in row-major order, from the slowest to the
    /// fastest. There are none for any other operation.
    pub fn of(&self, op: Op) -> SmallVec<[usize; 4]> {
        let major = self.major();
        match op {
            Op::Coord(axis) => smallvec![axis.into()],
            Op::Row => (0..self.parallel).collect(),
            Op::Column => self.inner().collect(),
            Op::Position => (0..major).chain(self.inner()).chain(major..self.parallel).collect(),
            _ => SmallVec::new(),
        }
    }

    /// How many axes come before the inner ones in the order of the positions.
    pub fn major(&self) -> usize {
        self.parallel - self.minor
    }

    /// The axes that number the rows or the columns, whichever has `axis`.
    pub fn group_of(&self, axis: usize) -> Range<usize> {
        if axis < self.parallel { 0..self.parallel } else { self.inner() }
    }

    /// The coordinate along an axis, by division. `extent` gives the value of an argument.
    pub fn coordinate<'b>(
        &self,
        axis: usize,
        [row, column]: [Val<'b>; 2],
        extent: impl Fn(usize) -> Val<'b>,
    ) -> Val<'b> {
        let (group, index) = (self.group_of(axis), if axis < self.parallel { row } else { column });
        let quotient =
            (axis + 1..group.end).rev().fold(index, |index, later| index / extent(self.extents[later]));
        if axis == group.start { quotient } else { quotient % extent(self.extents[axis]) }
    }
}

impl Kernel {
    /// What becomes of the elements along an axis, in a word.
    pub fn kind_of(&self, axis: usize) -> &'static str {
        match self.scan {
            _ if axis < self.axes.parallel || self.folds.is_empty() => "parallel",
            _ if self.is_recurrence() => "sequential",
            Some(_) => "scanned",
            None => "reduced",
        }
    }
}

impl AxisSet {
    /// Whether it has this axis.
    pub fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    /// Whether it has none.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Its axes, in order.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..MOST_AXES).filter(move |&axis| self.has(axis))
    }
}

impl FromIterator<usize> for AxisSet {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        Self(axes.into_iter().fold(0, |set, axis| set | 1 << axis))
    }
}

impl std::ops::BitOr for AxisSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
