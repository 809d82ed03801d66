//! Long division.

use accfuse_compiler::ir::{Block, Func, LoopKind, Op, Stmt, Type};
use num_bigint::BigInt;
use num_traits::Zero;
use rand::{RngExt, rngs::SmallRng};

use crate::count;
use crate::harness::{Lowered, constant, number, power, sample, types, wrap};

fn expected(n: &BigInt, d: &BigInt) -> [BigInt; 2] {
    if d.is_zero() { [n.clone(), BigInt::ZERO] } else { [n / d, n % d] }
}

/// A divisor of any length, often with a leading limb that is only just normalised, for which
/// the reciprocal guesses worst.
fn divisor(ty: Type, rng: &mut SmallRng) -> BigInt {
    let bits = rng.random_range(1..=ty.bits());
    match rng.random_range(0..3) {
        0 => sample(ty, rng),
        1 => wrap(&number(bits, rng), ty),
        _ => wrap(&(power(bits - 1) + number(bits.saturating_sub(rng.random_range(4..8)), rng)), ty),
    }
}

/// Mostly a dividend beside a multiple of `d`. Just under one, the leading limbs suggest too much,
/// so the divisor is added back, and the next limb is capped. At one, a low guess is corrected upward.
fn dividend(ty: Type, d: &BigInt, rng: &mut SmallRng) -> BigInt {
    let room = ty.bits().saturating_sub(d.bits() as u32 + u32::from(ty.is_signed()));
    let low_zeros = rng.random_range(0..=room / 32) * 32;
    let multiple = d * (number(room - low_zeros, rng) << low_zeros);
    let n = match rng.random_range(0..4) {
        0 => sample(ty, rng),
        1 => multiple - 1,
        2 => multiple,
        _ => sample(ty, rng) / d.max(&BigInt::from(1)) * d - rng.random_range(0..2),
    };
    wrap(&n, ty)
}

#[test]
fn any_divisor() {
    let rng = &mut crate::rng();
    for ty in types() {
        let lowered = Lowered::new(&[ty, ty], |_, args| vec![args[0] / args[1], args[0] % args[1]]);
        let extremes = [BigInt::ZERO, 1.into(), (-1).into(), power(ty.bits() - 1)].map(|x| wrap(&x, ty));
        for n in &extremes {
            extremes.iter().for_each(|d| lowered.check(&[n, d], &expected(n, d)));
        }
        for _ in 0..400_000 / ty.bits() {
            let d = &divisor(ty, rng);
            let n = &dividend(ty, d, rng);
            lowered.check(&[n, d], &expected(n, d));
        }
        if ty.bits() <= 128 {
            assert!(!lowered.funcs.iter().any(|func| func.body.has_loop()));
        }
    }
}

/// The reciprocal starts from the leading ten bits at most, and is least accurate at either end
/// of each such interval.
#[test]
fn every_seed_of_the_reciprocal() {
    let rng = &mut crate::rng();
    let ty = Type::uint(160);
    let lowered = Lowered::new(&[ty, ty], |_, args| vec![args[0] / args[1], args[0] % args[1]]);
    for seed in 512..1024 {
        for spare in [22, 54, 118] {
            for d in &[BigInt::from(seed) << spare, (BigInt::from(seed + 1) << spare) - 1] {
                let n = &dividend(ty, d, rng);
                lowered.check(&[n, d], &expected(n, d));
            }
        }
    }
}

/// The reciprocal of two limbs starts from that of the high one. It has to come down by 2 once the
/// low limb makes their product overflow by as much as the high limb.
#[test]
fn divisors_at_the_edge_of_a_reciprocal() {
    let rng = &mut crate::rng();
    let ty = Type::uint(256);
    let lowered = Lowered::new(&[ty, ty], |_, args| vec![args[0] / args[1], args[0] % args[1]]);
    for bits in [32, 64] {
        for _ in 0..1000 {
            let high = number(bits - 2, rng) + power(bits - 1);
            let shortfall = power(2 * bits) % &high;
            let d = &((&high << bits) + &high + shortfall - rng.random_range(0..2));
            let n = &dividend(ty, d, rng);
            lowered.check(&[n, d], &expected(n, d));
        }
    }
}

