//! Expands the transcendental functions and the float remainder into basic operations.
//!
//! A call to a library could be neither vectorised nor run on a GPU. Each function here is a range
//! reduction and a polynomial, written once for both float types. The common path has no branches
//! and no tables; arguments that it cannot serve are put right in a branch that is seldom taken.
//!
//! Under IEEE 754 every function is within 4 ulp, and the remainder is exact. A GPU's driver may
//! regroup sums and round `mul_add` twice, so the steps that depend on neither happening go through
//! `Format::pin` and `Format::cancelling_mul_add`.

mod arc;
mod erf;
mod exp;
mod format;
mod log;
mod power;
mod remainder;
mod tables;
mod trig;

use crate::build::{Val, rewrite};
use crate::ir::{Func, MathFn, Op, Stage};
use crate::target::Target;
use format::Format;
use trig::Angles;

/// `func` without [`Op::Math`] and without [`Op::Rem`] on floats.
pub fn lower(func: &Func, target: &Target) -> Func {
    if !func.any(|inst| matches!(inst.op, Op::Math(_)) || inst.op == Op::Rem && inst.ty.is_float()) {
        return func.clone();
    }
    let mut angles = Angles::default();
    rewrite(func, Stage::Total, |builder, inst, args| {
        let format = Format { builder, ty: inst.ty, is_loose: target.gpu().is_some() };
        match inst.op {
            Op::Math(function) => Some(format.apply(function, args, &mut angles)),
            Op::Rem if inst.ty.is_float() => Some(format.remainder(args[0], args[1])),
            _ => None,
        }
    })
}

impl<'b> Format<'b> {
    fn apply(self, function: MathFn, args: &[Val<'b>], angles: &mut Angles) -> Val<'b> {
        let x = args[0];
        let result = match function {
            // These two may give a number for a NaN.
            MathFn::Pow => return self.pow(x, args[1]),
            MathFn::Hypot => return self.hypot(x, args[1]),
            MathFn::Exp => self.exp(x),
            MathFn::Exp2 => self.exp2(x),
            MathFn::ExpM1 => self.exp_m1(x),
            MathFn::Ln => self.ln(x),
            MathFn::Log2 => self.log2(x),
            MathFn::Log10 => self.log10(x),
            MathFn::Ln1p => self.ln_1p(x),
            MathFn::Cbrt => self.cbrt(x),
            MathFn::Sin => self.sin(x, angles.reduce(self, x)),
            MathFn::Cos => self.cos(angles.reduce(self, x)),
            MathFn::Tan => self.tan(x, angles.reduce(self, x)),
            MathFn::Asin => self.asin(x),
            MathFn::Acos => self.acos(x),
            MathFn::Atan => self.atan(x),
            MathFn::Atan2 => self.atan2(x, args[1]),
            MathFn::Sinh => self.sinh(x),
            MathFn::Cosh => self.cosh(x),
            MathFn::Tanh => self.tanh(x),
            MathFn::Asinh => self.asinh(x),
            MathFn::Acosh => self.acosh(x),
            MathFn::Atanh => self.atanh(x),
            MathFn::Erf => self.erf(x),
            MathFn::Erfc => self.erfc(x),
        };
        if !self.is_loose {
            return result;
        }
        // A driver may turn a comparison and a select into a `min` that drops a NaN.
        args.iter().fold(result, |result, &arg| arg.is_nan().select(arg, result))
    }
}
