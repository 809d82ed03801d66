//! Rust's operators, comparisons and casts on whole arrays.

use std::ops::*;
use std::panic::Location;

use accfuse_compiler::ir::Op;

use super::{Acc, Scalar};
use crate::sealed::Sealed;
use crate::{
    Axis, BigInt, BigWord, Bits, CastFrom, Complex, Dim, Dim0, Exp, Field, Float, Integer, IntoExp, Num,
    Ordered, Prim, Rhs, f16,
};

/// The right side of an operator or a comparison on `Acc<T, D>`.
///
/// It is a literal, a [`Scalar`], or an array that has the same shape once [inserted](Acc::insert_axis) axes
/// are stretched. On the right of a `Scalar` it may be an array of any shape, and inside a closure an
/// [`Exp`]. Beside complex numbers, each of these may be real.
///
/// A literal is compiled into the kernel, as one in a closure is.
#[diagnostic::on_unimplemented(
    message = "an `Acc<{T}, {D}>` cannot be combined with `{Self}`",
    note = "both sides must have one element type: `cast` converts numbers, and beside a float write `2.0` for `2`",
    note = "to multiply an extension by its base field, use `scale` in `zip_with` or `map`; a real array goes on the right of a complex one",
    note = "both arrays must have one rank, unless one is a `Scalar`: `insert_axis(axis)` adds the axis that is missing, and the operators stretch it",
    note = "a fold removes the last axis, so for a matrix write `&x - x.maximum().insert_axis(1)`"
)]
pub trait Operand<T, D>: Sealed<[Acc<T, D>; 2]> {
    /// The rank of the result.
    type Dim: Dim;
    /// One of its elements, as a closure sees it.
    #[doc(hidden)]
    type Right: Rhs<T>;
    #[doc(hidden)]
    #[track_caller]
    fn combine_with<R: Prim>(
        self,
        left: &Acc<T, D>,
        f: impl FnOnce(Exp<T>, Self::Right) -> Exp<R>,
    ) -> Acc<R, Self::Dim>;
}

macro_rules! operands {
    ($([$($generics:tt)*] Acc<$T:ty, $D:ty>, $Operand:ty => $Right:ty, $Dim:ty, |$left:ident, $right:ident, $f:ident| $combined:expr;)*) => {$(
        impl<$($generics)*> Sealed<[Acc<$T, $D>; 2]> for $Operand {}

        impl<$($generics)*> Operand<$T, $D> for $Operand {
            type Dim = $Dim;
            type Right = Exp<$Right>;

            fn combine_with<R: Prim>(self, $left: &Acc<$T, $D>, $f: impl FnOnce(Exp<$T>, Exp<$Right>) -> Exp<R>) -> Acc<R, $Dim> {
                let $right = &self;
                $combined
            }
        }
    )*};
}

/// The operands whose elements are `T`s, beside an array of `$Left`s.
macro_rules! arrays {
    ($Bound:ident, $Left:ty) => {
        operands! {
            [T: $Bound, D: Dim] Acc<$Left, D>, Exp<T> => T, D, |left, right, f| left.map(|x| f(x, *right));
            [T: $Bound, D: Dim] Acc<$Left, D>, Acc<T, D> => T, D, |left, right, f| left.zip_with(right, f);
            [T: $Bound, D: Dim] Acc<$Left, D>, &Acc<T, D> => T, D, |left, right, f| left.zip_with(right, f);
            [T: $Bound, D: Axis] Acc<$Left, D>, Scalar<T> => T, D, |left, right, f| left.map(|x| f(x, right.get()));
            [T: $Bound, D: Axis] Acc<$Left, D>, &Scalar<T> => T, D, |left, right, f| left.map(|x| f(x, right.get()));
            [T: $Bound, D: Axis] Acc<$Left, Dim0>, Acc<T, D> => T, D, |left, right, f| right.map(|x| f(left.get(), x));
            [T: $Bound, D: Axis] Acc<$Left, Dim0>, &Acc<T, D> => T, D, |left, right, f| right.map(|x| f(left.get(), x));
        }
    };
}
arrays!(Prim, T);
arrays!(Float, Complex<T>);

