//! Programs that an optimisation could get wrong, or send outside their arrays.

use accfuse::ErrorKind::{DivideByZero, OutOfBounds};
use accfuse::prelude::*;
use accfuse_tests::{Subject, assert_same, conform, noise};

conform! {
    seeds_and_combiners_see_the_true_extents, a_split_index_with_no_divisor_is_a_fault,
    an_empty_matrix_has_no_far_column, an_arm_that_is_never_taken_loads_nothing,
    a_length_from_the_device_arrives_before_its_readers, narrow_casts_extend_in_scalars_too, a_negated_comparison_holds_for_nan,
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
    if !(t.is_gpu() && t.config.is_tiny) {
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
