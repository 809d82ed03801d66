//! Shifts, rotations and counts of bits on limbs. A shift moves whole limbs first, and then the bits that
//! remain.

use std::iter::zip;

use super::arith::{resized, trimmed};
use super::{Limbs, Lowering};
use crate::build::Val;
use crate::build::choose;
use crate::ir::Type;

/// The farthest that limbs are moved by selects. Past it, a trip through memory is shorter.
const MAX_SELECTED_DISTANCE: usize = 8;

/// The high limb of `(high, low) << amount`, for an amount less than a limb.
fn funnel_left<'b>(high: Val<'b>, low: Val<'b>, amount: Val<'b>) -> Val<'b> {
    let bits = high.ty().bits();
    // Two steps keep each amount in range, even when the whole is a full limb.
    let entering = match amount.constant() {
        Some(amount) => low >> (bits - amount as u32),
        None => low >> 1 >> (amount ^ (bits - 1)),
    };
    (high << amount) | entering
}

/// The low limb of `(high, low) >> amount`, for an amount less than a limb.
fn funnel_right<'b>(high: Val<'b>, low: Val<'b>, amount: Val<'b>) -> Val<'b> {
    let bits = high.ty().bits();
    let entering = match amount.constant() {
        Some(amount) => high << (bits - amount as u32),
        None => high << 1 << (amount ^ (bits - 1)),
    };
    (low >> amount) | entering
}

/// `x << amount` in as many limbs, for an amount less than a limb.
pub(super) fn short_shift_left<'b>(x: &[Val<'b>], amount: Val<'b>) -> Limbs<'b> {
    let upper = x.windows(2).map(|pair| funnel_left(pair[1], pair[0], amount));
    [x[0] << amount].into_iter().chain(upper).collect()
}

/// `x >> amount` in as many limbs, for an amount less than a limb.
pub(super) fn short_shift_right<'b>(x: &[Val<'b>], amount: Val<'b>) -> Limbs<'b> {
    let lower = x.windows(2).map(|pair| funnel_right(pair[1], pair[0], amount));
    lower.chain([x[x.len() - 1] >> amount]).collect()
}

/// The top of a number, found without branches.
pub(super) struct Leading<'b> {
    /// The highest limb that is not zero, last, and those just below it. Zeros pad a short number.
    pub limbs: Limbs<'b>,
    /// The index of that limb, or 0 if there is none.
    pub index: Val<'b>,
    /// All the lower limbs, or-ed together.
    pub rest: Val<'b>,
}

/// The leading `count` limbs of `x`.
pub(super) fn leading<'b>(x: &[Val<'b>], count: usize) -> Leading<'b> {
    let zero = x[0].like(0);
    let padded = [&vec![zero; count], trimmed(x)].concat();
    let index = |k: usize| zero.builder.bits(Type::U32, k as u64);
    let mut found = Leading { limbs: padded[1..=count].to_vec(), index: index(0), rest: zero };
    let mut below = zero;
    for (k, window) in padded[1..].windows(count).enumerate().skip(1) {
        let is_set = x[k].differs(0);
        below = below | padded[k];
        found = Leading {
            limbs: choose(is_set, window, &found.limbs),
            index: is_set.select(index(k), found.index),
            rest: is_set.select(below, found.rest),
        };
    }
    found
}

pub(super) fn count_ones<'b>(x: &[Val<'b>]) -> Val<'b> {
    x[1..].iter().fold(x[0].count_ones(), |sum, limb| sum + limb.count_ones())
}

pub(super) fn leading_zeros<'b>(x: &[Val<'b>]) -> Val<'b> {
    zeros_from_the_end(x, Val::leading_zeros)
}

pub(super) fn trailing_zeros<'b>(x: &[Val<'b>]) -> Val<'b> {
    zeros_from_the_end(&reversed(x), Val::trailing_zeros)
}

fn zeros_from_the_end<'b>(x: &[Val<'b>], count: fn(Val<'b>) -> Val<'b>) -> Val<'b> {
    let bits = x[0].ty().bits();
    // In vectors a count costs more than a choice, so the limb is chosen first.
    let candidate = |k: usize| vec![x[k], x[k].like((x.len() - 1 - k) as u32 * bits)];
    let found = (1..x.len()).fold(candidate(0), |lower, k| choose(x[k].equals(0), &lower, &candidate(k)));
    count(found[0]) + found[1].cast(Type::U32)
}

fn reversed<'b>(x: &[Val<'b>]) -> Limbs<'b> {
    x.iter().rev().copied().collect()
}

impl<'b> Lowering<'b> {
    /// `x << amount`, for any amount.
    pub(super) fn shift_left(&self, x: &[Val<'b>], amount: Val<'b>) -> Limbs<'b> {
        let (limbs, bits) = self.split_amount(amount);
        let moved = self.window(&reversed(x), self.zero(), limbs, x.len());
        short_shift_left(&reversed(&moved), bits)
    }

    /// The low `len` limbs of `x >> amount`, for any amount, where `fill` extends `x`.
    pub(super) fn shift_right(&self, x: &[Val<'b>], fill: Val<'b>, amount: Val<'b>, len: usize) -> Limbs<'b> {
        let (limbs, bits) = self.split_amount(amount);
        resized(&short_shift_right(&self.window(x, fill, limbs, len + 1), bits), len, fill)
    }

    /// `x` rotated left, which is a stretch of two copies of it.
    pub(super) fn rotate(&self, x: &[Val<'b>], amount: Val<'b>, ty: Type) -> Limbs<'b> {
        let (zero, width) = (self.zero(), amount.like(ty.bits()));
        let low = resized(x, 2 * x.len(), zero);
        let twice: Limbs = zip(self.shift_left(&low, width), low).map(|(high, low)| high | low).collect();
        let back = width - amount;
        let back = if ty.bits().is_power_of_two() { back & (ty.bits() - 1) } else { back.min(width) };
        self.shift_right(&twice, zero, back, x.len())
    }

    /// The bytes or bits of `x` in the opposite order, given how to do that to a limb.
    pub(super) fn mirror(&self, x: &[Val<'b>], ty: Type, mirror: fn(Val<'b>) -> Val<'b>) -> Limbs<'b> {
        let mirrored: Limbs = x.iter().rev().copied().map(mirror).collect();
        short_shift_right(&mirrored, self.b.bits(Type::U32, self.padding(ty).into()))
    }

    /// An amount as whole limbs and remaining bits.
    fn split_amount(&self, amount: Val<'b>) -> (Val<'b>, Val<'b>) {
        (amount >> self.limb.bits().ilog2(), amount & (self.limb.bits() - 1))
    }

    /// `len` limbs of `x` from `start` on, where `fill` extends `x` for ever.
    fn window(&self, x: &[Val<'b>], fill: Val<'b>, start: Val<'b>, len: usize) -> Limbs<'b> {
        let start = start.min(self.index(x.len()));
        let farthest = start.at_most() as usize;
        let mut limbs = resized(x, farthest + len, fill);
        if start.constant().is_some() {
            return limbs.split_off(farthest);
        }
        if farthest > MAX_SELECTED_DISTANCE {
            return self.buffer("shifted", limbs.len(), &limbs).load(start, len);
        }
        for step in (0..usize::BITS - farthest.leading_zeros()).rev().map(|bit| 1usize << bit) {
            let moved = resized(&limbs[step..], limbs.len(), fill);
            limbs = choose((start & step as u32).differs(0), &moved, &limbs);
        }
        resized(&limbs, len, fill)
    }
}
