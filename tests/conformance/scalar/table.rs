//! Runs a table of binary operations, with the operands in each form that takes another path
//! through the compiler: arrays, scalar arguments and constants.

use std::rc::Rc;

use accfuse::prelude::*;
use accfuse_tests::{Sample, Subject};

/// Judges the result for two operands. If it is wrong, gives a right one.
pub type Judge<A, B> = Rc<dyn Fn(A, B, A) -> Result<(), A>>;

#[derive(Clone)]
pub struct Operation<A, B> {
    pub name: &'static str,
    pub traced: fn(Exp<A>, Exp<B>) -> Exp<A>,
    pub judge: Judge<A, B>,
}

/// An operation, with either operand perhaps replaced by a constant.
struct Variant<'o, A, B> {
    operation: &'o Operation<A, B>,
    left: Option<A>,
    right: Option<B>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Form {
    Arrays,
    ScalarOnTheRight,
    Scalars,
}

/// The outputs of one kernel. More would not fit the bindings of a plain device.
const OUTPUTS: usize = 4;

pub struct Table<A, B> {
    pub operations: Vec<Operation<A, B>>,
    pub lefts: Vec<A>,
    pub rights: Vec<B>,
}

impl<A: Sample, B: Sample> Table<A, B> {
    /// Checks every pair of operands as array elements, and some as scalar arguments.
    pub fn check_variables(&self, t: &Subject) {
        let variants: Vec<_> =
            self.operations.iter().map(|operation| Variant { operation, left: None, right: None }).collect();
        let pairs = self.pairs();
        check(t, &variants, Form::Arrays, std::slice::from_ref(&pairs));
        let by_right = self.rights.iter().map(|&b| self.lefts.iter().map(|&a| (a, b)).collect());
        check(t, &variants, Form::ScalarOnTheRight, &Vec::from_iter(by_right.take(24)));
        let singles = pairs.iter().step_by((pairs.len() / 24) | 1).map(|&pair| vec![pair]);
        check(t, &variants, Form::Scalars, &Vec::from_iter(singles));
    }

    /// Checks each of `lefts` as a constant left operand, and each of `rights` as a constant right one.
    pub fn check_constants(&self, t: &Subject, lefts: &[A], rights: &[B]) {
        let mut variants = Vec::new();
        for operation in &self.operations {
            variants.extend(lefts.iter().map(|&a| Variant { operation, left: Some(a), right: None }));
            variants.extend(rights.iter().map(|&b| Variant { operation, left: None, right: Some(b) }));
        }
        let len = self.lefts.len().max(self.rights.len()).max(131);
        let operands = self.lefts.iter().copied().cycle().zip(self.rights.iter().copied().cycle());
        check(t, &variants, Form::Arrays, &[operands.take(len).collect()]);
    }

    fn pairs(&self) -> Vec<(A, B)> {
        self.lefts.iter().flat_map(|&a| self.rights.iter().map(move |&b| (a, b))).collect()
    }
}

type Parameters<A, B> = (Scalar<u32>, Acc<(A, B)>, Scalar<A>, Scalar<B>);

/// A kernel that computes the variants from `OUTPUTS * page` on, where `page` is its first argument.
fn kernel<A: Sample, B: Sample>(
    variants: &[Variant<A, B>],
    form: Form,
    (page, pairs, left, right): Parameters<A, B>,
) -> Acc<(A, A, A, A)> {
    let outputs = |a: Exp<A>, b: Exp<B>| {
        let apply =
            |v: &Variant<A, B>| (v.operation.traced)(v.left.map_or(a, constant), v.right.map_or(b, constant));
        let output = |k| {
            let choices = variants.iter().skip(k).step_by(OUTPUTS).map(apply).zip(0u32..);
            let chosen = choices.reduce(|(rest, _), (one, p)| (page.get().eq(p).select::<A>(one, rest), p));
            chosen.map_or(a, |(value, _)| value)
        };
        (output(0), output(1), output(2), output(3))
    };
    match form {
        Form::Arrays => pairs.map(|(a, b)| outputs(a, b)),
        Form::ScalarOnTheRight => pairs.map(|(a, _)| outputs(a, right.get())),
        Form::Scalars => left.zip_with(&right, outputs).flatten(),
    }
}

/// Calls each variant on each batch of operands. A scalar operand is the same throughout a batch.
fn check<A: Sample, B: Sample>(t: &Subject, variants: &[Variant<A, B>], form: Form, batches: &[Vec<(A, B)>]) {
    // Shaders are slow to compile, so one holds many operations. On a CPU, one operation with no
    // vector form must not keep many others from theirs.
    let pages = if t.is_gpu() { 12 } else { 1 };
    for group in variants.chunks(OUTPUTS * pages) {
        let compiled = t.compile(|parameters| kernel(group, form, parameters));
        if !t.executes() {
            continue;
        }
        for (shown, page) in group.chunks(OUTPUTS).zip(0u32..) {
            for batch in batches {
                let results = compiled.call((page, batch, batch[0].0, batch[0].1)).unwrap().to_vec().unwrap();
                assert_eq!(results.len(), batch.len());
                for (&(a, b), result) in batch.iter().zip(results) {
                    shown.iter().zip(<[A; OUTPUTS]>::from(result)).for_each(|(v, r)| v.judge(form, a, b, r));
                }
            }
        }
    }
}

impl<A: Sample, B: Sample> Variant<'_, A, B> {
    fn judge(&self, form: Form, a: A, b: B, actual: A) {
        let Self { operation: Operation { name, judge, .. }, left, right } = *self;
        let (a, b) = (left.unwrap_or(a), right.unwrap_or(b));
        if let Err(expected) = judge(a, b, actual) {
            panic!(
                "`{name}` of {a:?} and {b:?} is {actual:?}, not {expected:?} \
                ({form:?}, with constants {left:?} and {right:?})"
            );
        }
    }
}

/// An operation with one right result.
pub fn exact<A: Sample, B>(
    name: &'static str,
    traced: fn(Exp<A>, Exp<B>) -> Exp<A>,
    expected: impl Fn(A, B) -> A + 'static,
) -> Operation<A, B> {
    let judge = move |a, b, actual: A| {
        let expected = expected(a, b);
        if actual.is_same(expected) { Ok(()) } else { Err(expected) }
    };
    Operation { name, traced, judge: Rc::new(judge) }
}
