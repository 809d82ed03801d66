//! The partial derivatives of the scalar operations. Both modes read this one table.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use crate::build::Val;
use crate::float16::SIGN;
use crate::ir::{Func, Inst, MathFn, Op, Type, Value};

const HALF: Type = Type::uint(16);

/// How the result of an operation changes with one of its operands.
#[derive(Clone, Copy)]
pub(super) enum Partial {
    /// The result is constant, or piecewise constant, in it.
    Zero,
    /// The result depends on its bits, so there is no derivative.
    Bits,
    One,
    MinusOne,
    /// The partial derivative is this function of the operands and the result.
    Factor(for<'b> fn(&[Val<'b>], Val<'b>) -> Val<'b>),
    /// It is the second operand of an [`Op::StrongMul`], so the first multiplies its derivative as a strong
    /// zero.
    Masked,
    /// The result is that operand where this test of the operands holds.
    Chosen(for<'b> fn(&[Val<'b>]) -> Val<'b>),
    /// `[from, to]`: part `from` of the operand becomes part `to` of the result. `None` stands for a value
    /// that is not a record.
    Moved([Option<u8>; 2]),
}

/// The type of a derivative. An integer has one only if it holds an `f16`, or the two of a complex number.
pub(super) fn tangent_type(ty: Type) -> Type {
    match ty {
        HALF => Type::F32,
        Type::U32 => Type::record(Type::F32, 2),
        _ => ty,
    }
}

/// The sum of two derivatives.
pub(super) fn plus<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    by_parts(x, |k, part| part + y.parts().nth(k).expect("they have one type"))
}

/// A number with `f` of each of its parts.
pub(super) fn by_parts<'b>(x: Val<'b>, f: impl Fn(usize, Val<'b>) -> Val<'b>) -> Val<'b> {
    let parts = Vec::from_iter(x.parts().enumerate().map(|(k, part)| f(k, part)));
    if x.ty().is_record() { x.builder.compose(&parts) } else { parts[0] }
}

/// [`Op::StrongMul`].
pub(super) fn strong_mul<'b>(x: Val<'b>, factor: Val<'b>) -> Val<'b> {
    x.binary(Op::StrongMul, factor)
}

impl Partial {
    /// The partial derivative of an instruction with respect to operand `k`.
    pub fn of(func: &Func, inst: &Inst, k: usize) -> Self {
        use Op::*;
        let takes_float = func.ty(inst.args[k]).is_float();
        match inst.op {
            Eq | Ne | Lt | Le | IsNan | Floor | Ceil | Trunc | RoundEven | Read { .. } => Self::Zero,
            Select => [Self::Zero, Self::Chosen(|x| x[0]), Self::Chosen(|x| !x[0])][k],
            Surrogate => [Self::Zero, Self::One][k],
            FromHalf | ToHalf => Self::One,
            Part(part) => Self::Moved([Some(part), None]),
            Compose => Self::Moved([None, Some(k as u8)]),
            Cast if takes_float && !inst.ty.is_float() => Self::Zero,
            _ if takes_float => of_floats(inst.op, k),
            _ => of_halves(func, inst),
        }
    }

    /// Whether a derivative passes this way.
    pub fn passes(self) -> bool {
        !matches!(self, Self::Zero | Self::Bits)
    }

    /// The share of the result's tangent that comes from the operand's, which is `t`. It has the type `ty`.
    pub fn apply<'b>(self, t: Val<'b>, args: &[Val<'b>], result: Val<'b>, ty: Type) -> Val<'b> {
        match self {
            Self::Zero | Self::Bits => t.builder.int(ty, 0),
            Self::One if t.ty() == ty => t,
            Self::One => t.cast(ty),
            Self::MinusOne => -t,
            Self::Factor(factor) => strong_mul(t, factor(args, result)),
            Self::Masked => strong_mul(args[0], t),
            Self::Chosen(test) => test(args).select(t, 0),
            Self::Moved([from, to]) => {
                let moved = from.map_or(t, |k| t.part(k));
                let part = |k| if Some(k) == to { moved } else { moved.like(0) };
                if to.is_some() {
                    t.builder.compose(&Vec::from_iter((0..ty.part_count()).map(part)))
                } else {
                    moved
                }
            }
        }
    }

    /// The transpose, which takes the result's cotangent to the operand's.
    pub fn transposed(self) -> Self {
        if let Self::Moved([from, to]) = self { Self::Moved([to, from]) } else { self }
    }
}

