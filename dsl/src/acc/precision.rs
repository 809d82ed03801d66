//! Matrix products and transforms of `f16` are computed in `f32`, and rounded once.

use std::marker::PhantomData;

use crate::elem::Machine;
use crate::{Acc, Dim, Exp, Num};

impl<T: Num, D: Dim> Acc<T, D> {
    /// The array in the type that many of its elements are combined in.
    #[track_caller]
    pub(crate) fn widened(&self) -> Acc<T::Accumulator, D> {
        if T::MACHINE_TYPE == T::Accumulator::MACHINE_TYPE {
            return Acc { lazy: self.lazy.clone(), marker: PhantomData };
        }
        self.map(Exp::widened::<T::Accumulator>).named("widen")
    }

    /// Rounds a [`widened`](Self::widened) array back to its own type.
    #[track_caller]
    pub(crate) fn narrowed<U: Num<Accumulator = T>>(self) -> Acc<U, D> {
        if T::MACHINE_TYPE == U::MACHINE_TYPE {
            return Acc { lazy: self.lazy, marker: PhantomData };
        }
        self.map(Exp::narrowed::<U>).named("round")
    }
}
