//! The types of scalars, and so of array columns.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The type of a scalar. Tuples do not exist here: the language spreads them over several values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// One byte in memory, holding 0 or 1.
    Bool,
    /// A two's complement integer, little-endian in memory.
    Int {
        /// 8, 16 or a multiple of 32.
        bits: u16,
        /// Whether the top bit is negative.
        signed: bool,
    },
    /// IEEE 754 binary32.
    F32,
    /// IEEE 754 binary64.
    F64,
    /// Several parts of one type, side by side in memory: a complex number, or an element of an
    /// extension field. It is chosen, moved and taken apart, and has no arithmetic. Not legal.
    Record {
        /// The width of a part, a multiple of 32.
        bits: u16,
        /// Whether the parts are floats. If not, they are unsigned integers.
        is_float: bool,
        /// The number of parts.
        count: u8,
    },
}

impl Type {
    /// The type of shift amounts and bit counts.
    pub const U32: Type = Type::uint(32);
    /// The type of indices and extents.
    pub const U64: Type = Type::uint(64);
    /// `i32`.
    pub const I32: Type = Type::sint(32);
    /// `i64`.
    pub const I64: Type = Type::sint(64);

    /// An unsigned integer.
    pub const fn uint(bits: u32) -> Type {
        Type::Int { bits: bits as u16, signed: false }
    }

    /// A signed integer.
    pub const fn sint(bits: u32) -> Type {
        Type::Int { bits: bits as u16, signed: true }
    }

    /// A record of `count` unsigned integers or floats.
    pub const fn record(part: Type, count: usize) -> Type {
        Type::Record { bits: part.bits() as u16, is_float: part.is_float(), count: count as u8 }
    }

    /// The type of each part of a record. Any other type is its own one part.
    pub const fn part(self) -> Type {
        match self {
            Type::Record { bits, is_float: false, .. } => Type::uint(bits as u32),
            Type::Record { bits: 32, .. } => Type::F32,
            Type::Record { .. } => Type::F64,
            _ => self,
        }
    }

    /// The number of its [parts](Self::part).
    pub const fn part_count(self) -> u8 {
        if let Type::Record { count, .. } = self { count } else { 1 }
    }

    /// Whether this is a record.
    pub const fn is_record(self) -> bool {
        matches!(self, Type::Record { .. })
    }

    /// The number of bits that carry the value.
    pub const fn bits(self) -> u32 {
        match self {
            Type::Bool => 1,
            Type::Int { bits, .. } => bits as u32,
            Type::F32 => 32,
            Type::F64 => 64,
            Type::Record { bits, count, .. } => bits as u32 * count as u32,
        }
    }

    /// The size in memory.
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// The number of 64-bit words that hold a value outside an array.
    pub const fn words(self) -> usize {
        self.bits().div_ceil(64) as usize
    }

    /// Whether this is an integer, which `bool` is not.
    pub const fn is_int(self) -> bool {
        matches!(self, Type::Int { .. })
    }

    /// Whether this is a signed integer.
    pub const fn is_signed(self) -> bool {
        matches!(self, Type::Int { signed: true, .. })
    }

    /// Whether this is `f32` or `f64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }

    /// The unsigned integer of the same width.
    pub const fn unsigned(self) -> Type {
        Type::uint(self.bits())
    }

    /// The signed integer of the same width.
    pub const fn signed(self) -> Type {
        Type::sint(self.bits())
    }

    /// An integer of another width and the same signedness.
    pub const fn with_bits(self, bits: u32) -> Type {
        Type::Int { bits: bits as u16, signed: self.is_signed() }
    }

    /// Ones in every bit of the type, up to 64.
    pub const fn mask(self) -> u64 {
        if self.bits() >= 64 { u64::MAX } else { (1 << self.bits()) - 1 }
    }

    /// The number that `bits` stands for in an integer or `bool` of at most 64 bits.
    pub const fn int_value(self, bits: u64) -> i128 {
        let spare = 64 - self.bits();
        if self.is_signed() { ((bits << spare) as i64 >> spare) as i128 } else { bits as i128 }
    }

    /// The least and greatest value of an integer or `bool` of at most 64 bits.
    pub const fn int_range(self) -> (i128, i128) {
        let mask = self.mask() as i128;
        if self.is_signed() { (-(mask >> 1) - 1, mask >> 1) } else { (0, mask) }
    }

    /// The number that `bits` stands for in a float.
    pub fn float_value(self, bits: u64) -> f64 {
        if self == Type::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
    }

    /// The bits of the least float that is positive and not subnormal.
    pub fn least_normal(self) -> u64 {
        1 << (if self == Type::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS } - 1)
    }

    /// The bits of the float nearest to `value`.
    pub fn float_bits(self, value: f64) -> u64 {
        if self == Type::F32 { (value as f32).to_bits().into() } else { value.to_bits() }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Bool => f.write_str("bool"),
            Type::Int { bits, signed } => write!(f, "{}{bits}", if *signed { 'i' } else { 'u' }),
            Type::F32 | Type::F64 => write!(f, "f{}", self.bits()),
            Type::Record { count, .. } => write!(f, "[{}; {count}]", self.part()),
        }
    }
}