fn of_floats(op: Op, k: usize) -> Partial {
    use Partial::*;
    match (op, k) {
        (Op::Add | Op::Cast, _) | (Op::Sub | Op::Rem, 0) | (Op::Fma, 2) => One,
        (Op::Sub | Op::Neg, _) => MinusOne,
        (Op::Mul | Op::Fma | Op::StrongMul, 0) => Factor(|x, _| x[1]),
        (Op::Mul | Op::Fma, _) => Factor(|x, _| x[0]),
        (Op::StrongMul, _) => Masked,
        (Op::Div, 0) => Factor(|x, _| recip(x[1])),
        (Op::Div, _) => Factor(|x, y| -y * recip(x[1])),
        (Op::Rem, _) => Factor(|x, y| ((y - x[0]) / x[1]).round_even()),
        (Op::Abs, _) => Factor(|x, _| sign(x[0])),
        (Op::Min, 0) => Chosen(|x| !(x[1].lt(x[0]) | x[0].is_nan())),
        (Op::Min, _) => Chosen(|x| x[1].lt(x[0]) | x[0].is_nan()),
        (Op::Max, 0) => Chosen(|x| !(x[1].gt(x[0]) | x[0].is_nan())),
        (Op::Max, _) => Chosen(|x| x[1].gt(x[0]) | x[0].is_nan()),
        (Op::Sqrt, _) => Factor(|_, y| y.like(0.5) / y),
        (Op::Math(function), _) => of_function(function, k),
        _ => Bits,
    }
}

fn of_function(function: MathFn, k: usize) -> Partial {
    use MathFn::*;
    Partial::Factor(match (function, k) {
        (Exp, _) => |_, y| y,
        (Exp2, _) => |_, y| y * LN_2,
        (ExpM1, _) => |x, _| call(Exp, x),
        (Ln, _) => |x, _| recip(x[0]),
        (Log2, _) => |x, _| recip(x[0] * LN_2),
        (Log10, _) => |x, _| x[0].like(1.0 / LN_10) / x[0],
        (Ln1p, _) => |x, _| recip(x[0] + 1.0),
        (Pow, 0) => |x, _| {
            // Where the power is constant, one factor is 0 and the other may be infinite.
            let lower = call(Pow, &[x[0], x[1] - 1.0]);
            let slope = x[1] * lower;
            (slope.is_nan() & (x[1].equals(0.0) | lower.equals(0.0))).select(slope.like(0), slope)
        },
        (Pow, _) => |x, y| y.equals(0.0).select(y.like(0), y * call(Ln, &x[..1])),
        (Cbrt, _) => |_, y| recip(y * y * 3.0),
        (Hypot, 0) => |x, y| over_norm(x[0], y),
        (Hypot, _) => |x, y| over_norm(x[1], y),
        (Sin, _) => |x, _| call(Cos, x),
        (Cos, _) => |x, _| -call(Sin, x),
        (Tan, _) => |_, y| y * y + 1.0,
        (Asin, _) => |x, _| recip(one_less_square(x[0]).sqrt()),
        (Acos, _) => |x, _| -recip(one_less_square(x[0]).sqrt()),
        (Atan, _) => |x, _| recip(x[0] * x[0] + 1.0),
        (Atan2, 0) => |x, _| over_squared_norm(x[1], x),
        (Atan2, _) => |x, _| over_squared_norm(-x[0], x),
        (Sinh, _) => |x, _| call(Cosh, x),
        (Cosh, _) => |x, _| call(Sinh, x),
        (Tanh, _) => |_, y| one_less_square(y),
        (Asinh, _) => |x, _| recip(call(Hypot, &[x[0], x[0].like(1.0)])),
        (Acosh, _) => |x, _| recip((x[0] - 1.0).sqrt() * (x[0] + 1.0).sqrt()),
        (Atanh, _) => |x, _| recip(one_less_square(x[0])),
        (Erf, _) => |x, _| call(Exp, &[-x[0] * x[0]]) * FRAC_2_SQRT_PI,
        (Erfc, _) => |x, _| call(Exp, &[-x[0] * x[0]]) * -FRAC_2_SQRT_PI,
    })
}

