//! The elements of extension fields, on the host.

use std::array::from_fn;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::ops::Mul;
use std::str::FromStr;

use num_bigint::BigUint;

use super::{Field, FieldParameters, Fp, binomial, power};
use crate::sealed::Trust;
use crate::wide::text::Quoted;
use crate::{Error, ErrorKind, Fft, Result};

/// The greatest degree of a tower over its prime field.
const MOST_DEGREE: usize = 12;

/// What defines the extension of a prime field by a root `x` of `x^DEGREE - W`, for a degree from
/// 2 to 8. Implement it on a type of your own, and use [`Extension`] of that.
///
/// If the polynomial has a factor, any program that computes in the extension is `InvalidProgram`.
///
/// ```
/// # use accfuse::{Extension, ExtensionParameters, parameters, prelude::*};
/// enum Quadratic {}
/// impl ExtensionParameters<2> for Quadratic {
///     type Base = parameters::Stark252;
///     const W: i64 = 3;
/// }
/// let x = Extension::<Quadratic, 2>::new([Stark252::ZERO, Stark252::ONE]);
/// assert_eq!(Backend::auto()?.run(fill(5, x).product())?.value()?.to_string(), "[0, 9]");
/// # Ok::<(), accfuse::Error>(())
/// ```
pub trait ExtensionParameters<const DEGREE: usize>: 'static {
    /// The parameters of the field that is extended.
    type Base: FieldParameters;
    /// `x^DEGREE`.
    const W: i64;
}

/// What defines the extension of any field by a root `x` of `x^DEGREE - W`. Implement it on a type of your
/// own, and use [`Tower`] of that.
///
/// Unlike with [`ExtensionParameters`], the field that is extended may be an extension itself. `DEGREE` is
/// from 2 to 8, and the degree over the prime field is at most 12.
///
/// ```
/// # use accfuse::{Goldilocks2, Tower, TowerParameters, prelude::*};
/// enum Quartic {}
/// impl TowerParameters<2> for Quartic {
///     type Coefficient = Goldilocks2;
///     const W: Goldilocks2 = Goldilocks2::new([Goldilocks::ZERO, Goldilocks::ONE]);
/// }
/// let x = Tower::<Quartic, 2>::new([Goldilocks2::ZERO, Goldilocks2::ONE]);
/// assert_eq!(Backend::auto()?.run(fill(4, x).product())?.value()?.to_string(), "[[7, 0], [0, 0]]");
/// # Ok::<(), accfuse::Error>(())
/// ```
pub trait TowerParameters<const DEGREE: usize>: 'static {
    /// The field that is extended.
    type Coefficient: Field;
    /// `x^DEGREE`.
    const W: Self::Coefficient;
    /// Spares each closure the test of the polynomial.
    #[doc(hidden)]
    const TRUST: Trust = Trust(false);

    /// `W` as its author wrote it.
    #[doc(hidden)]
    fn written_w() -> String {
        Self::W.to_string()
    }
}

/// Turns [`ExtensionParameters`] into [`TowerParameters`]. It appears in the definition of [`Extension`], and
/// you need not name it.
pub struct OverPrime<E>(PhantomData<E>);

impl<E: ExtensionParameters<D>, const D: usize> TowerParameters<D> for OverPrime<E> {
    type Coefficient = Fp<E::Base>;
    const W: Fp<E::Base> = Fp::signed(E::W.unsigned_abs(), E::W < 0);

    fn written_w() -> String {
        E::W.to_string()
    }
}

/// An element of the extension of degree `D` of a prime field that `E` describes.
pub type Extension<E, const D: usize> = Tower<OverPrime<E>, D>;

/// An element of the extension of degree `D` that `T` describes: see [`Field`].
///
/// It is `D` coefficients in the field that is extended, that of `x⁰` first. It is stored, printed and parsed
/// in that order, as in `[1, 0, 7, 0]`. An element of the prime field may stand on the right of `*`, and
/// inside a closure on the right of any operator.
#[repr(transparent)]
pub struct Tower<T: TowerParameters<D>, const D: usize>(pub(super) [T::Coefficient; D]);

impl<E: ExtensionParameters<D>, const D: usize> Extension<E, D> {
    /// An element of the base field as one of this.
    pub const fn from_base(base: Fp<E::Base>) -> Self {
        Self::from_coefficient(base)
    }
}

impl<T: TowerParameters<D>, const D: usize> Tower<T, D> {
    /// The degree over the prime field.
    pub(super) const WHOLE_DEGREE: usize = {
        assert!(2 <= D && D <= 8, "the degree of an extension is from 2 to 8");
        assert!(
            D * T::Coefficient::DEGREE <= MOST_DEGREE,
            "the degree of a tower over its prime field is at most 12"
        );
        D * T::Coefficient::DEGREE
    };

