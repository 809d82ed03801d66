//! The functions of elements, on whole arrays.

use crate::{Acc, Analytic, Complex, Dim, Exp, Float, Num, Operand, Ordered, Rhs};

/// Defines methods that map a function of `Exp` over the array. Each has an example that applies it to an
/// `f32`.
macro_rules! functions {
    ($($name:ident($($argument:ident: $Argument:ty = $value:literal),*) of $x:literal is $y:literal;)*) => {$(
        #[doc = concat!("[`Exp::", stringify!($name), "`] of each element.")]
        ///
        /// ```
        /// # use accfuse::prelude::*;
        #[doc = concat!("let result = fill(3, ", stringify!($x), "f32).", stringify!($name), "(", stringify!($($value),*), ");")]
        #[doc = concat!("assert!((Backend::auto()?.run(result)?.to_vec()?[0] - ", stringify!($y), ").abs() < 1e-3);")]
        /// # Ok::<(), accfuse::Error>(())
        /// ```
        #[track_caller]
        pub fn $name(&self, $($argument: $Argument),*) -> Self {
            self.map(|x| x.$name($($argument),*)).named(stringify!($name))
        }
    )*};
}

/// Defines such methods for functions with a second operand, which may be an array.
macro_rules! binary {
    ($($name:ident of $x:literal and $other:literal is $y:literal;)*) => {$(
        #[doc = concat!("[`Exp::", stringify!($name), "`] of each element and an [`Operand`].")]
        ///
        /// ```
        /// # use accfuse::prelude::*;
        #[doc = concat!("let result = fill(3, ", stringify!($x), "f32).", stringify!($name), "(fill(3, ", stringify!($other), "));")]
        #[doc = concat!("assert!((Backend::auto()?.run(result)?.to_vec()?[0] - ", stringify!($y), ").abs() < 1e-3);")]
        /// # Ok::<(), accfuse::Error>(())
        /// ```
        #[track_caller]
        pub fn $name<R: Operand<T, D>>(&self, other: R) -> Acc<T, R::Dim> {
            other.combine_with(self, Exp::$name).named(stringify!($name))
        }
    )*};
}

/// Defines such methods for functions whose result has a type of its own.
macro_rules! conversions {
    ($($name:ident -> $Result:ty, $x:literal is $y:literal;)*) => {$(
        #[doc = concat!("[`Exp::", stringify!($name), "`] of each element.")]
        ///
        /// ```
        /// # use accfuse::prelude::*;
        #[doc = concat!("assert_eq!(Backend::cpu()?.run(fill(1, ", $x, ").", stringify!($name), "())?.to_vec()?, [", $y, "]);")]
        /// # Ok::<(), accfuse::Error>(())
        /// ```
        #[track_caller]
        pub fn $name(&self) -> Acc<$Result, D> {
            self.map(|x| x.$name()).named(stringify!($name))
        }
    )*};
}

impl<T: Num, D: Dim> Acc<T, D> {
    functions! {
        pow(exponent: impl Rhs<T::Exponent> = 3) of 2.0 is 8.0;
    }
}

impl<T: Ordered, D: Dim> Acc<T, D> {
    functions! {
        abs() of -2.0 is 2.0;
        signum() of -2.0 is -1.0;
        clamp(least: impl Rhs<T> = 0.0, greatest: impl Rhs<T> = 1.0) of 2.0 is 1.0;
    }
}

impl<T: Analytic, D: Dim> Acc<T, D> {
    functions! {
        sqrt() of 4.0 is 2.0;
        exp() of 0.5 is 1.6487;
        ln() of 2.0 is 0.6931;
    }
}

impl<T: Float, D: Dim> Acc<T, D> {
    functions! {
        cbrt() of 8.0 is 2.0;
        recip() of 4.0 is 0.25;
        floor() of 2.5 is 2.0;
        ceil() of 2.5 is 3.0;
        trunc() of -2.5 is -2.0;
        round() of 2.5 is 3.0;
        round_ties_even() of 2.5 is 2.0;
        fract() of 2.5 is 0.5;
        exp2() of 3.0 is 8.0;
        exp_m1() of 0.5 is 0.6487;
        log2() of 8.0 is 3.0;
        log10() of 100.0 is 2.0;
        ln_1p() of 0.5 is 0.4055;
        sin() of 0.5 is 0.4794;
        cos() of 0.5 is 0.8776;
        tan() of 0.5 is 0.5463;
        asin() of 0.5 is 0.5236;
        acos() of 0.5 is 1.0472;
        atan() of 0.5 is 0.4636;
        sinh() of 0.5 is 0.5211;
        cosh() of 0.5 is 1.1276;
        tanh() of 0.5 is 0.4621;
        asinh() of 0.5 is 0.4812;
        acosh() of 2.0 is 1.317;
        atanh() of 0.5 is 0.5493;
        erf() of 0.5 is 0.5205;
        erfc() of 0.5 is 0.4795;
        to_degrees() of 0.5 is 28.6479;
        to_radians() of 0.5 is 0.0087;
        powi(exponent: impl Rhs<i32> = -2) of 2.0 is 0.25;
    }

    binary! {
        powf of 4.0 and 1.5 is 8.0;
        hypot of 3.0 and 4.0 is 5.0;
        atan2 of 1.0 and 2.0 is 0.4636;
        copysign of 3.0 and -1.0 is -3.0;
    }

    conversions! {
        is_nan -> bool, "f32::NAN" is "true";
        is_infinite -> bool, "f32::MAX" is "false";
        is_finite -> bool, "f32::MAX" is "true";
        is_sign_negative -> bool, "-0.0f32" is "true";
    }
}

impl<T: Float, D: Dim> Acc<Complex<T>, D> {
    conversions! {
        re -> T, "Complex::new(3.0f32, 4.0)" is "3.0";
        im -> T, "Complex::new(3.0f32, 4.0)" is "4.0";
        norm -> T, "Complex::new(0.0f32, 4.0)" is "4.0";
        norm_sqr -> T, "Complex::new(3.0f32, 4.0)" is "25.0";
        arg -> T, "Complex::new(3.0f32, 0.0)" is "0.0";
        conj -> Complex<T>, "Complex::new(3.0f32, 4.0)" is "Complex::new(3.0, -4.0)";
    }
}
