//! Keeps the bins of a histogram accurate when its combiner rounds.
//!
//! A fold bounds its error by combining in a tree. A bin instead takes its values one by one, up
//! to half a million in a block, and each addition would lose as much as the one before. So a bin
//! holds more than a value. On a CPU a plain sum or product of `f32`s is kept in `f64`, which costs
//! next to nothing there. A GPU may lack that type, and another combiner may depend on how it rounds.
//! There a bin has *tiers* of totals, each of which is emptied into the next now and then.

use smallvec::smallvec;

use super::{Fold, Kernel, load};
use crate::build::{Builder, Val, inline, rewrite_parts};
use crate::ir::{Func, Op, Stage, Type};
use crate::target::Target;

/// The number of tiers in a bin, and the values that each takes before it is emptied. On a GPU a
/// copy of a bin gets up to 2^14 values, and on a CPU up to 2^19, so the last tier takes no more either.
const GPU_TIERS: (usize, u32) = (2, 128);
const CPU_TIERS: (usize, u32) = (3, 81);

/// A histogram with wider bins.
pub struct Accumulating {
    /// It takes the same inputs and arguments as the histogram that it stands for.
    pub histogram: Kernel,
    /// The map that turns the wider bins, which are its last inputs, into the results of the original
    /// histogram.
    pub finish: Kernel,
}

impl Kernel {
    /// The histogram to run instead of this one, if its own bins would not be accurate.
    pub fn accumulating(&self, target: &Target) -> Option<Accumulating> {
        let combine = &self.folds[0].combine;
        match target.gpu() {
            _ if !self.rounds() => None,
            Some(_) => Some(self.in_tiers(GPU_TIERS)),
            None if Fold::operations(combine).is_none() => Some(self.in_tiers(CPU_TIERS)),
            None => combine.result_types().any(|ty| doubled(ty) != ty).then(|| self.in_doubles()),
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

    /// A bin is the number of values in each tier but the last, and then the total of each tier.
    fn in_tiers(&self, (tiers, capacity): (usize, u32)) -> Accumulating {
        let (width, counted) = (self.folds[0].width(), tiers - 1);
        let seed = {
            let b = &Builder::new(Stage::Fused);
            b.finish(&[vec![b.int(Type::U32, 0); counted], self.neutral(b).repeat(tiers)].concat())
        };
        let b = &Builder::new(Stage::Fused);
        let [left, right] = [(); 2].map(|()| Vec::from_iter(seed.result_types().map(|ty| b.param(ty))));
        let mut counts = Vec::from_iter((0..counted).map(|tier| left[tier] + right[tier]));
        let pairs = left[counted..].chunks(width).zip(right[counted..].chunks(width));
        let mut totals = Vec::from_iter(pairs.map(|(left, right)| self.combine(b, left, right)));
        for tier in 0..counted {
            let (is_full, [this, next]) = (counts[tier].ge(capacity), [&totals[tier], &totals[tier + 1]]);
            let emptied = || [self.neutral(b), self.combine(b, this, next)].concat();
            let both = b.branch(is_full, emptied, || [&this[..], &next[..]].concat());
            (totals[tier], totals[tier + 1]) = (both[..width].to_vec(), both[width..].to_vec());
            counts[tier] = (!is_full).select(counts[tier], 0);
            if let Some(count) = counts.get_mut(tier + 1) {
                *count = *count + is_full.cast(Type::U32);
            }
        }
        self.with_bins(
            Fold { combine: b.finish(&[counts, totals.concat()].concat()), seed: Some(seed) },
            |values| {
                let b = values[0].builder;
                let counts = (0..counted).map(|tier| b.int(Type::U32, (tier == 0).into()));
                counts.chain(values.to_vec()).chain(self.neutral(b).repeat(counted)).collect()
            },
            |bin| {
                let totals = bin[counted..].chunks(width).map(<[_]>::to_vec);
                totals.reduce(|sum, total| self.combine(bin[0].builder, &sum, &total)).expect("it has tiers")
            },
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
            histogram: Kernel { folds: vec![fold], ..entered },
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

/// A combiner of [known operations](Fold::operations), or its seed, with `f64`s for its `f32`s.
fn in_doubles(func: &Func) -> Func {
    let b = &Builder::new(func.stage);
    let results = rewrite_parts(
        b,
        func,
        |ty| vec![doubled(ty)],
        |rewriter, value| {
            let (inst, ty) = (&func[value], doubled(func.ty(value)));
            Some(smallvec![match inst.op {
                Op::Const(_) => convert(rewriter.copy(value), ty),
                op => b.op(op, ty, &rewriter.flatten::<Vec<_>>(&inst.args)),
            }])
        },
    );
    b.finish(&results)
}
