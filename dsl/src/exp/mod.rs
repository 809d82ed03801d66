//! The scalar language: what closures compute with.

mod carryless;
pub(crate) mod choice;
mod control;
mod float;
pub(crate) mod gradient;
mod integer;
pub(crate) mod mistake;
mod modular;
mod number;
mod operand;
mod operators;
pub(crate) mod order;
mod overflow;
mod philox;
pub(crate) mod power;
pub(crate) mod trace;

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

use accfuse_compiler::ir::Op;

pub use control::{cond, fold_range, while_loop};
pub(crate) use control::{count, repeat};
pub use operand::{IntoExp, Rhs};
pub use philox::philox4x32;

use crate::elem::Machine;
use crate::sealed::Sealed;
use crate::{Elem, Num, Prim};
use trace::{Term, Variable};

/// A value of type `T` inside a closure of an array operation.
///
/// The closure runs once, when the graph is built, and what it does to its `Exp`s is recorded.
/// So Rust's `if`, `while` and `==` cannot see their values: use [`select`](Exp::select),
/// [`cond`], [`while_loop`] and methods such as [`eq`](Exp::eq) and [`lt`](Exp::lt).
///
/// The right operand of an operator or method may be an `Exp`, a literal or a [`Scalar`](crate::Scalar).
/// Integer arithmetic wraps, and integer division by zero is a fault. An `Exp` belongs to the
/// closure that made it, unless it is computed from constants alone.
///
/// ```
/// # use accfuse::prelude::*;
/// let xs = Array::from(vec![-2, 7, 30]).acc();
/// let ys = xs.map(|x| x.lt(0).select(-x, 3 * x + 1).min(50));
/// assert_eq!(Backend::auto()?.run(ys)?.to_vec()?, [2, 22, 50]);
/// # Ok::<(), accfuse::Error>(())
/// ```
///
/// What has no meaning does not compile: Rust's `==`, bit operations on floats, a cast to `bool`,
/// or sending an `Exp` to another thread.
///
/// ```compile_fail,E0369
/// accfuse::constant(1u32) == accfuse::constant(2u32);
/// ```
/// ```compile_fail,E0369
/// accfuse::constant(1f32) & accfuse::constant(2f32);
/// ```
/// ```compile_fail,E0277
/// accfuse::constant(1u32).cast::<bool>();
/// ```
/// ```compile_fail,E0277
/// let one = accfuse::constant(1u32);
/// std::thread::spawn(move || _ = one + 1);
/// ```
#[derive(Clone, Copy)]
pub struct Exp<T> {
    form: Form<T>,
    /// The closure that it belongs to is recorded on this thread.
    not_send: PhantomData<*const ()>,
}

#[derive(Clone, Copy)]
enum Form<T> {
    Constant(T),
    Variable(Variable),
}

impl<T: Machine> Exp<T> {
    pub(crate) fn of(value: T) -> Self {
        Self { form: Form::Constant(value), not_send: PhantomData }
    }

    pub(crate) fn as_constant(self) -> Option<T> {
        match self.form {
            Form::Constant(value) => Some(value),
            Form::Variable(_) => None,
        }
    }

    pub(crate) fn term(self) -> Term {
        match self.form {
            Form::Constant(value) => Term::Constant(T::MACHINE_TYPE, bytemuck::bytes_of(&value).into()),
            Form::Variable(variable) => Term::Variable(variable),
        }
    }

    pub(crate) fn from_term(term: Term) -> Self {
        match term {
            Term::Constant(_, bytes) => Self::of(T::read_constant(&bytes)),
            Term::Variable(variable) => Self { form: Form::Variable(variable), not_send: PhantomData },
        }
    }

    #[track_caller]
    pub(crate) fn apply(op: Op, args: &[Term]) -> Self {
        Self::from_term(trace::apply(op, T::MACHINE_TYPE, args, Location::caller()))
    }

    #[track_caller]
    pub(crate) fn unary<R: Prim>(self, op: Op) -> Exp<R> {
        Exp::from_term(T::operate(op, R::MACHINE_TYPE, &[self.term()], Location::caller()))
    }

    #[track_caller]
    pub(crate) fn binary<U: Prim, R: Prim>(self, op: Op, other: Exp<U>) -> Exp<R> {
        self.binary_at(op, other, Location::caller())
    }

    pub(crate) fn binary_at<U: Prim, R: Prim>(
        self,
        op: Op,
        other: Exp<U>,
        caller: &'static Location,
    ) -> Exp<R> {
        Exp::from_term(T::operate(op, R::MACHINE_TYPE, &[self.term(), other.term()], caller))
    }

    /// The same bits as another number of the same size.
    #[track_caller]
    pub(crate) fn reinterpret<U: Machine>(self) -> Exp<U> {
        let changes_kind = T::MACHINE_TYPE.is_float() != U::MACHINE_TYPE.is_float();
        Exp::apply(if changes_kind { Op::Bitcast } else { Op::Cast }, &[self.term()])
    }

    /// The same number as its accumulator, which `W` must be.
    #[track_caller]
    pub(crate) fn widened<W: Machine>(self) -> Exp<W> {
        Exp::from_term(T::widen(self.term(), Location::caller()))
    }

    /// The nearest `N`, whose accumulator this must be.
    #[track_caller]
    pub(crate) fn narrowed<N: Machine>(self) -> Exp<N> {
        Exp::from_term(N::narrow(self.term(), Location::caller()))
    }

