//! Programs that an optimisation could get wrong, or send outside their arrays.

use accfuse::ErrorKind::{DivideByZero, OutOfBounds};
use accfuse::prelude::*;
use accfuse_tests::{Sample, Subject, assert_same, conform, noise};

conform!(long on [gpu_tiny]: seeds_and_combiners_see_the_true_extents);
conform! {
    floats_are_compared_at_any_address,
    a_split_index_with_no_divisor_is_a_fault,
    an_empty_matrix_has_no_far_column, an_arm_that_is_never_taken_loads_nothing,
    a_length_from_the_device_arrives_before_its_readers, narrow_casts_extend_in_scalars_too, a_negated_comparison_holds_for_nan,
    high_halves_of_products_are_exact, a_failed_check_outlasts_the_later_steps_of_its_loop,
    long_arithmetic_on_the_test_of_its_branch_compiles, a_widened_integer_keeps_its_order,
    an_empty_loop_that_awaits_another_loads_nothing, a_histogram_with_one_key_keeps_to_its_scratch_space,
    a_field_product_runs_on_two_lanes,
}

/// Longer than a block of any fold, so that later passes run over another grid.
const LONG: usize = 40_000;

fn seeds_and_combiners_see_the_true_extents(t: &Subject) {
    let program = t.compile(|(xs, table): (Acc<u32>, Acc<u32>)| {
        let (len, places) = (xs.len(), sequence::<usize>(xs.len()));
        let capped = |a: Exp<usize>, b: Exp<usize>| (a + b).min(&len);
        let ones = xs.map(|x| (x & 1).cast::<usize>());
        let bins = fill(table.len(), 0usize).scatter_with(&ones, &places.map(|i| i.min(2)), capped);
        (ones.fold(&len, |a, b| a + b), ones.scanl1(capped), bins)
    });
    let xs = noise::<u32>(LONG, 31);
    let (total, counts, bins) = program.call((&xs, &vec![0; 2])).unwrap();
    if t.executes() {
        let running = xs.iter().scan(0, |count, x| Some(*count + *x as usize % 2).inspect(|n| *count = *n));
        let running = Vec::from_iter(running);
        assert_eq!(total.value().unwrap(), LONG + running[LONG - 1]);
        assert_same(&counts.to_vec().unwrap(), &running);
        let sum = |bin| (0..LONG).filter(|&i| xs[i] % 2 == bin).map(|i| i.min(2)).sum::<usize>().min(LONG);
        assert_eq!(bins.to_vec().unwrap(), [sum(0), sum(1)]);
    }
    // A tiny GPU cannot bind all of the array for a gather.
    if !t.has_few_bindings() {
        let keys = Array::from(xs.clone()).acc();
        let least = sequence::<usize>(keys.len()).fold1(|i, j| keys.at(i).le(keys.at(j)).select(i, j));
        t.check(least, (0..LONG).min_by_key(|&i| xs[i]));
    }
}

fn a_split_index_with_no_divisor_is_a_fault(t: &Subject) {
    let program = t.compile(|(xs, j, d): (Acc<u8>, Scalar<usize>, Scalar<usize>)| {
        xs.map(|x| x + xs.at(j.get() / &d * &d + j.get() % &d))
    });
    let outcome = program.call((&vec![1; 70_000], 1 << 40, 0)).and_then(|sums| sums.to_vec());
    assert!(!t.executes() || outcome.unwrap_err().kind() == DivideByZero);
}

fn an_empty_matrix_has_no_far_column(t: &Subject) {
    let program =
        t.compile(|(matrix, columns): (Acc<u64, Dim2>, Acc<usize>)| columns.map(|j| matrix.at((0, j))));
    let empty = Array::from_shape_vec((0, 1 << 45), Vec::new()).unwrap();
    let outcome = program.call((empty, &vec![1 << 44])).and_then(|found| found.to_vec());
    assert!(!t.executes() || outcome.unwrap_err().kind() == OutOfBounds);
}

