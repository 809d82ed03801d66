//! Casts between wide integers and floats.

use accfuse_compiler::ir::Type;
use num_bigint::BigInt;
use num_traits::{FromPrimitive, ToPrimitive};
use rand::RngExt;

use crate::harness::{Lowered, number, power, sample, types, wrap};

#[test]
fn integers_round_to_nearest_even() {
    let rng = &mut crate::rng();
    for ty in types() {
        let lowered = Lowered::new(&[ty], |_, args| vec![args[0].cast(Type::F32), args[0].cast(Type::F64)]);
        let mut values: Vec<BigInt> = (0..200).map(|_| sample(ty, rng)).collect();
        for precision in [24, 53] {
            for shift in 0..ty.bits() - precision {
                // Halfway between two floats, of which the upper may have the next exponent.
                for significand in [power(precision) - 1, number(precision, rng) | power(precision - 1)] {
                    let tie: BigInt = (significand * 2 + 1) << shift;
                    let nudge = power(rng.random_range(0..=shift));
                    values.extend([&tie - 1, &tie + nudge, -&tie, tie]);
                }
            }
        }
        for x in values.iter().map(|x| wrap(x, ty)) {
            // Rust's parser rounds correctly at any length.
            let (single, double) = match (x.to_i128(), x.to_u128()) {
                (Some(x), _) => (x as f32, x as f64),
                (_, Some(x)) => (x as f32, x as f64),
                _ => (x.to_string().parse().unwrap(), x.to_string().parse().unwrap()),
            };
            lowered.check(&[&x], &[single.to_bits().into(), double.to_bits().into()]);
        }
    }
}

#[test]
fn floats_truncate_and_saturate() {
    let rng = &mut crate::rng();
    for (float, fraction_bits) in [(Type::F32, 23), (Type::F64, 52)] {
        for ty in types() {
            let lowered = Lowered::new(&[float], |_, args| vec![args[0].cast(ty)]);
            let limit = power(ty.bits() - u32::from(ty.is_signed()));
            let (least, greatest) = (if ty.is_signed() { -&limit } else { BigInt::ZERO }, &limit - 1);
            for sign_and_exponent in 0..1u64 << (float.bits() - fraction_bits) {
                for fraction in
                    [0, 1 << rng.random_range(0..fraction_bits), rng.random::<u64>() >> (64 - fraction_bits)]
                {
                    let bits = sign_and_exponent << fraction_bits | fraction;
                    let x = float.float_value(bits);
                    let expected = match (ty.bits(), ty.is_signed()) {
                        (128, false) => (x as u128).into(),
                        (128, true) => (x as i128).into(),
                        _ if x.is_nan() => BigInt::ZERO,
                        _ => BigInt::from_f64(x).unwrap_or_else(|| &limit * x.signum() as i32),
                    };
                    lowered
                        .check(&[&bits.into()], &[expected.clamp(least.clone(), BigInt::clone(&greatest))]);
                }
            }
        }
    }
}

#[test]
fn single_precision_needs_no_double() {
    for ty in types() {
        let lowered =
            Lowered::new(&[ty, Type::F32], |_, args| vec![args[0].cast(Type::F32), args[1].cast(ty)]);
        assert!(!lowered.funcs.iter().any(|func| func.any(|inst| inst.ty == Type::F64)));
    }
}

#[test]
fn bitcasts_keep_every_bit() {
    let rng = &mut crate::rng();
    for ty in [Type::U64, Type::I64] {
        let lowered =
            Lowered::new(&[ty, Type::F64], |_, args| vec![args[0].bitcast(Type::F64), args[1].bitcast(ty)]);
        for _ in 0..50 {
            let (x, y) = (sample(ty, rng), number(64, rng));
            lowered.check(&[&x, &y], &[x.clone(), y.clone()]);
        }
    }
}
