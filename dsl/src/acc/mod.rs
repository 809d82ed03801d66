//! The array language: lazy arrays, and the operations that work element by element.

mod accumulator;
mod arithmetic;
mod axes;
mod broadcast;
mod combiner;
mod control;
mod cosine;
mod einsum;
mod fft;
pub(crate) mod flatten;
mod fold;
mod functions;
mod gradient;
mod indexed;
mod inverse;
pub(crate) mod lazy;
mod matrix;
pub(crate) mod nest;
mod offset;
mod packing;
mod part;
mod precision;
mod q15;
mod random;
mod rearrange;
mod recurrence;
mod rows;
mod scan;
mod scatter;
pub(crate) mod scope;
mod search;
mod segments;
mod selection;
mod sort;
mod spectra;
mod statistics;
mod stencil;
mod vmap;

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use accfuse_compiler::graph::Lifetime;
use accfuse_compiler::ir::Op;

pub use arithmetic::Operand;
pub use broadcast::Broadcast;
pub use control::{array_cond, array_for, array_scan, array_while};
pub use einsum::{Factors, einsum};
pub use fft::FftOptions;
pub use gradient::{Pullback, custom_vjp, grad, jvp, value_and_grad, vjp};
pub use matrix::Matmul;
pub use offset::{IntoOffset, Offsets};
pub use packing::stack;
pub use part::{Part, Selector};
pub use random::{Random, random, random_normal};
pub use segments::Segments;
pub use stencil::{Edge, Window};
pub use vmap::{Rows, Stackable, vmap};

use crate::elem::{push_words, types_of};
use crate::exp::trace::{Closure, Term, record, trace};
use crate::exp::{assemble, terms};
use crate::lit;
use crate::sealed::Sealed;
use crate::{Dim, Dim0, Dim1, Elem, Exp, Float, Integer, IntoIndex, IntoShape, Prim, Traced};
use lazy::{Lazy, Operation};

/// An array that is described and not yet computed: a node of a graph.
///
/// Operations on it only extend the graph. A [`Backend`](crate::Backend) fuses and runs it, so
/// the arrays in between usually never exist. A clone is the same node, computed once.
///
/// The operators `+ - * / % & | ^`, `-` and `!` work element by element, on arrays of one shape or with a
/// literal or a [`Scalar`] on either side. So do [`eq`](Self::eq), [`lt`](Self::lt) and the other
/// comparisons. All of them stretch an [inserted](Self::insert_axis) axis.
///
/// ```
/// # use accfuse::prelude::*;
/// let x = Array::from(vec![1.0f32, 3.0]).acc();
/// let percentages = 100.0 * &x / x.sum();
/// assert_eq!(Backend::auto()?.run(percentages)?.to_vec()?, [25.0, 75.0]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[must_use = "nothing is computed until a backend runs it"]
pub struct Acc<T, D = Dim1> {
    pub(crate) lazy: Arc<Lazy>,
    marker: PhantomData<fn() -> (T, D)>,
}

/// A lazy array of rank 0: one value, which may differ from call to call.
pub type Scalar<T> = Acc<T, Dim0>;

/// A host value or a [`Scalar`], and inside a closure also an [`Exp`]. It is passed to the kernel at run
/// time, so another value needs no new kernel.
pub trait IntoScalar<T>: Sealed<Scalar<T>> {
    /// The value as a lazy array of rank 0.
    #[track_caller]
    fn into_scalar(self) -> Scalar<T>;
}

impl<T: Elem> Sealed<Scalar<T>> for T {}
impl<T: Elem> Sealed<Scalar<T>> for Scalar<T> {}
impl<T: Elem> Sealed<Scalar<T>> for &Scalar<T> {}

impl<T: Elem> IntoScalar<T> for T {
    fn into_scalar(self) -> Scalar<T> {
        let mut words = Vec::new();
        push_words(&self, &mut words);
        Acc::new("scalar", Operation::Host { words, types: types_of::<T>() }, [])
    }
}

impl<T: Elem> IntoScalar<T> for Scalar<T> {
    fn into_scalar(self) -> Scalar<T> {
        self
    }
}

