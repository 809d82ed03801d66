//! Every integer operation, as it is traced and as it is defined on unbounded integers.

use accfuse::prelude::*;
use accfuse::{Integer, Ordered};
use num_bigint::BigInt;
use num_traits::{Euclid, Signed, ToPrimitive, Zero};

use super::range::{Range, power};

/// The results of a traced operation, as two numbers of the operands' type.
trait Results<T> {
    fn pair(self) -> (Exp<T>, Exp<T>);
}

impl<T: Integer, A: Ordered> Results<T> for Exp<A> {
    fn pair(self) -> (Exp<T>, Exp<T>) {
        (self.cast(), lit(0))
    }
}

impl<T: Integer, A: Integer> Results<T> for (Exp<A>, Exp<T>) {
    fn pair(self) -> (Exp<T>, Exp<T>) {
        (self.0.cast(), self.1)
    }
}

fn truth<T: Integer>(test: Exp<bool>) -> Exp<T> {
    test.cast()
}

fn flagged<T: Integer>((result, flag): (Exp<T>, Exp<bool>)) -> (Exp<T>, Exp<T>) {
    (result, flag.cast())
}

/// `$n` is the second operand as a `u32`, and `$r` is the range of the type.
macro_rules! operations {
    (|$a:ident, $b:ident, $c:ident, $n:ident, $r:ident| $($GROUP:ident { $($Name:ident: $traced:expr, $defined:expr;)* })*) => {
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub enum Operation { $($($Name,)*)* }

        $(pub const $GROUP: &[Operation] = &[$(Operation::$Name),*];)*

        impl Operation {
            pub fn traced<T: Integer>(self, $a: Exp<T>, $b: Exp<T>, $c: Exp<T>) -> (Exp<T>, Exp<T>) {
                let $n = $b.cast::<u32>();
                match self { $($(Self::$Name => Results::<T>::pair($traced),)*)* }
            }

            pub fn expected(self, [$a, $b, $c]: [&BigInt; 3], $r: Range) -> [BigInt; 2] {
                let $n = ($b & BigInt::from(u32::MAX)).to_u32().unwrap();
                match self { $($(Self::$Name => $defined,)*)* }.map(|result| $r.wrap(&result))
            }
        }
    };
}

operations! {
    |a, b, c, n, r|
    LOGIC {
        And: a & b, one(a & b);
        Or: a | b, one(a | b);
        Xor: a ^ b, one(a ^ b);
        Not: !a, one(!a);
        Eq: truth::<T>(a.eq(b)), one(a == b);
        Ne: truth::<T>(a.ne(b)), one(a != b);
        Lt: truth::<T>(a.lt(b)), one(a < b);
        Le: truth::<T>(a.le(b)), one(a <= b);
        Gt: truth::<T>(a.gt(b)), one(a > b);
        Ge: truth::<T>(a.ge(b)), one(a >= b);
        Extremes: (a.min(b), a.max(b)), [a.min(b).clone(), a.max(b).clone()];
        Clamp: a.clamp(b, lit::<T>(100)), one(a.max(b).clone().min(100.into()));
        CountOnes: a.count_ones(), one(unsigned(a, r).magnitude().count_ones());
        LeadingZeros: a.leading_zeros(), one(u64::from(r.bits) - unsigned(a, r).bits());
        TrailingZeros: a.trailing_zeros(), one(a.trailing_zeros().unwrap_or(r.bits.into()));
    }
    MIRRORS {
        SwapBytes: a.swap_bytes(), one(mirrored(a, 8, r));
        ReverseBits: a.reverse_bits(), one(mirrored(a, 1, r));
    }
    SUMS {
        Add: a + b, one(a + b);
        Sub: a - b, one(a - b);
        Neg: -a, one(-a);
        Abs: a.abs(), one(a.abs());
        Signum: a.signum(), one(a.signum());
    }
    GUARDED_SUMS {
        OverflowingAdd: flagged(a.overflowing_add(b)), overflowing(a + b, r);
        OverflowingSub: flagged(a.overflowing_sub(b)), overflowing(a - b, r);
        OverflowingNeg: flagged(a.overflowing_neg()), overflowing(-a, r);
        OverflowingAbs: flagged(a.overflowing_abs()), overflowing(a.abs(), r);
        CheckedAdd: flagged(a.checked_add(b)), checked(a + b, r);
        CheckedSub: flagged(a.checked_sub(b)), checked(a - b, r);
        CheckedNeg: flagged(a.checked_neg()), checked(-a, r);
        CheckedAbs: flagged(a.checked_abs()), checked(a.abs(), r);
        SaturatingAdd: a.saturating_add(b), one(r.saturate(a + b));
        SaturatingSub: a.saturating_sub(b), one(r.saturate(a - b));
        SaturatingNeg: a.saturating_neg(), one(r.saturate(-a));
        SaturatingAbs: a.saturating_abs(), one(r.saturate(a.abs()));
    }
    PRODUCTS {
        Mul: a * b, one(a * b);
        WideningMul: a.widening_mul(b), [a * b, (a * b) >> r.bits];
        OverflowingMul: flagged(a.overflowing_mul(b)), overflowing(a * b, r);
        CheckedMul: flagged(a.checked_mul(b)), checked(a * b, r);
        SaturatingMul: a.saturating_mul(b), one(r.saturate(a * b));
    }
    DIVISIONS {
        Div: a / b, one(a / b);
        Rem: a % b, one(a % b);
        QuotRem: a.quot_rem(b), [a / b, a % b];
        DivModFloor: a.div_mod_floor(b), floored(a, b);
        Floored: (a.div_floor(b), a.mod_floor(b)), floored(a, b);
        Euclidean: (a.div_euclid(b), a.rem_euclid(b)), [a.div_euclid(b), a.rem_euclid(b)];
    }
    GUARDED_DIVISIONS {
        OverflowingDiv: flagged(a.overflowing_div(b)), overflowing(a / b, r);
        OverflowingRem: flagged(a.overflowing_rem(b)), [a % b, (!r.holds(&(a / b))).into()];
        SaturatingDiv: a.saturating_div(b), one(r.saturate(a / b));
    }
    CHECKED_DIVISIONS {
        CheckedDiv: flagged(a.checked_div(b)), optional(divides(a, b, r).then(|| a / b));
        CheckedRem: flagged(a.checked_rem(b)), optional(divides(a, b, r).then(|| a % b));
    }
    SHIFTS {
        Shl: a << n, one(a << n.min(r.bits));
        Shr: a >> n, one(a >> n.min(r.bits));
        Shift: a.shift(n.cast::<i32>()), one(shifted(a, n.cast_signed(), r));
        Rotate: a.rotate(n.cast::<i32>()), one(rotated(a, n.cast_signed(), r));
    }
    SINGLE_BITS {
        SetBit: a.set_bit(n), one(a | power(n.min(r.bits)));
        ClearBit: a.clear_bit(n), one(a & !power(n.min(r.bits)));
        ComplementBit: a.complement_bit(n), one(a ^ power(n.min(r.bits)));
        TestBit: truth::<T>(a.test_bit(n)), one(unsigned(a, r).bit(n.into()));
    }
    GUARDED_SHIFTS {
        OverflowingShl: flagged(a.overflowing_shl(n)), [a << (n % r.bits), (n >= r.bits).into()];
        OverflowingShr: flagged(a.overflowing_shr(n)), [a >> (n % r.bits), (n >= r.bits).into()];
        CheckedShl: flagged(a.checked_shl(n)), optional((n < r.bits).then(|| a << n));
        CheckedShr: flagged(a.checked_shr(n)), optional((n < r.bits).then(|| a >> n));
    }
    POWERS {
        Pow: a.pow(n), one(raised(a, n, r));
        OverflowingPow: flagged(a.overflowing_pow(n)), overflowing(raised(a, n, r), r);
        CheckedPow: flagged(a.checked_pow(n)), checked(raised(a, n, r), r);
        SaturatingPow: a.saturating_pow(n), one(r.saturate(raised(a, n, r)));
    }
    MODULAR {
        MulMod: a.mul_mod(b, c), one(floored(&(a * b), c)[1].clone());
        PowMod: a.pow_mod(b.cast::<T::Unsigned>(), c), one(a.modpow(&unsigned(b, r), c));
    }
}

