//! The caps on a CPU's instructions.

use accfuse::prelude::*;
use accfuse::{ErrorKind, Float, InstructionSet};
use accfuse_tests::config::shared;
use accfuse_tests::{is_child, run_in_child};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

type Binary<T> = fn(Exp<T>, Exp<T>) -> Exp<T>;

/// The functions whose results no standard fixes to the last bit.
fn functions<T: Float>() -> [Binary<T>; 12] {
    [
        |x, y| x.exp() + y.exp_m1(),
        |x, y| x.exp2() - y.ln_1p(),
        |x, y| x.abs().ln() * y.abs().log2(),
        |x, y| x.abs().log10() + y.cbrt(),
        |x, y| x.abs().powf(y),
        |x, y| x.hypot(y) + x.atan2(y),
        |x, y| x.sin() * y.cos(),
        |x, y| x.tan() + y.atan(),
        |x, y| x.sin().asin() + y.cos().acos(),
        |x, y| x.sinh() / y.cosh() + x.tanh(),
        |x, y| x.asinh() + (y.abs() + lit::<T>(1)).acosh() + x.tanh().atanh(),
        |x, y| x.erf() + x * y + x % y,
    ]
}

fn same_bits<T: Float + Into<f64>>(of: fn(f64) -> T) {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut operand = || -> Array<T> {
        (0..2003)
            .map(|_| of(rng.random_range(-1.0..1.0) * 2f64.powi(rng.random_range(-30..30) / 3)))
            .collect()
    };
    let (x, y) = (operand().acc(), operand().acc());
    for (k, function) in functions::<T>().into_iter().enumerate() {
        let [baseline, others @ ..] =
            [shared::cpu_baseline(), shared::cpu_avx2(), shared::cpu_avx512(), shared::cpu()].map(|t| {
                let results = t.elements(x.zip_with(&y, function)).unwrap().into_iter().map(Into::into);
                Vec::from_iter(results.map(|result: f64| (!result.is_nan()).then_some(result.to_bits())))
            });
        assert!(others.iter().all(|other| *other == baseline), "function {k}");
    }
}

#[test]
fn floats_have_the_same_bits_at_each_cap() {
    same_bits(|x| x as f32);
    same_bits(|x| x);
}

#[test]
fn the_plan_and_the_assembly_show_the_emitter() {
    let cases = [
        (InstructionSet::Avx2, "x86 emitter, AVX2, 32 lanes", "vmulps ymm"),
        (InstructionSet::Avx512, "x86 emitter, AVX-512, 64 lanes", "vmulps zmm"),
    ];
    for (set, emitter, instruction) in
        cases.into_iter().chain([(InstructionSet::Baseline, "Cranelift, 16 lanes", "mul")])
    {
        match Backend::builder().instruction_set(set).cpu() {
            Ok(cpu) => {
                let square = cpu.run1(|x: Acc<f32>| &x * &x).unwrap();
                assert!(square.plan().to_string().contains(emitter), "{}", square.plan());
                assert!(square.assembly().unwrap().contains(instruction), "{}", square.assembly().unwrap());
            }
            Err(error) => {
                assert!(error.kind() == ErrorKind::NoDevice && error.to_string().contains("lacks"), "{error}")
            }
        }
    }
    let square = |backend: &Backend| backend.run1(|x: Acc<f32>| &x * &x).unwrap().assembly();
    assert!(square(&shared::gpu().backend).unwrap().contains("@compute"));
    assert_eq!(square(&Backend::interpreter()).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn the_environment_caps_too() {
    if !is_child() {
        let name = "instruction_sets::the_environment_caps_too";
        return ["baseline", "sse9"]
            .into_iter()
            .for_each(|word| run_in_child(name, &[("ACCFUSE_ISA", word)]));
    }
    match std::env::var("ACCFUSE_ISA").unwrap().as_str() {
        "baseline" => assert!(Backend::cpu().unwrap().name().contains("128-bit")),
        _ => {
            assert!(Backend::cpu().unwrap_err().to_string().contains("ACCFUSE_ISA is \"sse9\", but must be"))
        }
    }
}