impl<T: Elem> IntoScalar<T> for &Scalar<T> {
    fn into_scalar(self) -> Scalar<T> {
        self.clone()
    }
}

impl<T: Prim> Sealed<Scalar<T>> for Exp<T> {}

impl<T: Prim> IntoScalar<T> for Exp<T> {
    fn into_scalar(self) -> Scalar<T> {
        tabulate((), |()| self)
    }
}

/// Traces a function of an element of type `T`, and of the coordinates of `rank` axes after it.
#[track_caller]
fn trace_fn<T: Elem, A: Traced, R: Traced>(
    rank: usize,
    f: impl FnOnce(A) -> R,
) -> accfuse_compiler::Result<Closure> {
    trace(Location::caller(), &types_of::<T>(), rank, |args| terms(f(assemble(Ok(args)))))
}

/// An array of this shape, with `f(index)` at each index.
///
/// ```
/// # use accfuse::prelude::*;
/// let table = tabulate((2, 3), |(row, column)| 10 * row + column);
/// assert_eq!(Backend::auto()?.run(table)?.to_vec()?, [0, 1, 2, 10, 11, 12]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn tabulate<S: IntoShape, R: Traced>(
    shape: S,
    f: impl FnOnce(<<S::Dim as Dim>::Index as Elem>::Exp) -> R,
) -> Acc<R::Elem, S::Dim> {
    let operation =
        trace_fn::<(), _, _>(S::Dim::RANK, f).map_or_else(Operation::Invalid, Operation::Tabulate);
    Acc::new("tabulate", operation, shape.into_extents().into_iter().map(|extent| extent.lazy))
}

/// An array of this shape, with `value` everywhere.
///
/// ```
/// # use accfuse::prelude::*;
/// assert_eq!(Backend::auto()?.run(fill(3, 7u8))?.to_vec()?, [7, 7, 7]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn fill<S: IntoShape, T: Elem>(shape: S, value: impl IntoScalar<T>) -> Acc<T, S::Dim> {
    let value = value.into_scalar();
    tabulate(shape, |_| value.get()).named("fill")
}

/// The integers from 0 up, wrapped to `T`.
///
/// ```
/// # use accfuse::prelude::*;
/// assert_eq!(Backend::auto()?.run(sequence::<i32>(4))?.to_vec()?, [0, 1, 2, 3]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn sequence<T: Integer>(len: impl IntoScalar<usize>) -> Acc<T> {
    tabulate(len.into_scalar(), |index| index.cast::<T>()).named("sequence")
}

/// `count` evenly spaced numbers from `start` to `end`, both included. For a count of 1, that is `start`.
///
/// ```
/// use accfuse::{linspace, prelude::*};
/// assert_eq!(Backend::cpu()?.run(linspace(1.0f32, 2.0, 5))?.to_vec()?, [1.0, 1.25, 1.5, 1.75, 2.0]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn linspace<T: Float>(
    start: impl IntoScalar<T>,
    end: impl IntoScalar<T>,
    count: impl IntoScalar<usize>,
) -> Acc<T> {
    let (start, end, count) = (start.into_scalar(), end.into_scalar(), count.into_scalar());
    let number = |j: Exp<usize>| {
        let (first, last, steps) = (start.get().working(), end.get().working(), (count.get() - 1).max(1));
        // Ends whose distance overflows are halved, which is exact, and the results doubled.
        let by_range =
            |usual: f64, huge: f64| (last - first).is_finite().choose(lit::<T::Working>(usual), lit(huge));
        let [start, end] = [first, last].map(|x| x * by_range(1.0, 0.5));
        let between = (start + j.cast::<T::Working>() * ((end - start) / steps.cast::<T::Working>()))
            * by_range(1.0, 2.0);
        j.eq(steps).choose(last, between).narrowed::<T>()
    };
    tabulate(&count, number).named("linspace")
}

impl<T: Elem, D: Dim> Acc<T, D> {
    #[track_caller]
    pub(crate) fn new(
        name: &'static str,
        operation: Operation,
        inputs: impl IntoIterator<Item = Arc<Lazy>>,
    ) -> Self {
        Self::of(Lazy::new(name, Location::caller(), operation, inputs))
    }

