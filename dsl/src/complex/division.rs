//! Complex division, with no overflow or underflow on the way.
//!
//! The textbook formula squares the divisor, so it fails over half the range of exponents. Here it
//! is computed as if exponents had no limit: in plain floats if all four parts are of moderate size,
//! and else with each exponent held in an integer. Where both ways work they give the same bits.
//!
//! Sizes are tested and scaled on the bits, and no float on the way is subnormal or near overflow.
//! So it does no harm that a GPU flushes subnormals and regroups products.

use std::ops::{Add, Div, Mul, Sub};

use crate::{Exp, Float, cond, lit};

/// `(a + b·i) / (c + d·i)`, for parts that were widened from `T`.
pub(super) fn quotient<T: Float>(
    [a, b]: [Exp<T::Working>; 2],
    [c, d]: [Exp<T::Working>; 2],
) -> [Exp<T::Working>; 2] {
    let parts = [a, b, c, d];
    // The formula gives NaN for a finite number over an infinite one.
    let or_zero = |quotient: [Exp<T::Working>; 2]| {
        let is_zero = a.is_finite() & b.is_finite() & (c.is_infinite() | d.is_infinite());
        is_zero.choose([lit(0); 2], quotient)
    };
    // Every finite `f16` is a moderate `f32`.
    if size_of::<T>() < size_of::<T::Working>() {
        return or_zero(textbook(parts));
    }
    let [re, im] = cond(
        is_moderate(a) & is_moderate(b) & is_moderate(c) & is_moderate(d),
        || textbook(parts),
        || or_zero(textbook(parts.map(Scaled::of)).map(Scaled::to_float)),
    );
    // The derivative comes from the textbook formula, with all parts scaled so that the divisor's square is
    // in range.
    let model = || {
        let size = c.abs().max(d.abs()).stop_gradient();
        textbook(parts.map(|part| part / size))
    };
    [re.differentiated_as(|| model()[0]), im.differentiated_as(|| model()[1])]
}

fn textbook<N>([a, b, c, d]: [N; 4]) -> [N; 2]
where
    N: Copy + Add<Output = N> + Sub<Output = N> + Mul<Output = N> + Div<Output = N>,
{
    let norm_sqr = c * c + d * d;
    [(a * c + b * d) / norm_sqr, (b * c - a * d) / norm_sqr]
}

/// Whether `x` is zero, or so near 1 that even the last bit of an exact product of two such is normal.
fn is_moderate<W: Float>(x: Exp<W>) -> Exp<bool> {
    let limit = Scaled::<W>::BIAS / 2 - Scaled::<W>::FRACTION_BITS as i32;
    let [least, most] = [-limit, limit].map(|k| Scaled::<W>::power_of_two(Exp::of(k)).to_bits());
    let size = x.magnitude_bits();
    // Below `least` the difference wraps around.
    (size - least).lt(most - least) | size.eq(lit::<W::Unsigned>(0))
}

/// The number `mantissa · 2^exponent`, for `f32` or `f64`. The mantissa is normal and far from the
/// ends of its range, unless the number is zero, infinite or NaN.
#[derive(Clone, Copy)]
struct Scaled<W> {
    mantissa: Exp<W>,
    exponent: Exp<i32>,
}

impl<W: Float> Scaled<W> {
    const FRACTION_BITS: u32 =
        if size_of::<W>() == 4 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS } - 1;
    const BIAS: i32 = if size_of::<W>() == 4 { f32::MAX_EXP } else { f64::MAX_EXP } - 1;
    /// So low that a product with zero is never the greater term of a sum.
    const EXPONENT_OF_ZERO: i32 = -16 * Self::BIAS;
    /// A term that is this many binary places below another cannot change their rounded sum.
    const NEGLIGIBLE: i32 = 2 * Self::FRACTION_BITS as i32 + 8;

    /// `2^k`, which must be normal.
    fn power_of_two(k: Exp<i32>) -> Exp<W> {
        Exp::from_bits((k + Self::BIAS).cast::<u32>().cast::<W::Unsigned>() << Self::FRACTION_BITS)
    }

    /// `x` exactly, with a mantissa whose size is from 1 to 2.
    fn of(x: Exp<W>) -> Self {
        let (one, size) = (lit::<W>(1), x.magnitude_bits());
        // A subnormal is `0.f · 2^(1 - BIAS)`, and `1.f - 1` gives `0.f` as a normal float.
        let is_subnormal = x.is_subnormal();
        let normal = is_subnormal.choose((Exp::<W>::from_bits(size | one.to_bits()) - one).to_bits(), size);
        let biased = (normal >> Self::FRACTION_BITS).cast::<i32>();
        let exponent = biased - is_subnormal.select::<i32>(2 * Self::BIAS - 1, Self::BIAS);
        let fraction = normal & !lit::<W>(f64::INFINITY).to_bits();
        let mantissa = Exp::<W>::from_bits(fraction | one.to_bits()).copysign(x);
        let is_zero = size.eq(lit::<W::Unsigned>(0));
        Self {
            mantissa: (is_zero | !x.is_finite()).choose(x, mantissa),
            exponent: is_zero.select::<i32>(Self::EXPONENT_OF_ZERO, exponent),
        }
    }

    /// The nearest float, which may be subnormal, zero or infinite.
    fn to_float(self) -> Exp<W> {
        let Self { mantissa, exponent } = Self::of(self.mantissa);
        let (one, size, exponent) = (lit::<W>(1), mantissa.abs(), exponent + self.exponent);
        let normal = size.to_bits() - one.to_bits() + Self::power_of_two(exponent).to_bits();
        // This turns `0.f` back into a subnormal. Adding 1 rounds it at the right place.
        let shift = (exponent + (Self::BIAS - 1)).clamp(-Self::NEGLIGIBLE, 0);
        let subnormal = (size * Self::power_of_two(shift) + one).to_bits() - one.to_bits();
        let finite = Exp::<W>::from_bits(exponent.gt(-Self::BIAS).choose(normal, subnormal));
        let rounded = exponent.gt(Self::BIAS).choose(lit(f64::INFINITY), finite).copysign(mantissa);
        self.mantissa.is_normal().choose(rounded, self.mantissa)
    }

    /// The mantissa that it has at an exponent that is at least its own.
    fn mantissa_at(self, exponent: Exp<i32>) -> Exp<W> {
        self.mantissa * Self::power_of_two((self.exponent - exponent).max(-Self::NEGLIGIBLE))
    }
}

impl<W: Float> Add for Scaled<W> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let exponent = self.exponent.max(other.exponent);
        Self { mantissa: self.mantissa_at(exponent) + other.mantissa_at(exponent), exponent }
    }
}

impl<W: Float> Sub for Scaled<W> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(Self { mantissa: -other.mantissa, ..other })
    }
}

impl<W: Float> Mul for Scaled<W> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self { mantissa: self.mantissa * other.mantissa, exponent: self.exponent + other.exponent }
    }
}

impl<W: Float> Div for Scaled<W> {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        Self { mantissa: self.mantissa / other.mantissa, exponent: self.exponent - other.exponent }
    }
}
