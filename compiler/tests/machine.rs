//! Every operation keeps its meaning through the last passes, and ends up within what a machine
//! promises to do.

mod common;

use accfuse_compiler::build::{Builder, Val, inline};
use accfuse_compiler::ir::{Func, Inst, Op, Stage, Type, eval, verify};
use accfuse_compiler::legalize::{machine, subword};
use accfuse_compiler::target::Target;
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

const FLOATS: [Type; 2] = [Type::F32, Type::F64];

fn integers() -> impl Iterator<Item = Type> {
    [8, 16, 32, 64].into_iter().flat_map(|bits| [Type::uint(bits), Type::sint(bits)])
}

fn lowered(func: &Func, target: &Target) -> Func {
    let func = machine::lower(&subword::lower(func, target), target);
    verify(&func).unwrap();
    assert!(func.insts.values().all(|inst| is_legal(&func, inst, target)), "{func}");
    func
}

fn is_legal(func: &Func, inst: &Inst, target: &Target) -> bool {
    use Op::*;
    let from = inst.args.first().map_or(inst.ty, |&arg| func.ty(arg));
    match inst.op {
        Rem | IsNan => false,
        Lt | Le | Min | Max | Abs if target.gpu().is_some() && from == Type::I64 => false,
        Min | Max => from.is_int(),
        Cast if from.is_float() && inst.ty.bits() < 32 => false,
        _ if target.gpu().is_none() => true,
        _ if inst.ty.is_int() && !(32..=target.int_bits).contains(&inst.ty.bits()) => false,
        MulAddHigh | MulAddLow | AddCarry | CarryOut | SubBorrow | BorrowOut | Rotate | SwapBytes => false,
        CountOnes | LeadingZeros | TrailingZeros | ReverseBits => from == Type::U32,
        Trunc | RoundEven => from == Type::F32,
        Ne | Neg | Abs => !from.is_float(),
        Cast => !(from.is_int() && from.bits() == 64 && inst.ty.is_float()),
        _ => true,
    }
}

/// `func` on an unhelpful machine. A last result says whether an operation would have trapped.
fn on_machine(func: &Func, target: &Target) -> Func {
    let b = Builder::new(Stage::Total);
    let params: Vec<Val> = func.params.iter().map(|&param| b.param(func.ty(param))).collect();
    let mut traps = b.bool(false);
    let mut results = inline(&b, func, &params, |inst, args| {
        match inst.op {
            Op::Shl | Op::Shr => traps = traps | args[1].ge(inst.ty.bits()),
            Op::Div if inst.ty.is_int() => {
                let overflows = args[0].equals(inst.ty.int_range().0) & args[1].equals(-1);
                traps = traps | args[1].equals(0) | overflows & b.bool(inst.ty.is_signed());
            }
            Op::Cast if target.gpu().is_some() && args[0].ty().is_float() && inst.ty.is_int() => {
                let ((least, greatest), whole) = (inst.ty.int_range(), args[0].trunc());
                return Some((whole.ge(least) & whole.lt(greatest + 1)).select(args[0].cast(inst.ty), 77));
            }
            // Where there is no NaN, these are the same comparisons.
            Op::Eq | Op::Lt | Op::Le if target.gpu().is_some() && args[0].ty().is_float() => {
                let (x, y) = (args[0], args[1]);
                return Some(match inst.op {
                    Op::Eq => !(x.lt(y) | y.lt(x)),
                    Op::Lt => !y.le(x),
                    _ => !y.lt(x),
                });
            }
            _ => {}
        }
        None
    });
    results.push(traps);
    b.finish(&results)
}

/// Bits that are often at an edge of `ty`, or at a tie between two floats.
fn sample(ty: Type, rng: &mut SmallRng) -> u64 {
    let mut power = || 1u64.unbounded_shl(*[0, 3, 4, 5, 6, 7, 15, 31, 32, 63, 64].choose(rng).unwrap());
    let (edge, top) = (power(), rng.random_range(0..64));
    let bits = match rng.random_range(0..5) {
        0 | 1 if ty.is_float() => {
            ty.float_bits(*[edge as f64, 2f64.powi(64), f64::INFINITY].choose(rng).unwrap())
        }
        2 if ty.is_float() => ty.float_bits(rng.random::<f64>() * 2f64.powi(top)),
        0 | 1 => edge,
        2 => (1 << top) + (1 << top >> *[24, 53].choose(rng).unwrap()) * rng.random_range(0..4),
        _ => rng.random::<u64>() >> (top % 2 * top),
    };
    let bits = bits.wrapping_add_signed(rng.random_range(-1..=1));
    let negated = if ty.is_float() { bits ^ ty.float_bits(-0.0) } else { bits.wrapping_neg() };
    (if rng.random() { bits } else { negated }) & ty.mask()
}

fn sample_operand(op: Op, types: &[Type], k: usize, rng: &mut SmallRng) -> u64 {
    match (op, k) {
        (Op::Rotate, 1) => rng.random_range(0..types[0].bits()).into(),
        (Op::AddCarry | Op::CarryOut | Op::SubBorrow | Op::BorrowOut, 2) => rng.random_range(0..2),
        _ => sample(types[k], rng),
    }
}