    pub(crate) fn of(lazy: Arc<Lazy>) -> Self {
        Self { lazy, marker: PhantomData }
    }

    /// A node that was just made, under the name that plans show for it.
    fn named(mut self, name: &'static str) -> Self {
        Arc::get_mut(&mut self.lazy).expect("nothing shares a new node").name = name;
        self
    }

    /// A node that was just made, with a bit set in `axes` for each axis that the operators are to stretch.
    fn with_inserted(mut self, axes: u8) -> Self {
        Arc::get_mut(&mut self.lazy).expect("nothing shares a new node").inserted = axes;
        self
    }

    /// A bit for each axis that the operators stretch.
    fn inserted(&self) -> u8 {
        self.lazy.inserted & ((1 << D::RANK) - 1)
    }

    #[track_caller]
    fn derive<U: Elem, E: Dim>(&self, name: &'static str, operation: Operation) -> Acc<U, E> {
        Acc::new(name, operation, [self.lazy.clone()])
    }

    #[track_caller]
    pub(crate) fn extent(&self, axis: usize) -> Scalar<usize> {
        self.derive("extents", Operation::Extent(axis))
    }

    /// The number of elements, at any rank.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// assert_eq!(Backend::auto()?.run(fill((2, 3), 0u8).len())?.value()?, 6);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn len(&self) -> Scalar<usize> {
        self.derive("len", Operation::Count(D::RANK))
    }

    /// The element at `index`, inside a closure. It has a `usize` or a `u32` for each axis. An index out of
    /// range is the fault `OutOfBounds`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let offsets = Array::from(vec![0, 2, 2, 7]).acc();
    /// let sizes = tabulate(offsets.len() - 1, |i| offsets.at(i + 1) - offsets.at(i));
    /// assert_eq!(Backend::auto()?.run(sizes)?.to_vec()?, [2, 0, 5]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn at(&self, index: impl IntoIndex<D>) -> T::Exp {
        self.read_for(Location::caller(), &index.into_coordinates())
    }

    /// The element at these coordinates. A fault blames `caller`.
    fn read_for(&self, caller: &'static Location, coords: &[Term]) -> T::Exp {
        assemble(record(caller, |recorder| {
            let (coords, site) = (recorder.vals(coords)?, recorder.site());
            let read = |(column, ty)| {
                let op = Op::Read { slot: recorder.slot(&self.lazy, column), site };
                recorder.term(recorder.builder.op(op, ty, &coords))
            };
            Ok(types_of::<T>().into_iter().enumerate().map(read).collect())
        }))
    }

    /// Applies `f` to each element.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let squares = sequence::<i32>(4).map(|x| x * x);
    /// assert_eq!(Backend::auto()?.run(squares)?.to_vec()?, [0, 1, 4, 9]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn map<R: Traced>(&self, f: impl FnOnce(T::Exp) -> R) -> Acc<R::Elem, D> {
        self.derive("map", trace_fn::<T, _, _>(0, f).map_or_else(Operation::Invalid, Operation::Map))
    }

    /// Pairs the elements of two arrays of one shape. Nothing is copied. An [inserted](Self::insert_axis)
    /// axis is stretched.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let pairs = sequence::<u8>(2).zip(&fill(2, true));
    /// assert_eq!(Backend::auto()?.run(pairs)?.to_vec()?, [(0, true), (1, true)]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn zip<U: Elem>(&self, other: &Acc<U, D>) -> Acc<(T, U), D> {
        Acc::new("zip", Operation::Zip, [self.stretched_to(other).lazy, other.stretched_to(self).lazy])
    }

    /// Applies `f` to the elements of two arrays. Unequal shapes are a `ShapeMismatch`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (x, y) = (Array::from(vec![1, 5]).acc(), Array::from(vec![4, 2]).acc());
    /// assert_eq!(Backend::auto()?.run(x.zip_with(&y, |x, y| x.max(y)))?.to_vec()?, [4, 5]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn zip_with<U: Elem, R: Traced>(
        &self,
        other: &Acc<U, D>,
        f: impl FnOnce(T::Exp, U::Exp) -> R,
    ) -> Acc<R::Elem, D> {
        self.zip(other).map(|(a, b)| f(a, b)).named("zip_with")
    }

    /// Applies `f` to the elements of three arrays of one shape.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let keep = Array::from(vec![true, false]).acc();
    /// let merged = keep.zip_with3(&fill(2, 1), &fill(2, 9), |keep, a, b| keep.select(a, b));
    /// assert_eq!(Backend::auto()?.run(merged)?.to_vec()?, [1, 9]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn zip_with3<U: Elem, V: Elem, R: Traced>(
        &self,
        second: &Acc<U, D>,
        third: &Acc<V, D>,
        f: impl FnOnce(T::Exp, U::Exp, V::Exp) -> R,
    ) -> Acc<R::Elem, D> {
        self.zip(second).zip(third).map(|((a, b), c)| f(a, b, c)).named("zip_with3")
    }

    /// The same elements in the same order, in another shape. Nothing is copied. A shape with
    /// another number of elements is a `ShapeMismatch`.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let row_sums = sequence::<i32>(6).reshape((2, 3)).sum();
    /// assert_eq!(Backend::auto()?.run(row_sums)?.to_vec()?, [3, 12]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn reshape<S: IntoShape>(&self, shape: S) -> Acc<T, S::Dim> {
        self.with_extents(shape.into_extents())
    }

    /// All elements as one vector. Nothing is copied.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// assert_eq!(Backend::auto()?.run(fill((2, 3), 0u8).flatten())?.shape(), 6);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn flatten(&self) -> Acc<T> {
        self.reshape(self.len())
    }

    /// The same array, stored in memory before anything reads it. It is the one way to stop fusion.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let twice = Backend::auto()?.run1(|x: Acc<f32>| (x * 2.0).compute().sum())?;
    /// assert_eq!(twice.plan().kernel_count(), 2);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn compute(&self) -> Self {
        self.derive("compute", Operation::Compute(Lifetime::Call))
    }

    /// [`compute`](Self::compute), and kept for the next call if it depends on scalars from the host alone.
    #[track_caller]
    fn table(&self) -> Self {
        self.derive("compute", Operation::Compute(Lifetime::Program))
    }
}