    /// A part of a record.
    pub(crate) fn part<P: Machine>(self, k: usize, caller: &'static Location) -> Exp<P> {
        Exp::from_term(trace::apply(Op::Part(k as u8), P::MACHINE_TYPE, &[self.term()], caller))
    }

    /// The record with these parts.
    pub(crate) fn compose<P: Machine, const N: usize>(parts: [Exp<P>; N], caller: &'static Location) -> Self {
        Self::from_term(trace::apply(Op::Compose, T::MACHINE_TYPE, &parts.map(Exp::term), caller))
    }
}

impl<T: fmt::Debug> fmt::Debug for Exp<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.form {
            Form::Constant(value) => write!(f, "Exp({value:?})"),
            Form::Variable(_) => write!(f, "Exp<{}>", std::any::type_name::<T>()),
        }
    }
}

/// What a closure gets and returns: an [`Exp`], a tuple or an array of these, or the struct that
/// [`#[derive(Elem)]`](derive@crate::Elem) generates.
#[diagnostic::on_unimplemented(
    message = "a closure of an array operation cannot return `{Self}`",
    note = "a closure must return an `Exp`, or a tuple, an array or a derived struct of them; wrap a plain value in `constant`"
)]
pub trait Traced: Copy + Sealed<Term> {
    /// The element that it stands for.
    type Elem: Elem<Exp = Self>;
    #[doc(hidden)]
    fn push_terms(traced: Self, terms: &mut Vec<Term>);
    #[doc(hidden)]
    fn from_terms(next: &mut impl FnMut() -> Term) -> Self;
}

pub(crate) fn terms<R: Traced>(traced: R) -> Vec<Term> {
    let mut terms = Vec::new();
    R::push_terms(traced, &mut terms);
    terms
}

/// The value that these terms make up, or one with the mistake in every field.
pub(crate) fn assemble<R: Traced>(terms: Result<Vec<Term>, Term>) -> R {
    match terms.map(Vec::into_iter) {
        Ok(mut terms) => R::from_terms(&mut || terms.next().expect("there is a term for each field")),
        Err(mistake) => R::from_terms(&mut || mistake.clone()),
    }
}

impl<T: Machine> Sealed<Term> for Exp<T> {}

impl<T: Machine> Traced for Exp<T> {
    type Elem = T;

    fn push_terms(traced: Self, terms: &mut Vec<Term>) {
        terms.push(traced.term());
    }

    fn from_terms(next: &mut impl FnMut() -> Term) -> Self {
        Self::from_term(next())
    }
}

macro_rules! tuple {
    ($($A:ident $X:ident $k:tt)*) => {
        impl<$($A: Traced),*> Sealed<Term> for ($($A,)*) {}

        #[allow(unused, clippy::unused_unit)]
        impl<$($A: Traced),*> Traced for ($($A,)*) {
            type Elem = ($($A::Elem,)*);

            fn push_terms(traced: Self, terms: &mut Vec<Term>) {
                $($A::push_terms(traced.$k, terms);)*
            }

            fn from_terms(next: &mut impl FnMut() -> Term) -> Self {
                ($($A::from_terms(next),)*)
            }
        }
    };
}
crate::for_each_tuple!(tuple);

impl<A: Traced, const N: usize> Sealed<Term> for [A; N] {}

impl<A: Traced, const N: usize> Traced for [A; N] {
    type Elem = [A::Elem; N];

    fn push_terms(traced: Self, terms: &mut Vec<Term>) {
        traced.into_iter().for_each(|entry| A::push_terms(entry, terms));
    }

    fn from_terms(next: &mut impl FnMut() -> Term) -> Self {
        std::array::from_fn(|_| A::from_terms(next))
    }
}

/// A host value as a closure sees it. It belongs to no closure and works anywhere.
///
/// It is compiled into the kernel. Pass a value that changes from call to call as a [`Scalar`](crate::Scalar).
///
/// ```
/// # use accfuse::prelude::*;
/// let pairs = tabulate(2, |i| (i, constant(0.5f32)));
/// assert_eq!(Backend::auto()?.run(pairs)?.to_vec()?, [(0, 0.5), (1, 0.5)]);
/// # Ok::<(), accfuse::Error>(())
/// ```
pub fn constant<T: Elem>(value: T) -> T::Exp {
    let mut terms = Vec::new();
    T::visit_fields(&value, &mut |ty, bytes| terms.push(Term::Constant(ty, bytes.into())));
    assemble(Ok(terms))
}

/// A number in code that is generic over its type.
///
/// A float is rounded to nearest. A number that `T` cannot hold, such as 0.5 or 300 for `u8`,
/// makes the program `InvalidProgram`. A field takes whole numbers, and reduces them.
///
/// ```
/// # use accfuse::{Float, prelude::*};
/// fn halve<T: Float>(xs: &Acc<T>) -> Acc<T> {
///     xs.map(|x| x * lit::<T>(0.5))
/// }
/// assert_eq!(Backend::auto()?.run(halve(&fill(1, 3.0f32)))?.to_vec()?, [1.5]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[track_caller]
pub fn lit<T: Num>(value: impl Into<f64>) -> Exp<T> {
    Exp::from_term(T::literal(value.into(), Location::caller()))
}
