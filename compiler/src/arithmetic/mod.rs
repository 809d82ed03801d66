//! Sums and products of field elements and complex numbers, in machine words.
//!
//! Between being unpacked and packed again, a number is in whatever form is fastest, and is reduced
//! only when the next operation needs that. A closure packs what it stores, compares or carries
//! round a loop, and a transform only after its last butterfly.

mod columns;
pub mod complex;
mod digits;
mod goldilocks;
mod limbs;
pub mod modular;
mod quarters;
pub(crate) mod small;

use num_bigint::BigUint;
use smallvec::{SmallVec, smallvec};

use crate::build::Val;
use crate::field::Prime;
use crate::ir::Type;
use crate::target::{Isa, Target};
use digits::{Digits, Multiplier};

/// The most terms of a [sum of products](Residues::sum_of_products).
const MOST_PRODUCTS: usize = 4;

/// The words of a number.
pub type Words<'b> = SmallVec<[Val<'b>; 5]>;

/// An unpacked number.
#[derive(Clone)]
pub struct Number<'b> {
    /// Its words.
    pub words: Words<'b>,
    /// A residue is less than this many times its modulus.
    pub bound: u32,
}

impl<'b> Number<'b> {
    fn of(word: Val<'b>, bound: u32) -> Self {
        Self { words: smallvec![word], bound }
    }
}

/// The one type that holds `count` words.
pub fn bundle_type(word: Type, count: usize) -> Type {
    if count == 1 { word } else { Type::record(word, count) }
}

/// Words as one value of a [`bundle_type`].
pub fn bundle<'b>(words: &[Val<'b>]) -> Val<'b> {
    if let [word] = words { *word } else { words[0].builder.compose(words) }
}

/// The words of a [`bundle`].
pub fn unbundle(x: Val) -> Words {
    x.parts().collect()
}

/// What a transform does to its elements.
pub trait Arithmetic {
    /// The type and the count of the words of a number.
    fn words(&self) -> (Type, usize);

    /// The number that a stored element stands for.
    fn unpack<'b>(&self, stored: Val<'b>) -> Number<'b>;

    /// The stored form of a number.
    fn pack<'b>(&self, x: &Number<'b>) -> Val<'b>;

    /// Normalises a number to as many words as [`Self::words`] says. The result of an operation may have
    /// more.
    fn settle<'b>(&self, x: &Number<'b>) -> Number<'b> {
        x.clone()
    }

    /// `x + y`.
    fn add<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b>;

    /// `x - y`.
    fn sub<'b>(&self, x: &Number<'b>, y: &Number<'b>) -> Number<'b>;

    /// `x` times a factor that the host has prepared. The result's bound does not depend on `x`.
    fn scale<'b>(&self, x: &Number<'b>, factor: &[Val<'b>]) -> Number<'b>;

    /// Whether it is faster in the vectors of `isa` than in scalars.
    fn is_for_vectors(&self, isa: Isa) -> bool;

    /// Whether multiplying by roots of unity of low order is so cheap that a high radix is worth its register
    /// spills.
    fn has_cheap_roots(&self) -> bool {
        false
    }
}

/// The arithmetic of a prime field.
pub trait Residues: Arithmetic {
    /// The words that [`Arithmetic::scale`] takes for a factor below the modulus.
    fn prepare(&self, factor: &BigUint) -> Vec<u64>;

    /// The stored form of the product of two stored elements. `y` need not be below the modulus.
    fn multiply<'b>(&self, x: Val<'b>, y: Val<'b>) -> Val<'b>;

    /// `x` times a stored element.
    fn by_element<'b>(&self, x: &Number<'b>, y: Val<'b>) -> Number<'b> {
        self.unpack(self.multiply(self.pack(x), y))
    }

