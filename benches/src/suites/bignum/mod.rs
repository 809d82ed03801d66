//! Wide integers, one operation at a time: against Rust's own at 128 bits, and `ruint` above.
//!
//! A row is named `type/class/operation`, after Haskell's classes of numbers. A peer may count on
//! what the data is: it masks its shift amounts, while ours are right for any.

mod contest;
mod operands;

use std::hint::select_unpredictable;

use accfuse::{Exp, Int128, Integer, Word128, Word256, Word512};
use ruint::aliases::{U256, U512};

use crate::isa::has_slow_divide;
use crate::{Mean, Row, Suite};
use contest::{binary, map, unary, zip_with};
use operands::{amounts, full_length, mixed_lengths};

/// 31 operations on both 128-bit types, five at 256 and 512 bits, and the divisions again with
/// divisors of mixed lengths.
pub const SUITE: Suite = Suite::new(
    "bignum",
    rows,
    &[
        Mean {
            name: "128-bit integers",
            peer: "`u128` and `i128`",
            includes: |row| row.peer == "rust",
            goal: Some(0.9),
        },
        Mean {
            name: "256- and 512-bit integers",
            peer: "`ruint`",
            includes: |row| row.peer == "ruint",
            goal: Some(0.8),
        },
    ],
);

/// The rows of a type. Each line has a name, where a second operand comes from, our closure and the peer's.
macro_rules! table {
    ($T:ty: $($name:literal $(with $second:ident)?: $ours:expr, $peer:expr;)*) => {
        vec![$(table!(@row $T, $name, $($second)?, $ours, $peer)),*]
    };
    (@row $T:ty, $name:literal, , $ours:expr, $peer:expr) => {
        unary::<$T, _>($name, $ours, |xs, out| map(xs, out, $peer))
    };
    (@row $T:ty, $name:literal, amounts, $ours:expr, $peer:expr) => {
        binary::<$T, i64, _>($name, amounts, $ours, |xs, ys, out| zip_with(xs, ys, out, $peer))
    };
    (@row $T:ty, $name:literal, $second:ident, $ours:expr, $peer:expr) => {
        binary::<$T, $T, _>($name, $second, $ours, |xs, ys, out| zip_with(xs, ys, out, $peer))
    };
}

/// The divisions of a 128-bit type, with a suffix for their names.
macro_rules! divisions {
    ($T:ty, $divisors:ident, $suffix:literal) => {
        table! {
            $T:
            "Integral/quot" with $divisors: |x, y| x / y, |x, y| x.wrapping_div(y);
            "Integral/rem" with $divisors: |x, y| x % y, |x, y| x.wrapping_rem(y);
            "Integral/quotRem" with $divisors: |x, y| x.quot_rem(y), |x, y| x.quot_rem(y);
            "Integral/div" with $divisors: |x, y| x.div_floor(y), |x, y| x.div_mod(y)[0];
            "Integral/mod" with $divisors: |x, y| x.mod_floor(y), |x, y| x.div_mod(y)[1];
            "Integral/divMod" with $divisors: |x, y| x.div_mod_floor(y), |x, y| x.div_mod(y);
        }
        .into_iter()
        .map(|row| Row { case: row.case + $suffix, ..row })
    };
}

macro_rules! native_rows {
    ($T:ty) => {{
        let mut rows = table! {
            $T:
            "Eq/eq" with full_length: |x, y| x.eq(y), |x, y| u8::from(x == y);
            "Eq/ne" with full_length: |x, y| x.ne(y), |x, y| u8::from(x != y);
            "Ord/ge" with full_length: |x, y| x.ge(y), |x, y| u8::from(x >= y);
            "Ord/le" with full_length: |x, y| x.le(y), |x, y| u8::from(x <= y);
            "Ord/gt" with full_length: |x, y| x.gt(y), |x, y| u8::from(x > y);
            "Ord/lt" with full_length: |x, y| x.lt(y), |x, y| u8::from(x < y);
            "Num/add" with full_length: |x, y| x + y, |x, y| x.wrapping_add(y);
            "Num/sub" with full_length: |x, y| x - y, |x, y| x.wrapping_sub(y);
            "Num/mul" with full_length: |x, y| x * y, |x, y| x.wrapping_mul(y);
            "Num/negate": |x| -x, |x| x.wrapping_neg();
            "Num/abs": |x| x.abs(), |x| x.magnitude();
            "Num/signum": |x| x.signum(), |x| x.sign();
        };
        rows.extend(divisions!($T, full_length, ""));
        rows.extend(divisions!($T, mixed_lengths, "/mixed"));
        rows.extend(table! {
            $T:
            "Bits/and" with full_length: |x, y| x & y, |x, y| x & y;
            "Bits/or" with full_length: |x, y| x | y, |x, y| x | y;
            "Bits/xor" with full_length: |x, y| x ^ y, |x, y| x ^ y;
            "Bits/complement": |x| !x, |x| !x;
            "Bits/shift" with amounts: shift, |x, n| {
                select_unpredictable(n < 0, x.wrapping_shr(distance(n)), x.wrapping_shl(n as u32))
            };
            "Bits/rotate" with amounts: |x, n| x.rotate(n.cast::<i32>()), |x, n| x.rotate_left(n as u32);
            "Bits/setBit" with amounts: |x, n| x.set_bit(index(n)), |x, n| x | x.bit_of(n);
            "Bits/clearBit" with amounts: |x, n| x.clear_bit(index(n)), |x, n| x & !x.bit_of(n);
            "Bits/complementBit" with amounts: |x, n| x.complement_bit(index(n)), |x, n| x ^ x.bit_of(n);
            "Bits/testBit" with amounts: |x, n| x.test_bit(index(n)), |x, n| x.wrapping_shr(distance(n)) as u8 & 1;
            "Bits/popCount": |x| x.count_ones(), |x| x.count_ones();
            "FiniteBits/countLeadingZeros": |x| x.leading_zeros(), |x| x.leading_zeros();
            "FiniteBits/countTrailingZeros": |x| x.trailing_zeros(), |x| x.trailing_zeros();
        });
        rows
    }};
}

