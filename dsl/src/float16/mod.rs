//! `f16` as an element. The compiler sees a `u16`, so no device needs a feature for it.
//!
//! Signs and comparisons work on the bits. All else is computed in `f32`, where even a subnormal
//! `f16` is normal, and which has the 2 · 11 + 2 bits that make a second rounding of `+`, `-`, `*`,
//! `/` and `sqrt` harmless.

mod rounding;

use accfuse_compiler::Location;
use accfuse_compiler::float16::{INFINITY, SIGN};
use accfuse_compiler::ir::{Op, Type};

use crate::elem::Machine;
use crate::exp::mistake::Mistake;
use crate::exp::trace::{Term, apply, misuse};
use crate::{Analytic, Exp, Float, Leaf, Num, Ordered, Prim, f16};

impl Leaf for f16 {}
impl Prim for f16 {}

impl Num for f16 {
    type Exponent = u32;
    type Accumulator = f32;
}

impl Ordered for f16 {
    type Key = u16;
    const IS_FLOAT: bool = true;
}

impl Analytic for f16 {}

impl Float for f16 {
    type Unsigned = u16;
    type Working = f32;
    const LEAST_NORMAL: f64 = 1.0 / (1 << 14) as f64;
}

impl Machine for f16 {
    const MACHINE_TYPE: Type = Type::uint(16);
    const ACCUMULATOR_TYPE: Type = Type::F32;

    fn stored_name() -> String {
        "f16".into()
    }

    fn operate(op: Op, _: Type, args: &[Term], caller: Location) -> Term {
        let [a, b] = [0, args.len() - 1].map(|k| Exp::<u16>::from_term(args[k].clone()));
        let single = |k: usize| Exp::<f32>::from_term(Self::widen(args[k].clone(), caller));
        misuse(args, caller).unwrap_or_else(|| match op {
            Op::Neg => (a ^ SIGN).term(),
            Op::Abs => (a & !SIGN).term(),
            Op::IsNan => is_nan(a).term(),
            Op::Eq | Op::Lt | Op::Le => compare(op, a, b).term(),
            Op::Ne => (!compare(Op::Eq, a, b)).term(),
            Op::Min => (compare(Op::Lt, b, a) | is_nan(a)).choose(b, a).term(),
            Op::Max => (compare(Op::Lt, a, b) | is_nan(a)).choose(b, a).term(),
            Op::Fma => Self::narrow(rounding::sum(single(0) * single(1), single(2)).term(), caller),
            _ => {
                let args = Vec::from_iter((0..args.len()).map(|k| single(k).term()));
                Self::narrow(apply(op, Type::F32, &args, caller), caller)
            }
        })
    }

    fn widen(term: Term, caller: Location) -> Term {
        apply(Op::FromHalf, Type::F32, &[term], caller)
    }

    fn narrow(term: Term, caller: Location) -> Term {
        apply(Op::ToHalf, Self::MACHINE_TYPE, &[term], caller)
    }

    fn cast_to_number(term: Term, caller: Location) -> (Type, Term) {
        (Type::F32, Self::widen(term, caller))
    }

    /// An integer is exact as an `f32` unless it is far beyond the range of `f16`.
    fn cast_from_number(ty: Type, number: Term, caller: Location) -> Term {
        let single = match ty {
            Type::F64 => misuse(std::slice::from_ref(&number), caller)
                .unwrap_or_else(|| rounding::shortened(Exp::from_term(number)).term()),
            _ => f32::cast_from_number(ty, number, caller),
        };
        Self::narrow(single, caller)
    }

    fn literal(value: f64, caller: Location) -> Term {
        let nearest = Exp::of(value).cast::<Self>();
        if nearest.as_constant().map(Self::is_finite) != Some(value.is_finite()) {
            return Mistake::BeyondF16(value).at(caller);
        }
        nearest.term()
    }
}

fn is_nan(bits: Exp<u16>) -> Exp<bool> {
    (bits & !SIGN).cast::<i16>().gt(INFINITY as i16)
}

/// `==`, `<` or `<=`. In integers, because a GPU may assume that no float is NaN.
fn compare(op: Op, a: Exp<u16>, b: Exp<u16>) -> Exp<bool> {
    let [left, right] = [a, b].map(|bits| {
        let magnitude = (bits & !SIGN).cast::<i16>();
        bits.cast::<i16>().lt(0).choose(-magnitude, magnitude)
    });
    left.binary::<i16, bool>(op, right) & !(is_nan(a) | is_nan(b))
}
