//! Integer operations against their definitions: compute with unbounded integers, then wrap.

use accfuse::prelude::*;
use accfuse_tests::{Sample, Subject, Whole, conform, noise, samples};
use num_bigint::BigInt;
use num_traits::{Euclid, Signed, Zero};

use super::table::{Operation, Table, exact};

conform!(for integers: arithmetic, division, division_by_constants, shifts, shifts_by_constants);
conform!(logic);

fn defined<T: Whole, B: Into<BigInt> + 'static>(
    name: &'static str,
    traced: fn(Exp<T>, Exp<B>) -> Exp<T>,
    definition: fn(BigInt, BigInt, u32) -> BigInt,
) -> Operation<T, B> {
    exact(name, traced, move |a: T, b: B| T::wrap(definition(a.into(), b.into(), T::BITS)))
}

/// The bits of a two's complement number, lowest first.
fn bits(a: &BigInt, width: u32) -> impl DoubleEndedIterator<Item = bool> {
    (0..width).map(|k| a.bit(k.into()))
}

fn arithmetic<T: Whole>(t: &Subject) {
    let operations = vec![
        defined::<T, T>("+", |a, b| a + b, |a, b, _| a + b),
        defined("-", |a, b| a - b, |a, b, _| a - b),
        defined("*", |a, b| a * b, |a, b, _| a * b),
        defined("&", |a, b| a & b, |a, b, _| a & b),
        defined("|", |a, b| a | b, |a, b, _| a | b),
        defined("^", |a, b| a ^ b, |a, b, _| a ^ b),
        defined("min", |a, b| a.min(b), |a, b, _| a.min(b)),
        defined("max", |a, b| a.max(b), |a, b, _| a.max(b)),
        defined("eq", |a, b| a.eq(b).cast(), |a, b, _| (a == b).into()),
        defined("ne", |a, b| a.ne(b).cast(), |a, b, _| (a != b).into()),
        defined("lt", |a, b| a.lt(b).cast(), |a, b, _| (a < b).into()),
        defined("le", |a, b| a.le(b).cast(), |a, b, _| (a <= b).into()),
        defined("gt", |a, b| a.gt(b).cast(), |a, b, _| (a > b).into()),
        defined("ge", |a, b| a.ge(b).cast(), |a, b, _| (a >= b).into()),
        defined("clamp", |a, b| a.clamp(b, lit::<T>(100)), |a, b, _| a.max(b).min(100.into())),
        defined("select", |a, b| a.test_bit(0).select::<T>(a, b), |a, b, _| if a.bit(0) { a } else { b }),
    ];
    let mut table = Table { operations, lefts: samples(8, 1), rights: samples(8, 2) };
    let top_bit = BigInt::from(1) << (T::BITS - 1);
    let constants = [0.into(), (-1).into(), 1.into(), top_bit].map(T::wrap);
    table.check_constants(t, &constants[..2], &constants);
    table.operations.extend([
        defined::<T, T>("neg", |a, _| -a, |a, _, _| -a),
        defined("not", |a, _| !a, |a, _, _| !a),
        defined("abs", |a, _| a.abs(), |a, _, _| a.abs()),
        defined("signum", |a, _| a.signum(), |a, _, _| a.signum()),
        defined(
            "next_power_of_two",
            |a, _| a.next_power_of_two(),
            |a, _, _| (0..).map(|k| BigInt::from(1) << k).find(|power| *power >= a).unwrap(),
        ),
        defined(
            "count_ones",
            |a, _| a.count_ones().cast(),
            |a, _, w| bits(&a, w).filter(|&x| x).count().into(),
        ),
        defined(
            "leading_zeros",
            |a, _| a.leading_zeros().cast(),
            |a, _, w| bits(&a, w).rev().take_while(|&x| !x).count().into(),
        ),
        defined(
            "trailing_zeros",
            |a, _| a.trailing_zeros().cast(),
            |a, _, w| bits(&a, w).take_while(|&x| !x).count().into(),
        ),
    ]);
    table.check_variables(t);
}

fn floor_quotient(a: &BigInt, b: &BigInt) -> BigInt {
    if b.is_negative() { (-a).div_euclid(&-b) } else { a.div_euclid(b) }
}

fn divisions<T: Whole>() -> Table<T, T> {
    let operations = vec![
        defined::<T, T>("/", |a, b| a / b, |a, b, _| a / b),
        defined("%", |a, b| a % b, |a, b, _| a % b),
        defined("quot_rem.0", |a, b| a.quot_rem(b).0, |a, b, _| a / b),
        defined("quot_rem.1", |a, b| a.quot_rem(b).1, |a, b, _| a % b),
        defined("div_floor", |a, b| a.div_floor(b), |a, b, _| floor_quotient(&a, &b)),
        defined("mod_floor", |a, b| a.mod_floor(b), |a, b, _| &a - floor_quotient(&a, &b) * b),
        defined("div_mod_floor.0", |a, b| a.div_mod_floor(b).0, |a, b, _| floor_quotient(&a, &b)),
        defined("div_mod_floor.1", |a, b| a.div_mod_floor(b).1, |a, b, _| &a - floor_quotient(&a, &b) * b),
        defined("div_euclid", |a, b| a.div_euclid(b), |a, b, _| a.div_euclid(&b)),
        defined("rem_euclid", |a, b| a.rem_euclid(b), |a, b, _| a.rem_euclid(&b)),
    ];
    let rights = samples::<T>(12, 4).into_iter().filter(|&b| !b.into().is_zero()).collect();
    Table { operations, lefts: samples(12, 3), rights }
}

