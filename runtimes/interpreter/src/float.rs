//! Float operations: Rust's own, and transcendental functions from `libm` in double precision.

use accfuse_compiler::ir::{MathFn, Op};
use num_traits::{AsPrimitive, Float};

/// An operation whose result is a `bool`.
pub fn test(op: Op, a: f64, b: f64) -> bool {
    match op {
        Op::Eq => a == b,
        Op::Ne => a != b,
        Op::Lt => a < b,
        Op::Le => a <= b,
        Op::IsNan => a.is_nan(),
        _ => unreachable!("{op:?} is no test"),
    }
}

/// An operation whose result is a float. It ignores the operands that it does not take.
pub fn apply<F: Float + AsPrimitive<f64>>(op: Op, [a, b, c]: [F; 3]) -> F
where
    f64: AsPrimitive<F>,
{
    match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Rem => a % b,
        Op::Neg => -a,
        Op::Abs => a.abs(),
        // Rust leaves the choice between two zeros open; every backend takes the first.
        Op::Min | Op::Max if a == b => a,
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::Sqrt => a.sqrt(),
        // Rust's own is the C library's, and MinGW's rounds twice.
        Op::Fma if size_of::<F>() == 4 => {
            let [a, b, c] = [a, b, c].map(|x| x.as_() as f32);
            f64::from(libm::fmaf(a, b, c)).as_()
        }
        Op::Fma => libm::fma(a.as_(), b.as_(), c.as_()).as_(),
        Op::Floor => a.floor(),
        Op::Ceil => a.ceil(),
        Op::Trunc => a.trunc(),
        Op::RoundEven => a.as_().round_ties_even().as_(),
        Op::Math(function) => math(function, a.as_(), b.as_()).as_(),
        _ => unreachable!("{op:?} is not traced on floats"),
    }
}

fn math(function: MathFn, x: f64, y: f64) -> f64 {
    match function {
        MathFn::Exp => libm::exp(x),
        MathFn::Exp2 => libm::exp2(x),
        MathFn::ExpM1 => libm::expm1(x),
        MathFn::Ln => libm::log(x),
        MathFn::Log2 => libm::log2(x),
        MathFn::Log10 => libm::log10(x),
        MathFn::Ln1p => libm::log1p(x),
        // `libm` loses hundreds of ulp for a base near 1 and a huge exponent, and MinGW a dozen for a small one.
        MathFn::Pow if y.abs() > f64::from(1 << 20) => x.powf(y),
        MathFn::Pow => libm::pow(x, y),
        MathFn::Cbrt => libm::cbrt(x),
        MathFn::Hypot => libm::hypot(x, y),
        MathFn::Sin => libm::sin(x),
        MathFn::Cos => libm::cos(x),
        MathFn::Tan => libm::tan(x),
        MathFn::Asin => libm::asin(x),
        MathFn::Acos => libm::acos(x),
        MathFn::Atan => libm::atan(x),
        MathFn::Atan2 => libm::atan2(x, y),
        MathFn::Sinh => libm::sinh(x),
        MathFn::Cosh => libm::cosh(x),
        MathFn::Tanh => libm::tanh(x),
        MathFn::Asinh => libm::asinh(x),
        // `libm` returns numbers for some arguments far below the domain.
        MathFn::Acosh if x < 1.0 => f64::NAN,
        MathFn::Acosh => libm::acosh(x),
        MathFn::Atanh => libm::atanh(x),
        MathFn::Erf => libm::erf(x),
        MathFn::Erfc => libm::erfc(x),
    }
}
