//! The totals of a combiner that does arithmetic on `f16`s. They are kept in `f32`, and rounded once.

use std::borrow::Cow;
use std::convert::Infallible;
use std::marker::PhantomData;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

use accfuse_compiler::build::Val;
use accfuse_compiler::float16;
use accfuse_compiler::ir::Type;
use accfuse_runtime::Column;

use super::combiner::Combiner;
use crate::elem::{Columns, Layout, types_of};
use crate::exp::trace::{Closure, Term, record};
use crate::exp::{assemble, terms};
use crate::sealed::Sealed;
use crate::{Acc, Dim, Elem, Result, Traced};

/// `T` with an `f32` for each `f16` in it. Rust has no such type for a user's struct, so this one
/// has no values: it is only the element of arrays within a graph.
#[derive(Clone, Copy)]
pub(super) struct Wide<T>(Infallible, PhantomData<T>);

/// A [`Wide`] in a closure. It holds variables alone, and those do not know their types, so `T`'s
/// own form can carry them as long as nothing computes with it.
#[derive(Clone, Copy)]
pub(super) struct WideExp<T: Elem>(T::Exp);

impl<T: Elem> WideExp<T> {
    /// Widens an element, which is exact.
    #[track_caller]
    pub fn of(x: T::Exp) -> Self {
        converted(x, float16::widen)
    }
}

/// Applies `convert` to each field of a value, and the type that it has in `R`.
#[track_caller]
fn converted<R: Traced>(x: impl Traced, convert: fn(Val, Type) -> Val) -> R {
    assemble(record(Location::caller(), |recorder| {
        let fields = recorder.vals(&terms(x))?.into_iter().zip(types_of::<R::Elem>());
        Ok(fields.map(|(field, ty)| recorder.term(convert(field, ty))).collect())
    }))
}

impl<T: Elem> Combiner<T> {
    /// This combiner on wide totals, or `None` if it does no arithmetic on `f16`s.
    pub fn widened(&self) -> Option<Combiner<Wide<T>>> {
        let Closure { func, reads, sites, .. } = &self.0;
        let func = Arc::new(float16::widened_combiner(func, &types_of::<Wide<T>>())?);
        Some(Combiner(Closure { func, reads: reads.clone(), sites: sites.clone(), nest: None }, PhantomData))
    }
}

impl<T: Elem, D: Dim> Acc<T, D> {
    #[track_caller]
    pub(super) fn to_wide(&self) -> Acc<Wide<T>, D> {
        self.map(WideExp::of).named("widen")
    }

    /// Rounds wide totals to the nearest elements.
    #[track_caller]
    pub(super) fn from_wide(totals: Acc<Wide<T>, D>) -> Self {
        totals.map(|total| converted::<T::Exp>(total, float16::narrow)).named("round")
    }
}

impl<T: Elem> Elem for Wide<T> {
    type Exp = WideExp<T>;
}

impl<T: Elem> Sealed<Term> for WideExp<T> {}

impl<T: Elem> Traced for WideExp<T> {
    type Elem = Wide<T>;

    fn push_terms(traced: Self, terms: &mut Vec<Term>) {
        T::Exp::push_terms(traced.0, terms);
    }

    fn from_terms(next: &mut impl FnMut() -> Term) -> Self {
        Self(T::Exp::from_terms(next))
    }
}

impl<T: Elem> Layout for Wide<T> {
    const COLUMN_COUNT: usize = T::COLUMN_COUNT;

    fn structure() -> String {
        unreachable!("wide totals never leave their graph")
    }

    fn column_types(types: &mut Vec<Type>) {
        T::accumulator_types(types);
    }

    fn accumulator_types(types: &mut Vec<Type>) {
        T::accumulator_types(types);
    }

    fn visit_fields(value: &Self, _: &mut impl FnMut(Type, &[u8])) {
        match value.0 {}
    }

    fn split_columns(_: Cow<'_, [Self]>, _: &mut Columns) -> Result<()> {
        unreachable!("wide totals never leave their graph")
    }

    fn join_columns(_: &[Arc<Column>], _: Range<usize>) -> Result<Vec<Self>> {
        unreachable!("wide totals never leave their graph")
    }
}
