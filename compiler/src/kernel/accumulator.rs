//! Keeps the bins of a tally accurate when its combiner rounds.
//!
//! A fold bounds its error by combining in a tree. A bin instead takes its values one by one, up
//! to half a million in a block, and each addition would lose as much as the one before. So a bin
//! holds more than a value. On a CPU its `f32`s become `f64`s, which cost next to nothing there.
//! A GPU may lack those, and its driver may simplify a compensated sum away. There a bin has two
//! totals: one of its latest values, which is emptied into the other now and then.

use smallvec::smallvec;

use super::spread::load;
use super::{Fold, Kernel};
use crate::build::{Builder, Val, inline, rewrite_parts};
use crate::ir::{Func, Op, Stage, Type};
use crate::target::Target;

/// The values in the recent total of a bin. A GPU's invocation has at most the square of this.
const RECENT: u32 = 128;

/// A tally with wider bins.
pub struct Accumulating {
    /// It takes the same inputs and arguments as the tally that it stands for.
    pub tally: Kernel,
    /// The map that gives the results of that from the bins, which are its last inputs.
    pub finish: Kernel,
}

impl Kernel {
    /// The tally that is to run for this one, if its own bins would not be accurate.
    pub fn accumulating(&self, target: &Target) -> Option<Accumulating> {
        match target.gpu() {
            _ if !self.rounds() => None,
            Some(_) => Some(self.with_two_totals()),
            None => {
                self.folds[0].combine.result_types().any(|ty| doubled(ty) != ty).then(|| self.in_doubles())
            }
        }
    }

    fn in_doubles(&self) -> Accumulating {
        let Fold { combine, seed } = &self.folds[0];
        let fold = Fold { combine: in_doubles(combine), seed: seed.as_ref().map(in_doubles) };
        self.with_bins(
            fold,
            |values| values.iter().map(|&value| convert(value, doubled(value.ty()))).collect(),
            |bin| bin.iter().zip(combine.result_types()).map(|(&total, ty)| convert(total, ty)).collect(),
        )
    }

    /// A bin is the number of its recent values, their total, and the total of the earlier ones.
    fn with_two_totals(&self) -> Accumulating {
        let width = self.folds[0].width();
        let seed = {
            let b = &Builder::new(Stage::Fused);
            b.finish(&[vec![b.int(Type::U32, 0)], self.neutral(b), self.neutral(b)].concat())
        };
        let b = &Builder::new(Stage::Fused);
        let [left, right] = [(); 2].map(|()| Vec::from_iter(seed.result_types().map(|ty| b.param(ty))));
        let count = left[0] + right[0];
        let [recent, earlier] =
            [1, 1 + width].map(|start| self.combine(b, &left[start..][..width], &right[start..][..width]));
        let emptied = || [vec![count.like(0)], self.neutral(b), self.combine(b, &recent, &earlier)].concat();
        let bin = b.branch(count.ge(RECENT), emptied, || [&[count], &recent[..], &earlier[..]].concat());
        self.with_bins(
            Fold { combine: b.finish(&bin), seed: Some(seed) },
            |values| {
                [&[values[0].builder.int(Type::U32, 1)], values, &self.neutral(values[0].builder)].concat()
            },
            |bin| self.combine(bin[0].builder, &bin[1..][..width], &bin[1 + width..]),
        )
    }

    /// `enter` makes a bin of one value, and `leave` gives the value that a bin stands for.
    fn with_bins(
        &self,
        fold: Fold,
        enter: impl for<'b> FnOnce(&[Val<'b>]) -> Vec<Val<'b>>,
        leave: impl for<'b> FnOnce(&[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Accumulating {
        let types = Vec::from_iter(fold.combine.result_types());
        let entered = self.with_results(&[], |b, _| {
            let element = inline(b, &self.element, &[], |_, _| None);
            [&element[..1], &enter(&element[1..])].concat()
        });
        let left = self.with_results(&types, |b, first| {
            let position = b.op(Op::Position, Type::U64, &[]);
            leave(&Vec::from_iter((first..).zip(&types).map(|(input, &ty)| load(input, ty, position))))
        });
        Accumulating {
            tally: Kernel { folds: vec![fold], ..entered },
            finish: Kernel { stored: self.folds[0].width(), folds: Vec::new(), ..left },
        }
    }
}

/// The type with `f64` for each `f32`.
fn doubled(ty: Type) -> Type {
    match ty {
        Type::F32 => Type::F64,
        Type::Record { count, .. } if ty.part() == Type::F32 => Type::record(Type::F64, count.into()),
        _ => ty,
    }
}

/// Casts a value, or each part of a record.
fn convert(x: Val, ty: Type) -> Val {
    match ty {
        _ if x.ty() == ty => x,
        Type::Record { count, .. } => {
            x.builder.compose(&Vec::from_iter((0..count).map(|k| x.part(k).cast(ty.part()))))
        }
        _ => x.cast(ty),
    }
}

/// A function whose `f32`s are `f64`s. Only plain arithmetic and choices keep the extra precision.
fn in_doubles(func: &Func) -> Func {
    let b = &Builder::new(func.stage);
    let results = rewrite_parts(
        b,
        func,
        |ty| vec![doubled(ty)],
        |rewriter, value| {
            use Op::*;
            let (inst, ty) = (&func[value], doubled(func.ty(value)));
            let is_doubled = matches!(
                inst.op,
                Add | Sub | Mul | Div | Fma | Neg | Abs | Min | Max | Select | Part(_) | Compose | After
            );
            let result = match is_doubled {
                true => b.op(inst.op, ty, &rewriter.flatten::<Vec<_>>(&inst.args)),
                false => {
                    let args = inst.args.iter().map(|&arg| convert(rewriter.val(arg), func.ty(arg)));
                    convert(b.op(inst.op, inst.ty, &Vec::from_iter(args)), ty)
                }
            };
            Some(smallvec![result])
        },
    );
    b.finish(&results)
}
