//! Narrowing changes no result, and leaves a GPU no 64-bit work in ordinary index arithmetic.

mod common;

use accfuse_compiler::build::{Builder, Val};
use accfuse_compiler::ir::{Access, Func, LoopKind, Memory, Op, Stage, Type, verify};
use accfuse_compiler::kernel::SMALL;
use accfuse_compiler::legalize::narrow;
use accfuse_compiler::target::{Isa, Target};
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

const LIMITS: [u64; 7] = [3, 65_535, SMALL, SMALL + 1, u32::MAX as u64, 1 << 32, u64::MAX];

/// A random operation on some of the `u64`s in `pool`.
fn operation<'b>(pool: &[Val<'b>], rng: &mut SmallRng) -> Val<'b> {
    use Op::*;
    let (b, ty) = (pool[0].builder, *[Type::U64, Type::I64].choose(rng).unwrap());
    let [x, y, z] = [(); 3].map(|()| pool.choose(rng).unwrap().cast(ty));
    let y = if rng.random_bool(0.3) { x.like(rng.random_range(-2..3)) } else { y };
    let test = b.op(*[Eq, Lt, Le].choose(rng).unwrap(), Type::Bool, &[x, y]);
    let result = match rng.random_range(0..12) {
        0 => test.select(x, z),
        1 => b.branch(test, || vec![x], || vec![z])[0],
        2 => {
            let turns = b.bits(Type::U32, 0)..y.cast(Type::U32) & 3;
            b.count(LoopKind::Bounded, turns, &[x, z], |_, state| vec![state[1], state[0] + y])[0]
        }
        3 => x.cast(*[Type::sint(8), Type::I32, Type::U32, Type::F64].choose(rng).unwrap()),
        4 => b.op(*[Shl, Shr].choose(rng).unwrap(), ty, &[x, y.cast(Type::U32) & 63]),
        5 => b.op(*[Neg, Not].choose(rng).unwrap(), ty, &[x]),
        _ => x.binary(*[Add, Sub, Sub, Mul, Div, Rem, Min, Max, And, Or, Xor].choose(rng).unwrap(), y),
    };
    result.cast(Type::U64)
}

#[test]
fn random_arithmetic_keeps_its_results() {
    let rng = &mut SmallRng::seed_from_u64(1);
    for _ in 0..4000 {
        let b = Builder::new(Stage::Total);
        let limits = [(); 3].map(|()| *LIMITS.choose(rng).unwrap());
        let mut pool = limits.map(|limit| b.param(Type::U64).assume_at_most(limit)).to_vec();
        for _ in 0..8 {
            pool.push(operation(&pool, rng));
        }
        let func = b.finish(&[pool[9], pool[10].cast(Type::U32), pool[8].cast(Type::U32)]);
        for target in &common::targets()[..2] {
            let narrowed = narrow::lower(&func, target);
            verify(&narrowed).unwrap();
            for _ in 0..20 {
                let args = limits
                    .map(|most| *[0, 1, most - 1, most, rng.random_range(0..=most)].choose(rng).unwrap());
                assert_eq!(
                    common::run(&narrowed, &args),
                    common::run(&func, &args),
                    "{args:?} {func} {narrowed}"
                );
            }
        }
    }
}

type Index = for<'b> fn(Val<'b>, Val<'b>) -> Val<'b>;

/// Copies the element at `index(position, extent)` to `position`, in a small launch.
fn gather(target: &Target, index: Index) -> Func {
    let b = Builder::new(Stage::Total);
    let position = match target.gpu() {
        Some(_) => b.op(Op::LocalId, Type::U32, &[]).cast(Type::U64),
        None => b.param(Type::U64),
    };
    let [position, extent] =
        [position, b.op(Op::Argument(0), Type::U64, &[])].map(|x| x.assume_at_most(SMALL));
    let index = index(position, extent).assume_at_most(SMALL);
    let element = b.load(Access::of(Memory::Input(0), Type::F32), Type::F32, index);
    b.store(Access::of(Memory::Output(0), Type::F32), position, element * position.cast(Type::F32));
    narrow::lower(&b.finish(&[]), target)
}

#[test]
fn a_gpu_indexes_in_32_bits() {
    let indices: [Index; 6] = [
        |i, _| i + 1,
        |i, n| n - 1 - i,
        |i, n| i % n * n + i / n,
        |i, n| (i + 1).min(n - 1),
        |i, n| (i - 1).lt(n).select(i - 1, 0),
        |i, _| (i.cast(Type::I64) - 2).max(0).cast(Type::U64),
    ];
    for index in indices {
        let func = gather(&common::targets()[1], index);
        assert!(!func.any(|inst| inst.ty.bits() == 64), "{func}");
    }
}

#[test]
fn a_cpu_keeps_affine_indices_whole() {
    let func = gather(&Target::cpu(Isa::Avx2), |i, n| n - 1 - i * 2);
    assert!(
        !func.any(|inst| matches!(inst.op, Op::Add | Op::Sub | Op::Mul) && inst.ty == Type::U32),
        "{func}"
    );
}
