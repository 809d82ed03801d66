//! The elements of prime fields, on the host.

use std::fmt::{self, Binary, Display, LowerHex, Octal, UpperHex};
use std::hash::Hash;
use std::str::FromStr;

use accfuse_compiler::field::Prime;
use num_bigint::BigUint;

use super::bytes::{narrow, widen};
use super::montgomery::{Modulus, Words, parse_modulus, words_of};
use crate::wide::text::{Numeral, Quoted};
use crate::{Error, ErrorKind, Integer, Result};

/// What defines a prime field. Implement it on a type of your own, and use [`Fp`] of that.
///
/// ```
/// # use accfuse::{FieldParameters, Fp, prelude::*};
/// enum Kyber {}
/// impl FieldParameters for Kyber {
///     type Word = u32;
///     const MODULUS: &str = "3329";
///     const GENERATOR: u64 = 3;
/// }
/// let factorial = tabulate(20, |i| i.cast::<Fp<Kyber>>() + 1).product();
/// assert_eq!(Backend::auto()?.run(factorial)?.value()?, Fp::new(2_432_902_008_176_640_000));
/// # Ok::<(), accfuse::Error>(())
/// ```
///
/// A composite modulus or a generator that is a square makes any program that computes in the
/// field `InvalidProgram`. A modulus that is malformed, is even or does not suit its word does not compile:
///
/// ```compile_fail,E0080
/// # use accfuse::{FieldParameters, Fp};
/// enum Even {}
/// impl FieldParameters for Even {
///     type Word = u32;
///     const MODULUS: &str = "65536";
///     const GENERATOR: u64 = 3;
/// }
/// let one = Fp::<Even>::ONE;
/// ```
pub trait FieldParameters: 'static {
    /// The narrowest of `u32`, `u64` and the [`BigWord`](crate::BigWord)s of up to 768 bits that holds the modulus.
    type Word: Integer<Unsigned = Self::Word> + Eq + Hash + Display;
    /// An odd prime, in decimal, or in hexadecimal after `0x`.
    const MODULUS: &str;
    /// A generator of the multiplicative group. The roots of unity are its powers.
    const GENERATOR: u64;
    /// Spares each closure the test of primality.
    #[doc(hidden)]
    const TRUST: crate::sealed::Trust = crate::sealed::Trust(false);
}

/// An element of the prime field that `P` describes: see [`Field`](super::Field).
///
/// It is compared, printed and parsed as the integer below the modulus that it stands for. Its bytes are a
/// `P::Word` in a stored form, the same on every backend: that integer for [`Goldilocks`](super::Goldilocks)
/// and [`Mersenne31`](super::Mersenne31), and else Montgomery's form with `R = 2^width`. It is not `Pod`: the
/// casts of `bytemuck::checked` make elements of bytes, and refuse a word that is not below the modulus.
///
/// ```
/// # use accfuse::prelude::*;
/// let halves = Array::from(vec![BabyBear::new(1), "10".parse()?]).acc() / 2;
/// assert_eq!(format!("{:?}", Backend::auto()?.run(halves)?.to_vec()?), "[1006632961, 5]");
/// # Ok::<(), accfuse::Error>(())
/// ```
/// ```compile_fail,E0277
/// let unreduced: accfuse::Goldilocks = bytemuck::cast(u64::MAX);
/// ```
#[repr(transparent)]
pub struct Fp<P: FieldParameters>(pub(super) P::Word);

impl<P: FieldParameters> Fp<P> {
    const LIMB_COUNT: usize = size_of::<P::Word>() / 4;
    const LIMBS: &[u32] = &parse_modulus(P::MODULUS, Self::LIMB_COUNT);
    pub(super) const DESCRIPTION: &Prime = &Prime {
        modulus: Self::LIMBS.split_at(Self::LIMB_COUNT).0,
        generator: P::GENERATOR,
        // A field of the user's with this modulus has Montgomery's form, as `Fp` promises.
        is_mersenne: P::TRUST.0 && matches!(Self::LIMBS, [0x7fff_ffff, 0, ..]),
    };
    const ARITHMETIC: &Modulus = &Modulus::new(Self::DESCRIPTION);

    /// One less than the modulus.
    #[cfg(feature = "rand")]
    pub(crate) const GREATEST: P::Word = Self::ZERO.minus(Self::ONE).to_integer();

    /// The prime.
    pub const MODULUS: P::Word = narrow(Self::ARITHMETIC.words);
    /// 0.
    pub const ZERO: Self = Self::new(0);
    /// 1.
    pub const ONE: Self = Self::new(1);
    /// The generator of the multiplicative group.
    pub const GENERATOR: Self = Self::new(P::GENERATOR);

