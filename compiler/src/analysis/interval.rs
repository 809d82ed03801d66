//! Intervals of wrapping integers.
//!
//! An interval may run past the end of its type and on from the start, so that `i - 1` loses
//! nothing until an operation needs the order of its values.

use serde::{Deserialize, Serialize};

use crate::ir::{Op, Type};

/// The bits `start`, `start + 1`... `start + span`, wrapped to a type of at most 64 bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Interval {
    start: u64,
    span: u64,
}

/// The least and the greatest of some numbers.
type Bounds = (i128, i128);

impl Interval {
    pub fn exactly(bits: u64) -> Self {
        Self { start: bits, span: 0 }
    }

    pub fn any(ty: Type) -> Self {
        Self { start: 0, span: ty.mask() }
    }

    /// The numbers within `bounds`, wrapped to `ty`.
    pub fn between(ty: Type, (least, greatest): Bounds) -> Self {
        Self::wrapped(ty, least as u64, u64::try_from(greatest.abs_diff(least)).unwrap_or(u64::MAX))
    }

    fn wrapped(ty: Type, start: u64, span: u64) -> Self {
        Self { start: start & ty.mask(), span: span.min(ty.mask()) }
    }

    /// The bounds of its values as `ty`.
    pub fn bounds(self, ty: Type) -> Bounds {
        let least = ty.int_value(self.start);
        let greatest = least + i128::from(self.span);
        if greatest <= ty.int_range().1 { (least, greatest) } else { ty.int_range() }
    }

    /// The bounds of its values before they wrap, and of any after that.
    pub fn pieces(self, ty: Type) -> impl Iterator<Item = Bounds> {
        let ((min, max), least) = (ty.int_range(), ty.int_value(self.start));
        let greatest = least + i128::from(self.span);
        [(least, greatest.min(max)), (min, min + greatest - max - 1)]
            .into_iter()
            .filter(|piece| piece.0 <= piece.1)
    }

    /// Whether the check `op` passes for all operands of type `ty` within `a` and `b`.
    pub fn passes(op: Op, ty: Type, a: Self, b: Self) -> bool {
        match op {
            Op::NonZero(_) => a.start.wrapping_neg() & ty.mask() > a.span,
            _ => a.bounds(Type::U64).1 < b.bounds(Type::U64).0,
        }
    }

    /// The results of `op`, whose first operand has type `from`.
    #[inline]
    pub fn apply(op: Op, ty: Type, from: Type, [a, b, c]: [Self; 3]) -> Self {
        let between = |bounds| Self::between(ty, bounds);
        match op {
            Op::Add => Self::wrapped(ty, a.start.wrapping_add(b.start), a.span.saturating_add(b.span)),
            Op::Sub => a.minus(ty, b),
            Op::Neg => Self::exactly(0).minus(ty, a),
            Op::Not => Self::exactly(ty.mask()).minus(ty, a),
            Op::Mul => a.times(ty, b),
            Op::Div => between(quotients(a.bounds(ty), b.bounds(ty))),
            Op::Rem => between(remainders(a.bounds(ty), b.bounds(ty))),
            Op::Abs => {
                let (least, greatest) = a.bounds(ty);
                between((least.max(-greatest).max(0), greatest.max(-least)))
            }
            Op::Min | Op::Max => {
                let (a, b) = (a.bounds(ty), b.bounds(ty));
                between(if op == Op::Min {
                    (a.0.min(b.0), a.1.min(b.1))
                } else {
                    (a.0.max(b.0), a.1.max(b.1))
                })
            }
            Op::And | Op::Or | Op::Xor => {
                between(bitwise(op, a.bounds(ty.unsigned()), b.bounds(ty.unsigned())))
            }
            Op::Shl => {
                let (fewest, most) = b.bounds(Type::U32);
                a.times(ty, between((1 << fewest.min(64), 1 << most.min(64))))
            }
            Op::Shr => between(corners(a.bounds(ty), b.bounds(Type::U32), |a, amount| a >> amount.min(64))),
            Op::Cast if ty.bits() <= from.bits() => Self::wrapped(ty, a.start, a.span),
            Op::Cast => between(a.bounds(from)),
            Op::Eq | Op::Ne | Op::Lt | Op::Le => between(outcomes(op, a.bounds(from), b.bounds(from))),
            Op::Select if a.span == 0 => [c, b][a.start as usize],
            Op::Select => between(hull(b.bounds(ty), c.bounds(ty))),
            Op::AtMost(limit) => {
                let (least, greatest) = a.bounds(ty);
                between((least.min(limit.into()), greatest.min(limit.into())))
            }
            Op::Holds => between((0, a.bounds(ty).1)),
            Op::InBounds(_) | Op::Counter if Self::passes(op, ty, a, b) => a,
            Op::InBounds(_) | Op::Counter => {
                let ((least, greatest), limit) = (a.bounds(ty), b.bounds(ty).1);
                between((0, if least < limit { greatest.min(limit - 1) } else { 0 }))
            }
            _ => Self::any(ty),
        }
    }

