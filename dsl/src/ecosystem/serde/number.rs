//! Wide integers and elements of prime fields: decimal text for people, and else their bytes.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{BigInt, BigWord, Error, FieldParameters, Fp, Integer, Result};

/// A value that is stored as an integer.
trait Number: FromStr<Err = Error> {
    type Canonical: Integer;

    fn try_from_canonical(integer: Self::Canonical) -> Result<Self>;
}

/// Text is a string even where it is short, since many readers of JSON round a number to an `f64`.
fn write<S: Serializer>(integer: impl Integer + Display, serializer: S) -> Result<S::Ok, S::Error> {
    if serializer.is_human_readable() {
        serializer.collect_str(&integer)
    } else {
        serializer.serialize_bytes(bytemuck::bytes_of(&integer))
    }
}

fn read<'de, T: Number, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    if deserializer.is_human_readable() {
        deserializer.deserialize_str(NumberVisitor(PhantomData))
    } else {
        deserializer.deserialize_bytes(NumberVisitor(PhantomData))
    }
}

/// Takes either form: inside a flattened struct or a tagged enum, serde calls every format human-readable.
struct NumberVisitor<T>(PhantomData<T>);

impl<T: Number> Visitor<'_> for NumberVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let size = size_of::<T::Canonical>();
        write!(f, "a string of decimal digits, or in a binary format {size} bytes")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<T, E> {
        let integer =
            bytemuck::try_pod_read_unaligned(bytes).map_err(|_| E::invalid_length(bytes.len(), &self))?;
        T::try_from_canonical(integer).map_err(E::custom)
    }
}

macro_rules! wide {
    ($Wide:ident, $Literal:ident) => {
        impl<const N: usize> Number for $Wide<N> {
            type Canonical = Self;

            fn try_from_canonical(integer: Self) -> Result<Self> {
                Ok(integer)
            }
        }

        /// A decimal string, or in a binary format the `4 * N` bytes, least significant first.
        ///
        /// ```
        /// # use accfuse::prelude::*;
        #[doc = concat!("let greatest = ", stringify!($Wide), "::<8>::MAX;")]
        /// let text = serde_json::to_string(&greatest)?;
        /// assert_eq!(text, format!("\"{greatest}\""));
        /// assert_eq!(greatest, serde_json::from_str(&text)?);
        /// # Ok::<(), serde_json::Error>(())
        /// ```
        impl<const N: usize> Serialize for $Wide<N> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                write(*self, serializer)
            }
        }

        /// A number that the type cannot hold is an error, and so is another count of bytes.
        impl<'de, const N: usize> Deserialize<'de> for $Wide<N> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                read(deserializer)
            }
        }
    };
}
crate::wide::for_each_wide!(wide);

impl<P: FieldParameters> Number for Fp<P> {
    type Canonical = P::Word;

    fn try_from_canonical(integer: P::Word) -> Result<Self> {
        Self::from_canonical(integer)
    }
}

/// The integer below the modulus that it stands for, written as a [`BigWord`] of its width is.
///
/// ```
/// # use accfuse::prelude::*;
/// assert_eq!(serde_json::to_string(&-BabyBear::ONE)?, r#""2013265920""#);
/// # Ok::<(), serde_json::Error>(())
/// ```
impl<P: FieldParameters> Serialize for Fp<P> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        write(self.to_integer(), serializer)
    }
}

/// A number from the modulus on is an error.
///
/// ```
/// # use accfuse::prelude::*;
/// assert_eq!(serde_json::from_str::<BabyBear>(r#""7""#)?, BabyBear::new(7));
/// assert!(serde_json::from_str::<BabyBear>(r#""2013265921""#).is_err());
/// # Ok::<(), serde_json::Error>(())
/// ```
impl<'de, P: FieldParameters> Deserialize<'de> for Fp<P> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read(deserializer)
    }
}
