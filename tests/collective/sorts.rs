//! Sorts, against Rust's stable one.

use std::cmp::Ordering;

use accfuse::prelude::*;
use accfuse::{Float, Int160, Ordered, f16};
use accfuse_tests::{Subject, assert_same, conform, noise, samples, scaled};

use crate::support::{block_edges, has_kernels};

conform!(every_length);
conform!(long on [gpu gpu_tiny]: short_rows_of_integers);
conform!(long on [gpu gpu_tiny]: every_kind_of_key);
conform!(long on [gpu]: equal_keys_keep_their_order);
conform!(long on [gpu_tiny]: only_bytes_that_differ_take_a_pass);
conform!(long on [gpu_tiny]: nans_are_equal_and_last, computed_nans_are_last);

fn every_length(t: &Subject) {
    let program = t.compile(|x: Acc<u32>| x.sort());
    has_kernels(t, &program, 2);
    // The counts of each block are 256 more elements, which tiny bindings take one by one.
    let most = if t.has_few_bindings() { scaled(300, 1100) } else { usize::MAX };
    for len in block_edges(t).into_iter().filter(|&len| t.executes() && len <= most) {
        let mut x = noise::<u32>(len, 3);
        let sorted = program.call(&x).unwrap().to_vec().unwrap();
        x.sort();
        assert_same(&sorted, &x);
    }
}

/// Numbers are in the order of `total_cmp`, and NaNs are all equal and after them.
pub fn float_order<T: Copy + Into<f64>>(a: &T, b: &T) -> Ordering {
    let [a, b]: [f64; 2] = [(*a).into(), (*b).into()];
    if a.is_nan() || b.is_nan() { a.is_nan().cmp(&b.is_nan()) } else { a.total_cmp(&b) }
}

fn check_order<T: Ordered>(t: &Subject, x: Vec<T>, order: impl Fn(&T, &T) -> Ordering) {
    let mut expected = x.clone();
    expected.sort_by(&order);
    if let Some(sorted) = t.elements(Array::from(x).acc().sort()) {
        assert!(
            sorted.len() == expected.len() && sorted.iter().zip(&expected).all(|(a, b)| order(a, b).is_eq()),
            "{sorted:?}"
        );
    }
}

fn every_kind_of_key(t: &Subject) {
    check_order(t, noise::<i8>(300, 4), Ord::cmp);
    check_order(t, samples::<i64>(200, 5), Ord::cmp);
    check_order(t, samples::<f32>(200, 6).into_iter().flat_map(|x| [x, -x]).collect(), float_order);
    check_order(t, noise::<u16>(300, 7).into_iter().map(f16::from_bits).collect(), float_order);
    if t.has::<f64>() {
        check_order(t, samples::<f64>(100, 8), float_order);
    }
    let wide = noise::<i64>(100, 9).into_iter().map(|x| Int160::from(i128::from(x)) << (x as u32 % 96));
    check_order(t, wide.collect(), Ord::cmp);
}

/// A network sorts these without their places, and on a CPU many rows side by side.
fn short_rows_of_integers(t: &Subject) {
    fn check<T: Ordered + Ord + accfuse_tests::Sample>(t: &Subject, (rows, len): (usize, usize)) {
        let mut x = noise::<T>(rows * len, 11);
        x[..len].iter_mut().zip(T::edges()).for_each(|(x, edge)| *x = edge);
        let sorted = Array::from_shape_vec((rows, len), x.clone()).unwrap().acc().sort();
        x.chunks_mut(len).for_each(<[T]>::sort);
        t.check(sorted, x);
    }
    check::<i16>(t, (21, 37));
    check::<u32>(t, (35, 8));
    check::<i64>(t, (9, 20));
}

fn equal_keys_keep_their_order(t: &Subject) {
    let keys = Vec::from_iter(noise::<i16>(900, 10).into_iter().map(|key| key % 5 * 100));
    let mut order = Vec::from_iter(0..keys.len());
    order.sort_by_key(|&k| keys[k]);
    let x = Array::from(keys.clone()).acc();
    t.check(x.argsort(), order.clone());
    t.check(sequence::<usize>(900).sort_by_key(|k| x.at(k)), order.clone());
    let large = x.zip(&sequence::<Word256>(900)).sort_by_key(|(key, _)| key);
    t.check(large, order.iter().map(|&k| (keys[k], Word256::from(k as u128))));
}

fn nans_are_equal_and_last(t: &Subject) {
    /// The NaNs have both signs, are quiet and signalling, and are not in the order of their bits.
    fn check<T: Float + Into<f64>>(t: &Subject, [infinity, sign]: [u64; 2]) {
        let nans = [sign - 1, sign | (infinity + 1), infinity + 1, sign | (sign - 1)];
        let bits = [nans[0], infinity, nans[1], 0, nans[2], sign, sign | infinity, nans[3], 1];
        let order = [6, 5, 3, 8, 1, 0, 2, 4, 7];
        let float = |bits: u64| bytemuck::pod_read_unaligned::<T>(&bits.to_le_bytes()[..size_of::<T>()]);
        let x = Array::from_iter(bits.map(float)).acc();
        t.check(x.argsort(), order);
        t.check(sequence::<usize>(9).sort_by_key(|k| x.at(k)), order);
        t.check(x.sort().map(|x| x.to_bits().cast::<u64>()), order.map(|k| bits[k]));
    }
    check::<f16>(t, [0x7c00, 1 << 15]);
    check::<f32>(t, [f32::INFINITY.to_bits().into(), 1 << 31]);
    if t.has::<f64>() {
        check::<f64>(t, [f64::INFINITY.to_bits(), 1 << 63]);
    }
}

fn computed_nans_are_last(t: &Subject) {
    let x = Array::from(vec![0.25f32, -1.0, 0.5]).acc();
    t.check(x.map(Exp::ln).argsort(), [0, 2, 1]);
    t.check(x.map(Exp::sqrt).argsort(), [0, 2, 1]);
    t.check(x.map(|x| -x.sqrt()).argsort(), [2, 0, 1]);
}

fn only_bytes_that_differ_take_a_pass(t: &Subject) {
    // Too long for a sorting network.
    let (t, len) = (t.fresh(), if t.has_few_bindings() { 1100 } else { 4200 });
    let program = t.compile(|x: Acc<u64>| x.sort());
    let [none, one, two] = [0, 0xff << 20, 0xff << 40 | 0xff].map(|mask| {
        let (mut x, before) =
            (Vec::from_iter(noise::<u64>(len, 11).iter().map(|x| x & mask | 1 << 63)), t.backend.stats());
        let sorted = program.call(&x).unwrap().to_vec().unwrap();
        x.sort();
        assert!(!t.executes() || sorted == x);
        t.backend.stats().kernels_launched - before.kernels_launched
    });
    let has_passes = t.executes() && !t.is_interpreter();
    assert!(!has_passes || none < one && two - one == one - none, "{none}, {one} and {two} launches");
}