#[test]
fn powers_of_two_need_no_multiplication() {
    let rng = &mut crate::rng();
    for ty in types() {
        for d in [0, 5, 32, 63, ty.bits() - 32, ty.bits() - 1].map(|exponent| wrap(&power(exponent), ty)) {
            let lowered = Lowered::new(&[ty], |b, args| {
                let d = constant(b, ty, &d);
                vec![args[0] / d, args[0] % d]
            });
            assert!(lowered.funcs.iter().all(|func| count(func, Op::Mul) + count(func, Op::MulAddHigh) == 0));
            for n in &[(); 20].map(|()| sample(ty, rng)) {
                lowered.check(&[n], &expected(n, &d));
            }
        }
    }
}

#[test]
fn constant_divisors() {
    let rng = &mut crate::rng();
    for ty in types().filter(|ty| ty.bits() > 64) {
        let fixed = [0, 1, -1, 10, 1 << 40].map(|d: i64| wrap(&d.into(), ty));
        for d in fixed.into_iter().chain([(); 12].map(|()| divisor(ty, rng))) {
            let lowered = Lowered::new(&[ty], |b, args| {
                let d = constant(b, ty, &d);
                vec![args[0] / d, args[0] % d]
            });
            assert!(
                lowered.funcs.iter().all(|func| count(func, Op::Div) + count(func, Op::LeadingZeros) == 0)
            );
            for n in &[(); 20].map(|()| dividend(ty, &d, rng)) {
                lowered.check(&[n], &expected(n, &d));
            }
        }
    }
}

fn holds(func: &Func, block: &Block, op: Op) -> bool {
    let mut found = false;
    block.walk(&mut |stmt| found |= matches!(stmt, Stmt::Let(value) if func[*value].op == op));
    found
}

#[test]
fn invariant_divisors_are_prepared_once() {
    let rng = &mut crate::rng();
    for ty in types().filter(|ty| ty.bits() > 64) {
        let lowered = Lowered::new(&[ty, ty], |b, args| {
            let once = b.int(Type::U32, 0)..b.int(Type::U32, 1);
            b.count(LoopKind::Bounded, once, &[args[0]; 2], |_, state| {
                vec![state[0] / args[1], state[1] % args[1]]
            })
        });
        for (k, func) in lowered.funcs.iter().enumerate() {
            let Some(Stmt::Loop(repeat)) = func.body.stmts.last() else { panic!("no loop in {func}") };
            assert!(!holds(func, &repeat.body, Op::LeadingZeros));
            // A GPU still divides two words to find a tiny quotient.
            assert_eq!(holds(func, &repeat.body, Op::Div), k > 0);
        }
        for _ in 0..100 {
            let d = &divisor(ty, rng);
            let n = &dividend(ty, d, rng);
            lowered.check(&[n, d], &expected(n, d));
        }
    }
}

#[test]
fn quotient_and_remainder_share_a_division_where_they_can() {
    let ty = Type::sint(128);
    let divisions = |lowered: &Lowered| lowered.funcs.each_ref().map(|func| count(func, Op::Div));
    let alone = Lowered::new(&[ty, ty], |_, args| vec![args[0] / args[1]]);
    let both = Lowered::new(&[ty, ty], |_, args| vec![args[0] / args[1], args[0] % args[1]]);
    assert_eq!(divisions(&alone), divisions(&both));

    let apart = Lowered::new(&[ty, ty], |b, args| {
        b.branch(args[0].lt(0), || vec![args[0] / args[1]], || vec![args[0] % args[1]])
    });
    apart.check(&[&(-47).into(), &10.into()], &[(-4).into()]);
    apart.check(&[&47.into(), &10.into()], &[7.into()]);
}

#[test]
fn operands_of_unlike_widths() {
    let rng = &mut crate::rng();
    for (n_bits, d_bits) in [(32, 32), (64, 256), (128, 64), (512, 256), (2048, 32), (8192, 4096)] {
        let [n_ty, d_ty, ty] = [n_bits, d_bits, n_bits.max(256)].map(Type::uint);
        let lowered = Lowered::new(&[n_ty, d_ty], |_, args| {
            let (n, d) = (args[0].cast(ty), args[1].cast(ty));
            vec![n / d, n % d]
        });
        for func in &lowered.funcs {
            assert!(func.insts.len() < 6000, "{} instructions", func.insts.len());
        }
        for _ in 0..40 {
            let d = &divisor(d_ty, rng);
            let n = &dividend(n_ty, d, rng);
            lowered.check(&[n, d], &expected(n, d));
        }
    }
}
