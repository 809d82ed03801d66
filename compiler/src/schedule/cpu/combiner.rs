//! Combines the totals of a fold inside a loop, for one row or for several side by side.
//!
//! The nests use this instead of the kernel's own combiner, so that none has to know how many rows share a
//! body or how a total is represented.
//!
//! A [tag](Kernel::tag_column), such as the index of an `argmax`, is counted from the start of the block. It
//! then fits lanes as narrow as the data's.

use super::loops::Loops;
use crate::build::{Builder, Val, choose, inline};
use crate::ir::{Exchange, Op, Type};
use crate::kernel::{Fold, Kernel, LeftTotal};

/// Combines totals. A total is a flat list: the values of the first row, then those of the next.
#[derive(Clone, Copy)]
pub(super) struct Combiner<'b> {
    b: &'b Builder,
    kernel: &'b Kernel,
    rows: usize,
    /// Which column is the tag, and the type that it is held in.
    tag: Option<(usize, Type)>,
    /// The column whose tag is 0.
    start: Val<'b>,
}

/// The bytes of a lane that holds a value, or one part of it.
pub(super) fn lane_bytes(ty: Type) -> u32 {
    ty.part().bytes()
}

impl<'b> Combiner<'b> {
    /// The combiner for one row, in the block that starts at the column `start`.
    pub fn of(loops: Loops<'b>, start: Val<'b>) -> Self {
        let (kernel, model) = (loops.kernel, loops.model);
        let tag = model.tag.map(|tag| {
            let others = kernel.outputs().skip(kernel.stored).enumerate().filter(|&(k, _)| k != tag);
            let narrowest = others.map(|(_, ty)| lane_bytes(ty)).min().unwrap_or(1).min(8);
            let needed =
                model.columns().unwrap_or(u64::MAX).min(model.block_len).next_power_of_two().ilog2() + 1;
            // Signed lanes compare in one instruction.
            (tag, Type::sint(needed.next_power_of_two().max(8 * narrowest.next_power_of_two())))
        });
        Self { b: loops.b, kernel, rows: 1, tag, start }
    }

    /// The combiner for one row, without a narrowed tag.
    pub fn plain(loops: Loops<'b>) -> Self {
        Self { tag: None, ..Self::of(loops, loops.index(0)) }
    }

    /// The same for so many rows.
    pub fn of_rows(self, rows: usize) -> Self {
        Self { rows, ..self }
    }

    /// The number of values in the total of one row.
    pub fn width(self) -> usize {
        self.kernel.outputs().len() - self.kernel.stored
    }

    /// A placeholder with the types of a total, for a loop that has not yet seen a column.
    pub fn zeros(self) -> Vec<Val<'b>> {
        let types = self.kernel.outputs().skip(self.kernel.stored).enumerate();
        let held = types.map(|(k, ty)| self.tag.filter(|tag| tag.0 == k).map_or(ty, |tag| tag.1));
        Vec::from_iter(held.map(|ty| self.b.int(ty, 0))).repeat(self.rows)
    }

    /// The identity of the folds, if all have a known one.
    pub fn identity(self) -> Option<Vec<Val<'b>>> {
        let neutral = |fold: &Fold| Some(inline(self.b, &Fold::neutral(&fold.combine)?, &[], |_, _| None));
        Some(self.kernel.folds.iter().map(neutral).collect::<Option<Vec<_>>>()?.concat().repeat(self.rows))
    }

    /// The total of one column, from its operands.
    pub fn enter(self, operands: &[Val<'b>], column: Val<'b>) -> Vec<Val<'b>> {
        let mut total = operands.to_vec();
        if let Some((tag, ty)) = self.tag {
            total.chunks_mut(self.width()).for_each(|row| row[tag] = (column - self.start).cast(ty));
        }
        total
    }

    /// The inverse of [`enter`](Self::enter): a total of one row with its tag widened to a column number
    /// again.
    pub fn leave(self, total: &[Val<'b>]) -> Vec<Val<'b>> {
        let mut total = total.to_vec();
        if let Some((tag, held)) = self.tag {
            let column = total[tag].cast(held.unsigned()).cast(Type::U64) + self.start;
            total[tag] =
                column.cast(self.kernel.folds[0].combine.result_types().nth(tag).expect("it is a column"));
        }
        total
    }

    /// Combines two totals, of which the left one covers the earlier columns.
    pub fn combine(self, left: &[Val<'b>], right: &[Val<'b>]) -> Vec<Val<'b>> {
        let row = |(left, right): (&[Val<'b>], &[Val<'b>])| match self.tag {
            None => self.kernel.combine(self.b, left, right),
            Some(_) => {
                inline(self.b, &self.kernel.folds[0].combine, &[left, right].concat(), |inst, args| {
                    (inst.op == Op::Select).then(|| args[0].select(args[1], args[2]))
                })
            }
        };
        left.chunks(self.width()).zip(right.chunks(self.width())).flat_map(row).collect()
    }

    /// Combines two totals whose order is unknown. The fold must commute, or have tags that tell the order.
    pub fn merge(self, one: &[Val<'b>], other: &[Val<'b>]) -> Vec<Val<'b>> {
        let Some((tag, _)) = self.tag else { return self.combine(one, other) };
        let row = |(one, other): (&[Val<'b>], &[Val<'b>])| {
            let is_later = other[tag].lt(one[tag]);
            self.combine(&choose(is_later, other, one), &choose(is_later, one, other))
        };
        one.chunks(self.width()).zip(other.chunks(self.width())).flat_map(row).collect()
    }

    /// A prefix with each of `lefts` combined in front of it, in turn.
    pub fn prepend(self, lefts: &[LeftTotal<'b>], prefix: &[Val<'b>]) -> Vec<Val<'b>> {
        lefts.iter().fold(prefix.to_vec(), |prefix, left| match self.identity() {
            Some(identity) => self.combine(&choose(left.exists, &left.total, &identity), &prefix),
            None => self.b.branch(left.exists, || self.combine(&left.total, &prefix), || prefix.clone()),
        })
    }

    /// [`Op::Exchange`] of a whole total. Only [`Exchange::LeftTotal`] has a `fill`.
    pub fn exchange(self, how: Exchange, total: &[Val<'b>], fill: Option<&[Val<'b>]>) -> Vec<Val<'b>> {
        let value = |(k, &value): (usize, &Val<'b>)| {
            exchange(how, &Vec::from_iter([value].into_iter().chain(fill.map(|fill| fill[k]))))
        };
        total.iter().enumerate().map(value).collect()
    }
}

fn exchange<'b>(how: Exchange, args: &[Val<'b>]) -> Val<'b> {
    let (b, ty) = (args[0].builder, args[0].ty());
    let of =
        |each: &dyn Fn(Val<'b>) -> Val<'b>| exchange(how, &Vec::from_iter(args.iter().map(|&arg| each(arg))));
    match ty {
        Type::Bool => of(&|arg| arg.cast(Type::uint(8))).differs(0),
        Type::Record { count, .. } => b.compose(&Vec::from_iter((0..count).map(|k| of(&|arg| arg.part(k))))),
        _ => b.op(Op::Exchange(how), ty, args),
    }
}
