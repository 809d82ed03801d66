//! Reverse mode within one closure.
//!
//! Branches first become selects and short loops are unrolled, so that what varies is straight-line code.
//! That keeps the closure's meaning: a fault counts only if its value is chosen, and a loop runs only if its
//! result is.

use cranelift_entity::{EntitySet, SecondaryMap};

use crate::autodiff::activity::varied_values;
use crate::autodiff::closures::{counter, hazards, simplified};
use crate::autodiff::partials::{Partial, plus, tangent_type};
use crate::build::{Builder, Parts, Rewriter, Val, choose};
use crate::graph::Closure;
use crate::ir::{Block, Func, Loop, Op, Stage, Stmt, Value};

/// The most steps of a loop that is unrolled, and the most values that unrolling may bring a closure to.
const MOST_STEPS: u64 = 16;
const MOST_VALUES: usize = 4096;

/// A closure in which no branch has a result that varies.
pub(super) struct StraightLine {
    pub closure: Closure,
    pub varied: EntitySet<Value>,
    pub hazards: EntitySet<Value>,
}

/// The cotangent of a value, and where it counts.
#[derive(Clone, Copy)]
pub(super) struct Adjoint<'b> {
    pub cotangent: Val<'b>,
    /// True where the selects lead from the value to a result, or `None` if they always do. Computing it
    /// cannot fault.
    pub is_needed: Option<Val<'b>>,
}

/// Whether any of some values is needed, or `None` if one of them always is.
pub(super) fn any_needed<'b>(adjoints: impl Iterator<Item = Adjoint<'b>>) -> Option<Val<'b>> {
    let needs = adjoints.map(|adjoint| adjoint.is_needed).collect::<Option<Vec<_>>>()?;
    needs.into_iter().reduce(|a, b| a | b)
}

pub(super) type Adjoints<'b> = SecondaryMap<Value, Option<Adjoint<'b>>>;

/// For each value that a cotangent comes back to, whether it is always needed.
pub(super) type Reached = SecondaryMap<Value, Option<bool>>;

impl StraightLine {
    /// `given` says which of its parameters and then its slots vary.
    pub fn new(closure: &Closure, given: &[bool]) -> Self {
        let (b, tidy) = (Builder::new(Stage::Simplified), simplified(&closure.func));
        let results =
            straighten(&mut Rewriter::with_params(&b, &tidy), &tidy.body, &varied_values(&tidy, given));
        let func = Func { stage: Stage::Traced, ..b.finish(&results) };
        let (varied, hazards) = (varied_values(&func, given), hazards(&func));
        Self { closure: Closure { func: func.into(), reads: closure.reads.clone() }, varied, hazards }
    }

    pub fn func(&self) -> &Func {
        &self.closure.func
    }

    /// Applies it, with each instruction that `rule` answers for replaced.
    pub fn apply<'b>(
        &self,
        b: &'b Builder,
        args: &[Val<'b>],
        rule: impl Fn(Value) -> Option<Val<'b>>,
    ) -> Rewriter<'b, '_> {
        let mut copy = Rewriter::new(b, self.func());
        copy.define_each(&self.func().params, args);
        copy.block(&self.func().body, &mut |_, value| rule(value).map(|val| Parts::from_elem(val, 1)));
        copy
    }

