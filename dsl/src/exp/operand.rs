//! What may stand for an [`Exp`]: literals, scalars, and tuples and arrays of these.

use std::panic::Location;

use accfuse_compiler::ir::Op;

use super::mistake::Mistake;
use super::{Exp, Traced, assemble, lit};
use crate::sealed::Sealed;
use crate::wide::resize;
use crate::{
    BigInt, BigWord, Complex, Elem, Field, FieldParameters, Float, Fp, Integer, Prim, Scalar, Tower,
    TowerParameters, f16,
};

/// What may stand where a `T` is wanted: a literal, an [`Exp`], a [`Scalar`], a tuple or an array of
/// these, or a derived struct in either of its forms.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot stand for an element of type `{T}`",
    note = "no type is converted implicitly: use `cast`"
)]
pub trait IntoExp<T: Elem>: Sealed<Exp<T>> {
    /// The value as a closure sees it.
    #[track_caller]
    fn into_exp(self) -> T::Exp;
}

/// The right operand of an operation on `Exp<T>`: a literal, an [`Exp`] or a [`Scalar`].
///
/// A `u128` stands for a [`BigWord`] and an `i128` for a [`BigInt`]. One that the type cannot hold
/// makes the program `InvalidProgram`. A `u64` stands for the element of a [`Field`] that it is congruent to.
/// A real number stands for a complex one. An `f64` stands for the nearest [`f16`](crate::f16), as in [`lit`].
#[diagnostic::on_unimplemented(
    message = "an `Exp<{T}>` cannot be combined with `{Self}`",
    note = "both operands must have one element type: `cast` converts numbers, and beside a float write `2.0` for `2`",
    note = "an element of the base field goes on the right of an extension, and a real number on the right of a complex one",
    note = "inside a closure, read an element of an array with `at`"
)]
pub trait Rhs<T>: Sealed<(Exp<T>,)> {
    #[doc(hidden)]
    #[track_caller]
    fn into_rhs(self) -> Exp<T>;

    /// Applies an arithmetic operator, with this on its right.
    #[doc(hidden)]
    #[track_caller]
    fn operate(self, op: Op, left: Exp<T>, caller: &'static Location) -> Exp<T>
    where
        Self: Sized,
        T: Prim,
    {
        left.binary_at(op, self.into_rhs(), caller)
    }
}

macro_rules! operands {
    ($($Trait:ident $method:ident $Seal:ty: [$($generics:tt)*] $T:ty, $Operand:ty, |$this:ident| $exp:expr;)*) => {$(
        impl<$($generics)*> crate::sealed::Sealed<$Seal> for $Operand {}

        impl<$($generics)*> crate::$Trait<$T> for $Operand {
            fn $method(self) -> <$T as crate::Elem>::Exp {
                let $this = self;
                $exp
            }
        }
    )*};
}

operands! {
    IntoExp into_exp Exp<T>: [T: Prim] T, Exp<T>, |exp| exp;
    IntoExp into_exp Exp<T>: [T: Elem] T, Scalar<T>, |scalar| scalar.get();
    IntoExp into_exp Exp<T>: [T: Elem] T, &Scalar<T>, |scalar| scalar.get();
    Rhs into_rhs (Exp<T>,): [T: Prim] T, T, |value| Exp::of(value);
    Rhs into_rhs (Exp<T>,): [T: Prim] T, Exp<T>, |exp| exp;
    Rhs into_rhs (Exp<T>,): [T: Prim] T, Scalar<T>, |scalar| scalar.get();
    Rhs into_rhs (Exp<T>,): [T: Prim] T, &Scalar<T>, |scalar| scalar.get();
    Rhs into_rhs (Exp<f16>,): [] f16, f64, |value| lit(value);
    IntoExp into_exp Exp<f16>: [] f16, f16, |value| Exp::of(value);
    IntoExp into_exp Exp<Fp<P>>: [P: FieldParameters] Fp<P>, Fp<P>, |value| Exp::of(value);
    IntoExp into_exp Exp<Tower<T, D>>: [T: TowerParameters<D>, const D: usize] Tower<T, D>, Tower<T, D>, |value| Exp::of(value);
    IntoExp into_exp Exp<Complex<T>>: [T: Float] Complex<T>, Complex<T>, |value| Exp::of(value);
    IntoExp into_exp Exp<Complex<i16>>: [] Complex<i16>, Complex<i16>, |value| Exp::of(value);
}

impl<F: Field> Sealed<(Exp<F>,)> for u64 {}

// Or the compiler would say of `float * 2` that a float is no field.
#[diagnostic::do_not_recommend]
impl<F: Field> Rhs<F> for u64 {
    fn into_rhs(self) -> Exp<F> {
        Exp::of(F::from(self))
    }
}

macro_rules! literals {
    ($kind:ident: $($T:ty)*) => {
        operands!($(IntoExp into_exp Exp<$T>: [] $T, $T, |value| Exp::of(value);)*);
    };
}
crate::elem::for_each_native_number!(literals);
literals!(logical: bool);

macro_rules! wide_literals {
    ($Wide:ident, $Literal:ident) => {
        operands! {
            IntoExp into_exp Exp<$Wide<N>>: [const N: usize] $Wide<N>, $Wide<N>, |value| Exp::of(value);
            Rhs into_rhs (Exp<$Wide<N>>,): [const N: usize] $Wide<N>, $Literal, |value| {
                Exp::of_literal(value, Location::caller())
            };
        }
    };
}
crate::wide::for_each_wide!(wide_literals);

impl<T: Integer> Exp<T> {
    /// A `u128` or an `i128` as another integer, or a mistake if `T` cannot hold it.
    pub(crate) fn of_literal<L: Integer>(literal: L, caller: &'static Location) -> Self {
        match resize(literal) {
            (value, true) => Self::of(value),
            (_, false) => {
                Self::from_term(Mistake::WideLiteral(resize(literal).0, T::MACHINE_TYPE).at(caller))
            }
        }
    }
}

macro_rules! tuple {
    ($($A:ident $X:ident $k:tt)*) => {
        impl<$($A: Elem, $X: IntoExp<$A>),*> Sealed<Exp<($($A,)*)>> for ($($X,)*) {}

        #[allow(clippy::unused_unit)]
        impl<$($A: Elem, $X: IntoExp<$A>),*> IntoExp<($($A,)*)> for ($($X,)*) {
            fn into_exp(self) -> ($($A::Exp,)*) {
                ($(self.$k.into_exp(),)*)
            }
        }
    };
}
crate::for_each_tuple!(tuple);

impl<A: Elem, X: IntoExp<A>, const N: usize> Sealed<Exp<[A; N]>> for [X; N] {}

impl<A: Elem, X: IntoExp<A>, const N: usize> IntoExp<[A; N]> for [X; N] {
    fn into_exp(self) -> [A::Exp; N] {
        // `map` would hide the caller's line.
        let mut terms = Vec::new();
        for entry in self {
            Traced::push_terms(entry.into_exp(), &mut terms);
        }
        assemble(Ok(terms))
    }
}
