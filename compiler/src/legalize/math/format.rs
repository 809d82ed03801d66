//! The layout of a float type, and the small steps that the functions are made of.

use super::tables::Coefficients;
use crate::build::{Builder, Operand, Val};
use crate::ir::Type;

/// A float type on some machine. The functions are its methods.
#[derive(Clone, Copy)]
pub struct Format<'b> {
    pub builder: &'b Builder,
    pub ty: Type,
    /// Whether the machine may regroup operations, round `mul_add` twice and flush subnormals.
    pub is_loose: bool,
}

impl<'b> Format<'b> {
    /// `single` for `f32` and `double` for `f64`.
    pub fn pick<T>(self, single: T, double: T) -> T {
        if self.ty == Type::F32 { single } else { double }
    }

    /// The number of bits below the exponent.
    pub fn fraction_bits(self) -> i32 {
        self.pick(23, 52)
    }

    /// Ones in the bits below the exponent.
    pub fn fraction_mask(self) -> u64 {
        (1 << self.fraction_bits()) - 1
    }

    /// The greatest exponent, which is also the exponent's bias.
    pub fn bias(self) -> i32 {
        self.pick(127, 1023)
    }

    /// The least positive normal number.
    pub fn min_normal(self) -> f64 {
        two_to(1 - self.bias())
    }

    /// The constant nearest to `value`.
    pub fn number(self, value: f64) -> Val<'b> {
        self.builder.float(self.ty, value)
    }

    /// The sign bit of `x`, in its place.
    pub fn sign(self, x: Val<'b>) -> Val<'b> {
        x.to_bits() & self.ty.float_bits(-0.0)
    }

    /// `x`, negated if `sign` has the sign bit. It must have no other.
    pub fn flip(self, x: Val<'b>, sign: Val<'b>) -> Val<'b> {
        (x.to_bits() ^ sign).bitcast(self.ty)
    }

    /// `x`, made negative if `model` has its sign bit set.
    pub fn signed_like(self, x: Val<'b>, model: Val<'b>) -> Val<'b> {
        (x.to_bits() | self.sign(model)).bitcast(self.ty)
    }

    /// The bits of `x` as a signed integer, which vectors compare faster than an unsigned one.
    /// Positive floats are ordered as these are, with NaN above infinity.
    pub fn signed_bits(self, x: impl Operand<'b>) -> Val<'b> {
        x.as_val(self.builder, self.ty).bitcast(self.ty.signed())
    }

    /// Whether `|x|` is above `limit`, or NaN.
    pub fn exceeds(self, x: Val<'b>, limit: f64) -> Val<'b> {
        self.signed_bits(x.abs()).gt(self.signed_bits(limit))
    }

    /// Whether `x` is NaN or not in `low..high`, which are positive.
    pub fn is_outside(self, x: Val<'b>, low: f64, high: f64) -> Val<'b> {
        // Moving `low` to the least integer leaves one comparison.
        let offset = self.signed_bits(-0.0) - self.signed_bits(low);
        (self.signed_bits(x) + offset).gt(self.signed_bits(high) + offset - 1)
    }

    /// Whether `x` is either infinity.
    pub fn is_infinite(self, x: Val<'b>) -> Val<'b> {
        self.signed_bits(x.abs()).equals(self.signed_bits(f64::INFINITY))
    }

    /// The lesser of `x` and `limit`. Unlike `min`, it keeps a NaN.
    pub fn capped(self, x: Val<'b>, limit: f64) -> Val<'b> {
        x.gt(limit).select(self.number(limit), x)
    }

    /// `rare()` if `test` holds, else `common`.
    pub fn unless(self, test: Val<'b>, common: Val<'b>, rare: impl FnOnce() -> Val<'b>) -> Val<'b> {
        self.builder.branch(test, || vec![rare()], || vec![common])[0]
    }

    /// `x`, rounded here and now: no driver can regroup the operations before it with those after.
    pub fn pin(self, x: Val<'b>) -> Val<'b> {
        // This changes one NaN into another, so it cannot be optimised away.
        if self.is_loose { x.to_bits().min(self.ty.mask() - 1).bitcast(self.ty) } else { x }
    }

    /// `a * b + c` where `c` cancels the leading bits of the product, so that the trailing ones count.
    pub fn cancelling_mul_add(self, a: Val<'b>, b: Val<'b>, c: Val<'b>) -> Val<'b> {
        if !self.is_loose {
            return a.mul_add(b, c);
        }
        // With half of their bits each, the heads have an exact product.
        let head = |x: Val<'b>| (x.to_bits() & (u64::MAX << self.pick(12, 27))).bitcast(self.ty);
        let tail = |x: Val<'b>| self.pin(x - head(x));
        let leading = self.pin(head(a).mul_add(head(b), self.pin(c)));
        self.pin(leading + self.pin(head(a).mul_add(tail(b), tail(a) * b)))
    }

    /// `x - k * c`, for a constant `c` that is given as a sum (Cody and Waite).
    pub fn subtract_multiple(self, x: Val<'b>, k: Val<'b>, terms: &Coefficients) -> Val<'b> {
        terms.of(self.ty).into_iter().fold(x, |rest, term| self.pin(k.mul_add(-term, rest)))
    }

    /// An integer whose low bits are the whole number `k`, in two's complement. The sum is exact,
    /// and cheaper than a cast that saturates.
    pub fn low_bits(self, k: Val<'b>) -> Val<'b> {
        (k + 1.5 * two_to(self.fraction_bits())).to_bits()
    }

    /// `x * 2^k` for a whole `k`, if both `x` and the result are normal.
    pub fn scale(self, x: Val<'b>, k: Val<'b>) -> Val<'b> {
        (x.to_bits() + (self.low_bits(k) << self.fraction_bits())).bitcast(self.ty)
    }

    /// `x * 2^k` for an `x` near 1, where the result may overflow or underflow by a quarter of the
    /// range of exponents. It is rounded once.
    pub fn scale_far(self, x: Val<'b>, k: Val<'b>) -> Val<'b> {
        let step = self.signed_like(self.number((self.bias() / 2).into()), k);
        self.scale(x, k - step) * self.scale(self.number(1.0), step)
    }

    /// The polynomial of `table` at `x`.
    pub fn polynomial(self, x: Val<'b>, table: &Coefficients) -> Val<'b> {
        let terms: Vec<Val> = table.of(self.ty).into_iter().map(|term| self.number(term)).collect();
        if terms.len() < 8 {
            return horner(x, terms.into_iter());
        }
        // Two chains halve the latency. The first terms decide the rounding error, so they stay in one.
        let chain = |first: usize| horner(x * x, terms[first..].iter().copied().step_by(2));
        horner(x, [terms[0], terms[1], chain(2), chain(3)].into_iter())
    }

    /// `x + x^3 * table(square)`, where `square` is `x^2`.
    pub fn odd_series(self, x: Val<'b>, square: Val<'b>, table: &Coefficients) -> Val<'b> {
        (x * square).mul_add(self.polynomial(square, table), x)
    }
}

/// `2^exponent`, for a normal result.
pub fn two_to(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

fn horner<'b>(x: Val<'b>, terms: impl DoubleEndedIterator<Item = Val<'b>>) -> Val<'b> {
    terms.rev().reduce(|sum, term| sum.mul_add(x, term)).expect("a polynomial has a term")
}