    /// Takes the cotangents of its results back, as far as the outputs of its loops.
    pub fn pull<'b>(&self, copy: &Rewriter<'b, '_>, cotangents: &[Option<Val<'b>>]) -> Adjoints<'b> {
        let (func, mut adjoints) = (self.func(), Adjoints::new());
        for (&result, cotangent) in
            func.body.results.iter().zip(cotangents).filter(|(result, _)| self.varied.contains(**result))
        {
            cotangent
                .iter()
                .for_each(|&cotangent| add(&mut adjoints[result], Adjoint { cotangent, is_needed: None }));
        }
        for stmt in func.body.stmts.iter().rev() {
            let Stmt::Let(value) = *stmt else { continue };
            let Some(Adjoint { cotangent, is_needed }) = adjoints[value] else { continue };
            let (inst, args): (_, Vec<Val>) = (&func[value], copy.flatten(&func[value].args));
            for (k, &arg) in inst.args.iter().enumerate().filter(|(_, arg)| self.varied.contains(**arg)) {
                let share = match Partial::of(func, inst, k).transposed() {
                    Partial::Zero | Partial::Bits => continue,
                    Partial::Chosen(test) => {
                        let (test, tested) = (test(&args), if inst.op == Op::Select { 1 } else { 2 });
                        let is_chosen = is_needed.map_or(test, |is_needed| is_needed.select(test, 0));
                        let may_fault = inst.args[..tested].iter().any(|&arg| self.hazards.contains(arg));
                        Adjoint {
                            cotangent: if may_fault { is_chosen } else { test }.select(cotangent, 0),
                            is_needed: Some(is_chosen),
                        }
                    }
                    partial => {
                        // The factor may fault where it is not needed.
                        let share =
                            partial.apply(cotangent, &args, copy.val(value), tangent_type(func.ty(arg)));
                        let guard = is_needed.filter(|_| {
                            matches!(partial, Partial::Factor(_) | Partial::Masked)
                                && self.hazards.contains(value)
                        });
                        Adjoint { cotangent: guard.map_or(share, |guard| guard.select(share, 0)), is_needed }
                    }
                };
                add(&mut adjoints[arg], share);
            }
        }
        adjoints
    }

    /// Finds only where each value [is needed](Adjoint::is_needed), for the results that have a flag. The
    /// cotangents are zeros.
    pub fn demands<'b>(&self, copy: &Rewriter<'b, '_>, seeded: &[bool]) -> Adjoints<'b> {
        let zero = |(ty, &is_seeded): (_, &bool)| is_seeded.then(|| copy.builder.int(tangent_type(ty), 0));
        self.pull(copy, &Vec::from_iter(self.func().result_types().zip(seeded).map(zero)))
    }

    /// The values that are reached by the cotangents of the results with a flag.
    pub fn reached(&self, seeded: &[bool]) -> Reached {
        let (b, mut reached) = (Builder::new(Stage::Traced), Reached::new());
        for (value, adjoint) in
            self.demands(&self.apply(&b, &b.params_of(self.func()), |_| None), seeded).iter()
        {
            reached[value] = adjoint.map(|adjoint| adjoint.is_needed.is_none());
        }
        reached
    }

    /// The last loop that a cotangent reaches, and the number of its statement.
    pub fn last_loop(&self, reached: &Reached) -> Option<(usize, &Loop)> {
        self.func().body.stmts.iter().enumerate().rev().find_map(|(place, stmt)| match stmt {
            Stmt::Loop(repeat) if repeat.outputs.iter().any(|&output| reached[output].is_some()) => {
                Some((place, &**repeat))
            }
            _ => None,
        })
    }
}

fn add<'b>(sum: &mut Option<Adjoint<'b>>, term: Adjoint<'b>) {
    *sum = Some(sum.map_or(term, |sum| Adjoint {
        cotangent: plus(sum.cotangent, term.cotangent),
        is_needed: sum.is_needed.zip(term.is_needed).map(|(a, b)| a | b),
    }));
}

/// Copies a block, with selects for the branches that vary, and with the short loops that vary unrolled.
fn straighten<'b>(copy: &mut Rewriter<'b, '_>, block: &Block, varied: &EntitySet<Value>) -> Vec<Val<'b>> {
    for stmt in &block.stmts {
        let is_varied = stmt.outputs().iter().any(|&output| varied.contains(output));
        match stmt {
            Stmt::If(branch) if is_varied => {
                let [yes, no] = branch.arms.each_ref().map(|arm| straighten(copy, arm, varied));
                copy.define_each(&branch.outputs, &choose(copy.val(branch.test), &yes, &no));
            }
            Stmt::Loop(repeat) if is_varied && let Some(steps) = few_steps(copy, repeat) => {
                let last = (0..steps).fold(copy.flatten(&repeat.init), |state: Vec<Val>, _| {
                    copy.define_each(&repeat.state, &state);
                    straighten(copy, &repeat.head, varied);
                    straighten(copy, &repeat.body, varied)
                });
                copy.define_each(&repeat.outputs, &last);
            }
            _ => copy.stmt(stmt, &mut |_, _| None),
        }
    }
    copy.flatten(&block.results)
}

/// The number of steps of a loop, if it is constant and small enough to unroll.
fn few_steps(copy: &Rewriter, repeat: &Loop) -> Option<u64> {
    let [start, end] = counter(copy.func, repeat)?.1.map(|bound| copy.val(bound).constant());
    let (steps, mut size) = (end?.saturating_sub(start?), 0);
    repeat.body.walk(&mut |_| size += 1);
    (steps <= MOST_STEPS && copy.builder.size() + steps as usize * size <= MOST_VALUES).then_some(steps)
}
