//! Joins operations in a small field into *superoperators* (Proebsting, POPL 1995): expressions that one call
//! computes.
//!
//! Such an operation takes hardly longer than a call does, and only inside one callee can arithmetic be lazy.
//! The expressions are found as byte pair encoding finds words: round after round, the frequent pairs become
//! one.

use cranelift_entity::{EntitySet, SecondaryMap};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};

use crate::field::Modular;
use crate::ir::{Func, Op, Type, Value};

/// The registers that a CPU has for the addresses of operands.
const MOST_OPERANDS: usize = 9;

/// The greatest size of an expression. In a longer chain the processor would wait for each result.
const MOST_SIZE: usize = 256;

/// Enough to double an expression until it has that size.
const ROUNDS: usize = 5;

/// An expression is made only if it occurs at least once in this many operations. That bounds the number of
/// callees.
const SHARE_OF_EXPRESSION: usize = 128;

/// Operations of one type. The last is the result.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Expression {
    pub ty: Type,
    pub steps: Vec<(Op, SmallVec<[Source; 2]>)>,
}

/// Where an argument of a step comes from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    Operand(usize),
    Step(usize),
}

/// The instructions that one call computes. Nothing outside uses any but the last.
#[derive(Clone)]
pub struct Group {
    pub expression: Expression,
    pub members: SmallVec<[Value; 8]>,
    pub operands: SmallVec<[Value; MOST_OPERANDS]>,
}

impl Group {
    fn of(func: &Func, root: Value, is_member: &dyn Fn(&Value) -> bool) -> Self {
        let expression = Expression { ty: func.ty(root), steps: Vec::new() };
        let mut group = Self { expression, members: smallvec![], operands: smallvec![] };
        group.visit(func, root, is_member);
        group
    }

    /// Adds a value in post-order, so that equal expressions get the same steps, in whatever order they were
    /// written.
    fn visit(&mut self, func: &Func, value: Value, is_member: &dyn Fn(&Value) -> bool) -> Source {
        let place = |values: &[Value]| values.iter().position(|&known| known == value);
        if let Some(known) =
            place(&self.members).map(Source::Step).or(place(&self.operands).map(Source::Operand))
        {
            return known;
        }
        if !is_member(&value) {
            self.operands.push(value);
            return Source::Operand(self.operands.len() - 1);
        }
        let sources = func[value].args.iter().map(|&arg| self.visit(func, arg, is_member)).collect();
        self.expression.steps.push((func[value].op, sources));
        self.members.push(value);
        Source::Step(self.members.len() - 1)
    }

    pub fn root(&self) -> Value {
        *self.members.last().expect("it has a member")
    }

    /// Its operations times the bytes of a lane.
    fn size(&self, func: &Func) -> usize {
        self.members.iter().map(|&member| func.size_of(&func[member])).sum::<usize>()
            * self.expression.ty.bytes() as usize
    }

    fn uses_of(&self, func: &Func, value: Value) -> usize {
        self.members.iter().flat_map(|&member| &func[member].args).filter(|&&arg| arg == value).count()
    }
}

/// The groups of some instructions of one loop. An expression of several operations occurs at least `repeats`
/// times.
pub fn groups(func: &Func, chosen: &[Value], repeats: usize) -> Vec<Group> {
    let mut groups =
        Vec::from_iter(chosen.iter().map(|&root| Group::of(func, root, &|&value| value == root)));
    let (uses, least) = (func.use_counts(), repeats.max(chosen.len() / SHARE_OF_EXPRESSION));
    for _ in 0..ROUNDS {
        let mut ending_in = SecondaryMap::<Value, Option<&Group>>::new();
        groups
            .iter()
            .filter(|group| is_short(func, group.root()))
            .for_each(|group| ending_in[group.root()] = Some(group));
        let (mut expressions, mut counts) =
            (IndexSet::<Expression, FxBuildHasher>::default(), Vec::<usize>::new());
        let mut candidates = |outer: &Group| {
            let inner = outer.operands.iter().filter_map(|&operand| ending_in[operand]);
            let private =
                inner.filter(|inner| outer.uses_of(func, inner.root()) == uses[inner.root()] as usize);
            let joined = private.filter(|_| is_short(func, outer.root())).filter_map(|inner| {
                let is_member =
                    |value: &Value| outer.members.contains(value) || inner.members.contains(value);
                let both = Group::of(func, outer.root(), &is_member);
                (both.operands.len() <= MOST_OPERANDS && both.size(func) <= MOST_SIZE).then(|| {
                    let (kind, is_new) = expressions.insert_full(both.expression.clone());
                    counts.extend(is_new.then_some(0));
                    counts[kind] += 1;
                    (inner.root(), kind, both)
                })
            });
            Vec::from_iter(joined)
        };
        let candidates = Vec::from_iter(groups.iter().map(&mut candidates));

        let (mut grown, mut absorbed) = (EntitySet::new(), EntitySet::new());
        for (group, candidates) in groups.iter_mut().zip(candidates) {
            let free = candidates
                .into_iter()
                .filter(|(inner, kind, _)| counts[*kind] >= least && !grown.contains(*inner));
            if let Some((inner, _, both)) = free.max_by_key(|(_, kind, both)| counts[*kind] * both.size(func))
            {
                absorbed.insert(inner);
                grown.insert(both.root());
                *group = both;
            }
        }
        if absorbed.is_empty() {
            break;
        }
        groups.retain(|group| !absorbed.contains(group.root()));
    }
    groups
}

fn is_short(func: &Func, value: Value) -> bool {
    func.ty(value).bits() <= 64
        && matches!(func[value].op, Op::Modular(Modular::Add | Modular::Sub | Modular::Mul, _))
}
