//! Wide values on the host. Rust's own integers go through the same checks, which vouches for the
//! definitions that every backend is held to.

use std::collections::HashSet;
use std::fmt::{Binary, Display, LowerHex, Octal, UpperHex};
use std::str::FromStr;

use accfuse::prelude::*;
use accfuse::{ErrorKind, Int96, Int160, Word96, Word224};
use num_bigint::BigInt as Number;
use num_traits::{FromPrimitive, PrimInt, Signed, ToPrimitive, Zero};

use super::kernel::Operands;
use super::operands;
use super::operations::{Operation, one, optional};
use super::range::{Word, power};

fn plain<T: Word>(result: T) -> [Number; 2] {
    one(result.number())
}

fn both<T: Word>(first: T, second: T) -> [Number; 2] {
    [first.number(), second.number()]
}

fn flagged<T: Word>((result, flag): (T, bool)) -> [Number; 2] {
    [result.number(), flag.into()]
}

fn maybe<T: Word>(result: Option<T>) -> [Number; 2] {
    optional(result.map(T::number))
}

type Method<T> = fn(T, T, u32) -> [Number; 2];

fn check<T: Word>(operands: &[Operands], methods: &[(Operation, Method<T>)]) {
    for ([a, b, c], (operation, method)) in operands.iter().flat_map(|x| methods.iter().map(move |m| (x, m)))
    {
        let actual = method(T::wrap(a), T::wrap(b), u32::wrap(b));
        let expected = operation.expected([a, b, c], T::range());
        assert!(actual == expected, "{operation:?} of {a:#x} and {b:#x} is {actual:x?}, not {expected:x?}");
    }
}

macro_rules! methods {
    ($T:ty, |$a:ident, $b:ident, $n:ident| $($operands:ident { $($Name:ident: $result:expr;)* })*) => {$(
        #[allow(unused_variables)]
        check::<$T>(&operands::$operands(<$T>::range()), &[$((Operation::$Name, |$a, $b, $n| $result)),*]);
    )*};
}

fn common_methods<T: Word + PrimInt>() {
    methods! {
        T, |a, b, n|
        pairs {
            And: plain(a & b);
            Or: plain(a | b);
            Xor: plain(a ^ b);
            Not: plain(!a);
            Eq: one(a == b);
            Ne: one(a != b);
            Lt: one(a < b);
            Le: one(a <= b);
            Gt: one(a > b);
            Ge: one(a >= b);
            Extremes: both(a.min(b), a.max(b));
            CountOnes: one(a.count_ones());
            CountOnes: one((!a).count_zeros());
            LeadingZeros: one(a.leading_zeros());
            LeadingZeros: one((!a).leading_ones());
            TrailingZeros: one(a.trailing_zeros());
            TrailingZeros: one((!a).trailing_ones());
            SwapBytes: plain(a.swap_bytes());
            ReverseBits: plain(a.reverse_bits());
            CheckedAdd: maybe(a.checked_add(&b));
            CheckedSub: maybe(a.checked_sub(&b));
            CheckedMul: maybe(a.checked_mul(&b));
            CheckedDiv: maybe(a.checked_div(&b));
            SaturatingAdd: plain(a.saturating_add(b));
            SaturatingSub: plain(a.saturating_sub(b));
        }
        shifts {
            Rotate: plain(match n.cast_signed() {
                ..0 => a.rotate_right(n.wrapping_neg()),
                _ => a.rotate_left(n),
            });
        }
    }
}