    /// 0.
    pub const ZERO: Self = Self::from_coefficient(T::Coefficient::ZERO);
    /// 1.
    pub const ONE: Self = Self::from_coefficient(T::Coefficient::ONE);

    /// The element with these coefficients.
    pub const fn new(coefficients: [T::Coefficient; D]) -> Self {
        let _ = Self::WHOLE_DEGREE;
        Self(coefficients)
    }

    /// The element whose coefficient of `x⁰` is this one, and whose others are 0.
    pub const fn from_coefficient(coefficient: T::Coefficient) -> Self {
        let mut coefficients = [T::Coefficient::ZERO; D];
        coefficients[0] = coefficient;
        Self::new(coefficients)
    }

    /// The coefficients.
    pub const fn coefficients(self) -> [T::Coefficient; D] {
        self.0
    }

    /// This times an element of the prime field.
    #[inline]
    pub fn scale(self, factor: <T::Coefficient as Field>::Base) -> Self {
        Self(self.0.map(|coefficient| coefficient.scaled(factor)))
    }

    /// `1 / self`, and 0 for 0.
    pub fn inv(self) -> Self {
        let (cofactor, norm) = binomial::cofactor_and_norm(self.0, T::W);
        let factor = norm.inv();
        Self(cofactor.map(|coefficient| coefficient * factor))
    }

    #[inline]
    pub(super) fn plus(self, other: Self) -> Self {
        Self(from_fn(|k| self.0[k] + other.0[k]))
    }

    #[inline]
    pub(super) fn minus(self, other: Self) -> Self {
        Self(from_fn(|k| self.0[k] - other.0[k]))
    }

    #[inline]
    pub(super) fn times(self, other: Self) -> Self {
        Self(binomial::product(self.0, other.0, T::W))
    }

    /// Checks that `x^D - W` is irreducible. Over a field of `q` elements, it is so if `W` is no `r`-th power
    /// for any prime factor `r` of `D`, and if 4 divides `q - 1` where it divides `D` (Lidl and Niederreiter,
    /// theorem 3.75).
    pub(super) fn check_polynomial() -> Result<()> {
        T::Coefficient::check_parameters()?;
        let units = T::Coefficient::order() - 1u32;
        let divides = |divisor: usize| &units % divisor == BigUint::ZERO;
        let has_root = |degree: usize| {
            !divides(degree) || power(T::W, &(&units / degree).to_u64_digits()) == T::Coefficient::ONE
        };
        let has_factor = || [2, 3, 5, 7].into_iter().any(|prime| D.is_multiple_of(prime) && has_root(prime));
        if !T::TRUST.0 && (T::W == T::Coefficient::ZERO || has_factor() || D.is_multiple_of(4) && !divides(4))
        {
            let message = format!(
                "x^{D} = {} defines no field modulo {}: the polynomial has a factor",
                T::written_w(),
                <T::Coefficient as Field>::Base::order()
            );
            return Err(Error::new(ErrorKind::InvalidProgram, message));
        }
        Ok(())
    }
}

impl<P: FieldParameters, T: TowerParameters<D, Coefficient: Field<Base = Fp<P>>>, const D: usize> Mul<Fp<P>>
    for Tower<T, D>
{
    type Output = Self;

    #[inline]
    fn mul(self, factor: Fp<P>) -> Self {
        self.scale(factor)
    }
}

impl<T: TowerParameters<D>, const D: usize> From<u64> for Tower<T, D> {
    fn from(value: u64) -> Self {
        Self::from_coefficient(value.into())
    }
}

impl<T: TowerParameters<D>, const D: usize> Display for Tower<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{:?}", self.0))
    }
}

/// As it is printed, with the syntax and the errors of [`Fp`] for each coefficient.
impl<T: TowerParameters<D>, const D: usize> FromStr for Tower<T, D> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || {
            let message =
                format!("{:?} is malformed: it is not {D} coefficients in square brackets", Quoted(text));
            Error::new(ErrorKind::InvalidNumber, message)
        };
        let list = text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        // One coefficient too many is enough to refuse a list of any length.
        let mut depth = 0;
        let is_between = |letter| {
            depth += isize::from(letter == '[') - isize::from(letter == ']');
            letter == ',' && depth == 0
        };
        let numbers = list.ok_or_else(malformed)?.split(is_between).take(D + 1);
        let coefficients = numbers.map(|number| number.trim().parse()).collect::<Result<Vec<_>>>()?;
        coefficients.try_into().map(Self::new).map_err(|_| malformed())
    }
}
