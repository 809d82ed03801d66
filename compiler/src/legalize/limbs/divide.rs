//! Unsigned long division (Knuth's algorithm D).
//!
//! For few limbs there is straight-line code for each length that the divisor may have, and for
//! many there are loops over private memory. Whatever depends on the divisor alone is free of
//! branches, so that it folds for a constant and is hoisted for a loop invariant.

use super::arith::{add, is_zero, resized, trimmed};
use super::bits::{leading, short_shift_left, short_shift_right};
use super::buffer::Buffer;
use super::digit::{self, Digit, reciprocal, reciprocal_of_pair, sub_product};
use super::{Limbs, Lowering, estimate};
use crate::build::Val;
use crate::build::choose;
use crate::ir::{Op, Type};
use crate::legalize::division;
use crate::target::Isa;

/// The most products of limbs in a division without loops, on a CPU: enough for eight limbs.
const MAX_UNROLLED_PRODUCTS: usize = 120;

/// The same on a GPU, where lanes with divisors of different lengths run each other's code:
/// enough for four limbs.
const MAX_DIVERGENT_PRODUCTS: usize = 20;

/// A quotient and a remainder.
type DivRem<'b> = (Limbs<'b>, Limbs<'b>);

/// A division whose operands are shifted so that the divisor's leading limb has its top bit set.
struct Normalised<'b> {
    /// The dividend, with one more limb for what was shifted out.
    n: Limbs<'b>,
    d: Limbs<'b>,
    /// The leading two limbs of `d`.
    top: Limbs<'b>,
    /// The index of the leading limb.
    top_index: Val<'b>,
}

/// The exponent of a constant power of two with no leading zero limbs.
fn power_of_two(d: &[Val]) -> Option<u32> {
    let (top, lower) = d.split_last()?;
    let bit = top.constant().filter(|bit| bit.is_power_of_two())?;
    let are_zero = lower.iter().all(|limb| limb.constant() == Some(0));
    are_zero.then(|| lower.len() as u32 * top.ty().bits() + bit.ilog2())
}