macro_rules! arithmetic {
    ($($name:ident = $T:ty: $($more:ident)*;)*) => {$(
        #[test]
        fn $name() {
            common_methods::<$T>();
            methods! {
                $T, |a, b, n|
                pairs {
                    Add: plain(a.wrapping_add(b));
                    Sub: plain(a.wrapping_sub(b));
                    Mul: plain(a.wrapping_mul(b));
                    Neg: plain(a.wrapping_neg());
                    OverflowingAdd: flagged(a.overflowing_add(b));
                    OverflowingSub: flagged(a.overflowing_sub(b));
                    OverflowingMul: flagged(a.overflowing_mul(b));
                    OverflowingNeg: flagged(a.overflowing_neg());
                    CheckedNeg: maybe(a.checked_neg());
                    CheckedRem: maybe(a.checked_rem(b));
                    SaturatingMul: plain(a.saturating_mul(b));
                }
                divisions {
                    QuotRem: both(a.wrapping_div(b), a.wrapping_rem(b));
                    OverflowingDiv: flagged(a.overflowing_div(b));
                    OverflowingRem: flagged(a.overflowing_rem(b));
                    SaturatingDiv: plain(a.saturating_div(b));
                }
                shifts {
                    Shl: plain(a.unbounded_shl(n));
                    Shr: plain(a.unbounded_shr(n));
                    OverflowingShl: flagged(a.overflowing_shl(n));
                    OverflowingShr: flagged(a.overflowing_shr(n));
                    CheckedShl: maybe(a.checked_shl(n));
                    CheckedShr: maybe(a.checked_shr(n));
                }
                powers {
                    Pow: plain(a.wrapping_pow(n));
                    OverflowingPow: flagged(a.overflowing_pow(n));
                    CheckedPow: maybe(a.checked_pow(n));
                    SaturatingPow: plain(a.saturating_pow(n));
                }
            }
            $(arithmetic!(@$more $T);)*
        }
    )*};
    (@signed $T:ty) => {
        methods! {
            $T, |a, b, n|
            pairs {
                Abs: plain(a.wrapping_abs());
                Signum: plain(a.signum());
                OverflowingAbs: flagged(a.overflowing_abs());
                CheckedAbs: maybe(a.checked_abs());
                SaturatingAbs: plain(a.saturating_abs());
                SaturatingNeg: plain(a.saturating_neg());
            }
        }
    };
    (@native $T:ty) => {
        methods! {
            $T, |a, b, n|
            divisions { Euclidean: both(a.wrapping_div_euclid(b), a.wrapping_rem_euclid(b)); }
        }
    };
    // Unlike Rust's, these operators wrap in every build.
    (@wide $T:ty) => {
        methods! {
            $T, |a, b, n|
            pairs {
                Add: plain(a + b);
                Add: plain([a, b].iter().sum::<$T>());
                Sub: plain(a - b);
                Mul: plain(a * b);
                Mul: plain([a, b].into_iter().product::<$T>());
            }
            divisions {
                QuotRem: both(a / b, a % b);
                Euclidean: both(a.div_euclid(b), a.rem_euclid(b));
            }
            shifts {
                Shl: plain(a << n);
                Shr: plain(a >> n as usize);
            }
            powers { Pow: plain(a.pow(n)); }
        }
    };
}
arithmetic! {
    arithmetic_of_i8 = i8: signed native;
    arithmetic_of_u128 = u128: native;
    arithmetic_of_i128 = i128: signed native;
    arithmetic_of_int32 = BigInt<1>: signed wide;
    arithmetic_of_word96 = Word96: wide;
    arithmetic_of_int160 = Int160: signed wide;
    arithmetic_of_word1056 = BigWord<33>: wide;
}

#[test]
#[should_panic(expected = "zero")]
fn division_by_zero_panics() {
    let _ = Word256::ONE / Word256::default();
}

#[test]
fn constants_and_hashes() {
    assert_eq!((Word96::BITS, Word96::MIN.number(), Word96::MAX.number()), (96, 0.into(), power(96) - 1));
    assert_eq!((Int160::MIN.number(), Int160::MAX.number()), (-power(159), power(159) - 1));
    assert_eq!([Int96::ZERO, Int96::default(), Int96::ONE].map(Word::number), [0, 0, 1].map(Number::from));
    let edges = Int160::range().edges();
    let twice: HashSet<Int160> = edges.iter().chain(&edges).map(Int160::wrap).collect();
    assert_eq!(twice.len(), edges.len());
}

fn formats<T: Display + std::fmt::Debug + LowerHex + UpperHex + Octal + Binary>(x: T) -> String {
    format!("{x} {x:?} {x:+} {x:>50} {x:*<7} {x:045} {x:x} {x:#X} {x:#040x} {x:o} {x:#b}")
}

#[test]
fn text_is_as_rusts() {
    for number in i128::range().samples(100) {
        assert_eq!(formats(Int128::wrap(&number)), formats(i128::wrap(&number)));
        assert_eq!(formats(Word128::wrap(&number)), formats(u128::wrap(&number)));
    }
    let texts = ["", "+", "-", "+0", "+-1", "--1", "- 1", "1 0", "_1", "1e3", "1.0", "٣", "é", "007", "-007"];
    let ends = [power(127), -power(127), power(128), power(200)].into_iter();
    let near_ends = ends.flat_map(|end| [-1, 0, 1].map(|step| format!("{:070}", &end + step)));
    for text in texts.into_iter().map(String::from).chain(near_ends) {
        assert_eq!(text.parse::<Word128>().ok().map(u128::from), text.parse().ok(), "{text:?}");
        assert_eq!(text.parse::<Int128>().ok().map(i128::from), text.parse().ok(), "{text:?}");
    }
}

