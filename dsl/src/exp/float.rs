//! The functions of floats, named as in Rust.

use std::panic::Location;

use accfuse_compiler::ir::{MathFn, Op, Type};

use super::{Exp, Rhs, cond, lit};
use crate::elem::Machine;
use crate::{Analytic, Float};

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident $op:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self) -> Self {
            self.unary($op)
        }
    )*};
}

/// The functions that complex numbers have too, on their principal branches.
///
/// ```
/// # use accfuse::prelude::*;
/// let roots = fill(1, Complex::new(-4.0f32, 0.0)).map(|z| (z.sqrt() * 0.5, (z * 0.0).exp()));
/// assert_eq!(Backend::cpu()?.run(roots)?.to_vec()?, [(Complex::new(0.0, 1.0), Complex::new(1.0, 0.0))]);
/// # Ok::<(), accfuse::Error>(())
/// ```
impl<T: Analytic> Exp<T> {
    unary! {
        /// The square root.
        sqrt Op::Sqrt;
        /// `e` to this power.
        exp Op::Math(MathFn::Exp);
        /// The natural logarithm.
        ln Op::Math(MathFn::Ln);
    }
}

/// Transcendental functions are within 4 ulp of the true value on the interpreter and the CPU,
/// and within 16 on a GPU, over their whole domain.
/// Those of `f16` are computed in `f32`, and rounded once.
impl<T: Float> Exp<T> {
    unary! {
        /// Rounds toward negative infinity.
        floor Op::Floor;
        /// Rounds toward positive infinity.
        ceil Op::Ceil;
        /// Rounds toward zero.
        trunc Op::Trunc;
        /// Rounds to the nearest integer, and halves to the even one.
        round_ties_even Op::RoundEven;
        /// 2 to this power.
        exp2 Op::Math(MathFn::Exp2);
        /// `exp(self) - 1`, accurate near 0.
        exp_m1 Op::Math(MathFn::ExpM1);
        /// The logarithm to base 2.
        log2 Op::Math(MathFn::Log2);
        /// The logarithm to base 10.
        log10 Op::Math(MathFn::Log10);
        /// `ln(1 + self)`, accurate near 0.
        ln_1p Op::Math(MathFn::Ln1p);
        /// The cube root.
        cbrt Op::Math(MathFn::Cbrt);
        /// The sine of an angle in radians.
        sin Op::Math(MathFn::Sin);
        /// The cosine of an angle in radians.
        cos Op::Math(MathFn::Cos);
        /// The tangent of an angle in radians.
        tan Op::Math(MathFn::Tan);
        /// The inverse sine.
        asin Op::Math(MathFn::Asin);
        /// The inverse cosine.
        acos Op::Math(MathFn::Acos);
        /// The inverse tangent.
        atan Op::Math(MathFn::Atan);
        /// The hyperbolic sine.
        sinh Op::Math(MathFn::Sinh);
        /// The hyperbolic cosine.
        cosh Op::Math(MathFn::Cosh);
        /// The hyperbolic tangent.
        tanh Op::Math(MathFn::Tanh);
        /// The inverse hyperbolic sine.
        asinh Op::Math(MathFn::Asinh);
        /// The inverse hyperbolic cosine.
        acosh Op::Math(MathFn::Acosh);
        /// The inverse hyperbolic tangent.
        atanh Op::Math(MathFn::Atanh);
        /// The error function.
        erf Op::Math(MathFn::Erf);
        /// `1 - erf(self)`, accurate for large arguments.
        erfc Op::Math(MathFn::Erfc);
    }

    /// This to a real power.
    #[track_caller]
    pub fn powf(self, exponent: impl Rhs<T>) -> Self {
        self.binary(Op::Math(MathFn::Pow), exponent.into_rhs())
    }

    /// This to an integer power, by repeated multiplication, so its error grows with the exponent.
    #[track_caller]
    pub fn powi(self, exponent: impl Rhs<i32>) -> Self {
        let exponent = exponent.into_rhs();
        let (base, count) = (self.working(), exponent.abs().cast::<u32>());
        let power = base.pow(count);
        // A power may overflow or be subnormal though its reciprocal is a number. Half of it does neither.
        let in_halves = || {
            let half = base.pow(count >> 1);
            half.recip() / count.test_bit(0).choose(half * base, half)
        };
        let reciprocal = || cond(power.is_normal(), || power.recip(), in_halves);
        let power = cond(exponent.lt(0), reciprocal, || power);
        // A variable exponent takes the derivative of `powf`, since the loop over its bits would need a tape.
        if exponent.as_constant().is_some() {
            power
        } else {
            power.differentiated_as(|| base.powf(exponent.cast::<T::Working>()))
        }
        .narrowed()
    }

    /// `ln(self) / ln(base)`.
    #[track_caller]
    pub fn log(self, base: impl Rhs<T>) -> Self {
        (self.working().ln() / base.into_rhs().working().ln()).narrowed()
    }

