//! Opens arrays of every version.
//!
//! Version 1 has `version`, `shape` and `data`. Version 2 spells floats in another way, and calls
//! its elements `values`. So they can be read as they come, even ahead of the version.

use std::fmt;
use std::marker::PhantomData;

use accfuse_compiler::fault::element_count;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::VERSION;
use super::sequence::{Blanks, Growing};
use crate::ecosystem::serde::floats::Context;
use crate::elem::Columns;
use crate::shape::{check_count, check_rank};
use crate::{Array, Dim, Elem};

/// The most characters of a stored structure that an error repeats.
const MAX_SHOWN: usize = 1000;

/// The fields of all versions. Some formats number them, so the order is part of the form.
#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Field {
    Version,
    Shape,
    Data,
    Element,
    Values,
    Unknown(String),
}

const FIELDS: &[&str] = &["version", "shape", "data", "element", "values"];
const FIELDS_1: &[&str] = &["version", "shape", "data"];
const FIELDS_2: &[&str] = &["version", "shape", "element", "values"];

/// Another type of element, another rank, an unknown version, or a shape that the values do not fill
/// exactly is an error. Memory grows with the elements that were read, whatever length is claimed.
///
/// Version 1 opens too. It does not record the type of its elements, so that cannot be checked.
///
/// ```
/// # use accfuse::prelude::*;
/// let text = r#"{"version": 2, "shape": [1, 2], "element": "f32", "values": [0.5, 2.0]}"#;
/// assert_eq!(serde_json::from_str::<Array<f32, Dim2>>(text)?.shape(), (1, 2));
/// assert!(serde_json::from_str::<Array<f32, Dim1>>(text).is_err());
/// assert!(serde_json::from_str::<Array<f64, Dim2>>(text).is_err());
/// # Ok::<(), serde_json::Error>(())
/// ```
impl<'de, T: Elem + Deserialize<'de>, D: Dim> Deserialize<'de> for Array<T, D> {
    fn deserialize<De: Deserializer<'de>>(deserializer: De) -> Result<Self, De::Error> {
        deserializer.deserialize_struct("Array", FIELDS, ArrayVisitor(PhantomData))
    }
}

struct ArrayVisitor<T, D>(PhantomData<(T, D)>);

impl<'de, T: Elem + Deserialize<'de>, D: Dim> Visitor<'de> for ArrayVisitor<T, D> {
    type Value = Array<T, D>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array with a version, a shape and values")
    }

    /// The fields without their names, as in postcard.
    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let version = check_version(next(&mut fields, "version", PhantomData)?)?;
        let shape = next(&mut fields, "shape", Growing::new(Context::Version1))?;
        let (name, context) = if version == 1 {
            ("data", Context::Version1)
        } else {
            check_element::<T, _>(&next(&mut fields, "element", PhantomData::<String>)?)?;
            ("values", Context::Version2)
        };
        if T::COLUMN_COUNT > 0 {
            let elements = next(&mut fields, name, Growing::new(context))?;
            return filled(shape, elements);
        }
        let count = if version == 1 { element_count(&shape).map_err(Error::custom)? } else { 0 };
        next(&mut fields, name, Blanks::<T>::new(count))?;
        blank(shape)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let (mut version, mut shape, mut data, mut element, mut values) = (None, None, None, None, None);
        // It may belong to a later version, which is then the error to report.
        let mut unknown = None;
        while let Some(field) = fields.next_key()? {
            match field {
                Field::Version => set(&mut version, "version", check_version(fields.next_value()?)?)?,
                Field::Shape => {
                    set(&mut shape, "shape", fields.next_value_seed(Growing::new(Context::Version1))?)?
                }
                Field::Data => {
                    set(&mut data, "data", fields.next_value_seed(Growing::new(Context::Version1))?)?
                }
                Field::Element => {
                    set(&mut element, "element", check_element::<T, _>(&fields.next_value::<String>()?)?)?
                }
                Field::Values => {
                    set(&mut values, "values", fields.next_value_seed(Growing::new(Context::Version2))?)?
                }
                Field::Unknown(name) => {
                    fields.next_value::<IgnoredAny>()?;
                    unknown.get_or_insert(name);
                }
            }
        }
        let is_version_1 = required(version, "version")? == 1;
        let (expected, foreign) = if is_version_1 {
            (FIELDS_1, element.map(|()| "element").or(values.is_some().then_some("values")))
        } else {
            (FIELDS_2, data.is_some().then_some("data"))
        };
        if let Some(name) = unknown.as_deref().or(foreign) {
            return Err(Error::unknown_field(name, expected));
        }
        let shape = required(shape, "shape")?;
        if is_version_1 {
            return filled(shape, required(data, "data")?);
        }
        required(element, "element")?;
        let values = required(values, "values")?;
        if T::COLUMN_COUNT == 0 && values.is_empty() { blank(shape) } else { filled(shape, values) }
    }
}

fn next<'de, A: SeqAccess<'de>, S: DeserializeSeed<'de>>(
    fields: &mut A,
    name: &'static str,
    seed: S,
) -> Result<S::Value, A::Error> {
    required(fields.next_element_seed(seed)?, name)
}

fn set<V, E: Error>(field: &mut Option<V>, name: &'static str, value: V) -> Result<(), E> {
    field.replace(value).map_or(Ok(()), |_| Err(E::duplicate_field(name)))
}

fn required<V, E: Error>(field: Option<V>, name: &'static str) -> Result<V, E> {
    field.ok_or_else(|| E::missing_field(name))
}

fn check_version<E: Error>(version: u32) -> Result<u32, E> {
    if (1..=VERSION).contains(&version) {
        return Ok(version);
    }
    Err(E::custom(format_args!(
        "the array has format version {version}, but this release of accfuse reads versions 1 to {VERSION}"
    )))
}

fn check_element<T: Elem, E: Error>(stored: &str) -> Result<(), E> {
    let wanted = T::structure();
    if stored == wanted {
        return Ok(());
    }
    Err(E::custom(format_args!("the array holds `{stored:.MAX_SHOWN$}`, but `{wanted}` was asked for")))
}

fn filled<T: Elem, D: Dim, E: Error>(shape: Vec<u64>, elements: Vec<T>) -> Result<Array<T, D>, E> {
    check_rank::<D>(shape.len()).map_err(E::custom)?;
    check_count(&shape, elements.len()).map_err(E::custom)?;
    Array::adopt(shape.into(), elements).map_err(E::custom)
}

/// An array of elements that hold nothing, such as `()`.
fn blank<T: Elem, D: Dim, E: Error>(shape: Vec<u64>) -> Result<Array<T, D>, E> {
    check_rank::<D>(shape.len()).map_err(E::custom)?;
    element_count(&shape).map_err(E::custom)?;
    Ok(Array::from_parts(shape.into(), Columns::new()))
}
