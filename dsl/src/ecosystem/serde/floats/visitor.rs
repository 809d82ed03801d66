//! Reads one float, in any of its spellings.

use std::fmt;

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Unexpected, Visitor};

use super::Context;
use super::spelling::{Narrow, parse_non_finite};
use crate::f16;
use crate::wide::text::Quoted;

/// Gives a float of any width as an `f64`.
pub struct FloatVisitor(pub Context);

impl<'de> Visitor<'de> for FloatVisitor {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"a number, "NaN", "Infinity" or "-Infinity""#)
    }

    fn visit_f64<E: Error>(self, x: f64) -> Result<f64, E> {
        Ok(x)
    }

    fn visit_f32<E: Error>(self, x: f32) -> Result<f64, E> {
        Ok(x.widen())
    }

    fn visit_i64<E: Error>(self, x: i64) -> Result<f64, E> {
        Ok(x as f64)
    }

    fn visit_u64<E: Error>(self, x: u64) -> Result<f64, E> {
        Ok(x as f64)
    }

    fn visit_i128<E: Error>(self, x: i128) -> Result<f64, E> {
        Ok(x as f64)
    }

    fn visit_u128<E: Error>(self, x: u128) -> Result<f64, E> {
        Ok(x as f64)
    }

    /// Some formats have nothing but text, so a finite number may come this way too.
    fn visit_str<E: Error>(self, text: &str) -> Result<f64, E> {
        let finite = text.parse().ok().filter(|x: &f64| x.is_finite());
        finite
            .or_else(|| parse_non_finite(text))
            .ok_or_else(|| E::invalid_value(Unexpected::Other(&format!("string {:?}", Quoted(text))), &self))
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<f64, E> {
        match bytes.try_into() {
            Ok(bytes) if self.0 == Context::Half => Ok(f16::from_le_bytes(bytes).widen()),
            _ => Err(E::invalid_type(Unexpected::Bytes(bytes), &self)),
        }
    }

    /// Version 1 wrote NaN and both infinities as JSON's `null`. Which it was is lost, as NaN says.
    fn visit_unit<E: Error>(self) -> Result<f64, E> {
        if self.0 == Context::Version1 { Ok(f64::NAN) } else { Err(E::invalid_type(Unexpected::Unit, &self)) }
    }

    /// With its feature `arbitrary_precision`, `serde_json` presents a number as a map.
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<f64, A::Error> {
        let number = serde_json::Number::deserialize(MapAccessDeserializer::new(map))?;
        number.as_f64().ok_or_else(|| Error::custom("the number is out of range for a float"))
    }
}