fn an_arm_that_is_never_taken_loads_nothing(t: &Subject) {
    let program = t.compile(|(xs, ys, far, k): (Acc<u8>, Acc<u8>, Acc<usize>, Scalar<usize>)| {
        tabulate(xs.len(), |i| {
            let is_early = i.lt(&k);
            xs.at(is_early.select(far.at(far.at(0)), i)) + ys.at(is_early.select::<usize>(0, i - &k))
        })
    });
    let len = if t.config.is_tiny { 500 } else { 70_000 };
    let sums = program.call((&vec![1; len], &vec![2; len], &vec![1, 1 << 44], 0)).unwrap();
    assert!(!t.executes() || sums.to_vec().unwrap() == vec![3; len]);
}

/// The two maps have one shape, but the length comes between them.
fn a_length_from_the_device_arrives_before_its_readers(t: &Subject) {
    let xs = Array::from(vec![1usize, 2, 3, 4]).acc();
    let odd = xs.map(|x| 3 * x).compute().filter(|x| (x % 2).eq(1));
    t.check(xs.map(|x| x + odd.len().get()), [3, 4, 5, 6]);
    let count = xs.map(|x| x - 1).compute().maximum() + 1;
    t.check(&xs + sequence::<usize>(&count), [1, 3, 5, 7]);
    t.check(xs.reshape(&count) + 1, [2, 3, 4, 5]);
    let span = fill(count, ()).len() * 2;
    t.check(xs.map(|x| x + span.get()), [9, 10, 11, 12]);
}

/// Too few elements for a vector run in scalar code, whose registers are wider than these types.
fn narrow_casts_extend_in_scalars_too(t: &Subject) {
    let program = t.compile(|(xs, ys): (Acc<i8>, Acc<u16>)| {
        xs.zip_with(&ys, |x, y| (x.cast::<u16>().max(y) >> 1u32, y.cast::<i8>().min(x) >> 1u32))
    });
    for (x, y) in [(-3i8, 70u16), (5, 0x1f0), (-128, 0xffff)].into_iter().filter(|_| t.executes()) {
        let expected = ((x as u16).max(y) >> 1, (y as i8).min(x) >> 1);
        for len in [1, 67] {
            assert_same(
                &program.call((&vec![x; len], &vec![y; len])).unwrap().to_vec().unwrap(),
                &vec![expected; len],
            );
        }
    }
}

/// `!(x < y)` is not `x >= y`. A GPU's driver may think so.
fn a_negated_comparison_holds_for_nan(t: &Subject) {
    let program = t.compile(|(xs, ys): (Acc<f32>, Acc<f32>)| {
        (xs.zip_with(&ys, |x, y| !x.lt(y)), xs.zip_with(&ys, |x, y| (!y.le(x)).cast::<u32>()))
    });
    for len in [1, 67].into_iter().filter(|_| !t.is_gpu()) {
        let (not_less, not_at_most) = program.call((&vec![f32::NAN; len], &vec![1.0; len])).unwrap();
        assert_eq!(
            (not_less.to_vec().unwrap(), not_at_most.to_vec().unwrap()),
            (vec![true; len], vec![1; len])
        );
    }
}

fn high_halves_of_products_are_exact(t: &Subject) {
    const FACTOR: u64 = 0xffff_fff1;
    let program = t.compile(|(xs, ys): (Acc<u32>, Acc<u32>)| {
        xs.zip_with(&ys, |x, y| {
            let (wide, signed) = (x.cast::<u64>(), x.cast::<i32>().cast::<u64>());
            let product = wide * y.cast::<u64>();
            let shifted = [31u32, 32, 33, 63].map(|amount| product >> amount);
            (
                shifted,
                [
                    product,
                    (wide * FACTOR) >> 32u32,
                    (wide * (FACTOR + 16)) >> 32u32,
                    (wide * signed) >> 32u32,
                ],
            )
        })
    });
    let (xs, ys) = (noise::<u32>(67, 41), noise::<u32>(67, 42));
    let expected = xs.iter().zip(&ys).map(|(&x, &y)| {
        let (wide, product) = (u64::from(x), u64::from(x) * u64::from(y));
        let high = |factor: u64| wide.wrapping_mul(factor) >> 32;
        (
            [31, 32, 33, 63].map(|amount| product >> amount),
            [product, high(FACTOR), high(FACTOR + 16), high(x as i32 as u64)],
        )
    });
    let products = program.call((&xs, &ys)).unwrap();
    if t.executes() {
        assert_same(&products.to_vec().unwrap(), &Vec::from_iter(expected));
    }
}