#[test]
#[allow(clippy::zero_prefixed_literal, clippy::inconsistent_digit_grouping, clippy::unusual_byte_groupings)]
fn text_may_be_written_as_a_literal() {
    macro_rules! literals {
        ($($literal:literal)*) => { [$((stringify!($literal), $literal)),*] };
    }
    let in_rust = literals!(0x1f 0x1F 0b101 0o17 1_000 1__0_ 0x_ff 007);
    for (text, value) in in_rust.into_iter().chain([("0X1F", 31), ("0B11", 3), ("0O7", 7), ("0", 0)]) {
        assert_eq!(text.parse::<Word96>().unwrap(), Word96::from(value), "{text}");
        assert_eq!(format!(" +{text}\r\n").parse::<Word96>().unwrap(), Word96::from(value), "{text}");
        assert_eq!(format!("\t-{text} ").parse::<Int96>().unwrap(), Int96::from(-(value as i64)), "{text}");
    }
    assert_eq!("-0".parse::<Word96>().unwrap(), Word96::ZERO);
    assert_eq!(
        ["0x1f", "0b1"].map(|text| Word96::from_str_radix(text, 16).unwrap()),
        [31, 0xb1].map(Word96::from)
    );
    assert_eq!("-0x8000_0000".parse::<BigInt<1>>().unwrap(), BigInt::MIN);
    for text in ["-0x8000_0001", "0x1_0000_0000", "2147483648"] {
        assert_eq!(text.parse::<BigInt<1>>().unwrap_err().kind(), ErrorKind::OutOfRange, "{text}");
    }
}

#[test]
fn what_is_printed_parses() {
    fn check<T: Word + Display + LowerHex + UpperHex + Octal + Binary + FromStr<Err = accfuse::Error>>() {
        for x in T::range().samples(40).iter().map(T::wrap) {
            let texts = format!("{x:>60},{x:+},{x:#x},{x:#X},{x:#070x},{x:+#x},{x:#o},{x:#b}");
            texts.split(',').for_each(|text| assert_eq!(text.parse::<T>().unwrap(), x, "{text}"));
        }
    }
    check::<BigInt<1>>();
    check::<Word96>();
    check::<Int160>();
}

fn text_of<T: Word + Display + LowerHex + num_traits::Num<FromStrRadixErr = accfuse::Error>>() {
    let range = T::range();
    for (number, radix) in range.samples(80).iter().zip((2..=36).cycle()) {
        assert_eq!(T::wrap(number).to_string(), number.to_string());
        assert_eq!(format!("{:x}", T::wrap(number)), format!("{:x}", range.unsigned().wrap(number)));
        let text = number.to_str_radix(radix).to_uppercase();
        assert_eq!(T::from_str_radix(&text, radix).unwrap().number(), *number);
    }
    for radix in 2..=36 {
        let parse = |number: Number| T::from_str_radix(&number.to_str_radix(radix), radix).map(T::number);
        assert_eq!([range.min(), range.max()].map(|end| parse(end).unwrap()), [range.min(), range.max()]);
        let beyond = [range.max() + 1, range.max() * radix, range.max() << 32, power(range.bits) + 1];
        for number in beyond.into_iter().chain(range.is_signed.then(|| range.min() - 1)) {
            assert_eq!(parse(number).unwrap_err().kind(), ErrorKind::OutOfRange);
        }
    }
}

#[test]
fn text_in_every_base() {
    text_of::<BigInt<1>>();
    text_of::<Word96>();
    text_of::<Int160>();
    text_of::<BigWord<33>>();
}

#[test]
fn bad_text_says_why() {
    let huge = "9".repeat(100_000);
    for (text, radix, kind, phrase) in [
        ("", 10, ErrorKind::InvalidNumber, "empty"),
        ("+", 10, ErrorKind::InvalidNumber, "no digit"),
        ("12z", 16, ErrorKind::InvalidNumber, "'z' is an invalid digit in base 16"),
        (" \t", 10, ErrorKind::InvalidNumber, "empty"),
        ("0x_", 16, ErrorKind::InvalidNumber, "no digit"),
        ("_1", 10, ErrorKind::InvalidNumber, "begins with '_'"),
        ("0x-1", 16, ErrorKind::InvalidNumber, "'-' is an invalid digit"),
        ("0x1", 10, ErrorKind::InvalidNumber, "'x' is an invalid digit in base 10"),
        ("1,000", 10, ErrorKind::InvalidNumber, "','"),
        ("-1", 10, ErrorKind::OutOfRange, "\"-1\" is out of range for u96"),
        ("1", 1, ErrorKind::InvalidNumber, "radix 1"),
        ("1", 37, ErrorKind::InvalidNumber, "radix 37"),
        (&huge, 10, ErrorKind::OutOfRange, "out of range"),
    ] {
        let error = Word96::from_str_radix(text, radix).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(phrase) && error.to_string().len() < 200, "{error}");
    }
}

