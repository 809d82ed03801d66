//! What long closures are lowered to: their lanes, the size of their code, and its legality.

use accfuse_compiler::build::{Builder, Val};
use accfuse_compiler::field::{Modular, Prime};
use accfuse_compiler::ir::{self, Access, Func, LoopKind, MathFn, Memory, Op, Stage, Type};
use accfuse_compiler::status::Reporting;
use accfuse_compiler::target::{Isa, Target};
use accfuse_compiler::{footprint, legalize, lower};

#[allow(dead_code, reason = "nothing is run here")]
mod common;

const BABY_BEAR: &Prime = &Prime { modulus: &[0x7800_0001], generator: 31, is_mersenne: false };
/// `2^255 - 19`.
const WIDE: &Prime =
    &Prime { modulus: &[!18, !0, !0, !0, !0, !0, !0, !0 >> 1], generator: 2, is_mersenne: false };
const VECTORS: [Isa; 4] = [Isa::Baseline, Isa::Avx2, Isa::Avx512, Isa::Avx512Ifma];

/// The kernel that stores `element` of each index. It is given the index and a way to load.
fn map(ty: Type, element: impl for<'b> Fn(Val<'b>, &dyn Fn(Val<'b>) -> Val<'b>) -> Val<'b>) -> Func {
    let b = Builder::new(Stage::Scheduled);
    let [start, end] = [0, 1].map(|word| b.op(Op::Argument(word), Type::U32, &[]).cast(Type::U64));
    b.count(LoopKind::Repeatable, start..end, &[], |index, _| {
        let value = element(index, &|index| b.load(Access::of(Memory::Input(0), ty), ty, index));
        b.store(Access::of(Memory::Output(0), ty), index, value);
        Vec::new()
    });
    b.finish(&[])
}

fn chain(prime: &'static Prime, steps: usize) -> Func {
    map(prime.ty(), |index, load| {
        (0..steps).fold(load(index), |x, _| {
            x.binary(Op::Modular(Modular::Mul, prime), x).binary(Op::Modular(Modular::Add, prime), x)
        })
    })
}

fn lowered(func: &Func, target: &Target) -> Func {
    let lowered = lower(func, Reporting::Fast, target).unwrap();
    legalize::verify(&lowered, target).unwrap();
    lowered
}

fn count(func: &Func, test: impl Fn(Op) -> bool) -> usize {
    func.insts.values().filter(|inst| test(inst.op)).count()
}

#[test]
fn a_short_closure_keeps_its_code() {
    for target in VECTORS.map(Target::cpu) {
        for func in [chain(BABY_BEAR, 40), chain(WIDE, 7)] {
            assert!(lowered(&func, &target) == lowered(&func, &Target { outlining: None, ..target.clone() }));
        }
    }
}

#[test]
fn each_step_of_a_chain_calls_the_same_code() {
    for target in VECTORS.map(Target::cpu) {
        // A call takes four steps in a small field, and half of one in a wide field, which has one loop. The small one
        // has a second for the last vector and a third for short ranges, unless AVX-512 masks those.
        let loops = if target.isa() < Isa::Avx512 { 3 } else { 1 };
        for (prime, expected) in [(BABY_BEAR, 250 * loops), (WIDE, 2000)] {
            let [short, long] = [1000, 2000].map(|steps| lowered(&chain(prime, steps), &target));
            assert!(short.callees == long.callees && short.lanes() == long.lanes());
            let calls = |func| count(func, |op| matches!(op, Op::Invoke(..)));
            let more = calls(&long) - calls(&short);
            assert_eq!(more, expected, "{:?}", target.isa());
            assert_eq!(long.insts.len() - short.insts.len(), more, "nothing but calls is added");
        }
    }
}

#[test]
fn no_length_loses_its_vectors() {
    for target in [Isa::Avx2, Isa::Avx512].map(Target::cpu) {
        for steps in [100, 600, 20_000] {
            assert_eq!(lowered(&chain(BABY_BEAR, steps), &target).lanes(), 64);
        }
        let plain = map(Type::U32, |index, load| (0..8000).fold(load(index), |x, _| (x * 5) ^ (x >> 3)));
        assert_eq!(u32::from(lowered(&plain, &target).lanes()), target.isa().vector_bytes() / 4);
    }
}

