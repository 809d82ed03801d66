//! Finds the folds that choose an element by its place among equals, as `argmax` does.
//!
//! A combiner that always gives one of its operands whole picks the first or the last of the best elements.
//! If each element carries its column number, two totals can be put in order before they are combined. So the
//! fold may take its columns in any order, and more than once. That column number is the *tag*.

use super::{Fold, Form, Kernel};
use crate::ir::{Op, Stmt, Value};

impl Kernel {
    /// The operand of its one fold that can be its tag.
    pub fn tag_column(&self) -> Option<usize> {
        let ([Fold { combine, .. }], None, None, Form::Parallel) =
            (&self.folds[..], self.scan, self.scatter, self.form)
        else {
            return None;
        };
        let (element, results) = (&self.element, &combine.body.results);
        let is_column = |&operand: &Value| {
            let source = if element[operand].op == Op::Cast { element[operand].args[0] } else { operand };
            let is_wide = element.ty(operand).is_int() && element.ty(operand).bits() == 64;
            is_wide && self.axes.of(element[source].op) == self.axes.of(Op::Column)
        };
        let tag = element.body.results[self.stored..].iter().position(is_column)?;
        let (left, right) = combine.params.split_at(results.len());
        let test = *combine[results[tag]].args.first()?;
        let chooses = |first: &[Value], second: &[Value]| {
            let is_choice = |k: usize| {
                combine[results[k]].op == Op::Select
                    && combine[results[k]].args[..] == [test, first[k], second[k]]
            };
            (0..results.len()).all(is_choice)
        };
        let tags = [left[tag], right[tag]];
        let keeps_order = |stmt: &Stmt| {
            let Stmt::Let(value) = *stmt else { return false };
            let (inst, count) =
                (&combine[value], combine[value].args.iter().filter(|arg| tags.contains(arg)).count());
            !inst.op.can_fault()
                && (count == 0 || value == results[tag] || count == 2 && matches!(inst.op, Op::Lt | Op::Eq))
        };
        ((chooses(left, right) || chooses(right, left)) && combine.body.stmts.iter().all(keeps_order))
            .then_some(tag)
    }
}