impl<A: Elem, B: Elem, D: Dim> Acc<(A, B), D> {
    /// The arrays of the first and of the second fields. Nothing is copied.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (quotients, remainders) = sequence::<u32>(4).map(|x| x.quot_rem(3)).unzip();
    /// let (quotients, remainders) = Backend::auto()?.run((quotients, remainders))?;
    /// assert_eq!((quotients.to_vec()?, remainders.to_vec()?), (vec![0, 0, 0, 1], vec![0, 1, 2, 0]));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn unzip(&self) -> (Acc<A, D>, Acc<B, D>) {
        let (middle, end) = (A::COLUMN_COUNT, A::COLUMN_COUNT + B::COLUMN_COUNT);
        (
            self.derive("unzip", Operation::Project(0..middle)),
            self.derive("unzip", Operation::Project(middle..end)),
        )
    }
}

impl<T: Elem> Scalar<T> {
    /// The value, inside a closure.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from(vec![1, 5, 3]).acc();
    /// let greatest = x.maximum();
    /// assert_eq!(Backend::auto()?.run(x.map(|x| greatest.get() - x))?.to_vec()?, [4, 0, 2]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn get(&self) -> T::Exp {
        self.read_for(Location::caller(), &[])
    }
}

impl<T, D> Clone for Acc<T, D> {
    fn clone(&self) -> Self {
        Self { lazy: self.lazy.clone(), marker: PhantomData }
    }
}

/// Shows the last operation only. [`Compiled::plan`](crate::Compiled::plan) shows a whole program.
impl<T, D> fmt::Debug for Acc<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Acc<{}>({} at {})", std::any::type_name::<T>(), self.lazy.name, self.lazy.location)
    }
}
