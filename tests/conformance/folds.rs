//! Folds, along the last axis and over a whole array.

use accfuse::prelude::*;
use accfuse_tests::config::Kind;
use accfuse_tests::{Real, Subject, Whole, assert_same, conform, noise, scaled};
use num_bigint::BigInt;

conform!(for integers: integer_reductions);
conform!(for floats: float_reductions);
conform! {
    empty_rows_give_the_seed, seed_enters_once, seed_enters_first, maximum_of_negatives, all_and_any,
    whole_arrays, order_is_kept_at_any_length, order_is_kept_in_any_shape, fields_may_differ_in_commuting,
    siblings, folds_of_folds, combiners_may_read_branch_and_loop, float_sums_do_not_depend_on_threads,
    float_sums_are_blocked,
}

/// Many short rows, few long ones, and odd counts of both, which split the words of small elements.
const SHAPES: [(usize, usize); 9] =
    [(1, 1), (1, 5003), (3, 1), (5, 7), (1031, 3), (67, 65), (2, 4099), (4101, 2), (7, 257)];

fn integer_reductions<T: Whole>(t: &Subject) {
    let reduce = t.compile(|xs: Acc<T, Dim2>| {
        // Odd factors keep the product from wrapping to 0.
        (xs.sum(), xs.map(|x| x.set_bit(0)).product(), xs.minimum(), xs.maximum())
    });
    for (rows, columns) in SHAPES.into_iter().filter(|_| t.executes()) {
        let data = noise::<T>(rows * columns, columns as u64);
        let results = reduce.call(Array::from_shape_vec((rows, columns), data.clone()).unwrap()).unwrap();
        let definitions: [fn(BigInt, BigInt) -> BigInt; 4] =
            [|a, b| a + b, |a, b| a * (b | BigInt::from(1)), BigInt::min, BigInt::max];
        for (k, (actual, combine)) in <[Array<T>; 4]>::from(results).iter().zip(definitions).enumerate() {
            let fold = |row: &[T]| {
                let seed = [T::wrap(0.into()), T::wrap(1.into()), row[0], row[0]][k];
                row.iter().fold(seed, |a, &b| T::wrap(combine(a.into(), b.into())))
            };
            assert_same(actual.as_slice().unwrap(), &Vec::from_iter(data.chunks(columns).map(fold)));
        }
    }
}

fn float_reductions<T: Real>(t: &Subject) {
    if !t.has::<T>() {
        return;
    }
    for (rows, columns) in SHAPES {
        // Small integers and signs are exact in any order.
        let data: Vec<T> = noise::<i8>(rows * columns, 1).into_iter().map(|x| T::nearest(x.into())).collect();
        let xs = Array::from_shape_vec((rows, columns), data.clone()).unwrap().acc();
        let expected = data.chunks(columns).map(|row| {
            let fold = |seed, f: fn(T, T) -> T| row.iter().copied().fold(seed, f);
            let sums = (fold(T::zero(), |a, b| a + b), fold(T::one(), |a, b| a * b.signum()));
            (sums, (fold(row[0], T::min), fold(row[0], T::max)))
        });
        t.check(xs.sum().zip(&xs.map(Exp::signum).product()).zip(&xs.minimum().zip(&xs.maximum())), expected);
    }
    let gaps =
        Array::from_iter((0..999).map(|i| if i % 7 == 3 { T::nearest(i.into()) } else { T::nan() })).acc();
    t.check(gaps.minimum().zip(&gaps.maximum()), [(T::nearest(3.0), T::nearest(997.0))]);
    t.check(fill(99, T::nan()).maximum().map(Exp::is_nan), [true]);
}

fn empty_rows_give_the_seed(t: &Subject) {
    t.check(fill((0, 1), 1).fold(7, |a, b| a + b), []);
    t.check(fill((3, 0), 1).fold(7, |a, b| a + b), [7, 7, 7]);
    t.check(fill((0, 1), 1).maximum(), []);
    t.check(fill(0, 5u8).sum().zip(&fill(0, 5u8).product()), [(0, 1)]);
    t.check(fill(0, false).all().zip(&fill(0, true).any()), [(true, false)]);
}