impl<'b> Lowering<'b> {
    /// `n / d` and `n % d`, in their length. A divisor of 0 acts as 1.
    pub(super) fn divide(&self, n: &[Val<'b>], d: &[Val<'b>]) -> DivRem<'b> {
        let (len, zero) = (n.len(), self.zero());
        let d = trimmed(d);
        let n = &n[..trimmed(n).len().max(d.len())];
        let (quotient, remainder) = if let Some(exponent) = power_of_two(d) {
            let quotient = self.shift_right(n, zero, self.b.bits(Type::U32, exponent.into()), len);
            let top = d.len() - 1;
            (quotient, [&n[..top], &[n[top] & (d[top] - 1)]].concat())
        } else if n.len() == 1 {
            let (quotient, remainder) = division::div_rem(n[0], d[0], self.target);
            (vec![quotient], vec![remainder])
        } else if n.len() == d.len() {
            self.divide_alike(n, d)
        } else {
            self.divide_long(n, d)
        };
        (resized(&quotient, len, zero), resized(&remainder, len, zero))
    }

    /// Two limbs by one or two, by the divide instruction and with no branch on their lengths.
    ///
    /// Both are shifted right until the divisor is one limb. If that takes `k` bits, the quotient
    /// grows by less than `4 · 2^-k · (1 - 2^-k)`, which is at most 1.
    fn divide_in_hardware(&self, n: &[Val<'b>], d: &[Val<'b>]) -> DivRem<'b> {
        let mut d = resized(d, 2, self.zero());
        d[0] = d[0] | is_zero(&d).cast(self.limb);
        let spare = d[1].leading_zeros() & 63;
        let shifted = |x: &[Val<'b>]| {
            choose(d[1].equals(0), x, &short_shift_left(&resized(x, 3, self.zero()), spare)[1..])
        };
        let (dividend, divisor) = (shifted(n), shifted(&d)[0].max(1));
        let high = dividend[1] / divisor;
        let low = self.b.op(Op::DivWide, self.limb, &[dividend[1] - high * divisor, dividend[0], divisor]);
        let (remainder, owed) = sub_product(&[n[0], n[1] - high * divisor], &d, low, self.zero());
        let digit = Digit { quotient: low, remainder }.add_back(owed.differs(0), &d);
        (vec![digit.quotient, high], digit.remainder)
    }

    /// A branch between two ways to divide, whose outcomes are padded to these lengths.
    fn either(
        &self,
        test: Val<'b>,
        (quotient_len, remainder_len): (usize, usize),
        yes: impl FnOnce() -> DivRem<'b>,
        no: impl FnOnce() -> DivRem<'b>,
    ) -> DivRem<'b> {
        let flat = |(quotient, remainder): DivRem<'b>| {
            [resized(&quotient, quotient_len, self.zero()), resized(&remainder, remainder_len, self.zero())]
                .concat()
        };
        let mut quotient = self.b.branch(test, || flat(yes()), || flat(no()));
        let remainder = quotient.split_off(quotient_len);
        (quotient, remainder)
    }

    /// Operands of one length mostly have a tiny quotient, which needs no reciprocal. If the
    /// divisor's top word is at least 2^16, its square exceeds the dividend's, and so the quotient
    /// of the two words is right or 1 too large.
    fn divide_alike(&self, n: &[Val<'b>], d: &[Val<'b>]) -> DivRem<'b> {
        let top = n.len() - 1;
        let below = 32u32.saturating_sub((n[top].at_most() | d[top].at_most()).leading_zeros());
        let [n_word, d_word] = [n, d].map(|x| (x[top] >> below).cast(Type::U32));
        let tiny = || {
            let quotient = division::div_rem(n_word, d_word, self.target).0.cast(self.limb);
            let (remainder, owed) = sub_product(n, d, quotient, self.zero());
            let digit = Digit { quotient, remainder }.add_back(owed.differs(0), d);
            (vec![digit.quotient], digit.remainder)
        };
        self.either(d_word.ge(1 << 16), (n.len(), d.len()), tiny, || self.divide_long(n, d))
    }

    fn divide_long(&self, n: &[Val<'b>], d: &[Val<'b>]) -> DivRem<'b> {
        // The reciprocal of a divisor that does not vary leaves the loop, and then nothing is faster.
        let varies = !d.iter().all(|limb| limb.constant().is_some() || limb.is_loop_invariant());
        if self.target.isa() >= Isa::Avx2 && varies && n.len() == 2 {
            return if self.target.has_fast_divide {
                self.divide_in_hardware(n, d)
            } else {
                estimate::divide(n, d)
            };
        }
        let mut top = leading(d, 3);
        top.limbs[2] = top.limbs[2].max(1);
        let spare = top.limbs[2].leading_zeros() & (self.limb.bits() - 1);
        let operands = Normalised {
            n: short_shift_left(&resized(n, n.len() + 1, self.zero()), spare),
            d: short_shift_left(d, spare),
            top: short_shift_left(&top.limbs, spare).split_off(1),
            top_index: top.index,
        };
        let shortest = if d[d.len() - 1].constant().is_some() { d.len() } else { 1 };
        let products: usize = (shortest..=d.len()).map(|len| len * (n.len() - len + 1)).sum();
        let budget = if self.target.gpu().is_some() { MAX_DIVERGENT_PRODUCTS } else { MAX_UNROLLED_PRODUCTS };
        let is_unrolled = products <= budget;

        let v = reciprocal(operands.top[1]);
        let by_limb = || if is_unrolled { operands.unrolled(1, v) } else { self.loop_by_limb(&operands, v) };
        let by_limbs = || {
            let v = reciprocal_of_pair(&operands.top, v);
            if is_unrolled { self.by_length(&operands, d, v) } else { self.loop_by_limbs(&operands, v) }
        };
        let is_limb = if d.len() == 1 { self.b.bool(true) } else { is_zero(&d[1..]) };
        let (quotient, remainder) = self.either(is_limb, (n.len(), d.len()), by_limb, by_limbs);
        (quotient, short_shift_right(&remainder, spare))
    }

    /// Branches to the code for the length of `d`, which is at least two limbs.
    fn by_length(&self, operands: &Normalised<'b>, d: &[Val<'b>], v: Val<'b>) -> DivRem<'b> {
        let len = d.len();
        let is_full = if len == 2 { self.b.bool(true) } else { d[len - 1].differs(0) };
        let shorter = || self.by_length(operands, &d[..len - 1], v);
        self.either(is_full, (operands.n.len() - 2, len), || operands.unrolled(len, v), shorter)
    }

    fn loop_by_limb(&self, operands: &Normalised<'b>, v: Val<'b>) -> DivRem<'b> {
        let len = operands.n.len() - 1;
        // The quotient takes the place of the dividend.
        let limbs = self.buffer("short dividend", len, &operands.n[..len]);
        let remainder = self.times(self.index(len), &operands.n[len..], |step, remainder| {
            let place = self.index(len - 1) - step;
            let digit = digit::divide(&[limbs.load(place, 1)[0], remainder[0]], &operands.top[1..], v);
            limbs.store(place, &[digit.quotient]);
            digit.remainder
        });
        (limbs.load(self.index(0), len), remainder)
    }

    /// Rows are whole blocks long. That is harmless, since above their leading limbs both the
    /// divisor and what is left of the dividend are zero.
    fn loop_by_limbs(&self, operands: &Normalised<'b>, v: Val<'b>) -> DivRem<'b> {
        let (len, block, zero) = (operands.n.len() - 1, self.block_len(), self.zero());
        let padded = |purpose, x: &[Val<'b>], len| self.buffer(purpose, len, &resized(x, len, zero));
        let rest = padded("dividend", &operands.n, len + block);
        let divisor = padded("divisor", &operands.d, operands.d.len().next_multiple_of(block));
        let quotient = padded("quotient", &[], len - 1);
        let blocks = (operands.top_index >> block.ilog2()) + 1;
        let digits = self.index(len) - operands.top_index;
        self.times(digits, &[], |step, _| {
            let place = digits - 1 - step;
            let row = Row { rest, divisor, place, blocks };
            let guess =
                digit::estimate(&rest.load(place + operands.top_index - 1, 3), &operands.top, v).0.quotient;
            self.b.when(guess.differs(0), || {
                let owed = self.sweep(&row, |n, d, owed| sub_product(n, d, guess, owed));
                let end = place + (blocks << block.ilog2());
                let is_negative = rest.load(end, 1)[0].lt(owed);
                rest.store(end, &[zero]);
                self.b.when(is_negative, || _ = self.sweep(&row, add));
                quotient.store(place, &[guess - is_negative.cast(self.limb)]);
            });
            Vec::new()
        });
        (quotient.load(self.index(0), len - 1), rest.load(self.index(0), operands.d.len()))
    }

    /// Combines a row with the divisor, block by block, and gives the last carry.
    fn sweep(
        &self,
        row: &Row<'b>,
        combine: impl FnOnce(&[Val<'b>], &[Val<'b>], Val<'b>) -> (Limbs<'b>, Val<'b>),
    ) -> Val<'b> {
        let block = self.block_len();
        let step = |index: Val<'b>, carry: &[Val<'b>]| {
            let start = index << block.ilog2();
            let (n, d) = (row.rest.load(row.place + start, block), row.divisor.load(start, block));
            let (limbs, carry) = combine(&n, &d, carry[0]);
            row.rest.store(row.place + start, &limbs);
            vec![carry]
        };
        self.times(row.blocks, &[self.zero()], step)[0]
    }
}

/// The stretch of the dividend that one limb of the quotient changes.
struct Row<'b> {
    rest: Buffer,
    divisor: Buffer,
    place: Val<'b>,
    blocks: Val<'b>,
}

impl<'b> Normalised<'b> {
    /// The division, given that the divisor has `len` limbs.
    fn unrolled(&self, len: usize, v: Val<'b>) -> DivRem<'b> {
        let d = [&self.d[..len.saturating_sub(2)], &self.top[2 - len.min(2)..]].concat();
        let (lower, upper) = self.n.split_at(self.n.len() - len);
        let (mut quotient, mut remainder) = (lower.to_vec(), upper.to_vec());
        for limb in quotient.iter_mut().rev() {
            remainder.insert(0, *limb);
            Digit { quotient: *limb, remainder } = digit::divide(&remainder, &d, v);
        }
        (quotient, remainder)
    }
}
