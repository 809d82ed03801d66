//! Casts to and from `f16`: of every value, and on both sides of every tie.

use std::fmt::Debug;
use std::sync::LazyLock;

use accfuse::prelude::*;
use accfuse::{CastFrom, ErrorKind, Int160, Prim, f16};
use accfuse_tests::{Line, Subject, conform, samples};

conform!(to_floats, from_f32, from_f64, literals);
conform!(long on [gpu]: from_integers);
conform!(long on [gpu_tiny]: to_integers);

pub fn every_value() -> Vec<f16> {
    (0..=u16::MAX).map(f16::from_bits).collect()
}

/// The magnitudes in order. Infinity rounds as if it were the next power of two.
static MAGNITUDES: LazyLock<Vec<f64>> =
    LazyLock::new(|| (0..0x7c00).map(|bits| f16::from_bits(bits).to_f64()).chain([65536.0]).collect());

/// The nearest `f16`, by the definition. `half` rounds an `f64` twice.
pub fn nearest(x: f64) -> f16 {
    let above = MAGNITUDES.partition_point(|&magnitude| magnitude <= x.abs()).clamp(1, 0x7c00);
    let tie = (MAGNITUDES[above - 1] + MAGNITUDES[above]) / 2.0;
    let goes_up = x.abs() > tie || x.abs() == tie && above % 2 == 0;
    let bits = (above as u16 - u16::from(!goes_up)) | u16::from(x.is_sign_negative()) << 15;
    if x.is_nan() { f16::NAN } else { f16::from_bits(bits) }
}

/// Whether they have the same bits, or are both NaN.
pub fn is_same(a: f16, b: f16) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

/// Expects `holds` of each operand and its result.
#[track_caller]
pub fn expect<A: Copy + Debug, R: Prim>(
    t: &Subject,
    operands: &[A],
    results: Acc<R>,
    holds: impl Fn(A, R) -> bool,
) {
    let Some(results) = t.elements(results) else { return };
    assert_eq!(results.len(), operands.len());
    for (&operand, result) in operands.iter().zip(results) {
        assert!(holds(operand, result), "{operand:?} gave {result:?}");
    }
}

#[track_caller]
fn cast<T: Prim, U: CastFrom<T>>(t: &Subject, values: &[T], holds: impl Fn(T, U) -> bool) {
    expect(t, values, Array::from(values.to_vec()).acc().map(Exp::cast::<U>), holds);
}

fn ties() -> impl Iterator<Item = f64> {
    MAGNITUDES.windows(2).map(|pair| (pair[0] + pair[1]) / 2.0).flat_map(|tie| [tie, -tie])
}

fn to_floats(t: &Subject) {
    let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
    cast(t, &every_value(), |x, y: f32| same(x.to_f64(), y.into()));
    cast(t, &every_value(), is_same);
    if t.has::<f64>() {
        cast(t, &every_value(), |x, y: f64| same(x.to_f64(), y));
    }
}

fn to_integers(t: &Subject) {
    macro_rules! each {
        ($($U:ty)*) => { $(cast(t, &every_value(), |x, y: $U| y == x.to_f32() as $U);)* };
    }
    each!(i8 u8 i16 u16 i32 u32 i64 u64);
    let some = Vec::from_iter(every_value().into_iter().step_by(16));
    cast(t, &some, |x, y: i128| y == x.to_f32() as i128);
}

fn from_f32(t: &Subject) {
    let mut values = samples::<f32>(999, 1);
    values.extend(every_value().into_iter().map(f16::to_f32));
    values.extend(ties().map(|tie| tie as f32).flat_map(|tie| [tie.next_down(), tie, tie.next_up()]));
    values.extend([0x7f80_0001, 0xffff_ffff].map(f32::from_bits));
    cast(t, &values, |x, y| is_same(y, f16::from_f32(x)) && is_same(y, nearest(x.into())));
}

fn from_f64(t: &Subject) {
    if t.has::<f64>() {
        let mut values = samples::<f64>(999, 1);
        values.extend(ties().flat_map(|tie| [tie.next_down(), tie, tie.next_up()]));
        values.extend([0x7ff0_0000_0000_0001, u64::MAX].map(f64::from_bits));
        cast(t, &values, |x, y| is_same(y, nearest(x)));
    }
}

fn from_integers(t: &Subject) {
    cast(t, &Vec::from_iter(-66000..66000), |x: i32, y| is_same(y, nearest(x.into())));
    cast(t, &[false, true], |x, y| is_same(y, nearest(x.into())));
    macro_rules! each {
        ($($T:ty)*) => { $(cast(t, &samples::<$T>(999, 1), |x, y| is_same(y, nearest(x as f64)));)* };
    }
    each!(i8 u16 u32 i64 u64);
    let wide = [samples::<Int160>(99, 1), [2049, 2051, -65519, 65520].map(Int160::from).to_vec()].concat();
    cast(t, &wide, |x, y| is_same(y, nearest(x.to_string().parse().unwrap())));
}

fn literals(t: &Subject) {
    let values = [0.1, -0.0, 65519.9, 3e-8, 1e-9, (1.0 + 0.5f64.powi(11)).next_up(), f64::INFINITY];
    let literals = tabulate((), |()| values.map(|value| lit::<f16>(value).to_bits()));
    t.check(literals, [values.map(|value| nearest(value).to_bits())]);

    let (x, line) = (fill(1, f16::from_f32(3.0)), Line::default());
    let mixed =
        (1.0 + f16::ONE / (&x * 2.0 - f16::from_f32(2.0))).map(|x| 10.0 % (x * 4.0 - 1.0) + (f16::ONE - x));
    t.check(mixed, [f16::from_f32(1.75)]);
    t.fails(x.map(|x| line.mark(x * 65520.0)), ErrorKind::InvalidProgram, &line, &["65520", "f16"]);
}
