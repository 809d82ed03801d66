//! Prime fields by their definition: leave the stored form, compute with the numbers, and return to it.

use accfuse_compiler::field::{Modular, Prime};
use num_bigint::{BigInt, Sign};

/// The integers modulo a prime.
pub struct Field {
    order: BigInt,
    radix_bits: u32,
    radix_inverse: BigInt,
}

impl Field {
    pub fn new(prime: &Prime) -> Self {
        let (order, radix_bits) = (BigInt::from(prime.order()), prime.radix_bits());
        let radix_inverse = (BigInt::from(1) << radix_bits).modinv(&order).expect("the modulus is odd");
        Self { order, radix_bits, radix_inverse }
    }

    /// The number below the modulus that a stored element stands for.
    pub fn number(&self, stored: &BigInt) -> BigInt {
        stored * &self.radix_inverse % &self.order
    }

    /// The stored element that any number is congruent to.
    pub fn stored(&self, number: BigInt) -> BigInt {
        let remainder = (number << self.radix_bits) % &self.order;
        if remainder.sign() == Sign::Minus { remainder + &self.order } else { remainder }
    }

    pub fn apply(&self, op: Modular, args: &[BigInt]) -> BigInt {
        let number = |k: usize| self.number(&args[k]);
        self.stored(match op {
            Modular::Add => number(0) + number(1),
            Modular::Sub => number(0) - number(1),
            Modular::Mul | Modular::Dot(_) => {
                (0..args.len()).step_by(2).map(|k| number(k) * number(k + 1)).sum()
            }
            Modular::Inverse => number(0).modinv(&self.order).unwrap_or_default(),
            Modular::FromInteger => args[0].clone(),
            Modular::ToInteger => return number(0),
        })
    }
}