    /// The element that `value` is congruent to.
    #[inline]
    pub const fn new(value: u64) -> Self {
        Self::of(Self::ARITHMETIC.stored(&words_of(value)))
    }

    /// The element that an integer of the field's own width is congruent to.
    #[inline]
    pub const fn from_integer(value: P::Word) -> Self {
        Self::of(Self::ARITHMETIC.stored(&widen(value)))
    }

    /// The integer below the modulus that it stands for.
    #[inline]
    pub const fn to_integer(self) -> P::Word {
        narrow(Self::ARITHMETIC.mul(&widen(self.0), &words_of(1)))
    }

    /// The root of unity that a transform of length `order` uses: `GENERATOR^((MODULUS - 1) / order)`.
    /// There is none unless `order` is a power of two that divides `MODULUS - 1`.
    pub fn root_of_unity(order: u64) -> Option<Self> {
        let exists = order.is_power_of_two() && order.ilog2() <= Self::DESCRIPTION.two_adicity();
        exists.then(|| {
            super::power(Self::GENERATOR, &((Self::DESCRIPTION.order() - 1u32) / order).to_u64_digits())
        })
    }

    /// `1 / self`, and 0 for 0.
    pub fn inv(self) -> Self {
        super::power(self, &Self::ARITHMETIC.combine(&Self::ARITHMETIC.words, &words_of(2), true).0)
    }

    #[inline(always)]
    const fn of(stored: Words) -> Self {
        Self(narrow(stored))
    }

    /// The element that a signed number is congruent to.
    pub(super) const fn signed(size: u64, is_negative: bool) -> Self {
        if is_negative { Self::ZERO.minus(Self::new(size)) } else { Self::new(size) }
    }

    /// The error for a number that is negative or not below the modulus.
    pub(crate) fn out_of_range(number: &dyn fmt::Debug) -> Error {
        let message = format!("{number:?} is out of range for the field modulo {}", Self::MODULUS);
        Error::new(ErrorKind::OutOfRange, message)
    }

    /// The element that an integer below the modulus stands for. Nothing is reduced.
    #[cfg(any(feature = "num-bigint", feature = "serde"))]
    pub(crate) fn from_canonical(value: P::Word) -> Result<Self> {
        if value < Self::MODULUS { Ok(Self::from_integer(value)) } else { Err(Self::out_of_range(&value)) }
    }

    pub(crate) fn big(self) -> BigUint {
        BigUint::from_bytes_le(bytemuck::bytes_of(&self.to_integer()))
    }

    #[inline]
    pub(super) const fn plus(self, other: Self) -> Self {
        Self::of(Self::ARITHMETIC.add(&widen(self.0), &widen(other.0)))
    }

    #[inline]
    pub(super) const fn minus(self, other: Self) -> Self {
        Self::of(Self::ARITHMETIC.sub(&widen(self.0), &widen(other.0)))
    }

    #[inline]
    pub(super) const fn times(self, other: Self) -> Self {
        Self::of(Self::ARITHMETIC.mul(&widen(self.0), &widen(other.0)))
    }
}

impl<P: FieldParameters> From<u64> for Fp<P> {
    #[inline]
    fn from(value: u64) -> Self {
        Self::new(value)
    }
}

impl<P: FieldParameters> Display for Fp<P> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Display::fmt(&self.to_integer(), f)
    }
}

macro_rules! other_bases {
    ($($Format:ident)*) => {$(
        impl<P: FieldParameters> $Format for Fp<P> {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                $Format::fmt(&self.big(), f)
            }
        }
    )*};
}
other_bases!(LowerHex UpperHex Octal Binary);

/// The syntax is that of a [`BigWord`](crate::BigWord), and a minus negates. Malformed text is
/// `InvalidNumber`, and a number whose size is not below the modulus is `OutOfRange`.
///
/// ```
/// # use accfuse::prelude::*;
/// assert_eq!("-12".parse::<BabyBear>()?, -BabyBear::new(12));
/// assert_eq!("0x7800_0000".parse::<BabyBear>()?, -BabyBear::ONE);
/// assert!("0x7800_0001".parse::<BabyBear>().is_err());
/// # Ok::<(), accfuse::Error>(())
/// ```
impl<P: FieldParameters> FromStr for Fp<P> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numeral = Numeral::new(text, None)?;
        let size = numeral.magnitude::<P::Word>().filter(|&size| size < Self::MODULUS);
        let size = Self::from_integer(size.ok_or_else(|| Self::out_of_range(&Quoted(text)))?);
        Ok(if numeral.is_negative { -size } else { size })
    }
}
