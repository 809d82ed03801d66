//! The adapter that reads an element.

use std::fmt;

use serde::de::*;

use super::spelling::{Narrow, parse_non_finite};
use super::visitor::FloatVisitor;
use super::{Adapter, Context};
use crate::f16;

type Name = &'static str;
type Names = &'static [Name];

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Adapter<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(self.context.adapt(deserializer))
    }
}

fn narrowed<T: Narrow, E: Error>(x: f64, name: Name) -> Result<T, E> {
    T::narrow(x).ok_or_else(|| E::custom(format_args!("{x:?} is out of range for {name}")))
}

/// Methods for values that hold no float.
macro_rules! pass {
    ($($method:ident($($argument:ident: $Type:ty),*);)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $Type,)* visitor: V) -> Result<V::Value, Self::Error> {
            self.inner.$method($($argument,)* visitor)
        }
    )*};
}

/// Methods for values that may hold some.
macro_rules! descend {
    ($($method:ident($($argument:ident: $Type:ty),*);)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $Type,)* visitor: V) -> Result<V::Value, Self::Error> {
            self.inner.$method($($argument,)* self.context.adapt(visitor))
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Adapter<D> {
    type Error = D::Error;

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        if !self.is_human_readable() {
            return self.inner.deserialize_f64(visitor);
        }
        visitor.visit_f64(self.inner.deserialize_any(FloatVisitor(self.context))?)
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        if !self.is_human_readable() {
            return self.inner.deserialize_f32(visitor);
        }
        visitor.visit_f32(narrowed(self.inner.deserialize_any(FloatVisitor(self.context))?, "f32")?)
    }

    fn deserialize_u16<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        let x = match self.context {
            Context::Half if self.is_human_readable() => {
                self.inner.deserialize_any(FloatVisitor(self.context))?
            }
            Context::Half => self.inner.deserialize_bytes(FloatVisitor(self.context))?,
            _ => return self.inner.deserialize_u16(visitor),
        };
        visitor.visit_u16(narrowed::<f16, _>(x, "f16")?.to_bits())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: Name,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.inner.deserialize_newtype_struct(name, self.context.in_newtype(name).adapt(visitor))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_map(self.context.in_map().adapt(visitor))
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }

    pass! {
        deserialize_i8(); deserialize_i16(); deserialize_i32(); deserialize_i64(); deserialize_i128();
        deserialize_u8(); deserialize_u32(); deserialize_u64(); deserialize_u128(); deserialize_bool();
        deserialize_char(); deserialize_str(); deserialize_string(); deserialize_bytes(); deserialize_byte_buf();
        deserialize_unit(); deserialize_unit_struct(name: Name); deserialize_identifier();
        deserialize_ignored_any();
    }

    descend! {
        deserialize_any(); deserialize_option(); deserialize_seq(); deserialize_tuple(len: usize);
        deserialize_tuple_struct(name: Name, len: usize); deserialize_struct(name: Name, fields: Names);
        deserialize_enum(name: Name, variants: Names);
    }
}

macro_rules! visit_plain {
    ($($method:ident($($argument:ident: $Type:ty)?);)*) => {$(
        fn $method<E: Error>(self, $($argument: $Type)?) -> Result<V::Value, E> {
            self.inner.$method($($argument)?)
        }
    )*};
}

/// A visitor is adapted, and given text, only where serde buffers a value before it knows its type.
/// So this is the last chance to make a float of it.
macro_rules! visit_text {
    ($($method:ident($Type:ty);)*) => {$(
        fn $method<E: Error>(self, text: $Type) -> Result<V::Value, E> {
            match parse_non_finite(text.as_ref()).filter(|_| self.context != Context::Version1) {
                Some(x) => self.inner.visit_f64(x),
                None => self.inner.$method(text),
            }
        }
    )*};
}

macro_rules! visit_parts {
    ($($method:ident($Access:ident);)*) => {$(
        fn $method<A: $Access<'de>>(self, parts: A) -> Result<V::Value, A::Error> {
            self.inner.$method(self.context.adapt(parts))
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Adapter<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.expecting(f)
    }

    visit_plain! {
        visit_i8(x: i8); visit_i16(x: i16); visit_i32(x: i32); visit_i64(x: i64); visit_i128(x: i128);
        visit_u8(x: u8); visit_u16(x: u16); visit_u32(x: u32); visit_u64(x: u64); visit_u128(x: u128);
        visit_f32(x: f32); visit_f64(x: f64); visit_bool(x: bool); visit_char(x: char); visit_none();
        visit_unit(); visit_bytes(x: &[u8]); visit_borrowed_bytes(x: &'de [u8]); visit_byte_buf(x: Vec<u8>);
    }

    visit_text! {
        visit_str(&str); visit_borrowed_str(&'de str); visit_string(String);
    }

    visit_parts! {
        visit_some(Deserializer); visit_newtype_struct(Deserializer); visit_seq(SeqAccess); visit_map(MapAccess);
        visit_enum(EnumAccess);
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Adapter<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_element_seed(self.context.adapt(seed))
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Adapter<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(self.context.adapt(seed))
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

impl<'de, A: EnumAccess<'de>> EnumAccess<'de> for Adapter<A> {
    type Error = A::Error;
    type Variant = Adapter<A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self::Variant), A::Error> {
        let (tag, variant) = self.inner.variant_seed(seed)?;
        Ok((tag, self.context.adapt(variant)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Adapter<A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.newtype_variant_seed(self.context.adapt(seed))
    }

    descend! {
        tuple_variant(len: usize); struct_variant(fields: Names);
    }
}
