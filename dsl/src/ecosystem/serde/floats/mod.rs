//! The floats inside an element.
//!
//! Left to themselves, JSON would write NaN and the infinities as `null`, and `half` an `f16` as its
//! bits. An element may be a user's struct with a `Serialize` of its own. So an [`Adapter`] stands
//! between the element and the format: it spells the floats, and passes all else through.

mod deserializer;
mod serializer;
mod spelling;
mod visitor;

/// The name that an `f16` gives itself as a newtype of `u16`.
const F16: &str = "f16";

/// Where a value is, which decides how its floats are spelt.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    /// In an array of version 1: an `f16` is its bits, and `null` may stand for a float.
    Version1,
    /// In an array of version 2.
    Version2,
    /// In an `f16` of version 2, so a `u16` is the bits of a float.
    Half,
    /// In a struct of version 2 that has a flattened field. serde reads those from a buffer of its own, where
    /// an adapter cannot tell an `f16` from another number, so an `f16` is stored as its bits.
    Flattened,
}

/// One of serde's serializers, deserializers, visitors or accessors, or a value for them. What it
/// hands on is adapted too, so it reaches floats at any depth.
pub struct Adapter<T> {
    inner: T,
    context: Context,
}

impl Context {
    pub fn adapt<T>(self, inner: T) -> Adapter<T> {
        Adapter { inner, context: self }
    }

    fn in_newtype(self, name: &str) -> Self {
        if self == Self::Version2 && name == F16 { Self::Half } else { self }
    }

    /// An element holds no map, so this is how serde presents a struct with a flattened field.
    fn in_map(self) -> Self {
        if self == Self::Version2 { Self::Flattened } else { self }
    }
}
