//! The adapter that writes an element.

use std::fmt::Display;

use serde::ser::*;

use super::spelling::{Narrow, non_finite_text};
use super::{Adapter, Context};
use crate::f16;

impl<T: Serialize + ?Sized> Serialize for Adapter<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.inner.serialize(self.context.adapt(serializer))
    }
}

/// Methods whose arguments hold no float.
macro_rules! pass {
    ($($method:ident($($argument:ident: $Type:ty),*);)*) => {$(
        fn $method(self, $($argument: $Type),*) -> Result<S::Ok, S::Error> {
            self.inner.$method($($argument),*)
        }
    )*};
}

/// Methods that begin a value with several parts.
macro_rules! begin {
    ($($method:ident($($argument:ident: $Type:ty),*) -> $Compound:ident;)*) => {$(
        type $Compound = Adapter<S::$Compound>;

        fn $method(self, $($argument: $Type),*) -> Result<Self::$Compound, S::Error> {
            Ok(self.context.adapt(self.inner.$method($($argument),*)?))
        }
    )*};
}

type Name = &'static str;

impl<S: Serializer> Serializer for Adapter<S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeMap = Adapter<S::SerializeMap>;

    fn serialize_f64(self, x: f64) -> Result<S::Ok, S::Error> {
        if x.is_finite() || !self.is_human_readable() {
            return self.inner.serialize_f64(x);
        }
        self.inner.serialize_str(&non_finite_text(x))
    }

    fn serialize_f32(self, x: f32) -> Result<S::Ok, S::Error> {
        if x.is_finite() || !self.is_human_readable() {
            return self.inner.serialize_f32(x);
        }
        self.inner.serialize_str(&non_finite_text(x.widen()))
    }

    fn serialize_u16(self, bits: u16) -> Result<S::Ok, S::Error> {
        let half = f16::from_bits(bits);
        if self.context != Context::Half {
            self.inner.serialize_u16(bits)
        } else if !self.is_human_readable() {
            // Not as an integer: inside a tagged enum the reader is told that the format is
            // human-readable, and would take an integer for the value.
            self.inner.serialize_bytes(&half.to_le_bytes())
        } else if half.is_finite() {
            self.inner.serialize_f32(half.to_f32())
        } else {
            self.inner.serialize_str(&non_finite_text(half.widen()))
        }
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.inner.serialize_newtype_struct(name, &self.context.in_newtype(name).adapt(value))
    }

    fn serialize_map(self, len: Option<usize>) -> Result<Self::SerializeMap, S::Error> {
        Ok(self.context.in_map().adapt(self.inner.serialize_map(len)?))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.inner.serialize_some(&self.context.adapt(value))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.inner.serialize_newtype_variant(name, index, variant, &self.context.adapt(value))
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.inner.collect_str(value)
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }

    pass! {
        serialize_i8(x: i8); serialize_i16(x: i16); serialize_i32(x: i32); serialize_i64(x: i64);
        serialize_i128(x: i128); serialize_u8(x: u8); serialize_u32(x: u32); serialize_u64(x: u64);
        serialize_u128(x: u128); serialize_bool(x: bool); serialize_char(x: char); serialize_str(x: &str);
        serialize_bytes(x: &[u8]); serialize_none(); serialize_unit(); serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    begin! {
        serialize_seq(len: Option<usize>) -> SerializeSeq;
        serialize_tuple(len: usize) -> SerializeTuple;
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeTupleVariant;
        serialize_struct(name: Name, len: usize) -> SerializeStruct;
        serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeStructVariant;
    }
}

macro_rules! compounds {
    ($($Compound:ident: $($method:ident($($key:ident)?)),* $(=> $skip:ident)?;)*) => {$(
        impl<S: $Compound> $Compound for Adapter<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Result<(), S::Error> {
                self.inner.$method($($key,)? &self.context.adapt(value))
            })*

            $(fn $skip(&mut self, key: Name) -> Result<(), S::Error> {
                self.inner.$skip(key)
            })?

            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(key) => skip_field;
    SerializeStructVariant: serialize_field(key) => skip_field;
}