fn seed_enters_once(t: &Subject) {
    t.check(Array::from(vec![1, 2]).acc().fold(1, |a, b| a + b), [4]);
    t.check(fill(1_000_000, 1).fold(1, |a, b| a + b), [1_000_001]);
    t.check(fill((3, 20_001), 1).fold(sequence::<i32>(5).sum(), |a, b| a + b), [20_011; 3]);
}

fn seed_enters_first(t: &Subject) {
    let xs = sequence::<i32>(30_000).reshape((3, 10_000));
    t.check(xs.fold(-1, |first, _| first), [-1; 3]);
    t.check(xs.fold(-1, |_, last| last), [9_999, 19_999, 29_999]);
    t.check(xs.fold1(|first, _| first), [0, 10_000, 20_000]);
}

fn maximum_of_negatives(t: &Subject) {
    t.check(Array::from(vec![-3.0f32, -1.0, -2.0]).acc().fold(f32::NEG_INFINITY, |a, b| a.max(b)), [-1.0]);
}

fn all_and_any(t: &Subject) {
    for (rows, columns) in SHAPES {
        // Every other row has one exception, each in another place.
        let is_exception = |p: usize| {
            (p / columns).is_multiple_of(2) && p % columns == (p / columns + columns - 1) % columns
        };
        let data = (0..rows * columns).map(is_exception).collect();
        let xs = Array::from_shape_vec((rows, columns), data).unwrap().acc();
        t.check(xs.any().zip(&(!&xs).all()), (0..rows).map(|r| (r % 2 == 0, r % 2 == 1)));
    }
}

fn whole_arrays(t: &Subject) {
    let xs = (sequence::<i64>(12) + 1).reshape((2, 3, 2));
    t.check(xs.sum_all().zip(&xs.product_all()), [(78, 479_001_600)]);
    t.check(xs.minimum_all().zip(&xs.maximum_all()), [(1, 12)]);
    t.check(xs.fold_all(100, |a, b| a + b).zip(&xs.fold1_all(|_, last| last)), [(178, 12)]);
    let is_large = xs.map(|x| x.gt(11));
    t.check(is_large.all_true().zip(&is_large.any_true()), [(false, true)]);
    t.check(fill((), 3).fold_all(4, |a, b| a * b), [12]);
}

/// Joins intervals that are adjacent. Any other pair gives one that joins nothing.
fn join((a, b): (Exp<i32>, Exp<i32>), (c, d): (Exp<i32>, Exp<i32>)) -> (Exp<i32>, Exp<i32>) {
    (b + 1).eq(c).select((a, d), (-5, -5))
}

fn order_is_kept_at_any_length(t: &Subject) {
    let span = t.compile(|n: Scalar<usize>| sequence::<i32>(n).map(|i| (i, i)).fold1(join));
    let powers = (1..scaled(17, 21)).flat_map(|k| [(1 << k) - 1, 1 << k, (1 << k) + 1]);
    for n in powers.chain([571, 1_000_000usize]).filter(|_| t.executes()) {
        assert_eq!(span.call(n).unwrap().value().unwrap(), (0, n as i32 - 1));
    }
}

/// Composes affine maps on 16-bit integers, which any change of order disturbs.
fn order_is_kept_in_any_shape(t: &Subject) {
    for (rows, columns) in SHAPES.into_iter().chain([(3, 40_001), (40_001, 3)]) {
        let data: Vec<(u16, u16)> =
            noise::<u16>(rows * columns, 1).into_iter().map(|x| (x | 1, x / 3)).collect();
        let xs = Array::from_shape_vec((rows, columns), data.clone()).unwrap().acc();
        let compose =
            |(a, b): (u16, u16), &(c, d): &(u16, u16)| (a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d));
        let expected = data.chunks(columns).map(|row| row.iter().fold((3, 5), compose));
        t.check(xs.fold((3, 5), |(a, b), (c, d)| (a * c, b * c + d)), expected);
    }
}