fn division<T: Whole>(t: &Subject) {
    divisions::<T>().check_variables(t);
}

fn division_by_constants<T: Whole>(t: &Subject) {
    let mut table = divisions::<T>();
    table.operations.retain(|operation| ["/", "%", "mod_floor"].contains(&operation.name));
    // A multiplier that is slightly off fails first next to the largest multiples of its divisor.
    for (divisor, width) in table.rights.iter().flat_map(|&b| [(b.into(), T::BITS), (b.into(), T::BITS - 1)])
    {
        let multiple: BigInt = ((BigInt::from(1) << width) - 1) / &divisor * &divisor;
        table.lefts.extend([&multiple - 1, 1 - &multiple, -&multiple, multiple].map(T::wrap));
    }
    table.check_constants(t, &T::edges()[..3], &table.rights);
}

/// An `i32` amount as the `u32` with its bits. Any amount past the width acts as the width does.
fn distance(amount: BigInt, width: u32) -> u32 {
    u32::try_from(amount).map_or(width, |amount| amount.min(width))
}

fn rotated(a: BigInt, amount: BigInt, width: u32) -> BigInt {
    let left = distance(amount.rem_euclid(&width.into()), width);
    let unsigned = a.rem_euclid(&(BigInt::from(1) << width));
    &unsigned << left | unsigned >> (width - left)
}

fn bit(index: BigInt, width: u32) -> BigInt {
    BigInt::from(1) << distance(index, width)
}

fn shift_table<T: Whole>() -> Table<T, i32> {
    let operations = vec![
        defined::<T, i32>("<<", |a, n| a << n.cast::<u32>(), |a, n, w| a << distance(n, w)),
        defined(">>", |a, n| a >> n.cast::<u32>(), |a, n, w| a >> distance(n, w)),
        defined("rotate", |a, n| a.rotate(n), rotated),
        defined(
            "shift",
            |a, n| a.shift(n),
            |a, n, w| if n.is_negative() { a >> distance(-n, w) } else { a << distance(n, w) },
        ),
        defined("rotate_left", |a, n| a.rotate_left(n.cast::<u32>()), rotated),
        defined("rotate_right", |a, n| a.rotate_right(n.cast::<u32>()), |a, n, w| rotated(a, -n, w)),
        defined("set_bit", |a, n| a.set_bit(n.cast::<u32>()), |a, n, w| a | bit(n, w)),
        defined("clear_bit", |a, n| a.clear_bit(n.cast::<u32>()), |a, n, w| a & !bit(n, w)),
        defined("complement_bit", |a, n| a.complement_bit(n.cast::<u32>()), |a, n, w| a ^ bit(n, w)),
        defined(
            "test_bit",
            |a, n| a.test_bit(n.cast::<u32>()).cast(),
            |a, n, w| bits(&a, w).nth(distance(n, w) as usize).unwrap_or(false).into(),
        ),
    ];
    let w = T::BITS as i32;
    let mut rights = vec![0, 1, -1, 3, -5, w / 2, w - 1, w, w + 1, 1 - w, -w, 31, 32, 33, 64, 256];
    rights.extend([i32::MIN, i32::MAX, (1 << 16) + 1]);
    Table { operations, lefts: samples(8, 5), rights }
}

fn shifts<T: Whole>(t: &Subject) {
    let mut table = shift_table::<T>();
    table.rights.extend(-2..T::BITS as i32 + 2);
    table.check_variables(t);
}

fn shifts_by_constants<T: Whole>(t: &Subject) {
    let mut table = shift_table::<T>();
    table.operations.truncate(4);
    table.check_constants(t, &T::edges()[..3], &table.rights);
}

fn logic(t: &Subject) {
    let operations = vec![
        exact::<bool, bool>("&", |a, b| a & b, |a, b| a & b),
        exact("|", |a, b| a | b, |a, b| a | b),
        exact("^", |a, b| a ^ b, |a, b| a ^ b),
        exact("not", |a, _| !a, |a: bool, _| !a),
        exact("eq", |a, b| a.eq(b), |a, b| a == b),
        exact("ne", |a, b| a.ne(b), |a, b| a != b),
        exact("select", |a, b| a.select(b, !b), |a, b: bool| if a { b } else { !b }),
        exact("cond", |a, b| cond(a, || !b, || b), |a, b: bool| if a { !b } else { b }),
    ];
    let table = Table { operations, lefts: noise(67, 1), rights: samples(1, 2) };
    table.check_variables(t);
    table.check_constants(t, &bool::edges(), &bool::edges());
}