fn converts<T: Word, U: Word + TryFrom<T>>() {
    let ends = [U::range().min(), U::range().max()].into_iter().flat_map(|end| [&end - 1, &end + 1, end]);
    for number in T::range().samples(10).into_iter().chain(ends).filter(|number| T::range().holds(number)) {
        let converted = U::try_from(T::wrap(&number)).ok().map(U::number);
        assert_eq!(converted, U::range().holds(&number).then_some(number), "to {:?}", U::range());
    }
}

#[test]
fn conversions_keep_the_value_or_fail() {
    macro_rules! both_ways {
        ($($Wide:ty: $($Other:ty),*;)*) => {$($(
            converts::<$Wide, $Other>();
            converts::<$Other, $Wide>();
        )*)*};
    }
    both_ways! {
        BigWord<1>: u32, u64, i8, i32, u128;
        BigInt<2>: i64, u64, usize, i128;
        Word96: u8, i64, u64, u128, i128, Int96, Int160;
        Int128: i16, u128, i128, Word128;
        Word224: u32, u128, i128, Int256;
    }
    let error = Int160::MIN.try_cast::<Int96>().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfRange);
    assert!(error.to_string().contains(&(-power(159)).to_string()), "{error}");
    assert_eq!(Int160::from(-5).try_cast::<Int96>().unwrap(), Int96::from(-5));
    assert_eq!(Int160::from(-1).cast::<Word224>(), Word224::MAX);
    assert_eq!((Word96::cast_from(1e30f64), Word96::from(true)), (Word96::MAX, Word96::ONE));
}

#[test]
fn bytes_in_both_orders() {
    for number in i128::range().samples(20) {
        let (wide, native) = (Int128::wrap(&number), i128::wrap(&number));
        assert_eq!(wide.to_le_bytes_vec(), native.to_le_bytes());
        assert_eq!(wide.to_be_bytes_vec(), native.to_be_bytes());
        assert_eq!(Int128::from_le_slice(&native.to_le_bytes()).unwrap(), wide);
        assert_eq!(Int128::from_be_slice(&native.to_be_bytes()).unwrap(), wide);
    }
    assert_eq!(Word96::from_limbs([1, 2, 3]).number(), 1 + 2 * power(32) + 3 * power(64));
    assert_eq!(Word96::wrap(&power(65)).to_limbs(), [0, 0, 2]);
    for len in [0, 11, 13] {
        assert_eq!(Word96::from_be_slice(&vec![0; len]).unwrap_err().kind(), ErrorKind::InvalidSize);
    }
}

#[test]
fn numeric_traits() {
    let range = Int160::range();
    for number in range.samples(60) {
        let x = Int160::wrap(&number);
        assert_eq!((x.to_i64(), x.to_u64()), (number.to_i64(), number.to_u64()));
        assert_eq!((x.to_i128(), x.to_u128()), (number.to_i128(), number.to_u128()));
        assert_eq!(x.to_f64(), number.to_string().parse().ok());
        assert_eq!((Zero::is_zero(&x), Signed::is_negative(&x)), (number.is_zero(), number.is_negative()));
        assert_eq!(x.unsigned_abs().number(), number.abs());
        assert_eq!(x.abs_diff(Int160::MAX).number(), range.max() - &number);
        assert_eq!(x.unsigned_shr(37).number(), range.unsigned().wrap(&number) >> 37);
    }
    let limit = 2f64.powi(159);
    for float in [0.9, -1.5, 1e40, limit.next_down(), limit, -limit, (-limit).next_down(), f64::MAX, f64::NAN]
    {
        let expected = Number::from_f64(float).filter(|number| range.holds(number));
        assert_eq!(Int160::from_f64(float).map(Word::number), expected, "{float}");
        assert_eq!(num_traits::cast::<_, Int160>(float).map(Word::number), expected, "{float}");
    }
    // An `f64` would lose the last bit.
    assert_eq!(num_traits::cast::<_, Word256>((Word224::ONE << 200) + Word224::ONE), None);
    assert_eq!((Word96::from_i8(-1), Word96::from_u128(1 << 96)), (None, None));
}
