//! Describes a prime field as plain data, so that an operation of the IR can name its field. The arithmetic
//! is in `arithmetic`.

use std::fmt;

use internment::Intern;
use num_bigint::BigUint;
use serde::{Deserialize, Deserializer, Serialize};
use smallvec::SmallVec;

use crate::ir::Type;
use crate::{Error, ErrorKind, Result};

/// The bases of the Miller-Rabin test. They catch every composite number below 2^78.
const WITNESSES: [u32; 12] = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37];

/// A prime field. An element is stored as an unsigned integer below the modulus, in the same form
/// on every backend: `x * R` for the element `x`, where `R` is `2^`[`radix_bits`](Self::radix_bits).
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct Prime {
    /// An odd prime, least significant limb first. It has as many limbs as a stored element.
    pub modulus: &'static [u32],
    /// A generator of the multiplicative group, from which the roots of unity follow.
    pub generator: u64,
    /// Whether the modulus is `2^31 - 1` and an element is stored as it is, so that a product reduces by one sum.
    pub is_mersenne: bool,
}

impl Prime {
    /// The one copy of a field that was read from a file. An [`Op`](crate::ir::Op) is `Copy`, and so cannot own it.
    pub(crate) fn interned(modulus: &[u32], generator: u64, is_mersenne: bool) -> &'static Self {
        Intern::new(Self { modulus: Intern::<[u32]>::from(modulus).as_ref(), generator, is_mersenne })
            .as_ref()
    }

    /// The type of a stored element.
    pub const fn ty(&self) -> Type {
        Type::uint(32 * self.modulus.len() as u32)
    }

    /// Whether the modulus is `2^64 - 2^32 + 1`, which reduces a product by additions alone.
    pub const fn is_goldilocks(&self) -> bool {
        matches!(self.modulus, [1, u32::MAX])
    }

    /// The exponent of Montgomery's `R`, which is the stored width. It is 0 for a field that is faster in
    /// plain form.
    pub const fn radix_bits(&self) -> u32 {
        if self.is_goldilocks() || self.is_mersenne { 0 } else { self.ty().bits() }
    }

    /// The modulus.
    pub fn order(&self) -> BigUint {
        BigUint::from_slice(self.modulus)
    }

    /// The stored form of the element that `number` is congruent to.
    pub fn stored(&self, number: &BigUint) -> BigUint {
        (number << self.radix_bits()) % self.order()
    }

    /// Whether `number`, which must not be a multiple of the modulus, has a root of this prime `degree`.
    pub fn has_root(&self, number: &BigUint, degree: u32) -> bool {
        let units = self.order() - 1u32;
        &units % degree != BigUint::ZERO || number.modpow(&(units / degree), &self.order()) == 1u32.into()
    }

    /// An error if the odd modulus is composite, or if the generator gives no root of unity of order `2^s`.
    pub fn check(&self) -> Result<()> {
        let (order, generator) = (self.order(), BigUint::from(self.generator));
        let problem = if !WITNESSES.iter().all(|&witness| self.looks_prime_to(witness.into())) {
            format!("the modulus {order} of a field is not prime")
        } else if &generator % &order == BigUint::ZERO || self.has_root(&generator, 2) {
            format!(
                "{generator} is no generator modulo {order}: it is a square, so some roots of unity are not its powers"
            )
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::InvalidProgram, problem))
    }

    /// One round of the Miller-Rabin test.
    fn looks_prime_to(&self, witness: BigUint) -> bool {
        let (order, twos) = (self.order(), self.two_adicity());
        let minus_one = &order - 1u32;
        let first = witness.modpow(&(&minus_one >> twos), &order);
        let is_trivial = witness % &order == BigUint::ZERO || first == 1u32.into();
        let squares = std::iter::successors(Some(first), |power| Some(power * power % &order));
        is_trivial || squares.take(twos as usize).any(|power| power == minus_one)
    }

    /// The greatest `s` such that `2^s` divides the order of the multiplicative group. No radix-2 transform
    /// is longer than `2^s`.
    pub fn two_adicity(&self) -> u32 {
        (self.order() - 1u32).trailing_zeros().unwrap_or(0) as u32
    }
}

impl<'de> Deserialize<'de> for &'static Prime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (modulus, generator, is_mersenne) = <(SmallVec<[u32; 12]>, _, _)>::deserialize(deserializer)?;
        Ok(Prime::interned(&modulus, generator, is_mersenne))
    }
}

impl fmt::Debug for Prime {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "mod {:#x}", self.order())
    }
}

/// An operation on the stored elements of a prime field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Modular {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a * b + c * d + ...`, with this many terms, from 1 to 4. It may reduce only once.
    Dot(u8),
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
        match self {
            Modular::Add | Modular::Sub | Modular::Mul => 2,
            Modular::Dot(terms) => 2 * usize::from(terms),
            Modular::Inverse | Modular::FromInteger | Modular::ToInteger => 1,
        }
    }
}
