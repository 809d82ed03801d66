//! Prime fields, as plain data.

use std::fmt;

use num_bigint::BigUint;

use crate::ir::Type;

/// A prime field. An element is stored as an unsigned integer below the modulus, in the same form
/// on every backend: `x * R` for the element `x`, where `R` is `2^`[`radix_bits`](Self::radix_bits).
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Prime {
    /// An odd prime, least significant limb first. It has as many limbs as a stored element.
    pub modulus: &'static [u32],
    /// A generator of the multiplicative group, from which the roots of unity follow.
    pub generator: u64,
}

impl Prime {
    /// The type of a stored element.
    pub const fn ty(&self) -> Type {
        Type::uint(32 * self.modulus.len() as u32)
    }

    /// Whether the modulus is `2^64 - 2^32 + 1`, which reduces a product by additions alone.
    pub const fn is_goldilocks(&self) -> bool {
        matches!(self.modulus, [1, u32::MAX])
    }

    /// The stored width, for Montgomery's form; or 0, for a field that is faster without it.
    pub const fn radix_bits(&self) -> u32 {
        if self.is_goldilocks() { 0 } else { self.ty().bits() }
    }

    /// The modulus.
    pub fn order(&self) -> BigUint {
        BigUint::from_slice(self.modulus)
    }

    /// The `s` of the longest transform, `2^s`.
    pub fn two_adicity(&self) -> u32 {
        (self.order() - 1u32).trailing_zeros().unwrap_or(0) as u32
    }
}

impl fmt::Debug for Prime {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "mod {:#x}", self.order())
    }
}

/// An operation on the stored elements of a prime field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Modular {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `1 / a`, and 0 for 0.
    Inverse,
    /// The element that any integer of the stored width is congruent to.
    FromInteger,
    /// The integer below the modulus that an element stands for.
    ToInteger,
}

impl Modular {
    /// The number of operands.
    pub fn arity(self) -> usize {
        if matches!(self, Modular::Add | Modular::Sub | Modular::Mul) { 2 } else { 1 }
    }
}
