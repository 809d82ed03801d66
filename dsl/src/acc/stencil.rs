//! Stencils: each element from its neighbours at constant offsets.
//!
//! Along each axis a neighbour is at `x = j + offset`, which wraps. It is inside if `x < extent`, on
//! either side, and every read ends in `min(extent - 1)`. So index analysis proves its check, and a
//! schedule can tell the interior of a row, where none of this is needed.

use std::cell::RefCell;
use std::fmt;
use std::panic::Location;

use crate::exp::assemble;
use crate::exp::trace::record;
use crate::{Acc, Axis, Dim1, Elem, Exp, IntoScalar, Scalar, Traced, cond, constant};

/// What a [stencil](Acc::stencil) finds beyond the ends of an axis, here of `a b c`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Edge<T> {
    /// The nearest element: `a a | a b c | c c`.
    Clamp,
    /// The reflection, in which the edge is not repeated: `c b | a b c | b a`.
    Mirror,
    /// The other end: `b c | a b c | a b`.
    Wrap,
    /// This value. Another one needs no new kernel.
    Constant(T),
}

/// The neighbourhood of one element, as the closure of a [stencil](Acc::stencil) sees it.
pub struct Window<T, D = Dim1> {
    source: Acc<T, D>,
    edge: Edge<Scalar<T>>,
    extents: Vec<Exp<usize>>,
    centre: Vec<Exp<usize>>,
    /// The coordinate for an axis and an offset. Equal branches would not be merged later.
    known: RefCell<Vec<(usize, isize, Exp<usize>)>>,
}

impl<T: Elem, D: Axis> Acc<T, D> {
    /// Applies `f` to the neighbourhood of each element. `edge` says what lies outside the array,
    /// at any distance: an axis may be shorter than the stencil.
    ///
    /// ```
    /// use accfuse::{Edge, prelude::*};
    /// let image = Array::from_shape_vec((2, 3), vec![1, 2, 3, 10, 20, 30])?.acc();
    /// let above_and_right = image.stencil(Edge::Clamp, |w| w.at((-1, 0)) + w.at((0, 1)));
    /// assert_eq!(Backend::auto()?.run(above_and_right)?.to_vec()?, [3, 5, 6, 21, 32, 33]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn stencil<R: Traced>(&self, edge: Edge<T>, f: impl FnOnce(&Window<T, D>) -> R) -> Acc<R::Elem, D> {
        let edge = match edge {
            Edge::Clamp => Edge::Clamp,
            Edge::Mirror => Edge::Mirror,
            Edge::Wrap => Edge::Wrap,
            Edge::Constant(value) => Edge::Constant(value.into_scalar()),
        };
        let extents = self.extent_list();
        Acc::from_coordinates("stencil", extents.clone(), |centre| {
            let extents = extents.iter().map(Scalar::get).collect();
            f(&Window { source: self.clone(), edge, extents, centre, known: RefCell::default() })
        })
    }
}

impl<T: Elem, D: Axis> Window<T, D> {
    /// The element at `offset` from the centre: an `isize` for each axis.
    ///
    /// ```
    /// use accfuse::{Edge, prelude::*};
    /// let sums = fill(4, 1).stencil(Edge::Constant(0), |w| (-2..=2).fold(constant(0), |sum, k| sum + w.at(k)));
    /// assert_eq!(Backend::auto()?.run(sums)?.to_vec()?, [3, 4, 4, 3]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn at(&self, offset: D::Offset) -> T::Exp {
        let (mut coordinates, mut is_inside) = (self.centre.clone(), constant(true));
        for (axis, offset) in D::offsets(offset).into_iter().enumerate().filter(|&(_, offset)| offset != 0) {
            coordinates[axis] = self.coordinate(axis, offset);
            is_inside &= (self.centre[axis] + offset as usize).lt(self.extents[axis]);
        }
        let element = self.source.at_coordinates(&coordinates);
        match &self.edge {
            Edge::Constant(value) => is_inside.choose(element, value.get()),
            _ => element,
        }
    }

    /// The index of the centre.
    ///
    /// ```
    /// use accfuse::{Edge, prelude::*};
    /// let pairs_swapped = sequence::<i32>(4).stencil(Edge::Wrap, |w| (w.index() % 2).eq(0).select(w.at(1), w.at(-1)));
    /// assert_eq!(Backend::auto()?.run(pairs_swapped)?.to_vec()?, [1, 0, 3, 2]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    pub fn index(&self) -> <D::Index as Elem>::Exp {
        assemble(Ok(self.centre.iter().map(|coordinate| coordinate.term()).collect()))
    }

    /// Where to read along one axis. What was found inside a branch or a loop is of no use after it.
    #[track_caller]
    fn coordinate(&self, axis: usize, offset: isize) -> Exp<usize> {
        let caller = Location::caller();
        let is_in_scope =
            |x: Exp<usize>| record(caller, |recorder| Ok(recorder.val(&x.term()).is_ok())).unwrap_or(false);
        let mut known = self.known.borrow_mut();
        let found = known.iter().find(|&&(a, o, x)| (a, o) == (axis, offset) && is_in_scope(x));
        if let Some(&(.., coordinate)) = found {
            return coordinate;
        }
        let coordinate = self.edge.resolve(self.centre[axis], offset, self.extents[axis]);
        known.push((axis, offset, coordinate));
        coordinate
    }
}

impl<T> Edge<T> {
    /// The place in an axis of `extent` elements that stands for `centre + offset`.
    #[track_caller]
    fn resolve(&self, centre: Exp<usize>, offset: isize, extent: Exp<usize>) -> Exp<usize> {
        let (x, last) = (centre + offset as usize, extent - 1);
        let inside_or = |outside| x.lt(extent).choose(x, outside);
        let reflected = || {
            let (distance, period) = (if offset < 0 { -x } else { x }, last * 2);
            let phase = distance % period.max(1);
            phase.min(period - phase)
        };
        let place = match (self, offset) {
            (Edge::Constant(_), _) | (Edge::Clamp, 0..) | (Edge::Wrap, -1) => x,
            (Edge::Clamp, _) | (Edge::Wrap, 1) => inside_or(constant(0)),
            (Edge::Wrap, 0..) => cond(x.lt(extent), || x, || x % extent),
            // `!x` is `-1 - x`, the distance from the place before the first.
            (Edge::Wrap, _) => cond(x.lt(extent), || x, || last - !x % extent),
            (Edge::Mirror, -1) => inside_or(constant(1)),
            (Edge::Mirror, 1) => inside_or(last - 1),
            (Edge::Mirror, _) => cond(x.lt(extent), || x, reflected),
        };
        // This is also the whole rule where `x` is left as it is, and at ±1 in a mirrored axis of one element.
        place.min(last)
    }
}

impl<T, D> fmt::Debug for Window<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Window")
            .field("source", &self.source)
            .field("edge", &self.edge)
            .finish_non_exhaustive()
    }
}