pub fn one(result: impl Into<BigInt>) -> [BigInt; 2] {
    [result.into(), BigInt::ZERO]
}

pub fn optional(result: Option<BigInt>) -> [BigInt; 2] {
    result.map_or(one(0), |result| [result, 1.into()])
}

fn overflowing(exact: BigInt, range: Range) -> [BigInt; 2] {
    let overflows = !range.holds(&exact);
    [exact, overflows.into()]
}

fn checked(exact: BigInt, range: Range) -> [BigInt; 2] {
    optional(range.holds(&exact).then_some(exact))
}

fn unsigned(a: &BigInt, range: Range) -> BigInt {
    range.unsigned().wrap(a)
}

fn divides(a: &BigInt, b: &BigInt, range: Range) -> bool {
    !b.is_zero() && range.holds(&(a / b))
}

fn floored(a: &BigInt, b: &BigInt) -> [BigInt; 2] {
    let quotient = if b.is_negative() { (-a).div_euclid(&-b) } else { a.div_euclid(b) };
    let remainder = a - &quotient * b;
    [quotient, remainder]
}

fn shifted(a: &BigInt, amount: i32, range: Range) -> BigInt {
    let distance = amount.unsigned_abs().min(range.bits);
    if amount < 0 { a >> distance } else { a << distance }
}

fn rotated(a: &BigInt, amount: i32, range: Range) -> BigInt {
    let (bits, left) = (unsigned(a, range), amount.rem_euclid(range.bits as i32) as u32);
    &bits << left | bits >> (range.bits - left)
}

/// The digits of `digit_bits` bits in the opposite order.
fn mirrored(a: &BigInt, digit_bits: u32, range: Range) -> BigInt {
    let mut digits = unsigned(a, range).to_radix_le(1 << digit_bits).1;
    digits.resize((range.bits / digit_bits) as usize, 0);
    BigInt::from_radix_be(num_bigint::Sign::Plus, &digits, 1 << digit_bits).unwrap()
}

/// The power or, if that is surely out of range, a number past the same end with the same low bits.
fn raised(a: &BigInt, exponent: u32, range: Range) -> BigInt {
    if a.bits().saturating_sub(1) * u64::from(exponent) <= range.bits.into() {
        return a.pow(exponent);
    }
    let modulus = power(range.bits);
    let turns = if a.is_negative() && exponent % 2 == 1 { -2 } else { 2 };
    a.modpow(&exponent.into(), &modulus) + turns * modulus
}
