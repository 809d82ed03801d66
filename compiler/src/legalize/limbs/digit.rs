//! One limb of a quotient, by multiplying with a reciprocal (Möller and Granlund).
//!
//! `B` is the base of the limbs. Every divisor here is *normalised*: its top bit is set.

use super::Limbs;
use super::arith::{add, equal, less, sub};
use super::multiply::mul_add;
use crate::build::Val;
use crate::build::choose;
use crate::ir::Type;

/// `(B² - 1) / d - B` for a `u32` or `u64`, without branches.
pub(in crate::legalize) fn reciprocal(d: Val<'_>) -> Val<'_> {
    let (ty, bits) = (d.ty(), d.ty().bits());
    let seed = |scale: u32, top_bits: u32| {
        let top = (d >> (bits - top_bits)).cast(Type::U32);
        (top.like(scale) / top).cast(ty)
    };
    // A short division and Newton's steps give just over half a limb, never too large.
    let rough = if bits == 64 {
        let (v0, d40) = (seed((1 << 19) - (3 << 8), 9), (d >> 24) + 1);
        let v1 = (v0 << 11) - ((v0 * v0 * d40) >> 40) - 1;
        (v1 << 13) + ((v1 * (d.like(1u64 << 60) - v1 * d40)) >> 47)
    } else {
        let (v0, d21) = (seed((1 << 24) - (1 << 14) + (1 << 9), 10), (d >> 11) + 1);
        (v0 << 4) - (v0 * v0).wide_mul_add(d21, 0, 0).1 - 1
    };
    let odd = d & 1;
    let error = ((rough >> 1) & -odd) - rough * ((d >> 1) + odd);
    let close = (rough << (bits / 2 - 1)) + (rough.wide_mul_add(error, 0, 0).1 >> 1);
    // That is at most 1 short, which the top of `(B + close + 1) * d` shows.
    close - d - close.wide_mul_add(d, d, 0).1
}

/// `(B³ - 1) / d - B` for two limbs, without branches, from the reciprocal `v` of the high one.
pub(super) fn reciprocal_of_pair<'b>(d: &[Val<'b>], v: Val<'b>) -> Val<'b> {
    let (low, high) = (d[0], d[1]);
    let count = |test: Val<'b>| test.cast(v.ty());
    // `p` is the middle limb of `(B + v) * d`. Each time it overflows, `v` is 1 or 2 too large.
    let p = high * v + low;
    let once = p.lt(low);
    let twice = once & p.ge(high);
    let v = v - count(once) - count(twice);
    let p = p - once.select(high, 0) - twice.select(high, 0);
    let (bottom, carried) = v.wide_mul_add(low, 0, 0);
    let p = p + carried;
    let once = p.lt(carried);
    v - count(once) - count(once & !less(&[bottom, p], d, false))
}

/// A limb of a quotient, and the remainder that it leaves.
pub(super) struct Digit<'b> {
    pub quotient: Val<'b>,
    pub remainder: Limbs<'b>,
}

impl<'b> Digit<'b> {
    /// What `fix` makes of it if `test` holds. That is so rare that a branch beats a select.
    fn rarely(self, test: Val<'b>, fix: impl FnOnce(&Self) -> Self) -> Self {
        let flat = |digit: &Self| [&[digit.quotient], &digit.remainder[..]].concat();
        let mut limbs = test.builder.branch(test, || flat(&fix(&self)), || flat(&self));
        Self { quotient: limbs.remove(0), remainder: limbs }
    }

    fn one_less(&self, d: &[Val<'b>]) -> Self {
        Self { quotient: self.quotient - 1, remainder: add(&self.remainder, d, d[0].like(0)).0 }
    }

    fn one_more(&self, d: &[Val<'b>]) -> Self {
        Self { quotient: self.quotient + 1, remainder: sub(&self.remainder, d, d[0].like(0)).0 }
    }

    /// Takes 1 off a quotient that has left a negative remainder.
    pub(super) fn add_back(self, is_negative: Val<'b>, d: &[Val<'b>]) -> Self {
        self.rarely(is_negative, |digit| digit.one_less(d))
    }
}

/// `n / d`, where `d` has one or two limbs and the reciprocal `v`, and `n < B * d` has one more.
pub(super) fn divide_short<'b>(n: &[Val<'b>], d: &[Val<'b>], v: Val<'b>) -> Digit<'b> {
    let len = d.len();
    let (fraction, whole) = v.wide_mul_add(n[len], n[len - 1], 0);
    let below = whole + n[len];
    // The guess is `below + 1`, which may wrap, so `d` is added to the product instead.
    let product = mul_add(d, &[below], d, &[], len);
    let remainder = if len == 1 { vec![n[0] - product[0]] } else { sub(&n[..len], &product, v.like(0)).0 };
    let guess = Digit { quotient: below + 1, remainder };
    let top = guess.remainder[len - 1];
    let is_over = if len == 1 { top.gt(fraction) } else { top.ge(fraction) };
    let lower = guess.one_less(d);
    let digit = Digit {
        quotient: is_over.select(below, guess.quotient),
        remainder: choose(is_over, &lower.remainder, &guess.remainder),
    };
    let is_under = !less(&digit.remainder, d, false);
    digit.rarely(is_under, |digit| digit.one_more(d))
}

/// A limb of a long quotient, right or 1 too large, from the top three limbs of the dividend and
/// the top two of the divisor. The `bool` says that it was capped at `B - 1`: then it is right, and
/// its remainder may have wrapped.
pub(super) fn estimate<'b>(n: &[Val<'b>], d: &[Val<'b>], v: Val<'b>) -> (Digit<'b>, Val<'b>) {
    let (zero, is_capped) = (v.like(0), equal(&n[1..], d));
    let capped = |_: &Digit| Digit { quotient: !zero, remainder: add(d, &[n[0], zero], zero).0 };
    (divide_short(n, d, v).rarely(is_capped, capped), is_capped)
}

/// `n - d * q - owed` in the length of `d`, and what is owed to the next limb.
pub(super) fn sub_product<'b>(
    n: &[Val<'b>],
    d: &[Val<'b>],
    q: Val<'b>,
    owed: Val<'b>,
) -> (Limbs<'b>, Val<'b>) {
    let product = mul_add(d, &[q], &[], &[owed], d.len() + 1);
    let (difference, borrow) = sub(n, &product[..d.len()], q.like(0));
    // The product is at most `B^len * (B - 1)`, so when its top limb is full there is no borrow.
    (difference, product[d.len()] + borrow)
}

/// `n / d`, where `n < B * d` has one limb more, and `v` is the reciprocal of the top two of `d`.
pub(super) fn divide<'b>(n: &[Val<'b>], d: &[Val<'b>], v: Val<'b>) -> Digit<'b> {
    if d.len() <= 2 {
        return divide_short(n, d, v);
    }
    let (split, zero) = (d.len() - 2, v.like(0));
    let (Digit { quotient, remainder: top }, is_capped) = estimate(&n[split..], &d[split..], v);
    let (low, owed) = sub_product(&n[..split], &d[..split], quotient, zero);
    let (high, borrow) = sub(&top, &[owed, zero], zero);
    Digit { quotient, remainder: [low, high].concat() }.add_back(borrow.differs(0) & !is_capped, d)
}
