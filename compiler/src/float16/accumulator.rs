//! Lets a combiner of `f16`s keep its totals in `f32`. In `f16` a sum of ones would stop at 2,048.
//!
//! Every `u16` of the traced combiner gets a *shadow*: the `f32` that it was rounded from, or else
//! its own value. Arithmetic reads the shadow in place of the rounded number, and choices and loops
//! pass both on. A `u32` has a shadow for each half. The roundings that are left unused are dropped.

use smallvec::smallvec;

use super::SIGN;
use crate::build::{Builder, Parts, Rewriter, Val};
use crate::ir::{Func, Op, Type, Value, prune};

const HALF: Type = Type::uint(16);

/// The combiner whose columns have the types `wide`, or none if it does no arithmetic on `f16`s.
pub fn widened_combiner(combine: &Func, wide: &[Type]) -> Option<Func> {
    if !combine.any(|inst| inst.op == Op::ToHalf) || combine.result_types().eq(wide.iter().copied()) {
        return None;
    }
    let b = &Builder::new(combine.stage);
    let mut rewriter = Rewriter::new(b, combine);
    for (&param, &ty) in combine.params.iter().zip(wide.iter().cycle()) {
        let total = b.param(ty);
        let number = narrow(total, combine.ty(param));
        let parts = match ty {
            _ if ty == number.ty() => with_own_shadows(number),
            Type::F32 => smallvec![number, total],
            _ => smallvec![number, total.part(0), total.part(1)],
        };
        rewriter.define(param, parts);
    }
    rewriter.block(&combine.body, &mut |rewriter, value| Some(with_shadows(rewriter, value)));
    let result = |(&result, &ty): (&Value, &Type)| match (rewriter.parts(result), ty) {
        (parts, _) if ty == combine.ty(result) => parts[0],
        (parts, Type::F32) => parts[1],
        (parts, _) => b.compose(&parts[1..]),
    };
    Some(prune(&b.finish(&Vec::from_iter(combine.body.results.iter().zip(wide).map(result)))))
}

/// A value as one of type `wide`, which is its own type unless it is made of `f16`s.
pub fn widen(x: Val, wide: Type) -> Val {
    match wide {
        _ if x.ty() == wide => x,
        Type::F32 => x.builder.op(Op::FromHalf, wide, &[x]),
        _ => x.builder.compose(&with_own_shadows(x)[1..]),
    }
}

/// The inverse of [`widen`], which rounds to the nearest value of type `ty`.
pub fn narrow(x: Val, ty: Type) -> Val {
    match x.ty() {
        wide if wide == ty => x,
        Type::F32 => x.builder.op(Op::ToHalf, ty, &[x]),
        _ => narrow(x.part(0), HALF).cast(ty) | narrow(x.part(1), HALF).cast(ty) << 16,
    }
}

fn with_own_shadows(x: Val) -> Parts {
    match x.ty() {
        HALF => smallvec![x, widen(x, Type::F32)],
        Type::U32 => smallvec![x, widen(x.cast(HALF), Type::F32), widen((x >> 16).cast(HALF), Type::F32)],
        _ => smallvec![x],
    }
}

/// An instruction's value, and then its shadows.
fn with_shadows<'b>(rewriter: &Rewriter<'b, '_>, value: Value) -> Parts<'b> {
    let (func, inst) = (rewriter.func, &rewriter.func[value]);
    let arg = |k: usize| rewriter.parts(inst.args[k]);
    match inst.op {
        Op::FromHalf => return smallvec![arg(0)[1]],
        Op::Select => {
            return arg(1).iter().zip(arg(2)).map(|(&yes, &no)| arg(0)[0].select(yes, no)).collect();
        }
        _ => {}
    }
    let args = Vec::from_iter(inst.args.iter().map(|&arg| rewriter.val(arg)));
    let mut parts = with_own_shadows(rewriter.builder.op(inst.op, inst.ty, &args));
    let constant = inst.args.get(1).and_then(|&arg| func.constant(arg));
    let is_low_half = |x: Value| func[x].op == Op::Cast && func.ty(func[x].args[0]) == HALF;
    let is_high_half = |x: Value| func[x].op == Op::Shl && func.constant(func[x].args[1]) == Some(16);
    match (inst.op, inst.ty, constant) {
        (Op::ToHalf, ..) => parts[1] = args[0],
        (Op::Xor, HALF, Some(mask)) if mask == SIGN.into() => parts[1] = -arg(0)[1],
        (Op::And, HALF, Some(mask)) if mask == (!SIGN).into() => parts[1] = arg(0)[1].abs(),
        // The rest take a complex number apart, and put it together.
        (Op::Cast, HALF | Type::U32, _) if arg(0).len() > 1 => parts[1] = arg(0)[1],
        (Op::Shr, Type::U32, Some(bits @ (0 | 16))) => parts[1] = arg(0)[1 + bits as usize / 16],
        (Op::Shl, Type::U32, Some(16)) => parts[2] = arg(0)[1],
        (Op::Or, Type::U32, _) if is_low_half(inst.args[0]) && is_high_half(inst.args[1]) => {
            (parts[1], parts[2]) = (arg(0)[1], arg(1)[2])
        }
        _ => {}
    }
    parts
}
