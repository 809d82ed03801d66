//! The expanded transcendental functions and remainder, against `libm`.

mod common;

use std::f64::consts::{FRAC_PI_2, LN_2, SQRT_2};

use accfuse_compiler::build::{Builder, Val, rewrite};
use accfuse_compiler::ir::{Func, MathFn, Op, Stage, Stmt, Type, verify};
use accfuse_compiler::legalize::math::lower;
use accfuse_compiler::target::{Isa, Target};
use common::run;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

const TYPES: [Type; 2] = [Type::F32, Type::F64];
const SAMPLES: usize = 8_000;

type Reference = fn(f64, f64) -> f64;

const FUNCTIONS: [(MathFn, Reference); 25] = [
    (MathFn::Exp, |x, _| libm::exp(x)),
    (MathFn::Exp2, |x, _| libm::exp2(x)),
    (MathFn::ExpM1, |x, _| libm::expm1(x)),
    (MathFn::Ln, |x, _| libm::log(x)),
    (MathFn::Log2, |x, _| libm::log2(x)),
    (MathFn::Log10, |x, _| libm::log10(x)),
    (MathFn::Ln1p, |x, _| libm::log1p(x)),
    // `libm` is hundreds of ulp out for a base near 1 and an exponent past 2^31.
    (MathFn::Pow, f64::powf),
    (MathFn::Cbrt, |x, _| libm::cbrt(x)),
    (MathFn::Hypot, libm::hypot),
    (MathFn::Sin, |x, _| libm::sin(x)),
    (MathFn::Cos, |x, _| libm::cos(x)),
    (MathFn::Tan, |x, _| libm::tan(x)),
    (MathFn::Asin, |x, _| libm::asin(x)),
    (MathFn::Acos, |x, _| libm::acos(x)),
    (MathFn::Atan, |x, _| libm::atan(x)),
    (MathFn::Atan2, libm::atan2),
    (MathFn::Sinh, |x, _| libm::sinh(x)),
    (MathFn::Cosh, |x, _| libm::cosh(x)),
    (MathFn::Tanh, |x, _| libm::tanh(x)),
    (MathFn::Asinh, |x, _| libm::asinh(x)),
    // `libm` gives numbers for some negative arguments.
    (MathFn::Acosh, |x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
    (MathFn::Atanh, |x, _| libm::atanh(x)),
    (MathFn::Erf, |x, _| libm::erf(x)),
    (MathFn::Erfc, |x, _| libm::erfc(x)),
];

fn cpu() -> Target {
    Target::cpu(Isa::Baseline)
}

fn gpu() -> Target {
    common::targets()[1].clone()
}

fn arity(op: Op) -> usize {
    if let Op::Math(function) = op { function.arity() } else { 2 }
}

/// `op` of two parameters, or of the first alone, expanded.
fn lowered(op: Op, ty: Type, target: &Target) -> Func {
    let b = Builder::new(Stage::Total);
    let params = [b.param(ty), b.param(ty)];
    let func = lower(&b.finish(&[b.op(op, ty, &params[..arity(op)])]), target);
    verify(&func).unwrap();
    assert!(!func.any(|inst| inst.op == op && inst.ty.is_float()));
    assert!(!func.any(|inst| inst.ty.bits() > ty.bits()), "{op:?} uses a type wider than {ty}");
    func
}

/// `func` as a careless driver might run it: `mul_add` rounds twice, a quotient is a product with
/// a reciprocal, and `(a + b) - a` is `b`.
fn loosened(func: &Func) -> Func {
    rewrite(func, Stage::Total, |_, inst, args| match (inst.op, args) {
        (Op::Fma, &[a, b, c]) => Some(a * b + c),
        (Op::Div, &[a, b]) if inst.ty.is_float() => Some(a * (b.like(1.0) / b)),
        (Op::Sub, &[sum, a]) if sum.op() == Op::Add => {
            (0..2).find(|&k| sum.arg(k) == a).map(|k| sum.arg(1 - k))
        }
        _ => None,
    })
}

fn call(func: &Func, ty: Type, args: [f64; 2]) -> f64 {
    ty.float_value(run(func, &args.map(|arg| ty.float_bits(arg)))[0])
}

fn rounded(ty: Type, x: f64) -> f64 {
    ty.float_value(ty.float_bits(x))
}

/// The least subnormal, the least normal number, the greatest number and the ulp of 1.
fn limits(ty: Type) -> [f64; 4] {
    match ty {
        Type::F32 => [f32::from_bits(1), f32::MIN_POSITIVE, f32::MAX, f32::EPSILON].map(f64::from),
        _ => [f64::from_bits(1), f64::MIN_POSITIVE, f64::MAX, f64::EPSILON],
    }
}

/// The error in ulps of `expected`. NaNs, infinities and signs must agree.
fn error(ty: Type, actual: f64, expected: f64) -> f64 {
    let nearest = rounded(ty, expected);
    if actual.to_bits() == nearest.to_bits() || (actual.is_nan() && expected.is_nan()) {
        return 0.0;
    }
    if !actual.is_finite() || !nearest.is_finite() || actual.is_sign_negative() != nearest.is_sign_negative()
    {
        return f64::INFINITY;
    }
    let [least, _, _, epsilon] = limits(ty);
    let binade = f64::from_bits(expected.to_bits() & f64::INFINITY.to_bits());
    (actual - expected).abs() / (binade * epsilon).max(least)
}

/// Special values, the places where an algorithm changes course, and their neighbours.
fn edges(ty: Type) -> Vec<f64> {
    let [least, normal, greatest, epsilon] = limits(ty);
    let mut centres = vec![least, normal, greatest, epsilon, 1.0 / epsilon, 2.0 / epsilon, 1.0 / normal];
    centres.extend([normal.sqrt(), greatest.sqrt(), 0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 10.0, 20.0, 27.2, 100.0]);
    centres.extend([SQRT_2, LN_2 / 2.0, FRAC_PI_2 / 2.0, FRAC_PI_2, 2.0 * FRAC_PI_2, 1e30]);
    centres.extend([12, 16, 20, 36, 60].map(|exponent| libm::ldexp(1.0, exponent)));
    centres.extend([least, normal].iter().flat_map(|x| [-x.ln(), -x.log2()]));
    // The floats that come nearest to a multiple of pi/2.
    centres.extend([libm::ldexp(16_367_173.0, 72), libm::ldexp(6_381_956_970_095_103.0, 797), 252.898_208_6]);
    let neighbours =
        |x: f64| [-1, 0, 1].map(|step| ty.float_value(ty.float_bits(x).wrapping_add_signed(step)));
    let mut sizes: Vec<f64> = centres.into_iter().flat_map(neighbours).collect();
    // Either side of overflow.
    let overflows = [greatest.ln(), greatest.ln() + LN_2, greatest.log2()];
    sizes.extend(overflows.iter().flat_map(|x| [x - 1e-4, x + 1e-4]));
    sizes.into_iter().flat_map(|x| [x, -x]).collect()
}

fn random(ty: Type, rng: &mut SmallRng) -> f64 {
    let [least, ..] = limits(ty);
    let size = match rng.random_range(0..8) {
        0 => ty.float_value(rng.random()),
        1 => ty.float_value(rng.random::<u64>() >> rng.random_range(0..64)),
        2 => rng.random_range(0.0..1.0),
        3 => rng.random_range(0.0..4.0),
        4 => rng.random_range(-10.0..6.0f64).exp2(),
        5 => rng.random_range(0.0..-1.05 * least.log2()),
        6 => 1.0 + rng.random_range(-1.0..1.0) * rng.random_range(-30.0..0.0f64).exp2(),
        _ => rng.random_range(0.0..40.0f64).exp2().round() * FRAC_PI_2,
    };
    rounded(ty, if rng.random() { size } else { -size })
}

fn inputs(op: Op, ty: Type) -> Vec<[f64; 2]> {
    let edges = edges(ty);
    let seconds = if arity(op) == 2 { &edges[..] } else { &[0.0] };
    let mut inputs: Vec<_> = edges.iter().flat_map(|&x| seconds.iter().map(move |&y| [x, y])).collect();
    let rng = &mut SmallRng::seed_from_u64(1);
    let [least, ..] = limits(ty);
    inputs.extend((0..SAMPLES).map(|k| {
        let x = random(ty, rng);
        // Independent operands would mostly give a power that overflows or underflows.
        let in_range = rng.random_range(-1.0..1.0) * least.ln() / x.abs().ln();
        match (op, k % 4) {
            (Op::Math(MathFn::Pow), 0 | 1) => [x.abs(), in_range],
            (Op::Math(MathFn::Pow), 2) => [x, in_range.round()],
            (_, 0) => [x, x * rng.random_range(-2.0..2.0)],
            (_, 1) => [x * f64::from(rng.random_range(1..1000)), x],
            _ => [x, random(ty, rng)],
        }
    }));
    inputs.into_iter().map(|args| args.map(|arg| rounded(ty, arg))).collect()
}

/// Checks every function, as `prepare` gives it, against a bound in ulps.
fn check_accuracy(prepare: impl Fn(Op, Type) -> Func, bound: f64) {
    let mut failures = Vec::new();
    for (ty, (function, reference)) in TYPES.into_iter().flat_map(|ty| FUNCTIONS.map(|entry| (ty, entry))) {
        let func = prepare(Op::Math(function), ty);
        let measure = |args: [f64; 2]| (error(ty, call(&func, ty, args), reference(args[0], args[1])), args);
        let errors = inputs(Op::Math(function), ty).into_iter().map(measure);
        let (worst, args) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let line = format!("{function:?} on {ty}: {worst:.2} ulp at {args:?}");
        println!("{line}");
        if worst > bound {
            failures.push(line);
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn functions_are_within_4_ulp() {
    check_accuracy(|op, ty| lowered(op, ty, &cpu()), 4.0);
}

#[test]
fn gpu_functions_are_within_8_ulp_under_loose_arithmetic() {
    check_accuracy(|op, ty| loosened(&lowered(op, ty, &gpu())), 8.0);
}

#[test]
fn remainders_are_exact() {
    for ty in TYPES {
        for func in [lowered(Op::Rem, ty, &cpu()), loosened(&lowered(Op::Rem, ty, &gpu()))] {
            for [x, y] in inputs(Op::Rem, ty) {
                assert_eq!(
                    error(ty, call(&func, ty, [x, y]), libm::fmod(x, y)),
                    0.0,
                    "{x:e} % {y:e} on {ty}"
                );
            }
        }
    }
}

#[test]
fn round_results_are_exact() {
    let mut cases = vec![(MathFn::Exp, [0.0; 2], 1.0), (MathFn::Cos, [0.0; 2], 1.0)];
    cases.extend([(MathFn::Cosh, [0.0; 2], 1.0), (MathFn::Erfc, [0.0; 2], 1.0)]);
    cases.extend([(MathFn::Tanh, [100.0, 0.0], 1.0), (MathFn::Erf, [-100.0, 0.0], -1.0)]);
    for n in 0..=10 {
        let (x, power) = (f64::from(n), f64::from(1 << n));
        cases.extend([(MathFn::Exp2, [x, 0.0], power), (MathFn::Log2, [power, 0.0], x)]);
        cases.extend([(MathFn::Log10, [10u64.pow(n) as f64, 0.0], x), (MathFn::Cbrt, [x * x * x, 0.0], x)]);
        cases.extend([(MathFn::Pow, [2.0, x], power), (MathFn::Hypot, [3.0 * x, 4.0 * x], 5.0 * x)]);
    }
    for ty in TYPES {
        for &(function, args, expected) in &cases {
            let actual = call(&lowered(Op::Math(function), ty, &cpu()), ty, args);
            assert_eq!(actual, expected, "{function:?} of {args:?} on {ty}");
        }
    }
}

fn math(function: MathFn, x: Val) -> Val {
    x.builder.op(Op::Math(function), x.ty(), &[x])
}

#[test]
fn sine_and_cosine_share_a_reduction() {
    let b = Builder::new(Stage::Total);
    let x = b.param(Type::F32);
    let func = lower(&b.finish(&[math(MathFn::Sin, x), math(MathFn::Cos, x)]), &cpu());
    assert_eq!(func.body.stmts.iter().filter(|stmt| matches!(stmt, Stmt::If(_))).count(), 1);
}

#[test]
fn a_reduction_in_a_branch_is_not_used_after_it() {
    let b = Builder::new(Stage::Total);
    let x = b.param(Type::F64);
    let inside = b.branch(x.abs().lt(1.0), || vec![math(MathFn::Sin, x)], || vec![x])[0];
    let func = lower(&b.finish(&[math(MathFn::Cos, x), inside]), &cpu());
    verify(&func).unwrap();
    assert!(error(Type::F64, f64::from_bits(run(&func, &[2f64.to_bits()])[0]), libm::cos(2.0)) <= 4.0);
}

#[test]
fn constant_arguments_fold() {
    for (function, reference) in FUNCTIONS {
        let b = Builder::new(Stage::Total);
        let args = [0.75, 2.5].map(|arg| b.float(Type::F64, arg));
        let func =
            lower(&b.finish(&[b.op(Op::Math(function), Type::F64, &args[..function.arity()])]), &cpu());
        let actual = f64::from_bits(func.constant(func.body.results[0]).unwrap());
        assert!(error(Type::F64, actual, reference(0.75, 2.5)) <= 4.0, "{function:?}");
    }
}