    /// The sum of the products of a few pairs. It may reduce only once.
    fn sum_of_products<'b>(&self, pairs: &[[Number<'b>; 2]]) -> Number<'b> {
        let products = pairs.iter().map(|[x, y]| self.by_element(x, self.pack(y)));
        products.reduce(|sum, product| self.add(&sum, &product)).expect("there is a term")
    }

    /// `x` times a factor below the modulus, and whether that came out negated, if shifts can do it.
    fn by_power_of_two<'b>(&self, _: &Number<'b>, _: &BigUint) -> Option<(Number<'b>, bool)> {
        None
    }

    /// `x` times any factor below the modulus, and whether that came out negated.
    fn times<'b>(&self, x: &Number<'b>, factor: &BigUint) -> (Number<'b>, bool) {
        self.by_power_of_two(x, factor).unwrap_or_else(|| (by_constant(self, x, factor), false))
    }
}

fn by_constant<'b>(field: &(impl Residues + ?Sized), x: &Number<'b>, factor: &BigUint) -> Number<'b> {
    field.scale(x, &field.prepare(factor).into_iter().map(|word| x.words[0].like(word)).collect::<Words>())
}

/// The arithmetic that multiplies fastest on `target`.
pub fn for_products(prime: &Prime, target: &Target) -> Box<dyn Residues> {
    if target.has_ifma && prime.ty().bits() > 64 {
        return Box::new(Digits::new(prime, Multiplier::Fused));
    }
    // With more digits, a column of products would overflow its word.
    if target.gpu().is_some() && target.int_bits == 64 && (65..=768).contains(&prime.ty().bits()) {
        return Box::new(Digits::new(prime, Multiplier::Scalars));
    }
    for_sums(prime, target)
}

/// The arithmetic that runs butterflies fastest, which may take long to unpack.
pub fn for_transforms(prime: &Prime, target: &Target) -> Box<dyn Residues> {
    // Digits would take twice the memory of a workgroup.
    if target.gpu().is_some() {
        return if prime.is_goldilocks() { Box::new(quarters::Quarters) } else { for_sums(prime, target) };
    }
    // The code of a product grows with the square of its digits.
    if target.isa() > Isa::Scalar && !target.has_ifma && (65..=256).contains(&prime.ty().bits()) {
        return Box::new(Digits::new(prime, Multiplier::Words));
    }
    for_products(prime, target)
}

/// The arithmetic that unpacks most cheaply, which suits a function that only adds.
pub fn for_sums(prime: &Prime, target: &Target) -> Box<dyn Residues> {
    match prime.modulus {
        _ if prime.is_goldilocks() => Box::new(goldilocks::Goldilocks::new(target.isa())),
        &[modulus] if modulus < 1 << 31 => Box::new(small::Small {
            modulus,
            is_mersenne: prime.is_mersenne,
            has_vectors: target.isa() >= Isa::Avx2,
        }),
        _ => Box::new(limbs::Limbs::new(prime, target)),
    }
}

/// The inverse of an odd number modulo 2^64. Each of Newton's steps doubles the bits that are right.
fn word_inverse(odd: u64) -> u64 {
    (0..6).fold(1, |inverse: u64, _| inverse.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(inverse))))
}

/// The low `count` digits of `bits` each.
fn digits_of(number: &BigUint, bits: u32, count: usize) -> Vec<u64> {
    let words: SmallVec<[u64; 13]> = number.iter_u64_digits().collect();
    let word = |k: u32| u128::from(words.get(k as usize).copied().unwrap_or(0));
    let digit = |start: u32| ((word(start / 64 + 1) << 64 | word(start / 64)) >> (start % 64)) as u64;
    (0..count as u32).map(|k| digit(bits * k) & (u64::MAX >> (64 - bits))).collect()
}

/// The limbs of type `limb` of an integer.
fn split(x: Val, limb: Type) -> Words {
    (0..x.ty().bits()).step_by(limb.bits() as usize).map(|start| (x >> start).cast(limb)).collect()
}

/// The integer of type `ty` with these limbs.
fn join<'b>(limbs: &[Val<'b>], ty: Type) -> Val<'b> {
    let word = |limbs: &[Val<'b>]| match *limbs {
        [low, high] => high.cast(Type::U64) << 32 | low.cast(Type::U64),
        _ => limbs[0].cast(Type::U64),
    };
    let words: Words = limbs.chunks(8 / limbs[0].ty().bytes() as usize).map(word).collect();
    if let [word] = words[..] {
        word.cast(ty)
    } else {
        limbs[0].builder.op(crate::ir::Op::Concat, ty, &words)
    }
}
