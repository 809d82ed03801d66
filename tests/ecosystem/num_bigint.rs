//! Conversions to and from `num-bigint`, checked through decimal text.

use std::fmt::{Debug, Display};

use accfuse::{Error, ErrorKind, prelude::*};
use num_bigint::{BigInt as Unbounded, BigUint};

use crate::support::{Mersenne89, assert_fails};

/// Exactly the numbers from `least` up to `end` convert, near both and near each power of two.
fn check_range<T>(least: Unbounded, end: Unbounded)
where
    T: Debug
        + Display
        + TryFrom<Unbounded, Error = Error>
        + TryFrom<BigUint, Error = Error>
        + Into<Unbounded>,
{
    let powers = (0..end.bits() + 70).map(|bits| Unbounded::from(1) << bits);
    let edges = powers.flat_map(|power| [-&power, power]).chain([least.clone(), end.clone()]);
    for number in edges.flat_map(|edge| [&edge - 1, &edge + 1, edge]) {
        let unsigned = number.to_biguint().map(T::try_from);
        for result in unsigned.into_iter().chain([T::try_from(number.clone())]) {
            if (&least..&end).contains(&&number) {
                let value = result.unwrap();
                assert_eq!(value.to_string(), number.to_string());
                assert_eq!(value.into(), number);
            } else {
                assert_fails(result, ErrorKind::OutOfRange, &format!("{number} is out of range for"));
            }
        }
    }
}

fn check_width<const N: usize>() {
    let half = Unbounded::from(1) << (32 * N - 1);
    check_range::<BigWord<N>>(0.into(), &half * 2);
    check_range::<BigInt<N>>(-&half, half);
}

#[test]
fn wide_integers_take_their_range_and_no_more() {
    check_width::<1>();
    check_width::<3>();
    check_width::<8>();
}

#[test]
fn fields_take_what_is_below_the_modulus() {
    let power = |bits: u32| Unbounded::from(1) << bits;
    check_range::<BabyBear>(0.into(), 15 * power(27) + 1);
    check_range::<Goldilocks>(0.into(), power(64) - power(32) + 1);
    check_range::<Mersenne89>(0.into(), power(89) - 1);
    check_range::<Stark252>(0.into(), power(251) + 17 * power(192) + 1);
}

#[test]
fn unsigned_numbers_are_never_negative() {
    assert_eq!(BigUint::from(BigWord::<128>::MAX), (BigUint::from(1u32) << 4096) - 1u32);
    assert_eq!(BigUint::from(-BabyBear::ONE), BigUint::from(15u32 << 27));
    assert_eq!(BigUint::try_from(Int256::MAX).unwrap(), (BigUint::from(1u32) << 255) - 1u32);
    assert_fails(
        BigUint::try_from(Int256::from(-1)),
        ErrorKind::OutOfRange,
        "-1 is out of range for BigUint",
    );
}

#[test]
fn a_huge_number_is_named_by_its_size() {
    let huge = Unbounded::from(1) << 1_000_000u32;
    assert_fails(Word256::try_from(&huge), ErrorKind::OutOfRange, "an integer of 1000001 bits");
    assert_fails(BabyBear::try_from(-huge), ErrorKind::OutOfRange, "a negative integer of 1000001 bits");
}
