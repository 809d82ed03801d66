//! Recognises the index of a stencil: one that is `j + c` except near the edges, however the user clamps,
//! wraps or reflects it there.
//!
//! The index is evaluated symbolically, in its coordinate `j` and the extent `n`. Each comparison is decided
//! by assuming that `j` is far enough from both ends, and those distances are the margins.

use super::index::{Atom, Indices, is_index};
use crate::graph::Column;
use crate::ir::{Op, Value};

/// The widest margin, and the most operations that are looked at.
const MOST_MARGIN: i64 = 32;
const MOST_STEPS: u32 = 256;

/// The coefficients of `j`, of `n` and of 1.
type Form = [i64; 3];

const ONE: Form = [0, 0, 1];

/// The `c` for which an index is `j + c`, and the number of `j` at each end for which it may not be.
pub(super) fn interior(
    indices: &Indices,
    index: Value,
    axis: usize,
    extent: Column,
) -> Option<(i64, [i64; 2])> {
    let mut this = Interior { indices, axis, extent, margins: [0; 2], steps: 0 };
    let [1, 0, offset] = this.form(index)? else { return None };
    Some((offset, this.margins))
}

struct Interior<'a> {
    indices: &'a Indices<'a>,
    axis: usize,
    extent: Column,
    margins: [i64; 2],
    steps: u32,
}

/// `x + factor · y`.
fn combined(x: Form, factor: i64, y: Form) -> Form {
    std::array::from_fn(|k| x[k] + factor * y[k])
}

impl Interior<'_> {
    /// Whether a form is not negative, once the margins are wide enough.
    fn is_natural(&mut self, [a, b, c]: Form) -> bool {
        // It is `(a + b)·j + b·(n - j) + c`, where `j` is at least one margin, and `n - j` more than the
        // other.
        let slopes = [a + b, b];
        let deficit = -(c + slopes[0] * self.margins[0] + slopes[1] * (self.margins[1] + 1));
        if slopes.iter().any(|&slope| slope < 0) || deficit <= 0 {
            return slopes.iter().all(|&slope| slope >= 0);
        }
        let Some(side) = slopes.iter().position(|&slope| slope > 0) else { return false };
        let wider = self.margins[side] + (deficit + slopes[side] - 1) / slopes[side];
        (wider <= MOST_MARGIN).then(|| self.margins[side] = wider).is_some()
    }

    /// Whether `x < y`, for operands of this signedness.
    fn is_less(&mut self, x: Form, y: Form, is_signed: bool) -> Option<bool> {
        (is_signed || self.is_natural(x) && self.is_natural(y)).then_some(())?;
        let difference = combined(x, -1, y);
        if self.is_natural(difference) {
            return Some(false);
        }
        self.is_natural(combined(combined([0; 3], -1, difference), -1, ONE)).then_some(true)
    }

    fn form(&mut self, value: Value) -> Option<Form> {
        let (inst, is_signed) = (&self.indices.func()[value], self.indices.func().ty(value).is_signed());
        self.steps += 1;
        (self.steps <= MOST_STEPS && is_index(inst.ty)).then_some(())?;
        let polynomial = self.indices.polynomials[value].as_ref();
        let known = polynomial.and_then(|polynomial| {
            polynomial.coefficients([&[Atom::Coord(self.axis)], &[Atom::Scalar(self.extent)], &[]])
        });
        if let Some(form) = known {
            // So small, no sum of forms overflows.
            return form.iter().all(|coefficient| coefficient.unsigned_abs() < 1 << 10).then_some(form);
        }
        if let Some([test, yes, no]) = self.indices.choices[value] {
            let chosen = if self.holds(test)? { yes } else { no };
            return self.form(chosen);
        }
        let x = self.form(*inst.args.first()?)?;
        Some(match (inst.op, inst.args.get(1).map(|&arg| self.form(arg))) {
            (Op::Cast | Op::AtMost(_) | Op::NonZero(_), _) => x,
            (Op::Add, Some(y)) => combined(x, 1, y?),
            (Op::Sub, Some(y)) => combined(x, -1, y?),
            (Op::Abs, _) => self.is_natural(x).then_some(x)?,
            (Op::Min | Op::Max, Some(y)) => {
                if self.is_less(x, y?, is_signed)? == (inst.op == Op::Min) {
                    x
                } else {
                    y?
                }
            }
            (Op::Rem, Some(Some(y))) if self.is_natural(x) => {
                (0..3).map(|times| combined(x, -times, y)).find(|&rest| {
                    self.is_natural(combined(combined(y, -1, rest), -1, ONE)) && self.is_natural(rest)
                })?
            }
            _ => return None,
        })
    }

    fn holds(&mut self, test: Value) -> Option<bool> {
        let func = self.indices.func();
        self.steps += 1;
        (self.steps <= MOST_STEPS).then_some(())?;
        match (func[test].op, &func[test].args[..]) {
            (Op::Not, &[x]) => Some(!self.holds(x)?),
            (Op::And, &[x, y]) => Some(self.holds(x)? && self.holds(y)?),
            (Op::Or, &[x, y]) => Some(self.holds(x)? || self.holds(y)?),
            (op @ (Op::Lt | Op::Le | Op::Eq | Op::Ne), &[left, right]) => {
                let (x, y, is_signed) = (self.form(left)?, self.form(right)?, func.ty(left).is_signed());
                match op {
                    Op::Lt => self.is_less(x, y, is_signed),
                    Op::Le => Some(!self.is_less(y, x, is_signed)?),
                    _ => Some((self.is_less(x, y, true)? || self.is_less(y, x, true)?) == (op == Op::Ne)),
                }
            }
            _ => None,
        }
    }
}
