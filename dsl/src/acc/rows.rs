//! What operations along the last axis share, whatever the rank.

use std::panic::Location;

use accfuse_compiler::graph::Rule;

use super::lazy::Operation;
use crate::elem::types_of;
use crate::exp::trace::trace;
use crate::exp::{assemble, terms};
use crate::{Acc, Axis, Dim, Dim2, Elem, ErrorKind, Exp, Scalar, Traced};

/// Something that an array operation asks of its arguments.
pub(crate) struct Condition {
    pub kind: ErrorKind,
    /// The message of the error, with a `{}` for each number.
    pub message: &'static str,
}

impl<T: Elem, D: Dim> Acc<T, D> {
    /// The same array, in a program that fails unless `holds`. The message shows `values`.
    #[track_caller]
    pub(crate) fn require(
        &self,
        condition: &Condition,
        holds: &Scalar<bool>,
        values: &[&Scalar<usize>],
    ) -> Self {
        self.require_that(condition.kind, condition.message, holds, values)
    }

    /// [`require`](Self::require) with a message that is built during tracing.
    #[track_caller]
    pub(crate) fn require_that(
        &self,
        kind: ErrorKind,
        message: &str,
        holds: &Scalar<bool>,
        values: &[&Scalar<usize>],
    ) -> Self {
        let flag = holds.map(|holds| holds.cast::<usize>());
        let inputs = [&self.lazy, &flag.lazy].into_iter().chain(values.iter().map(|value| &value.lazy));
        Acc::new("require", Operation::Require(Rule::Holds(kind, message.into())), inputs.cloned())
    }

    /// The same elements with these extents.
    #[track_caller]
    pub(crate) fn with_extents<E: Dim>(&self, extents: Vec<Scalar<usize>>) -> Acc<T, E> {
        Acc::new(
            "reshape",
            Operation::Reshape,
            [self.lazy.clone()].into_iter().chain(extents.into_iter().map(|extent| extent.lazy)),
        )
    }

    /// The extent of each axis.
    #[track_caller]
    pub(crate) fn extent_list(&self) -> Vec<Scalar<usize>> {
        let mut extents = Vec::new();
        for axis in 0..D::RANK {
            extents.push(self.extent(axis));
        }
        extents
    }

    /// The same elements in the shape of `model`.
    #[track_caller]
    pub(crate) fn reshape_like<U: Elem, E: Dim>(&self, model: &Acc<U, E>) -> Acc<T, E> {
        self.with_extents(model.extent_list())
    }
}

impl<T: Elem, D: Axis> Acc<T, D> {
    /// The extent of the last axis.
    #[track_caller]
    pub(crate) fn row_len(&self) -> Scalar<usize> {
        self.extent(D::RANK - 1)
    }

    /// The array as a matrix, with all axes but the last merged into one.
    #[track_caller]
    pub(crate) fn rows(&self) -> Acc<T, Dim2> {
        self.with_extents(vec![self.derive("len", Operation::Count(D::RANK - 1)), self.row_len()])
    }

    /// Rows of `len` elements. `f` takes a place in a new row, and a function that reads the old one.
    #[track_caller]
    pub(super) fn remake_rows<R: Traced>(
        &self,
        name: &'static str,
        len: Scalar<usize>,
        f: impl FnOnce(Exp<usize>, &dyn Fn(Exp<usize>) -> T::Exp) -> R,
    ) -> Acc<R::Elem, D> {
        let mut extents = self.extent_list();
        extents[D::RANK - 1] = len;
        Acc::from_coordinates(name, extents, |coordinates| {
            let (&column, row) = coordinates.split_last().expect("it has an axis");
            f(column, &|column| self.at_coordinates(&[row, &[column]].concat()))
        })
    }

    /// Applies `f` to each element and its place in its row.
    #[track_caller]
    pub(crate) fn map_by_column<R: Traced>(
        &self,
        f: impl FnOnce(T::Exp, Exp<usize>) -> R,
    ) -> Acc<R::Elem, D> {
        let closure = trace(Location::caller(), &types_of::<T>(), D::RANK, |mut args| {
            let column = args.split_off(args.len() - 1);
            args.truncate(T::COLUMN_COUNT);
            terms(f(assemble(Ok(args)), assemble(Ok(column))))
        });
        self.derive("map", closure.map_or_else(Operation::Invalid, Operation::Map))
    }
}

impl Scalar<usize> {
    /// The same number, which the host computes before any kernel needs it.
    #[track_caller]
    pub(super) fn on_host(&self) -> Self {
        Acc::<()>::from_coordinates("extents", vec![self.clone()], |_| ()).extent(0)
    }
}
