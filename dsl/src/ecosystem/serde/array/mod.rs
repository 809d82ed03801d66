//! Arrays: a version, a shape, the structure of an element, and the elements in row-major order.

mod read;
mod sequence;

use serde::ser::{Error, SerializeSeq, SerializeStruct};
use serde::{Serialize, Serializer};

use super::floats::Context;
use crate::{Array, Dim, Elem};

/// The version of the form that is written. A new one must leave a reader for each before it.
const VERSION: u32 = 2;

/// How many elements are gathered from their columns at once.
const BLOCK: usize = 4096;

/// A struct of `version`, which is 2, `shape`, `element`, and `values` in row-major order. It is the
/// same wherever the array was computed, and fails where [`Array::to_vec`] does.
///
/// ```
/// # use accfuse::prelude::*;
/// let table = Array::from_shape_vec((1, 2), vec![0.5, f32::INFINITY])?;
/// let expected = r#"{"version":2,"shape":[1,2],"element":"f32","values":[0.5,"Infinity"]}"#;
/// assert_eq!(serde_json::to_string(&table)?, expected);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl<T: Elem + Serialize, D: Dim> Serialize for Array<T, D> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // The names and the order are part of the form. Whether keys keep this order or are sorted,
        // `element` comes before `values`, so another type is refused before any value is misread.
        let mut fields = serializer.serialize_struct("Array", 4)?;
        fields.serialize_field("version", &VERSION)?;
        fields.serialize_field("shape", self.extents.as_slice())?;
        // Some formats number the fields, and this one had the next number in version 1.
        fields.skip_field("data")?;
        fields.serialize_field("element", &T::structure())?;
        fields.serialize_field("values", &Values(self))?;
        fields.end()
    }
}

/// The elements as a sequence, without a second copy of them all.
struct Values<'a, T, D>(&'a Array<T, D>);

impl<T: Elem + Serialize, D: Dim> Serialize for Values<'_, T, D> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // The shape says all there is to say of elements that hold nothing.
        let (array, len) = (self.0, if T::COLUMN_COUNT == 0 { 0 } else { self.0.len() });
        // An empty array has no block to report its fault.
        array.wait().map_err(Error::custom)?;
        let mut sequence = serializer.serialize_seq(Some(len))?;
        for start in (0..len).step_by(BLOCK) {
            let block =
                T::join_columns(&array.columns, start..len.min(start + BLOCK)).map_err(Error::custom)?;
            block
                .iter()
                .try_for_each(|element| sequence.serialize_element(&Context::Version2.adapt(element)))?;
        }
        sequence.end()
    }
}
