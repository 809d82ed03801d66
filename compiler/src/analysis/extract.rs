//! Finds the checks and loads of a kernel, and the formulas of their operands.
//!
//! A proof ignores control flow, since a load may be hoisted or run in a lane that does not need it. An
//! integer of more than 64 bits matters only as a divisor, so its term is a `u64` that is 0 whenever the
//! integer is.

use std::cell::LazyCell;

use cranelift_entity::{EntitySet, SecondaryMap};
use serde::{Deserialize, Serialize};

use super::formulas::{Formula, Formulas, Term};
use super::guards::{Fact, Guards};
use super::interval::Interval;
use crate::ir::{Func, Inst, Memory, Op, Site, Stmt, Type, Value};
use crate::kernel::Axes;

/// How deep to look into an index for the operands that its guards compare.
const GUARDED_DEPTH: u32 = 3;

/// An [`Op::InBounds`] or an [`Op::NonZero`].
#[derive(Serialize, Deserialize)]
pub(super) struct Check {
    pub site: Site,
    pub op: Op,
    pub ty: Type,
    pub args: [Term; 2],
    /// The index narrowed by the guards of the check, if they say anything of it.
    pub guarded: Option<Term>,
    pub is_in_element: bool,
    /// Whether a typical launch proves it.
    pub is_likely: bool,
}

/// A load from an input.
#[derive(Serialize, Deserialize)]
pub(super) struct Load {
    pub input: usize,
    pub index: Term,
    pub is_in_element: bool,
}

/// An [`Op::Lt`], an [`Op::Min`] or an [`Op::Max`] of two `u64`s in the element.
#[derive(Serialize, Deserialize)]
pub(super) struct Comparison {
    pub value: Value,
    pub is_strict: bool,
    pub args: [Term; 2],
}

/// What was found in some functions.
#[derive(Default)]
pub(super) struct Extract {
    pub formulas: Formulas,
    pub checks: Vec<Check>,
    pub loads: Vec<Load>,
    pub comparisons: Vec<Comparison>,
}

impl Extract {
    /// Adds the checks and loads of `func`, and these comparisons, which are in ascending order.
    pub fn add(&mut self, func: &Func, axes: &Axes, is_in_element: bool, comparisons: &[Value]) {
        let mut terms = SecondaryMap::<Value, Term>::new();
        let (is_free, is_unguarded) = (free_of_data(func), unguarded(func));
        let selects = func.branches_as_selects();
        let mut bounds_checks = Vec::new();
        for (value, inst) in &func.insts {
            let args: Vec<Term> = inst.args.iter().map(|&arg| terms[arg]).collect();
            terms[value] = match selects[value] {
                Some(select) => self.apply(Op::Select, inst.ty, Type::Bool, &select.map(|arg| terms[arg])),
                None if let Op::Coord(axis) = inst.op => self.coordinate(axes, axis.into()),
                None => self.term(inst, inst.args.first().map_or(inst.ty, |&arg| func.ty(arg)), &args),
            };
            match inst.op {
                Op::NonZero(site) | Op::InBounds(site) => {
                    let count = if inst.op == Op::NonZero(site) { 1 } else { 2 };
                    let (op, ty, args) = (inst.op, term_type(inst.ty), [args[0], args[count - 1]]);
                    let is_likely = match args.map(|arg| self.formulas.known(arg)) {
                        [Some(a), Some(b)] => Interval::passes(op, ty, a, b),
                        _ => {
                            is_unguarded.contains(value) && inst.args[..count].iter().all(|&arg| is_free[arg])
                        }
                    };
                    let is_guarded = op == Op::InBounds(site) && !is_unguarded.contains(value);
                    bounds_checks.extend(is_guarded.then_some((self.checks.len(), value)));
                    self.checks.push(Check { site, op, ty, args, guarded: None, is_in_element, is_likely });
                }
                Op::Load(access) => {
                    if let Memory::Input(input) = access.memory {
                        let index = self.apply(Op::Cast, Type::U64, func.ty(inst.args[0]), &args);
                        self.loads.push(Load { input: input as usize, index, is_in_element });
                    }
                }
                op if comparisons.binary_search(&value).is_ok() => self.comparisons.push(Comparison {
                    value,
                    is_strict: op == Op::Lt,
                    args: [args[0], args[1]],
                }),
                _ => {}
            }
        }
        let guards = LazyCell::new(|| Guards::of(func, &selects));
        for (check, value) in bounds_checks {
            let (index, facts) = (func[value].args[0], guards.facts(func, value));
            let guarded = self.guarded(func, &terms, &facts, index, GUARDED_DEPTH);
            self.checks[check].guarded = (guarded != terms[index]).then_some(guarded);
        }
    }

    /// The term of a `u64`, narrowed by facts that hold wherever it is needed.
    fn guarded(
        &mut self,
        func: &Func,
        terms: &SecondaryMap<Value, Term>,
        facts: &[Fact],
        value: Value,
        depth: u32,
    ) -> Term {
        let mut term = terms[value];
        if let (op @ (Op::Add | Op::Sub | Op::Mul), &[a, b], 1..) =
            (func[value].op, &func[value].args[..], depth)
        {
            let args = [a, b].map(|arg| self.guarded(func, terms, facts, arg, depth - 1));
            if op == Op::Sub && facts.iter().any(|fact| fact.op != Op::Ne && fact.args == [b, a]) {
                // It does not wrap, so it lies between 0 and the minuend.
                let any = self.known(Interval::any(Type::U64));
                term = self.apply(Op::Min, Type::U64, Type::U64, &[any, args[0]]);
            } else if args != [terms[a], terms[b]] {
                term = self.apply(op, Type::U64, Type::U64, &args);
            }
        }
        for &fact in facts.iter().filter(|_| !func.is_constant(value)) {
            let (op, bound, is_first) = match fact {
                Fact { op, args: [a, b] } if a == value => (op, b, true),
                Fact { op, args: [a, b] } if b == value => (op, a, false),
                _ => continue,
            };
            term = self.formulas.push(Formula::Narrow { op, is_first, args: [term, terms[bound]] });
        }
        term
    }