operands! {
    [T: Prim, D: Dim] Acc<T, D>, T => T, D, |left, right, f| left.map(|x| f(x, Exp::of(*right)));
    [D: Dim] Acc<Complex<f32>, D>, f32 => f32, D, |left, right, f| left.map(|x| f(x, Exp::of(*right)));
    [D: Dim] Acc<Complex<f64>, D>, f64 => f64, D, |left, right, f| left.map(|x| f(x, Exp::of(*right)));
    [D: Dim] Acc<f16, D>, f64 => f16, D, |left, right, f| {
        let right = Rhs::<f16>::into_rhs(*right);
        left.map(|x| f(x, right))
    };
}

macro_rules! binary {
    ($($Trait:ident $method:ident $Assign:ident $assign:ident: $Bound:ident, $op:ident;)*) => {$(
        binary!(@on Acc<T, D>, $Trait $method $Bound $op);
        binary!(@on &Acc<T, D>, $Trait $method $Bound $op);

        impl<T: $Bound, D: Dim, R: Operand<T, D, Dim = D>> $Assign<R> for Acc<T, D> {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                *self = (&*self).$method(other);
            }
        }
    )*};
    (@on $Left:ty, $Trait:ident $method:ident $Bound:ident $op:ident) => {
        impl<T: $Bound, D: Dim, R: Operand<T, D>> $Trait<R> for $Left {
            type Output = Acc<T, R::Dim>;

            #[track_caller]
            fn $method(self, other: R) -> Self::Output {
                // A closure cannot pass its caller's line on by itself.
                let caller = Location::caller();
                other.combine_with(&self, |a, b| b.operate(Op::$op, a, caller)).named(stringify!($method))
            }
        }
    };
}

binary! {
    Add add AddAssign add_assign: Num, Add;
    Sub sub SubAssign sub_assign: Num, Sub;
    Mul mul MulAssign mul_assign: Num, Mul;
    Div div DivAssign div_assign: Num, Div;
    Rem rem RemAssign rem_assign: Ordered, Rem;
    BitAnd bitand BitAndAssign bitand_assign: Bits, And;
    BitOr bitor BitOrAssign bitor_assign: Bits, Or;
    BitXor bitxor BitXorAssign bitxor_assign: Bits, Xor;
}

macro_rules! comparisons {
    ($($name:ident: $Bound:ident -> $Result:ty, $example:literal;)*) => {$(
        #[doc = concat!("[`Exp::", stringify!($name), "`] of each element and an [`Operand`].")]
        ///
        /// ```
        /// # use accfuse::prelude::*;
        #[doc = concat!("let result = Backend::auto()?.run(sequence::<i32>(3).", stringify!($name), "(1))?;")]
        #[doc = concat!("assert_eq!(result.to_vec()?, ", $example, ");")]
        /// # Ok::<(), accfuse::Error>(())
        /// ```
        #[track_caller]
        pub fn $name<R: Operand<T, D>>(&self, other: R) -> Acc<$Result, R::Dim>
        where
            T: $Bound,
        {
            other.combine_with(self, Exp::$name).named(stringify!($name))
        }
    )*};
}

impl<T: Prim, D: Dim> Acc<T, D> {
    comparisons! {
        eq: Prim -> bool, "[false, true, false]";
        ne: Prim -> bool, "[true, false, true]";
        lt: Ordered -> bool, "[true, false, false]";
        le: Ordered -> bool, "[true, true, false]";
        gt: Ordered -> bool, "[false, false, true]";
        ge: Ordered -> bool, "[false, true, true]";
        min: Ordered -> T, "[0, 1, 1]";
        max: Ordered -> T, "[1, 1, 2]";
    }

    /// The [`cast`](Exp::cast) of each element.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let x = Array::from(vec![200u8, 101]).acc();
    /// let mean = x.cast::<f32>().sum() / x.len().cast::<f32>();
    /// assert_eq!(Backend::auto()?.run(mean)?.value()?, 150.5);
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[doc(alias = "astype")]
    #[track_caller]
    pub fn cast<U: CastFrom<T>>(&self) -> Acc<U, D> {
        self.map(Exp::cast::<U>).named("cast")
    }
}

macro_rules! unary {
    ($($Trait:ident $method:ident: $Bound:ident, $Operand:ty;)*) => {$(
        impl<T: $Bound, D: Dim> $Trait for $Operand {
            type Output = Acc<T, D>;

            #[track_caller]
            fn $method(self) -> Acc<T, D> {
                self.map(Exp::$method).named(stringify!($method))
            }
        }
    )*};
}

