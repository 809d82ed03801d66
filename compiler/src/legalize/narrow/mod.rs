//! Does 64-bit arithmetic in 32 bits where that gives the same answer. Indices are `u64`s, but a
//! GPU has to emulate those, and a vector holds half as many.
//!
//! A value is computed in 32 bits if nothing needs its upper half, or if it is so small that its
//! upper half follows from the lower. Either way it is computed once.

mod span;
mod widths;

use smallvec::{SmallVec, smallvec};

use crate::build::{Builder, Parts, Rewriter, Val};
use crate::ir::{Func, Op, Type, Value};
use crate::target::Target;
use widths::Widths;

/// `func` with less 64-bit arithmetic. On a GPU, every index into memory becomes a `u32`.
pub fn lower(func: &Func, target: &Target) -> Func {
    let b = Builder::continuing(func, func.stage);
    let widths = Widths::of(func, target);
    let mut rewriter = Rewriter::new(&b, func);
    for &param in &func.params {
        rewriter.define(param, parts(b.param(func.ty(param))));
    }
    rewriter
        .block(&func.body, &mut |rewriter, value| Some(Narrowing { widths: &widths, rewriter }.rule(value)));
    let narrowing = Narrowing { widths: &widths, rewriter: &rewriter };
    b.finish(&func.body.results.iter().map(|&result| narrowing.whole(result)).collect::<Vec<_>>())
}

/// Whether `ty` is `u64` or `i64`.
fn is_long(ty: Type) -> bool {
    ty.is_int() && ty.bits() == 64
}

/// A 64-bit integer becomes two values: itself, and its lower half. Branches and loops carry both, and the
/// one that is not used is dead code.
fn parts(whole: Val) -> Parts {
    if is_long(whole.ty()) { smallvec![whole, whole.cast(Type::U32)] } else { smallvec![whole] }
}

struct Narrowing<'a, 'b> {
    widths: &'a Widths<'a>,
    rewriter: &'a Rewriter<'b, 'a>,
}

impl<'b> Narrowing<'_, 'b> {
    fn rule(&self, value: Value) -> Parts<'b> {
        let (b, func) = (self.rewriter.builder, self.rewriter.func);
        let inst = &func[value];
        let Some(via) = self.widths.narrow_type(value) else {
            let operand = |(k, &arg)| match self.widths.is_short_index(inst.op, k) {
                true => self.low(arg),
                false => self.whole(arg),
            };
            return parts(b.op(
                inst.op,
                inst.ty,
                &inst.args.iter().enumerate().map(operand).collect::<Args>(),
            ));
        };
        let operand =
            |&arg: &Value| if is_long(func.ty(arg)) { self.low(arg).cast(via) } else { self.whole(arg) };
        let args: Args = inst.args.iter().map(operand).collect();
        if !is_long(inst.ty) {
            return smallvec![b.op(inst.op, inst.ty, &args)];
        }
        let low = match inst.op {
            Op::AtMost(_) => args[0],
            op => b.op(op, via, &args).cast(Type::U32),
        };
        let low = self.bounded(value, low);
        smallvec![self.extended(value, low), low]
    }

    /// The lower half of a 64-bit integer, or a `u32` itself.
    fn low(&self, value: Value) -> Val<'b> {
        match self.rewriter.parts(value) {
            &[_, low] if self.widths.narrow_type(value).is_some() => low,
            parts => parts[0].cast(Type::U32),
        }
    }

    fn whole(&self, value: Value) -> Val<'b> {
        match self.rewriter.parts(value) {
            &[_, low] if self.widths.narrow_type(value).is_some() => self.extended(value, low),
            parts => parts[0],
        }
    }

    /// `low` with the bound that is known of `value`, which its operands may no longer show.
    fn bounded(&self, value: Value, low: Val<'b>) -> Val<'b> {
        let span = self.widths.span(value);
        if span.fits(Type::U32) { low.assume_at_most(span.greatest as u64) } else { low }
    }

    /// `value` from its lower half, if it is small. If it is not, nothing uses the result.
    fn extended(&self, value: Value, low: Val<'b>) -> Val<'b> {
        let half = if self.widths.span(value).fits(Type::U32) { Type::U32 } else { Type::I32 };
        low.cast(half).cast(self.rewriter.func.ty(value))
    }
}

type Args<'b> = SmallVec<[Val<'b>; 4]>;
