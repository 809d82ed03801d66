//! Stencils: each element from its neighbours.
//!
//! Along each axis a neighbour is at `x = j + offset`, which wraps. It is inside if `x < extent`, on
//! either side, and every read ends in `min(extent - 1)`. So index analysis proves its check, and a
//! schedule can tell the interior of a row, where none of this is needed.

use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::panic::Location;

use super::offset::Offset;
use crate::exp::trace::record;
use crate::exp::{assemble, terms};
use crate::{Acc, Axis, Dim1, Elem, Exp, IntoScalar, Offsets, Scalar, Traced, cond, constant};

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
    /// A fixed boundary: an element whose window would reach beyond the ends keeps its value. The stencil
    /// must give the type that it takes, and its offsets must be constants.
    Keep,
}

/// The neighbourhood of one element, as the closure of a [stencil](Acc::stencil) sees it.
pub struct Window<T, D = Dim1> {
    source: Acc<T, D>,
    edge: Edge<Scalar<T>>,
    extents: Vec<Exp<usize>>,
    centre: Vec<Exp<usize>>,
    /// The coordinates computed so far, by axis and offset. They are cached because CSE does not merge equal
    /// branches.
    known: RefCell<Vec<(usize, isize, Exp<usize>)>>,
    has_traced_offset: Cell<bool>,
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
            Edge::Keep => Edge::Keep,
            Edge::Constant(value) => Edge::Constant(value.into_scalar()),
        };
        let (extents, keeps, mut has_traced_offset) = (self.extent_list(), matches!(edge, Edge::Keep), false);
        if keeps && TypeId::of::<R::Elem>() != TypeId::of::<T>() {
            return self.refused(
                "stencil",
                "a stencil with `Edge::Keep` must give the type of element that it takes".into(),
            );
        }
        let results = Acc::from_coordinates("stencil", extents.clone(), |centre| {
            let extents = extents.iter().map(|extent| extent.get()).collect();
            let window = Window {
                source: self.clone(),
                edge,
                extents,
                centre,
                known: RefCell::default(),
                has_traced_offset: false.into(),
            };
            let result = f(&window);
            has_traced_offset = window.has_traced_offset.get();
            if keeps {
                window.is_interior().choose(result, assemble(Ok(terms(self.at_coordinates(&window.centre)))))
            } else {
                result
            }
        });
        match keeps && has_traced_offset {
            true => self.refused(
                "stencil",
                "a stencil with `Edge::Keep` needs constant offsets, to know where its boundary is".into(),
            ),
            false => results,
        }
    }
}

impl<T: Elem, D: Axis> Window<T, D> {
    /// The element at `offset` from the centre, which has a constant or an [`Exp`] for each axis.
    ///
    /// ```
    /// use accfuse::{Edge, prelude::*};
    /// let sums = fill(4, 1).stencil(Edge::Constant(0), |w| (-2..=2).fold(constant(0), |sum, k| sum + w.at(k)));
    /// assert_eq!(Backend::auto()?.run(sums)?.to_vec()?, [3, 4, 4, 3]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn at(&self, offset: impl Offsets<D>) -> T::Exp {
        let (mut coordinates, mut is_inside) = (self.centre.clone(), constant(true));
        for (axis, offset) in offset.into_offsets().into_iter().enumerate() {
            let (centre, extent) = (self.centre[axis], self.extents[axis]);
            let (coordinate, x) = match offset {
                Offset::Constant(0) => continue,
                Offset::Constant(offset) => (self.coordinate(axis, offset), centre + offset as usize),
                Offset::Traced(offset) => {
                    self.has_traced_offset.set(true);
                    let x = centre + offset.cast::<usize>();
                    (self.edge.resolve_traced(x, offset.lt(0), extent), x)
                }
            };
            coordinates[axis] = coordinate;
            is_inside &= x.lt(extent);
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

    /// Whether all the offsets so far stay within the array.
    fn is_interior(&self) -> Exp<bool> {
        let known = self.known.borrow();
        (0..D::RANK).fold(constant(true), |is_inside, axis| {
            let offsets = || known.iter().filter(|known| known.0 == axis).map(|known| known.1);
            let ends = [offsets().min().filter(|&least| least < 0), offsets().max().filter(|&most| most > 0)];
            ends.into_iter().flatten().fold(is_inside, |all, offset| {
                all & (self.centre[axis] + offset as usize).lt(self.extents[axis])
            })
        })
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
        let reflected = || reflection(if offset < 0 { -x } else { x }, last);
        let place = match (self, offset) {
            (Edge::Constant(_) | Edge::Keep, _) => return x.kept_within(last),
            (Edge::Clamp, 0..) | (Edge::Wrap, -1) => x,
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

    /// [`resolve`](Self::resolve) for `x`, the sum of the centre and an offset that is known only at run
    /// time.
    #[track_caller]
    fn resolve_traced(&self, x: Exp<usize>, is_negative: Exp<bool>, extent: Exp<usize>) -> Exp<usize> {
        let last = extent - 1;
        let place = match self {
            Edge::Constant(_) | Edge::Keep => return x.kept_within(last),
            Edge::Clamp => x.lt(extent).choose(x, is_negative.choose(constant(0), last)),
            Edge::Wrap => cond(x.lt(extent), || x, || is_negative.choose(last - !x % extent, x % extent)),
            Edge::Mirror => cond(x.lt(extent), || x, || reflection(is_negative.choose(-x, x), last)),
        };
        place.min(last)
    }
}

/// The place that is reached by going so far from 0, and turning at 0 and at `last`.
#[track_caller]
fn reflection(distance: Exp<usize>, last: Exp<usize>) -> Exp<usize> {
    let period = last * 2;
    let phase = distance % period.max(1);
    phase.min(period - phase)
}

impl<T, D> fmt::Debug for Window<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Window")
            .field("source", &self.source)
            .field("edge", &self.edge)
            .finish_non_exhaustive()
    }
}
