//! Elements of extensions: a tuple of coefficients. serde's own arrays are not generic over their length.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, IgnoredAny, SeqAccess, Visitor};
use serde::ser::SerializeTuple;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Field, Tower, TowerParameters};

/// A tuple of the `D` coefficients, that of `x⁰` first.
///
/// ```
/// # use accfuse::Goldilocks2;
/// let text = serde_json::to_string(&Goldilocks2::from(5))?;
/// assert_eq!(text, r#"["5","0"]"#);
/// assert_eq!(serde_json::from_str::<Goldilocks2>(&text)?, Goldilocks2::from(5));
/// # Ok::<(), serde_json::Error>(())
/// ```
impl<T: TowerParameters<D, Coefficient: Serialize>, const D: usize> Serialize for Tower<T, D> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut tuple = serializer.serialize_tuple(D)?;
        self.coefficients().iter().try_for_each(|coefficient| tuple.serialize_element(coefficient))?;
        tuple.end()
    }
}

/// Another count of coefficients is an error, and so is one from the modulus on.
impl<'de, T: TowerParameters<D, Coefficient: Deserialize<'de>>, const D: usize> Deserialize<'de>
    for Tower<T, D>
{
    fn deserialize<De: Deserializer<'de>>(deserializer: De) -> Result<Self, De::Error> {
        deserializer.deserialize_tuple(D, Coefficients(PhantomData))
    }
}

struct Coefficients<E, const D: usize>(PhantomData<E>);

impl<'de, T: TowerParameters<D, Coefficient: Deserialize<'de>>, const D: usize> Visitor<'de>
    for Coefficients<T, D>
{
    type Value = Tower<T, D>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{D} coefficients")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut tuple: A) -> Result<Self::Value, A::Error> {
        let mut coefficients = [T::Coefficient::ZERO; D];
        for (count, coefficient) in coefficients.iter_mut().enumerate() {
            *coefficient = tuple.next_element()?.ok_or_else(|| Error::invalid_length(count, &self))?;
        }
        match tuple.next_element::<IgnoredAny>()? {
            None => Ok(Tower::new(coefficients)),
            Some(_) => Err(Error::custom(format_args!("too many coefficients, expected {D}"))),
        }
    }
}
