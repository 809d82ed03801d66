//! Conversions between our integers and prime fields and the unbounded integers of `num-bigint`.

use std::fmt::{self, Debug};

use num_bigint::{BigInt as Unbounded, BigUint, Sign};

use crate::wide::convert::{from_magnitude, out_of_range};
use crate::{BigInt, BigWord, Error, ErrorKind, FieldParameters, Fp, Result};

/// The most bits of a number that an error spells out.
const MAX_SHOWN_BITS: u64 = 1024;

/// An integer of either of their types.
struct Number<'a> {
    is_negative: bool,
    magnitude: &'a BigUint,
}

impl<'a> Number<'a> {
    fn unsigned(magnitude: &'a BigUint) -> Self {
        Self { is_negative: false, magnitude }
    }

    fn signed(number: &'a Unbounded) -> Self {
        Self { is_negative: number.sign() == Sign::Minus, magnitude: number.magnitude() }
    }

    fn magnitude_as<T: bytemuck::Pod>(&self) -> Option<T> {
        from_magnitude(&self.magnitude.to_bytes_le())
    }

    fn to_word<const N: usize>(&self) -> Result<BigWord<N>> {
        self.magnitude_as().filter(|_| !self.is_negative).ok_or_else(|| out_of_range::<BigWord<N>>(self))
    }

    fn to_int<const N: usize>(&self) -> Result<BigInt<N>> {
        // A magnitude that is too large wraps around to the other sign.
        self.magnitude_as::<BigInt<N>>()
            .map(|size| if self.is_negative { size.wrapping_neg() } else { size })
            .filter(|value| value.is_negative() == self.is_negative)
            .ok_or_else(|| out_of_range::<BigInt<N>>(self))
    }

    fn to_element<P: FieldParameters>(&self) -> Result<Fp<P>> {
        let word = self.magnitude_as().filter(|_| !self.is_negative);
        Fp::from_canonical(word.ok_or_else(|| Fp::<P>::out_of_range(self))?)
    }
}

impl Debug for Number<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.magnitude.bits(), self.is_negative) {
            (..=MAX_SHOWN_BITS, false) => write!(f, "{}", self.magnitude),
            (..=MAX_SHOWN_BITS, true) => write!(f, "-{}", self.magnitude),
            (bits, false) => write!(f, "an integer of {bits} bits"),
            (bits, true) => write!(f, "a negative integer of {bits} bits"),
        }
    }
}

macro_rules! bounded {
    ($($generics:tt $Ours:ty, $convert:ident;)*) => {$(
        bounded!(@from $generics $Ours, $convert, BigUint, unsigned);
        bounded!(@from $generics $Ours, $convert, Unbounded, signed);
    )*};
    (@from [$($generics:tt)*] $Ours:ty, $convert:ident, $Theirs:ty, $read:ident) => {
        /// Keeps the value, or is `OutOfRange`. Nothing wraps or is reduced.
        impl<$($generics)*> TryFrom<&$Theirs> for $Ours {
            type Error = Error;

            fn try_from(number: &$Theirs) -> Result<Self> {
                Number::$read(number).$convert()
            }
        }

        /// Keeps the value, or is `OutOfRange`. Nothing wraps or is reduced.
        impl<$($generics)*> TryFrom<$Theirs> for $Ours {
            type Error = Error;

            fn try_from(number: $Theirs) -> Result<Self> {
                Self::try_from(&number)
            }
        }
    };
}
bounded! {
    [const N: usize] BigWord<N>, to_word;
    [const N: usize] BigInt<N>, to_int;
    [P: FieldParameters] Fp<P>, to_element;
}

/// Keeps the value.
///
/// ```
/// # use accfuse::prelude::*;
/// let greatest = num_bigint::BigUint::from(Word256::MAX);
/// assert_eq!(Word256::try_from(&greatest)?, Word256::MAX);
/// assert!(Word256::try_from(greatest + 1u32).is_err());
/// # Ok::<(), accfuse::Error>(())
/// ```
impl<const N: usize> From<BigWord<N>> for BigUint {
    fn from(word: BigWord<N>) -> Self {
        Self::from_slice(&word.to_limbs())
    }
}

/// Keeps the value.
impl<const N: usize> From<BigWord<N>> for Unbounded {
    fn from(word: BigWord<N>) -> Self {
        BigUint::from(word).into()
    }
}

/// Keeps the value.
///
/// ```
/// # use accfuse::prelude::*;
/// let product = num_bigint::BigInt::from(Int256::from(-6)) * 7;
/// assert_eq!(Int256::try_from(product)?, Int256::from(-42));
/// # Ok::<(), accfuse::Error>(())
/// ```
impl<const N: usize> From<BigInt<N>> for Unbounded {
    fn from(int: BigInt<N>) -> Self {
        Self::from_signed_bytes_le(bytemuck::bytes_of(&int))
    }
}

/// Keeps the value, or is `OutOfRange` if that is negative.
impl<const N: usize> TryFrom<BigInt<N>> for BigUint {
    type Error = Error;

    fn try_from(int: BigInt<N>) -> Result<Self> {
        if int.is_negative() {
            return Err(Error::new(ErrorKind::OutOfRange, format!("{int} is out of range for BigUint")));
        }
        Ok(int.cast_unsigned().into())
    }
}

/// The integer below the modulus that it stands for.
///
/// ```
/// # use accfuse::prelude::*;
/// let greatest = num_bigint::BigUint::from(-BabyBear::ONE);
/// assert_eq!(greatest.to_string(), "2013265920");
/// assert!(BabyBear::try_from(greatest + 1u32).is_err());
/// ```
impl<P: FieldParameters> From<Fp<P>> for BigUint {
    fn from(element: Fp<P>) -> Self {
        element.big()
    }
}

/// The integer below the modulus that it stands for, which is never negative.
impl<P: FieldParameters> From<Fp<P>> for Unbounded {
    fn from(element: Fp<P>) -> Self {
        element.big().into()
    }
}