    /// Narrows an interval of `u64`s to those for which `op` may hold against some value of `other`.
    /// `is_first` says whether this is the left operand.
    pub fn narrowed(self, op: Op, is_first: bool, other: Self) -> Self {
        let ((least, greatest), other) = (self.bounds(Type::U64), other.bounds(Type::U64));
        let (gap, is_excluded) = (i128::from(op == Op::Lt), |end| i128::from(other == (end, end)));
        let (least, greatest) = match op {
            Op::Ne => (least + is_excluded(least), greatest - is_excluded(greatest)),
            _ if is_first => (least, greatest.min(other.1 - gap)),
            _ => (least.max(other.0 + gap), greatest),
        };
        if least <= greatest { Self::between(Type::U64, (least, greatest)) } else { self }
    }

    fn minus(self, ty: Type, other: Self) -> Self {
        let start = self.start.wrapping_sub(other.start).wrapping_sub(other.span);
        Self::wrapped(ty, start, self.span.saturating_add(other.span))
    }

    /// A wrapping product depends only on the low bits of its factors. So each is read as a signed number,
    /// which keeps it near 0 and the result tight.
    fn times(self, ty: Type, other: Self) -> Self {
        let near_zero = |x: Self| {
            let least = ty.signed().int_value(x.start);
            (least, least + i128::from(x.span))
        };
        let (a, b) = (near_zero(self), near_zero(other));
        let fits = a.1.max(b.1) <= i64::MAX.into();
        if fits { Self::between(ty, corners(a, b, |a, b| a * b)) } else { Self::any(ty) }
    }
}

fn hull(a: Bounds, b: Bounds) -> Bounds {
    (a.0.min(b.0), a.1.max(b.1))
}

/// The bounds of a function that is monotonic in each operand.
fn corners(a: Bounds, b: Bounds, f: impl Fn(i128, i128) -> i128) -> Bounds {
    let edge = |b| {
        let (first, last) = (f(a.0, b), f(a.1, b));
        (first.min(last), first.max(last))
    };
    if b.0 == b.1 { edge(b.0) } else { hull(edge(b.0), edge(b.1)) }
}

/// `a / b` for magnitudes of 64 bits, which is much quicker than dividing `i128`s.
fn quotient(a: i128, b: i128) -> i128 {
    let magnitude = i128::from(a.unsigned_abs() as u64 / b.unsigned_abs() as u64);
    if (a < 0) == (b < 0) { magnitude } else { -magnitude }
}

fn quotients(a: Bounds, b: Bounds) -> Bounds {
    let by_negatives = || corners(a, (b.0, b.1.min(-1)), quotient);
    let by_the_rest = || corners(a, (b.0.max(1), b.1.max(1)), quotient);
    match (b.0 < 0, b.1 < 0) {
        (false, _) => by_the_rest(),
        (true, true) => by_negatives(),
        (true, false) => hull(by_negatives(), by_the_rest()),
    }
}

fn remainders(a: Bounds, b: Bounds) -> Bounds {
    let modulus = b.1.max(-b.0).max(1);
    if b.0 == b.1 {
        let whole = quotient(a.0, modulus);
        if whole == quotient(a.1, modulus) {
            return (a.0 - whole * modulus, a.1 - whole * modulus);
        }
    }
    (a.0.clamp(1 - modulus, 0), a.1.clamp(0, modulus - 1))
}

/// The bounds of a bitwise operation on unsigned operands. Every number in a range has the leading bits that
/// its two ends share, and the other bits vary.
fn bitwise(op: Op, a: Bounds, b: Bounds) -> Bounds {
    let varying = |x: Bounds| i128::from(u64::MAX.unbounded_shr(((x.0 ^ x.1) as u64).leading_zeros()));
    let (always, ever) = (|x: Bounds| x.0 & !varying(x), |x: Bounds| x.0 | varying(x));
    match op {
        Op::And => {
            // A mask that keeps all the varying bits keeps their order.
            let masked = |x: Bounds, mask: Bounds| {
                (mask.0 == mask.1 && varying(x) & !mask.0 == 0).then_some((x.0 & mask.0, x.1 & mask.0))
            };
            let loose = (always(a) & always(b), (ever(a) & ever(b)).min(a.1).min(b.1));
            masked(a, b).or(masked(b, a)).unwrap_or(loose)
        }
        Op::Or => ((always(a) | always(b)).max(a.0).max(b.0), (ever(a) | ever(b)).min(a.1 + b.1)),
        _ => {
            let either = varying(a) | varying(b);
            ((a.0 ^ b.0) & !either, ((a.0 ^ b.0) | either).min(a.1 + b.1))
        }
    }
}

/// Whether a comparison always holds, and whether it ever does.
fn outcomes(op: Op, a: Bounds, b: Bounds) -> Bounds {
    let (are_equal, overlap) = (a == b && a.0 == a.1, a.0 <= b.1 && b.0 <= a.1);
    let (always, ever) = match op {
        Op::Eq => (are_equal, overlap),
        Op::Ne => (!overlap, !are_equal),
        Op::Lt => (a.1 < b.0, a.0 < b.1),
        _ => (a.1 <= b.0, a.0 <= b.1),
    };
    (always.into(), ever.into())
}