/// In scalar loops a check is a branch. Wide products keep this one scalar, short of IFMA.
fn a_failed_check_outlasts_the_later_steps_of_its_loop(t: &Subject) {
    let program = t.compile(|(ends, firsts, seconds, xs): (Acc<u32>, Acc<u32>, Acc<u32>, Acc<u32>)| {
        let read = |places: &Acc<u32>, j| xs.at(places.at(j).cast::<usize>()).cast::<Word256>();
        ends.map(|end| {
            fold_range(0, end.cast::<usize>(), lit::<Word256>(0), |sum, j| {
                sum * sum + read(&firsts, j) * read(&seconds, j)
            })
        })
    });
    let plan = program.plan().to_string();
    assert!(!plan.contains("AVX2") || plan.contains("AVX2, 1 lane)"), "{plan}");
    let (ends, xs, sound, harmed) = (vec![1, 3, 0], vec![2, 3, 5], vec![0, 1, 2], vec![0, 3, 2]);
    let sums =
        |ends, firsts, seconds| program.call((ends, firsts, seconds, &xs)).and_then(|sums| sums.to_vec());
    if t.executes() {
        assert_eq!(sums(&ends, &sound, &sound).unwrap(), [4u128, 650, 0].map(Word256::from));
        assert_eq!(sums(&ends, &harmed, &sound).unwrap_err().kind(), OutOfBounds);
        assert_eq!(sums(&ends, &sound, &harmed).unwrap_err().kind(), OutOfBounds);
    }
}

/// A driver finds the flag constant in its arm, and 2^60 paths lead to it from the loops' counters.
fn long_arithmetic_on_the_test_of_its_branch_compiles(t: &Subject) {
    macro_rules! mixed {
        ($seed:expr) => {
            (0..60).fold($seed, |x, _| ((x ^ (x >> 3u32)) & 0xffff) * 5 + 1)
        };
    }
    let xs = noise::<u32>(67, 43);
    let counted = Array::from(xs.clone()).acc().map(|x| {
        let is_odd = (x & 1).eq(1);
        let count = || {
            let (mixed, end) = (mixed!(is_odd.cast::<u32>()) & 15, x & 31);
            while_loop(mixed, |n| n.lt(end), |n| n + 2)
                ^ while_loop(lit::<u32>(0), |n| n.lt(end), |n| n + (mixed | 1))
        };
        cond(is_odd, count, || x)
    });
    let first_past =
        |start: u32, step: u32, end| (0..).map(|k| start + k * step).find(|&n| n >= end).unwrap();
    let mixed = mixed!(1u32) & 15;
    let count = |x: u32| first_past(mixed, 2, x & 31) ^ first_past(0, mixed | 1, x & 31);
    t.check(counted, xs.iter().map(|&x| if x % 2 == 1 { count(x) } else { x }));
}

/// A driver narrows the comparison of a sign-extended `i32` with a constant, and may get that wrong.
/// Absolute values, quotients and casts to a field have such a comparison within them.
fn a_widened_integer_keeps_its_order(t: &Subject) {
    const BOUNDS: [i64; 6] = [-(1 << 31) - 1, -(1 << 31), -5, 0, (1 << 31) - 1, 1 << 31];
    const BABY_BEAR: i64 = (15 << 27) + 1;
    let xs = Vec::from_iter(i32::edges().into_iter().map(i64::from));
    let widened = Array::from(i32::edges()).acc().map(|x| x.cast::<i64>());
    t.check(
        widened.map(|x| BOUNDS.map(|bound| (x.lt(bound), x.gt(bound), x.min(bound), x.max(bound)))),
        xs.iter().map(|&x| BOUNDS.map(|bound| (x < bound, x > bound, x.min(bound), x.max(bound)))),
    );
    t.check(
        widened.map(|x| [x.abs(), x / 7, x % 7, x.cast::<BabyBear>().cast::<i64>()]),
        xs.iter().map(|&x| [x.abs(), x / 7, x % 7, x.rem_euclid(BABY_BEAR)]),
    );
    t.check(
        widened.map(|x| x / (x.cast::<u32>() | 1).cast::<i64>()),
        xs.iter().map(|&x| x / i64::from(x as u32 | 1)),
    );
}

