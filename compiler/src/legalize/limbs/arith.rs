//! Sums, differences and comparisons of numbers with equally many limbs.

use std::iter::{repeat, zip};

use super::Limbs;
use crate::build::Val;

/// `x`, cut to `len` limbs or extended with `fill`.
pub(super) fn resized<'b>(x: &[Val<'b>], len: usize, fill: Val<'b>) -> Limbs<'b> {
    x.iter().copied().chain(repeat(fill)).take(len).collect()
}

/// `x` without the top limbs that are known to be zero. One limb always stays.
pub(super) fn trimmed<'a, 'b>(x: &'a [Val<'b>]) -> &'a [Val<'b>] {
    &x[..=x.iter().rposition(|limb| limb.at_most() != 0).unwrap_or(0)]
}

/// The limb that extends `x`: ones if it is negative, else zeros.
pub(super) fn sign_fill<'b>(x: &[Val<'b>], is_signed: bool) -> Val<'b> {
    let top = x[x.len() - 1];
    let ty = top.ty();
    if is_signed { (top.cast(ty.signed()) >> (ty.bits() - 1)).cast(ty) } else { top.like(0) }
}

/// `x + y + carry`, and the carry out.
pub(crate) fn add<'b>(x: &[Val<'b>], y: &[Val<'b>], mut carry: Val<'b>) -> (Limbs<'b>, Val<'b>) {
    let step = |(&x, &y): (&Val<'b>, &Val<'b>)| {
        let most: u128 = [x, y, carry].iter().map(|term| u128::from(term.at_most())).sum();
        let sum;
        // A plain sum keeps its bound, which is what lets small indices stay in one limb.
        (sum, carry) =
            if most <= x.ty().mask().into() { (x + y + carry, x.like(0)) } else { x.add_carry(y, carry) };
        sum
    };
    (zip(x, y).map(step).collect(), carry)
}

/// `x - y - borrow`, and the borrow out.
pub(crate) fn sub<'b>(x: &[Val<'b>], y: &[Val<'b>], mut borrow: Val<'b>) -> (Limbs<'b>, Val<'b>) {
    let step = |(&x, &y): (&Val<'b>, &Val<'b>)| {
        let difference;
        (difference, borrow) = x.sub_borrow(y, borrow);
        difference
    };
    (zip(x, y).map(step).collect(), borrow)
}

/// `-x` if `sign` is all ones, and `x` if it is zero.
pub(super) fn negate_if<'b>(x: &[Val<'b>], sign: Val<'b>) -> Limbs<'b> {
    let flipped: Limbs = x.iter().map(|&limb| limb ^ sign).collect();
    sub(&flipped, &vec![sign; x.len()], sign.like(0)).0
}

/// Whether every limb is zero. The limbs may differ in width, but the first is the widest.
pub(super) fn is_zero<'b>(x: &[Val<'b>]) -> Val<'b> {
    x[1..].iter().fold(x[0], |any, limb| any | limb.cast(any.ty())).equals(0)
}

/// `x == y`.
pub(super) fn equal<'b>(x: &[Val<'b>], y: &[Val<'b>]) -> Val<'b> {
    is_zero(&zip(x, y).map(|(&x, &y)| x ^ y).collect::<Limbs>())
}

/// `x < y`.
pub(super) fn less<'b>(x: &[Val<'b>], y: &[Val<'b>], is_signed: bool) -> Val<'b> {
    let len = trimmed(x).len().max(trimmed(y).len());
    // Flipping the sign bit turns signed order into unsigned order.
    let flip = u64::from(is_signed && len == x.len()) << (x[0].ty().bits() - 1);
    let [x, y] = [x, y].map(|number| [&number[..len - 1], &[number[len - 1] ^ flip]].concat());
    if len == 1 { x[0].lt(y[0]) } else { sub(&x, &y, x[0].like(0)).1.differs(0) }
}
