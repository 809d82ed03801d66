//! The folds of a kernel, and what can be read from the code of their combiners.
//!
//! Several folds over the same rows run in one kernel. Schedules see them as one fold, whose total is the
//! columns of all of them in order.

use serde::{Deserialize, Serialize};

use super::Kernel;
use crate::build::{Builder, Val, inline};
use crate::field::Modular;
use crate::ir::{Combining, Func, Inst, Op, Stage, Type, Value};

/// The most columns that a GPU has room to bin with atomics in the memory of a workgroup.
const MOST_ATOMIC_COLUMNS: usize = 8;

/// One fold of a [`Kernel`]. Its functions may read inputs and arguments, but no position.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fold {
    /// Associative. It takes the columns of the left operand, then those of the right one.
    pub combine: Func,
    /// Gives the value that enters each row first. Without one, no row is empty.
    pub seed: Option<Func>,
}

impl Fold {
    /// The number of its columns.
    pub fn width(&self) -> usize {
        self.combine.body.results.len()
    }

    /// Whether a combiner rounds, so that its results and their errors depend on the order of the operations.
    pub fn rounds(combine: &Func) -> bool {
        combine.any(Inst::rounds)
    }

    /// Whether it multiplies floats by each other, so that a part of a row may overflow where the whole does not.
    pub fn multiplies_floats(combine: &Func) -> bool {
        combine.any(|inst| {
            matches!(inst.op, Op::Mul | Op::Fma)
                && inst.ty.is_float()
                && !inst.args[..2].iter().any(|&factor| combine.is_constant(factor))
        })
    }

    /// The sum of one column of integers.
    pub fn sum(ty: Type) -> Self {
        let b = Builder::new(Stage::Fused);
        let combine = b.finish(&[b.param(ty) + b.param(ty)]);
        Self { seed: Self::neutral(&combine), combine }
    }

    /// The function that gives a combiner's identity, if it is made of known [operations](Self::operations).
    pub fn neutral(combine: &Func) -> Option<Func> {
        let b = Builder::new(combine.stage);
        let columns = Self::operations(combine)?.into_iter().zip(combine.result_types());
        Some(b.finish(&Vec::from_iter(columns.map(|(op, ty)| neutral(&b, op, ty)))))
    }

    /// For each column of a combiner, the atomic operation that it is, if all have one.
    pub fn atomics(combine: &Func) -> Option<Vec<Combining>> {
        let atomic = |(op, ty): (Op, Type)| {
            Some(match op {
                _ if !ty.is_int() || ty.bits() != 32 => return None,
                Op::Add => Combining::Add,
                Op::Min => Combining::Min,
                Op::Max => Combining::Max,
                Op::And => Combining::And,
                Op::Or => Combining::Or,
                Op::Xor => Combining::Xor,
                _ => return None,
            })
        };
        let operations =
            Self::operations(combine).filter(|operations| operations.len() <= MOST_ATOMIC_COLUMNS)?;
        operations.into_iter().zip(combine.result_types()).map(atomic).collect()
    }

    /// For each column of a combiner, the single commutative operation that computes it, if every column has
    /// one. In a record, the operation applies to each part.
    pub fn operations(combine: &Func) -> Option<Vec<Op>> {
        let (left, right) = combine.params.split_at(combine.body.results.len());
        let operation = |(k, &result): (usize, &Value)| {
            if combine[result].op != Op::Compose {
                return commutative(combine, unflushed(combine, result), Some, [left[k], right[k]]);
            }
            let mut ops = (0..).zip(&combine[result].args).map(|(part, &value)| {
                let whole = |arg: Value| (combine[arg].op == Op::Part(part)).then(|| combine[arg].args[0]);
                commutative(combine, value, whole, [left[k], right[k]])
            });
            let first = ops.next()??;
            ops.all(|op| op == Some(first)).then_some(first)
        };
        combine.body.results.iter().enumerate().map(operation).collect()
    }
}

/// Looks through a flush of subnormal products to zero: gives the product if `value` is one, and otherwise
/// `value`. A fold that flushes [runs again](crate::expand) if its result is 0, so it may be reordered like
/// the plain product.
fn unflushed(func: &Func, value: Value) -> Value {
    let (Op::Select, &[test, zero, product]) = (func[value].op, &func[value].args[..]) else { return value };
    let (Op::Lt, &[size, limit]) = (func[test].op, &func[test].args[..]) else { return value };
    let is_flush = func.ty(product).is_float()
        && (func[product].op, func[size].op, &func[size].args[..]) == (Op::Mul, Op::Abs, &[product])
        && [zero, limit].map(|value| func.constant(value))
            == [Some(0), Some(func.ty(product).least_normal())];
    if is_flush { product } else { value }
}