/// The derivatives of integer operations. An `f16` is held in an integer, so the DSL changes its sign, and
/// packs and unpacks a complex one, by these operations on bits. Any other has no derivative.
fn of_halves(func: &Func, inst: &Inst) -> Partial {
    let (from, operand) = (func.ty(inst.args[0]), inst.args.get(1).and_then(|&arg| func.constant(arg)));
    let halves = |value: Value| match (func[value].op, &func[value].args[..]) {
        (Op::Const(bits), _) => [bits & 0xffff != 0, bits >> 16 != 0],
        (Op::Cast, &[low]) if func.ty(low) == HALF => [true, false],
        (Op::Shl, &[_, amount]) if func.constant(amount) == Some(16) => [false, true],
        _ => [true; 2],
    };
    match (inst.op, from, inst.ty, operand) {
        (Op::Xor, HALF, _, Some(mask)) if mask == SIGN.into() => Partial::MinusOne,
        (Op::And, HALF, _, Some(mask)) if mask == (!SIGN).into() => {
            Partial::Factor(|x, _| sign(x[0].builder.op(Op::FromHalf, Type::F32, &x[..1])))
        }
        (Op::Cast, HALF, HALF, _) | (Op::Shr, Type::U32, _, Some(0)) => Partial::One,
        (Op::Cast, HALF, Type::U32, _) => Partial::Moved([None, Some(0)]),
        (Op::Cast, Type::U32, HALF, _) => Partial::Moved([Some(0), None]),
        (Op::Shl, Type::U32, _, Some(16)) => Partial::Moved([Some(0), Some(1)]),
        (Op::Shr, Type::U32, _, Some(16)) => Partial::Moved([Some(1), Some(0)]),
        (Op::Or, Type::U32, ..) if (0..2).all(|k| !inst.args.iter().all(|&arg| halves(arg)[k])) => {
            Partial::One
        }
        _ => Partial::Bits,
    }
}

fn call<'b>(function: MathFn, args: &[Val<'b>]) -> Val<'b> {
    args[0].builder.op(Op::Math(function), args[0].ty(), args)
}

fn recip(x: Val) -> Val {
    x.like(1.0) / x
}

/// The sign of `x`. It is 0 for 0, and NaN for NaN.
fn sign(x: Val) -> Val {
    x.gt(0.0).select(x.like(1.0), x.lt(0.0).select(x.like(-1.0), x.trunc()))
}

/// `1 - x²`, in the form that stays accurate near 1.
fn one_less_square(x: Val) -> Val {
    (x.like(1.0) - x) * (x + 1.0)
}

/// `x / (a² + b²)` for the two `parts`, or 0 at the origin. It divides twice by the norm, since the squares
/// may overflow.
fn over_squared_norm<'b>(x: Val<'b>, parts: &[Val<'b>]) -> Val<'b> {
    let norm = call(MathFn::Hypot, parts);
    over_norm(over_norm(x, norm), norm)
}

/// `x / norm`, or 0 at the origin.
fn over_norm<'b>(x: Val<'b>, norm: Val<'b>) -> Val<'b> {
    norm.equals(0.0).select(x.like(0), x / norm)
}
