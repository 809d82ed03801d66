//! Arrays: a version, a shape, and the elements in row-major order.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, SeqAccess, Visitor};
use serde::ser::{self, SerializeSeq};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::shape::{check_count, check_rank};
use crate::{Array, Dim, Elem};

/// The version of the form that is written. A new one must leave a reader for each before it.
const VERSION: u32 = 1;

/// How many elements are gathered from their columns at once.
const BLOCK: usize = 4096;

/// The names and the order of these fields are part of the form.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Array", expecting = "an array with a version, a shape and data", deny_unknown_fields)]
struct Stored<Shape, Data> {
    /// It comes first, so that a later form is refused before any of it is misread.
    #[serde(deserialize_with = "known_version")]
    version: u32,
    shape: Shape,
    data: Data,
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(de::Error::custom(format_args!(
            "the array has format version {other}, but this release of accfuse reads version {VERSION}"
        ))),
    }
}

/// A struct of `version`, which is 1, `shape`, and `data` in row-major order. It is the same
/// wherever the array was computed, and fails where [`Array::to_vec`] does.
///
/// ```
/// # use accfuse::prelude::*;
/// let table = Backend::auto()?.run(sequence::<u8>(4).reshape((2, 2)))?;
/// assert_eq!(serde_json::to_string(&table)?, r#"{"version":1,"shape":[2,2],"data":[0,1,2,3]}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl<T: Elem + Serialize, D: Dim> Serialize for Array<T, D> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Stored { version: VERSION, shape: self.extents.as_slice(), data: Elements(self) }
            .serialize(serializer)
    }
}

/// An unknown version, another rank, or a shape that the data do not fill exactly is an error.
/// Memory grows with the elements that were read, whatever length is claimed.
///
/// ```
/// # use accfuse::prelude::*;
/// let text = r#"{"version": 1, "shape": [1, 2], "data": [0.5, 2.0]}"#;
/// assert_eq!(serde_json::from_str::<Array<f32, Dim2>>(text)?.shape(), (1, 2));
/// assert!(serde_json::from_str::<Array<f32, Dim1>>(text).is_err());
/// # Ok::<(), serde_json::Error>(())
/// ```
impl<'de, T: Elem + Deserialize<'de>, D: Dim> Deserialize<'de> for Array<T, D> {
    fn deserialize<De: Deserializer<'de>>(deserializer: De) -> Result<Self, De::Error> {
        let Stored { shape: Grown(extents), data: Grown(elements), .. } = Stored::deserialize(deserializer)?;
        check_rank::<D>(extents.len()).map_err(de::Error::custom)?;
        check_count(&extents, elements.len()).map_err(de::Error::custom)?;
        Self::adopt(extents.into(), elements).map_err(de::Error::custom)
    }
}

/// The elements as a sequence, without a second copy of them all.
struct Elements<'a, T, D>(&'a Array<T, D>);

impl<T: Elem + Serialize, D: Dim> Serialize for Elements<'_, T, D> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (array, len) = (self.0, self.0.len());
        // An empty array has no block to report its fault.
        array.wait().map_err(ser::Error::custom)?;
        let mut sequence = serializer.serialize_seq(Some(len))?;
        for start in (0..len).step_by(BLOCK) {
            let block =
                T::join_columns(&array.columns, start..len.min(start + BLOCK)).map_err(ser::Error::custom)?;
            block.iter().try_for_each(|element| sequence.serialize_element(element))?;
        }
        sequence.end()
    }
}

/// A sequence that reserves nothing for its claimed length, as a `Vec` would, and survives a lack of memory.
struct Grown<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Grown<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Growing(PhantomData))
    }
}

struct Growing<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Growing<T> {
    type Value = Grown<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Grown<T>, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = sequence.next_element()? {
            entries.try_reserve(1).map_err(de::Error::custom)?;
            entries.push(entry);
        }
        entries.shrink_to_fit();
        Ok(Grown(entries))
    }
}
