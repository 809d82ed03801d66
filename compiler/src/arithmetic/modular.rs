//! Spells out the operations of prime fields in machine words.

use num_bigint::BigUint;
use rustc_hash::FxHashMap;

use super::{Residues, for_products, for_sums};
use crate::build::{Val, rewrite};
use crate::field::{Modular, Prime};
use crate::ir::{Func, LoopKind, Op, Type};
use crate::target::Target;

/// `func` without [`Op::Modular`].
pub fn lower(func: &Func, target: &Target) -> Func {
    if !func.any(|inst| matches!(inst.op, Op::Modular(..))) {
        return func.clone();
    }
    let mut fields = FxHashMap::default();
    rewrite(func, func.stage, |_, inst, args| {
        let Op::Modular(op, prime) = inst.op else { return None };
        let (sums, products) =
            fields.entry(prime).or_insert_with(|| (for_sums(prime, target), for_products(prime, target)));
        let (x, radix) = (args[0], BigUint::from(1u32) << prime.radix_bits());
        Some(match op {
            Modular::Add => sums.pack(&sums.add(&sums.unpack(x), &sums.unpack(args[1]))),
            Modular::Sub => sums.pack(&sums.sub(&sums.unpack(x), &sums.unpack(args[1]))),
            Modular::Mul => products.multiply(x, args[1]),
            Modular::Dot(_) => products.dot(args),
            Modular::Inverse => inverse(x, prime, &**products),
            Modular::FromInteger => products.multiply(constant(x, &(radix.pow(2) % prime.order())), x),
            Modular::ToInteger if prime.radix_bits() == 0 => x,
            Modular::ToInteger => products.multiply(x, x.like(1)),
        })
    })
}

fn constant<'b>(like: Val<'b>, number: &BigUint) -> Val<'b> {
    like.builder.words(like.ty(), |k| number.iter_u64_digits().nth(k).unwrap_or(0))
}

/// Fermat's `x^(p - 2)`. Every lane takes the same way through the bits of that exponent.
fn inverse<'b>(x: Val<'b>, prime: &Prime, field: &dyn Residues) -> Val<'b> {
    let (b, exponent) = (x.builder, prime.order() - 2u32);
    let (bits, words) = (exponent.bits() as u32, exponent.to_u32_digits());
    let steps = b.int(Type::U32, 1)..b.int(Type::U32, bits.into());
    b.count(LoopKind::Bounded, steps, &[x], |step, power| {
        let place = step.like(bits - 1) - step;
        let word = (0u32..)
            .zip(&words)
            .fold(step.like(0), |found, (k, &word)| (place >> 5).equals(k).select(step.like(word), found));
        let square = field.multiply(power[0], power[0]);
        b.branch((word >> (place & 31) & 1).differs(0), || vec![field.multiply(square, x)], || vec![square])
    })[0]
}