/// A callee has a constant built in only if that occurs often.
#[test]
fn constants_make_few_callees() {
    let scaled = |distinct: u32| {
        map(Type::U32, |index, load| {
            (0..10_000)
                .fold(load(index), |x, k| x.binary(Op::Modular(Modular::Mul, BABY_BEAR), 2 + k % distinct))
        })
    };
    let callees = [4, 3000].map(|distinct| lowered(&scaled(distinct), &Target::cpu(Isa::Avx2)).callees.len());
    assert_eq!(callees, [1, 1]);
    let frame = |distinct| lowered(&scaled(distinct), &Target::cpu(Isa::Avx2)).scratch.iter().sum::<u32>();
    assert!(frame(10_000) <= frame(5000), "nor does each keep a slot");
}

#[test]
fn more_values_than_a_stack_holds_in_vectors_stay_scalar() {
    let all_live = map(Type::U32, |index, load| {
        let powers =
            Vec::from_iter(std::iter::successors(Some(load(index)), |&x| Some(x * x + 1)).take(40_000));
        powers.into_iter().rev().reduce(|sum, power| sum ^ power).unwrap()
    });
    assert_eq!(lowered(&all_live, &Target::cpu(Isa::Avx2)).lanes(), 1);
}

#[test]
fn the_predicted_memory_follows_the_calls() {
    let sines = map(Type::F64, |index, load| {
        (0..3000).fold(load(index), |x, _| x.builder.op(Op::Math(MathFn::Sin), Type::F64, &[x]))
    });
    let target = Target::cpu(Isa::Avx2);
    for func in [chain(BABY_BEAR, 3000), chain(WIDE, 3000), sines] {
        let predicted = footprint::predicted_bytes(&func, &target);
        let needed = footprint::compiling_bytes(&lowered(&func, &target), &target);
        assert!((needed..8 * needed).contains(&predicted), "{predicted} for {needed}");
    }
}

#[test]
fn a_gpu_has_a_loop_for_a_long_run_of_reads() {
    for target in &common::targets()[1..] {
        let loads = |reads: u32| {
            let sum =
                map(Type::U32, |index, load| (1..reads).fold(load(index), |sum, k| sum + load(index + k)));
            count(&lowered(&sum, target), |op| matches!(op, Op::Load(_)))
        };
        assert_eq!(loads(200), 200);
        assert!(loads(1000) <= 80, "{}", loads(1000));
    }
}

#[test]
fn the_verifier_refuses_what_is_not_legal() {
    let single = |stage, op, ty, arity| {
        let b = Builder::new(stage);
        b.finish(&[b.op(op, ty, &Vec::from_iter((0..arity).map(|_| b.param(ty))))])
    };
    let everywhere = [
        (Op::Rem, Type::U32, 2),
        (Op::Min, Type::F32, 2),
        (Op::Add, Type::uint(128), 2),
        (Op::Math(MathFn::Sin), Type::F32, 1),
        (Op::Modular(Modular::Mul, BABY_BEAR), Type::U32, 2),
    ];
    for (op, ty, arity) in everywhere {
        let verdicts =
            [Stage::Total, Stage::Legal].map(|stage| ir::verify(&single(stage, op, ty, arity)).is_ok());
        assert_eq!(verdicts, [true, false], "{op:?} of {ty}");
    }
    let on_some = [
        (Op::Add, Type::U32, 2, [true, true, true]),
        (Op::Add, Type::U64, 2, [true, true, false]),
        (Op::Add, Type::uint(8), 2, [true, false, false]),
        (Op::CarryOut, Type::U32, 3, [true, false, false]),
    ];
    for (op, ty, arity, expected) in on_some {
        let verdicts = |stage| {
            common::targets().map(|target| legalize::verify(&single(stage, op, ty, arity), &target).is_ok())
        };
        assert_eq!(
            [verdicts(Stage::Legal), verdicts(Stage::Total)],
            [expected, [false; 3]],
            "{op:?} of {ty}"
        );
    }
    assert!(ir::verify(&single(Stage::Legal, Op::Call(0), Type::U32, 1)).is_err(), "it has no callee");
}

#[test]
fn a_long_sum_of_products_reduces_once_for_four() {
    let [add, multiply] = [Modular::Add, Modular::Mul].map(|op| Op::Modular(op, BABY_BEAR));
    let dot = map(Type::U32, |index, load| {
        let product = |k: u32| load(index + k).binary(multiply, load(index + (k + 5000)));
        (1..=1000).fold(load(index), |sum, k| sum.binary(add, product(k)))
    });
    let lowered = lowered(&dot, &Target::cpu(Isa::Avx512));
    let calls = count(&lowered, |op| matches!(op, Op::Invoke(..)));
    let most_operands = lowered
        .insts
        .values()
        .filter(|inst| matches!(inst.op, Op::Invoke(..)))
        .map(|inst| inst.args.len() - 1)
        .max();
    assert_eq!((calls % 250, most_operands), (0, Some(9)), "{calls}");
}
