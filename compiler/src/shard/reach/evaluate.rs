//! Abstract interpretation of a closure's index arithmetic: given a range for each coordinate, it finds a set
//! that holds every index that each read may use.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use smallvec::smallvec;

use super::Reach;
use super::sets::{Set, merged};
use crate::analysis::Interval;
use crate::ir::{self, Block, Op, Stmt, Type, Value};
use crate::shard::indices::counter;

/// The most intervals in the set of one value.
const MOST_INTERVALS: usize = 4;

/// One evaluation, for one range of each coordinate.
pub(super) struct Evaluation<'a> {
    pub reach: &'a Reach,
    pub coords: Vec<Range<u64>>,
    pub scalars: &'a [u64],
    /// A value that is not evaluated may be anything.
    pub values: &'a mut SecondaryMap<Value, Option<Set>>,
    pub indices: Vec<Vec<Set>>,
    /// Whether every choice was decided and no remainder wrapped. If not, a shorter range may give tighter
    /// sets.
    pub is_precise: bool,
}

fn anything(ty: Type) -> Set {
    smallvec![if ty.bits() <= 64 { ty.int_range() } else { Type::U64.int_range() }]
}

impl Evaluation<'_> {
    fn get(&self, value: Value) -> Set {
        self.values[value].clone().unwrap_or_else(|| anything(self.reach.func.ty(value)))
    }

    pub fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => self.values[*value] = Some(self.inst(*value)),
                Stmt::If(branch) => {
                    let outputs = self.either(branch.test, |run, arm| {
                        run.block(&branch.arms[arm]);
                        branch.arms[arm].results.iter().map(|&result| run.get(result)).collect()
                    });
                    branch
                        .outputs
                        .iter()
                        .zip(outputs)
                        .for_each(|(&output, set)| self.values[output] = Some(set));
                }
                Stmt::Loop(repeat) => {
                    let counted = counter(&self.reach.func, repeat);
                    counted.into_iter().for_each(|[counter, ..]| self.values[counter] = None);
                    self.block(&repeat.head);
                    if let Some([counter, start, limit]) = counted {
                        let (start, limit) = (self.get(start), self.get(limit));
                        let counts =
                            start.first().zip(limit.last()).map(|(start, limit)| (start.0, limit.1 - 1));
                        self.values[counter] = Some(merged(counts, 1));
                    }
                    self.block(&repeat.body);
                }
            }
        }
    }

    /// Evaluates each arm that `test` may choose, and gives the unions of their results. If the test is
    /// `a < b`, each arm sees `a` narrowed by the outcome.
    fn either(&mut self, test: Value, arm: impl Fn(&mut Self, usize) -> Vec<Set>) -> Vec<Set> {
        let (inst, outcomes, mut unions) = (&self.reach.func[test], self.get(test), Vec::<Set>::new());
        let is_undecided = outcomes[..] == [(0, 1)];
        let compared = (inst.op == Op::Lt && self.reach.func.ty(inst.args[0]).is_int()).then(|| inst.args[0]);
        // A limit has no value at all in code that cannot run, such as the body of a loop with no steps.
        let narrowed = compared
            .filter(|_| is_undecided)
            .map(|left| (left, self.get(left), self.get(inst.args[1])))
            .filter(|(_, _, limits)| !limits.is_empty());
        self.is_precise &= !is_undecided;
        for k in
            (0..2).filter(|&k| is_undecided || outcomes.first().is_some_and(|outcome| outcome.0 != k as i128))
        {
            if let Some((left, own, limits)) = &narrowed {
                let (least, greatest) = (limits[0].0, limits[limits.len() - 1].1);
                let clip = |&(a, b): &(i128, i128)| {
                    if k == 0 { (a, b.min(greatest - 1)) } else { (a.max(least), b) }
                };
                self.values[*left] = Some(merged(own.iter().map(clip), MOST_INTERVALS));
            }
            let results = arm(self, k);
            unions.resize(results.len(), Set::new());
            for (union, set) in unions.iter_mut().zip(results) {
                *union = merged(union.iter().copied().chain(set), MOST_INTERVALS);
            }
        }
        narrowed.into_iter().for_each(|(left, own, _)| self.values[left] = Some(own));
        unions
    }

    fn inst(&mut self, value: Value) -> Set {
        let (func, reach) = (&*self.reach.func, self.reach);
        let ir::Inst { op, ty, ref args, .. } = func[value];
        let exactly = |bits| smallvec![(ty.int_value(bits), ty.int_value(bits))];
        let sets = Vec::from_iter(args.iter().map(|&arg| self.get(arg)));
        match op {
            Op::Coord(axis) => {
                let range = &self.coords[usize::from(axis)];
                return smallvec![(range.start.into(), (range.end - 1).into())];
            }
            Op::Read { slot, .. } if args.is_empty() => {
                return exactly(self.scalars[reach.scalars.binary_search(&slot).expect("it was noted")]);
            }
            Op::Read { .. } => {
                for (union, set) in self.indices[reach.reads[&value]].iter_mut().zip(sets) {
                    *union = merged(union.iter().copied().chain(set), 4 * MOST_INTERVALS);
                }
                return anything(ty);
            }
            Op::NonZero(_) | Op::Counter => return sets[0].clone(),
            Op::Select => {
                return self
                    .either(args[0], |run, arm| vec![run.get(args[1 + arm])])
                    .pop()
                    .unwrap_or_default();
            }
            _ => {}
        }
        let exact = |(&arg, set): (&Value, &Set)| match set[..] {
            [(least, greatest)] if least == greatest => {
                Some((func.ty(arg), least as u64 & func.ty(arg).mask()))
            }
            _ => None,
        };
        if let Some(operands) = args.iter().zip(&sets).map(exact).collect::<Option<Vec<_>>>() {
            return ir::eval(op, ty, &operands).map_or_else(|| anything(ty), exactly);
        }
        if args.len() > 2 || args.iter().map(|&arg| func.ty(arg)).chain([ty]).any(Type::is_float) {
            return anything(ty);
        }
        let [left, right] = [0, args.len() - 1]
            .map(|k| Vec::from_iter(sets[k].iter().map(|&piece| Interval::between(func.ty(args[k]), piece))));
        let pairs = left.iter().flat_map(|&a| right.iter().map(move |&b| [a, b, b]));
        let set = merged(
            pairs.flat_map(|pair| Interval::apply(op, ty, func.ty(args[0]), pair).pieces(ty)),
            MOST_INTERVALS,
        );
        // A remainder that wraps within this range takes all its values, which a shorter range might not.
        self.is_precise &= !matches!(op, Op::Rem | Op::And) || set.first().is_none_or(|piece| piece.0 > 0);
        set
    }
}
