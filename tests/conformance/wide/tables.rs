//! Which operations meet which operands, and in which forms.

use accfuse_tests::Subject;
use num_bigint::BigInt;

use super::kernel::{Form, Variant, Width};
use super::operands;
use super::operations::*;
use super::range::power;

fn of_elements(groups: &[&[Operation]]) -> Vec<Variant> {
    groups.concat().into_iter().map(Variant::of_elements).collect()
}

/// Each operation with the operand at `position` as a scalar argument, and as each of `constants`.
fn with_fixed(operations: &[Operation], position: usize, constants: &[BigInt]) -> Vec<Variant> {
    let forms = || constants.iter().cloned().map(Form::Constant).chain([Form::Uniform]);
    let variants = |&operation| forms().map(move |form| Variant::with(operation, position, form));
    operations.iter().flat_map(variants).collect()
}

pub fn plain_forms(t: &Subject, width: Width) {
    let variants = of_elements(&[LOGIC, SUMS, &[Operation::Mul]]);
    width.check(t, &variants, &operands::pairs(width.range), &[]);
    width.check(t, &of_elements(&[SHIFTS, SINGLE_BITS]), &operands::shifts(width.range), &[]);
}

pub fn divisions(t: &Subject, width: Width) {
    width.check(t, &of_elements(&[DIVISIONS]), &operands::divisions(width.range), &[]);
}

/// A constant is folded into the code, and what depends on a scalar alone is computed once.
pub fn fixed_operands(t: &Subject, width: Width) {
    let range = width.range;
    let (divisors, dividends) = operands::fixed_divisions(range);
    width.check(t, &with_fixed(&[Operation::QuotRem], 1, &divisors), &dividends, &divisors);
    let amounts = operands::edge_amounts(range);
    width.check(t, &with_fixed(&[Operation::Shift, Operation::Rotate], 1, &amounts), &dividends, &amounts);
    let factors = [0.into(), (-1).into(), power(range.bits / 2) + 1].map(|factor| range.wrap(&factor));
    let operations = [Operation::Sub, Operation::Lt, Operation::WideningMul];
    width.check(t, &with_fixed(&operations, 0, &factors), &operands::pairs(range)[..200], &factors);
}

pub fn guarded_forms(t: &Subject, width: Width) {
    let (range, variants) = (width.range, of_elements(&[MIRRORS, GUARDED_SUMS, PRODUCTS, CHECKED_DIVISIONS]));
    width.check(t, &variants, &operands::pairs(range), &[]);
    width.check(t, &of_elements(&[GUARDED_DIVISIONS]), &operands::divisions(range), &[]);
    width.check(t, &of_elements(&[GUARDED_SHIFTS]), &operands::shifts(range), &[]);
}

/// A short constant exponent is unrolled, and a long one is not.
pub fn powers(t: &Subject, width: Width) {
    let exponents = [0, 1, 3, 7, 127].map(BigInt::from);
    let mut variants = with_fixed(&[Operation::Pow, Operation::SaturatingPow], 1, &exponents);
    variants.extend(of_elements(&[POWERS]));
    variants.push(Variant::with(Operation::CheckedPow, 0, Form::Constant(width.range.wrap(&(-2).into()))));
    width.check(t, &variants, &operands::powers(width.range), &exponents);
}

pub fn modular(t: &Subject, width: Width) {
    let (range, moduli) = (width.range, operands::moduli(width.range));
    let constants = [1.into(), power(range.value_bits()) - 19].map(|modulus| range.wrap(&modulus));
    let mut products = with_fixed(&[Operation::MulMod], 2, &constants);
    products.push(Variant::of_elements(Operation::MulMod));
    width.check(t, &products, &operands::modular(range, range.bits), &moduli[..8]);

    let mut powers = vec![Variant::of_elements(Operation::PowMod)];
    // These are made of the products above before any backend sees them, and are long shaders.
    if !t.is_gpu() || range.bits <= 32 {
        powers.extend(with_fixed(&[Operation::PowMod], 2, &constants));
        powers.extend(with_fixed(&[Operation::PowMod], 1, &[0, 1, 3, 5].map(BigInt::from)));
    }
    let exponent_bits = if range.bits <= 128 { range.bits } else { 5 };
    let scalars = if range.bits <= 128 { &moduli[..8] } else { &[1, 2, 23].map(BigInt::from) };
    width.check(t, &powers, &operands::modular(range, exponent_bits), scalars);
}

/// One operation for each algorithm on limbs.
pub fn each_algorithm(t: &Subject, width: Width) {
    use Operation::*;
    let range = width.range;
    let on_pairs = [Sub, Lt, LeadingZeros, ReverseBits, Mul, WideningMul];
    width.check(t, &of_elements(&[&on_pairs]), &operands::pairs(range), &[]);
    width.check(t, &of_elements(&[&[Shift, Rotate]]), &operands::shifts(range), &[]);
    width.check(t, &of_elements(&[&[QuotRem]]), &operands::divisions(range), &[]);
    width.check(t, &of_elements(&[MODULAR]), &operands::modular(range, 3), &[]);
}
