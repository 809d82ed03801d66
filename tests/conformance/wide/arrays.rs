//! Wide integers as the elements of folds, gathers and loops, in large programs, and in faults.

use accfuse::prelude::*;
use accfuse::{ErrorKind, Int160, Word96};
use accfuse_tests::{Line, Subject, assert_same, conform, scaled};
use num_bigint::BigInt as Number;

use super::range::{Word, power};

conform! {
    a_sum_of_bytes_in_wide_lanes, shared_values_are_computed_once, an_array_one_element_past_a_binding,
    loops_carry_wide_state, faults_show_wide_values,
}
conform! {
    long on [gpu_tiny]:
    a_long_exponent_is_right_or_refused, folds, integer_literals_stand_for_wide_values,
}
conform!(long on [gpu]: gathers_and_mixed_tuples, modular_faults);

/// Each element is the map `x -> a * x + b`. Composing such maps does not commute.
fn folds_of<T: Word>(t: &Subject) {
    let range = T::range();
    let sum_and_extremes = |xs: Acc<T, Dim2>| xs.sum().zip(&xs.minimum()).zip(&xs.maximum());
    let horner = |xs: Acc<T, Dim2>| {
        let seed = (lit::<T>(1), lit::<T>(7));
        xs.map(|x| (x | lit::<T>(1), x)).fold(seed, |(a, b), (c, d)| (a * c, b * c + d)).unzip().1
    };
    let compiled = t.compile(|xs: Acc<T, Dim2>| sum_and_extremes(xs.clone()).zip(&horner(xs)));
    for (rows, columns) in [(1, 1), (67, 3), (3, 67), (1, 9001)].into_iter().filter(|_| t.executes()) {
        let numbers = &range.samples(rows * columns)[..rows * columns];
        let xs = Array::from_shape_vec((rows, columns), numbers.iter().map(T::wrap).collect()).unwrap();
        let expected = numbers.chunks(columns).map(|row| {
            let (least, greatest) = (row.iter().min().unwrap(), row.iter().max().unwrap());
            let step = |total: Number, x: &Number| range.wrap(&(total * (x | Number::from(1)) + x));
            let horner = T::wrap(&row.iter().fold(7.into(), step));
            (((T::wrap(&row.iter().sum()), T::wrap(least)), T::wrap(greatest)), horner)
        });
        assert_same(&compiled.call(xs).unwrap().to_vec().unwrap(), &Vec::from_iter(expected));
    }
}

fn folds(t: &Subject) {
    folds_of::<u128>(t);
    folds_of::<Int160>(t);
    folds_of::<Word256>(t);
}

fn a_sum_of_bytes_in_wide_lanes(t: &Subject) {
    let bytes = Vec::from_iter((0..5003u32).map(|i| (i * 37) as i8));
    let total: i128 = bytes.iter().map(|&x| i128::from(x) << 100).sum();
    t.check(Array::from(bytes).acc().map(|x| x.cast::<i128>() << 100).sum(), [total]);
    t.check(Array::<i128>::from(Vec::new()).acc().fold(i128::MIN, |a, b| a + b), [i128::MIN]);
}

/// Without sharing, each of these is a tree of 2^100 additions.
fn shared_values_are_computed_once(t: &Subject) {
    let (ones, expected) = (Array::from(vec![Word128::from(1); 3]).acc(), [Word128::from(1 << 100); 3]);
    t.check(ones.map(|x| (0..100).fold(x, |x, _| x + x)), expected);
    t.check((0..100).fold(ones, |xs, _| &xs + &xs), expected);
}

/// At full size the limit is 128 MiB.
fn an_array_one_element_past_a_binding(t: &Subject) {
    let is_slow = t.is_interpreter() || t.has_few_bindings();
    let n = scaled(if is_slow { 1 << 13 } else { 1 << 22 }, 1 << 22) + 1;
    let t = t.with(|builder| builder.binding_limit(32 * (n as u64 - 1)));
    let xs = sequence::<Word256>(n).compute();
    let ys = tabulate(n, |i| xs.at(n - 1 - i));
    if let Some((ys, sum)) = t.run((ys.clone(), ys.sum())) {
        let words: &[u32] = bytemuck::cast_slice(ys.as_slice().unwrap());
        assert_eq!(words.len(), 8 * n);
        let wrong = (0..n).find(|&i| words[8 * i..][..8] != [(n - 1 - i) as u32, 0, 0, 0, 0, 0, 0, 0]);
        assert_eq!(wrong, None);
        assert_eq!(sum.value().unwrap().number(), Number::from(n * (n - 1) / 2));
    }
}

