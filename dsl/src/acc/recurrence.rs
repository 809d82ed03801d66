//! Folds and scans that take a state of any type through each row, in order.

use std::panic::Location;

use super::broadcast::ScalarOrArray;
use super::lazy::Operation;
use super::trace_fn;
use crate::elem::Layout;
use crate::exp::terms;
use crate::exp::trace::trace;
use crate::{Acc, Axis, Broadcast, Elem, Traced};

impl<T: Elem, D: Axis> Acc<T, D> {
    /// Carries a state through the elements of each row, in order, as Rust's `Iterator::scan` does. `step`
    /// gives the next state and a result. `init` is the first state: one value, or an array with one for each
    /// row.
    ///
    /// The rows run in parallel, in SIMD lanes and on threads. Use [`along`](Self::along) for another axis,
    /// and [`reverse`](Self::reverse) before and after to go backwards.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let samples = Array::from(vec![8.0f32, 0.0, 0.0, 4.0]).acc();
    /// let smoothed = samples.scan_in_order(0.0f32, |mean, x| (0.5 * (mean + x), mean));
    /// assert_eq!(Backend::auto()?.run(smoothed)?.to_vec()?, [0.0, 4.0, 2.0, 1.0]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias("scan", "mapAccumL", "lfilter"))]
    #[track_caller]
    pub fn scan_in_order<S: Elem, R: Traced>(
        &self,
        init: impl Broadcast<S, D::Smaller>,
        step: impl FnOnce(S::Exp, T::Exp) -> (S::Exp, R),
    ) -> Acc<R::Elem, D> {
        self.recurrence("scan_in_order", init, step).1
    }

    /// Carries a state through the elements of each row, in order, and gives the last state. `init` is one
    /// value, or an array with one for each row. Unlike in [`fold`](Self::fold), the state may have another
    /// type than the elements, and floats are always combined from left to right.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let digits = Array::from_shape_vec((2, 3), vec![4u8, 0, 7, 0, 1, 2])?.acc();
    /// let numbers = digits.fold_in_order(0u32, |number, digit| 10 * number + digit.cast::<u32>());
    /// assert_eq!(Backend::auto()?.run(numbers)?.to_vec()?, [407, 12]);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn fold_in_order<S: Elem>(
        &self,
        init: impl Broadcast<S, D::Smaller>,
        step: impl FnOnce(S::Exp, T::Exp) -> S::Exp,
    ) -> Acc<S, D::Smaller> {
        self.recurrence("fold_in_order", init, |state, x| (step(state, x), ())).0
    }

    /// [`scan_in_order`](Self::scan_in_order) that also gives the last state of each row, before the results.
    /// So the next block of a stream can continue from there.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let (totals, before) = sequence::<i32>(4).reshape((2, 2)).scan_with_state(Array::from(vec![10, 20]).acc(), |sum, x| (sum + x, sum));
    /// let (totals, before) = Backend::auto()?.run((totals, before))?;
    /// assert_eq!((totals.to_vec()?, before.to_vec()?), (vec![11, 25], vec![10, 10, 20, 22]));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn scan_with_state<S: Elem, R: Traced>(
        &self,
        init: impl Broadcast<S, D::Smaller>,
        step: impl FnOnce(S::Exp, T::Exp) -> (S::Exp, R),
    ) -> (Acc<S, D::Smaller>, Acc<R::Elem, D>) {
        self.recurrence("scan_with_state", init, step)
    }

    #[track_caller]
    fn recurrence<S: Elem, R: Traced>(
        &self,
        name: &'static str,
        init: impl Broadcast<S, D::Smaller>,
        step: impl FnOnce(S::Exp, T::Exp) -> (S::Exp, R),
    ) -> (Acc<S, D::Smaller>, Acc<R::Elem, D>) {
        let (caller, rank) = (Location::caller(), D::RANK - 1);
        let init = match init.into_scalar_or_array() {
            ScalarOrArray::Scalar(state) => trace(caller, &[], 0, |_| terms(state.get())),
            ScalarOrArray::Array(states) => {
                let rows = Acc::<(), D::Smaller>::from_coordinates(
                    name,
                    self.extent_list()[..rank].to_vec(),
                    |_| (),
                );
                let states = rows.zip(&states).unzip().1;
                trace(caller, &[], rank, |row| terms(states.read_for(caller, &row)))
            }
        };
        let step = trace_fn::<(S, T), _, _>(0, |(state, x)| {
            let (next, result) = step(state, x);
            (result, next)
        });
        let operation = step.and_then(|step| Ok(Operation::Recurrence { step, init: init? }));
        let (both, results) = (
            self.derive::<(), D>(name, operation.unwrap_or_else(Operation::Invalid)),
            <R::Elem>::COLUMN_COUNT,
        );
        (both.derive(name, Operation::States(results)), both.derive(name, Operation::Project(0..results)))
    }
}
