//! Readers of sequences whose memory and time follow the input, and not the length that it claims.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeSeed, Error, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::ecosystem::serde::floats::Context;
use crate::elem::layout::try_reserve;

/// Reads a `Vec`, but reserves nothing for its claimed length, and survives a lack of memory.
pub struct Growing<T> {
    context: Context,
    marker: PhantomData<T>,
}

impl<T> Growing<T> {
    pub fn new(context: Context) -> Self {
        Self { context, marker: PhantomData }
    }
}

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Growing<T> {
    type Value = Vec<T>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<T>, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Growing<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Vec<T>, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = sequence.next_element_seed(self.context.adapt(PhantomData))? {
            try_reserve(&mut entries, 1).map_err(Error::custom)?;
            entries.push(entry);
        }
        entries.shrink_to_fit();
        Ok(entries)
    }
}

/// Passes over `count` elements that hold nothing, such as `()`, which version 1 wrote one by one.
///
/// A format that describes itself spends a byte or more on each, so they must all be read. One like
/// postcard spends none, so a few bytes can claim more than could ever be counted. Only the first
/// kind can skip a value of unknown type, which tells them apart.
pub struct Blanks<T> {
    count: u64,
    marker: PhantomData<T>,
}

/// Up to this many elements are counted in every format.
const ALWAYS_COUNTED: u64 = 4096;

impl<T> Blanks<T> {
    pub fn new(count: u64) -> Self {
        Self { count, marker: PhantomData }
    }
}

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Blanks<T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Blanks<T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a sequence of {} elements", self.count)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<(), A::Error> {
        for read in 0..self.count {
            let is_there = if read == ALWAYS_COUNTED {
                let Ok(skipped) = sequence.next_element::<IgnoredAny>() else { return Ok(()) };
                skipped.is_some()
            } else {
                sequence.next_element::<T>()?.is_some()
            };
            if !is_there {
                return Err(Error::invalid_length(read as usize, &self));
            }
        }
        match sequence.next_element::<T>()? {
            None => Ok(()),
            Some(_) => Err(Error::custom(format_args!("too many elements, expected {}", self.count))),
        }
    }
}
