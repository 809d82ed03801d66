//! The range of each integer. Unlike the builder's bounds it reaches below zero, so that `n - 1`
//! is still known to be small.

use cranelift_entity::SecondaryMap;

use super::is_long;
use crate::build::bounds;
use crate::ir::{Func, Inst, Op, Type, Value};

/// An inclusive range. A 64-bit integer is read as an `i64`, whatever its type.
#[derive(Clone, Copy)]
pub struct Span {
    pub least: i128,
    pub greatest: i128,
}

impl Span {
    const ANY: Span = Span::of_type(Type::I64);

    const fn of_type(ty: Type) -> Span {
        let (least, greatest) = ty.int_range();
        Span { least, greatest }
    }

    fn point(number: i128) -> Span {
        Span { least: number, greatest: number }
    }

    /// Whether every number in it is a value of `ty`.
    pub fn fits(self, ty: Type) -> bool {
        let (least, greatest) = ty.int_range();
        least <= self.least && self.greatest <= greatest
    }

    /// The least span that holds both.
    pub fn union(self, other: Span) -> Span {
        Span { least: self.least.min(other.least), greatest: self.greatest.max(other.greatest) }
    }

    /// Whether the lower halves of its numbers are in the same unsigned order as the wholes.
    /// They are if those of the negative numbers stay above all the others.
    pub fn keeps_unsigned_order(self) -> bool {
        self.greatest.max(0) - self.least.min(0) <= u32::MAX.into()
    }

    /// The span of `op`, which has its extremes where both operands have theirs.
    fn combine(self, other: Span, op: fn(i128, i128) -> i128) -> Span {
        let corner = |a, b| Span::point(op(a, b));
        let edge = |a| corner(a, other.least).union(corner(a, other.greatest));
        edge(self.least).union(edge(self.greatest))
    }
}

/// The span of every integer of at most 64 bits in `func`.
pub fn spans(func: &Func) -> SecondaryMap<Value, Span> {
    let (bounds, mut spans) = (bounds(func), SecondaryMap::with_default(Span::ANY));
    for (value, inst) in func.insts.iter().filter(|(_, inst)| !inst.ty.is_float() && inst.ty.bits() <= 64) {
        let mut span = if is_long(inst.ty) { derived(func, inst, &spans) } else { Span::of_type(inst.ty) };
        let bound = i128::from(bounds[value]);
        if bound <= Span::ANY.greatest.min(inst.ty.int_range().1) {
            span = Span { least: span.least.max(0).min(bound), greatest: span.greatest.min(bound).max(0) };
        }
        spans[value] = span;
    }
    spans
}

/// The span of a 64-bit integer, from those of its operands.
fn derived(func: &Func, inst: &Inst, spans: &SecondaryMap<Value, Span>) -> Span {
    let arg = |k: usize| spans[inst.args[k]];
    let are_natural = || arg(0).union(arg(1)).least >= 0;
    let span = match inst.op {
        Op::Const(bits) => Span::point(Type::I64.int_value(bits)),
        Op::Cast if !func.ty(inst.args[0]).is_float() => arg(0),
        Op::Add => arg(0).combine(arg(1), |a, b| a + b),
        Op::Sub => arg(0).combine(arg(1), |a, b| a - b),
        Op::Mul => arg(0).combine(arg(1), |a, b| a * b),
        Op::Neg => Span::point(0).combine(arg(0), |a, b| a - b),
        Op::Min if inst.ty.is_signed() || are_natural() => arg(0).combine(arg(1), i128::min),
        Op::Max if inst.ty.is_signed() || are_natural() => arg(0).combine(arg(1), i128::max),
        Op::Min | Op::Max => arg(0).union(arg(1)),
        Op::Select => arg(1).union(arg(2)),
        _ => Span::ANY,
    };
    if span.fits(Type::I64) { span } else { Span::ANY }
}