macro_rules! ruint_rows {
    ($T:ty) => {
        table! {
            $T:
            "Ord/lt" with full_length: |x, y| x.lt(y), |x, y| u8::from(x < y);
            "Num/add" with full_length: |x, y| x + y, |x, y| x.wrapping_add(y);
            "Num/mul" with full_length: |x, y| x * y, |x, y| x.wrapping_mul(y);
            "Integral/quot" with full_length: |x, y| x / y, |x, y| x / y;
            "Integral/quot/mixed" with mixed_lengths: |x, y| x / y, |x, y| x / y;
            "Bits/shift" with amounts: shift, |x, n| {
                let distance = distance(n) as usize;
                if n < 0 { x.wrapping_shr(distance) } else { x.wrapping_shl(distance) }
            };
        }
    };
}

fn rows() -> Vec<Row> {
    let with_goal = |row: Row| {
        let goal = if row.case.starts_with("Integral") && has_slow_divide() { 0.7 } else { 1.1 };
        Row { goal: Some(goal), ..row }
    };
    let native = native_rows!(Word128).into_iter().chain(native_rows!(Int128)).map(with_goal);
    native.chain(ruint_rows!(Word256)).chain(ruint_rows!(Word512)).collect()
}

fn shift<T: Integer>(x: Exp<T>, amount: Exp<i64>) -> Exp<T> {
    x.shift(amount.cast::<i32>())
}

fn index(amount: Exp<i64>) -> Exp<u32> {
    amount.abs().cast()
}

#[inline(always)]
fn distance(amount: i64) -> u32 {
    amount.unsigned_abs() as u32
}

contest::wide!(Word128: u128 "rust", Int128: i128 "rust", Word256: U256 "ruint", Word512: U512 "ruint");

/// The operations that `u128` or `i128` lacks, without branches on the random data.
trait Native: Sized {
    fn magnitude(self) -> Self;
    fn sign(self) -> Self;
    fn bit_of(self, amount: i64) -> Self;
    fn quot_rem(self, divisor: Self) -> [Self; 2];
    fn div_mod(self, divisor: Self) -> [Self; 2];
}

macro_rules! natives {
    ($($T:ty: |$x:ident| $magnitude:expr, $sign:expr;)*) => {$(
        impl Native for $T {
            #[inline(always)]
            fn magnitude(self) -> Self {
                let $x = self;
                $magnitude
            }

            #[inline(always)]
            fn sign(self) -> Self {
                let $x = self;
                $sign
            }

            #[inline(always)]
            fn bit_of(self, amount: i64) -> Self {
                Self::wrapping_shl(1, distance(amount))
            }

            #[inline(always)]
            fn quot_rem(self, divisor: Self) -> [Self; 2] {
                [self.wrapping_div(divisor), self.wrapping_rem(divisor)]
            }

            #[inline(always)]
            fn div_mod(self, divisor: Self) -> [Self; 2] {
                let [quotient, remainder] = self.quot_rem(divisor);
                let rounded_up = (Self::MIN != 0) & (remainder != 0) & (((remainder ^ divisor) as i128) < 0);
                [quotient - Self::from(rounded_up), remainder + select_unpredictable(rounded_up, divisor, 0)]
            }
        }
    )*};
}
natives! {
    u128: |x| x, u128::from(x != 0);
    i128: |x| x.wrapping_abs(), x.signum();
}

#[cfg(test)]
mod tests {
    use super::SUITE;

    #[test]
    fn each_mean_has_its_rows() {
        let rows = (SUITE.rows)();
        let counts = SUITE.means.iter().map(|mean| rows.iter().filter(|row| (mean.includes)(row)).count());
        assert_eq!(Vec::from_iter(counts), [2 * 37, 2 * 6]);
    }
}