    /// The term of a coordinate. It divides the row or the column as [`Axes::coordinate`] does, so that a
    /// part of the grid gives only the coordinates in that part.
    fn coordinate(&mut self, axes: &Axes, axis: usize) -> Term {
        let group = axes.group_of(axis);
        let index = self.formulas.push(Formula::Grid(if axis < axes.parallel { 1 } else { 2 }));
        let mut by_extent = |op, index, axis: usize| {
            let extent = self.formulas.push(Formula::Argument(2 * axes.extents[axis] as u32, Type::U64));
            self.apply(op, Type::U64, Type::U64, &[index, extent])
        };
        let quotient =
            (axis + 1..group.end).rev().fold(index, |index, later| by_extent(Op::Div, index, later));
        let term = if axis == group.start { quotient } else { by_extent(Op::Rem, quotient, axis) };
        self.formulas.push(Formula::Coord(axis as u8, term))
    }

    fn known(&mut self, interval: Interval) -> Term {
        self.formulas.push(Formula::Known(interval))
    }

    fn apply(&mut self, op: Op, ty: Type, from: Type, args: &[Term]) -> Term {
        let args = [0, 1, 2].map(|k| args[k.min(args.len() - 1)]);
        self.formulas.push(Formula::Apply { op, ty: term_type(ty), from, args })
    }

    fn greatest(&mut self, words: &[Term]) -> Term {
        words[1..]
            .iter()
            .fold(words[0], |most, &word| self.apply(Op::Max, Type::U64, Type::U64, &[most, word]))
    }

    /// The term of an instruction whose first operand has type `from`.
    fn term(&mut self, inst: &Inst, from: Type, args: &[Term]) -> Term {
        let (op, ty) = (inst.op, inst.ty);
        let is_plain = |ty: Type| term_type(ty) == ty;
        match op {
            Op::NonZero(_) | Op::After => args[0],
            _ if ty.is_float() || ty.is_record() => self.known(Interval::any(term_type(ty))),
            Op::Const(bits) => self.known(Interval::exactly(bits)),
            Op::Position => self.formulas.push(Formula::Grid(0)),
            Op::Row => self.formulas.push(Formula::Grid(1)),
            Op::Column => self.formulas.push(Formula::Grid(2)),
            Op::Argument(first) => {
                let word = |k| self.formulas.push(Formula::Argument(first + 2 * k, word_type(ty, k)));
                let words: Vec<Term> = (0..ty.words() as u32).map(word).collect();
                self.greatest(&words)
            }
            Op::Concat => {
                let word = |(k, &arg)| self.apply(Op::Cast, word_type(ty, k), Type::U64, &[arg]);
                let words: Vec<Term> = (0..).zip(args).map(word).collect();
                self.greatest(&words)
            }
            Op::CountOnes | Op::LeadingZeros | Op::TrailingZeros => {
                self.known(Interval::between(ty, (0, from.bits().into())))
            }
            Op::Select => self.apply(op, ty, from, args),
            Op::Cast if is_plain(from) => self.apply(op, ty, from, args),
            _ if is_plain(ty) && is_plain(from) && op.access().is_none() && !args.is_empty() => {
                self.apply(op, ty, from, args)
            }
            _ => self.known(Interval::any(term_type(ty))),
        }
    }
}

/// The type of the term that stands for a value.
fn term_type(ty: Type) -> Type {
    if ty.is_float() || ty.is_record() || ty.bits() > 64 { Type::U64 } else { ty }
}

/// The part of a 64-bit word that a value of `ty` fills.
fn word_type(ty: Type, word: u32) -> Type {
    Type::uint((ty.bits() - 64 * word).min(64))
}

/// Whether each value is bounded by positions and arguments, whatever is loaded.
fn free_of_data(func: &Func) -> SecondaryMap<Value, bool> {
    let mut is_free = SecondaryMap::new();
    for (value, inst) in &func.insts {
        let mut args = inst.args.iter().map(|&arg| is_free[arg]);
        is_free[value] = match inst.op {
            Op::Param | Op::Load(_) => false,
            Op::NonZero(_) | Op::After => is_free[inst.args[0]],
            Op::Rem | Op::InBounds(_) | Op::Counter => is_free[inst.args[1]],
            Op::And | Op::Min => args.any(|is_free| is_free),
            _ => args.all(|is_free| is_free),
        };
    }
    is_free
}

/// The values that the results need whichever arms are chosen. A check among them fails only
/// in a program that is wrong.
fn unguarded(func: &Func) -> EntitySet<Value> {
    let mut needed = EntitySet::new();
    needed.extend(func.body.results.iter().copied());
    let mut stmts: Vec<&Stmt> = func.body.stmts.iter().collect();
    while let Some(stmt) = stmts.pop() {
        if stmt.outputs().iter().any(|&output| needed.contains(output)) {
            match stmt {
                Stmt::Let(value) if func[*value].op == Op::Select => needed.extend([func[*value].args[0]]),
                Stmt::Loop(repeat) => {
                    needed
                        .extend(stmt.blocks().flat_map(|block| &block.results).chain(&repeat.init).copied());
                    stmts.extend(stmt.blocks().flat_map(|block| &block.stmts));
                }
                _ => needed.extend(stmt.operands(func).iter().copied()),
            }
        }
    }
    needed
}
