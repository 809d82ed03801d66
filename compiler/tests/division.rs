//! Division by constants and by loop invariants, against Rust's own division.

mod common;

use accfuse_compiler::build::{Builder, Val};
use accfuse_compiler::ir::{Block, Func, LoopKind, Op, Stage, Stmt, Type, verify};
use accfuse_compiler::legalize::division;
use accfuse_compiler::target::{Isa, Target};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

fn targets() -> [Target; 2] {
    let [cpu, gpu, _] = common::targets();
    [cpu, gpu]
}

fn types(bits: u32) -> [Type; 2] {
    [Type::uint(bits), Type::sint(bits)]
}

fn lowered(target: &Target, build: impl Fn(&Builder) -> Vec<Val>) -> Func {
    let b = Builder::new(Stage::Total);
    let func = division::lower(&b.finish(&build(&b)), target);
    verify(&func).unwrap();
    func
}

fn divisions(func: &Func, block: &Block) -> Vec<Type> {
    let mut found = Vec::new();
    block.walk(&mut |stmt| match stmt {
        Stmt::Let(value) if matches!(func[*value].op, Op::Div | Op::Rem) => found.push(func.ty(*value)),
        _ => {}
    });
    found
}

fn expected(ty: Type, n: u64, d: u64) -> [u64; 2] {
    let (n, d) = (ty.int_value(n), if d == 0 { 1 } else { ty.int_value(d) });
    [n / d, n % d].map(|result| result as u64 & ty.mask())
}

/// Every 8-bit value; or small values, those around powers of two, and random ones of every length.
fn samples(ty: Type, rng: &mut SmallRng) -> Vec<u64> {
    if ty.bits() == 8 {
        return (0..256).collect();
    }
    let near_powers = (0..ty.bits()).flat_map(|k| [(1 << k) - 1, 1 << k, (1 << k) + 1]);
    let random = (0..2 * ty.bits()).map(|k| rng.random::<u64>() >> (64 - ty.bits() + k / 2));
    let values = (0..30).chain(near_powers).chain(random);
    values.flat_map(|value| [value, value.wrapping_neg()]).map(|value| value & ty.mask()).collect()
}

/// A multiplier that is slightly off shows first beside the largest multiples of the divisor.
fn dividends(ty: Type, d: u64, rng: &mut SmallRng) -> Vec<u64> {
    if ty.bits() == 8 {
        return (0..256).collect();
    }
    let (least, greatest) = ty.int_range();
    let d = ty.int_value(d).abs().max(1);
    let random = (0..8).map(|_| ty.int_value(rng.random::<u64>() & ty.mask()));
    let anchors = [least, 0, d, greatest / 2, greatest].into_iter().chain(random);
    let values = anchors.flat_map(|n| [n, n / d * d - 1, n / d * d, n / d * d + 1]);
    values.map(|n| n as u64 & ty.mask()).collect()
}

#[test]
fn constant_divisors_need_no_division() {
    let rng = &mut SmallRng::seed_from_u64(1);
    for target in targets() {
        for ty in [8, 16, 32, 64].into_iter().flat_map(types) {
            for d in samples(ty, rng) {
                let func = lowered(&target, |b| {
                    let (n, d) = (b.param(ty), b.bits(ty, d));
                    let natural = n & (ty.mask() >> 1);
                    vec![n / d, n % d, natural / d, natural % d]
                });
                assert_eq!(divisions(&func, &func.body), [], "{ty} by {d}");
                for n in dividends(ty, d, rng) {
                    let both = [expected(ty, n, d), expected(ty, n & (ty.mask() >> 1), d)].concat();
                    assert_eq!(common::run(&func, &[n]), both, "{ty}: {n} by {d}");
                }
            }
        }
    }
}

/// A bound on the dividend may allow a cheaper multiplier.
#[test]
fn bounded_dividends_are_divided_exactly() {
    let ty = Type::uint(8);
    for (most, d) in (120..256).flat_map(|most| (3..128).step_by(2).map(move |d| (most, d))) {
        let func = lowered(&Target::cpu(Isa::Scalar), |b| vec![b.param(ty).min(most) / b.bits(ty, d)]);
        for n in [(most / d * d).saturating_sub(1), most] {
            assert_eq!(common::run(&func, &[n]), [n / d], "{n} by {d}, at most {most}");
        }
    }
}

#[test]
fn invariant_divisors_leave_no_division_in_the_loop() {
    let rng = &mut SmallRng::seed_from_u64(2);
    for ty in [8, 16, 32, 64].into_iter().flat_map(types) {
        let func = lowered(&Target::cpu(Isa::Scalar), |b| {
            let (n, d) = (b.param(ty), b.param(ty));
            let once = b.int(Type::U32, 0)..b.int(Type::U32, 1);
            b.count(LoopKind::Bounded, once, &[n, n], |_, state| vec![state[0] / d, state[1] % d])
        });
        let Some(Stmt::Loop(repeat)) = func.body.stmts.last() else { panic!("no loop in {func}") };
        assert_eq!(divisions(&func, &repeat.body), []);
        for d in samples(ty, rng) {
            for n in dividends(ty, d, rng) {
                assert_eq!(common::run(&func, &[n, d]), expected(ty, n, d), "{ty}: {n} by {d}");
            }
        }
    }
}

#[test]
fn powers_of_two_need_no_multiplication() {
    for ty in types(64) {
        let func = lowered(&Target::cpu(Isa::Scalar), |b| {
            let n = b.param(ty);
            vec![n / 16, n % 16]
        });
        assert!(!func.any(|inst| matches!(inst.op, Op::Mul | Op::MulAddHigh)), "{func}");
    }
}

#[test]
fn small_operands_are_divided_in_32_bits() {
    for target in targets() {
        let func = lowered(&target, |b| {
            let [n, d] = [(); 2].map(|()| b.param(Type::U32).cast(Type::U64));
            vec![n / d, n % d, b.param(Type::U64) / d]
        });
        assert_eq!(divisions(&func, &func.body), [Type::U32, Type::U32, Type::U64]);
        assert_eq!(common::run(&func, &[4_000_000_001, 1000, 1000 << 32]), [4_000_000, 1, 1 << 32]);
    }
}

#[test]
fn results_keep_their_bounds() {
    let func = lowered(&Target::cpu(Isa::Scalar), |b| {
        let n = b.param(Type::U64);
        vec![n / 10, n % 10]
    });
    let bounds: Vec<Op> = func.body.results.iter().map(|&result| func[result].op).collect();
    assert_eq!(bounds[1], Op::AtMost(9));
    assert_eq!(bounds[0], Op::AtMost(u64::MAX / 10));
}
