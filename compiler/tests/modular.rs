//! The lowering of prime fields for AVX-512 IFMA, which the conformance suite reaches only on a processor that has it.

mod common;

use accfuse_compiler::build::{Builder, Val};
use accfuse_compiler::field::{Modular, Prime};
use accfuse_compiler::ir::{Access, Memory, Op, Stage, Type, verify};
use accfuse_compiler::legalize::limbs;
use accfuse_compiler::status::Reporting;
use accfuse_compiler::target::{Isa, Target};
use accfuse_compiler::{lower, modular};
use num_bigint::BigUint;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

fn check(p: BigUint) {
    let prime: &Prime =
        Box::leak(Box::new(Prime { modulus: p.to_u32_digits().leak(), generator: 0, is_mersenne: false }));
    let (ty, radix) = (prime.ty(), BigUint::from(1u32) << prime.radix_bits());
    let target = Target { has_ifma: true, ..Target::cpu(Isa::Avx512Ifma) };
    let lowered = |op: Modular| {
        let b = Builder::new(Stage::Total);
        let params: Vec<Val> = (0..op.arity()).map(|_| b.param(ty)).collect();
        let func = b.finish(&[b.op(Op::Modular(op, prime), ty, &params)]);
        let func = limbs::lower(&modular::lower(&func, &target), &target);
        verify(&func).unwrap();
        assert!(func.any(|inst| matches!(inst.op, Op::MulAdd52(_))));
        let p = &p;
        move |args: &[&BigUint], expected: BigUint| {
            let words = |x: &BigUint| Vec::from_iter(x.iter_u64_digits().chain([0; 12]).take(ty.words()));
            let found = common::run(&func, &Vec::from_iter(args.iter().flat_map(|x| words(x))));
            assert_eq!(found, words(&(expected % p)), "{op:?} of {args:x?} {prime:?}");
        }
    };
    let [mul, dot, inverse, from_integer, to_integer] =
        [Modular::Mul, Modular::Dot(3), Modular::Inverse, Modular::FromInteger, Modular::ToInteger]
            .map(lowered);

    let (mut rng, radix_inverse) = (SmallRng::seed_from_u64(1), radix.modinv(&p).unwrap());
    let edges = [
        0u32.into(),
        1u32.into(),
        &p - 1u32,
        &p - 2u32,
        &p / 2u32,
        &radix % &p,
        (BigUint::from(1u32) << 52) - 1u32,
    ];
    let random = (0..9).map(|_| BigUint::from_slice(&rng.random::<[u32; 25]>()) % &p);
    let numbers = Vec::from_iter(edges.into_iter().chain(random));
    for x in &numbers {
        for y in &numbers {
            mul(&[x, y], x * y * &radix_inverse);
            dot(&[x, y, x, x, y, y], (x * y + x * x + y * y) * &radix_inverse);
        }
        to_integer(&[x], x * &radix_inverse);
        for integer in [x.clone(), &radix - 1u32 - x] {
            from_integer(&[&integer], &integer * &radix);
        }
    }
    for x in [&numbers[0], &numbers[2], &numbers[9]] {
        inverse(&[x], x.modinv(&p).unwrap_or_default() * &radix * &radix);
    }
}

#[test]
fn digits_of_52_bits_follow_the_definition() {
    let power = |exponent: u32| BigUint::from(1u32) << exponent;
    check(power(251) + power(192) * 17u32 + 1u32);
    check(power(256) - power(32) - 977u32);
    for (bits, less) in
        [(89, 1u32), (96, 17), (127, 1), (160, 47), (255, 19), (416, 435), (521, 1), (768, 825)]
    {
        check(power(bits) - less);
    }
}

#[test]
fn a_product_that_stays_scalar_takes_no_digits() {
    let (b, ty) = (Builder::new(Stage::Scheduled), Type::uint(256));
    let index = b.param(Type::U64);
    let [x, y] = [0, 1].map(|k| b.load(Access::of(Memory::Input(k), ty), ty, index));
    b.store(Access::of(Memory::Output(0), ty), index, x * y);
    let product = b.finish(&[]);
    let [with, without] = [true, false].map(|has_ifma| {
        lower(&product, Reporting::Fast, &Target { has_ifma, ..Target::cpu(Isa::Avx512Ifma) }).unwrap()
    });
    assert_eq!(with.to_string(), without.to_string());
}