    /// `sqrt(self² + other²)`, with no overflow on the way.
    #[track_caller]
    pub fn hypot(self, other: impl Rhs<T>) -> Self {
        self.binary(Op::Math(MathFn::Hypot), other.into_rhs())
    }

    /// The angle of the point `(x, self)`, from −π to π.
    #[track_caller]
    pub fn atan2(self, x: impl Rhs<T>) -> Self {
        self.binary(Op::Math(MathFn::Atan2), x.into_rhs())
    }

    /// The sine and the cosine.
    #[track_caller]
    pub fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }

    /// `self * factor + addend`, rounded once. A GPU may round twice.
    #[track_caller]
    pub fn mul_add(self, factor: impl Rhs<T>, addend: impl Rhs<T>) -> Self {
        let args = [self.term(), factor.into_rhs().term(), addend.into_rhs().term()];
        Self::from_term(T::operate(Op::Fma, T::MACHINE_TYPE, &args, Location::caller()))
    }

    /// `1 / self`.
    #[track_caller]
    pub fn recip(self) -> Self {
        lit::<T>(1) / self
    }

    /// Rounds to the nearest integer, and halves away from zero.
    #[track_caller]
    pub fn round(self) -> Self {
        let whole = self.trunc();
        (self - whole).abs().ge(lit::<T>(0.5)).select::<T>(whole + lit::<T>(1).copysign(self), whole)
    }

    /// `self - trunc(self)`.
    #[track_caller]
    pub fn fract(self) -> Self {
        self - self.trunc()
    }

    /// This magnitude with the sign of `sign`.
    #[track_caller]
    pub fn copysign(self, sign: impl Rhs<T>) -> Self {
        let (sign, sign_bit) = (sign.into_rhs(), lit::<T>(-0.0).to_bits());
        Self::from_bits(self.to_bits() & !sign_bit | sign.to_bits() & sign_bit)
            .differentiated_as(|| self.has_sign_bit().eq(sign.has_sign_bit()).choose(self, -self))
    }

    /// Radians as degrees.
    #[track_caller]
    pub fn to_degrees(self) -> Self {
        self.times(1f32.to_degrees(), 1f64.to_degrees())
    }

    /// Degrees as radians.
    #[track_caller]
    pub fn to_radians(self) -> Self {
        self.times(1f32.to_radians(), 1f64.to_radians())
    }

    /// Its bits.
    #[track_caller]
    pub fn to_bits(self) -> Exp<T::Unsigned> {
        self.reinterpret()
    }

    /// The float with these bits.
    #[track_caller]
    pub fn from_bits(bits: impl Rhs<T::Unsigned>) -> Self {
        bits.into_rhs().reinterpret()
    }

    /// Whether it is NaN.
    #[track_caller]
    pub fn is_nan(self) -> Exp<bool> {
        self.unary(Op::IsNan)
    }

    /// Whether it is an infinity.
    #[track_caller]
    pub fn is_infinite(self) -> Exp<bool> {
        self.magnitude_bits().eq(lit::<T>(f64::INFINITY).to_bits())
    }

    /// Whether it is neither an infinity nor NaN.
    #[track_caller]
    pub fn is_finite(self) -> Exp<bool> {
        self.magnitude_bits().lt(lit::<T>(f64::INFINITY).to_bits())
    }

    /// Whether it is finite, and neither zero nor subnormal.
    #[track_caller]
    pub fn is_normal(self) -> Exp<bool> {
        self.is_finite() & self.magnitude_bits().ge(lit::<T>(T::LEAST_NORMAL).to_bits())
    }

    /// Whether it lies between zero and the least normal number.
    #[track_caller]
    pub fn is_subnormal(self) -> Exp<bool> {
        let bits = self.magnitude_bits();
        bits.ne(lit::<T::Unsigned>(0)) & bits.lt(lit::<T>(T::LEAST_NORMAL).to_bits())
    }

    /// Whether its sign bit is set, as that of `-0.0` is.
    #[track_caller]
    pub fn is_sign_negative(self) -> Exp<bool> {
        self.has_sign_bit()
    }

    /// Whether its sign bit is clear.
    #[track_caller]
    pub fn is_sign_positive(self) -> Exp<bool> {
        !self.has_sign_bit()
    }

    /// Floats are classified by their bits, because a GPU may assume that none is NaN or subnormal.
    #[track_caller]
    pub(crate) fn magnitude_bits(self) -> Exp<T::Unsigned> {
        self.to_bits() & !lit::<T>(-0.0).to_bits()
    }

    /// The same number in the type that a function of several steps is computed in.
    #[track_caller]
    pub(crate) fn working(self) -> Exp<T::Working> {
        self.widened()
    }

    /// This times a constant, which Rust has in both precisions.
    #[track_caller]
    fn times(self, single: f32, double: f64) -> Self {
        let factor = if T::Working::MACHINE_TYPE == Type::F32 { single.into() } else { double };
        (self.working() * lit::<T::Working>(factor)).narrowed()
    }
}
