//! Any prime, in the target's limbs, with Montgomery's product. A number is always below the modulus.
//!
//! The limbs of the modulus are constants, so those that are 0 or 1 cost no multiplication.

use std::iter::zip;

use num_bigint::BigUint;

use super::{Arithmetic, Number, Residues, Words, digits_of, join, split, word_inverse};
use crate::build::Val;
use crate::build::choose;
use crate::field::Prime;
use crate::ir::Type;
use crate::legalize::limbs::arith::{add, sub};
use crate::target::{Isa, Target};

pub struct Limbs {
    stored: Type,
    limb: Type,
    order: BigUint,
    modulus: Vec<u64>,
    /// Whether twice the modulus fits the limbs.
    has_spare_bit: bool,
}

impl Limbs {
    pub fn new(prime: &Prime, target: &Target) -> Self {
        let (stored, order) = (prime.ty(), prime.order());
        let bits = if stored.bits().is_multiple_of(target.limb_bits) { target.limb_bits } else { 32 };
        let modulus = digits_of(&order, bits, (stored.bits() / bits) as usize);
        Self {
            stored,
            limb: Type::uint(bits),
            has_spare_bit: order.bits() < stored.bits().into(),
            order,
            modulus,
        }
    }

    fn modulus<'b>(&self, like: Val<'b>) -> Words<'b> {
        self.modulus.iter().map(|&limb| like.like(limb)).collect()
    }

    /// A number below twice the modulus, with `top` above its limbs.
    fn reduced<'b>(&self, x: &[Val<'b>], top: Val<'b>) -> Number<'b> {
        let (less, borrow) = sub(x, &self.modulus(top), top.like(0));
        let is_below = if self.has_spare_bit { borrow.differs(0) } else { top.lt(borrow) };
        Number { words: choose(is_below, x, &less).into_iter().collect(), bound: 1 }
    }

    /// `x * y / R`, a limb of `y` at a time. The total stays below twice the modulus if `x` is below it.
    fn product<'b>(&self, x: &[Val<'b>], y: &[Val<'b>]) -> Number<'b> {
        let (zero, modulus) = (x[0].like(0), self.modulus(x[0]));
        let add_row = |total: &mut [Val<'b>], row: &[Val<'b>], factor: Val<'b>| {
            zip(total, row).fold(zero, |mut carry, (sum, &limb)| {
                (*sum, carry) = match limb.constant() {
                    Some(1) if carry == zero => sum.add_carry(factor, 0),
                    _ => factor.wide_mul_add(limb, *sum, carry),
                };
                carry
            })
        };
        let (mut total, mut top) = (vec![zero; x.len()], zero);
        for &y in y {
            let above = add_row(&mut total, x, y);
            let quotient = match word_inverse(self.modulus[0]) {
                1 => -total[0],
                inverse => total[0] * inverse.wrapping_neg(),
            };
            let more = add_row(&mut total, &modulus, quotient);
            total.remove(0);
            let last;
            (last, top) = if self.has_spare_bit { (above + more, zero) } else { above.add_carry(more, top) };
            total.push(last);
        }
        self.reduced(&total, top)
    }
}

impl Arithmetic for Limbs {
    fn words(&self) -> (Type, usize) {
        (self.limb, self.modulus.len())
    }

    fn unpack<'b>(&self, stored: Val<'b>) -> Number<'b> {
        Number { words: split(stored, self.limb), bound: 1 }
    }

    fn pack<'b>(&self, x: &Number<'b>) -> Val<'b> {
        join(&x.words, self.stored)
    }

    fn add<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        let (sum, carry) = add(&x.words, &y.words, x.words[0].like(0));
        self.reduced(&sum, carry)
    }

    fn sub<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b> {
        let zero = x.words[0].like(0);
        let (difference, borrow) = sub(&x.words, &y.words, zero);
        let correction: Words = self.modulus(zero).into_iter().map(|limb| -borrow & limb).collect();
        Number { words: add(&difference, &correction, zero).0.into_iter().collect(), bound: 1 }
    }

    fn scale<'b>(&self, x: &Number<'b>, factor: &[Val<'b>]) -> Number<'b> {
        self.product(factor, &x.words)
    }

    fn is_for_vectors(&self, _: Isa) -> bool {
        false
    }
}

impl Residues for Limbs {
    fn prepare(&self, factor: &BigUint) -> Vec<u64> {
        digits_of(&((factor << self.stored.bits()) % &self.order), self.limb.bits(), self.modulus.len())
    }

    fn multiply<'b>(&self, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        self.pack(&self.product(&split(x, self.limb), &split(y, self.limb)))
    }
}
