//! The elements of extension fields, on the host.

use std::array::from_fn;
use std::fmt::{self, Display};
use std::str::FromStr;

use super::binomial::{self, Coefficient};
use super::{FieldParameters, Fp};
use crate::wide::text::Quoted;
use crate::{Error, ErrorKind, Fft, Result};

/// What defines the extension of a prime field by a root `x` of `x^DEGREE - W`, for a degree from
/// 2 to 4. Implement it on a type of your own, and use [`Extension`] of that.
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

/// An element of the extension of degree `D` that `E` describes: see [`Field`](super::Field).
///
/// It is `D` coefficients in the base field, that of `x⁰` first. So it lies in memory, and so it is
/// printed and parsed, as in `[1, 0, 7, 0]`.
#[repr(transparent)]
pub struct Extension<E: ExtensionParameters<D>, const D: usize>(pub(super) [Fp<E::Base>; D]);

impl<E: ExtensionParameters<D>, const D: usize> Extension<E, D> {
    pub(super) const DEGREE: usize = {
        assert!(2 <= D && D <= 4, "the degree of an `Extension` is from 2 to 4");
        D
    };
    pub(crate) const W: Fp<E::Base> = Fp::signed(E::W.unsigned_abs(), E::W < 0);

    /// 0.
    pub const ZERO: Self = Self::from_base(Fp::ZERO);
    /// 1.
    pub const ONE: Self = Self::from_base(Fp::ONE);

    /// The element with these coefficients.
    pub const fn new(coefficients: [Fp<E::Base>; D]) -> Self {
        let _ = Self::DEGREE;
        Self(coefficients)
    }

    /// An element of the base field as one of this.
    pub const fn from_base(base: Fp<E::Base>) -> Self {
        let mut coefficients = [Fp::ZERO; D];
        coefficients[0] = base;
        Self::new(coefficients)
    }

    /// The coefficients.
    pub const fn coefficients(self) -> [Fp<E::Base>; D] {
        self.0
    }

    /// This times an element of the base field.
    #[inline]
    pub fn scale(self, factor: Fp<E::Base>) -> Self {
        Self(self.0.map(|coefficient| coefficient * factor))
    }

    /// `1 / self`, and 0 for 0.
    pub fn inv(self) -> Self {
        let (cofactor, norm) = binomial::cofactor_and_norm(self.0, Self::W);
        Self(cofactor).scale(norm.inv())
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
        Self(binomial::product(self.0, other.0, Self::W))
    }

    /// A binomial is irreducible if `w` has no root whose degree is a prime factor of its own, and
    /// for degree 4 if 4 also divides `p - 1` (Lidl and Niederreiter, theorem 3.75).
    pub(super) fn check_polynomial() -> Result<()> {
        Fp::<E::Base>::check_parameters()?;
        let prime = Fp::<E::Base>::DESCRIPTION;
        let has_root = Self::W == Fp::ZERO || prime.has_root(&Self::W.big(), if D == 3 { 3 } else { 2 });
        if has_root || (D == 4 && prime.two_adicity() < 2) {
            let message = format!(
                "x^{D} = {} defines no field modulo {}: the polynomial has a factor",
                E::W,
                prime.order()
            );
            return Err(Error::new(ErrorKind::InvalidProgram, message));
        }
        Ok(())
    }
}

impl<P: FieldParameters> Coefficient for Fp<P> {
    #[inline]
    fn dot<const N: usize>(pairs: [(Self, Self); N]) -> Self {
        pairs.into_iter().map(|(a, b)| a * b).sum()
    }
}

impl<E: ExtensionParameters<D>, const D: usize> From<u64> for Extension<E, D> {
    fn from(value: u64) -> Self {
        Self::from_base(Fp::new(value))
    }
}

impl<E: ExtensionParameters<D>, const D: usize> Display for Extension<E, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{:?}", self.0))
    }
}

/// As it is printed, with the syntax and the errors of [`Fp`] for each coefficient.
impl<E: ExtensionParameters<D>, const D: usize> FromStr for Extension<E, D> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || {
            let message =
                format!("{:?} is malformed: it is not {D} coefficients in square brackets", Quoted(text));
            Error::new(ErrorKind::InvalidNumber, message)
        };
        let list = text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        // One coefficient too many is enough to refuse a list of any length.
        let numbers = list.ok_or_else(malformed)?.split(',').take(D + 1);
        let coefficients = numbers.map(|number| number.trim().parse()).collect::<Result<Vec<_>>>()?;
        coefficients.try_into().map(Self::new).map_err(|_| malformed())
    }
}