/// A slice may start anywhere, but some vector instructions crash unless their operand is aligned.
fn floats_are_compared_at_any_address(t: &Subject) {
    fn check<T: accfuse_tests::Real>(t: &Subject) {
        let less = t.compile(|(x, y): (Acc<T>, Acc<T>)| x.lt(y));
        let values = Vec::from_iter((0..40).map(|k| T::nearest(f64::from(k % 3))));
        if t.executes() {
            let results = less.call((&values[..39], &values[1..])).unwrap().to_vec().unwrap();
            assert_eq!(results, Vec::from_iter((0..39).map(|k| k % 3 != 2)));
        }
    }
    check::<f32>(t);
    if t.has::<f64>() {
        check::<f64>(t);
    }
}

/// The counted loop cannot be put behind a test of whether it is needed, so its body runs once in any case.
fn an_empty_loop_that_awaits_another_loads_nothing(t: &Subject) {
    let xs = Array::from(vec![1u32, 2, 3]).acc();
    let totals = Array::from(vec![0usize, 1 << 40]).acc().map(|start| {
        let end = while_loop(constant(0usize), |n| n.lt(start % 2 + 2), |n| n + 1);
        let total = fold_range(start, end.min(xs.len().get()), constant(0u32), |total, i| total + xs.at(i));
        fold_range(0, 2, constant(0u32), |last, k| k.eq(1).select::<u32>(total, last))
    });
    t.check(totals, [3, 0]);
}

fn a_histogram_with_one_key_keeps_to_its_scratch_space(t: &Subject) {
    let len = if t.is_gpu() { 1000 } else { 5000 };
    let xs = fill(len, 10u32).compute();
    let bins =
        fill(100, 0u32).scatter_with(&xs.map(|_| constant(3usize)), &xs.map(|x| 1000 / x), |a, b| a + b);
    t.check(bins, (0..100).map(|bin| if bin == 3 { 100 * len as u32 } else { 0 }));
}

/// Two rows of a recurrence take a vector of two lanes, which is too short to split into even and odd ones.
fn a_field_product_runs_on_two_lanes(t: &Subject) {
    let (len, square) =
        (if t.is_gpu() { 300 } else { 5000 }, |x: u32| (u64::from(x).pow(2) % 2_013_265_921) as u32);
    let x: Acc<u32, accfuse::Dim3> = Array::from_shape_vec((1, 2, len), vec![70_001; 2 * len]).unwrap().acc();
    let rows = x.map_rows(|x| {
        let first = x.part((.., 0)).map(|x| (x, x.cast::<u8>()));
        let (last, results) = x.scan_with_state(first, |(word, byte), x| {
            let square = (x.cast::<BabyBear>() * x.cast::<BabyBear>()).cast::<u32>();
            ((square + (word ^ x), byte + word.cast::<u8>()), word + byte.cast::<u32>())
        });
        results ^ last.unzip().0.insert_axis(1)
    });
    let step = |&(word, byte): &(u32, u8)| {
        Some((square(70_001).wrapping_add(word ^ 70_001), byte.wrapping_add(word as u8)))
    };
    let states = Vec::from_iter(std::iter::successors(Some((70_001, 70_001u32 as u8)), step).take(len + 1));
    let row = states[..len].iter().map(|&(word, byte)| word.wrapping_add(byte.into()) ^ states[len].0);
    t.check(rows, row.clone().chain(row));
}
