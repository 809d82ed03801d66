//! Keeps Mesa's compilers from taking exponential time over a loop.
//!
//! To find a loop's counters, Mesa follows every path from a variable's first value, and from its
//! step, until it meets something that is not a constant. It can learn that the inputs of long
//! arithmetic are constants just before, from the test of a branch for one, and then it meets nothing.

use accfuse_compiler::ir::{Func, Value};
use cranelift_entity::SecondaryMap;
use naga::{BinaryOperator, Expression};

use super::writer::{Expr, Writer};

/// Mesa follows so many in some milliseconds.
const MOST_PATHS: u32 = 1 << 20;

/// How many paths lead from each value, through operands, to where it comes from.
#[derive(Default)]
pub struct Tangles {
    paths: SecondaryMap<Value, u32>,
}

impl Tangles {
    /// Records that `value` is made of `sources`.
    pub fn define(&mut self, value: Value, sources: &[Value]) {
        let paths = sources.iter().map(|&source| self.paths[source].max(1));
        self.paths[value] = paths.fold(0, u32::saturating_add);
    }

    /// What a loop's variable gets for `value`, which is `expr`. One with too many paths is behind a
    /// test that always holds, where the search ends.
    pub fn entering_loop(&self, w: &mut Writer, func: &Func, value: Value, expr: Expr) -> Expr {
        if self.paths[value] <= MOST_PATHS {
            return expr;
        }
        let (left, right) = (w.hidden_one(), w.word(1));
        let condition = w.binary(BinaryOperator::Equal, left, right);
        let reject = w.constant(func.ty(value), 0);
        w.expr(Expression::Select { condition, accept: expr, reject })
    }
}