/// Checks `op` on parameters, and with each of them a constant in turn.
fn check(op: Op, ty: Type, types: &[Type]) {
    let rng = &mut SmallRng::seed_from_u64(1);
    let fits =
        |target: &Target| types.iter().chain([&ty]).all(|ty| ty.is_float() || ty.bits() <= target.int_bits);
    for target in common::targets().iter().filter(|target| fits(target)) {
        for round in 0..12 {
            let fixed = (round > 0).then_some(round % types.len());
            let fixed = fixed.map(|k| (k, sample_operand(op, types, k, rng)));
            let b = Builder::new(Stage::Total);
            let mut args: Vec<Val> = types.iter().map(|&ty| b.param(ty)).collect();
            if let Some((k, bits)) = fixed {
                args[k] = b.bits(types[k], bits);
            }
            let func = on_machine(&lowered(&b.finish(&[b.op(op, ty, &args)]), target), target);
            for _ in 0..if fixed.is_some() { 50 } else { 1500 } {
                let mut args: Vec<_> =
                    (0..types.len()).map(|k| (types[k], sample_operand(op, types, k, rng))).collect();
                if let Some((k, bits)) = fixed {
                    args[k].1 = bits;
                }
                // What lies above a small integer in its register must not matter.
                let held = |(&param, &(ty, bits)): (_, &(Type, u64))| {
                    bits | rng.random::<u64>() & (func.ty(param).mask() ^ ty.mask())
                };
                let results =
                    common::run(&func, &func.params.iter().zip(&args).map(held).collect::<Vec<_>>());
                let plain = |bits: u64| {
                    (!ty.is_float() || !ty.float_value(bits).is_nan()).then_some(bits & ty.mask())
                };
                let expected = (plain(eval(op, ty, &args).unwrap()), 0);
                assert_eq!((plain(results[0]), results[1]), expected, "{op:?} on {args:x?} in {func}");
            }
        }
    }
}

#[test]
fn integer_operations_keep_their_meaning() {
    use Op::*;
    for ty in integers() {
        [Neg, Abs, Not, SwapBytes, ReverseBits].into_iter().for_each(|op| check(op, ty, &[ty]));
        [Add, Sub, Mul, Div, Rem, Min, Max, And, Or, Xor].into_iter().for_each(|op| check(op, ty, &[ty; 2]));
        [Eq, Ne, Lt, Le].into_iter().for_each(|op| check(op, Type::Bool, &[ty; 2]));
        [Shl, Shr, Rotate].into_iter().for_each(|op| check(op, ty, &[ty, Type::U32]));
        [CountOnes, LeadingZeros, TrailingZeros].into_iter().for_each(|op| check(op, Type::U32, &[ty]));
        check(Select, ty, &[Type::Bool, ty, ty]);
    }
}

#[test]
fn carries_and_wide_products_keep_their_meaning() {
    use Op::*;
    for ty in integers().filter(|ty| !ty.is_signed()) {
        [AddCarry, CarryOut, SubBorrow, BorrowOut].into_iter().for_each(|op| check(op, ty, &[ty; 3]));
        [MulAddLow, MulAddHigh].into_iter().for_each(|op| check(op, ty, &[ty; 4]));
    }
}

#[test]
fn float_operations_keep_their_meaning() {
    use Op::*;
    for ty in FLOATS {
        [Neg, Abs, Trunc, RoundEven].into_iter().for_each(|op| check(op, ty, &[ty]));
        [Min, Max].into_iter().for_each(|op| check(op, ty, &[ty; 2]));
        [Eq, Ne, Lt, Le].into_iter().for_each(|op| check(op, Type::Bool, &[ty; 2]));
        check(IsNan, Type::Bool, &[ty]);
    }
}

#[test]
fn casts_keep_their_meaning() {
    for to in integers().chain(FLOATS) {
        integers().chain(FLOATS).chain([Type::Bool]).for_each(|from| check(Op::Cast, to, &[from]));
    }
}

#[test]
fn the_halves_of_a_product_share_their_work() {
    for target in common::targets() {
        let b = Builder::new(Stage::Total);
        let [w, x, y, z] = [Type::uint(target.int_bits); 4].map(|ty| b.param(ty));
        let (low, high) = w.wide_mul_add(x, y, z);
        let func = lowered(&b.finish(&[low, high]), &target);
        assert!(func.insts.values().filter(|inst| inst.op == Op::Mul).count() <= 4, "{func}");
        // The greatest operands fill both halves.
        let ones = Type::uint(target.int_bits).mask();
        assert_eq!(common::run(&func, &[ones; 4]), [ones; 2]);
        assert_eq!(common::run(&func, &[ones, ones, 5, 0]), [6, ones - 1]);
    }
}

#[test]
fn operands_that_are_known_to_be_safe_are_not_guarded() {
    for target in common::targets() {
        let b = Builder::new(Stage::Total);
        let [x, y] = [Type::U32; 2].map(|ty| b.param(ty));
        let func = b.finish(&[x << 3, x >> (y & 31), x / y.max(1), x / (y | 1)]);
        assert_eq!(lowered(&func, &target).insts.len(), func.insts.len());
    }
}

#[test]
fn a_chain_of_small_integers_is_extended_once() {
    let b = Builder::new(Stage::Total);
    let [x, y] = [Type::sint(8); 2].map(|ty| b.param(ty));
    let clamped = ((x + y) * x - y).max(-5).min(100);
    let func = lowered(&b.finish(&[clamped.cast(Type::F32)]), &common::targets()[1]);
    assert_eq!(func.insts.values().filter(|inst| inst.op == Op::Shr).count(), 1, "{func}");
    assert_eq!(common::run(&func, &[20, 3]), [f32::from(-5i8).to_bits().into()]);
}
