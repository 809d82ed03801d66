//! Version 1 of the saved form.
//!
//! Stored data depend on the name and the place of every field and variant here. A new variant goes last in its
//! enum. Any other change needs a new version, and a reader for each before it.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_bytes::ByteBuf;

pub(super) const VERSION: u32 = 1;

/// A program as serde sees it.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Program", deny_unknown_fields)]
pub struct Saved {
    /// The version. It comes first whether keys keep their order or are sorted, so a later version is refused
    /// for its number, and not for some unknown field.
    #[serde(deserialize_with = "known_version")]
    pub(super) accfuse_program: u32,
    /// The 128-bit XXH3 of the contents as postcard 1 writes them, in hexadecimal.
    pub(super) checksum: String,
    pub(super) contents: Contents,
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(D::Error::custom(format_args!(
            "the program has format version {other}, but this release of accfuse reads version {VERSION}"
        ))),
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Contents {
    pub arrays: [Vec<String>; 2],
    pub lengths: [Vec<u64>; 2],
    pub scalars: Vec<Type>,
    pub inputs: Vec<(Type, Vec<u32>)>,
    pub words: Vec<u64>,
    pub columns: Vec<ByteBuf>,
    /// Names and lines, which the graphs refer to by number.
    pub texts: Vec<String>,
    pub primes: Vec<Prime>,
    /// The last is the program, and each of the others is the body of one control in a later one.
    pub graphs: Vec<Graph>,
}

impl Contents {
    pub fn checksum(&self) -> String {
        let bytes = postcard::to_stdvec(self).expect("every sequence has a length");
        format!("{:032x}", crate::checksum(&bytes))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Prime {
    pub modulus: Vec<u32>,
    pub generator: u64,
    pub is_mersenne: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Type {
    Bool,
    Unsigned(u16),
    Signed(u16),
    F32,
    F64,
    /// The bits of each part of a record, and their number.
    Integers(u16, u8),
    Floats(u16, u8),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Graph {
    /// Each with its name and its line.
    pub nodes: Vec<(u32, u32, Node)>,
    pub outputs: Vec<View>,
}

/// A node, and one of its columns.
pub(super) type Column = (u32, u32);

/// A shape, and columns.
pub(super) type View = (Vec<Column>, Vec<Column>);

/// Whether a combiner is said to be associative, and to commute.
pub(super) type Laws = (bool, bool);

/// As in [`crate::graph::Node`]. Scans and recurrences run along the last axis.
#[derive(Serialize, Deserialize)]
pub(super) enum Node {
    Scalar(Type, u32),
    Input(Type, u32),
    Count(Vec<Column>),
    Require(Rule, Vec<Column>, Vec<Column>),
    Map(View, Closure),
    Fold {
        input: View,
        combine: Closure,
        seed: Option<Closure>,
        laws: Laws,
    },
    Scan {
        input: View,
        combine: Closure,
        laws: Laws,
    },
    Recurrence {
        input: View,
        step: Closure,
        init: Closure,
        is_implied: bool,
    },
    Split(View),
    Sort(View, Closure),
    /// It has no laws if no position occurs twice.
    Scatter {
        input: View,
        base: View,
        combine: Option<Closure>,
        laws: Option<Laws>,
    },
    Control {
        flow: Flow,
        scalars: Vec<Column>,
        columns: Vec<Column>,
        bodies: [u32; 2],
        arrays: Vec<[u32; 2]>,
    },
    Radix4(View, Option<(Column, [Column; 3])>),
    Transform {
        input: View,
        domain: Domain,
        is_inverse: bool,
        is_reversed: [bool; 2],
        len: Column,
    },
    Compute(View, Lifetime),
    Part(View, Border),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Rule {
    SameShape,
    SameCount,
    NoEmptyRow,
    Holds(ErrorKind, String),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Domain {
    Complex,
    Real(Type),
    /// A prime, and the limbs of a root of unity.
    Field(u32, Vec<u32>),
}

/// Its values are numbered in the order in which they are defined, the parameters first.
#[derive(Serialize, Deserialize)]
pub(super) struct Closure {
    pub params: Vec<Type>,
    pub code: Vec<Instruction>,
    pub results: Vec<u32>,
    pub reads: Vec<(Column, Vec<Column>)>,
    /// The line of each site.
    pub sites: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Instruction {
    Let(Op, Type, Vec<u32>),
    If(u32),
    /// With the results of the first arm.
    Else(Vec<u32>),
    /// With those of the second. It defines the outputs.
    EndIf(Vec<u32>),
    /// With the first state. It defines the current one, and opens the head.
    Loop(LoopKind, Vec<u32>),
    /// With the test that ends the head.
    While(u32),
    /// With the next state. It defines the last one.
    EndLoop(Vec<u32>),
}

/// As in [`crate::ir::Op`].
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Op {
    Const(u64),
    Plain(Plain),
    Math(MathFn),
    Modular(Modular, u32),
    Dot(u8, u32),
    Carryless(u8),
    Part(u8),
    Coord(u8),
    /// A slot and a site.
    Read(u32, u32),
    NonZero(u32),
}

pub(super) use super::names::{Border, ErrorKind, Flow, Lifetime, LoopKind, MathFn, Modular, Plain};