/// Elements of 12 and 20 bytes straddle every power of two.
fn gathers_and_mixed_tuples(t: &Subject) {
    let n = 331;
    let [lefts, rights] = [Word96::range(), Int160::range()].map(|range| range.samples(n));
    let rows = Vec::from_iter((0..n).map(|i| (i as u8, Word96::wrap(&lefts[i]), Int160::wrap(&rights[i]))));
    let keys = Vec::from_iter((0..n).map(|i| i * i % n));
    let table = Array::from(rows.clone()).acc();
    t.check(tabulate(n / 3, |i| table.at(n - 1 - 3 * i)), rows.iter().rev().step_by(3).take(n / 3).copied());
    let last = table.map(|(_, _, x)| x);
    t.check(Array::from(keys.clone()).acc().map(|i| last.at(i)), keys.iter().map(|&i| rows[i].2));
}

/// Neighbouring elements leave the loop at different times.
fn loops_carry_wide_state(t: &Subject) {
    let numbers = Vec::from_iter(u128::range().samples(40).iter().map(u128::wrap));
    let pairs = Vec::from_iter(numbers.iter().copied().zip(numbers.iter().rev().map(|x| x * (x % 2))));
    let gcd = |pair: (Exp<u128>, Exp<u128>)| while_loop(pair, |(_, b)| b.ne(0), |(a, b)| (b, a % b)).0;
    let native = |&(mut a, mut b): &(u128, u128)| {
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    };
    t.check(Array::from(pairs.clone()).acc().map(gcd), pairs.iter().map(native));
    let collatz = Array::from(numbers.clone()).acc().map(|x| cond(x.test_bit(0), || x * 3 + 1, || x >> 1));
    let step = |&x: &u128| if x % 2 == 1 { x.wrapping_mul(3).wrapping_add(1) } else { x >> 1 };
    t.check(collatz, numbers.iter().map(step));
}

fn integer_literals_stand_for_wide_values(t: &Subject) {
    let signed =
        sequence::<Int256>(3).map(|x| (x + -170_141_183_460_469_231_731_687_303_715_884_105_728) * 4);
    t.check(signed, (0..3).map(|x| Int256::wrap(&(4 * x - power(129)))));
    let unsigned = sequence::<Word256>(3).map(|x| x + 0xffff_ffff_ffff_ffff_ffff_ffff_ffff_ffff);
    t.check(unsigned, (0..3).map(|x| Word256::wrap(&(power(128) + x - 1))));
    t.check(sequence::<Int256>(2).map(|x| x + lit::<Int256>(-2f64.powi(200))), {
        (0..2).map(|x| Int256::wrap(&(x - power(200))))
    });
}

fn faults_show_wide_values(t: &Subject) {
    let (line, dividend) = (Line::default(), -power(150) - 3);
    // Only the second divisor is zero in every limb.
    let divisors = Array::from_iter([power(128), 0.into(), power(64)].iter().map(Int160::wrap)).acc();
    let n = Int160::wrap(&dividend);
    let quotients = divisors.map(|d| line.mark(constant(n) / d));
    t.fails(quotients, ErrorKind::DivideByZero, &line, &["i160", "low 64 bits are 0xfffffffffffffffd"]);
    let guarded = divisors.map(|d| d.eq(0).select::<Int160>(d, constant(n) / d));
    t.check(guarded, [-power(22), 0.into(), -power(86)].iter().map(Int160::wrap));
}

fn modular_faults(t: &Subject) {
    let (line, moduli) = (Line::default(), Array::from(vec![7u128, 0]).acc());
    t.fails(moduli.map(|m| line.mark(m.mul_mod(3, m))), ErrorKind::DivideByZero, &line, &[]);
    t.fails(moduli.map(|m| line.mark(m.pow_mod(0, m))), ErrorKind::DivideByZero, &line, &[]);
    t.fails(moduli.map(|m| line.mark(m.saturating_div(m))), ErrorKind::DivideByZero, &line, &[]);
    let too_large = sequence::<Word96>(1).map(|x| line.mark(x + (1 << 96)));
    t.fails(too_large, ErrorKind::InvalidProgram, &line, &["no value of u96"]);
}

/// It may take more iterations than a software driver allows.
fn a_long_exponent_is_right_or_refused(t: &Subject) {
    type Word640 = BigWord<20>;
    let (modulus, exponent) = (power(640) - 305, power(640) / 3);
    let bases = [2.into(), power(639) / 7];
    let [e, m] = [&exponent, &modulus].map(Word640::wrap);
    let powers = Array::from_iter(bases.iter().map(Word640::wrap)).acc().map(|x| x.pow_mod(e, m));
    match t.attempt(powers) {
        Some(Ok(powers)) => {
            assert_same(&powers, &bases.map(|x| Word640::wrap(&x.modpow(&exponent, &modulus))))
        }
        Some(Err(error)) => {
            assert!(
                error.kind() == ErrorKind::Unsupported && t.backend.name().contains("software"),
                "{error}"
            )
        }
        None => {}
    }
}