unary! {
    Neg neg: Num, Acc<T, D>;
    Neg neg: Num, &Acc<T, D>;
    Not not: Bits, Acc<T, D>;
    Not not: Bits, &Acc<T, D>;
}

macro_rules! literal_on_the_left {
    ($kind:ident: $($T:ty)*) => {$(
        literal_on_the_left!($kind [] $T, $T);
    )*};
    (number $generics:tt $T:ty, $Left:ty) => {
        literal_on_the_left!($generics $T, $Left: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div);
    };
    (float $generics:tt $T:ty, $Left:ty) => {
        literal_on_the_left!(number $generics $T, $Left);
        literal_on_the_left!($generics $T, $Left: Rem rem Rem);
    };
    (logical $generics:tt $T:ty, $Left:ty) => {
        literal_on_the_left!($generics $T, $Left: BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
    };
    (integer $generics:tt $T:ty, $Left:ty) => {
        literal_on_the_left!(float $generics $T, $Left);
        literal_on_the_left!(logical $generics $T, $Left);
    };
    (@on [$($generics:tt)*] $T:ty, $Left:ty, $Right:ty, $Trait:ident $method:ident $op:ident) => {
        // Or the compiler would say of `2 * floats` that a float is no field.
        #[diagnostic::do_not_recommend]
        impl<D: Dim, $($generics)*> $Trait<$Right> for $Left {
            type Output = Acc<$T, D>;

            #[track_caller]
            fn $method(self, other: $Right) -> Acc<$T, D> {
                let (left, caller) = (Rhs::<$T>::into_rhs(self), Location::caller());
                other.map(|x| left.binary_at::<$T, $T>(Op::$op, x, caller)).named(stringify!($method))
            }
        }
    };
    ($generics:tt $T:ty, $Left:ty: $($Trait:ident $method:ident $op:ident),*) => {$(
        literal_on_the_left!(@on $generics $T, $Left, Acc<$T, D>, $Trait $method $op);
        literal_on_the_left!(@on $generics $T, $Left, &Acc<$T, D>, $Trait $method $op);
    )*};
}
crate::elem::for_each_native_number!(literal_on_the_left);
literal_on_the_left!(logical: bool);
literal_on_the_left!(float: f16);
literal_on_the_left!(float [] f16, f64);
crate::elem::for_each_fft_literal!(literal_on_the_left number);

impl<F: Field, D: Dim> Sealed<[Acc<F, D>; 2]> for u64 {}

// Or the compiler would say of `floats * 2` that a float is no field.
#[diagnostic::do_not_recommend]
impl<F: Field, D: Dim> Operand<F, D> for u64 {
    type Dim = D;
    type Right = Exp<F>;

    fn combine_with<R: Prim>(self, left: &Acc<F, D>, f: impl FnOnce(Exp<F>, Exp<F>) -> Exp<R>) -> Acc<R, D> {
        F::from(self).combine_with(left, f)
    }
}

macro_rules! wide_literals {
    ($Wide:ident, $Literal:ident) => {
        literal_on_the_left!(integer [const N: usize] $Wide<N>, $Wide<N>);
        literal_on_the_left!(integer [const N: usize] $Wide<N>, $Literal);

        operands! {
            [D: Dim, const N: usize] Acc<$Wide<N>, D>, $Literal => $Wide<N>, D, |left, right, f| {
                let right = Rhs::<$Wide<N>>::into_rhs(*right);
                left.map(|x| f(x, right))
            };
        }
    };
}
crate::wide::for_each_wide!(wide_literals);

macro_rules! shifts {
    ($($Trait:ident $method:ident for $Left:ty;)*) => {$(
        impl<T: Integer, D: Dim, R: IntoExp<u32>> $Trait<R> for $Left {
            type Output = Acc<T, D>;

            #[track_caller]
            fn $method(self, amount: R) -> Acc<T, D> {
                self.map(|x| x.$method(amount)).named(stringify!($method))
            }
        }
    )*};
}

shifts! {
    Shl shl for Acc<T, D>;
    Shl shl for &Acc<T, D>;
    Shr shr for Acc<T, D>;
    Shr shr for &Acc<T, D>;
}