/// The operation of `value`, if it commutes and the `source` of its operands is `[a, b]` in some order.
fn commutative(
    func: &Func,
    value: Value,
    source: impl Fn(Value) -> Option<Value>,
    [a, b]: [Value; 2],
) -> Option<Op> {
    use Op::{Add, And, Max, Min, Mul, Or, Xor};
    let (op, args) = (func[value].op, &func[value].args);
    let commutes =
        matches!(op, Add | Mul | Min | Max | And | Or | Xor | Op::Modular(Modular::Add | Modular::Mul, _));
    (commutes && [[a, b], [b, a]].contains(&[source(args[0])?, source(args[1])?])).then_some(op)
}

/// The identity of `op`.
fn neutral(b: &Builder, op: Op, ty: Type) -> Val<'_> {
    let greatest = || match ty.is_signed() {
        true => (b.int(ty.unsigned(), -1) >> 1).cast(ty),
        false => b.int(ty, -1),
    };
    match op {
        _ if ty.is_record() => b.compose(&vec![neutral(b, op, ty.part()); ty.part_count().into()]),
        Op::Modular(Modular::Mul, prime) => {
            let one = prime.stored(&1u32.into()).to_u64_digits();
            b.words(ty, |k| one.get(k).copied().unwrap_or(0))
        }
        Op::Add if ty.is_float() => b.float(ty, -0.0),
        Op::Min | Op::Max if ty.is_float() => b.float(ty, f64::NAN),
        Op::Min => greatest(),
        Op::Max => !greatest(),
        Op::And => b.int(ty, -1),
        Op::Mul => b.int(ty, 1),
        _ => b.int(ty, 0),
    }
}

impl Kernel {
    /// Each fold, with the range of the folded columns that it has.
    fn parts(&self) -> impl Iterator<Item = (&Fold, std::ops::Range<usize>)> {
        self.folds.iter().scan(0, |end, fold| {
            *end += fold.width();
            Some((fold, *end - fold.width()..*end))
        })
    }

    /// Whether the operands may be combined in any order: every fold is known to commute, and no prefix of a
    /// row is needed.
    pub fn commutes(&self) -> bool {
        !self.is_running()
            && !self.is_recurrence()
            && !self.is_nested()
            && self.folds.iter().all(|fold| Fold::operations(&fold.combine).is_some())
    }

    /// Whether a combiner [rounds](Fold::rounds). No term may then pass through a long chain of them.
    pub fn rounds(&self) -> bool {
        self.folds.iter().any(|fold| Fold::rounds(&fold.combine))
    }

    /// The neutral total, if it [commutes](Self::commutes).
    pub fn identity<'b>(&self, b: &'b Builder) -> Option<Vec<Val<'b>>> {
        if !self.commutes() {
            return None;
        }
        let mut identity = Vec::new();
        for fold in &self.folds {
            let columns = Fold::operations(&fold.combine)?.into_iter().zip(fold.combine.result_types());
            identity.extend(columns.map(|(op, ty)| neutral(b, op, ty)));
        }
        Some(identity)
    }

    /// Whether a combiner holds a `while_loop`. It must not run on the dummy value of a fault, on which it
    /// might never end.
    pub fn combiner_loops(&self) -> bool {
        self.folds.iter().any(|fold| fold.combine.body.has_user_loop())
    }

    /// Combines two totals, in this order.
    pub fn combine<'b>(&self, b: &'b Builder, left: &[Val<'b>], right: &[Val<'b>]) -> Vec<Val<'b>> {
        let combine = |(fold, range): (&Fold, std::ops::Range<usize>)| {
            inline(b, &fold.combine, &[&left[range.clone()], &right[range]].concat(), |_, _| None)
        };
        self.parts().flat_map(combine).collect()
    }

    /// `total + operand` as a fused multiply-add, if the fold is a sum of floats and the operand is a
    /// product.
    pub fn fused_sum<'b>(&self, total: &[Val<'b>], operands: &[Val<'b>]) -> Option<Vec<Val<'b>>> {
        let (&[sum], &[product]) = (total, operands) else { return None };
        let is_sum = || {
            self.scan.is_none()
                && Fold::operations(&self.folds[0].combine).is_some_and(|ops| ops == [Op::Add])
        };
        (sum.ty().is_float() && product.op() == Op::Mul && is_sum())
            .then(|| vec![product.arg(0).mul_add(product.arg(1), sum)])
    }

    /// The results for a whole row: each seed, combined with its total unless the row is empty.
    pub fn finish<'b>(&self, b: &'b Builder, total: &[Val<'b>], is_empty: Val<'b>) -> Vec<Val<'b>> {
        let finish = |(fold, range): (&Fold, std::ops::Range<usize>)| {
            let Some(seed) = &fold.seed else { return total[range].to_vec() };
            let seed = inline(b, seed, &[], |_, _| None);
            let combined = || inline(b, &fold.combine, &[&seed, &total[range]].concat(), |_, _| None);
            let results = b.branch(is_empty, || seed.clone(), combined);
            // A combiner that ignores its left operand must not hide a fault of the seed.
            let after_seed = |result: Val<'b>| seed.iter().fold(result, |result, &seed| result.after(seed));
            results.into_iter().map(after_seed).collect()
        };
        self.parts().flat_map(finish).collect()
    }
}
