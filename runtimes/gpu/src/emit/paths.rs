//! Keeps Mesa's compilers from taking exponential time over a loop.
//!
//! To find a loop's induction variables, Mesa follows every path through the operands of a variable's first
//! value, and of its step, until it meets something that is not a constant. It may have just learnt that
//! the inputs of some long arithmetic are constants, as from the test of a branch. Then nothing stops it,
//! and it follows exponentially many paths.

use accfuse_compiler::ir::{Func, Value};
use cranelift_entity::SecondaryMap;
use naga::{BinaryOperator, Expression};

use super::writer::{Expr, Writer};

/// Mesa follows this many paths in a few milliseconds.
const MOST_PATHS: u32 = 1 << 20;

/// How many paths lead from each value, through operands, to where it comes from.
#[derive(Default)]
pub struct PathCounts {
    paths: SecondaryMap<Value, u32>,
}

impl PathCounts {
    /// Records that `value` is made of `sources`.
    pub fn define(&mut self, value: Value, sources: &[Value]) {
        let paths = sources.iter().map(|&source| self.paths[source].max(1));
        self.paths[value] = paths.fold(0, u32::saturating_add);
    }

    /// What to store in a loop's variable for `value`, which is `expr`. A value with too many paths goes
    /// through a select whose test always holds but is opaque, which ends Mesa's search.
    pub fn entering_loop(&self, w: &mut Writer, func: &Func, value: Value, expr: Expr) -> Expr {
        if self.paths[value] <= MOST_PATHS {
            return expr;
        }
        let (left, right) = (w.opaque_one(), w.word(1));
        let condition = w.binary(BinaryOperator::Equal, left, right);
        let reject = w.constant(func.ty(value), 0);
        w.expr(Expression::Select { condition, accept: expr, reject })
    }
}