fn fields_may_differ_in_commuting(t: &Subject) {
    let data = noise::<u8>(20_011, 1);
    let xs = Array::from(data.clone()).acc();
    let tagged = tabulate(xs.len(), |i| (xs.at(i).cast::<u32>(), i, (xs.at(i), i)));
    let summary = tagged.fold1(|(s, _, p), (r, last, q)| (s + r, last, q.0.gt(p.0).select(q, p)));
    let most = *data.iter().max().unwrap();
    let first_most = data.iter().position(|&x| x == most).unwrap();
    t.check(summary, [(data.iter().map(|&x| u32::from(x)).sum(), 20_010, (most, first_most))]);
}

fn siblings(t: &Subject) {
    let xs = sequence::<i32>(9001).compute();
    let (sum, span) = (xs.sum(), xs.map(|i| (i, i)).fold1(join));
    let others = xs.map(|x| x.cast::<u8>()).maximum().zip(&sequence::<i64>(77).sum());
    t.check(sum.zip(&span).zip(&others), [((40_504_500, (0, 9000)), (255, 2926))]);
    let (wide, tall) = (xs.reshape((1, 9001)).sum(), xs.reshape((9001, 1)).sum());
    if let Some((wide, tall)) = t.run((wide, tall)) {
        assert_eq!(wide.to_vec().unwrap(), [40_504_500]);
        assert_same(tall.as_slice().unwrap(), &Vec::from_iter(0..9001));
    }
}

fn folds_of_folds(t: &Subject) {
    let cube = sequence::<i32>(5 * 33 * 17).map(|i| (i, i)).reshape((5, 33, 17));
    t.check(cube.fold1(join).fold1(join).fold1(join), [(0, 5 * 33 * 17 - 1)]);
    let grid = sequence::<i32>(12).reshape((3, 4));
    let totals = grid.sum();
    t.check(tabulate((3, 4), |(r, c)| totals.at(r) - grid.at((r, c))).maximum(), [6, 18, 30]);
}

fn combiners_may_read_branch_and_loop(t: &Subject) {
    let xs = sequence::<u32>(3001) + 2;
    let modulus = fill((), 1009u32);
    t.check(xs.fold(0, |a, b| (a + b) % modulus.get()), [(2..3003).sum::<u32>() % 1009]);
    t.check(xs.fold1(|a, b| cond(a.lt(b), || b, || a)), [3002]);
    let gcd = |a, b| while_loop((a, b), |(_, b): (Exp<u32>, Exp<u32>)| b.ne(0), |(a, b)| (b, a % b)).0;
    t.check((xs * 42).fold(0, gcd), [42]);
}

fn float_sums_do_not_depend_on_threads(t: &Subject) {
    let n = if t.is_interpreter() { 3003 } else { 1_200_003 };
    let data: Vec<f32> = noise::<i16>(n, 1).into_iter().map(|x| f32::from(x).abs() / 7.0).collect();
    let exact: f64 = data.iter().map(|&x| f64::from(x)).sum();
    let xs = Array::from(data).acc();
    let bits = |t: &Subject| {
        let (total, rows) = t.run((xs.sum(), xs.reshape((3, n / 3)).sum()))?;
        assert!((f64::from(total.value().unwrap()) / exact - 1.0).abs() < 1e-5);
        Some(Vec::from_iter(
            [total.to_vec().unwrap(), rows.to_vec().unwrap()].concat().into_iter().map(f32::to_bits),
        ))
    };
    let first = bits(t);
    assert_eq!(bits(t), first);
    for threads in [1, 2, 5].into_iter().filter(|_| t.config.kind == Kind::Cpu) {
        assert_eq!(bits(&t.with(|builder| builder.threads(threads))), first, "with {threads} threads");
    }
}

fn float_sums_are_blocked(t: &Subject) {
    // One running total would stop at 2^24 for the ones, and drift by a part in a thousand for the tenths.
    if scaled(!t.is_interpreter(), true) {
        t.check(fill(1 << 25, 1.0f32).sum(), [(1 << 25) as f32]);
    }
    t.check(fill(1_000_000, 0.1f32).sum().map(|sum| (sum - 1e5).abs().lt(10.0)), [true]);
}
