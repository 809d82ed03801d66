//! The cases of a proof: the ways in which the values that are compared could be ordered.
//!
//! A case is decided one question at a time, as an evaluation asks them, and keeps the transitive closure
//! of its answers. Going through all answers in turn, depth first, covers every order.

use std::cmp::Ordering;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::ir::Type;

/// A value of a type, by its fingerprint.
pub(super) type Term = (Type, u64);

/// One case, and the answers that lead to it.
#[derive(Default)]
pub(super) struct Case {
    /// The answer to each question so far, with the number of possible answers.
    answers: Vec<(usize, usize)>,
    asked: usize,
    truths: FxHashMap<u64, bool>,
    terms: IndexMap<Term, Bounds, FxBuildHasher>,
}

/// What is known of one term: the terms that it is at most, and those that it is below, with a bit for each.
#[derive(Clone, Copy)]
struct Bounds {
    at_most: u128,
    below: u128,
    /// Its bits, if it is a constant.
    constant: Option<u64>,
}

impl Case {
    /// Begins the next case, unless all have been seen.
    pub fn advance(&mut self) -> bool {
        while self.answers.pop_if(|(answer, count)| *answer + 1 == *count).is_some() {}
        self.asked = 0;
        self.truths.clear();
        self.terms.clear();
        self.answers.last_mut().map(|(answer, _)| *answer += 1).is_some()
    }

    fn choose<T: Copy>(&mut self, options: &[T]) -> T {
        if self.asked == self.answers.len() {
            self.answers.push((0, options.len()));
        }
        self.asked += 1;
        options[self.answers[self.asked - 1].0]
    }

    /// Whether the statement with this fingerprint holds.
    pub fn truth(&mut self, statement: u64) -> bool {
        let truth = self.truths.get(&statement).copied().unwrap_or_else(|| self.choose(&[false, true]));
        self.assume(statement, truth)
    }

    /// Records whether a statement holds, unless that is already decided.
    pub fn assume(&mut self, statement: u64, truth: bool) -> bool {
        *self.truths.entry(statement).or_insert(truth)
    }

    /// Whether a statement holds, if that has been decided.
    pub fn known_truth(&self, statement: u64) -> Option<bool> {
        self.truths.get(&statement).copied()
    }

    /// How two terms that are not NaN compare, unless the case has too many. Each comes with its bits, if it is a constant.
    pub fn compare(&mut self, [x, y]: [(Term, Option<u64>); 2]) -> Option<Ordering> {
        let (x, y) = (self.number(x)?, self.number(y)?);
        let ([forward, backward], has) =
            ([self.terms[x], self.terms[y]], |set: u128, k: usize| set >> k & 1 == 1);
        let options = [
            (Ordering::Less, !has(backward.at_most, x)),
            (Ordering::Greater, !has(forward.at_most, y)),
            (Ordering::Equal, !has(forward.below, y) && !has(backward.below, x)),
        ];
        let order =
            self.choose(&Vec::from_iter(options.iter().filter(|option| option.1).map(|option| option.0)));
        self.relate(x, y, order);
        Some(order)
    }

    /// Whether two terms have been decided to be equal.
    pub fn are_equal(&self, x: Term, y: Term) -> bool {
        let (Some((j, _, x)), Some((k, _, y))) = (self.terms.get_full(&x), self.terms.get_full(&y)) else {
            return false;
        };
        x.at_most >> k & y.at_most >> j & 1 == 1
    }

    fn number(&mut self, (term @ (ty, _), constant): (Term, Option<u64>)) -> Option<usize> {
        if let Some(known) = self.terms.get_index_of(&term) {
            return Some(known);
        }
        let new = self.terms.len();
        self.terms.insert(term, Bounds { at_most: 1u128.checked_shl(new as u32)?, below: 0, constant });
        for earlier in 0..new {
            let (&(other_type, _), bounds) = self.terms.get_index(earlier)?;
            if let (true, Some(a), Some(b)) = (other_type == ty, bounds.constant, constant) {
                let order = match ty.is_float() {
                    true => ty.float_value(a).partial_cmp(&ty.float_value(b))?,
                    false => ty.int_value(a).cmp(&ty.int_value(b)),
                };
                self.relate(earlier, new, order);
            }
        }
        Some(new)
    }

    /// Records how two terms compare, and all that follows by transitivity.
    fn relate(&mut self, x: usize, y: usize, order: Ordering) {
        let edges = [(x, y, order.is_le()), (y, x, order.is_ge())];
        for (lesser, greater, _) in edges.into_iter().filter(|edge| edge.2) {
            let above = self.terms[greater];
            for bounds in self.terms.values_mut().filter(|bounds| bounds.at_most >> lesser & 1 == 1) {
                let is_strict = order.is_ne() || bounds.below >> lesser & 1 == 1;
                bounds.below |= if is_strict { above.at_most } else { above.below };
                bounds.at_most |= above.at_most;
            }
        }
    }
}
